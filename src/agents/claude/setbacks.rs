//! Follows what a transcript says of failed requests, usage limits and Claude Code's own wait.

use serde::Deserialize;

use super::record::Record;
use crate::agents::shared::transcript::activity::{Activity, Notice};
use crate::model::observed::{Observed, Process};
use crate::model::quota::{FIVE_HOURS, RateLimit, WEEK};
use crate::model::session::Lifecycle;
use crate::model::setback::{OwnWait, Setback};
use crate::model::text;
use crate::model::time::Timestamp;

#[derive(Debug, Default)]
pub struct Setbacks {
    latest: Option<Setback>,
    /// The account's own window that refused the latest request, and when. A limit on a single
    /// model is not the account's.
    full_window: Option<(RateLimit, Option<Timestamp>)>,
    wait: OwnWait,
    wait_since: Option<Timestamp>,
    /// A hash of the request that has had no answer yet. A retry repeats it.
    open_request: Option<u64>,
    /// Whether the session uses a login and not an API key, if the transcript has said.
    uses_login: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Refusal {
    resets_at: f64,
    rate_limit_type: Option<String>,
}

impl Setbacks {
    pub fn note_record(&mut self, record: &Record<'_>, at: Option<Timestamp>) {
        match (record.kind.name(), record.subtype.name()) {
            ("api-request-route", _) => self.uses_login = Some(record.credential.name() == "login"),
            ("api-request", _)
                if record.query_source.name().starts_with("repl_main_thread")
                    && record.request_digest.is_present() =>
            {
                let request = Some(text::stable_hash(record.request_digest.raw().as_bytes()));
                if std::mem::replace(&mut self.open_request, request) == request {
                    self.latest = at.map(Setback::Retrying);
                }
            }
            ("system", "informational") => {
                self.note_wait(&record.content.text().unwrap_or_default(), at);
            }
            _ => {}
        }
    }

    pub fn note_activity(
        &mut self,
        record: &Record<'_>,
        at: Option<Timestamp>,
        activity: &Activity<'_>,
    ) {
        match activity {
            Activity::Error(_) => {
                self.open_request = None;
                self.note_failure(record, at);
            }
            Activity::Reply { .. } => {
                *self = Self { uses_login: self.uses_login, ..Self::default() }
            }
            Activity::Prompt { .. } | Activity::Notice(Notice::Interrupted, _) => {
                self.latest = None;
                self.open_request = None;
            }
            // A choice in the menu of `/rate-limit-options` is recorded only as its output.
            Activity::Notice(Notice::CommandOutput, output) => self.note_wait(output, at),
            _ => {}
        }
    }

    fn note_failure(&mut self, record: &Record<'_>, at: Option<Timestamp>) {
        let refusal = record.quota_limits.get::<Refusal>();
        self.latest = match (refusal, record.error.name()) {
            (Some(Refusal { resets_at, rate_limit_type }), "rate_limit") => {
                let kind = rate_limit_type.unwrap_or_default();
                let window_minutes = match kind.as_str() {
                    "five_hour" => Some(FIVE_HOURS),
                    weekly if weekly.starts_with("seven_day") => Some(WEEK),
                    _ => None,
                };
                let resets_at = Some(Timestamp::from_seconds(resets_at));
                let window = RateLimit { window_minutes, used_pct: 100.0, resets_at };
                if matches!(kind.as_str(), "five_hour" | "seven_day") {
                    self.full_window = Some((window.clone(), at));
                }
                Some(Setback::Limit(window, OwnWait::None))
            }
            (_, "server_error" | "rate_limit") => Some(Setback::Outage),
            _ => None,
        };
    }

    /// Claude Code records its wait only in the words that it shows.
    fn note_wait(&mut self, notice: &str, at: Option<Timestamp>) {
        self.wait = if notice.contains("Automatic continue cancelled") {
            OwnWait::Cancelled
        } else if notice.contains("Automatic continue stopped") {
            OwnWait::None
        } else if notice.contains("continue automatically") {
            OwnWait::Stands
        } else {
            return;
        };
        self.wait_since = at;
    }

    /// Adds the session's setback and account. Call it after the tap's figures have been added.
    pub fn describe(&self, Observed { session, facts }: &mut Observed) {
        // The wait belongs to a process, and is not restored when the session is reopened.
        let began_wait = |process: Process| Some(process.started_at) < self.wait_since;
        let wait = if facts.process.is_some_and(began_wait) { self.wait } else { OwnWait::None };
        facts.setback = match &self.latest {
            Some(Setback::Limit(window, _)) => Some(Setback::Limit(window.clone(), wait)),
            Some(Setback::Outage) if session.lifecycle != Lifecycle::Error => None,
            other => other.clone(),
        };
        if let Some((window, at)) = &self.full_window {
            session.rate_limits.retain(|known| known.window_minutes != window.window_minutes);
            session.rate_limits.push(window.clone());
            session.rate_limits.sort_by_key(|known| known.window_minutes);
            facts.account.read_at = facts.account.read_at.max(*at);
        }
        // A folder holds one login. Nothing but a file with credentials in it says whose that is.
        let folder = facts.root.as_deref().map(|root| root.to_string_lossy()).unwrap_or_default();
        let has_figures = facts.account.read_at.is_some();
        facts.account.is_on_plan = self.uses_login == Some(true) || has_figures;
        facts.account.name = if self.uses_login == Some(false) && !has_figures {
            format!("{folder}, with no login")
        } else {
            folder.into_owned()
        };
    }
}
