//! Deciding which process has a session open: for certain from our plugin, or else from the log.

use std::path::Path;
use std::time::Duration;

use super::INTEGRATE;
use super::log::{Log, Run};
use super::plugin::{Held, PluginState, Sighting, Status};
use crate::agents::OPEN_TWICE;
use crate::model::observed::{Channel, Process};
use crate::system::process::Launch;

/// How much earlier than its process a run may seem to begin, since a start time is coarse.
pub const CLOCK_SLACK: Duration = Duration::from_secs(1);
/// The longest that OpenCode is taken to need until it writes its first line.
const STARTING: Duration = Duration::from_mins(1);

/// A process that no plugin of ours speaks for.
pub struct Unreported<'a> {
    pub process: Process,
    pub launch: &'a Launch,
    pub run: Option<&'a Run>,
}

#[derive(Default)]
pub struct Claim<'a> {
    /// The plugins that have the session open, one that is working on it first.
    reports: Vec<(&'a Sighting, &'a Held)>,
    pub inferred: Option<&'a Unreported<'a>>,
    /// A plugin had the session open when its process was killed.
    pub was_killed: bool,
    /// A process in the session's folder has shown no session yet, so it may have this one open.
    pub may_be_open: bool,
}

/// Gives each process the first run that began in its folder after it started.
pub fn tie_runs<'a>(
    processes: &[(Process, &'a Launch)],
    logs: &[&'a Log],
    sightings: &[Sighting],
) -> Vec<Unreported<'a>> {
    let mut runs: Vec<&Run> = logs.iter().flat_map(|log| &log.runs).collect();
    let mut oldest_first = processes.to_vec();
    oldest_first.sort_by_key(|(process, _)| process.started_at);
    let mut unreported = Vec::new();
    for (process, launch) in oldest_first {
        let start = process.started_at - CLOCK_SLACK..process.started_at + STARTING;
        let is_its = |run: &&Run| {
            start.contains(&run.began_at) && launch.cwd.as_ref() == Some(&run.directory)
        };
        let run = runs.iter().position(is_its).map(|nth| runs.remove(nth));
        if !is_reported(process, sightings) {
            unreported.push(Unreported { process, launch, run });
        }
    }
    unreported
}

pub fn is_reported(process: Process, sightings: &[Sighting]) -> bool {
    let is_its = |sighting: &&Sighting| sighting.process.is_some_and(|own| own.id == process.id);
    sightings.iter().find(is_its).is_some_and(|sighting| sighting.fault.is_none())
}

impl Unreported<'_> {
    /// The sessions and subagents that the process has worked on or was told to open, oldest first.
    pub fn sessions(&self) -> Vec<&str> {
        let mut logged: Vec<_> = self.run.iter().flat_map(|run| &run.sessions).collect();
        logged.sort_by_key(|(_, at)| **at);
        let is_fork = self.launch.arguments.iter().any(|word| word == "--fork");
        let named = self.launch.options(&["--session", "-s"]).next().filter(|_| !is_fork);
        named.into_iter().chain(logged.into_iter().map(|(id, _)| id.as_str())).collect()
    }
}

impl<'a> Claim<'a> {
    /// `is_session` tells a session's id from a subagent's.
    pub fn of(
        id: &str,
        directory: &Path,
        sightings: &'a [Sighting],
        unreported: &'a [Unreported<'a>],
        is_session: impl Fn(&str) -> bool,
    ) -> Self {
        let mut claim = Self::default();
        for sighting in sightings.iter().filter(|sighting| sighting.fault.is_none()) {
            match sighting.extension.sessions.iter().find(|held| held.id == id) {
                Some(held) if sighting.process.is_some() => claim.reports.push((sighting, held)),
                Some(_) => claim.was_killed = true,
                None => {}
            }
        }
        claim.reports.sort_by_key(|(_, held)| held.status == Status::Idle);
        for other in unreported {
            match other.sessions().into_iter().rfind(|id| is_session(id)) {
                Some(latest) if latest == id => claim.inferred = Some(other),
                Some(_) => {}
                None => claim.may_be_open |= other.launch.cwd.as_deref() == Some(directory),
            }
        }
        // A process that only remembers the session gives way to one that has it open.
        let is_open = |(sighting, held): &(&Sighting, &Held)| {
            held.status != Status::Idle || sighting.extension.shown.as_deref() == Some(id)
        };
        if claim.inferred.is_some() || claim.reports.iter().any(is_open) {
            claim.reports.retain(is_open);
        }
        claim
    }

    pub fn sighting(&self) -> Option<&'a Sighting> {
        self.reports.first().map(|(sighting, _)| *sighting)
    }

    pub fn report(&self) -> Option<(&'a PluginState, &'a Held)> {
        self.reports.first().map(|(sighting, held)| (&sighting.extension, *held))
    }

    pub fn process(&self) -> Option<Process> {
        self.sighting().and_then(|sighting| sighting.process).or(self.inferred.map(|it| it.process))
    }

    pub fn doubt(&self) -> Option<String> {
        match (self.reports.len(), self.inferred) {
            (0 | 1, None) => None,
            (0, Some(_)) => {
                Some(format!("OpenCode does not say which session a process has open; {INTEGRATE}"))
            }
            _ => Some(OPEN_TWICE.into()),
        }
    }

    pub fn channel(&self) -> Channel {
        match self.report() {
            Some((state, _)) => Channel::Open(state.socket.clone()),
            None => Channel::Closed(format!("our plugin is not running in it; {INTEGRATE}")),
        }
    }
}
