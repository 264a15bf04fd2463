//! Bringing the history up to date with the transcripts. Only new bytes are read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::agents::{self, Agent, Paid, Roots};
use crate::engine::observe::checkout::Checkout;
use crate::history::{History, Known, Update};
use crate::model::ids::SessionId;
use crate::model::settings::Settings;
use crate::model::time::Timestamp;
use crate::model::tokens::{Owner, TranscriptFile};
use crate::system::files::{self, MIB, Stamp};
use crate::system::host::Host;

/// So much is read for each transaction. It is all that a crash can cost.
const BATCH: u64 = 32 * MIB;
/// Small transcripts would otherwise wait in memory by the thousand.
const BATCH_FILES: usize = 100;
const DEPTH: usize = 8;

/// Where each agent keeps its transcripts.
#[derive(Clone)]
pub struct Sources(Vec<(&'static dyn Agent, Vec<PathBuf>)>);

/// In bytes.
#[derive(Clone, Copy)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

impl Progress {
    pub fn percent(self) -> u64 {
        self.done * 100 / self.total.max(1)
    }
}

impl std::fmt::Display for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Reading {} MB of transcripts, this once: {}%",
            self.total.div_ceil(1_000_000),
            self.percent()
        )
    }
}

struct Changed<'k> {
    agent: &'static dyn Agent,
    file: TranscriptFile,
    owner: Owner,
    known: Option<&'k Known>,
}

impl Sources {
    pub fn new(roots: &Roots, host: &Host, settings: &Settings) -> Self {
        let watched =
            agents::ALL.iter().filter(|agent| settings.watches_provider(agent.provider()));
        let folders = |agent: &dyn Agent| {
            roots
                .of(agent, host, settings)
                .iter()
                .flat_map(|root| agent.folders(root, host))
                .collect()
        };
        Self(watched.map(|agent| (*agent, folders(*agent))).collect())
    }

    /// Reads on in those that have been written to since then. Returns what could not be read.
    pub fn collect(
        &self,
        history: &mut History,
        since: Timestamp,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Vec<String>> {
        let (known, mut faults) = (history.transcripts(since)?, Vec::new());
        let changed = self.changed(&known, since, &mut faults);
        let total = changed.iter().map(Changed::unread).sum();
        let (mut batch, mut done, mut saved) = (Vec::<Update>::new(), 0, 0);
        let mut unsaved_origins = HashSet::new();
        for session in changed.chunk_by(|a, b| a.owner.session_id == b.owner.session_id) {
            let first = &session[0].owner;
            if done - saved >= BATCH
                || batch.len() >= BATCH_FILES
                || first.origin.is_some_and(|origin| unsaved_origins.contains(&origin))
            {
                history.add(&std::mem::take(&mut batch))?;
                unsaved_origins.clear();
                saved = done;
            }
            unsaved_origins.extend(first.origin);
            // Read first: what another process adds between the two then fails the check on the revision.
            let checkpoints: Vec<_> = session
                .iter()
                .map(|own| history.checkpoint(&own.owner, &own.file.name))
                .collect::<Result<_>>()?;
            let mut paid = Paid::from_iter(history.paid(first)?);
            for (own, checkpoint) in session.iter().zip(checkpoints) {
                progress(Progress { done, total });
                done += own.unread();
                let (Changed { agent, file, owner, .. }, (revision, checkpoint)) =
                    (own, checkpoint.unzip());
                match agent.count(&file.path, owner, checkpoint, &mut paid) {
                    Ok(counted) => batch.push(Update {
                        revision,
                        file: file.clone(),
                        owner: owner.clone(),
                        counted,
                    }),
                    Err(error) => faults.extend(fault(&file.path, &error)),
                }
            }
        }
        history.add(&batch)?;
        Ok(faults)
    }

    /// By session, the oldest first and each before its subagents, so that a copy is met after its source.
    fn changed<'k>(
        &self,
        known: &'k [Known],
        since: Timestamp,
        faults: &mut Vec<String>,
    ) -> Vec<Changed<'k>> {
        let (mut changed, mut repos) = (Vec::new(), HashMap::new());
        for (agent, folders) in &self.0 {
            let own = || known.iter().filter(|known| known.owner.provider == agent.provider());
            let by_name: HashMap<&str, &Known> =
                own().map(|known| (&*known.file.name, known)).collect();
            let mut sessions: HashMap<String, SessionId> = own()
                .filter(|known| known.owner.is_subagent)
                .filter_map(|known| {
                    Some((
                        agent.subagent_id(&known.file.path)?.to_owned(),
                        known.owner.session_id.clone(),
                    ))
                })
                .collect();
            let mut files = BTreeMap::new();
            for folder in folders {
                walk(*agent, folder, DEPTH, since, &mut files, faults);
            }
            for file in files.into_values() {
                let known = by_name.get(&*file.name).copied();
                let is_older_copy =
                    |old: &TranscriptFile| old.path != file.path && old.len > file.len;
                if known.is_some_and(|known| known.file == file || is_older_copy(&known.file)) {
                    continue;
                }
                let Some(mut owner) = agent.owner(&file.path) else {
                    faults.extend(
                        files::open_regular(&file.path)
                            .err()
                            .and_then(|error| fault(&file.path, &error)),
                    );
                    continue;
                };
                owner.session_id =
                    sessions.get(&*owner.session_id).cloned().unwrap_or(owner.session_id);
                let id = agent.subagent_id(&file.path).filter(|_| owner.is_subagent);
                sessions.extend(id.map(|id| (id.to_owned(), owner.session_id.clone())));
                owner.repo = owner.cwd.clone().and_then(|cwd| {
                    repos.entry(cwd).or_insert_with_key(|cwd| repo_of(cwd)).clone()
                });
                changed.push(Changed { agent: *agent, file, owner, known });
            }
        }
        let mut ages: HashMap<SessionId, Timestamp> = HashMap::new();
        for Changed { owner, file, .. } in &changed {
            let age = ages.entry(owner.session_id.clone()).or_insert(file.modified);
            *age = file.modified.min(*age);
        }
        changed.sort_by_cached_key(|Changed { owner, .. }| {
            (ages[&owner.session_id], owner.session_id.clone(), owner.is_subagent)
        });
        changed
    }
}

impl Changed<'_> {
    fn unread(&self) -> u64 {
        self.file.len.saturating_sub(self.known.map_or(0, |known| known.file.len))
    }
}

fn repo_of(cwd: &str) -> Option<String> {
    Checkout::around(Path::new(cwd)).map(|checkout| checkout.repo.to_string_lossy().into_owned())
}

fn fault(path: &Path, error: &std::io::Error) -> Option<String> {
    (!files::is_absent(error))
        .then(|| format!("{} cannot be read ({error}), so it is not counted", path.display()))
}

/// Of several copies, the longest counts.
fn walk(
    agent: &dyn Agent,
    folder: &Path,
    depth: usize,
    since: Timestamp,
    found: &mut BTreeMap<String, TranscriptFile>,
    faults: &mut Vec<String>,
) {
    let entries = fs::read_dir(folder).inspect_err(|error| faults.extend(fault(folder, error)));
    for entry in entries.into_iter().flatten().flatten() {
        let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
        if depth > 0 && (kind.is_dir() || (kind.is_symlink() && path.is_dir())) {
            walk(agent, &path, depth - 1, since, found, faults);
        } else if let Some(name) = agent.name(&path)
            && let Ok(meta) = if kind.is_symlink() { path.metadata() } else { entry.metadata() }
            && let Stamp { len, modified, .. } = Stamp::from(&meta)
            && modified >= since
            && found.get(&name).is_none_or(|other| (other.len, &other.path) < (len, &path))
        {
            found.insert(name.clone(), TranscriptFile { name, path, len, modified });
        }
    }
}
