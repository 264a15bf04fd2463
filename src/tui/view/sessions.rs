//! The Sessions pane: a row for each session, above the selected one's timeline and figures.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};

use super::session_row::Columns;
use super::{detail, events, kit, timeline};
use crate::model::text;
use crate::tui::app::App;
use crate::tui::rows::SessionRow;

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let rows = app.session_rows();
    let columns = Columns::fitting(app, kit::inner_width(area.width).into(), &rows);
    let each = if columns.stacked { 2 } else { 1 };
    // The list takes the height that it needs, except for a few lines kept for the detail.
    let least_detail = if area.height < 11 || (columns.stacked && area.height < 20) {
        0
    } else {
        (area.height / 3).min(14)
    };
    let list_height = if rows.is_empty() {
        area.height
    } else {
        ((rows.len().min(500) * each) as u16 + 3).min(area.height - least_detail)
    };
    let [list_area, below] =
        Layout::vertical([Constraint::Length(list_height), Constraint::Fill(1)]).areas(area);

    let title = if app.is_stale() && !rows.is_empty() { "Stale: from the last poll" } else { "" };
    let inner = kit::panel(title, &note(app, &rows), list_area, buffer);
    let index = app.selection().index;
    let Some(selected) = rows.get(index) else { return kit::hint(why_empty(app), inner, buffer) };
    let [heading_area, rows_area] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(inner);
    kit::lines(vec![columns.heading()], heading_area, buffer);
    app.selection().offset.update(|offset| offset.min(index * each));
    kit::list(app, rows.len() * each, index * each + each - 1, rows_area, buffer, |line| {
        let at = line / each;
        if line % each == 0 {
            (columns.line(app, &rows[at], at == index), Some(at))
        } else {
            (columns.second_line(app, &rows[at]), Some(at))
        }
    });
    if app.is_stale() {
        buffer.set_style(rows_area, kit::DIM);
    }
    if below.height >= 3 {
        draw_selected(app, selected, below, buffer);
    }
}

fn draw_selected(app: &App, selected: &SessionRow<'_>, area: Rect, buffer: &mut Buffer) {
    let [mut detail_area, timeline_area] = match (area.width, area.height) {
        (96.., _) => Layout::horizontal([Constraint::Fill(1); 2]).areas(area),
        (_, 14..) => Layout::vertical([Constraint::Length(7), Constraint::Fill(1)]).areas(area),
        _ => [area, Rect::ZERO],
    };
    // A replay shows events in place of the timeline, because a trace holds no timelines.
    if app.replay.is_some() {
        events::draw_latest(app, timeline_area, buffer);
    } else {
        timeline::draw(app, timeline_area, buffer);
        if area.width >= 96 && area.height >= 30 {
            let events_area;
            [detail_area, events_area] =
                Layout::vertical([Constraint::Fill(2), Constraint::Fill(1)]).areas(detail_area);
            events::draw_latest(app, events_area, buffer);
        }
    }
    detail::draw(app, selected, detail_area, buffer);
}

fn why_empty(app: &App) -> &'static str {
    match app.status.sessions.len() {
        _ if !app.loaded => "Looking for sessions…",
        0 if app.is_stale() => {
            "No session data. Press T to run the engine here, or start it with `agent-watchdog watch` or `agent-watchdog install`."
        }
        0 => {
            "No sessions. Start a coding agent in any terminal, or press N, and it shows up here. For a tour, run `agent-watchdog tui --demo`."
        }
        _ if app.session_filter.is_empty() => {
            "Every session has ended. Press e to see them and Enter to reopen one, or 6 for older ones."
        }
        _ => "No session matches the filter. Esc clears it.",
    }
}

fn note(app: &App, rows: &[SessionRow<'_>]) -> String {
    let hidden =
        app.status.sessions.iter().filter(|session| session.is_ended() && !app.show_ended).count();
    let listed = rows.iter().filter(|row| row.node.subagent.is_none()).count();
    let marked = app.marked_rows().len();
    let parts = [
        Some(text::counted(listed, "session")),
        (!app.session_filter.is_empty()).then(|| format!("matching \"{}\"", app.session_filter)),
        Some(format!("by {:?}", app.sort).to_lowercase()),
        (marked > 0).then(|| format!("{marked} marked")),
        (hidden > 0).then(|| format!("{hidden} ended")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}
