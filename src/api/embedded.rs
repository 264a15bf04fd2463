//! Running an engine in this process: under a front end, or as the daemon.

use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, bail};

use super::Client;
use super::client::{Transport, caller_of};
use super::settings::may_use_state_file;
use crate::engine::state_file::StateFile;
use crate::engine::{Engine, EngineHandle, Inbox, Input, Listener, Mode, Options};
use crate::settings::reload::LiveSettings;
use crate::system::signals;

const LOCK_RETRY: Duration = Duration::from_millis(500);

/// The lock on the state file, which only one engine can hold.
pub struct EngineLock(Box<StateFile>);

impl EngineLock {
    /// Tries to take the lock without waiting. The inner error says which engine holds it.
    pub fn take(settings: &LiveSettings) -> Result<Result<Self, String>> {
        let mut state_file = StateFile::unlocked(&settings.current.state_file);
        let taken = state_file.try_lock()?;
        // Under other settings or with another state file, an engine would not know the person's
        // limits, which policies are paused, or which messages wait for a yes.
        // A dry run counts only by its flag, because the settings file may change.
        if taken.is_ok() && !settings.origin.has_dry_run_flag() {
            let caller = caller_of(&settings.origin.host);
            if !settings.origin.is_usual() {
                let deed = "run an engine with setting flags or other files, except with --dry-run";
                caller.must_be_person(deed)?;
            }
            may_use_state_file(settings, &caller)?;
        }
        Ok(taken.map(|()| Self(Box::new(state_file))))
    }
}

/// An engine that runs on its own thread, inside a front end's process.
pub struct Embedded {
    handle: EngineHandle,
    thread: JoinHandle<()>,
}

impl Embedded {
    /// Starts the engine, and returns it with a client for it. `attended` means that a person
    /// watches for as long as the engine runs.
    pub fn start(
        settings: LiveSettings,
        lock: EngineLock,
        attended: bool,
        on_failure: impl FnOnce(anyhow::Error) + Send + 'static,
    ) -> Result<(Self, Client)> {
        let inbox = Inbox::new();
        let handle = inbox.handle.clone();
        let client = Client::new(settings.clone(), Transport::InProcess(handle.clone()));
        let options = Options { mode: Mode::Watch, write_status: true, attended, listener: None };
        let run =
            move || Engine::new(settings, *lock.0, inbox, options).run().unwrap_or_else(on_failure);
        Ok((Self { handle, thread: std::thread::Builder::new().spawn(run)? }, client))
    }

    /// Returns once the engine has made its last write and given up the lock.
    pub fn stop(self) {
        self.handle.send(Input::Stop);
        let _ = self.thread.join();
    }
}

pub struct WatchOptions {
    /// Stop after one complete scan and the actions that it triggers.
    pub once: bool,
    pub write_status: bool,
    pub listener: Option<Listener>,
}

/// Runs the engine on this thread until a signal stops it. If another engine holds the lock, this
/// waits for it.
pub fn watch(settings: LiveSettings, options: WatchOptions) -> Result<()> {
    let WatchOptions { once, write_status, listener } = options;
    let inbox = Inbox::new();
    let stopper = inbox.handle.clone();
    signals::on(&signals::STOPPING, move |_| stopper.send(Input::Stop))?;
    let mut has_logged = false;
    let lock = loop {
        match EngineLock::take(&settings)? {
            Ok(lock) => break lock,
            Err(holder) if once => {
                bail!("{holder}; stop it, or give this run its own --state-file and --dry-run")
            }
            Err(holder) if !has_logged => {
                has_logged = true;
                tracing::info!("{holder}; waiting for it to stop");
            }
            Err(_) => {}
        }
        if matches!(inbox.inputs.recv_timeout(LOCK_RETRY), Ok(Input::Stop)) {
            return Ok(());
        }
    };
    let mode = if once { Mode::Once } else { Mode::Watch };
    let options = Options { mode, write_status, attended: false, listener };
    Engine::new(settings, *lock.0, inbox, options).run()
}
