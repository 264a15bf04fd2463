//! Something that happened and is worth a line in the history.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text;
use super::time::Timestamp;

named_enum!(EventLevel { Info = "info", Warn = "warn", Critical = "critical", Error = "error" });

named_enum!(EventKind {
    Warn = "warn",
    Critical = "critical",
    CacheExpiry = "cache-expiry",
    Blocked = "blocked",
    Error = "error",
    Finished = "finished",
    Stall = "stall",
    Loop = "loop",
    Cost = "cost",
    Handoff = "handoff",
    MessageHeld = "message-held",
    MessageSent = "message-sent",
    MessageSkipped = "message-skipped",
    MessageUnconfirmed = "message-unconfirmed",
    Control = "control",
    Policy = "policy",
    Transition = "transition",
    HookFailed = "hook-failed",
    Config = "config",
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub at: Timestamp,
    pub level: EventLevel,
    pub kind: EventKind,
    pub session_id: Option<String>,
    pub message: String,
    #[serde(default)]
    pub dry_run: bool,
}

impl Event {
    pub fn new(at: Timestamp, kind: EventKind, session_id: Option<&str>, message: &str) -> Self {
        let session_id = session_id.map(str::to_owned);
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
    fn level(self) -> EventLevel {
        match self {
            Self::Critical => EventLevel::Critical,
            Self::Error | Self::HookFailed | Self::Config => EventLevel::Error,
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
            | Self::Transition => EventLevel::Info,
        }
    }
}
