//! Finding the recently written files in a tree that may hold thousands of old ones.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::agents::ScanContext;
use crate::system::files::Stamp;

#[derive(Default)]
pub struct RecentFiles {
    folders: HashMap<PathBuf, Folder>,
    /// Whether each of the deepest folders holds one day's files, so that an old folder gains none.
    pub by_date: bool,
}

struct Folder {
    stamp: Stamp,
    children: Vec<PathBuf>,
    recent: Vec<PathBuf>,
}

impl RecentFiles {
    /// The `.jsonl` files that are not stale, up to `depth` folders below `tops`. Except in a
    /// thorough scan, a folder that has not changed costs at most one `stat`.
    pub fn recent(
        &mut self,
        tops: impl Iterator<Item = PathBuf>,
        depth: usize,
        scan: &ScanContext<'_>,
    ) -> Vec<PathBuf> {
        let mut last = std::mem::take(&mut self.folders);
        let mut queue: Vec<(PathBuf, usize)> = tops.map(|top| (top, depth)).collect();
        // Codex archives a rollout into a folder beside its usual one.
        let is_own = |file: &&PathBuf| {
            let is_beside = |(top, _): &(PathBuf, usize)| {
                file.starts_with(top)
                    || (self.by_date && top.parent().is_some_and(|root| file.starts_with(root)))
            };
            queue.iter().any(is_beside)
        };
        let mut found: Vec<PathBuf> = scan.old_files.iter().filter(is_own).cloned().collect();
        while let Some((path, depth)) = queue.pop() {
            let is_past = |folder: &&Folder| {
                self.by_date && depth == 0 && !scan.thorough && scan.is_stale(folder.stamp.modified)
            };
            let kept = last.get(&path).filter(is_past).map(|folder| folder.stamp);
            let Some(stamp) = kept.or_else(|| Stamp::of(&path).ok()) else { continue };
            let known = last.remove(&path).filter(|folder| folder.stamp == stamp && !scan.thorough);
            let folder = known.unwrap_or_else(|| list(&path, stamp, depth > 0, scan));
            queue.extend(folder.children.iter().map(|child| (child.clone(), depth - 1)));
            found.extend_from_slice(&folder.recent);
            self.folders.insert(path, folder);
        }
        found.sort();
        found.dedup();
        found
    }

    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.folders.keys()
    }
}

fn list(path: &Path, stamp: Stamp, descend: bool, scan: &ScanContext<'_>) -> Folder {
    let mut folder = Folder { stamp, children: Vec::new(), recent: Vec::new() };
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().ends_with(b".jsonl") {
            let meta = entry.metadata().map(|meta| {
                if meta.is_symlink() { fs::metadata(entry.path()).unwrap_or(meta) } else { meta }
            });
            if meta.is_ok_and(|meta| !scan.is_stale(Stamp::from(&meta).modified)) {
                folder.recent.push(entry.path());
            }
        } else if descend && entry.file_type().is_ok_and(|kind| !kind.is_file()) {
            folder.children.push(entry.path());
        }
    }
    folder
}

/// Keeps whichever of a session's two files was written last.
pub fn keep_newer(known: &mut Option<PathBuf>, path: PathBuf) {
    let written = |path: &Path| Stamp::of(path).ok().map(|stamp| stamp.modified);
    if known.as_ref().is_none_or(|other| written(other) < written(&path)) {
        *known = Some(path);
    }
}
