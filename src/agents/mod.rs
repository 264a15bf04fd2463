//! The coding agents. Each is one folder behind [`Agent`]; the files beside them are what they share.

pub mod activity;
mod catalog;
mod claude;
mod codex;
mod composer;
mod ledger;
mod pi;
mod scan;
mod subagents;
mod trail;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

pub use self::claude::demo;
use crate::model::observed::{HookRecord, Observed, Pane, Process};
use crate::model::request::{Entry, Errand};
use crate::model::screen::{InputBox, Screen};
use crate::model::session::{Lifecycle, Provider, Session, WindowSource};
use crate::model::settings::Settings;
use crate::model::status::{Problem, ProblemKind};
use crate::model::time::Timestamp;
use crate::system::command::Failure;
use crate::system::follow::{Budget, Fold, Follower};
use crate::system::host::Host;
use crate::system::probe::Waker;
use crate::system::process::{self, Launch};

pub const ALL: &[&dyn Agent] = &[&claude::Claude, &codex::Codex, &pi::Pi];

pub trait Agent: Sync {
    fn provider(&self) -> Provider;

    /// The folders that our settings name for it.
    fn chosen_roots<'s>(&self, settings: &'s Settings) -> &'s [PathBuf];

    fn finder(&self) -> Box<dyn Finder>;

    /// Whether a process runs this agent's program.
    fn is_own(&self, launch: &Launch) -> bool;

    fn read_box(&self, screen: &Screen) -> InputBox;

    /// Why text that comes as keystrokes, and not as a paste, would not be taken as text.
    fn keystroke_hazard(
        &self,
        screen: &Screen,
        target: &Observed,
        host: &Host,
    ) -> Option<&'static str>;

    /// What its channel is called, as in "through its inbox".
    fn channel_name(&self) -> &'static str;

    /// Fails with [`Failure::NotStarted`] only if it is certain that nothing arrived.
    fn use_channel(&self, socket: &Path, session_id: &str, errand: &Errand) -> Result<(), Failure>;

    /// Its command, which takes a first prompt as an argument.
    fn program(&self) -> &'static str;

    /// The variable that moves its folder, and the usual places under the home folder, the default first.
    fn root_variable(&self) -> (&'static str, &'static [&'static str]);

    /// What one transcript line holds for the inspector.
    fn entries(&self, line: &[u8]) -> Vec<Entry>;

    fn integration(&self) -> Option<&'static dyn Integration> {
        None
    }
}

/// Something that can be installed into an agent's folder to make our figures exact.
pub trait Integration: Sync {
    /// What it adds, as in "gives the exact window".
    fn benefit(&self) -> &'static str;

    fn is_installed(&self, root: &Path) -> bool;

    /// Installs or removes it, and says what was done.
    fn set(&self, root: &Path, host: &Host, remove: bool) -> anyhow::Result<String>;

    /// Takes what the installed part pipes to `agent-watchdog tap`, if it works that way.
    fn receive(&self, _root: &Path, _input: &[u8]) {}
}

pub fn of(provider: Provider) -> &'static dyn Agent {
    *ALL.iter().find(|agent| agent.provider() == provider).expect("every provider is listed")
}

/// Finds one agent's sessions. It keeps what it has read, so that the next look is cheap.
pub trait Finder: Send {
    fn find(
        &mut self,
        roots: &[PathBuf],
        records: &[HookRecord],
        look: &mut Look<'_>,
    ) -> Vec<Observed>;
}

/// What one look at the machine is given, and what it gathers besides sessions.
pub struct Look<'a> {
    pub host: &'a Host,
    pub settings: &'a Settings,
    pub now: Timestamp,
    /// Check every file, not only those that are likely to have changed.
    pub thorough: bool,
    /// Report token totals and cost.
    pub totals: bool,
    pub budget: Budget,
    /// With a waker, slow questions are asked in the background.
    pub waker: Option<&'a Waker>,
    pub panes: &'a [Pane],
    pub findings: Findings,
}

#[derive(Default)]
pub struct Findings {
    pub problems: BTreeSet<Problem>,
    /// Files that were passed over, each with the reason.
    pub skipped: BTreeSet<String>,
    /// Where a file event would mean news.
    pub folders: BTreeSet<PathBuf>,
    /// A session's state is being read from its pane's title, so the panes must be listed again.
    pub wants_panes: bool,
}

impl Look<'_> {
    pub fn problem(&mut self, kind: ProblemKind, message: impl AsRef<str>, fix: &str) {
        self.findings.problems.insert(Problem::new(kind, message, fix));
    }

    /// Brings a transcript up to date and reports its faults. Returns whether it may have changed.
    fn follow<F: Fold>(
        &mut self,
        follower: &mut Follower<F>,
        id: &str,
        context: F::Context<'_>,
    ) -> bool {
        let wanted = &self.settings.session;
        let excluded = !wanted.is_empty()
            && !wanted.iter().any(|part| id.to_lowercase().contains(&part.to_lowercase()));
        let mut tail_only = Budget::slice(0);
        let changed =
            follower.refresh(if excluded { &mut tail_only } else { &mut self.budget }, context);
        if let Some(fault) = follower.fault() {
            let fix = "check the file's content and permissions; other sessions are not affected";
            // Named by id, since the status document holds no transcript paths.
            self.problem(ProblemKind::Transcript, format!("the transcript of {id} {fault}"), fix);
        }
        changed
    }

    fn watch_folder_of(&mut self, file: &Path) {
        self.findings.folders.extend(file.parent().map(Path::to_owned));
    }

    fn is_stale(&self, touched_at: Timestamp) -> bool {
        self.now.since(touched_at) > self.settings.stale_after.0
    }
}

/// The setting's folders, or else the agent's own variable and usual places. Symlinked twins count once.
pub fn roots(agent: &dyn Agent, host: &Host, settings: &Settings) -> Vec<PathBuf> {
    let (configured, (variable, usual)) = (agent.chosen_roots(settings), agent.root_variable());
    let defaults =
        host.path_var(variable).into_iter().chain(usual.iter().map(|dir| host.home.join(dir)));
    let mut roots: Vec<PathBuf> =
        if configured.is_empty() { defaults.collect() } else { configured.to_vec() };
    let mut seen = BTreeSet::new();
    roots.retain(|root| seen.insert(std::fs::canonicalize(root).unwrap_or_else(|_| root.clone())));
    roots
}

/// The entry for `key` from the last look, moved into this look's map. What is not moved is dropped.
fn carry_over<'m, K: std::hash::Hash + Eq + Clone, V>(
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

/// The process that a terminal's hooks recorded, if it still runs.
fn recorded_process(record: &HookRecord) -> Option<Process> {
    process::probe(record.pid?).filter(|process| match record.pid_started_at {
        Some(recorded) => {
            (recorded.millis() / 1000 - process.started_at.millis() / 1000).abs() <= 1
        }
        // Older stores do not say. A process that took over the pid began after the last hook.
        None => process.started_at <= record.updated_at,
    })
}

/// A session's state, with what it is about and when it began.
#[derive(Clone, Debug, Default, PartialEq)]
struct State {
    lifecycle: Lifecycle,
    detail: Option<String>,
    since: Option<Timestamp>,
}

impl State {
    /// How long a turn's silence still reads as work when no process vouches for it.
    const BENEFIT_OF_DOUBT: std::time::Duration = std::time::Duration::from_mins(2);

    fn new(lifecycle: Lifecycle, detail: Option<&str>, since: Option<Timestamp>) -> Self {
        Self { lifecycle, detail: detail.map(str::to_owned), since }
    }

    fn suspended() -> Self {
        Self::new(Lifecycle::Idle, Some("suspended"), None)
    }

    /// An open turn in a file looks the same whether the agent works, waits for approval or is dead.
    fn unvouched(self, last_activity: Option<Timestamp>, now: Timestamp) -> Self {
        let silent = last_activity.is_none_or(|at| now.since(at) > Self::BENEFIT_OF_DOUBT);
        if self.lifecycle == Lifecycle::Running && silent {
            return Self::new(
                Lifecycle::Unknown,
                Some("unsure: silent in the middle of a turn"),
                last_activity,
            );
        }
        self
    }

    fn apply(self, session: &mut Session) {
        (session.lifecycle, session.lifecycle_detail, session.lifecycle_since) =
            (self.lifecycle, self.detail, self.since);
    }
}

/// What a session's context is measured against.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Window {
    size: u64,
    source: WindowSource,
    model: Option<u64>,
    compacts_at: Option<u64>,
}

impl Window {
    /// Sets the window, and the percentage as a plain share of it.
    fn apply(self, session: &mut Session) {
        session.context_window = Some(self.size);
        session.window_source = Some(self.source);
        session.model_window = self.model;
        session.compacts_at = self.compacts_at;
        session.context_pct =
            session.context_tokens.map(|tokens| tokens as f64 * 100.0 / self.size.max(1) as f64);
    }
}

#[cfg(test)]
mod properties;
