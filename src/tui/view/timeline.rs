//! The selected row's latest prompts, replies and tool calls, the newest at the bottom.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use super::kit::{self, ACCENT, BOLD, DIM, PLAIN, WARN, cell};
use crate::model::timeline::{Entry, EntryKind};
use crate::tui::app::App;

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let inner = kit::panel("Timeline", "", area, buffer);
    match &app.timeline.entries {
        None => {}
        Some(Err(why)) => kit::hint(why, inner, buffer),
        Some(Ok(entries)) if entries.is_empty() => {
            kit::hint("Nothing has been said yet.", inner, buffer);
        }
        Some(Ok(entries)) => {
            let newest =
                entries.iter().rev().flat_map(|entry| rows(entry, inner.width).into_iter().rev());
            let mut lines: Vec<Line<'_>> = newest.take(inner.height.into()).collect();
            lines.reverse();
            kit::lines(lines, inner, buffer);
        }
    }
}

fn style(kind: EntryKind) -> Style {
    match kind {
        EntryKind::Prompt => BOLD,
        EntryKind::Reply => PLAIN,
        EntryKind::Call => ACCENT,
        EntryKind::Result | EntryKind::Notice => DIM,
        EntryKind::Error => WARN,
    }
}

/// Returns an entry's lines. Prompts and replies are wrapped, and anything else is cut to one line.
fn rows(entry: &Entry, width: u16) -> Vec<Line<'static>> {
    let when = entry.at.map(|at| at.local("%H:%M")).unwrap_or_default();
    let label =
        if width < 50 { entry.kind.to_string() } else { format!("{when:5} {}", entry.kind) };
    let indent: u16 = if width < 50 { 7 } else { 13 };
    if matches!(entry.kind, EntryKind::Prompt | EntryKind::Reply) {
        return kit::field(&label, indent, &entry.text, width, style(entry.kind));
    }
    let text = cell(&entry.text, width.saturating_sub(indent).into(), style(entry.kind));
    vec![Line::from(vec![cell(label, indent.into(), DIM), text])]
}
