//! Writing a message, whose draft stays until the message has gone.

use super::Update;
use crate::model::action::{Control, ControlRequest};
use crate::model::ids::Target;
use crate::model::message;
use crate::tui::message::{Content, Outcome};
use crate::tui::overlay::{Compose, Overlay, text_field};

impl Update<'_> {
    pub(super) fn open_compose(&mut self, targets: Vec<Target>, after_turn: bool) {
        let editor =
            text_field(self.app.drafts.get(&draft_key(&targets)).map_or("", String::as_str));
        self.app.overlay = Some(Overlay::Compose(Compose { targets, after_turn, editor }.into()));
    }

    pub(super) fn save_draft(&mut self) {
        if let Some(Overlay::Compose(compose)) = &self.app.overlay {
            self.app.drafts.insert(draft_key(&compose.targets), compose.editor.lines().join("\n"));
        }
    }

    /// Goes on to the confirm dialog, with the text as it was written.
    pub(super) fn review_message(&mut self) {
        let Some(Overlay::Compose(compose)) = &self.app.overlay else { return };
        let text = match message::verbatim(&compose.editor.lines().join("\n")) {
            Ok(text) => Some(text),
            Err(why) => return self.toast(Err(why)),
        };
        let request = |target: &Target| ControlRequest {
            text: text.clone(),
            after_turn: compose.after_turn,
            ..ControlRequest::new(target.clone(), Control::Verbatim)
        };
        self.confirm(compose.targets.iter().map(request).collect());
    }

    /// Reports what came of each request. Rows stay marked, and the draft stays, where one failed.
    pub(super) fn sent(&mut self, mut results: Vec<(ControlRequest, Outcome)>) {
        let targets: Vec<Target> =
            results.iter().map(|(request, _)| request.target.clone()).collect();
        let failed: Vec<Target> = results
            .iter()
            .filter(|(_, outcome)| outcome.is_err())
            .map(|(request, _)| request.target.clone())
            .collect();
        self.app.marked.retain(|target| !targets.contains(target) || failed.contains(target));
        let Some((first, _)) = results.first() else { return };
        let is_sent_text = |draft: &String| message::verbatim(draft).ok() == first.text;
        if self.app.drafts.get(&draft_key(&targets)).is_some_and(is_sent_text)
            && let Some(draft) = self.app.drafts.remove(&draft_key(&targets))
            && !failed.is_empty()
        {
            self.app.drafts.insert(draft_key(&failed), draft);
        }
        if results.len() == 1 {
            return self.toast(results.remove(0).1);
        }
        let summary = format!("Done in {} of {}.", results.len() - failed.len(), results.len());
        self.toast(if failed.is_empty() {
            Ok(summary)
        } else {
            Err(summary + " The others stay marked.")
        });
        if self.app.overlay.is_none() {
            let outcomes = results.into_iter().map(|(request, outcome)| (request.target, outcome));
            self.open_pager("Results", Content::Results(outcomes.collect()));
            self.pause_keys();
        }
    }
}

/// Each session has its own draft. A message to several shares one, whichever rows are marked.
fn draft_key(targets: &[Target]) -> Option<Target> {
    if let [only] = targets { Some(only.clone()) } else { None }
}
