//! Spend over time: filling the history, summing it, and today's total.

pub mod backfill;
pub mod collect;
pub mod report;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use self::collect::Sources;
use crate::history::{self, History};
use crate::model::ids::SessionId;
use crate::model::observed::Observed;
use crate::model::settings::Settings;
use crate::model::spend::{Grouping, Period};
use crate::model::status::{Problem, ProblemKind};
use crate::model::time::Timestamp;
use crate::model::usage::Spend;
use crate::system::probe::{Probe, Waker};

/// Today's total reads only transcripts this recent. The backfill and `report` read older ones.
const REACH: Duration = Duration::from_hours(48);
/// The time between backups of the history. It is long, as transcripts hold what a backup lacks.
const BACK_UP_EVERY: Duration = Duration::from_hours(1);

type BySession = BTreeMap<SessionId, Spend>;

/// Today's total spend. Each session counts with the higher of its live and stored figures, so the
/// sum follows live sessions at once and never drops when one leaves the list.
#[derive(Default)]
pub struct DailySpend {
    midnight: Timestamp,
    by_session: BySession,
    stored: Probe<StoredSpend>,
    /// The listed sessions' output tokens when the history was last updated.
    output_then: Option<u64>,
    /// The history has been read, so sessions that are no longer listed are in the sum.
    is_whole: bool,
}

#[derive(Clone, Default, PartialEq)]
struct StoredSpend {
    midnight: Timestamp,
    /// `None` if the history could not be read.
    by_session: Option<BySession>,
    /// The sessions that may share replies with another, as a fork does. Only their stored figures
    /// count, because a live figure may include the other session's replies.
    with_relatives: Vec<SessionId>,
    /// Some recent transcript could not be read, so its spend may be missing.
    has_gaps: bool,
    problems: Vec<Problem>,
}

impl DailySpend {
    /// Updates the history, if anything may have been spent since the last update.
    pub fn collect(
        &mut self,
        sessions: &[Observed],
        sources: impl FnOnce() -> Sources,
        settings: &Settings,
        state_file: &Path,
        waker: Option<&Waker>,
    ) {
        let usages = sessions.iter().flat_map(|observed| &observed.session.usage);
        let output = usages.map(|usage| usage.output_tokens).sum();
        let troubled = self.stored.latest.has_gaps || !self.stored.latest.problems.is_empty();
        if self.stored.is_asking()
            || (self.output_then.replace(output) == Some(output) && !troubled)
        {
            return;
        }
        let sources = sources().including(sessions);
        let (settings, state_file) = (settings.clone(), state_file.to_owned());
        self.stored.ask(waker, move || {
            let now = Timestamp::now();
            let (mut with_relatives, mut no_backup, mut has_gaps) = (Vec::new(), None, false);
            let read = History::with(&state_file, history::PATIENCE, |history| {
                has_gaps = !sources.collect(history, now - REACH, &mut |_| ())?.is_empty();
                with_relatives = history.sessions_with_relatives(now - REACH)?;
                no_backup = history.back_up(BACK_UP_EVERY)?;
                stored_since(history, now.day().start, &settings)
            });
            let failure = read.as_ref().err().map(|error| {
                let fix = "free some space, or check the file's permissions";
                Problem::new(ProblemKind::History, format!("{error:#}"), fix)
            });
            let problems =
                failure.into_iter().chain(no_backup).chain(history::damage(&state_file)).collect();
            // A history that cannot be written may still be readable.
            let by_session =
                read.ok().or_else(|| read_only_spend(&state_file, now.day().start, &settings));
            StoredSpend {
                midnight: now.day().start,
                by_session,
                with_relatives,
                has_gaps,
                problems,
            }
        });
    }

    /// Reads today's spend from the history without updating it.
    pub fn as_stored(settings: &Settings, state_file: &Path) -> Self {
        let (mut today, midnight) = (Self::default(), Timestamp::now().day().start);
        let stored = StoredSpend {
            midnight,
            by_session: read_only_spend(state_file, midnight, settings),
            with_relatives: History::read_only(state_file)
                .and_then(|history| history.sessions_with_relatives(midnight).ok())
                .unwrap_or_default(),
            ..StoredSpend::default()
        };
        today.stored.ask(None, move || stored);
        today
    }

    /// Returns today's spend, or `None` until the first attempt to read the history has ended.
    pub fn total(&mut self, sessions: &[Observed], now: Timestamp) -> Option<Spend> {
        self.stored.collect();
        self.is_whole |= self.stored.latest.by_session.is_some();
        let midnight = now.day().start;
        if std::mem::replace(&mut self.midnight, midnight) != midnight {
            self.by_session.clear();
        }
        let StoredSpend { by_session, with_relatives, .. } = &self.stored.latest;
        let stored =
            if self.stored.latest.midnight == midnight { by_session.as_ref() } else { None };
        self.by_session.retain(|id, _| !with_relatives.contains(id));
        let mut live = Vec::new();
        for Observed { session, .. } in sessions {
            let id = &session.session_id;
            // Leave out a new session until the history has said whether it shares replies.
            let is_in_doubt = self.stored.is_asking() && !self.by_session.contains_key(id);
            if !with_relatives.contains(id) && !is_in_doubt {
                live.extend(session.usage.as_ref().map(|usage| (id, &usage.today)));
            }
        }
        for (id, spend) in stored.into_iter().flatten().chain(live) {
            let known = self.by_session.entry(id.clone()).or_default();
            // Stored and live figures are summed in different orders, so rounding may differ.
            if spend.priced_usd > known.priced_usd + 1e-9 {
                known.priced_usd = spend.priced_usd;
            }
            known.guessed_usd = known.guessed_usd.max(spend.guessed_usd);
            known.is_open_ended |= spend.is_open_ended;
        }
        let is_open_ended = !self.is_whole || self.stored.latest.has_gaps;
        let mut total = Spend { is_open_ended, ..Spend::default() };
        self.by_session.values().for_each(|spend| total.add(*spend));
        self.stored.has_answered().then_some(total)
    }

    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        self.stored.latest.problems.iter().cloned()
    }
}

fn read_only_spend(
    state_file: &Path,
    midnight: Timestamp,
    settings: &Settings,
) -> Option<BySession> {
    stored_since(&History::read_only(state_file)?, midnight, settings).ok()
}

fn stored_since(history: &History, midnight: Timestamp, settings: &Settings) -> Result<BySession> {
    let period = Period { since: Some(midnight), until: Some(midnight.day().end) };
    let rows = report::build(history, period, Grouping::Session, settings)?.rows;
    Ok(rows.into_iter().map(|row| (row.key.into(), row.usage.spend())).collect())
}
