//! The state files that our extension keeps, one for each session that a process has opened.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::branch::ModelName;
use super::processes::Processes;
use super::workers::roster;
use super::{INTEGRATE, channel};
use crate::agents::{ScanContext, carry_over};
use crate::model::observed::Process;
use crate::model::status::ProblemKind;
use crate::model::time::Timestamp;
use crate::system::files::{self, Cached, MIB, Stamp};
use crate::system::probe::Probe;
use crate::system::process;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExtensionState {
    format: u32,
    pid: u32,
    pub socket: PathBuf,
    pub session_id: String,
    pub session_file: Option<PathBuf>,
    pub name: Option<String>,
    pub cwd: String,
    pub activity: Phase,
    pub since: Timestamp,
    pub updated_at: Timestamp,
    pub context_tokens: Option<u32>,
    pub context_window: Option<u32>,
    pub model: Option<ModelName>,
    pub effort: Option<String>,
    pub tools: Option<Vec<String>>,
    pub driven: Option<Driven>,
}

/// Marks a session whose latest prompts came from another extension, such as a loop or schedule.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Driven {
    /// The time of the last prompt before the other extension took over.
    pub person_at: Option<Timestamp>,
    /// The time of the prompt before the one at `person_at`.
    pub earlier_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    Idle,
    Running,
    Compacting,
    Dialog,
    Closed,
}

/// An extension's state as this scan found it.
pub struct Sighting {
    pub extension: ExtensionState,
    pub file: PathBuf,
    pub root: PathBuf,
    /// The process that wrote the state, while it still has the session open.
    pub process: Option<Process>,
    /// Why the extension's state cannot be trusted at the moment.
    pub fault: Option<String>,
}

#[derive(Default)]
pub struct ExtensionStates {
    /// The folder of state files under each root.
    folders: HashMap<PathBuf, Folder>,
}

#[derive(Default)]
struct Folder {
    stamp: Option<Stamp>,
    files: BTreeMap<PathBuf, Watched>,
}

#[derive(Default)]
struct Watched {
    file: Cached<ExtensionState>,
    health: Probe<Option<String>>,
    pinged: bool,
    /// No process has the session open, so the file will not change.
    left_over: bool,
}

impl ExtensionState {
    pub fn is_compacting(&self) -> bool {
        self.activity == Phase::Compacting
    }
}

impl ExtensionStates {
    /// The extension states of session `id`. Only files that named it at the last scan are reread.
    pub fn sightings_of(
        &mut self,
        id: &str,
        processes: &mut Processes,
        scan: &mut ScanContext<'_>,
    ) -> Vec<Sighting> {
        let mut sightings = Vec::new();
        for (root, folder) in &mut self.folders {
            for (path, watched) in &mut folder.files {
                if watched.file.value.as_ref().is_some_and(|state| state.session_id == id) {
                    sightings.extend(watched.sight(path, root, processes, scan));
                }
            }
        }
        sightings
    }

    pub fn sightings(
        &mut self,
        roots: &[PathBuf],
        processes: &mut Processes,
        scan: &mut ScanContext<'_>,
    ) -> Vec<Sighting> {
        let mut last = std::mem::take(&mut self.folders);
        let mut sightings = Vec::new();
        for root in roots {
            let path = root.join("agent-watchdog");
            let Ok(stamp) = Stamp::of(&path) else { continue };
            let folder = carry_over(&mut last, &mut self.folders, root, Folder::default);
            if folder.stamp.replace(stamp) != Some(stamp) || scan.thorough {
                folder.list(&path);
            }
            for (file, watched) in &mut folder.files {
                sightings.extend(watched.sight(file, root, processes, scan));
            }
            scan.report.folders.insert(path);
        }
        sightings
    }
}

impl Folder {
    fn list(&mut self, folder: &Path) {
        let mut last = std::mem::take(&mut self.files);
        for path in files::list(folder) {
            if path.extension().is_some_and(|end| end == "json") {
                let watched = last.remove(&path).unwrap_or_default();
                self.files.insert(path, Watched { left_over: false, ..watched });
            }
        }
    }
}

impl Watched {
    fn sight(
        &mut self,
        path: &Path,
        root: &Path,
        processes: &mut Processes,
        scan: &mut ScanContext<'_>,
    ) -> Option<Sighting> {
        if !self.left_over {
            self.file.refresh(path, read);
        }
        if self.file.error.is_some() {
            let writer = files::name_of(path).split('-').next()?.parse().ok();
            if writer.and_then(process::probe).is_some() {
                let message = "a Pi extension's state cannot be read, so that Pi is watched through its files";
                scan.problem(ProblemKind::Agent, message, INTEGRATE);
            }
            return None;
        }
        // The extension from our first release also writes state for workers, which are not
        // sessions.
        let extension = self.file.value.as_ref()?;
        if extension.session_file.as_deref().is_some_and(roster::is_workers_file) {
            return None;
        }
        let open = !self.left_over && extension.activity != Phase::Closed;
        let process = if open { process::probe(extension.pid) } else { None };
        // A process that started after the state's last update has only reused the pid.
        let process = process
            .filter(|found| found.started_at <= extension.updated_at && processes.is_pi(found));
        self.left_over = process.is_none();
        if self.left_over && scan.is_stale(extension.updated_at) {
            return None;
        }
        let mut fault = None;
        if process.is_some_and(|process| !process.suspended) {
            self.health.collect();
            if scan.thorough || !self.pinged || self.health.latest.is_some() {
                let socket = extension.socket.clone();
                self.health.ask(scan.waker, move || channel::fault(&socket));
                self.pinged = true;
            }
            fault.clone_from(&self.health.latest);
        }
        if let Some(fault) = &fault {
            let id = &extension.session_id;
            let message = format!("Pi session {id} is watched through its files: {fault}");
            scan.problem(ProblemKind::Agent, message, INTEGRATE);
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

fn read(path: &Path) -> io::Result<ExtensionState> {
    let extension: ExtensionState = files::read_json(path, MIB)?;
    if extension.format == FORMAT { Ok(extension) } else { Err(io::Error::other("another format")) }
}
