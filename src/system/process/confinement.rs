//! Whether a process may be in a sandbox or container that a program in a new pane would not be in.

use std::fs;

use super::probe;
use crate::model::observed::Process;

pub const UNSEEN_SANDBOX: &str =
    "any sandbox that it was started in, since that cannot be seen here";
const WRAPPED: &str = "the sandbox or container that it was started in";
/// The lines of `/proc/PID/status` that a sandbox changes.
const STATUS: [&str; 6] = ["Uid:", "Gid:", "Groups:", "CapBnd:", "NoNewPrivs:", "Seccomp"];
const LINKS: [&str; 7] = ["root", "ns/mnt", "ns/net", "ns/pid", "ns/user", "ns/ipc", "ns/uts"];

/// Describes, for the user, the sandbox that the process may be in. Returns `None` only if the
/// process provably has the same privileges as its terminal program. The proof needs `/proc`, so
/// there is never one on macOS, where `sandbox-exec` leaves no parent process behind.
pub fn confinement(process: Process) -> Option<&'static str> {
    match (terminal_of(process).and_then(privileges), privileges(process.id.pid)) {
        (Some(outer), Some(inner)) if outer == inner => None,
        (Some(_), Some(_)) => Some(WRAPPED),
        _ => Some(UNSEEN_SANDBOX),
    }
}

/// Finds the program that made the pane: the nearest ancestor that is not on the process's tty.
fn terminal_of(process: Process) -> Option<u32> {
    let (tty, mut pid) = (process.tty?, process.id.pid);
    while probe(pid)?.tty == Some(tty) {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        pid = status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()?;
    }
    // An ancestor with another tty is a wrapper that made its own pty, and not the real terminal.
    probe(pid)?.tty.is_none().then_some(pid)
}

fn privileges(pid: u32) -> Option<Vec<String>> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let is_privilege = |line: &&str| STATUS.iter().any(|name| line.starts_with(name));
    let mut privileges: Vec<String> =
        status.lines().filter(is_privilege).map(str::to_owned).collect();
    for link in LINKS {
        let target = fs::read_link(format!("/proc/{pid}/{link}")).ok()?;
        privileges.push(target.to_string_lossy().into_owned());
    }
    // Only a system with AppArmor or SELinux has this label.
    privileges.extend(fs::read_to_string(format!("/proc/{pid}/attr/current")));
    Some(privileges)
}
