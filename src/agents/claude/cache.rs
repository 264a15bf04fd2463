//! The prompt cache's clock, which runs from the start of the last request that was answered.

use std::time::Duration;

use crate::model::time::Timestamp;
use crate::model::tokens::Tokens;

const SHORT: Duration = Duration::from_mins(5);
pub const LONG: Duration = Duration::from_hours(1);

#[derive(Debug, Default)]
pub struct Cache {
    lifetime: Option<Duration>,
    /// The last reply read or wrote the cache, and nothing has voided it since.
    in_use: bool,
    replied_at: Option<Timestamp>,
    /// When the request that the last reply answered began, if a line has shown it.
    touched_at: Option<Timestamp>,
    /// The latest line that may have begun a request that has no reply yet.
    asked_at: Option<Timestamp>,
}

impl Cache {
    /// Its lifetime and expiry, while there is one.
    pub fn countdown(&self) -> Option<(Duration, Timestamp)> {
        let lifetime = self.lifetime.filter(|_| self.in_use)?;
        Some((lifetime, self.touched_at.or(self.replied_at)? + lifetime))
    }

    /// Lines are not in time order: a request can be written after its own reply.
    pub fn may_have_asked(&mut self, at: Option<Timestamp>) {
        let is_for_last_reply =
            self.replied_at.is_some() && at <= self.replied_at && self.asked_at.is_none();
        let request = if is_for_last_reply { &mut self.touched_at } else { &mut self.asked_at };
        *request = (*request).max(at);
    }

    pub fn answered(&mut self, at: Option<Timestamp>) {
        self.touched_at = self.asked_at.take().filter(|asked| at.is_none_or(|at| *asked <= at));
        self.replied_at = at;
    }

    /// A reply that writes nothing keeps the tier, and one that writes both gets the shorter.
    pub fn billed(&mut self, tokens: Tokens) {
        if tokens.short_write + tokens.long_write > 0 {
            self.lifetime = Some(if tokens.short_write > 0 { SHORT } else { LONG });
        }
        self.in_use = tokens.prompt() > tokens.input;
    }

    pub fn refreshed(&mut self, at: Option<Timestamp>) {
        self.touched_at = self.touched_at.max(at);
    }

    pub fn void(&mut self) {
        self.in_use = false;
    }

    /// No earlier line could change the tier.
    pub fn has_enough(&self) -> bool {
        self.lifetime.is_some() || !self.in_use
    }
}
