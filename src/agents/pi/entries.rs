//! A session file's line as the inspector shows it.

use super::record::{self, Block};
use crate::model::request::{Entry, EntryKind};

pub fn of(line: &[u8]) -> Vec<Entry> {
    let Some(record) = record::parse(line) else { return Vec::new() };
    let Some(message) = &record.message else { return Vec::new() };
    let entry = |kind, text: &str| Entry::new(record.timestamp.time(), kind, text);
    let whole = |kind| vec![entry(kind, &record::text_of(message.content))];
    match message.role.name() {
        "user" => whole(EntryKind::Prompt),
        "toolResult" if message.is_error.is_true() => whole(EntryKind::Error),
        "toolResult" => whole(EntryKind::Result),
        "bashExecution" => vec![
            entry(EntryKind::Call, &format!("!{}", &*message.command.text().unwrap_or_default())),
            entry(EntryKind::Result, &message.output.text().unwrap_or_default()),
        ],
        "assistant" => {
            let said = |block: &Block<'_>| match block.kind.name() {
                "toolCall" => {
                    let call = format!("{} {}", block.name.name(), block.arguments.raw());
                    Some(entry(EntryKind::Call, &call))
                }
                _ => Some(entry(EntryKind::Reply, &block.text.string()?)),
            };
            let error = message.error_message.string().map(|error| entry(EntryKind::Error, &error));
            record::blocks(message.content).iter().filter_map(said).chain(error).collect()
        }
        _ => Vec::new(),
    }
}
