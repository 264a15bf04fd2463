//! The Handoffs pane: every handoff file, and the selected one as Markdown.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::kit::{self, BOLD, DIM, GOOD, PLAIN, SELECTED, WARN, cell, right};
use super::markdown;
use crate::model::text::counted;
use crate::model::time::brief;
use crate::tui::app::App;

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let sessions = app.handoff_rows();
    if sessions.is_empty() {
        let how = "No handoffs yet. Select a session in pane 1 and press h to ask for one, or add handoff to on-critical in pane 4. Both need message-agents.";
        return kit::hint(how, kit::panel("", "", area, buffer), buffer);
    }
    let [list_area, document_area] = if area.width >= 120 {
        Layout::horizontal([Constraint::Length(52), Constraint::Fill(1)]).areas(area)
    } else {
        let height = (sessions.len().min(100) as u16 + 2).min(area.height / 3).max(3);
        Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area)
    };
    let inner = kit::panel("", &counted(sessions.len(), "handoff"), list_area, buffer);
    let selected = app.selection().index;
    let name_width = usize::from(inner.width).saturating_sub(34).max(6);
    kit::list(app, sessions.len(), selected, inner, buffer, |at| {
        let session = sessions[at];
        let written_at = session.handoff.as_ref().map(|handoff| handoff.written_at);
        let age = written_at.map(|at| brief(app.now.since(at))).unwrap_or_default();
        let (verdict, style) = if session.worked_since_handoff() {
            ("worked since", WARN)
        } else {
            ("up to date", GOOD)
        };
        let cells = vec![
            kit::pointer(at == selected),
            cell(session.called(), name_width, if at == selected { SELECTED } else { BOLD }),
            right(&session.short_id, 9, DIM),
            right(format!("{age} ago  "), 11, PLAIN),
            cell(verdict, 12, style),
        ];
        (Line::from(cells), Some(at))
    });

    let Some(session) = sessions.get(selected) else { return };
    let Some(handoff) = &session.handoff else { return };
    let title = session.title.as_deref().unwrap_or(session.called());
    let inner = kit::panel(title, &handoff.path, document_area, buffer);
    app.layout.borrow_mut().document = document_area;
    match &app.handoff.content {
        None => kit::hint("Reading…", inner, buffer),
        Some(Err(why)) => kit::hint(why, inner, buffer),
        Some(Ok(markdown)) => {
            let text = markdown::render(markdown, inner.width).into();
            kit::scrolled_within(text, &app.handoff.scroll, inner, buffer);
        }
    }
}
