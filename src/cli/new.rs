//! `new`: an agent or a shell in a new pane.

use std::io::IsTerminal;

use anyhow::{Context as _, Result};
use clap::builder::NonEmptyStringValueParser;

use super::Context;
use crate::model::action::{Action, NewSession};
use crate::model::session::Provider;
use crate::model::text;

#[derive(clap::Args)]
#[command(
    after_help = "It returns once the session is under way, or waits at a trust dialog. In a pipe or with --json it prints {sessionId, surfaceId, name, cwd, lifecycle}."
)]
pub struct Args {
    /// The session's first prompt, which is passed as an argument and never typed
    #[arg(allow_hyphen_values = true, value_parser = prompt)]
    prompt: Option<String>,
    /// What to start
    #[arg(long, default_value = "claude", value_parser = super::one_of::<Provider>(Provider::KNOWN))]
    agent: Provider,
    /// The folder to start in. Write HOST:PATH for a folder on another host
    #[arg(long, value_name = "PATH", value_hint = clap::ValueHint::AnyPath, default_value = ".")]
    dir: String,
    /// A name for the session, which other commands then accept
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Start in a git worktree on this branch, beside the repository. The worktree and the branch are created if they do not exist
    #[arg(long, value_name = "BRANCH")]
    worktree: Option<String>,
    /// Flags for the agent itself
    #[arg(last = true, value_name = "AGENT FLAGS")]
    flags: Vec<String>,
    /// It never asks, but scripts may say so as they do elsewhere
    #[arg(long, short, hide = true)]
    yes: bool,
}

/// Accepts a prompt that begins with a hyphen, such as a list, but not a misspelt flag.
fn prompt(typed: &str) -> Result<String, &'static str> {
    match typed.trim() {
        "" => Err("it is empty"),
        word if word.starts_with('-') && !word.contains(char::is_whitespace) => {
            Err("`new` has no such flag; the agent's own go after --")
        }
        _ => Ok(typed.to_owned()),
    }
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let client = context.client()?;
    let new = NewSession {
        provider: args.agent,
        folder: client.folder(&args.dir),
        name: args.name.as_deref().map(text::clean),
        worktree: args.worktree.clone(),
        prompt: args.prompt.clone(),
        flags: args.flags.clone(),
        by_agent: false,
    };
    if client.settings().dry_run {
        return context.done("dry-run: nothing was started");
    }
    let session = client.perform(Action::Start(new))?.session.context("no session was reported")?;
    if session.display_state.needs_person() && session.surface_id.is_some() {
        remark!(
            "note: {} needs you ({}); `agent-watchdog focus {}` goes there",
            session.label(),
            session.lifecycle_detail.as_deref().unwrap_or("a dialog"),
            session.short_id
        );
    }
    if !context.json && std::io::stdout().is_terminal() {
        let folder = text::clean(session.cwd.as_deref().unwrap_or_default());
        say!("Started {} in {folder}.", session.label());
        return Ok(());
    }
    let started = serde_json::json!({
        "sessionId": session.session_id, "surfaceId": session.surface_id, "name": session.name,
        "cwd": session.cwd, "lifecycle": session.lifecycle,
    });
    say!("{started}");
    Ok(())
}
