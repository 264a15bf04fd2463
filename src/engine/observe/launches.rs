//! Records of what `new` and `resume` have started. A record gives an agent a row before it has
//! written anything, and is the only source of a plain shell's row.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::chain::{Chain, KEPT_FOR};
use crate::model::ids::SessionId;
use crate::model::now::{Now, NowKind};
use crate::model::observed::{Facts, Observed, Opening, Place, Process, ProcessId};
use crate::model::session::{Lifecycle, Provider, Session, Source};
use crate::model::settings::Settings;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::files::{self, Durability, MIB, Stamp};
use crate::system::process;
use crate::system::state_dir::StateDir;

/// How long an agent may take to begin on its first prompt.
const STARTING: Duration = Duration::from_secs(30);
/// How long after an automatic resume a new session in its process is taken for the successor.
const RESUMING: Duration = Duration::from_mins(10);
/// How often `seen_at` is updated, since each update rewrites the record.
const SEEN_STEP: Duration = Duration::from_hours(24);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Launch {
    /// The session id that we chose. If the agent chooses its own id, that is stored in `became`.
    pub id: SessionId,
    pub provider: Provider,
    pub name: Option<String>,
    pub cwd: String,
    pub at: Timestamp,
    /// When its session was last listed, to within a day. The session may be in another process by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_at: Option<Timestamp>,
    pub process: ProcessId,
    pub place: Option<Place>,
    pub prompted: bool,
    /// An agent may have supplied the first prompt, so that prompt does not count as a person's.
    #[serde(default)]
    pub by_agent: bool,
    /// The question of the last dialog seen at start-up, such as whether to trust the folder.
    pub dialog: Option<String>,
    /// The session that this launch turned out to be.
    pub became: Option<SessionId>,
    #[serde(default)]
    pub chain: Chain,
    /// The successor's first prompt. It is set only for an automatic resume, which starts no
    /// process, so `process` is then the predecessor's.
    #[serde(default)]
    pub opening: Option<Arc<Opening>>,
}

#[derive(Default)]
pub struct Launches {
    listed: Option<Stamp>,
    all: Vec<Launch>,
    /// The launches that have changed since they were saved.
    unsaved: BTreeSet<SessionId>,
}

impl Launch {
    pub fn save(&self, state_file: &Path) -> io::Result<()> {
        let is_old = |other: &Launch| {
            self.last_seen().since(other.last_seen()) > KEPT_FOR
                && process::alive(other.process).is_none()
        };
        for path in files::list(&StateDir::of(state_file).launches()) {
            if files::read_json(&path, MIB).is_ok_and(|other| is_old(&other)) {
                std::fs::remove_file(path)?;
            }
        }
        let json = serde_json::to_vec(self)?;
        files::write_atomic(&path(state_file, &self.id), &json, Durability::Cached)
    }

    fn last_seen(&self) -> Timestamp {
        self.seen_at.unwrap_or(self.at)
    }

    /// Whether `observed` is the session that this launch started. This matches by tty as well as
    /// by id, since the agent may be a child of the started process.
    fn has_become(&self, observed: &Observed, live: Option<Process>, now: Timestamp) -> bool {
        let Observed { session, facts } = observed;
        if self.opening.is_some() && self.became.is_none() {
            return self.is_resuming(now)
                && !facts.is_in_background
                && facts.process.is_some_and(|process| process.id == self.process)
                && self.chain.earlier.iter().all(|link| link.session_id != session.session_id);
        }
        let tty = live.and_then(|process| process.tty);
        let on_its_terminal = tty.is_some() && tty == facts.process.and_then(|process| process.tty);
        session.provider == self.provider
            && match &self.became {
                Some(id) => session.session_id == *id,
                None => session.session_id == self.id || on_its_terminal,
            }
    }

    /// Whether this is an automatic resume whose successor may still appear.
    fn is_resuming(&self, now: Timestamp) -> bool {
        self.opening.is_some() && self.became.is_none() && now.since(self.at) < RESUMING
    }

    /// Links `sessions[at]` to its predecessor. A launch that never had a session links nothing.
    fn link(&mut self, sessions: &mut [Observed], at: Option<usize>) {
        let Some(predecessor) = self.chain.predecessor().cloned() else { return };
        let listed = at.map(|at| sessions[at].session.session_id.clone());
        let Some(successor) = listed.or(self.became.clone()) else { return };
        self.chain.update_costs(sessions);
        if let Some(old) = sessions.iter_mut().find(|old| old.session.session_id == predecessor) {
            old.session.successor_id = Some(successor);
        }
        if let Some(Observed { session, facts }) = at.map(|at| &mut sessions[at]) {
            session.predecessor_id = Some(predecessor);
            facts.chain = Arc::new(self.chain.clone());
        }
    }

    fn placeholder_row(&self, process: Process, now: Timestamp) -> Observed {
        let (lifecycle, detail) = match self.provider {
            Provider::Shell if process.foreground => (Lifecycle::Idle, None),
            Provider::Shell => (Lifecycle::Running, None),
            _ if self.dialog.is_some() => (Lifecycle::NeedsInput, Some("a start-up dialog")),
            _ if now.since(self.at) < STARTING => (Lifecycle::Running, Some("starting")),
            _ => (Lifecycle::Unknown, Some("it has not begun a session; look at its pane")),
        };
        let question = |asked: &String| Now::new(NowKind::Question, None, asked, Some(self.at));
        let session = Session {
            provider: self.provider,
            session_id: self.id.clone(),
            short_id: self.id.chars().take(8).collect(),
            cwd: Some(self.cwd.clone()),
            source: Source::Registry,
            lifecycle,
            lifecycle_detail: detail.map(str::to_owned),
            lifecycle_since: detail.map(|_| self.at),
            now: self.dialog.as_ref().map(question),
            ..Session::default()
        };
        let why = if self.provider == Provider::Shell {
            "it is a plain shell, which would run the text"
        } else {
            "it has not begun a session yet"
        };
        let facts = Facts {
            ready: true,
            in_call: self.dialog.is_some(),
            process: Some(process),
            identity_doubt: Some(why.into()),
            given_name: self.name.clone(),
            recorded_place: self.place.clone(),
            ..Facts::default()
        };
        Observed { session, facts }
    }
}

impl Launches {
    /// Saves the changed launches, so that the cost of a chain's earlier sessions outlives their
    /// rows. A failed save is tried again.
    pub fn save(&mut self, state_file: &Path) {
        let find = |id: &SessionId| self.all.iter().find(|launch| launch.id == *id);
        self.unsaved.retain(|id| find(id).is_some_and(|launch| launch.save(state_file).is_err()));
    }

    pub fn join(&mut self, sessions: &mut Vec<Observed>, settings: &Settings, now: Timestamp) {
        let Some(state_file) = &settings.state_file else { return };
        let folder = StateDir::of(state_file).launches();
        let stamp = Stamp::of(&folder).ok();
        if std::mem::replace(&mut self.listed, stamp) != stamp {
            self.all = read_all(&folder);
        }
        for launch in &mut self.all {
            if !settings.watches_provider(launch.provider) {
                continue;
            }
            // The process matters only until the launch's session is known.
            let live = if launch.became.is_none() { process::alive(launch.process) } else { None };
            let Some(at) = sessions.iter().position(|row| launch.has_become(row, live, now)) else {
                let mut at = None;
                let mut claimed = sessions.iter().filter_map(|row| row.facts.process);
                if launch.became.is_none()
                    && launch.opening.is_none()
                    && let Some(process) = live
                    && !claimed.any(|other| other.id == process.id)
                {
                    at = Some(sessions.len());
                    sessions.push(launch.placeholder_row(process, now));
                }
                launch.link(sessions, at);
                continue;
            };
            let known = (launch.became.clone(), launch.chain.cost_usd());
            launch.link(sessions, Some(at));
            let Observed { session, facts } = &mut sessions[at];
            // Record the session here if no command did: an automatic resume has no command, and
            // `new` or `resume` returns early at a start-up dialog.
            if launch.opening.is_some()
                || (launch.dialog.is_some() && session.last_activity_at.is_some())
            {
                launch.became = Some(session.session_id.clone());
            }
            if launch.became.is_some() && known != (launch.became.clone(), launch.chain.cost_usd())
            {
                self.unsaved.insert(launch.id.clone());
            }
            if now.since(launch.last_seen()) >= SEEN_STEP {
                launch.seen_at = Some(now);
                self.unsaved.insert(launch.id.clone());
            }
            // Discount only the first prompt after the launch. A reopened session has older ones.
            if launch.by_agent && facts.turns.earlier_prompt_at < Some(launch.at) {
                facts.turns.human_at = None;
            }
            facts.opening.clone_from(&launch.opening);
            facts.launch_id = Some(launch.id.clone());
            facts.given_name = facts.given_name.take().or_else(|| launch.name.clone());
            let since = session.lifecycle_since.unwrap_or(launch.at);
            if launch.prompted
                && session.lifecycle == Lifecycle::Idle
                && session.last_activity_at.is_none()
                && now.since(since) < STARTING
            {
                session.lifecycle = Lifecycle::Running;
                session.lifecycle_detail = Some("starting".into());
            }
        }
    }
}

/// Takes the lock for resumes, so that a second resume of a session sees what the first started.
pub fn lock(state_file: &Path) -> io::Result<File> {
    let folder = open_folder(state_file)?;
    folder.lock().map(|()| folder)
}

/// Like [`lock`], but it fails instead of waiting, because an engine must not block.
pub fn try_lock(state_file: &Path) -> io::Result<File> {
    let folder = open_folder(state_file)?;
    folder.try_lock()?;
    Ok(folder)
}

fn open_folder(state_file: &Path) -> io::Result<File> {
    files::create_private_dir(&StateDir::of(state_file).launches())?;
    File::open(StateDir::of(state_file).launches())
}

/// The id of the launch that stands for this session's automatic resume.
pub fn resume_id(old: &SessionId) -> SessionId {
    format!("resume-{:016x}", text::stable_hash(old.as_bytes())).into()
}

/// Whether an engine has just told this session to begin its successor.
pub fn is_being_resumed(state_file: &Path, old: &SessionId) -> bool {
    let now = Timestamp::now();
    files::read_json(&path(state_file, &resume_id(old)), MIB)
        .is_ok_and(|launch: Launch| launch.is_resuming(now) && now.since(launch.at) < STARTING)
}

/// Whether a process was just started to open this session, and may not have done so yet.
pub fn is_being_reopened(state_file: &Path, id: &SessionId) -> bool {
    read_all(&StateDir::of(state_file).launches()).iter().any(|launch| {
        launch.became.as_ref() == Some(id)
            && launch.opening.is_none()
            && Timestamp::now().since(launch.at) < STARTING
            && process::alive(launch.process).is_some()
    })
}

/// Whether we opened the pane of the process with this lineage, which begins with the process itself.
pub fn has_started(state_file: &Path, lineage: &[ProcessId]) -> bool {
    let launches = read_all(&StateDir::of(state_file).launches());
    // A shell that we opened is the user's, and may have other jobs than the agent.
    let is_agents_pane =
        |launch: &&Launch| launch.opening.is_none() && launch.provider != Provider::Shell;
    launches.iter().filter(is_agents_pane).any(|launch| lineage.contains(&launch.process))
}

/// Removes the record of an automatic resume for which nothing was typed.
pub fn forget_resume(state_file: &Path, old: &SessionId) {
    // A record that cannot be removed expires by itself.
    let _ = std::fs::remove_file(path(state_file, &resume_id(old)));
}

/// Returns the sessions of each recorded chain of resumes, oldest first.
pub fn chains(state_file: &Path) -> Vec<Vec<SessionId>> {
    let mut chains = Vec::new();
    for Launch { chain, became, id, opening, .. } in read_all(&StateDir::of(state_file).launches())
    {
        if !chain.earlier.is_empty() && (opening.is_none() || became.is_some()) {
            let earlier = chain.earlier.into_iter().map(|link| link.session_id);
            chains.push(earlier.chain([became.unwrap_or(id)]).collect());
        }
    }
    chains
}

fn read_all(folder: &Path) -> Vec<Launch> {
    let mut all: Vec<Launch> =
        files::list(folder).iter().filter_map(|path| files::read_json(path, MIB).ok()).collect();
    all.sort_by_key(|launch| launch.at);
    all
}

fn path(state_file: &Path, id: &SessionId) -> PathBuf {
    StateDir::of(state_file).launches().join(format!("{id}.json"))
}
