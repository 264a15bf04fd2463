//! A transcript line as the inspector shows it.

use super::record::{self, Attachment, Block, Record};
use crate::model::request::{Entry, EntryKind};

pub fn of(line: &[u8]) -> Vec<Entry> {
    let Ok(record) = serde_json::from_slice::<Record<'_>>(line) else { return Vec::new() };
    let (content, said) = match (record.kind.name(), &record.message) {
        ("assistant", Some(message)) if record.is_api_error_message.is_true() => {
            (message.content, EntryKind::Error)
        }
        ("assistant", Some(message)) => (message.content, EntryKind::Reply),
        ("user", Some(message))
            if !record.is_compact_summary.is_true()
                && (!record.is_meta.is_true() || record.origin.is_present()) =>
        {
            (message.content, EntryKind::Prompt)
        }
        ("attachment", _) => (
            record.attachment.get::<Attachment<'_>>().unwrap_or_default().prompt,
            EntryKind::Prompt,
        ),
        _ => return Vec::new(),
    };
    let entry = |block: &Block<'_>| {
        let (kind, text) = match block.kind.name() {
            "tool_use" => (EntryKind::Call, format!("{} {}", block.name.name(), block.input.raw())),
            "tool_result" if block.is_error.is_true() => {
                (EntryKind::Error, record::text_of(&record::blocks(block.content)))
            }
            "tool_result" => (EntryKind::Result, record::text_of(&record::blocks(block.content))),
            _ => (said, block.text.string()?),
        };
        Some(Entry::new(record.timestamp.time(), kind, &text))
    };
    record::blocks(content).iter().filter_map(entry).collect()
}
