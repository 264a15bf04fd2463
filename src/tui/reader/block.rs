//! One part of a conversation in the reader: a prompt, a reply, a notice, or a call with its results.

use std::cell::RefCell;
use std::rc::Rc;

use ratatui::text::Line;

use crate::model::text;
use crate::model::timeline::{Entry, EntryKind};
use crate::tui::view::kit::{ACCENT, BOLD, DIM, GOOD, PLAIN, WARN, span};
use crate::tui::view::markdown;

pub type Lines = Rc<[Line<'static>]>;

pub struct Block {
    pub entry: Entry,
    results: Vec<Entry>,
    is_open: bool,
    /// The lines and the width that they were laid out for. Only blocks that are shown have any.
    layout: RefCell<Option<(u16, Lines)>>,
}

impl Block {
    pub fn new(entry: Entry) -> Self {
        Self { entry, results: Vec::new(), is_open: false, layout: None.into() }
    }

    pub fn add_result(&mut self, result: Entry) {
        self.results.push(result);
        self.layout.take();
    }

    /// Whether the block is a call or a result, which shows one line until it is opened.
    pub fn folds(&self) -> bool {
        self.entry.kind == EntryKind::Call || is_result(&self.entry)
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn set_open(&mut self, is_open: bool) {
        if self.folds() && std::mem::replace(&mut self.is_open, is_open) != is_open {
            self.layout.take();
        }
    }

    /// The block's text as the agent wrote it, to copy or to search.
    pub fn text(&self) -> String {
        let input = self.entry.input.as_ref();
        let mut parts = vec![
            input
                .filter(|_| self.entry.kind == EntryKind::Call)
                .unwrap_or(&self.entry.text)
                .as_str(),
        ];
        parts.extend(self.results.iter().map(|result| result.text.as_str()));
        parts.join("\n")
    }

    /// Returns at least one line.
    pub fn lines(&self, width: u16) -> Lines {
        let mut layout = self.layout.borrow_mut();
        layout.take_if(|(laid_out_for, _)| *laid_out_for != width);
        Rc::clone(&layout.get_or_insert_with(|| (width, self.lay_out(width).into())).1)
    }

    fn lay_out(&self, width: u16) -> Vec<Line<'static>> {
        let Entry { kind, text, at, .. } = &self.entry;
        let when = span(at.map(|at| at.local("  %a %-d %b, %H:%M")).unwrap_or_default(), DIM);
        let mut lines = match kind {
            EntryKind::Prompt => vec![vec![span("❯ Prompt", BOLD.patch(ACCENT)), when].into()],
            EntryKind::Reply => vec![vec![span("● Reply", BOLD), when].into()],
            _ if self.folds() => return self.lay_out_call(width),
            EntryKind::Error => return markdown::plain(&format!("✗ {text}"), width, WARN),
            _ => return markdown::plain(&format!("· {text}"), width, DIM),
        };
        lines.extend(markdown::message(text, width));
        lines.push(Line::default());
        lines
    }

    fn lay_out_call(&self, width: u16) -> Vec<Line<'static>> {
        let is_call = self.entry.kind == EntryKind::Call;
        let results = if is_call { &self.results[..] } else { std::slice::from_ref(&self.entry) };
        let failure = results.iter().find(|result| result.kind == EntryKind::Error);
        let outcome = match failure {
            Some(failure) => {
                let first = failure.text.lines().next().unwrap_or("failed");
                span(format!("  ✗ {}", text::fit(first, usize::from(width) / 3)), WARN)
            }
            None => span(if results.is_empty() { "" } else { "  ✓" }, GOOD),
        };
        let room = usize::from(width).saturating_sub(outcome.width() + 2);
        let title = text::fit(if is_call { &self.entry.text } else { "result" }, room);
        let arrow = span(if self.is_open { "▾ " } else { "▸ " }, DIM);
        let mut lines = vec![Line::from(vec![arrow, span(title, ACCENT), outcome])];
        if !self.is_open {
            return lines;
        }
        let inner = width.saturating_sub(2);
        let mut body = markdown::diff(self.entry.input.as_deref().unwrap_or_default(), inner);
        for result in results {
            let style = if result.kind == EntryKind::Error { WARN } else { DIM };
            body.extend(markdown::plain(&result.text, inner, style));
        }
        for mut line in body {
            line.spans.insert(0, span("  ", PLAIN));
            lines.push(line);
        }
        lines
    }
}

/// Whether the entry is a tool's result, and not the failure of a whole turn.
pub fn is_result(entry: &Entry) -> bool {
    let is_tools = entry.call.is_some() || entry.input.is_some();
    entry.kind == EntryKind::Result || (entry.kind == EntryKind::Error && is_tools)
}
