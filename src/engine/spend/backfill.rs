//! Slowly reads old transcripts into the history in the background, before agents delete them.

use std::path::Path;
use std::time::{Duration, Instant};

use super::collect::Sources;
use crate::history::{self, History};
use crate::model::settings::Settings;
use crate::model::time::Timestamp;
use crate::system::probe::{Probe, Waker};

/// The time between passes. A pass that finds nothing new costs one `stat` for each transcript.
const EVERY: Duration = Duration::from_hours(6);
const RETRY_AFTER: Duration = Duration::from_mins(10);
/// After this much work a pass sleeps nine times as long, so it uses about a tenth of a core.
const STINT: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Backfill {
    /// When the latest pass began or, before any pass, when `run_if_due` was first called.
    since: Option<Instant>,
    /// Whether the latest pass reached its end.
    succeeded: Probe<bool>,
}

impl Backfill {
    pub fn run_if_due(
        &mut self,
        sources: impl FnOnce() -> Sources,
        settings: &Settings,
        state_file: &Path,
        waker: &Waker,
    ) {
        self.succeeded.collect();
        let pause = if !self.succeeded.has_answered() {
            // Delay the first pass, so that the sessions that are running now are read first.
            settings.interval.0 * 2
        } else if self.succeeded.latest {
            EVERY
        } else {
            RETRY_AFTER
        };
        if self.succeeded.is_asking()
            || self.since.get_or_insert_with(Instant::now).elapsed() < pause
        {
            return;
        }
        self.since = Some(Instant::now());
        let (sources, state_file) = (sources(), state_file.to_owned());
        self.succeeded.ask(Some(waker), move || {
            pass(&sources, &state_file).inspect_err(|error| tracing::debug!("{error:#}")).is_ok()
        });
    }
}

/// Reads every transcript's new part. It sleeps only between transactions, so it blocks nobody.
fn pass(sources: &Sources, state_file: &Path) -> anyhow::Result<()> {
    let mut rested_at = Instant::now();
    let mut rest = |_| {
        let worked = rested_at.elapsed();
        if worked >= STINT {
            std::thread::sleep(worked * 9);
            rested_at = Instant::now();
        }
    };
    History::with(state_file, history::PATIENCE, |history| {
        sources.collect(history, Timestamp::default(), &mut rest)?;
        // A failed backup is ignored here: `DailySpend::collect` tries again and reports the problem.
        history.back_up(Duration::ZERO).map(drop)
    })
}
