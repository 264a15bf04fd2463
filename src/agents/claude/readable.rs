//! Taking out of a conversation what Claude Code added for its model.

use crate::agents::shared::transcript::markup::{self, Wrappers};
use crate::model::timeline::{DENIED, Entry, EntryKind};

const WRAPPERS: Wrappers = Wrappers {
    hidden: &[
        "ide_diagnostics",
        "ide_opened_file",
        "ide_selection",
        "launch-selected-element",
        "local-command-caveat",
        "mobile-simulator-selected-element",
        "new-diagnostics",
        "system-note",
        "system-reminder",
        "total_tokens",
        "usage",
    ],
    shown: &[
        "agent-message",
        "cross-session-message",
        "interrupted-output",
        "persisted-output",
        "sandbox_violations",
        "subagent_hand_back",
        "teammate-message",
        "tool_use_error",
        "truncated-output",
        "user-memory-input",
        "user-message",
        "user-prompt-submit-hook",
    ],
};
/// How the result of a call begins that was denied at the keyboard.
const REJECTION: &str = "The user doesn't want to proceed with this tool use.";
const BEFORE_REASON: &str = "the user said:";
/// How a message from the inbox begins. Advice for the model follows it, as a last paragraph.
const RELAYED: &str = "Another Claude session sent a message";

pub fn tidy(entry: &mut Entry) {
    let mut text = WRAPPERS.strip(&entry.text);
    match entry.kind {
        EntryKind::Error if text.contains(REJECTION) => {
            text = match text.split_once(BEFORE_REASON) {
                Some((_, reason)) => format!("{DENIED}: {}", reason.trim()),
                None => DENIED.into(),
            };
        }
        EntryKind::Result if text.starts_with("<retrieval_status>") => {
            let output = markup::tagged(&text, "output").or(markup::tagged(&text, "status"));
            text = output.map(|output| output.trim().to_owned()).unwrap_or_default();
        }
        EntryKind::Prompt if text.starts_with(RELAYED) => {
            let message = text.split_once('\n').map_or("", |(_, rest)| rest);
            text = WRAPPERS.strip(message.rsplit_once("\n\n").map_or(message, |(words, _)| words));
        }
        EntryKind::Reply if text == "(no content)" => text.clear(),
        _ => {}
    }
    entry.text = text;
}
