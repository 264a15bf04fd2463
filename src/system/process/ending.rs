//! Ending processes that we started, or that those started.

use std::time::Duration;

use rustix::process::{Pid, Signal, getsid, kill_process};

use super::{Launch, alive, named};
use crate::model::observed::{Process, ProcessId};
use crate::model::time::Timestamp;

/// A process's start is known only to about a second.
const SLACK: Duration = Duration::from_secs(2);

pub fn kill(id: ProcessId) {
    if let Some(pid) = alive(id).and_then(|_| Pid::from_raw(id.pid as i32)) {
        let _ = kill_process(pid, Signal::KILL);
    }
}

/// Kills those whose `variable` begins with `mark`: with `since` all that began after it, and
/// without all but daemons, such as a tmux server, which others may have come to use.
pub fn end_strays(variable: &'static str, mark: &str, since: Option<Timestamp>) {
    let leads_session = |process: &Process| {
        Pid::from_raw(process.id.pid as i32).is_some_and(|pid| getsid(Some(pid)) == Ok(pid))
    };
    let mut candidates = named(|_| true);
    candidates.retain(|process| {
        process.tty.is_none()
            && since.map_or_else(
                || !leads_session(process),
                |since| process.started_at + SLACK >= since,
            )
    });
    let pids: Vec<u32> = candidates.iter().map(|process| process.id.pid).collect();
    let launches = Launch::of_each(&pids, &[variable]);
    for process in candidates {
        let value = launches.get(&process.id.pid).and_then(|launch| launch.variables.get(variable));
        if value.is_some_and(|value| value.starts_with(mark)) {
            kill(process.id);
        }
    }
}
