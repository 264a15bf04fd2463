//! What a hook reads on its standard input, and a webhook is sent.

use serde::Serialize;

use crate::model::event::Event;
use crate::model::ids::SessionId;
use crate::model::session::{Session, Transition};
use crate::model::settings::DashboardUrl;
use crate::rules::Effect;

/// Escaped, it must fit the 100 kB that curl takes for a line of its configuration.
const LARGEST_PUSH: usize = 48_000;

#[derive(Serialize)]
pub struct Report {
    pub event: Event,
    pub session: Option<Session>,
    pub transition: Option<Transition>,
    pub title: String,
    /// Its page on the dashboard, in a push when `dashboard-url` is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

impl Report {
    /// For another machine, which without `details` gets no words of the model's either.
    pub fn to_push(
        effect: &Effect,
        session: Option<&Session>,
        details: bool,
        dashboard: Option<&DashboardUrl>,
    ) -> Self {
        let mut report = Self::of(effect, session, details);
        let is_plain =
            |id: &&SessionId| id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let page =
            effect.event.session_id.as_ref().filter(is_plain).map(|id| format!("sessions/{id}"));
        report.url = dashboard.map(|url| format!("{}/{}", url.origin(), page.unwrap_or_default()));
        for session in report.session.iter_mut().filter(|_| !details) {
            (session.title, session.subagents) = (None, [].into());
        }
        if serde_json::to_vec(&report).is_ok_and(|json| json.len() > LARGEST_PUSH) {
            report.session.iter_mut().for_each(|session| session.subagents = [].into());
        }
        report
    }

    /// Without `details` it holds nothing that was said, but for titles and tasks.
    pub fn of(effect: &Effect, session: Option<&Session>, details: bool) -> Self {
        let mut session = session.cloned();
        session.iter_mut().filter(|_| !details).for_each(Session::forget_text);
        let title = || {
            let what = effect.entered.as_ref().map_or_else(
                || effect.event.kind.to_string(),
                |change| change.to.word().to_owned(),
            );
            format!("{what}: {}", session.as_ref().map_or("agent-watchdog", Session::called))
        };
        Self {
            title: effect.title.clone().unwrap_or_else(title),
            event: if details { effect.event_with_excerpt() } else { effect.event.clone() },
            transition: effect.entered.clone(),
            url: None,
            session,
        }
    }
}
