//! Who asks, and what each may ask for. A connection says so once; no request can.

use serde::{Deserialize, Serialize};

use super::error::{ApiResult, ErrorKind};
use super::ids::SessionId;
use super::request::Request;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Caller {
    /// A person's command or TUI on this machine.
    #[default]
    Local,
    /// A person on the device of this name.
    Remote(String),
    /// The agent of this session, through a tool.
    Agent(SessionId),
}

impl Caller {
    pub fn must_be_person(&self) -> ApiResult<()> {
        match self {
            Self::Agent(_) => Err(ErrorKind::Forbidden.because("only a person may do that")),
            Self::Local | Self::Remote(_) => Ok(()),
        }
    }

    pub fn may(&self, request: &Request) -> ApiResult<()> {
        match request {
            Request::Status { .. } | Request::Pending | Request::Timeline { .. } => Ok(()),
            Request::Prepare(request)
                if request.message_agents.is_some() && *self != Self::Local =>
            {
                Err(ErrorKind::Forbidden
                    .because("only a person's command on this machine may override message-agents"))
            }
            _ => self.must_be_person(),
        }
    }
}
