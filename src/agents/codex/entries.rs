//! A rollout line as the inspector shows it.

use super::record::{self, Item, Record};
use crate::model::request::{Entry, EntryKind};

pub fn of(line: &[u8]) -> Vec<Entry> {
    let Some(Record { timestamp, kind, payload, .. }) = Record::parse(line) else {
        return Vec::new();
    };
    let said = match (kind.name(), payload.kind.name()) {
        ("event_msg", "item_completed") => of_item(&payload.item.get().unwrap_or_default()),
        ("event_msg", "user_message") => {
            Some((EntryKind::Prompt, record::text_of(payload.message)))
        }
        ("event_msg", "agent_message") => {
            Some((EntryKind::Reply, record::text_of(payload.message)))
        }
        ("event_msg", "task_complete") if payload.error.is_present() => {
            Some((EntryKind::Error, record::error_message(payload.error)))
        }
        ("response_item", "function_call" | "custom_tool_call") => {
            let input = payload.arguments.string().or_else(|| payload.input.string());
            let call = format!("{} {}", payload.name.name(), input.unwrap_or_default());
            Some((EntryKind::Call, call))
        }
        ("response_item", "function_call_output") => {
            Some((EntryKind::Result, record::text_of(payload.output)))
        }
        _ => None,
    };
    said.iter().map(|(kind, text)| Entry::new(timestamp.time(), *kind, text)).collect()
}

fn of_item(item: &Item<'_>) -> Option<(EntryKind, String)> {
    let outcome =
        if item.status.name() == "completed" { EntryKind::Result } else { EntryKind::Error };
    Some(match item.kind.name() {
        "UserMessage" => (EntryKind::Prompt, record::text_of(item.content)),
        "AgentMessage" => (EntryKind::Reply, record::text_of(item.content)),
        "CommandExecution" => (outcome, record::text_of(item.aggregated_output)),
        "FileChange" => (outcome, format!("patch {}", item.status.name())),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_reads_as_prompt_call_result_and_reply_with_nothing_twice() {
        let rollout = include_str!("../../../tests/samples/codex/tools/cut-at-approval.jsonl");
        let entries: Vec<Entry> = rollout.lines().flat_map(|line| of(line.as_bytes())).collect();
        let kinds: Vec<EntryKind> = entries.iter().take(4).map(|entry| entry.kind).collect();
        assert_eq!(
            kinds,
            [EntryKind::Prompt, EntryKind::Call, EntryKind::Result, EntryKind::Reply]
        );
        assert_eq!((&*entries[2].text, &*entries[3].text), ("hello", "done-1"));
        assert_eq!(entries.iter().filter(|entry| entry.kind == EntryKind::Error).count(), 3);
    }
}
