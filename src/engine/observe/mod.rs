//! One scan of the machine: every agent's sessions, each tied to its terminal. It changes nothing.

mod bounds;
mod dialogs;
mod front_matter;
pub mod launches;
pub mod looks;
pub mod open_sessions;
mod panes;
pub mod policy_inputs;
mod projects;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::dialogs::Dialogs;
use self::launches::Launches;
use self::looks::Looks;
use self::panes::Placer;
use self::projects::Projects;
use crate::agents::{self, Agent, Finder, Metering, Roots, ScanContext, ScanReport};
use crate::history::History;
use crate::model::observed::{Facts, HookRecord, Observed, Pane, ProcessId};
use crate::model::session::Session;
use crate::model::settings::Settings;
use crate::model::state::SavedState;
use crate::model::time::Timestamp;
use crate::rules;
use crate::system::follow::Budget;
use crate::system::host::LocalHost;
use crate::system::probe::{Probe, Waker};
use crate::system::process::ProcessList;
use crate::terminals::{HookRecords, Listing, Terminals};

/// How long rules wait to learn a new process's pane from a terminal that is slow to answer.
const LOCATING: Duration = Duration::from_millis(1500);

/// A longer gap between scans means sleep or a clock jump, as an engine scans every few seconds.
const SLEEP: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub struct Depth {
    pub budget: Budget,
    pub totals: bool,
    pub thorough: bool,
    /// Whether to read project folders and search for agents' folders. A send skips both for speed.
    pub projects: bool,
}

impl Depth {
    /// Reads the current state from the ends of the transcripts.
    pub const GLANCE: Self =
        Self { budget: Budget::TAILS, totals: false, thorough: true, projects: true };
    /// Like `GLANCE`, but also counts token totals, continuing from those in the history.
    pub const COSTED: Self = Self { totals: true, ..Self::GLANCE };
    pub const WHOLE: Self = Self { budget: Budget::EVERYTHING, ..Self::COSTED };
}

/// An agent, the finder of its sessions, and its configuration folders.
type Watched = (&'static dyn Agent, Box<dyn Finder>, Vec<PathBuf>);

/// How far the search for a live process's pane has got.
#[derive(Clone, Copy, PartialEq)]
enum PaneSearch {
    Seen(Instant),
    Asked(Instant),
    Located,
}

pub struct Observer {
    host: LocalHost,
    waker: Option<Waker>,
    finders: Vec<Watched>,
    stores: Vec<Box<dyn HookRecords>>,
    /// Each terminal has its own probe, so one that hangs does not hide the other's panes.
    listings: Vec<Probe<Listing>>,
    arrivals: HashMap<ProcessId, PaneSearch>,
    /// When panes were last listed because one of them could not be typed into.
    obstacles_asked_at: Option<Instant>,
    placer: Placer,
    dialogs: Dialogs,
    looks: Looks,
    pub launches: Launches,
    /// The state that an engine last saved, for a command that only reads.
    pub recalled: Arc<SavedState>,
    /// Transcripts to list although they are older than `stale-after`.
    pub old_files: Vec<PathBuf>,
    projects: Projects,
    pub scanned_at: Option<Timestamp>,
    awake_since: Timestamp,
    pub roots: Roots,
    pub terminals: Terminals,
    pub panes: Vec<Pane>,
    pub report: ScanReport,
    pub has_unread: bool,
}

impl Observer {
    /// With a waker, the observer runs programs in the background and calls the waker when they
    /// answer. Without one, it waits for them.
    pub fn new(host: &LocalHost, settings: &Settings, waker: Option<Waker>) -> Self {
        let terminals = Terminals::new(host, settings);
        Self {
            host: host.clone(),
            waker,
            finders: agents::ALL.iter().map(|agent| (*agent, agent.finder(), Vec::new())).collect(),
            stores: terminals.iter().filter_map(|terminal| terminal.store()).collect(),
            listings: terminals.iter().map(|_| Probe::default()).collect(),
            arrivals: HashMap::new(),
            obstacles_asked_at: None,
            placer: Placer::default(),
            dialogs: Dialogs::default(),
            looks: Looks::default(),
            launches: Launches::default(),
            recalled: Arc::default(),
            old_files: Vec::new(),
            projects: Projects::new(),
            scanned_at: None,
            awake_since: Timestamp::default(),
            terminals,
            roots: Roots::default(),
            panes: Vec::new(),
            report: ScanReport::default(),
            has_unread: false,
        }
    }

    /// Returns the sessions that the settings select, fullest context first.
    pub fn scan(&mut self, settings: &Settings, depth: Depth) -> Vec<Observed> {
        self.scan_with(&Arc::clone(&self.recalled), settings, depth)
    }

    pub fn scan_with(
        &mut self,
        state: &SavedState,
        settings: &Settings,
        depth: Depth,
    ) -> Vec<Observed> {
        let now = Timestamp::now();
        if self.scanned_at.replace(now).is_some_and(|last| now < last || now.since(last) > SLEEP) {
            self.awake_since = now;
        }
        if depth.thorough {
            self.terminals = Terminals::new(&self.host, settings);
        }
        if self.waker.is_none() {
            self.ask_terminals();
        }
        self.listings.iter_mut().for_each(|listing| _ = listing.collect());
        self.panes =
            self.listings.iter().flat_map(|listing| listing.latest.panes.iter().cloned()).collect();

        let (mut sessions, report) = self.find(settings, depth, None);
        for reason in report.skipped.difference(&self.report.skipped) {
            tracing::debug!("skipped {reason}");
        }
        self.report = report;
        self.launches.join(&mut sessions, settings, now);
        sessions.retain_mut(|observed| bounds::apply(&mut observed.session, now));
        self.note_arrivals(&sessions, depth.thorough);
        sessions.retain(|observed| settings.watches(&observed.session));
        self.placer.keep_only(&sessions);
        let mut rows = self.make_rows(sessions, state, settings, depth, false);
        rules::names::assign(&mut rows);
        rows.sort_by(|a, b| Session::fullest_first(&a.session, &b.session));
        rows
    }

    /// Rereads only the sessions that own these files. Returns false if a whole scan is needed,
    /// because a file belongs to no live session or a session's change may affect others.
    pub fn rescan(
        &mut self,
        rows: &mut [Observed],
        paths: &BTreeSet<PathBuf>,
        state: &SavedState,
        settings: &Settings,
        depth: Depth,
    ) -> bool {
        let owners = paths.iter().map(|path| {
            rows.iter().position(|row| row.facts.process.is_some() && row.facts.is_written_to(path))
        });
        let Some(owners) = owners.collect::<Option<BTreeSet<usize>>>() else { return false };
        for index in owners {
            let old = &rows[index];
            let (mut sessions, report) = self.find(settings, depth, Some(&old.session));
            self.report.add(report);
            let now = Timestamp::now();
            self.launches.join(&mut sessions, settings, now);
            sessions.retain_mut(|new| {
                new.session.session_id == old.session.session_id
                    && bounds::apply(&mut new.session, now)
            });
            let Some(mut new) = self.make_rows(sessions, state, settings, depth, true).pop() else {
                return false;
            };
            if shared_parts(&new) != shared_parts(old) {
                return false;
            }
            new.session.name.clone_from(&old.session.name);
            tracing::debug!("read only {} again", new.session.short_id);
            rows[index] = new;
        }
        if std::mem::take(&mut self.report.wants_panes) {
            self.ask_terminals();
        }
        rows.sort_by(|a, b| Session::fullest_first(&a.session, &b.session));
        true
    }

    /// Adds what the sessions' folders and terminals show, and assesses each.
    fn make_rows(
        &mut self,
        mut sessions: Vec<Observed>,
        state: &SavedState,
        settings: &Settings,
        depth: Depth,
        is_partial: bool,
    ) -> Vec<Observed> {
        let listings = self.terminals.iter().zip(&self.listings);
        let silent = listings.filter(|(_, listing)| !listing.latest.answered);
        let silent: Vec<_> = silent.map(|(terminal, _)| terminal.kind()).collect();
        if depth.projects {
            self.projects.find(&mut sessions, self.waker.as_ref(), &mut self.report, is_partial);
        }
        self.placer.place(&mut sessions, &self.panes, &silent);
        self.dialogs.check(&mut sessions, &self.terminals, self.waker.as_ref(), is_partial);
        self.looks.mark_unread(&mut sessions, settings.state_file.as_deref());
        let (now, prices) = (Timestamp::now(), agents::prices_version(settings));
        let assess = |mut observed: Observed| {
            observed.facts.prices = prices;
            if self.is_locating(&observed.facts) {
                observed.facts.ready = false;
                self.report.awaits_answer = true;
            }
            let memory = state.sessions.get(&observed.session.session_id);
            rules::assess::assess(observed, memory, settings, now, self.awake_since)
        };
        sessions.into_iter().map(assess).collect()
    }

    /// Asks each agent's finder for its sessions. If `only` is given, that session alone is read.
    fn find(
        &mut self,
        settings: &Settings,
        Depth { budget, totals, thorough, projects }: Depth,
        only: Option<&Session>,
    ) -> (Vec<Observed>, ScanReport) {
        let (host, waker, panes) = (&self.host, self.waker.as_ref(), &self.panes);
        let metered = totals && budget == Budget::TAILS;
        let state_file = settings.state_file.as_deref();
        let history = if metered { state_file.and_then(History::read_only) } else { None };
        let stored = |path: &Path| history.as_ref()?.checkpoint_at(path);
        let mut scan = ScanContext {
            metering: metered.then(|| Metering { stored: &stored, paid: HashMap::new() }),
            host,
            settings,
            now: Timestamp::now(),
            thorough,
            is_partial: only.is_some(),
            totals,
            projects,
            budget,
            waker,
            panes,
            old_files: &self.old_files,
            processes: ProcessList::default(),
            report: ScanReport::default(),
        };
        let moved = only.is_none()
            && self.roots.refresh((thorough && projects).then_some(&scan.processes), host, waker);
        scan.report.awaits_answer |= self.roots.is_awaited();
        let mut sessions = Vec::new();
        for (agent, finder, roots) in &mut self.finders {
            let provider = agent.provider();
            let is_other = only.is_some_and(|session| session.provider != provider);
            if is_other || !settings.watches_provider(provider) {
                continue;
            }
            if thorough || moved {
                *roots = self.roots.of(*agent, host, settings);
            }
            let is_wanted = |record: &&HookRecord| {
                only.is_none_or(|only| only.session_id.eq_ignore_ascii_case(&record.session_id))
            };
            let mut records = Vec::new();
            for store in &mut self.stores {
                let (recorded, problem) = store.records(provider);
                records.extend(recorded.iter().filter(is_wanted).cloned());
                scan.report.problems.extend(problem);
                scan.report.folders.extend((!records.is_empty()).then(|| store.folder().clone()));
            }
            match only {
                Some(session) => {
                    sessions.extend(finder.reread(&session.session_id, roots, &records, &mut scan));
                }
                None => sessions.extend(finder.find(roots, &records, &mut scan)),
            }
        }
        let problems = self.listings.iter().filter_map(|listing| listing.latest.problem.clone());
        scan.report.problems.extend(problems);
        self.has_unread = scan.budget.exhausted || (self.has_unread && only.is_some());
        (sessions, scan.report)
    }

    fn ask_terminals(&mut self) {
        for (listing, terminal) in self.listings.iter_mut().zip(self.terminals.iter().cloned()) {
            listing.ask(self.waker.as_ref(), move || terminal.list());
        }
    }

    /// Advances the search for each new process's pane. Panes are listed again at a thorough scan,
    /// for a new process, at a finder's request, and while a pane cannot be typed into.
    fn note_arrivals(&mut self, sessions: &[Observed], thorough: bool) {
        if self.waker.is_none() {
            return;
        }
        let live = sessions.iter().filter_map(|observed| observed.facts.process);
        let asking = self.listings.iter().any(Probe::is_asking);
        let advance =
            |id| match *self.arrivals.get(&id).unwrap_or(&PaneSearch::Seen(Instant::now())) {
                // A listing that is already under way may be older than the process.
                PaneSearch::Seen(at) if !asking || at.elapsed() > LOCATING => PaneSearch::Asked(at),
                PaneSearch::Asked(at) if !asking || at.elapsed() > LOCATING => PaneSearch::Located,
                waiting => waiting,
            };
        let arrivals: HashMap<ProcessId, PaneSearch> =
            live.clone().map(|process| (process.id, advance(process.id))).collect();
        let newly_asked = arrivals.iter().any(|(id, now)| {
            matches!(now, PaneSearch::Asked(_)) && self.arrivals.get(id) != Some(now)
        });
        self.arrivals = arrivals;
        // Listing the panes again is the only way to learn that copy mode has ended.
        let in_the_way = |pane: &Pane| {
            pane.obstacle.is_some()
                && pane.tty.is_some()
                && live.clone().any(|process| process.tty == pane.tty)
        };
        let recheck = self.obstacles_asked_at.is_none_or(|at| at.elapsed() >= LOCATING)
            && self.panes.iter().any(in_the_way);
        if recheck {
            self.obstacles_asked_at = Some(Instant::now());
        }
        if std::mem::take(&mut self.report.wants_panes) || thorough || newly_asked || recheck {
            self.ask_terminals();
        }
    }

    pub fn is_locating(&self, facts: &Facts) -> bool {
        let search = facts.process.and_then(|process| self.arrivals.get(&process.id));
        search.is_some_and(|search| *search != PaneSearch::Located)
    }
}

/// Returns the parts of a row that affect other rows: its process, successor and name sources.
fn shared_parts(Observed { session, facts }: &Observed) -> impl PartialEq {
    let holder =
        (facts.process.map(|process| process.id), &facts.identity_doubt, session.is_ended());
    (holder, &facts.given_name, &session.cwd, &session.branch, &session.successor_id)
}
