//! Keeps each account's newest quota, and raises its alerts once however many sessions it has.

use std::time::Duration;

use super::alerts::HYSTERESIS;
use super::{Effect, RuleContext};
use crate::model::event::{Event, EventKind};
use crate::model::observed::Observed;
use crate::model::quota::{AccountQuota, Quota, RateLimit, Reserve};
use crate::model::session::Provider;
use crate::model::settings::Settings;
use crate::model::state::{AccountMemory, Memory};
use crate::model::text::percent;
use crate::model::time::{Timestamp, clock};

/// How long a window that has no reset time and no length is believed.
const UNDATED: Duration = Duration::from_hours(5);
/// Two readings name the same reset if their times are this close.
const SAME_RESET: Duration = Duration::from_mins(2);
/// How long after a reply its figures may still be on their way.
const READING_LAG: Duration = Duration::from_mins(1);
/// How long after a reading of 100% the refusal that came with it may still be unwritten.
const REFUSAL_LAG: Duration = Duration::from_secs(5);

/// Returns the quota that a command shows, from the saved accounts and its own scan.
pub fn current(mut accounts: Vec<AccountMemory>, sessions: &[Observed], now: Timestamp) -> Quota {
    take_readings(&mut accounts, sessions, now);
    published(&accounts)
}

pub fn published(accounts: &[AccountMemory]) -> Quota {
    let known = accounts.iter().filter(|account| !account.quota.rate_limits.is_empty());
    Quota { accounts: known.map(|account| account.quota.clone()).collect() }
}

/// Updates the accounts from the sessions, and returns the alerts that are due.
pub fn review(
    sessions: &[Observed],
    accounts: &mut Vec<AccountMemory>,
    context: RuleContext<'_>,
) -> Vec<Effect> {
    take_readings(accounts, sessions, context.now);
    let providers: Vec<Provider> = accounts.iter().map(|account| account.quota.provider).collect();
    let mut effects = Vec::new();
    for account in accounts.iter_mut() {
        let members = sessions.iter().filter(|observed| is_of(observed, &account.quota));
        let refusing = members.filter(|observed| observed.session.limited_until.is_some());
        let refusing = refusing.filter_map(|observed| observed.facts.setback.as_ref()?.limit());
        let refusing = refusing.max_by_key(|window| window.resets_at);
        let reset = reset_alert(account, context);
        // One reading can cross every threshold, and only the gravest is reported.
        let alerts = [
            refusal_alert(account, refusing, context),
            reserve_alert(account, context),
            warning(account, context),
        ];
        let is_only_one =
            providers.iter().filter(|provider| **provider == account.quota.provider).count() == 1;
        for effect in reset.into_iter().chain(alerts.into_iter().flatten().next()) {
            // The account's name is an excerpt, so that no push has it by default.
            let excerpt = (!is_only_one).then(|| account.quota.account.clone().into());
            effects.push(Effect { excerpt, ..effect });
        }
    }
    accounts
        .retain(|account| !account.quota.rate_limits.is_empty() || account.blocked_until.is_some());
    effects
}

/// Marks the sessions whose account is at `quota-limit`.
pub fn mark_reserved(sessions: &mut [Observed], accounts: &[AccountMemory], now: Timestamp) {
    for observed in sessions {
        let account = accounts.iter().find(|account| is_of(observed, &account.quota));
        observed.facts.account.reserve = account.and_then(|account| {
            let fullest = account.quota.fullest(now)?;
            Some(Reserve {
                used_pct: fullest.used_pct,
                since: account.reserved_since?,
                until: fullest.resets_at,
            })
        });
    }
}

/// Whether `quota-limit` is set, and this session spends a quota that it does not report.
pub fn is_unchecked(observed: &Observed, context: RuleContext<'_>) -> bool {
    let (account, turns) = (&observed.facts.account, &observed.facts.turns);
    let has_had_time = turns.answered_at.is_some()
        && turns.began_at.is_none_or(|at| context.now.since(at) > READING_LAG);
    context.settings.quota_limit.is_some()
        && account.is_on_plan
        && account.read_at.is_none()
        && has_had_time
}

/// Alerts once for a session whose quota cannot be checked against `quota-limit`.
pub fn unchecked_alert(
    observed: &Observed,
    memory: &mut Memory,
    context: RuleContext<'_>,
) -> Option<Effect> {
    if context.settings.quota_limit.is_none() || observed.facts.account.read_at.is_some() {
        memory.told_of_unknown_quota = false;
    }
    if !is_unchecked(observed, context)
        || std::mem::replace(&mut memory.told_of_unknown_quota, true)
    {
        return None;
    }
    let what =
        "it reports no quota, so quota-limit may be passed unseen; see `agent-watchdog doctor`";
    let effect = Effect::record(observed, EventKind::Quota, what, context.now);
    Some(effect.announced(observed, super::budget::UNCHECKED))
}

fn is_of(Observed { session, facts }: &Observed, quota: &AccountQuota) -> bool {
    session.provider == quota.provider && facts.account.name == quota.account
}

fn take_readings(accounts: &mut Vec<AccountMemory>, sessions: &[Observed], now: Timestamp) {
    for account in accounts.iter_mut() {
        drop_past_windows(account, now);
    }
    for observed in sessions {
        let Observed { session, facts } = observed;
        let read_at = facts.account.read_at.filter(|at| !at.is_ahead_of(now));
        if read_at.is_none() && session.limited_until.is_none() {
            continue;
        }
        let known = accounts.iter().position(|account| is_of(observed, &account.quota));
        let index = known.unwrap_or_else(|| {
            let (provider, account) = (session.provider, facts.account.name.clone());
            let quota = AccountQuota { provider, account, ..AccountQuota::default() };
            accounts.push(AccountMemory { quota, ..AccountMemory::default() });
            accounts.len() - 1
        });
        let account = &mut accounts[index];
        let AccountQuota { as_of, rate_limits, .. } = &mut account.quota;
        let Some(read_at) = read_at.filter(|at| at >= as_of || as_of.is_ahead_of(now)) else {
            continue;
        };
        *as_of = read_at;
        // A refusal names only its own window, so the others are kept.
        for new in &session.rate_limits {
            let known = rate_limits.iter().position(|old| old.window_minutes == new.window_minutes);
            match known {
                Some(at) if is_repeat(new, &rate_limits[at], now) => {}
                Some(at) => rate_limits[at] = new.clone(),
                None => rate_limits.push(new.clone()),
            }
        }
        rate_limits.sort_by_key(|window| window.window_minutes);
        drop_past_windows(account, now);
    }
}

/// Whether `new` is an old figure that an agent has written again, as Codex does after a long
/// command. Use never falls within one window.
fn is_repeat(new: &RateLimit, known: &RateLimit, now: Timestamp) -> bool {
    let Some((new_reset, known_reset)) = new.resets_at.zip(known.resets_at) else { return false };
    let is_same_window = new_reset.distance(known_reset) < SAME_RESET;
    new_reset <= now || (is_same_window && new.used_pct < known.used_pct)
}

fn drop_past_windows(AccountMemory { quota, warned, .. }: &mut AccountMemory, now: Timestamp) {
    let as_of = quota.as_of;
    let ends_at = |window: &RateLimit| {
        window.resets_at.unwrap_or_else(|| as_of + window.length().unwrap_or(UNDATED))
    };
    quota.rate_limits.retain(|window| ends_at(window) > now);
    warned
        .retain(|minutes| quota.rate_limits.iter().any(|window| window.window_minutes == *minutes));
}

/// Alerts when the limit that stopped the account's sessions has passed.
fn reset_alert(account: &mut AccountMemory, context: RuleContext<'_>) -> Option<Effect> {
    let was_refused = account.blocked_until.take_if(|until| *until <= context.now).is_some();
    let is_reserved = reserved_window(account, context).is_some();
    let was_reserved = account.reserved_since.take_if(|_| !is_reserved).is_some();
    let what = match (was_refused, was_reserved) {
        (true, _) => "can be used again: its usage limit has reset",
        (false, true) if context.settings.quota_limit.is_some() => "is under quota-limit again",
        (false, _) => return None,
    };
    Some(alert(&account.quota, EventKind::QuotaReset, "Limit reset", what, context))
}

/// Alerts when a request is first refused. A window at 100% proves nothing, since credits may pay.
fn refusal_alert(
    account: &mut AccountMemory,
    window: Option<&RateLimit>,
    context: RuleContext<'_>,
) -> Option<Effect> {
    let window = window?;
    let until = window.resets_at.filter(|until| *until > context.now)?;
    let known = account.blocked_until;
    account.blocked_until = known.max(Some(until));
    if known.is_some_and(|known| until < known + SAME_RESET) {
        return None;
    }
    let what = format!("is at its {} until {}", window.name(), clock(until, context.now));
    Some(alert(&account.quota, EventKind::Quota, "Usage limit", &what, context))
}

fn reserved_window<'a>(
    account: &'a AccountMemory,
    context: RuleContext<'_>,
) -> Option<&'a RateLimit> {
    let limit = context.settings.quota_limit?;
    account.quota.fullest(context.now).filter(|window| window.used_pct >= limit.0)
}

fn reserve_alert(account: &mut AccountMemory, context: RuleContext<'_>) -> Option<Effect> {
    if account.reserved_since.is_some() {
        return None;
    }
    let used = usage(reserved_window(account, context)?, context.now);
    account.reserved_since = Some(context.now);
    let what = format!("has reached quota-limit: it {used}");
    Some(alert(&account.quota, EventKind::Quota, "Quota limit", &what, context))
}

/// Warns once for each window that passes `warn-quota`.
fn warning(account: &mut AccountMemory, context: RuleContext<'_>) -> Option<Effect> {
    let Settings { warn_quota, .. } = context.settings;
    let mut crossed = Vec::new();
    // Codex writes a refused request's figures before the refusal, and the two make one alert.
    let awaits_refusal =
        account.blocked_until.is_none() && context.now.since(account.quota.as_of) < REFUSAL_LAG;
    for window in &account.quota.rate_limits {
        if window.used_pct >= 100.0 && awaits_refusal {
            continue;
        }
        if window.used_pct <= warn_quota.0 - HYSTERESIS {
            account.warned.remove(&window.window_minutes);
        } else if window.used_pct >= warn_quota.0 && account.warned.insert(window.window_minutes) {
            crossed.push(usage(window, context.now));
        }
    }
    if crossed.is_empty() {
        return None;
    }
    let what = crossed.join(", and ");
    Some(alert(&account.quota, EventKind::Quota, "Quota warning", &what, context))
}

fn usage(window: &RateLimit, now: Timestamp) -> String {
    let reset = window.resets_at.map(|at| format!(", which resets at {}", clock(at, now)));
    format!(
        "has used {} of its {}{}",
        percent(window.used_pct),
        window.name(),
        reset.unwrap_or_default()
    )
}

fn alert(
    quota: &AccountQuota,
    kind: EventKind,
    headline: &str,
    what: &str,
    context: RuleContext<'_>,
) -> Effect {
    let event = Event::new(context.now, kind, None, &format!("{} {what}", quota.provider));
    let effect = Effect::of(event);
    if context.settings.wants_alert(kind) {
        effect.titled(&format!("{headline}: {}", quota.provider))
    } else {
        effect
    }
}
