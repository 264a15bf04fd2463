//! Following the executions that other processes record, and passing one on to a successor.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::state_file;
use crate::history::{self, ExecutionRow, History};
use crate::model::error::ApiError;
use crate::model::execution::Execution;
use crate::model::execution::step::{Recorded, Step};
use crate::model::ids::{SessionId, Target};
use crate::model::observed::Observed;
use crate::model::settings::Settings;
use crate::model::state::Readings;
use crate::model::time::Timestamp;
use crate::rules::execution::{self, readings, review};
use crate::system::files::Stamp;

const LISTED_FOR: Duration = Duration::from_hours(24);
const MOST_LISTED: usize = 100;

#[derive(Default)]
pub struct Executions {
    /// The history file's stamp at the last read. `None` if it was so recent that a later write
    /// could leave the same stamp.
    read_at: Option<Stamp>,
    stored: Vec<(ExecutionRow, Execution)>,
}

impl Executions {
    /// Returns the current executions, and sets each session's stage from them. Only changed
    /// executions are read again. If the history cannot be read, those read earlier are used.
    /// `totals` holds the agents' spend from one call to the next.
    pub fn follow(
        &mut self,
        state_file: &Path,
        sessions: &mut [Observed],
        settings: &Settings,
        totals: &mut Readings,
        scanned_at: Option<Timestamp>,
    ) -> Vec<Execution> {
        let (stamp, now) = (Stamp::of(&history::path(state_file)).ok(), Timestamp::now());
        if stamp.is_some()
            && stamp != self.read_at
            && History::read_only(state_file)
                .is_some_and(|history| self.read(&history, sessions, now).is_ok())
        {
            // Another write in the same second could leave the same stamp.
            self.read_at = stamp.filter(|stamp| now.since(stamp.modified) > Duration::from_secs(1));
        }
        let is_filtered = settings.filter_note().is_some();
        let mut runs = Vec::new();
        for (listed, run) in &self.stored {
            let has_agent = run.meters.iter().any(|it| review::node(sessions, &it.agent).is_some());
            let is_shown = !is_filtered || has_owner(listed, sessions);
            if has_agent || (is_shown && is_current(listed, sessions, now)) {
                runs.push(run.clone());
            }
        }
        let open = || self.stored.iter().map(|(_, run)| run).filter(|run| run.is_open());
        // A step from after the scan may have read more than the scan did.
        for run in open().filter(|run| Some(run.updated_at) < scanned_at) {
            readings::catch_up(totals, sessions, run);
        }
        review::join(&mut runs, sessions, totals, settings, now);
        // With nothing stored, the history may only have been unreadable so far.
        if !self.stored.is_empty() {
            let agents: Vec<Target> = open().flat_map(Execution::agents).collect();
            // A command may be starting a listed agent's next execution from its present total.
            totals.retain(|(agent, _)| {
                agents.contains(agent) || review::node(sessions, agent).is_some()
            });
        }
        runs
    }

    fn read(&mut self, history: &History, sessions: &[Observed], now: Timestamp) -> Result<()> {
        let mut listed = history.executions()?;
        listed.retain(|row| row.is_open || is_current(row, sessions, now));
        listed.sort_by_key(|row| {
            std::cmp::Reverse((is_current(row, sessions, now), row.is_open, row.updated_at))
        });
        listed.truncate(MOST_LISTED);
        listed.sort_by_key(|row| row.run);
        let with_state =
            |row: ExecutionRow| match self.stored.iter().find(|(known, _)| *known == row) {
                Some((_, run)) => Ok((row, run.clone())),
                None => history.execution(row.run).map(|run| (row, run)),
            };
        self.stored = listed.into_iter().map(with_state).collect::<Result<_>>()?;
        Ok(())
    }
}

fn has_owner(listed: &ExecutionRow, sessions: &[Observed]) -> bool {
    sessions.iter().any(|observed| *observed.session.session_id == listed.scope)
}

fn is_current(listed: &ExecutionRow, sessions: &[Observed], now: Timestamp) -> bool {
    now.since(listed.updated_at) < LISTED_FOR || (listed.is_open && has_owner(listed, sessions))
}

/// Applies a step to an execution and saves both.
pub fn record(
    history: &History,
    scope: &str,
    mut run: Execution,
    step: &Recorded,
) -> Result<Execution> {
    execution::apply(&mut run, step).map_err(ApiError::refused)?;
    execution::trim(&mut run);
    run.run = history.save_step(run.session_id.as_deref().unwrap_or(scope), &run, step)?;
    Ok(run)
}

/// Gives a successor the old session's part in each open execution, as its owner or as a worker.
pub fn pass_on(state_file: &Path, old: &Observed, heir: &SessionId) -> Result<()> {
    if !history::path(state_file).exists() {
        return Ok(());
    }
    let mut totals = state_file::read(state_file).ok().flatten().unwrap_or_default().readings;
    let from = &old.session.session_id;
    let mut pass = |history: &History| {
        for listed in history.executions()?.into_iter().filter(|row| row.is_open) {
            let run = history.execution(listed.run)?;
            // An attempt keeps the meter of a session that has passed it on, so that is no sign.
            let working = run.open_attempts().flat_map(|attempt| attempt.agents.clone());
            if working.chain(run.owner()).all(|agent| agent.session_id != *from) {
                continue;
            }
            readings::catch_up(&mut totals, std::slice::from_ref(old), &run);
            let step = Step::Inherit { session: heir.clone(), from: Some(from.clone()) };
            let step = Recorded::new(Timestamp::now(), false, step);
            let step =
                readings::add_to(step, &mut totals, std::slice::from_ref(old), &run.agents());
            record(history, &listed.scope, run, &step)?;
        }
        Ok(())
    };
    let passed =
        History::with(state_file, history::PATIENCE, |history| history.exclusively(&mut pass));
    passed.map_err(|error| {
        anyhow!("its successor has started, but could not take over its executions: {error:#}")
    })
}
