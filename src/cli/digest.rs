//! `digest`: what happened while you were away.

use std::time::Duration;

use anyhow::Result;

use super::report::with_progress;
use super::{Context, join_with_dots, print_json, warn};
use crate::model::event::{Event, EventKind};
use crate::model::reply::PendingMessages;
use crate::model::request::Query;
use crate::model::spend::{Period, Run, parse_time};
use crate::model::text::{self, counted};
use crate::model::time::{Timestamp, brief};

/// The most events printed under one heading; the latest are kept. The JSON output has them all.
const MAX_EVENTS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Summarise from this time on: 12h, yesterday, 2026-12-24 or '2026-12-24 18:30'
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = parse_time)]
    since: Timestamp,
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let client = context.client()?;
    let digest = with_progress(|progress| client.digest(args.since, progress))?;
    let period = Period::since(digest.since).words();
    let PendingMessages { pending, .. } = client.query(Query::Pending)?;
    let held = pending.iter().filter(|message| message.needs_confirmation).count();
    if context.json {
        print_json(&digest)?;
    } else if digest.runs.is_empty() && digest.events.is_empty() && held == 0 {
        say!("Nothing has happened {period}.");
    } else {
        let sessions = digest.runs.iter().map(|run| run.session_ids.len()).sum();
        let (sessions, cost) = (counted(sessions, "session"), digest.total.cost());
        let mut lines = outcome(&digest.runs, held);
        lines.push(format!("{sessions} {period}, {cost} at list price"));
        lines.extend(event_lines(&digest.events));
        lines.extend(digest.runs.iter().flat_map(describe));
        say!("{}", lines.iter().map(|line| text::clean(line)).collect::<Vec<_>>().join("\n"));
    }
    super::mention_filters(client.settings());
    warn(&digest.warnings);
    Ok(())
}

/// Says how things stand now, and names each session that needs a person. `held` messages wait for a yes.
fn outcome(runs: &[Run], held: usize) -> Vec<String> {
    let (mut counts, mut calls) = (Vec::<(&str, usize)>::new(), Vec::new());
    if held > 0 {
        let held = counted(held, "message");
        calls.push(format!("Needs you: {held} to confirm; see `agent-watchdog pending`"));
    }
    for run in runs {
        if run.display_state.needs_person() {
            let doing = run.doing.as_deref().unwrap_or(run.display_state.word());
            calls.push(format!("Needs you: {}: {}", run.name, text::fit(doing, 100)));
            continue;
        }
        let is_stopped = run.over_limit.is_some_and(|over| over.stopped);
        let word = if is_stopped { "stopped at a limit" } else { run.display_state.word() };
        match counts.iter_mut().find(|(known, _)| *known == word) {
            Some((_, count)) => *count += 1,
            None => counts.push((word, 1)),
        }
    }
    let counts: Vec<String> =
        counts.iter().map(|(word, count)| format!("{count} {word}")).collect();
    match (calls.is_empty(), counts.is_empty()) {
        (true, true) => calls.push("Nothing needs you.".into()),
        (true, false) => calls.push(format!("Nothing needs you: {}.", counts.join(", "))),
        (false, false) => calls.push(format!("The rest: {}.", counts.join(", "))),
        (false, true) => {}
    }
    calls
}

fn describe(run: &Run) -> Vec<String> {
    let alerts = run.alerts.iter().map(|(kind, times)| match times {
        1 => kind.to_string(),
        _ => format!("{kind} ×{times}"),
    });
    let alerts: Vec<String> = alerts.collect();
    let figures = [
        (run.session_ids.len() > 1).then(|| counted(run.session_ids.len(), "session")),
        Some(counted(run.turns as usize, "turn")),
        Some(run.usage.cost()),
        run.changes.map(|totals| totals.to_string()),
        (run.handoffs > 0).then(|| counted(run.handoffs, "handoff")),
        (run.waited_ms > 0)
            .then(|| format!("waited {} for you", brief(Duration::from_millis(run.waited_ms)))),
        (!alerts.is_empty()).then(|| format!("alerts: {}", alerts.join(", "))),
    ];
    let doing =
        run.doing.as_ref().map(|doing| format!(" · {}", text::fit(doing, 100))).unwrap_or_default();
    let state = match run.over_limit {
        Some(over) if over.stopped => over.to_string(),
        Some(over) => format!("{}, {over}", run.display_state.word()),
        None => run.display_state.word().to_owned(),
    };
    let title = format!("{}: {state}{doing}", run.name);
    let head = [String::new(), title, format!("  {}", join_with_dots(figures))];
    head.into_iter().chain(event_lines(&run.events)).collect()
}

fn event_lines(events: &[Event]) -> Vec<String> {
    // A nudge has two events: its policy's, and that of its arrival.
    let nudges: Vec<_> = events.iter().filter(|event| event.kind == EventKind::Policy).collect();
    let is_news = |event: &&Event| match event.kind {
        EventKind::Finished => false,
        EventKind::MessageSent if event.message_id.is_some() => {
            nudges.iter().all(|nudge| nudge.message_id != event.message_id)
        }
        _ => true,
    };
    let shown: Vec<&Event> = events.iter().filter(is_news).collect();
    let skipped = shown.len().saturating_sub(MAX_EVENTS);
    let line = |event: &&Event| {
        // The session's name is left out, because the heading has it.
        let what = event.text_with_excerpt();
        let dry_run = if event.dry_run { " (dry-run)" } else { "" };
        format!("  {}  {what}{dry_run}", event.at.local("%a %R"))
    };
    let more = (skipped > 0).then(|| {
        format!("  {} before these; `agent-watchdog events` has all", counted(skipped, "event"))
    });
    more.into_iter().chain(shown[skipped..].iter().map(line)).collect()
}
