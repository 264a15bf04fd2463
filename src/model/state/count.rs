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
    /// What [`Self::raise_to`] has added. Its cause is not known, so it is never taken back.
    #[serde(skip_serializing_if = "is_default")]
    pub added: Spend,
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
        // The agent's own file was cut short, and has grown by as much in one step.
        present.output_tokens >= seen.output_tokens + vanished.output_tokens
            && present.usd >= seen.usd + vanished.usd - ROUNDING
    }

    /// Adds whatever the total lacks of `earlier`, a total that was seen before.
    pub fn raise_to(&mut self, earlier: Spend) {
        let total = self.total();
        self.added.tokens += earlier.tokens.saturating_sub(total.tokens);
        if earlier.cost_usd > total.cost_usd + ROUNDING {
            self.added.cost_usd += earlier.cost_usd - total.cost_usd;
        }
    }
}
