//! Something that happened and is worth a line in the history.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::ids::SessionId;
use super::text;
use super::time::Timestamp;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum EventLevel {
    Info,
    Warn,
    Critical,
    Error,
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum EventKind {
    Warn,
    Critical,
    CacheExpiry,
    Blocked,
    Error,
    Finished,
    Stall,
    Loop,
    Cost,
    Handoff,
    MessageHeld,
    MessageSent,
    MessageSkipped,
    MessageUnconfirmed,
    Control,
    Policy,
    Transition,
    HookFailed,
    Config,
    PushFailed,
    Test,
    Resume,
    Runaway,
    NoVerifier,
    NoEvidence,
    Budget,
    RepeatedFailure,
    NoRecovery,
    BlockedJoin,
    Incomplete,
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub at: Timestamp,
    pub level: EventLevel,
    pub kind: EventKind,
    pub session_id: Option<SessionId>,
    pub message: String,
    #[serde(default)]
    pub dry_run: bool,
    /// The machine that it happened on, unless that is this one. Its message then begins with `HOST:`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// How its notification begins, such as `Needs you`, if it is of a sort that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headline: Option<String>,
}

impl Event {
    pub fn new(
        at: Timestamp,
        kind: EventKind,
        session_id: Option<&SessionId>,
        message: &str,
    ) -> Self {
        let session_id = session_id.cloned();
        Self {
            at,
            level: kind.level(),
            kind,
            session_id,
            message: text::clean(message),
            dry_run: false,
            host: None,
            headline: None,
        }
    }
}

impl EventKind {
    /// Every name but the last, `unknown`.
    pub const KNOWN: &[&str] = Self::VARIANTS.split_at(Self::Unknown as usize).0;

    /// It tells of trouble with a session.
    pub fn is_alert(self) -> bool {
        matches!(
            self,
            Self::Warn
                | Self::Critical
                | Self::CacheExpiry
                | Self::Blocked
                | Self::Error
                | Self::Stall
                | Self::Loop
                | Self::Cost
                | Self::Runaway
                | Self::Budget
                | Self::RepeatedFailure
                | Self::BlockedJoin
                | Self::Incomplete
        )
    }

    fn level(self) -> EventLevel {
        match self {
            Self::Critical => EventLevel::Critical,
            Self::Error | Self::HookFailed | Self::PushFailed | Self::Config => EventLevel::Error,
            Self::Warn
            | Self::CacheExpiry
            | Self::Blocked
            | Self::Stall
            | Self::Loop
            | Self::Cost
            | Self::MessageHeld
            | Self::MessageSkipped
            | Self::Runaway
            | Self::NoVerifier
            | Self::NoEvidence
            | Self::Budget
            | Self::RepeatedFailure
            | Self::NoRecovery
            | Self::BlockedJoin
            | Self::Incomplete
            | Self::MessageUnconfirmed => EventLevel::Warn,
            Self::Finished
            | Self::Handoff
            | Self::MessageSent
            | Self::Control
            | Self::Policy
            | Self::Transition
            | Self::Test
            | Self::Resume
            | Self::Unknown => EventLevel::Info,
        }
    }
}

/// Puts events from several records in order. Of one that is told twice, the telling with its excerpt stays.
pub fn merge(events: &mut Vec<Event>) {
    events.sort_by(|a, b| {
        (a.at, &a.session_id, a.kind, &a.message).cmp(&(b.at, &b.session_id, b.kind, &b.message))
    });
    events.dedup_by(|next, kept| {
        let rest = next.message.strip_prefix(&kept.message);
        let same = (next.at, next.kind, &next.session_id) == (kept.at, kept.kind, &kept.session_id)
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(" · "));
        if same {
            std::mem::swap(next, kept);
        }
        same
    });
    // What arrived comes before what it caused.
    events.sort_by_key(|event| (event.at, event.kind != EventKind::MessageSent));
}
