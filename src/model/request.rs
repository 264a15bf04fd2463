//! What can be asked of an engine, and its answers. Over the control socket each is one line of JSON.

use serde::{Deserialize, Serialize};

use super::settings::Delivery;
use super::status::Pending;
use super::timeline::Entry;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Request {
    /// Scan everything now.
    Refresh,
    /// List the messages that wait.
    Pending,
    /// The latest prompts, replies and tool calls of a session or of one of its subagents.
    Activity { session_id: String, subagent: Option<String> },
    /// Say what an order would do, and whether it could. Nothing is sent.
    Preview(ControlRequest),
    /// Carry out an order that a person has confirmed.
    Perform(ControlRequest),
    /// Pause a policy, or set it going again from any state.
    Pause { policy: String, paused: bool },
    /// Say no to a pending message.
    Reject { id: String },
}

/// Something that a person wants done to a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ControlRequest {
    pub session_id: String,
    pub control: Control,
    /// The text to send in place of the deed's own.
    pub text: Option<String>,
    /// Wait for the running turn to end.
    #[serde(default)]
    pub after_turn: bool,
    /// The caller's own flags, which hold for this order alone.
    pub message_agents: Option<bool>,
    pub delivery: Option<Delivery>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Control {
    Handoff,
    Stop,
    Message,
    /// Say yes to a pending message.
    Confirm {
        id: String,
    },
    Interrupt {
        subagent: Option<String>,
    },
    Retry {
        model: Option<String>,
        effort: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Reply {
    Done { message: String },
    Refused { reason: String },
    Preview(Preview),
    Activity { entries: Vec<Entry> },
    Pending { pending: Vec<Pending>, messaging: bool },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub target: String,
    pub state: String,
    /// How it would go, if it can go now.
    pub route: Option<String>,
    /// Why a yes would be refused.
    pub refusal: Option<String>,
    pub checks: Vec<Check>,
    /// Exactly what would be sent.
    pub text: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub passed: bool,
    /// What was found, either way.
    pub finding: String,
}

/// What goes to an agent once every check has passed.
#[derive(Clone, Debug, PartialEq)]
pub enum Payload {
    Say { text: String, model: Option<String>, effort: Option<String> },
    Interrupt { subagent: Option<String> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Route {
    Terminal,
    Channel,
}

impl ControlRequest {
    pub fn new(session_id: &str, control: Control) -> Self {
        Self {
            session_id: session_id.to_owned(),
            control,
            text: None,
            after_turn: false,
            message_agents: None,
            delivery: None,
        }
    }
}

impl Control {
    /// What a person must see before a yes, besides the text.
    pub fn particulars(&self) -> Option<String> {
        let parts = match self {
            Self::Retry { model, effort } => vec![("model", model), ("effort", effort)],
            Self::Interrupt { subagent } => vec![("subagent", subagent)],
            _ => Vec::new(),
        };
        let given: Vec<String> = parts
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{name} {}", value.as_ref()?)))
            .collect();
        (!given.is_empty()).then(|| given.join(", "))
    }
}

impl Payload {
    pub fn say(text: String) -> Self {
        Self::Say { text, model: None, effort: None }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Say { text, .. } => Some(text),
            Self::Interrupt { .. } => None,
        }
    }
}

impl From<Result<String, String>> for Reply {
    fn from(result: Result<String, String>) -> Self {
        result.map_or_else(|reason| Self::Refused { reason }, |message| Self::Done { message })
    }
}

impl Reply {
    /// For a request whose only answers are done and refused.
    pub fn outcome(self) -> Result<String, String> {
        match self {
            Self::Done { message } => Ok(message),
            Self::Refused { reason } => Err(reason),
            _ => Err("the engine gave an answer to another question".into()),
        }
    }

    pub fn preview(self) -> Result<Preview, String> {
        match self {
            Self::Preview(preview) => Ok(preview),
            other => Err(other.outcome().unwrap_or_else(|reason| reason)),
        }
    }
}
