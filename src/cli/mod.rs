//! The command-line interface. Most commands have a file of their own.

/// Like `println!`, but a failed write sets the exit code instead of panicking.
macro_rules! say {
    ($($argument:tt)*) => {{
        crate::cli::stdout::line(format_args!($($argument)*));
    }};
}

/// Like `eprintln!`, but it does not panic when standard error is closed.
macro_rules! remark {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($argument)*);
    }};
}

mod answer;
mod changes;
mod config;
mod dashboard;
mod digest;
mod events;
mod execution;
mod focus;
mod formats;
mod help;
mod inspect;
mod integrate;
mod log;
mod new;
mod pending;
mod policies;
mod quota;
mod reopen;
mod replay;
mod report;
mod resume;
mod search;
mod send;
mod setup;
mod status;
mod stdout;
mod table;
mod tree;
mod tui;
mod wait;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use serde::Serialize;

use self::table::{Cell, Column, Output};
use crate::api::{self, Client};
use crate::model::error::ApiResult;
use crate::model::ids::Target;
use crate::model::settings::Settings;
use crate::model::text;
use crate::settings::reload::LiveSettings;
use crate::settings::{Origin, SettingsError, flags};
use crate::system::command;
use crate::system::host::LocalHost;
use crate::system::logging::{self, Console};

const HELP_WIDTH: usize = 110;

/// Watches your coding agents, and warns before a context fills, a prompt cache goes cold or
/// an agent sits stuck.
#[derive(Parser)]
#[command(name = "agent-watchdog", version, max_term_width = HELP_WIDTH)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Read settings from this file, not from ~/.config/agent-watchdog/config.json
    #[arg(long, global = true, value_name = "PATH", help_heading = "Global options")]
    config: Option<PathBuf>,
    /// Read no settings file
    #[arg(long, global = true, conflicts_with = "config", help_heading = "Global options")]
    no_config: bool,
    /// If the settings file is bad, say so and run on flags and defaults
    #[arg(long, global = true, help_heading = "Global options")]
    tolerate_config_error: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Open the terminal interface. This is what runs when you give no command
    Tui(tui::Args),
    /// Serve every session to a browser or a phone
    Dashboard(dashboard::Args),
    /// Print every session once. This changes nothing
    #[command(alias = "ps")]
    Status(status::Args),
    /// Run the daemon in the foreground: watch, raise alerts and write status.json
    Watch(watch::Args),
    /// Show one session with its subagents, cost and latest activity
    Inspect(inspect::Args),
    /// Find sessions of any age by what was said in them
    Search(search::Args),
    /// List the files, commits and pull requests that a session has made
    Changes(changes::Args),
    /// Print the history of events
    Events(events::Args),
    /// Sum up tokens and cost by day, week, month, project, model, agent or session
    Report(report::Args),
    /// Show how much of its plan each account has used, and which sessions used it
    Quota,
    /// Summarise what each session has done, spent and waited for, such as overnight
    Digest(digest::Args),
    /// Play a past run back in the terminal interface
    Replay(replay::Args),
    /// Go to a session's pane
    Focus(SessionArg),
    /// Send a session a message, after showing it and asking
    #[command(alias = "steer")]
    Send(send::SendArgs),
    /// The same as `send --after-turn`
    #[command(hide = true)]
    FollowUp(send::SendArgs),
    /// The same as `replay --list`
    #[command(hide = true)]
    Traces,
    /// Answer a session's permission prompt or question, after showing it and asking
    Answer(answer::Args),
    /// Start an agent or a shell in a new pane
    New(new::Args),
    /// Wait until sessions are no longer running
    Wait(wait::Args),
    /// Print a session's last reply, whole
    Last(log::LastArgs),
    /// Print a session's prompts, replies and tool calls
    Log(log::LogArgs),
    /// Show sessions with their subagents, as a tree
    Tree(tree::Args),
    /// List the messages that wait to be sent, or confirm or reject one
    Pending(pending::Args),
    /// Interrupt a running turn or a subagent
    Interrupt(send::InterruptArgs),
    /// Have a session try its last turn again
    Retry(send::RetryArgs),
    /// Start a fresh session from a session's handoff
    Resume(resume::Args),
    /// Open an ended session's conversation again, in a new pane
    Reopen(reopen::ReopenArgs),
    /// Reopen the sessions that a reboot or a dead terminal has ended
    Restore(reopen::RestoreArgs),
    /// End an idle agent gracefully
    Close(reopen::CloseArgs),
    /// Show each policy's last decision, or pause or resume a policy
    Policies(policies::Args),
    /// Declare a graph of stages, report on it, draw it or stop it
    #[command(subcommand)]
    Execution(execution::ExecutionCommand),
    /// Record a simple loop, in which work is attempted and verified until it passes
    #[command(subcommand)]
    Loop(execution::LoopCommand),
    /// Run the MCP server with which agents record executions. Agents start it themselves
    Mcp,
    #[command(hide = true)]
    ExecutionTool {
        #[arg(id = "caller")]
        session: String,
    },
    /// Check, show and change settings
    #[command(subcommand)]
    Config(config::ConfigCommand),
    #[command(flatten)]
    Setup(setup::Command),
    /// Add our status-line tap, hook, extension, plugin or tool to an agent
    Integrate(integrate::Args),
    #[command(hide = true)]
    PiWorkers,
    #[command(hide = true, name = crate::model::link::SERVE)]
    Link {
        #[arg(long)]
        read_only: bool,
    },
    #[command(hide = true, name = crate::model::link::ATTACH)]
    Attach {
        #[arg(id = "target")]
        session: String,
    },
    #[command(hide = true)]
    Tap(integrate::TapArgs),
    #[command(hide = true)]
    AnswerHook(integrate::TapArgs),
    #[command(hide = true, name = api::LAUNCHER)]
    Launcher { socket: PathBuf },
    #[command(hide = true, name = api::DEMO_AGENT)]
    DemoAgent,
}

#[derive(clap::Args)]
struct SessionArg {
    /// The session's name, folder, title, branch or pane, or the start of its id
    #[arg(id = "target", value_name = "SESSION")]
    session: String,
}

/// The global options, which every command receives.
struct Context {
    origin: Origin,
    json: bool,
    tolerate_config_error: bool,
}

/// Runs the command that this process's arguments name. Exits 0 when done, 1 when it failed or
/// was refused, and 2 for bad usage or settings.
#[must_use]
pub fn run() -> ExitCode {
    let outcome = dispatch();
    // End any child process that is still running, so that a hung hook cannot outlive this process.
    command::end_all();
    outcome.and_then(|code| stdout::check().map(|()| code)).unwrap_or_else(|error| {
        let lines: Vec<String> = format!("{error:#}").lines().map(text::clean).collect();
        remark!("error: {}", lines.join("\n"));
        ExitCode::from(if error.is::<SettingsError>() { 2 } else { 1 })
    })
}

fn definition() -> clap::Command {
    help::arrange(Cli::command(), &flags::arguments())
}

/// Returns a clap definition of only the subcommand that the first argument names, if any. Adding
/// every setting flag to every subcommand would take a third of a status-bar call's run time.
fn definition_for_arguments() -> clap::Command {
    let whole = Cli::command();
    let Some(named) = std::env::args_os().nth(1).and_then(|first| whole.find_subcommand(first))
    else {
        return definition();
    };
    let alone = clap::Command::new("agent-watchdog")
        .max_term_width(HELP_WIDTH)
        .args(whole.get_arguments())
        .subcommand(named);
    help::arrange(alone, &flags::arguments())
}

fn dispatch() -> Result<ExitCode> {
    let matches = definition_for_arguments()
        .try_get_matches()
        .unwrap_or_else(|error| help::with_tip(error).exit());
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let host = LocalHost::real()?;
    let file = (!cli.no_config)
        .then(|| cli.config.map_or_else(|| host.config_file(), |path| host.absolute(&path, None)));
    let origin = Origin { flags: flags::layer(&matches, &host)?, file, host };
    let context =
        &Context { origin, json: cli.json, tolerate_config_error: cli.tolerate_config_error };
    let command = match cli.command {
        Some(command) => command,
        None if tui::is_interactive() && !context.json => Command::Tui(tui::Args::default()),
        None => Command::Status(status::Args::default()),
    };
    match command {
        Command::Status(args) => return status::run(&args, context),
        Command::Config(command) => return config::run(&command, context),
        Command::Setup(command) => return setup::run(&command, context),
        Command::Launcher { socket } => {
            api::run_launcher(&socket)?;
            return Ok(ExitCode::FAILURE);
        }
        Command::Attach { session } => {
            context.client()?.attach(&session.into())?;
            return Ok(ExitCode::FAILURE);
        }
        Command::Tui(args) => tui::run(&args, context)?,
        Command::Dashboard(args) => dashboard::run(&args, context)?,
        Command::Execution(command) => execution::run(command, context)?,
        Command::Loop(command) => execution::run_loop(command, context)?,
        Command::ExecutionTool { session } => execution::tool(session, context)?,
        Command::Mcp => crate::mcp::serve(context.client()?.watching_all())?,
        Command::Inspect(args) => inspect::run(&args, context)?,
        Command::Events(args) => events::run(&args, context)?,
        Command::Report(args) => report::run(&args, context)?,
        Command::Quota => quota::run(context)?,
        Command::Digest(args) => digest::run(&args, context)?,
        Command::Replay(args) => replay::run(&args, context)?,
        Command::Traces => replay::list(context)?,
        Command::Policies(args) => policies::run(&args, context)?,
        Command::Watch(args) => watch::run(&args, context)?,
        Command::Focus(args) => focus::run(&args, context)?,
        Command::Send(args) => send::send(&args, context)?,
        Command::FollowUp(mut args) => {
            args.after_turn = true;
            send::send(&args, context)?;
        }
        Command::Answer(args) => answer::run(&args, context)?,
        Command::New(args) => new::run(&args, context)?,
        Command::Wait(args) => wait::run(&args, context)?,
        Command::Last(args) => log::last(&args, context)?,
        Command::Log(args) => log::log(&args, context)?,
        Command::Tree(args) => tree::run(&args, context)?,
        Command::Pending(args) => pending::run(&args, context)?,
        Command::Interrupt(args) => send::interrupt(&args, context)?,
        Command::Retry(args) => send::retry(&args, context)?,
        Command::Resume(args) => resume::run(&args, context)?,
        Command::Reopen(args) => reopen::reopen(&args, context)?,
        Command::Restore(args) => reopen::restore(&args, context)?,
        Command::Close(args) => reopen::close(&args, context)?,
        Command::Search(args) => search::run(&args, context)?,
        Command::Changes(args) => changes::run(&args, context)?,
        Command::Integrate(args) => integrate::run(&args, context)?,
        Command::AnswerHook(args) => integrate::answer_hook(&args),
        Command::Tap(args) => integrate::tap(&args),
        Command::PiWorkers => context.client()?.supervise_pi_workers()?,
        Command::Link { read_only } => context.client()?.serve_link(read_only)?,
        Command::DemoAgent => _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn mention_if_missing(file: &std::path::Path) {
    if !file.exists() {
        let file = text::clean(&file.to_string_lossy());
        remark!("note: {file} does not exist, so the defaults apply");
    }
}

fn mention_filters(settings: &Settings) {
    if let Some(note) = settings.filter_note() {
        remark!("note: {note}");
    }
}

/// Passes on the result of looking up a session. After a failure it mentions the settings' filters,
/// which may have hidden the session.
fn found<T>(client: &Client, resolved: ApiResult<T>) -> Result<T> {
    Ok(resolved.inspect_err(|_| mention_filters(client.settings()))?)
}

impl SessionArg {
    fn resolve(&self, client: &Client, subagent: Option<&str>) -> Result<Target> {
        found(client, client.resolve_target(&self.session, subagent))
    }
}

impl Context {
    fn host(&self) -> &LocalHost {
        &self.origin.host
    }

    fn load(&self) -> Result<LiveSettings> {
        Ok(LiveSettings::load(self.origin.clone(), self.tolerate_config_error)?)
    }

    /// Loads the settings for a one-shot command, which logs only under `--verbose` and never to a
    /// file.
    fn settings(&self) -> Result<LiveSettings> {
        let settings = self.load()?;
        if settings.current.settings.verbose {
            logging::start(Console::Command, None, true);
        }
        if let Some(file) = &self.origin.file
            && *file != self.host().config_file()
        {
            mention_if_missing(file);
        }
        if let Some(error) = &settings.error {
            let reason = &error.message;
            remark!("warning: config file ignored, running on flags and defaults: {reason}");
        }
        Ok(settings)
    }

    fn client(&self) -> Result<Client> {
        self.settings().map(Client::for_command)
    }

    fn has_flag(&self, setting: &str) -> bool {
        self.origin.flags.contains_key(setting)
    }

    /// Prints what was done, as a sentence or as `{"ok": true, "message": …}`.
    fn done(&self, message: &str) -> Result<()> {
        self.print_line(&serde_json::json!({"ok": true, "message": message}), &text::clean(message))
    }

    /// Prints `value` as one line of JSON under `--json`, and `text` otherwise.
    fn print_line(&self, value: &impl Serialize, text: &str) -> Result<()> {
        say!("{}", if self.json { serde_json::to_string(value)? } else { text.to_owned() });
        Ok(())
    }

    fn print_table(&self, columns: &[Column], rows: impl Iterator<Item = Vec<Cell>>) {
        say!("{}", Output::detect(self.host()).table(columns, rows));
    }
}

/// A parser for an argument that takes one of an enum's `names`.
fn one_of<T: FromStr + Default + Clone + Send + Sync + 'static>(
    names: impl IntoIterator<Item = impl Into<PossibleValue>>,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).map(|name| name.parse().unwrap_or_default())
}

fn join_with_dots(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn warn(warnings: &[String]) {
    for warning in warnings {
        remark!("warning: {}", text::clean(warning));
    }
}

fn print_json(value: &impl Serialize) -> Result<()> {
    say!("{}", serde_json::to_string_pretty(value)?);
    Ok(())
}

fn usage_error(message: impl AsRef<str>) -> anyhow::Error {
    SettingsError::about(&[], message).into()
}
