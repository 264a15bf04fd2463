//! What sessions have changed: once for a command, and continuously for an engine's rows and its
//! `conflict` alert.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::agents::{self, EditLog};
use crate::model::changeset::{ChangeTotals, Changeset, FileChangeKind};
use crate::model::ids::SessionId;
use crate::model::observed::Observed;
use crate::model::session::Provider;
use crate::model::time::Timestamp;
use crate::rules::conflicts::Conflict;
use crate::system::checkout::Checkout;
use crate::system::git::Git;
use crate::system::host::LocalHost;
use crate::system::jobs::locked;
use crate::system::probe::{Probe, Waker};

/// What is needed to read one session's edits.
#[derive(Clone, PartialEq)]
struct Source {
    id: SessionId,
    provider: Provider,
    cwd: PathBuf,
    transcripts: Vec<PathBuf>,
    is_live: bool,
    /// When the session or a subagent last finished a call, and so may have made an edit.
    worked_at: Option<Timestamp>,
}

#[derive(Default)]
struct Followed {
    source: Option<Source>,
    log: EditLog,
    totals: Option<ChangeTotals>,
    /// When each changed file was last edited.
    edited: Vec<(PathBuf, Option<Timestamp>)>,
}

#[derive(Clone, Default, PartialEq)]
struct Findings {
    totals: HashMap<SessionId, ChangeTotals>,
    conflicts: Vec<Conflict>,
}

/// Follows the listed sessions' edits in a background job, which runs only after one has worked.
#[derive(Default)]
pub struct EditTracker {
    asked: BTreeMap<SessionId, (Option<Timestamp>, bool)>,
    followed: Arc<Mutex<HashMap<SessionId, Followed>>>,
    probe: Probe<Findings>,
}

impl Source {
    fn of(observed: &Observed) -> Self {
        let Observed { session, facts } = observed;
        let subagents = facts.subagent_transcripts.iter().map(|(_, path)| path);
        let (worked_at, is_live) = progress(observed);
        Self {
            id: session.session_id.clone(),
            provider: session.provider,
            cwd: session.cwd.clone().unwrap_or_default().into(),
            transcripts: facts
                .earlier_transcripts
                .iter()
                .chain(&facts.transcript)
                .chain(subagents)
                .cloned()
                .collect(),
            is_live,
            worked_at,
        }
    }

    fn read(&self, log: &mut EditLog) -> io::Result<bool> {
        let read = |agent| log.read(agent, &self.transcripts, &self.cwd);
        agents::of(self.provider).map_or(Ok(false), read)
    }
}

fn progress(Observed { session, facts }: &Observed) -> (Option<Timestamp>, bool) {
    let worked_at =
        session.subagents_active_at().max(facts.turns.worked_at).max(facts.turns.finished_at);
    (worked_at, facts.process.is_some() && !session.is_over())
}

/// Reads what a session has changed. With `host`, git is asked what is uncommitted.
pub fn of(observed: &Observed, with_diff: bool, host: Option<&LocalHost>) -> io::Result<Changeset> {
    let (source, mut log) = (Source::of(observed), EditLog::new(with_diff));
    source.read(&mut log)?;
    let top = Checkout::around(&source.cwd).map(|checkout| checkout.top);
    let mut changeset = log.changeset(top.as_ref().unwrap_or(&source.cwd));
    if let Some((host, top)) = host.zip(top) {
        changeset.uncommitted = Git::at(host, &top).and_then(|git| git.status(&[])).ok();
    }
    // A written file that git does not know replaced nothing that git would count.
    for file in changeset.files.iter_mut().filter(|file| file.kind == FileChangeKind::Written) {
        let mut uncommitted = changeset.uncommitted.iter().flatten();
        if uncommitted.any(|new| new.path == file.path && new.status.contains(['?', 'A'])) {
            (file.kind, file.removed) = (FileChangeKind::Added, Some(0));
        }
    }
    Ok(changeset)
}

/// Sums what a session has changed. Returns `None` if its transcript cannot be read.
pub fn totals(observed: &Observed) -> Option<ChangeTotals> {
    of(observed, false, None).ok().map(|changeset| ChangeTotals::of(&changeset.files))
}

impl EditTracker {
    /// Starts a new reading if one is due, and gives each row the latest totals.
    pub fn follow(&mut self, sessions: &mut [Observed], host: &LocalHost, waker: Option<&Waker>) {
        self.probe.collect();
        let is_known = |observed: &Observed| {
            self.asked.get(&observed.session.session_id) == Some(&progress(observed))
        };
        if !self.probe.is_asking()
            && (self.asked.len() != sessions.len() || !sessions.iter().all(is_known))
        {
            let sources: Vec<Source> = sessions.iter().map(Source::of).collect();
            self.asked = sources
                .iter()
                .map(|source| (source.id.clone(), (source.worked_at, source.is_live)))
                .collect();
            let (followed, host) = (Arc::clone(&self.followed), host.clone());
            self.probe.ask(waker, move || update(&mut locked(&followed), sources, &host));
        }
        for Observed { session, .. } in sessions {
            session.changes = self.probe.latest.totals.get(&session.session_id).copied();
        }
    }

    pub fn conflicts(&self) -> &[Conflict] {
        &self.probe.latest.conflicts
    }
}

fn update(
    followed: &mut HashMap<SessionId, Followed>,
    sources: Vec<Source>,
    host: &LocalHost,
) -> Findings {
    followed.retain(|id, _| sources.iter().any(|source| source.id == *id));
    let mut editors = Vec::new();
    for source in sources {
        let session = followed.entry(source.id.clone()).or_default();
        if session.source.as_ref() == Some(&source) {
            continue;
        }
        match source.read(&mut session.log) {
            Ok(false) => _ = session.totals.get_or_insert_default(),
            Ok(true) => {
                let files = session.log.files(&source.cwd);
                session.edited =
                    files.iter().map(|(path, at, _)| (path.to_path_buf(), *at)).collect();
                let changes: Vec<_> = files.into_iter().map(|(.., change)| change).collect();
                session.totals = Some(ChangeTotals::of(&changes));
                editors.push(source.id.clone());
            }
            // The row's own problem already says that the transcript cannot be read.
            Err(_) => *session = Followed::default(),
        }
        session.source = Some(source);
    }
    let totals = followed.iter().filter_map(|(id, session)| Some((id.clone(), session.totals?)));
    Findings { totals: totals.collect(), conflicts: conflicts(followed, &editors, host) }
}

/// Finds the files that one of `editors` and another live session have both edited since the file's
/// last commit.
fn conflicts(
    followed: &HashMap<SessionId, Followed>,
    editors: &[SessionId],
    host: &LocalHost,
) -> Vec<Conflict> {
    let mut by_file: BTreeMap<&Path, Vec<(Option<Timestamp>, &SessionId)>> = BTreeMap::new();
    for (id, session) in followed {
        if session.source.as_ref().is_some_and(|source| source.is_live) {
            for (path, at) in &session.edited {
                by_file.entry(path).or_default().push((*at, id));
            }
        }
    }
    let mut conflicts = Vec::new();
    for (path, mut edits) in by_file {
        edits.sort();
        // A fork copies its original's edits, with their times.
        edits.dedup_by_key(|(at, _)| *at);
        let [.., (earlier_at, earlier), (_, later)] = edits[..] else { continue };
        if editors.contains(later)
            && let Some(file) = uncommitted_since(path, earlier_at, host)
        {
            conflicts.push(Conflict { session: later.clone(), other: earlier.clone(), file });
        }
    }
    conflicts
}

/// Returns the file's path in its checkout, if it has changes and no commit from `at` on.
fn uncommitted_since(path: &Path, at: Option<Timestamp>, host: &LocalHost) -> Option<String> {
    let top = Checkout::around(path.parent()?)?.top;
    let (git, file) = (Git::at(host, &top).ok()?, path.strip_prefix(&top).ok()?.to_str()?);
    let seconds = |time: Option<Timestamp>| time.map(|time| time.millis() / 1000);
    let is_dirty = !git.status(&["--", file]).ok()?.is_empty();
    (is_dirty && seconds(git.committed_at(file)) < seconds(at)).then(|| file.to_owned())
}
