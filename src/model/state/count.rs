//! An agent's spend, counted so that it outlives the files that showed it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::model::execution::Spend;
use crate::model::ids::SubagentId;
use crate::model::observed::ReplyCost;
use crate::model::time::Timestamp;
use crate::model::usage::Usage;

/// Sums of dollars that differ by less than this are the same sum.
const ROUNDING: f64 = 1e-9;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Count {
    /// The totals when they were last seen.
    #[serde(rename = "counted", skip_serializing_if = "is_default")]
    pub seen: Tally,
    /// The part of the earlier totals that the agent's files no longer show.
    #[serde(skip_serializing_if = "is_default")]
    pub vanished: Tally,
    /// The corrections that keep an execution's total from falling, or from following the prices.
    #[serde(skip_serializing_if = "is_default")]
    pub added: Spend,
    /// The `Facts::prices` at which an execution's total was last seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prices: Option<u32>,
}

/// A cost, with the output tokens that tell lost spend from a change of prices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Tally {
    pub output_tokens: u64,
    /// All input tokens, cached or not.
    #[serde(skip_serializing_if = "is_default")]
    pub fed_tokens: u64,
    pub usd: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub subagents: BTreeSet<SubagentId>,
    /// The time of the latest reply that it includes, if the agent lists its replies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_reply_at: Option<Timestamp>,
}

impl Tally {
    pub fn add(&mut self, usage: &Usage) {
        self.output_tokens += usage.output_tokens;
        self.fed_tokens += usage.fed_tokens();
        self.usd += usage.spend().usd();
    }
}

impl Count {
    pub fn total(&self) -> Spend {
        let mut total = self.added;
        for tally in [&self.seen, &self.vanished] {
            total.tokens += tally.fed_tokens + tally.output_tokens;
            total.cost_usd += tally.usd;
        }
        total
    }

    /// Takes in the totals that the agent's files show now, and keeps what has left them. `replies`
    /// is given for an agent whose undo deletes messages, since that spend never comes back.
    pub fn update(&mut self, mut present: Tally, replies: Option<&[ReplyCost]>) {
        // Replies that came after an undo must not hide what the undo deleted.
        let mut kept = present.clone();
        for reply in replies.unwrap_or_default() {
            present.last_reply_at = present.last_reply_at.max(Some(reply.at));
            if self.seen.last_reply_at.is_some_and(|at| reply.at > at) {
                kept.output_tokens = kept.output_tokens.saturating_sub(reply.output_tokens);
                kept.fed_tokens = kept.fed_tokens.saturating_sub(reply.fed_tokens);
                kept.usd -= reply.usd;
            }
        }
        let Self { seen, vanished, .. } = self;
        if kept.output_tokens < seen.output_tokens {
            vanished.output_tokens += seen.output_tokens - kept.output_tokens;
            vanished.fed_tokens += seen.fed_tokens.saturating_sub(kept.fed_tokens);
            vanished.usd += (seen.usd - kept.usd).max(0.0);
            vanished.subagents.extend(seen.subagents.difference(&present.subagents).cloned());
        } else if replies.is_none() && self.has_come_back(&present) {
            self.vanished = Tally::default();
        }
        self.seen = present;
    }

    fn has_come_back(&self, present: &Tally) -> bool {
        let Self { seen, vanished, .. } = self;
        if !vanished.subagents.is_empty() {
            return vanished.subagents.is_subset(&present.subagents);
        }
        // A file that was gone altogether has been moved, and may have grown since.
        if seen.output_tokens == 0 {
            return present.output_tokens >= vanished.output_tokens
                && present.fed_tokens >= vanished.fed_tokens;
        }
        // The file was cut short. Any other growth than this may be new replies.
        present.output_tokens == seen.output_tokens + vanished.output_tokens
            && present.fed_tokens == seen.fed_tokens + vanished.fed_tokens
    }

    /// Takes a change of prices out of the total, which was `earlier` before that change. If
    /// tokens were spent too, their cost cannot be told from that change. The total then rises by
    /// the higher of its own rise and those tokens' cost at the average price.
    pub fn exclude_price_change(&mut self, earlier: Spend) {
        let (total, seen) = (self.total(), &self.seen);
        let new_tokens = total.tokens.saturating_sub(earlier.tokens);
        let share = new_tokens as f64 / (seen.fed_tokens + seen.output_tokens).max(1) as f64;
        let correction = earlier.cost_usd + share * seen.usd - total.cost_usd;
        self.added.cost_usd += if new_tokens == 0 { correction } else { correction.max(0.0) };
    }

    pub fn is_below(&self, earlier: Spend) -> bool {
        self.total().cost_usd + ROUNDING < earlier.cost_usd
    }

    /// Adds whatever the total lacks of `earlier`, a total that was seen before.
    pub fn raise_to(&mut self, earlier: Spend) {
        let total = self.total();
        self.added.tokens += earlier.tokens.saturating_sub(total.tokens);
        if self.is_below(earlier) {
            self.added.cost_usd += earlier.cost_usd - total.cost_usd;
        }
    }
}
