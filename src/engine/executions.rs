//! Following the executions that other processes record, and passing one on to a successor.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::history::{self, History, Listed};
use crate::model::error::ApiError;
use crate::model::execution::Execution;
use crate::model::execution::step::{Recorded, Step};
use crate::model::ids::SessionId;
use crate::model::observed::Observed;
use crate::model::settings::Settings;
use crate::model::time::Timestamp;
use crate::rules::execution::{self, review};
use crate::system::files::Stamp;

const LISTED_FOR: Duration = Duration::from_hours(24);
const MOST: usize = 100;

#[derive(Default)]
pub struct Executions {
    /// Of the history, once it has been read and is too old for a later write to share its time.
    read_at: Option<Stamp>,
    stored: Vec<(Listed, Execution)>,
}

impl Executions {
    /// Only one that has had a step is read again. If the history cannot be read, the last reading stands.
    pub fn follow(
        &mut self,
        state_file: &Path,
        sessions: &mut [Observed],
        settings: &Settings,
    ) -> Vec<Execution> {
        let (stamp, now) = (Stamp::of(&history::path(state_file)).ok(), Timestamp::now());
        if stamp.is_some()
            && stamp != self.read_at
            && History::read_only(state_file)
                .is_some_and(|history| self.read(&history, sessions, now).is_ok())
        {
            self.read_at = stamp.filter(|stamp| now.since(stamp.modified) > Duration::from_secs(1));
        }
        let is_hidden =
            |listed: &Listed| settings.filter_note().is_some() && !has_owner(listed, sessions);
        let current = self
            .stored
            .iter()
            .filter(|(listed, _)| is_current(listed, sessions, now) && !is_hidden(listed));
        let mut runs: Vec<Execution> = current.map(|(_, run)| run.clone()).collect();
        review::join(&mut runs, sessions, settings, now);
        runs
    }

    fn read(&mut self, history: &History, sessions: &[Observed], now: Timestamp) -> Result<()> {
        let mut listed = history.executions()?;
        listed.retain(|own| own.is_open || is_current(own, sessions, now));
        listed.sort_by_key(|own| {
            std::cmp::Reverse((is_current(own, sessions, now), own.is_open, own.updated_at))
        });
        listed.truncate(MOST);
        listed.sort_by_key(|own| own.run);
        let with_state = |own: Listed| {
            let known =
                self.stored.iter().find(|(other, _)| *other == own).map(|(_, run)| Ok(run.clone()));
            known.unwrap_or_else(|| history.execution(own.run)).map(|run| (own, run))
        };
        self.stored = listed.into_iter().map(with_state).collect::<Result<_>>()?;
        Ok(())
    }
}

fn has_owner(listed: &Listed, sessions: &[Observed]) -> bool {
    sessions.iter().any(|own| *own.session.session_id == listed.scope)
}

fn is_current(listed: &Listed, sessions: &[Observed], now: Timestamp) -> bool {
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

/// Gives the old session's open executions to its successor.
pub fn pass_on(state_file: &Path, old: &Observed, heir: &SessionId) -> Result<()> {
    if !history::path(state_file).exists() {
        return Ok(());
    }
    let pass = |history: &History| {
        for listed in history
            .executions()?
            .iter()
            .filter(|own| own.is_open && own.scope == *old.session.session_id)
        {
            let run = history.execution(listed.run)?;
            let step =
                Recorded::new(Timestamp::now(), false, Step::Inherit { session: heir.clone() });
            let step = review::with_readings(step, std::slice::from_ref(old), &run.agents());
            record(history, heir, run, &step)?;
        }
        Ok(())
    };
    History::with(state_file, history::PATIENCE, |history| history.exclusively(pass)).map_err(
        |error| {
            anyhow!("its successor has started, but could not take over its executions: {error:#}")
        },
    )
}
