//! Bringing the history up to date with the transcripts. Only new bytes are read.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::agents::{self, Agent, METER_VERSION, Roots};
use crate::history::{History, SessionUpdate, StoredTranscript, TranscriptUpdate};
use crate::model::ids::SessionId;
use crate::model::observed::Observed;
use crate::model::session::Provider;
use crate::model::settings::Settings;
use crate::model::time::Timestamp;
use crate::model::tokens::{Checkpoint, CountedCharges, MeterUpdate, Owner, TranscriptFile};
use crate::system::checkout::Checkout;
use crate::system::files::{self, MIB, Stamp};
use crate::system::host::LocalHost;

/// The bytes read for each transaction, which is the most work that a crash can lose.
const BATCH: u64 = 32 * MIB;
/// The most files in a transaction. Small ones would otherwise wait in memory by the thousand.
const BATCH_FILES: usize = 100;
/// The most parents to follow from a subagent. Only damaged files that form a cycle reach this.
const MAX_NESTING: usize = 100;
/// The most rounds of reading. A round is repeated only if another process added to the same
/// sessions, which leaves less to read.
const ROUNDS: usize = 10;

/// Where each agent keeps its transcripts.
#[derive(Clone)]
pub struct Sources {
    folders: Vec<(&'static dyn Agent, Vec<PathBuf>)>,
    /// The listed sessions' transcripts. A flag or a variable may put one outside the folders.
    listed: Vec<(Provider, SessionId, PathBuf)>,
}

/// How many bytes of transcript have been read.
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
        let megabytes = self.total.div_ceil(1_000_000);
        write!(f, "Reading {megabytes} MB of transcripts, this once: {}%", self.percent())
    }
}

struct ChangedFile<'k> {
    agent: &'static dyn Agent,
    /// The transcript. With copies, it has the longest's path, their total length and latest time.
    file: TranscriptFile,
    /// The other files of this name, which may hold replies that the longest lacks.
    copies: Vec<TranscriptFile>,
    owner: Owner,
    known: Option<&'k StoredTranscript>,
}

enum Thread<'a> {
    Stored(&'a Owner),
    Unread(&'a Path),
}

impl Sources {
    pub fn new(roots: &Roots, host: &LocalHost, settings: &Settings) -> Self {
        let watched =
            agents::ALL.iter().filter(|agent| settings.watches_provider(agent.provider()));
        let folders = |agent: &dyn Agent| {
            let roots = roots.of(agent, host, settings);
            roots.iter().flat_map(|root| agent.folders(root, host)).collect()
        };
        let folders = watched.map(|agent| (*agent, folders(*agent))).collect();
        Self { folders, listed: Vec::new() }
    }

    #[must_use]
    pub fn including(mut self, sessions: &[Observed]) -> Self {
        for Observed { session, facts } in sessions {
            let subagents = facts.subagent_transcripts.iter().map(|(_, path)| path);
            let paths = facts.transcript.iter().chain(subagents);
            self.listed.extend(
                paths.map(|path| (session.provider, session.session_id.clone(), path.clone())),
            );
        }
        self
    }

    /// Lists every transcript, of any age and with its agent. Folders that cannot be read go to `faults`.
    pub fn transcripts(
        &self,
        faults: &mut Vec<String>,
    ) -> Vec<(&'static dyn Agent, TranscriptFile)> {
        let mut found = Vec::new();
        for (agent, folders) in &self.folders {
            for folder in folders {
                list(*agent, folder, &mut |file| found.push((*agent, file)), faults);
            }
        }
        found
    }

    /// Reads the new part of each transcript modified since `since`. Returns the read errors.
    pub fn collect(
        &self,
        history: &mut History,
        since: Timestamp,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Vec<String>> {
        let mut faults = Vec::new();
        for _ in 0..ROUNDS {
            faults.clear();
            let known = history.transcripts(since)?;
            let mut changed = self.changed(&known, &|file| file.modified >= since, &mut faults);
            if since > Timestamp::default() {
                self.add_sources(&known, &mut changed, since, &mut faults);
            }
            sort(&mut changed);
            if read(&changed, history, progress, &mut faults)? {
                break;
            }
        }
        Ok(faults)
    }

    /// Adds the older transcripts that new forks were copied from, or the copied replies would be
    /// counted as the fork's spend.
    fn add_sources<'k>(
        &self,
        known: &'k [StoredTranscript],
        changed: &mut Vec<ChangedFile<'k>>,
        since: Timestamp,
        faults: &mut Vec<String>,
    ) {
        let (mut sought, mut unchecked) = (HashSet::new(), 0);
        loop {
            let forks = changed[unchecked..].iter().filter(|fork| fork.known.is_none());
            let mut sources: Vec<SessionId> =
                forks.filter_map(|fork| fork.owner.forked_from.clone()).collect();
            sources.retain(|id| sought.insert(id.clone()));
            if sources.is_empty() {
                return;
            }
            unchecked = changed.len();
            let is_source = |file: &TranscriptFile| {
                file.modified < since
                    && sources.iter().any(|id| file.name.contains(&**id))
                    && changed.iter().all(|other| other.file.name != file.name)
            };
            let older = self.changed(known, &is_source, faults);
            changed.extend(older);
        }
    }

    /// Returns the paths and names of the agent's transcripts that are in none of its folders.
    fn strays<'a>(
        &'a self,
        agent: &dyn Agent,
        folders: &[PathBuf],
        known: &'a [StoredTranscript],
    ) -> HashMap<&'a Path, String> {
        let is_stray = |provider: Provider, path: &Path| {
            provider == agent.provider() && !folders.iter().any(|folder| path.starts_with(folder))
        };
        let mut strays = HashMap::new();
        for (provider, id, path) in &self.listed {
            if is_stray(*provider, path)
                && let Some(name) = agent.name(path)
            {
                // A person may give the files of two sessions the same name.
                let name = if name.contains(&**id) { name } else { format!("{id}/{name}") };
                strays.insert(&**path, name);
            }
        }
        for StoredTranscript { owner, file, .. } in known {
            if is_stray(owner.provider, &file.path) {
                strays.insert(&*file.path, file.name.clone());
            }
        }
        strays
    }

    fn changed<'k>(
        &self,
        known: &'k [StoredTranscript],
        is_wanted: &dyn Fn(&TranscriptFile) -> bool,
        faults: &mut Vec<String>,
    ) -> Vec<ChangedFile<'k>> {
        let (mut changed, mut repos) = (Vec::new(), HashMap::new());
        for (agent, folders) in &self.folders {
            let stored = known.iter().filter(|known| known.owner.provider == agent.provider());
            let by_name: HashMap<&str, &StoredTranscript> =
                stored.clone().map(|known| (&*known.file.name, known)).collect();
            let mut files = Vec::new();
            let mut keep = |file: TranscriptFile| {
                if is_wanted(&file) || agent.subagent_id(&file.path).is_some() {
                    files.push(file);
                }
            };
            for folder in folders {
                list(*agent, folder, &mut keep, faults);
            }
            for (path, name) in self.strays(*agent, folders, known) {
                if let Ok(Stamp { len, modified, .. }) = Stamp::of(path) {
                    keep(TranscriptFile { name, path: path.to_owned(), len, modified });
                }
            }
            let unread = files.iter().map(|file| (file, Thread::Unread(&file.path)));
            let threads = unread
                .chain(stored.map(|known| (&known.file, Thread::Stored(&known.owner))))
                .filter_map(|(file, thread)| Some((agent.subagent_id(&file.path)?, thread)))
                .collect();
            for (file, copies) in group_copies(files.iter().filter(|file| is_wanted(file))) {
                let known = by_name.get(&*file.name).copied();
                if known.is_some_and(|known| known.file == file && known.meter == METER_VERSION) {
                    continue;
                }
                let Some(mut owner) = agent.owner(&file.path) else {
                    if let Err(error) =
                        agent.store().read_on(&file.path, 0, &mut |_| ControlFlow::Break(()))
                    {
                        faults.extend(fault(&file.path, &error));
                    }
                    continue;
                };
                if owner.is_subagent {
                    owner.session_id = session_of(*agent, &threads, owner.session_id);
                }
                owner.forked_from = owner.forked_from.map(|id| session_of(*agent, &threads, id));
                owner.repo = owner.cwd.clone().and_then(|cwd| {
                    repos.entry(cwd).or_insert_with_key(|cwd| repo_of(cwd)).clone()
                });
                changed.push(ChangedFile { agent: *agent, file, copies, owner, known });
            }
        }
        changed
    }
}

/// Follows a subagent's parents up to its session. A parent may be of any age, and may be only in
/// the history or only on disk.
fn session_of(
    agent: &dyn Agent,
    threads: &HashMap<&str, Thread<'_>>,
    mut id: SessionId,
) -> SessionId {
    for _ in 0..MAX_NESTING {
        let parent = match threads.get(&*id) {
            Some(Thread::Stored(owner)) => Some(owner.session_id.clone()),
            Some(Thread::Unread(path)) => agent.owner(path).map(|owner| owner.session_id),
            None => None,
        };
        match parent {
            Some(parent) if parent != id => id = parent,
            _ => break,
        }
    }
    id
}

/// Returns the `file` and the `copies` of a [`ChangedFile`] for each name.
fn group_copies<'a>(
    files: impl Iterator<Item = &'a TranscriptFile>,
) -> Vec<(TranscriptFile, Vec<TranscriptFile>)> {
    let mut files: Vec<_> = files.collect();
    files.sort_by_key(|file| Reverse((&file.name, file.len, &file.path)));
    // Links and overlapping folders lead to one file by several paths.
    files.dedup_by(|a, b| {
        a.name == b.name && a.path.canonicalize().ok() == b.path.canonicalize().ok()
    });
    let mut groups = Vec::new();
    for group in files.chunk_by(|a, b| a.name == b.name).rev() {
        let mut file = group[0].clone();
        for copy in &group[1..] {
            file.len += copy.len;
            file.modified = file.modified.max(copy.modified);
        }
        groups.push((file, group[1..].iter().copied().cloned().collect()));
    }
    groups
}

/// Sorts by session, oldest first, with forks after their sources and subagents after their
/// session. A copied reply is then always read after its original.
fn sort(changed: &mut [ChangedFile<'_>]) {
    let mut ages: HashMap<SessionId, Timestamp> = HashMap::new();
    let mut sources: HashMap<SessionId, SessionId> = HashMap::new();
    for ChangedFile { owner, file, .. } in &*changed {
        let age = ages.entry(owner.session_id.clone()).or_insert(file.modified);
        *age = file.modified.min(*age);
        if let Some(source) = &owner.forked_from {
            sources.insert(owner.session_id.clone(), source.clone());
        }
    }
    changed.sort_by_cached_key(|ChangedFile { owner, .. }| {
        let ancestors =
            std::iter::successors(sources.get(&owner.session_id), |id| sources.get(*id));
        // Damaged files could name each other in a circle.
        let generation = ancestors.take(sources.len()).count();
        (generation, ages[&owner.session_id], owner.session_id.clone(), owner.is_subagent)
    });
}

/// Reads the changed files into the history. Returns false if another process has added to one of
/// their sessions, which must then be read again.
fn read(
    changed: &[ChangedFile<'_>],
    history: &mut History,
    progress: &mut dyn FnMut(Progress),
    faults: &mut Vec<String>,
) -> Result<bool> {
    let total = changed.iter().map(ChangedFile::unread).sum();
    let (mut batch, mut done, mut saved) = (Vec::<SessionUpdate>::new(), 0, 0);
    let mut is_complete = true;
    for session in changed.chunk_by(|a, b| a.owner.session_id == b.owner.session_id) {
        let first = &session[0].owner;
        let unsaved = || batch.iter().flat_map(|session| &session.files);
        let may_be_related = |other: &TranscriptUpdate| {
            first.forked_from.is_some()
                || (first.origin.is_some() && first.origin == other.owner.origin)
        };
        if done - saved >= BATCH
            || unsaved().count() >= BATCH_FILES
            || unsaved().any(may_be_related)
        {
            is_complete &= history.add(&std::mem::take(&mut batch))?;
            saved = done;
        }
        // Read the related sessions first, so that the save notices what other processes add later.
        let family = history.family(first)?;
        let (mut paid, mut files) = (history.paid(&family)?, Vec::new());
        for changed @ ChangedFile { agent, file, owner, .. } in session {
            progress(Progress { done, total });
            done += changed.unread();
            match agent.count(file, owner, history.checkpoint(owner, &file.name)?, &mut paid) {
                Ok(mut counted) => {
                    changed.count_copies(&mut counted, &mut paid, faults);
                    let (file, owner) = (file.clone(), owner.clone());
                    files.push(TranscriptUpdate { meter: METER_VERSION, file, owner, counted });
                }
                Err(error) => faults.extend(fault(&file.path, &error)),
            }
        }
        batch.push(SessionUpdate { family, files });
    }
    Ok(history.add(&batch)? && is_complete)
}

impl ChangedFile<'_> {
    /// Adds the spend in this file's copies to `counted`. The checkpoint has only the longest
    /// file's offset, so each copy is read from its start.
    fn count_copies(
        &self,
        counted: &mut MeterUpdate,
        paid: &mut CountedCharges,
        faults: &mut Vec<String>,
    ) {
        for copy in &self.copies {
            let start =
                Checkpoint { former: counted.checkpoint.former.clone(), ..Checkpoint::default() };
            match self.agent.count(copy, &self.owner, Some(start), paid) {
                Ok(more) => {
                    counted.checkpoint.charges.extend(more.checkpoint.charges);
                    counted.minutes.extend(more.minutes);
                }
                Err(error) => faults.extend(fault(&copy.path, &error)),
            }
        }
    }

    fn unread(&self) -> u64 {
        let current = self.known.filter(|known| known.meter == METER_VERSION);
        self.file.len.saturating_sub(current.map_or(0, |known| known.file.len))
    }
}

fn repo_of(cwd: &str) -> Option<String> {
    Checkout::around(Path::new(cwd)).map(|checkout| checkout.repo.to_string_lossy().into_owned())
}

fn fault(path: &Path, error: &std::io::Error) -> Option<String> {
    (!files::is_absent(error))
        .then(|| format!("{} cannot be read ({error}), so it is not counted", path.display()))
}

fn list(
    agent: &dyn Agent,
    folder: &Path,
    found: &mut dyn FnMut(TranscriptFile),
    faults: &mut Vec<String>,
) {
    agent.list(folder, found, &mut |path, error| faults.extend(fault(path, &error)));
}
