//! Which process shows which thread. A process shows one at a time, but keeps earlier ones open.

use std::collections::{BTreeMap, HashMap};

use super::clients::Client;
use super::rollouts::{Rollout, Rollouts};
use super::summary::Turn;
use super::survey::{Survey, Surveyor};
use crate::agents::{OPEN_TWICE, recorded_process};
use crate::model::observed::{HookRecord, Process, ProcessId};
use crate::model::time::Timestamp;
use crate::system::process;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tie {
    Shown {
        process: Process,
        /// The thread runs inside that process, not in a server.
        embedded: bool,
        doubt: Option<&'static str>,
    },
    /// A server runs it for a client that we cannot name, such as an editor.
    Served,
    Ended(&'static str),
    #[default]
    Unknown,
}

/// Everything that may say who has a thread.
pub struct Evidence<'a> {
    pub surveyor: &'a Surveyor,
    pub rollouts: &'a Rollouts,
    pub records: &'a HashMap<&'a str, &'a HookRecord>,
    /// The process that showed each thread at an earlier look.
    pub earlier: &'a HashMap<String, ProcessId>,
}

impl Tie {
    pub fn process(self) -> Option<Process> {
        match self {
            Self::Shown { process, .. } => Some(process),
            _ => None,
        }
    }
}

impl Evidence<'_> {
    /// For every thread that is a session of its own.
    pub fn ties(&self) -> BTreeMap<String, Tie> {
        let survey = self.surveyor.latest();
        let live: Vec<(&Client, Process)> = survey
            .clients()
            .iter()
            .filter_map(|client| Some((client, process::alive(client.id)?)))
            .collect();
        let embedded = live.iter().filter(|(client, _)| !client.is_server);
        let embedded = embedded.flat_map(|(client, _)| client.threads.keys());
        let ids = self.rollouts.by_thread.keys().chain(survey.threads.keys()).chain(embedded);
        let mut ties: BTreeMap<String, Tie> = ids
            .filter(|id| !self.is_subagent(id, survey, &live))
            .map(|id| (id.clone(), self.tie(id, survey, &live)))
            .collect();
        self.leave_one_each(&mut ties);
        ties
    }

    fn rollout(&self, id: &str) -> Option<&Rollout> {
        self.rollouts.by_thread.get(id)
    }

    fn is_subagent(&self, id: &str, survey: &Survey, live: &[(&Client, Process)]) -> bool {
        if let Some(rollout) = self.rollout(id) {
            return rollout.identity.is_subagent;
        }
        if let Some(thread) = survey.threads.get(id) {
            return thread.parent_thread_id.is_some();
        }
        // A child takes its lock a moment before it writes, and only ever during a turn.
        let in_turn = |id: &String, process: &Process| {
            self.rollout(id).map(Rollout::summary).is_some_and(|own| {
                own.turn == Turn::Open && own.trail.last_activity >= Some(process.started_at)
            })
        };
        let mut holders = live.iter().filter(|(client, _)| client.threads.contains_key(id));
        holders.any(|(client, process)| client.threads.keys().any(|id| in_turn(id, process)))
    }

    fn tie(&self, id: &str, survey: &Survey, live: &[(&Client, Process)]) -> Tie {
        let thread = survey.threads.get(id);
        let port = thread.and_then(|thread| thread.port);
        let holds = |client: &Client| client.threads.contains_key(id);
        let mut showing = live.iter().filter(|(client, _)| {
            !client.is_server
                && (holds(client) || port.is_some_and(|port| client.ports.contains(&port)))
        });
        if let Some((client, process)) = showing.next() {
            let doubt = showing.next().map(|_| OPEN_TWICE);
            return Tie::Shown { process: *process, embedded: holds(client), doubt };
        }
        if !self.surveyor.has_seen(id) {
            return Tie::Unknown;
        }
        let doubted = |process, doubt| Tie::Shown { process, embedded: false, doubt: Some(doubt) };
        let earlier = self.earlier.get(id).map(|id| process::alive(*id));
        if let (Some(Some(process)), Some(_)) = (earlier, survey.trouble()) {
            return doubted(process, "its app server cannot say which thread its terminal shows");
        }
        if thread.is_some() {
            let closed =
                port.is_some_and(|port| earlier == Some(None) || self.is_deserted(port, live));
            return if closed { Tie::Ended("its terminal client has quit") } else { Tie::Served };
        }
        if live.iter().any(|(client, _)| holds(client)) {
            return Tie::Served;
        }
        let takes_lock = self.rollout(id).is_some_and(|rollout| rollout.identity.paginated);
        if takes_lock && self.surveyor.locks.lacks(id) {
            return Tie::Ended("closed");
        }
        let record = self.records.get(id).filter(|record| record.pid.is_some());
        let recorded = record.map(|record| recorded_process(record));
        // Resuming a session does not renew cmux's record, but it does touch the lock.
        let reopened = record.is_some_and(|record| self.opened_at(id) > Some(record.updated_at));
        // A server that was killed leaves its locks too, while its clients wait for it to return.
        let awaited =
            survey.trouble().is_some() && live.iter().any(|(client, _)| client.needs_server());
        match (recorded, earlier) {
            _ if survey.abandoned.contains(id) && !awaited => Tie::Ended("its process is gone"),
            (Some(Some(process)), _) => {
                doubted(process, "only cmux's record ties it to its process")
            }
            (Some(None), _) if !reopened => Tie::Ended("its process is gone"),
            (_, Some(None)) => Tie::Ended("its process is gone"),
            _ => Tie::Unknown,
        }
    }

    /// Whether the client that had this port is gone, and not merely a program that we do not know.
    fn is_deserted(&self, port: u16, live: &[(&Client, Process)]) -> bool {
        let survey = self.surveyor.latest();
        let died = survey.clients().iter().any(|client| client.ports.contains(&port));
        // Having found the server among them shows that Codex's processes can be recognised here.
        let recognisable = live.iter().any(|(client, _)| client.is_server);
        died || recognisable
    }

    fn opened_at(&self, id: &str) -> Option<Timestamp> {
        self.surveyor.locks.by_thread.get(id).map(|lock| lock.modified)
    }

    /// Leaves each process with the thread that it last turned to, or was last typed to.
    fn leave_one_each(&self, ties: &mut BTreeMap<String, Tie>) {
        let mut by_process: HashMap<ProcessId, Vec<_>> = HashMap::new();
        for (id, tie) in ties.iter() {
            let Some(process) = tie.process() else { continue };
            let typed_at = self.rollout(id).and_then(|own| own.summary().trail.turns.human_at);
            let certain = matches!(tie, Tie::Shown { doubt: None, .. });
            let rank = (certain, self.opened_at(id).max(typed_at), id.clone());
            by_process.entry(process.id).or_default().push(rank);
        }
        for mut ranked in by_process.into_values() {
            ranked.sort();
            ranked.pop();
            for (.., id) in ranked {
                ties.insert(id, Tie::Ended("replaced by another session"));
            }
        }
    }
}
