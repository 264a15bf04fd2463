//! The Codex processes of one Codex folder, with the threads and ports that each has open.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Codex;
use super::preferences::Config;
use super::{identity, locks};
use crate::agents::Agent;
use crate::model::observed::ProcessId;
use crate::system::host::LocalHost;
use crate::system::process::{Launch, descriptors};

#[derive(Clone, Debug, PartialEq)]
pub struct Client {
    pub id: ProcessId,
    /// The process is a server: it runs threads for others and has no terminal.
    pub is_server: bool,
    pub program: Option<PathBuf>,
    /// The process began in cmux, whose wrapper adds flags that keep Codex off the app server.
    pub under_cmux: bool,
    pub cwd: Option<String>,
    pub flags: Vec<Config>,
    /// The ids of the threads that run in this process, each with its rollout once that exists.
    pub threads: BTreeMap<String, Option<PathBuf>>,
    pub ports: BTreeSet<u16>,
    /// The word after `resume` on its command line, which may be the id of a thread.
    pub resumes: Option<String>,
}

impl Client {
    pub fn needs_server(&self) -> bool {
        !self.is_server && self.threads.is_empty() && !self.ports.is_empty()
    }
}

/// The `processes` that use the Codex folder `root`, or whose folder is unknown. `None` if `root`
/// cannot be resolved or their open files cannot be listed.
pub fn among(processes: &[ProcessId], root: &Path, host: &LocalHost) -> Option<Vec<Client>> {
    let real_root = root.canonicalize().ok()?;
    let pids: Vec<u32> = processes.iter().map(|id| id.pid).collect();
    let mut launches = Launch::of_each(&pids, &["CODEX_HOME", "HOME", "CMUX_SURFACE_ID"]);
    launches.retain(|_, launch| {
        Codex.is_own(launch) && root_of(launch).is_none_or(|used| used == real_root)
    });
    let mut open = descriptors::of_each(&launches.keys().copied().collect::<Vec<_>>(), host)?;
    let is_server_command = |word: &String| word == "app-server" || word == "mcp-server";
    let client = |id: &ProcessId| {
        let (launch, open) = (launches.get(&id.pid)?, open.remove(&id.pid)?);
        let mut threads = BTreeMap::new();
        for file in &open.files {
            if let Some(thread) = locks::thread_of(file) {
                threads.entry(thread.to_owned()).or_default();
            }
        }
        // If Codex uses thread locks, a process with only the rollout open may be just a reader.
        let has_locks = locks::folder(root).is_dir();
        for file in &open.files {
            if let Some(thread) = identity::thread_of(file)
                && (!has_locks || threads.contains_key(thread))
            {
                let named = file.strip_prefix(&real_root).map(|inner| root.join(inner));
                threads.insert(thread.to_owned(), Some(named.unwrap_or_else(|_| file.clone())));
            }
        }
        Some(Client {
            id: *id,
            is_server: launch.arguments.iter().any(is_server_command),
            program: launch.executable.clone(),
            under_cmux: launch.variables.contains_key("CMUX_SURFACE_ID"),
            cwd: launch.cwd.as_ref().map(|cwd| cwd.to_string_lossy().into_owned()),
            flags: Config::of_flags(launch),
            threads,
            ports: open.listening,
            resumes: launch.option("resume").map(str::to_owned),
        })
    };
    Some(processes.iter().filter_map(client).collect())
}

fn root_of(launch: &Launch) -> Option<PathBuf> {
    let variable =
        |name| launch.variables.get(name).filter(|value| !value.is_empty()).map(Path::new);
    let usual = || variable("HOME").map(|home| home.join(".codex"));
    let root = variable("CODEX_HOME").map(Path::to_owned).or_else(usual)?;
    let root = launch.cwd.clone().unwrap_or_default().join(root);
    Some(root.canonicalize().unwrap_or(root))
}
