//! The status document: `status.json`, `status --json` and all that the TUI draws.

use super::execution::Execution;
use super::quota::Quota;
use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::event::Event;
use super::ids::{MessageId, SessionId};
use super::session::{DisplayState, Session, TerminalKind};
use super::settings::{Settings, Trigger};
use super::text;
use super::time::Timestamp;

pub const SCHEMA_VERSION: u32 = 1;
pub const MAX_EVENTS: usize = 200;

/// What agent-watchdog sees. Later releases may add fields and names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "agent-watchdog status")]
pub struct Status {
    pub schema_version: u32,
    pub at: Timestamp,
    /// The longest time between two writes of this document by a live engine.
    pub interval_ms: u64,
    pub daemon_pid: Option<u32>,
    pub started_at: Option<Timestamp>,
    pub stopped_at: Option<Timestamp>,
    #[serde(default)]
    pub config: Config,
    #[serde(default)]
    pub config_sources: BTreeMap<String, SettingSource>,
    pub config_file: Option<ConfigFile>,
    pub config_error: Option<ConfigError>,
    #[serde(default)]
    pub problems: Vec<Problem>,
    /// What all sessions together have cost since local midnight, counting only priced models.
    /// `status` fills it only with `--cost`.
    #[schemars(extend("x-since" = "0.2.0"))]
    pub spent_today_usd: Option<f64>,
    /// How much of its plan each account has used.
    #[serde(default)]
    #[schemars(extend("x-since" = "0.3.0"))]
    pub quota: Quota,
    /// How many sessions `restore` would offer. Only an engine fills it.
    #[serde(default)]
    #[schemars(extend("x-since" = "0.3.0"))]
    pub restorable: usize,
    /// The other machines that the `hosts` setting names. This machine is not listed.
    #[serde(default)]
    #[schemars(extend("x-since" = "0.2.0"))]
    pub hosts: Vec<HostStatus>,
    /// The sessions, fullest context first. Those that have a successor come last.
    pub sessions: Vec<Arc<Session>>,
    #[serde(default)]
    pub pending: Vec<Pending>,
    /// The state of each policy. Only an engine fills it.
    #[serde(default)]
    pub policies: Vec<PolicyStatus>,
    /// The executions that are open or have ended within a day, oldest first.
    #[serde(default)]
    #[schemars(extend("x-since" = "0.2.0"))]
    pub executions: Vec<Execution>,
    /// The newest 200 events, oldest first.
    #[serde(default)]
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostStatus {
    pub name: String,
    pub connected: bool,
    /// When the link to the host last came up or went down.
    pub since: Timestamp,
    /// Why the host is not connected, and the fix.
    pub problem: Option<String>,
    /// The host's share of the status's `spentTodayUsd`.
    pub spent_today_usd: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Running,
    NotResponding,
    Stopped(Timestamp),
}

impl Status {
    pub fn session(&self, id: &str) -> Option<&Session> {
        self.sessions.iter().find(|session| *session.session_id == *id).map(Arc::as_ref)
    }

    pub fn sort_sessions(&mut self) {
        self.sessions.sort_by(|a, b| Session::fullest_first(a, b));
    }

    /// Fills in `display_state` and `attention` in a document from a release that lacked them.
    pub fn fill_missing_verdicts(&mut self) {
        let is_unjudged =
            |session: &&mut Arc<Session>| session.display_state == DisplayState::Unknown;
        for session in self.sessions.iter_mut().filter(is_unjudged) {
            let mut held = self.pending.iter().filter(|pending| pending.needs_confirmation);
            let awaits_confirmation = held.any(|pending| pending.session_id == session.session_id);
            let is_cache_at_risk = session.cache_at_risk(&self.config.settings, self.at).is_some();
            Arc::make_mut(session).judge(awaits_confirmation, is_cache_at_risk);
        }
    }

    /// Copies the other machines' rows from an engine's status into this scan of our own machine.
    pub fn take_hosts_from(&mut self, engine: &Self) {
        self.sessions
            .extend(engine.sessions.iter().filter(|session| session.host.is_some()).cloned());
        self.sort_sessions();
        self.executions.extend(engine.executions.iter().filter(|run| run.host.is_some()).cloned());
        self.problems.extend(
            engine.problems.iter().filter(|problem| problem.kind == ProblemKind::Host).cloned(),
        );
        self.hosts.clone_from(&engine.hosts);
        let remote = engine.quota.accounts.iter().filter(|quota| quota.host.is_some());
        self.quota.accounts.extend(remote.cloned());
        let theirs: f64 = self.hosts.iter().filter_map(|host| host.spent_today_usd).sum();
        self.spent_today_usd = self.spent_today_usd.map(|ours| ours + theirs);
    }

    /// An engine that has missed two and a half heartbeats is not responding.
    pub fn health(&self, now: Timestamp) -> Health {
        match self.stopped_at {
            Some(at) => Health::Stopped(at),
            None if now.since(self.at).as_millis() > u128::from(self.interval_ms) * 5 / 2 => {
                Health::NotResponding
            }
            None => Health::Running,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Config {
    /// The values in force, by setting name.
    #[serde(deserialize_with = "super::later::settings")]
    pub settings: Settings,
}

named_enums! {
    pub enum SettingSource {
        Cli,
        File,
        Default,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigFile {
    pub path: String,
    /// True while the settings file is not fully in force: it has an error, or needs a restart.
    pub changed_since_load: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigError {
    pub message: String,
    pub path: String,
    pub at: Timestamp,
}

named_enums! {
    #[derive(PartialOrd, Ord)]
    pub enum ProblemKind {
        Transcript,
        Registry,
        Store,
        State,
        StatusFile,
        Trace,
        Socket,
        FileEvents,
        Cmux,
        Tmux,
        Zellij,
        Notifications,
        Agent,
        Policy,
        Folder,
        History,
        Host,
        Internal,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }
}

/// A fault that the watchdog is working around.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub kind: ProblemKind,
    pub message: String,
    pub fix: String,
}

impl ProblemKind {
    pub fn terminal(self) -> Option<TerminalKind> {
        match self {
            Self::Cmux => Some(TerminalKind::Cmux),
            Self::Tmux => Some(TerminalKind::Tmux),
            Self::Zellij => Some(TerminalKind::Zellij),
            _ => None,
        }
    }
}

impl Problem {
    pub fn new(kind: ProblemKind, message: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self { kind, message: text::clean(message.as_ref()), fix: text::clean(fix.as_ref()) }
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}. Fix: {}", self.message.trim_end_matches('.'), self.fix)
    }
}

named_enums! {
    pub enum MessageKind {
        Stop,
        Handoff,
        CacheHandoff,
        Reminder,
        Policy,
        Message,
        Interrupt,
        Resume,
        Retry,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }
}

impl MessageKind {
    /// Returns a name such as `handoff message`, or plain `message`.
    pub fn noun(self) -> String {
        if self == Self::Message || self.deed().is_some() {
            self.to_string()
        } else {
            format!("{self} message")
        }
    }

    /// Describes the action, for a kind that has no text.
    pub fn deed(self) -> Option<&'static str> {
        match self {
            Self::Interrupt => Some("interrupt the running turn"),
            Self::Resume => Some("begin a fresh session from its handoff"),
            _ => None,
        }
    }

    pub fn asks_for_handoff(self) -> bool {
        matches!(self, Self::Handoff | Self::CacheHandoff | Self::Reminder)
    }

    /// Whether the message tells the agent to stop until the user speaks.
    pub fn asks_to_wait(self) -> bool {
        self.asks_for_handoff() || self == Self::Stop
    }
}

/// A message that waits to go to an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    pub id: MessageId,
    pub session_id: SessionId,
    pub kind: MessageKind,
    pub text: String,
    pub waiting_for: String,
    /// True if the message is sent only after a person confirms it.
    #[serde(default)]
    pub needs_confirmation: bool,
}

named_enums! {
    #[derive(Default)]
    pub enum PolicyState {
        #[default]
        Active,
        /// A person has paused the policy.
        Paused,
        /// The agent has parked the policy, because its work is done or blocked.
        Parked,
        /// The policy has stopped after `max-nudges` nudges without progress.
        Stopped,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }

    pub enum Nudge {
        NoOp,
        Wake,
        Refocus,
        Checkpoint,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    pub name: String,
    #[serde(deserialize_with = "super::later::trigger")]
    pub when: Trigger,
    pub state: PolicyState,
    /// The session that owns the policy. `null` if none or several match, as `reason` then says.
    pub session_id: Option<SessionId>,
    pub decision: Nudge,
    /// The evidence for the decision.
    pub reason: String,
    /// How many nudges were sent since the last progress.
    pub nudges: u32,
    pub last_nudge_at: Option<Timestamp>,
    /// The earliest time of the next nudge. `null` if the policy has never nudged, and so may now.
    pub next_wake_at: Option<Timestamp>,
}
