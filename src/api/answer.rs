//! Answering an agent's permission prompt or question through its channel, without typing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Client;
use super::dispatch::Planned;
use crate::agents;
use crate::engine::observe::Depth;
use crate::model::action::Action;
use crate::model::caller::Caller;
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::event::{EventKind, Excerpt};
use crate::model::ids::SessionId;
use crate::model::now::{Answer, OpenRequest};
use crate::model::observed::Observed;
use crate::model::reply::{Prepared, Preview};
use crate::model::session::Lifecycle;
use crate::model::settings::Settings;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::rules::Effect;
use crate::system::command::Failure;

const PATIENCE: Duration = Duration::from_secs(5);
const CHANGED: &str = "that request is no longer the open one, so nothing was answered";

impl Client {
    /// Returns the permission prompt or question that the session waits on. The error says why
    /// there is none that can be answered from here.
    pub(super) fn open_request(&self, id: &SessionId) -> ApiResult<Arc<OpenRequest>> {
        request_of(&self.glance_at(id)?, self.caller())
    }

    /// Previews an answer. If `wanted` is given, the session's open request must have that id.
    pub(super) fn prepare_answer(
        &self,
        id: &SessionId,
        wanted: Option<&str>,
        answer: &Answer,
    ) -> ApiResult<Prepared> {
        self.may_message()?;
        let observed = self.glance_at(id)?;
        let request = request_of(&observed, self.caller())?;
        if wanted.is_some_and(|wanted| wanted != request.id) {
            return Err(ApiError::refused(format!("{CHANGED}; it now {}", request.now.words())));
        }
        let answer = request.fit(answer).map_err(ApiError::refused)?;
        let shown = text::visible(&request.whole);
        let mut modes = request.plan.iter().flat_map(|plan| &plan.modes);
        let what = match modes.find(|mode| answer == Answer::Approve(mode.label.clone())) {
            Some(mode) => format!("approve the plan; {}", mode.description),
            None => answer.to_string(),
        };
        let preview = Preview::plain(observed.session.label(), what, Some(shown));
        let request_id = Some(request.id.clone());
        let action = Action::Answer { session: id.clone(), request_id: request_id.clone(), answer };
        let ticket = self.issue(Planned::Action(action))?;
        Ok(Prepared { request_id, ..Prepared::new(preview, Some(ticket)) })
    }

    pub(super) fn answer(
        &self,
        id: &SessionId,
        request_id: &str,
        answer: &Answer,
    ) -> ApiResult<String> {
        self.may_message()?;
        let observed = self.glance_at(id)?;
        let request = request_of(&observed, self.caller())?;
        let agent = match agents::of(observed.session.provider) {
            Some(agent) if request.id == request_id => agent,
            _ => return Err(ApiError::refused(CHANGED)),
        };
        let note = agent.answer(&observed, &request, answer).map_err(|failure| match failure {
            Failure::NotStarted(why) => {
                ApiError::refused(format!("your answer was not taken: {why}"))
            }
            unsure => ErrorKind::OutcomeUnknown
                .because(format!("it is not known whether your answer was taken: {unsure}")),
        })?;
        if !self.has_moved_on(&observed, request_id) {
            return Err(ErrorKind::OutcomeUnknown.because(
                "the answer was passed on, but a dialog is still open; look at its terminal",
            ));
        }
        let (done, words) = in_words(&request, answer);
        let effect = Effect::record(&observed, EventKind::Control, &done, Timestamp::now());
        let message = effect.event.message();
        self.record(&Effect { excerpt: words.map(Excerpt::from), ..effect });
        Ok(note.map_or_else(|| message.clone(), |note| format!("{message}; {note}")))
    }

    /// Whether the session stops waiting, or waits on another request, within `PATIENCE`.
    fn has_moved_on(&self, before: &Observed, request_id: &str) -> bool {
        let (began, mut observer) = (Instant::now(), self.observer());
        let id = &before.session.session_id;
        let only = Settings { session: vec![id.to_string()], ..self.settings().clone() };
        let still_waits = |Observed { session, facts }: &Observed| {
            session.session_id == *id
                && session.lifecycle == Lifecycle::NeedsInput
                && session.lifecycle_since == before.session.lifecycle_since
                && facts.request.as_ref().is_none_or(|request| request.id == request_id)
        };
        while observer.scan(&only, Depth::GLANCE).iter().any(still_waits) {
            if began.elapsed() > PATIENCE {
                return false;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        true
    }
}

/// Says what an answer did. The second part quotes the agent or the person, so it is kept apart.
fn in_words(request: &OpenRequest, answer: &Answer) -> (String, Option<String>) {
    let (asked, tool) = (request.now.text.clone(), request.now.tool.as_deref().unwrap_or("a call"));
    let with = |given: &str| {
        Some(format!("{} → {}", text::fit(asked.as_deref()?, 80), text::excerpt(given, 100)))
    };
    let refused = match (&request.plan, request.questions.is_empty()) {
        (Some(_), _) => "sent its plan back".into(),
        (None, true) => format!("denied {tool}"),
        (None, false) => "denied its question".into(),
    };
    match answer {
        Answer::Allow => (format!("allowed {tool}"), asked),
        Answer::Approve(mode) => (format!("approved its plan, in {mode} mode"), asked),
        Answer::Deny(None) => (refused, asked),
        Answer::Deny(Some(why)) => (refused, with(why)),
        Answer::Choose(_) | Answer::Write(_) => {
            ("answered its question".into(), with(&answer.to_string()))
        }
    }
}

fn request_of(
    Observed { session, facts }: &Observed,
    caller: &Caller,
) -> ApiResult<Arc<OpenRequest>> {
    let why = match (&facts.request, agents::of(session.provider)) {
        _ if session.lifecycle != Lifecycle::NeedsInput => {
            let state = session.lifecycle.word();
            let why = format!("it is {state}, and has no open request");
            return Err(ApiError::refused(format!("{}: {why}", session.label())));
        }
        (Some(request), _) => return Ok(Arc::clone(request)),
        (None, Some(_)) if facts.transcript.is_none() => {
            "a start-up dialog, such as whether to trust a folder, is answered in its own terminal"
                .into()
        }
        (None, agent) => format!(
            "it cannot be answered from here: {}",
            agent.map_or("it is a shell", |agent| agent.info().why_unanswerable)
        ),
    };
    let next = match facts.place {
        Some(_) if caller.is_remote() => "Answer it in its terminal".into(),
        Some(_) => format!("`agent-watchdog focus {}` goes there", session.short_id),
        None => "Answer it in the terminal where you started it".into(),
    };
    Err(ApiError::refused(format!("{}: {why}. {next}", session.label())))
}
