//! One transcript's token totals, with each reply counted once.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::catalog::{self, Model};
use super::price::Prices;
use crate::model::session::Usage;
use crate::model::settings::Settings;
use crate::model::time::Timestamp;
use crate::model::tokens::{Rate, Speed, Tokens};

/// How many of the latest reply ids are remembered, at least, so that a repeat is not counted.
const REMEMBERED_REPLIES: usize = 3_500;
/// How many of the latest replies can still grow as their later lines arrive.
const OPEN_REPLIES: usize = 8;
/// The longest model name kept, in bytes. A longer one is bogus, and would be published whole.
const MAX_NAME: usize = 200;
const MAX_RATES: usize = 256;

/// One billed response.
pub struct Charge<'a> {
    /// An id that is the same for every line of one response, and in every release.
    pub id: Option<u64>,
    pub model: Cow<'a, str>,
    pub speed: Speed,
    pub tokens: Tokens,
}

impl<'a> Charge<'a> {
    /// Makes the charge of an agent that records its own costs. Such an agent writes 0 for a model
    /// whose price it does not know, which as a cost would turn the limits off.
    pub fn self_priced(id: Option<u64>, model: Cow<'a, str>, mut tokens: Tokens) -> Self {
        tokens.cost = tokens.cost.filter(|cost| *cost > 0.0);
        let speed = if tokens.cost.is_some() { Speed::Standard } else { Speed::Unpriced };
        Self { id, model, speed, tokens }
    }
}

/// The tokens spent at one rate: one model, speed and band of prompt length.
#[derive(Debug, Serialize, Deserialize)]
struct Account {
    rate: Rate,
    #[serde(skip)]
    known: OnceLock<Option<&'static Model>>,
    total: Tokens,
    /// The tokens of each minute in the last hour.
    lately: VecDeque<(i64, Tokens)>,
    /// The latest local day on which tokens were spent, with that day's tokens.
    day: (Range<Timestamp>, Tokens),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    accounts: Vec<Account>,
    open: VecDeque<(u64, Tokens)>,
    #[serde(skip)]
    seen: [HashSet<u64>; 2],
}

impl Ledger {
    pub fn has_counted(&self, id: u64) -> bool {
        self.seen.iter().any(|generation| generation.contains(&id))
    }

    pub fn is_open(&self, id: u64) -> bool {
        self.open.iter().any(|(open, _)| *open == id)
    }

    /// Counts a charge, and returns the tokens that it added.
    pub fn count(&mut self, at: Option<Timestamp>, charge: &Charge<'_>) -> Option<(&Rate, Tokens)> {
        let tokens = self.uncounted_part(charge)?;
        let account = self.account(charge);
        account.add(at.unwrap_or_default(), tokens);
        Some((&account.rate, tokens))
    }

    pub fn rate_of(&mut self, charge: &Charge<'_>) -> &Rate {
        &self.account(charge).rate
    }

    fn account(&mut self, charge: &Charge<'_>) -> &mut Account {
        let band = |known| catalog::band(known, charge.tokens.prompt());
        let name = &charge.model[..charge.model.floor_char_boundary(MAX_NAME)];
        let same = |account: &Account| {
            let rate = &account.rate;
            rate.model == name && rate.speed == charge.speed && rate.band == band(account.known())
        };
        let index =
            self.accounts.iter().position(same).unwrap_or(self.accounts.len()).min(MAX_RATES);
        if index == self.accounts.len() {
            let model = if index == MAX_RATES { "other models" } else { name };
            let known = catalog::find(model);
            self.accounts.push(Account {
                rate: Rate { model: model.to_owned(), speed: charge.speed, band: band(known) },
                known: known.into(),
                total: Tokens::default(),
                lately: VecDeque::new(),
                day: Default::default(),
            });
        }
        &mut self.accounts[index]
    }

    /// The charge's tokens that are not yet counted. A recent response that is seen again adds only
    /// what it has grown by, and an older repeat gives `None`.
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

    /// Drops the minutes that are no longer in the last hour.
    pub fn trim(&mut self, now: Timestamp) {
        for account in &mut self.accounts {
            account.lately.retain(|(minute, _)| *minute > now.minute() - 60);
        }
    }

    pub fn usage(&self, settings: &Settings, now: Timestamp) -> Usage {
        let mut usage = Usage::nothing();
        for account in &self.accounts {
            let Account { rate, total, lately, day: (day, that_day), .. } = account;
            let prices = Prices { rate, known: account.known(), settings };
            let mut last_hour = Tokens { cost: total.cost.map(|_| 0.0), ..Tokens::default() };
            let hour = now.minute() - 59..=now.minute() + 5;
            for (_, tokens) in lately.iter().filter(|(minute, _)| hour.contains(minute)) {
                last_hour.add(*tokens);
            }
            let today = day.contains(&now).then(|| prices.usage(*that_day).spend());
            usage.add(&Usage {
                cost_per_hour_usd: prices.cost(last_hour),
                today: today.unwrap_or_default(),
                ..prices.usage(*total)
            });
        }
        usage
    }
}

impl Account {
    fn known(&self) -> Option<&'static Model> {
        *self.known.get_or_init(|| catalog::find(&self.rate.model))
    }

    fn add(&mut self, at: Timestamp, tokens: Tokens) {
        self.total.add(tokens);
        if at >= self.day.0.end && !at.is_ahead_of(Timestamp::now()) {
            self.day = (at.day(), Tokens::default());
        }
        if self.day.0.contains(&at) {
            self.day.1.add(tokens);
        }
        let minute = at.minute();
        match self.lately.back_mut() {
            Some((last, sum)) if *last == minute => sum.add(tokens),
            _ => self.lately.push_back((minute, tokens)),
        }
        while self.lately.len() > 120
            || self.lately.front().is_some_and(|(first, _)| *first <= minute - 60)
        {
            self.lately.pop_front();
        }
    }
}
