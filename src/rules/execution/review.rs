//! Compares executions with their sessions, to give their spend, warnings, controls and alerts.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{meters, readings, reduce};
use crate::model::event::{Event, EventKind};
use crate::model::execution::{Activation, AttemptStatus, Execution, RunStatus, Warning};
use crate::model::ids::Target;
use crate::model::node::Node;
use crate::model::observed::Observed;
use crate::model::session::{Availability, Lifecycle};
use crate::model::settings::Settings;
use crate::model::state::{Readings, SavedState};
use crate::model::text::{dollars, grouped};
use crate::model::time::{Timestamp, brief};
use crate::rules::{Effect, RuleContext};

/// How long a script may take to report the edge that follows a failure.
const GRACE: Duration = Duration::from_secs(2);

pub fn node<'s>(sessions: &'s [Observed], agent: &Target) -> Option<Node<'s>> {
    Node::find(&find_session(sessions, agent)?.session, agent.subagent.as_ref())
}

pub(super) fn find_session<'s>(sessions: &'s [Observed], agent: &Target) -> Option<&'s Observed> {
    sessions.iter().find(|observed| observed.session.session_id == agent.session_id)
}

/// Lists the subagents below `parent`, leaving out those in `except` and their descendants.
pub(super) fn descendants<'s>(parent: Node<'s>, except: &[Target]) -> Vec<Node<'s>> {
    let children = parent.children().filter(|child| !except.contains(&child.target()));
    children.flat_map(|child| [child].into_iter().chain(descendants(child, except))).collect()
}

/// Sets each execution's spend, warnings and stop control from the sessions. Then sets each
/// session's stage, budget state and last progress from the executions.
pub fn join(
    runs: &mut [Execution],
    sessions: &mut [Observed],
    totals: &mut Readings,
    settings: &Settings,
    now: Timestamp,
) {
    for run in runs.iter_mut().filter(|run| run.is_open()) {
        readings::update(totals, sessions, &run.agents());
        meters::read(run, |agent| readings::total(totals, agent));
        run.warnings = warnings(run, sessions, settings, now);
        if run.warnings.iter().any(|warning| warning.kind == EventKind::Incomplete) {
            run.status = RunStatus::Incomplete;
        }
    }
    for at in 0..runs.len() {
        let run = &runs[at];
        let obstacle = if run.is_open() {
            obstacle_to_stopping(&at_work(run, None, runs, sessions))
        } else {
            Some("it has ended".into())
        };
        runs[at].stop = Availability::unless(obstacle);
    }
    for run in runs.iter() {
        let agents = run.agents();
        let passed = run.node_states.values().filter(|state| state.status == AttemptStatus::Passed);
        let passed_at = passed.filter_map(|state| state.ended_at).max();
        for Observed { session, facts } in sessions.iter_mut() {
            let works = agents.iter().any(|agent| agent.session_id == session.session_id);
            if works {
                session.stage = Some(run.stage());
                facts.budget_spent |= is_spent(run);
                facts.budget_needs_cost |= run.policy.max_cost_usd.is_some()
                    || (run.policy.max_tokens.is_some() && session.usage.is_none());
            }
            if works || run.session_id.as_ref() == Some(&session.session_id) {
                facts.turns.worked_at = facts.turns.worked_at.max(passed_at);
            }
        }
    }
}

/// Lists an execution and its open subgraphs at any depth. If `node` is given, only the subgraphs
/// under that node are included.
pub fn with_parts<'r>(
    run: &'r Execution,
    node: Option<&str>,
    all: &'r [Execution],
) -> Vec<&'r Execution> {
    let (mut parts, mut at) = (vec![run], 0);
    while let Some(parent) = parts.get(at).copied() {
        let node = if at == 0 { node } else { None };
        let is_new = |other: &&Execution| {
            other.is_open()
                && other.is_part_of(parent, node)
                && parts.iter().all(|part| part.run != other.run)
        };
        let children: Vec<_> = all.iter().filter(is_new).collect();
        parts.extend(children);
        at += 1;
    }
    parts
}

/// Lists the working agents that a stop must interrupt: those assigned to the execution, or to its
/// node `only`, and their subagents unless those are assigned to other work.
pub fn at_work<'s>(
    run: &Execution,
    only: Option<&str>,
    all: &[Execution],
    sessions: &'s [Observed],
) -> Vec<Node<'s>> {
    let mut named = BTreeSet::new();
    for part in with_parts(run, only, all) {
        for attempt in part.open_attempts() {
            if part.run != run.run || only.is_none_or(|node| attempt.node_id == node) {
                named.extend(attempt.agents.iter().cloned());
            }
        }
        if only.is_none() {
            named.extend(part.owner());
        }
    }
    // The search for subagents stops at every named agent, so that none is listed twice.
    let all_named: Vec<Target> = all.iter().flat_map(Execution::agents).collect();
    let named = named.iter().filter_map(|agent| node(sessions, agent));
    let with_subagents =
        named.flat_map(|node| [node].into_iter().chain(descendants(node, &all_named)));
    with_subagents.filter(|node| is_at_work(sessions, &node.target())).collect()
}

/// Whether the agent has a turn of its own to interrupt.
pub fn is_at_work(sessions: &[Observed], agent: &Target) -> bool {
    let Some(node) = node(sessions, agent) else { return false };
    if let Some(subagent) = node.subagent {
        return subagent.state.is_at_work();
    }
    let only_waits = find_session(sessions, agent)
        .is_some_and(|observed| observed.facts.only_subagents_run())
        && node.children().any(Node::is_running);
    (node.is_running() || node.session.lifecycle == Lifecycle::NeedsInput) && !only_waits
}

/// Names each of these agents that cannot be interrupted, with the reason.
fn obstacle_to_stopping(working: &[Node<'_>]) -> Option<String> {
    let mut obstacles = Vec::new();
    for node in working {
        if let Some(reason) = &node.controls().interrupt.reason {
            obstacles.push(format!("{} cannot be interrupted: {reason}", called(*node)));
        }
    }
    (!obstacles.is_empty()).then(|| obstacles.join("; "))
}

pub fn called(node: Node<'_>) -> String {
    let session = node.session.label();
    let Some(subagent) = node.subagent else { return session };
    format!("subagent {} of {session}", subagent.called())
}

fn has_failed_check(run: &Execution) -> bool {
    run.verification.as_ref().is_some_and(|last| last.status == AttemptStatus::Failed)
}

/// Whether `maxIterations` is used up. The last iteration counts only once its verification fails.
fn has_no_iteration_left(run: &Execution) -> bool {
    let failed_now = has_failed_check(run)
        && run.verification.as_ref().is_some_and(|last| last.iteration == run.iteration);
    run.policy
        .max_iterations
        .is_some_and(|most| i64::from(run.iteration) + i64::from(failed_now) > most)
}

/// Yields the name, the amount used and the limit, for tokens and for cost.
fn spending_limits(run: &Execution) -> impl Iterator<Item = (&'static str, f64, f64)> {
    let [tokens, _, cost] = run.policy.limits();
    [(tokens, run.used_tokens.map(|used| used as f64)), (cost, run.cost_usd)]
        .into_iter()
        .filter_map(|((name, most), used)| Some((name, used?, most?)))
}

/// Whether the execution has used up a limit that a person set.
pub fn has_reached_ceiling(run: &Execution) -> bool {
    is_spent(&Execution { policy: run.ceiling.clone(), ..run.clone() })
}

fn is_spent(run: &Execution) -> bool {
    has_no_iteration_left(run) || spending_limits(run).any(|(_, used, most)| used >= most)
}

fn warnings(
    run: &Execution,
    sessions: &[Observed],
    settings: &Settings,
    now: Timestamp,
) -> Vec<Warning> {
    let stall_after = settings.stall_after.0;
    let mut found = [iteration_warnings(run), budget_warnings(run), failure_warnings(run)].concat();
    for Activation { id, node_id, started_at, .. } in run.open_attempts() {
        if now.since(*started_at) >= stall_after && run.is_verifier(node_id) {
            let message =
                format!("verifier {node_id} has had no result for {}", brief(stall_after));
            found.push(warning(EventKind::Stall, id, message));
        }
    }
    found.extend(incomplete(run, sessions, stall_after, now));
    found
}

fn warning(kind: EventKind, about: &str, message: String) -> Warning {
    Warning { kind, message, about: about.to_owned() }
}

fn iteration_warnings(run: &Execution) -> Vec<Warning> {
    let iteration = run.iteration;
    let has_verifier = run.policy.verifier.is_some()
        || run.verification.is_some()
        || run.nodes.iter().any(|node| run.is_verifier(&node.id));
    let mut found = Vec::new();
    if iteration >= 3 && has_failed_check(run) {
        let message = format!("it is in iteration {iteration}, and its last verification failed");
        found.push(warning(EventKind::Runaway, "", message));
    }
    if iteration >= 2 && !has_verifier {
        let message = format!("it is in iteration {iteration} with no verifier");
        found.push(warning(EventKind::NoVerifier, "", message));
    }
    if iteration >= 2 && run.evidence.is_empty() {
        let message = format!("it is in iteration {iteration} with no evidence");
        found.push(warning(EventKind::NoEvidence, "", message));
    }
    found
}

fn budget_warnings(run: &Execution) -> Vec<Warning> {
    let mut found = Vec::new();
    let is_used_up = has_no_iteration_left(run);
    if let Some(most) = run.policy.max_iterations
        && i64::from(run.iteration) >= most
        && (most > 1 || is_used_up)
    {
        let (pct, what) = if is_used_up { (100, "has used up") } else { (80, "is in the last of") };
        let about = format!("{pct}% of maxIterations {most}");
        found.push(warning(EventKind::Budget, &about, format!("it {what} its {most} iterations")));
    }
    for (name, used, most) in spending_limits(run).filter(|(_, used, most)| *used >= most * 0.8) {
        let figures = if name == run.policy.limits()[0].0 {
            format!("{} of {} tokens", grouped(used as u64), grouped(most as u64))
        } else {
            format!("{} of {}", dollars(Some(used)), dollars(Some(most)))
        };
        let about = format!("{}% of {name} {most}", if used >= most { 100 } else { 80 });
        found.push(warning(EventKind::Budget, &about, format!("it has used {figures}")));
    }
    found
}

fn failure_warnings(run: &Execution) -> Vec<Warning> {
    let mut found = Vec::new();
    for (id, state) in run.node_states.iter().filter(|(_, state)| state.failures > 0) {
        if state.failures >= 2 {
            let message = format!("node {id} has failed {} times", state.failures);
            found.push(warning(EventKind::RepeatedFailure, id, message));
        }
        if state.status != AttemptStatus::Failed || state.left {
            continue;
        }
        if run.is_verifier(id) && !has_no_iteration_left(run) {
            let message = format!("verifier {id} failed, and no edge has left it since");
            found.push(warning(EventKind::NoRecovery, id, message));
        }
        for edge in run.edges.iter().filter(|edge| edge.from == *id) {
            let inputs = reduce::inputs(run, &edge.to);
            let waits = match run.node_states.get(&edge.to) {
                Some(next) => next.status == AttemptStatus::Waiting,
                None => {
                    inputs.iter().any(|input| input != id && run.node_states.contains_key(*input))
                }
            };
            if waits && inputs.contains(&id.as_str()) {
                let message = format!("node {} waits on {id}, which failed", edge.to);
                found.push(warning(EventKind::BlockedJoin, &edge.id, message));
            }
        }
    }
    found
}

/// Warns if an attempt is still open although the execution's owner has ended or has long been
/// idle.
fn incomplete(
    run: &Execution,
    sessions: &[Observed],
    stall_after: Duration,
    now: Timestamp,
) -> Option<Warning> {
    let (owner, attempt) = (node(sessions, &run.owner()?), run.open_attempts().next()?);
    let is_long_ago = |since: Timestamp| now.since(since.max(run.updated_at)) >= stall_after;
    let what = if let Some(owner) = owner {
        let (session, is_subagent) = (owner.session, owner.subagent.is_some());
        let is_long_unchanged = is_long_ago(session.lifecycle_since.unwrap_or_default());
        // The successor is about to take the execution over.
        if !is_subagent && session.successor_id.is_some() && !is_long_unchanged {
            return None;
        }
        let is_busy = owner.is_running() || session.lifecycle == Lifecycle::NeedsInput;
        if session.is_ended() || (is_subagent && !owner.is_running()) {
            "has ended".into()
        } else if !is_busy && is_long_unchanged {
            format!("has rested for {}", brief(stall_after))
        } else {
            return None;
        }
    } else if is_long_ago(run.updated_at) {
        "is gone".into()
    } else {
        return None;
    };
    let message = format!("its owner {what}, with an attempt at {} still open", attempt.node_id);
    Some(warning(EventKind::Incomplete, &attempt.id, message))
}

/// Raises one event for each new warning. A budget that is newly used up re-arms `on-limit`.
pub fn alerts(
    runs: &[Execution],
    sessions: &[Observed],
    state: &mut SavedState,
    RuleContext { settings, now, .. }: RuleContext<'_>,
) -> Vec<Effect> {
    let mut effects = Vec::new();
    for run in runs.iter().filter(|run| !run.warnings.is_empty()) {
        let owner = run.owner().and_then(|owner| find_session(sessions, &owner));
        let may_recover = now.since(run.updated_at) < GRACE
            || owner.is_some_and(|owner| {
                owner.session.lifecycle == Lifecycle::Running
                    && now.since(run.updated_at) < settings.stall_after.0
            });
        for Warning { kind, message, about } in &run.warnings {
            let is_early =
                may_recover && matches!(kind, EventKind::NoRecovery | EventKind::BlockedJoin);
            if is_early
                || owner.is_some_and(|owner| !owner.facts.ready)
                || !state.warned.entry(run.run).or_default().insert((*kind, about.clone()))
            {
                continue;
            }
            if *kind == EventKind::Budget && is_spent(run) {
                for agent in run.agents() {
                    state.memory(&agent.session_id, now).outbox.rearm_limit();
                }
            }
            let what = format!("execution {}: {message}", run.id);
            let headline = format!("Execution {kind}");
            let effect = match owner {
                Some(owner) => Effect::record(owner, *kind, &what, now),
                None => Effect::of(Event::new(now, *kind, None, &what)),
            };
            effects.push(match owner {
                _ if !settings.wants_alert(*kind) => effect,
                Some(owner) => effect.announced(owner, &headline),
                None => effect.titled(&headline),
            });
        }
    }
    state.warned.retain(|warned, _| runs.iter().all(|run| run.run != *warned || run.is_open()));
    effects
}
