//! Ending processes: our children, their descendants, and an agent that a person closes.

use std::time::Duration;

use rustix::process::{Signal, kill_process};
use sysinfo::{Pid, UpdateKind};

use super::{Descendants, alive, probe, read_all};
use crate::model::observed::ProcessId;
use crate::model::time::Timestamp;

/// The tolerance for comparing a process's start time, which is known only to about a second.
const SLACK: Duration = Duration::from_secs(2);

pub fn kill(id: ProcessId) {
    signal(id, Signal::KILL);
}

/// Signals the process, unless it has ended or its pid has been reused.
pub fn signal(id: ProcessId, signal: Signal) {
    if let Some(pid) = alive(id).and_then(|_| rustix::process::Pid::from_raw(id.pid as i32)) {
        let _ = kill_process(pid, signal);
    }
}

/// Kills leftover processes that have no tty and whose label begins with `mark`. The label is the
/// value of the environment variable `variable`, or the one in `noted`. With `since`, only
/// processes that started after that time are killed. Without it, only those are killed whose
/// session leader is this process or has exited, as a background job's shell has. That spares a
/// daemon such as a tmux server, which others may be using.
pub fn end_strays(variable: &str, mark: &str, noted: &Descendants, since: Option<Timestamp>) {
    let Some(system) = read_all(UpdateKind::Always) else { return };
    let entry = format!("{variable}={mark}");
    let has_variable = |listed: &sysinfo::Process| {
        listed.environ().iter().any(|pair| pair.as_encoded_bytes().starts_with(entry.as_bytes()))
    };
    let is_orphan = |listed: &sysinfo::Process| {
        let leader = listed.session_id().map(Pid::as_u32);
        leader.is_some_and(|leader| leader == std::process::id() || probe(leader).is_none())
    };
    for listed in system.processes().values() {
        let Some(process) = probe(listed.pid().as_u32()) else { continue };
        let is_noted = noted.mark_of(process.id).is_some_and(|noted| noted.starts_with(mark));
        if process.tty.is_some() || !(is_noted || has_variable(listed)) {
            continue;
        }
        if since.map_or_else(|| is_orphan(listed), |since| process.started_at + SLACK >= since) {
            kill(process.id);
        }
    }
}
