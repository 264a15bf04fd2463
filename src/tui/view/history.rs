//! The History pane, and the list of sessions to restore.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::kit::{self, BOLD, DIM, GOOD, PLAIN, SELECTED, WARN, cell, right, span};
use super::{dialogs, markdown};
use crate::model::open_session::Restorable;
use crate::model::search::Hit;
use crate::model::session::Provider;
use crate::model::text::counted;
use crate::model::time::{Timestamp, relative};
use crate::tui::app::App;
use crate::tui::overlay::RestoreDialog;

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let (history, hits) = (&app.history, app.history.hits());
    let words = history.wanted().words;
    let parts = [
        Some(if history.is_searching {
            "searching…".into()
        } else {
            counted(hits.len(), "session")
        }),
        Some(if words.is_empty() {
            "the latest".into()
        } else {
            format!("with \"{}\"", words.join(" "))
        }),
        history.searches_tools.then(|| "tools too".into()),
    ];
    let warning = history.found.iter().flatten().find_map(|found| found.warnings.first());
    let note = parts.into_iter().flatten().collect::<Vec<String>>().join(" · ");
    let inner = kit::panel(warning.map_or("", String::as_str), &note, area, buffer);
    if hits.is_empty() {
        let why = match &history.found {
            _ if app.replay.is_some() => "A replay holds no conversations.",
            None => "Searching…",
            Some(Err(why)) => why,
            Some(Ok(_)) if words.is_empty() => "No agent has a transcript here yet.",
            Some(Ok(_)) => {
                "No session has all of these words. Press t to search tool calls too, or Esc to clear the search."
            }
        };
        return kit::hint(why, inner, buffer);
    }
    let (selected, width) = (app.selection().index, usize::from(inner.width));
    app.selection().offset.update(|offset| offset.min(selected * 2));
    kit::list(app, hits.len() * 2, selected * 2 + 1, inner, buffer, |row| {
        let (at, hit) = (row / 2, &hits[row / 2]);
        if row % 2 == 0 {
            return (heading(hit, at == selected, width, app.now), Some(at));
        }
        let line = Line::from(vec![
            cell(format!("  {}", hit.kind), 10, DIM),
            cell(&hit.text, width.saturating_sub(10), PLAIN),
        ]);
        let marked = |line, word: &String| {
            markdown::highlight(&line, &word.to_lowercase(), BOLD.patch(WARN))
        };
        (words.iter().fold(line, marked), Some(at))
    });
}

fn heading(hit: &Hit, is_selected: bool, width: usize, now: Timestamp) -> Line<'static> {
    let date =
        if now.day().contains(&hit.at) { hit.at.local("today %R") } else { hit.at.local("%F") };
    let (folder_width, agent_width) =
        (if width >= 100 { width / 4 } else { 0 }, if width >= 60 { agent_column() } else { 0 });
    let name_width = if width >= 60 { 16 } else { 10 };
    let title_width =
        width.saturating_sub(2 + name_width + 1 + agent_width + folder_width + 5 + 12);
    Line::from(vec![
        kit::pointer(is_selected),
        cell(&hit.name, name_width, if is_selected { SELECTED } else { BOLD }),
        span(" ", PLAIN),
        cell(hit.provider.to_string(), agent_width, DIM),
        cell(hit.title.as_deref().unwrap_or_default(), title_width, BOLD),
        cell(format!(" {}", hit.cwd.as_deref().unwrap_or_default()), folder_width, DIM),
        right(if hit.is_open { "open" } else { "" }, 5, GOOD),
        right(date, 12, DIM),
    ])
}

/// The width that holds any agent's name and a space after it.
fn agent_column() -> usize {
    Provider::AGENTS.iter().map(|agent| agent.to_string().len() + 1).max().unwrap_or_default()
}

pub fn draw_restore(app: &App, dialog: &RestoreDialog, area: Rect, buffer: &mut Buffer) {
    let width = dialogs::text_width(area);
    let intro = "These ended with their terminal or the machine. Each opens in a new pane, and gets no prompt.";
    let mut lines = kit::wrapped(intro, width, PLAIN);
    lines.push(Line::default());
    // The list scrolls, so that the selected session's notes stay in view under it.
    let shown = usize::from(area.height / 3).max(1);
    let first = (dialog.index + 1).saturating_sub(shown);
    for (at, (session, is_ticked)) in dialog.sessions.iter().enumerate().skip(first).take(shown) {
        let Restorable { name, provider, last_activity_at, mid_turn, .. } = session;
        let age = last_activity_at.map(|at| relative(at.min(app.now), app.now)).unwrap_or_default();
        lines.push(Line::from(vec![
            kit::pointer(at == dialog.index),
            span(if *is_ticked { "[x] " } else { "[ ] " }, PLAIN),
            cell(name, usize::from(width / 3), if at == dialog.index { SELECTED } else { BOLD }),
            cell(format!(" {provider}"), 1 + agent_column(), DIM),
            cell(age, 8, DIM),
            span(if *mid_turn { "mid-turn" } else { "" }, WARN),
        ]));
    }
    let (selected, _) = &dialog.sessions[dialog.index];
    lines.push(Line::default());
    lines.extend(selected.command.iter().flat_map(|command| kit::wrapped(command, width, DIM)));
    lines.extend(selected.notes.iter().flat_map(|note| kit::wrapped(note, width, WARN)));
    let title = format!("Restore {}?", counted(dialog.sessions.len(), "session"));
    let inner = dialogs::popup(&title, "", lines.len(), area, buffer);
    kit::lines(lines, inner, buffer);
}
