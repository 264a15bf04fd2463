//! What `report` and `digest` say of a period.

use std::collections::BTreeMap;

use chrono::{NaiveDate, NaiveDateTime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::event::{Event, EventKind};
use super::ids::SessionId;
use super::session::DisplayState;
use super::session::{Lifecycle, Provider, Usage};
use super::settings::Span;
use super::text;
use super::time::Timestamp;

named_enums! {
    #[derive(Default, strum::EnumString, strum::VariantNames, strum::VariantArray)]
    pub enum Grouping {
        #[default]
        Day,
        Project,
        Model,
        Agent,
        Session,
        Host,
        Week,
        Month,
    }
}

impl Grouping {
    /// Whether the rows are stretches of time, which are listed in order.
    pub fn is_by_time(self) -> bool {
        matches!(self, Self::Day | Self::Week | Self::Month)
    }
}

/// A range of time, to the minute. A `null` end is unbounded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Period {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpendReport {
    #[serde(flatten)]
    pub period: Period,
    pub by: Grouping,
    /// In date order if grouped by day, week or month, and otherwise the most expensive first.
    pub rows: Vec<SpendRow>,
    pub total: Usage,
    pub cold_cache_cost_usd: f64,
    /// What may be missing from the report, and why.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpendRow {
    /// A day, a week's Monday, a month, a repository's or folder's path, a model, an agent or a session's id.
    pub key: String,
    /// The key as people read it.
    pub label: String,
    /// The session's title, if the row is a session whose transcript is still there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub usage: Usage,
    /// The number of prompts that got a reply.
    pub turns: u64,
    /// The part of the cost that went on filling caches again after they had expired.
    pub cold_cache_cost_usd: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Digest {
    pub since: Timestamp,
    pub until: Timestamp,
    /// The runs that need a person come first, and then the most expensive.
    pub runs: Vec<Run>,
    pub total: Usage,
    /// The events that belong to no session.
    pub events: Vec<Event>,
    pub warnings: Vec<String>,
}

/// A session, or a chain of them that `resume` has linked.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub name: String,
    pub provider: Option<Provider>,
    /// The sessions of the chain, oldest first.
    pub session_ids: Vec<SessionId>,
    pub turns: u64,
    pub usage: Usage,
    pub handoffs: usize,
    /// What its sessions' edit tools have changed in their whole lives, if anything.
    pub changes: Option<super::changeset::ChangeTotals>,
    /// How long the run waited for a person's answer, as far as an engine saw.
    pub waited_ms: u64,
    pub alerts: BTreeMap<EventKind, usize>,
    pub events: Vec<Event>,
    pub lifecycle: Lifecycle,
    pub display_state: DisplayState,
    pub over_limit: Option<super::session::OverLimit>,
    /// What the run is doing now, in words.
    pub doing: Option<String>,
}

impl SpendReport {
    /// Merges another report into this one. Rows with the same key become one.
    pub fn add(&mut self, other: Self) {
        for row in other.rows {
            self.total.add(&row.usage);
            self.cold_cache_cost_usd += row.cold_cache_cost_usd;
            let Some(known) = self.rows.iter_mut().find(|known| known.key == row.key) else {
                self.rows.push(row);
                continue;
            };
            known.usage.add(&row.usage);
            known.turns += row.turns;
            known.cold_cache_cost_usd += row.cold_cache_cost_usd;
        }
        self.warnings.extend(other.warnings);
        self.rows.sort_by(|a, b| a.key.cmp(&b.key));
        if !self.by.is_by_time() {
            self.rows.sort_by(|a, b| b.usage.priced_cost_usd.total_cmp(&a.usage.priced_cost_usd));
        }
    }

    /// Draws a row's cost as a bar. The longest has `width` cells, and any cost gets at least one.
    pub fn bar(&self, row: &SpendRow, width: usize) -> String {
        let dearest =
            self.rows.iter().map(|row| row.usage.priced_cost_usd).fold(f64::MIN_POSITIVE, f64::max);
        "▇".repeat((row.usage.priced_cost_usd / dearest * width as f64).ceil() as usize)
    }

    /// Describes the total, and the part that was spent on cold caches.
    pub fn summary(&self) -> String {
        let cold = text::dollars(Some(self.cold_cache_cost_usd));
        format!(
            "{} at list price {}, of which {cold} went on caches that had gone cold",
            self.total.cost(),
            self.period.words()
        )
    }

    pub fn unpriced_note(&self) -> Option<String> {
        let models = &self.total.unpriced_models;
        (!models.is_empty()).then(|| {
            text::clean(&format!("no price is known for {}; set model-price", models.join(", ")))
        })
    }
}

impl Period {
    pub fn since(time: Timestamp) -> Self {
        Self { since: Some(time), until: None }
    }

    /// Lists the local dates that the period touches, oldest first, up to the latest 366.
    pub fn dates(self, now: Timestamp) -> Vec<String> {
        let Some(since) = self.since else { return Vec::new() };
        let before = |time: Timestamp| time - std::time::Duration::from_millis(1);
        let last = self.until.map_or(now, before);
        let days = std::iter::successors(Some(last), |time| Some(before(time.day().start)));
        let mut dates: Vec<String> =
            days.take_while(|time| *time >= since).take(366).map(|time| time.local("%F")).collect();
        dates.reverse();
        dates
    }

    /// Returns a phrase such as `since 2026-12-19 21:30`.
    pub fn words(self) -> String {
        let bound = |word: &str, time: Option<Timestamp>| {
            time.map(|time| format!("{word} {}", time.local("%F %R").trim_end_matches(" 00:00")))
        };
        let bounds: Vec<String> =
            bound("since", self.since).into_iter().chain(bound("until", self.until)).collect();
        if bounds.is_empty() { "in all of the history".into() } else { bounds.join(" ") }
    }
}

/// Parses a time as a person types it. A date means the start of that day.
pub fn parse_time(typed: &str) -> Result<Timestamp, String> {
    parse_time_at(typed, Timestamp::now())
}

pub fn parse_time_at(typed: &str, now: Timestamp) -> Result<Timestamp, String> {
    let typed = typed.trim();
    let on_the_clock = || {
        let time = ["%F %R", "%F %T"]
            .iter()
            .find_map(|form| NaiveDateTime::parse_from_str(&typed.replace('T', " "), form).ok());
        time.or_else(|| NaiveDate::parse_from_str(typed, "%F").ok().map(Into::into))
            .map(Timestamp::in_zone)
    };
    // A bare number would be seconds, which nobody means here.
    let ago = || {
        let length = typed.trim_end_matches(" ago");
        let span = length
            .ends_with(char::is_alphabetic)
            .then(|| Span::try_from(serde_json::Value::from(length)));
        Some(now - span?.ok()?.0)
    };
    let time = match typed.to_lowercase().as_str() {
        "now" => Some(now),
        "today" => Some(now.day().start),
        "yesterday" => Some((now.day().start - std::time::Duration::from_secs(1)).day().start),
        _ => Timestamp::parse(typed).or_else(on_the_clock).or_else(ago),
    };
    time.ok_or_else(|| {
        "give a time such as 7d, 12h, today, yesterday, 2026-12-24 or '2026-12-24 18:30'".into()
    })
}
