//! `status`: scans the sessions once and prints them.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use crossterm::style::Color;

use super::formats::Format;
use super::table::{Cell, Column, Output};
use super::{Context, print_json, usage_error};
use crate::model::session::{Attention, DisplayState, Level, Session};
use crate::model::text::{self, grouped, percent};
use crate::model::time::{Timestamp, brief, relative};
use crate::model::usage::{Usage, total_cost};

#[derive(clap::Args, Default)]
pub struct Args {
    /// Show ended sessions too. JSON always has them
    #[arg(long)]
    all: bool,
    /// Add token totals and their cost at list price
    #[arg(long)]
    cost: bool,
    /// Exit 1 if a session is critical or needs input
    #[arg(long)]
    check: bool,
    /// Print a summary for a status bar
    #[arg(long, value_enum)]
    format: Option<Format>,
}

const COLUMNS: [Column; 13] = [
    Column::new("AGENT").dropped(2),
    Column::new("ID").dropped(8),
    Column::new("NAME").shrinking(),
    Column::new("MODEL").dropped(4),
    Column::new("TOKENS").right().dropped(5),
    Column::new("CONTEXT").right(),
    Column::new("STATE"),
    Column::new("LAST").right().dropped(6),
    Column::new("CACHE").right().dropped(7),
    Column::new("PANE").dropped(1),
    Column::new("HANDOFF").dropped(3),
    Column::new("NOW").shrinking(),
    Column::new("COST").right(),
];

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    if context.json && args.format.is_some() {
        return Err(usage_error("--json and --format cannot be used together; choose one"));
    }
    let client = context.client()?;
    // A status bar calls every few seconds, so `--format` prefers the published status to a scan.
    let status = match args.format {
        Some(_) => client.published_status().unwrap_or_else(|| client.look(args.cost)),
        None => client.look_everywhere(args.cost),
    };
    let all = || status.sessions.iter().map(Arc::as_ref);
    let active: Vec<&Session> = all().filter(|session| !session.is_ended()).collect();
    if context.json {
        print_json(&status)?;
    } else if let Some(format) = args.format {
        say!("{}", format.render(&active, &status, Timestamp::now()));
    } else {
        let shown = if args.all { all().collect() } else { active.clone() };
        say!("{}", table(&shown, args.cost, status.at, Output::detect(context.host())));
        if status.restorable > 0 {
            say!(
                "{} ended with a terminal or the machine; see `agent-watchdog restore`.",
                text::counted(status.restorable, "session")
            );
        }
        if let Some((account, window)) = status.quota.fullest(status.at) {
            say!("Quota: {} {}", account.provider, window.describe(status.at));
        }
        if args.cost && !shown.is_empty() {
            let which = if args.all {
                let window = &client.settings().stale_after;
                format!("those that are live or were active in the last {window}")
            } else {
                "those that are live".into()
            };
            say!(
                "That covers the whole life of {which}. `agent-watchdog report` has spend by period."
            );
        }
        if shown.is_empty() {
            super::mention_filters(client.settings());
        }
        for problem in &status.problems {
            remark!("warning: {problem}");
        }
    }
    let mut reasons = active.iter().flat_map(|session| &session.attention);
    let alarming = reasons.any(|reason| matches!(reason, Attention::Answer | Attention::Context));
    Ok(ExitCode::from(u8::from(args.check && alarming)))
}

fn table(sessions: &[&Session], with_cost: bool, now: Timestamp, output: Output) -> String {
    if sessions.is_empty() {
        return "No active sessions found.".into();
    }
    let rows = sessions.iter().map(|session| row(session, now));
    if !with_cost {
        return output.table(&COLUMNS[..COLUMNS.len() - 1], rows);
    }
    let total = total_cost(sessions.iter().map(|session| session.usage.as_ref()));
    format!("{}\nTotal {total}, estimated at list price", output.table(&COLUMNS, rows))
}

fn row(session: &Session, now: Timestamp) -> Vec<Cell> {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let about = if session.context_estimated { "~" } else { "" };
    let guess = if session.has_guessed_window() { "?" } else { "" };
    let context = session.context_tokens.map(|tokens| {
        format!(
            "{about}{}/{}{guess}",
            grouped(tokens),
            or_dash(session.context_window.map(grouped))
        )
    });
    let level_color = match session.level {
        Level::Ok | Level::Unknown => None,
        Level::Warn => Some(Color::DarkYellow),
        Level::Critical => Some(Color::DarkMagenta),
    };
    let state_color = match session.display_state {
        DisplayState::NeedsInput | DisplayState::Error => Some(Color::DarkRed),
        DisplayState::Stalled
        | DisplayState::Looping
        | DisplayState::Retrying
        | DisplayState::Limited => Some(Color::DarkYellow),
        DisplayState::Running => Some(Color::DarkGreen),
        _ => None,
    };
    let cache =
        session.cache_expires_at.map(|at| if at > now { relative(at, now) } else { "cold".into() });
    // A cmux surface's id is a UUID, whose start is enough.
    let pane = session.surface_id.as_ref().map(|id| {
        let host = session.host.as_ref().map_or(0, |host| host.len() + 1);
        let is_uuid = id.len() == host + 36;
        id.chars().take(host + if is_uuid { 8 } else { 16 }).collect()
    });
    let handoff = session.handoff.as_ref().map(|handoff| handoff.location.to_string());
    vec![
        session.provider.to_string().into(),
        (&session.short_id).into(),
        session.called().into(),
        or_dash(session.model.clone()).into(),
        or_dash(context).into(),
        Cell::colored(or_dash(session.context_pct.map(percent)), level_color),
        Cell::colored(session.display_state.word(), state_color),
        or_dash(session.last_activity_at.map(|at| brief(now.since(at)))).into(),
        or_dash(cache).into(),
        or_dash(pane).into(),
        handoff.unwrap_or_default().into(),
        text::fit(&session.news().unwrap_or_default(), 60).into(),
        or_dash(session.usage.as_ref().map(Usage::cost)).into(),
    ]
}
