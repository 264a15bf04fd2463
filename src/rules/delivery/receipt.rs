//! Records each message before it is sent, so that it is never sent twice, and then finds its
//! receipt in the transcript.

use std::time::Duration;

pub use super::outbox::RECEIPT_WAIT;
use super::typed::without_spaces;
use super::{Outgoing, author, gate, outbox};
use crate::model::event::EventKind;
use crate::model::observed::{Arrival, Observed};
use crate::model::payload::Route;
use crate::model::state::{AgentMessage, Cause, HandoffRequest, Outbox, Receipt, SavedState, Sent};
use crate::model::status::MessageKind;
use crate::model::time::Timestamp;
use crate::rules::Effect;

/// The longest wait for a receipt. A working agent may not read a message until its tool returns.
pub(super) const LONGEST_WAIT: Duration = Duration::from_mins(10);
pub(super) const KEPT: usize = 8;
pub const UNSEEN: &str = "has not shown up in the transcript; look at the agent's terminal";
pub const ALTERED: &str =
    "was altered: it arrived with other text joined to it; look at the agent's terminal";

pub fn delivered(sent: &Sent) -> String {
    format!("{} delivered {}", sent.kind.noun(), sent.via)
}

/// Records the message in `outbox.sending`, which must be saved to disk before anything is sent.
/// Fails if the message may no longer be sent.
pub fn record(
    observed: &Observed,
    outbox: &mut Outbox,
    outgoing: &Outgoing,
    (route, via): (Route, String),
    now: Timestamp,
) -> Result<(), String> {
    gate::recheck(observed, &outgoing.payload)?;
    author::check_room(observed, outbox, outgoing)?;
    if outgoing.payload.is_command() {
        author::note_command(observed, outbox, outgoing, now);
    }
    let text = outgoing.payload.receipt();
    // A send that has no receipt and was never queued cannot be repeated, so it needs no record.
    if text.is_none() && outgoing.id.is_none() {
        return Ok(());
    }
    match &outgoing.id {
        Some(id) if outbox.find(id).is_none() || outbox.sending.is_some() => {
            return Err("it is no longer due".into());
        }
        None if observed.is_at_rest() && outbox::is_awaited(outbox, now) => {
            return Err("the last message has not shown up in its transcript yet; try again in a few seconds".into());
        }
        _ => {}
    }
    let Observed { session, facts } = observed;
    let newest = facts.turns.arrivals.last().and_then(|arrival| arrival.at);
    outbox.sending = Some(Sent {
        at: now,
        kind: outgoing.kind,
        cause: outgoing.cause.clone(),
        message_id: Some(
            outgoing.id.clone().unwrap_or_else(|| outbox::new_id(observed, &outgoing.cause, now)),
        ),
        via,
        human_at: facts.turns.human_at,
        // If the transcript is not fully read yet, an older line with the same text must not be
        // mistaken for the receipt.
        marked_at: if facts.ready { newest } else { newest.or(session.last_activity_at) },
        handoff_then: session.handoff.as_ref().map(|handoff| handoff.written_at),
        receipt: Receipt::Awaited,
        text,
        typed: route == Route::Terminal,
        arrived_at: None,
        by_agent: outgoing.by_agent,
    });
    Ok(())
}

/// Commits the sends that an earlier engine left unfinished.
pub fn commit_all(state: &mut SavedState) {
    state.sessions.values_mut().for_each(|memory| commit(&mut memory.outbox));
}

/// Records that the message was sent, or may have been. Either way it is never sent again.
pub fn commit(outbox: &mut Outbox) {
    let Some(sent) = outbox.sending.take() else { return };
    if sent.cause.is_limit()
        && let Some(overrun) = &mut outbox.overrun
    {
        overrun.stop_sent_at = Some(sent.at);
        overrun.blocked_since = None;
        overrun.has_rested = false;
        overrun.was_stopped = true;
    }
    if sent.kind == MessageKind::Resume {
        outbox.resuming_since = Some(sent.at);
    }
    if let (MessageKind::Interrupt | MessageKind::Resume, Some(id)) = (sent.kind, &sent.message_id)
    {
        outbox::discharge(outbox, id);
        return;
    }
    // Any handoff request satisfies both the critical-context and the cache rule until they re-arm.
    // A stop request satisfies only the critical-context rule, if that rule sent it.
    let answers = |cause: &Cause| match cause {
        Cause::Critical => {
            sent.kind.asks_for_handoff() || (sent.kind == MessageKind::Stop && sent.cause == *cause)
        }
        Cause::Cache => sent.kind.asks_for_handoff(),
        _ => false,
    };
    for cause in [Cause::Critical, Cause::Cache] {
        if answers(&cause) && (sent.cause == cause || outbox.has_queued(&cause)) {
            outbox.handled.insert(cause);
        }
    }
    outbox
        .queued
        .retain(|queued| Some(&queued.id) != sent.message_id.as_ref() && !answers(&queued.cause));
    match (&sent.cause, &mut outbox.request) {
        (Cause::Reminder, Some(request)) => {
            request.reminders += 1;
            request.last_at = sent.at;
        }
        // A pending handoff request is kept, so that a resume can follow once the limit is raised.
        (cause, _) if cause.is_limit() || matches!(cause, Cause::Opening | Cause::Retry) => {
            outbox.handled.insert(cause.clone());
        }
        _ if sent.is_agents_own() => {}
        (cause, request) => {
            outbox.handled.remove(&Cause::Resume);
            let Sent { at, human_at, handoff_then, .. } = sent;
            *request = sent.kind.asks_for_handoff().then(|| HandoffRequest {
                cause: cause.clone(),
                last_at: at,
                reminders: 0,
                human_at,
                handoff_then,
            });
        }
    }
    outbox.earlier.extend(outbox.sent.replace(sent));
    forget_old_sends(&mut outbox.earlier);
}

fn forget_old_sends(sends: &mut Vec<Sent>) {
    while sends.len() > KEPT {
        // The latest request to wait stays, because it holds policies back until a person speaks.
        let is_request = |sent: &Sent| sent.kind.asks_to_wait() && !sent.cause.is_limit();
        let request = sends.iter().rposition(is_request);
        // An agent's unread prompt stays too, or it would count as a person's when it is read.
        let has_room = sends.len() <= 3 * KEPT;
        let is_needed =
            |nth: usize| Some(nth) == request || (has_room && author::is_unseen(&sends[nth]));
        let Some(oldest) = (0..=sends.len() - KEPT).find(|nth| !is_needed(*nth)) else { return };
        sends.remove(oldest);
    }
}

/// Looks for receipts. A message counts as delivered only once the transcript shows its text.
pub fn review(observed: &mut Observed, outbox: &mut Outbox, now: Timestamp) -> Vec<Effect> {
    let mut effects = Vec::new();
    let mut sends: Vec<&mut Sent> = outbox.earlier.iter_mut().chain(&mut outbox.sent).collect();
    // Awaited messages are matched first, so that a lost message cannot take the receipt of a later
    // one with the same text.
    let with =
        |receipt| (0..sends.len()).filter(|nth| sends[*nth].receipt == receipt).collect::<Vec<_>>();
    for nth in with(Receipt::Awaited).into_iter().chain(with(Receipt::Missing).into_iter().rev()) {
        let found = find_receipt(sends[nth], &sends, observed);
        let sent = &mut *sends[nth];
        sent.at = sent.at.min(now);
        let (noun, via) = (sent.kind.noun(), sent.via.clone());
        let trouble = |headline: &str, what: String| {
            Effect::record(observed, EventKind::MessageUnconfirmed, &what, now)
                .announced(observed, headline)
        };
        if let Some((receipt, at)) = found {
            sent.receipt = receipt;
            sent.arrived_at = at;
            if sent.is_persons_own() {
                outbox.person_at = at;
            }
            if sent.by_agent
                && author::is_verbatim(sent)
                && let Some(arrived_at) = at
            {
                outbox.agent_messages.push(AgentMessage { arrived_at, human_at: sent.human_at });
            }
            effects.push(if receipt == Receipt::Seen {
                announce_arrival(sent, observed, now)
            } else {
                trouble("Message altered", format!("the {noun} {via} {ALTERED}"))
            });
        } else if sent.receipt == Receipt::Awaited && is_overdue(sent, observed, now) {
            sent.receipt = Receipt::Missing;
            let what = format!(
                "the {noun} {via} has not shown up in its transcript and will not be sent again; look at its terminal"
            );
            effects.push(trouble("Message not delivered", what));
        }
    }
    author::review(observed, outbox, now);
    effects
}

fn announce_arrival(sent: &Sent, observed: &Observed, now: Timestamp) -> Effect {
    let how = if sent.typed { "to its terminal" } else { &sent.via };
    let what = format!("sent {} {how}", sent.kind.noun());
    let mut effect = Effect::record(observed, EventKind::MessageSent, &what, now);
    effect.event.message_id.clone_from(&sent.message_id);
    effect.delivered = Some(sent.kind);
    // The other kinds have a standard text, which would add nothing to their name.
    if sent.kind == MessageKind::Message {
        let mut arrivals = observed.facts.turns.arrivals.iter();
        let arrival = arrivals.rfind(|arrival| arrival.at == sent.arrived_at);
        effect.excerpt = arrival.map(|arrival| arrival.excerpt.clone().into());
    }
    effect
}

/// Whether `text` is in a message that has appeared in the transcript and is not among `before`.
pub fn has_arrived(text: &str, observed: &Observed, before: &[Arrival]) -> bool {
    let is_new = |arrival: &&Arrival| {
        before.iter().all(|old| (old.at, &old.line) != (arrival.at, &arrival.line))
    };
    let mut new = observed.facts.turns.arrivals.iter().filter(is_new);
    new.any(|arrival| contains(arrival, text))
}

fn contains(arrival: &Arrival, text: &str) -> bool {
    without_spaces(&arrival.line).contains(&without_spaces(text))
}

/// Finds the transcript line that is this message's receipt and no other message's.
fn find_receipt(
    sent: &Sent,
    all: &[&mut Sent],
    observed: &Observed,
) -> Option<(Receipt, Option<Timestamp>)> {
    let turns = &observed.facts.turns;
    let Some(text) = &sent.text else {
        return (sent.receipt == Receipt::Awaited && turns.marked_at != sent.marked_at)
            .then_some((Receipt::Seen, Some(turns.marked_at?)));
    };
    // New lines are found by position where possible, because a clock can be wrong.
    let before = turns.arrivals.iter().rposition(|arrival| arrival.at == sent.marked_at);
    let is_new = |arrival: &&Arrival| before.is_some() || arrival.at > sent.marked_at;
    let is_of = |arrival: &Arrival, other: &Sent| {
        other
            .text
            .as_ref()
            .is_some_and(|text| without_spaces(text) == without_spaces(&arrival.line))
    };
    let is_taken = |arrival: &Arrival| {
        let mut matched =
            all.iter().filter(|other| other.arrived_at.is_some() && other.arrived_at == arrival.at);
        matched.any(|other| other.text.as_ref().is_some_and(|text| contains(arrival, text)))
    };
    let mut free = turns.arrivals[before.map_or(0, |at| at + 1)..]
        .iter()
        .filter(is_new)
        .filter(|arrival| !is_taken(arrival));
    if let Some(exact) = free.clone().find(|arrival| is_of(arrival, sent)) {
        let receipt = if exact.alone || !sent.typed { Receipt::Seen } else { Receipt::Altered };
        return Some((receipt, exact.at));
    }
    let joined = |arrival: &&Arrival| {
        contains(arrival, text) && !all.iter().any(|other| is_of(arrival, other))
    };
    free.find(joined).map(|arrival| (Receipt::Altered, arrival.at))
}

fn is_overdue(sent: &Sent, observed: &Observed, now: Timestamp) -> bool {
    let Observed { session, facts } = observed;
    let resting = observed.is_at_rest() || session.is_ended();
    let could_since = match session.lifecycle_since {
        _ if facts.abilities.shows_queued => Some(sent.at),
        since if resting => Some(since.map_or(sent.at, |since| since.min(now).max(sent.at))),
        _ => facts.turns.finished_at.filter(|at| *at > sent.at),
    };
    could_since.is_some_and(|since| now.since(since) > RECEIPT_WAIT)
        || now.since(sent.at) > LONGEST_WAIT
}
