//! Whether a TUI is open, told by file locks. Unlike a connection, a lock is already there when an
//! engine starts, so a restart cannot slip a message past someone who is watching.

use std::path::{Path, PathBuf};

use crate::model::status::{Problem, ProblemKind};
use crate::rules::Presence;

use crate::system::lock::Lock;

#[derive(Clone, Copy)]
pub enum Sign {
    Attached,
    /// The yes in advance.
    Away,
    /// In place of `Attached`, after `away-after` without a key.
    Untouched,
}

impl Sign {
    fn path(self, state_file: &Path) -> PathBuf {
        state_file.with_added_extension(match self {
            Self::Attached => "attached",
            Self::Away => "away",
            Self::Untouched => "untouched",
        })
    }

    /// It shows until the lock is dropped.
    pub fn show(self, state_file: &Path) -> std::io::Result<Lock> {
        Lock::share(&self.path(state_file))
    }
}

/// Where it cannot tell, someone counts as attached, and nobody as away.
pub fn read(state_file: &Path) -> (Presence, Option<Problem>) {
    let path = Sign::Attached.path(state_file);
    let attached = Lock::is_shared(&path);
    let problem = attached.as_ref().err().map(|error| {
        Problem::new(
            ProblemKind::State,
            format!(
                "{} cannot be locked ({error}), so messages are held as if a TUI were open",
                path.display()
            ),
            "delete it",
        )
    });
    let attached = attached.unwrap_or(true);
    let away = attached && Lock::is_shared(&Sign::Away.path(state_file)).unwrap_or(false);
    let untouched =
        !attached && Lock::is_shared(&Sign::Untouched.path(state_file)).unwrap_or(false);
    (Presence { attached, away, untouched }, problem)
}
