//! What a finder is given for one scan, and what it reports besides sessions.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use crate::agents::shared::pricing::meter::{self, Metered};
use crate::model::observed::{Facts, Pane};
use crate::model::settings::Settings;
use crate::model::status::{Problem, ProblemKind};
use crate::model::time::Timestamp;
use crate::model::tokens::{Checkpoint, CountedCharges};
use crate::system::follow::{Budget, Follower};
use crate::system::host::LocalHost;
use crate::system::probe::Waker;
use crate::system::process::ProcessList;

pub struct ScanContext<'a> {
    pub host: &'a LocalHost,
    pub settings: &'a Settings,
    pub now: Timestamp,
    /// Whether to check every file, and not only those that are likely to have changed.
    pub thorough: bool,
    /// Only some sessions are read, so nothing may be forgotten about the others.
    pub is_partial: bool,
    /// Whether to report token totals and cost.
    pub totals: bool,
    /// If set, totals come from the meter's checkpoints, and not from a full read of each file.
    pub metering: Option<Metering<'a>>,
    /// Whether to read the agents' settings files in the user's project folders.
    pub projects: bool,
    pub budget: Budget,
    /// If set, slow lookups run in the background, and wake the engine when they finish.
    pub waker: Option<&'a Waker>,
    pub panes: &'a [Pane],
    /// Transcripts to list although they are older than `stale-after`.
    pub old_files: &'a [PathBuf],
    pub processes: ProcessList,
    pub report: ScanReport,
}

pub struct Metering<'a> {
    pub stored: &'a dyn Fn(&Path) -> Option<Checkpoint>,
    /// The charges that have been counted already, by session id.
    pub paid: HashMap<String, CountedCharges>,
}

#[derive(Default)]
pub struct ScanReport {
    pub problems: BTreeSet<Problem>,
    /// Files that were passed over, each with the reason.
    pub skipped: BTreeSet<String>,
    /// The folders to watch for file events.
    pub folders: BTreeSet<PathBuf>,
    /// A session's state is being read from its pane's title, so the panes must be listed again.
    pub wants_panes: bool,
    /// The first result of a background lookup is due in a moment.
    pub awaits_answer: bool,
}

impl ScanReport {
    /// Adds what a partial scan has found.
    pub fn add(&mut self, partial: Self) {
        self.problems.extend(partial.problems);
        self.folders.extend(partial.folders);
        self.wants_panes |= partial.wants_panes;
        self.awaits_answer |= partial.awaits_answer;
    }
}

impl ScanContext<'_> {
    pub fn problem(&mut self, kind: ProblemKind, message: impl AsRef<str>, fix: &str) {
        self.report.problems.insert(Problem::new(kind, message, fix));
    }

    /// Reads a transcript's new lines and reports any fault. Returns whether it may have changed.
    pub(in crate::agents) fn follow<F: Metered>(
        &mut self,
        follower: &mut Follower<F>,
        id: &str,
        context: F::Context<'_>,
    ) -> bool {
        let wanted = &self.settings.session;
        let excluded = !wanted.is_empty()
            && !wanted.iter().any(|part| id.to_lowercase().contains(&part.to_lowercase()));
        let mut tail_only = Budget::slice(0);
        let changed =
            follower.refresh(if excluded { &mut tail_only } else { &mut self.budget }, context);
        if changed
            && !excluded
            && let Some(Metering { stored, paid }) = &mut self.metering
        {
            let (path, paid) = (&follower.path, paid.entry(id.to_owned()).or_default());
            if let Ok(read) = meter::read::<F>(path, stored(path), context, paid) {
                follower.settle(read.bookmark, |summary| summary.adopt(read.meter, read.totals));
            }
        }
        if let Some(fault) = follower.fault() {
            let fix = "check the file's content and permissions; other sessions are not affected";
            // The message uses the id, since the status document holds no transcript paths.
            self.problem(ProblemKind::Transcript, format!("the transcript of {id} {fault}"), fix);
        }
        changed
    }

    /// If a background lookup is `awaited`, marks the session not ready, so no rule acts on it.
    pub fn hold_if(&mut self, awaited: bool, facts: &mut Facts) {
        facts.ready &= !awaited;
        self.report.awaits_answer |= awaited;
    }

    pub(in crate::agents) fn watch_folder_of(&mut self, file: &Path) {
        self.report.folders.extend(file.parent().map(Path::to_owned));
    }

    pub(in crate::agents) fn is_stale(&self, touched_at: Timestamp) -> bool {
        self.now.since(touched_at) > self.settings.stale_after.0
    }
}
