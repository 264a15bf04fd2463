//! Why a queued message has not been sent yet.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a message waits for. The stored names are fixed; the words on screen are `Display`'s.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Blocker {
    #[serde(rename = "its checks")]
    Checks,
    #[serde(rename = "your confirmation")]
    Confirmation,
    #[serde(rename = "the turn to end")]
    TurnEnd,
    #[serde(rename = "deferred until the next genuine user turn (wake-loop guard)")]
    WakeLoopGuard,
    #[serde(rename = "its context window is a guess; set model-window to confirm it")]
    GuessedWindow,
    #[serde(rename = "an engine to check it again")]
    Engine,
    Receipt,
    EarlierMessage,
    Keyboard,
    CostLimit,
    DailyLimit,
    UnknownCost,
    MaxResumes,
    NoPane,
    Filtered,
    Budget,
    MoreTools,
    QuotaLimit,
    UnknownQuota,
    UsageLimit,
    Outage,
    /// A check has failed, with this finding.
    #[serde(untagged)]
    Gate(String),
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Checks => "its checks",
            Self::Confirmation => "your confirmation",
            Self::TurnEnd => "the turn to end",
            Self::WakeLoopGuard => "its last message was ours; type a prompt into this agent first",
            Self::GuessedWindow => "its context window is a guess; set model-window to confirm it",
            Self::Engine => "an engine to check it again",
            Self::Receipt => {
                "the last message to show up in its transcript, for 20 seconds at most"
            }
            Self::EarlierMessage => "the message before it",
            Self::Keyboard => "a pause in the typing at its terminal",
            Self::Budget => "its execution has used up a budget",
            Self::CostLimit => "it has reached cost-limit",
            Self::DailyLimit => "today's sessions have reached daily-cost-limit",
            Self::UnknownCost => {
                "its cost is not known, so a limit cannot be kept; see model-price"
            }
            Self::QuotaLimit => "its account has reached quota-limit",
            Self::UnknownQuota => {
                "its quota is not known, so quota-limit cannot be kept; see `agent-watchdog doctor`"
            }
            Self::UsageLimit => "its usage limit to reset",
            Self::Outage => "the end of the pause after its failed turn",
            Self::MaxResumes => "it has been resumed max-resumes times in a row",
            Self::NoPane => {
                "it is in no pane that can be controlled, so nothing can be typed to it"
            }
            Self::MoreTools => "the new session has tools that the old one lacked",
            Self::Filtered => "the session setting would hide its successor",
            Self::Gate(finding) => finding,
        })
    }
}
