//! Signs that a session is stuck or wasteful, each with its evidence.

use crate::model::observed::{Observed, RepeatedCall};
use crate::model::session::{
    Lifecycle, Session, Subagent, SubagentKind, SubagentState, Warning, WarningKind,
};
use crate::model::settings::Settings;
use crate::model::time::Timestamp;

/// The most warnings of one kind about a session's subagents.
const MAX_PER_KIND: usize = 3;

/// Returns a session's warnings. `awake_since` is when this machine last woke, because time asleep
/// does not count towards a stall.
pub fn of(
    observed: &Observed,
    settings: &Settings,
    now: Timestamp,
    awake_since: Timestamp,
) -> Vec<Warning> {
    let session = &observed.session;
    if session.is_ended() {
        return Vec::new();
    }
    let mut warnings = Vec::new();
    if session.lifecycle == Lifecycle::Running
        && !session.continues_itself
        && let Some(at) = last_progress(session)
        && now.since(awake_since.max(at)) >= settings.stall_after.0
    {
        warnings.push(Warning { kind: WarningKind::Stall, message: stall_message(session, at) });
    }
    if let Some((subagent, call)) = repetition(observed, settings) {
        let message = loop_message(subagent.map(Subagent::called), call);
        warnings.push(Warning { kind: WarningKind::Loop, message });
    }
    [warnings, duplicates(session), mismatches(session)].concat()
}

fn stall_message(session: &Session, since: Timestamp) -> String {
    let since = since.local("%H:%M:%S");
    if let Some(worker) = least_active_worker(session) {
        return format!("worker {} has made no progress since {since}", worker.called());
    }
    let doing = session.lifecycle.with_detail(session.lifecycle_detail.as_deref());
    let children = if session.subagents.is_empty() { "" } else { " in it or its subagents" };
    format!("{doing} with no progress{children} since {since}")
}

pub fn loop_message(subagent: Option<&str>, call: &RepeatedCall) -> String {
    let place = subagent.map(|name| format!("in subagent {name}, ")).unwrap_or_default();
    format!("{place}the same {} call gave the same result {} times", call.tool, call.times)
}

/// Finds the loop that began last, in the session or in a running subagent.
pub fn repetition<'o>(
    Observed { session, facts }: &'o Observed,
    settings: &Settings,
) -> Option<(Option<&'o Subagent>, &'o RepeatedCall)> {
    let running = session
        .descendants()
        .into_iter()
        .filter(|subagent| subagent.state == SubagentState::Running);
    let theirs = running.filter_map(|subagent| Some((Some(subagent), subagent.repeated.as_ref()?)));
    theirs
        .chain(facts.turns.repeated.iter().map(|call| (None, call)))
        .filter(|(_, call)| call.times >= settings.loop_repeats.0)
        .max_by_key(|(_, call)| call.first_at)
}

/// Returns when the session last made progress. A change of state counts, because a turn that has
/// just begun or been unblocked has had no time to stall.
pub fn last_progress(session: &Session) -> Option<Timestamp> {
    let anyones = anyones_progress(session);
    // A worker's stall must not hide behind the progress of the others.
    least_active_worker(session)
        .map_or(anyones, |worker| worker.last_activity_at.max(session.lifecycle_since))
}

pub fn anyones_progress(session: &Session) -> Option<Timestamp> {
    session.subagents_active_at().max(session.last_activity_at).max(session.lifecycle_since)
}

/// Finds the running worker that was active longest ago, among those with no working child.
fn least_active_worker(session: &Session) -> Option<&Subagent> {
    let runs_alone = |subagent: &&Subagent| {
        subagent.kind == SubagentKind::Worker
            && subagent.state == SubagentState::Running
            && !subagent.subagents.iter().any(|child| child.state.is_at_work())
    };
    let workers = session.descendants().into_iter().filter(runs_alone);
    workers.min_by_key(|worker| worker.last_activity_at)
}

fn duplicates(session: &Session) -> Vec<Warning> {
    let mut tasked = session.descendants();
    // Truncated tasks are skipped, because they may differ after the cut.
    tasked.retain(|subagent| subagent.task.as_ref().is_some_and(|task| !task.ends_with('…')));
    tasked.sort_by_key(|subagent| &subagent.task);
    let shared =
        tasked.chunk_by(|a, b| a.task == b.task).filter(|same| same.len() > 1).take(MAX_PER_KIND);
    let warning = |same: &[&Subagent]| Warning {
        kind: WarningKind::DuplicateTask,
        message: format!("{} subagents have the same task: {}", same.len(), same[0].called()),
    };
    shared.map(warning).collect()
}

fn mismatches(session: &Session) -> Vec<Warning> {
    let differing = session.descendants().into_iter().filter_map(|subagent| {
        let (requested, effective) =
            (subagent.requested_model.as_deref()?, subagent.model.as_deref()?);
        // The requested model may be an alias such as `sonnet`, or a cloud provider's longer id.
        let asked = requested.trim_end_matches("[1m]");
        let name = subagent.called();
        (!effective.contains(asked) && !asked.contains(effective)).then(|| Warning {
            kind: WarningKind::ModelMismatch,
            message: format!("subagent {name} runs on {effective}, not the requested {requested}"),
        })
    });
    differing.take(MAX_PER_KIND).collect()
}
