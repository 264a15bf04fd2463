//! Which process displays which thread. A process displays only one, but keeps earlier ones open.

use std::collections::{BTreeMap, HashMap};

use super::clients::Client;
use super::rollouts::{Rollout, Rollouts};
use super::server_poll::{Poll, Poller};
use super::summary::Turn;
use crate::agents::{OPEN_TWICE, recorded_process};
use crate::model::observed::{HookRecord, Process, ProcessId};
use crate::model::time::Timestamp;
use crate::system::process;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    Shown {
        process: Process,
        /// The thread runs inside that process, not in a server.
        embedded: bool,
        doubt: Option<&'static str>,
    },
    /// A server runs the thread for a client that we cannot identify, such as an editor.
    Served,
    Ended(&'static str),
    Unknown,
}

/// The sources that can tell which process has a thread open.
pub struct OwnerSources<'a> {
    pub poller: &'a Poller,
    pub rollouts: &'a Rollouts,
    pub records: &'a HashMap<&'a str, &'a HookRecord>,
    /// The process that showed each thread at an earlier scan.
    pub earlier: &'a HashMap<String, ProcessId>,
}

impl Owner {
    pub fn process(self) -> Option<Process> {
        match self {
            Self::Shown { process, .. } => Some(process),
            _ => None,
        }
    }
}

impl OwnerSources<'_> {
    /// Finds the owner of every thread that is not a subagent.
    pub fn owners(&self) -> BTreeMap<String, Owner> {
        let poll = self.poller.latest();
        let live: Vec<(&Client, Process)> = poll
            .clients()
            .iter()
            .filter_map(|client| Some((client, process::alive(client.id)?)))
            .collect();
        let embedded = live.iter().filter(|(client, _)| !client.is_server);
        let embedded = embedded.flat_map(|(client, _)| client.threads.keys());
        let ids = self.rollouts.by_thread.keys().chain(poll.threads.keys()).chain(embedded);
        let mut owners: BTreeMap<String, Owner> = ids
            .filter(|id| !self.is_subagent(id, poll, &live))
            .map(|id| (id.clone(), self.owner(id, poll, &live)))
            .collect();
        self.keep_one_per_process(&mut owners);
        owners
    }

    fn rollout(&self, id: &str) -> Option<&Rollout> {
        self.rollouts.by_thread.get(id)
    }

    fn is_subagent(&self, id: &str, poll: &Poll, live: &[(&Client, Process)]) -> bool {
        if let Some(rollout) = self.rollout(id) {
            return rollout.identity.is_subagent;
        }
        if let Some(thread) = poll.threads.get(id) {
            return thread.parent_thread_id.is_some();
        }
        // A subagent takes its lock just before it writes its rollout, and only during a turn. So a
        // thread with no rollout counts as a subagent if its process has a turn in progress.
        let in_turn = |id: &String, process: &Process| {
            self.rollout(id).map(Rollout::summary).is_some_and(|summary| {
                summary.turn == Turn::Open
                    && summary.conversation.last_activity >= Some(process.started_at)
            })
        };
        let mut holders = live.iter().filter(|(client, _)| client.threads.contains_key(id));
        holders.any(|(client, process)| client.threads.keys().any(|id| in_turn(id, process)))
    }

    fn owner(&self, id: &str, poll: &Poll, live: &[(&Client, Process)]) -> Owner {
        let thread = poll.threads.get(id);
        let port = thread.and_then(|thread| thread.port);
        let holds = |client: &Client| client.threads.contains_key(id);
        let mut showing = live.iter().filter(|(client, _)| {
            !client.is_server
                && (holds(client) || port.is_some_and(|port| client.ports.contains(&port)))
        });
        if let Some((client, process)) = showing.next() {
            let doubt = showing.next().map(|_| OPEN_TWICE);
            return Owner::Shown { process: *process, embedded: holds(client), doubt };
        }
        if !self.poller.has_seen(id) {
            return Owner::Unknown;
        }
        let doubted =
            |process, doubt| Owner::Shown { process, embedded: false, doubt: Some(doubt) };
        // A failed thread that is reopened while the server has it loaded keeps its old client's port.
        let shows_no_other = |client: &Client| {
            let mut ports = poll.threads.values().filter_map(|thread| thread.port);
            client.needs_server() && !ports.any(|port| client.ports.contains(&port))
        };
        let has_reopened =
            |client: &Client| client.resumes.as_deref() == Some(id) && shows_no_other(client);
        if let Some((_, process)) =
            live.iter().find(|(client, _)| thread.is_some() && has_reopened(client))
        {
            return doubted(*process, "only its command line ties it to its process");
        }
        let earlier = self.earlier.get(id).map(|id| process::alive(*id));
        if let (Some(Some(process)), Some(_)) = (earlier, poll.reportable_fault()) {
            return doubted(process, "its app server cannot say which thread its terminal shows");
        }
        let has_quit = |port| earlier == Some(None) || self.is_client_gone(port, live);
        if port.is_some_and(has_quit) {
            return Owner::Ended("its terminal client has quit");
        }
        if thread.is_some() || live.iter().any(|(client, _)| holds(client)) {
            return Owner::Served;
        }
        let takes_lock = self.rollout(id).is_some_and(|rollout| rollout.identity.paginated);
        if takes_lock && self.poller.locks.lacks(id) {
            return Owner::Ended("closed");
        }
        let record = self.records.get(id).filter(|record| record.pid.is_some());
        let recorded = record.map(|record| recorded_process(record));
        // Resuming a session does not renew cmux's record, but it does touch the lock.
        let reopened = record.is_some_and(|record| self.opened_at(id) > Some(record.updated_at));
        // A killed server leaves locks too, but its threads go on if its clients await a restart.
        let awaited = poll.reportable_fault().is_some()
            && live.iter().any(|(client, _)| client.needs_server());
        match (recorded, earlier) {
            _ if poll.abandoned.contains(id) && !awaited => Owner::Ended("its process is gone"),
            (Some(Some(process)), _) => {
                doubted(process, "only cmux's record ties it to its process")
            }
            (Some(None), _) if !reopened => Owner::Ended("its process is gone"),
            (_, Some(None)) => Owner::Ended("its process is gone"),
            _ => Owner::Unknown,
        }
    }

    /// Whether the client on `port` has exited, rather than being a program we do not recognise.
    fn is_client_gone(&self, port: u16, live: &[(&Client, Process)]) -> bool {
        let poll = self.poller.latest();
        let died = poll.clients().iter().any(|client| client.ports.contains(&port));
        // If the server was found, process detection works here, so the client is really gone.
        let recognisable = live.iter().any(|(client, _)| client.is_server);
        died || recognisable
    }

    fn opened_at(&self, id: &str) -> Option<Timestamp> {
        self.poller.locks.by_thread.get(id).map(|lock| lock.modified)
    }

    /// Leaves each process with one thread, and marks its others as ended. A thread with no doubt
    /// about its owner wins, and then the one that was most recently opened or typed in.
    fn keep_one_per_process(&self, owners: &mut BTreeMap<String, Owner>) {
        let mut by_process: HashMap<ProcessId, Vec<_>> = HashMap::new();
        for (id, owner) in owners.iter() {
            let Some(process) = owner.process() else { continue };
            let typed_at =
                self.rollout(id).and_then(|rollout| rollout.summary().conversation.turns.human_at);
            let certain = matches!(owner, Owner::Shown { doubt: None, .. });
            let rank = (certain, self.opened_at(id).max(typed_at), id.clone());
            by_process.entry(process.id).or_default().push(rank);
        }
        for mut ranked in by_process.into_values() {
            ranked.sort();
            ranked.pop();
            for (.., id) in ranked {
                owners.insert(id, Owner::Ended("replaced by another session"));
            }
        }
    }
}
