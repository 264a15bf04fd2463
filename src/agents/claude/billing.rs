//! What a reply adds to its session's bill.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::record::{Message, Record, Usage};
use super::summary::Reader;
use crate::agents::ledger::{Charge, Ledger};
use crate::agents::trail::digest;
use crate::model::time::Timestamp;
use crate::system::json::Lazy;

pub fn reply_id(message: &Message<'_>) -> Option<u64> {
    message.id.is_present().then(|| digest(message.id.raw()))
}

pub fn charge(
    ledger: &mut Ledger,
    record: &Record<'_>,
    message: &Message<'_>,
    usage: &Usage<'_>,
    at: Option<Timestamp>,
    reader: Reader<'_>,
) {
    let id = reply_id(message);
    let elsewhere = |owner: Lazy<'_>| owner.is_present() && owner.name() != reader.session_id;
    let replayed = reader.parent.zip(id).is_some_and(|(parent, id)| parent.has_counted(id));
    // A fork copies its history, which has been paid for once already.
    if replayed || elsewhere(record.request_session_id) || elsewhere(record.session_id) {
        return;
    }
    let fast = usage.speed.name() == "fast";
    ledger.count(Charge {
        id,
        at,
        model: &message.model.text().unwrap_or_default(),
        fast,
        tokens: usage.tokens(),
    });
    for (nth, pass) in usage
        .iterations
        .iter()
        .flatten()
        .enumerate()
        .filter(|(_, pass)| pass.kind.name() == "advisor_message")
    {
        let (id, model) = (id.map(|id| digest((id, nth))), pass.model.text().unwrap_or_default());
        ledger.count(Charge { id, at, model: &model, fast: false, tokens: pass.tokens() });
    }
}

/// The reply's id and usage, digested without parsing, for a line that leaves its turn open.
/// A reply takes a line for each block, and those that repeat both add nothing to the bill.
pub fn unfinished_reply(line: &[u8]) -> Option<u64> {
    static ID: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#""id":"msg_"#));
    static STOP: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#""stop_reason":"#));
    static USAGE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#""usage":"#));
    let from_id = after(&ID, line)?;
    let id = &from_id[..memchr::memchr(b'"', from_id)?];
    // A tool's input may have these keys too, and then only parsing tells which is which.
    let only = |key: &Finder<'_>| after(key, from_id).filter(|rest| key.find(rest).is_none());
    only(&STOP).filter(|stop| stop.starts_with(b"null") || stop.starts_with(b"\"tool_use\""))?;
    let usage = only(&USAGE)?;
    let mut depth = 0;
    let end = memchr::memchr2_iter(b'{', b'}', usage).find(|at| {
        depth += if usage[*at] == b'{' { 1 } else { -1 };
        depth == 0
    })?;
    Some(digest((id, &usage[..end])))
}

fn after<'a>(finder: &Finder<'_>, text: &'a [u8]) -> Option<&'a [u8]> {
    Some(&text[finder.find(text)? + finder.needle().len()..])
}

#[cfg(test)]
mod tests {
    use super::unfinished_reply;

    #[test]
    fn only_a_block_with_the_same_id_and_usage_and_an_open_turn_is_a_repeat() {
        let key = |id: &str, block: &str, stop: &str, output: u32| {
            let usage = format!(r#"{{"cache_creation":{{"a":1}},"output_tokens":{output}}}"#);
            let message = format!(
                r#"{{"id":"{id}","content":[{block}],"stop_reason":{stop},"usage":{usage}}}"#
            );
            unfinished_reply(
                format!(r#"{{"message":{message},"uuid":"{}"}}"#, block.len()).as_bytes(),
            )
        };
        let first = key("msg_1", "", "null", 5);
        assert!(first.is_some());
        assert_eq!(key("msg_1", r#"{"text":"\"usage\":{"}"#, r#""tool_use""#, 5), first);
        assert_eq!(key("msg_1", r#"{"input":{"usage":{}}}"#, "null", 5), None);
        assert_ne!(key("msg_2", "", "null", 5), first);
        assert_ne!(key("msg_1", "", "null", 6), first);
        assert_eq!(key("msg_1", "", r#""end_turn""#, 5), None);
        assert_eq!(key("msg_1", r#"{"input":{"a":[],"stop_reason":null}}"#, "null", 5), None);
    }
}
