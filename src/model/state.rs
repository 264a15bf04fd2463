//! What an engine remembers across restarts, so that nothing is said or sent twice.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::chain::Chain;
use super::event::EventKind;
use super::ids::{MessageId, SessionId, SubagentId};
use super::observed::{Place, ProcessId};
use super::open_session::OpenSession;
use super::quota::AccountQuota;
use super::session::{Lifecycle, OverLimit, Transition};
use super::setback::Recovery;
use super::settings::Delivery;
use super::status::{MessageKind, Nudge, PolicyState};
use super::time::Timestamp;

pub const STATE_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedState {
    pub version: u32,
    #[serde(default)]
    pub sessions: BTreeMap<SessionId, Memory>,
    /// The places that show our pill, for the next engine to clear if this one is killed.
    #[serde(default)]
    pub pills: BTreeSet<Place>,
    /// Each policy's memory, by its name.
    #[serde(default)]
    pub policies: BTreeMap<String, PolicyMemory>,
    /// When `daily-cost-limit` was last reached, and its value at that time.
    #[serde(default)]
    pub daily_limit_reached: Option<(Timestamp, f64)>,
    /// Today's cost when the user was last told that it is past `daily-cost-limit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub daily_told_usd: Option<f64>,
    /// Since when `daily-cost-limit` could not be checked, and whether the user has been told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub daily_limit_unchecked: Option<(Timestamp, bool)>,
    /// The warnings that have already been raised as events, by their execution's run.
    #[serde(default)]
    pub warned: BTreeMap<i64, BTreeSet<(EventKind, String)>>,
    /// For each host, the time on its own clock up to which its events have been reported.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub heard: BTreeMap<String, Timestamp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accounts: Vec<AccountMemory>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub open: BTreeMap<SessionId, OpenSession>,
}

impl SavedState {
    pub fn memory(&mut self, session_id: &SessionId, now: Timestamp) -> &mut Memory {
        self.sessions
            .entry(session_id.to_owned())
            .or_insert_with(|| Memory { seen_at: now, ..Memory::default() })
    }

    pub fn outbox(&self, session_id: &SessionId) -> Option<&Outbox> {
        self.sessions.get(session_id).map(|memory| &memory.outbox)
    }
}

impl Sent {
    /// Whether a person wrote the text, as opposed to a request that we word for them.
    pub fn is_persons_own(&self) -> bool {
        self.cause == Cause::Person && self.kind == MessageKind::Message && !self.by_agent
    }

    /// Whether an agent wrote the text. Such a message overrides no request to stop or hand off.
    pub fn is_agents_own(&self) -> bool {
        self.by_agent && !self.kind.asks_to_wait()
    }
}

impl Outbox {
    /// Lists the remembered sends, oldest first.
    pub fn sends(&self) -> impl DoubleEndedIterator<Item = &Sent> {
        self.earlier.iter().chain(&self.sent)
    }

    pub fn send(&self, id: &MessageId) -> Option<&Sent> {
        self.sends().rfind(|sent| sent.message_id.as_ref() == Some(id))
    }

    pub fn is_sending(&self, id: &MessageId) -> bool {
        self.sending.as_ref().is_some_and(|sending| sending.message_id.as_ref() == Some(id))
    }

    pub fn find(&self, id: &MessageId) -> Option<&Queued> {
        self.queued.iter().find(|queued| queued.id == *id)
    }

    pub fn has_queued(&self, cause: &Cause) -> bool {
        self.queued.iter().any(|queued| queued.cause == *cause)
    }

    /// Records that this cause's message was sent or rejected. A stop covers both limit causes.
    pub fn handle(&mut self, cause: &Cause, kind: MessageKind) {
        self.handled.insert(cause.clone());
        if cause.is_limit() && kind == MessageKind::Stop {
            self.handled.extend([Cause::Limit, Cause::LimitFallback]);
        }
    }

    /// Forgets the overrun and its stops, when a limit is newly reached or is no longer reached.
    pub fn rearm_limit(&mut self) {
        self.overrun = None;
        self.allow_another_stop();
    }

    pub fn allow_another_stop(&mut self) {
        self.handled.retain(|cause| !cause.is_limit());
    }
}

impl Default for SavedState {
    fn default() -> Self {
        Self {
            version: STATE_VERSION,
            sessions: BTreeMap::new(),
            pills: BTreeSet::new(),
            policies: BTreeMap::new(),
            daily_limit_reached: None,
            daily_told_usd: None,
            daily_limit_unchecked: None,
            warned: BTreeMap::new(),
            heard: BTreeMap::new(),
            accounts: Vec::new(),
            open: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Memory {
    pub seen_at: Timestamp,
    /// Alerts that have fired and not re-armed.
    pub fired: BTreeSet<EventKind>,
    /// For each alert, the time that identifies what it last fired for, such as a compaction or a
    /// cache's expiry. It keeps the alert from firing twice for the same thing.
    pub occasions: BTreeMap<EventKind, Timestamp>,
    /// When the user was last alerted that the session waits. `reminders` counts the repeats.
    pub called_at: Option<Timestamp>,
    pub reminders: u32,
    /// What `cost-limit` was when it was reached.
    pub limit_reached: Option<f64>,
    /// The user has been told that the session's cost is too uncertain to enforce a limit.
    pub told_of_unknown_cost: bool,
    /// The user has been told that the session's quota is not known, so `quota-limit` cannot hold.
    pub told_of_unknown_quota: bool,
    /// In the first session of a tree of resumes, the highest cost seen for each of the others.
    pub successors_usd: BTreeMap<SessionId, f64>,
    /// The session's totals when they were last seen. They are kept only while a limit is set.
    pub counted: Tally,
    /// The part of its earlier totals that its files no longer show.
    pub vanished: Tally,
    /// The process that has the session open, or that last had it open.
    pub process: Option<ProcessId>,
    /// That process showed another session when this one was last seen open.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_in_background: bool,
    pub cleared: Option<Cleared>,
    /// The session that the process switched to from this one, as after `/clear`.
    pub continued_as: Option<SessionId>,
    /// A hash of each other session and file for which a conflict has been reported.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub conflicts: BTreeSet<u64>,
    pub handoff_path: Option<String>,
    pub lifecycle: Option<(Lifecycle, Timestamp)>,
    pub transitions: Vec<Transition>,
    #[serde(rename = "mail")]
    pub outbox: Outbox,
}

/// An account's newest quota, and what the user has been told of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AccountMemory {
    pub quota: AccountQuota,
    /// The windows that have raised their warning, by their length in minutes.
    pub warned: BTreeSet<Option<u64>>,
    /// When the usage limit that has stopped a session resets.
    pub blocked_until: Option<Timestamp>,
    /// Since when the account has been at `quota-limit`.
    pub reserved_since: Option<Timestamp>,
}

/// A cost, with the tokens that tell lost spend from a change of prices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Tally {
    pub output_tokens: u64,
    pub usd: f64,
    pub subagents: BTreeSet<SubagentId>,
}

/// What a session's process had spent before it switched to this session, as with `/clear`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cleared {
    pub chain: Chain,
    /// When the process's previous session was last active.
    pub at: Option<Timestamp>,
    /// An agent's command is known to have caused the switch.
    pub by_agent: bool,
}

/// A period during which a session is at or over a limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Overrun {
    /// A turn that a person begins after this time is not stopped.
    pub since: Timestamp,
    /// The start of the turn that the next three fields describe.
    pub turn: Option<Timestamp>,
    /// The session has been seen at rest since that turn began.
    pub has_rested: bool,
    /// When the last stop or interrupt was sent. It is cleared when another is due.
    pub stop_sent_at: Option<Timestamp>,
    /// The user has been told that this turn is theirs, or that it could not be stopped.
    pub told: bool,
    /// A stop or an interrupt has been sent since a person last began a turn.
    pub was_stopped: bool,
    /// The session's cost at the overrun's start, the last overspend alert or the user's last turn.
    /// Spending the limit again from here raises another alert.
    pub known_usd: f64,
    pub shown: Option<OverLimit>,
    pub last_activity_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Outbox {
    #[serde(rename = "owed")]
    pub queued: Vec<Queued>,
    /// The causes whose message was sent or rejected. Each queues no other until it is re-armed.
    #[serde(rename = "settled")]
    pub handled: BTreeSet<Cause>,
    /// The send in progress, saved before it starts. An engine that finds one at start-up assumes
    /// that it was sent.
    pub sending: Option<Sent>,
    pub sent: Option<Sent>,
    /// The few sends before `sent`, oldest first. Each has its own receipt.
    pub earlier: Vec<Sent>,
    /// When a person's own message last showed up, which counts as their turn.
    pub person_at: Option<Timestamp>,
    /// The latest unmarked prompts that agents sent. In the transcript they look like a person's.
    pub agent_messages: Vec<AgentMessage>,
    /// The slash commands that were typed into the session for agents, and that no prompt has
    /// followed yet, oldest first.
    pub agent_commands: Vec<AgentCommand>,
    pub request: Option<HandoffRequest>,
    /// The session has been seen within its limits, so it was not already over one when it began.
    pub was_within_limit: bool,
    pub overrun: Option<Overrun>,
    /// When the command for a successor was typed. It is cleared once the outcome is known.
    pub resuming_since: Option<Timestamp>,
    pub recovery: Option<Recovery>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentMessage {
    pub arrived_at: Timestamp,
    /// When a person had last prompted the session before the agent did.
    pub human_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentCommand {
    pub typed_at: Timestamp,
    /// When a person had last prompted the session before the agent did.
    pub human_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    Critical,
    Cache,
    Reminder,
    Person,
    Policy(String),
    Limit,
    /// The session is at a limit and at rest, but this subagent is still working.
    SubagentLimit(SubagentId),
    /// At a limit, a stop message is needed because the interrupt is blocked, or because subagents
    /// are running that only the session can stop.
    #[serde(rename = "backgroundLimit")]
    LimitFallback,
    Resume,
    /// The session is an automatic successor that has not been told of the handoff yet.
    Opening,
    /// The agent has given up on its turn, after a usage limit or an outage.
    Retry,
}

impl Cause {
    pub fn is_limit(&self) -> bool {
        matches!(self, Self::Limit | Self::SubagentLimit(_) | Self::LimitFallback)
    }

    pub fn subagent(&self) -> Option<&SubagentId> {
        if let Self::SubagentLimit(id) = self { Some(id) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Queued {
    pub id: MessageId,
    pub cause: Cause,
    pub kind: MessageKind,
    pub since: Timestamp,
    /// The text, once it is fixed, as by a confirmation. Until then the template is filled afresh.
    pub text: Option<String>,
    pub consent: Consent,
    pub waiting_for: Blocker,
    /// The blockers that have already been reported as events.
    pub told: Vec<Blocker>,
    /// The caller passed `--message-agents` for this message.
    pub allowed_by_flag: bool,
    pub delivery: Option<Delivery>,
    /// `text` is a person's own prompt, to be sent unmarked and unchanged.
    #[serde(default)]
    pub verbatim: bool,
    #[serde(default)]
    pub by_agent: bool,
}

/// What a message waits for. The stored names are fixed; the words on screen are `Display`'s.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Blocker {
    #[serde(rename = "its checks")]
    Checks,
    #[serde(rename = "your confirmation")]
    Confirmation,
    #[serde(rename = "the turn to end")]
    TurnEnd,
    #[serde(rename = "deferred until the next genuine user turn (wake-loop guard)")]
    WakeLoopGuard,
    #[serde(rename = "its context window is a guess; set model-window to confirm it")]
    GuessedWindow,
    #[serde(rename = "an engine to check it again")]
    Engine,
    Receipt,
    EarlierMessage,
    Keyboard,
    CostLimit,
    DailyLimit,
    UnknownCost,
    MaxResumes,
    NoPane,
    Filtered,
    Budget,
    MoreTools,
    QuotaLimit,
    UnknownQuota,
    UsageLimit,
    Outage,
    /// A check has failed, with this finding.
    #[serde(untagged)]
    Gate(String),
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Checks => "its checks",
            Self::Confirmation => "your confirmation",
            Self::TurnEnd => "the turn to end",
            Self::WakeLoopGuard => "its last message was ours; type a prompt into this agent first",
            Self::GuessedWindow => "its context window is a guess; set model-window to confirm it",
            Self::Engine => "an engine to check it again",
            Self::Receipt => {
                "the last message to show up in its transcript, for 20 seconds at most"
            }
            Self::EarlierMessage => "the message before it",
            Self::Keyboard => "a pause in the typing at its terminal",
            Self::Budget => "its execution has used up a budget",
            Self::CostLimit => "it has reached cost-limit",
            Self::DailyLimit => "today's sessions have reached daily-cost-limit",
            Self::UnknownCost => {
                "its cost is not known, so a limit cannot be kept; see model-price"
            }
            Self::QuotaLimit => "its account has reached quota-limit",
            Self::UnknownQuota => {
                "its quota is not known, so quota-limit cannot be kept; see `agent-watchdog doctor`"
            }
            Self::UsageLimit => "its usage limit to reset",
            Self::Outage => "the end of the pause after its failed turn",
            Self::MaxResumes => "it has been resumed max-resumes times in a row",
            Self::NoPane => {
                "it is in no pane that can be controlled, so nothing can be typed to it"
            }
            Self::MoreTools => "the new session has tools that the old one lacked",
            Self::Filtered => "the session setting would hide its successor",
            Self::Gate(finding) => finding,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Consent {
    NotAsked,
    Asked,
    Given,
}

/// A sent message, with the session's state just before it. Later changes are detected by comparing
/// with that state, and not by the clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    pub at: Timestamp,
    pub kind: MessageKind,
    pub cause: Cause,
    #[serde(rename = "owedId")]
    pub message_id: Option<MessageId>,
    pub via: String,
    pub human_at: Option<Timestamp>,
    /// Only a line that appears after this time can be the message's receipt.
    pub marked_at: Option<Timestamp>,
    pub handoff_then: Option<Timestamp>,
    pub receipt: Receipt,
    /// The text to look for, or a verbatim prompt's fingerprint. The first release stored none.
    #[serde(default)]
    pub text: Option<String>,
    /// The message was typed, so a person's keystrokes may have mixed with it.
    #[serde(default)]
    pub typed: bool,
    /// When the message showed up in the transcript.
    #[serde(default)]
    pub arrived_at: Option<Timestamp>,
    #[serde(default)]
    pub by_agent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Receipt {
    Awaited,
    Seen,
    /// The message arrived with other text joined to it.
    Altered,
    /// The message did not arrive, and the user has been told.
    Missing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HandoffRequest {
    pub cause: Cause,
    /// When the request, or its latest reminder, was sent.
    pub last_at: Timestamp,
    pub reminders: u32,
    pub human_at: Option<Timestamp>,
    pub handoff_then: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PolicyMemory {
    pub state: PolicyState,
    /// How many nudges were sent since the last progress.
    pub nudges: u32,
    pub nudged_at: Option<Timestamp>,
    /// The level of the nudge that was last queued.
    pub proposed: Option<Nudge>,
    /// The id of the message that was last counted as a nudge.
    pub counted: Option<MessageId>,
    /// The id of the last nudge that was taken off the count, because the provider refused it.
    pub refunded: Option<MessageId>,
    pub baseline: Option<Baseline>,
    /// The user has been told that the policy no longer has a session that owns it.
    pub orphaned: bool,
}

/// How things stood at a policy's last nudge, or when it first saw its owner.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Baseline {
    pub session_id: SessionId,
    pub worked_at: Option<Timestamp>,
    pub human_at: Option<Timestamp>,
    pub compacted_at: Option<Timestamp>,
    pub parked_at: Option<Timestamp>,
    pub workstream: u64,
    pub waiting: Vec<String>,
}
