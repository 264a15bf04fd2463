//! The engine: observe, decide, act, publish. It is the same in `watch` and in the TUI.

pub mod client;
pub mod control;
mod deliver;
pub mod naming;
pub mod observe;
pub mod outputs;
pub mod presence;
pub mod reach;
mod requests;
mod run;
pub mod state_file;
mod worker;

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use self::control::Server;
use self::observe::policy_inputs::PolicyReader;
use self::outputs::hooks::Hooks;
use self::outputs::notifier::Notifier;
use self::outputs::pills::Pills;
use self::outputs::publish::Publisher;
pub use self::outputs::publish::{Publication, Subscriber, document, read_status};
use self::outputs::trace::Recorder;
pub use self::run::{EngineHandle, Input, handle};
use self::state_file::StateFile;
use crate::engine::deliver::Dispatch;
use crate::engine::observe::{Depth, Observer};
use crate::model::event::{Event, EventKind, EventLevel};
use crate::model::observed::{Notification, Observed};
use crate::model::status::{MAX_EVENTS, Pending, PolicyStatus, Problem, ProblemKind, Status};
use crate::model::time::Timestamp;
use crate::rules::delivery::outbox::{self, Due};
use crate::rules::delivery::receipt;
use crate::rules::{self, Effect, Presence, RuleContext};
use crate::settings::reload::{LiveSettings, Reload};
use crate::system::files::MIB;
use crate::system::follow::Budget;
use crate::system::logging;
use crate::system::watcher::FolderWatcher;

/// How much of the transcripts' past one step reads, so that the present is never kept waiting.
const SLICE: u64 = 24 * MIB;

#[derive(Clone, PartialEq)]
pub enum Mode {
    Watch,
    /// One complete look, and whatever that sets going.
    Once,
    /// One request, with no alerts. Holds the id of the pending message that the request is about.
    SingleRequest(Option<String>),
}

impl Mode {
    /// A brief run has no pill, no socket and no file events.
    fn is_brief(&self) -> bool {
        *self != Self::Watch
    }

    fn follow(&mut self, id: &str) {
        if let Self::SingleRequest(followed) = self {
            *followed = Some(id.to_owned());
        }
    }
}

pub struct Options {
    pub mode: Mode,
    pub write_status: bool,
    pub subscriber: Option<Subscriber>,
}

pub struct Engine {
    settings: LiveSettings,
    mode: Mode,
    stopping: bool,
    /// Or what is wrong with it, if it was wanted.
    server: Result<Server, Option<Problem>>,
    dispatch: Dispatch,
    due: Vec<Due>,
    presence: Presence,
    inbox: Receiver<Input>,
    handle: EngineHandle,
    state_file: StateFile,
    observer: Observer,
    watcher: Option<FolderWatcher>,
    notifier: Notifier,
    hooks: Hooks,
    policy_reader: PolicyReader,
    policies: Vec<PolicyStatus>,
    pills: Pills,
    publisher: Publisher,
    sessions: Vec<Observed>,
    events: VecDeque<Event>,
    /// What has been decided since the last publication.
    unpublished: Vec<Effect>,
    started_at: Timestamp,
    last_full_scan: Option<Instant>,
}

impl Engine {
    pub fn new(
        settings: LiveSettings,
        mut store: StateFile,
        (handle, inbox): (EngineHandle, Receiver<Input>),
        options: Options,
    ) -> Self {
        receipt::commit_all(&mut store.state);
        let waker = (!options.mode.is_brief()).then(|| handle.waker());
        let mut engine = Self {
            observer: Observer::new(
                &settings.origin.host,
                &settings.current.settings,
                waker.clone(),
            ),
            watcher: waker.map(FolderWatcher::new),
            notifier: Notifier::new(&settings.origin.host),
            pills: Pills::new(store.state.pills.clone()),
            publisher: Publisher::new(
                options.write_status,
                options.subscriber,
                Recorder::new(outputs::trace::folder(&settings.current.state_file)),
                options.mode.is_brief(),
            ),
            hooks: Hooks::new(&settings.origin.host, handle.waker()),
            policy_reader: PolicyReader::default(),
            policies: Vec::new(),
            mode: options.mode,
            stopping: false,
            server: Err(None),
            dispatch: Dispatch::new(),
            due: Vec::new(),
            presence: Presence::default(),
            sessions: Vec::new(),
            events: VecDeque::new(),
            unpublished: Vec::new(),
            started_at: Timestamp::now(),
            last_full_scan: None,
            settings,
            inbox,
            handle,
            state_file: store,
        };
        if !matches!(engine.mode, Mode::SingleRequest(_)) {
            engine.announce_config_error("config file ignored, running on flags and defaults");
        }
        engine
    }

    /// Returns how soon the next step is due, if no news comes first.
    fn step(&mut self, inputs: Vec<Input>) -> Duration {
        self.reload_settings();
        let interval = self.settings.current.settings.interval.0;
        let heartbeat = self.last_full_scan.is_none_or(|last| last.elapsed() >= interval);
        let unread = self.observe(heartbeat);
        self.decide(heartbeat);
        if !inputs.is_empty() {
            for input in inputs {
                match input {
                    Input::Request(request, responder) => self.serve(request, responder),
                    Input::Report(session_id, report) => self.hear(&session_id, report),
                    Input::Wake | Input::Stop => {}
                }
            }
            self.decide(false);
        }
        self.start_due();
        self.answer_listeners();
        self.publish(heartbeat, None);
        if heartbeat && !matches!(self.mode, Mode::SingleRequest(_)) {
            self.publisher
                .recorder
                .prune(self.settings.current.settings.keep_traces.0, Timestamp::now());
        }
        match (unread, self.settings.is_settling()) {
            (true, _) => Duration::ZERO,
            (_, true) => crate::settings::reload::SETTLE,
            _ if self
                .sessions
                .iter()
                .any(|observed| self.observer.is_locating(&observed.facts)) =>
            {
                Duration::from_millis(40)
            }
            _ => {
                interval.saturating_sub(self.last_full_scan.map_or(interval, |last| last.elapsed()))
            }
        }
    }

    fn decide(&mut self, heartbeat: bool) {
        let settings = &self.settings.current.settings;
        self.presence = presence::read(&self.settings.current.state_file);
        let context = RuleContext {
            settings,
            now: Timestamp::now(),
            started_at: self.started_at,
            presence: self.presence,
        };
        let decision = match &self.mode {
            Mode::SingleRequest(id) => rules::decide_one(
                id.as_deref(),
                &self.sessions,
                &mut self.state_file.state,
                context,
            ),
            Mode::Watch | Mode::Once => {
                let (sessions, state) = (&self.sessions, &self.state_file.state);
                self.policy_reader.refresh(&settings.policies, |policy| {
                    rules::policy::needs_fresh_inputs(policy, sessions, state)
                });
                rules::decide(
                    &mut self.sessions,
                    &self.policy_reader.policy_inputs,
                    &mut self.state_file.state,
                    context,
                )
            }
        };
        (self.due, self.policies) = (decision.due, decision.policies);
        self.show_pills(heartbeat);
        // Saved first: after a crash, an alert is better lost than repeated.
        self.state_file.save();
        for effect in decision.effects.into_iter().chain(self.hooks.take_failures()) {
            self.act(effect);
        }
    }

    fn context(&self) -> RuleContext<'_> {
        RuleContext {
            settings: &self.settings.current.settings,
            now: Timestamp::now(),
            started_at: self.started_at,
            presence: self.presence,
        }
    }

    fn pending(&self) -> Vec<Pending> {
        let with_outbox = self.sessions.iter().filter_map(|observed| {
            Some((
                observed,
                &self.state_file.state.sessions.get(&observed.session.session_id)?.outbox,
            ))
        });
        with_outbox
            .flat_map(|(observed, outbox)| {
                outbox::pending(observed, outbox, &self.settings.current.settings)
            })
            .collect()
    }

    fn reload_settings(&mut self) {
        match self.settings.refresh() {
            Reload::Unchanged => {}
            Reload::Broken => {
                self.announce_config_error("config file ignored, keeping the settings in force");
            }
            Reload::Applied(changed) => {
                let settings = &self.settings.current.settings;
                logging::set_verbose(settings.verbose);
                let changed =
                    if changed.is_empty() { "nothing".into() } else { changed.join(", ") };
                tracing::info!("settings reloaded ({}); changed: {changed}", settings.summary());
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
        self.act(Effect { notification, ..Effect::of(event) });
    }

    /// Returns whether any transcript is still unread.
    fn observe(&mut self, thorough: bool) -> bool {
        let first = self.sessions.is_empty() && self.last_full_scan.is_none();
        let budget = if self.mode.is_brief() {
            Budget::EVERYTHING
        } else {
            Budget::slice(if first { 0 } else { SLICE })
        };
        if thorough {
            self.last_full_scan = Some(Instant::now());
        }
        self.sessions = self
            .observer
            .scan(&self.settings.current.settings, Depth { budget, totals: true, thorough });
        if let Some(watcher) = &mut self.watcher {
            let mut folders = std::mem::take(&mut self.observer.report.folders);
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
        if !self.mode.is_brief() {
            let shown =
                if settings.sidebar && !settings.dry_run { &self.sessions[..] } else { &[] };
            self.state_file.state.pills = self.pills.show(shown, &self.observer, again);
        }
    }

    fn act(&mut self, mut effect: Effect) {
        let dry_run = self.settings.current.settings.dry_run;
        effect.event.dry_run = dry_run;
        let session = effect.event.session_id.as_ref().and_then(|id| self.session(id));
        let hooked = self.hooks.fire(
            &effect,
            session.map(|observed| &observed.session),
            &self.settings.current.settings,
        );
        if effect.entered.is_some() {
            return tracing::debug!("{}", effect.event.message);
        }
        let Event { kind, message, level, .. } = &effect.event;
        let simulated =
            if dry_run && effect.notification.is_some() { "dry-run notify " } else { "" };
        match level {
            EventLevel::Info | EventLevel::Unknown => {
                tracing::info!("{simulated}{kind}: {message}")
            }
            EventLevel::Warn | EventLevel::Critical => {
                tracing::warn!("{simulated}{kind}: {message}");
            }
            EventLevel::Error => tracing::error!("{simulated}{kind}: {message}"),
        }
        if let Some(note) = effect.notification.clone().filter(|_| !dry_run) {
            self.notifier.send(note, self.observer.terminals.clone(), hooked);
        }
        if self.events.len() == MAX_EVENTS {
            self.events.pop_front();
        }
        self.events.push_back(effect.event.clone());
        self.unpublished.push(effect);
    }

    fn publish(&mut self, heartbeat: bool, stopped_at: Option<Timestamp>) {
        let mut problems = self.observer.report.problems.clone();
        problems.extend(
            self.state_file
                .problems()
                .chain(self.notifier.problem())
                .chain(self.watcher.as_ref().and_then(watcher_problem)),
        );
        problems.extend(
            self.server
                .as_ref()
                .err()
                .cloned()
                .flatten()
                .into_iter()
                .chain(self.policy_reader.problems()),
        );
        let status = Status {
            daemon_pid: Some(std::process::id()),
            started_at: Some(self.started_at),
            stopped_at,
            pending: self.pending(),
            policies: self.policies.clone(),
            events: self.events.iter().cloned().collect(),
            ..document(&self.settings, problems)
        };
        let publication = Publication {
            status,
            sessions: &self.sessions,
            effects: &std::mem::take(&mut self.unpublished),
        };
        self.publisher.publish(publication, &self.settings.current.status_file, heartbeat);
    }
}

fn watcher_problem(watcher: &FolderWatcher) -> Option<Problem> {
    let message = format!(
        "file events are not available ({}), so changes show up to two seconds late",
        watcher.fault()?
    );
    Some(Problem::new(
        ProblemKind::FileEvents,
        message,
        "raise fs.inotify.max_user_watches and max_user_instances with sysctl",
    ))
}
