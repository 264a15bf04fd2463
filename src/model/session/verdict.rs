//! The verdict on a session: the word for its state, and why it deserves a person's attention.
//! Front ends show this and derive nothing of their own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Level, Lifecycle, Session, WarningKind};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, strum::VariantArray,
)]
#[serde(rename_all = "camelCase")]
pub enum DisplayState {
    NeedsInput,
    Error,
    Running,
    /// The session is running, and has made no progress for `stall-after`.
    Stalled,
    /// The session is running, and repeats one tool call with the same result.
    Looping,
    /// A request has failed, and the agent or an engine is trying again.
    Retrying,
    /// The session is at a usage limit, and will go on when that resets.
    Limited,
    Idle,
    /// The session is idle, and another session has taken over its work.
    Resumed,
    Ended,
    /// The link to the session's host is down.
    Stale,
    #[default]
    #[serde(other)]
    Unknown,
}

/// A reason to look at a session. The most urgent comes first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum Attention {
    /// The session waits for an answer.
    Answer,
    /// The session's turn failed, and nothing will try it again.
    Error,
    /// A message to the session waits for your confirmation.
    Confirm,
    /// The session's context has reached the critical threshold.
    Context,
    /// The session's prompt cache is about to expire.
    Cache,
    /// The session has `warnings`.
    Warning,
    Unread,
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

impl DisplayState {
    pub fn word(self) -> &'static str {
        match self {
            Self::NeedsInput => "needs you",
            Self::Error => "error",
            Self::Running => "running",
            Self::Stalled => "stalled",
            Self::Looping => "looping",
            Self::Retrying => "retrying",
            Self::Limited => "at limit",
            Self::Idle => "idle",
            Self::Resumed => "resumed",
            Self::Ended => "ended",
            Self::Stale => "stale",
            Self::Unknown => "unknown",
        }
    }

    /// Whether the session is stuck until a person acts.
    pub fn needs_person(self) -> bool {
        matches!(self, Self::NeedsInput | Self::Error)
    }

    /// Whether nothing more is expected of the session.
    pub fn is_over(self) -> bool {
        matches!(self, Self::Resumed | Self::Ended)
    }
}

impl Session {
    /// Sets `display_state` and `attention`. The arguments are the two facts that the row itself
    /// does not hold.
    pub fn judge(&mut self, awaits_confirmation: bool, is_cache_at_risk: bool) {
        let has_warning = |kind| self.warnings.iter().any(|warning| warning.kind == kind);
        self.display_state = match self.lifecycle {
            _ if self.stale => DisplayState::Stale,
            Lifecycle::NeedsInput => DisplayState::NeedsInput,
            Lifecycle::Error if self.continues_itself => DisplayState::Limited,
            Lifecycle::Error => match (self.retry_at, self.limited_until) {
                (Some(_), Some(_)) => DisplayState::Limited,
                (Some(_), None) => DisplayState::Retrying,
                (None, _) => DisplayState::Error,
            },
            Lifecycle::Running if self.continues_itself => DisplayState::Retrying,
            Lifecycle::Running if has_warning(WarningKind::Stall) => DisplayState::Stalled,
            Lifecycle::Running if has_warning(WarningKind::Loop) => DisplayState::Looping,
            Lifecycle::Running => DisplayState::Running,
            Lifecycle::Idle if self.successor_id.is_some() => DisplayState::Resumed,
            Lifecycle::Idle => DisplayState::Idle,
            Lifecycle::Ended => DisplayState::Ended,
            Lifecycle::Unknown => DisplayState::Unknown,
        };
        self.attention.clear();
        if self.stale || self.is_ended() {
            return;
        }
        let is_current = self.successor_id.is_none();
        for (reason, holds) in [
            (Attention::Answer, self.lifecycle == Lifecycle::NeedsInput),
            (Attention::Error, self.display_state == DisplayState::Error),
            (Attention::Confirm, awaits_confirmation),
            (Attention::Context, is_current && self.level == Level::Critical),
            (Attention::Cache, is_cache_at_risk),
            (Attention::Warning, is_current && !self.warnings.is_empty()),
            (Attention::Unread, is_current && self.unread),
        ] {
            if holds {
                self.attention.push(reason);
            }
        }
    }
}
