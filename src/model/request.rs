//! Requests, which have the same form for this process, an engine and another machine.

use serde::{Deserialize, Serialize};

use super::action::{Action, ExecutionName};
use super::ids::{SessionId, Target, Ticket};
use super::search::Search;
use super::session::Lifecycle;
use super::settings::{RemoteHost, Settings};
use super::spend::{Grouping, Period};
use super::timeline::Paging;

/// The version of the control socket and the link. Raise it when a request or a reply changes its
/// form.
pub const PROTOCOL: u32 = 3;
pub const RESTART: &str = "restart the service (`agent-watchdog service restart`) and any open TUI";
pub const MESSAGING_OFF: &str = "messaging is off; turn it on with `agent-watchdog config set message-agents true`, or pass --message-agents";
pub const DRY_RUN: &str = "this is a dry-run";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    Query(Query),
    /// Says what the action would do, and gives a ticket for it. Nothing is done yet.
    Prepare(Action),
    /// Does what was prepared.
    Commit(Ticket),
    /// Does an action that needs no preview.
    Perform(Action),
}

/// A request that changes nothing that an agent could notice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Query {
    /// The engine's latest status. With `fresh`, the engine first looks for changes.
    Status {
        fresh: bool,
    },
    /// Subscribes to the status. The control socket answers with a `Change` that holds the whole
    /// status, and then with each later change.
    Follow,
    /// The messages that wait to be sent.
    Pending,
    /// Asks over a link for the changes since `cursor`. The answer comes at the next change, or
    /// after a few seconds without one. The first answer has everything.
    Changes {
        cursor: Option<i64>,
    },
    /// The sessions from one scan, which needs no engine.
    Look {
        with_cost: bool,
    },
    /// The session, and the subagent, that a person means by these names.
    Resolve {
        name: String,
        subagent: Option<String>,
    },
    Inspect(SessionId),
    Timeline {
        target: Target,
        paging: Paging,
    },
    LastReply(Target),
    /// The session's pane, as styled rows.
    Frame(SessionId),
    /// The session's pane, as text.
    Capture(SessionId),
    /// The text of the session's newest handoff.
    Handoff(SessionId),
    /// Clears the session's `unread`.
    LookedAt(SessionId),
    /// The permission prompt or question that the session waits on.
    OpenRequest(SessionId),
    Wait {
        target: Target,
        until: Vec<Lifecycle>,
        millis: u64,
    },
    Report {
        period: Period,
        by: Grouping,
    },
    Search(Search),
    Changeset {
        session: SessionId,
        with_diff: bool,
    },
    Executions {
        session: Option<String>,
    },
    Execution(ExecutionName),
}

impl Request {
    pub fn action(&self) -> Option<&Action> {
        match self {
            Self::Prepare(action) | Self::Perform(action) => Some(action),
            Self::Query(_) | Self::Commit(_) => None,
        }
    }

    /// Whether the request may have changed something even if no answer comes.
    pub fn has_effect(&self) -> bool {
        matches!(self, Self::Commit(_) | Self::Perform(_))
    }

    /// Returns the host that the request is about, and strips that host's prefix from its ids.
    pub fn address_to_host<'s>(&mut self, settings: &'s Settings) -> Option<&'s RemoteHost> {
        let addresses = self.addresses();
        let host = addresses.iter().find_map(|address| Some(settings.host_of(address)?.0))?;
        for address in addresses {
            if let Some(unmarked) = host.unmark(address) {
                *address = unmarked.to_owned();
            }
        }
        // A host goes by its own settings, which no flag from here may override.
        if let Self::Prepare(Action::Control(request)) = self {
            request.message_agents = None;
        }
        Some(host)
    }

    /// Whether another machine may send this request. It may not ask for the engine's status, which
    /// holds the user's hooks.
    pub fn may_cross_link(&mut self) -> bool {
        match self {
            Self::Commit(_)
            | Self::Query(
                Query::Changes { .. }
                | Query::Look { .. }
                | Query::Report { .. }
                | Query::Search(_)
                | Query::Executions { .. },
            ) => true,
            _ => !self.addresses().is_empty(),
        }
    }

    fn addresses(&mut self) -> Vec<&mut String> {
        match self {
            Self::Query(query) => query.addresses(),
            // An action that needs no preview is only described, and this machine does that.
            Self::Prepare(action) if !action.spec().needs_preview => Vec::new(),
            Self::Prepare(action) | Self::Perform(action) => action.addresses(),
            Self::Commit(_) => Vec::new(),
        }
    }
}

impl Query {
    fn addresses(&mut self) -> Vec<&mut String> {
        match self {
            Self::Resolve { name, .. } => vec![name],
            Self::Inspect(id)
            | Self::Frame(id)
            | Self::Capture(id)
            | Self::Handoff(id)
            | Self::LookedAt(id)
            | Self::Changeset { session: id, .. }
            | Self::OpenRequest(id) => vec![id.text_mut()],
            Self::Timeline { target, .. } | Self::LastReply(target) | Self::Wait { target, .. } => {
                vec![target.session_id.text_mut()]
            }
            Self::Execution(execution) => execution.addresses(),
            Self::Status { .. }
            | Self::Follow
            | Self::Pending
            | Self::Changes { .. }
            | Self::Look { .. }
            | Self::Report { .. }
            | Self::Search(_)
            | Self::Executions { .. } => Vec::new(),
        }
    }
}
