//! Taking out of a conversation what Codex added for its model.

use serde_json::Value;

use crate::agents::shared::transcript::markup::Wrappers;
use crate::model::timeline::{DENIED, Entry, EntryKind};

pub const WRAPPERS: Wrappers = Wrappers {
    hidden: &[
        "codex_internal_context",
        "environment_context",
        "ide_selection",
        "image_resize_notice",
        "oai-mem-citation",
        "skill",
        "subagent_notification",
        "turn_aborted",
        "user_action",
        "user_instructions",
    ],
    shown: &["codex_delegation", "proposed_plan", "realtime_delegation"],
};
/// In a prompt from an editor, this heading ends the list of open files.
const REQUEST_HEADING: &str = "## My request for Codex:";
const OUTPUT_HEADERS: [&str; 5] =
    ["Chunk ID: ", "Exit code: ", "Wall time", "Script completed", "Script failed"];
const EXIT_CODE_LINES: [&str; 2] = ["Process exited with code ", "Exit code: "];
const REJECTIONS: [&str; 2] = ["exec command rejected by user", "patch rejected by user"];

pub fn tidy(entry: &mut Entry) {
    match entry.kind {
        EntryKind::Prompt => {
            let request = entry.text.split_once(REQUEST_HEADING).map(|(_, request)| request.trim());
            entry.text = WRAPPERS.strip(request.unwrap_or(&entry.text));
        }
        EntryKind::Reply => entry.text = WRAPPERS.strip(&entry.text),
        // An entry without a call id is a completed item, whose output has no header.
        EntryKind::Result if entry.call.is_some() => {
            let is_rejected = REJECTIONS.iter().any(|words| entry.text.starts_with(words))
                || entry.text.starts_with("exec_command failed")
                    && entry.text.contains("rejected by user");
            let unwrapped = under_header(&entry.text).or_else(|| in_json(&entry.text));
            if let Some((output, has_failed)) =
                unwrapped.or(is_rejected.then(|| (DENIED.into(), true)))
            {
                entry.text = output;
                if has_failed {
                    entry.kind = EntryKind::Error;
                }
            }
        }
        _ => {}
    }
}

/// Returns a command's output without the header about it, and whether the command failed.
fn under_header(text: &str) -> Option<(String, bool)> {
    if !OUTPUT_HEADERS.iter().any(|start| text.starts_with(start)) {
        return None;
    }
    let (header, output) = text.split_once("\nOutput:")?;
    let is_failure = |line: &str| {
        let code = EXIT_CODE_LINES.iter().find_map(|start| line.strip_prefix(start));
        line == "Script failed" || code.is_some_and(|code| code != "0")
    };
    Some((output.trim_start_matches('\n').to_owned(), header.lines().any(is_failure)))
}

/// The same for a result in JSON: a command's in the oldest releases, or the answers to questions.
fn in_json(text: &str) -> Option<(String, bool)> {
    let result: Value = serde_json::from_str(text).ok()?;
    if let Some(questions) = result["answers"].as_object() {
        let answers = questions.values().filter_map(|given| given["answers"].as_array());
        let words: Vec<&str> = answers.flatten().filter_map(Value::as_str).collect();
        return Some(if words.is_empty() {
            (DENIED.into(), true)
        } else {
            (words.join("; "), false)
        });
    }
    let code = result["metadata"]["exit_code"].as_i64()?;
    Some((result["output"].as_str()?.to_owned(), code != 0))
}
