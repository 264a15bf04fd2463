//! What has happened: events, and the runs that can be replayed.

use std::collections::HashMap;
use std::path::PathBuf;

use super::Client;
use crate::engine::outputs::trace;
pub use crate::engine::outputs::trace::Player;
use crate::model::event::Event;
use crate::system::lines::Cursor;

/// A subscription to events, whichever engine or command records them.
pub struct Events {
    folder: PathBuf,
    cursors: HashMap<PathBuf, Cursor>,
}

impl Client {
    pub fn events(&self) -> Events {
        Events { folder: self.trace_folder(), cursors: HashMap::new() }
    }

    /// At least the newest `wanted`, if there are that many, in no particular order.
    pub fn latest_events(&self, wanted: usize) -> Vec<Event> {
        trace::latest_events(&self.trace_folder(), wanted)
    }

    pub fn trace_folder(&self) -> PathBuf {
        trace::folder(&self.live.current.state_file)
    }

    /// The traces that can be replayed, oldest first.
    pub fn traces(&self) -> Vec<PathBuf> {
        trace::runs(&self.trace_folder())
    }

    pub fn log_folder(&self) -> PathBuf {
        self.host().log_dir(&self.live.current.state_file)
    }
}

impl Events {
    /// Oldest first: at the first call all that are kept, and after that the new ones.
    pub fn take(&mut self) -> Vec<Event> {
        let mut known = std::mem::take(&mut self.cursors);
        let mut events = Vec::new();
        for path in trace::all_files(&self.folder) {
            let mut cursor = known.remove(&path).unwrap_or_default();
            events.extend(trace::read_events(&path, &mut cursor));
            self.cursors.insert(path, cursor);
        }
        events.sort_by_key(|event| event.at);
        events
    }
}
