//! Combining the databases, our plugin's reports, the log and the processes into a row per session.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::lifecycle::{self, Evidence};
use super::log::{self, Log};
use super::ownership::{self, CLOCK_SLACK, Claim};
use super::plugin::PluginState;
use super::preferences::{self, Preferences};
use super::sessions::{Sessions, Tracked};
use super::{OpenCode, database, figures};
use crate::agents::shared::discovery::processes::{self, Census};
use crate::agents::shared::discovery::subagents::{Child, Family};
use crate::agents::shared::extension::states::ExtensionStates;
use crate::agents::shared::transcript::conversation::Turn;
use crate::agents::{Finder, ScanContext};
use crate::model::observed::{Abilities, Facts, HookRecord, Observed, Process, ProcessId};
use crate::model::session::{Provider, Session, Source, Subagent, SubagentState, WindowSource};
use crate::model::status::ProblemKind;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::files::{self, Stamp};
use crate::system::follow::Coverage;
use crate::system::host::LocalHost;
use crate::system::process::{self, Launch, ProcessList};

/// How the title of a session begins until OpenCode has thought of one.
const UNTITLED: &str = "New session - ";

#[derive(Default)]
pub struct OpenCodeFinder {
    /// The stamp of each root when its databases were last listed.
    listed: Vec<Option<Stamp>>,
    databases: BTreeMap<PathBuf, Sessions>,
    plugins: ExtensionStates<PluginState>,
    processes: Census<Vec<(ProcessId, Launch)>>,
    logs: HashMap<PathBuf, Log>,
    files: preferences::Files,
    /// The process that each session last had.
    holders: HashMap<String, ProcessId>,
    /// The latest activity of a session without a process that has led to a search for one.
    sought: Option<Timestamp>,
}

impl Finder for OpenCodeFinder {
    fn find(
        &mut self,
        roots: &[PathBuf],
        _: &[HookRecord],
        scan: &mut ScanContext<'_>,
    ) -> Vec<Observed> {
        self.list_databases(roots, scan);
        if self.databases.is_empty() {
            return Vec::new();
        }
        self.processes.refresh(scan.thorough, roots, scan, list_processes);
        let mut sessions = self.observe_all(roots, scan);
        let unheld = sessions.iter().filter(|observed| observed.facts.process.is_none());
        let latest = unheld.filter_map(|observed| observed.session.last_activity_at).max();
        let is_news = latest > self.sought.map(|at| at + CLOCK_SLACK);
        if is_news {
            self.sought = latest;
        }
        if is_news && !scan.thorough {
            self.processes.refresh(true, roots, scan, list_processes);
        }
        let is_awaited = self.processes.is_awaited();
        for Observed { facts, .. } in &mut sessions {
            scan.hold_if(is_awaited && facts.process.is_none(), facts);
        }
        sessions
    }

    /// All sessions share one file, so reading one costs as much as reading all that have changed.
    fn reread(
        &mut self,
        id: &str,
        roots: &[PathBuf],
        records: &[HookRecord],
        scan: &mut ScanContext<'_>,
    ) -> Option<Observed> {
        self.find(roots, records, scan).into_iter().find(|found| *found.session.session_id == *id)
    }
}

fn list_processes(
    roots: &[PathBuf],
    all: &ProcessList,
    host: &LocalHost,
) -> Vec<(ProcessId, Launch)> {
    let found = processes::of_agent(&OpenCode, roots, &[], all, host);
    let real = found.iter().filter(|it| !is_wrapper(it, &found, all));
    real.map(|(process, launch)| (process.id, launch.clone())).collect()
}

/// Whether this is only a script named `opencode`, which runs the real program or another such script.
fn is_wrapper(
    (parent, launch): &(Process, Launch),
    found: &[(Process, Launch)],
    all: &ProcessList,
) -> bool {
    let children = all.children(parent.id.pid);
    let mut wrapped = found.iter().filter(|(process, _)| {
        parent.tty.is_some()
            && process.tty == parent.tty
            && children.iter().any(|it| it.id == process.id)
    });
    wrapped.any(|child| child.1.executable != launch.executable || is_wrapper(child, found, all))
}

impl OpenCodeFinder {
    fn list_databases(&mut self, roots: &[PathBuf], scan: &ScanContext<'_>) {
        let stamps: Vec<Option<Stamp>> = roots.iter().map(|root| Stamp::of(root).ok()).collect();
        if stamps == self.listed && !scan.thorough {
            return;
        }
        self.listed = stamps;
        let mut last = std::mem::take(&mut self.databases);
        for root in roots {
            for path in database::files_in(root, scan.host) {
                let sessions = last.remove(&path).unwrap_or_else(|| Sessions::new(root, &path));
                self.databases.entry(path).or_insert(sessions);
            }
        }
    }

    fn observe_all(&mut self, roots: &[PathBuf], scan: &mut ScanContext<'_>) -> Vec<Observed> {
        let sightings = self.plugins.sightings(roots, scan);
        let listed = self.processes.latest().iter();
        let running: Vec<(Process, &Launch)> =
            listed.filter_map(|(id, launch)| Some((process::alive(*id)?, launch))).collect();
        // Our plugin's own file shows every change, so only other processes need these watches.
        if running.iter().any(|(process, _)| !ownership::is_reported(*process, &sightings)) {
            let since =
                running.iter().map(|(process, _)| process.started_at).min().unwrap_or(scan.now);
            for root in roots {
                self.logs.entry(root.clone()).or_default().refresh(root, since - CLOCK_SLACK);
                scan.report.folders.insert(root.clone());
                scan.watch_folder_of(&log::path(root));
            }
        }
        let logs: Vec<&Log> = self.logs.values().collect();
        let unreported = ownership::tie_runs(&running, &logs, &sightings);

        let reported = sightings.iter().filter(|sighting| sighting.process.is_some());
        let reported =
            reported.flat_map(|sighting| &sighting.extension.sessions).map(|held| &*held.id);
        let inferred = unreported.iter().flat_map(ownership::Unreported::sessions);
        let asked_for = scan.old_files.iter().map(|path| files::name_of(path));
        let wanted: Vec<String> =
            reported.chain(inferred).chain(asked_for).map(str::to_owned).collect();

        let (mut rows, last_holders) = (Vec::new(), std::mem::take(&mut self.holders));
        for sessions in self.databases.values_mut() {
            sessions.refresh(&wanted, scan);
            let tops = || sessions.tracked.iter().filter(|tracked| tracked.row.parent.is_none());
            for tracked in tops() {
                let (id, directory) = (&tracked.row.id, Path::new(&tracked.row.directory));
                let is_session = |id: &str| tops().any(|top| top.row.id == id);
                let claim = Claim::of(id, directory, &sightings, &unreported, is_session);
                if claim.report().is_none() && !scan.settings.scan_transcripts {
                    continue;
                }
                let holder =
                    claim.process().map(|process| process.id).or(last_holders.get(id).copied());
                self.holders.extend(holder.map(|holder| (id.clone(), holder)));
                let children = sessions.descendants(id);
                let evidence = Evidence {
                    claim: &claim,
                    summary: &tracked.summary,
                    children: children.iter().map(|child| &child.summary).collect(),
                    holder,
                    knows_processes: !scan.host.is_isolated() && !self.processes.is_awaited(),
                };
                let mut observed = describe(tracked, sessions, &claim, scan);
                lifecycle::apply(&evidence, &mut observed, scan.now);
                measure(&mut observed, tracked, &claim, &mut self.files, scan);
                let family = children.iter().chain([&tracked]);
                observed.facts.replies =
                    Some(family.flat_map(|it| &it.summary.replies).copied().collect());
                let is_working = observed.is_working();
                let children =
                    children.iter().map(|child| subagent(child, id, sessions, is_working, scan));
                Family::new(children.collect()).attach(&mut observed);
                rows.push(observed);
            }
        }
        self.files.settings.end_scan(scan);
        rows
    }
}

fn describe(
    Tracked { row, summary, fault }: &Tracked,
    sessions: &Sessions,
    claim: &Claim<'_>,
    scan: &mut ScanContext<'_>,
) -> Observed {
    let model = row.model.as_ref().or(summary.context.as_ref().map(|(_, model)| model));
    let session = Session {
        provider: Provider::Opencode,
        session_id: row.id.clone().into(),
        short_id: Provider::Opencode.short_id(&row.id),
        title: (!row.title.starts_with(UNTITLED)).then(|| text::excerpt(&row.title, 200)),
        cwd: Some(row.directory.clone()),
        model: model.map(|model| text::excerpt(&model.id, 200)),
        effort: model.and_then(super::message::ModelName::effort).map(|it| text::excerpt(it, 20)),
        permission_mode: row.agent.as_deref().map(|agent| text::excerpt(agent, 60)),
        source: Source::of(false, claim.report().is_some()),
        ..Session::default()
    };
    let mut facts = Facts {
        transcript: Some(database::transcript(&sessions.path, &row.id)),
        process: claim.process(),
        identity_doubt: claim.doubt(),
        is_in_background: claim
            .report()
            .is_some_and(|(state, _)| state.shown.as_ref() != Some(&row.id)),
        root: Some(sessions.root.clone()),
        channel: claim.channel(),
        abilities: Abilities {
            channel_first: true,
            channel_controls: true,
            runs_in_server: claim.report().is_some(),
            shows_queued: true,
            takes_no_keys: true,
            subagent_tools: &["task"],
            ..Abilities::default()
        },
        // With a second session in the process, the file is no longer about this one alone.
        side_file: claim
            .sighting()
            .filter(|it| it.extension.sessions.len() == 1)
            .map(|it| it.file.clone()),
        ..Facts::default()
    };
    facts.account.name = model.map(|model| model.provider.clone()).unwrap_or_default();
    let mut observed = Observed { session, facts };
    let coverage = if fault.is_some() { Coverage::Unreadable } else { Coverage::Whole };
    summary.conversation.describe(&mut observed, coverage, scan);
    if let Some(fault) = fault {
        let message = format!("the transcript of {} cannot be read: {fault}", row.id);
        scan.problem(
            ProblemKind::Transcript,
            message,
            "upgrade agent-watchdog; other sessions are not affected",
        );
    }
    // Another plugin's prompts, as from a loop, look like a person's in the database.
    if let Some((_, held)) = claim.report().filter(|(_, held)| !held.scripted.is_empty()) {
        let mut persons = summary.prompts.iter().filter(|at| !held.scripted.contains(&at.millis()));
        observed.facts.turns.human_at = persons.next_back().copied();
    }
    observed
}

fn measure(
    observed: &mut Observed,
    Tracked { row, summary, .. }: &Tracked,
    claim: &Claim<'_>,
    files: &mut preferences::Files,
    scan: &mut ScanContext<'_>,
) {
    let Some(model) = summary.context.as_ref().map(|(_, model)| model).or(row.model.as_ref())
    else {
        return;
    };
    let reported = claim.report().and_then(|(state, _)| {
        let limits = Some((*state.limits.get(&model.full())?, WindowSource::Agent));
        Some(Preferences { limits, compaction: state.compaction })
    });
    let preferences = reported.unwrap_or_else(|| files.of(Path::new(&row.directory), model, scan));
    scan.hold_if(files.settings.take_awaited(), &mut observed.facts);
    figures::measure(&mut observed.session, summary, model, preferences, scan.settings);
}

fn subagent(
    Tracked { row, summary, fault }: &Tracked,
    session_id: &str,
    sessions: &Sessions,
    is_parent_working: bool,
    scan: &ScanContext<'_>,
) -> Child {
    let conversation = &summary.conversation;
    let state = match summary.turn {
        Turn::Open | Turn::None if is_parent_working => SubagentState::Running,
        Turn::Open | Turn::None => SubagentState::Unknown,
        Turn::Finished => SubagentState::Finished,
        Turn::Interrupted => SubagentState::Stopped,
        Turn::Failed(_) => SubagentState::Error,
    };
    // A subagent's title is its task, followed by "(@NAME subagent)".
    let task = row.title.rsplit_once(" (@").map_or(&*row.title, |(task, _)| task);
    let subagent = Subagent {
        id: text::clean(&row.id).into(),
        name: row.agent.as_deref().map(|name| text::excerpt(name, 60)),
        task: Some(text::excerpt(task, 200)),
        state,
        current_tool: conversation
            .current_tool()
            .filter(|_| state == SubagentState::Running)
            .map(str::to_owned),
        now: conversation.now(),
        repeated: conversation.repeated(),
        model: row.model.as_ref().map(|model| text::excerpt(&model.id, 200)),
        context_tokens: summary.context.as_ref().map(|(tokens, _)| *tokens),
        last_activity_at: conversation.last_activity,
        usage: (scan.totals && fault.is_none())
            .then(|| conversation.ledger.usage(scan.settings, scan.now)),
        ..Subagent::default()
    };
    let parent = row.parent.clone().filter(|parent| parent != session_id);
    let transcript = Some(database::transcript(&sessions.path, &row.id));
    Child { parent, subagent, transcript, listed: true }
}
