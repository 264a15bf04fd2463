//! The Spend pane: what a period has cost, with a bar for each row.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::kit::{self, ACCENT, BOLD, DIM, PLAIN, SELECTED, WARN, cell, right, span};
use crate::model::spend::SpendRow;
use crate::model::text::{dollars, short_count};
use crate::tui::app::{App, Spend};

const FIGURE: usize = 10;
const LEAST_BAR: usize = 12;
const LONGEST_BAR: usize = 80;

type Figure = (&'static str, Style, fn(&SpendRow) -> String);

/// The columns of figures. A narrow pane drops the last ones first.
const FIGURES: [Figure; 5] = [
    ("COST", BOLD, |row| kit::cost(Some(&row.usage))),
    ("COLD", PLAIN, |row| dollars(Some(row.cold_cache_cost_usd))),
    ("TURNS", PLAIN, |row| short_count(row.turns)),
    ("IN", DIM, |row| short_count(row.usage.fed_tokens())),
    ("OUT", DIM, |row| short_count(row.usage.output_tokens)),
];

pub fn draw(app: &App, area: Rect, buffer: &mut Buffer) {
    let spend = &app.spend;
    let (period, since) = Spend::PERIODS[spend.period];
    let since = since.map(|typed| format!(" --since {typed}")).unwrap_or_default();
    let command = format!("report{since} --by {}", spend.by);
    let inner = kit::panel(&format!("{period}, by {}", spend.by), &command, area, buffer);
    let report = match &spend.report {
        _ if app.replay.is_some() => {
            return kit::hint("A replay has no history of spend.", inner, buffer);
        }
        None => return kit::hint(spend.reading.as_deref().unwrap_or_default(), inner, buffer),
        Some(Err(why)) => return kit::hint(why, inner, buffer),
        Some(Ok(report)) if report.rows.is_empty() => {
            return kit::hint("Nothing was spent in this period. p shows another.", inner, buffer);
        }
        Some(Ok(report)) => report,
    };

    let mut head = kit::wrapped(&report.summary(), inner.width, BOLD);
    if let Some((limit, today)) = app.settings().daily_cost_limit.zip(app.status.spent_today_usd) {
        let words = format!(
            "Today {} of the daily limit of {}",
            dollars(Some(today)),
            dollars(Some(limit.0))
        );
        head.extend(kit::wrapped(&words, inner.width, if today >= limit.0 { WARN } else { PLAIN }));
    }
    let warnings = report.warnings.iter().take(2).cloned().chain(report.unpriced_note());
    head.extend(warnings.flat_map(|warning| kit::wrapped(&warning, inner.width, WARN)));

    let (rows, room, selected) =
        (spend.rows(), usize::from(inner.width).saturating_sub(4), app.selection().index);
    let name =
        rows.iter().map(|row| row.label.width()).max().unwrap_or_default().max(7).min(room / 2);
    let figures =
        &FIGURES[..((room - name).saturating_sub(LEAST_BAR) / FIGURE).clamp(1, FIGURES.len())];
    let bar = (room - name).saturating_sub(figures.len() * FIGURE).min(LONGEST_BAR);
    let headings = figures.iter().map(|(heading, ..)| right(heading, FIGURE, DIM));
    let first = cell(format!("  {}", spend.by).to_uppercase(), name + 2, DIM);
    head.extend([Line::default(), [first].into_iter().chain(headings).collect()]);

    let [head_area, list_area] =
        Layout::vertical([Constraint::Max(head.len() as u16), Constraint::Min(1)]).areas(inner);
    kit::lines(head, head_area, buffer);
    kit::list(app, rows.len(), selected, list_area, buffer, |at| {
        let mut cells: Vec<Span<'_>> = vec![
            kit::pointer(at == selected),
            cell(&rows[at].label, name, if at == selected { SELECTED } else { PLAIN }),
        ];
        cells.extend(
            figures.iter().map(|(_, style, figure)| right(figure(rows[at]), FIGURE, *style)),
        );
        cells.push(span(format!("  {}", report.bar(rows[at], bar)), ACCENT));
        (cells.into(), Some(at))
    });
}
