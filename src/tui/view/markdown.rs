//! Lays out Markdown, diffs and other long texts as wrapped lines, which a caller can count.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use textwrap::{Options, WrapAlgorithm};

use super::kit::{ACCENT, BOLD, DIM, GOOD, PLAIN, WARN, span};
use crate::model::text;

/// Styles for Markdown. The library's defaults set backgrounds that are unreadable in some themes.
#[derive(Clone)]
struct Markdown;

impl tui_markdown::StyleSheet for Markdown {
    fn heading(&self, level: u8) -> Style {
        if level == 1 { BOLD.underlined() } else { BOLD.patch(ACCENT) }
    }

    fn code(&self) -> Style {
        ACCENT
    }

    fn link(&self) -> Style {
        PLAIN.underlined()
    }

    fn heading_marker(&self, _: u8) -> &'static str {
        ""
    }

    fn list_marker(&self) -> Style {
        DIM
    }
}

/// Lays out a prompt or a reply. It keeps its line breaks, as in the agents' own terminals.
pub fn message(markdown: &str, width: u16) -> Vec<Line<'static>> {
    let (mut source, mut is_code) = (String::new(), false);
    for line in markdown.lines() {
        is_code ^= line.trim_start().starts_with("```");
        source.push_str(line);
        source.push_str(if is_code || line.is_empty() { "\n" } else { "  \n" });
    }
    render(&source, width)
}

pub fn render(markdown: &str, width: u16) -> Vec<Line<'static>> {
    let harmless: Vec<String> = markdown.replace('\t', "    ").lines().map(text::clean).collect();
    let source = harmless.join("\n");
    let options = tui_markdown::Options::new(Markdown).table_width(width);
    let text = tui_markdown::from_str_with_options(&source, &options);
    text.lines.iter().flat_map(|line| wrap(line, width)).collect()
}

/// Lays out a tool call's input, with added and removed lines in colour.
pub fn diff(input: &str, width: u16) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for line in input.replace('\t', "    ").lines() {
        let style = match line.chars().next() {
            Some('+') => GOOD,
            Some('-') => WARN,
            _ => PLAIN,
        };
        lines.extend(wrap(&span(line, style).into(), width));
    }
    lines
}

pub fn plain(words: &str, width: u16, style: Style) -> Vec<Line<'static>> {
    words.lines().flat_map(|line| wrap(&span(line, style).into(), width)).collect()
}

/// Wraps a styled line. The rows after the first are indented as far as a list item's text.
fn wrap(line: &Line<'_>, width: u16) -> Vec<Line<'static>> {
    let (whole, width) = (line.to_string(), usize::from(width).max(1));
    if line.width() <= width {
        return vec![slice(line, 0..whole.len())];
    }
    let indent = " ".repeat(hanging_indent(&whole).min(width / 2));
    let options =
        Options::new(width).subsequent_indent(&indent).wrap_algorithm(WrapAlgorithm::FirstFit);
    let (mut rows, mut end) = (Vec::new(), 0);
    for (nth, row) in textwrap::wrap(&whole, options).iter().enumerate() {
        let words = if nth == 0 { row } else { &row[indent.len().min(row.len())..] };
        let start = end + whole[end..].find(words).unwrap_or_default();
        end = start + words.len();
        let mut row = slice(line, start..end);
        if nth > 0 {
            row.spans.insert(0, Span::raw(indent.clone()));
        }
        rows.push(row);
    }
    rows
}

fn hanging_indent(line: &str) -> usize {
    let text = line.trim_start_matches(' ');
    let marker = text.split(' ').next().unwrap_or_default();
    let is_number = marker.strip_suffix('.').is_some_and(|number| number.parse::<u32>().is_ok());
    let marker_width = if is_number || marker == "-" { marker.len() + 1 } else { 0 };
    line.len() - text.len() + marker_width
}

/// Returns the part of a line that these bytes of its text cover.
fn slice(line: &Line<'_>, bytes: Range<usize>) -> Line<'static> {
    let (mut spans, mut start) = (Vec::new(), 0);
    for part in &line.spans {
        let end = start + part.content.len();
        let within = bytes.start.clamp(start, end) - start..bytes.end.clamp(start, end) - start;
        if let Some(words) = part.content.get(within).filter(|words| !words.is_empty()) {
            // Markdown can spell a control character as an entity, so the text is cleaned again.
            spans.push(span(words, line.style.patch(part.style)));
        }
        start = end;
    }
    spans.into()
}

/// Marks each place where the line has these words, which must be in lower case.
pub fn highlight(line: &Line<'_>, words: &str, style: Style) -> Line<'static> {
    let whole = line.to_string();
    // Each letter's lower case is used only if it has the same length, so that offsets still fit.
    let lower = |c: char| c.to_lowercase().find(|low| low.len_utf8() == c.len_utf8()).unwrap_or(c);
    let lowered: String = whole.chars().map(lower).collect();
    let (mut spans, mut end) = (Vec::new(), 0);
    for (start, found) in lowered.match_indices(words) {
        spans.extend(slice(line, end..start).spans);
        end = start + found.len();
        spans.extend(slice(line, start..end).spans.into_iter().map(|part| part.patch_style(style)));
    }
    spans.extend(slice(line, end..whole.len()).spans);
    spans.into()
}
