//! The HTTP and WebSocket types, besides the model's. The `OpenAPI` document publishes their names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::devices::Device;
use crate::model::error::ApiError;
use crate::model::ids::{MessageId, SessionId, SubagentId, Target, Ticket};
use crate::model::now::Plan;
use crate::model::now::{Now, Question};
use crate::model::pane::{Cursor, Keys, Run};
use crate::model::reply::Preview;
use crate::model::session::Provider;
use crate::model::spend::{Grouping, SpendReport};
use crate::model::status::Status;
use crate::model::time::Timestamp;
use crate::model::timeline::Timeline;

#[derive(Deserialize, JsonSchema)]
pub struct Pairing {
    pub code: String,
    /// What to call the device. A number is added if another has the name.
    pub name: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Token {
    pub token: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Health {
    pub ok: bool,
}

/// The body of every error.
#[derive(Serialize, JsonSchema)]
pub struct Refusal {
    #[serde(flatten)]
    pub error: ApiError,
    /// The preview with each check's result, if the checks that precede the action refused it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<Box<Preview>>,
    /// What came of the first use of the ticket that was posted, which may be this request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Box<TicketOutcome>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum TicketOutcome {
    Done(Done),
    Error(ApiError),
}

#[derive(Deserialize, JsonSchema)]
pub struct EventsQuery {
    /// The earliest time to include, such as `7d` or `2026-12-24`. By default, the newest events.
    pub since: Option<String>,
    /// The most events to return, keeping the newest. The default is 1000.
    pub limit: Option<u16>,
    /// Whether to leave out the events whose level is `info`, before `limit` is applied.
    pub warnings: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ReportQuery {
    /// The start of the period, such as `7d`, `today` or `2026-12-24`.
    pub since: Option<String>,
    pub until: Option<String>,
    pub by: Option<Grouping>,
}

/// What `report --json` prints, with the period as the dashboard's machine reckons it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DatedReport {
    #[serde(flatten)]
    pub report: SpendReport,
    /// The period in words, such as `since 2026-12-19 21:30`.
    pub period_text: String,
    /// Each date of the period, oldest first, up to the latest 366. It is empty without `since`.
    pub dates: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ActivityQuery {
    /// To page backwards, the `before` of the previous response. Omit it for the latest entries.
    pub before: Option<u64>,
    /// Roughly how many entries to return, up to 500. The default is 60.
    pub limit: Option<u16>,
    pub subagent: Option<SubagentId>,
}

#[derive(Deserialize, JsonSchema)]
pub struct SearchQuery {
    /// Words that a session must all have, separated by spaces. With none, the latest sessions.
    pub q: Option<String>,
    /// The earliest time to look at, such as `7d` or `2026-12-24`.
    pub since: Option<String>,
    /// Whether to look in tool calls and their output too.
    pub tools: Option<bool>,
    /// The most sessions to return, up to 255. The default is 30.
    pub limit: Option<u8>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ChangesQuery {
    /// Whether to add each file's `diff`.
    pub diff: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct HandoffText {
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct ExecutionQuery {
    /// The session that owns the execution, needed if several sessions use the same execution id.
    pub session: Option<String>,
}

/// A permission prompt or a question that an `answer` action can answer.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OpenRequest {
    pub request_id: String,
    pub now: Now,
    /// The full text of the request, with any invisible characters made visible.
    pub whole: String,
    pub questions: Vec<Question>,
    /// The plan, if the request is to approve one.
    pub plan: Option<Plan>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum ActionKind {
    Send,
    Handoff,
    Stop,
    Interrupt,
    Retry,
    Answer,
    Confirm,
    Reject,
    New,
    Resume,
    Reopen,
    Focus,
    StopExecution,
    RetryNode,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Allow,
    Deny,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "Action")]
pub struct ActionBody {
    pub kind: ActionKind,
    /// The session to act on, by its id or any name that the command line accepts. It is not used
    /// by `new`, `confirm` or `reject`.
    pub session_id: Option<String>,
    /// For `send`, `stop`, `interrupt` and `retry`: the subagent to act on in place of the session.
    /// The subagent's `controls` in the status say which of these it allows.
    pub subagent: Option<SubagentId>,
    /// The message, the first prompt of `new`, or the reason for a denial or for `stopExecution`.
    pub text: Option<String>,
    /// For `send`: deliver the text as the user's own prompt, with no marker or other change.
    #[serde(default)]
    pub verbatim: bool,
    /// For `send`: hold the message until the running turn has ended.
    #[serde(default)]
    pub after_turn: bool,
    /// For `retry` and `retryNode`: the model to switch to.
    pub model: Option<String>,
    /// For `retry` and `retryNode`: the reasoning effort to switch to.
    pub effort: Option<String>,
    /// For `answer`: the id of the request to answer. Any other request is left unanswered.
    pub request_id: Option<String>,
    /// For `answer`: whether to allow or deny the request. Give either this or `choices`.
    pub answer: Option<Verdict>,
    /// For `answer`: the chosen option's label or number, one for each question.
    pub choices: Option<Vec<String>>,
    /// For `answer`: the user's own words, one text for each question, in place of `choices`.
    pub words: Option<Vec<String>>,
    /// For `answer` with `allow`: the permission mode that follows a plan, from its `modes`.
    pub mode: Option<String>,
    /// For `confirm` and `reject`: the id of the pending message.
    pub id: Option<MessageId>,
    /// For `new`: the agent to start. The default is `claude`, and `shell` is refused.
    pub agent: Option<Provider>,
    /// For `new`: the folder to start in, as an absolute path or one that begins with `~`.
    /// `HOST:PATH` names a folder on another host.
    pub dir: Option<String>,
    /// For `new`: a name for the session, which other actions and commands then accept.
    pub name: Option<String>,
    /// For `new`: start in a git worktree on this branch.
    pub worktree: Option<String>,
    /// For `stopExecution` and `retryNode`: the execution's id. `sessionId` may name its owner.
    pub execution: Option<String>,
    /// The node to retry for `retryNode`, or the only node to stop for `stopExecution`.
    pub node: Option<String>,
    /// For `resume`: use the agent's defaults, not the old session's model, flags and environment.
    #[serde(default)]
    pub plain: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Offer {
    /// The ticket that carries out the action. Only this device can use it, once, within two
    /// minutes.
    pub ticket: Ticket,
    pub preview: Preview,
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Done {
    pub ok: bool,
    pub message: String,
    /// The session that `new` has started, or `reopen` has opened.
    pub session_id: Option<SessionId>,
}

/// The source of the status: a daemon, an engine inside the dashboard, a demo or a replay.
/// `notResponding` and `none` mean that the daemon is silent or not running.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Engine {
    Daemon,
    Embedded,
    Demo,
    Replay,
    NotResponding,
    None,
}

/// A WebSocket message from the dashboard to a client.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ServerMessage {
    /// The first message on a socket. `device` is marked read-only if the whole dashboard is.
    /// `build` is a hash of the web app's files, so it changes when they do.
    Hello {
        device: Device,
        build: String,
    },
    /// A status update. `status` has only the sessions that have changed and the events that are
    /// new. `sessionIds` lists every current session, in order.
    Status {
        status: Box<Status>,
        session_ids: Vec<SessionId>,
    },
    /// A heartbeat. It is sent before the first status, when `engine` changes, and every 15
    /// seconds.
    Beat {
        engine: Engine,
        now: Timestamp,
        /// The state of playback, in a replay only. A replay sends a heartbeat with every status.
        playback: Option<Playback>,
    },
    /// Entries of the timeline that the client asked for. If `fresh`, they are the latest page and
    /// replace those sent before. Otherwise they follow those sent before.
    Timeline {
        target: Target,
        timeline: Timeline,
        fresh: bool,
    },
    /// The changed rows of the subscribed pane. `height` is the pane's current number of rows.
    Screen {
        session_id: SessionId,
        height: usize,
        rows: Vec<Row>,
        cursor: Option<Cursor>,
    },
    Keyboard {
        taken: bool,
    },
    Refused {
        about: Topic,
        error: ApiError,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
pub struct Playback {
    pub playing: bool,
    pub speed: u32,
    /// The current position in the trace, from 1 to `length`.
    pub position: usize,
    pub length: usize,
}

/// A change to a replay's playback. An omitted field keeps its value, except that a `position`
/// without `playing` also pauses.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Steering {
    pub playing: Option<bool>,
    /// The playback speed as a multiple of real time, from 1 to 600.
    pub speed: Option<u32>,
    pub position: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Row {
    pub at: usize,
    pub runs: Vec<Run>,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Topic {
    Message,
    Presence,
    Timeline,
    Screen,
    Keyboard,
}

/// A WebSocket message from a client to the dashboard.
#[derive(Deserialize, JsonSchema)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub enum ClientMessage {
    /// Reports whether a person is at the client. A client counts as `hidden` until it sends this.
    Presence {
        state: Presence,
    },
    /// Subscribes to the timeline of `target`, replacing any earlier one. Null unsubscribes.
    Timeline {
        target: Option<Target>,
    },
    /// Subscribes to a session's pane, in place of any earlier pane, and releases the keyboard.
    /// Null unsubscribes.
    Screen {
        session_id: Option<SessionId>,
    },
    /// Takes or releases the keyboard of the pane that the client is subscribed to.
    Keyboard {
        take: bool,
    },
    Keys {
        keys: Keys,
    },
    /// Controls a replay's playback, which every connected client shares.
    Replay(Steering),
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Presence {
    Visible,
    /// The page is visible, but has had no key press or touch for the time set in `away-after`.
    Untouched,
    Hidden,
}
