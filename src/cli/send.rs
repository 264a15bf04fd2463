//! `send`, `interrupt` and `retry`: show what would happen, ask, and do it.

use std::io::{BufRead, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use crossterm::style::Color;

use super::table::Output;
use super::{Context, Target, print_json, usage_error};
use crate::engine::client;
use crate::model::request::{Control, ControlRequest, Preview, Request};
use crate::model::text;
use crate::rules::delivery::text as wording;
use crate::settings::reload::LiveSettings;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("what").required(true),
    // Left to itself, clap names the group before the session.
    override_usage = "agent-watchdog send [OPTIONS] <SESSION> <TEXT|--handoff|--stop>",
    after_help = "Nothing is sent unless message-agents is set, or --message-agents is given."
)]
pub struct SendArgs {
    #[command(flatten)]
    target: Target,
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
    target: Target,
    /// Interrupt only this subagent: its id or name as `inspect` shows it
    #[arg(long, value_name = "ID")]
    subagent: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct RetryArgs {
    #[command(flatten)]
    target: Target,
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
    let settings = context.settings()?;
    let (target, _) = context.find(&settings, &args.target.session)?;
    let order = ControlRequest {
        text: args.text.clone(),
        after_turn: args.after_turn,
        ..ControlRequest::new(&target.session.session_id, control)
    };
    carry_out(order, args.consent, &settings, context)
}

pub fn interrupt(args: &InterruptArgs, context: &Context) -> Result<ExitCode> {
    let settings = context.settings()?;
    let (target, subagent) =
        context.find_with_subagent(&settings, &args.target.session, args.subagent.as_deref())?;
    carry_out(
        ControlRequest::new(&target.session.session_id, Control::Interrupt { subagent }),
        args.consent,
        &settings,
        context,
    )
}

pub fn retry(args: &RetryArgs, context: &Context) -> Result<ExitCode> {
    check_text(args.text.as_deref())?;
    let settings = context.settings()?;
    let (target, _) = context.find(&settings, &args.target.session)?;
    let control = Control::Retry { model: args.model.clone(), effort: args.effort.clone() };
    carry_out(
        ControlRequest {
            text: args.text.clone(),
            ..ControlRequest::new(&target.session.session_id, control)
        },
        args.consent,
        &settings,
        context,
    )
}

fn check_text(text: Option<&str>) -> Result<()> {
    text.map_or(Ok(()), |text| wording::check_length(&wording::sendable(text)).map_err(usage_error))
}

pub fn carry_out(
    mut order: ControlRequest,
    consent: Consent,
    settings: &LiveSettings,
    context: &Context,
) -> Result<ExitCode> {
    let own = &settings.current.settings;
    order.message_agents =
        context.origin.flags.contains_key("message-agents").then_some(own.message_agents);
    order.delivery = context.origin.flags.contains_key("delivery").then_some(own.delivery);
    let reply = client::ask(settings, Request::Preview(order.clone()), |_| ())?;
    let preview = reply.preview().map_err(|why| anyhow!(why))?;
    if !context.json || (!consent.yes && std::io::stdin().is_terminal()) {
        let shown = describe(&preview, &order.control, Output::detect(context.host()));
        if context.json { remark!("{shown}") } else { say!("{shown}") }
    }
    if own.dry_run {
        return if context.json {
            print_json(&preview).map(|()| ExitCode::SUCCESS)
        } else {
            Ok(context.done("dry-run: nothing was sent"))
        };
    }
    if let Some(why) = &preview.refusal {
        bail!("nothing was sent: {why}");
    }
    consent.obtain(if preview.text.is_some() { "Send it?" } else { "Interrupt it?" })?;
    let stays = order.after_turn && !context.json;
    let waiting = |message: &str| {
        if stays && message.contains("queued") {
            remark!(
                "{message}. No engine is running, so this command waits for it; Ctrl-C withdraws it."
            );
        }
    };
    let reply = client::ask(
        settings,
        Request::Perform(ControlRequest { text: preview.text, ..order }),
        waiting,
    )?;
    Ok(context.done(&reply.outcome().map_err(|why| anyhow!(why))?))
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

fn describe(preview: &Preview, control: &Control, output: Output) -> String {
    let waiting = if preview.refusal.is_some() { "none" } else { "none yet; it will wait" };
    let mut lines = vec![
        format!("To     {}", preview.target),
        format!("State  {}", preview.state),
        format!("Route  {}", preview.route.as_deref().unwrap_or(waiting)),
    ];
    lines.extend(control.particulars().map(|particulars| format!("With   {particulars}")));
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
