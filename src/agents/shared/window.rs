//! The context window: the number of tokens that a session's context is measured against.

use super::pricing::catalog;
use crate::model::session::{Session, WindowSource};
use crate::model::settings::Settings;

const LARGE_WINDOW: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub size: u64,
    pub source: WindowSource,
    pub model: Option<u64>,
    pub compacts_at: Option<u64>,
}

impl Window {
    /// Copies the window to the session, and sets its context percentage to tokens over window
    /// size.
    pub fn apply(self, session: &mut Session) {
        session.context_window = Some(self.size);
        session.window_source = Some(self.source);
        session.model_window = self.model;
        session.compacts_at = self.compacts_at;
        session.context_pct =
            session.context_tokens.map(|tokens| tokens as f64 * 100.0 / self.size.max(1) as f64);
    }
}

/// Guesses a model's window. Even our catalogue is a guess, as windows differ between providers.
pub fn guess(id: &str, tokens: u64, settings: &Settings) -> (u64, WindowSource) {
    let (size, source) = match catalog::find(id).and_then(|model| model.window.or(model.max_input))
    {
        Some(size) => (size, WindowSource::Guess),
        None => (settings.context_window.0.into(), WindowSource::Default),
    };
    if tokens > size { (LARGE_WINDOW.max(tokens), WindowSource::Guess) } else { (size, source) }
}
