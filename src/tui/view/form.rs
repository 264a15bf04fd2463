//! Draws the form that starts a session.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::dialogs::popup;
use super::kit::{self, ACCENT, BOLD, DIM, PLAIN, SELECTED, cell, span};
use crate::model::session::Provider;
use crate::tui::form::{FormField, NewForm};

const LABEL: u16 = 11;
const PROMPT_ROWS: u16 = 5;
const RECENT_ROWS: usize = 4;

pub fn draw(form: &NewForm, area: Rect, buffer: &mut Buffer) {
    let typed = form.folder.lines().concat();
    let chosen = form.recent.iter().position(|folder| *folder == typed);
    let first = (chosen.unwrap_or(0) + 1).saturating_sub(RECENT_ROWS);
    let shown = if form.field == FormField::Folder { RECENT_ROWS } else { 0 };
    let recent: Vec<&String> = form.recent.iter().skip(first).take(shown).collect();
    let heights = [1, 1 + recent.len() as u16, 1, 1, PROMPT_ROWS];
    let inner = popup("New session", "", heights.iter().sum::<u16>().into(), area, buffer);
    let rows: [Rect; 5] = Layout::vertical(heights.map(Constraint::Length)).areas(inner);
    let fields = [
        ("Agent", None, ""),
        ("Folder", Some(&form.folder), "the current folder"),
        ("Name", Some(&form.name), "optional"),
        ("Worktree", Some(&form.worktree), "a branch, to work in a git worktree"),
        ("Prompt", Some(&form.prompt), "optional"),
    ];
    for ((field, row), (label, input, hint)) in FormField::ALL.into_iter().zip(rows).zip(fields) {
        let has_focus = field == form.field;
        let [label_area, mut value] =
            Layout::horizontal([Constraint::Length(LABEL), Constraint::Fill(1)]).areas(row);
        let label = span(label, if has_focus { BOLD } else { DIM });
        kit::lines([Line::from(vec![kit::pointer(has_focus), label])], label_area, buffer);
        let Some(input) = input else {
            let name = |(at, name)| {
                span(format!(" {name} "), if at == form.agent { SELECTED } else { PLAIN })
            };
            kit::lines([Provider::KNOWN.iter().enumerate().map(name).collect()], value, buffer);
            continue;
        };
        if field == FormField::Folder && value.height > 1 {
            let below = Rect { y: value.y + 1, height: value.height - 1, ..value };
            let line = |folder: &&String| {
                cell(folder, below.width.into(), if **folder == typed { ACCENT } else { DIM })
                    .into()
            };
            kit::lines(recent.iter().map(line), below, buffer);
            value.height = 1;
        }
        if has_focus && !value.is_empty() {
            input.render(value, buffer);
        } else if input.is_empty() {
            kit::lines([span(hint, DIM).into()], value, buffer);
        } else {
            let lines =
                input.lines().iter().map(|line| cell(line, value.width.into(), PLAIN).into());
            kit::lines(lines, value, buffer);
        }
    }
}
