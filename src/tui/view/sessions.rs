//! The Sessions pane: one row a session, and the selected one in detail.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::kit::{
    self, BOLD, DIM, GOOD, NEEDS_YOU, PLAIN, SELECTED, UNKNOWN, WARN, cell, right, span,
};
use super::{detail, events};
use crate::model::node::Node;
use crate::model::session::{Level, Session, WindowSource};
use crate::model::text::{self, percent};
use crate::model::time::{Timestamp, brief};
use crate::tui::app::App;
use crate::tui::rows::SessionRow;

/// Each column's width; 0 leaves it out.
struct Columns {
    age: usize,
    project: usize,
    title: usize,
    agent: usize,
    model: usize,
    bar: usize,
    cost: usize,
    note: usize,
}

impl Columns {
    const STATE: usize = 11;
    const PCT: usize = 6;
    const CACHE: usize = 7;

    fn fitting(width: usize, rows: &[SessionRow<'_>]) -> Self {
        let from = |least: usize, size: usize| if width >= least { size } else { 0 };
        let longest = rows.iter().map(|row| name(row).width()).max().unwrap_or_default();
        let bar = if width >= 130 {
            16
        } else if width >= 96 {
            10
        } else {
            from(44, 6)
        };
        let mut columns = Self {
            age: from(60, 3),
            project: 0,
            title: 0,
            agent: from(130, 6),
            model: from(110, 14),
            bar,
            cost: from(96, 9),
            note: from(72, if width >= 110 { 13 } else { 11 }),
        };
        let fixed = [
            Self::STATE,
            columns.age,
            columns.agent,
            columns.model,
            columns.bar + Self::PCT,
            Self::CACHE,
            columns.cost,
            columns.note,
        ];
        let room = width.saturating_sub(
            2 + fixed.iter().filter(|size| **size > 0).map(|size| size + 1).sum::<usize>(),
        );
        columns.project = if room >= 24 { longest.clamp(8, room * 2 / 5) } else { room };
        columns.title = room.saturating_sub(columns.project + 1);
        // What the titles do not need goes to the bars.
        let titles = rows.iter().filter_map(|row| {
            row.node
                .subagent
                .map_or(row.node.session.title.as_ref(), |subagent| subagent.task.as_ref())
        });
        let spare = columns
            .title
            .saturating_sub(titles.map(|title| title.width() + 5).max().unwrap_or_default().max(30))
            .min(24);
        (columns.title, columns.bar) = (columns.title - spare, columns.bar + spare);
        columns
    }
}

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let rows = app.session_rows();
    // The list has first call on the room, but leaves the detail its few lines.
    let least_detail =
        if rows.is_empty() || area.height < 11 { 0 } else { (area.height / 3).min(14) };
    let list_height = if rows.is_empty() {
        area.height
    } else {
        (rows.len().min(500) as u16 + 3)
            .max(area.height.saturating_sub(24))
            .min(area.height - least_detail)
    };
    let [list_area, below] =
        Layout::vertical([Constraint::Length(list_height), Constraint::Fill(1)]).areas(area);

    let inner = kit::panel(
        if app.is_stale() && !rows.is_empty() { "Stale: from the last poll" } else { "" },
        &note(app, &rows),
        list_area,
        buffer,
    );
    let Some(selected) = rows.get(app.selection().index) else {
        return kit::hint(why_empty(app), inner, buffer);
    };
    let columns = Columns::fitting(inner.width.into(), &rows);
    let [heading_area, rows_area] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(inner);
    kit::lines(vec![heading(&columns)], heading_area, buffer);
    kit::list(app, rows.len(), app.selection().index, rows_area, buffer, |at| {
        (line(app, &rows[at], at == app.selection().index, &columns), Some(at))
    });
    if app.is_stale() {
        buffer.set_style(rows_area, Style::new().add_modifier(Modifier::DIM));
    }

    if below.height >= 3 {
        let side = if below.width >= 130 { below.width * 3 / 8 } else { 0 };
        let [detail_area, events_area] =
            Layout::horizontal([Constraint::Fill(1), Constraint::Length(side)]).areas(below);
        detail::draw(app, selected, detail_area, buffer);
        events::draw_latest(app, events_area, buffer);
    }
}

fn why_empty(app: &App) -> &'static str {
    match app.status.sessions.len() {
        _ if !app.loaded => "Looking for sessions…",
        0 if app.is_stale() => {
            "No session data. Press T to run the engine here, or start it with `agent-watchdog watch` or `agent-watchdog install`."
        }
        0 => {
            "No sessions. Start Claude Code, Codex or Pi in any terminal and it shows up here. For a tour, run `agent-watchdog tui --demo`."
        }
        _ if app.session_filter.is_empty() => {
            "Every session has ended. Press e to see them, or start an agent in any terminal."
        }
        _ => "No session matches the filter. Esc clears it.",
    }
}

fn note(app: &App, rows: &[SessionRow<'_>]) -> String {
    let hidden =
        app.status.sessions.iter().filter(|session| session.is_ended() && !app.show_ended).count();
    let parts = [
        Some(text::counted(
            rows.iter().filter(|row| row.node.subagent.is_none()).count(),
            "session",
        )),
        (!app.session_filter.is_empty()).then(|| format!("matching \"{}\"", app.session_filter)),
        Some(format!("by {:?}", app.sort).to_lowercase()),
        (hidden > 0).then(|| format!("{hidden} ended")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

/// Joins cells with a space, leaving out those of no width.
fn joined(
    first: Span<'static>,
    cells: impl IntoIterator<Item = Vec<Span<'static>>>,
) -> Line<'static> {
    let shown = cells.into_iter().filter(|spans| spans.iter().any(|span| span.width() > 0));
    [first]
        .into_iter()
        .chain(shown.flat_map(|spans| spans.into_iter().chain([Span::raw(" ")])))
        .collect::<Vec<_>>()
        .into()
}

fn heading(columns: &Columns) -> Line<'static> {
    let names = [
        cell("STATE", Columns::STATE, DIM),
        cell("", columns.age, DIM),
        cell("PROJECT", columns.project, DIM),
        cell("TITLE", columns.title, DIM),
        cell("AGENT", columns.agent, DIM),
        cell("MODEL", columns.model, DIM),
        cell("CONTEXT", columns.bar + Columns::PCT, DIM),
        right("CACHE  ", Columns::CACHE, DIM),
        right("COST ", columns.cost, DIM),
        cell("HANDOFF", columns.note, DIM),
    ];
    joined(kit::pointer(false), names.map(|name| vec![name]))
}

fn name(row: &SessionRow<'_>) -> String {
    row.node.subagent.map_or_else(
        || row.node.session.project().to_owned(),
        |subagent| format!("{}{}", row.branches, subagent.name.as_deref().unwrap_or("subagent")),
    )
}

fn line(app: &App, row: &SessionRow<'_>, selected: bool, columns: &Columns) -> Line<'static> {
    let session = row.node.session;
    let age = |since: Option<Timestamp>| {
        right(since.map(|since| brief(app.now.since(since))).unwrap_or_default(), columns.age, DIM)
    };
    let name_style = if selected {
        SELECTED
    } else if row.node.subagent.is_none() {
        BOLD
    } else {
        PLAIN
    };
    let name = cell(name(row), columns.project, name_style);
    let model = |model: &Option<String>| {
        cell(model.as_deref().map_or(UNKNOWN, text::short_model), columns.model, DIM)
    };
    let cost = |usage| right(kit::cost(usage) + " ", columns.cost, PLAIN);
    let cells = if let Some(subagent) = row.node.subagent {
        let (state, style) = kit::subagent_state(subagent.state);
        [
            vec![cell(state, Columns::STATE, style)],
            vec![age(subagent.last_activity_at)],
            vec![name],
            title(app, row, subagent.task.as_deref(), columns.title),
            vec![cell("", columns.agent, PLAIN)],
            vec![model(&subagent.model)],
            vec![right(
                kit::tokens(subagent.context_tokens) + " ",
                columns.bar + Columns::PCT,
                DIM,
            )],
            vec![cell("", Columns::CACHE, PLAIN)],
            vec![cost(subagent.usage.as_ref())],
            vec![cell(subagent.current_tool.as_deref().unwrap_or_default(), columns.note, DIM)],
        ]
    } else {
        let (state, style) = kit::state(session.lifecycle);
        let (state, style) = session
            .trouble()
            .map_or((state.to_owned(), style), |trouble| (format!("▲ {trouble}"), WARN));
        [
            vec![cell(state, Columns::STATE, style)],
            vec![age(session.lifecycle_since)],
            vec![name],
            title(app, row, session.title.as_deref(), columns.title),
            vec![cell(session.provider.to_string(), columns.agent, DIM)],
            vec![model(&session.model)],
            context(session, columns.bar),
            vec![cache(app, session)],
            vec![cost(session.usage.as_ref())],
            vec![handoff(app, session, columns.note)],
        ]
    };
    joined(kit::pointer(selected), cells)
}

/// With a count of the subagents that are folded away under it.
fn title(app: &App, row: &SessionRow<'_>, words: Option<&str>, width: usize) -> Vec<Span<'static>> {
    let folded = if app.unfolded.contains(&row.key()) { 0 } else { row.node.children().len() };
    let busy = row.node.children().any(Node::is_running);
    let badge = if folded == 0 || width < 8 { String::new() } else { format!(" +{folded}") };
    let words =
        text::fit(&text::clean(words.unwrap_or_default()), width.saturating_sub(badge.len()));
    let rest = width.saturating_sub(words.width());
    vec![Span::raw(words), cell(badge, rest, if busy { GOOD } else { DIM })]
}

fn context(session: &Session, width: usize) -> Vec<Span<'static>> {
    let Some(pct) = session.context_pct else {
        return vec![span("·".repeat(width), DIM), right(format!("{UNKNOWN} "), Columns::PCT, DIM)];
    };
    let style = if session.is_ended() { DIM } else { kit::level_style(session.level) };
    // Short of a full block, so that the bars of neighbouring rows stay apart.
    let filled = ((pct / 100.0 * width as f64).round() as usize).max(1).min(width);
    let mark = match session.level {
        _ if session.window_source.is_some_and(WindowSource::is_guess) => "?",
        Level::Critical => "!",
        _ if session.context_estimated => "~",
        _ => " ",
    };
    let figure_style = if session.level == Level::Ok { PLAIN } else { style };
    vec![
        span("▇".repeat(filled), style),
        span("·".repeat(width - filled), DIM),
        right(percent(pct) + mark, Columns::PCT, figure_style),
    ]
}

fn cache(app: &App, session: &Session) -> Span<'static> {
    match session.cache_expires_at.map(|at| at.since(app.now)) {
        None => right(format!("{UNKNOWN}  "), Columns::CACHE, DIM),
        Some(left) if left.is_zero() => right("cold  ", Columns::CACHE, DIM),
        Some(left) if app.cache_is_at_risk(session) && left.as_secs() < 3_600 => right(
            format!("{}:{:02} !", left.as_secs() / 60, left.as_secs() % 60),
            Columns::CACHE,
            WARN.patch(BOLD),
        ),
        Some(left) => right(brief(left) + "  ", Columns::CACHE, PLAIN),
    }
}

fn handoff(app: &App, session: &Session, width: usize) -> Span<'static> {
    match (app.pending_of(session), &session.handoff) {
        (Some(pending), _) if pending.needs_confirmation => cell("to confirm", width, NEEDS_YOU),
        (Some(pending), _) if pending.kind.asks_for_handoff() => cell("pending", width, WARN),
        (Some(_), _) => cell("msg queued", width, WARN),
        (None, Some(handoff)) => cell(
            format!("written {}", brief(app.now.since(handoff.written_at))),
            width,
            if session.worked_since_handoff() { DIM } else { GOOD },
        ),
        (None, None) => cell("", width, PLAIN),
    }
}
