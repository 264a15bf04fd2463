//! What a finder keeps from one scan to the next.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::system::files::Cached;
use crate::system::follow::{Fold, Follower};

/// The entry for `key` from the last scan, moved into this scan's map. What is not moved is dropped.
pub fn carry_over<'m, K: std::hash::Hash + Eq + Clone, V>(
    last: &mut HashMap<K, V>,
    next: &'m mut HashMap<K, V>,
    key: &K,
    new: impl FnOnce() -> V,
) -> &'m mut V {
    let (key, value) = last
        .remove_entry(key)
        .map_or_else(|| (key.clone(), None), |(key, value)| (key, Some(value)));
    next.entry(key).or_insert_with(|| value.unwrap_or_else(new))
}

/// Keeps the follower for as long as the transcript stays the same file.
pub fn point_at<F: Fold>(follower: &mut Option<Follower<F>>, transcript: Option<&PathBuf>) {
    if follower.as_ref().map(|follower| &follower.path) != transcript {
        *follower = transcript.cloned().map(Follower::new);
    }
}

/// Files that many sessions share. Each is checked once a scan, and dropped when no session asks for it.
#[derive(Default)]
pub struct SharedFiles<T> {
    last_scan: HashMap<PathBuf, Cached<T>>,
    this_scan: HashMap<PathBuf, Cached<T>>,
}

impl<T> SharedFiles<T> {
    pub fn begin_scan(&mut self) {
        self.last_scan = std::mem::take(&mut self.this_scan);
    }

    pub fn check(&mut self, path: &PathBuf, read: fn(&Path) -> io::Result<T>) {
        if !self.this_scan.contains_key(path) {
            carry_over(&mut self.last_scan, &mut self.this_scan, path, Cached::default)
                .refresh(path, read);
        }
    }

    /// The content of a file that has been checked in this scan.
    pub fn get(&self, path: &Path) -> Option<&T> {
        self.this_scan.get(path)?.value.as_ref()
    }
}
