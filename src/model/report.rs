//! Describes a session, a subagent or a policy in words, for both `inspect` and the TUI.

use std::sync::Arc;
use std::time::Duration;

use super::now::Now;
use super::session::{Lifecycle, Session, Subagent, Usage, WindowSource};
use super::status::{PolicyState, PolicyStatus};
use super::text::{dollars, grouped};
use super::time::{Timestamp, brief, relative};

/// The period over which the context's growth rate is measured.
const RATE_SPAN: Duration = Duration::from_mins(15);

/// Labels with their values, the most important first. Unknown values are left out.
pub type Details = Vec<(&'static str, String)>;

pub fn session(session: &Session, now: Timestamp) -> Details {
    let place = session
        .terminal
        .zip(session.surface_id.as_ref())
        .map(|(terminal, id)| format!("{terminal} {id}"));
    let branch = session.branch.as_ref().map(|branch| format!("branch {branch}"));
    known([
        ("now", session.doing()),
        ("state", Some(state(session, now))),
        ("where", listed([session.cwd.clone(), branch, place])),
        ("context", context(session, now)),
        ("mode", session.permission_mode.clone()),
        ("cache", if session.is_ended() { None } else { cache(session, now) }),
        ("cost", session.usage.as_ref().map(cost)),
        (
            "changed",
            session.changes.filter(|totals| totals.files > 0).map(|totals| totals.to_string()),
        ),
        ("from", session.predecessor_id.as_ref().map(|id| format!("the handoff of {id}"))),
        ("resumed", session.successor_id.as_ref().map(|id| format!("as {id}"))),
        ("limits", listed(session.rate_limits.iter().map(|limit| Some(limit.describe(now))))),
    ])
}

pub fn subagent(subagent: &Subagent) -> Details {
    let beside_request = |effective: &Option<String>, requested: &Option<String>| {
        let requested = requested.as_ref().map(|requested| format!("requested {requested}"));
        listed([effective.clone(), requested])
    };
    known([
        ("now", subagent.now.as_ref().map(Now::words).or_else(|| subagent.current_tool.clone())),
        ("state", Some(subagent.state.to_string())),
        ("task", subagent.task.clone()),
        ("model", beside_request(&subagent.model, &subagent.requested_model)),
        ("effort", beside_request(&subagent.effort, &subagent.requested_effort)),
        ("context", subagent.context_tokens.map(|tokens| format!("{} tokens", grouped(tokens)))),
        ("cost", subagent.usage.as_ref().map(cost)),
        ("id", Some(subagent.id.to_string())),
    ])
}

pub fn policy(policy: &PolicyStatus, sessions: &[Arc<Session>], now: Timestamp) -> Details {
    let owner =
        sessions.iter().find(|session| Some(&session.session_id) == policy.session_id.as_ref());
    let next = match policy.next_wake_at {
        Some(at) if at > now => format!("not before {} ({})", at.local("%H:%M"), relative(at, now)),
        _ => "as soon as there is cause".into(),
    };
    known([
        ("owner", Some(owner.map_or_else(|| "nobody".into(), |owner| owner.label()))),
        ("decision", Some(format!("{}: {}", policy.decision, policy.reason))),
        ("next", (policy.state == PolicyState::Active).then_some(next)),
        ("nudges", (policy.nudges > 0).then(|| format!("{} without progress", policy.nudges))),
    ])
}

pub fn state(session: &Session, now: Timestamp) -> String {
    if session.limited_until.is_some() || session.retry_at.is_some() || session.waits_for_reset() {
        return session.failure(now);
    }
    let what = match (&session.lifecycle_detail, session.lifecycle) {
        (Some(detail), Lifecycle::NeedsInput | Lifecycle::Error) => detail.clone(),
        (Some(detail), _) => format!("{} ({detail})", session.display_state.word()),
        (None, _) => session.display_state.word().to_owned(),
    };
    let Some(since) = session.lifecycle_since else { return what };
    format!("{what} for {}", brief(now.since(since)))
}

fn context(session: &Session, now: Timestamp) -> Option<String> {
    let about = if session.context_estimated { "about " } else { "" };
    let of =
        session.context_window.map(|window| format!(" of {}", grouped(window))).unwrap_or_default();
    let soon = time_to_compaction(session, now)
        .map(|left| format!(", in about {} at this rate", brief(left)))
        .unwrap_or_default();
    listed([
        Some(format!("{about}{}{of}", grouped(session.context_tokens?))),
        session.compacts_at.map(|at| format!("compacts at {}{soon}", grouped(at))),
    ])
}

/// Estimates the time until the next compaction, from the context's growth since the last one, over
/// at most the last 15 minutes.
fn time_to_compaction(session: &Session, now: Timestamp) -> Option<Duration> {
    if session.lifecycle != Lifecycle::Running {
        return None;
    }
    let since_compaction =
        &session.history[session.history.iter().rposition(|point| point.compacted).unwrap_or(0)..];
    let start = since_compaction.iter().find(|point| now.since(point.at) <= RATE_SPAN)?;
    let tokens = session.context_tokens?;
    let grown = tokens.checked_sub(start.tokens).filter(|grown| *grown > 0)?;
    let left = session.compacts_at?.saturating_sub(tokens) as f64 / grown as f64
        * now.since(start.at).as_secs_f64();
    Duration::try_from_secs_f64(left).ok()
}

fn cache(session: &Session, now: Timestamp) -> Option<String> {
    let expires = session.cache_expires_at?;
    let (verb, cold) = if expires > now {
        ("expires", "a cold cache would cost")
    } else {
        ("expired", "warming it again costs")
    };
    listed([
        Some(format!("{verb} {}", relative(expires, now))),
        session
            .cache_ttl_ms
            .map(|lifetime| format!("{} tier", brief(Duration::from_millis(lifetime)))),
        session.cold_cache_cost_usd.map(|cost| format!("{cold} {}", dollars(Some(cost)))),
    ])
}

/// Says where the size of the session's context window comes from.
pub fn window(session: &Session) -> Option<String> {
    let origin = match session.window_source? {
        WindowSource::Override => "from your model-window setting",
        WindowSource::Agent => "as the agent reports it",
        WindowSource::AgentSettings => "from the agent's own settings",
        WindowSource::Table => "what the agent gives this model by default",
        WindowSource::Usage => "raised to fit what the session has used",
        WindowSource::Guess => "a guess; set model-window to be sure",
        WindowSource::Unknown => return None,
        WindowSource::Default => {
            "the context-window setting, as the model is unknown; set model-window"
        }
    };
    let larger = session
        .model_window
        .filter(|size| Some(*size) != session.context_window)
        .map(|size| format!("the model takes {}", grouped(size)));
    listed([Some(origin.to_owned()), larger])
}

fn cost(usage: &Usage) -> String {
    let price = match (usage.cost_usd, usage.cost_per_hour_usd) {
        (Some(total), Some(hourly)) => format!(
            "{} at list price, {} in the last hour",
            dollars(Some(total)),
            dollars(Some(hourly))
        ),
        _ => format!("{}; set model-price for {}", usage.cost(), usage.unpriced_models.join(", ")),
    };

    format!("{price} · {} in, {} out", grouped(usage.fed_tokens()), grouped(usage.output_tokens))
}

fn listed(parts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(" · "))
        .filter(|words| !words.is_empty())
}

fn known(facts: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Details {
    facts.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}
