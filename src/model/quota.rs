//! How much of its plan's usage windows each account has used.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::session::{Provider, Session};
use super::text;
use super::time::{Timestamp, brief, clock};

pub const FIVE_HOURS: u64 = 5 * 60;
pub const WEEK: u64 = 7 * 24 * 60;
/// How much of a week must have passed before its pace means anything.
const LEAST_FOR_A_PACE: Duration = Duration::from_hours(12);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Quota {
    pub accounts: Vec<AccountQuota>,
}

/// The newest figures of one account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AccountQuota {
    #[serde(deserialize_with = "Provider::known_or_unknown")]
    pub provider: Provider,
    /// The end of the account's id if the agent records one, and otherwise the agent's folder. For
    /// another machine, it is that host's name.
    pub account: String,
    /// The machine whose sessions reported the figures, or `null` for this one.
    pub host: Option<String>,
    /// When the agent was told these figures. Use of the account elsewhere since then is not seen.
    pub as_of: Timestamp,
    /// The windows that have not reset yet.
    pub rate_limits: Vec<RateLimit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RateLimit {
    pub window_minutes: Option<u64>,
    pub used_pct: f64,
    pub resets_at: Option<Timestamp>,
}

/// The account that a session's requests are charged to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Account {
    pub name: String,
    /// The session is known to be signed in to a plan, so it has usage windows.
    pub is_on_plan: bool,
    /// When the session was told its `rate_limits`.
    pub read_at: Option<Timestamp>,
    /// Set while the account is at `quota-limit`.
    pub reserve: Option<Reserve>,
}

/// An account's fullest window has reached `quota-limit`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reserve {
    /// When that window resets.
    pub until: Option<Timestamp>,
    pub used_pct: f64,
    pub since: Timestamp,
}

/// Where a week's average pace leads.
#[derive(Debug, PartialEq)]
pub enum Forecast {
    RunsOutAt(Timestamp),
    /// The window lasts, and ends at this percentage.
    EndsAt(f64),
}

impl Quota {
    /// Returns the most used window of any account.
    pub fn fullest(&self, now: Timestamp) -> Option<(&AccountQuota, &RateLimit)> {
        let each = self.accounts.iter().filter_map(|quota| Some((quota, quota.fullest(now)?)));
        each.max_by(|(_, a), (_, b)| a.used_pct.total_cmp(&b.used_pct))
    }

    /// Adds another machine's figures, from the session of each agent that was active last.
    pub fn add_host(&mut self, host: &str, mut sessions: Vec<&Session>) {
        sessions.retain(|session| !session.rate_limits.is_empty());
        sessions.sort_by_key(|session| (session.provider, session.last_activity_at));
        let of_each_agent = sessions.chunk_by(|a, b| a.provider == b.provider);
        for session in of_each_agent.filter_map(<[_]>::last) {
            self.accounts.push(AccountQuota {
                provider: session.provider,
                account: host.to_owned(),
                host: Some(host.to_owned()),
                as_of: session.last_activity_at.unwrap_or_default(),
                rate_limits: session.rate_limits.iter().take(8).cloned().collect(),
            });
        }
    }
}

impl AccountQuota {
    pub fn fullest(&self, now: Timestamp) -> Option<&RateLimit> {
        let current = self.rate_limits.iter().filter(|limit| !limit.has_reset(now));
        current.max_by(|a, b| a.used_pct.total_cmp(&b.used_pct))
    }
}

impl RateLimit {
    pub fn has_reset(&self, now: Timestamp) -> bool {
        self.resets_at.is_some_and(|at| at <= now)
    }

    pub fn length(&self) -> Option<Duration> {
        self.window_minutes.map(|minutes| Duration::from_secs(minutes.saturating_mul(60)))
    }

    pub fn began_at(&self) -> Option<Timestamp> {
        Some(self.resets_at? - self.length()?)
    }

    /// Returns a name such as `5-hour limit`.
    pub fn name(&self) -> String {
        match self.window_minutes {
            None => "usage limit".into(),
            Some(WEEK) => "weekly limit".into(),
            Some(minutes) if minutes % (24 * 60) == 0 => format!("{}-day limit", minutes / 24 / 60),
            Some(minutes) if minutes % 60 == 0 => format!("{}-hour limit", minutes / 60),
            Some(minutes) => format!("{minutes}-minute limit"),
        }
    }

    /// Returns a phrase such as `5h 42%`.
    pub fn brief(&self) -> String {
        format!("{} {}", self.length().map_or("limit".into(), brief), text::percent(self.used_pct))
    }

    /// Returns a phrase such as `5h limit 42%, resets at 03:00`.
    pub fn describe(&self, now: Timestamp) -> String {
        let window = self.length().map(|length| brief(length) + " ").unwrap_or_default();
        let used = text::percent(self.used_pct);
        match self.resets_at {
            Some(at) if at <= now => format!("{window}limit has reset"),
            Some(at) => format!("{window}limit {used}, resets at {}", clock(at, now)),
            None => format!("{window}limit {used}"),
        }
    }

    /// Extends a weekly window's average pace up to `as_of`. A shorter window gets no forecast,
    /// because work comes in bursts of about its length.
    pub fn forecast(&self, as_of: Timestamp) -> Option<Forecast> {
        let (began_at, length) = (self.began_at()?, self.length()?);
        let elapsed = as_of.since(began_at);
        if self.window_minutes != Some(WEEK) || elapsed < LEAST_FOR_A_PACE || self.used_pct >= 100.0
        {
            return None;
        }
        let final_pct = self.used_pct * length.div_duration_f64(elapsed);
        Some(if final_pct > 100.0 {
            Forecast::RunsOutAt(began_at + elapsed.mul_f64(100.0 / self.used_pct))
        } else {
            Forecast::EndsAt(final_pct)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_week_that_is_under_way_is_forecast() {
        let hour = |hours: u64| Timestamp::default() + Duration::from_hours(hours);
        let forecast = |minutes: u64, used_pct, hours| {
            let resets_at = Some(hour(minutes / 60));
            RateLimit { window_minutes: Some(minutes), used_pct, resets_at }.forecast(hour(hours))
        };
        assert_eq!(forecast(WEEK, 50.0, 48), Some(Forecast::RunsOutAt(hour(96))));
        assert_eq!(forecast(WEEK, 20.0, 84), Some(Forecast::EndsAt(40.0)));
        assert_eq!(forecast(WEEK, 9.0, 1), None);
        assert_eq!(forecast(FIVE_HOURS, 90.0, 1), None);
    }
}
