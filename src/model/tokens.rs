//! Tokens as they are counted and stored, before they have a price.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::ids::SessionId;
use super::session::{Provider, Session};
use super::time::Timestamp;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    /// The input that was neither read from the cache nor written to it.
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub short_write: u64,
    pub long_write: u64,
    /// Web searches, which are billed by the piece.
    pub searches: u64,
    /// The cost in dollars, if the agent has priced the reply itself.
    pub cost: Option<f64>,
}

impl Tokens {
    pub fn prompt(&self) -> u64 {
        self.input + self.cache_read + self.short_write + self.long_write
    }

    pub fn combine(self, other: Self, each: impl Fn(u64, u64) -> u64) -> Self {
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

    /// Merges two copies of one reply. They may split the same prompt differently between the cache
    /// and plain input, which must not make the prompt longer.
    pub fn fuller(self, other: Self) -> Self {
        let most = self.combine(other, u64::max);
        if other.prompt() > self.prompt() {
            return most;
        }
        Self { output: most.output, searches: most.searches, ..self }
    }

    pub fn add(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
        self.cost = other.cost.map(|cost| cost + self.cost.unwrap_or_default()).or(self.cost);
    }
}

/// The tier of service that a request ran at.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum Speed {
    #[default]
    Standard,
    Fast,
    Flex,
    Ultrafast,
    /// A standard request with no cost, from an agent that records costs. Summed with that agent's
    /// other requests, it would pass for free.
    Unpriced,
}

impl Speed {
    pub fn named(name: &str) -> Self {
        match name {
            "fast" | "priority" => Self::Fast,
            "flex" => Self::Flex,
            "ultrafast" => Self::Ultrafast,
            "unpriced" => Self::Unpriced,
            _ => Self::Standard,
        }
    }
}

/// What sets the price of a token.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rate {
    pub model: String,
    pub speed: Speed,
    /// The price band: the prompt exceeded this many tokens, above which some models charge more.
    pub band: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spending {
    pub tokens: Tokens,
    /// The part of the prompts that a cache would have held, had it not gone cold.
    pub missed: Tokens,
    pub turns: u64,
}

impl Spending {
    pub fn add(&mut self, other: Self) {
        self.tokens.add(other.tokens);
        self.missed.add(other.missed);
        self.turns += other.turns;
    }

    /// Subtracts `other` from each figure, stopping at zero.
    pub fn beyond(self, other: Self) -> Self {
        let cost =
            self.tokens.cost.map(|cost| (cost - other.tokens.cost.unwrap_or_default()).max(0.0));
        Self {
            tokens: Tokens { cost, ..self.tokens.combine(other.tokens, u64::saturating_sub) },
            missed: self.missed.combine(other.missed, u64::saturating_sub),
            turns: self.turns.saturating_sub(other.turns),
        }
    }
}

/// What one transcript spent at one rate, in a minute or a quarter of an hour.
#[derive(Clone, Debug, PartialEq)]
pub struct SpendBucket {
    /// The start of the period, in minutes since the epoch.
    pub start: i64,
    pub rate: Rate,
    /// A tool reported this spend for subagents, whose own transcripts may report it too.
    pub delegated: bool,
    pub spending: Spending,
}

/// The session that a transcript belongs to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owner {
    pub provider: Provider,
    pub session_id: SessionId,
    pub is_subagent: bool,
    pub cwd: Option<String>,
    pub repo: Option<String>,
    /// A hash of the transcript's beginning, which a fork shares with its source.
    pub origin: Option<u64>,
    /// The session that the transcript says it was forked from.
    pub forked_from: Option<SessionId>,
}

impl Owner {
    /// Returns a row with only what the transcript's first lines say.
    pub fn session(&self) -> Session {
        Session {
            provider: self.provider,
            session_id: self.session_id.clone(),
            short_id: self.provider.short_id(&self.session_id),
            cwd: self.cwd.clone(),
            ..Session::default()
        }
    }
}

/// A transcript on disk.
#[derive(Clone, Debug, PartialEq)]
pub struct TranscriptFile {
    /// A name that stays the same when the file is moved or copied.
    pub name: String,
    pub path: PathBuf,
    pub len: u64,
    pub modified: Timestamp,
}

/// The point from which the counting of a transcript continues. It holds no conversation text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    /// The meter's state, as JSON that only this agent's meter reads.
    pub state: String,
    /// Hashes of the replies that are in the file's own totals.
    pub replies: Vec<u64>,
    /// The tokens added to the history, by each charge's mark (a hash that identifies it). They
    /// stay even if the charge disappears from the transcript.
    pub charges: HashMap<u64, Tokens>,
    /// Hashes of the charges counted before an upgrade or a repair, whose amounts are unknown.
    pub former: Vec<u64>,
}

/// The [`Checkpoint`]s of a session and its relatives, taken together.
#[derive(Default)]
pub struct CountedCharges {
    pub replies: foldhash::HashSet<u64>,
    pub charges: foldhash::HashMap<u64, Tokens>,
    /// Each hash in a `Checkpoint::former`, with the number of files that list it.
    pub former: foldhash::HashMap<u64, u32>,
    /// The history has the session that this one was forked from.
    pub knows_source: bool,
    /// The names of the session's ancestors' subagent files, any of which a fork may have copied.
    pub source_subagents: Vec<String>,
    /// Every charge that this fork has copied is taken as counted, even if its hash is unknown.
    pub covers_inherited: bool,
}

impl CountedCharges {
    pub fn add(&mut self, checkpoint: &Checkpoint) {
        self.replies.extend(&checkpoint.replies);
        for (mark, tokens) in &checkpoint.charges {
            let known = self.charges.entry(*mark).or_insert(*tokens);
            *known = known.combine(*tokens, u64::max);
        }
        for mark in &checkpoint.former {
            *self.former.entry(*mark).or_default() += 1;
        }
    }
}

/// What one read of a transcript has added.
#[derive(Debug, Default)]
pub struct MeterUpdate {
    pub checkpoint: Checkpoint,
    pub minutes: Vec<SpendBucket>,
}
