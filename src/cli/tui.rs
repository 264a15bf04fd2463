//! `tui`: choosing where its status comes from.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};

use anyhow::{Result, anyhow, bail};
use serde_json::json;

use super::{Context, usage_error};
use crate::agents::demo::{self, Demo};
use crate::engine::state_file::StateFile;
use crate::model::status::Health;
use crate::model::time::Timestamp;
use crate::settings::reload::LiveSettings;
use crate::settings::{Layer, Origin, file};
use crate::system::host::Host;
use crate::system::logging::{self, Console};
use crate::tui::{self, Source};

#[derive(clap::Args, Default)]
#[group(multiple = false)]
pub struct Args {
    /// Show a daemon's status file (--status-file, or `AGENT_WATCHDOG_STATUS_FILE`). The default when one is live
    #[arg(long)]
    attach: bool,
    /// Run the engine in this process. The default when no daemon is live
    #[arg(long)]
    embedded: bool,
    /// Run on made-up sessions in a temporary home
    #[arg(long)]
    demo: bool,
}

pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    require_terminal()?;
    if args.demo {
        return run_demo(context);
    }
    // Attached, a broken file is the daemon's to report, and this is where it gets mended.
    let settings = LiveSettings::load(context.origin.clone(), true)?;
    let by_flag = context
        .origin
        .flags
        .contains_key("status-file")
        .then(|| settings.current.status_file.clone());
    let named = by_flag.or_else(|| context.host().path_var("AGENT_WATCHDOG_STATUS_FILE"));
    let path = named.clone().unwrap_or_else(|| settings.current.status_file.clone());
    let source = if args.embedded || !(args.attach || named.is_some() || is_live(&path, &settings))
    {
        context.load()?;
        match StateFile::open(&settings.current.state_file)? {
            Ok(store) => Source::Embedded(store.into()),
            Err(holder) if args.embedded => bail!("{holder}; leave out --embedded to attach to it"),
            Err(_) => Source::Attached(path),
        }
    } else {
        Source::Attached(path)
    };
    logging::start(
        Console::Silent,
        Some(context.host().log_dir(&settings.current.state_file)),
        settings.current.settings.verbose,
    );
    let code = show(settings, source, context)?;
    if let Ok(settings) = context.load() {
        super::pending::mention_stranded(&settings, context);
    }
    Ok(code)
}

pub fn require_terminal() -> Result<()> {
    if is_interactive() {
        Ok(())
    } else {
        Err(usage_error("the TUI needs a terminal; use `agent-watchdog status` in a pipe"))
    }
}

pub fn show(settings: LiveSettings, source: Source, context: &Context) -> Result<ExitCode> {
    tui::run(settings, source, context.host().var("NO_COLOR").is_none()).map(|()| ExitCode::SUCCESS)
}

fn is_live(path: &std::path::Path, settings: &LiveSettings) -> bool {
    crate::engine::read_status(path).is_ok_and(|status| {
        let state_file =
            status.config.settings.state_file.as_ref().unwrap_or(&settings.current.state_file);
        let killed = status
            .daemon_pid
            .is_some_and(|pid| crate::system::lock::Lock::was_left_by(state_file, pid));
        status.health(Timestamp::now()) == Health::Running && !killed
    })
}

/// No flag, file, variable or program of the user's reaches the demo.
fn run_demo(context: &Context) -> Result<ExitCode> {
    // Not `$TMPDIR`, which on macOS is too long to hold a socket.
    let home = tempfile::Builder::new().prefix("watchdog-demo-").tempdir_in("/tmp")?;
    let host = Host::isolated(home.path());
    let chosen = [("message-agents", json!(true)), ("on-critical", json!(["notify", "handoff"]))];
    file::edit(&host.config_file(), &chosen.map(|(key, value)| (key.to_owned(), Some(value))))?;
    let settings = LiveSettings::load(
        Origin { file: Some(host.config_file()), flags: Layer::new(), host },
        false,
    )?;
    let store = StateFile::open(&settings.current.state_file)?.map_err(|holder| anyhow!(holder))?;
    logging::start(
        Console::Silent,
        Some(settings.origin.host.log_dir(&settings.current.state_file)),
        false,
    );

    let mut demo = Demo::stage(home.path())?;
    let (running, stopped) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while stopped.recv_timeout(demo::BEAT) == Err(RecvTimeoutError::Timeout)
                && demo.advance().is_ok()
            {}
        });
        let outcome = show(settings, Source::Demo(store.into()), context);
        drop(running);
        outcome
    })
}
