//! One row of the Sessions pane: a session's name, state, current activity and figures.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::kit::{
    self, ACCENT, BOLD, CRITICAL, DIM, GOOD, NEEDS_YOU, PLAIN, SELECTED, UNKNOWN, WARN, cell,
    right, span,
};
use crate::model::node::Node;
use crate::model::now::{Now, NowKind};
use crate::model::session::{Attention, Level, Session};
use crate::model::text::{self, percent};
use crate::model::time::brief;
use crate::tui::app::App;
use crate::tui::rows::SessionRow;

const STATE: usize = 11;
const PCT: usize = 6;

/// The width of each column of the Sessions pane. A width of 0 leaves the column out.
pub struct Columns {
    /// Whether each row has a second line for its current activity, because the pane is too narrow
    /// for the `now` column.
    pub stacked: bool,
    age: usize,
    name: usize,
    branch: usize,
    title: usize,
    now: usize,
    agent: usize,
    model: usize,
    bar: usize,
    cache: usize,
    cost: usize,
    handoff: usize,
}

impl Columns {
    pub fn fitting(app: &App, width: usize, rows: &[SessionRow<'_>]) -> Self {
        let from = |least: usize, size: usize| if width >= least { size } else { 0 };
        let longest =
            |of: &dyn Fn(&SessionRow<'_>) -> usize| rows.iter().map(of).max().unwrap_or_default();
        let stacked = width < 72;
        let mut columns = Self {
            stacked,
            age: from(44, 3),
            branch: from(130, longest(&|row| branch(row).width()).min(20)),
            name: 0,
            title: from(150, longest(&|row| title(row).width()).min(width / 7)),
            now: 0,
            agent: from(116, longest(&|row| row.node.session.provider.to_string().len()).max(6)),
            model: from(150, longest(&|row| model(row.node).width()).clamp(5, 16)),
            bar: if width >= 130 { 10 } else { from(90, 5) },
            cache: from(40, 6),
            cost: from(90, 7),
            handoff: from(110, longest(&|row| handoff(app, row.node.session).0.width())),
        };
        let Self { age, branch, title, agent, model, bar, cache, cost, handoff, .. } = columns;
        let fixed = [STATE, age, branch, title, agent, model, bar + PCT, cache, cost, handoff];
        let room = width.saturating_sub(
            2 + fixed.iter().filter(|size| **size > 0).map(|size| size + 1).sum::<usize>(),
        );
        let names =
            longest(&|row| name(row).width() + badge(app, row).len() + bypass(row).len()).max(4);
        columns.name = if stacked { room } else { names.min(room * 2 / 5) };
        columns.now =
            if stacked { width.saturating_sub(4) } else { room.saturating_sub(columns.name + 1) };
        columns
    }

    pub fn heading(&self) -> Line<'static> {
        let names = [
            cell("STATE", STATE, DIM),
            cell("", self.age, DIM),
            cell("NAME", self.name, DIM),
            cell("BRANCH", self.branch, DIM),
            cell("TITLE", self.title, DIM),
            cell("NOW", if self.stacked { 0 } else { self.now }, DIM),
            cell("AGENT", self.agent, DIM),
            cell("MODEL", self.model, DIM),
            cell(if self.bar == 0 { "  CTX" } else { "CONTEXT" }, self.bar + PCT, DIM),
            right("CACHE ", self.cache, DIM),
            right("COST", self.cost, DIM),
            cell("HANDOFF", self.handoff, DIM),
        ];
        joined(kit::pointer(false), names.map(|name| vec![name]))
    }

    pub fn line(&self, app: &App, row: &SessionRow<'_>, selected: bool) -> Line<'static> {
        let Node { session, subagent } = row.node;
        let (state, style) = match subagent {
            None => kit::state(session.display_state),
            Some(child) => {
                let (word, style) = kit::subagent_state(child.state);
                (word.to_owned(), style)
            }
        };
        let since = subagent.map_or(session.lifecycle_since, |child| child.last_activity_at);
        let age = since.map(|since| brief(app.now.since(since))).unwrap_or_default();
        let usage = subagent.map_or(session.usage.as_ref(), |child| child.usage.as_ref());
        let name_style = if selected {
            SELECTED
        } else if subagent.is_none() {
            BOLD
        } else {
            PLAIN
        };
        let badge = badge(app, row);
        let bypass = span(bypass(row), CRITICAL);
        let room = self.name.saturating_sub(bypass.width());
        let name = text::fit(&text::clean(&name(row)), room.saturating_sub(badge.len()));
        let badge_style = if row.node.children().any(Node::is_running) { GOOD } else { DIM };
        let badge = cell(badge, room.saturating_sub(name.width()), badge_style);
        let (handoff, handoff_style) =
            if subagent.is_none() { handoff(app, session) } else { (String::new(), PLAIN) };
        let agent = if subagent.is_none() { session.provider.to_string() } else { String::new() };
        let (context, cache) = match subagent {
            None => (context(session, self.bar), cache(app, session, self.cache)),
            Some(child) => {
                let tokens = right(kit::tokens(child.context_tokens) + " ", self.bar + PCT, DIM);
                (vec![tokens], cell("", self.cache, PLAIN))
            }
        };
        let cells = [
            vec![cell(state, STATE, style)],
            vec![right(age, self.age, DIM)],
            vec![Span::styled(name, name_style), bypass, badge],
            vec![cell(branch(row), self.branch, DIM)],
            vec![cell(title(row), self.title, DIM)],
            if self.stacked { Vec::new() } else { vec![self.now(app, row)] },
            vec![cell(agent, self.agent, DIM)],
            vec![cell(model(row.node), self.model, DIM)],
            context,
            vec![cache],
            vec![right(kit::cost(usage), self.cost, PLAIN)],
            vec![cell(handoff, self.handoff, handoff_style)],
        ];
        let mut pointer = kit::pointer(selected);
        if app.marked.contains(&row.node.target()) {
            pointer.content = if selected { "▸✓" } else { " ✓" }.into();
        }
        joined(pointer, cells)
    }

    pub fn second_line(&self, app: &App, row: &SessionRow<'_>) -> Line<'static> {
        vec![span("    ", PLAIN), self.now(app, row)].into()
    }

    /// Returns the cell that says what the session or subagent is doing. With nothing to say, the
    /// cell shows the row's title, unless the title has a column of its own.
    fn now(&self, app: &App, row: &SessionRow<'_>) -> Span<'static> {
        let Node { session, subagent } = row.node;
        let now = subagent.map_or(session.now.as_ref(), |child| child.now.as_ref());
        let words = if subagent.is_none() { session.news() } else { now.map(Now::words) };
        if subagent.is_none() {
            if session.display_state.needs_person() {
                let words = words.or_else(|| session.lifecycle_detail.clone()).unwrap_or_default();
                return cell(words, self.now, NEEDS_YOU.not_bold());
            }
            if let Some(pending) = app.pending_of(session)
                && pending.needs_confirmation
            {
                let words = format!("a {} waits for your yes (c)", pending.kind.noun());
                return cell(words, self.now, NEEDS_YOU.not_bold());
            }
        }
        let Some(words) = words else {
            return cell(if self.title == 0 { title(row) } else { "" }, self.now, DIM);
        };
        let is_running = row.node.is_running();
        let style = if is_running && now.is_some_and(|now| now.kind == NowKind::Tool) {
            ACCENT
        } else if is_running || (subagent.is_none() && session.unread) {
            PLAIN
        } else {
            DIM
        };
        cell(words, self.now, style)
    }
}

/// Joins cells with a space, leaving out those of no width.
fn joined(
    first: Span<'static>,
    cells: impl IntoIterator<Item = Vec<Span<'static>>>,
) -> Line<'static> {
    let shown = cells.into_iter().filter(|spans| spans.iter().any(|span| span.width() > 0));
    let spaced = shown.flat_map(|spans| spans.into_iter().chain([Span::raw(" ")]));
    [first].into_iter().chain(spaced).collect()
}

fn name(row: &SessionRow<'_>) -> String {
    row.node.subagent.map_or_else(
        || row.node.session.called().to_owned(),
        |subagent| format!("{}{}", row.branches, subagent.name.as_deref().unwrap_or("subagent")),
    )
}

fn title<'a>(row: &SessionRow<'a>) -> &'a str {
    let Node { session, subagent } = row.node;
    let of_session = || session.title.as_deref().filter(|title| *title != session.called());
    subagent.map_or_else(of_session, |subagent| subagent.task.as_deref()).unwrap_or_default()
}

fn branch<'a>(row: &SessionRow<'a>) -> &'a str {
    let Node { session, subagent } = row.node;
    if subagent.is_some() { "" } else { session.branch.as_deref().unwrap_or_default() }
}

fn bypass(row: &SessionRow<'_>) -> &'static str {
    if row.node.subagent.is_none() && row.node.session.bypasses_permissions() {
        " bypass"
    } else {
        ""
    }
}

fn model(node: Node<'_>) -> &str {
    let model = node.subagent.map_or(&node.session.model, |child| &child.model);
    model.as_deref().map_or(UNKNOWN, text::short_model)
}

/// Returns the count of a row's folded subagents, such as ` +2`.
fn badge(app: &App, row: &SessionRow<'_>) -> String {
    match row.node.children().len() {
        folded if folded > 0 && !app.unfolded.contains(&row.key()) => format!(" +{folded}"),
        _ => String::new(),
    }
}

fn context(session: &Session, width: usize) -> Vec<Span<'static>> {
    let Some(pct) = session.context_pct else {
        return vec![span("·".repeat(width), DIM), right(format!("{UNKNOWN} "), PCT, DIM)];
    };
    let style = if session.display_state.is_over() { DIM } else { kit::level_style(session.level) };
    // The bar's glyph is lower than a full block, so that the bars of adjacent rows do not touch.
    let filled = ((pct / 100.0 * width as f64).round() as usize).max(1).min(width);
    let mark = match session.level {
        _ if session.has_guessed_window() => "?",
        Level::Critical => "!",
        _ if session.context_estimated => "~",
        _ => " ",
    };
    let figure_style = if session.level == Level::Ok { PLAIN } else { style };
    vec![
        span("▇".repeat(filled), style),
        span("·".repeat(width - filled), DIM),
        right(percent(pct) + mark, PCT, figure_style),
    ]
}

fn cache(app: &App, session: &Session, width: usize) -> Span<'static> {
    match session.cache_expires_at.map(|at| at.since(app.now)) {
        _ if session.is_ended() => cell("", width, DIM),
        None => right(format!("{UNKNOWN} "), width, DIM),
        Some(left) if left.is_zero() => right("cold ", width, DIM),
        Some(left) if session.attention.contains(&Attention::Cache) => {
            right(brief(left) + "!", width, WARN.patch(BOLD))
        }
        Some(left) => right(brief(left) + " ", width, PLAIN),
    }
}

fn handoff(app: &App, session: &Session) -> (String, Style) {
    match (app.pending_of(session), &session.handoff) {
        (Some(pending), _) if pending.needs_confirmation => ("to confirm".into(), NEEDS_YOU),
        (Some(pending), _) if pending.kind.asks_for_handoff() => ("pending".into(), WARN),
        (Some(_), _) => ("msg queued".into(), WARN),
        (None, Some(handoff)) => (
            format!("written {}", brief(app.now.since(handoff.written_at))),
            if session.worked_since_handoff() { DIM } else { GOOD },
        ),
        (None, None) => (String::new(), PLAIN),
    }
}
