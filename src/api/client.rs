//! The client that every front end uses. It blocks, and works on any thread, even an async one.

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use super::dispatch::Planned;
use super::socket::{Connection, GREETING_PATIENCE, REPLY_PATIENCE, no_engine};
use crate::agents;
use crate::engine::EngineHandle;
use crate::engine::hosts::link::Link;
use crate::engine::standalone::Standalone;
use crate::engine::tickets::Tickets;
use crate::model::caller::Caller;
use crate::model::error::{ApiError, ApiResult};
use crate::model::ids::SessionId;
use crate::model::observed::Observed;
use crate::model::reply::Reply;
use crate::model::request::{DRY_RUN, MESSAGING_OFF, Request};
use crate::model::settings::Settings;
use crate::model::status::Status;
use crate::settings::reload::LiveSettings;
use crate::system::host::LocalHost;
use crate::system::runtime;

#[derive(Clone)]
pub struct Client {
    pub(super) live: LiveSettings,
    /// Who is calling. It is found out on first use, because that reads the process tree.
    caller: Arc<OnceLock<Caller>>,
    pub(super) transport: Transport,
    /// The engine's last status, for labels and for sessions that only the engine can see.
    pub(super) published: Option<Arc<Status>>,
    /// When a command that runs without an engine stops waiting for its queued message to go out.
    pub(super) deadline: Option<Instant>,
    /// Called with a notice when a commit has to wait until its queued message can be sent.
    pub(super) on_wait: fn(&str),
    pub(super) cache: Arc<ClientCache>,
}

#[derive(Clone)]
pub(super) enum Transport {
    InProcess(EngineHandle),
    Socket,
    /// Uses the control socket if an engine runs. Otherwise this process does the engine's work
    /// itself, through `Standalone`.
    SocketOrStandalone,
}

/// What this process keeps from one call to the next.
#[derive(Default)]
pub(super) struct ClientCache {
    pub tickets: Tickets<Planned>,
    /// The `Standalone` engine that previewed the last message, with that message's session. The
    /// commit reuses it, so that the transcript is not read twice.
    pub standalone: Mutex<Option<(SessionId, Standalone)>>,
    /// The last session that was looked up, so that refreshing its pane needs no scan.
    pub located: Mutex<Option<Observed>>,
    pub links: Mutex<Vec<Arc<Link>>>,
}

impl Client {
    /// A client for a one-off command, which needs no running engine. When it sends a message
    /// without one, it catches SIGINT, SIGTERM and SIGHUP so as to stop cleanly.
    pub fn for_command(settings: LiveSettings) -> Self {
        Self::new(settings, Transport::SocketOrStandalone)
    }

    /// Returns this client with the settings as they are now, unless their file has become invalid.
    #[must_use]
    pub fn reloaded(&self) -> Self {
        let live = LiveSettings::load(self.live.origin.clone(), false);
        Self { live: live.unwrap_or_else(|_| self.live.clone()), ..self.clone() }
    }

    /// A client that needs a daemon, and returns an error when none runs.
    pub fn attached(settings: LiveSettings) -> Self {
        Self::new(settings, Transport::Socket)
    }

    pub(super) fn new(live: LiveSettings, transport: Transport) -> Self {
        Self {
            live,
            caller: Arc::default(),
            transport,
            published: None,
            deadline: None,
            on_wait: |_| (),
            cache: Arc::default(),
        }
    }

    pub fn caller(&self) -> &Caller {
        self.caller.get_or_init(|| caller_of(self.host()))
    }

    /// Returns this client with the settings of the engine that published `status`. The client's
    /// own `--dry-run` still applies.
    #[must_use]
    pub fn following(&self, status: &Arc<Status>) -> Self {
        let mut client = Self { published: Some(Arc::clone(status)), ..self.clone() };
        let current = &mut client.live.current;
        current.settings = status.config.settings.clone();
        current.settings.dry_run |= self.live.origin.has_dry_run_flag();
        current.state_file =
            current.settings.state_file.clone().unwrap_or(current.state_file.clone());
        client.live.origin.file = status.config_file.as_ref().map(|file| (&file.path).into());
        client
    }

    /// Returns a client for a person on the device `name`. No other caller can commit its tickets.
    #[must_use]
    pub fn for_device(&self, name: &str) -> Self {
        self.as_caller(Caller::Remote(name.to_owned()))
    }

    pub(super) fn as_caller(&self, caller: Caller) -> Self {
        Self { caller: Arc::new(caller.into()), ..self.clone() }
    }

    /// Clears the session filters, which could otherwise hide the calling session.
    #[must_use]
    pub fn watching_all(mut self) -> Self {
        let settings = &mut self.live.current.settings;
        settings.session.clear();
        settings.cwd.clear();
        settings.provider.clear();
        self
    }

    /// Sets how long a commit may wait for a queued message while no engine runs, and the function
    /// that announces the wait.
    #[must_use]
    pub fn staying(&self, deadline: Option<Instant>, on_wait: fn(&str)) -> Self {
        Self { deadline, on_wait, ..self.clone() }
    }

    pub fn settings(&self) -> &Settings {
        &self.live.current.settings
    }

    pub fn state_file(&self) -> &Path {
        &self.live.current.state_file
    }

    pub fn host(&self) -> &LocalHost {
        &self.live.origin.host
    }

    /// Fails unless the caller may type into a pane. That takes a person, no dry run, and
    /// `message-agents` on, just as sending a message does.
    pub(super) fn may_type(&self) -> ApiResult<()> {
        self.caller().must_be_person("type into a pane")?;
        self.refuse_in_dry_run()?;
        if !self.settings().message_agents {
            return Err(ApiError::refused(MESSAGING_OFF));
        }
        Ok(())
    }

    /// Fails if messaging is off. A running engine's `message-agents` setting decides, unless this
    /// command was given `--message-agents`.
    pub(super) fn may_message(&self) -> ApiResult<()> {
        let mut is_on = self.settings().message_agents;
        if self.messaging_flag().is_none()
            && let Some(status) = self.engine_status()
        {
            let settings = &status.config.settings;
            // If messaging is on only in an engine that does a dry run, no real message may go.
            if settings.dry_run && settings.message_agents && !is_on {
                return Err(ApiError::refused(format!("{DRY_RUN}, so nothing was done")));
            }
            is_on = settings.message_agents;
        }
        if !is_on {
            return Err(ApiError::refused(MESSAGING_OFF));
        }
        Ok(())
    }

    /// The value of `--message-agents`, if a caller on this machine gave it.
    pub fn messaging_flag(&self) -> Option<bool> {
        let is_given =
            self.live.origin.flags.contains_key("message-agents") && !self.caller().is_remote();
        is_given.then_some(self.settings().message_agents)
    }

    pub(super) fn refuse_in_dry_run(&self) -> ApiResult<()> {
        if self.settings().dry_run {
            return Err(ApiError::refused(format!("{DRY_RUN}, so nothing was done")));
        }
        Ok(())
    }

    /// Asks the engine. Returns `None` if none runs and this client can work without one.
    pub(super) fn ask_engine(&self, request: Request) -> ApiResult<Option<Reply>> {
        if let Transport::InProcess(handle) = &self.transport {
            return runtime::block_on(handle.call(self.caller(), request, None)).map(Some);
        }
        match Connection::open(self.state_file(), self.caller(), GREETING_PATIENCE)? {
            Some(mut connection) => connection.call(&request, REPLY_PATIENCE).map(Some),
            None if matches!(self.transport, Transport::SocketOrStandalone) => Ok(None),
            None => Err(no_engine()),
        }
    }
}

/// Decides whether a person or an agent runs this process. This is the only place that does.
pub fn caller_of(host: &LocalHost) -> Caller {
    if agents::encloses_us(host) { Caller::Agent } else { Caller::Local }
}
