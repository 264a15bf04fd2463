//! Writing `status.json` when something has changed, and at every heartbeat.

use std::collections::BTreeSet;
use std::path::Path;

use super::trace::Recorder;
use crate::model::observed::Observed;
use crate::model::status::{Config, Problem, ProblemKind, SCHEMA_VERSION, Status};
use crate::model::time::Timestamp;
use crate::rules::Action;
use crate::settings::reload::LiveSettings;
use crate::system::files::{self, Durability, MIB};

pub struct Publication<'a> {
    pub status: Status,
    pub sessions: &'a [Observed],
    /// What was decided since the last publication.
    pub actions: &'a [Action],
}

pub type Subscriber = Box<dyn FnMut(&Publication<'_>) + Send>;

pub struct Publisher {
    write_file: bool,
    subscriber: Option<Subscriber>,
    last: Status,
    write_problem: Option<Problem>,
    pub recorder: Recorder,
    /// A brief run records only its events.
    brief: bool,
}

/// The status document as one look gives it, without what only an engine knows.
pub fn document(
    settings: &LiveSettings,
    sessions: &[Observed],
    problems: BTreeSet<Problem>,
) -> Status {
    Status {
        schema_version: SCHEMA_VERSION,
        at: Timestamp::now(),
        interval_ms: settings.current.settings.interval.0.as_millis() as u64,
        config: Config { settings: settings.current.settings.clone() },
        config_sources: settings.current.sources.clone(),
        config_file: settings.file(),
        config_error: settings.error.clone(),
        problems: problems.into_iter().collect(),
        sessions: sessions.iter().map(|observed| observed.session.clone()).collect(),
        ..Status::default()
    }
}

impl Publisher {
    pub fn new(
        write_file: bool,
        subscriber: Option<Subscriber>,
        recorder: Recorder,
        brief: bool,
    ) -> Self {
        Self {
            write_file,
            subscriber,
            last: Status::default(),
            write_problem: None,
            recorder,
            brief,
        }
    }

    pub fn publish(&mut self, mut publication: Publication<'_>, path: &Path, heartbeat: bool) {
        publication
            .status
            .problems
            .extend(self.write_problem.iter().chain(&self.recorder.problem).cloned());
        let status = &publication.status;
        // After a sleep or a step of the clock, readers would take the last document for stale.
        let overdue = status.at < self.last.at
            || status.at.since(self.last.at).as_millis() > u128::from(status.interval_ms) + 2_000;
        let written_at = std::mem::replace(&mut self.last.at, status.at);
        if !(heartbeat
            || overdue
            || *status != self.last
            || (self.write_file && self.write_problem.is_none() && !path.exists()))
        {
            self.last.at = written_at;
            return;
        }
        for problem in
            status.problems.iter().filter(|problem| !self.last.problems.contains(problem))
        {
            tracing::warn!("{problem}");
        }
        for session in status.sessions.iter().filter(|_| heartbeat && status.stopped_at.is_none()) {
            let pct = session.context_pct.map_or("unknown".into(), |pct| format!("{pct:.1}%"));
            let actions = publication
                .actions
                .iter()
                .filter(|action| action.event.session_id.as_ref() == Some(&session.session_id))
                .count();
            tracing::debug!(
                "{} {} {pct} {} {} actions={actions}",
                session.provider,
                session.short_id,
                session.lifecycle,
                session.source
            );
        }
        if self.write_file {
            if self.last.schema_version == 0 {
                files::sweep_temporaries(path);
            }
            self.write_problem = write(status, path).err().map(|error| {
                let message = format!("status file write failed: {}: {error}", path.display());
                Problem::new(
                    ProblemKind::StatusFile,
                    message,
                    "free some space, or set status-file to a place that can be written",
                )
            });
        }
        if let Some(subscriber) = &mut self.subscriber {
            subscriber(&publication);
        }
        let events = publication.actions.iter().map(|action| action.event.clone()).collect();
        if self.brief {
            self.recorder.record_events(status.at, events);
        } else {
            self.recorder.record(&self.last, status, events);
        }
        self.last = publication.status;
    }
}

pub fn read_status(path: &Path) -> std::io::Result<Status> {
    let status: Status = files::read_json(path, 32 * MIB)?;
    if status.schema_version != SCHEMA_VERSION {
        return Err(std::io::Error::other(format!(
            "its schemaVersion is {}, and this release reads {SCHEMA_VERSION}",
            status.schema_version
        )));
    }
    Ok(status)
}

fn write(status: &Status, path: &Path) -> std::io::Result<()> {
    let mut json = serde_json::to_vec(status)?;
    json.push(b'\n');
    files::write_atomic(path, &json, Durability::Cached)
}
