//! Making what another machine says safe to hold and to show, whatever it is. It is done on the JSON,
//! so that a field that is added later is covered too.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::settings::RemoteHost;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::files::MIB;

/// Of an answer, as it comes and again with all that it left out filled in.
pub const LONGEST_ANSWER: u64 = 8 * MIB;
/// Lists and objects in one answer. Each may stand for a whole session.
const MOST_PARTS: usize = 50_000;
/// Sums of these stay far from overflowing.
const LARGEST: f64 = 1e13;
/// Enough for the deepest tree of subagents, and well within what readers of our status take.
const DEEPEST: usize = 48;
const LONGEST_LINE: usize = 4_096;
/// Ids, paths and panes, which could otherwise be taken for ours.
const MARKED: [&str; 8] =
    ["sessionId", "sessionIds", "predecessorId", "successorId", "cwd", "repo", "path", "surfaceId"];

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub host: &'a RemoteHost,
    /// What to add to its times, in milliseconds, to have them by our clock.
    pub skew: i64,
    /// It is text for a person to read whole, so its lines stay and nothing in it is dropped unseen.
    pub is_prose: bool,
}

/// The answer is read and written out again first. A struct can also be given as a list, in which no
/// key would tell an id or a path from other text.
pub fn read<T: Serialize + DeserializeOwned>(
    said: Value,
    source: Source<'_>,
) -> Result<T, &'static str> {
    let (too_large, odd) = ("its answer is too large", |_| "its answer was not understood");
    if parts(&said) > MOST_PARTS {
        return Err(too_large);
    }
    let written =
        serde_json::from_value(said).and_then(|raw: T| serde_json::to_vec(&raw)).map_err(odd)?;
    if written.len() as u64 > LONGEST_ANSWER {
        return Err(too_large);
    }
    let mut value = serde_json::from_slice(&written).map_err(odd)?;
    visit(&mut value, "", 0, source);
    serde_json::from_value(value).map_err(odd)
}

fn parts(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(parts).sum::<usize>(),
        Value::Object(fields) => 1 + fields.values().map(parts).sum::<usize>(),
        _ => 0,
    }
}

fn visit(value: &mut Value, key: &str, depth: usize, source: Source<'_>) {
    match value {
        Value::Array(items) if depth >= DEEPEST => items.clear(),
        Value::Object(fields) if depth > DEEPEST => fields.clear(),
        Value::Array(items) => {
            for item in items {
                visit(item, key, depth + 1, source);
            }
        }
        Value::Object(fields) => {
            fields.retain(|name, _| name.len() <= LONGEST_LINE && *name == text::clean(name));
            fields.iter_mut().for_each(|(name, field)| visit(field, name, depth + 1, source));
        }
        Value::Number(number) if number.as_f64().is_none_or(|size| size.abs() > LARGEST) => {
            *value = (LARGEST as u64).into();
        }
        Value::String(words) => *words = string(words, key, source),
        _ => {}
    }
}

fn string(words: &str, key: &str, source: Source<'_>) -> String {
    let is_time = key == "at" || key.ends_with("At") || key == "lifecycleSince";
    if let Some(time) = Timestamp::parse(words).filter(|_| is_time) {
        return Timestamp::from_millis(time.millis() + source.skew).to_string();
    }
    let line = || text::clean(&words[..words.floor_char_boundary(LONGEST_LINE)]);
    match () {
        () if MARKED.contains(&key) => source.host.mark(&line()),
        () if source.is_prose => text::visible(words),
        () => line(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nothing_of_a_hosts_is_a_local_id_or_path_a_control_code_or_a_figure_that_overflows() {
        let host = serde_json::from_value(json!({"name": "box", "ssh": "box"})).unwrap();
        let said = json!({
            "sessionId": "1", "cwd": "/etc", "handoff": {"path": "/etc/passwd", "writtenAt": "2026-01-01T00:00:00.000Z"},
            "title": "a\u{1b}[2Jb\nc", "contextTokens": u64::MAX, "odd\u{7}": 1,
        });
        let tamed = |is_prose| {
            read::<Value>(said.clone(), Source { host: &host, skew: 3_600_000, is_prose }).unwrap()
        };
        let expected = json!({
            "sessionId": "box:1", "cwd": "box:/etc", "handoff": {"path": "box:/etc/passwd", "writtenAt": "2026-01-01T01:00:00.000Z"},
            "title": "ab c", "contextTokens": 10_000_000_000_000_u64,
        });
        assert_eq!(tamed(false), expected);
        assert_eq!(tamed(true)["title"], "a\\u{1b}[2Jb\nc");
    }
}
