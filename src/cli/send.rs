//! `send`, `interrupt` and `retry`: show what would happen, ask, and do it.

use std::fs::File;
use std::io::{BufRead, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context as _, Result, bail, ensure};
use crossterm::style::Color;

use super::table::Output;
use super::{Context, SessionArg, log, print_json, usage_error, wait};
use crate::api::{Client, Wait};
use crate::model::action::{Action, Control, ControlRequest};
use crate::model::ids::Ticket;
use crate::model::reply::{Prepared, Preview, WaitOutcome};
use crate::model::request::{DRY_RUN, Query};
use crate::model::timeline::LastReply;
use crate::model::{message, text};
use crate::system::files::MIB;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("what").required(true),
    // Left to itself, clap names the group before the session.
    override_usage = "agent-watchdog send [OPTIONS] <SESSION> <TEXT|--file PATH|--handoff|--stop>",
    after_help = "Nothing is sent unless message-agents is set, or --message-agents is given."
)]
pub struct SendArgs {
    #[command(flatten)]
    target: SessionArg,
    /// Your own message. It starts a turn, or steers the running one
    #[arg(group = "what")]
    text: Option<String>,
    /// Take the message from this file, or with - from standard input
    #[arg(long, group = "what", value_name = "PATH")]
    file: Option<PathBuf>,
    /// Ask for a handoff
    #[arg(long, group = "what")]
    handoff: bool,
    /// Ask the agent to stop at a safe point
    #[arg(long, group = "what")]
    stop: bool,
    /// Hold the message until the running turn ends
    #[arg(long)]
    pub after_turn: bool,
    /// Send it as your own prompt: unmarked, with its line breaks, @files and /commands
    #[arg(long, conflicts_with_all = ["handoff", "stop"])]
    verbatim: bool,
    /// Wait for the turn to end, and print the reply
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    limit: wait::Limit,
    /// Send it to this Pi worker. With --stop, this can also be a Claude Code subagent, whose parent is asked to stop it
    #[arg(long, value_name = "ID")]
    subagent: Option<String>,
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
    /// A message to send instead of the standard request to try again
    text: Option<String>,
    /// Switch to this model, which then stays for later turns
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// Retry only this Pi worker
    #[arg(long, value_name = "ID")]
    subagent: Option<String>,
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

pub fn send(args: &SendArgs, context: &Context) -> Result<()> {
    let control = match () {
        () if args.handoff => Control::Handoff,
        () if args.stop => Control::Stop,
        () if args.verbatim => Control::Verbatim,
        () => Control::Message,
    };
    let text = match &args.file {
        Some(file) => Some(read(file, context)?),
        None => args.text.clone(),
    };
    if args.verbatim {
        message::verbatim(text.as_deref().unwrap_or_default()).map_err(usage_error)?;
    } else {
        check_text(text.as_deref())?;
    }
    if let Some(word @ ("handoff" | "stop")) = text.as_deref() {
        remark!("note: this sends the bare word {word:?}; --{word} sends the full request");
    }
    let client = context.client()?;
    let target = args.target.resolve(&client, args.subagent.as_deref())?;
    let request = ControlRequest {
        text,
        after_turn: args.after_turn,
        ..ControlRequest::new(target.clone(), control)
    };
    if !args.wait || client.settings().dry_run {
        return carry_out(request, args.consent, &client, context);
    }
    let is_command = args.verbatim && request.text.as_deref().is_some_and(message::is_command);
    let last_reply = || client.query::<Option<LastReply>>(Query::LastReply(target.clone()));
    let before = last_reply()?.map(|reply| (reply.at, reply.text));
    // Only the reply goes to standard output.
    let ticket =
        preview_and_ask(request, args.consent, &client, context, true)?.context(DRY_RUN)?;
    let deadline = args.limit.timeout.map(|span| Instant::now() + span.0);
    remark!("{}", text::clean(&client.staying(deadline, mention_waiting).commit(ticket)?.message));
    let wait = Wait {
        sessions: vec![target.session_id.clone()],
        subagent: target.subagent.clone(),
        until: wait::AT_REST.into(),
        any: false,
        timeout: deadline.map(|at| at.saturating_duration_since(Instant::now())),
    };
    let WaitOutcome { session, reached: at_rest } = client.wait(&wait).remove(0);
    let is_new = |reply: &LastReply| {
        !reply.prompted_since
            && !reply.unfinished
            && before.as_ref().is_none_or(|(at, text)| (*at, text) != (reply.at, &reply.text))
    };
    let has_finished = at_rest && !session.display_state.needs_person();
    match last_reply()?.filter(is_new) {
        Some(reply) if has_finished => {
            client.looked_at(&target.session_id);
            log::print_reply(&target, &reply, context)
        }
        None if is_command && has_finished => Ok(()),
        _ if !at_rest => bail!("the wait timed out: {}", wait::line(&session)),
        _ => bail!("it was sent, but there is no reply: {}", wait::line(&session)),
    }
}

pub fn read(file: &Path, context: &Context) -> Result<String> {
    let mut text = String::new();
    let read = if file == Path::new("-") {
        std::io::stdin().take(MIB).read_to_string(&mut text)
    } else {
        File::open(context.host().absolute(file, None))
            .and_then(|file| file.take(MIB).read_to_string(&mut text))
    };
    read.map(|_| text.trim_start_matches('\u{feff}').to_owned()).map_err(|error| {
        usage_error(format!("{} cannot be read as UTF-8 text: {error}", file.display()))
    })
}

pub fn interrupt(args: &InterruptArgs, context: &Context) -> Result<()> {
    let client = context.client()?;
    let target = args.target.resolve(&client, args.subagent.as_deref())?;
    carry_out(ControlRequest::new(target, Control::Interrupt), args.consent, &client, context)
}

pub fn retry(args: &RetryArgs, context: &Context) -> Result<()> {
    check_text(args.text.as_deref())?;
    let client = context.client()?;
    let target = args.target.resolve(&client, args.subagent.as_deref())?;
    let control = Control::Retry { model: args.model.clone(), effort: args.effort.clone() };
    let request =
        ControlRequest { text: args.text.clone(), ..ControlRequest::new(target, control) };
    carry_out(request, args.consent, &client, context)
}

fn check_text(text: Option<&str>) -> Result<()> {
    text.map_or(Ok(()), |text| message::check_length(&message::sendable(text)).map_err(usage_error))
}

/// Prepares the request, shows its preview and asks for confirmation. Returns the ticket to commit,
/// or `None` in a dry run. With `to_stderr`, the preview's text goes to standard error.
fn preview_and_ask(
    mut request: ControlRequest,
    consent: Consent,
    client: &Client,
    context: &Context,
    to_stderr: bool,
) -> Result<Option<Ticket>> {
    let settings = client.settings();
    request.message_agents = client.messaging_flag();
    request.delivery = context.has_flag("delivery").then_some(settings.delivery);
    let question = match request.control {
        Control::Interrupt => "Interrupt it?",
        Control::Resume => "Resume it?",
        Control::Confirm { .. } => "Let it go?",
        _ => "Send it?",
    };
    let particulars = request.particulars();
    let Prepared { preview, ticket, .. } = client.prepare(Action::Control(request))?;
    if !context.json || (!consent.yes && std::io::stdin().is_terminal()) {
        let shown = describe(&preview, particulars, Output::detect(context.host()));
        if context.json || to_stderr { remark!("{shown}") } else { say!("{shown}") }
    }
    if settings.dry_run {
        if context.json {
            print_json(&preview)?;
        } else {
            say!("dry-run: nothing was sent");
        }
        return Ok(None);
    }
    let Some(ticket) = ticket else {
        bail!("nothing was sent: {}", preview.refusal.unwrap_or_default());
    };
    consent.obtain(question)?;
    Ok(Some(ticket))
}

pub fn carry_out(
    request: ControlRequest,
    consent: Consent,
    client: &Client,
    context: &Context,
) -> Result<()> {
    let Some(ticket) = preview_and_ask(request, consent, client, context, false)? else {
        return Ok(());
    };
    let client = if context.json { client.clone() } else { client.staying(None, mention_waiting) };
    context.done(&client.commit(ticket)?.message)
}

fn mention_waiting(message: &str) {
    remark!("{message}. No engine is running, so this command waits for it; Ctrl-C withdraws it.");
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
        let answer = ask(&format!("{question} [y/N]"))?;
        let is_yes = matches!(answer.to_lowercase().as_str(), "y" | "yes");
        ensure!(is_yes, "not confirmed, so nothing was done");
        Ok(())
    }
}

/// Asks on the terminal, and returns the line that is typed.
pub fn ask(question: &str) -> Result<String> {
    // Discard earlier input, so that a `y` typed before the question cannot answer it.
    let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
    write!(std::io::stderr(), "{question} ")?;
    let mut answer = String::new();
    ensure!(
        std::io::stdin().lock().read_line(&mut answer)? > 0,
        "no answer came, so that was not done"
    );
    Ok(answer.trim().to_owned())
}

pub fn describe(preview: &Preview, particulars: Option<String>, output: Output) -> String {
    let waiting = if preview.refusal.is_some() { "none" } else { "none yet; it will wait" };
    let mut lines = vec![
        format!("To     {}", preview.target),
        format!("State  {}", preview.state),
        format!("Route  {}", preview.route.as_deref().unwrap_or(waiting)),
    ];
    lines.extend(particulars.map(|particulars| format!("With   {particulars}")));
    lines = lines.iter().map(|line| text::clean(line)).collect();
    for check in &preview.checks {
        let (mark, color) =
            if check.passed { ("✓", Color::DarkGreen) } else { ("✗", Color::DarkYellow) };
        let mark = output.paint(mark, Some(color));
        lines.push(format!("  {mark} {}", text::clean(&check.finding)));
    }
    if let Some(words) = &preview.text {
        lines.push(format!("Text   {}", text::visible(words).replace('\n', "\n       ")));
    }
    lines.join("\n")
}
