//! `answer`: shows an agent's whole request, and answers exactly that request.

use anyhow::{Context as _, Result};

use super::send::Consent;
use super::{Context, SessionArg, found};
use crate::model::action::Action;
use crate::model::now::Answer;
use crate::model::reply::Prepared;
use crate::model::text;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("what"),
    group = clap::ArgGroup::new("answer").args(["choices", "allow", "mode", "text", "deny"]).multiple(true).required(true),
    override_usage = "agent-watchdog answer [OPTIONS] <SESSION> <--allow|--mode MODE|--deny [WHY]|--text TEXT|CHOICE...>",
    after_help = "Examples:
  answer shop 2                      The second choice
  answer shop Red 'Tests, Docs'      Two questions, of which the second takes several choices
  answer shop --text 'Mauve, please' Your own words
  answer shop --mode acceptEdits     Approve a plan, and let Claude Code edit without asking

It needs message-agents, and for Claude Code `integrate claude --with answers`."
)]
pub struct Args {
    #[command(flatten)]
    target: SessionArg,
    /// A choice's label or number, one for each question. Join several choices with commas
    #[arg(group = "what", value_name = "CHOICE")]
    choices: Vec<String>,
    /// Allow the request this one time
    #[arg(long, group = "what")]
    allow: bool,
    /// Approve a plan, with the permission mode that follows: default, acceptEdits or auto
    #[arg(long, value_name = "MODE", conflicts_with_all = ["choices", "text", "deny"])]
    mode: Option<String>,
    /// Answer in your own words, once for each question. For a plan, this sends it back with your words as feedback
    #[arg(long, group = "what", value_name = "TEXT", allow_hyphen_values = true)]
    text: Vec<String>,
    /// Deny the request. You can add a reason for the agent
    #[arg(long, group = "what", value_name = "WHY", num_args = 0..=1, default_missing_value = "")]
    deny: Option<String>,
    /// Answer only this request, which is `now.requestId` in the status
    #[arg(long, value_name = "ID")]
    request: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let answer = match (&args.deny, &args.mode) {
        (Some(why), _) if why.trim().is_empty() => Answer::Deny(None),
        (Some(why), _) => Answer::Deny(Some(why.trim().to_owned())),
        (_, Some(mode)) => Answer::Approve(mode.clone()),
        _ if args.allow => Answer::Allow,
        _ if !args.text.is_empty() => Answer::Write(args.text.clone()),
        _ => Answer::Choose(args.choices.clone()),
    };
    let client = context.client()?;
    let id = found(&client, client.resolve(&args.target.session))?;
    let action = Action::Answer { session: id, request_id: args.request.clone(), answer };
    let Prepared { preview, ticket, request_id, .. } = client.prepare(action)?;
    let shown = format!(
        "From     {}\nRequest  {}\nAsks     {}\nAnswer   {}",
        preview.target,
        request_id.unwrap_or_default(),
        preview.text.unwrap_or_default().trim_end().replace('\n', "\n         "),
        text::clean(&preview.route.unwrap_or_default())
    );
    if context.json {
        remark!("{shown}");
    } else {
        say!("{shown}");
    }
    if client.settings().dry_run {
        return context.done("dry-run: nothing was answered");
    }
    args.consent.obtain("Send this answer?")?;
    context.done(&client.commit(ticket.context("it cannot be answered")?)?.message)
}
