//! Works out a session's state from the registry, the terminal's hooks and the transcript, each of
//! which has blind spots.

use std::time::Duration;

use super::registry::{Entry, Phase};
use super::summary::{StopHooks, Summary, Turn};
use crate::agents::State;
use crate::model::observed::HookRecord;
use crate::model::session::Lifecycle;
use crate::model::time::Timestamp;

const IDLE_REMINDER: &str = "Claude is waiting for your input";
/// How far apart the registry and the transcript may record one event. Either can come first.
const SLACK: Duration = Duration::from_secs(2);

/// Whether the last reply is written, and only the turn's hooks can keep the registry at `busy`.
pub fn is_winding_up(summary: &Summary, now: Timestamp) -> bool {
    summary.turn == Turn::Finished
        && match summary.stop_hooks {
            StopHooks::NotDue => false,
            StopHooks::Awaited => true,
            StopHooks::EndedAt(at) => now < at + SLACK && !at.is_ahead_of(now),
        }
}

/// The state of a session whose process is alive.
pub fn of_live(
    entry: Option<&Entry>,
    record: Option<&HookRecord>,
    summary: &Summary,
    now: Timestamp,
) -> State {
    let written = of_transcript(summary);
    let last_line = summary.conversation.last_activity;
    let from_registry =
        entry.and_then(|entry| Some((entry.activity.as_ref()?, entry.activity_since)));
    let record = record.filter(|record| Some(record.updated_at) >= last_line);
    if let Some(record) = record
        && from_registry.is_none_or(|(activity, since)| {
            !matches!(activity, Phase::Waiting(_) | Phase::Menu) && Some(record.updated_at) > since
        })
        && let Some(dialog) = open_dialog(record, summary)
    {
        return State::new(Lifecycle::NeedsInput, Some(dialog), Some(record.updated_at));
    }
    let Some((activity, since)) = from_registry else {
        return without_registry(record, summary, written);
    };
    // When a background subagent ends, the registry says `idle` for some milliseconds before the
    // session reads the task notification. Report `Running` only briefly, as it may never come.
    let just_changed = since.is_some_and(|since| now < since + SLACK && !since.is_ahead_of(now));
    if matches!(activity, Phase::Idle | Phase::Shell) && just_changed && summary.awaits_subagents()
    {
        let detail = if written.lifecycle == Lifecycle::Running { written.detail } else { None };
        return State { lifecycle: Lifecycle::Running, detail, since };
    }
    match activity {
        Phase::Waiting(what) => State::new(Lifecycle::NeedsInput, what.as_deref(), since),
        Phase::Menu => State::new(Lifecycle::NeedsInput, Some("dialog open"), since),
        Phase::Other(word) => State::new(Lifecycle::Unknown, Some(word), since),
        Phase::Busy if written.lifecycle == Lifecycle::Running => State { since, ..written },
        Phase::Busy => State::new(Lifecycle::Running, None, since),
        Phase::Idle | Phase::Shell => match summary.turn {
            // The error is from before the session was closed and resumed, so it no longer counts.
            Turn::Failed(_) if summary.closed => State::new(Lifecycle::Idle, None, since),
            Turn::Failed(_) => written,
            Turn::Open if since.is_some_and(|since| last_line > Some(since + SLACK)) => written,
            // Pressing Esc before any output leaves the turn open in the transcript forever.
            Turn::Open => State::new(Lifecycle::Idle, None, since),
            Turn::Interrupted => State::new(Lifecycle::Idle, Some("interrupted"), since),
            _ => {
                let detail = (*activity == Phase::Shell).then_some("background shell");
                State::new(Lifecycle::Idle, detail, since.or(written.since))
            }
        },
    }
}

/// The state when the registry gives none. Pass `record` only if no transcript line is newer.
fn without_registry(record: Option<&HookRecord>, summary: &Summary, written: State) -> State {
    match (record.map(|record| (record.lifecycle, record.updated_at)), &summary.turn) {
        (Some((Lifecycle::Idle, at)), Turn::Open | Turn::None) => {
            State::new(Lifecycle::Idle, None, Some(at))
        }
        // cmux says `running` after `/clear`, before anything has been asked.
        (_, Turn::None) if summary.cleared_at.is_some() => {
            State::new(Lifecycle::Idle, None, summary.cleared_at)
        }
        (Some((Lifecycle::Running, at)), Turn::None | Turn::Finished) => {
            State::new(Lifecycle::Running, written.detail.as_deref(), Some(at))
        }
        _ => unsure_of_tools(written, summary),
    }
}

/// The state of a session with no known process.
pub fn of_unclaimed(summary: &Summary, now: Timestamp) -> State {
    unsure_of_tools(of_transcript(summary), summary)
        .unvouched(summary.conversation.last_activity, now)
}

fn of_transcript(summary: &Summary) -> State {
    let (lifecycle, detail) = match &summary.turn {
        Turn::None => (Lifecycle::Unknown, None),
        Turn::Open => (Lifecycle::Running, summary.conversation.current_tool()),
        Turn::Finished if summary.background_agents > 0 => (Lifecycle::Running, Some("subagents")),
        Turn::Finished => (Lifecycle::Idle, None),
        Turn::Interrupted => (Lifecycle::Idle, Some("interrupted")),
        Turn::Failed(error) => (Lifecycle::Error, Some(error.as_str())),
    };
    State::new(lifecycle, detail, summary.turn_since)
}

/// Marks the state as unsure if a tool call is open. In the transcript, a running tool looks the
/// same as one that waits for approval.
fn unsure_of_tools(state: State, summary: &Summary) -> State {
    match summary.conversation.current_tool() {
        Some(tool) => {
            State { detail: Some(format!("unsure: {tool} is running or awaits approval")), ..state }
        }
        None => state,
    }
}

/// The dialog that cmux's hook record shows, if any. cmux also says `needsInput` for the reminder
/// after an idle minute. That reminder is ignored only if its text matches and the turn is over.
pub fn open_dialog(record: &HookRecord, summary: &Summary) -> Option<&'static str> {
    let (heading, body) = &record.notice;
    let is_reminder = body.starts_with(IDLE_REMINDER) && summary.turn != Turn::Open;
    if record.lifecycle != Lifecycle::NeedsInput || is_reminder {
        return None;
    }
    match summary.turn {
        _ if heading == "Permission" => Some("permission prompt"),
        Turn::Failed(_) => None,
        _ => Some("input needed"),
    }
}
