//! Deriving a session's state from our plugin, its process and its messages.

use super::ownership::Claim;
use super::plugin::{Held, Status};
use super::summary::Summary;
use crate::agents::State;
use crate::agents::shared::transcript::conversation::Turn;
use crate::model::observed::{Observed, ProcessId};
use crate::model::session::Lifecycle;
use crate::model::setback::Setback;
use crate::model::time::Timestamp;
use crate::system::process;

const PERMISSION: &str = "permission prompt";
const QUESTION: &str = "question";

pub struct Evidence<'a> {
    pub claim: &'a Claim<'a>,
    pub summary: &'a Summary,
    pub children: Vec<&'a Summary>,
    /// The process that had the session open at an earlier scan.
    pub holder: Option<ProcessId>,
    /// The running processes have been listed, so a session that has none is known to have none.
    pub knows_processes: bool,
}

pub fn apply(evidence: &Evidence<'_>, Observed { session, facts }: &mut Observed, now: Timestamp) {
    let Evidence { claim, summary, .. } = *evidence;
    let last_activity = summary.conversation.last_activity;
    let state = match (claim.process(), claim.report()) {
        (None, _) => without_process(evidence, now),
        (Some(process), _) if process.suspended => State::suspended(),
        (Some(process), report) => {
            // A session that was opened again is idle, however its last turn ended.
            let is_reopened =
                last_activity < Some(process.started_at - super::ownership::CLOCK_SLACK);
            let written = match summary.turn {
                Turn::Open | Turn::Failed(_) if is_reopened => {
                    State::new(Lifecycle::Idle, None, None)
                }
                _ => of_messages(summary),
            };
            match report {
                Some((state, held)) => {
                    facts.request = held
                        .request
                        .as_ref()
                        .and_then(|it| it.open(held, &state.socket))
                        .map(Into::into);
                    of_plugin(held, written, last_activity > Some(state.updated_at))
                }
                None => {
                    match asking(evidence).filter(|_| written.lifecycle == Lifecycle::Running) {
                        Some(asking) => {
                            facts.after_presumed_dialog = Some(Lifecycle::Running);
                            asking
                        }
                        None => written,
                    }
                }
            }
        }
    };
    facts.setback = match (claim.report(), state.lifecycle) {
        (Some((_, held)), _) if held.status == Status::Retry => Some(Setback::Retrying(now)),
        (_, Lifecycle::Error) if summary.is_outage => Some(Setback::Outage),
        _ => None,
    };
    state.apply(session);
}

fn of_messages(summary: &Summary) -> State {
    let since = summary.turn_since;
    match &summary.turn {
        Turn::None | Turn::Finished => State::new(Lifecycle::Idle, None, since),
        Turn::Open if summary.is_compacting => {
            State::new(Lifecycle::Running, Some("compacting"), since)
        }
        Turn::Open => State::new(Lifecycle::Running, summary.conversation.current_tool(), since),
        Turn::Interrupted => State::new(Lifecycle::Idle, Some("interrupted"), since),
        Turn::Failed(why) => State::new(Lifecycle::Error, Some(why), since),
    }
}

/// `is_behind` says that the database has changed since the plugin last reported.
fn of_plugin(held: &Held, written: State, is_behind: bool) -> State {
    let since = Some(held.since);
    match (held.status, written.lifecycle) {
        (Status::Asking, _) => {
            let is_question =
                held.request.as_ref().is_some_and(super::plugin::Request::is_question);
            State::new(
                Lifecycle::NeedsInput,
                Some(if is_question { QUESTION } else { PERMISSION }),
                since,
            )
        }
        (Status::Retry, _) => State::new(Lifecycle::Running, Some("retrying"), since),
        (Status::Busy, Lifecycle::Running) => written,
        (Status::Busy, _) => State::new(Lifecycle::Running, None, since),
        (Status::Idle, Lifecycle::Running) if !is_behind => {
            State::new(Lifecycle::Idle, None, since)
        }
        (Status::Idle, _) => State { since: written.since.or(since), ..written },
    }
}

/// Finds a dialog without our plugin. A permission prompt looks like a running call, so the log
/// must also show that one was opened during that request.
fn asking(Evidence { claim, summary, children, .. }: &Evidence<'_>) -> Option<State> {
    let asked_at = claim.inferred?.run.and_then(|run| run.asked_at);
    for summary in [summary].into_iter().chain(children).filter(|it| it.turn == Turn::Open) {
        let Some(since) = summary.may_be_asking_since else { continue };
        if summary.conversation.current_tool() == Some(QUESTION) {
            return Some(State::new(
                Lifecycle::NeedsInput,
                Some(QUESTION),
                summary.conversation.last_activity,
            ));
        }
        if asked_at >= Some(since) {
            return Some(State::new(Lifecycle::NeedsInput, Some(PERMISSION), asked_at));
        }
    }
    None
}

fn without_process(evidence: &Evidence<'_>, now: Timestamp) -> State {
    let Evidence { claim, summary, holder, knows_processes, .. } = *evidence;
    let written = of_messages(summary).unvouched(summary.conversation.last_activity, now);
    let why = match holder {
        Some(holder) if process::alive(holder).is_some() => "replaced by another session",
        _ if claim.may_be_open && holder.is_none() => return written,
        // An OpenCode in a container can write here without its process showing.
        None if !claim.was_killed
            && (!knows_processes || written.lifecycle == Lifecycle::Running) =>
        {
            return written;
        }
        _ => "its process is gone",
    };
    State::new(Lifecycle::Ended, Some(why), None)
}
