//! The History pane's search, and getting sessions back.

use super::Update;
use crate::model::action::{Action, ResumeFlags};
use crate::model::ids::{SessionId, Target};
use crate::model::open_session::Restorable;
use crate::model::search::Hits;
use crate::model::text::counted;
use crate::tui::app::Selection;
use crate::tui::keys::KeyAction;
use crate::tui::message::{Content, Outcome, Page, Task};
use crate::tui::overlay::{Overlay, RestoreDialog};
use crate::tui::reader::Goal;
use crate::tui::tab::Tab;

impl Update<'_> {
    /// Starts a search if the words have changed. Only one runs at a time, so typing queues nothing.
    pub(super) fn follow_history(&mut self) {
        let history = &mut self.app.history;
        if self.app.tab != Tab::History || self.app.replay.is_some() || history.is_searching {
            return;
        }
        let wanted = history.wanted();
        if history.asked.as_ref() != Some(&wanted) {
            history.asked = Some(wanted.clone());
            history.is_searching = true;
            self.run(Task::Search(wanted));
        }
    }

    pub(super) fn take_hits(&mut self, found: Result<Hits, String>) {
        self.app.history.is_searching = false;
        self.app.history.found = Some(found);
        self.app.selections[Tab::History as usize] = Selection::default();
    }

    /// Does an action on a session that need not be listed. Returns false for any other action.
    pub(super) fn act_on_any_session(&mut self, action: KeyAction) -> bool {
        let hit = self.app.selected_hit().filter(|_| self.app.reader.is_none());
        let (id, label) = match (&self.app.reader, hit, self.app.selected_session()) {
            (Some(reader), ..) => (reader.target.session_id.clone(), reader.title.clone()),
            (_, Some(hit), _) => (hit.session_id.clone(), hit.label()),
            (.., Some(session)) => (session.session_id.clone(), session.label()),
            _ => return false,
        };
        match (action, hit) {
            (KeyAction::Inspect, Some(hit)) => {
                let goal = Goal::At(hit.offset);
                self.open_reader(Target::from(&id), label, Some(goal));
                let words = self.app.history.wanted().words;
                if let Some((reader, word)) =
                    self.app.reader.as_mut().zip(words.iter().max_by_key(|word| word.len()))
                {
                    reader.search = word.to_lowercase();
                }
            }
            (KeyAction::Reopen, Some(hit)) if hit.is_open => {
                self.run(Task::Perform(Action::Focus(id)));
            }
            (KeyAction::Reopen, _) => self.offer_reopen(id),
            (KeyAction::Changes, _) => {
                self.open_page(format!("{label} · changes"), Page::Changes(id));
            }
            (KeyAction::CloseSession, _) => {
                self.run(Task::Offer(Action::Close { session: id, remove_worktree: false }));
            }
            _ => return false,
        }
        true
    }

    pub(super) fn offer_reopen(&mut self, session: SessionId) {
        self.run(Task::Offer(Action::Reopen {
            session,
            keeping: ResumeFlags::WhatIsSafe,
            focus: true,
        }));
    }

    /// Asks for the lost sessions once, when the status first counts some.
    pub(super) fn follow_restorable(&mut self) {
        let app = &mut *self.app;
        if app.status.restorable == 0 {
            app.has_checked_restorable = false;
        } else if app.engine_obstacle().is_none()
            && !std::mem::replace(&mut app.has_checked_restorable, true)
        {
            self.run(Task::ListRestorable(false));
        }
    }

    pub(super) fn offer_restore(&mut self, lost: Vec<Restorable>, is_asked: bool) {
        if lost.is_empty() && is_asked {
            return self.toast(Err(
                "no session has ended with its terminal; pane 6 has the latest".into(),
            ));
        }
        if self.app.overlay.is_some()
            || !(is_asked || lost.iter().any(|session| !session.was_offered))
        {
            return;
        }
        let ticked = |session: Restorable| {
            let can_reopen = session.command.is_some();
            (session, can_reopen)
        };
        let sessions = lost.into_iter().map(ticked).collect();
        self.app.overlay = Some(Overlay::Restore(RestoreDialog { sessions, index: 0 }));
        // A user who has pressed no key yet cannot be in the middle of typing.
        if !is_asked && self.app.has_had_key {
            self.pause_keys();
        }
    }

    pub(super) fn act_in_restore(&mut self, action: KeyAction) {
        let Some(Overlay::Restore(RestoreDialog { sessions, index })) = &mut self.app.overlay
        else {
            return;
        };
        let ticked = sessions.iter().filter(|(_, is_ticked)| *is_ticked);
        let ticked: Vec<SessionId> =
            ticked.map(|(session, _)| session.session_id.clone()).collect();
        match action {
            KeyAction::Move(by) => *index = index.saturating_add_signed(by).min(sessions.len() - 1),
            KeyAction::Toggle => sessions[*index].1 ^= true,
            KeyAction::Yes | KeyAction::Deny if ticked.is_empty() => {
                self.toast(Err("no session is ticked".into()));
            }
            KeyAction::Yes => {
                self.toast(Ok(format!("Reopening {}…", counted(ticked.len(), "session"))));
                self.close_with(Task::Restore(ticked));
            }
            KeyAction::Deny => {
                self.close_with(Task::Perform(Action::Dismiss { sessions: ticked, forget: true }));
            }
            KeyAction::Close => self.app.overlay = None,
            _ => {}
        }
    }

    pub(super) fn restored(&mut self, results: Vec<(Target, Outcome)>) {
        let failures = results.iter().filter(|(_, outcome)| outcome.is_err()).count();
        if failures == 0 {
            return self.toast(Ok(format!("Reopened {}.", counted(results.len(), "session"))));
        }
        self.toast(Err(format!("{} could not be reopened", counted(failures, "session"))));
        if self.app.overlay.is_none() {
            self.open_pager("Restored", Content::Results(results));
        }
    }
}
