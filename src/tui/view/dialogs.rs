//! Draws the dialogs and the pager over a pane.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Clear, Paragraph, Widget};
use ratatui_textarea::TextArea;

use super::kit::{self, BOLD, DIM, GOOD, PLAIN, SELECTED, WARN, span};
use super::{answer, form, history, pages};
use crate::model::action::{Control, ControlRequest};
use crate::model::ids::{MessageId, SessionId, Target};
use crate::model::reply::{Prepared, Preview};
use crate::model::session::Session;
use crate::model::status::{MessageKind, PolicyState};
use crate::model::{report, text};
use crate::tui::app::App;
use crate::tui::message::Page;
use crate::tui::overlay::{Confirm, Overlay, Pager};

const WIDTH: u16 = 96;
const LABEL: u16 = 7;

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let width = text_width(area);
    match &app.overlay {
        None | Some(Overlay::Filter(_) | Overlay::Search(_) | Overlay::Setting(_)) => {}
        Some(Overlay::Confirm(dialog)) => confirm(app, dialog, area, buffer),
        Some(Overlay::Pager(pager)) => page(app, pager, area, buffer),
        Some(Overlay::Question { title, text, .. }) => {
            let lines: Vec<_> =
                text.lines().flat_map(|line| kit::wrapped(line, width, PLAIN)).collect();
            let inner = popup(title, "", lines.len(), area, buffer);
            kit::lines(lines, inner, buffer);
        }
        Some(Overlay::Retry { input, .. }) => {
            let help = "A model and an effort, such as \"gpt-6-luna high\" or \"- low\". Leave it empty to keep both.";
            ask("Retry", kit::wrapped(help, width, DIM), input, 1, area, buffer);
        }
        Some(Overlay::Answer(dialog)) => answer::draw(app, dialog, area, buffer),
        Some(Overlay::New(new)) => form::draw(new, area, buffer),
        Some(Overlay::Compose(compose)) => {
            let title =
                if compose.after_turn { "A prompt for when the turn ends" } else { "A prompt" };
            let names: Vec<String> =
                compose.targets.iter().map(|to| target_label(app, to)).collect();
            let mut above = kit::field("To", 3, &names.join(", "), width, BOLD);
            above.push(Line::default());
            ask(
                title,
                above,
                &compose.editor,
                compose.editor.lines().len().max(6) + 2,
                area,
                buffer,
            );
        }
        Some(Overlay::Pick { title, options, index }) => {
            let inner = popup(title, "", options.len(), area, buffer);
            let line = |(at, (words, _)): (usize, &(String, _))| {
                let style = if at == *index { SELECTED } else { PLAIN };
                Line::from(vec![kit::pointer(at == *index), span(words, style)])
            };
            let above = (index + 1).saturating_sub(inner.height.into());
            kit::lines(options.iter().enumerate().skip(above).map(line), inner, buffer);
        }
        Some(Overlay::Restore(dialog)) => history::draw_restore(app, dialog, area, buffer),
        Some(Overlay::Policies { index }) => policies(app, *index, area, buffer),
    }
}

pub fn text_width(area: Rect) -> u16 {
    kit::inner_width(area.width.min(WIDTH))
}

pub fn popup(title: &str, note: &str, lines: usize, area: Rect, buffer: &mut Buffer) -> Rect {
    buffer.set_style(area, DIM);
    let place = area.centered(
        Constraint::Length(area.width.min(WIDTH)),
        Constraint::Length(area.height.min(lines.min(200) as u16 + 2)),
    );
    // Clear an extra column on each side, or a double-width character could spill over the border.
    Clear.render(
        Rect { x: place.x.saturating_sub(1), width: place.width + 2, ..place }.intersection(area),
        buffer,
    );
    let inner = kit::panel(title, note, place, buffer);
    buffer.set_style(place, PLAIN.not_dim());
    inner
}

pub fn ask(
    title: &str,
    above: Vec<Line<'static>>,
    input: &TextArea<'_>,
    rows: usize,
    area: Rect,
    buffer: &mut Buffer,
) {
    let inner = popup(title, "", above.len() + rows, area, buffer);
    let [above_area, input_area] =
        Layout::vertical([Constraint::Max(above.len() as u16), Constraint::Min(1)]).areas(inner);
    kit::lines(above, above_area, buffer);
    if !input_area.is_empty() {
        input.render(input_area, buffer);
    }
}

pub fn session_label(app: &App, id: &SessionId) -> String {
    app.session(id).map_or_else(|| id.to_string(), Session::label)
}

pub fn target_label(app: &App, target: &Target) -> String {
    let session = session_label(app, &target.session_id);
    target.subagent.as_ref().map_or(session.clone(), |subagent| format!("{session} · {subagent}"))
}

fn confirm(app: &App, dialog: &Confirm, area: Rect, buffer: &mut Buffer) {
    let (width, request) = (text_width(area), &dialog.requests[0]);
    let pending_kind =
        |id: &MessageId| Some(app.status.pending.iter().find(|pending| pending.id == *id)?.kind);
    let title = match &request.control {
        Control::Handoff => "Ask for a handoff?",
        Control::Stop if request.target.subagent.is_some() => "Ask for this subagent to stop?",
        Control::Stop => "Ask it to stop?",
        Control::Verbatim if request.after_turn => "Send this when the turn ends?",
        Control::Message | Control::Verbatim => "Send this message?",
        Control::Confirm { id } => match pending_kind(id) {
            Some(MessageKind::Resume) => "Resume it?",
            Some(MessageKind::Interrupt) => "Interrupt it at its limit?",
            _ => "Send this pending message?",
        },
        Control::Resume => "Resume it in place?",
        Control::Interrupt => "Interrupt?",
        Control::Retry { .. } => "Retry?",
    };
    let target = session_label(app, &request.target.session_id);
    let mut lines = kit::field("To", LABEL, &target, width, BOLD);
    if let Some(editor) = &dialog.editor {
        let help = "[agent-watchdog] comes first. Enter shows the checks; nothing is sent yet.";
        lines.extend(kit::field("Text", LABEL, help, width, DIM));
        return ask(title, lines, editor, 7, area, buffer);
    }
    match &dialog.prepared[..] {
        [] if dialog.requests.len() > 1 => lines = vec![span("Checking…", DIM).into()],
        [] => lines.push(span("Checking…", DIM).into()),
        [Err(why)] => lines.extend(kit::wrapped(&format!("✗ {why}"), width, WARN)),
        [Ok(prepared)] => lines.extend(findings(&prepared.preview, request, width)),
        _ => lines = several(app, dialog, width),
    }
    let too_long = lines.len() + 2 > usize::from(area.height);
    let ignores_keys = app.ignore_keys_until.is_some_and(|until| app.now < until);
    let note = if ignores_keys {
        "keys count once you stop typing"
    } else if too_long {
        "↓ more"
    } else {
        ""
    };
    let inner = popup(title, note, lines.len(), area, buffer);
    kit::scrolled_within(lines.into(), &dialog.scroll, inner, buffer);
}

/// Says of each row whether it can take the request, and then gives the text.
fn several(app: &App, dialog: &Confirm, width: u16) -> Vec<Line<'static>> {
    let first = &dialog.requests[0];
    let is_one_text = dialog.requests.iter().all(|request| request.text == first.text);
    let mut lines = Vec::new();
    for (request, prepared) in dialog.requests.iter().zip(&dialog.prepared) {
        let (mark, finding, style) = match prepared {
            Ok(Prepared { ticket: Some(_), preview, .. }) => {
                ("✓", preview.route.as_deref().unwrap_or("it waits for a route"), GOOD)
            }
            Ok(Prepared { preview, .. }) => {
                ("✗", preview.refusal.as_deref().unwrap_or_default(), WARN)
            }
            Err(why) => ("✗", why.as_str(), WARN),
        };
        let words = format!("{mark} {}: {finding}", target_label(app, &request.target));
        lines.extend(kit::field(
            if lines.is_empty() { "To" } else { "" },
            LABEL,
            &words,
            width,
            style,
        ));
        if !is_one_text {
            lines.extend(
                request.text.iter().flat_map(|text| kit::field("", LABEL + 2, text, width, DIM)),
            );
        }
    }
    if let Some(particulars) = first.particulars().filter(|_| first.target.subagent.is_none()) {
        lines.extend(kit::field("With", LABEL, &particulars, width, BOLD));
    }
    if is_one_text {
        lines.extend(first.text.iter().flat_map(|text| exact_text(text, width)));
    }
    lines
}

fn exact_text(words: &str, width: u16) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for line in text::visible(words).lines() {
        lines.extend(kit::field(
            if lines.is_empty() { "Text" } else { "" },
            LABEL,
            line,
            width,
            PLAIN,
        ));
    }
    lines
}

fn findings(preview: &Preview, request: &ControlRequest, width: u16) -> Vec<Line<'static>> {
    let field = |label: &str, value: &str, style| kit::field(label, LABEL, value, width, style);
    let mut lines = field("State", &preview.state, PLAIN);
    lines.extend(match (&preview.route, &preview.refusal) {
        (Some(route), _) => field("Route", route, PLAIN),
        (None, None) => field("Route", "none just now; after a yes it waits for one", WARN),
        (None, Some(_)) => field("Route", "none, so it cannot be sent", WARN),
    });
    if let Some(particulars) = request.particulars() {
        lines.extend(field("With", &particulars, BOLD));
    }
    for (nth, check) in preview.checks.iter().enumerate() {
        let (mark, style) = if check.passed { ("✓", GOOD) } else { ("✗", WARN) };
        let label = if nth == 0 { "Checks" } else { "" };
        lines.extend(field(label, &format!("{mark} {}", check.finding), style));
    }
    lines.extend(preview.text.iter().flat_map(|text| exact_text(text, width)));
    lines
}

fn page(app: &App, pager: &Pager, area: Rect, buffer: &mut Buffer) {
    let text = pages::text(app, &pager.content);
    Clear.render(area, buffer);
    let inner = kit::panel(&pager.title, "↑↓ scroll", area, buffer);
    if matches!(pager.page, Some(Page::Pane(_))) {
        // A captured pane is already laid out, and wrapping would break its lines and boxes.
        pager.end.set(text.height().saturating_sub(inner.height.into()));
        return Paragraph::new(text)
            .scroll((pager.scroll.get().min(pager.end.get()) as u16, 0))
            .render(inner, buffer);
    }
    pager.end.set(kit::scrolled(text, pager.scroll.get(), inner, buffer));
}

fn policies(app: &App, index: usize, area: Rect, buffer: &mut Buffer) {
    let (width, mut lines, mut selected_at) = (text_width(area), Vec::new(), 0);
    for (at, policy) in app.status.policies.iter().enumerate() {
        if at == index {
            selected_at = lines.len();
        }
        let style = if policy.state == PolicyState::Active { GOOD } else { WARN };
        let name = span(&policy.name, if at == index { SELECTED } else { BOLD });
        lines.push(Line::from(vec![
            kit::pointer(at == index),
            name,
            span(format!("  {}  ", policy.when), DIM),
            span(policy.state.to_string(), style),
        ]));
        let facts = report::policy(policy, &app.status.sessions, app.now);
        lines.extend(facts.into_iter().flat_map(|(label, value)| {
            kit::field(&format!("  {label}"), 12, &value, width, PLAIN)
        }));
    }
    if lines.is_empty() {
        lines = kit::wrapped(
            "No policies. They keep a long unattended run going; add one under policies in the Config pane (4).",
            width,
            DIM,
        );
    }
    let inner = popup("Policies", "", lines.len(), area, buffer);
    kit::scrolled(Text::from(lines), selected_at, inner, buffer);
}
