//! Tracks a session that is over a limit, so that each turn that no person began is stopped. Alerts
//! if a stop fails.

use std::time::Duration;

use super::delivery::outbox::is_on_its_way;
use super::{Effect, RuleContext, budget, warnings};
use crate::model::event::EventKind;
use crate::model::observed::{Observed, Turns};
use crate::model::session::{Limit, OverLimit};
use crate::model::state::{Blocker, Cause, Outbox, Overrun, Queued, Receipt, Sent};
use crate::model::status::MessageKind;
use crate::model::time::Timestamp;

/// How long an agent has to stop once it has been asked, or once we have tried to ask.
const AFTER_REQUEST: Duration = Duration::from_mins(2);
const AFTER_INTERRUPT: Duration = Duration::from_secs(15);
/// How long after an agent says that it is busy the prompt may still be missing from its
/// transcript.
const PROMPT_LAG: Duration = Duration::from_secs(2);
const NOT_KEPT: &str = "Limit not kept";

/// Updates the session's over-limit state, and returns an alert if one is due. `daily_since` is
/// when the daily limit was reached.
pub fn review(
    observed: &mut Observed,
    outbox: &mut Outbox,
    daily_since: Option<Timestamp>,
    context: RuleContext<'_>,
) -> Option<Effect> {
    let mut effect = None;
    match budget::is_reached(observed, context) {
        _ if observed.session.is_ended() => {}
        Some(true) => {
            let over = budget::over_limit(observed, context);
            let mut overrun = outbox
                .overrun
                .take()
                .unwrap_or_else(|| begin(observed, outbox, over, daily_since, context));
            follow_turn(observed, outbox, &mut overrun, context.now);
            overrun.told_messaging_is_off &= !context.settings.message_agents;
            overrun.has_rested |= !observed.is_working();
            effect = overrun_alert(observed, outbox, &mut overrun, over, context);
            let is_held = outbox.has_queued(&Cause::Resume)
                || context.settings.policies.iter().any(|policy| observed.owns(policy));
            let stopped = !observed.is_working() && (overrun.was_stopped || is_held);
            overrun.shown = over.map(|over| OverLimit { stopped, ..over });
            overrun.last_activity_at = observed.session.last_activity_at;
            outbox.overrun = Some(overrun);
        }
        Some(false) => {
            outbox.was_within_limit = true;
            if outbox.overrun.is_some() {
                outbox.rearm_limit();
            }
        }
        None => {}
    }
    observed.session.over_limit = outbox.overrun.as_ref().and_then(|overrun| overrun.shown);
    effect
}

/// Whether a person began the latest turn after the limit was reached. Such a turn is not stopped,
/// unlike the turn during which the limit was reached.
pub fn is_persons_turn(observed: &Observed, outbox: &Outbox, overrun: &Overrun) -> bool {
    let (turns, since) = (&observed.facts.turns, Some(overrun.since));
    let asked_for_handoff = outbox.sends().any(|sent| {
        let is_theirs = sent.cause == Cause::Person && !sent.by_agent;
        // A message that waited in the agent's queue arrived before the turn that it began.
        let began_turn = sent.arrived_at >= turns.began_at
            || (sent.arrived_at == turns.last_arrival && turns.marked_at >= turns.began_at);
        is_theirs && sent.kind.asks_for_handoff() && sent.arrived_at > since && began_turn
    });
    asked_for_handoff || (turns.is_persons() && turns.human_at > since)
}

/// Whether a turn has just begun, and the transcript does not show yet who began it.
pub fn is_author_unknown(observed: &Observed, overrun: &Overrun, now: Timestamp) -> bool {
    overrun.has_rested
        && observed.session.lifecycle_since.is_some_and(|since| now.since(since) < PROMPT_LAG)
}

/// Whether the last thing that we did to stop this turn was a request, which the agent has read.
pub fn has_read_stop(observed: &Observed, outbox: &Outbox) -> bool {
    let request = outbox.overrun.as_ref().and_then(|overrun| last_request(outbox, overrun));
    request.is_some_and(|sent| is_read(sent, &observed.facts.turns))
}

/// Returns our request to stop this turn, unless an interrupt has followed it.
fn last_request<'a>(outbox: &'a Outbox, overrun: &Overrun) -> Option<&'a Sent> {
    let sent_at = overrun.stop_sent_at?;
    outbox.sends().rfind(|sent| sent.kind == MessageKind::Stop && sent.at == sent_at)
}

fn begin(
    observed: &Observed,
    outbox: &Outbox,
    over: Option<OverLimit>,
    daily_since: Option<Timestamp>,
    context: RuleContext<'_>,
) -> Overrun {
    let others_usd = observed.facts.chain.cost_usd() + observed.facts.successors_usd;
    // The limit may have been reached before this session started, so `since` can be in the past.
    let since = match over {
        Some(OverLimit { limit: Limit::Daily, .. }) => daily_since.unwrap_or(context.now),
        Some(OverLimit { limit: Limit::Quota, .. }) => {
            observed.facts.account.reserve.map_or(context.now, |reserve| reserve.since)
        }
        Some(over) if !outbox.was_within_limit && Some(others_usd) >= over.limit_usd => {
            Timestamp::default()
        }
        _ => context.now,
    };
    let (turn, known_usd) = (observed.facts.turns.began_at, observed.cost_usd());
    Overrun { since, turn, known_usd, ..Overrun::default() }
}

fn follow_turn(observed: &Observed, outbox: &mut Outbox, overrun: &mut Overrun, now: Timestamp) {
    let turns = &observed.facts.turns;
    // Until a stop shows in the transcript, we cannot tell whether it belongs to the turn before.
    let is_stopping = outbox.sending.as_ref().is_some_and(|sending| sending.cause.is_limit())
        || outbox.sends().any(|sent| sent.cause.is_limit() && is_on_its_way(sent, now));
    if is_stopping || std::mem::replace(&mut overrun.turn, turns.began_at) == turns.began_at {
        return;
    }
    overrun.has_rested = false;
    overrun.has_interrupt_failed = false;
    // Stopping the turn in which the agent reads our stop would only begin another turn.
    let Some(stop) = stop_in_turn(turns, outbox) else {
        overrun.stop_sent_at = None;
        overrun.told = false;
        outbox.allow_another_stop();
        return;
    };
    if !is_read(stop, turns) {
        // The request only waits behind this turn, so an earlier turn's interrupt does not count.
        if stop.cause == Cause::LimitFallback {
            outbox.handled.remove(&Cause::Limit);
        }
        return;
    }
    if overrun.stop_sent_at.is_none() {
        // Another turn overtook the request, which now counts again.
        overrun.stop_sent_at = Some(stop.at);
        overrun.blocked_since = None;
        overrun.told &= is_persons_turn(observed, outbox, overrun);
    }
    outbox.handled.extend([Cause::Limit, Cause::LimitFallback]);
}

/// Returns our request to stop, if it is the latest message that the present turn has had.
fn stop_in_turn<'a>(turns: &Turns, outbox: &'a Outbox) -> Option<&'a Sent> {
    if !turns.marked_last || turns.marked_at < turns.began_at {
        return None;
    }
    outbox.sends().rfind(|sent| sent.cause.is_limit() && sent.arrived_at == turns.last_arrival)
}

fn is_read(sent: &Sent, turns: &Turns) -> bool {
    sent.arrived_at.is_some() && turns.marked_read_at >= sent.arrived_at
}

fn overrun_alert(
    observed: &Observed,
    outbox: &mut Outbox,
    overrun: &mut Overrun,
    over: Option<OverLimit>,
    context: RuleContext<'_>,
) -> Option<Effect> {
    let kind = match over.map(|over| over.limit) {
        Some(Limit::Session | Limit::Daily) => EventKind::Cost,
        Some(Limit::Quota) => EventKind::Quota,
        None => EventKind::Budget,
    };
    let alert = |headline, what: &str| {
        let figures = over.map_or("its execution's budget is spent".into(), |over| over.figures());
        Effect::record(observed, kind, &format!("{what} ({figures})"), context.now)
            .announced(observed, headline)
    };
    if is_persons_turn(observed, outbox, overrun) {
        overrun.known_usd = observed.cost_usd();
        overrun.was_stopped = false;
        overrun.blocked_since = None;
        // `told` describes the turn before until `follow_turn` has moved on to this one.
        let is_news = overrun.turn == observed.facts.turns.began_at
            && !std::mem::replace(&mut overrun.told, true);
        return (is_news && context.settings.wants_alert(kind))
            .then(|| alert("Over the limit", "your turn is over the limit, and is not stopped"));
    }
    if observed.is_working() {
        if !context.settings.message_agents
            && budget::is_enforced(observed, context)
            && !is_author_unknown(observed, overrun, context.now)
            && !std::mem::replace(&mut overrun.told_messaging_is_off, true)
        {
            return Some(alert(NOT_KEPT, "it cannot be stopped while message-agents is off"));
        }
        let mut what = None;
        if has_stop_failed(observed, outbox, overrun, context.now) {
            if std::mem::take(&mut overrun.has_rested) && works_with_no_prompt(observed) {
                // The stop did work, and this is a new turn that had no prompt.
                overrun.told = false;
                overrun.has_interrupt_failed = false;
            } else {
                overrun.has_interrupt_failed |= last_request(outbox, overrun).is_none();
                what = Some("it has not stopped at the limit, and is told again");
            }
            overrun.stop_sent_at = None;
            outbox.allow_another_stop();
        } else if is_stop_stuck(outbox, overrun, context.now) {
            what = Some(
                "it works on past the limit, and `agent-watchdog pending` says why it is not stopped",
            );
        }
        if let Some(what) = what
            && !std::mem::replace(&mut overrun.told, true)
        {
            return Some(alert(NOT_KEPT, what));
        }
    }
    // This alert covers turns that are too short to stop, and an `on-limit` that asks for no stop.
    let has_spent_it_again = over.and_then(|over| over.limit_usd).is_some_and(|limit_usd| {
        limit_usd > 0.0 && observed.cost_usd() >= overrun.known_usd + limit_usd
    });
    if has_spent_it_again && !context.settings.on_limit.is_empty() {
        overrun.known_usd = observed.cost_usd();
        let what = "it has spent as much as the limit again, with no prompt of yours";
        return Some(alert(NOT_KEPT, what));
    }
    None
}

/// Whether the session set to work well after its latest prompt.
fn works_with_no_prompt(Observed { session, facts }: &Observed) -> bool {
    session.lifecycle_since > facts.turns.began_at.map(|at| at + PROMPT_LAG)
}

/// Whether a stop is blocked now, and none has gone for some time, in this turn or earlier ones.
fn is_stop_stuck(outbox: &Outbox, overrun: &mut Overrun, now: Timestamp) -> bool {
    // Once a stop has gone in this turn, a blocked interrupt beside it does not matter.
    if overrun.stop_sent_at.is_some() {
        return false;
    }
    let mut stops = outbox.queued.iter().filter(|queued| queued.cause.is_limit());
    let is_blocked = |stop: &&Queued| {
        matches!(stop.waiting_for, Blocker::Gate(_) | Blocker::Keyboard | Blocker::Confirmation)
            || now.since(stop.since) >= AFTER_INTERRUPT
    };
    let Some(blocked) = stops.find(is_blocked) else { return false };
    now.since(*overrun.blocked_since.get_or_insert(blocked.since)) >= AFTER_REQUEST
}

/// Whether our stop was lost, or the agent made progress after the deadline for stopping. An agent
/// that waits for a long command has not ignored the stop: it has not read it, and spends nothing.
fn has_stop_failed(
    observed: &Observed,
    outbox: &Outbox,
    overrun: &Overrun,
    now: Timestamp,
) -> bool {
    let Some(sent_at) = overrun.stop_sent_at else { return false };
    if is_author_unknown(observed, overrun, now) {
        return false;
    }
    let request = last_request(outbox, overrun);
    let mut deadline = sent_at + if request.is_some() { AFTER_REQUEST } else { AFTER_INTERRUPT };
    // A request can wait behind a tool, so the agent's time runs from when it read the request.
    let turns = &observed.facts.turns;
    if request.or_else(|| stop_in_turn(turns, outbox)).is_some_and(|stop| is_read(stop, turns))
        && let Some(read_at) = turns.marked_read_at.filter(|at| !at.is_ahead_of(now))
    {
        deadline = deadline.max(read_at + AFTER_REQUEST);
    }
    let is_lost = request.is_some_and(|sent| sent.receipt == Receipt::Missing);
    // The end of a tool call costs nothing, and is what lets the agent read the request.
    let progress_at = if request.is_some_and(|sent| !is_read(sent, turns)) {
        turns.answered_at.max(observed.session.subagents_active_at())
    } else {
        warnings::anyones_progress(&observed.session)
    };
    now >= deadline && (is_lost || progress_at > Some(deadline))
}
