//! Whether a daemon is live. Every front end gets its answer here.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::Client;
use super::socket::Connection;
use crate::agents;
use crate::engine::outputs::status_file;
use crate::model::caller::Caller;
use crate::model::request::{Query, Request};
use crate::model::status::{Health, ProblemKind, Status};
use crate::model::time::Timestamp;
use crate::system::lock::Lock;
use crate::system::state_dir::StateDir;
use crate::system::{files, process};

/// The tolerance for comparing a process's start time, which is coarse.
const SLACK: Duration = Duration::from_secs(5);

/// How long to wait for an engine's fresh status. Beyond this, scanning in this process is faster.
const GLANCE_PATIENCE: Duration = Duration::from_millis(500);

/// What is known about a daemon apart from its published status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Daemon {
    pub file: StatusFile,
    /// The process that wrote the status file is dead.
    pub killed: bool,
    pub has_socket: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum StatusFile {
    #[default]
    Missing,
    Unreadable(String),
    Read,
}

impl Daemon {
    pub fn read(status_file: &Path) -> (Self, Option<Status>) {
        let (file, status) = match status_file::read(status_file) {
            Ok(status) => (StatusFile::Read, Some(status)),
            Err(error) if files::is_absent(&error) => (StatusFile::Missing, None),
            Err(error) => (StatusFile::Unreadable(error.to_string()), None),
        };
        let mut daemon = Self { file, ..Self::default() };
        if let Some(status) = &status {
            daemon.check(status);
        }
        (daemon, status)
    }

    /// Returns the status and health of a daemon that has neither stopped nor died.
    pub fn present(status_file: &Path) -> Option<(Status, Health)> {
        let (daemon, status) = Self::read(status_file);
        let status = status?;
        let health = daemon.health(&status, Timestamp::now())?;
        (!matches!(health, Health::Stopped(_))).then_some((status, health))
    }

    /// Returns the state file of the daemon that writes this status file, unless it is a dry run.
    pub fn state_file_in_use(status_file: &Path) -> Option<PathBuf> {
        let settings = Self::present(status_file)?.0.config.settings;
        settings.state_file.filter(|file| !settings.dry_run && Lock::exists_for(file))
    }

    pub fn is_live(status_file: &Path) -> bool {
        Self::live_status(status_file).is_some()
    }

    fn live_status(status_file: &Path) -> Option<Status> {
        let (status, health) = Self::present(status_file)?;
        (health == Health::Running).then_some(status)
    }

    /// Returns `None` if the daemon died or its status file cannot be read.
    pub fn health(&self, status: &Status, now: Timestamp) -> Option<Health> {
        let health = status.health(now);
        let died = self.killed && !matches!(health, Health::Stopped(_));
        (self.file == StatusFile::Read && !died).then_some(health)
    }

    /// Updates `killed` and `has_socket`. Both are false for a status from another machine.
    pub(super) fn check(&mut self, status: &Status) {
        let state_file = status.config.settings.state_file.as_deref();
        // A process that began after the last heartbeat is not the daemon, but reuses its pid.
        let is_gone = |pid| {
            process::probe(pid).is_none_or(|process| process.started_at.since(status.at) >= SLACK)
        };
        self.killed =
            state_file.is_some_and(Lock::exists_for) && status.daemon_pid.is_some_and(is_gone);
        self.has_socket = state_file.is_some_and(|file| StateDir::of(file).socket().exists());
    }
}

impl Client {
    /// Returns a live engine's status, if it lists and rates sessions as these settings would.
    pub fn published_status(&self) -> Option<Status> {
        Daemon::live_status(&self.live.current.status_file)
            .filter(|status| status.config.settings.sees_as(self.settings()))
    }

    /// Asks a running engine for a fresh status. Returns `None` if it does not answer in time, or
    /// if a scan in this process might show something else.
    pub(super) fn fresh_engine_status(&self) -> Option<Arc<Status>> {
        let mut own_folders = agents::ALL.iter().filter_map(|it| it.info().root_here(self.host()));
        let has_own_folders = own_folders.any(|folder| folder.is_dir());
        if has_own_folders || !self.settings().excerpts {
            return None;
        }
        // Connect as an agent, which has the fewest rights, to save finding out who is calling.
        let mut connection =
            Connection::open(self.state_file(), &Caller::Agent, GLANCE_PATIENCE).ok()??;
        let request = Request::Query(Query::Status { fresh: true });
        let status: Arc<Status> =
            connection.call(&request, GLANCE_PATIENCE).ok()?.try_into().ok()?;
        // A problem may be the engine's alone, as when cmux refuses a daemon.
        let hides_rows =
            status.problems.iter().any(|problem| problem.kind != ProblemKind::Notifications);
        (!hides_rows && status.config.settings == self.settings().without_secrets())
            .then_some(status)
    }

    /// Asks a live engine for its status, or reads its status file if it cannot be asked.
    pub fn engine_status(&self) -> Option<Arc<Status>> {
        let asked = self.query(Query::Status { fresh: false });
        asked.ok().or_else(|| Daemon::live_status(&self.live.current.status_file).map(Arc::new))
    }
}
