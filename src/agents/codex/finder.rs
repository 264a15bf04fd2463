//! Joining rollouts, the server, processes and the terminal's records into one row a session.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::children::{self, Families, Member};
use super::lifecycle::Signs;
use super::names::Names;
use super::rollouts::{Rollout, Rollouts};
use super::screen::Title;
use super::summary::{Summary, Turn};
use super::survey::Surveyor;
use super::ties::{Evidence, Tie};
use super::{identity, locks, server, window};
use crate::agents::{Finder, Look, State, carry_over};
use crate::model::observed::{Abilities, Channel, Facts, HookRecord, Observed, ProcessId};
use crate::model::session::{Lifecycle, Provider, Session, Source, SubagentState};
use crate::model::time::Timestamp;
use crate::system::follow::{Budget, Follower};

/// A working pane's title spins, so every listing is news and would bring on the next.
const TITLE_POLL: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub struct CodexFinder {
    homes: HashMap<PathBuf, Home>,
    wanted_titles_at: Option<Instant>,
}

/// What is kept of one Codex folder.
struct Home {
    root: PathBuf,
    rollouts: Rollouts,
    surveyor: Surveyor,
    names: Follower<Names>,
    shown_by: HashMap<String, ProcessId>,
}

/// One session's part of a look.
struct Subject<'a> {
    id: &'a str,
    tie: Tie,
    rollout: Option<&'a Rollout>,
    record: Option<&'a HookRecord>,
    members: Vec<Member<'a>>,
}

impl Finder for CodexFinder {
    fn find(
        &mut self,
        roots: &[PathBuf],
        records: &[HookRecord],
        look: &mut Look<'_>,
    ) -> Vec<Observed> {
        let records = records.iter().map(|record| (record.session_id.as_str(), record)).collect();
        let wanted_by_others = std::mem::take(&mut look.findings.wants_panes);
        let mut last = std::mem::take(&mut self.homes);
        let mut sessions: BTreeMap<String, Observed> = BTreeMap::new();
        for root in roots.iter().filter(|root| root.is_dir()) {
            let home = carry_over(&mut last, &mut self.homes, root, || Home::new(root));
            for observed in home.find(&records, look) {
                let rank =
                    |of: &Observed| (of.facts.process.is_some(), of.session.last_activity_at);
                let id = &observed.session.session_id;
                if sessions.get(id).is_none_or(|copy| rank(copy) < rank(&observed)) {
                    sessions.insert(id.clone(), observed);
                }
            }
        }
        let due = self.wanted_titles_at.is_none_or(|at| at.elapsed() >= TITLE_POLL);
        look.findings.wants_panes &= due;
        if look.findings.wants_panes {
            self.wanted_titles_at = Some(Instant::now());
        }
        look.findings.wants_panes |= wanted_by_others;
        sessions.into_values().collect()
    }
}

impl Home {
    fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            rollouts: Rollouts::default(),
            surveyor: Surveyor::default(),
            names: Follower::new(root.join("session_index.jsonl")),
            shown_by: HashMap::new(),
        }
    }

    fn find(&mut self, records: &HashMap<&str, &HookRecord>, look: &mut Look<'_>) -> Vec<Observed> {
        self.read(records, look);
        let Self { surveyor, rollouts, shown_by, .. } = &*self;
        let ties = Evidence { surveyor, rollouts, records, earlier: shown_by }.ties();
        self.shown_by.retain(|id, _| ties.contains_key(id));
        self.shown_by
            .extend(ties.iter().filter_map(|(id, tie)| Some((id.clone(), tie.process()?.id))));
        if !ties.is_empty() {
            self.names.refresh(&mut { Budget::EVERYTHING }, ());
        }

        let (families, survey) = (Families::new(&self.rollouts), self.surveyor.latest());
        let subjects = ties.iter().map(|(id, tie)| Subject {
            id,
            tie: *tie,
            rollout: self.rollouts.by_thread.get(id),
            record: records.get(id.as_str()).copied(),
            members: families.descendants(id, survey),
        });
        let mut sessions = Vec::new();
        for subject in subjects {
            if self.is_listed(&subject, look) {
                sessions.push(self.observe(&subject, look));
            }
        }
        sessions
    }

    fn read(&mut self, records: &HashMap<&str, &HookRecord>, look: &mut Look<'_>) {
        // Before the locks are listed, so that no new rollout is seen without its lock.
        self.rollouts.scan(&self.root, look);
        self.surveyor.refresh(&self.root, look);
        if !self.surveyor.locks.by_thread.is_empty() {
            look.findings.folders.insert(locks::folder(&self.root));
        }
        let survey = self.surveyor.latest();
        let served = survey.threads.values().filter_map(|thread| thread.path.clone());
        let held = survey.clients().iter().flat_map(|client| client.threads.values().flatten());
        let recorded = records.values().filter(|record| !look.is_stale(record.updated_at));
        let recorded = recorded.filter_map(|record| record.transcript.as_ref());
        let recorded = recorded.filter(|path| path.starts_with(&self.root));
        // A session whose server has gone quiet may be older than `stale-after`, and still be open.
        let remembered = self.shown_by.keys().filter(|_| survey.trouble().is_some());
        let remembered = remembered.filter_map(|id| self.rollouts.by_thread.get(id));
        let remembered = remembered.map(|rollout| &rollout.follower.path);
        let open = held.chain(remembered).cloned().chain(served).chain(recorded.cloned()).collect();
        let is_active = |id: &str| survey.threads.get(id).is_some_and(|own| own.status.is_active());
        if self.rollouts.follow(open, is_active, look) {
            self.surveyor.stir();
        }
    }

    fn is_listed(&self, subject: &Subject<'_>, look: &Look<'_>) -> bool {
        let recent = subject.rollout.is_some_and(|rollout| self.rollouts.is_recent(rollout));
        match subject.tie {
            Tie::Shown { .. } => true,
            Tie::Served => recent,
            Tie::Ended(_) | Tie::Unknown => {
                recent && (look.settings.scan_transcripts || subject.record.is_some())
            }
        }
    }

    fn observe(&self, subject: &Subject<'_>, look: &mut Look<'_>) -> Observed {
        let Subject { id, tie, rollout, record, .. } = *subject;
        let (survey, nothing_yet) = (self.surveyor.latest(), Summary::default());
        let summary = rollout.map_or(&nothing_yet, Rollout::summary);
        let process = tie.process();
        // Hooks that run in the shared server carry the identity of whichever pane started it.
        let record =
            record.filter(|record| process.is_none_or(|own| record.pid == Some(own.id.pid)));
        let pane = process.filter(|process| process.foreground && !process.suspended).and_then(
            |process| look.panes.iter().find(|pane| pane.tty.is_some() && pane.tty == process.tty),
        );
        let title = pane.and_then(|pane| pane.title.as_deref()).map(Title);

        let mut observed = Observed {
            session: self.describe(subject, summary, look),
            facts: Facts {
                transcript: rollout.map(|rollout| rollout.follower.path.clone()),
                process,
                doubt: self.doubt(subject, title).map(str::to_owned),
                recorded_place: process.and(record).map(|record| record.place.clone()),
                root: Some(self.root.clone()),
                never_prompts: summary.never_prompts,
                ..Facts::default()
            },
        };
        self.open_channel(subject, &mut observed.facts);
        let whole = rollout.is_none_or(|rollout| rollout.follower.is_whole());
        summary.trail.describe(&mut observed, whole, look);
        observed.facts.settled &= self.surveyor.has_seen(id);

        let child_state = |member: &Member<'_>| {
            let silent = |at| look.now.since(at) > State::BENEFIT_OF_DOUBT;
            let live_since = match tie {
                Tie::Shown { process, embedded: true, .. } => Some(process.started_at),
                Tie::Ended(_) => None,
                _ if member.last_activity().is_none_or(silent) => None,
                _ => Some(Timestamp::default()),
            };
            member.state(live_since, survey)
        };
        children::attach(&mut observed, &subject.members, child_state, look);
        let signs = Signs {
            summary,
            tie,
            status: survey.threads.get(id).map(|thread| &thread.status),
            asked_at: survey.taken.0,
            title,
            record,
            child_awaits: subject.members.iter().find_map(Member::awaited),
            child_runs: subject
                .members
                .iter()
                .any(|one| child_state(one) == SubagentState::Running),
        };
        let (state, between_turns) = signs.state(look.now);
        let in_motion = summary.turn == Turn::Open
            || signs.child_runs
            || state.lifecycle == Lifecycle::NeedsInput;
        state.apply(&mut observed.session);
        (observed.facts.between_turns, observed.facts.announced) =
            (between_turns, signs.is_announced());

        let unasked = signs.status.is_none() && in_motion;
        look.findings.wants_panes |= title.is_some() && (unasked || self.names_another(id, title));
        if let Some(rollout) = rollout.filter(|_| !observed.session.is_ended()) {
            look.watch_folder_of(&rollout.follower.path);
        }
        observed
    }

    fn describe(&self, subject: &Subject<'_>, summary: &Summary, look: &Look<'_>) -> Session {
        let Subject { id, tie, rollout, record, .. } = *subject;
        let survey = self.surveyor.latest();
        let thread = survey.threads.get(id);
        let client = survey.clients().iter().find(|client| client.threads.contains_key(id));
        let mut session = Session {
            provider: Provider::Codex,
            session_id: id.to_owned(),
            short_id: identity::short(id),
            title: self.name(id).map(str::to_owned),
            cwd: thread
                .and_then(|thread| thread.cwd.clone())
                .or_else(|| rollout?.identity.cwd.clone())
                .or_else(|| client?.cwd.clone()),
            model: summary.choice.model.clone().or_else(|| thread?.model.clone()),
            effort: summary.choice.effort.clone(),
            source: match tie {
                _ if record.is_some() => Source::Store,
                Tie::Shown { .. } | Tie::Served => Source::Registry,
                Tie::Ended(_) | Tie::Unknown => Source::Scan,
            },
            rate_limits: summary.limits.clone(),
            ..Session::default()
        };
        session.rate_limits.retain(|limit| limit.resets_at.is_none_or(|at| at > look.now));
        window::measure(&mut session, summary, look.settings);
        session
    }

    fn open_channel(&self, subject: &Subject<'_>, facts: &mut Facts) {
        let survey = self.surveyor.latest();
        let served = survey.threads.contains_key(subject.id);
        facts.abilities = Abilities {
            channel_first: true,
            channel_controls: true,
            interrupts_subagents: true,
            keys_while_running: false,
        };
        facts.channel = match (subject.tie, survey.trouble()) {
            _ if served => Channel::Open(server::socket(&self.root)),
            (Tie::Shown { embedded: true, .. }, _) => Channel::Closed(
                "it runs without Codex's app server; start it without --no-daemon and -c".into(),
            ),
            (_, Some(fault)) => Channel::Closed(fault.to_string()),
            (_, None) => Channel::Closed("Codex's app server does not run this thread".into()),
        };
    }

    fn name(&self, id: &str) -> Option<&str> {
        self.names.summary().0.get(id).map(String::as_str).filter(|name| !name.is_empty())
    }

    fn doubt(&self, subject: &Subject<'_>, title: Option<Title<'_>>) -> Option<&'static str> {
        let Tie::Shown { doubt, .. } = subject.tie else { return None };
        doubt.or(self
            .names_another(subject.id, title)
            .then_some("its pane's title names another session"))
    }

    fn names_another(&self, id: &str, title: Option<Title<'_>>) -> bool {
        let shown = title.and_then(Title::thread_name).filter(|name| Some(*name) != self.name(id));
        shown.is_some_and(|shown| self.names.summary().0.values().any(|name| name == shown))
    }
}
