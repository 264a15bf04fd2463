//! `events`: what has happened.

use std::time::Duration;

use anyhow::Result;

use super::Context;
use crate::model::event::Event;
use crate::model::spend::{Period, parse_time};
use crate::model::text;
use crate::model::time::Timestamp;

const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    /// Keep printing new events until stopped
    #[arg(long, short)]
    follow: bool,
    /// Print only the events from this time on: 12h, yesterday, 2026-12-24 or '2026-12-24 18:30'
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let client = context.client()?;
    let mut feed = client.events(args.since.unwrap_or_default());
    let ids = &client.settings().session;
    if ["cwd", "provider"].iter().any(|key| context.has_flag(key)) {
        remark!("note: only --session filters events");
    }
    let wanted = |event: &Event| {
        let Some(session) = &event.session_id else { return ids.is_empty() };
        ids.is_empty() || ids.iter().any(|id| session.starts_with(id) || session.ends_with(id))
    };
    loop {
        let mut events = feed.take();
        events.retain(wanted);
        for event in &events {
            context.print_line(event, &line(event))?;
            if super::stdout::has_failed() {
                return Ok(());
            }
        }
        if !args.follow {
            if events.is_empty() && !context.json {
                explain_no_events(!ids.is_empty(), args.since);
            }
            return Ok(());
        }
        std::thread::sleep(POLL);
    }
}

fn explain_no_events(is_filtered: bool, since: Option<Timestamp>) {
    if is_filtered {
        say!("No event matches the session filter, which takes ids and short ids.");
    } else if since.is_some() {
        say!("No events {}.", Period { since, until: None }.words());
    } else {
        say!("No events yet. They are recorded while `agent-watchdog watch` or the TUI runs.");
    }
}

fn line(event: &Event) -> String {
    let dry_run = if event.dry_run { " (dry-run)" } else { "" };
    let (time, message) = (event.at.local("%F %T"), text::clean(&event.message()));
    format!("{time}  {:8}  {:19}  {message}{dry_run}", event.level, event.kind)
}
