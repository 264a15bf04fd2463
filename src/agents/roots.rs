//! The folders that the agents keep their files in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{ALL, Agent, may_be};
use crate::model::session::Provider;
use crate::model::settings::Settings;
use crate::system::host::LocalHost;
use crate::system::probe::{Probe, Waker};
use crate::system::process::{self, Launch, ProcessList};

/// Finds the agents' folders. It also reads the environment of running agents, because a folder is
/// often chosen by an alias or a shell profile that we cannot see.
#[derive(Default)]
pub struct Roots {
    /// A folder stays here after its process exits, so that its sessions end instead of vanishing.
    in_use: BTreeSet<(Provider, PathBuf)>,
    listing: Probe<Vec<(Provider, PathBuf)>>,
}

impl Roots {
    pub fn add(&mut self, provider: Provider, root: PathBuf) {
        self.in_use.insert((provider, root));
    }

    /// Looks for folders in the environments of `processes`. Returns whether it found a new one.
    pub fn refresh(
        &mut self,
        processes: Option<&ProcessList>,
        host: &LocalHost,
        waker: Option<&Waker>,
    ) -> bool {
        if let Some(processes) = processes
            && !host.is_isolated()
        {
            let (processes, host) = (processes.clone(), host.clone());
            self.listing.ask(waker, move || of_processes(&processes, &host));
        }
        self.listing.collect();
        let known = self.in_use.len();
        self.in_use.extend(self.listing.latest.iter().cloned());
        self.in_use.len() > known
    }

    pub fn is_awaited(&self) -> bool {
        self.listing.is_asking() && !self.listing.has_answered()
    }

    /// The agent's folders to watch: those in our settings or, if there are none, the folder in its
    /// environment variable, its usual folders and those in use. Symlinks to a folder count once.
    pub fn of(&self, agent: &dyn Agent, host: &LocalHost, settings: &Settings) -> Vec<PathBuf> {
        let (chosen, info) = (settings.folders_of(agent.provider()), agent.info());
        let usual = info.usual_roots.iter().map(|folder| host.home.join(folder));
        let defaults = info.root_here(host).into_iter().chain(usual);
        let mut roots: Vec<PathBuf> = if chosen.is_empty() {
            defaults.chain(self.in_use(agent)).collect()
        } else {
            chosen.to_vec()
        };
        let mut seen = BTreeSet::new();
        roots.retain(|root| seen.insert(real(root)));
        roots
    }

    /// The folders that running agents use but the settings leave out.
    pub fn unwatched(
        &self,
        agent: &dyn Agent,
        host: &LocalHost,
        settings: &Settings,
    ) -> Vec<PathBuf> {
        let watched: Vec<PathBuf> =
            self.of(agent, host, settings).iter().map(|root| real(root)).collect();
        self.in_use(agent).filter(|root| !watched.contains(&real(root))).collect()
    }

    fn in_use(&self, agent: &dyn Agent) -> impl Iterator<Item = PathBuf> {
        let provider = agent.provider();
        self.in_use.iter().filter(move |(user, _)| *user == provider).map(|(_, root)| root.clone())
    }
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Whether a watched agent, or the server that runs Codex's tools, has started this process.
pub fn encloses_us(host: &LocalHost) -> bool {
    // A command that an agent has left running in the background has lost it as an ancestor, but
    // still has its variables. So has a person's pane in a tmux that an agent started, with a tty.
    if ALL.iter().any(|agent| host.var(agent.info().command_variable).is_some())
        && process::probe(std::process::id()).is_none_or(|us| us.tty.is_none())
    {
        return true;
    }
    let ancestors = Launch::of_each(&process::ancestors(), &["HOME"]);
    ancestors
        .values()
        .any(|launch| launch.is_at_home(&host.home) && ALL.iter().any(|agent| agent.is_own(launch)))
}

/// The folders set in running agents' environments. An agent with another `HOME` is skipped.
fn of_processes(processes: &ProcessList, host: &LocalHost) -> Vec<(Provider, PathBuf)> {
    let candidates = processes.named(|name| ALL.iter().any(|agent| may_be(*agent, name)));
    let pids: Vec<u32> = candidates.iter().map(|process| process.id.pid).collect();
    let variables: Vec<&str> =
        ALL.iter().map(|agent| agent.info().root_variable).chain(["HOME"]).collect();
    let root_of = |launch: Launch| {
        let agent = ALL.iter().find(|agent| agent.is_own(&launch))?;
        let named =
            launch.variables.get(agent.info().root_variable).filter(|value| !value.is_empty())?;
        let root = agent.info().root_at(host.absolute(Path::new(named), launch.cwd.as_deref()));
        let is_ours = match launch.variables.get("HOME") {
            Some(home) => real(Path::new(home)) == real(&host.home),
            None => root.starts_with(&host.home),
        };
        is_ours.then(|| (agent.provider(), root))
    };
    let mut roots: Vec<_> =
        processes.launches(&pids, &variables).into_values().filter_map(root_of).collect();
    roots.sort();
    roots
}
