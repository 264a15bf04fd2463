//! `completions`: a shell's completion script, from the same definition that parses the arguments.

use clap_complete::Shell;

use crate::cli::definition;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to print the script for
    shell: Shell,
}

pub fn run(args: &Args) {
    // The script is built in memory, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut definition(), "agent-watchdog", &mut script);
    say!("{}", String::from_utf8_lossy(&script).trim_end());
}
