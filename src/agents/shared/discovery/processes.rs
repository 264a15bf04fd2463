//! An agent's running processes. Listing them is slow, so it is seldom done, and in the background.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::agents::{Agent, ScanContext, may_be};
use crate::model::observed::Process;
use crate::system::host::LocalHost;
use crate::system::probe::Probe;
use crate::system::process::{Launch, ProcessList};

/// How long scans report that they are still waiting for the first listing.
const TIMEOUT: Duration = Duration::from_millis(1500);

/// The latest answer to a question about the processes.
#[derive(Default)]
pub struct Census<T> {
    probe: Probe<T>,
    first_asked_at: Option<Instant>,
    /// A listing was wanted while an older one was still in progress.
    owed: bool,
}

impl<T: Clone + PartialEq + Send + 'static> Census<T> {
    /// Collects the latest answer, and with `again` has `take` make a new one.
    pub fn refresh(
        &mut self,
        again: bool,
        roots: &[PathBuf],
        scan: &mut ScanContext<'_>,
        take: fn(&[PathBuf], &ProcessList, &LocalHost) -> T,
    ) {
        self.probe.collect();
        self.owed |= again;
        if self.owed && !self.probe.is_asking() && !scan.host.is_isolated() {
            self.owed = false;
            self.first_asked_at.get_or_insert_with(Instant::now);
            let (roots, processes, host) =
                (roots.to_vec(), scan.processes.clone(), scan.host.clone());
            self.probe.ask(scan.waker, move || take(&roots, &processes, &host));
        }
        scan.report.awaits_answer |= self.is_awaited();
    }

    pub fn is_awaited(&self) -> bool {
        !self.probe.has_answered() && self.first_asked_at.is_some_and(|at| at.elapsed() < TIMEOUT)
    }

    pub fn latest(&self) -> &T {
        &self.probe.latest
    }
}

/// Lists the agent's processes that use one of `roots`, by pid, with these of their variables.
pub fn of_agent(
    agent: &dyn Agent,
    roots: &[PathBuf],
    variables: &[&'static str],
    processes: &ProcessList,
    host: &LocalHost,
) -> Vec<(Process, Launch)> {
    let (info, real) = (agent.info(), |path: &Path| path.canonicalize().ok());
    let roots: Vec<PathBuf> = roots.iter().filter_map(|root| real(root)).collect();
    let is_watched = |launch: &Launch| {
        let chosen = path_variable(launch, info.root_variable, host).map(|it| info.root_at(it));
        let usual = || Some(info.default_root(Path::new(launch.variables.get("HOME")?)));
        let root = chosen.or_else(usual);
        root.is_none_or(|root| real(&root).is_some_and(|root| roots.contains(&root)))
    };
    let mut named = processes.named(|name| may_be(agent, name));
    named.sort_by_key(|process| process.id.pid);
    let pids: Vec<u32> = named.iter().map(|process| process.id.pid).collect();
    let mut read = processes.launches(&pids, &[variables, &["HOME", info.root_variable]].concat());
    named
        .into_iter()
        .filter_map(|process| Some((process, read.remove(&process.id.pid)?)))
        .filter(|(_, launch)| agent.is_own(launch) && is_watched(launch))
        .collect()
}

pub fn path_variable(launch: &Launch, name: &str, host: &LocalHost) -> Option<PathBuf> {
    let value = launch.variables.get(name).filter(|value| !value.is_empty())?;
    Some(host.absolute(Path::new(value), launch.cwd.as_deref()))
}
