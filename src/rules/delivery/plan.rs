//! What a person's order comes to. It skips the wake-loop guard, and nothing else.

use super::gate;
use super::outbox;
use super::text as wording;
use crate::model::observed::Observed;
use crate::model::request::{Control, ControlRequest, Payload};
use crate::model::session::Lifecycle;
use crate::model::settings::Delivery;
use crate::model::state::Outbox;
use crate::model::status::MessageKind;
use crate::rules::RuleContext;

const RETRY: &str = "Your last turn did not get to its end. Try it again, from where it stopped.";
const REDO: &str =
    "Take the last request again. Check what is already done before you repeat any step.";

pub struct Plan {
    pub payload: Payload,
    pub kind: MessageKind,
    pub delivery: Delivery,
    /// It joins the pending messages, and goes when it can.
    pub waits: bool,
}

pub fn plan(
    order: &ControlRequest,
    observed: &Observed,
    outbox: &Outbox,
    context: RuleContext<'_>,
) -> Result<Plan, String> {
    let RuleContext { settings, now, .. } = context;
    if !order.message_agents.unwrap_or(settings.message_agents) {
        return Err(gate::MESSAGING_OFF.into());
    }
    let standard = |kind| (kind, outbox::standard_text(kind, observed, settings, now));
    let (mut model, mut effort, mut waits) = (
        None,
        None,
        order.after_turn
            && !matches!(observed.session.lifecycle, Lifecycle::Idle | Lifecycle::Error),
    );
    let delivery = order.delivery.unwrap_or(settings.delivery);
    let (kind, text) = match &order.control {
        Control::Handoff => standard(MessageKind::Handoff),
        Control::Stop => standard(MessageKind::Stop),
        Control::Message => standard(MessageKind::Message),
        Control::Confirm { id } => {
            let queued = outbox
                .queued
                .iter()
                .find(|queued| queued.id == *id)
                .ok_or_else(|| no_longer_pending(id))?;
            outbox::holds(&queued.cause, observed, outbox, context)
                .map_err(|why| format!("that message has lapsed: {why}"))?;
            if let Some(why) = outbox::bar(observed, outbox, &queued.cause) {
                return Err(format!(
                    "a yes would not let it go: {why}. You can still send your own"
                ));
            }
            waits = true;
            (queued.kind, outbox::text_of(queued, observed, settings, now))
        }
        Control::Retry { model: chosen_model, effort: chosen_effort } => {
            gate::may_retry(observed)?;
            (model, effort, waits) = (chosen_model.clone(), chosen_effort.clone(), false);
            let turns = &observed.facts.turns;
            let finished = turns.finished_at >= turns.prompted_at();
            (MessageKind::Message, wording::sendable(if finished { REDO } else { RETRY }))
        }
        Control::Interrupt { subagent } => {
            return Ok(Plan {
                payload: Payload::Interrupt { subagent: subagent.clone() },
                kind: MessageKind::Message,
                delivery,
                waits: false,
            });
        }
    };
    if waits && order.after_turn {
        gate::may_queue(observed, delivery)?;
    }
    let text = order.text.as_deref().map_or(text, wording::sendable);
    Ok(Plan { payload: Payload::Say { text, model, effort }, kind, delivery, waits })
}

pub fn no_longer_pending(id: &str) -> String {
    format!(
        "no message {id:?} is pending; it may have gone or lapsed (see `agent-watchdog pending`)"
    )
}
