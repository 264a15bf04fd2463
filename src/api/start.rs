//! Starting new sessions, and successors that resume an old one. This runs in the caller's process.

use std::path::Path;

use super::Client;
use super::dispatch::Planned;
use crate::engine::launch::SessionStarter;
use crate::engine::launch::successor::Successor;
use crate::engine::observe::Depth;
use crate::model::MARKER;
use crate::model::action::{NewSession, ResumeFlags};
use crate::model::error::{ApiError, ApiResult};
use crate::model::ids::SessionId;
use crate::model::reply::{Check, Prepared, Preview};
use crate::model::session::{Provider, Session};
use crate::model::timeline::{Entry, EntryKind};
use crate::rules::chains;

impl Client {
    /// Turns a folder path that a person typed into an absolute one. A remote path stays as it is.
    pub fn folder(&self, typed: &str) -> String {
        if self.is_remote(typed) {
            return typed.to_owned();
        }
        self.host().absolute(Path::new(typed), None).to_string_lossy().into_owned()
    }

    pub(super) fn preview_start(&self, new: &NewSession) -> ApiResult<Preview> {
        if !self.is_remote(&new.folder) {
            self.starter().check(new, &mut self.observer()).map_err(ApiError::refused)?;
        }
        let route = match &new.worktree {
            Some(branch) => format!("in a new pane, in a worktree on {branch}"),
            None => "in a new pane".into(),
        };
        Ok(Preview::plain(format!("{} in {}", new.provider, new.folder), route, new.prompt.clone()))
    }

    /// Starts a session in a new pane. Returns once it is under way, or waits at a dialog.
    pub(super) fn start(&self, mut new: NewSession) -> ApiResult<Session> {
        // A folder that came over a link may still be relative to the home folder.
        let folder = self.host().absolute(Path::new(&new.folder), Some(&self.host().home));
        new.folder = folder.to_string_lossy().into_owned();
        self.starter().start(&new, &mut self.observer()).map_err(ApiError::failed)
    }

    pub(super) fn prepare_resume(
        &self,
        id: &SessionId,
        keeping: ResumeFlags,
        agent: Option<Provider>,
        by_agent: bool,
    ) -> ApiResult<Prepared> {
        let (mut old, observer) = self.locate(id, Depth::COSTED)?;
        chains::recall(&mut old, &mut self.saved_state());
        let again = if old.session.successor_id.is_some() { ", resumed once already," } else { "" };
        let label = old.session.label() + again;
        let successor = match agent.filter(|agent| *agent != old.session.provider) {
            Some(other) => Successor::in_other_agent(old, other, self.last_prompt(id), self.host()),
            None => Successor::of(old, keeping, self.host(), &observer.terminals),
        };
        let successor = successor.map_err(ApiError::refused)?;
        self.prepare_successor(label, successor, |successor| Planned::Resume {
            successor,
            by_agent,
        })
    }

    /// Shows a successor's command and what it will lack. `plan` makes the work behind its ticket.
    pub(super) fn prepare_successor(
        &self,
        label: String,
        successor: Successor,
        plan: impl FnOnce(Box<Successor>) -> Planned,
    ) -> ApiResult<Prepared> {
        let command = successor.shown();
        let cautions =
            successor.notes().into_iter().map(|finding| Check { passed: false, finding });
        let preview = Preview {
            checks: cautions.collect(),
            ..Preview::plain(label, "in a new pane", Some(command.shell_line()))
        };
        let ticket = self.issue(plan(successor.into()))?;
        Ok(Prepared { command: Some(command), ..Prepared::new(preview, Some(ticket)) })
    }

    /// The session's latest prompt that is not one of ours.
    fn last_prompt(&self, id: &SessionId) -> Option<String> {
        let is_it = |entry: &Entry| entry.kind == EntryKind::Prompt && !entry.text.contains(MARKER);
        let read = self.read_back(&id.into(), None, &|entries| entries.iter().any(is_it)).ok()?;
        read.entries.into_iter().rfind(is_it).map(|entry| entry.text)
    }

    pub(super) fn resume(&self, successor: &Successor, by_agent: bool) -> ApiResult<String> {
        let resumed = self.starter().resume(successor, by_agent, &mut self.observer());
        let effect = resumed.map_err(ApiError::failed)?;
        self.record(&effect);
        Ok(effect.event.message())
    }

    pub(super) fn starter(&self) -> SessionStarter<'_> {
        SessionStarter {
            host: self.host(),
            settings: self.settings(),
            state_file: self.state_file(),
        }
    }
}
