//! The report of an event, which a hook reads on its standard input and a webhook receives.

use serde::Serialize;

use crate::model::event::{Event, Subject};
use crate::model::ids::SessionId;
use crate::model::now::Now;
use crate::model::session::{Session, Transition, Usage, Warning};
use crate::model::settings::DashboardUrl;
use crate::rules::Effect;

/// A push of more bytes than this loses its subagents. Once escaped, it must fit curl's limit of
/// 100 kB for a line of configuration.
const LARGEST_PUSH: usize = 48_000;

#[derive(Serialize)]
pub struct EventReport {
    pub event: Event,
    pub session: Option<Session>,
    pub transition: Option<Transition>,
    pub title: String,
    /// The session's dashboard page. Only a push has it, and only if `dashboard-url` is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

impl EventReport {
    /// Builds the report for a push. That leaves this machine, so without `details` its only free
    /// text is the session's name.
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
        if !details {
            report.keep_only_outline();
        }
        if serde_json::to_vec(&report).is_ok_and(|json| json.len() > LARGEST_PUSH) {
            report.session.iter_mut().for_each(|session| session.subagents = [].into());
        }
        report
    }

    fn keep_only_outline(&mut self) {
        if let Some(outline) = self.event.kind.spec().outline {
            self.event.subject = self.session.as_ref().map(Subject::of);
            self.event.text = outline.into();
        }
        self.transition.iter_mut().for_each(|change| change.detail = None);
        self.session = self.session.take().map(figures_of);
    }

    /// Without `details`, the report has no conversation text except titles and tasks.
    pub fn of(effect: &Effect, session: Option<&Session>, details: bool) -> Self {
        let mut session = session.cloned();
        if !details && let Some(session) = &mut session {
            session.forget_text();
        }
        let title = || {
            let what = match &effect.entered {
                Some(change) => change.to.word().to_owned(),
                None => effect.event.kind.to_string(),
            };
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

/// Keeps only the fields that are safe to push without `details`. This is an allowlist, so a new
/// field is not pushed until someone decides that it is safe.
fn figures_of(session: Session) -> Session {
    let now = session.now.map(|now| Now { tool: None, ..now });
    let warning = |warning: Warning| Warning { message: warning.kind.to_string(), ..warning };
    Session {
        provider: session.provider,
        session_id: session.session_id,
        short_id: session.short_id,
        name: session.name,
        host: session.host,
        stale: session.stale,
        now,
        unread: session.unread,
        predecessor_id: session.predecessor_id,
        successor_id: session.successor_id,
        source: session.source,
        context_tokens: session.context_tokens,
        context_estimated: session.context_estimated,
        context_window: session.context_window,
        context_pct: session.context_pct,
        level: session.level,
        window_source: session.window_source,
        model_window: session.model_window,
        compacts_at: session.compacts_at,
        display_state: session.display_state,
        attention: session.attention,
        continued_as: session.continued_as,
        lifecycle: session.lifecycle,
        lifecycle_since: session.lifecycle_since,
        last_activity_at: session.last_activity_at,
        warnings: session.warnings.into_iter().map(warning).collect(),
        cache_ttl_ms: session.cache_ttl_ms,
        cache_expires_at: session.cache_expires_at,
        cold_cache_cost_usd: session.cold_cache_cost_usd,
        terminal: session.terminal,
        surface_id: session.surface_id,
        workspace_id: session.workspace_id,
        usage: session.usage.map(|usage| Usage { unpriced_models: Vec::new(), ..usage }),
        over_limit: session.over_limit,
        limited_until: session.limited_until,
        continues_itself: session.continues_itself,
        retry_at: session.retry_at,
        changes: session.changes,
        rate_limits: session.rate_limits,
        history: session.history,
        ..Session::default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::model::event::EventKind;
    use crate::model::time::Timestamp;

    const CANARY: &str = "canary";
    /// Fields that are safe to push: they hold our own text, the terminal's, or the session's name.
    const PUBLIC: [&str; 10] = [
        "sessionId",
        "shortId",
        "name",
        "host",
        "predecessorId",
        "successorId",
        "continuedAs",
        "displayState",
        "surfaceId",
        "workspaceId",
    ];

    fn nulls_and_texts(value: &Value, path: &str, found: &mut Vec<String>) {
        match value {
            Value::Object(fields) => {
                for (name, value) in fields {
                    if !(path.is_empty() && PUBLIC.contains(&name.as_str())) && name != "requestId"
                    {
                        nulls_and_texts(value, &format!("{path}/{name}"), found);
                    }
                }
            }
            Value::Array(items) => {
                for (at, value) in items.iter().enumerate() {
                    nulls_and_texts(value, &format!("{path}/{at}"), found);
                }
            }
            Value::Null | Value::String(_) => found.push(path.to_owned()),
            Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// A session with the canary in every field that takes any text.
    fn talkative() -> Session {
        let at = Timestamp::default();
        let change =
            json!({"at": at, "from": "idle", "to": "running", "detail": null, "lastedMs": 1});
        let parts = json!({
            "now": {"kind": "question", "options": [CANARY]},
            "warnings": [{"kind": "loop", "message": ""}],
            "handoff": {"path": "", "writtenAt": at, "location": "repo"},
            "usage": {"unpricedModels": [""]},
            "subagents": [{"now": {"kind": "reply"}}],
            "transitions": [change],
        });
        let mut session = json!(serde_json::from_value::<Session>(parts).unwrap());
        let mut paths = Vec::new();
        nulls_and_texts(&session, "", &mut paths);
        for path in paths {
            let mut changed = session.clone();
            *changed.pointer_mut(&path).unwrap() = CANARY.into();
            if serde_json::from_value::<Session>(changed.clone()).is_ok() {
                session = changed;
            }
        }
        serde_json::from_value(session).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), cases: 8, ..ProptestConfig::default() })]

        #[test]
        fn without_details_no_kind_of_event_takes_anyones_words_out(words in "\\PC*", has_session: bool) {
            let mut session = talkative();
            session.name = "shop".into();
            for kind in EventKind::KNOWN {
                let kind: EventKind = kind.parse().unwrap();
                let message = kind.spec().outline.map_or("a figure".into(), |_| format!("{words} {CANARY}"));
                let effect = Effect {
                    excerpt: Some(CANARY.to_owned().into()),
                    entered: session.transitions.first().cloned(),
                    ..Effect::of(Event::new(Timestamp::default(), kind, None, &message))
                };
                let pushed = |details| json!(EventReport::to_push(&effect, has_session.then_some(&session), details, None)).to_string();
                prop_assert!(!pushed(false).contains(CANARY), "{}", pushed(false));
                prop_assert!(pushed(true).contains(CANARY));
            }
        }
    }
}
