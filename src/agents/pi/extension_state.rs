//! The state that our extension reports, in one file for each session that a process has opened.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::branch::ModelName;
use super::workers::roster;
use super::{INTEGRATE, Pi};
use crate::agents::Agent;
use crate::agents::shared::extension::states::{self, Report};
use crate::model::time::Timestamp;

pub type Sighting = states::Sighting<ExtensionState>;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExtensionState {
    pid: u32,
    pub socket: PathBuf,
    pub session_id: String,
    pub session_file: Option<PathBuf>,
    pub name: Option<String>,
    pub cwd: String,
    pub activity: Phase,
    pub since: Timestamp,
    pub updated_at: Timestamp,
    pub context_tokens: Option<u32>,
    pub context_window: Option<u32>,
    pub model: Option<ModelName>,
    pub effort: Option<String>,
    pub tools: Option<Vec<String>>,
    pub driven: Option<Driven>,
}

/// Marks a session whose latest prompts came from another extension, such as a loop or schedule.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Driven {
    /// The time of the last prompt before the other extension took over.
    pub person_at: Option<Timestamp>,
    /// The time of the prompt before the one at `person_at`.
    pub earlier_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    Idle,
    Running,
    Compacting,
    Dialog,
    Closed,
}

impl ExtensionState {
    pub fn is_compacting(&self) -> bool {
        self.activity == Phase::Compacting
    }
}

impl Report for ExtensionState {
    const AGENT: &dyn Agent = &Pi;
    const UNREADABLE: &str =
        "a Pi extension's state cannot be read, so that Pi is watched through its files";
    const FIX: &str = INTEGRATE;

    fn writer(&self) -> (u32, Timestamp) {
        (self.pid, self.updated_at)
    }

    fn socket(&self) -> Option<&Path> {
        (self.activity != Phase::Closed).then_some(&self.socket)
    }

    /// The extension from our first release also writes state for workers, which are not sessions.
    fn session_id(&self) -> Option<&str> {
        let is_worker = self.session_file.as_deref().is_some_and(roster::is_workers_file);
        (!is_worker).then_some(&self.session_id)
    }
}
