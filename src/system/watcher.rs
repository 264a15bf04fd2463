//! File events. They only bring a scan forward; the timer finds every change without them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use notify::{Config, ErrorKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::probe::Waker;
use crate::model::status::{Problem, ProblemKind};

pub struct FolderWatcher {
    watcher: Result<RecommendedWatcher, String>,
    watched: BTreeSet<PathBuf>,
    refused: Option<String>,
}

impl FolderWatcher {
    pub fn new(waker: Waker) -> Self {
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher =
            RecommendedWatcher::new(move |_| waker(), config).map_err(|error| error.to_string());
        Self { watcher, watched: BTreeSet::new(), refused: None }
    }

    /// Watches exactly these folders. `renew` also takes up those that were replaced or refused.
    pub fn watch(&mut self, folders: BTreeSet<PathBuf>, renew: bool) {
        let Ok(watcher) = &mut self.watcher else { return };
        for gone in self.watched.difference(&folders) {
            let _ = watcher.unwatch(gone);
        }
        // FSEvents follows paths, not inodes, and restarts its stream at every call.
        let renew = renew && !cfg!(target_os = "macos");
        if renew {
            self.refused = None;
        }
        for folder in folders.iter().filter(|folder| renew || !self.watched.contains(*folder)) {
            if let Err(error) = watcher.watch(folder, RecursiveMode::NonRecursive)
                && matches!(error.kind, ErrorKind::MaxFilesWatch)
            {
                self.refused = Some("the limit on file watches is reached".into());
            }
        }
        self.watched = folders;
    }

    pub fn problem(&self) -> Option<Problem> {
        let fault = self.watcher.as_ref().err().or(self.refused.as_ref())?;
        Some(Problem::new(
            ProblemKind::FileEvents,
            format!(
                "file events are not available ({fault}), so changes show up to two seconds late"
            ),
            "raise fs.inotify.max_user_watches and max_user_instances with sysctl",
        ))
    }
}
