//! Polling a Codex folder's server and processes. This is slow, so it is done only when due.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Codex;
use super::clients::{self, Client};
use super::locks::Locks;
use super::requests;
use super::rpc::Fault;
use super::server::{self, Thread, Threads};
use crate::agents::{ScanContext, may_be};
use crate::model::observed::{Process, ProcessId};
use crate::model::status::ProblemKind;
use crate::model::time::Timestamp;
use crate::system::files::Stamp;
use crate::system::host::LocalHost;
use crate::system::probe::Probe;
use crate::system::process::{self, ProcessList, descriptors};

/// The least time between polls during a turn. Only polling finds an approval: no file shows it.
const POLL: Duration = Duration::from_secs(1);
/// How long after a change the server and the files may still be catching up with each other.
const SETTLING: Duration = Duration::from_secs(3);
/// The longest that a terminal client is taken to need until it listens on its port.
const STARTING: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Poll {
    /// The locks as they were just before the poll.
    pub locks: Locks,
    pub threads: Threads,
    pub fault: Option<Fault>,
    /// Every process of the user's that may be a Codex, whatever its folder.
    processes: Vec<ProcessId>,
    /// `None` if the processes' open files could not be listed.
    pub clients: Option<Vec<Client>>,
    /// The ids of threads whose lock file no process holds, because its owner was killed.
    pub abandoned: BTreeSet<String>,
    pub taken: PollTime,
}

/// When a poll began. All values are equal, so that the time alone never counts as a change.
#[derive(Clone, Copy, Debug, Default)]
pub struct PollTime(pub Option<Timestamp>);

impl PartialEq for PollTime {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Default)]
pub struct Poller {
    pub locks: Locks,
    probe: Probe<Poll>,
    asked_at: Option<Instant>,
    changed_at: Option<Instant>,
    owes_thorough: bool,
}

impl Poller {
    pub fn latest(&self) -> &Poll {
        &self.probe.latest
    }

    /// Notes that a rollout or a lock has changed, so a status may be about to change too.
    pub fn note_change(&mut self) {
        self.changed_at = Some(Instant::now());
    }

    pub fn refresh(&mut self, root: &Path, scan: &mut ScanContext<'_>) {
        self.probe.collect();
        if self.locks.refresh(root) {
            self.note_change();
        }
        self.owes_thorough |= scan.thorough;
        if self.is_due() && !self.probe.is_asking() {
            // A long-running engine keeps this poll's result. So after a lock has changed, it lists
            // the processes again instead of sharing the scan's list, which may be older than the
            // lock.
            let may_share = self.is_current() || scan.waker.is_none();
            let question = PollJob {
                processes: if may_share { scan.processes.clone() } else { ProcessList::default() },
                root: root.to_owned(),
                host: scan.host.clone(),
                locks: self.locks.clone(),
                thorough: std::mem::take(&mut self.owes_thorough),
                last: self.latest().clone(),
            };
            self.probe.ask(scan.waker, || question.answer());
            self.asked_at = Some(Instant::now());
        }
        scan.report.awaits_answer |= !self.probe.has_answered();
        self.latest().report(scan);
    }

    /// Whether the latest poll was taken since this thread was opened.
    pub fn has_seen(&self, id: &str) -> bool {
        let poll = self.latest();
        poll.taken.0.is_some()
            && (poll.locks.by_thread.contains_key(id) || !self.locks.by_thread.contains_key(id))
    }

    fn is_current(&self) -> bool {
        self.latest().locks.by_thread == self.locks.by_thread
    }

    fn is_due(&self) -> bool {
        let Some(asked_at) = self.asked_at else { return true };
        let poll = self.latest();
        let eventful = self.changed_at.is_some_and(|at| asked_at < at + SETTLING)
            || poll.threads.values().any(|thread| thread.status.is_active())
            || poll.reportable_fault().is_some();
        self.owes_thorough || !self.is_current() || (eventful && asked_at.elapsed() >= POLL)
    }
}

impl Poll {
    pub fn clients(&self) -> &[Client] {
        self.clients.as_deref().unwrap_or_default()
    }

    pub fn client_of(&self, process: Option<Process>) -> Option<&Client> {
        let id = process?.id;
        self.clients().iter().find(|client| client.id == id)
    }

    /// The fault to report. An absent server is not a fault unless a client needs it.
    pub fn reportable_fault(&self) -> Option<&Fault> {
        let needed = || self.clients().iter().any(Client::needs_server);
        self.fault.as_ref().filter(|fault| **fault != Fault::Absent || needed())
    }

    fn report(&self, scan: &mut ScanContext<'_>) {
        if let Some(fault) = self.reportable_fault() {
            // A refusal's text may differ each time, so a fixed message replaces it.
            let fault =
                if matches!(fault, Fault::Refused(_)) { &Fault::Unintelligible } else { fault };
            scan.problem(
                ProblemKind::Agent,
                format!("{fault}, so its sessions are read from their files and get no messages"),
                "if it lasts, restart Codex; if it answers strangely, update agent-watchdog",
            );
        }
        if self.clients.is_none() && !self.processes.is_empty() {
            scan.problem(
                ProblemKind::Agent,
                "Codex's open files cannot be listed, so its sessions are not tied to their panes",
                "check that `lsof` runs",
            );
        }
    }

    fn ports(&self) -> Vec<(&String, u16)> {
        self.threads.iter().filter_map(|(id, thread)| Some((id, thread.port?))).collect()
    }
}

struct PollJob {
    processes: ProcessList,
    root: PathBuf,
    host: LocalHost,
    locks: Locks,
    thorough: bool,
    last: Poll,
}

impl PollJob {
    fn answer(self) -> Poll {
        let taken = PollTime(Some(Timestamp::now()));
        let (threads, fault) = match server::threads(&self.root, |id| self.known(id)) {
            Ok(threads) => (self.with_requests(threads), None),
            Err(fault) => (Threads::new(), Some(fault)),
        };
        let locks = self.locks.clone();
        let mut poll = Poll { locks, threads, fault, taken, ..self.last.clone() };
        let moved = poll.locks != self.last.locks || poll.ports() != self.last.ports();
        let died = self.last.clients().iter().any(|client| process::alive(client.id).is_none());
        if self.thorough || moved {
            let candidates = self.processes.named(|name| may_be(&Codex, name));
            poll.processes = candidates.iter().map(|process| process.id).collect();
            poll.processes.sort_by_key(|id| id.pid);
        }
        // Without thread locks, nothing signals that a process has switched to another thread.
        let unsure = self.thorough && (poll.clients.is_none() || poll.locks.by_thread.is_empty());
        // A client that reopens a loaded thread touches no lock, and opens its port a moment later.
        let is_starting = |client: &Client| {
            let age = |process: Process| Timestamp::now().since(process.started_at);
            client.resumes.is_some()
                && process::alive(client.id).is_some_and(|it| age(it) < STARTING)
        };
        let starting = self.thorough && poll.clients().iter().any(is_starting);
        if moved || died || unsure || starting || poll.processes != self.last.processes {
            poll.processes.retain(|id| process::alive(*id).is_some());
            poll.clients = clients::among(&poll.processes, &self.root, &self.host);
        }
        if self.thorough || moved || died {
            poll.abandoned = abandoned(&poll.locks);
        }
        poll
    }

    /// Adds each waiting thread's open request. A new request comes only after the rollout has
    /// grown, so the last poll's is reused until then. That avoids joining the thread at every
    /// poll.
    fn with_requests(&self, mut threads: Threads) -> Threads {
        for (id, thread) in &mut threads {
            if thread.status.awaited().is_none() {
                continue;
            }
            thread.asked_at = thread.path.as_deref().and_then(|path| Stamp::of(path).ok());
            let is_unchanged =
                |last: &Thread| last.asked_at.is_some() && last.asked_at == thread.asked_at;
            thread.request = match self.last.threads.get(id) {
                Some(last) if is_unchanged(last) && !self.thorough => last.request.clone(),
                _ => {
                    let is_subagent = thread.parent_thread_id.is_some();
                    requests::open(&server::socket(&self.root), id, is_subagent).map(Into::into)
                }
            };
        }
        threads
    }

    /// The thread as the last poll saw it, if its client's port can still be trusted. A new client
    /// touches the thread's lock, so a changed lock means that the port must be asked for again.
    fn known(&self, id: &str) -> Option<Thread> {
        let lock = self.locks.by_thread.get(id);
        let settled = lock.zip(self.last.taken.0).is_none_or(|(lock, asked)| {
            asked.since(lock.modified) >= SETTLING || lock.modified > asked
        });
        let same = lock == self.last.locks.by_thread.get(id);
        let thread = self.last.threads.get(id)?;
        let answered = thread.port.is_some() || !self.thorough;
        (same && settled && answered).then(|| thread.clone())
    }
}

fn abandoned(locks: &Locks) -> BTreeSet<String> {
    if locks.by_thread.is_empty() {
        return BTreeSet::new();
    }
    let Some(locked) = descriptors::locked_inodes() else { return BTreeSet::new() };
    let unheld = locks.by_thread.iter().filter(|(_, lock)| !locked.contains(&lock.inode.1));
    unheld.map(|(id, _)| id.clone()).collect()
}
