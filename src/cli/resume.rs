//! `resume`: a fresh agent in a new pane, starting from a session's handoff.

use std::process::ExitCode;

use anyhow::Result;

use super::send::Consent;
use super::{Context, Target};
use crate::engine::naming;
use crate::engine::reach;
use crate::model::text;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Print the command, and start nothing
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    consent: Consent,
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let settings = context.settings()?;
    let name = &args.target.session;
    let (observed, observer) = context.pick(&settings, |sessions| {
        naming::resolve(sessions, name).cloned().or_else(|error| {
            // Of several in one folder, only one may have a handoff.
            let mut able = sessions.to_vec();
            able.retain(|observed| observed.session.handoff.is_some());
            naming::resolve(&able, name).cloned().map_err(|_| error)
        })
    })?;
    let launch = reach::successor(&observed, context.host())?;
    if args.print || settings.current.settings.dry_run {
        let described = serde_json::json!({"cwd": launch.cwd, "argv": launch.argv, "command": launch.shell_line()});
        say!("{}", if context.json { described.to_string() } else { launch.shell_line() });
        return Ok(ExitCode::SUCCESS);
    }
    remark!(
        "In a new pane, leaving {} as it is:\n  {}",
        observed.session.label(),
        text::clean(&launch.shell_line())
    );
    args.consent.obtain("Start it?")?;
    Ok(context.done(&reach::resume(&observed, &observer, &launch)?))
}
