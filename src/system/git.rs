//! Runs git in a checkout that an agent has written to. Such a checkout can name programs in its own
//! configuration, so its hooks, filters and monitors are turned off, and no lock is taken.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::command::{Command, Failure};
use super::host::LocalHost;
use crate::model::changeset::Uncommitted;
use crate::model::time::Timestamp;

const PATIENCE: Duration = Duration::from_secs(30);
const SAFE_SETTINGS: [(&str, &str); 4] = [
    ("core.fsmonitor", "false"),
    ("core.hooksPath", "/dev/null"),
    ("protocol.allow", "never"),
    ("maintenance.auto", "false"),
];

pub struct Git {
    program: PathBuf,
    folder: PathBuf,
    settings: Vec<(String, &'static str)>,
}

impl Git {
    pub fn at(host: &LocalHost, folder: &Path) -> Result<Self, Failure> {
        let missing = || Failure::NotStarted("git is not installed".into());
        let mut git = Self {
            program: host.find_program("git").ok_or_else(missing)?,
            folder: folder.to_owned(),
            settings: SAFE_SETTINGS.map(|(key, value)| (key.to_owned(), value)).into(),
        };
        // git has no switch for all filters, so each one that is configured is emptied.
        for key in git.run(&["config", "--list", "--name-only", "-z"])?.split('\0') {
            if key.starts_with("filter.") {
                let value = if key.ends_with(".required") { "false" } else { "" };
                git.settings.push((key.to_owned(), value));
            }
        }
        Ok(git)
    }

    /// Runs later commands in another checkout of the same repository.
    #[must_use]
    pub fn moved_to(self, folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..self }
    }

    pub fn run(&self, words: &[&str]) -> Result<String, Failure> {
        let mut command = Command::new(&self.program)
            .args(["--no-optional-locks", "--literal-pathspecs", "-C"])
            .arg(&self.folder)
            .args(words)
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_ALLOW_PROTOCOL", "")
            .env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        for (nth, (key, value)) in self.settings.iter().enumerate() {
            command = command
                .env(&format!("GIT_CONFIG_KEY_{nth}"), key)
                .env(&format!("GIT_CONFIG_VALUE_{nth}"), value);
        }
        for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command = command.without_env(variable);
        }
        command.timeout(PATIENCE).run()
    }

    /// Lists the changed and the untracked files, with `more` flags or paths for `git status`.
    pub fn status(&self, more: &[&str]) -> Result<Vec<Uncommitted>, Failure> {
        // A submodule has a configuration of its own, whose filters are not turned off.
        let words =
            ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", "-uall"];
        let listing = self.run(&[&words, more].concat())?;
        let entry = |line: &str| {
            let (status, path) = (line.get(..2)?.to_owned(), line.get(3..)?.to_owned());
            Some(Uncommitted { path, status })
        };
        Ok(listing.split('\0').filter_map(entry).collect())
    }

    /// When the latest commit that touched this file was made, to the second.
    pub fn committed_at(&self, path: &str) -> Option<Timestamp> {
        let line = self.run(&["rev-list", "-1", "--timestamp", "HEAD", "--", path]).ok()?;
        line.split(' ').next()?.parse().ok().map(Timestamp::from_seconds)
    }
}
