//! The engine: observe, decide, act, publish. It is the same in `watch` and in the TUI.
//!
//! The step runs on one thread. Jobs do whatever waits on a child, a pipe or a user's folder.

pub mod changes;
mod deliver;
pub mod executions;
mod handle;
pub mod hosts;
pub mod launch;
pub mod observe;
pub mod outputs;
pub mod presence;
mod publish;
mod requests;
mod run;
pub mod search;
pub mod socket;
pub mod spend;
pub mod standalone;
pub mod state_file;
pub mod tickets;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use self::changes::EditTracker;
use self::deliver::Deliveries;
pub use self::handle::{EngineHandle, Inbox, Input, Snapshot};
use self::handle::{News, Responder};
use self::observe::open_sessions::OpenSessions;
use self::observe::policy_inputs::PolicyReader;
use self::observe::{Depth, Observer};
use self::outputs::Outputs;
use self::socket::ControlSocket;
use self::spend::DailySpend;
use self::spend::backfill::Backfill;
use self::spend::collect::Sources;
use self::state_file::StateFile;
use crate::model::error::ApiResult;
use crate::model::event::{Event, EventKind};
use crate::model::execution::Execution;
use crate::model::ids::{MessageId, SessionId};
use crate::model::observed::Observed;
use crate::model::reply::Reply;
use crate::model::status::{PolicyStatus, Problem};
use crate::model::time::Timestamp;
use crate::model::usage::Spend;
use crate::rules::{self, Effect, Presence, RuleContext};
use crate::settings::reload::{LiveSettings, Reload, SETTLE};
use crate::system::files::MIB;
use crate::system::follow::Budget;
use crate::system::logging;
use crate::system::watcher::FolderWatcher;

/// The most bytes of old transcript that one step reads, so that new activity is not delayed.
const SLICE: u64 = 24 * MIB;
/// The time between steps while a background job is about to answer.
const SOON: Duration = Duration::from_millis(40);

#[derive(Clone, PartialEq)]
pub enum Mode {
    Watch,
    /// Scans everything once, and stops when the resulting sends, hooks and pushes have finished.
    Once,
    /// Serves one command, with no alerts, for at most one session and one queued message.
    Standalone {
        session: Option<SessionId>,
        message: Option<MessageId>,
    },
}

impl Mode {
    /// Whether the run ends by itself. Such a brief run has no pill, no socket and no file events.
    fn is_brief(&self) -> bool {
        *self != Self::Watch
    }

    fn is_standalone(&self) -> bool {
        matches!(self, Self::Standalone { .. })
    }
}

/// Runs on the engine's thread with each snapshot and its new effects. It must not block.
pub type Listener = Box<dyn FnMut(&Snapshot, &[Effect]) + Send>;

pub struct Options {
    pub mode: Mode,
    pub write_status: bool,
    /// Whether a person is watching through a TUI that runs in this process.
    pub attended: bool,
    pub listener: Option<Listener>,
}

pub struct Engine {
    settings: LiveSettings,
    mode: Mode,
    attended: bool,
    started_at: Timestamp,
    stopping: bool,

    inbox: Inbox,
    socket: ControlSocket,
    /// Replies wait until the step has published, so that a query after a command sees its result.
    replies: Vec<(Responder, ApiResult<Reply>)>,

    observer: Observer,
    policy_reader: PolicyReader,
    watcher: Option<FolderWatcher>,
    last_full_scan: Option<Instant>,
    seen: Seen,
    executions: executions::Executions,
    edits: EditTracker,
    open_sessions: OpenSessions,
    today: DailySpend,
    backfill: Backfill,
    hosts: hosts::Hosts,
    state_file: StateFile,
    deliveries: Deliveries,
    outputs: Outputs,
}

/// What the latest step found and decided.
#[derive(Default)]
struct Seen {
    sessions: Vec<Observed>,
    policies: Vec<PolicyStatus>,
    executions: Vec<Execution>,
    presence: Presence,
    presence_problem: Option<Problem>,
    spent_today: Option<Spend>,
}

impl Seen {
    fn session(&self, id: &SessionId) -> Option<&Observed> {
        self.sessions.iter().find(|observed| observed.session.session_id == *id)
    }
}

impl Engine {
    pub fn new(
        settings: LiveSettings,
        state_file: StateFile,
        inbox: Inbox,
        options: Options,
    ) -> Self {
        let (mode, attended) = (options.mode.clone(), options.attended);
        let waker = (!mode.is_brief()).then(|| inbox.handle.waker());
        let handle = inbox.handle.clone();
        let mut engine = Self {
            observer: Observer::new(&settings.origin.host, &settings.current.settings, waker),
            watcher: (!mode.is_brief())
                .then(|| FolderWatcher::new(move |paths| handle.wake(paths))),
            outputs: Outputs::new(&settings, &state_file.state, inbox.handle.waker(), options),
            policy_reader: PolicyReader::default(),
            deliveries: Deliveries::new(),
            seen: Seen::default(),
            executions: executions::Executions::default(),
            edits: EditTracker::default(),
            open_sessions: OpenSessions::default(),
            today: DailySpend::default(),
            backfill: Backfill::default(),
            hosts: hosts::Hosts::default(),
            started_at: Timestamp::now(),
            stopping: false,
            socket: ControlSocket::Off,
            replies: Vec::new(),
            last_full_scan: None,
            settings,
            mode,
            attended,
            inbox,
            state_file,
        };
        if !engine.mode.is_standalone() {
            engine.announce_config_error("config file ignored, running on flags and defaults");
            // The file may have changed during a long wait for another engine's lock.
            engine.reload_settings();
            while engine.settings.is_settling() {
                std::thread::sleep(SETTLE);
                engine.reload_settings();
            }
        }
        engine
    }

    /// Runs one step. Returns whether it scanned every session, not just those with changed files.
    fn step(&mut self, inputs: Vec<Input>, is_scan_due: bool) -> bool {
        let news = self.inbox.take_news();
        self.reload_settings();
        let interval = self.settings.current.settings.interval.0;
        let heartbeat = self.last_full_scan.is_none_or(|last| last.elapsed() >= interval);
        // A step that may send a message always scans everything.
        let is_quiet =
            inputs.is_empty() && !self.deliveries.is_busy() && !self.outputs.has_pending();
        let may_be_partial = is_quiet && !heartbeat && !is_scan_due;
        let is_partial = match news {
            News::Files(paths) if may_be_partial => self.observe_changed(&paths),
            _ => false,
        };
        if !is_partial {
            self.observe(heartbeat, SLICE);
        }
        self.respond(inputs, heartbeat);
        !is_partial
    }

    /// Decides, acts and publishes, using the latest scan.
    fn respond(&mut self, inputs: Vec<Input>, heartbeat: bool) {
        self.decide(heartbeat);
        if !inputs.is_empty() {
            for input in inputs {
                match input {
                    Input::Request(request, responder) => self.serve(request, responder),
                    Input::Report(session_id, report) => self.on_send_progress(&session_id, report),
                    Input::Wake | Input::Stop => {}
                }
            }
            self.decide(false);
        }
        self.answer_ready();
        self.start_due();
        self.answer_unconfirmed();
        self.ask_policy_inputs();
        self.publish(heartbeat, None);
        let settings = &self.settings.current.settings;
        self.outputs.journal.write(settings, Duration::ZERO);
        if heartbeat && !self.mode.is_standalone() {
            self.outputs.prune(settings);
        }
    }

    /// Returns the time until the next scan of every session.
    fn scan_due_in(&self) -> Duration {
        if self.observer.has_unread {
            Duration::ZERO
        } else if self.observer.report.awaits_answer {
            SOON
        } else if self.settings.is_settling() {
            SETTLE
        } else {
            let interval = self.settings.current.settings.interval.0;
            self.last_full_scan
                .map_or(Duration::ZERO, |last| interval.saturating_sub(last.elapsed()))
        }
    }

    /// Rereads the sessions that own these files. Returns false if a whole scan is needed instead.
    fn observe_changed(&mut self, paths: &BTreeSet<PathBuf>) -> bool {
        let depth = Depth { budget: Budget::slice(SLICE), thorough: false, ..Depth::WHOLE };
        let (state, settings) = (&self.state_file.state, &self.settings.current.settings);
        if !self.observer.rescan(&mut self.seen.sessions, paths, state, settings, depth) {
            return false;
        }
        self.follow_work(false);
        if let Some(watcher) = &mut self.watcher {
            watcher.add(&std::mem::take(&mut self.observer.report.folders));
        }
        true
    }

    /// Scans every session. In `Watch` mode, it reads at most `slice` bytes of old transcript.
    fn observe(&mut self, thorough: bool, slice: u64) {
        if thorough {
            self.last_full_scan = Some(Instant::now());
        }
        let mut settings = Cow::Borrowed(&self.settings.current.settings);
        let depth = match &self.mode {
            Mode::Watch => Depth { budget: Budget::slice(slice), thorough, ..Depth::WHOLE },
            Mode::Once => Depth { thorough, ..Depth::WHOLE },
            Mode::Standalone { session: None, .. } => Depth { thorough, ..Depth::GLANCE },
            Mode::Standalone { session: Some(id), .. } => {
                settings.to_mut().session = vec![id.to_string()];
                Depth { thorough, totals: false, ..Depth::WHOLE }
            }
        };
        self.seen.sessions = self.observer.scan_with(&self.state_file.state, &settings, depth);
        if !self.mode.is_standalone() {
            self.follow_work(thorough);
        }
        self.ask_policy_inputs();
        self.watch_folders(thorough);
    }

    /// Updates what spans sessions: launches, edits, policy inputs, executions and today's spend.
    fn follow_work(&mut self, thorough: bool) {
        let (settings, state_file) =
            (&self.settings.current.settings, &self.settings.current.state_file);
        self.observer.launches.save(state_file);
        self.policy_reader.collect(&settings.policies);
        let waker = (!self.mode.is_brief()).then(|| self.inbox.handle.waker());
        self.edits.follow(&mut self.seen.sessions, &self.settings.origin.host, waker.as_ref());
        self.open_sessions.follow(&mut self.state_file.state.open, &self.seen.sessions);
        self.seen.executions = self.executions.follow(
            state_file,
            &mut self.seen.sessions,
            settings,
            &mut self.state_file.state.readings,
            self.observer.scanned_at,
        );
        if thorough {
            let sources =
                || Sources::new(&self.observer.roots, &self.settings.origin.host, settings);
            self.today.collect(&self.seen.sessions, sources, settings, state_file, waker.as_ref());
            if let Some(waker) = &waker {
                self.backfill.run_if_due(sources, settings, state_file, waker);
            }
        }
        self.seen.spent_today = self.today.total(&self.seen.sessions, Timestamp::now());
    }

    fn ask_policy_inputs(&mut self) {
        let (sessions, state) = (&self.seen.sessions, &self.state_file.state);
        let waker = (!self.mode.is_brief()).then(|| self.inbox.handle.waker());
        self.policy_reader.ask(waker.as_ref(), |policy| {
            rules::policy::needs_fresh_inputs(policy, sessions, state)
        });
    }

    fn watch_folders(&mut self, renew: bool) {
        let Some(watcher) = &mut self.watcher else { return };
        let LiveSettings { origin, current, .. } = &self.settings;
        let mut folders = std::mem::take(&mut self.observer.report.folders);
        let settings_file = origin.file.as_ref().filter(|file| file.exists());
        folders.extend(settings_file.and_then(|file| Some(file.parent()?.to_owned())));
        // Skip the state and status files' folders, where our own writes would wake us for nothing.
        let ours = [&current.state_file, &current.status_file].map(|file| file.parent());
        folders.retain(|folder| !ours.contains(&Some(folder)));
        watcher.watch(folders, renew);
    }

    fn decide(&mut self, heartbeat: bool) {
        let (settings, seen) = (&self.settings.current.settings, &mut self.seen);
        (seen.presence, seen.presence_problem) = presence::read(&self.settings.current.state_file);
        seen.presence.attached |= self.attended && !seen.presence.untouched;
        let context = RuleContext {
            settings,
            now: Timestamp::now(),
            started_at: self.started_at,
            presence: seen.presence,
            spent_today: seen.spent_today,
        };
        let state = &mut self.state_file.state;
        let mut effects =
            rules::execution::review::alerts(&seen.executions, &seen.sessions, state, context);
        effects.extend(rules::conflicts::alerts(
            self.edits.conflicts(),
            &seen.sessions,
            state,
            context,
        ));
        let decision = match &self.mode {
            Mode::Standalone { message, .. } => {
                rules::decide_one(message.as_ref(), &mut seen.sessions, state, context)
            }
            Mode::Watch | Mode::Once => {
                rules::decide(&mut seen.sessions, &self.policy_reader.inputs, state, context)
            }
        };
        self.deliveries.due = decision.due;
        seen.policies = decision.policies;
        effects.extend(decision.effects);
        if !self.mode.is_brief() {
            let (here, waker) = (&self.settings.origin.host, self.inbox.handle.waker());
            effects.extend(self.hosts.follow(settings, here, &waker, &mut state.heard));
            let shown =
                if settings.sidebar && !settings.dry_run { &seen.sessions[..] } else { &[] };
            state.pills = self.outputs.pills.show(shown, &self.observer, heartbeat);
            self.outputs.awake.set(decision.needs_machine && !settings.dry_run);
        }
        // Save first: a crash should lose an alert, not repeat it. A failure shows in the status.
        let _ = self.state_file.save();
        effects.extend(self.outputs.listeners.take_failures());
        for effect in effects {
            self.act(effect);
        }
    }

    fn act(&mut self, effect: Effect) {
        let local = effect.event.session_id.as_ref().and_then(|id| self.seen.session(id));
        let remote = effect.event.host.as_ref().and_then(|_| self.hosts.session(&effect.event));
        let session = local.map(|observed| &observed.session).or(remote.as_ref());
        let settings = &self.settings.current.settings;
        self.outputs.act(effect, session, settings, &self.observer.terminals);
    }

    fn context(&self) -> RuleContext<'_> {
        RuleContext {
            settings: &self.settings.current.settings,
            now: Timestamp::now(),
            started_at: self.started_at,
            presence: self.seen.presence,
            spent_today: self.seen.spent_today,
        }
    }

    fn session_or_gone(&self, id: &SessionId) -> Observed {
        self.seen.session(id).cloned().unwrap_or_else(|| Observed::gone(id))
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
                // Prices or filters may have changed.
                self.today = DailySpend::default();
                self.last_full_scan = None;
            }
        }
    }

    fn announce_config_error(&mut self, consequence: &str) {
        let Some(error) = &self.settings.error else { return };
        let body = format!("{}: {}", error.path, error.message);
        let message = format!("{consequence}: {body}");
        let event = Event::new(Timestamp::now(), EventKind::Config, None, &message);
        let mut effect = Effect::of(event).titled("config file ignored");
        if let Some(note) = &mut effect.notification {
            note.body = crate::model::text::clean(&body);
        }
        self.act(effect);
    }
}
