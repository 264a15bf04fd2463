//! The engine's own record of a session that is open, or that ended without being quit. An orderly
//! shutdown leaves the same traces in an agent's files as a quit, so only this can tell them apart.

use serde::{Deserialize, Serialize};

use super::ids::SessionId;
use super::observed::ProcessId;
use super::session::Provider;
use super::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OpenSession {
    pub provider: Provider,
    /// The name that a person gave the session.
    pub name: Option<String>,
    /// The agent's own folder, such as `~/.claude`.
    pub root: Option<std::path::PathBuf>,
    pub process: ProcessId,
    /// The program that made the session's pane: a tmux server, or a terminal's app.
    pub terminal: Option<ProcessId>,
    /// When the machine booted. Process ids start again with each boot.
    pub booted_at: Timestamp,
    pub started_with: StartedWith,
    pub is_mid_turn: bool,
    /// When an engine first saw that the process was gone.
    pub ended_at: Option<Timestamp>,
    /// The session ended with its terminal, with the machine or with other sessions.
    pub is_lost: bool,
    /// A TUI has already offered to restore it.
    pub was_offered: bool,
}

/// How a session's process was started, without anything that may be a secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StartedWith {
    /// The flags that can be passed on, as the words of a command line.
    pub flags: Vec<String>,
    /// The names of the variables that chose its account or server. Their values are not kept.
    pub variables: Vec<String>,
    pub tools: Option<Vec<String>>,
    /// Describes each option that is not kept, and that may have restricted the session.
    pub lost: Vec<String>,
}

/// A session that `restore` offers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restorable {
    pub session_id: SessionId,
    pub provider: Provider,
    pub name: String,
    pub title: Option<String>,
    pub cwd: Option<String>,
    pub last_activity_at: Option<Timestamp>,
    /// It was in the middle of a turn, which will not go on without a prompt.
    pub mid_turn: bool,
    /// The command that reopens it, or `None` if it cannot be reopened.
    pub command: Option<String>,
    /// What is not carried over, or why it cannot be reopened.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub was_offered: bool,
}
