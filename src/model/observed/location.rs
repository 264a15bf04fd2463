//! Where a session runs: its process, its pane, and what the terminal knows of them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::session::{Lifecycle, TerminalKind};
use crate::model::time::Timestamp;

/// A pid with its start time, which stays unique even if the pid is reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// The start time in the kernel's own unit, which a change of the clock does not affect.
    pub start: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Process {
    pub id: ProcessId,
    pub started_at: Timestamp,
    /// The device number of its controlling terminal.
    pub tty: Option<u64>,
    pub foreground: bool,
    pub suspended: bool,
}

/// A pane of one of the terminals. cmux calls its panes surfaces.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub terminal: TerminalKind,
    /// The socket of the terminal's server, where it can have several.
    pub server: Option<PathBuf>,
    pub surface: String,
    pub workspace: Option<String>,
}

impl Place {
    /// Makes a cmux place. The ids are put in upper case, as cmux reports one id in either case.
    pub fn in_cmux(surface: &str, workspace: Option<&str>) -> Self {
        Self {
            terminal: TerminalKind::Cmux,
            server: None,
            surface: surface.to_uppercase(),
            workspace: workspace.map(str::to_uppercase),
        }
    }

    /// Returns a name such as `tmux pane %3`.
    pub fn label(&self) -> String {
        let noun = if self.terminal == TerminalKind::Cmux { "surface" } else { "pane" };
        format!("{} {noun} {}", self.terminal, self.surface)
    }
}

/// A place as its terminal lists it right now.
#[derive(Clone, Debug, PartialEq)]
pub struct Pane {
    pub place: Place,
    pub tty: Option<u64>,
    pub title: Option<String>,
    /// Why keys would not reach the pane's program, or would reach other programs too.
    pub obstacle: Option<&'static str>,
    /// The text of our status pill, if the terminal can report it.
    pub pill: Option<String>,
}

/// What a terminal's hooks last recorded of a session.
#[derive(Clone, Debug, PartialEq)]
pub struct HookRecord {
    pub session_id: String,
    pub place: Place,
    pub cwd: Option<String>,
    pub transcript: Option<PathBuf>,
    pub pid: Option<u32>,
    pub pid_started_at: Option<Timestamp>,
    pub updated_at: Timestamp,
    pub lifecycle: Lifecycle,
    /// The heading and text of the last notice, which say what a `needsInput` is about.
    pub notice: (String, String),
    /// Another session has taken over this session's surface.
    pub displaced: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notification {
    pub title: String,
    pub body: String,
    pub urgent: bool,
    /// The agent is working, so cmux would erase the surface's notification at the next tool call.
    pub fleeting: bool,
    pub place: Option<Place>,
}
