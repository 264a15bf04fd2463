//! Combining session files, extension states, hook records and processes into a row per session.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::children::Children;
use super::extension_state::ExtensionState;
use super::figures::{self, FigureInputs};
use super::header::Header;
use super::inference::{self, FileTimes};
use super::lifecycle::{self, Holder};
use super::models::Catalogues;
use super::ownership::{self, Claim, Claims};
use super::processes::Processes;
use super::summary::Summary;
use super::{SESSIONS_VARIABLE, preferences};
use crate::agents::shared::discovery::cache::point_at;
use crate::agents::shared::discovery::processes::Census;
use crate::agents::shared::discovery::recent::{self, RecentFiles};
use crate::agents::shared::extension::states::ExtensionStates;
use crate::agents::{Finder, ScanContext, carry_over};
use crate::model::observed::{
    Abilities, Facts, HookRecord, Observed, Process, ProcessId, TurnState,
};
use crate::model::session::{Provider, Session, Source};
use crate::model::status::ProblemKind;
use crate::model::text;
use crate::system::files::{self, Cached, Stamp};
use crate::system::follow::{Coverage, Follower};
use crate::system::process;

#[derive(Default)]
pub struct PiFinder {
    listing: RecentFiles,
    extensions: ExtensionStates<ExtensionState>,
    processes: Census<Processes>,
    catalogues: Catalogues,
    settings_files: preferences::Files,
    headers: HashMap<PathBuf, Cached<Header>>,
    tracked: HashMap<String, Tracked>,
}

#[derive(Default)]
struct Tracked {
    follower: Option<Follower<Summary>>,
    children: Children,
    holder: Option<Holder>,
    held_at_last_scan: bool,
    /// A write to this session has triggered a process listing since the last thorough scan.
    sought: bool,
}

impl Tracked {
    fn seems_held(&self) -> bool {
        self.held_at_last_scan
            && self.holder.is_some_and(|holder| process::alive(holder.id).is_some())
    }
}

impl Finder for PiFinder {
    fn find(
        &mut self,
        roots: &[PathBuf],
        records: &[HookRecord],
        scan: &mut ScanContext<'_>,
    ) -> Vec<Observed> {
        let flat_folder = scan.host.path_var(SESSIONS_VARIABLE);
        if records.is_empty() && !roots.iter().chain(&flat_folder).any(|folder| folder.is_dir()) {
            *self = Self::default();
            return Vec::new();
        }
        self.processes.refresh(scan.thorough, roots, scan, Processes::list);
        let sightings = self.extensions.sightings(roots, scan);
        let mut claims = ownership::gather(&sightings, records);
        let recent = self.recent_files(roots, flat_folder, scan);
        self.find_transcripts(&mut claims, recent, scan);
        let news = self.follow(&claims, scan);
        if news && !scan.thorough {
            self.processes.refresh(true, roots, scan, Processes::list);
        }
        self.catalogues.locate(self.processes.latest().package.as_ref());
        self.infer(&mut claims);
        let sessions =
            claims.iter().filter_map(|(id, claim)| self.observe(id, claim, roots, scan)).collect();
        self.settings_files.end_scan(scan);
        sessions
    }

    fn reread(
        &mut self,
        id: &str,
        roots: &[PathBuf],
        records: &[HookRecord],
        scan: &mut ScanContext<'_>,
    ) -> Option<Observed> {
        let sightings = self.extensions.sightings_of(id, scan);
        let mut claim = ownership::gather(&sightings, records).remove(id).unwrap_or_default();
        let tracked = self.tracked.get_mut(id)?;
        let follower = tracked.follower.as_mut()?;
        scan.follow(follower, id, ());
        claim.transcript = Some(follower.path.clone());
        if claim.sightings.is_empty() && claim.record.is_none() {
            claim.inferred = process::alive(tracked.holder?.id);
        }
        let observed = self.observe(id, &claim, roots, scan);
        self.settings_files.end_scan(scan);
        observed
    }
}

impl PiFinder {
    fn recent_files(
        &mut self,
        roots: &[PathBuf],
        flat_folder: Option<PathBuf>,
        scan: &ScanContext<'_>,
    ) -> Vec<PathBuf> {
        let mut tops: BTreeSet<PathBuf> = self
            .processes
            .latest()
            .session_folders(scan.host)
            .into_iter()
            .chain(flat_folder)
            .collect();
        for root in roots {
            tops.insert(root.join("sessions"));
            let Some(chosen) = self.settings_files.of_root(root).session_dir else { continue };
            // A relative `sessionDir` is tried under the working folder of each running Pi.
            let running = self.processes.latest().running();
            let bases = running.iter().map(|(_, cwd)| *cwd).chain([root.as_path()]);
            tops.extend(bases.map(|base| scan.host.absolute(&chosen, Some(base))));
        }
        self.listing.recent(tops.into_iter(), 1, scan)
    }

    /// Sets each claim's file, adds claims for other files, and drops those with no file or
    /// process.
    fn find_transcripts(
        &mut self,
        claims: &mut Claims<'_>,
        mut paths: Vec<PathBuf>,
        scan: &mut ScanContext<'_>,
    ) {
        for (id, claim) in claims.iter() {
            let live = claim.process().is_some();
            let sighting = claim.sightings.first();
            let named = sighting.and_then(|sighting| sighting.extension.session_file.clone());
            if live && let Some(named) = &named {
                scan.watch_folder_of(named);
            }
            let known =
                if live && named.is_none() { self.find_file(id, &paths, scan) } else { named };
            paths.extend(known.filter(|path| {
                Stamp::of(path).is_ok_and(|stamp| live || !scan.is_stale(stamp.modified))
            }));
        }
        let held = self.tracked.values().filter(|tracked| tracked.seems_held());
        paths.extend(held.filter_map(|tracked| Some(tracked.follower.as_ref()?.path.clone())));
        paths.sort();
        paths.dedup();

        let mut last = std::mem::take(&mut self.headers);
        for path in paths {
            let header = carry_over(&mut last, &mut self.headers, &path, Cached::default);
            if header.value.is_none() || scan.thorough {
                header.refresh(&path, Header::read);
            }
            let Some(header) = &header.value else {
                let name = files::name_of(&path);
                scan.report.skipped.insert(format!("pi {name}: no session header"));
                continue;
            };
            if scan.settings.scan_transcripts || claims.contains_key(&header.id) {
                let claim = claims.entry(header.id.clone()).or_default();
                recent::keep_newer(&mut claim.transcript, path);
            }
        }
        claims.retain(|_, claim| claim.transcript.is_some() || claim.process().is_some());
    }

    /// Finds a session's file by its id. cmux records no path, and the file may be too old to scan.
    fn find_file(&self, id: &str, recent: &[PathBuf], scan: &ScanContext<'_>) -> Option<PathBuf> {
        let tracked = self.tracked.get(id);
        if let Some(follower) = tracked.and_then(|tracked| tracked.follower.as_ref()) {
            return Some(follower.path.clone());
        }
        let ending = format!("_{id}.jsonl");
        let is_match = |path: &PathBuf| files::name_of(path).ends_with(&ending);
        let found = recent.iter().find(|path| is_match(path)).cloned();
        if found.is_none() && (scan.thorough || tracked.is_none()) {
            return self.listing.folders().flat_map(|folder| files::list(folder)).find(is_match);
        }
        found
    }

    /// Reads the new lines of each claim's file. Returns whether the processes should be listed
    /// again, because a file with no known process has changed.
    fn follow(&mut self, claims: &Claims<'_>, scan: &mut ScanContext<'_>) -> bool {
        let mut last = std::mem::take(&mut self.tracked);
        let mut news = false;
        for (id, claim) in claims {
            let tracked = carry_over(&mut last, &mut self.tracked, id, Tracked::default);
            point_at(&mut tracked.follower, claim.transcript.as_ref());
            let held = claim.process().is_some() || tracked.seems_held();
            let Some(follower) = &mut tracked.follower else { continue };
            let before = follower.stamp;
            scan.follow(follower, id, ());
            let seek = follower.stamp != before && !held && !tracked.sought;
            tracked.sought = (tracked.sought || seek) && !held && !scan.thorough;
            news |= seek;
        }
        news
    }

    /// Matches processes that have no extension state or hook record to files that have no process.
    fn infer(&mut self, claims: &mut Claims<'_>) {
        let spoken: Vec<ProcessId> = claims.values().flat_map(Claim::holders).collect();
        // Mark every earlier holder that now reports a session as having moved on. `observe` clears
        // the mark for each session that its holder still has open.
        for holder in self.tracked.values_mut().filter_map(|tracked| tracked.holder.as_mut()) {
            holder.moved_on |= spoken.contains(&holder.id);
        }
        let mut by_folder: BTreeMap<&Path, Vec<Process>> = BTreeMap::new();
        for (process, cwd) in self.processes.latest().running() {
            if !spoken.contains(&process.id) {
                by_folder.entry(cwd).or_default().push(process);
            }
        }
        for (cwd, processes) in by_folder {
            let (free, lives): (Vec<&mut Claim<'_>>, Vec<FileTimes>) = claims
                .iter_mut()
                .filter_map(|(id, claim)| {
                    self.times_if_unclaimed(id, claim, cwd).map(|life| (claim, life))
                })
                .unzip();
            let starts: Vec<_> = processes.iter().map(|process| process.started_at).collect();
            let ties = inference::ties(&starts, &lives);
            for (file, claim) in free.into_iter().enumerate() {
                claim.inferred =
                    ties.iter().position(|tie| *tie == Some(file)).map(|at| processes[at]);
            }
        }
    }

    /// When the claim's file was created and last written. `None` if the session has a process, has
    /// a working folder other than `cwd`, or is known to have ended.
    fn times_if_unclaimed(&self, id: &str, claim: &Claim<'_>, cwd: &Path) -> Option<FileTimes> {
        let header = self.header(claim)?;
        if claim.process().is_some() || header.cwd.as_deref().map(Path::new) != Some(cwd) {
            return None;
        }
        let tracked = self.tracked.get(id)?;
        let follower = tracked.follower.as_ref()?;
        let ended = lifecycle::ending(claim, tracked.holder, follower.summary()).is_some();
        (!ended)
            .then_some(FileTimes { created: header.created_at?, written: follower.stamp?.modified })
    }

    fn header(&self, claim: &Claim<'_>) -> Option<&Header> {
        self.headers.get(claim.transcript.as_ref()?)?.value.as_ref()
    }

    fn observe(
        &mut self,
        id: &str,
        claim: &Claim<'_>,
        roots: &[PathBuf],
        scan: &mut ScanContext<'_>,
    ) -> Option<Observed> {
        let (process, extension) = (claim.process(), claim.extension());
        let sighting = claim.sightings.first();
        let cwd = self
            .header(claim)
            .and_then(|header| header.cwd.clone())
            .or_else(|| Some(sighting?.extension.cwd.clone()))
            .or_else(|| claim.record?.cwd.clone());
        let holds_file =
            |root: &&PathBuf| claim.transcript.as_ref().is_some_and(|path| path.starts_with(root));
        let root = sighting
            .map(|sighting| &sighting.root)
            .or(roots.iter().find(holds_file))
            .or(roots.first())?;
        let is_own = |path: &PathBuf| {
            sighting.is_some_and(|sighting| sighting.extension.session_file.as_ref() == Some(path))
                || files::name_of(path).ends_with(&format!("_{id}.jsonl"))
        };
        let headless = claim.transcript.is_none()
            && self.headers.iter().any(|(path, header)| header.value.is_none() && is_own(path));
        if headless {
            scan.problem(
                ProblemKind::Transcript,
                format!("the transcript of {id} cannot be read, or has no session header"),
                "check the file's content and permissions; other sessions are not affected",
            );
        }
        let tracked = self.tracked.get_mut(id)?;
        tracked.held_at_last_scan = process.is_some();
        if let Some(process) = process {
            tracked.holder = Some(Holder { id: process.id, seen_at: scan.now, moved_on: false });
        }
        let nothing_yet = Summary::default();
        let summary = tracked.follower.as_ref().map_or(&nothing_yet, Follower::summary);
        let branch = &summary.branch;
        let model =
            extension.and_then(|extension| extension.model.as_ref()).or(branch.model.as_deref());

        let session = Session {
            provider: Provider::Pi,
            session_id: id.into(),
            short_id: Provider::Pi.short_id(id),
            title: extension
                .and_then(|extension| Some(text::excerpt(extension.name.as_ref()?, 200)))
                .or_else(|| summary.title.clone()),
            cwd,
            model: model.map(|model| text::excerpt(&model.id, 200)),
            effort: extension
                .and_then(|extension| extension.effort.as_deref())
                .or(branch.effort.as_deref())
                .map(|effort| text::excerpt(effort, 20)),
            source: Source::of(claim.record.is_some(), sighting.is_some()),
            ..Session::default()
        };
        let facts = Facts {
            transcript: claim.transcript.clone(),
            process,
            identity_doubt: claim.doubt(),
            given_name: session.title.clone(),
            recorded_place: claim.live_record().map(|record| record.place.clone()),
            root: Some(root.clone()),
            tools: sighting.and_then(|sighting| sighting.extension.tools.clone()),
            channel: claim.channel(),
            abilities: abilities(),
            turn: TurnState::of(extension.is_some_and(ExtensionState::is_compacting), false),
            side_file: sighting.map(|sighting| sighting.file.clone()),
            ..Facts::default()
        };
        let mut observed = Observed { session, facts };
        let unwritten = if headless { Coverage::Unreadable } else { Coverage::Whole };
        let coverage = tracked.follower.as_ref().map_or(unwritten, Follower::coverage);
        summary.conversation.describe(&mut observed, coverage, scan);
        if headless || extension.is_some_and(|extension| extension.session_file.is_none()) {
            observed.facts.is_unrecorded = true;
            observed.session.usage = None;
        }
        if let Some(driven) = extension.and_then(|extension| extension.driven) {
            observed.facts.turns.human_at = driven.person_at;
            observed.facts.turns.earlier_prompt_at = driven.earlier_at;
        }
        lifecycle::state(claim, summary, tracked.holder, scan.now).apply(&mut observed.session);
        lifecycle::add_setback(&mut observed, summary);
        if let Some(model) = model {
            let listed = self.catalogues.find(root, model, scan);
            let preferences =
                self.settings_files.preferences(root, observed.session.cwd.as_deref(), model, scan);
            let awaited = self.settings_files.settings.take_awaited()
                || (process.is_none() && self.processes.is_awaited());
            scan.hold_if(awaited, &mut observed.facts);
            let inputs = FigureInputs { branch, extension, model, listed, preferences };
            figures::measure(&inputs, &mut observed, scan);
        }
        if let Some(follower) = &tracked.follower {
            tracked.children.attach(&mut observed, follower, scan);
        }
        if let Some(path) = &claim.transcript
            && !observed.session.is_ended()
        {
            scan.watch_folder_of(path);
        }
        Some(observed)
    }
}

fn abilities() -> Abilities {
    Abilities {
        channel_first: true,
        channel_controls: true,
        new_session_command: Some("/new"),
        switch_commands: &["/new", "/resume", "/fork", "/clone"],
        subagent_tools: &["subagent", "watchdog_subagent"],
        ..Abilities::default()
    }
}
