//! A limit in the settings that a session has reached.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::text::{dollars, percent};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverLimit {
    pub limit: Limit,
    /// This and `spentUsd` are `null` for `quota-limit`.
    pub limit_usd: Option<f64>,
    /// All spending that counts towards the limit, other sessions' included.
    pub spent_usd: Option<f64>,
    /// For `quota-limit`, how full the account's fullest window is.
    #[serde(default)]
    pub used_pct: Option<f64>,
    /// `spentUsd` includes an unpriced model, at the highest price in that model's family.
    pub guessed: bool,
    /// The session rests because the limit stopped its turn, or holds back its policy or resume.
    pub stopped: bool,
}

/// The setting that holds the limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Limit {
    #[serde(rename = "cost-limit")]
    Session,
    #[serde(rename = "daily-cost-limit")]
    Daily,
    #[serde(rename = "quota-limit")]
    Quota,
}

impl OverLimit {
    /// Returns a phrase such as `$5.15 of $5`.
    pub fn figures(&self) -> String {
        if let Some(used_pct) = self.used_pct {
            return format!("{} of its quota used", percent(used_pct));
        }
        format!(
            "{} of {}{}{}",
            dollars(self.spent_usd),
            dollars(self.limit_usd).trim_end_matches(".00"),
            if self.limit == Limit::Daily { " today" } else { "" },
            if self.guessed { ", at a guessed price" } else { "" }
        )
    }
}

/// Writes a phrase such as `stopped: $5.15 of $5`.
impl fmt::Display for OverLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", if self.stopped { "stopped" } else { "over its limit" }, self.figures())
    }
}
