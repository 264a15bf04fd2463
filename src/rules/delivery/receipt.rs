//! A message's way out: recorded before it goes, never sent again, and delivered once it is seen.

use std::time::Duration;

use super::Outgoing;
use crate::model::event::EventKind;
use crate::model::observed::Observed;
use crate::model::session::Lifecycle;
use crate::model::state::{Cause, HandoffRequest, Outbox, Receipt, SavedState, Sent};
use crate::model::status::MessageKind;
use crate::model::time::Timestamp;
use crate::rules::Effect;

/// How long a resting agent has to show a message in its transcript.
pub const RECEIPT_WAIT: Duration = Duration::from_secs(20);

pub const UNSEEN: &str = "has not shown up in the transcript; look at the agent's terminal";

pub fn delivered(sent: &Sent) -> String {
    format!("{} delivered {}", sent.kind.noun(), sent.via)
}

/// The record that must be on disk before anything is typed.
pub fn about_to_send(
    observed: &Observed,
    outgoing: &Outgoing,
    via: String,
    now: Timestamp,
) -> Sent {
    let turns = &observed.facts.turns;
    Sent {
        at: now,
        kind: outgoing.kind,
        cause: outgoing.cause.clone(),
        message_id: outgoing.id.clone(),
        via,
        human_at: turns.human_at,
        marked_at: turns.marked_at,
        handoff_then: observed.session.handoff.as_ref().map(|handoff| handoff.written_at),
        receipt: Receipt::Awaited,
    }
}

/// For a state that an engine left while it was sending.
pub fn commit_all(state: &mut SavedState) {
    state.sessions.values_mut().for_each(|memory| commit(&mut memory.outbox));
}

/// The message went, or may have. Either way it is never sent again.
pub fn commit(outbox: &mut Outbox) {
    let Some(sent) = outbox.sending.take() else { return };
    // Any request for a handoff or a stop does for the rules' own, until they re-arm.
    let answers = |cause: &Cause| match cause {
        Cause::Critical => {
            sent.kind.asks_for_handoff() || (sent.kind == MessageKind::Stop && sent.cause == *cause)
        }
        Cause::Cache => sent.kind.asks_for_handoff(),
        _ => false,
    };
    outbox.handled.extend([Cause::Critical, Cause::Cache].into_iter().filter(|cause| {
        answers(cause)
            && (sent.cause == *cause || outbox.queued.iter().any(|queued| queued.cause == *cause))
    }));
    outbox
        .queued
        .retain(|queued| Some(&queued.id) != sent.message_id.as_ref() && !answers(&queued.cause));
    match (&sent.cause, &mut outbox.request) {
        (Cause::Reminder, Some(request)) => {
            (request.reminders, request.last_at) = (request.reminders + 1, sent.at);
        }
        (cause, request) => {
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
    outbox.sent = Some(sent);
}

/// A message is delivered only once the transcript shows it.
pub fn receipt(observed: &Observed, outbox: &mut Outbox, now: Timestamp) -> Option<Effect> {
    let sent = outbox.sent.as_mut().filter(|sent| sent.receipt != Receipt::Seen)?;
    let Observed { session, facts } = observed;
    if facts.turns.marked_at != sent.marked_at && facts.turns.marked_at.is_some() {
        sent.receipt = Receipt::Seen;
        let effect = Effect::record(
            observed,
            EventKind::MessageSent,
            &format!("sent {} {}", sent.kind.noun(), sent.via),
            now,
        );
        return Some(Effect { delivered: Some(sent.kind), ..effect });
    }
    // A working agent may hold a message until its tool returns.
    let resting = !matches!(session.lifecycle, Lifecycle::Running | Lifecycle::NeedsInput);
    sent.at = sent.at.min(now);
    let waited =
        now.since(session.lifecycle_since.map_or(sent.at, |since| since.min(now).max(sent.at)));
    (sent.receipt == Receipt::Awaited && resting && waited > RECEIPT_WAIT).then(|| {
        sent.receipt = Receipt::Missing;
        let what = format!(
            "the {} {} has not shown up in its transcript and will not be sent again; \
             look at its terminal",
            sent.kind.noun(),
            sent.via
        );
        Effect::record(observed, EventKind::MessageUnconfirmed, &what, now)
            .announced(observed, "Message not delivered")
    })
}
