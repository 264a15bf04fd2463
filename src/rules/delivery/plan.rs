//! Turns a person's request into a message, which passes every check except the wake-loop guard.

use super::{Outgoing, causes, gate, outbox};
use crate::model::action::{Control, ControlRequest};
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::ids::MessageId;
use crate::model::message;
use crate::model::node::Node;
use crate::model::observed::Observed;
use crate::model::payload::{Payload, WorkerMessage};
use crate::model::request::MESSAGING_OFF;
use crate::model::session::SubagentState;
use crate::model::settings::RETRY;
use crate::model::state::{Cause, Outbox};
use crate::model::status::MessageKind;
use crate::rules::{RuleContext, budget};

const REDO: &str =
    "Take the last request again. Check what is already done before you repeat any step.";

const STOP_WORKER: &str =
    "Stop at the next safe point, and answer with what is done and what is left.";

pub enum Plan {
    Now(Outgoing),
    /// The message joins the queue and is sent when it can be.
    Queue(Outgoing),
}

pub fn plan(
    request: &ControlRequest,
    observed: &Observed,
    outbox: &Outbox,
    context: RuleContext<'_>,
) -> ApiResult<Plan> {
    let RuleContext { settings, now, .. } = context;
    if !request.message_agents.unwrap_or(settings.message_agents) {
        return Err(ApiError::refused(MESSAGING_OFF));
    }

    let standard = |kind| (kind, outbox::standard_text(kind, observed, settings, now));
    let (mut model, mut effort) = (None, None);
    let mut waits = request.after_turn
        && (!observed.is_at_rest()
            || observed.session.waits_for_reset()
            || observed.session.limited_until.is_some());
    let mut verbatim = request.control == Control::Verbatim;
    let delivery = request.delivery.unwrap_or(settings.delivery);
    let outgoing = |kind, payload| Outgoing {
        session_id: observed.session.session_id.clone(),
        id: None,
        cause: Cause::Person,
        kind,
        payload,
        delivery,
        by_agent: request.by_agent,
    };
    // The server tells the parent of the interrupt in a prompt, which would pass for a person's.
    if request.by_agent
        && request.target.subagent.is_some()
        && request.control == Control::Interrupt
        && observed.facts.abilities.runs_in_server
    {
        return Err(ApiError::refused(
            "only a person may interrupt this subagent; message its session instead",
        ));
    }
    if request.target.subagent.is_some() && request.control != Control::Interrupt {
        // This begins no turn in the session, so nothing would show that it is not a person's work.
        if request.by_agent && budget::is_enforced(observed, context) {
            return Err(ApiError::refused(
                "its session is over a limit, so only a person may set a subagent going",
            ));
        }
        let payload = for_subagent(request, observed).map_err(ApiError::refused)?;
        return Ok(Plan::Now(outgoing(MessageKind::Message, payload)));
    }
    let (kind, text) = match &request.control {
        Control::Handoff => standard(MessageKind::Handoff),
        Control::Stop => standard(MessageKind::Stop),
        Control::Message | Control::Verbatim => standard(MessageKind::Message),
        Control::Confirm { id } => {
            let queued = outbox.find(id).ok_or_else(|| no_longer_pending(id))?;
            causes::holds(&queued.cause, observed, outbox, context)
                .map_err(|why| ApiError::refused(format!("that message has lapsed: {why}")))?;
            if let Some(why) = causes::blocker(observed, outbox, &queued.cause) {
                return Err(ApiError::refused(format!(
                    "confirming it would not send it: {why}. You can still send your own"
                )));
            }
            waits = true;
            verbatim = queued.verbatim;
            let payload = outbox::payload_of(queued, observed, settings, now);
            let Some(text) = payload.text() else {
                return Ok(Plan::Queue(outgoing(queued.kind, payload)));
            };
            (queued.kind, text.to_owned())
        }
        Control::Retry { model: chosen_model, effort: chosen_effort } => {
            gate::may_retry(observed, Node::of(&observed.session)).map_err(ApiError::refused)?;
            model.clone_from(chosen_model);
            effort.clone_from(chosen_effort);
            waits = false;
            let turns = &observed.facts.turns;
            let finished = turns.finished_at >= turns.prompted_at();
            (MessageKind::Message, message::sendable(if finished { REDO } else { RETRY }))
        }
        Control::Resume => return Ok(Plan::Now(outgoing(MessageKind::Resume, Payload::Resume))),
        Control::Interrupt => {
            let payload = Payload::Interrupt { subagent: request.target.subagent.clone() };
            return Ok(Plan::Now(outgoing(MessageKind::Interrupt, payload)));
        }
    };
    let payload = if verbatim {
        let words = request.text.as_deref().unwrap_or(&text);
        Payload::Verbatim(message::verbatim(words).map_err(ApiError::refused)?)
    } else {
        let text = request.text.as_deref().map_or(text, message::sendable);
        message::check_length(&text).map_err(ApiError::refused)?;
        Payload::Say { text, model, effort }
    };
    if waits && payload.receipt().is_none() {
        return Err(ApiError::refused(
            "a slash command leaves no receipt, so it cannot be queued; use `wait` first",
        ));
    }
    if waits && request.after_turn {
        gate::may_queue(observed, &payload, delivery).map_err(ApiError::refused)?;
    }
    let outgoing = outgoing(kind, payload);
    Ok(if waits { Plan::Queue(outgoing) } else { Plan::Now(outgoing) })
}

/// Builds the payload for a request about a subagent. It never joins the outbox, because a worker's
/// supervisor does its own queuing.
fn for_subagent(request: &ControlRequest, observed: &Observed) -> Result<Payload, String> {
    let node = Node::find(&observed.session, request.target.subagent.as_ref());
    let (node, subagent) =
        node.and_then(|node| Some((node, node.subagent?))).ok_or("there is no such subagent")?;
    let marked = |standard: &str| {
        let text = message::sendable(request.text.as_deref().unwrap_or(standard));
        message::check_length(&text).map(|()| text)
    };
    let (mut model, mut effort) = (None, None);
    let text = match &request.control {
        Control::Stop => {
            gate::may_ask_to_stop(observed, node)?;
            if !node.is_worker() {
                let id = &subagent.id;
                return marked(&format!(
                    "Please stop your subagent {id} now, with TaskStop, and do not start it again."
                ))
                .map(Payload::say);
            }
            marked(STOP_WORKER)?
        }
        _ if !node.is_worker() => return Err(gate::SESSION_ONLY.into()),
        Control::Message => marked("")?,
        Control::Verbatim => message::verbatim(request.text.as_deref().unwrap_or_default())?,
        Control::Retry { model: chosen_model, effort: chosen_effort } => {
            gate::may_retry(observed, node)?;
            model.clone_from(chosen_model);
            effort.clone_from(chosen_effort);
            marked(if subagent.state == SubagentState::Finished { REDO } else { RETRY })?
        }
        _ => return Err("that is for a session, and not for one of its workers".into()),
    };
    let message = WorkerMessage { text, after_turn: request.after_turn, model, effort };
    Ok(Payload::ToWorker { worker: subagent.id.clone(), message })
}

pub fn no_longer_pending(id: &MessageId) -> ApiError {
    ErrorKind::NotFound.because(format!(
        "no message \"{id}\" is pending; it may have gone or lapsed (see `agent-watchdog pending`)"
    ))
}
