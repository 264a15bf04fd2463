//! Who makes a request, and what each caller may ask for. The connection names the caller once, and
//! no request can change it.

use serde::{Deserialize, Serialize};

use super::action::Action;
use super::error::{ApiResult, ErrorKind};
use super::request::Request;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Caller {
    /// A person's command or TUI on this machine.
    #[default]
    Local,
    /// A person on the device of this name.
    Remote(String),
    /// A command that runs inside an agent. Like a script, it may read the status, and start and
    /// message sessions.
    Agent,
}

/// The first line on the control socket. The client asks for nothing until this is answered, so an
/// engine that was suspended cannot later do what its client has given up on.
#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub protocol: u32,
    pub caller: Caller,
}

impl Caller {
    /// Refuses an agent. `deed` completes "only a person may" in the error.
    pub fn must_be_person(&self, deed: &str) -> ApiResult<()> {
        if *self == Self::Agent {
            return Err(ErrorKind::Forbidden.because(format!(
                "this command runs inside an agent, and only a person may {deed}; run it in a terminal of your own"
            )));
        }
        Ok(())
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_))
    }

    pub fn may(&self, request: &Request) -> ApiResult<()> {
        let Some(action) = request.action() else { return Ok(()) };
        let spec = action.spec();
        if spec.needs_preview && matches!(request, Request::Perform(_)) {
            return Err(
                ErrorKind::Forbidden.because("this action must be previewed and confirmed first")
            );
        }
        if self.is_remote()
            && matches!(action, Action::Control(control) if control.message_agents.is_some())
        {
            return Err(ErrorKind::Forbidden
                .because("only a command on this machine may override message-agents"));
        }
        spec.persons_only.map_or(Ok(()), |deed| self.must_be_person(deed))
    }
}
