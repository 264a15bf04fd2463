//! Finding zellij's servers, and the tty of each pane. zellij itself lists no pid and no tty.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::system::host::LocalHost;
use crate::system::process::{Launch, ProcessList};
use crate::system::{files, socket};

const PANE_VARIABLE: &str = "ZELLIJ_PANE_ID";

/// The process of one zellij session.
pub struct Server {
    pub pid: u32,
    pub socket: PathBuf,
}

/// Lists the servers of this home. Each names its socket in its arguments, but a rename moves the
/// socket, and another session may then take the name. So each socket is asked who listens on it.
pub fn running(processes: &ProcessList, host: &LocalHost) -> Vec<Server> {
    let named = processes.named(|name| name.trim_start_matches('.').starts_with("zellij"));
    let pids: Vec<u32> = named.iter().map(|process| process.id.pid).collect();
    let mut launches = processes.launches(&pids, &["HOME"]);
    launches.retain(|_, launch| launch.is_at_home(&host.home));
    let folder_of =
        |launch: &Launch| Some(Path::new(launch.option("--server")?).parent()?.to_owned());
    let mut folders: Vec<PathBuf> = launches.values().filter_map(folder_of).collect();
    folders.sort();
    folders.dedup();
    let mut servers = Vec::new();
    for socket in folders.iter().flat_map(|folder| files::list(folder)) {
        if let Ok(pid) = socket::listener_pid(&socket, Duration::from_millis(50))
            && launches.contains_key(&pid)
        {
            servers.push(Server { pid, socket });
        }
    }
    servers
}

/// The tty of each pane that runs a program, by the pane's number.
pub fn ttys(server: &Server, processes: &ProcessList) -> HashMap<u32, u64> {
    let mut found = HashMap::new();
    for first in processes.children(server.pid) {
        let Some(tty) = first.tty else { continue };
        // macOS hides the variables of its own shells, so the programs that one runs are tried too.
        let mut queue = vec![first];
        while let Some(process) = queue.pop() {
            let pid = process.id.pid;
            let launch = processes.launches(&[pid], &[PANE_VARIABLE]).remove(&pid);
            if let Some(pane) = launch.and_then(|it| it.variables.get(PANE_VARIABLE)?.parse().ok())
            {
                found.insert(pane, tty);
                break;
            }
            queue.extend(processes.children(pid).into_iter().filter(|it| it.tty == Some(tty)));
        }
    }
    found
}
