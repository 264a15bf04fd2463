//! `completions`: a shell's completion script, from the same definition that parses the arguments.

use std::process::ExitCode;

use clap_complete::Shell;

use crate::cli::definition;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: &Args) -> ExitCode {
    // Into memory first, because the generator panics if its reader has gone.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut definition(), "agent-watchdog", &mut script);
    say!("{}", String::from_utf8_lossy(&script).trim_end());
    ExitCode::SUCCESS
}
