//! The spend report and the digest: what a period has cost, and what happened in it.

use std::sync::Arc;
use std::time::Duration;

use super::Client;
use crate::agents;
use crate::agents::search::first_prompt;
use crate::engine::changes;
use crate::engine::observe::Depth;
use crate::engine::observe::launches;
use crate::engine::spend::collect::Progress;
use crate::engine::spend::report;
use crate::history::{self, History};
use crate::model::error::{ApiError, ApiResult};
use crate::model::ids::SessionId;
use crate::model::observed::Observed;
use crate::model::spend::{Digest, Grouping, Period, SpendReport};
use crate::model::time::Timestamp;
use crate::rules::digest::{self, DigestInputs};

impl Client {
    /// Adds the transcripts' new lines to the history, and then sums the spend for `period`.
    pub fn report(
        &self,
        period: Period,
        by: Grouping,
        progress: &mut dyn FnMut(Progress),
    ) -> ApiResult<SpendReport> {
        let (settings, state_file) = (self.settings(), self.state_file());
        let sources = self.sources();
        let mut report = self.with_history(|history| {
            // All transcripts are read, since agents may delete old ones before the next report.
            let mut warnings = sources.collect(history, Timestamp::default(), progress)?;
            warnings.extend(history.back_up(Duration::ZERO)?.map(|problem| problem.to_string()));
            Ok(SpendReport { warnings, ..report::build(history, period, by, settings)? })
        })?;
        report.warnings.extend(history::damage(state_file).map(|problem| problem.to_string()));
        if by == Grouping::Session {
            // The history holds no names, so only sessions that are still on disk get a label.
            let ids: Vec<&str> = report.rows.iter().map(|row| &*row.key).collect();
            for Observed { session, facts } in self.glance_with(&ids, Depth::GLANCE) {
                if let Some(row) = report.rows.iter_mut().find(|row| row.key == *session.session_id)
                {
                    row.label = session.label();
                    let opening =
                        || first_prompt(agents::of(session.provider)?, &facts.transcript?);
                    row.title = session.title.or_else(opening);
                }
            }
        }
        self.add_hosts_spend(&mut report);
        Ok(report)
    }

    pub fn digest(
        &self,
        since: Timestamp,
        progress: &mut dyn FnMut(Progress),
    ) -> ApiResult<Digest> {
        let spend = self.report(Period::since(since), Grouping::Session, progress)?;
        let mut seen = self.glance_with_old();
        for observed in &mut seen {
            if spend.rows.iter().any(|row| row.key == *observed.session.session_id) {
                observed.session.changes = changes::totals(observed);
            }
        }
        let mut sessions: Vec<_> = seen.into_iter().map(|observed| observed.session).collect();
        if !self.settings().hosts.is_empty() {
            let all = self.look_everywhere(false).sessions.into_iter();
            sessions.extend(all.filter(|session| session.host.is_some()).map(Arc::unwrap_or_clone));
        }
        let mut events = self.events(since).take();
        if self.settings().filter_note().is_some() {
            let is_watched = |id: &SessionId| sessions.iter().any(|known| known.session_id == *id);
            events.retain(|event| event.session_id.as_ref().is_none_or(is_watched));
        }
        let waits = self.with_history(|history| history.waits(since))?;
        let chains = launches::chains(self.state_file());
        Ok(digest::tell(DigestInputs { spend, events, waits, sessions, chains }, Timestamp::now()))
    }

    fn with_history<T>(&self, work: impl FnMut(&mut History) -> anyhow::Result<T>) -> ApiResult<T> {
        History::with(self.state_file(), history::PATIENCE, work).map_err(ApiError::failed)
    }
}
