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
        }
    }
}

impl EventKind {
    /// Every name but the last, `unknown`.
    pub const KNOWN: &[&str] = Self::VARIANTS.split_at(Self::Unknown as usize).0;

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
            | Self::MessageUnconfirmed => EventLevel::Warn,
            Self::Finished
            | Self::Handoff
            | Self::MessageSent
            | Self::Control
            | Self::Policy
            | Self::Transition
            | Self::Test
            | Self::Unknown => EventLevel::Info,
        }
    }
}
