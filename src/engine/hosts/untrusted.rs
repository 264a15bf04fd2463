//! Makes any answer from another machine safe to store and show. This works on the JSON, so fields
//! that are added later are covered too.

use serde_json::Value;

use crate::model::origin::RemoteOrigin;
use crate::model::reply::Reply;
use crate::model::settings::RemoteHost;
use crate::model::text;
use crate::system::files::MIB;
use crate::system::json;

/// The size limit for an answer, both as received and with its defaults filled in.
pub const LONGEST_ANSWER: u64 = 8 * MIB;
/// The most lists and objects in one answer. Even an empty one may expand to a whole session.
const MOST_PARTS: usize = 50_000;
/// Numbers are capped at this, so that their sums cannot overflow.
const LARGEST: f64 = 1e13;
/// The limit on JSON nesting. The deepest subagent tree fits, and all status readers accept it.
const DEEPEST: usize = 48;
const LONGEST_LINE: usize = 4_096;
/// The fields that hold a path or a pane. Each gets the host's name, so it cannot pass as local.
const PLACES: [&str; 4] = ["cwd", "repo", "path", "surfaceId"];

#[derive(Clone, Copy)]
struct Source<'a> {
    host: &'a RemoteHost,
    /// Whether a person reads the text whole, so line breaks stay and control codes are escaped.
    is_prose: bool,
}

/// Decodes and sanitises a host's answer. `skew` is the milliseconds to add to the host's times.
pub fn read(answer: &Value, host: &RemoteHost, skew: i64) -> Result<Reply, &'static str> {
    const TOO_LARGE: &str = "its answer is too large";
    let odd = |_| "its answer was not understood";
    if count_parts(answer) > MOST_PARTS {
        return Err(TOO_LARGE);
    }
    let origin = RemoteOrigin { mark: host.mark(""), skew };
    let reply: Reply = origin.applied_to(|| json::from_value(answer)).map_err(odd)?;
    let is_prose = matches!(
        reply,
        Reply::Timeline(_)
            | Reply::Last(_)
            | Reply::Changeset(_)
            | Reply::Text(_)
            | Reply::OpenRequest(_)
            | Reply::Prepared(_)
    );
    // Serde also accepts a struct written as a list, which has no keys. Serialising restores the
    // keys by which `sanitize` recognises paths.
    let written = serde_json::to_vec(&reply).map_err(odd)?;
    if written.len() as u64 > LONGEST_ANSWER {
        return Err(TOO_LARGE);
    }
    let mut value = serde_json::from_slice(&written).map_err(odd)?;
    sanitize(&mut value, "", 0, Source { host, is_prose });
    json::from_value(&value).map_err(odd)
}

fn count_parts(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(count_parts).sum::<usize>(),
        Value::Object(fields) => 1 + fields.values().map(count_parts).sum::<usize>(),
        _ => 0,
    }
}

fn sanitize(value: &mut Value, key: &str, depth: usize, source: Source<'_>) {
    match value {
        Value::Array(items) if depth >= DEEPEST => items.clear(),
        Value::Object(fields) if depth > DEEPEST => fields.clear(),
        Value::Array(items) => {
            for item in items {
                sanitize(item, key, depth + 1, source);
            }
        }
        Value::Object(fields) => {
            fields.retain(|name, _| name.len() <= LONGEST_LINE && *name == text::clean(name));
            fields.iter_mut().for_each(|(name, field)| sanitize(field, name, depth + 1, source));
        }
        Value::Number(number) if number.as_f64().is_none_or(|size| size.abs() > LARGEST) => {
            *value = (LARGEST as u64).into();
        }
        Value::String(words) => *words = sanitize_string(words, key, source),
        _ => {}
    }
}

fn sanitize_string(words: &str, key: &str, source: Source<'_>) -> String {
    let line = || text::clean(&words[..words.floor_char_boundary(LONGEST_LINE)]);
    if PLACES.contains(&key) {
        source.host.mark(&line())
    } else if source.is_prose {
        text::visible(words)
    } else {
        line()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nothing_of_a_hosts_is_a_local_id_or_path_a_control_code_or_a_figure_that_overflows() {
        let host = serde_json::from_value(json!({"name": "box", "ssh": "box"})).unwrap();
        let sanitized = |answer| json!(read(&answer, &host, 3_600_000).unwrap());
        let title = "a\u{1b}[2Jb\nc";
        let session = sanitized(json!({"session": {
            "sessionId": "1", "successorId": "2", "cwd": "/etc", "title": title, "contextTokens": u64::MAX,
            "handoff": {"path": "/etc/passwd", "writtenAt": "2026-01-01T00:00:00.000Z", "location": "repo"},
        }}));
        for (field, expected) in [
            ("sessionId", json!("box:1")),
            ("successorId", json!("box:2")),
            ("cwd", json!("box:/etc")),
            ("handoff/path", json!("box:/etc/passwd")),
            ("handoff/writtenAt", json!("2026-01-01T01:00:00.000Z")),
            ("title", json!("ab c")),
            ("contextTokens", json!(10_000_000_000_000_u64)),
        ] {
            assert_eq!(session.pointer(&format!("/session/{field}")), Some(&expected));
        }
        assert_eq!(sanitized(json!({"text": title}))["text"], "a\\u{1b}[2Jb\nc");
    }
}
