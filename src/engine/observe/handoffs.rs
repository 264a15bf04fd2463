//! Finding a session's handoff file, by `stat` alone.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::model::observed::Observed;
use crate::model::session::{Handoff, HandoffLocation};
use crate::system::files::Stamp;

#[derive(Default)]
pub struct HandoffFinder {
    /// By session folder.
    git_roots: HashMap<String, Option<PathBuf>>,
}

impl HandoffFinder {
    /// The newest of the files in its folder, at its git root and in its scratchpad.
    pub fn find(&mut self, Observed { session, facts }: &Observed) -> Option<Handoff> {
        let cwd = session.cwd.as_deref().map(Path::new);
        let git_root = session.cwd.as_ref().and_then(|cwd| {
            let find = || {
                Path::new(cwd)
                    .ancestors()
                    .find(|folder| folder.join(".git").exists())
                    .map(Path::to_owned)
            };
            self.git_roots.entry(cwd.clone()).or_insert_with(find).as_deref()
        });
        let name = session.handoff_file_name();
        let places = [
            (cwd, HandoffLocation::Repo),
            (git_root.filter(|root| Some(*root) != cwd), HandoffLocation::Repo),
            (facts.scratchpad.as_deref(), HandoffLocation::Scratchpad),
        ];
        let found = places.into_iter().filter_map(|(folder, location)| {
            let path = folder?.join(&name);
            let meta = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
            let written_at = Stamp::from(&meta).modified;
            Some(Handoff {
                path: path.to_string_lossy().into_owned(),
                written_at,
                prompted_since: facts.turns.prompted_at() > Some(written_at),
                location,
            })
        });
        found.max_by_key(|handoff| handoff.written_at)
    }
}
