//! The state at one entry of the session tree, derived from the state at its parent.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::record::{self, Message, Record, Usage};
use crate::model::setback::Setback;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::json::Lazy;

/// A session's state at one entry. The default is a branch whose beginning has not been read.
#[derive(Clone, Debug, Default)]
pub struct Branch {
    pub size: Size,
    pub model: Option<Arc<ModelName>>,
    pub effort: Option<Arc<str>>,
    pub cache: Option<Cache>,
    pub turn: Turn,
    pub turn_since: Option<Timestamp>,
    /// When the model was switched, if no reply has come since.
    switched_at: Option<Timestamp>,
    long_tier: Option<bool>,
    replies: u8,
    rooted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelName {
    pub provider: String,
    pub id: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Size {
    /// The size is unknown between a compaction and the next reply.
    #[default]
    Unknown,
    /// An estimate from the number of characters, because no reply has reported its usage yet.
    Estimated(u64),
    /// The tokens that the last reply reported, plus an estimate for the entries after it.
    Reported(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cache {
    pub tokens: u64,
    pub long_tier: bool,
    /// When the last request for a reply began. Pi's requests to warm the cache do not count.
    pub asked_at: Timestamp,
    /// The later of `asked_at` and the last time that Pi warmed the cache itself.
    pub touched_at: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Turn {
    #[default]
    Unknown,
    Open,
    Retrying,
    Over,
    Interrupted,
    Failed(Failure),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failure {
    /// The HTTP status, if the error message begins with one.
    pub status: Option<u16>,
    pub is_outage: bool,
}

impl Size {
    pub fn tokens(self) -> Option<u64> {
        match self {
            Self::Unknown => None,
            Self::Estimated(tokens) | Self::Reported(tokens) => Some(tokens),
        }
    }
}

impl Branch {
    pub fn root() -> Self {
        Self { size: Size::Estimated(0), turn: Turn::Over, rooted: true, ..Self::default() }
    }

    /// Whether the tail that was read is enough: it reaches the root, or shows the cache tier and two
    /// replies. With only one, a switch of model during that reply could be missed.
    pub fn has_enough(&self) -> bool {
        self.rooted || (self.replies >= 2 && self.long_tier.is_some())
    }

    pub fn extend(&mut self, record: &Record<'_>) {
        let at = record.timestamp.time();
        match (record.kind.name(), &record.message) {
            ("message", Some(message)) => self.message(message, at),
            ("model_change", _) => {
                self.select(record.provider, record.model_id);
                self.switched_at = at;
            }
            ("thinking_level_change", _) => self.set_effort(record.thinking_level),
            ("compaction", _) => {
                self.size = Size::Unknown;
                self.cache = None;
            }
            ("branch_summary", _) => {
                self.grow(|| record::characters(record.summary));
                self.set_turn(Turn::Over, at);
            }
            ("custom_message", _) => self.grow(|| record::characters(record.content)),
            ("context_edit", _) if matches!(self.turn, Turn::Failed(_)) => {
                self.set_turn(Turn::Retrying, at);
            }
            ("usage", _) if record.purpose.name() == "cache_warm" => {
                if let Some((cache, at)) = self.cache.as_mut().zip(at) {
                    cache.touched_at = cache.touched_at.max(at);
                }
            }
            _ => {}
        }
    }

    fn message(&mut self, message: &Message<'_>, at: Option<Timestamp>) {
        match message.role.name() {
            "assistant" => return self.assistant(message, at),
            "user" | "toolResult" => self.set_turn(Turn::Open, at),
            "bashExecution" => self.set_turn(Turn::Over, at),
            _ => {}
        }
        self.grow(|| message.characters());
    }

    fn assistant(&mut self, message: &Message<'_>, at: Option<Timestamp>) {
        let asked_at = message.timestamp.get().map(Timestamp::from_millis).or(at);
        // A model switch during streaming is written before the reply, but is newer than it.
        if self.switched_at.take().is_none_or(|switched| Some(switched) <= asked_at) {
            self.select(message.provider, message.model);
        }
        self.set_effort(message.thinking_level);
        let turn = match message.stop_reason.name() {
            "toolUse" => Turn::Open,
            "aborted" => Turn::Interrupted,
            "error" => Turn::Failed(failure(message.error_message)),
            _ => Turn::Over,
        };
        self.set_turn(turn, at);
        let complete = matches!(turn, Turn::Open | Turn::Over);
        let usage = match message.usage.get::<Usage>() {
            Some(usage) if complete && usage.context() > 0 => usage,
            _ => return self.grow(|| message.characters()),
        };
        self.size = Size::Reported(usage.context());
        self.replies = self.replies.saturating_add(1);
        self.long_tier = usage.long_tier().or(self.long_tier);
        let tokens = usage.tokens();
        let cached = tokens.prompt() > tokens.input && self.is_on(message.provider, message.model);
        let cached_at = if cached { asked_at } else { None };
        self.cache = cached_at.map(|asked_at| Cache {
            tokens: tokens.prompt(),
            long_tier: self.long_tier.unwrap_or_default(),
            asked_at,
            touched_at: asked_at,
        });
    }

    fn is_on(&self, provider: Lazy<'_>, id: Lazy<'_>) -> bool {
        self.model
            .as_ref()
            .is_some_and(|model| model.provider == provider.name() && model.id == id.name())
    }

    /// Switching the model drops the cache, because one model cannot read another's.
    fn select(&mut self, provider: Lazy<'_>, id: Lazy<'_>) {
        if !id.name().is_empty() && !self.is_on(provider, id) {
            let provider = text::excerpt(provider.name(), 200);
            self.model = Some(Arc::new(ModelName { provider, id: text::excerpt(id.name(), 200) }));
            self.cache = None;
        }
    }

    fn set_effort(&mut self, level: Lazy<'_>) {
        if !level.name().is_empty() && self.effort.as_deref() != Some(level.name()) {
            self.effort = Some(text::excerpt(level.name(), 20).into());
        }
    }

    fn set_turn(&mut self, turn: Turn, at: Option<Timestamp>) {
        if turn != self.turn || matches!(turn, Turn::Failed(_)) {
            self.turn = turn;
            self.turn_since = at;
        }
    }

    fn grow(&mut self, characters: impl FnOnce() -> u64) {
        if let Size::Estimated(tokens) | Size::Reported(tokens) = &mut self.size {
            *tokens += characters().div_ceil(4);
        }
    }
}

/// Reads the start of an error message. The rest is dropped, because the provider's text may quote
/// an API key or the conversation.
fn failure(error: Lazy<'_>) -> Failure {
    let first_word = error.name().split([' ', ':']).next().unwrap_or_default();
    let status = first_word.parse().ok().filter(|status| (400..600).contains(status));
    let is_outage = match status {
        Some(status) => Setback::is_transient(u64::from(status)),
        None => error.name().starts_with("Connection error"),
    };
    Failure { status, is_outage }
}
