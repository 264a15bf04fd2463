//! Joins the registry, the terminal's records and the transcripts into one row for each session.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::children::{Children, Parent};
use super::flat_children::{self, FlatChildren};
use super::ownership::{self, Claim, Claims};
use super::preferences::{self, Preferences};
use super::registry::{Phase, Registry};
use super::summary::{Reader, Summary, Turn};
use super::window;
use super::{figures, lifecycle, requests, slug, tap};
use crate::agents::shared::discovery::cache::point_at;
use crate::agents::shared::discovery::recent::{self, RecentFiles};
use crate::agents::{Finder, OPEN_TWICE, ScanContext, State, carry_over};
use crate::model::node::Node;
use crate::model::observed::{
    Abilities, Channel, Facts, HookRecord, Observed, Process, ProcessId, TurnState,
};
use crate::model::session::{Lifecycle, Provider, Session, Source};
use crate::system::files::{self, Cached, MIB, Stamp};
use crate::system::follow::{Coverage, Follower};
use crate::system::host;
use crate::system::process::{self, Launch, ProcessList};

#[derive(Default)]
pub struct ClaudeFinder {
    registry: Registry,
    listing: RecentFiles,
    flat_children: FlatChildren,
    /// The project folders in which a subagent in the flat layout has recently written.
    flat_projects: HashSet<PathBuf>,
    settings_files: preferences::Files,
    launches: HashMap<ProcessId, Launch>,
    /// What is kept about each session between scans, by session id.
    tracked: HashMap<String, TrackedSession>,
}

#[derive(Default)]
struct TrackedSession {
    follower: Option<Follower<Summary>>,
    changed: bool,
    children: Children,
    tap: Cached<tap::StatusLine>,
    held_by: Option<ProcessId>,
}

impl Finder for ClaudeFinder {
    fn find(
        &mut self,
        roots: &[PathBuf],
        records: &[HookRecord],
        scan: &mut ScanContext<'_>,
    ) -> Vec<Observed> {
        let entries = self.registry.entries(roots, scan);
        let mut claims = ownership::gather(&entries, records);
        self.find_transcripts(&mut claims, roots, scan);

        let mut last = std::mem::take(&mut self.tracked);
        for (id, claim) in &mut claims {
            let tracked = carry_over(&mut last, &mut self.tracked, id, TrackedSession::default);
            claim.held_by = tracked.held_by;
            point_at(&mut tracked.follower, claim.transcript.as_ref());
            if let Some(follower) = &mut tracked.follower {
                tracked.changed =
                    scan.follow(follower, id, Reader { session_id: id, ..Reader::default() });
            }
        }
        let followers = self.tracked.values().flat_map(|tracked| &tracked.follower);
        let summaries: HashMap<&PathBuf, &Summary> =
            followers.map(|follower| (&follower.path, follower.summary())).collect();
        ownership::settle(&mut claims, |claim| summaries.get(claim.transcript.as_ref()?).copied());

        self.learn_launches(&claims, &scan.processes);
        let sessions =
            claims.iter().filter_map(|(id, claim)| self.observe(id, claim, scan)).collect();
        self.settings_files.end_scan(scan);
        sessions
    }

    fn reread(
        &mut self,
        id: &str,
        _: &[PathBuf],
        records: &[HookRecord],
        scan: &mut ScanContext<'_>,
    ) -> Option<Observed> {
        let entries = self.registry.known_entries_of(id);
        let mut claim = ownership::gather(&entries, records).remove(id)?;
        let tracked = self.tracked.get_mut(id)?;
        let follower = tracked.follower.as_mut()?;
        tracked.changed = scan.follow(follower, id, Reader { session_id: id, ..Reader::default() });
        claim.transcript = Some(follower.path.clone());
        claim.held_by = tracked.held_by;
        let observed = self.observe(id, &claim, scan);
        self.settings_files.end_scan(scan);
        observed
    }
}

impl ClaudeFinder {
    /// Gives each claim its transcript, adds unclaimed transcripts, and drops stale, dead sessions.
    fn find_transcripts(
        &mut self,
        claims: &mut Claims<'_>,
        roots: &[PathBuf],
        scan: &mut ScanContext<'_>,
    ) {
        for path in self.listing.recent(roots.iter().map(|root| root.join("projects")), 1, scan) {
            let id = files::name_of(&path).trim_end_matches(".jsonl");
            if flat_children::id_of(&path).is_some() {
                self.flat_projects.extend(path.parent().map(Path::to_owned));
            }
            if id.is_empty()
                || id.starts_with("agent-")
                || !(scan.settings.scan_transcripts || claims.contains_key(id))
            {
                continue;
            }
            recent::keep_newer(&mut claims.entry(id.to_owned()).or_default().transcript, path);
        }
        claims.retain(|id, claim| {
            let live = !claim.processes().is_empty();
            if claim.transcript.is_none() {
                let recorded = claim.record.and_then(|(record, _)| record.transcript.clone());
                let tracked = self.tracked.get(id);
                let followed =
                    tracked.and_then(|tracked| Some(tracked.follower.as_ref()?.path.clone()));
                let search = live && (scan.thorough || tracked.is_none());
                let folders = search.then(|| self.listing.folders()).into_iter().flatten();
                let anywhere = folders.map(|folder| folder.join(format!("{id}.jsonl")));
                let usable = |path: &PathBuf| {
                    Stamp::of(path).is_ok_and(|stamp| live || !scan.is_stale(stamp.modified))
                };
                claim.transcript =
                    recorded.into_iter().chain(followed).chain(anywhere).find(usable);
            }
            if live && let (None, Some(entry)) = (&claim.transcript, claim.live_entry()) {
                // The transcript appears with the first prompt, and its folder may not exist yet.
                let projects = entry.root.join("projects");
                let project = entry.cwd.as_deref().map(|cwd| projects.join(slug(cwd)));
                let nearest = project.into_iter().chain([projects]).find(|folder| folder.is_dir());
                scan.report.folders.extend(nearest);
            }
            if !live && claim.transcript.is_none() {
                scan.report.skipped.insert(format!(
                    "claude {id}: no live process and no transcript newer than stale-after"
                ));
            }
            live || claim.transcript.is_some()
        });
    }

    fn learn_launches(&mut self, claims: &Claims<'_>, processes: &ProcessList) {
        let live: Vec<ProcessId> =
            claims.values().flat_map(Claim::processes).map(|process| process.id).collect();
        self.launches.retain(|id, _| live.contains(id));
        let new: Vec<ProcessId> =
            live.into_iter().filter(|id| !self.launches.contains_key(id)).collect();
        let pids: Vec<u32> = new.iter().map(|id| id.pid).collect();
        let mut launches = processes.launches(&pids, &preferences::VARIABLES);
        for id in new {
            self.launches.insert(id, launches.remove(&id.pid).unwrap_or_default());
        }
    }

    fn observe(
        &mut self,
        id: &str,
        claim: &Claim<'_>,
        scan: &mut ScanContext<'_>,
    ) -> Option<Observed> {
        let tracked = self.tracked.get_mut(id)?;
        let nothing_yet = Summary::default();
        let summary = tracked.follower.as_ref().map_or(&nothing_yet, Follower::summary);
        let coverage = tracked.follower.as_ref().map_or(Coverage::Whole, Follower::coverage);
        let processes = claim.processes();
        let process = processes.first().copied();
        tracked.held_by = process.map(|process| process.id).or(tracked.held_by);
        if process.is_none()
            && claim.record.is_none()
            && summary.conversation.last_activity.is_none()
            && summary.cleared_at.is_none()
            && coverage != Coverage::Partial
        {
            scan.report.skipped.insert(format!(
                "claude {id}: no live process, and its transcript holds no conversation"
            ));
            return None;
        }

        let entry = claim.live_entry().or(claim.entries.first().map(|(entry, _)| *entry));
        let record = claim.record.map(|(record, _)| record);
        let folder = claim.transcript.as_deref().and_then(Path::parent);
        let root = entry
            .map(|entry| entry.root.clone())
            .or_else(|| Some(folder?.parent()?.parent()?.to_owned()));
        let cwd = entry
            .and_then(|entry| entry.cwd.clone())
            .or_else(|| figures::starting_folder(tracked.follower.as_ref()?, id))
            .or_else(|| record?.cwd.clone());
        let launch = process.and_then(|process| self.launches.get(&process.id));
        let model = summary.reply.as_ref().map(|reply| reply.model.clone());
        let preferences = self.settings_files.preferences(
            root.as_deref(),
            cwd.as_deref(),
            launch,
            model.as_deref().unwrap_or_default(),
            scan,
        );
        let project = folder
            .map(|folder| files::name_of(folder).to_owned())
            .or_else(|| cwd.as_deref().map(slug));

        let name = claim.live_entry().and_then(|entry| entry.name.as_ref());
        let users_name = claim.live_entry().filter(|entry| entry.named_by_user).and(name);
        let session = Session {
            provider: Provider::Claude,
            session_id: id.into(),
            short_id: Provider::Claude.short_id(id),
            title: summary.custom_title.as_ref().or(name).or(summary.ai_title.as_ref()).cloned(),
            cwd,
            model,
            permission_mode: summary.permission_mode.clone(),
            source: Source::of(record.is_some(), entry.is_some()),
            ..Session::default()
        };
        let facts = Facts {
            transcript: claim.transcript.clone(),
            process,
            identity_doubt: doubt(claim, &processes, summary),
            given_name: summary.custom_title.as_ref().or(users_name).cloned(),
            recorded_place: claim.live_record().map(|record| record.place.clone()),
            root,
            scratchpad: project.map(|project| {
                format!("{TEMPORARY}/claude-{}/{project}/{id}/scratchpad", host::uid()).into()
            }),
            never_prompts: summary.bypasses_permissions(),
            channel: inbox(claim, scan.projects.then_some(&preferences), summary),
            abilities: Abilities {
                keys_while_running: true,
                shows_queued: true,
                folds_pastes: true,
                stops_subagents: true,
                new_session_command: Some("/clear"),
                switch_commands: &["/clear", "/new", "/reset", "/resume"],
                subagent_tools: &["Agent", "Task"],
                ..Abilities::default()
            },
            ..Facts::default()
        };
        let mut observed = Observed { session, facts };
        summary.conversation.describe(&mut observed, coverage, scan);
        scan.hold_if(self.settings_files.take_awaited(), &mut observed.facts);
        state(claim, summary, scan).apply(&mut observed.session);
        add_dialog(&mut observed, claim, summary, scan);
        let turn_over = !matches!(summary.turn, Turn::Open | Turn::None);
        let has_background = summary.background_agents > 0;
        let is_between_turns = summary.turn != Turn::Open;
        // A session that became busy after its last reply has begun new work.
        let is_same_work =
            observed.session.lifecycle_since.is_some_and(|since| Some(since) < summary.turn_since);
        let is_winding_up = is_same_work && lifecycle::is_winding_up(summary, scan.now);
        let is_old = window::predates(summary.version.as_deref(), flat_children::NESTED_SINCE);
        let flat = folder.filter(|folder| is_old || self.flat_projects.contains(*folder));
        let flat = flat.map(|folder| self.flat_children.of(folder, id)).unwrap_or_default();
        tracked.add_figures(&mut observed, &preferences, &flat, scan);
        let child_runs = Node::of(&observed.session).children().any(Node::is_running);
        let subagents_run = turn_over && (has_background || child_runs);
        observed.facts.turn = TurnState::of(is_between_turns, subagents_run);
        // The count of background agents is out of date until the hooks have run.
        let mut subagents = observed.session.descendants().into_iter();
        observed.facts.only_hooks_run = is_winding_up && !subagents.any(|it| it.state.is_at_work());
        Some(observed)
    }
}

impl TrackedSession {
    fn add_figures(
        &mut self,
        observed: &mut Observed,
        preferences: &Preferences,
        flat: &[PathBuf],
        scan: &mut ScanContext<'_>,
    ) {
        let Observed { session, facts } = &mut *observed;
        let Some(follower) = &self.follower else { return };
        let compaction = figures::measure(session, follower, preferences, scan);
        if facts.process.is_some()
            && let Some(root) = &facts.root
            && let path = tap::reading_path(root, &session.session_id)
            && let Some(reading) = self.tap.refresh(&path, |path| files::read_json(path, MIB))
        {
            let has_replied =
                facts.turns.answered_at > facts.process.map(|process| process.started_at);
            reading.correct(session, compaction, session.last_activity_at, has_replied);
            facts.account.read_at = reading.limits_at();
            scan.watch_folder_of(&path);
            facts.side_file = Some(path);
        }
        let alive = !session.is_ended()
            && (facts.process.is_some() || session.lifecycle == Lifecycle::Running);
        if !session.is_ended() {
            scan.watch_folder_of(&follower.path);
        }
        let parent = Parent { follower, flat, changed: self.changed, alive };
        self.children.attach(observed, parent, scan);
        // Only a reply brings new rate limits. After `/clear` or a rewind, the old ones are repeated.
        let Observed { session, facts } = &mut *observed;
        let replied_at = session.subagents_active_at().max(facts.turns.answered_at);
        facts.account.read_at = facts.account.read_at.min(replied_at);
        follower.summary().setbacks.describe(observed);
    }
}

/// Adds what is known of the dialog at which the session waits.
fn add_dialog(
    observed: &mut Observed,
    claim: &Claim<'_>,
    summary: &Summary,
    scan: &mut ScanContext<'_>,
) {
    let Observed { session, facts } = observed;
    let waits = session.lifecycle == Lifecycle::NeedsInput;
    facts.in_user_menu =
        waits && claim.live_entry().is_some_and(|entry| entry.activity == Some(Phase::Menu));
    facts.announced = claim.live_record().is_some_and(|record| {
        Some(record.updated_at) >= summary.conversation.last_activity.min(session.lifecycle_since)
            && lifecycle::open_dialog(record, summary).is_some()
    });
    if waits && let Some(root) = &facts.root {
        scan.report.folders.extend(Some(requests::folder(root)).filter(|folder| folder.is_dir()));
        let tty = facts.process.and_then(|process| process.tty);
        facts.request = requests::open(root, &session.session_id, tty).map(Into::into);
    }
}

const TEMPORARY: &str = if cfg!(target_os = "macos") { "/private/tmp" } else { "/tmp" };

fn state(claim: &Claim<'_>, summary: &Summary, scan: &ScanContext<'_>) -> State {
    let ended = |why: &str| State::new(Lifecycle::Ended, Some(why), None);
    match claim.processes().first() {
        Some(process) if process.suspended => State::suspended(),
        Some(_) => lifecycle::of_live(claim.live_entry(), claim.live_record(), summary, scan.now),
        None if claim.superseded => ended("replaced by another session"),
        None if summary.closed => ended("closed"),
        // A process that we saw earlier may just be rewriting its registry entry.
        None if claim.is_orphaned() && claim.held_by.and_then(process::alive).is_none() => {
            ended("its process is gone")
        }
        // We cannot see a process in a container, but its registry entry still shows a dialog.
        None if summary.turn == Turn::Open
            && let Some(entry) = claim.foreign_entry_that_waits() =>
        {
            lifecycle::of_live(Some(entry), None, summary, scan.now)
        }
        None => match claim.record.filter(|(record, _)| record.pid.is_none()) {
            Some((record, _)) => lifecycle::of_live(None, Some(record), summary, scan.now)
                .unvouched(summary.conversation.last_activity, scan.now),
            None => lifecycle::of_unclaimed(summary, scan.now),
        },
    }
}

fn doubt(claim: &Claim<'_>, processes: &[Process], summary: &Summary) -> Option<String> {
    let doubt = match (claim.live_entry(), claim.live_record()) {
        _ if processes.len() > 1 => OPEN_TWICE,
        _ if processes.first().is_some_and(|process| summary.was_left_by(process)) => {
            "its process has closed this session, and may be in another"
        }
        _ if claim.inherited.is_some() => {
            "its process was inferred after /clear, since the registry still names the old session"
        }
        (Some(entry), _) if entry.parked => {
            "it has been moved to the background, and its pane shows something else"
        }
        (Some(entry), _) if entry.outdated => "its registry entry cannot be read just now",
        (None, Some(record)) if record.displaced => "another session has taken over its surface",
        (None, Some(record)) if record.pid_started_at.is_none() => {
            "cmux recorded no start time for its process; update cmux"
        }
        _ => return None,
    };
    Some(doubt.to_owned())
}

/// The session's inbox socket, or why it cannot be used. Without `preferences`, this does not check
/// whether Claude Code would hold or refuse a message.
fn inbox(claim: &Claim<'_>, preferences: Option<&Preferences>, summary: &Summary) -> Channel {
    let Some(socket) = claim.live_entry().and_then(|entry| entry.inbox.clone()) else {
        return Channel::Closed("it has no inbox; upgrade Claude Code to 2.1.224 or later".into());
    };
    match preferences.map(|known| known.inbound.as_deref()) {
        Some(Some(choice @ ("hold" | "refuse"))) => {
            Channel::Closed(format!("your Claude Code setting crossSessionInbound is \"{choice}\""))
        }
        Some(None) if summary.bypasses_permissions() => Channel::Closed(
            "a session that bypasses permissions holds inbox messages, \
             unless crossSessionInbound is \"accept\""
                .into(),
        ),
        _ => Channel::Open(socket),
    }
}
