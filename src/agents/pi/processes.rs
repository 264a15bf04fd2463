//! The running Pis, and what their environments say. Listing them is dear, so it is seldom done.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{Pi, ROOT_VARIABLE, SESSIONS_VARIABLE, USUAL_ROOT};
use crate::agents::Agent;
use crate::model::observed::{Process, ProcessId};
use crate::system::host::Host;
use crate::system::process::{self, Launch};

/// On Linux the title that Pi gives itself becomes its name. On macOS the name is the executable's.
const LISTED_AS: &str = if cfg!(target_os = "macos") { "node" } else { "pi" };
const VARIABLES: [&str; 4] = ["HOME", "PATH", ROOT_VARIABLE, SESSIONS_VARIABLE];

#[derive(Default)]
pub struct Processes {
    launches: HashMap<ProcessId, Launch>,
    /// Those of the last listing that use one of the watched folders.
    listed: Vec<ProcessId>,
}

impl Processes {
    pub fn is_pi(&mut self, process: &Process) -> bool {
        let learn = || Launch::of(process.id.pid, &VARIABLES).unwrap_or_default();
        Pi.is_own(self.launches.entry(process.id).or_insert_with(learn))
    }

    pub fn list(&mut self, roots: &[PathBuf], host: &Host) {
        self.launches.retain(|id, launch| Pi.is_own(launch) && process::alive(*id).is_some());
        self.listed.clear();
        if host.is_isolated() {
            return;
        }
        let real = |path: &Path| path.canonicalize().ok();
        let roots: Vec<PathBuf> = roots.iter().filter_map(|root| real(root)).collect();
        let mut found = process::named(LISTED_AS);
        found.retain(|process| self.is_pi(process));
        for process in found {
            let launch = &self.launches[&process.id];
            let usual = || Some(Path::new(launch.variables.get("HOME")?).join(USUAL_ROOT));
            let root = path_variable(launch, ROOT_VARIABLE, host).or_else(usual);
            if root.is_none_or(|root| real(&root).is_some_and(|root| roots.contains(&root))) {
                self.listed.push(process.id);
            }
        }
    }

    /// The listed ones that still run, each with its working folder.
    pub fn running(&self) -> Vec<(Process, &Path)> {
        let placed =
            |id: &ProcessId| Some((process::alive(*id)?, self.launches.get(id)?.cwd.as_deref()?));
        self.listed.iter().filter_map(placed).collect()
    }

    /// The variable is often set in a shell, where a service never sees it.
    pub fn session_folders(&self, host: &Host) -> Vec<PathBuf> {
        self.listed_launches()
            .filter_map(|launch| path_variable(launch, SESSIONS_VARIABLE, host))
            .collect()
    }

    /// Where `pi` may be, since a service's own `PATH` often lacks it.
    pub fn programs(&self) -> impl Iterator<Item = PathBuf> {
        let paths = self.listed_launches().filter_map(|launch| launch.variables.get("PATH"));
        paths.flat_map(std::env::split_paths).map(|folder| folder.join(Pi.program()))
    }

    fn listed_launches(&self) -> impl Iterator<Item = &Launch> {
        self.listed.iter().filter_map(|id| self.launches.get(id))
    }
}

fn path_variable(launch: &Launch, name: &str, host: &Host) -> Option<PathBuf> {
    let value = launch.variables.get(name).filter(|value| !value.is_empty())?;
    Some(host.absolute(Path::new(value), launch.cwd.as_deref()))
}
