//! What goes to an agent, and by which route.

use serde::{Deserialize, Serialize};

use super::ids::SubagentId;
use super::message;

/// What goes to an agent once every check has passed.
#[derive(Clone, Debug, PartialEq)]
pub enum Payload {
    Say {
        text: String,
        model: Option<String>,
        effort: Option<String>,
    },
    /// A person's own prompt, unmarked and unchanged.
    Verbatim(String),
    Interrupt {
        subagent: Option<SubagentId>,
    },
    /// A message for a worker. It goes to the supervisor, and not to the session.
    ToWorker {
        worker: SubagentId,
        message: WorkerMessage,
    },
    /// Has the agent begin a new session, so that the successor runs in the same process.
    Resume,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerMessage {
    pub text: String,
    pub after_turn: bool,
    pub model: Option<String>,
    pub effort: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Route {
    Terminal,
    Channel,
}

impl Payload {
    pub fn say(text: String) -> Self {
        Self::Say { text, model: None, effort: None }
    }

    /// Returns the line or fingerprint to look for in the transcript. A slash command, an
    /// interrupt, a resume and a message to a worker have none.
    pub fn receipt(&self) -> Option<String> {
        match self {
            Self::Say { text, .. } => Some(text.clone()),
            Self::Verbatim(text) => {
                (!message::is_command(text)).then(|| message::fingerprint(text))
            }
            Self::ToWorker { .. } | Self::Interrupt { .. } | Self::Resume => None,
        }
    }

    /// Whether the payload is a slash command, which must be typed and cannot go by channel.
    pub fn is_command(&self) -> bool {
        matches!(self, Self::Verbatim(text) if message::is_command(text))
    }

    pub fn subagent(&self) -> Option<&SubagentId> {
        match self {
            Self::Interrupt { subagent } => subagent.as_ref(),
            Self::ToWorker { worker, .. } => Some(worker),
            Self::Say { .. } | Self::Verbatim(_) | Self::Resume => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Say { text, .. } | Self::Verbatim(text) => Some(text),
            Self::ToWorker { message, .. } => Some(&message.text),
            Self::Interrupt { .. } | Self::Resume => None,
        }
    }
}
