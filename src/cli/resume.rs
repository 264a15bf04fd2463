//! `resume`: a fresh agent in a new pane, starting from a session's handoff.

use std::process::ExitCode;

use anyhow::Result;

use super::send::Consent;
use super::{Context, SessionArg, found};
use crate::api::PreparedResume;
use crate::model::text;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: SessionArg,
    /// Print the command, and start nothing
    #[arg(long)]
    print: bool,
    /// Start it with the agent's defaults, not the old session's model, flags and environment
    #[arg(long)]
    plain: bool,
    #[command(flatten)]
    consent: Consent,
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let client = context.client()?;
    let id = found(&client, client.resolve_with_handoff(&args.target.session))?;
    let PreparedResume { label, command: launch, hides_a_value, ticket } =
        client.prepare_resume(&id, args.plain)?;
    if hides_a_value {
        remark!(
            "note: <hidden> stands for a value that may hold a secret; `resume` itself passes it on"
        );
    }
    if args.print || client.settings().dry_run {
        let described = serde_json::json!({"cwd": launch.cwd, "argv": launch.argv, "command": launch.shell_line()});
        say!("{}", if context.json { described.to_string() } else { launch.shell_line() });
        return Ok(ExitCode::SUCCESS);
    }
    remark!("In a new pane, leaving {label} as it is:\n  {}", text::clean(&launch.shell_line()));
    args.consent.obtain("Start it?")?;
    Ok(context.done(&client.commit(&ticket, |_| ())?))
}
