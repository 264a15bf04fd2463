//! Delivers messages: each is planned or queued, checked by the gate, recorded, and then looked for
//! in the transcript.

pub mod author;
#[cfg(test)]
pub mod author_tests;
pub mod causes;
pub mod controls;
pub mod gate;
#[cfg(test)]
mod limit_tests;
pub mod outbox;
pub mod plan;
pub mod receipt;
#[cfg(test)]
mod receipt_tests;
#[cfg(test)]
mod resume_tests;
#[cfg(test)]
mod stop_properties;
#[cfg(test)]
mod stop_tests;
mod template;
#[cfg(test)]
pub mod test_world;
#[cfg(test)]
mod tests;
pub mod typed;

use crate::model::ids::{MessageId, SessionId};
use crate::model::payload::Payload;
use crate::model::settings::Delivery;
use crate::model::state::Cause;
use crate::model::status::MessageKind;

/// A message or an interrupt that is due. It is checked again on fresh facts and then sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Outgoing {
    pub session_id: SessionId,
    /// The id in the queue, or `None` if the message is sent at once without being queued.
    pub id: Option<MessageId>,
    pub cause: Cause,
    pub kind: MessageKind,
    pub payload: Payload,
    pub delivery: Delivery,
    pub by_agent: bool,
}
