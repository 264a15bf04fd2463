//! Made-up sessions in a temporary home.

use std::sync::mpsc::{self, RecvTimeoutError};

use anyhow::{Result, anyhow};
use serde_json::json;

use super::EngineLock;
pub use crate::agents::demo::IDLE_COMMAND as DEMO_AGENT;
use crate::agents::demo::{self, Demo};
use crate::settings::reload::LiveSettings;
use crate::settings::{Layer, Origin, file};
use crate::system::host::Host;

/// Keeps the sessions going while `show` runs. No flag, file, variable or program of the user's reaches them.
pub fn with_demo<T>(show: impl FnOnce(LiveSettings, EngineLock) -> Result<T>) -> Result<T> {
    // Not `$TMPDIR`, which on macOS is too long to hold a socket.
    let home = tempfile::Builder::new().prefix("watchdog-demo-").tempdir_in("/tmp")?;
    let host = Host::isolated(home.path());
    let chosen = [("message-agents", json!(true)), ("on-critical", json!(["notify", "handoff"]))];
    file::edit(&host.config_file(), &chosen.map(|(key, value)| (key.to_owned(), Some(value))))?;
    let settings = LiveSettings::load(
        Origin { file: Some(host.config_file()), flags: Layer::new(), host },
        false,
    )?;
    let lock = EngineLock::take(&settings)?.map_err(|holder| anyhow!(holder))?;
    let mut demo = Demo::stage(home.path())?;
    let (running, stopped) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while stopped.recv_timeout(demo::BEAT) == Err(RecvTimeoutError::Timeout)
                && demo.advance().is_ok()
            {}
        });
        let outcome = show(settings, lock);
        drop(running);
        outcome
    })
}
