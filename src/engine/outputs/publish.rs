//! Writing `status.json` when something has changed, and at every heartbeat.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use serde_json::value::{RawValue, to_raw_value};

use super::trace::{Change, Recorder};
use crate::model::observed::Observed;
use crate::model::session::Session;
use crate::model::status::{Config, Problem, ProblemKind, SCHEMA_VERSION, Status};
use crate::model::time::Timestamp;
use crate::rules::Effect;
use crate::settings::reload::LiveSettings;
use crate::system::files::{self, Durability, MIB};

pub struct Publication<'a> {
    /// Without its sessions, of which only those that have changed are ever copied.
    pub status: Status,
    pub sessions: &'a [Observed],
    /// What was decided since the last publication.
    pub effects: &'a [Effect],
}

pub type Subscriber = Box<dyn FnMut(&Publication<'_>) + Send>;

pub struct Publisher {
    write_file: bool,
    subscriber: Option<Subscriber>,
    /// Without its sessions.
    last: Status,
    rows: Vec<Row>,
    write_problem: Option<Problem>,
    pub recorder: Recorder,
    /// A brief run records only its events.
    brief: bool,
}

/// A session as it was last published.
struct Row {
    session: Session,
    json: Box<RawValue>,
}

impl Publication<'_> {
    pub fn whole(&self) -> Status {
        let sessions = self.sessions.iter().map(|observed| observed.session.clone());
        self.status.clone().with_sessions(sessions.collect())
    }
}

/// The status document as one scan gives it, without its sessions or what only an engine knows.
pub fn document(settings: &LiveSettings, problems: BTreeSet<Problem>) -> Status {
    Status {
        schema_version: SCHEMA_VERSION,
        at: Timestamp::now(),
        interval_ms: settings.current.settings.interval.0.as_millis() as u64,
        config: Config { settings: settings.current.settings.clone() },
        config_sources: settings.current.sources.clone(),
        config_file: settings.file(),
        config_error: settings.error.clone(),
        problems: problems.into_iter().collect(),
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
            rows: Vec::new(),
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
        let sessions = || publication.sessions.iter().map(|observed| &observed.session);
        // After a sleep or a step of the clock, readers would take the last document for stale.
        let overdue = status.at < self.last.at
            || status.at.since(self.last.at).as_millis() > u128::from(status.interval_ms) + 2_000;
        let written_at = std::mem::replace(&mut self.last.at, status.at);
        if !(heartbeat
            || overdue
            || *status != self.last
            || !sessions().eq(self.rows.iter().map(|row| &row.session))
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
        for session in sessions().filter(|_| heartbeat && status.stopped_at.is_none()) {
            let pct = session.context_pct.map_or("unknown".into(), |pct| format!("{pct:.1}%"));
            let effects = publication
                .effects
                .iter()
                .filter(|effect| effect.event.session_id.as_ref() == Some(&session.session_id))
                .count();
            tracing::debug!(
                "{} {} {pct} {} {} actions={effects}",
                session.provider,
                session.short_id,
                session.lifecycle,
                session.source
            );
        }
        let (changed, gone) = self.renew_rows(publication.sessions);
        if self.write_file {
            if self.last.schema_version == 0 {
                files::sweep_temporaries(path);
            }
            self.write_problem = self.write(status, path).err().map(|error| {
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
        let events = publication.effects.iter().map(|effect| effect.event.clone()).collect();
        if self.brief {
            self.recorder.record_events(status.at, events);
        } else {
            let rows = self.rows.iter().map(|row| &row.session);
            let changed =
                changed.iter().map(|(at, before)| (before.as_ref(), &self.rows[*at].session));
            self.recorder.record(
                Change { last: &self.last, status, changed: changed.collect(), gone, events },
                rows,
            );
        }
        self.last = publication.status;
    }

    /// Returns the place of each row that is new or has changed, with what it was, and the ids that have gone.
    fn renew_rows(
        &mut self,
        sessions: &[Observed],
    ) -> (Vec<(usize, Option<Session>)>, Vec<String>) {
        let mut last: HashMap<String, Row> =
            self.rows.drain(..).map(|row| (row.session.session_id.clone(), row)).collect();
        let mut changed = Vec::new();
        for Observed { session, .. } in sessions {
            let row = match last.remove(&session.session_id) {
                Some(row) if row.session == *session => row,
                before => {
                    changed.push((self.rows.len(), before.map(|row| row.session)));
                    Row {
                        session: session.clone(),
                        json: to_raw_value(session).unwrap_or_default(),
                    }
                }
            };
            self.rows.push(row);
        }
        (changed, last.into_keys().collect())
    }

    fn write(&self, status: &Status, path: &Path) -> std::io::Result<()> {
        let rows: Vec<&RawValue> = self.rows.iter().map(|row| &*row.json).collect();
        let mut json =
            Vec::with_capacity(rows.iter().map(|row| row.get().len()).sum::<usize>() + 16 * 1024);
        serde_json::to_writer(&mut json, &status.clone().with_sessions(rows))?;
        json.push(b'\n');
        files::write_atomic(path, &json, Durability::Cached)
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
