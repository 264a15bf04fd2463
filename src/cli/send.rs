//! `send`, `interrupt` and `retry`: show what would happen, ask, and do it.

use std::io::{BufRead, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use crossterm::style::Color;

use super::table::Output;
use super::{Context, SessionArg, found, print_json, usage_error};
use crate::api::Client;
use crate::model::message;
use crate::model::request::{Control, ControlRequest, Prepared, Preview};
use crate::model::text;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("what").required(true),
    // Left to itself, clap names the group before the session.
    override_usage = "agent-watchdog send [OPTIONS] <SESSION> <TEXT|--handoff|--stop>",
    after_help = "Nothing is sent unless message-agents is set, or --message-agents is given."
)]
pub struct SendArgs {
    #[command(flatten)]
    target: SessionArg,
    /// Your own message. It starts a turn, or steers the running one
    #[arg(group = "what")]
    text: Option<String>,
    /// Ask for a handoff
    #[arg(long, group = "what")]
    handoff: bool,
    /// Ask it to stop at a safe point
    #[arg(long, group = "what")]
    stop: bool,
    /// Hold the message until the running turn ends
    #[arg(long)]
    after_turn: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct InterruptArgs {
    #[command(flatten)]
    target: SessionArg,
    /// Interrupt only this subagent: its id or name as `inspect` shows it
    #[arg(long, value_name = "ID")]
    subagent: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct RetryArgs {
    #[command(flatten)]
    target: SessionArg,
    /// What to say in place of the plain request to try again
    text: Option<String>,
    /// Switch to this model, which then stays for later turns
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// Switch to this reasoning effort
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    effort: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args, Clone, Copy)]
pub struct Consent {
    /// Do not ask first. Needed when there is no terminal
    #[arg(long, short)]
    pub yes: bool,
}

pub fn send(args: &SendArgs, context: &Context) -> Result<ExitCode> {
    let control = if args.handoff {
        Control::Handoff
    } else if args.stop {
        Control::Stop
    } else {
        Control::Message
    };
    check_text(args.text.as_deref())?;
    if let Some(word @ ("handoff" | "stop")) = args.text.as_deref() {
        remark!("note: this sends the bare word {word:?}; --{word} sends the full request");
    }
    let client = context.client()?;
    let id = found(&client, client.resolve(&args.target.session))?;
    let request = ControlRequest {
        text: args.text.clone(),
        after_turn: args.after_turn,
        ..ControlRequest::new(&id, control)
    };
    carry_out(request, args.consent, &client, context)
}

pub fn interrupt(args: &InterruptArgs, context: &Context) -> Result<ExitCode> {
    let client = context.client()?;
    let target =
        found(&client, client.resolve_target(&args.target.session, args.subagent.as_deref()))?;
    carry_out(ControlRequest::new(target, Control::Interrupt), args.consent, &client, context)
}

pub fn retry(args: &RetryArgs, context: &Context) -> Result<ExitCode> {
    check_text(args.text.as_deref())?;
    let client = context.client()?;
    let id = found(&client, client.resolve(&args.target.session))?;
    let control = Control::Retry { model: args.model.clone(), effort: args.effort.clone() };
    let request = ControlRequest { text: args.text.clone(), ..ControlRequest::new(&id, control) };
    carry_out(request, args.consent, &client, context)
}

fn check_text(text: Option<&str>) -> Result<()> {
    text.map_or(Ok(()), |text| message::check_length(&message::sendable(text)).map_err(usage_error))
}

pub fn carry_out(
    mut request: ControlRequest,
    consent: Consent,
    client: &Client,
    context: &Context,
) -> Result<ExitCode> {
    let own = client.settings();
    request.message_agents =
        context.origin.flags.contains_key("message-agents").then_some(own.message_agents);
    request.delivery = context.origin.flags.contains_key("delivery").then_some(own.delivery);
    let Prepared { preview, ticket } = client.prepare(&request)?;
    if !context.json || (!consent.yes && std::io::stdin().is_terminal()) {
        let shown = describe(&preview, &request, Output::detect(context.host()));
        if context.json { remark!("{shown}") } else { say!("{shown}") }
    }
    if own.dry_run {
        return if context.json {
            print_json(&preview).map(|()| ExitCode::SUCCESS)
        } else {
            Ok(context.done("dry-run: nothing was sent"))
        };
    }
    let Some(ticket) = ticket else {
        bail!("nothing was sent: {}", preview.refusal.unwrap_or_default());
    };
    consent.obtain(if preview.text.is_some() { "Send it?" } else { "Interrupt it?" })?;
    let waiting = |message: &str| {
        if !context.json {
            remark!(
                "{message}. No engine is running, so this command waits for it; Ctrl-C withdraws it."
            );
        }
    };
    Ok(context.done(&client.commit(&ticket, waiting)?))
}

impl Consent {
    pub fn obtain(self, question: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        if !std::io::stdin().is_terminal() {
            return Err(usage_error(
                "there is no terminal to ask on, so nothing was done; pass --yes",
            ));
        }
        // A `y` that was typed before the question was shown is no answer to it.
        let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
        write!(std::io::stderr(), "{question} [y/N] ")?;
        let mut answer = String::new();
        std::io::stdin().lock().read_line(&mut answer)?;
        if matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            Ok(())
        } else {
            bail!("not confirmed, so nothing was done")
        }
    }
}

fn describe(preview: &Preview, request: &ControlRequest, output: Output) -> String {
    let waiting = if preview.refusal.is_some() { "none" } else { "none yet; it will wait" };
    let mut lines = vec![
        format!("To     {}", preview.target),
        format!("State  {}", preview.state),
        format!("Route  {}", preview.route.as_deref().unwrap_or(waiting)),
    ];
    lines.extend(request.particulars().map(|particulars| format!("With   {particulars}")));
    lines = lines.iter().map(|line| text::clean(line)).collect();
    for check in &preview.checks {
        let mark = if check.passed {
            output.paint("✓", Some(Color::DarkGreen))
        } else {
            output.paint("✗", Some(Color::DarkYellow))
        };
        lines.push(format!("  {mark} {}", text::clean(&check.finding)));
    }
    lines.extend(preview.text.as_ref().map(|words| format!("Text   {words}")));
    lines.join("\n")
}
