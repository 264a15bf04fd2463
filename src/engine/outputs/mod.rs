//! Where decisions go: the log, notifications, hooks, pushes, pills, the status file and the trace.

pub mod awake;
mod calm;
pub mod journal;
pub mod listeners;
pub mod notifier;
mod pills;
mod push;
mod report;
pub mod status_file;
pub mod trace;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::awake::Awake;
use self::journal::Journal;
use self::listeners::Listeners;
use self::notifier::Notifier;
use self::pills::Pills;
use self::report::EventReport;
use self::status_file::{StatusFile, Urgency};
use self::trace::Recorder;
use super::{Listener, Options, Snapshot};
use crate::model::change::Change;
use crate::model::event::{Event, EventLevel};
use crate::model::observed::Observed;
use crate::model::session::Session;
use crate::model::settings::Settings;
use crate::model::state::SavedState;
use crate::model::status::{MAX_EVENTS, ProblemKind, Status};
use crate::model::time::Timestamp;
use crate::rules::Effect;
use crate::settings::reload::LiveSettings;
use crate::system::logging;
use crate::system::probe::Waker;
use crate::system::state_dir::StateDir;
use crate::terminals::Terminals;

pub struct Outputs {
    pub(super) listeners: Listeners,
    pub(super) pills: Pills,
    pub(super) journal: Journal,
    pub(super) awake: Awake,
    notifier: Notifier,
    status_file: Option<StatusFile>,
    recorder: Recorder,
    /// Whether this is a brief run, such as `watch --once`, whose trace holds only its events.
    brief: bool,
    listener: Option<Listener>,
    events: VecDeque<Event>,
    /// The effects since the last publication.
    unpublished: Vec<Effect>,
    last: Arc<Status>,
    active_at: Instant,
}

impl Outputs {
    pub fn new(
        settings: &LiveSettings,
        state: &SavedState,
        waker: Waker,
        options: Options,
    ) -> Self {
        let host = &settings.origin.host;
        Self {
            listeners: Listeners::new(host, waker),
            pills: Pills::new(state.pills.clone()),
            journal: Journal::new(&settings.current.state_file),
            awake: Awake::new(host),
            notifier: Notifier::new(host),
            status_file: options.write_status.then(StatusFile::default),
            recorder: Recorder::new(StateDir::of(&settings.current.state_file).traces()),
            brief: options.mode.is_brief(),
            listener: options.listener,
            events: VecDeque::new(),
            unpublished: Vec::new(),
            last: Arc::default(),
            active_at: Instant::now(),
        }
    }

    pub fn act(
        &mut self,
        mut effect: Effect,
        session: Option<&Session>,
        settings: &Settings,
        terminals: &Terminals,
    ) {
        effect.event.dry_run = settings.dry_run;
        self.journal.note(&effect);
        let hooked = self.listeners.tell(&effect, session, settings);
        let Event { kind, level, .. } = &effect.event;
        let message = effect.event.message();
        if effect.entered.is_some() {
            return tracing::debug!("{message}");
        }
        let simulated =
            if settings.dry_run && effect.notification.is_some() { logging::DRY_RUN } else { "" };
        let line = format!("{simulated}{kind}: {message}");
        match level {
            EventLevel::Info | EventLevel::Unknown => tracing::info!("{line}"),
            EventLevel::Warn | EventLevel::Critical => tracing::warn!("{line}"),
            EventLevel::Error => tracing::error!("{line}"),
        }
        if settings.excerpts && effect.excerpt.is_some() {
            effect.event = effect.event_with_excerpt();
            if let Some(note) = &mut effect.notification {
                note.body = effect.event.message();
            }
        }
        if !settings.dry_run
            && let Some(note) = &effect.notification
        {
            self.notifier.send(note.clone(), terminals.clone(), hooked);
        }
        if self.events.len() == MAX_EVENTS {
            self.events.pop_front();
        }
        self.events.push_back(effect.event.clone());
        self.unpublished.push(effect);
    }

    /// Publishes if something has changed, and at every heartbeat. Returns what it published.
    pub fn publish(
        &mut self,
        mut status: Status,
        sessions: &[Observed],
        path: &Path,
        heartbeat: bool,
    ) -> Option<Arc<Snapshot>> {
        status.events = self.events.iter().cloned().collect();
        status.problems.extend(self.notifier.problem());
        status.problems.extend(self.status_file.as_ref().and_then(|file| file.problem.clone()));
        status.problems.extend(self.recorder.problem.clone());
        let now = std::mem::replace(&mut status.at, self.last.at);
        // After a sleep or a clock jump, publish again, or readers would take the status for stale.
        let overdue = now < self.last.at
            || now.since(self.last.at).as_millis() > u128::from(status.interval_ms) + 2_000;
        let deleted = self.status_file.as_ref().is_some_and(|file| file.is_missing(path));
        let forced = heartbeat || overdue || deleted;
        if status == *self.last && !forced {
            if let Some(file) = &mut self.status_file {
                file.catch_up(&self.last, path);
            }
            return None;
        }
        status.at = now;
        let effects = std::mem::take(&mut self.unpublished);
        let change = Change::between(&self.last, &status);
        if !effects.is_empty() || calm::agents_have_acted(&self.last, &change) {
            self.active_at = Instant::now();
        }
        self.log(&status, &effects, heartbeat);
        let events: Vec<Event> = effects.iter().map(|effect| effect.event.clone()).collect();
        if self.brief {
            self.recorder.record_events(now, &events);
        } else {
            self.recorder.record(&self.last, &status, &change, events);
        }
        if let Some(file) = &mut self.status_file {
            file.changed(if forced || !effects.is_empty() || status.pending != self.last.pending {
                Urgency::AtOnce
            } else if calm::only_figures_moved(&self.last, &change) {
                Urgency::Figures
            } else {
                Urgency::State
            });
            file.catch_up(&status, path);
        }
        self.last = Arc::new(status);
        let facts_of = |row: &Observed| (row.session.session_id.clone(), row.facts.clone());
        let facts = sessions.iter().map(facts_of).collect();
        let snapshot = Snapshot { status: Arc::clone(&self.last), facts };
        if let Some(listener) = &mut self.listener {
            listener(&snapshot, &effects);
        }
        Some(Arc::new(snapshot))
    }

    /// Returns when the status file must next be written, even if nothing changes.
    pub fn due_at(&self) -> Option<Instant> {
        self.status_file.as_ref()?.due_at
    }

    pub fn published(&self) -> &Status {
        &self.last
    }

    pub fn has_pending(&self) -> bool {
        !self.last.pending.is_empty()
    }

    pub fn is_calm(&self, length: Duration) -> bool {
        self.active_at.elapsed() >= length
            && !self.has_pending()
            && self.last.problems.iter().all(|problem| problem.kind != ProblemKind::FileEvents)
    }

    pub fn prune(&self, settings: &Settings) {
        self.recorder.prune(settings.keep_traces.0, Timestamp::now());
    }

    pub fn finish(&self, deadline: Instant) {
        self.notifier.finish(deadline);
        self.listeners.finish(deadline);
    }

    fn log(&self, status: &Status, effects: &[Effect], heartbeat: bool) {
        for problem in &status.problems {
            if !self.last.problems.contains(problem) {
                tracing::warn!("{problem}");
            }
        }
        if !heartbeat || status.stopped_at.is_some() {
            return;
        }
        for session in &status.sessions {
            let Session { provider, short_id, lifecycle, source, .. } = &**session;
            let pct = session.context_pct.map_or("unknown".into(), |pct| format!("{pct:.1}%"));
            let id = Some(&session.session_id);
            let actions =
                effects.iter().filter(|effect| effect.event.session_id.as_ref() == id).count();
            tracing::debug!("{provider} {short_id} {pct} {lifecycle} {source} actions={actions}");
        }
    }
}
