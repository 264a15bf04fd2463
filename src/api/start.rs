//! Starting sessions: new ones, and successors. It is done in the caller's process.

use serde::{Deserialize, Serialize};

use super::Client;
use super::client::Action;
use crate::engine::hosts::picture;
use crate::engine::launch::Starter;
use crate::engine::launch::successor::Successor;
use crate::engine::observe::Depth;
use crate::model::error::{ApiError, ApiResult};
use crate::model::ids::{SessionId, Ticket};
use crate::model::link::{Act, Call, NewSession};
use crate::model::session::Session;
use crate::terminals::NewPane;

/// A resume that can be shown, and then committed.
#[derive(Serialize, Deserialize)]
pub struct PreparedResume {
    pub label: String,
    pub command: NewPane,
    /// A value that may be a secret is not in `command` as it will be passed on.
    pub hides_a_value: bool,
    pub ticket: Ticket,
}

impl Client {
    /// Returns once the session is under way, or waits at a dialog.
    pub fn start(&self, new: &NewSession) -> ApiResult<Session> {
        self.caller.must_be_person()?;
        self.refuse_in_dry_run()?;
        if let Some(there) = self.there(&new.folder.to_string_lossy())? {
            let start = Act::Start(NewSession { folder: there.own.into(), ..new.clone() });
            return there
                .link
                .call(&Call::Act(start))
                .map(|session| picture::adopted(session, &there.link.host));
        }
        self.starter().start(new, &mut self.observer()).map_err(ApiError::failed)
    }

    /// A `plain` successor has the agent's defaults, and not the old session's choices.
    pub fn prepare_resume(&self, id: &SessionId, plain: bool) -> ApiResult<PreparedResume> {
        self.caller.must_be_person()?;
        if let Some(there) = self.there(id)? {
            let theirs: PreparedResume =
                there.link.call(&Call::Act(Act::PrepareResume { session: there.id(), plain }))?;
            return Ok(PreparedResume {
                label: there.link.host.mark(&theirs.label),
                ticket: self.ticket_for(&there.link, theirs.ticket)?,
                ..theirs
            });
        }
        let (old, _) = self.locate(id, Depth::COSTED)?;
        let again = if old.session.successor_id.is_some() { ", resumed once already," } else { "" };
        let label = old.session.label() + again;
        let successor = Successor::of(old, self.host(), plain).map_err(ApiError::refused)?;
        let (command, hides_a_value) = (successor.shown(), successor.hides_a_value());
        Ok(PreparedResume {
            label,
            command,
            hides_a_value,
            ticket: self.issue(Action::Resume(successor.into()))?,
        })
    }

    pub(super) fn resume(&self, successor: &Successor) -> ApiResult<String> {
        let done = self
            .starter()
            .resume(successor, false, &mut self.observer())
            .map_err(ApiError::failed)?;
        self.record(&done);
        Ok(done.event.message)
    }

    pub(super) fn starter(&self) -> Starter<'_> {
        Starter {
            host: self.host(),
            settings: self.settings(),
            state_file: &self.live.current.state_file,
        }
    }
}
