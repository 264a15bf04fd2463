//! Everything that a caller can ask to have done, and what each needs before it may be done.

use serde::{Deserialize, Serialize};

use super::ids::{MessageId, SessionId, Target};
use super::now::Answer;
use super::session::Provider;
use super::settings::Delivery;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Action {
    Control(ControlRequest),
    /// Answers a permission prompt or a question. With `request_id`, only that request is answered.
    Answer {
        session: SessionId,
        request_id: Option<String>,
        answer: Answer,
    },
    /// Starts a successor from the session's handoff, in a new pane.
    Resume {
        session: SessionId,
        keeping: ResumeFlags,
        /// The agent that takes the work over, if it may be another than the session's own.
        agent: Option<Provider>,
        by_agent: bool,
    },
    /// Opens the same conversation again in a new pane, or focuses it if it is open.
    Reopen {
        session: SessionId,
        keeping: ResumeFlags,
        focus: bool,
    },
    /// Ends an idle agent gracefully.
    Close {
        session: SessionId,
        remove_worktree: bool,
    },
    /// Records that these sessions have been offered for restoring or, with `forget`, drops them.
    Dismiss {
        sessions: Vec<SessionId>,
        forget: bool,
    },
    Start(NewSession),
    Focus(SessionId),
    /// Drops a pending message.
    Reject(MessageId),
    /// Pauses a policy or, with `paused` false, makes it active again from any state.
    Pause {
        policy: String,
        paused: bool,
    },
    /// Makes the engine scan everything now.
    Refresh,
    /// Sends a test alert to the notifier, and to each push and hook.
    TestAlerts,
    StopExecution {
        execution: ExecutionName,
        node: Option<String>,
        reason: Option<String>,
    },
    RetryNode {
        execution: ExecutionName,
        node: String,
        retry: Retry,
    },
}

/// What the dispatcher checks before an action is prepared or done.
pub struct ActionSpec {
    /// Set if an agent may not ask for the action. The text completes "only a person may".
    pub persons_only: Option<&'static str>,
    /// The action is done only with the ticket of a preview.
    pub needs_preview: bool,
    /// The action needs the `message-agents` setting.
    pub sends_message: bool,
    pub is_allowed_in_dry_run: bool,
}

impl Action {
    pub fn spec(&self) -> ActionSpec {
        let direct = ActionSpec {
            persons_only: None,
            needs_preview: false,
            sends_message: false,
            is_allowed_in_dry_run: false,
        };
        let message = ActionSpec { needs_preview: true, sends_message: true, ..direct };
        let harmless = ActionSpec { is_allowed_in_dry_run: true, ..direct };
        match self {
            Self::Control(ControlRequest { control: Control::Confirm { .. }, .. }) => {
                ActionSpec { persons_only: Some("confirm a message"), ..message }
            }
            Self::Control(_) => message,
            // An agent could otherwise approve its own commands, or another agent's.
            Self::Answer { .. } => ActionSpec { persons_only: Some("answer one"), ..message },
            Self::StopExecution { .. } | Self::RetryNode { .. } => {
                ActionSpec { persons_only: Some("stop or retry agents"), ..message }
            }
            Self::Resume { keeping: ResumeFlags::Permissions, .. }
            | Self::Reopen { keeping: ResumeFlags::Permissions, .. } => ActionSpec {
                persons_only: Some("keep permissions whose restrictions may be lost"),
                needs_preview: true,
                ..direct
            },
            Self::Resume { keeping: ResumeFlags::Nothing, .. } => ActionSpec {
                persons_only: Some("drop a session's flags, which may restrict it"),
                needs_preview: true,
                ..direct
            },
            // The other agent's defaults may allow more than the session may do now.
            Self::Resume { agent: Some(_), .. } => ActionSpec {
                persons_only: Some("carry work to another agent"),
                needs_preview: true,
                ..direct
            },
            Self::Resume { .. } | Self::Reopen { .. } => {
                ActionSpec { needs_preview: true, ..direct }
            }
            Self::Close { .. } => ActionSpec { persons_only: Some("close a session"), ..message },
            Self::Dismiss { .. } => ActionSpec { persons_only: Some("forget a session"), ..direct },
            Self::Start(_) | Self::TestAlerts => direct,
            Self::Reject(_) => ActionSpec { persons_only: Some("reject a message"), ..harmless },
            Self::Pause { paused: false, .. } => {
                ActionSpec { persons_only: Some("restart a policy"), ..harmless }
            }
            Self::Pause { .. } | Self::Focus(_) | Self::Refresh => harmless,
        }
    }

    /// Returns the ids, names and paths that say on which machine the action is done. An action
    /// that has none is done only on the caller's machine.
    pub(super) fn addresses(&mut self) -> Vec<&mut String> {
        match self {
            Self::Control(ControlRequest { target, control: Control::Confirm { id }, .. }) => {
                vec![target.session_id.text_mut(), id.text_mut()]
            }
            Self::Control(request) => vec![request.target.session_id.text_mut()],
            Self::Answer { session, .. }
            | Self::Resume { session, .. }
            | Self::Reopen { session, .. }
            | Self::Close { session, .. } => vec![session.text_mut()],
            Self::Start(new) => vec![&mut new.folder],
            Self::Reject(id) => vec![id.text_mut()],
            Self::StopExecution { execution, .. } | Self::RetryNode { execution, .. } => {
                execution.addresses()
            }
            // Another machine's pane is focused by opening ssh in a pane here.
            Self::Focus(_)
            | Self::Pause { .. }
            | Self::Dismiss { .. }
            | Self::Refresh
            | Self::TestAlerts => Vec::new(),
        }
    }

    /// Marks the action as an agent's, so that its prompt does not count as a person's turn.
    pub fn set_by_agent(&mut self) {
        match self {
            Self::Control(request) => request.by_agent = true,
            Self::Start(new) => new.by_agent = true,
            Self::Resume { by_agent, .. } => *by_agent = true,
            Self::Reopen { focus, .. } => *focus = false,
            _ => {}
        }
    }
}

/// An execution's id, with the session that it belongs to if several use that id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExecutionName {
    pub id: String,
    pub session: Option<String>,
}

impl ExecutionName {
    pub(super) fn addresses(&mut self) -> Vec<&mut String> {
        [&mut self.id].into_iter().chain(&mut self.session).collect()
    }
}

/// Something that a person or an agent wants done to a session or a subagent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ControlRequest {
    pub target: Target,
    pub control: Control,
    /// The text to send. It replaces the default wording of a handoff or stop request.
    pub text: Option<String>,
    /// Wait for the running turn to end.
    #[serde(default)]
    pub after_turn: bool,
    /// This and `delivery` override the settings of the same names, for this request alone.
    pub message_agents: Option<bool>,
    pub delivery: Option<Delivery>,
    /// An agent sent the request, so it does not count as a person's turn. The client sets this,
    /// even in a request that it passes to another machine.
    #[serde(default)]
    pub by_agent: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Control {
    Handoff,
    Stop,
    Message,
    /// Sends the text unchanged and without our marker, as if the person had typed it.
    Verbatim,
    /// Confirms a pending message.
    Confirm {
        id: MessageId,
    },
    Interrupt,
    /// Begins a fresh session from the handoff, in the same process.
    Resume,
    Retry {
        model: Option<String>,
        effort: Option<String>,
    },
}

impl ControlRequest {
    pub fn new(target: impl Into<Target>, control: Control) -> Self {
        Self {
            target: target.into(),
            control,
            text: None,
            after_turn: false,
            message_agents: None,
            delivery: None,
            by_agent: false,
        }
    }

    /// Returns the subagent, model and effort, which a person must see before confirming.
    pub fn particulars(&self) -> Option<String> {
        let mut parts = vec![("subagent", self.target.subagent.as_deref())];
        if let Control::Retry { model, effort } = &self.control {
            parts.extend([("model", model.as_deref()), ("effort", effort.as_deref())]);
        }
        let given: Vec<String> = parts
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{name} {}", value?)))
            .collect();
        (!given.is_empty()).then(|| given.join(", "))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    pub text: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewSession {
    pub provider: Provider,
    /// A folder that begins with `HOST:` is on that host.
    pub folder: String,
    pub name: Option<String>,
    pub worktree: Option<String>,
    pub prompt: Option<String>,
    /// Flags for the agent itself.
    pub flags: Vec<String>,
    /// An agent starts the session, so its first prompt is not a person's. The client sets this.
    #[serde(default)]
    pub by_agent: bool,
}

/// Which of the old session's flags a successor in a new pane is started with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ResumeFlags {
    /// Keep only the agent's folder.
    Nothing,
    /// Keep all that can be kept, but drop permissive flags if a restriction may be lost.
    WhatIsSafe,
    /// Keep the permissive flags too, even if a restriction is lost.
    Permissions,
}

impl ResumeFlags {
    pub fn of_flags(plain: bool, keep_permissions: bool) -> Self {
        match (plain, keep_permissions) {
            (true, _) => Self::Nothing,
            (false, true) => Self::Permissions,
            (false, false) => Self::WhatIsSafe,
        }
    }
}
