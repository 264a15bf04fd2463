//! `/metrics`, in Prometheus's text format. Labels have low cardinality, and never name a session.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::Arc;

use axum::http::header;
use axum::response::IntoResponse;
use strum::VariantNames;

use super::guard::Visitor;
use crate::model::event::EventKind;
use crate::model::session::{Level, Lifecycle, Provider, Session, Usage};
use crate::model::status::Status;
use crate::model::time::Timestamp;

const DELIVERIES: [(EventKind, &str); 4] = [
    (EventKind::MessageSent, "sent"),
    (EventKind::MessageSkipped, "skipped"),
    (EventKind::MessageUnconfirmed, "unconfirmed"),
    (EventKind::MessageHeld, "held"),
];

/// Counts of this machine's events since the dashboard started.
#[derive(Clone)]
pub struct EventCounts {
    counted_to: Timestamp,
    counts: BTreeMap<EventKind, u64>,
}

impl EventCounts {
    pub fn new() -> Self {
        Self { counted_to: Timestamp::now(), counts: BTreeMap::new() }
    }

    pub fn count(&mut self, status: &Status) {
        let from = self.counted_to.min(Timestamp::now());
        for event in status.events.iter().filter(|event| event.at > from && event.host.is_none()) {
            *self.counts.entry(event.kind).or_default() += 1;
            self.counted_to = event.at;
        }
    }

    fn of(&self, kind: EventKind) -> u64 {
        self.counts.get(&kind).copied().unwrap_or_default()
    }
}

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    /// Adds a metric. A sample is its labels and its value. A name ending in `_total` is a counter.
    fn add<V: Display>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, V)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let name = format!("agent_watchdog_{name}");
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
        for (labels, value) in samples {
            let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
            let _ = writeln!(self.0, "{name}{labels} {value}");
        }
    }
}

pub async fn serve(visitor: Visitor) -> impl IntoResponse {
    let latest = visitor.app.feed.latest();
    let is_up = latest.has_engine();
    let mut page = Exposition::default();
    page.add("engine_up", "Whether an engine is watching.", [(String::new(), u8::from(is_up))]);
    let alerts = EventKind::KNOWN
        .iter()
        .filter_map(|name| name.parse().ok())
        .filter(|kind: &EventKind| kind.spec().is_alert);
    let alerts = alerts.map(|kind| (format!("kind=\"{kind}\""), latest.counts.of(kind)));
    page.add("alerts_total", "Alerts on this machine.", alerts);
    let deliveries = DELIVERIES
        .map(|(kind, outcome)| (format!("outcome=\"{outcome}\""), latest.counts.of(kind)));
    page.add("deliveries_total", "Messages to this machine's agents.", deliveries);
    // With no engine the figures are stale, and a missing figure is better than a wrong one.
    if is_up {
        figures(&mut page, &latest.status, latest.now());
    }
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.0)
}

/// Adds the gauges for sessions, spend and host links. Sessions and spend cover only this machine,
/// so that a sum over several dashboards counts nothing twice.
fn figures(page: &mut Exposition, status: &Status, now: Timestamp) {
    let of_agent = |name: &&'static str| {
        let is_local =
            |session: &&Session| session.host.is_none() && Ok(session.provider) == name.parse();
        let sessions = status.sessions.iter().map(Arc::as_ref).filter(is_local).collect();
        (format!("agent=\"{name}\""), sessions)
    };
    let agents: Vec<(String, Vec<&Session>)> = Provider::KNOWN.iter().map(of_agent).collect();
    let counts = |label: &str, values: &[&str], of: fn(&Session) -> Option<String>| {
        let mut samples = Vec::new();
        for (agent, sessions) in &agents {
            for &value in values {
                let matching =
                    sessions.iter().filter(|session| of(session).as_deref() == Some(value));
                samples.push((format!("{agent},{label}=\"{value}\""), matching.count()));
            }
        }
        samples
    };
    let states =
        counts("state", Lifecycle::VARIANTS, |session| Some(session.lifecycle.to_string()));
    page.add("sessions", "Listed sessions by state.", states);
    let levels = counts("level", &["ok", "warn", "critical"], |session| {
        (!session.is_over() && session.context_pct.is_some() && session.level != Level::Unknown)
            .then(|| session.level.to_string())
    });
    page.add("context_sessions", "Live sessions by how full their context is.", levels);

    let largest = |of: &dyn Fn(&Session) -> Option<f64>| {
        let samples = agents.iter().filter_map(|(agent, sessions)| {
            let live = sessions.iter().copied().filter(|session| !session.is_over());
            Some((agent.clone(), live.filter_map(of).reduce(f64::max)?))
        });
        samples.collect::<Vec<_>>()
    };
    let fullest = largest(&|session| Some(session.context_pct? / 100.0));
    page.add("context_max_ratio", "The fullest context of a live session.", fullest);
    let waits = largest(&|session| match session.lifecycle_since {
        Some(since) if session.display_state.needs_person() => Some(now.since(since).as_secs_f64()),
        _ => Some(0.0),
    });
    page.add(
        "waiting_max_seconds",
        "The longest that a session has been waiting for a person.",
        waits,
    );

    let total = |(agent, sessions): &(String, Vec<&Session>)| {
        let mut total = Usage::nothing();
        sessions
            .iter()
            .filter_map(|session| session.usage.as_ref())
            .for_each(|usage| total.add(usage));
        (agent.clone(), total)
    };
    let totals: Vec<(String, Usage)> = agents.iter().map(total).collect();
    let tokens = totals.iter().flat_map(|(agent, usage)| {
        [
            ("input", usage.input_tokens),
            ("output", usage.output_tokens),
            ("cache_read", usage.cache_read_tokens),
            ("cache_write", usage.cache_write_tokens),
        ]
        .map(|(kind, count)| (format!("{agent},kind=\"{kind}\""), count))
    });
    page.add("session_tokens", "Tokens over the lives of the listed sessions.", tokens);
    let costs = totals.iter().map(|(agent, usage)| (agent.clone(), usage.priced_cost_usd));
    page.add("session_cost_dollars", "Their cost at list price, where a price is known.", costs);
    let remote: f64 = status.hosts.iter().filter_map(|host| host.spent_today_usd).sum();
    let spent = status.spent_today_usd.map(|all| (String::new(), (all - remote).max(0.0)));
    page.add("spent_today_dollars", "What this machine has spent since its midnight.", spent);
    page.add("quota_used_ratio", "How full each usage window is.", quota(status, now));
    let links =
        status.hosts.iter().map(|host| (format!("host={:?}", host.name), u8::from(host.connected)));
    page.add("host_connected", "Whether the link to a host is up.", links);
}

/// Returns a sample for each agent and window. Of several accounts, the fullest is taken.
fn quota(status: &Status, now: Timestamp) -> BTreeMap<String, f64> {
    let mut samples = BTreeMap::new();
    for account in status.quota.accounts.iter().filter(|account| account.host.is_none()) {
        for window in account.rate_limits.iter().filter(|window| !window.has_reset(now)) {
            let minutes = window.window_minutes.unwrap_or_default();
            let labels = format!("agent=\"{}\",window_minutes=\"{minutes}\"", account.provider);
            let fullest: &mut f64 = samples.entry(labels).or_default();
            *fullest = fullest.max(window.used_pct / 100.0);
        }
    }
    samples
}
