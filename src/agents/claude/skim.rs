//! Reading the far past of a transcript for its totals, where parsing every line would cost most of the time.
//!
//! Inside a JSON string a quote is escaped, so no text can pass for a key. A tool's input can hold any
//! key, so fields are sought only where no input stands. A line of any other shape is left to the parser.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::record::{Message, Record};
use crate::agents::shared::transcript::conversation::digest;
use crate::model::PARK;
use crate::system::json::Lazy;

/// A search that is prepared once.
macro_rules! finder {
    ($text:expr) => {{
        static FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new($text));
        &*FINDER
    }};
}

/// Tool output and copies of requests: most of a transcript's bytes, and no part of its totals.
pub fn is_bulk(line: &[u8]) -> bool {
    line.starts_with(br#"{"type":"api-request"#)
        || finder!(r#""user","content":[{"tool_use_id""#)
            .find(&line[..line.len().min(512)])
            .is_some()
}

/// One line of a reply, without its content.
pub struct Block<'a> {
    before_content: &'a [u8],
    after_content: &'a [u8],
    of_subagent: bool,
    id: Lazy<'a>,
    usage: &'a [u8],
    stop_reason: Lazy<'a>,
}

impl<'a> Block<'a> {
    /// `None` unless it is a reply whose content holds no landmark: a parked policy or, in a
    /// subagent's file, the start of another subagent.
    pub fn of(line: &'a [u8], of_subagent: bool) -> Option<Self> {
        let (before_content, rest) = line.split_at(finder!(r#""content":["#).find(line)?);
        let id = string(after(finder!(r#""id":"#), before_content)?)?;
        let usage = after_only(finder!(r#""usage":"#), rest)?;
        let (content, after_content) =
            rest.split_at(memchr::memrchr(b']', &rest[..rest.len() - usage.len()])?);
        let (before_usage, from_usage) = after_content.split_at(after_content.len() - usage.len());
        let usage = object(from_usage)?;
        let rest_of_message = from_usage[usage.len()..].split(|byte| *byte == b'}').next()?;
        let stop_reason = [before_usage, rest_of_message]
            .into_iter()
            .find_map(|part| after(finder!(r#""stop_reason":"#), part))
            .and_then(string)?;
        let block = Self { before_content, after_content, of_subagent, id, usage, stop_reason };
        let holds = |finder: &Finder<'_>| finder.find(content).is_some();
        let parks = !block.leaves_turn_open() && holds(finder!(PARK));
        let spawns = of_subagent && (holds(finder!(r#""Agent""#)) || holds(finder!(r#""Task""#)));
        (!parks && !spawns && line.ends_with(b"}")).then_some(block)
    }

    /// The same for the blocks of one reply that add nothing to each other.
    pub fn digest(&self) -> u64 {
        digest((
            self.id.raw(),
            after(finder!(r#""requestId":"#), self.after_content).and_then(string).map(Lazy::raw),
            self.usage,
            self.leaves_turn_open(),
        ))
    }

    pub fn record(&self) -> Option<Record<'a>> {
        let before = |key: &Finder<'_>| after(key, self.before_content);
        // Only the line and its message have opened, so this is no copy of a reply inside another record.
        let is_reply = memchr::memchr_iter(b'{', self.before_content).count() == 2
            && before(finder!(r#""message":{"#)).is_some()
            && before(finder!(r#""role":"assistant""#)).is_some();
        let is_copy = finder!(r#""forkedFrom":"#).find(self.after_content).is_some();
        if !is_reply
            || is_copy
            || !(self.of_subagent || before(finder!(r#""isSidechain":false"#)).is_some())
        {
            return None;
        }
        // Only past the last inner object is a key sure to be the line's own: tools' inputs are repeated before it.
        let own =
            self.after_content.len() - memchr::memrchr_iter(b'}', self.after_content).nth(1)?;
        let field = |key: &Finder<'_>| match after(key, self.after_content) {
            Some(value) => string(value).filter(|_| value.len() < own),
            None => before(key).map_or(Some(Lazy::default()), string),
        };
        let message = Message {
            id: self.id,
            model: string(before(finder!(r#""model":"#))?)?,
            stop_reason: self.stop_reason,
            usage: serde_json::from_str(str::from_utf8(self.usage).ok()?).ok()?,
            content: Lazy::default(),
        };
        Some(Record {
            kind: Lazy::of(r#""assistant""#),
            timestamp: field(finder!(r#""timestamp":"#))?,
            session_id: field(finder!(r#""sessionId":"#))?,
            request_session_id: field(finder!(r#""requestSessionId":"#))?,
            request_id: field(finder!(r#""requestId":"#))?,
            requested_model: field(finder!(r#""requestedModel":"#))?,
            effort: field(finder!(r#""effort":"#))?,
            message: Some(message),
            ..Record::default()
        })
    }

    fn leaves_turn_open(&self) -> bool {
        matches!(self.stop_reason.name(), "" | "tool_use")
    }
}

fn after<'a>(key: &Finder<'_>, text: &'a [u8]) -> Option<&'a [u8]> {
    Some(&text[key.find(text)? + key.needle().len()..])
}

fn after_only<'a>(key: &Finder<'_>, text: &'a [u8]) -> Option<&'a [u8]> {
    after(key, text).filter(|rest| key.find(rest).is_none())
}

/// The `null`, or the string without escapes, that `text` begins with.
fn string(text: &[u8]) -> Option<Lazy<'_>> {
    if text.starts_with(b"null") {
        return Some(Lazy::default());
    }
    let end = 1 + memchr::memchr2(b'"', b'\\', text.strip_prefix(b"\"")?)?;
    str::from_utf8(&text[..=end]).ok().filter(|_| text[end] == b'"').map(Lazy::of)
}

/// The object that `text` begins with. A brace in a string cuts it wrongly, and then it does not parse.
fn object(text: &[u8]) -> Option<&[u8]> {
    let mut depth = 0;
    let end = memchr::memchr2_iter(b'{', b'}', text).find(|at| {
        depth += if text[*at] == b'{' { 1 } else { -1 };
        depth == 0
    })?;
    Some(&text[..=end])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::claude::summary::{Reader, Summary};
    use crate::agents::shared::properties::samples;
    use crate::model::settings::Settings;
    use crate::model::time::Timestamp;
    use crate::system::files;
    use crate::system::follow::Fold;

    fn line(id: &str, block: &str, stop: &str, output: u32) -> String {
        let usage =
            format!(r#"{{"cache_creation":{{"a":1}},"input_tokens":9,"output_tokens":{output}}}"#);
        let message = format!(
            r#""id":"{id}","role":"assistant","model":"m","content":[{block}],"stop_reason":{stop}"#
        );
        format!(
            r#"{{"isSidechain":false,"type":"assistant","message":{{{message},"usage":{usage}}}}}"#
        )
    }

    fn skims(line: &str, of_subagent: bool) -> bool {
        Block::of(line.as_bytes(), of_subagent).and_then(|block| block.record()).is_some()
    }

    /// All that the far past can leave in a summary.
    fn far_past(text: &str, session_id: &str) -> String {
        let mut summary = Summary::default();
        for line in text.lines() {
            summary
                .feed(line.as_bytes(), true, Reader { session_id, parent: None, siblings: None })
                .unwrap();
        }
        let Summary { conversation, reply, peak, opening, turn, cache, .. } = summary;
        let usage = conversation.ledger.usage(&Settings::default(), Timestamp::default());
        format!("{:?}", (usage, conversation.turns, reply, peak, opening, turn, cache))
    }

    #[test]
    fn every_recorded_transcript_gives_the_same_skimmed_as_parsed() {
        let mut skimmed = 0;
        for path in samples(&crate::agents::claude::Claude, ".jsonl") {
            let text = std::fs::read_to_string(&path).unwrap();
            let spaced = text.replace(r#""usage":{"#, r#""usage" :{"#);
            assert!(!spaced.lines().any(|line| skims(line, false)));
            skimmed += text.lines().filter(|line| skims(line, false)).count();
            let id = files::name_of(&path).trim_end_matches(".jsonl");
            assert_eq!(far_past(&text, id), far_past(&spaced, id), "{}", path.display());
        }
        assert!(skimmed > 50, "{skimmed}");
    }

    #[test]
    fn leaving_out_the_bulk_changes_no_total_and_no_landmark() {
        let mut left_out = 0;
        for path in samples(&crate::agents::claude::Claude, ".jsonl") {
            let text = std::fs::read_to_string(&path).unwrap();
            let session_id = files::name_of(&path).trim_end_matches(".jsonl");
            let read = |far_back| {
                let mut summary = Summary::default();
                for line in text.lines() {
                    summary
                        .feed(
                            line.as_bytes(),
                            far_back,
                            Reader { session_id, parent: None, siblings: None },
                        )
                        .unwrap();
                }
                let Summary { conversation, reply, peak, .. } = summary;
                let usage = conversation.ledger.usage(&Settings::default(), Timestamp::default());
                let turns = conversation.turns;
                (usage, reply, peak, turns.human_at, turns.arrivals, turns.compacted_at)
            };
            left_out += text.lines().filter(|line| is_bulk(line.as_bytes())).count();
            assert_eq!(read(true), read(false), "{}", path.display());
        }
        assert!(left_out > 100, "{left_out}");
    }

    #[test]
    fn only_a_block_with_the_same_id_usage_and_turn_is_a_repeat() {
        let digest = |line: String| Block::of(line.as_bytes(), false).unwrap().digest();
        let first = digest(line("msg_1", "", "null", 5));
        assert_eq!(digest(line("msg_1", r#"{"text":"\"usage\":{"}"#, r#""tool_use""#, 5)), first);
        assert_ne!(digest(line("msg_2", "", "null", 5)), first);
        assert_ne!(digest(line("msg_1", "", "null", 6)), first);
        assert_ne!(digest(line("msg_1", "", r#""end_turn""#, 5)), first);
    }

    #[test]
    fn a_tools_input_cannot_pass_for_the_replys_own_fields() {
        let input =
            r#"{"input":{"sessionId":"other","agentId":"a","a":[],"stop_reason":"end_turn"}}"#;
        let text = line("msg_1", input, "null", 5);
        let record = Block::of(text.as_bytes(), false).unwrap().record().unwrap();
        assert!(!record.session_id.is_present() && !record.agent_id.is_present());
        assert!(!record.message.unwrap().stop_reason.is_present());
        assert!(!skims(&line("msg_1", r#"{"input":{"usage":{}}}"#, "null", 5), false));
    }

    #[test]
    fn nor_can_the_copy_of_it_that_follows_the_message() {
        let record = |input: &str| {
            let own = r#""timestamp":"2026-12-25T10:00:00Z","sessionId":"own""#;
            let message = line("msg_1", "", "null", 5);
            let text = format!(
                r#"{},"wireToolInputs":{{"t":{{{input}}}}},{own}}}"#,
                &message[..message.len() - 1]
            );
            Block::of(text.as_bytes(), false)
                .unwrap()
                .record()
                .map(|record| record.session_id.name().to_owned())
        };
        assert_eq!(record(r#""command":"ls""#).as_deref(), Some("own"));
        for key in ["sessionId", "timestamp", "requestSessionId", "requestedModel", "effort"] {
            assert_eq!(record(&format!(r#""{key}":"other""#)), None, "{key}");
        }
    }

    #[test]
    fn a_landmark_a_copy_or_a_torn_line_is_left_to_the_parser() {
        let parks = format!(r#"{{"text":"{PARK}night]"}}"#);
        assert!(!skims(&line("msg_1", &parks, r#""end_turn""#, 5), false));
        let spawns = line("msg_1", r#"{"name":"Agent"}"#, "null", 5);
        assert!(skims(&spawns, false) && !skims(&spawns, true));
        assert!(!skims(&format!(r#"{{"type":"progress","data":{spawns}}}"#), false));
        assert!(!skims(&format!("{spawns},\"uuid\":\"ab"), false));
    }
}
