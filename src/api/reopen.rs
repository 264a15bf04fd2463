//! Opening an ended session again, and listing those that were lost with their terminal.

use super::Client;
use super::dispatch::Planned;
use crate::engine::launch::successor::Successor;
use crate::engine::observe::Depth;
use crate::engine::observe::open_sessions::OpenSessions;
use crate::model::action::{Action, ResumeFlags};
use crate::model::error::{ApiError, ApiResult};
use crate::model::ids::SessionId;
use crate::model::open_session::{OpenSession, Restorable};
use crate::model::reply::{ActionOutcome, Prepared, Preview};
use std::collections::BTreeMap;

impl Client {
    pub(super) fn prepare_reopen(
        &self,
        id: &SessionId,
        keeping: ResumeFlags,
        focus: bool,
    ) -> ApiResult<Prepared> {
        let old = self.glance_at(id)?;
        let label = old.session.label();
        if old.facts.process.is_some() {
            let preview = Preview::plain(
                label,
                "it is open already, so its pane is brought to the front",
                None,
            );
            return Ok(Prepared::new(
                preview,
                Some(self.issue(Planned::Action(Action::Focus(id.clone())))?),
            ));
        }
        let successor =
            Successor::reopening(old, self.open_sessions().get(id), keeping, self.host());
        self.prepare_successor(label, successor.map_err(ApiError::refused)?, |successor| {
            Planned::Reopen { successor, focus }
        })
    }

    pub(super) fn reopen(&self, successor: &Successor, focus: bool) -> ApiResult<ActionOutcome> {
        let mut observer = self.observer();
        observer.old_files.extend(successor.old.facts.transcript.clone());
        let session =
            self.starter().reopen(successor, focus, &mut observer).map_err(ApiError::failed)?;
        let message = format!("reopened {}", session.label());
        Ok(ActionOutcome { message, ..ActionOutcome::started(session) })
    }

    /// The engine's list of open sessions, with the ends that no engine has seen yet.
    fn open_sessions(&self) -> BTreeMap<SessionId, OpenSession> {
        let mut open = self.saved_state().open;
        OpenSessions::default().settle(&mut open, &[]);
        open
    }

    /// Lists this machine's sessions that ended together or with their terminal, and are not open again.
    pub fn restorable(&self, keeping: ResumeFlags) -> Vec<Restorable> {
        let mut lost = self.open_sessions();
        lost.retain(|_, record| record.is_lost);
        let ids: Vec<&str> = lost.keys().map(|id| &**id).collect();
        let mut restorable = Vec::new();
        for old in self.glance_with(&ids, Depth::GLANCE) {
            let Some(record) =
                lost.get(&old.session.session_id).filter(|_| old.facts.process.is_none())
            else {
                continue;
            };
            let session = old.session.clone();
            let (command, notes) =
                match Successor::reopening(old, Some(record), keeping, self.host()) {
                    Ok(successor) => (Some(successor.shown().shell_line()), successor.notes()),
                    Err(why) => (None, vec![why.to_string()]),
                };
            restorable.push(Restorable {
                name: record.name.clone().unwrap_or_else(|| session.project().to_owned()),
                session_id: session.session_id,
                provider: session.provider,
                title: session.title,
                cwd: session.cwd,
                last_activity_at: session.last_activity_at,
                mid_turn: record.is_mid_turn,
                command,
                notes,
                was_offered: record.was_offered,
            });
        }
        restorable.sort_by_key(|session| std::cmp::Reverse(session.last_activity_at));
        restorable
    }

    /// Reopens a session that [`Self::restorable`] has listed, without taking the focus.
    pub fn restore(&self, session: SessionId, keeping: ResumeFlags) -> ApiResult<String> {
        let Prepared { preview, ticket, command, .. } =
            self.prepare(Action::Reopen { session, keeping, focus: false })?;
        match ticket.filter(|_| command.is_some()) {
            Some(ticket) => Ok(self.commit(ticket)?.message),
            None => Ok(format!("{} is open already", preview.target)),
        }
    }
}
