//! `status.json`: making the document, writing it and reading it back.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::model::status::{Config, Problem, ProblemKind, SCHEMA_VERSION, Status};
use crate::model::time::Timestamp;
use crate::settings::reload::LiveSettings;
use crate::system::files::{self, Durability, MIB};

/// A status of up to this many bytes needs no pause between writes. Each further such amount adds a
/// second, up to `LONGEST_PAUSE`.
const FREE: usize = 256 * 1024;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The average pause between writes of figures alone. They change several times a second.
const FIGURES_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Urgency {
    AtOnce,
    State,
    Figures,
}

#[derive(Default)]
pub struct StatusFile {
    swept: bool,
    /// When the file was last written, and the pause that its size calls for.
    written: Option<(Instant, Duration)>,
    /// The earliest time for the next write of figures alone.
    figures_allowed_at: Option<Instant>,
    /// When the next write is due. `None` if no published change waits to be written.
    pub due_at: Option<Instant>,
    pub problem: Option<Problem>,
}

impl StatusFile {
    pub fn changed(&mut self, urgency: Urgency) {
        let now = Instant::now();
        let earliest = self.written.map_or(now, |(at, pause)| now.max(at + pause));
        let due = match urgency {
            Urgency::AtOnce => now,
            Urgency::State => earliest,
            Urgency::Figures => self.due_at.unwrap_or_else(|| self.schedule_figures(earliest)),
        };
        self.due_at = Some(self.due_at.map_or(due, |earlier| earlier.min(due)));
    }

    /// Returns when changed figures are to be written. A quiet spell saves up one extra write, so
    /// that a figure which moves with the clock does not hold back the reply that follows it.
    fn schedule_figures(&mut self, earliest: Instant) -> Instant {
        let allowed_at = self.figures_allowed_at.unwrap_or(earliest).min(earliest + FIGURES_PAUSE);
        let due = earliest.max(allowed_at);
        self.figures_allowed_at = Some(due.max(allowed_at + FIGURES_PAUSE));
        due
    }

    pub fn catch_up(&mut self, status: &Status, path: &Path) {
        if self.due_at.take_if(|due| *due <= Instant::now()).is_none() {
            return;
        }
        if !std::mem::replace(&mut self.swept, true) {
            files::sweep_temporaries(path);
        }
        let written = serde_json::to_vec(status).map_err(io::Error::from).and_then(|mut json| {
            json.push(b'\n');
            let pause =
                Duration::from_secs_f64(json.len().saturating_sub(FREE) as f64 / FREE as f64);
            self.written = Some((Instant::now(), pause.min(LONGEST_PAUSE)));
            files::write_atomic(path, &json, Durability::Cached)
        });
        self.problem = written.err().map(|error| {
            let message = format!("status file write failed: {}: {error}", path.display());
            let fix = "free some space, or set status-file to a place that can be written";
            Problem::new(ProblemKind::StatusFile, message, fix)
        });
    }

    pub fn is_missing(&self, path: &Path) -> bool {
        self.problem.is_none() && !path.exists()
    }
}

/// Returns a status with only its version, time, settings and problems. The caller adds the rest.
pub fn document(settings: &LiveSettings, problems: BTreeSet<Problem>) -> Status {
    Status {
        schema_version: SCHEMA_VERSION,
        at: Timestamp::now(),
        interval_ms: settings.current.settings.interval.0.as_millis() as u64,
        config: Config { settings: settings.current.settings.without_secrets() },
        config_sources: settings.current.sources.clone(),
        config_file: settings.file(),
        config_error: settings.error.clone(),
        problems: problems.into_iter().collect(),
        ..Status::default()
    }
}

pub fn read(path: &Path) -> io::Result<Status> {
    let mut status: Status = files::read_json(path, 32 * MIB)?;
    if status.schema_version != SCHEMA_VERSION {
        return Err(io::Error::other(format!(
            "its schemaVersion is {}, and this release reads {SCHEMA_VERSION}",
            status.schema_version
        )));
    }
    status.fill_missing_verdicts();
    Ok(status)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_written_once_a_second_with_one_write_to_spare() {
        let (mut file, start) = (StatusFile::default(), Instant::now());
        file.schedule_figures(start);
        let later = start + Duration::from_secs(10);
        let waits = [0; 4].map(|_| (file.schedule_figures(later) - later).as_secs());
        assert_eq!(waits, [0, 0, 1, 1]);
    }
}
