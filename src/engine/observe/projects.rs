//! What a session's folder holds: its checkout and, by `stat` alone, its handoff file.

use std::path::{Path, PathBuf};

use crate::agents::ScanReport;
use crate::model::observed::Observed;
use crate::model::session::{Handoff, HandoffLocation};
use crate::model::status::{Problem, ProblemKind};
use crate::system::checkout::Checkout;
use crate::system::files::Stamp;
use crate::system::lookups::{Lookups, Progress};
use crate::system::probe::Waker;

pub struct Projects(Lookups<HandoffSearch, (Option<Checkout>, Option<Handoff>)>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct HandoffSearch {
    name: String,
    cwd: Option<String>,
    scratchpad: Option<PathBuf>,
}

impl Projects {
    pub fn new() -> Self {
        Self(Lookups::new(|search, _| {
            let checkout = search.cwd.as_ref().and_then(|cwd| Checkout::around(Path::new(cwd)));
            let handoff =
                search.newest_handoff(checkout.as_ref().map(|checkout| checkout.top.as_path()));
            (checkout, handoff)
        }))
    }

    pub fn find(
        &self,
        sessions: &mut [Observed],
        waker: Option<&Waker>,
        report: &mut ScanReport,
        is_partial: bool,
    ) {
        for Observed { session, facts } in sessions {
            let search = HandoffSearch {
                name: session.handoff_file_name(),
                cwd: session.cwd.clone(),
                scratchpad: facts.scratchpad.clone(),
            };
            let answer = self.0.get(&search, session.last_activity_at, waker);
            let (checkout, handoff) = answer.value.as_deref().cloned().unwrap_or_default();
            session.repo =
                checkout.as_ref().map(|checkout| checkout.repo.to_string_lossy().into_owned());
            session.branch = checkout.and_then(|checkout| checkout.branch);
            session.handoff = handoff.map(|handoff| Handoff {
                prompted_since: facts.turns.prompted_at() > Some(handoff.written_at),
                ..handoff
            });
            facts.handoff_unsure = answer.progress != Progress::Current;
            facts.ready &= answer.progress != Progress::Awaited;
            report.awaits_answer |= answer.progress == Progress::Awaited;
            if answer.progress == Progress::Hung {
                report.problems.insert(Problem::new(
                    ProblemKind::Folder,
                    format!("{} does not answer, so its handoffs and project settings are not seen", search.cwd.unwrap_or_default()),
                    "reconnect its disk or, on macOS, allow agent-watchdog under Privacy & Security > Files & Folders",
                ));
            }
        }
        self.0.end_scan(waker, is_partial);
    }
}

impl HandoffSearch {
    /// Returns the newest handoff file in the session's folder, its git root or its scratchpad.
    fn newest_handoff(&self, git_root: Option<&Path>) -> Option<Handoff> {
        let cwd = self.cwd.as_deref().map(Path::new);
        let folders = [
            (cwd, HandoffLocation::Repo),
            (git_root.filter(|root| Some(*root) != cwd), HandoffLocation::Repo),
            (self.scratchpad.as_deref(), HandoffLocation::Scratchpad),
        ];
        let found = folders.into_iter().filter_map(|(folder, location)| {
            let path = folder?.join(&self.name);
            let meta = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
            Some(Handoff {
                path: path.to_string_lossy().into_owned(),
                written_at: Stamp::from(&meta).modified,
                prompted_since: false,
                location,
            })
        });
        found.max_by_key(|handoff| handoff.written_at)
    }
}
