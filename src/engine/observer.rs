//! One look at the machine: every agent's sessions, each tied to its terminal. It changes nothing.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::handoff::HandoffFinder;
use crate::agents::{self, Agent, Finder, Findings, Look};
use crate::model::observed::{Facts, Observed, Pane, Place, ProcessId};
use crate::model::session::Session;
use crate::model::settings::Settings;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::rules;
use crate::system::follow::Budget;
use crate::system::host::Host;
use crate::system::probe::{Probe, Waker};
use crate::terminals::{Listing, Store, Terminals};

/// How long rules wait to learn a new process's pane from a terminal that is slow to answer.
const LOCATING: Duration = Duration::from_millis(1500);

/// An engine looks every few seconds. A longer gap means that the machine slept or its clock stepped.
const SLEEP: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub struct Depth {
    pub budget: Budget,
    pub totals: bool,
    pub thorough: bool,
}

impl Depth {
    /// The present state, from the ends of the transcripts.
    pub const GLANCE: Self = Self { budget: Budget::TAILS, totals: false, thorough: true };
    pub const WHOLE: Self = Self { budget: Budget::EVERYTHING, totals: true, thorough: true };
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
    stores: Vec<Box<dyn Store>>,
    /// One for each terminal, so that one that hangs does not hide the other's panes.
    listings: Vec<Probe<Listing>>,
    arrivals: HashMap<ProcessId, Arrival>,
    handoffs: HandoffFinder,
    looked_at: Option<Timestamp>,
    awake_since: Timestamp,
    pub terminals: Terminals,
    pub panes: Vec<Pane>,
    pub findings: Findings,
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
            handoffs: HandoffFinder::default(),
            looked_at: None,
            awake_since: Timestamp::default(),
            terminals,
            panes: Vec::new(),
            findings: Findings::default(),
            has_unread: false,
        }
    }

    /// The sessions that the settings select, fullest first.
    pub fn look(&mut self, settings: &Settings, depth: Depth) -> Vec<Observed> {
        let now = Timestamp::now();
        if self.looked_at.replace(now).is_some_and(|last| now < last || now.since(last) > SLEEP) {
            self.awake_since = now;
        }
        if depth.thorough {
            (self.terminals, self.handoffs) =
                (Terminals::new(&self.host, settings), HandoffFinder::default());
        }
        if self.waker.is_none() {
            self.ask_terminals();
        }
        self.listings.iter_mut().for_each(|listing| listing.collect(Duration::ZERO));
        self.panes =
            self.listings.iter().flat_map(|listing| listing.latest.panes.iter().cloned()).collect();

        let mut sessions = self.find(settings, depth);
        self.note_arrivals(&sessions, depth.thorough);
        sessions.retain(|observed| settings.watches(&observed.session));
        for observed in &mut sessions {
            observed.facts.place = self.place_of(&observed.facts);
            observed.facts.key_obstacle = self.key_obstacle(&observed.facts);
            observed.facts.inner_place =
                self.inner_place(&observed.facts).map(|pane| pane.place.clone());
            observed.facts.settled &= !self.is_locating(&observed.facts);
            observed.session.handoff = self.handoffs.find(observed);
            observed.session.warnings =
                rules::warnings::of(observed, settings, now, self.awake_since);
            observed.session.controls = rules::gate::controls(observed, settings);
            let Observed { session, facts } = observed;
            session.level = rules::level(session.context_pct, settings);
            session.terminal = facts.place.as_ref().map(|place| place.terminal);
            session.surface_id = facts.place.as_ref().map(|place| place.surface.clone());
            session.workspace_id = facts.place.as_ref().and_then(|place| place.workspace.clone());
        }
        sessions.sort_by(|a, b| Session::fullest_first(&a.session, &b.session));
        sessions
    }

    fn find(
        &mut self,
        settings: &Settings,
        Depth { budget, totals, thorough }: Depth,
    ) -> Vec<Observed> {
        let (host, waker, panes) = (&self.host, self.waker.as_ref(), &self.panes);
        let mut look = Look {
            host,
            settings,
            now: Timestamp::now(),
            thorough,
            totals,
            budget,
            waker,
            panes,
            findings: Findings::default(),
        };
        let mut sessions = Vec::new();
        for (agent, finder, roots) in self
            .finders
            .iter_mut()
            .filter(|(agent, ..)| settings.watches_provider(agent.provider()))
        {
            if thorough {
                *roots = agents::roots(*agent, host, settings);
            }
            let mut records = Vec::new();
            for store in &mut self.stores {
                let (recorded, problem) = store.records(agent.provider());
                records.extend_from_slice(recorded);
                look.findings.problems.extend(problem);
                look.findings.folders.extend((!records.is_empty()).then(|| store.folder().clone()));
            }
            sessions.extend(finder.find(roots, &records, &mut look));
        }
        look.findings
            .problems
            .extend(self.listings.iter().filter_map(|listing| listing.latest.problem.clone()));
        for reason in look.findings.skipped.difference(&self.findings.skipped) {
            tracing::debug!("skipped {reason}");
        }
        (self.has_unread, self.findings) = (look.budget.exhausted, look.findings);
        sessions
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
        if thorough || newly_asked || self.findings.wants_panes {
            self.ask_terminals();
        }
    }

    pub fn is_locating(&self, facts: &Facts) -> bool {
        facts
            .process
            .and_then(|process| self.arrivals.get(&process.id))
            .is_some_and(|arrival| *arrival != Arrival::Located)
    }

    /// A pane of another terminal on the same tty, which is then the one that really holds it.
    fn inner_place(&self, facts: &Facts) -> Option<&Pane> {
        let (outer, tty) = (facts.place.as_ref()?, facts.process?.tty?);
        self.panes
            .iter()
            .find(|pane| pane.tty == Some(tty) && pane.place.terminal != outer.terminal)
    }

    fn key_obstacle(&self, facts: &Facts) -> Option<String> {
        let Some(place) = &facts.place else {
            return Some("it runs in neither cmux nor tmux; start it in one of them".into());
        };
        let tty = facts.process.and_then(|process| process.tty);
        match self.panes.iter().find(|pane| pane.place == *place) {
            None => Some(format!(
                "{} does not answer this process; see `agent-watchdog doctor`",
                place.terminal
            )),
            Some(pane) if pane.tty.is_none() || pane.tty != tty => {
                Some(format!("{} is not known to be the agent's own terminal", place.label()))
            }
            Some(pane) => self.inner_place(facts).unwrap_or(pane).obstacle.map(str::to_owned),
        }
    }

    /// The pane whose tty is the agent's own. Failing that, the one that a terminal recorded, unless it is gone.
    fn place_of(&self, facts: &Facts) -> Option<Place> {
        let recorded = facts.recorded_place.as_ref();
        let is_recorded = |pane: &&Pane| {
            recorded.is_some_and(|place| {
                (place.terminal, &place.surface) == (pane.place.terminal, &pane.place.surface)
            })
        };
        let tty = facts.process?.tty;
        let on_tty = || self.panes.iter().filter(|pane| tty.is_some() && pane.tty == tty);
        let listed = on_tty()
            .find(is_recorded)
            .or_else(|| on_tty().next())
            .or_else(|| self.panes.iter().find(is_recorded));
        let unlisted = |place: &&Place| {
            self.terminals.iter().zip(&self.listings).any(|(terminal, listing)| {
                terminal.kind() == place.terminal && !listing.latest.answered
            })
        };
        listed.map(|pane| &pane.place).or(recorded.filter(unlisted)).cloned()
    }
}

/// The one session that `name` means: its id, a prefix of it, its short id or its folder's name.
pub fn resolve<'a>(sessions: &'a [Observed], name: &str) -> Result<&'a Observed> {
    let exact = |session: &Session| {
        session.session_id.eq_ignore_ascii_case(name) || session.short_id.eq_ignore_ascii_case(name)
    };
    let in_folder = |session: &Session| {
        let name = name.trim_end_matches('/');
        session.project() == name || session.cwd.as_deref() == Some(name)
    };
    let loose =
        |session: &Session| !name.is_empty() && (session.answers_to(name) || in_folder(session));
    let matching = |test: &dyn Fn(&Session) -> bool| {
        sessions.iter().filter(|observed| test(&observed.session)).collect::<Vec<_>>()
    };
    let mut candidates = Some(matching(&exact))
        .filter(|found| !found.is_empty())
        .unwrap_or_else(|| matching(&loose));
    if candidates.iter().any(|observed| !observed.session.is_ended()) {
        candidates.retain(|observed| !observed.session.is_ended());
    }
    match candidates[..] {
        [] => {
            let live = matching(&|session| !session.is_ended());
            let folders: BTreeSet<String> = live
                .iter()
                .take(12)
                .map(|observed| text::clean(observed.session.project()))
                .collect();
            let hint = if folders.is_empty() {
                String::new()
            } else {
                format!("try {}, or ", Vec::from_iter(folders).join(", "))
            };
            bail!("no session matches {name:?}; {hint}see `agent-watchdog status --all`")
        }
        [only] => Ok(only),
        _ => {
            let row = |Observed { session, .. }: &&Observed| {
                let (cwd, title) = (
                    session.cwd.as_deref().unwrap_or_default(),
                    session.title.as_deref().unwrap_or_default(),
                );
                text::clean(&format!(
                    "  {}  {}  {}  {cwd}  {title}",
                    session.session_id, session.provider, session.lifecycle
                ))
            };
            let rows: BTreeSet<String> = candidates.iter().map(row).collect();
            bail!(
                "{name:?} matches {} sessions; give an id:\n{}",
                rows.len(),
                Vec::from_iter(rows).join("\n")
            )
        }
    }
}

/// As [`resolve`], and then the subagent that `subagent` means by its id, either end of it, its name or its task.
pub fn resolve_with_subagent<'a>(
    sessions: &'a [Observed],
    name: &str,
    subagent: Option<&str>,
) -> Result<(&'a Observed, Option<String>)> {
    let owner = sessions
        .iter()
        .find(|observed| observed.session.descendants().iter().any(|child| child.id == name));
    let (observed, wanted) = match (owner, subagent) {
        (Some(owner), None) => (owner, name),
        (_, Some(wanted)) => (resolve(sessions, name)?, wanted),
        (None, None) => return Ok((resolve(sessions, name)?, None)),
    };
    let mut matching = observed.session.descendants();
    matching.retain(|child| {
        child.id.starts_with(wanted)
            || child.id.ends_with(wanted)
            || [&child.name, &child.task].iter().any(|label| label.as_deref() == Some(wanted))
    });
    match matching[..] {
        [only] if !wanted.is_empty() => Ok((observed, Some(only.id.clone()))),
        _ => bail!(
            "{wanted:?} matches {} subagents; `agent-watchdog inspect {}` lists them",
            matching.len(),
            observed.session.short_id
        ),
    }
}
