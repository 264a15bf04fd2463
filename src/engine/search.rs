//! Searches all transcripts on every core, newest first, and stops when no older one can matter.

use std::cmp::Reverse;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Mutex;

use crate::agents::Agent;
use crate::agents::search::Searcher;
use crate::model::search::Search;
use crate::model::settings::Settings;
use crate::model::time::Timestamp;
use crate::model::timeline::Entry;
use crate::model::tokens::{Owner, TranscriptFile};
use crate::system::files;
use crate::system::jobs::locked;

pub struct Found {
    pub agent: &'static dyn Agent,
    pub path: PathBuf,
    pub owner: Owner,
    pub at: Timestamp,
    pub entry: Entry,
}

/// Returns the newest match of each session, newest first. Read errors go to `faults`.
pub fn run(
    search: &Search,
    mut transcripts: Vec<(&'static dyn Agent, TranscriptFile)>,
    settings: &Settings,
    faults: &mut Vec<String>,
) -> anyhow::Result<Vec<Found>> {
    let searcher = Searcher::new(search)?;
    transcripts.retain(|(_, file)| Some(file.modified) >= search.since);
    transcripts.sort_by_key(|(_, file)| Reverse(file.modified));
    let (queue, faults) = (Mutex::new(transcripts.into_iter()), Mutex::new(faults));
    let found: Mutex<Vec<Found>> = Mutex::default();
    // Nothing in a file is newer than the file, so once enough newer matches are known, it is skipped.
    let is_outranked = |file: &TranscriptFile| {
        locked(&found)
            .get(search.limit.saturating_sub(1))
            .is_some_and(|last| last.at >= file.modified)
    };
    let next = || locked(&queue).next().filter(|(_, file)| !is_outranked(file));
    let work = |searcher: Searcher<'_>| {
        while let Some((agent, TranscriptFile { path, modified, .. })) = next() {
            match searcher.find(agent, &path) {
                Ok(Some(entry)) => {
                    let is_wanted =
                        |owner: &Owner| !owner.is_subagent && settings.watches(&owner.session());
                    if let Some(owner) = agent.owner(&path).filter(is_wanted) {
                        let at = entry.at.unwrap_or(modified);
                        insert(
                            &mut locked(&found),
                            Found { agent, path, owner, at, entry },
                            search.limit,
                        );
                    }
                }
                Err(error) if !files::is_absent(&error) => {
                    locked(&faults).push(format!("{} cannot be read: {error}", path.display()));
                }
                Ok(None) | Err(_) => {}
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| work(searcher.clone()));
        }
    });
    Ok(std::mem::take(&mut *locked(&found)))
}

/// Adds a match to the `limit` newest. Of a session's several files, only the newest match stays.
fn insert(found: &mut Vec<Found>, new: Found, limit: usize) {
    let is_same = |known: &Found| known.owner.session_id == new.owner.session_id;
    if found.iter().any(|known| is_same(known) && known.at >= new.at) {
        return;
    }
    found.retain(|known| !is_same(known));
    found.insert(found.partition_point(|known| known.at >= new.at), new);
    found.truncate(limit);
}
