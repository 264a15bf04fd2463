//! What an engine remembers across restarts, so that nothing is said or sent twice.

mod blocker;
mod count;
mod outbox;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::chain::Chain;
use super::event::EventKind;
use super::ids::{MessageId, SessionId, Target};
use super::observed::{Place, ProcessId};
use super::open_session::OpenSession;
use super::quota::AccountQuota;
use super::session::{Lifecycle, Transition};
use super::status::{Nudge, PolicyState};
use super::time::Timestamp;
pub use blocker::Blocker;
pub use count::{Count, Tally};
pub use outbox::{
    AgentCommand, AgentMessage, CarriedOver, Cause, Consent, HandoffRequest, Outbox, Overrun,
    Queued, Receipt, Sent,
};

pub const STATE_VERSION: u32 = 1;

/// What each agent has spent that works on an execution, or has done so and is still listed.
pub type Readings = Vec<(Target, Count)>;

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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readings: Readings,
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
            readings: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Memory {
    pub seen_at: Timestamp,
    /// Alerts that have fired and not re-armed.
    #[serde(skip_serializing_if = "is_default")]
    pub fired: BTreeSet<EventKind>,
    /// For each alert, the time that identifies what it last fired for, such as a compaction or a
    /// cache's expiry. It keeps the alert from firing twice for the same thing.
    #[serde(skip_serializing_if = "is_default")]
    pub occasions: BTreeMap<EventKind, Timestamp>,
    /// When the user was last alerted that the session waits. `reminders` counts the repeats.
    #[serde(skip_serializing_if = "is_default")]
    pub called_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub reminders: u32,
    /// What `cost-limit` was when it was reached.
    #[serde(skip_serializing_if = "is_default")]
    pub limit_reached: Option<f64>,
    /// The user has been told that the session's cost is too uncertain to enforce a limit.
    #[serde(skip_serializing_if = "is_default")]
    pub told_of_unknown_cost: bool,
    /// The user has been told that the session's quota is not known, so `quota-limit` cannot hold.
    #[serde(skip_serializing_if = "is_default")]
    pub told_of_unknown_quota: bool,
    /// In the first session of a tree of resumes, the highest cost seen for each of the others.
    #[serde(skip_serializing_if = "is_default")]
    pub successors_usd: BTreeMap<SessionId, f64>,
    /// The session's own spend. It is kept only while a limit is set.
    #[serde(flatten)]
    pub count: Count,
    /// An execution that the session worked on had used up a budget when it was last listed.
    #[serde(skip_serializing_if = "is_default")]
    pub budget_spent: bool,
    /// The process that has the session open, or that last had it open.
    #[serde(skip_serializing_if = "is_default")]
    pub process: Option<ProcessId>,
    /// That process showed another session when this one was last seen open.
    #[serde(skip_serializing_if = "is_default")]
    pub is_in_background: bool,
    /// The sessions before this one, for its process's next session to take over.
    #[serde(skip_serializing_if = "is_default")]
    pub chain: Chain,
    #[serde(skip_serializing_if = "is_default")]
    pub cleared: Option<Cleared>,
    /// The session that the process switched to from this one, as after `/clear`.
    #[serde(skip_serializing_if = "is_default")]
    pub continued_as: Option<SessionId>,
    /// A hash of each other session and file for which a conflict has been reported.
    #[serde(skip_serializing_if = "is_default")]
    pub conflicts: BTreeSet<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub handoff_path: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub lifecycle: Option<(Lifecycle, Timestamp)>,
    #[serde(skip_serializing_if = "is_default")]
    pub transitions: Vec<Transition>,
    #[serde(rename = "mail", skip_serializing_if = "is_default")]
    pub outbox: Outbox,
}

impl Memory {
    /// The session's own cost when it was last listed while a limit was set.
    pub fn spent_usd(&self) -> f64 {
        self.count.total().cost_usd
    }
}

/// Most remembered sessions keep only their cost, so empty fields would be most of the file.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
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
    /// When the latest turn of any of its owners began.
    pub began_at: Option<Timestamp>,
    pub parked_at: Option<Timestamp>,
    pub workstream: u64,
    pub waiting: Vec<String>,
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// Lists the values in `json` that are not empty, each with its JSON pointer.
    fn leaves(json: &Value, at: &str) -> Vec<(String, Value)> {
        match json {
            Value::Object(fields) => {
                fields.iter().flat_map(|(key, it)| leaves(it, &format!("{at}/{key}"))).collect()
            }
            Value::Array(items) => {
                (0..).zip(items).flat_map(|(nth, it)| leaves(it, &format!("{at}/{nth}"))).collect()
            }
            _ if json.is_null() || *json == false || json.as_f64() == Some(0.0) => Vec::new(),
            _ => vec![(at.to_owned(), json.clone())],
        }
    }

    #[test]
    fn every_value_that_a_release_has_saved_is_saved_again() {
        let releases = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
        for release in std::fs::read_dir(releases).unwrap() {
            let path = release.unwrap().path().join("state/state.json");
            let old: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
            let new = serde_json::to_value(SavedState::deserialize(&old).unwrap()).unwrap();
            for (at, value) in leaves(&old, "") {
                assert_eq!(new.pointer(&at), Some(&value), "{at}");
            }
        }
    }
}
