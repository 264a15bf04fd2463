//! Checks the cost limits, and alerts once when one is reached.

use std::time::Duration;

use super::{Effect, RuleContext, quota};
use crate::model::event::{Event, EventKind};
use crate::model::observed::Observed;
use crate::model::quota::Reserve;
use crate::model::session::{Limit, OverLimit};
use crate::model::settings::{LimitAction, Settings};
use crate::model::state::{Blocker, Memory, SavedState};
use crate::model::text::{counted, dollars};
use crate::model::time::Timestamp;

/// How long to wait for today's total before warning that the daily limit cannot be checked.
const HISTORY_WAIT: Duration = Duration::from_mins(1);
pub const UNCHECKED: &str = "Limit cannot be checked";
const A_GUESS: &str =
    "; a model with no price counts as the dearest of its family, which is a guess";

/// Returns the cost that counts towards `cost-limit`, with predecessors and successors.
fn spent(observed: &Observed) -> f64 {
    observed.cost_usd() + observed.facts.chain.cost_usd() + observed.facts.successors_usd
}

fn has_cost_limit(observed: &Observed, settings: &Settings) -> bool {
    settings.cost_limit.is_some()
        || settings.daily_cost_limit.is_some()
        || observed.facts.budget_needs_cost
}

fn is_cost_known(observed: &Observed) -> bool {
    observed.session.usage.as_ref().is_some_and(|usage| !usage.is_open_ended)
}

fn is_guess(observed: &Observed) -> bool {
    observed.session.usage.as_ref().is_some_and(|usage| usage.guessed_usd > 0.0)
}

pub fn over_limit(observed: &Observed, context: RuleContext<'_>) -> Option<OverLimit> {
    let over_quota = observed.facts.account.reserve.map(|reserve| OverLimit {
        limit: Limit::Quota,
        limit_usd: None,
        spent_usd: None,
        used_pct: Some(reserve.used_pct),
        guessed: false,
        stopped: false,
    });
    over_cost_limit(observed, context).or(over_quota)
}

fn over_cost_limit(observed: &Observed, context: RuleContext<'_>) -> Option<OverLimit> {
    let Settings { cost_limit, daily_cost_limit, .. } = context.settings;
    let (limit, limit_usd, spent_usd, guessed) = match cost_limit {
        Some(limit) if spent(observed) >= limit.0 => {
            (Limit::Session, limit.0, spent(observed), is_guess(observed))
        }
        _ => {
            let (limit, today) = daily_cost_limit.zip(context.spent_today)?;
            (Limit::Daily, limit.0, today.usd(), today.guessed_usd > 0.0)
        }
    };
    (spent_usd >= limit_usd).then_some(OverLimit {
        limit,
        limit_usd: Some(limit_usd),
        spent_usd: Some(spent_usd),
        used_pct: None,
        guessed,
        stopped: false,
    })
}

/// Returns the limit that forbids messages which would make the session spend more. A limit that
/// cannot be checked forbids them too.
pub fn blocker(observed: &Observed, context: RuleContext<'_>) -> Option<Blocker> {
    if observed.facts.budget_spent {
        return Some(Blocker::Budget);
    }
    if let Some(OverLimit { limit, .. }) = over_limit(observed, context) {
        return Some(match limit {
            Limit::Session => Blocker::CostLimit,
            Limit::Daily => Blocker::DailyLimit,
            Limit::Quota => Blocker::QuotaLimit,
        });
    }
    let day_unknown = context.settings.daily_cost_limit.is_some()
        && context.spent_today.is_none_or(|today| today.is_open_ended);
    if day_unknown || (has_cost_limit(observed, context.settings) && !is_cost_known(observed)) {
        return Some(Blocker::UnknownCost);
    }
    quota::is_unchecked(observed, context).then_some(Blocker::UnknownQuota)
}

/// Whether the known cost has reached a limit. Returns `None` while no cost is known.
pub fn is_reached(observed: &Observed, context: RuleContext<'_>) -> Option<bool> {
    let day_unknown = context.settings.daily_cost_limit.is_some() && context.spent_today.is_none();
    match blocker(observed, context) {
        Some(Blocker::UnknownCost) if day_unknown || observed.session.usage.is_none() => None,
        Some(Blocker::UnknownCost | Blocker::UnknownQuota) | None => Some(false),
        Some(_) => Some(true),
    }
}

/// Whether a limit is reached, and `on-limit` asks for turns to be stopped.
pub fn is_enforced(observed: &Observed, context: RuleContext<'_>) -> bool {
    let stops = context.settings.on_limit.iter().any(|action| *action != LimitAction::Notify);
    stops && is_reached(observed, context) == Some(true)
}

/// Whether a limit that is reached now will still be reached at `time`.
pub fn lasts_until(time: Timestamp, observed: &Observed, context: RuleContext<'_>) -> bool {
    let resets_later = |reserve: Reserve| reserve.until.is_some_and(|until| until > time);
    match blocker(observed, context) {
        Some(Blocker::CostLimit | Blocker::Budget) => true,
        Some(Blocker::DailyLimit) if time < context.now.day().end => true,
        _ => observed.facts.account.reserve.is_some_and(resets_later),
    }
}

/// Alerts once if a limit is set and this session's cost cannot be checked against it.
pub fn unchecked_alert(
    observed: &Observed,
    memory: &mut Memory,
    context: RuleContext<'_>,
) -> Option<Effect> {
    let Observed { session, facts } = observed;
    let is_unchecked = has_cost_limit(observed, context.settings)
        && (facts.transcript.is_some() || facts.is_unrecorded)
        && !is_cost_known(observed)
        && over_cost_limit(observed, context).is_none();
    let was_told = std::mem::replace(&mut memory.told_of_unknown_cost, is_unchecked);
    if was_told || !is_unchecked {
        return None;
    }
    let what = match &session.usage {
        Some(_) => "its model has no price, so no cost limit can stop it; set model-price",
        None => {
            "its cost cannot be read, so no cost limit can stop it; see `agent-watchdog doctor`"
        }
    };
    let effect = Effect::record(observed, EventKind::Cost, what, context.now);
    let excerpt = session.usage.as_ref().map(|usage| usage.unpriced_models.join(", ").into());
    Some(Effect { excerpt, ..effect }.announced(observed, UNCHECKED))
}

/// Alerts once if `daily-cost-limit` is set and today's total cannot be checked against it.
pub fn daily_unchecked(state: &mut SavedState, context: RuleContext<'_>) -> Option<Effect> {
    let is_known = context.spent_today.is_some_and(|today| !today.is_open_ended);
    if context.settings.daily_cost_limit.is_none() || is_known {
        state.daily_limit_unchecked = None;
        return None;
    }
    let (since, told) = state.daily_limit_unchecked.get_or_insert((context.now, false));
    if *told || context.now.since(context.started_at.max(*since)) < HISTORY_WAIT {
        return None;
    }
    *told = true;
    let what = "today's cost is not fully known, so daily-cost-limit may be passed unseen; \
                `agent-watchdog report --since today` says why";
    Some(Effect::of(Event::new(context.now, EventKind::Cost, None, what)).titled(UNCHECKED))
}

/// Returns the alert's text when the session first reaches `cost-limit`, and again if the limit is
/// raised and then reached.
pub fn limit_alert(
    observed: &Observed,
    memory: &mut Memory,
    settings: &Settings,
) -> Option<String> {
    let limit = settings.cost_limit.map_or(f64::INFINITY, |limit| limit.0);
    if memory.limit_reached.is_some_and(|reached| limit > reached) {
        memory.limit_reached = None;
        memory.fired.remove(&EventKind::Cost);
        memory.outbox.rearm_limit();
    }
    if spent(observed) < limit {
        // State from the first release does not record which limit was reached.
        memory.fired.retain(|kind| *kind != EventKind::Cost || memory.limit_reached.is_some());
        return None;
    }
    if memory.limit_reached.is_none() {
        memory.limit_reached = Some(limit);
        // A stop that was sent for another limit does not count for this one.
        memory.outbox.rearm_limit();
    }
    let over = match observed.facts.chain.earlier.len() {
        _ if observed.facts.successors_usd > 0.0 => " with the sessions resumed from it".into(),
        0 => String::new(),
        earlier => format!(" with the {} before it", counted(earlier, "session")),
    };
    memory.fired.insert(EventKind::Cost).then(|| {
        format!(
            "has cost {} {} at list price{over}, past the limit of {}{}",
            if is_cost_known(observed) { "about" } else { "at least" },
            dollars(Some(spent(observed))),
            dollars(Some(limit)),
            if is_guess(observed) { A_GUESS } else { "" }
        )
    })
}

/// Alerts when the daily limit is reached: once a day, and again if a raised limit is reached.
pub fn daily_alert(state: &mut SavedState, context: RuleContext<'_>) -> Option<Effect> {
    let limit = context.settings.daily_cost_limit.map_or(f64::INFINITY, |limit| limit.0);
    if let Some((at, reached)) = state.daily_limit_reached
        && (limit > reached || !context.now.day().contains(&at))
    {
        (state.daily_limit_reached, state.daily_told_usd) = (None, None);
        let within = state.sessions.values_mut().filter(|memory| memory.limit_reached.is_none());
        within.for_each(|memory| memory.outbox.rearm_limit());
    }
    let spent = context
        .spent_today
        .filter(|spent| spent.usd() >= limit && state.daily_limit_reached.is_none())?;
    state.daily_limit_reached = Some((context.now, limit));
    state.sessions.values_mut().for_each(|memory| memory.outbox.rearm_limit());
    let what = format!(
        "today's sessions have cost about {} at list price, past the daily limit of {}{}",
        dollars(Some(spent.usd())),
        dollars(Some(limit)),
        if spent.guessed_usd > 0.0 { A_GUESS } else { "" }
    );
    let effect = Effect::of(Event::new(context.now, EventKind::Cost, None, &what));
    let is_wanted = context.settings.wants_alert(EventKind::Cost);
    Some(if is_wanted { effect.titled("Daily cost limit") } else { effect })
}

/// Alerts each time that today's cost grows by the whole daily limit again. A script that starts
/// one short session after another does that, although each of them is stopped.
pub fn daily_not_kept(state: &mut SavedState, context: RuleContext<'_>) -> Option<Effect> {
    state.daily_limit_reached?;
    let (limit, spent) = (context.settings.daily_cost_limit?.0, context.spent_today?.usd());
    let told = state.daily_told_usd.get_or_insert(spent);
    if limit <= 0.0 || spent < *told + limit || context.settings.on_limit.is_empty() {
        return None;
    }
    *told = spent;
    let (spent, limit) = (dollars(Some(spent)), dollars(Some(limit)));
    let what =
        format!("today's sessions go on spending: about {spent} now, of a daily limit of {limit}");
    Some(
        Effect::of(Event::new(context.now, EventKind::Cost, None, &what))
            .titled("Daily limit not kept"),
    )
}
