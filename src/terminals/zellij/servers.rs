//! Finding zellij's servers, and the tty of each pane. zellij itself lists no pid and no tty.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::model::time::Timestamp;
use crate::system::host::LocalHost;
use crate::system::process::{Launch, ProcessList};
use crate::system::{files, socket};

const PANE_VARIABLE: &str = "ZELLIJ_PANE_ID";
const LONGEST_START: Duration = Duration::from_secs(3);

/// The process of one zellij session.
pub struct Server {
    pub pid: u32,
    pub socket: PathBuf,
}

/// Lists the servers of this home. Each names its socket in its arguments, but a rename moves the
/// socket, and another session may then take the name. So each socket is asked who listens on it.
pub fn running(processes: &ProcessList, host: &LocalHost) -> Vec<Server> {
    let pids: Vec<u32> = processes.named(is_zellij).iter().map(|process| process.id.pid).collect();
    let mut launches = processes.launches(&pids, &["HOME"]);
    launches.retain(|_, launch| launch.is_at_home(&host.home) && socket_of(launch).is_some());
    let (started, starting): (Vec<_>, Vec<_>) =
        launches.iter().partition(|(pid, _)| has_pane(**pid, processes));
    let starting: Vec<&Path> =
        starting.iter().filter_map(|(_, launch)| socket_of(launch)).collect();
    let named: BTreeSet<&Path> =
        started.iter().filter_map(|(_, launch)| socket_of(launch)).collect();
    let folders: BTreeSet<&Path> = named.iter().filter_map(|socket| socket.parent()).collect();
    let mut sockets: Vec<PathBuf> = folders.into_iter().flat_map(files::list).collect();
    sockets.retain(|socket| !starting.contains(&socket.as_path()));
    // Any other socket may be a server's that is newer than the list of processes, so it is tried
    // only while a renamed server is still to be found.
    sockets.sort_by_key(|socket| !named.contains(socket.as_path()));
    let mut servers = Vec::new();
    for socket in sockets {
        if servers.len() == started.len() {
            break;
        }
        if let Ok(pid) = socket::listener_pid(&socket, Duration::from_millis(50))
            && launches.contains_key(&pid)
        {
            servers.push(Server { pid, socket });
        }
    }
    servers
}

/// Waits for any server that is starting, since zellij's client connects to every session's socket.
pub fn wait_for_starts() {
    let deadline = Instant::now() + LONGEST_START;
    while is_any_starting() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn is_any_starting() -> bool {
    let (processes, since) = (ProcessList::default(), Timestamp::now() - LONGEST_START);
    let young = processes.named(is_zellij).into_iter().filter(|it| it.started_at > since);
    let pids: Vec<u32> =
        young.map(|it| it.id.pid).filter(|pid| !has_pane(*pid, &processes)).collect();
    processes.launches(&pids, &[]).values().any(|launch| socket_of(launch).is_some())
}

/// Until a server has made its first pane, it crashes if any client hangs up.
fn has_pane(pid: u32, processes: &ProcessList) -> bool {
    processes.children(pid).iter().any(|child| child.tty.is_some())
}

fn is_zellij(name: &str) -> bool {
    name.trim_start_matches('.').starts_with("zellij")
}

fn socket_of(launch: &Launch) -> Option<&Path> {
    launch.option("--server").map(Path::new)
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
