//! `resume`: a fresh session that starts from a session's handoff.

use anyhow::{Context as _, Result};

use super::send::{self, Consent};
use super::{Context, SessionArg, found};
use crate::api::Client;
use crate::model::action::{Action, Control, ControlRequest, ResumeFlags};
use crate::model::reply::Prepared;
use crate::model::session::Provider;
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
    /// Keep bypass, full access and the like, even if a sandbox or a restriction cannot be carried over
    #[arg(long, conflicts_with = "plain")]
    keep_permissions: bool,
    /// Begin the new session in the same process, and open no pane
    #[arg(long, conflicts_with_all = ["print", "plain", "keep_permissions", "agent"])]
    here: bool,
    /// Carry the work to this agent, with its own defaults. If there is no handoff, that agent is told to read the transcript
    #[arg(long, conflicts_with = "keep_permissions", value_parser = super::one_of::<Provider>(Provider::KNOWN))]
    agent: Option<Provider>,
    #[command(flatten)]
    consent: Consent,
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let client = context.client()?;
    if args.here {
        let request = ControlRequest::new(args.target.resolve(&client, None)?, Control::Resume);
        return send::carry_out(request, args.consent, &client, context);
    }
    let id = match args.agent {
        Some(_) => args.target.resolve(&client, None)?.session_id,
        None => found(&client, client.resolve_with_handoff(&args.target.session))?,
    };
    let keeping = ResumeFlags::of_flags(args.plain, args.keep_permissions);
    let prepared = client.prepare(Action::Resume {
        session: id,
        keeping,
        agent: args.agent,
        by_agent: false,
    })?;
    let heading = format!("In a new pane, leaving {} as it is", prepared.preview.target);
    start(prepared, &heading, args.print, args.consent, &client, context)
}

/// Shows a prepared command with its notes, and then prints it, or asks and runs it.
pub fn start(
    Prepared { preview, ticket, command, .. }: Prepared,
    heading: &str,
    only_prints: bool,
    consent: Consent,
    client: &Client,
    context: &Context,
) -> Result<()> {
    let (ticket, launch) = ticket.zip(command).context("it cannot be started")?;
    for check in preview.checks {
        remark!("note: {}", text::clean(&check.finding));
    }
    let line = launch.shell_line();
    if only_prints || client.settings().dry_run {
        let document = serde_json::json!({"cwd": launch.cwd, "argv": launch.argv, "command": line});
        return context.print_line(&document, &line);
    }
    remark!("{heading}:\n  {}", text::clean(&line));
    consent.obtain("Start it?")?;
    context.done(&client.commit(ticket)?.message)
}
