//! Paging back through a transcript of any size, reading no more than the page needs.

use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use super::activity::{Activity, CallOutcome, Decoded, Notice};
use super::calls;
use crate::agents::Agent;
use crate::model::error::{ApiError, ApiResult};
use crate::model::ids::SubagentId;
use crate::model::observed::Facts;
use crate::model::session::Provider;
use crate::model::time::Timestamp;
use crate::model::timeline::{DENIED, Entry, EntryKind, LastReply, Paging, Timeline};
use crate::system::files::{self, MIB};

const MAX_ENTRIES: usize = 500;
/// After this many bytes, a page ends early so that its reader is not kept waiting.
const MAX_READ: u64 = 32 * MIB;

/// A page of a session's or a subagent's timeline. It is empty if there is no transcript yet.
pub fn of(
    provider: Provider,
    facts: &Facts,
    subagent: Option<&SubagentId>,
    paging: Paging,
) -> ApiResult<Timeline> {
    let Some(agent) = crate::agents::of(provider) else { return Ok(Timeline::default()) };
    let page = uncut(agent, facts, subagent, paging)?;
    let shape = if paging.whole { Entry::bounded } else { Entry::cut };
    Ok(Timeline { entries: page.entries.into_iter().map(shape).collect(), ..page })
}

fn uncut(
    agent: &dyn Agent,
    facts: &Facts,
    subagent: Option<&SubagentId>,
    paging: Paging,
) -> ApiResult<Timeline> {
    match facts.transcript_of(subagent).map(|path| page(agent, path, paging)) {
        Some(Err(error)) if !files::is_absent(&error) => {
            Err(ApiError::failed(format!("its transcript cannot be read: {error}")))
        }
        page => Ok(page.and_then(Result::ok).unwrap_or_default()),
    }
}

/// The latest reply, uncut. Each block of a reply is a line, so adjacent reply lines are joined.
pub fn last_reply(
    agent: &dyn Agent,
    facts: &Facts,
    subagent: Option<&SubagentId>,
) -> ApiResult<Option<LastReply>> {
    let (mut found, mut paging) = (None::<LastReply>, Paging { limit: 8, ..Paging::LATEST });
    let (mut prompted_since, mut unfinished) = (false, false);
    loop {
        let page = uncut(agent, facts, subagent, paging)?;
        for entry in page.entries.into_iter().rev().filter(|entry| !entry.text.trim().is_empty()) {
            match (&mut found, entry.kind) {
                (Some(reply), EntryKind::Reply) => {
                    reply.text = format!("{}\n\n{}", entry.text, reply.text);
                }
                (Some(_), _) => return Ok(found),
                (None, EntryKind::Reply) => {
                    let Entry { text, at, .. } = entry;
                    found = Some(LastReply { text, at, prompted_since, unfinished });
                }
                (None, EntryKind::Prompt) => (prompted_since, unfinished) = (true, false),
                (None, kind) => {
                    unfinished |=
                        entry.interrupts || matches!(kind, EntryKind::Call | EntryKind::Error);
                }
            }
        }
        paging.before = page.before;
        if page.before.is_none() {
            return Ok(found);
        }
    }
}

fn page(agent: &dyn Agent, transcript: &Path, paging: Paging) -> io::Result<Timeline> {
    let limit = paging.limit.clamp(1, MAX_ENTRIES);
    let (mut newest_first, mut read, mut before) = (Vec::new(), 0, None);
    let mut take = |record: &[u8], position: u64| {
        newest_first.extend(entries(agent, record, position).into_iter().rev());
        read += record.len() as u64;
        if newest_first.len() < limit && read < MAX_READ {
            return ControlFlow::Continue(());
        }
        before = (position > 0).then_some(position);
        ControlFlow::Break(())
    };
    agent.store().read_back(transcript, paging.before.unwrap_or(u64::MAX), None, &mut take)?;
    newest_first.reverse();
    Ok(Timeline { entries: newest_first, before })
}

pub fn entries(agent: &dyn Agent, record: &[u8], offset: u64) -> Vec<Entry> {
    let Decoded { at, activities } = agent.decode(record).unwrap_or_default();
    let mut entries: Vec<Entry> =
        activities.into_iter().filter_map(|activity| entry(activity, at, offset)).collect();
    entries.retain_mut(|entry| {
        agent.make_readable(entry);
        // An empty result still gets an entry, to show that its command has ended.
        !entry.text.trim().is_empty() || matches!(entry.kind, EntryKind::Result | EntryKind::Error)
    });
    entries
}

fn entry(activity: Activity<'_>, at: Option<Timestamp>, offset: u64) -> Option<Entry> {
    let (call, input) = match activity {
        Activity::ToolStart { id, input, .. } => (Some(id.to_owned()), Some(calls::input(input))),
        Activity::ToolEnd { id, .. } => (Some(id.to_owned()), None),
        Activity::ToolRun { input, .. } => (None, Some(calls::input(input))),
        _ => (None, None),
    };
    let interrupts = matches!(activity, Activity::Notice(Notice::Interrupted, _));
    let (kind, text) = match activity {
        Activity::Prompt { text, .. } => (EntryKind::Prompt, text),
        Activity::Reply { text, .. } => (EntryKind::Reply, text.text()?),
        Activity::ToolStart { tool, input, .. } => {
            (EntryKind::Call, calls::now(tool, input, at).words())
        }
        Activity::ToolEnd { output, outcome, .. } | Activity::ToolRun { output, outcome, .. } => {
            match (outcome, output.text()) {
                (CallOutcome::Done, text) => (EntryKind::Result, text?),
                (CallOutcome::Failed, text) => (EntryKind::Error, text.unwrap_or_default()),
                (CallOutcome::Denied, Some(why)) => (EntryKind::Error, format!("{DENIED}: {why}")),
                (CallOutcome::Denied, None) => (EntryKind::Error, DENIED.into()),
            }
        }
        Activity::Notice(_, text) => (EntryKind::Notice, text),
        Activity::Error(text) => (EntryKind::Error, text),
        Activity::Queued(_)
        | Activity::Withdrawn
        | Activity::Charge(_)
        | Activity::Inherited(_)
        | Activity::Delegated(_) => return None,
    };
    Some(Entry { at, kind, text, offset, call, input, interrupts })
}

#[cfg(test)]
mod tests {
    use std::io::{Seek, SeekFrom, Write};

    use serde_json::{Value, json};

    use super::*;
    use crate::agents::ALL;
    use crate::agents::shared::properties::samples;

    fn all_pages(agent: &dyn Agent, path: &Path, limit: usize) -> Vec<Entry> {
        let (mut all, mut before) = (Vec::new(), None);
        loop {
            let page = page(agent, path, Paging { before, limit, whole: false }).unwrap();
            all.splice(..0, page.entries);
            before = page.before;
            if before.is_none() {
                return all;
            }
        }
    }

    #[test]
    fn pages_of_any_size_add_up_to_the_whole_and_each_offset_finds_its_line() {
        let mut seen = 0;
        for &agent in ALL {
            for path in samples(agent, ".jsonl") {
                let bytes = std::fs::read(&path).unwrap();
                let mut offset = 0;
                let mut whole = Vec::new();
                for line in bytes.split_inclusive(|byte| *byte == b'\n') {
                    whole.extend(entries(agent, line, offset));
                    offset += line.len() as u64;
                }
                seen += whole.len();
                assert_eq!(all_pages(agent, &path, 7), whole, "{}", path.display());
                assert_eq!(all_pages(agent, &path, 500), whole, "{}", path.display());
            }
        }
        assert!(seen > 300, "{seen}");
    }

    #[test]
    fn no_recorded_entry_is_blank_or_has_a_wrapper() {
        for &agent in ALL {
            for path in samples(agent, ".jsonl") {
                for Entry { kind, text, .. } in all_pages(agent, &path, 500) {
                    let is_blank = kind == EntryKind::Reply && text.trim().is_empty();
                    let is_wrapped = text.contains("</") || text.contains("Another Claude session");
                    assert!(!is_blank && !is_wrapped, "{}: {text}", path.display());
                }
            }
        }
    }

    #[test]
    fn what_an_agent_adds_for_its_model_is_left_out() {
        let user = |content: Value| json!({"type": "user", "message": {"content": content}});
        let result = |text: &str, is_error: bool| {
            user(json!([{"type": "tool_result", "content": text, "is_error": is_error}]))
        };
        let output = |text: &str| json!({"type": "response_item", "payload": {"type": "function_call_output", "output": text}});
        let event = |payload: Value| json!({"type": "event_msg", "payload": payload});
        let mut by_hook = result("not now", true);
        by_hook["toolDenialKind"] = "permission-rule".into();
        let queued = "<task-notification><summary>Tests ended</summary></task-notification>";
        let claude = vec![
            (result("<tool_use_error>No such file</tool_use_error>", true), "error No such file"),
            (
                result("1 a\n\n<system-reminder>\nBe careful\n</system-reminder>\n", false),
                "result 1 a",
            ),
            (result("a <usage>b</usage> c", false), "result a <usage>b</usage> c"),
            (
                result("<retrieval_status>ok</retrieval_status>\n<output>\n3\n</output>", false),
                "result 3",
            ),
            (
                result("The user doesn't want to proceed with this tool use. STOP.", true),
                "error denied",
            ),
            (by_hook, "error denied: not now"),
            (
                user(
                    json!([{"text": "<ide_opened_file>a.rs</ide_opened_file>"}, {"text": "Fix it"}]),
                ),
                "prompt Fix it",
            ),
            (user(json!("<system-reminder>x</system-reminder>")), ""),
            (
                json!({"type": "attachment", "attachment": {"type": "queued_command", "prompt": queued}}),
                "notice Tests ended",
            ),
            (json!({"type": "assistant", "message": {"content": [{"text": "\n\n"}]}}), ""),
        ];
        let codex = vec![
            (
                output(
                    "Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code 2\nOutput:\nno",
                ),
                "error no",
            ),
            (output("Exit code: 0\nWall time: 0 seconds\nOutput:\nyes"), "result yes"),
            (output(r#"{"output": "no", "metadata": {"exit_code": 1}}"#), "error no"),
            (output("exec command rejected by user"), "error denied"),
            (output(r#"{"answers": {"colour": {"answers": ["Red"]}}}"#), "result Red"),
            (
                event(
                    json!({"type": "item_completed", "item": {"type": "CommandExecution", "status": "declined"}}),
                ),
                "error denied",
            ),
            (
                event(
                    json!({"type": "user_message", "message": "# Context\n\n## My request for Codex:\nFix it\n"}),
                ),
                "prompt Fix it",
            ),
            (
                event(
                    json!({"type": "agent_message", "message": "So:\n<proposed_plan>\n1. Do\n</proposed_plan>"}),
                ),
                "reply So:\n1. Do",
            ),
        ];
        let expanded = "<skill name=\"review\" location=\"/a\">\nLook.\n</skill>\n\nthe cart";
        let prompt = json!({"type": "message", "message": {"role": "user", "content": expanded}});
        let pi = vec![(prompt, "prompt /skill:review the cart")];
        for (agent, cases) in ALL.iter().zip([claude, codex, pi]) {
            for (line, expected) in cases {
                let read = entries(*agent, line.to_string().as_bytes(), 0);
                let shown = read.first().map(|entry| format!("{} {}", entry.kind, entry.text));
                assert_eq!(shown.unwrap_or_default(), expected);
            }
        }
    }

    #[test]
    fn a_line_too_long_to_read_and_a_torn_last_line_hide_nothing_else() {
        let prompt =
            |text: &str| format!("{{\"type\":\"user\",\"message\":{{\"content\":\"{text}\"}}}}\n");
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(prompt("first").as_bytes()).unwrap();
        file.seek(SeekFrom::Current(65 << 20)).unwrap();
        write!(file, "\n{}{}{{\"type\":", prompt(&"x".repeat(300_000)), prompt("last")).unwrap();
        let entries = all_pages(ALL[0], file.path(), 1);
        let texts: Vec<String> = entries.iter().map(|entry| entry.text.replace('x', "")).collect();
        assert_eq!(texts, ["first", "", "last"]);
    }
}
