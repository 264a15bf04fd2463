//! Cost limits: whether one has been reached, and telling of it once.

use super::{Effect, RuleContext};
use crate::model::event::{Event, EventKind};
use crate::model::observed::Observed;
use crate::model::session::Usage;
use crate::model::settings::Settings;
use crate::model::state::{Blocker, Memory, SavedState};
use crate::model::text::{counted, dollars};

/// The least that it has cost, with the sessions that it was resumed from.
fn spent(Observed { session, facts }: &Observed) -> f64 {
    session.usage.as_ref().map_or(0.0, Usage::at_least) + facts.chain.cost_usd()
}

/// Why nothing may set it spending more. A limit that cannot be checked counts too.
pub fn bar(observed: &Observed, context: RuleContext<'_>) -> Option<Blocker> {
    let Settings { cost_limit, daily_cost_limit, .. } = context.settings;
    let priced = observed.session.usage.as_ref().is_some_and(|usage| usage.cost_usd.is_some());
    match (cost_limit, daily_cost_limit) {
        _ if observed.facts.budget_spent => Some(Blocker::Budget),
        (None, None) => None,
        (Some(limit), _) if spent(observed) >= limit.0 => Some(Blocker::CostLimit),
        (_, Some(limit)) if context.spent_today >= Some(limit.0) => Some(Blocker::DailyLimit),
        (_, Some(_)) if context.spent_today.is_none() => Some(Blocker::UnknownCost),
        _ => (!priced).then_some(Blocker::UnknownCost),
    }
}

/// Whether what is known of the cost has reached a limit. `None` while nothing is known of it.
pub fn is_reached(observed: &Observed, context: RuleContext<'_>) -> Option<bool> {
    let day_unknown = context.settings.daily_cost_limit.is_some() && context.spent_today.is_none();
    match bar(observed, context) {
        Some(Blocker::UnknownCost) if day_unknown || observed.session.usage.is_none() => None,
        Some(Blocker::UnknownCost) | None => Some(false),
        Some(_) => Some(true),
    }
}

/// What to say if the session has only now reached `cost-limit`, or reached it again since it was raised.
pub fn news(observed: &Observed, memory: &mut Memory, settings: &Settings) -> Option<String> {
    let limit = settings.cost_limit.map_or(f64::INFINITY, |limit| limit.0);
    if memory.limit_reached.take_if(|reached| limit > *reached).is_some() {
        memory.fired.remove(&EventKind::Cost);
        memory.outbox.rearm_limit();
    }
    if spent(observed) < limit {
        // The first release did not note which limit it was.
        memory.fired.retain(|kind| *kind != EventKind::Cost || memory.limit_reached.is_some());
        return None;
    }
    if memory.limit_reached.is_none() {
        memory.limit_reached = Some(limit);
        // Another limit's stop does not do for this one.
        memory.outbox.rearm_limit();
    }
    let whole = observed.session.usage.as_ref().is_some_and(|usage| usage.cost_usd.is_some());
    let over = match observed.facts.chain.earlier.len() {
        0 => String::new(),
        earlier => format!(" with the {} before it", counted(earlier, "session")),
    };
    memory.fired.insert(EventKind::Cost).then(|| {
        format!(
            "has cost {} {} at list price{over}, past the limit of {}",
            if whole { "about" } else { "at least" },
            dollars(Some(spent(observed))),
            dollars(Some(limit))
        )
    })
}

/// Once a day, and again if the limit is raised and reached.
pub fn daily_alert(state: &mut SavedState, context: RuleContext<'_>) -> Option<Effect> {
    let limit = context.settings.daily_cost_limit.map_or(f64::INFINITY, |limit| limit.0);
    let is_past =
        |(at, reached): &mut (_, f64)| limit > *reached || !context.now.day().contains(at);
    if state.daily_limit_reached.take_if(is_past).is_some() {
        let within = state.sessions.values_mut().filter(|memory| memory.limit_reached.is_none());
        within.for_each(|memory| memory.outbox.rearm_limit());
    }
    let spent = context
        .spent_today
        .filter(|spent| *spent >= limit && state.daily_limit_reached.is_none())?;
    state.daily_limit_reached = Some((context.now, limit));
    state.sessions.values_mut().for_each(|memory| memory.outbox.rearm_limit());
    let what = format!(
        "today's sessions have cost about {} at list price, past the daily limit of {}",
        dollars(Some(spent)),
        dollars(Some(limit))
    );
    let effect = Effect::of(Event::new(context.now, EventKind::Cost, None, &what));
    Some(if super::alerts::is_wanted(EventKind::Cost, context.settings) {
        effect.titled("Daily cost limit")
    } else {
        effect
    })
}
