//! The confirm dialog. Only the `y` key sends, and it sends exactly the text that was previewed.

use std::time::Duration;

use super::Update;
use crate::model::action::{Action, Control, ControlRequest};
use crate::model::ids::Ticket;
use crate::model::reply::{Prepared, Preview};
use crate::model::status::Pending;
use crate::model::{MARKER, message};
use crate::tui::keys::KeyAction;
use crate::tui::message::Task;
use crate::tui::overlay::{Confirm, Overlay, text_field};

/// After a dialog opens or closes by itself, keys are ignored until none has been pressed for this
/// long, so that typing meant for something else is not taken as a command.
const TYPING_PAUSE: Duration = Duration::from_millis(1200);

impl Update<'_> {
    fn dialog(&mut self) -> Option<&mut Confirm> {
        match &mut self.app.overlay {
            Some(Overlay::Confirm(confirm)) => Some(confirm),
            _ => None,
        }
    }

    pub(super) fn confirm(&mut self, requests: Vec<ControlRequest>) {
        if let Control::Confirm { id } = &requests[0].control {
            self.app.asked.insert(id.clone());
        }
        self.app.ignore_keys_until = None;
        self.app.overlay = Some(Overlay::Confirm(Box::new(Confirm {
            requests,
            number: 0,
            prepared: Vec::new(),
            asking: false,
            editor: None,
            scroll: 0.into(),
        })));
        self.refresh_preview();
    }

    /// Ignores keys until the typing stops, since a dialog has opened or closed by itself.
    pub(super) fn pause_keys(&mut self) {
        self.app.ignore_keys_until = Some(self.clock + TYPING_PAUSE);
    }

    /// Requests a new preview for the confirm dialog, unless one is on its way or the text is being
    /// edited. Each tick calls this, so the checks stay current while the dialog is open.
    pub(super) fn refresh_preview(&mut self) {
        let number = self.app.previews + 1;
        if let Some(confirm) = self.dialog()
            && !confirm.asking
            && confirm.editor.is_none()
        {
            confirm.number = number;
            confirm.asking = true;
            let requests = confirm.requests.clone();
            self.app.previews = number;
            self.run(Task::Prepare(number, requests));
        }
    }

    pub(super) fn previewed(&mut self, number: u64, prepared: Vec<Result<Prepared, String>>) {
        let Some(confirm) = self.dialog().filter(|confirm| confirm.number == number) else {
            return;
        };
        let is_first = confirm.prepared.is_empty();
        // The previewed text is kept, so that it cannot change while the user reads it.
        for (request, prepared) in confirm.requests.iter_mut().zip(&prepared) {
            if let Ok(Prepared { preview: Preview { text: Some(text), .. }, .. }) = prepared {
                request.text = Some(text.clone());
            }
        }
        confirm.prepared = prepared;
        confirm.asking = false;
        if is_first && self.app.ignore_keys_until.is_some() {
            self.pause_keys();
        }
    }

    /// Returns whether to ignore a key that came within `TYPING_PAUSE`, and if so restarts it.
    pub(super) fn ignores_key(&mut self) -> bool {
        let too_soon = self.app.ignore_keys_until.is_some_and(|until| self.clock < until);
        self.app.ignore_keys_until = too_soon.then(|| self.clock + TYPING_PAUSE);
        too_soon
    }

    pub(super) fn act_in_confirm(&mut self, action: KeyAction) {
        let Some(confirm) = self.dialog() else { return };
        match (action, confirm.control()) {
            (KeyAction::Move(by), _) => {
                confirm.scroll.update(|scroll| scroll.saturating_add_signed(by));
            }
            (KeyAction::EditText, Control::Verbatim) => {
                let targets =
                    confirm.requests.iter().map(|request| request.target.clone()).collect();
                let after_turn = confirm.requests[0].after_turn;
                self.open_compose(targets, after_turn);
            }
            (KeyAction::EditText, _) if confirm.is_editable() => {
                let text = confirm.requests[0].text.as_deref();
                confirm.editor =
                    text.map(|text| text_field(text.trim_start_matches(MARKER).trim_start()));
            }
            (KeyAction::Submit, _) => {
                let typed = confirm.editor.as_ref().map(|editor| editor.lines().join(" "));
                let text = message::sendable(&typed.unwrap_or_default());
                if let Err(why) = message::check_length(&text) {
                    return self.toast(Err(why));
                }
                confirm.requests[0].text = Some(text);
                confirm.editor = None;
                confirm.prepared.clear();
                confirm.asking = false;
                self.refresh_preview();
            }
            (KeyAction::Close, _) if confirm.editor.is_some() => confirm.editor = None,
            (KeyAction::Yes, _) => {
                let tickets: Vec<_> = confirm.prepared.iter().map(ticket_of).collect();
                match tickets.first() {
                    None => self.toast(Err("the checks are still running".into())),
                    Some(Err(why)) if tickets.iter().all(Result::is_err) => {
                        self.toast(Err(why.clone()));
                    }
                    Some(_) => {
                        let task =
                            Task::Send(confirm.requests.iter().cloned().zip(tickets).collect());
                        self.close_with(task);
                        self.toast(Ok("Sending…".into()));
                    }
                }
            }
            (KeyAction::No, Control::Confirm { id }) => {
                let id = id.clone();
                self.close_with(Task::Perform(Action::Reject(id)));
            }
            (KeyAction::No | KeyAction::Close, _) => self.app.overlay = None,
            _ => {}
        }
    }

    pub(super) fn close_with(&mut self, task: Task) {
        self.app.overlay = None;
        self.run(task);
    }

    /// Opens the selected session's pending message, or else the first that needs confirmation.
    pub(super) fn answer_pending(&mut self) {
        let selected = self.app.selected_session().and_then(|session| self.app.pending_of(session));
        let pending = selected.or_else(|| {
            self.app.status.pending.iter().min_by_key(|pending| !pending.needs_confirmation)
        });
        if let Some(pending) = pending {
            self.confirm(vec![confirmation(pending)]);
        }
    }

    /// Opens the confirm dialog once for each pending message that needs confirmation, and closes
    /// the dialog if its message is no longer pending.
    pub(super) fn follow_pending(&mut self) {
        let app = &*self.app;
        match &app.overlay {
            Some(Overlay::Confirm(confirm)) => {
                if let Control::Confirm { id } = confirm.control()
                    && app.status.pending.iter().all(|pending| pending.id != *id)
                {
                    // The user may still be typing, and those keys must not become commands.
                    self.app.overlay = None;
                    self.pause_keys();
                    self.toast(Ok("That message is no longer pending.".into()));
                }
            }
            None if app.engine_obstacle().is_none() && !app.away && !app.untouched => {
                let is_new = |pending: &&Pending| {
                    pending.needs_confirmation && !app.asked.contains(&pending.id)
                };
                if let Some(pending) = app.status.pending.iter().find(is_new) {
                    self.confirm(vec![confirmation(pending)]);
                    self.pause_keys();
                }
            }
            _ => {}
        }
    }
}

fn ticket_of(prepared: &Result<Prepared, String>) -> Result<Ticket, String> {
    let Prepared { ticket, preview, .. } = prepared.clone()?;
    ticket.ok_or(preview.refusal.unwrap_or_default())
}

fn confirmation(pending: &Pending) -> ControlRequest {
    ControlRequest::new(&pending.session_id, Control::Confirm { id: pending.id.clone() })
}
