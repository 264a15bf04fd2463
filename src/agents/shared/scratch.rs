//! Reading a made-up transcript as a scan would, for tests and fuzzers.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::agents::{Agent, Finder, ScanContext, ScanReport};
use crate::model::session::{Provider, Session};
use crate::model::settings::Settings;
use crate::model::time::Timestamp;
use crate::system::files;
use crate::system::follow::Budget;
use crate::system::host::LocalHost;

/// One transcript under a scratch root, and a finder that keeps what it has read of it.
pub struct Reader {
    root: tempfile::TempDir,
    pub path: PathBuf,
    finder: Box<dyn Finder>,
}

impl Reader {
    pub fn new(agent: &dyn Agent, sample: &Path) -> Self {
        let root = tempfile::tempdir().unwrap();
        let top = if agent.provider() == Provider::Claude { "projects" } else { "sessions" };
        let folder = root.path().join(top).join("p");
        fs::create_dir_all(&folder).unwrap();
        let path = folder.join(files::name_of(sample).replace("cut-", "rollout-"));
        Self { root, path, finder: agent.finder() }
    }

    pub fn feed(&mut self, bytes: &[u8], budget: Budget) -> Vec<Session> {
        files::open_private(&self.path).unwrap().write_all(bytes).unwrap();
        let (host, settings, now) =
            (LocalHost::isolated(self.root.path()), Settings::default(), Timestamp::from_millis(0));
        let mut scan = ScanContext {
            processes: crate::system::process::ProcessList::default(),
            metering: None,
            host: &host,
            settings: &settings,
            now,
            thorough: true,
            is_partial: false,
            totals: true,
            projects: true,
            budget,
            waker: None,
            panes: &[],
            old_files: &[],
            report: ScanReport::default(),
        };
        let found = self.finder.find(&[self.root.path().to_owned()], &[], &mut scan);
        found.into_iter().map(|observed| observed.session).collect()
    }
}
