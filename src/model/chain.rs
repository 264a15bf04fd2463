//! The sessions that a session was resumed from, one after another.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ids::SessionId;

/// How long a session's links are kept after it was last listed, in case it is reopened. Claude
/// Code keeps a transcript for as long.
pub const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Chain {
    /// The earlier sessions, oldest first.
    pub earlier: Vec<Link>,
    /// How many resumes in a row, ending with the one that began this session, were automatic.
    pub automatic: u32,
    /// The chain only stands until a person prompts the session, as after their own `/clear`.
    #[serde(skip)]
    pub is_provisional: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    pub session_id: SessionId,
    pub short_id: String,
    /// The highest cost seen for the session, as limits count it.
    pub cost_usd: f64,
}

impl Chain {
    pub fn predecessor(&self) -> Option<&SessionId> {
        self.earlier.last().map(|link| &link.session_id)
    }

    /// Adds the sessions of `other` that this chain lacks.
    pub fn include(&mut self, other: Self) {
        for link in other.earlier {
            if self.earlier.iter().all(|known| known.session_id != link.session_id) {
                self.earlier.push(link);
            }
        }
    }

    pub fn cost_usd(&self) -> f64 {
        self.earlier.iter().fold(0.0, |sum, link| sum + link.cost_usd)
    }
}

impl Link {
    pub fn answers_to(&self, name: &str) -> bool {
        self.session_id.answers_to(&self.short_id, name)
    }
}
