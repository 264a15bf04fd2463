//! One session's messages: those that are queued, and those that were sent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Blocker;
use crate::model::ids::{MessageId, SubagentId};
use crate::model::session::OverLimit;
use crate::model::setback::Recovery;
use crate::model::settings::Delivery;
use crate::model::status::MessageKind;
use crate::model::time::Timestamp;

/// A period during which a session is at or over a limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Overrun {
    /// A turn that a person begins after this time is not stopped.
    pub since: Timestamp,
    /// The start of the turn that the next four fields describe.
    pub turn: Option<Timestamp>,
    /// The session has been seen at rest since that turn began, and since our last stop.
    pub has_rested: bool,
    /// When the last stop or interrupt was sent. It is cleared when another is due.
    pub stop_sent_at: Option<Timestamp>,
    /// The session worked on after an interrupt.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_interrupt_failed: bool,
    /// The user has been told that this turn is theirs, or that it could not be stopped.
    pub told: bool,
    /// When a stop was first blocked, if none has gone since. It outlasts the turn, as short turns
    /// would otherwise each run to their end with no alert.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_since: Option<Timestamp>,
    /// The user has been told that no stop can go while `message-agents` is off.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub told_messaging_is_off: bool,
    /// A stop or an interrupt has been sent since a person last began a turn.
    pub was_stopped: bool,
    /// The session's cost at the overrun's start, the last overspend alert or the user's last turn.
    /// Spending the limit again from here raises another alert.
    pub known_usd: f64,
    pub shown: Option<OverLimit>,
    pub last_activity_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Outbox {
    #[serde(rename = "owed")]
    pub queued: Vec<Queued>,
    /// The causes whose message was sent or rejected. Each queues no other until it is re-armed.
    #[serde(rename = "settled")]
    pub handled: BTreeSet<Cause>,
    /// The send in progress, saved before it starts. An engine that finds one at start-up assumes
    /// that it was sent.
    pub sending: Option<Sent>,
    pub sent: Option<Sent>,
    /// The few sends before `sent`, oldest first. Each has its own receipt.
    pub earlier: Vec<Sent>,
    /// When a person's own message last showed up, which counts as their turn.
    pub person_at: Option<Timestamp>,
    /// The latest unmarked prompts that agents sent. In the transcript they look like a person's.
    pub agent_messages: Vec<AgentMessage>,
    /// The slash commands that were typed into the session for agents, and that no prompt has
    /// followed yet, oldest first.
    pub agent_commands: Vec<AgentCommand>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub carried_over: Option<CarriedOver>,
    pub request: Option<HandoffRequest>,
    /// The session has been seen within its limits, so it was not already over one when it began.
    pub was_within_limit: bool,
    pub overrun: Option<Overrun>,
    /// When the command for a successor was typed. It is cleared once the outcome is known.
    pub resuming_since: Option<Timestamp>,
    pub recovery: Option<Recovery>,
}

impl Outbox {
    /// Lists the remembered sends, oldest first.
    pub fn sends(&self) -> impl DoubleEndedIterator<Item = &Sent> {
        self.earlier.iter().chain(&self.sent)
    }

    pub fn send(&self, id: &MessageId) -> Option<&Sent> {
        self.sends().rfind(|sent| sent.message_id.as_ref() == Some(id))
    }

    pub fn is_sending(&self, id: &MessageId) -> bool {
        self.sending.as_ref().is_some_and(|sending| sending.message_id.as_ref() == Some(id))
    }

    pub fn find(&self, id: &MessageId) -> Option<&Queued> {
        self.queued.iter().find(|queued| queued.id == *id)
    }

    pub fn has_queued(&self, cause: &Cause) -> bool {
        self.queued.iter().any(|queued| queued.cause == *cause)
    }

    /// Forgets the overrun and its stops, when a limit is newly reached or is no longer reached.
    pub fn rearm_limit(&mut self) {
        self.overrun = None;
        self.allow_another_stop();
    }

    pub fn allow_another_stop(&mut self) {
        self.handled.retain(|cause| !cause.is_limit());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentMessage {
    pub arrived_at: Timestamp,
    /// When a person had last prompted the session before the agent did.
    pub human_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentCommand {
    pub typed_at: Timestamp,
    /// It makes the process show another session, as `/clear` does, and gives no prompt.
    #[serde(default)]
    pub is_switch: bool,
    /// When a person had last prompted the session before the agent did.
    pub human_at: Option<Timestamp>,
}

/// What agents had sent to a process's previous session. The process may still have it queued.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CarriedOver {
    /// When the process was seen to have switched sessions.
    pub at: Timestamp,
    /// When a person last prompted the new session.
    pub human_at: Option<Timestamp>,
    /// How many of the slash commands will switch sessions again.
    pub switches: usize,
    /// There is another slash command. Its text is not kept, since an alias runs under another name.
    pub has_command: bool,
    /// The fingerprints of the other prompts.
    pub prompts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    Critical,
    Cache,
    Reminder,
    Person,
    Policy(String),
    Limit,
    /// The session is at a limit and at rest, but this subagent is still working.
    SubagentLimit(SubagentId),
    /// At a limit, a stop message is needed because the interrupt is blocked, or because subagents
    /// are running that only the session can stop.
    #[serde(rename = "backgroundLimit")]
    LimitFallback,
    Resume,
    /// The session is an automatic successor that has not been told of the handoff yet.
    Opening,
    /// The agent has given up on its turn, after a usage limit or an outage.
    Retry,
}

impl Cause {
    pub fn is_limit(&self) -> bool {
        matches!(self, Self::Limit | Self::SubagentLimit(_) | Self::LimitFallback)
    }

    pub fn subagent(&self) -> Option<&SubagentId> {
        if let Self::SubagentLimit(id) = self { Some(id) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Queued {
    pub id: MessageId,
    pub cause: Cause,
    pub kind: MessageKind,
    pub since: Timestamp,
    /// The text, once it is fixed, as by a confirmation. Until then the template is filled afresh.
    pub text: Option<String>,
    pub consent: Consent,
    pub waiting_for: Blocker,
    /// The blockers that have already been reported as events.
    pub told: Vec<Blocker>,
    /// The caller passed `--message-agents` for this message.
    pub allowed_by_flag: bool,
    pub delivery: Option<Delivery>,
    /// `text` is a person's own prompt, to be sent unmarked and unchanged.
    #[serde(default)]
    pub verbatim: bool,
    #[serde(default)]
    pub by_agent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Consent {
    NotAsked,
    Asked,
    Given,
}

/// A sent message, with the session's state just before it. Later changes are detected by comparing
/// with that state, and not by the clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    pub at: Timestamp,
    pub kind: MessageKind,
    pub cause: Cause,
    #[serde(rename = "owedId")]
    pub message_id: Option<MessageId>,
    pub via: String,
    pub human_at: Option<Timestamp>,
    /// Only a line that appears after this time can be the message's receipt.
    pub marked_at: Option<Timestamp>,
    pub handoff_then: Option<Timestamp>,
    pub receipt: Receipt,
    /// The text to look for, or a verbatim prompt's fingerprint. The first release stored none.
    #[serde(default)]
    pub text: Option<String>,
    /// The message was typed, so a person's keystrokes may have mixed with it.
    #[serde(default)]
    pub typed: bool,
    /// When the message showed up in the transcript.
    #[serde(default)]
    pub arrived_at: Option<Timestamp>,
    #[serde(default)]
    pub by_agent: bool,
}

impl Sent {
    /// Whether a person wrote the text, as opposed to a request that we word for them.
    pub fn is_persons_own(&self) -> bool {
        self.cause == Cause::Person && self.kind == MessageKind::Message && !self.by_agent
    }

    /// Whether an agent wrote the text. Such a message overrides no request to stop or hand off.
    pub fn is_agents_own(&self) -> bool {
        self.by_agent && !self.kind.asks_to_wait()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Receipt {
    Awaited,
    Seen,
    /// The message arrived with other text joined to it.
    Altered,
    /// The message did not arrive, and the user has been told.
    Missing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HandoffRequest {
    pub cause: Cause,
    /// When the request, or its latest reminder, was sent.
    pub last_at: Timestamp,
    pub reminders: u32,
    pub human_at: Option<Timestamp>,
    pub handoff_then: Option<Timestamp>,
}
