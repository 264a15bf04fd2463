//! Summing and pricing what the history holds.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use anyhow::Result;

use crate::agents::{Prices, is_workers_file};
use crate::history::{History, QUARTER, StoredTranscript};
use crate::model::session::Usage;
use crate::model::settings::Settings;
use crate::model::spend::{Grouping, Period, SpendReport, SpendRow};
use crate::model::time::Timestamp;
use crate::model::tokens::{Owner, Rate, SpendBucket, Spending};
use crate::system::files;

/// A minute number that is later than all spend, and that begins a quarter of an hour.
const END_OF_TIME: i64 = u32::MAX as i64;

/// A session's subagent spend in a quarter of an hour, as their transcripts show it and as the
/// session's tool results report it.
#[derive(Default)]
struct SubagentSpend {
    in_files: Spending,
    reported: Spending,
}

/// The key by which tokens are summed. Tokens for which the agent gave a cost are kept apart from
/// the rest, or that cost would be taken to cover both.
#[derive(PartialEq, Eq, Hash)]
struct Pricing {
    rate: Rate,
    has_own_cost: bool,
}

pub fn build(
    history: &History,
    period: Period,
    by: Grouping,
    settings: &Settings,
) -> Result<SpendReport> {
    let first_minute = period.since.map_or(0, Timestamp::minute);
    let known = history.transcripts_of_spenders(first_minute)?;
    let payers = payers(&known, settings);
    let files: HashMap<i64, &StoredTranscript> =
        known.iter().map(|known| (known.id, known)).collect();
    let minutes =
        first_minute..period.until.map_or(END_OF_TIME, |until| (until.millis() + 59_999) / 60_000);
    let mut sums: HashMap<String, HashMap<Pricing, Spending>> = HashMap::new();
    let mut day = (Timestamp::default()..Timestamp::default(), String::new());
    let mut add = |session: &str, spell: SpendBucket| {
        let Some(owner) = payers.get(session) else { return };
        let at = Timestamp::from_millis(spell.start * 60_000);
        if !day.0.contains(&at) {
            let name = match by {
                Grouping::Week => at.monday(),
                Grouping::Month => at.local("%Y-%m"),
                _ => at.local("%F"),
            };
            day = (at.day(), name);
        }
        let key = match by {
            Grouping::Day | Grouping::Week | Grouping::Month => day.1.clone(),
            Grouping::Project => {
                owner.repo.as_deref().or(owner.cwd.as_deref()).unwrap_or("unknown").to_owned()
            }
            Grouping::Model => spell.rate.model.clone(),
            Grouping::Agent => owner.provider.to_string(),
            Grouping::Session => owner.session_id.to_string(),
            Grouping::Host => "this machine".into(),
        };
        let pricing =
            Pricing { rate: spell.rate, has_own_cost: spell.spending.tokens.cost.is_some() };
        sums.entry(key).or_default().entry(pricing).or_default().add(spell.spending);
    };
    let mut reports = Vec::new();
    history.spend(minutes, |transcript, mut spell| {
        let Some(StoredTranscript { owner, .. }) = files.get(&transcript) else { return };
        if !spell.delegated {
            spell.spending.turns *= u64::from(!owner.is_subagent);
            add(&owner.session_id, spell);
        } else if !owner.is_subagent {
            reports.push((&*owner.session_id, spell));
        }
    })?;
    deduct_subagent_files(history, &files, &mut reports)?;
    for (session, spell) in reports {
        add(session, spell);
    }
    let mut rows: Vec<SpendRow> =
        sums.into_iter().map(|(key, rates)| priced(key, &rates, settings)).collect();
    rows.sort_by(|a, b| a.key.cmp(&b.key));
    if !by.is_by_time() {
        rows.sort_by(|a, b| b.usage.priced_cost_usd.total_cmp(&a.usage.priced_cost_usd));
    }
    label(&mut rows, by, &payers);
    let mut total = Usage { cost_per_hour_usd: None, ..Usage::nothing() };
    for row in &rows {
        total.add(&row.usage);
    }
    let cold_cache_cost_usd = rows.iter().fold(0.0, |sum, row| sum + row.cold_cache_cost_usd);
    Ok(SpendReport { period, by, rows, total, cold_cache_cost_usd, warnings: Vec::new() })
}

/// Deducts the spend in subagents' own files from what tools reported for them. A tool reports
/// after the spend, so only earlier spend is deducted, and a past day never changes.
fn deduct_subagent_files<'k>(
    history: &History,
    files: &HashMap<i64, &'k StoredTranscript>,
    reports: &mut Vec<(&'k str, SpendBucket)>,
) -> Result<()> {
    let sessions: HashSet<&str> = reports.iter().map(|(session, _)| *session).collect();
    // No tool result reports a worker's spend, so workers' files are not deducted.
    let may_be_reported = |StoredTranscript { owner, file, .. }: &StoredTranscript| {
        owner.is_subagent && sessions.contains(&*owner.session_id) && !is_workers_file(&file.path)
    };
    if !files.values().any(|file| may_be_reported(file)) {
        return Ok(());
    }
    let mut quarters: BTreeMap<(&str, i64), SubagentSpend> = BTreeMap::new();
    history.spend(0..END_OF_TIME, |transcript, spell| {
        let Some(file) = files.get(&transcript) else { return };
        let key = (&*file.owner.session_id, spell.start);
        if spell.delegated && !file.owner.is_subagent {
            quarters.entry(key).or_default().reported.add(spell.spending);
        } else if !spell.delegated && may_be_reported(file) {
            quarters.entry(key).or_default().in_files.add(spell.spending);
        }
    })?;
    // Spend that no tool has reported yet is carried over to the session's next quarter.
    let mut unreported: HashMap<&str, Spending> = HashMap::new();
    for ((session, _), SubagentSpend { in_files, reported }) in &mut quarters {
        in_files.add(unreported.remove(session).unwrap_or_default());
        unreported.insert(session, in_files.beyond(*reported));
    }
    reports.retain_mut(|(session, spell)| {
        if let Some(quarter) = quarters.get_mut(&(*session, spell.start / QUARTER * QUARTER)) {
            let reported = spell.spending;
            spell.spending = reported.beyond(quarter.in_files);
            quarter.in_files = quarter.in_files.beyond(reported);
        }
        let tokens = spell.spending.tokens;
        tokens.prompt() + tokens.output > 0 || tokens.cost > Some(1e-9)
    });
    Ok(())
}

/// The sessions that the settings select, by id.
fn payers<'k>(known: &'k [StoredTranscript], settings: &Settings) -> HashMap<&'k str, &'k Owner> {
    let mut payers = HashMap::new();
    for StoredTranscript { owner, .. } in known {
        if !owner.is_subagent || !payers.contains_key(&*owner.session_id) {
            payers.insert(&*owner.session_id, owner);
        }
    }
    if settings.filter_note().is_some() {
        payers.retain(|_, owner| {
            settings.watches_provider(owner.provider) && settings.watches(&owner.session())
        });
    }
    payers
}

fn priced(key: String, rates: &HashMap<Pricing, Spending>, settings: &Settings) -> SpendRow {
    let (label, usage) = (key.clone(), Usage::nothing());
    let mut row = SpendRow { key, label, title: None, usage, turns: 0, cold_cache_cost_usd: 0.0 };
    // A fixed order makes the floating-point sums the same to the last digit.
    let mut rates = Vec::from_iter(rates);
    rates.sort_by_key(|(Pricing { rate, has_own_cost }, _)| {
        (&rate.model, rate.speed as u8, rate.band, *has_own_cost)
    });
    for (Pricing { rate, .. }, spending) in rates {
        let prices = Prices::of(rate, settings);
        row.usage.add(&prices.usage(spending.tokens));
        row.turns += spending.turns;
        row.cold_cache_cost_usd += prices.cost_of_missing(spending.missed).unwrap_or_default();
    }
    row
}

fn label(rows: &mut [SpendRow], by: Grouping, payers: &HashMap<&str, &Owner>) {
    let last_part = |path: &str| files::name_of(Path::new(path)).to_owned();
    let mut alike: HashMap<String, usize> = HashMap::new();
    for row in &*rows {
        *alike.entry(last_part(&row.key)).or_default() += 1;
    }
    for SpendRow { key, label, .. } in rows {
        match by {
            Grouping::Session => *label = payers[key.as_str()].session().label(),
            Grouping::Project if alike[&last_part(key)] == 1 && key != "/" => {
                *label = last_part(key);
            }
            _ => {}
        }
    }
}
