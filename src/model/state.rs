//! What an engine remembers across restarts, so that nothing is said or sent twice.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::event::EventKind;
use super::observed::Place;
use super::session::{Lifecycle, Transition};
use super::time::Timestamp;

pub const STATE_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedState {
    pub version: u32,
    /// By session id.
    #[serde(default)]
    pub sessions: BTreeMap<String, Memory>,
    /// Pills that are on show, for the next engine to clear if this one is killed.
    #[serde(default)]
    pub pills: BTreeSet<Place>,
}

impl Default for SavedState {
    fn default() -> Self {
        Self { version: STATE_VERSION, sessions: BTreeMap::new(), pills: BTreeSet::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Memory {
    pub seen_at: Timestamp,
    /// Alerts that have fired and not re-armed.
    pub fired: BTreeSet<EventKind>,
    /// For alerts that fire once an occasion: when the last occasion began.
    pub occasions: BTreeMap<EventKind, Timestamp>,
    pub handoff_path: Option<String>,
    pub lifecycle: Option<(Lifecycle, Timestamp)>,
    pub transitions: Vec<Transition>,
}
