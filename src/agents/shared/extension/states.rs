//! The state files that our extensions keep, each tied to the process that writes it.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::channel;
use crate::agents::{Agent, ScanContext, carry_over};
use crate::model::observed::{Process, ProcessId};
use crate::model::status::ProblemKind;
use crate::model::time::Timestamp;
use crate::system::files::{self, Cached, MIB, Stamp};
use crate::system::probe::Probe;
use crate::system::process::{self, Launch};

const FORMAT: u32 = 1;
/// The largest state file. One may hold the whole diff that a permission prompt is about.
const LARGEST: u64 = 16 * MIB;

/// What an extension writes to its state file.
pub trait Report: Clone + DeserializeOwned {
    const AGENT: &dyn Agent;
    /// The problem to report when a live process's file cannot be read.
    const UNREADABLE: &str;
    const FIX: &str;

    /// The pid that wrote the file, and when it did.
    fn writer(&self) -> (u32, Timestamp);

    /// The socket that takes requests, until the extension has closed it.
    fn socket(&self) -> Option<&Path>;

    /// The session that the report is about. `None` if the report is to be ignored.
    fn session_id(&self) -> Option<&str>;
}

/// An extension's state as this scan found it.
pub struct Sighting<R> {
    pub extension: R,
    pub file: PathBuf,
    pub root: PathBuf,
    /// The process that wrote the state, while it still has the session open.
    pub process: Option<Process>,
    /// Why the extension's state cannot be trusted at the moment.
    pub fault: Option<String>,
}

pub struct ExtensionStates<R> {
    /// The folder of state files under each root.
    folders: HashMap<PathBuf, Folder<R>>,
}

struct Folder<R> {
    stamp: Option<Stamp>,
    files: BTreeMap<PathBuf, Watched<R>>,
}

struct Watched<R> {
    file: Cached<R>,
    health: Probe<Option<String>>,
    pinged: bool,
    /// The process that was last found to be the agent, which is costly to check.
    verified: Option<ProcessId>,
    /// No process has the session open, so the file will not change.
    left_over: bool,
}

impl<R> Default for ExtensionStates<R> {
    fn default() -> Self {
        Self { folders: HashMap::new() }
    }
}

impl<R: Report> ExtensionStates<R> {
    /// The extension states of session `id`. Only files that named it at the last scan are reread.
    pub fn sightings_of(&mut self, id: &str, scan: &mut ScanContext<'_>) -> Vec<Sighting<R>> {
        let mut sightings = Vec::new();
        for (root, folder) in &mut self.folders {
            for (path, watched) in &mut folder.files {
                if watched.file.value.as_ref().is_some_and(|state| state.session_id() == Some(id)) {
                    sightings.extend(watched.sight(path, root, scan));
                }
            }
        }
        sightings
    }

    pub fn sightings(&mut self, roots: &[PathBuf], scan: &mut ScanContext<'_>) -> Vec<Sighting<R>> {
        let mut last = std::mem::take(&mut self.folders);
        let mut sightings = Vec::new();
        for root in roots {
            let path = root.join("agent-watchdog");
            let Ok(stamp) = Stamp::of(&path) else { continue };
            let new = || Folder { stamp: None, files: BTreeMap::new() };
            let folder = carry_over(&mut last, &mut self.folders, root, new);
            if folder.stamp.replace(stamp) != Some(stamp) || scan.thorough {
                folder.list(&path);
            }
            for (file, watched) in &mut folder.files {
                sightings.extend(watched.sight(file, root, scan));
            }
            scan.report.folders.insert(path);
        }
        sightings
    }
}

impl<R: Report> Folder<R> {
    fn list(&mut self, folder: &Path) {
        let mut last = std::mem::take(&mut self.files);
        for path in files::list(folder) {
            if path.extension().is_some_and(|end| end == "json") {
                let watched = last.remove(&path).unwrap_or_else(Watched::new);
                self.files.insert(path, Watched { left_over: false, ..watched });
            }
        }
    }
}

impl<R: Report> Watched<R> {
    fn new() -> Self {
        let (file, health) = (Cached::default(), Probe::default());
        Self { file, health, pinged: false, verified: None, left_over: false }
    }

    fn sight(
        &mut self,
        path: &Path,
        root: &Path,
        scan: &mut ScanContext<'_>,
    ) -> Option<Sighting<R>> {
        if !self.left_over {
            self.file.refresh(path, read);
        }
        if self.file.error.is_some() {
            let writer = files::name_of(path).split('-').next()?.parse().ok();
            if writer.and_then(process::probe).is_some() {
                scan.problem(ProblemKind::Agent, R::UNREADABLE, R::FIX);
            }
            return None;
        }
        let extension = self.file.value.as_ref()?;
        let (id, (pid, updated_at)) = (extension.session_id()?, extension.writer());
        let socket = extension.socket().filter(|_| !self.left_over);
        let is_agent = |process: &Process| {
            self.verified == Some(process.id)
                || Launch::of(pid, &[]).is_some_and(|launch| R::AGENT.is_own(&launch))
        };
        // A process that started after the state's last update has only reused the pid.
        let process = socket.and_then(|_| process::probe(pid));
        let process = process.filter(|found| found.started_at <= updated_at && is_agent(found));
        self.verified = process.map(|process| process.id);
        self.left_over = process.is_none();
        if self.left_over && scan.is_stale(updated_at) {
            return None;
        }
        let mut fault = None;
        if process.is_some_and(|process| !process.suspended) {
            self.health.collect();
            if scan.thorough || !self.pinged || self.health.latest.is_some() {
                let socket = socket?.to_owned();
                self.health.ask(scan.waker, move || channel::fault(&socket));
                self.pinged = true;
            }
            fault.clone_from(&self.health.latest);
        }
        if let Some(fault) = &fault {
            let agent = R::AGENT.provider().title();
            let message = format!("{agent} session {id} is watched through its files: {fault}");
            scan.problem(ProblemKind::Agent, message, R::FIX);
        }
        Some(Sighting {
            extension: extension.clone(),
            file: path.to_owned(),
            root: root.to_owned(),
            process,
            fault,
        })
    }
}

fn read<R: Report>(path: &Path) -> io::Result<R> {
    #[derive(Deserialize)]
    struct Versioned<R> {
        format: u32,
        #[serde(flatten)]
        report: R,
    }

    let Versioned { format, report } = files::read_json(path, LARGEST)?;
    if format == FORMAT { Ok(report) } else { Err(io::Error::other("another format")) }
}
