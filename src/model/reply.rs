//! The answers to requests.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::action::ControlRequest;
use super::change::Change;
use super::changeset::Changeset;
use super::error::{ApiError, ErrorKind};
use super::execution::Execution;
use super::ids::{MessageId, Target, Ticket};
use super::link::HostChanges;
use super::new_pane::NewPane;
use super::now::OpenRequest;
use super::pane::Frame;
use super::search::Hits;
use super::session::Session;
use super::spend::SpendReport;
use super::status::{Pending, Status};
use super::timeline::{LastReply, Timeline};

/// Declares `Reply`, and the conversions between it and the type in each variant.
macro_rules! replies {
    ($($variant:ident($content:ty),)+) => {
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        #[allow(clippy::large_enum_variant, reason = "a reply is made once and taken apart at once")]
        pub enum Reply {
            $($variant($content),)+
        }

        $(
            impl From<$content> for Reply {
                fn from(content: $content) -> Self {
                    Self::$variant(content)
                }
            }

            impl TryFrom<Reply> for $content {
                type Error = ApiError;

                fn try_from(reply: Reply) -> Result<Self, ApiError> {
                    match reply {
                        Reply::$variant(content) => Ok(content),
                        _ => Err(ErrorKind::OutcomeUnknown.because("the engine's reply does not fit the request; restart the service")),
                    }
                }
            }
        )+
    };
}

replies! {
    Nothing(()),
    Prepared(Prepared),
    Done(ActionOutcome),
    Tested(AlertTestReport),
    Status(Arc<Status>),
    Change(Change),
    Changes(HostChanges),
    Pending(PendingMessages),
    Target(Target),
    Session(Session),
    Timeline(Timeline),
    Last(Option<LastReply>),
    Frame(Frame),
    Text(String),
    OpenRequest(Arc<OpenRequest>),
    Waited(WaitOutcome),
    Report(SpendReport),
    Hits(Hits),
    Changeset(Changeset),
    Executions(Vec<Execution>),
    Execution(Execution),
}

/// A preview for a person to see, and the ticket to do exactly what it shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Prepared {
    pub preview: Preview,
    /// There is no ticket if the preview has a refusal.
    pub ticket: Option<Ticket>,
    /// The id of the permission prompt or question that the prepared answer is for.
    pub request_id: Option<String>,
    /// The command that a resume or a reopening would run.
    pub command: Option<NewPane>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub target: String,
    pub state: String,
    /// The route that the action would take, if it can be done now.
    pub route: Option<String>,
    /// Why the action would be refused if it were confirmed.
    pub refusal: Option<String>,
    pub checks: Vec<Check>,
    /// Exactly what would be sent.
    pub text: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub passed: bool,
    /// What the check found, whether it passed or failed.
    pub finding: String,
}

/// What came of an action.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ActionOutcome {
    pub message: String,
    /// The session that the action started.
    pub session: Option<Box<Session>>,
    /// The message has not gone yet, and is pending under this id.
    pub queued: Option<MessageId>,
}

#[derive(Serialize, Deserialize)]
pub struct AlertTestReport {
    /// Which process made the test, such as `the daemon`.
    pub tester: String,
    pub checks: Vec<Check>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingMessages {
    pub pending: Vec<Pending>,
    /// The `message-agents` setting is on.
    pub messaging: bool,
    pub engine_runs: bool,
}

/// A session as it stands at the end of a wait.
#[derive(Clone, Serialize, Deserialize)]
pub struct WaitOutcome {
    pub session: Session,
    /// The session is in one of the states that were waited for.
    pub reached: bool,
}

impl Reply {
    pub fn done(message: impl Into<String>) -> Self {
        Self::Done(ActionOutcome { message: message.into(), ..ActionOutcome::default() })
    }
}

impl Prepared {
    pub fn new(preview: Preview, ticket: Option<Ticket>) -> Self {
        Self { preview, ticket, ..Self::default() }
    }
}

impl Preview {
    /// A preview of an action that has no checks to show.
    pub fn plain(target: String, route: impl Into<String>, text: Option<String>) -> Self {
        Self { target, route: Some(route.into()), text, ..Self::default() }
    }

    /// Returns the request with the exact text of this preview, unless the preview has a refusal.
    pub fn approve(&self, request: &ControlRequest) -> Option<ControlRequest> {
        self.refusal
            .is_none()
            .then(|| ControlRequest { text: self.text.clone(), ..request.clone() })
    }
}

impl ActionOutcome {
    pub fn started(session: Session) -> Self {
        let message = format!("started {}", session.label());
        Self { message, session: Some(session.into()), queued: None }
    }
}
