//! Draws the reader in place of the pane.

use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};
use ratatui::text::Line;

use super::kit::{self, ACCENT, BOLD, DIM, PLAIN, SELECTED, WARN, span};
use super::markdown;
use crate::tui::app::App;
use crate::tui::reader::{Position, Reader};

/// Longer lines are hard to read, however wide the terminal is.
const WIDEST: u16 = 120;

pub fn draw(app: &App, reader: &Reader, area: Rect, buffer: &mut Buffer) {
    let session = app.session(&reader.target.session_id);
    let state = session.map(|session| session.display_state.word());
    let changes = session.and_then(|session| session.changes).filter(|totals| totals.files > 0);
    let changes = changes.map(|totals| format!("{totals} (d)"));
    let place = match &reader.error {
        Some(why) => why,
        None if reader.goal.is_some() => "reading further back…",
        None if reader.is_following() => "following",
        None => "G follows the end",
    };
    let note: Vec<&str> = changes.as_deref().into_iter().chain(state).chain([place]).collect();
    let inner = kit::panel(&reader.title, &note.join(" · "), area, buffer);
    let width = inner.width.saturating_sub(2).clamp(1, WIDEST);
    reader.size.set(Size::new(width, inner.height));
    if reader.blocks.is_empty() {
        let waiting = if reader.is_loaded { "Nothing has been said yet." } else { "Reading…" };
        return kit::hint(reader.error.as_deref().unwrap_or(waiting), inner, buffer);
    }

    let (cursor, below_top) = (reader.cursor(), inner.height.saturating_sub(1) as isize);
    let end = Position { block: usize::MAX, line: usize::MAX };
    let lowest_top = reader.moved(end, -below_top).min(cursor);
    let top =
        reader.moved(reader.top.get(), 0).max(reader.moved(cursor, -below_top)).min(lowest_top);
    reader.top.set(top);

    let mut rows: Vec<Line<'static>> = Vec::new();
    for (index, block) in reader.blocks.iter().enumerate().skip(top.block) {
        let first = if index == top.block { top.line } else { 0 };
        let room = usize::from(inner.height) - rows.len();
        for (line, words) in block.lines(width).iter().enumerate().skip(first).take(room) {
            let mut row = match reader.search.as_str() {
                "" => words.clone(),
                search => markdown::highlight(words, search, SELECTED.patch(WARN)),
            };
            let gutter = if (Position { block: index, line }) == cursor {
                span("▌ ", BOLD.patch(ACCENT))
            } else if index == cursor.block {
                span("▏ ", DIM)
            } else {
                span("  ", PLAIN)
            };
            row.spans.insert(0, gutter);
            rows.push(row);
        }
        if rows.len() == usize::from(inner.height) {
            break;
        }
    }
    kit::lines(rows, inner, buffer);
}
