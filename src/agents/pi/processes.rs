//! The running Pi processes, and what their environments say.

use std::path::{Path, PathBuf};

use super::workers::WORKER_VARIABLE;
use super::{Pi, SESSIONS_VARIABLE, models};
use crate::agents::Agent;
use crate::agents::shared::discovery::processes::{self, path_variable};
use crate::model::observed::{Process, ProcessId};
use crate::system::host::LocalHost;
use crate::system::process::{self, Launch, ProcessList};

#[derive(Clone, Default, PartialEq)]
pub struct Processes {
    /// The Pi processes that use one of the watched folders.
    launches: Vec<(ProcessId, Launch)>,
    pub package: Option<PathBuf>,
}

impl Processes {
    pub fn list(roots: &[PathBuf], processes: &ProcessList, host: &LocalHost) -> Self {
        let variables = ["PATH", SESSIONS_VARIABLE, WORKER_VARIABLE];
        let mut found = processes::of_agent(&Pi, roots, &variables, processes, host);
        // Leave out workers, which have the worker variable and no tty. A person's own Pi has the
        // variable too, if it runs in a tmux server that a worker started.
        found.retain(|(process, launch)| {
            process.tty.is_some() || !launch.variables.contains_key(WORKER_VARIABLE)
        });
        // Look on the Pi processes' `PATH` first, because a service's own often lacks `pi`.
        let paths = found.iter().filter_map(|(_, launch)| launch.variables.get("PATH"));
        let theirs = paths.flat_map(std::env::split_paths).map(|folder| folder.join(Pi.program()));
        let own = std::iter::once_with(|| host.find_program(Pi.program())).flatten();
        let package = theirs.chain(own).find_map(|program| models::package_of(&program));
        let launches = found.into_iter().map(|(process, launch)| (process.id, launch)).collect();
        Self { launches, package }
    }

    /// The listed processes that still run, each with its working folder.
    pub fn running(&self) -> Vec<(Process, &Path)> {
        let launches = self.launches.iter();
        launches
            .filter_map(|(id, launch)| Some((process::alive(*id)?, launch.cwd.as_deref()?)))
            .collect()
    }

    /// The session folders named in the Pi processes' environments. A service's often names none.
    pub fn session_folders(&self, host: &LocalHost) -> Vec<PathBuf> {
        let launches = self.launches.iter();
        launches.filter_map(|(_, launch)| path_variable(launch, SESSIONS_VARIABLE, host)).collect()
    }
}
