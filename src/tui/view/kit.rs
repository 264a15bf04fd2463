//! The styles and widgets that the views share. Colours are the terminal's own, and red means only
//! "needs you".

use std::cell::Cell;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, Widget, Wrap};
use unicode_width::UnicodeWidthStr;

use crate::model::session::{DisplayState, Level, SubagentState};
use crate::model::text;
use crate::tui::app::App;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().add_modifier(Modifier::DIM);
pub const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
pub const NEEDS_YOU: Style = BOLD.fg(Color::Red);
pub const CRITICAL: Style = BOLD.fg(Color::Magenta);
pub const WARN: Style = PLAIN.fg(Color::Yellow);
pub const GOOD: Style = PLAIN.fg(Color::Green);
pub const ACCENT: Style = PLAIN.fg(Color::Cyan);
pub const SELECTED: Style = BOLD.add_modifier(Modifier::REVERSED);
pub const UNKNOWN: &str = "–";

pub fn level_style(level: Level) -> Style {
    match level {
        Level::Ok | Level::Unknown => ACCENT,
        Level::Warn => WARN,
        Level::Critical => CRITICAL,
    }
}

/// Returns a state as a glyph and a word, so that colour is never the only sign of it.
pub fn state(state: DisplayState) -> (String, Style) {
    let (glyph, style) = match state {
        DisplayState::NeedsInput => ('◆', NEEDS_YOU),
        DisplayState::Error => ('✗', NEEDS_YOU),
        DisplayState::Running => ('●', GOOD),
        DisplayState::Stalled | DisplayState::Looping => ('▲', WARN),
        DisplayState::Retrying => ('↻', WARN),
        DisplayState::Limited => ('◷', WARN),
        DisplayState::Idle => ('○', PLAIN),
        DisplayState::Resumed => ('→', DIM),
        DisplayState::Ended => ('×', DIM),
        DisplayState::Stale | DisplayState::Unknown => ('?', DIM),
    };
    (format!("{glyph} {}", state.word()), style)
}

pub fn subagent_state(state: SubagentState) -> (&'static str, Style) {
    match state {
        SubagentState::Queued => ("○ queued", DIM),
        SubagentState::Running => ("● running", GOOD),
        SubagentState::Finished => ("✓ done", DIM),
        SubagentState::Stopped => ("■ stopped", DIM),
        SubagentState::Error => ("✗ failed", WARN),
        SubagentState::Unknown => ("? unknown", DIM),
    }
}

/// Makes a span with control characters removed, so that untrusted text is safe to draw.
pub fn span(words: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(text::clean(words.as_ref()), style)
}

/// Makes a span that is cut or padded to exactly `width` cells.
pub fn cell(words: impl AsRef<str>, width: usize, style: Style) -> Span<'static> {
    let words = text::fit(&text::clean(words.as_ref()), width);
    let padding = " ".repeat(width.saturating_sub(words.width()));
    Span::styled(words + &padding, style)
}

pub fn right(words: impl AsRef<str>, width: usize, style: Style) -> Span<'static> {
    cell(" ".repeat(width.saturating_sub(words.as_ref().width())) + words.as_ref(), width, style)
}

pub fn wrapped(words: &str, width: u16, style: Style) -> Vec<Line<'static>> {
    textwrap::wrap(&text::clean(words), usize::from(width).max(1))
        .into_iter()
        .map(|line| Line::styled(line.into_owned(), style))
        .collect()
}

/// Returns a label with its value wrapped beside it.
pub fn field(
    label: &str,
    indent: u16,
    value: &str,
    width: u16,
    style: Style,
) -> Vec<Line<'static>> {
    let rows = wrapped(value, width.saturating_sub(indent), style).into_iter().enumerate();
    rows.map(|(nth, row)| {
        Line::from(vec![
            cell(if nth == 0 { label } else { "" }, indent.into(), DIM),
            Span::styled(row.to_string(), style),
        ])
    })
    .collect()
}

/// Returns the width inside a [`panel`] that is `width` cells wide.
pub fn inner_width(width: u16) -> u16 {
    width.saturating_sub(if width >= 60 { 4 } else { 2 })
}

/// Draws a frame and returns the room inside it.
pub fn panel(title: &str, note: &str, area: Rect, buffer: &mut Buffer) -> Rect {
    let room = usize::from(area.width).saturating_sub(6);
    let spaced = |words: &str, style: Style, room: usize| match words {
        "" => Line::default(),
        _ => Line::styled(format!(" {} ", text::fit(&text::clean(words), room)), style),
    };
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(DIM)
        .padding(Padding::horizontal(u16::from(area.width >= 60)));
    let block = block
        .title(spaced(title, BOLD.remove_modifier(Modifier::DIM), room))
        .title_bottom(spaced(note, DIM, room).right_aligned());
    let inner = block.inner(area);
    block.render(area, buffer);
    inner
}

pub fn lines<'a>(lines: impl IntoIterator<Item = Line<'a>>, area: Rect, buffer: &mut Buffer) {
    for (line, row) in lines.into_iter().zip(area.rows()) {
        line.render(row, buffer);
    }
}

/// Draws the text of an empty pane, which should say how to fill it.
pub fn hint(words: &str, area: Rect, buffer: &mut Buffer) {
    let text =
        wrapped(words, area.width.min(64), DIM).into_iter().map(Line::centered).collect::<Vec<_>>();
    let above = area.height.saturating_sub(text.len() as u16) / 3;
    lines(text, Rect { y: area.y + above, height: area.height - above, ..area }, buffer);
}

/// Draws the part of the current pane's list around the selection, and records rows for the mouse.
/// `row` returns a line, and the index that a click on it selects, if any.
pub fn list(
    app: &App,
    count: usize,
    selected: usize,
    area: Rect,
    buffer: &mut Buffer,
    row: impl Fn(usize) -> (Line<'static>, Option<usize>),
) {
    let (height, offset) = (usize::from(area.height), &app.selection().offset);
    let first = offset.get().min(count.saturating_sub(height)).min(selected);
    offset.set(first.max((selected + 1).saturating_sub(height)));
    for (at, place) in (offset.get()..count).zip(area.rows()) {
        let (line, index) = row(at);
        line.render(place, buffer);
        app.layout.borrow_mut().rows.extend(index.map(|index| (place, index)));
    }
}

pub fn pointer(selected: bool) -> Span<'static> {
    Span::styled(if selected { "▸ " } else { "  " }, BOLD.fg(Color::Cyan))
}

/// Draws wrapped text from `scroll` on, and returns the furthest that it can be scrolled.
pub fn scrolled(text: Text<'_>, scroll: usize, area: Rect, buffer: &mut Buffer) -> usize {
    let paragraph = Paragraph::new(text).wrap(Wrap { trim: false });
    let end = paragraph
        .line_count(area.width)
        .saturating_sub(area.height.into())
        .min(usize::from(u16::MAX - area.height));
    paragraph.scroll((scroll.min(end) as u16, 0)).render(area, buffer);
    end
}

pub fn scrolled_within(text: Text<'_>, scroll: &Cell<usize>, area: Rect, buffer: &mut Buffer) {
    let end = scrolled(text, scroll.get(), area, buffer);
    scroll.set(scroll.get().min(end));
}

pub fn tokens(count: Option<u64>) -> String {
    count.map_or(UNKNOWN.into(), text::short_count)
}

pub fn cost(usage: Option<&crate::model::session::Usage>) -> String {
    usage.map_or(UNKNOWN.into(), |usage| usage.cost().replace("at least ", "≥"))
}
