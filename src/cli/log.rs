//! `last` and `log`: what a session has said and done.

use std::time::Duration;

use anyhow::{Result, bail};

use super::{Context, SessionArg, print_json};
use crate::api::Client;
use crate::model::ids::Target;
use crate::model::request::Query;
use crate::model::session::Session;
use crate::model::time::Timestamp;
use crate::model::timeline::{Entry, EntryKind, LastReply};
use crate::model::{report, text};

const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct LastArgs {
    #[command(flatten)]
    target: SessionArg,
    /// Read this subagent instead, given by its id, name or task
    #[arg(long, value_name = "ID")]
    subagent: Option<String>,
}

#[derive(clap::Args)]
pub struct LogArgs {
    #[command(flatten)]
    of: LastArgs,
    /// How many of the latest entries to print
    #[arg(short = 'n', long = "lines", value_name = "N", default_value_t = 40)]
    count: usize,
    /// Keep printing new entries until stopped
    #[arg(long, short)]
    follow: bool,
}

impl LastArgs {
    fn target(&self, client: &Client) -> Result<Target> {
        let target = self.target.resolve(client, self.subagent.as_deref())?;
        if target.subagent.is_none() {
            client.looked_at(&target.session_id);
        }
        Ok(target)
    }
}

pub fn last(args: &LastArgs, context: &Context) -> Result<()> {
    let client = context.client()?;
    let target = args.target(&client)?;
    let Some(reply) = client.query::<Option<LastReply>>(Query::LastReply(target.clone()))? else {
        match client.query::<Session>(Query::Inspect(target.session_id.clone())) {
            Ok(session) if target.subagent.is_none() && !session.is_ended() => bail!(
                "it has not replied yet ({}); `agent-watchdog wait {}` waits for the end of its turn",
                report::state(&session, Timestamp::now()),
                session.short_id
            ),
            _ => bail!("it has not replied yet"),
        }
    };
    if reply.prompted_since {
        remark!("note: its latest prompt has no reply, so this is the one before");
    } else if reply.unfinished {
        remark!("note: its turn went on after this, and has no closing reply");
    }
    print_reply(&target, &reply, context)
}

pub fn print_reply(target: &Target, reply: &LastReply, context: &Context) -> Result<()> {
    if context.json {
        return print_json(&serde_json::json!({
            "sessionId": target.session_id, "text": reply.text, "at": reply.at,
            "promptedSince": reply.prompted_since, "unfinished": reply.unfinished,
        }));
    }
    say!("{}", text::inert(reply.text.replace("\r\n", "\n").trim_end()));
    Ok(())
}

pub fn log(args: &LogArgs, context: &Context) -> Result<()> {
    let client = context.client()?;
    let target = args.of.target(&client)?;
    let is_enough = |entries: &[Entry]| entries.len() >= args.count.max(1);
    let mut entries = client.read_back(&target, None, &is_enough)?.entries;
    let mut printed = entries.last().map(|entry| entry.offset);
    entries.drain(..entries.len().saturating_sub(args.count));
    loop {
        for entry in entries {
            let is_speech = matches!(entry.kind, EntryKind::Prompt | EntryKind::Reply);
            let entry = if is_speech { entry } else { entry.cut() };
            context.print_line(&entry, &line(&entry))?;
        }
        if !args.follow || super::stdout::has_failed() {
            return Ok(());
        }
        std::thread::sleep(POLL);
        let is_known =
            |entries: &[Entry]| entries.first().is_some_and(|first| Some(first.offset) <= printed);
        entries = client.read_back(&target, None, &is_known)?.entries;
        entries.retain(|entry| Some(entry.offset) > printed);
        printed = entries.last().map(|entry| entry.offset).or(printed);
    }
}

/// Formats an entry. The lines of a prompt or a reply stand under one another.
pub fn line(entry: &Entry) -> String {
    let time = entry.at.map(|at| at.local("%T")).unwrap_or_default();
    let text = entry.text.trim_end().replace('\n', &format!("\n{:18}", ""));
    format!("{time:8}  {:6}  {text}", entry.kind)
}
