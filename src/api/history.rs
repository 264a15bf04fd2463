//! Reading past events, and listing the engine's traces that can be replayed.

use std::collections::HashMap;
use std::path::PathBuf;

use super::Client;
use crate::engine::outputs::journal::Journal;
pub use crate::engine::outputs::trace::Player;
use crate::engine::outputs::trace::{self, Recorder};
use crate::history::{self, History};
use crate::model::event::{self, Event};
use crate::model::time::Timestamp;
use crate::rules::Effect;
use crate::system::lines::Cursor;
use crate::system::state_dir::StateDir;

/// A subscription to events, whichever engine or command records them.
pub struct Events {
    folder: PathBuf,
    cursors: HashMap<PathBuf, Cursor>,
    since: Timestamp,
    /// Events from `history.db`, held until the first `take`. That merges them with the trace
    /// files, which add excerpts, and the events that this program's first release recorded.
    stored: Vec<Event>,
}

impl Client {
    pub fn events(&self, since: Timestamp) -> Events {
        let stored = self.stored_events(since, u32::MAX);
        Events { folder: self.trace_folder(), cursors: HashMap::new(), since, stored }
    }

    /// Returns at least the newest `wanted` events, if there are that many, in no particular order.
    pub fn latest_events(&self, wanted: u32) -> Vec<Event> {
        let mut events = self.stored_events(Timestamp::default(), wanted);
        events.extend(trace::latest_events(&self.trace_folder()));
        events
    }

    fn stored_events(&self, since: Timestamp, limit: u32) -> Vec<Event> {
        let history = History::read_only(self.state_file());
        history.and_then(|history| history.events(since, limit).ok()).unwrap_or_default()
    }

    /// Records something that this process did without an engine.
    pub(super) fn record(&self, effect: &Effect) {
        let event = if self.settings().excerpts {
            effect.event_with_excerpt()
        } else {
            effect.event.clone()
        };
        Recorder::new(self.trace_folder()).record_events(event.at, &[event]);
        let mut journal = Journal::new(self.state_file());
        journal.note(effect);
        journal.write(self.settings(), history::PATIENCE);
    }

    pub fn trace_folder(&self) -> PathBuf {
        StateDir::of(self.state_file()).traces()
    }

    /// The traces that can be replayed, oldest first.
    pub fn traces(&self) -> Vec<PathBuf> {
        trace::runs(&self.trace_folder())
    }

    pub fn log_folder(&self) -> PathBuf {
        self.host().log_dir(self.state_file())
    }
}

impl Events {
    /// Returns the stored events at the first call and only new ones after that, oldest first.
    pub fn take(&mut self) -> Vec<Event> {
        let mut known = std::mem::take(&mut self.cursors);
        let mut events = std::mem::take(&mut self.stored);
        for path in trace::all_files(&self.folder) {
            let mut cursor = known.remove(&path).unwrap_or_default();
            events.extend(trace::read_events(&path, &mut cursor));
            self.cursors.insert(path, cursor);
        }
        events.retain(|event| event.at >= self.since);
        event::merge(&mut events);
        events
    }
}
