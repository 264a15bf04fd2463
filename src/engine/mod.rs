//! The engine: observe, decide, act, publish. It is the same in `watch` and in the TUI.

mod handoff;
pub mod notifier;
pub mod observer;
mod pills;
mod publish;
pub mod reach;
mod run;
pub mod store;
mod worker;

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use self::notifier::Notifier;
use self::observer::{Depth, Observer};
use self::pills::Pills;
use self::publish::Publisher;
pub use self::publish::{Publication, Subscriber, document};
pub use self::run::{Input, Mailbox, mailbox};
use self::store::Store;
use crate::model::event::{Event, EventKind, EventLevel};
use crate::model::observed::{Notification, Observed};
use crate::model::status::{MAX_EVENTS, Status};
use crate::model::time::Timestamp;
use crate::rules::{self, Action, Moment};
use crate::settings::reload::{LiveSettings, Reload};
use crate::system::files::MIB;
use crate::system::follow::Budget;
use crate::system::logging;
use crate::system::watcher::FolderWatcher;

/// How much of the transcripts' past one step reads, so that the present is never kept waiting.
const SLICE: u64 = 24 * MIB;

pub struct Options {
    /// One complete look, with no pill and no file events.
    pub once: bool,
    pub write_status: bool,
    pub subscriber: Option<Subscriber>,
}

pub struct Engine {
    settings: LiveSettings,
    once: bool,
    inbox: Receiver<Input>,
    mailbox: Mailbox,
    store: Store,
    observer: Observer,
    watcher: Option<FolderWatcher>,
    notifier: Notifier,
    pills: Pills,
    publisher: Publisher,
    sessions: Vec<Observed>,
    events: VecDeque<Event>,
    /// What has been decided since the last publication.
    unpublished: Vec<Action>,
    started_at: Timestamp,
    last_full_scan: Option<Instant>,
}

impl Engine {
    pub fn new(
        settings: LiveSettings,
        store: Store,
        (mailbox, inbox): (Mailbox, Receiver<Input>),
        options: Options,
    ) -> Self {
        let waker = (!options.once).then(|| mailbox.waker());
        let mut engine = Self {
            observer: Observer::new(
                &settings.origin.host,
                &settings.current.settings,
                waker.clone(),
            ),
            watcher: waker.map(FolderWatcher::new),
            notifier: Notifier::new(&settings.origin.host),
            pills: Pills::new(store.state.pills.clone()),
            publisher: Publisher::new(options.write_status, options.subscriber),
            once: options.once,
            sessions: Vec::new(),
            events: VecDeque::new(),
            unpublished: Vec::new(),
            started_at: Timestamp::now(),
            last_full_scan: None,
            settings,
            inbox,
            mailbox,
            store,
        };
        engine.announce_config_error("config file ignored, running on flags and defaults");
        engine
    }

    /// Returns how soon the next step is due, if no news comes first.
    fn step(&mut self) -> Duration {
        self.reload_settings();
        let interval = self.settings.current.settings.interval.0;
        let heartbeat = self.last_full_scan.is_none_or(|last| last.elapsed() >= interval);
        let unread = self.observe(heartbeat);
        let moment = Moment { settings: &self.settings.current.settings, now: Timestamp::now() };
        let actions = rules::decide(&mut self.sessions, &mut self.store.state, moment);
        self.show_pills(heartbeat);
        // Saved first: after a crash, an alert is better lost than repeated.
        self.store.save();
        for action in actions {
            self.act(action);
        }
        self.publish(heartbeat, None);
        let next_heartbeat =
            interval.saturating_sub(self.last_full_scan.map_or(interval, |last| last.elapsed()));
        match (unread, self.settings.is_settling()) {
            (true, _) => Duration::ZERO,
            (_, true) => crate::settings::reload::SETTLE,
            _ => next_heartbeat.min(run::TICK),
        }
    }

    fn reload_settings(&mut self) {
        match self.settings.refresh() {
            Reload::Unchanged => {}
            Reload::Broken => {
                self.announce_config_error("config file ignored, keeping the settings in force")
            }
            Reload::Applied => {
                let settings = &self.settings.current.settings;
                logging::set_verbose(settings.verbose);
                tracing::info!("settings reloaded ({})", settings.summary());
                self.last_full_scan = None;
            }
        }
    }

    fn announce_config_error(&mut self, consequence: &str) {
        let Some(error) = &self.settings.error else { return };
        let body = format!("{}: {}", error.path, error.message);
        let event = Event::new(
            Timestamp::now(),
            EventKind::Config,
            None,
            &format!("{consequence}: {body}"),
        );
        let notification = Some(Notification {
            title: "config file ignored".into(),
            body: crate::model::text::clean(&body),
            urgent: false,
            place: None,
        });
        self.act(Action { event, notification });
    }

    /// Returns whether any transcript is still unread.
    fn observe(&mut self, thorough: bool) -> bool {
        let first = self.sessions.is_empty() && self.last_full_scan.is_none();
        let budget = if self.once {
            Budget::EVERYTHING
        } else {
            Budget::slice(if first { 0 } else { SLICE })
        };
        if thorough {
            self.last_full_scan = Some(Instant::now());
        }
        self.sessions = self
            .observer
            .look(&self.settings.current.settings, Depth { budget, totals: true, thorough });
        if let Some(watcher) = &mut self.watcher {
            let mut folders = std::mem::take(&mut self.observer.findings.folders);
            folders.extend(
                self.settings
                    .origin
                    .file
                    .as_ref()
                    .filter(|file| file.exists())
                    .and_then(|file| Some(file.parent()?.to_owned())),
            );
            // Our own writes there would wake us for nothing.
            let own = [&self.settings.current.state_file, &self.settings.current.status_file]
                .map(|file| file.parent());
            folders.retain(|folder| !own.contains(&Some(folder)));
            watcher.watch(folders, thorough);
        }
        self.observer.has_unread
    }

    fn show_pills(&mut self, again: bool) {
        let settings = &self.settings.current.settings;
        if !self.once {
            let shown =
                if settings.sidebar && !settings.dry_run { &self.sessions[..] } else { &[] };
            self.store.state.pills = self.pills.show(shown, &self.observer, again);
        }
    }

    fn act(&mut self, mut action: Action) {
        let dry_run = self.settings.current.settings.dry_run;
        action.event.dry_run = dry_run;
        let Event { kind, message, level, .. } = &action.event;
        let simulated =
            if dry_run && action.notification.is_some() { "dry-run notify " } else { "" };
        match level {
            EventLevel::Info => tracing::info!("{simulated}{kind}: {message}"),
            EventLevel::Warn | EventLevel::Critical => {
                tracing::warn!("{simulated}{kind}: {message}")
            }
            EventLevel::Error => tracing::error!("{simulated}{kind}: {message}"),
        }
        if let Some(note) = action.notification.clone().filter(|_| !dry_run) {
            self.notifier.send(note, self.observer.terminals.clone());
        }
        if self.events.len() == MAX_EVENTS {
            self.events.pop_front();
        }
        self.events.push_back(action.event.clone());
        self.unpublished.push(action);
    }

    fn publish(&mut self, heartbeat: bool, stopped_at: Option<Timestamp>) {
        let mut problems = self.observer.findings.problems.clone();
        problems.extend(
            self.store
                .problems()
                .chain(self.notifier.problem())
                .chain(self.watcher.as_ref().and_then(run::watcher_problem)),
        );
        let status = Status {
            daemon_pid: Some(std::process::id()),
            started_at: Some(self.started_at),
            stopped_at,
            events: self.events.iter().cloned().collect(),
            ..document(&self.settings, &self.sessions, problems)
        };
        let publication = Publication {
            status,
            sessions: &self.sessions,
            actions: &std::mem::take(&mut self.unpublished),
        };
        self.publisher.publish(publication, &self.settings.current.status_file, heartbeat);
    }
}
