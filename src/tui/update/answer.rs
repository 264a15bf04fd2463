//! The dialog that shows an agent's request in full, and answers exactly that request.

use super::Update;
use crate::model::ids::SessionId;
use crate::model::now::Answer;
use crate::model::session::Attention;
use crate::tui::form::cycled;
use crate::tui::keys::KeyAction;
use crate::tui::message::{Outcome, Task};
use crate::tui::overlay::{AnswerDialog, Overlay, Writing, text_field};
use crate::tui::tab::Tab;

impl Update<'_> {
    pub(super) fn open_answer(&mut self, session_id: SessionId) {
        self.run(Task::ReadRequest(session_id.clone()));
        let dialog = AnswerDialog { session_id, ..AnswerDialog::default() };
        self.app.overlay = Some(Overlay::Answer(dialog.into()));
    }

    pub(super) fn act_in_answer(&mut self, action: KeyAction) {
        let Some(Overlay::Answer(dialog)) = &mut self.app.overlay else { return };
        if action == KeyAction::Close {
            match dialog.editor.take() {
                Some((Writing::Reason, editor)) => dialog.reason = editor.lines().join("\n"),
                Some(_) => {}
                None => self.app.overlay = None,
            }
            return;
        }
        let Some(request_id) = dialog.request().map(|request| request.id.clone()) else {
            return self.toast(Err("there is no request here to answer".into()));
        };
        match answer_after(dialog, action) {
            Ok(None) => {}
            Ok(Some(answer)) => {
                let task = Task::Answer(dialog.session_id.clone(), request_id, answer);
                self.close_with(task);
            }
            Err(why) => self.toast(Err(why.into())),
        }
    }

    /// Reports an answer. If it was taken, this selects the next session that waits for one.
    pub(super) fn answered(&mut self, id: &SessionId, outcome: Outcome) {
        let app = &*self.app;
        let is_still_there = app.tab == Tab::Sessions
            && app.overlay.is_none()
            && app.reader.is_none()
            && app.selected_session().is_some_and(|session| session.session_id == *id);
        let rows = app.session_rows();
        let next = rows.iter().position(|row| {
            let session = row.node.session;
            session.session_id != *id && session.attention.contains(&Attention::Answer)
        });
        match (outcome, next) {
            (Ok(done), Some(next)) if is_still_there => {
                let name = rows[next].node.session.called().to_owned();
                self.select(next);
                self.toast(Ok(format!("{done}. Next, {name} needs you (A).")));
            }
            (outcome, _) => self.toast(outcome),
        }
    }
}

/// Applies a key to the dialog, and returns the answer if the key gives one.
fn answer_after(
    dialog: &mut AnswerDialog,
    action: KeyAction,
) -> Result<Option<Answer>, &'static str> {
    let modes = dialog.request().and_then(|request| request.plan.clone()).map(|plan| plan.modes);
    let row =
        dialog.rows().get(dialog.index).map(|(question, choice)| (*question, choice.is_some()));
    match (action, row) {
        (KeyAction::Submit, _) => return Ok(finish_writing(dialog)),
        (KeyAction::Deny, _) => return Ok(Some(Answer::Deny(None))),
        (KeyAction::Yes, Some(_)) => return chosen(dialog).map(Some),
        (KeyAction::Yes, None) => {
            let mode = modes.and_then(|modes| modes.into_iter().nth(dialog.index));
            return Ok(Some(mode.map_or(Answer::Allow, |mode| Answer::Approve(mode.label))));
        }
        (KeyAction::GiveReason, _) => {
            dialog.editor = Some((Writing::Reason, text_field(&dialog.reason)));
        }
        (KeyAction::Move(by), None) => {
            dialog.scroll.update(|scroll| scroll.saturating_add_signed(by));
        }
        (KeyAction::Move(by), Some(_)) => {
            dialog.index = dialog.index.saturating_add_signed(by).min(dialog.rows().len() - 1);
        }
        (KeyAction::Toggle, None) => {
            dialog.index = cycled(dialog.index, 1, modes.map_or(1, |modes| modes.len()));
        }
        (KeyAction::Toggle, Some((question, is_choice))) => {
            if dialog.marked.remove(&dialog.index) {
                return Ok(None);
            }
            if is_choice {
                mark(dialog, question);
            } else {
                let words = dialog.own_words.get(&question).map_or("", String::as_str);
                dialog.editor = Some((Writing::Answer(question), text_field(words)));
            }
        }
        _ => {}
    }
    Ok(None)
}

/// Marks the cursor's row. In a question that takes one choice, that unmarks the others.
fn mark(dialog: &mut AnswerDialog, question: usize) {
    if dialog.request().is_some_and(|request| !request.questions[question].multi_select) {
        let questions: Vec<usize> = dialog.rows().iter().map(|(nth, _)| *nth).collect();
        dialog.marked.retain(|other| questions[*other] != question);
    }
    dialog.marked.insert(dialog.index);
}

/// Closes the editor. A reason is sent with its denial at once, but an answer still needs a yes.
fn finish_writing(dialog: &mut AnswerDialog) -> Option<Answer> {
    let (writing, editor) = dialog.editor.take()?;
    let words = editor.lines().join("\n").trim().to_owned();
    match writing {
        _ if words.is_empty() => None,
        Writing::Reason => Some(Answer::Deny(Some(words))),
        Writing::Answer(question) => {
            dialog.own_words.insert(question, words);
            mark(dialog, question);
            None
        }
    }
}

fn chosen(dialog: &AnswerDialog) -> Result<Answer, &'static str> {
    let rows = dialog.rows();
    let mut labels =
        vec![Vec::new(); dialog.request().map_or(0, |request| request.questions.len())];
    for (question, choice) in dialog.marked.iter().map(|at| rows[*at]) {
        let words = choice.map_or_else(|| &dialog.own_words[&question], |choice| &choice.label);
        labels[question].push(words.as_str());
    }
    if labels.iter().any(Vec::is_empty) {
        return Err("mark a choice for each question with Space");
    }
    let joined = |separator| labels.iter().map(|labels| labels.join(separator)).collect();
    let has_own_words = dialog.marked.iter().any(|at| rows[*at].1.is_none());
    Ok(if has_own_words { Answer::Write(joined(", ")) } else { Answer::Choose(joined("\n")) })
}
