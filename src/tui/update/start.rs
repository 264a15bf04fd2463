//! Starting a session, and stopping or retrying an execution. Each is described and then asked about.

use std::cmp::Reverse;

use super::Update;
use crate::model::action::{Action, ExecutionName, Retry};
use crate::model::execution::{AttemptStatus, Execution};
use crate::model::ids::Ticket;
use crate::model::session::Provider;
use crate::tui::form::NewForm;
use crate::tui::keys::KeyAction;
use crate::tui::message::Task;
use crate::tui::overlay::Overlay;

impl Update<'_> {
    pub(super) fn open_form(&mut self) {
        let mut form =
            self.app.form_draft.take().unwrap_or_else(|| match self.app.selected_session() {
                Some(session) => {
                    NewForm::new(session.provider, session.cwd.as_deref().unwrap_or_default())
                }
                None => NewForm::new(Provider::default(), ""),
            });
        let mut sessions: Vec<_> = self.app.status.sessions.iter().collect();
        sessions.sort_by_key(|session| Reverse(session.last_activity_at));
        form.recent.clear();
        for folder in sessions.iter().flat_map(|session| session.repo.iter().chain(&session.cwd)) {
            if !form.recent.contains(folder) {
                form.recent.push(folder.clone());
            }
        }
        self.app.overlay = Some(Overlay::New(form.into()));
    }

    pub(super) fn act_in_form(&mut self, action: KeyAction) {
        let Some(Overlay::New(form)) = &mut self.app.overlay else { return };
        match action {
            KeyAction::NextField(by) => form.next_field(by),
            KeyAction::Move(by) => form.choose(by),
            KeyAction::Submit => {
                self.app.form_draft = Some((**form).clone());
                let start = Action::Start(form.session());
                self.run(Task::Offer(start));
            }
            KeyAction::Close => {
                self.app.form_draft = Some((**form).clone()).filter(|form| !form.prompt.is_empty());
                self.app.overlay = None;
            }
            _ => {}
        }
    }

    /// Asks whether to do what was described, unless the user has gone on to something else.
    pub(super) fn offered(&mut self, action: &Action, offer: Result<(String, Ticket), String>) {
        let (title, is_awaited) = match (action, &self.app.overlay) {
            (Action::Start(_), overlay) => ("Start it?", matches!(overlay, Some(Overlay::New(_)))),
            (Action::StopExecution { .. }, overlay) => ("Stop it?", overlay.is_none()),
            (Action::RetryNode { .. }, overlay) => ("Retry it?", overlay.is_none()),
            (Action::Reopen { .. }, overlay) => ("Reopen it?", overlay.is_none()),
            (Action::Close { .. }, overlay) => ("Close it?", overlay.is_none()),
            (_, overlay) => ("Resume", overlay.is_none()),
        };
        match offer {
            Ok((text, ticket)) if is_awaited => self.ask(title, text, Task::Commit(ticket)),
            Ok(_) => {}
            Err(why) => self.toast(Err(why)),
        }
    }

    /// Lists the open executions to stop, or the nodes whose last attempt failed or was stopped.
    pub(super) fn pick_from_executions(&mut self, action: KeyAction) {
        let mut options = Vec::new();
        for run in self.app.status.executions.iter().filter(|run| run.is_open()) {
            let owner = run.session_id.as_ref().and_then(|id| self.app.session(id));
            let called = match owner {
                Some(session) => format!("{}, in {}", run.called(), session.called()),
                None => run.called().to_owned(),
            };
            if action == KeyAction::Stop {
                let stop =
                    Action::StopExecution { execution: name_of(run), node: None, reason: None };
                options.push((called, Task::Offer(stop)));
                continue;
            }
            for (node, state) in &run.node_states {
                if matches!(state.status, AttemptStatus::Failed | AttemptStatus::Stopped) {
                    let (execution, retry) = (name_of(run), Retry::default());
                    let again = Action::RetryNode { execution, node: node.clone(), retry };
                    options.push((
                        format!("{node} ({}) of {called}", state.status),
                        Task::Offer(again),
                    ));
                }
            }
        }
        let (title, none) = match action {
            KeyAction::Stop => ("Stop which execution?", "no execution is open"),
            _ => ("Retry which node?", "no open execution has a failed or stopped node"),
        };
        if options.is_empty() {
            return self.toast(Err(none.into()));
        }
        self.app.overlay = Some(Overlay::Pick { title, options, index: 0 });
    }
}

fn name_of(run: &Execution) -> ExecutionName {
    ExecutionName { id: run.id.clone(), session: run.session_id.as_ref().map(ToString::to_string) }
}
