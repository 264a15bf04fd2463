//! The selected session or subagent, in words and a chart.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use super::chart;
use super::kit::{self, CRITICAL, DIM, NEEDS_YOU, PLAIN, WARN, cell, span};
use crate::model::execution::drawing;
use crate::model::report;
use crate::model::session::{Lifecycle, Session, Subagent};
use crate::model::text::{self, counted};
use crate::tui::app::App;
use crate::tui::rows::{self, SessionRow};

const CHART_HEIGHT: u16 = 10;
const LABEL: u16 = 9;

pub fn draw(app: &App, row: &SessionRow<'_>, area: Rect, buffer: &mut Buffer) {
    let session = row.node.session;
    let name =
        row.node.subagent.map_or(session.title.as_deref(), |subagent| Some(subagent.called()));
    let title = match name {
        Some(name) if name != session.called() => format!("{} · {name}", session.called()),
        _ => session.called().to_owned(),
    };
    let inner =
        kit::panel(&title, &format!("{} {}", session.provider, session.short_id), area, buffer);
    if let Some(subagent) = row.node.subagent {
        let facts = report::subagent(subagent)
            .into_iter()
            .flat_map(|(label, value)| kit::field(label, LABEL, &value, inner.width, PLAIN));
        return kit::lines(facts, inner, buffer);
    }

    let line = |label: &str, value: &str, style: Style| match inner.width {
        width if inner.height < 12 || width < 40 => vec![Line::from(vec![
            cell(label, LABEL.into(), DIM),
            cell(value, width.saturating_sub(LABEL).into(), style),
        ])],
        _ => kit::field(label, LABEL, value, inner.width, style),
    };
    let mut lines = Vec::new();
    if session.display_state.needs_person() {
        lines.extend(line("waiting", &report::state(session, app.now), NEEDS_YOU));
        if session.lifecycle == Lifecycle::NeedsInput
            && let Some(words) = session.doing()
        {
            let can_answer = session.now.as_ref().is_some_and(|now| now.request_id.is_some());
            let key = if can_answer { " (A answers)" } else { "" };
            lines.extend(line("", &format!("{words}{key}"), PLAIN));
        }
    }
    let id = &session.session_id;
    for pending in app.status.pending.iter().filter(|pending| pending.session_id == *id) {
        let (key, style) =
            if pending.needs_confirmation { (" (c)", NEEDS_YOU) } else { ("", WARN) };
        let words = format!("{}, waiting for: {}{key}", pending.kind.noun(), pending.waiting_for);
        lines.extend(line("pending", &words, style));
    }
    lines.extend(
        session.warnings.iter().flat_map(|warning| line("warning", &warning.message, WARN)),
    );
    let facts = report::session(session, app.now).into_iter().filter(|(label, _)| {
        *label != "now" && (*label != "state" || !session.display_state.needs_person())
    });
    for (label, value) in facts {
        let is_bypass = label == "mode" && session.bypasses_permissions();
        lines.extend(line(label, &value, if is_bypass { CRITICAL } else { PLAIN }));
    }
    for run in &app.status.executions {
        if run.is_open() && run.session_id.as_ref() == Some(id) {
            let words =
                format!("{} of {} · {} (E)", run.stage(), run.called(), drawing::standing(run));
            lines.extend(line("stage", &words, if run.warnings.is_empty() { PLAIN } else { WARN }));
        }
    }
    for policy in &app.status.policies {
        if policy.session_id.as_ref() == Some(id) {
            let words = format!("{} ({}): {}", policy.name, policy.state, policy.reason);
            lines.extend(line("policy", &words, PLAIN));
        }
    }
    let text_height = (lines.len() + session.subagents.len()).min(99) as u16 + 1;
    let chart_height = chart_height(session, text_height, inner);
    let [words_area, chart_area] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(chart_height)]).areas(inner);
    let room = usize::from(words_area.height).saturating_sub(lines.len());
    lines.extend(tree(row, room, inner.width.into()));
    kit::lines(lines, words_area, buffer);
    chart::draw(session, app.settings(), app.now, chart_area, buffer);
}

/// The chart gets all the rows that the text leaves free. It takes rows from the text only if it
/// has something to show, and then at most two fifths.
fn chart_height(session: &Session, text_height: u16, room: Rect) -> u16 {
    let sizes = || session.history.iter().map(|point| point.tokens);
    let range = sizes().max().unwrap_or(0) - sizes().min().unwrap_or(0);
    let is_flat = range < session.context_window.unwrap_or(0) / 10;
    let claimed = if is_flat { 0 } else { room.height * 2 / 5 };
    let height = claimed.max(room.height.saturating_sub(text_height)).min(CHART_HEIGHT);
    if session.history.len() < 2 || height < 2 || room.width < 30 { 0 } else { height }
}

fn tree(parent: &SessionRow<'_>, room: usize, width: usize) -> Vec<Line<'static>> {
    let mut children = Vec::new();
    rows::descend(parent, &|_| true, &mut children);
    let shown = if children.len() > room { room.saturating_sub(1) } else { room };
    let line = |row: &SessionRow<'_>, subagent: &Subagent| {
        let (state, style) = kit::subagent_state(subagent.state);
        let label: Vec<&str> =
            subagent.name.iter().chain(&subagent.task).map(String::as_str).collect();
        let model = subagent.model.as_deref().map_or("", text::short_model);
        let figures = format!(
            " {model}  {:>4}  {:>6}",
            kit::tokens(subagent.context_tokens),
            kit::cost(subagent.usage.as_ref())
        );
        let (branches, state) = (span(format!("{} ", row.branches), DIM), cell(state, 10, style));
        let room = width.saturating_sub(branches.width() + state.width() + figures.len());
        Line::from(vec![branches, state, cell(label.join("  "), room, PLAIN), span(figures, DIM)])
    };
    let mut lines: Vec<_> =
        children.iter().take(shown).filter_map(|row| Some(line(row, row.node.subagent?))).collect();
    if children.len() > room && room > 0 {
        let hidden = counted(children.len() - shown, "subagent");
        lines.push(span(format!("no room for {hidden}; Space folds or lists them"), DIM).into());
    }
    lines
}
