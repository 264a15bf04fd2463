//! One scan at the machine: every agent's sessions, each tied to its terminal. It changes nothing.

mod bounds;
pub mod checkout;
mod front_matter;
pub mod launches;
pub mod looks;
mod panes;
pub mod policy_inputs;
mod projects;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::launches::Launches;
use self::looks::Looks;
use self::panes::Placer;
use self::projects::Projects;
use crate::agents::{self, Agent, Finder, Metering, Roots, ScanContext, ScanReport};
use crate::history::History;
use crate::model::ids::SessionId;
use crate::model::observed::{Channel, Facts, Observed, Pane, ProcessId};
use crate::model::session::{Level, Lifecycle, Session};
use crate::model::settings::Settings;
use crate::model::state::SavedState;
use crate::model::time::Timestamp;
use crate::rules;
use crate::system::follow::Budget;
use crate::system::host::Host;
use crate::system::probe::{Probe, Waker};
use crate::system::process::ProcessList;
use crate::terminals::{HookRecords, Listing, Terminals};

/// How long rules wait to learn a new process's pane from a terminal that is slow to answer.
const LOCATING: Duration = Duration::from_millis(1500);

/// An engine looks every few seconds. A longer gap means that the machine slept or its clock stepped.
const SLEEP: Duration = Duration::from_secs(20);

/// An agent that is closing may still write the reply that it cut off.
const LAST_WORDS: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Depth {
    pub budget: Budget,
    pub totals: bool,
    pub thorough: bool,
    /// Look into users' projects and for agents' folders too. A send has neither the need nor the time.
    pub projects: bool,
}

impl Depth {
    /// The present state, from the ends of the transcripts.
    pub const GLANCE: Self =
        Self { budget: Budget::TAILS, totals: false, thorough: true, projects: true };
    /// With totals, which go on from those in the history.
    pub const COSTED: Self = Self { totals: true, ..Self::GLANCE };
    pub const WHOLE: Self =
        Self { budget: Budget::EVERYTHING, totals: true, thorough: true, projects: true };
}

/// An agent, its finder and its roots.
type Watched = (&'static dyn Agent, Box<dyn Finder>, Vec<PathBuf>);

/// How far the search for a live process's pane has got.
#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    Seen(Instant),
    Asked(Instant),
    Located,
}

pub struct Observer {
    host: Host,
    waker: Option<Waker>,
    finders: Vec<Watched>,
    stores: Vec<Box<dyn HookRecords>>,
    /// One for each terminal, so that one that hangs does not hide the other's panes.
    listings: Vec<Probe<Listing>>,
    arrivals: HashMap<ProcessId, Arrival>,
    /// When a pane that stands in the way of typing was last asked about.
    obstacles_asked_at: Option<Instant>,
    placer: Placer,
    looks: Looks,
    pub launches: Launches,
    /// The sessions that an engine has seen end, and when.
    ended: HashMap<SessionId, Timestamp>,
    projects: Projects,
    scanned_at: Option<Timestamp>,
    awake_since: Timestamp,
    pub roots: Roots,
    pub terminals: Terminals,
    pub panes: Vec<Pane>,
    pub report: ScanReport,
    pub has_unread: bool,
}

impl Observer {
    /// With a waker it never waits for another program; it wakes the caller when one has answered.
    pub fn new(host: &Host, settings: &Settings, waker: Option<Waker>) -> Self {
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
            looks: Looks::default(),
            launches: Launches::default(),
            ended: HashMap::new(),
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

    pub fn recall(&mut self, state: &SavedState) {
        let ended = state.sessions.iter().filter_map(|(id, memory)| match memory.lifecycle? {
            (Lifecycle::Ended, at) => Some((id.clone(), at)),
            _ => None,
        });
        self.ended = ended.collect();
    }

    /// The sessions that the settings select, fullest first.
    pub fn scan(&mut self, settings: &Settings, depth: Depth) -> Vec<Observed> {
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

        let mut sessions = self.find(settings, depth);
        self.launches.join(&mut sessions, settings, now);
        sessions.retain_mut(|observed| bounds::apply(&mut observed.session, now));
        self.note_arrivals(&sessions, depth.thorough);
        sessions.retain(|observed| settings.watches(&observed.session));
        let silent: Vec<_> = self
            .terminals
            .iter()
            .zip(&self.listings)
            .filter(|(_, listing)| !listing.latest.answered)
            .map(|(terminal, _)| terminal.kind())
            .collect();
        if depth.projects {
            self.projects.find(&mut sessions, self.waker.as_ref(), &mut self.report);
        }
        self.placer.place(&mut sessions, &self.panes, &silent);
        for observed in &mut sessions {
            self.keep_ended(observed);
            observed.session.now = rules::now::of(observed);
            let locating = self.is_locating(&observed.facts);
            observed.facts.ready &= !locating;
            self.report.awaits_answer |= locating;
            observed.session.warnings =
                rules::warnings::of(observed, settings, now, self.awake_since);
            rules::delivery::controls::set(observed, settings);
            observed.session.level = Level::of(observed.session.pressure(settings), settings);
        }
        rules::names::assign(&mut sessions);
        self.looks.mark_unread(&mut sessions, settings.state_file.as_deref());
        sessions.sort_by(|a, b| Session::fullest_first(&a.session, &b.session));
        sessions
    }

    fn find(
        &mut self,
        settings: &Settings,
        Depth { budget, totals, thorough, projects }: Depth,
    ) -> Vec<Observed> {
        let (host, waker, panes) = (&self.host, self.waker.as_ref(), &self.panes);
        let metered = totals && budget == Budget::TAILS;
        let history =
            settings.state_file.as_deref().filter(|_| metered).and_then(History::read_only);
        let stored = |path: &Path| history.as_ref()?.checkpoint_at(path);
        let mut scan = ScanContext {
            metering: metered.then(|| Metering { stored: &stored, paid: HashMap::new() }),
            host,
            settings,
            now: Timestamp::now(),
            thorough,
            totals,
            projects,
            budget,
            waker,
            panes,
            processes: ProcessList::default(),
            report: ScanReport::default(),
        };
        let moved =
            self.roots.refresh((thorough && projects).then_some(&scan.processes), host, waker);
        scan.report.awaits_answer |= self.roots.is_awaited();
        let mut sessions = Vec::new();
        for (agent, finder, roots) in self
            .finders
            .iter_mut()
            .filter(|(agent, ..)| settings.watches_provider(agent.provider()))
        {
            if thorough || moved {
                *roots = self.roots.of(*agent, host, settings);
            }
            let mut records = Vec::new();
            for store in &mut self.stores {
                let (recorded, problem) = store.records(agent.provider());
                records.extend_from_slice(recorded);
                scan.report.problems.extend(problem);
                scan.report.folders.extend((!records.is_empty()).then(|| store.folder().clone()));
            }
            sessions.extend(finder.find(roots, &records, &mut scan));
        }
        scan.report
            .problems
            .extend(self.listings.iter().filter_map(|listing| listing.latest.problem.clone()));
        for reason in scan.report.skipped.difference(&self.report.skipped) {
            tracing::debug!("skipped {reason}");
        }
        (self.has_unread, self.report) = (scan.budget.exhausted, scan.report);
        sessions
    }

    /// A transcript may not show that its agent has quit. It stays ended until it shows a sign of life.
    fn keep_ended(&self, Observed { session, facts }: &mut Observed) {
        let Some(&at) = self.ended.get(&session.session_id) else { return };
        let unheld = facts.process.is_none() && matches!(facts.channel, Channel::Closed(_));
        if unheld && !session.is_ended() && session.last_activity_at <= Some(at + LAST_WORDS) {
            (session.lifecycle, session.lifecycle_since) = (Lifecycle::Ended, Some(at));
            session.lifecycle_detail = Some("its process is gone".into());
        }
    }

    fn ask_terminals(&mut self) {
        for (listing, terminal) in
            self.listings.iter_mut().zip(self.terminals.iter().map(Arc::clone))
        {
            listing.ask(self.waker.as_ref(), move || terminal.list());
        }
    }

    /// Panes are listed at each full scan, and in between only when a new process needs placing.
    fn note_arrivals(&mut self, sessions: &[Observed], thorough: bool) {
        if self.waker.is_none() {
            return;
        }
        let live =
            sessions.iter().filter_map(|observed| observed.facts.process).map(|process| process.id);
        let asking = self.listings.iter().any(Probe::is_asking);
        let step = |known: Option<&Arrival>| match known
            .copied()
            .unwrap_or_else(|| Arrival::Seen(Instant::now()))
        {
            // An answer that is already on its way may be from before it arrived.
            Arrival::Seen(at) if !asking || at.elapsed() > LOCATING => Arrival::Asked(at),
            Arrival::Asked(at) if !asking || at.elapsed() > LOCATING => Arrival::Located,
            waiting => waiting,
        };
        let arrivals: HashMap<ProcessId, Arrival> =
            live.map(|id| (id, step(self.arrivals.get(&id)))).collect();
        let newly_asked = arrivals.iter().any(|(id, now)| {
            matches!(now, Arrival::Asked(_)) && self.arrivals.get(id) != Some(now)
        });
        self.arrivals = arrivals;
        // Nothing else tells that copy mode has ended.
        let in_the_way = |pane: &Pane| {
            pane.obstacle.is_some()
                && sessions.iter().any(|observed| {
                    observed
                        .facts
                        .process
                        .is_some_and(|own| own.tty.is_some() && own.tty == pane.tty)
                })
        };
        let recheck = self.obstacles_asked_at.is_none_or(|at| at.elapsed() >= LOCATING)
            && self.panes.iter().any(in_the_way);
        if recheck {
            self.obstacles_asked_at = Some(Instant::now());
        }
        if thorough || newly_asked || recheck || self.report.wants_panes {
            self.ask_terminals();
        }
    }

    pub fn is_locating(&self, facts: &Facts) -> bool {
        facts
            .process
            .and_then(|process| self.arrivals.get(&process.id))
            .is_some_and(|arrival| *arrival != Arrival::Located)
    }
}
