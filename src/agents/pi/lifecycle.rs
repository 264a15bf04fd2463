//! Deriving a session's state from the extension, the process and the session file.

use std::time::Duration;

use super::branch::{Failure, Turn};
use super::extension_state::{ExtensionState, Phase};
use super::ownership::Claim;
use super::summary::Summary;
use crate::agents::{State, recorded_process};
use crate::model::observed::{Observed, ProcessId};
use crate::model::session::Lifecycle;
use crate::model::setback::Setback;
use crate::model::time::Timestamp;
use crate::system::process;

/// How long after a session's end a write to its file does not count as reopening it. A Pi that is
/// closing may still write the reply that it cut off.
const CLOSING_GRACE: Duration = Duration::from_secs(2);
const GONE: &str = "its process is gone";
const REPLACED: &str = "replaced by another session";

/// The process that had a session at an earlier scan.
#[derive(Clone, Copy)]
pub struct Holder {
    pub id: ProcessId,
    pub seen_at: Timestamp,
    /// The process has since reported that it has another session open.
    pub moved_on: bool,
}

pub fn state(
    claim: &Claim<'_>,
    summary: &Summary,
    holder: Option<Holder>,
    now: Timestamp,
) -> State {
    let last_activity = summary.conversation.last_activity;
    let Some(process) = claim.process() else {
        return match ending(claim, holder, summary) {
            Some(why) => State::new(Lifecycle::Ended, Some(why), None),
            None => of_file(summary).unvouched(last_activity, now),
        };
    };
    if process.suspended {
        return State::suspended();
    }
    // A resumed session is idle, even if its last turn before the resume was open or failed.
    let resumed = last_activity.is_some_and(|at| at < process.started_at)
        && summary.branch.turn != Turn::Over;
    let written = if resumed { State::new(Lifecycle::Idle, None, None) } else { of_file(summary) };
    match (claim.extension(), claim.live_record()) {
        (Some(extension), _) => of_extension(extension, written, last_activity),
        // For Pi, cmux's `needsInput` means only that a turn did not end cleanly.
        (None, Some(record))
            if written.lifecycle == Lifecycle::Unknown
                && record.lifecycle != Lifecycle::NeedsInput =>
        {
            State::new(record.lifecycle, None, Some(record.updated_at))
        }
        (None, _) => written,
    }
}

/// Adds the session's setback, and its account. Only Pi's folder is known of that.
pub fn add_setback(Observed { session, facts }: &mut Observed, summary: &Summary) {
    facts.account.name = facts.root.iter().map(|root| root.to_string_lossy()).collect();
    facts.setback = match (summary.branch.turn, session.lifecycle) {
        (Turn::Retrying, Lifecycle::Running) => summary.branch.turn_since.map(Setback::Retrying),
        (Turn::Failed(Failure { is_outage: true, .. }), Lifecycle::Error) => Some(Setback::Outage),
        _ => None,
    };
}

/// Why the session ended, judged by its last process. `None` if it is not known to have ended.
pub fn ending(
    claim: &Claim<'_>,
    holder: Option<Holder>,
    summary: &Summary,
) -> Option<&'static str> {
    let sighted = claim.sightings.first().map(|sighting| {
        let closed = sighting.extension.activity == Phase::Closed;
        (sighting.extension.updated_at, if closed { "closed" } else { GONE })
    });
    let recorded = claim.record.filter(|record| record.pid.is_some()).map(|record| {
        (record.updated_at, if recorded_process(record).is_some() { REPLACED } else { GONE })
    });
    let remembered = holder.and_then(|holder| match process::alive(holder.id) {
        None => Some((holder.seen_at, GONE)),
        Some(_) => holder.moved_on.then_some((holder.seen_at, REPLACED)),
    });
    let (at, why) =
        [sighted, recorded, remembered].into_iter().flatten().max_by_key(|(at, _)| *at)?;
    // Any later activity shows that the session was opened again.
    (summary.conversation.last_activity <= Some(at + CLOSING_GRACE)).then_some(why)
}

fn of_extension(
    extension: &ExtensionState,
    written: State,
    last_activity: Option<Timestamp>,
) -> State {
    let since = Some(extension.since);
    match (extension.activity, written.lifecycle) {
        (Phase::Dialog, _) => State::new(Lifecycle::NeedsInput, Some("dialog"), since),
        (Phase::Compacting, _) => State::new(Lifecycle::Running, Some("compacting"), since),
        (Phase::Running, Lifecycle::Running) => State { since, ..written },
        (Phase::Running, _) => State::new(Lifecycle::Running, None, since),
        // The extension's state lags the session file, so a newer open turn in the file wins.
        (_, Lifecycle::Running) if last_activity > Some(extension.updated_at) => written,
        (_, Lifecycle::Error) => written,
        (_, Lifecycle::Idle) => State { since: written.since.or(since), ..written },
        _ => State::new(Lifecycle::Idle, None, since),
    }
}

fn of_file(summary: &Summary) -> State {
    let since = summary.branch.turn_since;
    match summary.branch.turn {
        Turn::Unknown => State::default(),
        Turn::Open => State::new(Lifecycle::Running, summary.conversation.current_tool(), since),
        Turn::Retrying => State::new(Lifecycle::Running, Some("retrying"), since),
        Turn::Over => State::new(Lifecycle::Idle, None, since),
        Turn::Interrupted => State::new(Lifecycle::Idle, Some("interrupted"), since),
        Turn::Failed(Failure { status, .. }) => {
            let status = status.map(|status| format!(" {status}")).unwrap_or_default();
            State::new(Lifecycle::Error, Some(&format!("API error{status}")), since)
        }
    }
}
