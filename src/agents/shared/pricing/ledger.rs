//! Token totals by model, and what they cost at list price.

use std::borrow::Cow;
use std::collections::VecDeque;

use foldhash::HashSet;

use super::catalog::{self, Model, Surcharge};
use crate::model::session::Usage;
use crate::model::settings::Settings;
use crate::model::time::Timestamp;

/// For a model that only `model-price` knows.
const WRITE_FACTORS: [f64; 2] = [1.25, 2.0];
/// A repeat is recognised among at least this many earlier replies.
const REMEMBERED_REPLIES: usize = 3_500;
/// How many of the latest replies can still grow as their later lines arrive.
const OPEN_REPLIES: usize = 8;
/// In bytes. A longer one is no model, and would be published whole.
const MAX_NAME: usize = 200;
const MAX_RATES: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tokens {
    /// Neither read from the cache nor written to it.
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub short_write: u64,
    pub long_write: u64,
    /// Web searches, which are billed by the piece.
    pub searches: u64,
    /// Dollars, where the agent has priced the reply itself.
    pub cost: Option<f64>,
}

impl Tokens {
    pub fn prompt(&self) -> u64 {
        self.input + self.cache_read + self.short_write + self.long_write
    }

    fn combine(self, other: Self, each: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            input: each(self.input, other.input),
            output: each(self.output, other.output),
            cache_read: each(self.cache_read, other.cache_read),
            short_write: each(self.short_write, other.short_write),
            long_write: each(self.long_write, other.long_write),
            searches: each(self.searches, other.searches),
            cost: self.cost,
        }
    }

    fn add(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
        self.cost = other.cost.map(|cost| cost + self.cost.unwrap_or_default()).or(self.cost);
    }
}

/// The tier of service that a request ran at.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Speed {
    #[default]
    Standard,
    Fast,
    Flex,
    Ultrafast,
}

impl Speed {
    pub fn named(name: &str) -> Self {
        match name {
            "fast" | "priority" => Self::Fast,
            "flex" => Self::Flex,
            "ultrafast" => Self::Ultrafast,
            _ => Self::Standard,
        }
    }
}

/// One billed response.
pub struct Charge<'a> {
    /// The same for every line of one response.
    pub id: Option<u64>,
    pub model: Cow<'a, str>,
    pub speed: Speed,
    pub tokens: Tokens,
}

/// The tokens that share one set of prices.
#[derive(Debug)]
struct Rate {
    model: String,
    known: Option<&'static Model>,
    speed: Speed,
    surcharge: Option<Surcharge>,
    total: Tokens,
    /// By minute, for the last hour.
    lately: VecDeque<(i64, Tokens)>,
}

#[derive(Debug, Default)]
pub struct Ledger {
    rates: Vec<Rate>,
    open: VecDeque<(u64, Tokens)>,
    seen: [HashSet<u64>; 2],
}

impl Ledger {
    pub fn has_counted(&self, id: u64) -> bool {
        self.seen.iter().any(|generation| generation.contains(&id))
    }

    pub fn count(&mut self, at: Option<Timestamp>, charge: &Charge<'_>) {
        let Some(tokens) = self.uncounted_part(charge) else { return };
        let surcharge = |known: Option<&Model>| known?.surcharge(charge.tokens.prompt());
        let name = &charge.model[..charge.model.floor_char_boundary(MAX_NAME)];
        let same = |rate: &Rate| {
            rate.model == name
                && rate.speed == charge.speed
                && rate.surcharge == surcharge(rate.known)
        };
        let index = self.rates.iter().position(same).unwrap_or(self.rates.len()).min(MAX_RATES);
        if index == self.rates.len() {
            let model = if index == MAX_RATES { "other models" } else { name };
            let known = catalog::find(model);

            self.rates.push(Rate {
                model: model.to_owned(),
                known,
                speed: charge.speed,
                surcharge: surcharge(known),
                total: Tokens::default(),
                lately: VecDeque::new(),
            });
        }
        let rate = &mut self.rates[index];
        rate.total.add(tokens);
        let minute = minute_of(at.unwrap_or_default());
        match rate.lately.back_mut() {
            Some((last, sum)) if *last == minute => sum.add(tokens),
            _ => rate.lately.push_back((minute, tokens)),
        }
        while rate.lately.len() > 120
            || rate.lately.front().is_some_and(|(first, _)| *first <= minute - 60)
        {
            rate.lately.pop_front();
        }
    }

    /// A response that has been seen before adds only what it has grown by.
    fn uncounted_part(&mut self, charge: &Charge<'_>) -> Option<Tokens> {
        let Some(id) = charge.id else { return Some(charge.tokens) };
        if let Some((_, counted)) = self.open.iter_mut().rfind(|(open, _)| *open == id) {
            let growth = charge.tokens.combine(*counted, u64::saturating_sub);
            *counted = counted.combine(charge.tokens, u64::max);
            return Some(Tokens { cost: None, ..growth });
        }
        if self.has_counted(id) {
            return None;
        }
        if self.seen[0].len() >= REMEMBERED_REPLIES {
            self.seen.swap(0, 1);
            self.seen[0].clear();
        }
        self.seen[0].insert(id);
        if self.open.len() == OPEN_REPLIES {
            self.open.pop_front();
        }
        self.open.push_back((id, charge.tokens));
        Some(charge.tokens)
    }

    pub fn usage(&self, settings: &Settings, now: Timestamp) -> Usage {
        let mut usage = Usage::nothing();
        for rate in &self.rates {
            let mut last_hour = Tokens { cost: rate.total.cost.map(|_| 0.0), ..Tokens::default() };
            rate.lately
                .iter()
                .filter(|(minute, _)| (minute_of(now) - 59..=minute_of(now) + 5).contains(minute))
                .for_each(|(_, tokens)| last_hour.add(*tokens));
            let cost_usd = rate.price(rate.total, settings);
            usage.add(&Usage {
                input_tokens: rate.total.input,
                output_tokens: rate.total.output,
                cache_read_tokens: rate.total.cache_read,
                cache_write_tokens: rate.total.short_write + rate.total.long_write,
                cost_usd,
                priced_cost_usd: cost_usd.unwrap_or_default(),
                cost_per_hour_usd: rate.price(last_hour, settings),
                unpriced_models: cost_usd
                    .is_none()
                    .then(|| rate.model.clone())
                    .into_iter()
                    .collect(),
            });
        }
        usage
    }
}

impl Rate {
    fn price(&self, tokens: Tokens, settings: &Settings) -> Option<f64> {
        let chosen = settings
            .model_price
            .iter()
            .rfind(|price| catalog::names(&self.model).any(|name| name == price.model));
        let (input, output, cache_read) = match (chosen, tokens.cost) {
            (Some(price), _) => (price.input, price.output, price.cache_read),
            (None, Some(cost)) => return Some(cost),
            (None, None) => {
                self.known.map(|model| (model.input, model.output, model.cache_read))?
            }
        };
        let (input_factor, output_factor) =
            self.surcharge.map_or((1.0, 1.0), |long| (long.input, long.output));
        let speed_factor = self.known.and_then(|model| match self.speed {
            Speed::Standard => None,
            Speed::Fast => model.fast,
            Speed::Flex => model.flex,
            Speed::Ultrafast => model.ultrafast,
        });
        let [short, long] = self.known.map_or(WRITE_FACTORS, |model| model.cache_write);
        let fresh = tokens.input as f64
            + tokens.short_write as f64 * short
            + tokens.long_write as f64 * long;
        let prompt = fresh * input + tokens.cache_read as f64 * cache_read;
        let millionths = prompt * input_factor + tokens.output as f64 * output * output_factor;
        let searches = tokens.searches as f64 * self.known.map_or(0.0, |model| model.search);
        Some(millionths * speed_factor.unwrap_or(1.0) / 1e6 + searches)
    }
}

/// What it costs to write `context` tokens to the cache again.
pub fn cold_cache_cost(
    model: &str,
    context: u64,
    long_tier: bool,
    settings: &Settings,
) -> Option<f64> {
    let (short_write, long_write) = if long_tier { (0, context) } else { (context, 0) };
    let mut ledger = Ledger::default();
    ledger.count(
        None,
        &Charge {
            id: None,
            model: model.into(),
            speed: Speed::Standard,
            tokens: Tokens { short_write, long_write, ..Tokens::default() },
        },
    );
    ledger.usage(settings, Timestamp::default()).cost_usd
}

pub fn minute_of(time: Timestamp) -> i64 {
    time.millis() / 60_000
}
