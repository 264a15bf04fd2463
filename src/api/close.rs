//! Ending an idle agent gracefully, with its pane and its worktree if we made them.

use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::Client;
use super::dispatch::Planned;
use crate::agents;
use crate::engine::launch::worktree::Removable;
use crate::engine::observe::{Depth, launches};
use crate::model::action::{Action, Control, ControlRequest};
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::event::EventKind;
use crate::model::ids::SessionId;
use crate::model::observed::{Observed, Process};
use crate::model::reply::{Check, Prepared, Preview};
use crate::model::screen::InputBox;
use crate::model::time::Timestamp;
use crate::rules::Effect;
use crate::rules::delivery::outbox;
use crate::system::process;

const PATIENCE: Duration = Duration::from_secs(15);

impl Client {
    pub(super) fn prepare_close(
        &self,
        id: &SessionId,
        remove_worktree: bool,
    ) -> ApiResult<Prepared> {
        let (observed, worktree) = self.check_close(id, remove_worktree)?;
        let mut steps = Vec::from_iter(
            observed.facts.process.map(|_| "end its agent; `reopen` opens it again".to_owned()),
        );
        let mut cautions = Vec::from_iter(
            observed
                .session
                .lifecycle_detail
                .as_ref()
                .filter(|_| observed.facts.process.is_some())
                .map(|detail| format!("its state is: {detail}")),
        );
        if let Some(Removable { checkout, ignored, .. }) = &worktree {
            steps.push(format!(
                "remove the worktree {}, and its branch if that is merged",
                checkout.top.display()
            ));
            if !ignored.is_empty() {
                cautions
                    .push(format!("what git ignores there is deleted too: {}", ignored.join(", ")));
            }
        }
        let preview = Preview {
            checks: cautions.into_iter().map(|finding| Check { passed: false, finding }).collect(),
            ..Preview::plain(observed.session.label(), steps.join("; then "), None)
        };
        let action = Action::Close { session: id.clone(), remove_worktree };
        Ok(Prepared::new(preview, Some(self.issue(Planned::Action(action))?)))
    }

    /// Checks that closing the session would lose nothing. Returns it, with the worktree to remove.
    fn check_close(
        &self,
        id: &SessionId,
        remove_worktree: bool,
    ) -> ApiResult<(Observed, Option<Removable>)> {
        self.may_message()?;
        let (observed, observer) = self.locate(id, Depth::GLANCE)?;
        let Observed { session, facts } = &observed;
        let refuse =
            |why: &str| ApiError::refused(format!("{} is not closed: {why}", session.label()));
        let agent = agents::of(session.provider)
            .ok_or_else(|| refuse("it is a plain shell; type exit there"))?;
        let state = self.saved_state();
        let input = facts.innermost_place().map(|place| {
            observer.terminals.of(place).read_screen(place).map(|screen| agent.read_box(&screen))
        });
        let obstacle = match facts.process {
            None if session.is_ended() && remove_worktree => None,
            None if session.is_ended() => Some("it has ended already"),
            None => Some("no live process is known to hold it"),
            Some(_) if facts.identity_doubt.is_some() => facts.identity_doubt.as_deref(),
            Some(_) if facts.is_in_background => {
                Some("its process shows another session, which would end too")
            }
            Some(process) if process.suspended => Some("it is suspended; bring it back with `fg`"),
            Some(_)
                if !session.is_between_turns()
                    || session.waits_for_reset()
                    || outbox::is_about_to_work(&observed, state.outbox(id), Timestamp::now()) =>
            {
                Some("it is not idle; wait for it, or interrupt it first")
            }
            Some(_) if input.is_none() => Some(
                "its input box cannot be seen from here, and may hold a draft; quit it in its own terminal",
            ),
            Some(_) if !matches!(input, Some(Ok(InputBox::Empty { .. }))) => {
                Some("its input box may hold a draft, which would be lost; clear it first")
            }
            Some(_) => None,
        };
        if let Some(why) = obstacle {
            return Err(refuse(why));
        }
        let others = self.clone().watching_all().glance();
        let would_end_too = |other: &&Observed| {
            other.facts.is_in_background
                && other.is_working()
                && other.facts.process == facts.process
        };
        if let Some(other) = others.iter().find(would_end_too) {
            return Err(refuse(&format!("{} works in its process too", other.session.label())));
        }
        if !remove_worktree {
            return Ok((observed, None));
        }
        let worktree =
            Removable::check(self.host(), Path::new(session.cwd.as_deref().unwrap_or("/")));
        let worktree = worktree.map_err(|error| refuse(&format!("{error:#}")))?;
        let shares_it = |other: &&Observed| {
            let is_inside = other
                .session
                .cwd
                .as_ref()
                .is_some_and(|cwd| Path::new(cwd).starts_with(&worktree.checkout.top));
            is_inside
                && other.session.session_id != *id
                && (other.facts.process.is_some() || other.is_working())
        };
        if let Some(other) = others.iter().find(shares_it) {
            return Err(refuse(&format!("{} works in its worktree too", other.session.label())));
        }
        Ok((observed, Some(worktree)))
    }

    pub(super) fn close(&self, id: &SessionId, remove_worktree: bool) -> ApiResult<String> {
        let (observed, worktree) = self.check_close(id, remove_worktree)?;
        let mut done = Vec::new();
        if let Some(process) = observed.facts.process {
            self.end(&observed, process)?;
            self.record(&Effect::record(&observed, EventKind::Control, "closed", Timestamp::now()));
            done.push("closed".to_owned());
            // Sessions that a script closes one after another must not look as if they were lost.
            self.change_state(&Action::Dismiss { sessions: vec![id.clone()], forget: true })?;
        }
        let label = observed.session.label();
        if let Some(worktree) = worktree {
            let failed = |error| {
                ErrorKind::OutcomeUnknown.because(format!(
                    "{label} has ended, but its worktree was not removed: {error:#}"
                ))
            };
            done.push(worktree.remove(self.host()).map_err(failed)?);
        }
        Ok(format!("{label}: {}", done.join(", ")))
    }

    fn end(&self, Observed { session, .. }: &Observed, process: Process) -> ApiResult<()> {
        let (shells, _) = process::pane_lineage(process);
        let is_our_pane =
            launches::has_started(self.state_file(), &[&[process.id], &shells[..]].concat());
        if let Some(command) =
            agents::of(session.provider).and_then(|agent| agent.info().quit_command)
        {
            let request = ControlRequest {
                text: Some(command.into()),
                message_agents: self.messaging_flag(),
                ..ControlRequest::new(&session.session_id, Control::Verbatim)
            };
            let Prepared { preview, ticket, .. } = self.prepare(Action::Control(request))?;
            self.commit(
                ticket.ok_or_else(|| ApiError::refused(preview.refusal.unwrap_or_default()))?,
            )?;
        } else {
            process::signal(process.id, Signal::TERM);
        }
        let began = Instant::now();
        while process::alive(process.id).is_some() {
            if began.elapsed() > PATIENCE {
                return Err(ErrorKind::OutcomeUnknown
                    .because("it was asked to end, and still runs; look at its pane"));
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        // In cmux our command runs in a shell, and the pane closes when that shell ends.
        if is_our_pane {
            for shell in shells {
                process::signal(shell, Signal::HUP);
            }
        }
        Ok(())
    }
}
