//! A failed request that time will cure, and what is being done about it.

use serde::{Deserialize, Serialize};

use super::quota::RateLimit;
use super::time::Timestamp;

/// Why an agent's latest request failed, if a later one may succeed. A bad login, a billing error
/// and a malformed request are no setbacks.
#[derive(Clone, Debug, PartialEq)]
pub enum Setback {
    /// The agent is still retrying, and last did so at this time.
    Retrying(Timestamp),
    /// The provider was down, overloaded or out of reach, and the agent has given up.
    Outage,
    /// The provider refuses requests until this window resets.
    Limit(RateLimit, OwnWait),
}

/// Whether an agent waits for its usage limit to reset, in order to continue by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum OwnWait {
    #[default]
    None,
    Stands,
    /// A person has called the wait off.
    Cancelled,
}

impl Setback {
    pub fn limit(&self) -> Option<&RateLimit> {
        if let Self::Limit(window, _) = self { Some(window) } else { None }
    }

    /// Whether a request that got this HTTP status is worth making again later.
    pub fn is_transient(status: u64) -> bool {
        matches!(status, 408 | 429 | 500..600)
    }
}

/// A session's run of setbacks. It ends when the session makes progress or a person prompts it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Recovery {
    /// When the latest turn failed.
    pub failed_at: Timestamp,
    /// How many turns have failed in a row.
    pub failures: u32,
    /// No automatic message is sent before this time.
    pub not_before: Timestamp,
    /// When a retry or a policy's nudge is expected to set the session going again.
    pub next_try: Option<Timestamp>,
}
