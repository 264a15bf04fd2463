//! `tui`: chooses where the TUI's status comes from, and starts it.

use std::io::IsTerminal;

use anyhow::{Result, bail};

use super::{Context, usage_error};
use crate::api::{self, Client, Daemon, EngineLock};
use crate::settings::reload::LiveSettings;
use crate::system::logging::{self, Console};
use crate::tui::{self, Source};

#[derive(clap::Args, Default)]
#[group(multiple = false)]
pub struct Args {
    /// Show a daemon's status file (--status-file, or `AGENT_WATCHDOG_STATUS_FILE`). This is the default when a daemon is running
    #[arg(long)]
    attach: bool,
    /// Run the engine in this process. This is the default when no daemon is running
    #[arg(long)]
    embedded: bool,
    /// Run on made-up sessions in a temporary home
    #[arg(long)]
    demo: bool,
}

pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    require_terminal()?;
    if args.demo {
        return api::with_demo(|settings, lock| {
            start_log(&settings);
            show(settings, Source::Demo(lock), context)
        });
    }
    // A broken settings file is tolerated when attaching: the daemon reports it, and the user can
    // correct it in the TUI.
    let settings = LiveSettings::load(context.origin.clone(), true)?;
    let named = if context.has_flag("status-file") {
        Some(settings.current.status_file.clone())
    } else {
        context.host().path_var("AGENT_WATCHDOG_STATUS_FILE")
    };
    let uses_default_status = named.is_none();
    let attach = args.attach || named.is_some() || Daemon::is_live(&settings.current.status_file);
    let source = if args.embedded || !attach {
        context.load()?;
        match EngineLock::take(&settings)? {
            Ok(lock) => Source::Embedded(lock),
            Err(holder) if args.embedded => bail!("{holder}; leave out --embedded to attach to it"),
            Err(_) => Source::Attached(named),
        }
    } else {
        Source::Attached(named)
    };
    start_log(&settings);
    show(settings, source, context)?;
    if uses_default_status && let Ok(settings) = context.load() {
        super::pending::mention_stranded(&Client::for_command(settings));
    }
    Ok(())
}

pub fn require_terminal() -> Result<()> {
    if is_interactive() {
        Ok(())
    } else {
        Err(usage_error("the TUI needs a terminal; use `agent-watchdog status` in a pipe"))
    }
}

pub fn show(settings: LiveSettings, source: Source, context: &Context) -> Result<()> {
    tui::run(settings, source, context.host().var("NO_COLOR").is_none())
}

fn start_log(LiveSettings { origin, current, .. }: &LiveSettings) {
    let log_dir = origin.host.log_dir(&current.state_file);
    logging::start(Console::Silent, Some(log_dir), current.settings.verbose);
}
