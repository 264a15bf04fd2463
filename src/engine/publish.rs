//! The last part of a step: building the status, publishing it and answering the requests.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::Engine;
use super::outputs::status_file::document;
use super::socket::ControlSocket;
use crate::model::execution::Execution;
use crate::model::observed::Observed;
use crate::model::session::Session;
use crate::model::status::{Pending, Problem, Status};
use crate::model::time::Timestamp;
use crate::rules;
use crate::rules::delivery::outbox;
use crate::system::jobs;
use crate::system::watcher::FolderWatcher;

impl Engine {
    pub(super) fn publish(&mut self, heartbeat: bool, stopped_at: Option<Timestamp>) {
        let mut problems: BTreeSet<Problem> = self.observer.report.problems.clone();
        problems.extend(self.state_file.problems().chain(self.policy_reader.problems()));
        problems.extend(self.watcher.as_ref().and_then(FolderWatcher::problem));
        problems.extend(self.today.problems());
        if let ControlSocket::Failed(problem) = &self.socket {
            problems.insert(problem.clone());
        }
        problems.extend(self.seen.presence_problem.iter().cloned().chain(jobs::problems()));
        let mut status = Status {
            daemon_pid: Some(std::process::id()),
            started_at: Some(self.started_at),
            stopped_at,
            sessions: self.rows(),
            pending: self.pending(),
            policies: self.seen.policies.clone(),
            spent_today_usd: self.seen.spent_today.map(|spend| spend.priced_usd),
            quota: rules::quota::published(&self.state_file.state.accounts),
            restorable: self
                .state_file
                .state
                .open
                .values()
                .filter(|session| session.is_lost)
                .count(),
            executions: self.seen.executions.clone(),
            ..document(&self.settings, problems)
        };
        self.hosts.add_to(&mut status, &self.settings.current.settings);
        if !self.settings.current.settings.excerpts {
            for session in status.sessions.iter_mut().filter(|session| session.host.is_some()) {
                Arc::make_mut(session).forget_text();
            }
            status.executions.iter_mut().for_each(Execution::forget_text);
        }
        let path = &self.settings.current.status_file;
        if let Some(snapshot) = self.outputs.publish(status, &self.seen.sessions, path, heartbeat) {
            self.inbox.snapshots.send_replace(Some(snapshot));
        }
        for (responder, reply) in self.replies.drain(..) {
            responder.reply(reply);
        }
    }

    /// Returns the rows to publish. An unchanged row shares the `Arc` that was published before.
    fn rows(&mut self) -> Vec<Arc<Session>> {
        let (settings, now) = (&self.settings.current.settings, Timestamp::now());
        let published = self.outputs.published().sessions.iter();
        let published: HashMap<_, _> = published.map(|row| (&row.session_id, row)).collect();
        let row_of = |observed: &mut Observed| {
            let memory = self.state_file.state.sessions.get(&observed.session.session_id);
            rules::assess::conclude(observed, memory, settings, now);
            let mut session = Cow::Borrowed(&observed.session);
            if !settings.excerpts {
                session.to_mut().forget_text();
            }
            match published.get(&session.session_id) {
                Some(&row) if **row == *session => Arc::clone(row),
                _ => Arc::new(session.into_owned()),
            }
        };
        self.seen.sessions.iter_mut().map(row_of).collect()
    }

    pub(super) fn pending(&self) -> Vec<Pending> {
        let (state, settings) = (&self.state_file.state, &self.settings.current.settings);
        let mut pending = Vec::new();
        for observed in &self.seen.sessions {
            if let Some(outbox) = state.outbox(&observed.session.session_id) {
                pending.extend(outbox::pending(observed, outbox, settings));
            }
        }
        pending
    }
}
