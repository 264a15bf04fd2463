//! One row of the status document.

mod kinds;
mod over_limit;
mod provider;
mod verdict;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::changeset::ChangeTotals;
use super::ids::{SessionId, SubagentId};
use super::now::Now;
pub use super::quota::RateLimit;
use super::text;
use super::time::{Timestamp, clock};
pub use super::usage::Usage;
pub use kinds::{
    HandoffLocation, Level, Lifecycle, Source, SubagentKind, SubagentState, TerminalKind,
    WarningKind, WindowSource,
};
pub use over_limit::{Limit, OverLimit};
pub use provider::Provider;
pub use verdict::{Attention, DisplayState};

/// One conversation with one agent. Whatever is not known is `null`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Session {
    #[serde(deserialize_with = "Provider::known_or_unknown")]
    pub provider: Provider,
    pub session_id: SessionId,
    /// The part of the id that tables show. Commands accept it.
    pub short_id: String,
    /// The session's given name, or else its folder's name. It is unique among live sessions.
    #[schemars(extend("x-since" = "0.2.0"))]
    pub name: String,
    /// The machine that the session runs on, or `null` for this one. If it is set, the session's
    /// id, name, paths and pane begin with `HOST:`.
    #[schemars(extend("x-since" = "0.2.0"))]
    pub host: Option<String>,
    /// The link to the session's host is down, so this row is the last one received.
    #[schemars(extend("x-since" = "0.2.0"))]
    pub stale: bool,
    pub title: Option<String>,
    pub cwd: Option<String>,
    #[schemars(extend("x-since" = "0.2.0"))]
    pub branch: Option<String>,
    /// The main checkout of the session's git repository, even if the session is in a worktree.
    #[schemars(extend("x-since" = "0.2.0"))]
    pub repo: Option<String>,
    #[schemars(extend("x-since" = "0.2.0"))]
    pub now: Option<Now>,
    /// A turn has ended that you have not looked at.
    #[schemars(extend("x-since" = "0.2.0"))]
    pub unread: bool,
    /// The session from whose handoff this one was started.
    #[schemars(extend("x-since" = "0.2.0"))]
    pub predecessor_id: Option<SessionId>,
    /// The session that was started from this one's handoff.
    #[schemars(extend("x-since" = "0.2.0"))]
    pub successor_id: Option<SessionId>,
    /// The session that this one's process switched to, as after `/clear`. Only an engine fills it.
    #[schemars(extend("x-since" = "0.3.0"))]
    pub continued_as: Option<SessionId>,
    /// The current node and iteration of the session's open execution, as in `verify #3`.
    #[schemars(extend("x-since" = "0.2.0"))]
    pub stage: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// The permission mode at the latest prompt, by the agent's own name for it. For Codex, it is
    /// `plan` or the sandbox.
    #[schemars(extend("x-since" = "0.3.0"))]
    pub permission_mode: Option<String>,
    pub source: Source,

    pub context_tokens: Option<u64>,
    /// True when no reply has reported `contextTokens`, as between a compaction and the next reply.
    pub context_estimated: bool,
    /// The size in tokens of the context window that the agent itself measures against.
    pub context_window: Option<u64>,
    pub context_pct: Option<f64>,
    pub level: Level,
    pub window_source: Option<WindowSource>,
    pub model_window: Option<u64>,
    /// The size in tokens at which the agent compacts by itself.
    pub compacts_at: Option<u64>,

    /// The session's state as every table and page names it.
    #[schemars(extend("x-since" = "0.3.0"))]
    pub display_state: DisplayState,
    /// The reasons to look at the session, the most urgent first.
    #[schemars(extend("x-since" = "0.3.0"))]
    pub attention: Vec<Attention>,
    pub lifecycle: Lifecycle,
    pub lifecycle_detail: Option<String>,
    pub lifecycle_since: Option<Timestamp>,
    pub last_activity_at: Option<Timestamp>,
    pub warnings: Vec<Warning>,
    /// When the usage limit that has stopped the session resets.
    #[schemars(extend("x-since" = "0.3.0"))]
    pub limited_until: Option<Timestamp>,
    /// The agent goes on by itself: it is retrying a failed request, or waits for its limit to reset.
    #[schemars(extend("x-since" = "0.3.0"))]
    pub continues_itself: bool,
    /// When an engine will try the failed turn again, by a retry or a policy's nudge.
    #[schemars(extend("x-since" = "0.3.0"))]
    pub retry_at: Option<Timestamp>,

    pub cache_ttl_ms: Option<u64>,
    pub cache_expires_at: Option<Timestamp>,
    /// List price of writing the whole context to the cache again.
    pub cold_cache_cost_usd: Option<f64>,

    pub terminal: Option<TerminalKind>,
    /// The cmux surface's UUID, or the tmux pane's `%id`.
    pub surface_id: Option<String>,
    pub workspace_id: Option<String>,

    pub handoff: Option<Handoff>,
    /// What its edit tools and its subagents' have changed. Only an engine and `inspect` fill it.
    #[schemars(extend("x-since" = "0.3.0"))]
    pub changes: Option<ChangeTotals>,
    /// Tokens and cost, subagents included. `status` fills it only with `--cost`.
    pub usage: Option<Usage>,
    /// The limit in the settings that the session has reached, as an engine last saw it.
    #[schemars(extend("x-since" = "0.3.0"))]
    pub over_limit: Option<OverLimit>,
    pub subagents: Arc<[Subagent]>,
    pub controls: Controls,
    pub rate_limits: Vec<RateLimit>,
    /// Samples of the context's size, oldest first. Only an engine fills it.
    pub history: Vec<ContextPoint>,
    /// The latest changes of state, oldest first. Only an engine fills it.
    pub transitions: Vec<Transition>,
}

// No figure in a row is NaN. With `Eq`, comparing two `Arc`s of one row costs only a comparison of
// pointers.
impl Eq for Session {}
impl Eq for Subagent {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub kind: WarningKind,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Handoff {
    pub path: String,
    pub written_at: Timestamp,
    pub location: HandoffLocation,
    /// The session has been given another prompt since the handoff was written.
    #[serde(default)]
    pub prompted_since: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Subagent {
    pub id: SubagentId,
    #[schemars(extend("x-since" = "0.2.0"))]
    pub kind: SubagentKind,
    pub name: Option<String>,
    /// The subagent's short label from its parent, not its prompt. For a worker, its task's start.
    pub task: Option<String>,
    pub state: SubagentState,
    pub current_tool: Option<String>,
    #[schemars(extend("x-since" = "0.2.0"))]
    pub now: Option<Now>,
    pub model: Option<String>,
    pub requested_model: Option<String>,
    pub effort: Option<String>,
    pub requested_effort: Option<String>,
    pub context_tokens: Option<u64>,
    pub last_activity_at: Option<Timestamp>,
    /// The subagent's own tokens and cost, without those of its subagents.
    pub usage: Option<Usage>,
    #[schemars(extend("x-since" = "0.2.0"))]
    pub controls: Arc<Controls>,
    #[serde(skip)]
    pub repeated: Option<RepeatedCall>,
    pub subagents: Vec<Subagent>,
}

/// The latest tool call, and how many times it has lately been made with the same result.
#[derive(Clone, Debug, PartialEq)]
pub struct RepeatedCall {
    pub tool: String,
    pub times: u32,
    pub first_at: Timestamp,
}

/// What a session or a subagent can be made to do right now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Controls {
    /// Start a turn, or steer the running one.
    pub send: Availability,
    pub after_turn: Availability,
    pub interrupt: Availability,
    /// Interrupt at least one running subagent. Each subagent's own `interrupt` says which.
    pub interrupt_subagent: Availability,
    pub retry: Availability,
    /// Retry with another model or effort.
    pub retry_with_model: Availability,
    /// Ask the session or subagent to stop. For a Claude Code subagent, its parent is asked.
    #[schemars(extend("x-since" = "0.2.0"))]
    pub stop: Availability,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Availability {
    pub available: bool,
    /// Why the control is not available.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ContextPoint {
    pub at: Timestamp,
    pub tokens: u64,
    /// True for the first point after a compaction.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub compacted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Transition {
    pub at: Timestamp,
    pub from: Lifecycle,
    pub to: Lifecycle,
    pub detail: Option<String>,
    /// How long `from` lasted.
    pub lasted_ms: u64,
}

impl Session {
    /// Returns the name of the session's folder, or else its short id.
    pub fn project(&self) -> &str {
        let Some(cwd) = &self.cwd else { return &self.short_id };
        Path::new(cwd).file_name().and_then(|name| name.to_str()).unwrap_or(cwd)
    }

    /// Returns the name to show. Documents from the first release have no names.
    pub fn called(&self) -> &str {
        if self.name.is_empty() { self.project() } else { &self.name }
    }

    pub fn doing(&self) -> Option<String> {
        self.now.as_ref().map(Now::words).filter(|words| !words.is_empty())
    }

    /// Returns [`Self::doing`] for a list, with the stage, a reached limit and the unread mark.
    pub fn news(&self) -> Option<String> {
        let news = match self.doing() {
            _ if self.display_state == DisplayState::Resumed => {
                Some("resumed in another session".into())
            }
            Some(words) if self.unread => Some(format!("unread: {words}")),
            words => words.or_else(|| self.unread.then(|| "unread".into())),
        };
        let news = match (&self.over_limit, news) {
            (Some(over), Some(news)) => Some(format!("{over} · {news}")),
            (over, news) => news.or(over.as_ref().map(OverLimit::to_string)),
        };
        match &self.stage {
            Some(stage) => Some(format!("[{stage}] {}", news.unwrap_or_default())),
            None => news,
        }
    }

    /// Describes a failed turn, and says how the session will go on, if it will.
    pub fn failure(&self, now: Timestamp) -> String {
        let detail = self.lifecycle_detail.as_deref().unwrap_or("its turn failed");
        match self.retry_at {
            _ if self.continues_itself => format!("{detail}; continues by itself"),
            Some(at) => format!("{detail}; next try at {}", clock(at, now)),
            None => detail.to_owned(),
        }
    }

    /// Whether the agent waits at its usage limit, and will continue by itself.
    pub fn waits_for_reset(&self) -> bool {
        self.continues_itself && self.lifecycle == Lifecycle::Error
    }

    /// Removes the conversation's text from the session and its subagents.
    pub fn forget_text(&mut self) {
        fn forget(subagents: &mut [Subagent]) {
            for subagent in subagents {
                subagent.now.iter_mut().for_each(Now::forget_text);
                if subagent.kind == SubagentKind::Worker {
                    subagent.task = None;
                }
                forget(&mut subagent.subagents);
            }
        }
        self.now.iter_mut().for_each(Now::forget_text);
        forget(Arc::make_mut(&mut self.subagents));
    }

    /// Returns a label such as `shop (claude 415754c5)`.
    pub fn label(&self) -> String {
        text::clean(&format!("{} ({} {})", self.called(), self.provider, self.short_id))
    }

    pub fn short_model(&self) -> Option<&str> {
        self.model.as_deref().map(text::short_model)
    }

    /// Whether the agent may do anything on this machine without asking.
    pub fn bypasses_permissions(&self) -> bool {
        self.permission_mode.is_some()
            && self.permission_mode.as_deref() == self.provider.bypass_mode()
    }

    pub fn has_guessed_window(&self) -> bool {
        self.window_source.is_some_and(WindowSource::is_guess)
    }

    pub fn is_ended(&self) -> bool {
        self.lifecycle == Lifecycle::Ended
    }

    /// Whether the session's last turn has ended or failed, so that it waits for a new prompt.
    pub fn is_between_turns(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Idle | Lifecycle::Error)
    }

    /// Whether the session has ended, or another has taken over its work.
    pub fn is_over(&self) -> bool {
        self.is_ended() || self.successor_id.is_some()
    }

    /// Compares sessions in the order of the status document.
    pub fn fullest_first(a: &Self, b: &Self) -> std::cmp::Ordering {
        let fullness = |session: &Self| session.context_pct.unwrap_or(-1.0);
        let resumed = |session: &Self| session.successor_id.is_some();
        resumed(a)
            .cmp(&resumed(b))
            .then(fullness(b).total_cmp(&fullness(a)))
            .then_with(|| a.session_id.cmp(&b.session_id))
    }

    /// Whether the session has been prompted or active since it wrote its handoff. Activity in the
    /// first minute does not count, because the turn that writes a handoff goes on briefly.
    pub fn worked_since_handoff(&self) -> bool {
        self.handoff.as_ref().is_some_and(|handoff| {
            handoff.prompted_since
                || self.last_activity_at > Some(handoff.written_at + Duration::from_mins(1))
        })
    }

    pub fn handoff_file_name(&self) -> String {
        format!("handoff-{}.md", self.session_id.replace('/', "-"))
    }

    pub fn answers_to(&self, id: &str) -> bool {
        self.session_id.answers_to(&self.short_id, id)
    }

    /// Every subagent at any depth, each parent before its children.
    pub fn descendants(&self) -> Vec<&Subagent> {
        let mut found = Vec::new();
        let mut stack: Vec<&Subagent> = self.subagents.iter().rev().collect();
        while let Some(subagent) = stack.pop() {
            found.push(subagent);
            stack.extend(subagent.subagents.iter().rev());
        }
        found
    }

    /// When any subagent, at any depth, was last active.
    pub fn subagents_active_at(&self) -> Option<Timestamp> {
        self.descendants().into_iter().filter_map(|subagent| subagent.last_activity_at).max()
    }
}

impl Subagent {
    /// Returns the name to show. A worker's task quotes its parent, so its name is used instead.
    pub fn called(&self) -> &str {
        let task = if self.kind == SubagentKind::Native { self.task.as_deref() } else { None };
        task.or(self.name.as_deref()).unwrap_or(&self.id)
    }
}

impl Controls {
    pub fn none(why: &str) -> Self {
        let closed = || Availability::unless(Some(why.to_owned()));
        Self {
            send: closed(),
            after_turn: closed(),
            interrupt: closed(),
            interrupt_subagent: closed(),
            retry: closed(),
            retry_with_model: closed(),
            stop: closed(),
        }
    }
}

impl Availability {
    pub fn unless(reason: Option<String>) -> Self {
        Self { available: reason.is_none(), reason }
    }
}
