//! The commands that install the program, keep it running and diagnose it.

mod completions;
mod doctor;
mod guide;
mod install;
mod job;
mod link;
mod man;
mod migration;
mod service;
mod steps;
mod uninstall;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::{Context, print_json, usage_error, warn};
use crate::model::text;
use crate::system::host::{self, LocalHost};
use crate::system::service::Warnings;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set up the service, the integrations, messaging and your phone, a step at a time
    Setup(guide::Args),
    /// Run the daemon now and at every login. Settings given as flags are saved to the file
    Install(install::Args),
    /// Stop the daemon and remove its service. Settings are kept
    Uninstall(uninstall::Args),
    /// Put this program on your PATH with a symlink
    Link(link::Args),
    /// Start, stop or restart the installed daemon, or show its status
    Service(service::Args),
    /// Check everything that the watchdog depends on, and say how to fix what is wrong
    Doctor(doctor::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Print the manual page
    Man(man::Args),
}

pub fn run(command: &Command, context: &Context) -> Result<ExitCode> {
    match command {
        Command::Service(args) => return service::run(args, context),
        Command::Doctor(args) => return doctor::run(args, context),
        Command::Setup(args) => guide::run(args, context)?,
        Command::Install(args) => install::run(args, context)?,
        Command::Uninstall(args) => uninstall::run(args, context)?,
        Command::Link(args) => link::run(args, context)?,
        Command::Completions(args) => completions::run(args),
        Command::Man(args) => man::run(args, context)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// What a command of several steps has done.
#[derive(Default, Serialize)]
struct Report {
    ok: bool,
    done: Vec<String>,
    warnings: Warnings,
    error: Option<String>,
}

impl Report {
    /// Runs `steps` and prints what they did, even if one of them fails.
    fn of(context: &Context, steps: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let mut report = Self::default();
        let outcome = steps(&mut report);
        report.ok = outcome.is_ok();
        report.error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        if context.json {
            print_json(&report)?;
        } else {
            for line in &report.done {
                say!("{}", text::clean(line));
            }
            warn(&report.warnings);
        }
        outcome
    }
}

/// Returns the absolute path of the program given to `--menubar-bin`. Fails if it is not
/// executable.
fn menubar_program(given: Option<&Path>, host: &LocalHost) -> Result<Option<PathBuf>> {
    match given.map(|path| host.absolute(path, None)) {
        Some(path) if !host::is_executable(&path) => Err(usage_error(format!(
            "--menubar-bin: {} is not an executable file; build your viewer first, and give the path of its program",
            path.display()
        ))),
        program => Ok(program),
    }
}
