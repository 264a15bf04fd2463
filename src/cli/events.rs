//! `events`: the history, from the traces.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::Context;
use crate::engine::outputs::trace;
use crate::model::event::Event;
use crate::model::text;
use crate::system::lines::Cursor;

const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    /// Keep printing new events until stopped
    #[arg(long, short)]
    follow: bool,
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let live = context.settings()?;
    let (folder, ids) = (trace::folder(&live.current.state_file), &live.current.settings.session);
    if ["cwd", "provider"].iter().any(|key| context.origin.flags.contains_key(*key)) {
        remark!("note: only --session filters events");
    }
    let wanted = |event: &Event| {
        ids.is_empty()
            || event
                .session_id
                .as_ref()
                .is_some_and(|own| ids.iter().any(|id| own.starts_with(id) || own.ends_with(id)))
    };
    let mut cursors: HashMap<PathBuf, Cursor> = HashMap::new();
    loop {
        let mut known = std::mem::take(&mut cursors);
        let mut events = Vec::new();
        for path in trace::all_files(&folder) {
            let mut cursor = known.remove(&path).unwrap_or_default();
            events.extend(trace::read_events(&path, &mut cursor).into_iter().filter(wanted));
            cursors.insert(path, cursor);
        }
        events.sort_by_key(|event| event.at);
        for event in &events {
            // Nobody is reading any more.
            if writeln!(
                std::io::stdout(),
                "{}",
                if context.json { serde_json::to_string(event)? } else { line(event) }
            )
            .is_err()
            {
                return Ok(ExitCode::SUCCESS);
            }
        }
        if !args.follow {
            match (events.is_empty() && !context.json, ids.is_empty()) {
                (true, true) => say!(
                    "No events yet. They are recorded while `agent-watchdog watch` or the TUI runs."
                ),
                (true, false) => {
                    say!("No event matches the session filter, which takes ids and short ids.");
                }
                (false, _) => {}
            }
            return Ok(ExitCode::SUCCESS);
        }
        std::thread::sleep(POLL);
    }
}

fn line(event: &Event) -> String {
    let dry_run = if event.dry_run { " (dry-run)" } else { "" };
    format!(
        "{}  {:8}  {:15}  {}{dry_run}",
        event.at.local("%F %T"),
        event.level,
        event.kind,
        text::clean(&event.message)
    )
}
