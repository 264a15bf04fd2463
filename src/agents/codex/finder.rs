//! Combining Codex's rollouts, app server, processes and hook records into a row per session.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::children::{self, Families, Member};
use super::lifecycle::StateInputs;
use super::names::Names;
use super::ownership::{Owner, OwnerSources};
use super::preferences;
use super::rollouts::{Rollout, Rollouts};
use super::screen::Title;
use super::server_poll::Poller;
use super::summary::{Summary, Turn};
use super::{locks, plans, server, window};
use crate::agents::{Finder, ScanContext, State, carry_over, recorded_process};
use crate::model::ids::SessionId;
use crate::model::observed::{
    Abilities, Channel, Facts, HookRecord, Observed, Pane, Process, ProcessId, TurnState,
};
use crate::model::quota::Account;
use crate::model::session::SubagentState::Running;
use crate::model::session::{Lifecycle, Provider, Session, Source};
use crate::model::time::Timestamp;
use crate::system::follow::{Budget, Follower};

/// The least time between our requests to list the panes for their titles. A working pane's title
/// has a spinner, so each listing differs from the last and would trigger another.
const TITLE_POLL: Duration = Duration::from_millis(1500);
/// How long after a rollout's last activity to keep checking the pane's title for a permission
/// prompt. A prompt opens just after its tool call is written. The full scan finds later ones.
const PROMPT_WINDOW: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct CodexFinder {
    homes: HashMap<PathBuf, CodexFolder>,
    wanted_titles_at: Option<Instant>,
}

/// The state that is kept between scans for one Codex folder.
struct CodexFolder {
    root: PathBuf,
    rollouts: Rollouts,
    poller: Poller,
    names: Follower<Names>,
    settings_files: preferences::Files,
    shown_by: HashMap<String, ProcessId>,
    owners: BTreeMap<String, Owner>,
}

/// What a scan has gathered about one session.
struct Candidate<'a> {
    id: &'a str,
    owner: Owner,
    rollout: Option<&'a Rollout>,
    record: Option<&'a HookRecord>,
    members: Vec<Member<'a>>,
}

impl Finder for CodexFinder {
    fn find(
        &mut self,
        roots: &[PathBuf],
        records: &[HookRecord],
        scan: &mut ScanContext<'_>,
    ) -> Vec<Observed> {
        let records = records.iter().map(|record| (record.session_id.as_str(), record)).collect();
        let wanted_by_others = std::mem::take(&mut scan.report.wants_panes);
        let mut last = std::mem::take(&mut self.homes);
        let mut sessions: BTreeMap<SessionId, Observed> = BTreeMap::new();
        for root in roots.iter().filter(|root| root.is_dir()) {
            let home = carry_over(&mut last, &mut self.homes, root, || CodexFolder::new(root));
            for observed in home.find(&records, scan) {
                let rank =
                    |of: &Observed| (of.facts.process.is_some(), of.session.last_activity_at);
                let id = &observed.session.session_id;
                if sessions.get(id).is_none_or(|copy| rank(copy) < rank(&observed)) {
                    sessions.insert(id.clone(), observed);
                }
            }
        }
        self.pace_title_polls(wanted_by_others, scan);
        sessions.into_values().collect()
    }

    fn reread(
        &mut self,
        id: &str,
        _: &[PathBuf],
        records: &[HookRecord],
        scan: &mut ScanContext<'_>,
    ) -> Option<Observed> {
        let records = records.iter().map(|record| (record.session_id.as_str(), record)).collect();
        let wanted_by_others = std::mem::take(&mut scan.report.wants_panes);
        let home = self.homes.values_mut().find(|home| home.shown_by.contains_key(id))?;
        if home.rollouts.follow_family(id, scan) {
            home.poller.note_change();
        }
        home.poller.refresh(&home.root, scan);
        let observed = home.observe_all(&records, Some(id), scan).pop();
        self.pace_title_polls(wanted_by_others, scan);
        observed
    }
}

impl CodexFinder {
    fn pace_title_polls(&mut self, wanted_by_others: bool, scan: &mut ScanContext<'_>) {
        scan.report.wants_panes &=
            self.wanted_titles_at.is_none_or(|at| at.elapsed() >= TITLE_POLL);
        if scan.report.wants_panes {
            self.wanted_titles_at = Some(Instant::now());
        }
        scan.report.wants_panes |= wanted_by_others;
    }
}

impl CodexFolder {
    fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            rollouts: Rollouts::default(),
            poller: Poller::default(),
            names: Follower::new(root.join("session_index.jsonl")),
            settings_files: preferences::Files::default(),
            shown_by: HashMap::new(),
            owners: BTreeMap::new(),
        }
    }

    fn find(
        &mut self,
        records: &HashMap<&str, &HookRecord>,
        scan: &mut ScanContext<'_>,
    ) -> Vec<Observed> {
        self.read(records, scan);
        let Self { poller, rollouts, shown_by, .. } = &*self;
        let owners = OwnerSources { poller, rollouts, records, earlier: shown_by }.owners();
        self.shown_by.retain(|id, _| owners.contains_key(id));
        self.shown_by.extend(
            owners.iter().filter_map(|(id, owner)| Some((id.clone(), owner.process()?.id))),
        );
        if !owners.is_empty() {
            self.names.refresh(&mut { Budget::EVERYTHING }, ());
        }
        self.owners = owners;
        self.observe_all(records, None, scan)
    }

    /// Builds a row for every session, or just for `only` if it is given.
    fn observe_all(
        &mut self,
        records: &HashMap<&str, &HookRecord>,
        only: Option<&str>,
        scan: &mut ScanContext<'_>,
    ) -> Vec<Observed> {
        let (families, poll) = (Families::new(&self.rollouts), self.poller.latest());
        let mut sessions = Vec::new();
        for (id, owner) in self.owners.iter().filter(|(id, _)| only.is_none_or(|only| only == *id))
        {
            let candidate = Candidate {
                id,
                owner: *owner,
                rollout: self.rollouts.by_thread.get(id),
                record: records.get(id.as_str()).copied(),
                members: families.descendants(id, poll),
            };
            if !self.is_listed(&candidate, scan) {
                continue;
            }
            let mut observed = self.observe(&candidate, scan);
            let flags = poll.client_of(owner.process()).map_or(&[][..], |client| &client.flags);
            let cwd = observed.session.cwd.as_deref();
            let compaction = self.settings_files.compaction(&self.root, cwd, flags, scan);
            scan.hold_if(self.settings_files.take_awaited(), &mut observed.facts);
            if let Some(summary) = candidate.rollout.map(Rollout::summary) {
                window::measure(&mut observed.session, summary, &compaction, scan.settings);
            }
            sessions.push(observed);
        }
        self.settings_files.end_scan(scan);
        sessions
    }

    fn read(&mut self, records: &HashMap<&str, &HookRecord>, scan: &mut ScanContext<'_>) {
        // Rollouts are listed before locks, so that no new rollout is seen without its lock.
        self.rollouts.scan(&self.root, scan);
        self.poller.refresh(&self.root, scan);
        if !self.poller.locks.by_thread.is_empty() {
            scan.report.folders.insert(locks::folder(&self.root));
        }
        let poll = self.poller.latest();
        let served = poll.threads.values().filter_map(|thread| thread.path.clone());
        let held = poll.clients().iter().flat_map(|client| client.threads.values().flatten());
        let recorded = records.values().filter(|record| !scan.is_stale(record.updated_at));
        let recorded = recorded.filter_map(|record| record.transcript.as_ref());
        let recorded = recorded.filter(|path| path.starts_with(&self.root));
        let mut open: Vec<PathBuf> = held.cloned().collect();
        // While the server fails, keep following known sessions, even those past `stale-after`.
        if poll.reportable_fault().is_some() {
            let remembered = self.shown_by.keys().filter_map(|id| self.rollouts.by_thread.get(id));
            open.extend(remembered.map(|rollout| rollout.follower.path.clone()));
        }
        open.extend(served.chain(recorded.cloned()));
        let is_active =
            |id: &str| poll.threads.get(id).is_some_and(|thread| thread.status.is_active());
        if self.rollouts.follow(open, is_active, scan) {
            self.poller.note_change();
        }
    }

    fn is_listed(&self, candidate: &Candidate<'_>, scan: &ScanContext<'_>) -> bool {
        let recent = candidate.rollout.is_some_and(|rollout| self.rollouts.is_recent(rollout));
        match candidate.owner {
            Owner::Shown { .. } => true,
            Owner::Served => recent,
            Owner::Ended(_) | Owner::Unknown => {
                recent && (scan.settings.scan_transcripts || candidate.record.is_some())
            }
        }
    }

    fn observe(&self, candidate: &Candidate<'_>, scan: &mut ScanContext<'_>) -> Observed {
        let Candidate { id, owner, rollout, record, .. } = *candidate;
        let (poll, nothing_yet) = (self.poller.latest(), Summary::default());
        let summary = rollout.map_or(&nothing_yet, Rollout::summary);
        let process = owner.process();
        let thread = poll.threads.get(id);
        let record =
            record.filter(|record| process.is_none_or(|process| is_about(record, process)));
        let pane = process.and_then(|process| pane_of(process, record, scan.panes));
        let title = pane.and_then(|pane| pane.title.as_deref()).map(Title);

        let mut observed = Observed {
            session: self.describe(candidate, summary),
            facts: Facts {
                transcript: rollout.map(|rollout| rollout.follower.path.clone()),
                earlier_transcripts: rollout.map(Rollout::earlier_paths).unwrap_or_default(),
                process,
                identity_doubt: self.doubt(candidate, title).map(str::to_owned),
                recorded_place: match process.and(record) {
                    Some(record) => Some(record.place.clone()),
                    // Without cmux's wrapper there is no hook record, so the title finds the pane.
                    None if self.names_only(id, title) => pane.map(|pane| pane.place.clone()),
                    None => None,
                },
                root: Some(self.root.clone()),
                never_prompts: summary.never_prompts,
                request: thread
                    .and_then(|thread| thread.request.clone())
                    .or_else(|| candidate.members.iter().find_map(Member::request)),
                ..Facts::default()
            },
        };
        self.open_channel(candidate, &mut observed.facts);
        summary.conversation.describe(&mut observed, self.rollouts.coverage(id), scan);
        if let Some(rollout) = rollout {
            observed.session.usage = rollout.usage(scan);
        }
        observed.facts.ready &= self.poller.has_seen(id);

        let child_state = |member: &Member<'_>| {
            let silent = |at| scan.now.since(at) > State::BENEFIT_OF_DOUBT;
            let live_since = match owner {
                Owner::Shown { process, embedded: true, .. } => Some(process.started_at),
                Owner::Ended(_) => None,
                _ if member.last_activity().is_none_or(silent) => None,
                _ => Some(Timestamp::default()),
            };
            member.state(live_since, poll)
        };
        children::attach(&mut observed, &candidate.members, child_state, scan);
        let inputs = StateInputs {
            summary,
            owner,
            status: thread.map(|thread| &thread.status),
            asked_at: poll.taken.0,
            title,
            record,
            child_awaits: candidate.members.iter().find_map(Member::awaited),
            child_runs: candidate.members.iter().map(child_state).any(|state| state == Running),
        };
        let (state, between_turns) = inputs.state(scan.now);
        let just_wrote =
            summary.conversation.last_activity.is_none_or(|at| scan.now.since(at) < PROMPT_WINDOW);
        let in_motion = (summary.turn == Turn::Open && just_wrote)
            || inputs.child_runs
            || state.lifecycle == Lifecycle::NeedsInput;
        state.apply(&mut observed.session);
        self.add_quota(candidate, &mut observed, scan.now);
        let is_menu_presumed = inputs.may_be_at_plan_menu() && inputs.child_awaits.is_none();
        observed.facts.after_presumed_dialog = is_menu_presumed.then_some(Lifecycle::Idle);
        if is_menu_presumed && let Channel::Open(socket) = &observed.facts.channel {
            observed.facts.request = plans::request(summary, socket).map(Into::into);
        }
        observed.facts.announced = inputs.is_announced();
        observed.facts.turn = TurnState::of(between_turns, inputs.child_runs);
        let unasked = inputs.status.is_none() && in_motion;
        scan.report.wants_panes |= title.is_some() && (unasked || self.names_another(id, title));
        if let Some(rollout) = rollout
            && !observed.session.is_ended()
        {
            scan.watch_folder_of(&rollout.follower.path);
        }
        observed
    }

    fn describe(&self, candidate: &Candidate<'_>, summary: &Summary) -> Session {
        let Candidate { id, owner, rollout, record, .. } = *candidate;
        let poll = self.poller.latest();
        let thread = poll.threads.get(id);
        let client = poll.clients().iter().find(|client| client.threads.contains_key(id));
        Session {
            provider: Provider::Codex,
            session_id: id.into(),
            short_id: Provider::Codex.short_id(id),
            title: self.name(id).map(str::to_owned),
            cwd: thread
                .and_then(|thread| thread.cwd.clone())
                .or_else(|| rollout?.identity.cwd.clone())
                .or_else(|| client?.cwd.clone()),
            model: summary.choice.model.clone().or_else(|| thread?.model.clone()),
            effort: summary.choice.effort.clone(),
            permission_mode: summary.permission_mode.clone(),
            source: match owner {
                _ if record.is_some() => Source::Store,
                Owner::Shown { .. } | Owner::Served => Source::Registry,
                Owner::Ended(_) | Owner::Unknown => Source::Scan,
            },
            ..Session::default()
        }
    }

    /// Adds the session's account, its newest rate limits and its setback.
    fn add_quota(&self, candidate: &Candidate<'_>, observed: &mut Observed, now: Timestamp) {
        let (Observed { session, facts }, Some(rollout)) = (observed, candidate.rollout) else {
            return;
        };
        // A parent is told nothing while it waits for its subagents, which spend the same quota.
        let family =
            candidate.members.iter().filter_map(|member| member.rollout).map(Rollout::summary);
        let own = rollout.summary();
        let newest = family.chain([own]).max_by_key(|summary| summary.limits_at).unwrap_or(own);
        session.rate_limits.clone_from(&newest.limits);
        session.rate_limits.retain(|limit| !limit.has_reset(now));
        let id = rollout.identity.account.as_deref();
        facts.account = Account {
            name: id.map_or_else(
                || self.root.to_string_lossy().into_owned(),
                |id| Provider::Codex.short_id(id),
            ),
            is_on_plan: id.is_some(),
            read_at: newest.limits_at,
            reserve: None,
        };
        if session.lifecycle == Lifecycle::Error && matches!(own.turn, Turn::Failed(_)) {
            facts.setback.clone_from(&own.setback);
        }
    }

    fn open_channel(&self, candidate: &Candidate<'_>, facts: &mut Facts) {
        let poll = self.poller.latest();
        let served = poll.threads.contains_key(candidate.id);
        let client = poll.client_of(candidate.owner.process());
        let program = client.and_then(|client| client.program.as_ref());
        let advice = if client.is_some_and(|client| client.under_cmux) {
            "cmux's wrapper keeps it off the server, so set CMUX_CODEX_HOOKS_DISABLED=1 and start it again"
        } else {
            "start it without --no-daemon and -c"
        };
        // After an interrupt or in a turn, Codex holds a queued message for as long as it likes.
        let takes_queue =
            candidate.rollout.is_some_and(|file| file.summary().turn == Turn::Finished);
        facts.channel = match (candidate.owner, program, poll.reportable_fault()) {
            _ if served => Channel::Open(server::socket(&self.root)),
            (Owner::Shown { embedded: true, .. }, Some(program), _) if takes_queue => {
                Channel::Program(program.clone())
            }
            (Owner::Shown { embedded: true, .. }, ..) => Channel::Closed(format!(
                "it runs without Codex's app server, and takes a message only after a finished turn; {advice}"
            )),
            (.., Some(fault)) => Channel::Closed(fault.to_string()),
            (.., None) => Channel::Closed("Codex's app server does not run this thread".into()),
        };
        let by_server = !matches!(facts.channel, Channel::Program(_));
        facts.abilities = Abilities {
            channel_first: by_server,
            channel_controls: by_server,
            interrupts_subagents: true,
            runs_in_server: served,
            // `/clear` is used because, in a repository, `/new` opens a menu of worktrees.
            new_session_command: Some("/clear"),
            switch_commands: &["/clear", "/new", "/resume", "/fork"],
            subagent_tools: &["wait_agent"],
            ..Abilities::default()
        };
    }

    fn name(&self, id: &str) -> Option<&str> {
        self.names.summary().0.get(id).map(String::as_str).filter(|name| !name.is_empty())
    }

    fn doubt(&self, candidate: &Candidate<'_>, title: Option<Title<'_>>) -> Option<&'static str> {
        let Owner::Shown { doubt, .. } = candidate.owner else { return None };
        let is_misnamed = self.names_another(candidate.id, title);
        doubt.or(is_misnamed.then_some("its pane's title names another session"))
    }

    /// Whether the pane's title shows this thread's name, and no other thread has that name.
    fn names_only(&self, id: &str, title: Option<Title<'_>>) -> bool {
        let Some(shown) = title.and_then(Title::thread_name) else { return false };
        let namesakes = self.names.summary().0.values().filter(|name| *name == shown);
        self.name(id) == Some(shown) && namesakes.count() == 1
    }

    fn names_another(&self, id: &str, title: Option<Title<'_>>) -> bool {
        let shown = title.and_then(Title::thread_name).filter(|name| Some(*name) != self.name(id));
        shown.is_some_and(|shown| self.names.summary().0.values().any(|name| name == shown))
    }
}

/// Whether a hook record describes `process`. Hooks that run in the shared server carry the
/// identity of whichever pane started the server, so a record may not. A shared tty also counts,
/// because cmux may record the npm launcher instead of Codex itself.
fn is_about(record: &HookRecord, process: Process) -> bool {
    let shares_tty = |recorded: Process| recorded.tty.is_some() && recorded.tty == process.tty;
    record.pid == Some(process.id.pid) || recorded_process(record).is_some_and(shares_tty)
}

/// The pane whose title `process` sets. `None` in the background, where the title is stale.
fn pane_of<'p>(
    process: Process,
    record: Option<&HookRecord>,
    panes: &'p [Pane],
) -> Option<&'p Pane> {
    if !process.foreground || process.suspended {
        return None;
    }
    let on_tty = panes.iter().find(|pane| pane.tty.is_some() && pane.tty == process.tty);
    let recorded =
        panes.iter().find(|pane| record.is_some_and(|record| record.place == pane.place));
    // When both panes are cmux's, its hook record is better evidence than its list of ttys.
    match (recorded, on_tty) {
        (Some(pane), Some(other)) if pane.place.terminal == other.place.terminal => recorded,
        (Some(pane), None) if pane.tty.is_none() => recorded,
        _ => on_tty,
    }
}
