//! The recent sessions of one database, read again only when its files have changed.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use super::database::{self, Database, SessionRow};
use super::summary::Summary;
use crate::agents::ScanContext;
use crate::model::status::ProblemKind;
use crate::system::files::{self, Stamp};

const UPGRADE: &str =
    "upgrade agent-watchdog, or OpenCode if that is the older; check the file's permissions too";

pub struct Sessions {
    pub root: PathBuf,
    pub path: PathBuf,
    /// The sessions and their subagents, oldest first.
    pub tracked: Vec<Tracked>,
    /// The stamps of the database and its write-ahead log at the last read, and the ids wanted then.
    read: Option<([Option<Stamp>; 2], Vec<String>)>,
    fault: Option<String>,
}

pub struct Tracked {
    pub row: SessionRow,
    pub summary: Summary,
    /// Why the session's messages cannot be read. Its summary is then empty.
    pub fault: Option<String>,
}

impl Sessions {
    pub fn new(root: &Path, path: &Path) -> Self {
        Self {
            root: root.to_owned(),
            path: path.to_owned(),
            tracked: Vec::new(),
            read: None,
            fault: None,
        }
    }

    /// Reads what has changed. The `wanted` sessions are read whatever their age.
    pub fn refresh(&mut self, wanted: &[String], scan: &mut ScanContext<'_>) {
        let mut log = self.path.clone().into_os_string();
        log.push("-wal");
        let stamps = [&self.path, Path::new(&log)].map(|path| Stamp::of(path).ok());
        let basis = Some((stamps, wanted.to_vec()));
        // A commit shows in the log's stamp a moment before readers can see it, so a stamp that
        // is this fresh proves nothing yet.
        let is_settled =
            stamps.iter().flatten().all(|stamp| scan.now.distance(stamp.modified).as_secs() >= 1);
        if self.read != basis || scan.thorough {
            let fault = self.read_sessions(wanted, scan).err();
            self.read = basis.filter(|_| is_settled && fault.is_none());
            self.fault =
                fault.filter(|error| !files::is_absent(error)).map(|error| error.to_string());
        }
        if let Some(fault) = &self.fault {
            let name = files::name_of(&self.path);
            let message =
                format!("not all of OpenCode's sessions in {name} are shown, since {fault}");
            scan.problem(ProblemKind::Agent, message, UPGRADE);
        }
    }

    fn read_sessions(&mut self, wanted: &[String], scan: &ScanContext<'_>) -> io::Result<()> {
        let database = Database::open(&self.path)?;
        if database.is_empty() {
            self.tracked.clear();
            return Ok(());
        }
        let rows = match database.families(scan.now - scan.settings.stale_after.0, wanted) {
            Ok(rows) => rows,
            Err(error) => {
                // A busy database will be read at the next scan, but one of another version never.
                self.tracked.retain(|_| error.kind() != io::ErrorKind::Unsupported);
                return Err(error);
            }
        };
        let is_known = rows.iter().all(|row| row.is_known) && !database.has_later_sessions();
        let mut last: HashMap<String, Tracked> =
            self.tracked.drain(..).map(|tracked| (tracked.row.id.clone(), tracked)).collect();
        for row in rows.into_iter().filter(|row| row.is_known) {
            let known = last.remove(&row.id).filter(|known| known.fault.is_none());
            let is_current = known.as_ref().is_some_and(|known| known.row == row);
            let mut summary = known.map(|known| known.summary).unwrap_or_default();
            let mut fault = None;
            if !is_current && let Err(error) = summary.refresh(&database, &row, scan.settings) {
                (summary, fault) = (Summary::default(), Some(error.to_string()));
            }
            self.tracked.push(Tracked { row, summary, fault });
        }
        if is_known { Ok(()) } else { Err(database::unknown_version()) }
    }

    /// A session's subagents at every depth.
    pub fn descendants(&self, id: &str) -> Vec<&Tracked> {
        let mut found: Vec<&Tracked> = Vec::new();
        // A subagent is younger than its parent, so it comes later in the list.
        for tracked in &self.tracked {
            let Some(parent) = &tracked.row.parent else { continue };
            if parent == id || found.iter().any(|known| known.row.id == *parent) {
                found.push(tracked);
            }
        }
        found
    }
}
