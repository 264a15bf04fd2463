//! Draws an agent's request: a call to allow, a plan to approve or questions to answer.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::dialogs::{ask, popup, session_label, text_width};
use super::kit::{self, ACCENT, BOLD, DIM, PLAIN, WARN, span};
use super::markdown;
use crate::model::now::{Choice, OpenRequest, Plan};
use crate::model::text;
use crate::tui::app::App;
use crate::tui::overlay::{AnswerDialog, Writing};

pub fn draw(app: &App, dialog: &AnswerDialog, area: Rect, buffer: &mut Buffer) {
    let width = text_width(area);
    let mut lines =
        vec![span(session_label(app, &dialog.session_id), BOLD).into(), Line::default()];
    let mut below = Vec::new();
    let title = match &dialog.request {
        None => {
            lines.push(span("Reading its request…", DIM).into());
            "Answer"
        }
        Some(Err(why)) => {
            lines.extend(kit::wrapped(&format!("✗ {why}"), width, WARN));
            "Answer"
        }
        Some(Ok(request)) => {
            if let Some((writing, editor)) = &dialog.editor {
                let (title, about) = match writing {
                    Writing::Answer(nth) => ("Your own answer", &*request.questions[*nth].question),
                    Writing::Reason if request.plan.is_some() => {
                        ("Send the plan back", "What should change?")
                    }
                    Writing::Reason => ("Deny it", "Why? The agent reads this."),
                };
                lines.extend(kit::wrapped(about, width, DIM));
                return ask(title, lines, editor, 6, area, buffer);
            }
            if let Some(plan) = &request.plan {
                lines.extend(markdown::render(&text::visible(&plan.markdown), width));
                below = modes(plan, dialog.index, width);
                "Approve this plan?"
            } else if request.questions.is_empty() {
                lines.extend(markdown::diff(&text::visible(&request.whole), width));
                "Allow this, once?"
            } else {
                let cursor = questions(dialog, request, width, &mut lines);
                dialog.scroll.set((cursor + 6).saturating_sub(area.height.into()));
                "Answer"
            }
        }
    };
    let height = lines.len() + below.len();
    let is_cut = height + 2 > usize::from(area.height) + dialog.scroll.get();
    let inner = popup(title, if is_cut { "↓ more" } else { "" }, height, area, buffer);
    let [text_area, below_area] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(below.len() as u16)])
            .areas(inner);
    kit::scrolled_within(lines.into(), &dialog.scroll, text_area, buffer);
    kit::lines(below, below_area, buffer);
}

fn modes(plan: &Plan, chosen: usize, width: u16) -> Vec<Line<'static>> {
    let mut lines = vec![span("─".repeat(width.into()), DIM).into()];
    for (at, Choice { label, description }) in plan.modes.iter().enumerate() {
        lines.extend(if at == chosen {
            kit::field("(•)", 4, &format!("{label}: {description}"), width, ACCENT)
        } else {
            kit::field("( )", 4, label, width, PLAIN)
        });
    }
    lines
}

/// Adds the questions with their choices, and returns the number of the cursor's line.
fn questions(
    dialog: &AnswerDialog,
    request: &OpenRequest,
    width: u16,
    lines: &mut Vec<Line<'static>>,
) -> usize {
    let (rows, mut cursor) = (dialog.rows(), 0);
    for (at, (nth, choice)) in rows.iter().enumerate() {
        let question = &request.questions[*nth];
        if at == 0 || rows[at - 1].0 != *nth {
            lines.extend((at > 0).then(Line::default));
            lines.extend(kit::wrapped(&question.question, width, BOLD));
            lines.extend(question.multi_select.then(|| span("Choose one or more.", DIM).into()));
        }
        if at == dialog.index {
            cursor = lines.len();
        }
        let mark = match (question.multi_select, dialog.marked.contains(&at)) {
            (true, true) => "[x]",
            (true, false) => "[ ]",
            (false, true) => "(•)",
            (false, false) => "( )",
        };
        let words = match (choice, dialog.own_words.get(nth)) {
            (Some(choice), _) => format!("{}  {}", choice.label, choice.description),
            (None, Some(words)) => words.clone(),
            (None, None) => "Your own words…".into(),
        };
        let (pointer, style) = if at == dialog.index { ("▸", ACCENT) } else { (" ", PLAIN) };
        lines.extend(kit::field(&format!("{pointer} {mark}"), 6, &words, width, style));
    }
    cursor
}
