//! `report`: what a period has cost.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::style::Color;
use crossterm::terminal::{Clear, ClearType};
use strum::VariantNames;

use super::table::{Cell, Column, Output};
use super::{Context, print_json, usage_error, warn};
use crate::api::Progress;
use crate::model::spend::{Grouping, Period, SpendReport, SpendRow, parse_time};
use crate::model::text::{self, dollars, short_count};
use crate::model::time::Timestamp;

const BAR_WIDTH: usize = 20;
/// Progress is shown only when reading takes longer than this.
const PROGRESS_DELAY: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
#[command(
    after_help = "A TIME is 7d or 12h ago, today, yesterday, 2026-12-24 or '2026-12-24 18:30', in your own zone. A date is that day's start."
)]
pub struct Args {
    /// Count from this time, and not all of the history
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Count up to this time, and not including it
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// What to group the rows by
    #[arg(long, default_value = "day", value_parser = super::one_of::<Grouping>(Grouping::VARIANTS))]
    by: Grouping,
    /// Print CSV
    #[arg(long)]
    csv: bool,
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let &Args { since, until, by, csv } = args;
    if context.json && csv {
        return Err(usage_error("--json and --csv cannot be used together; choose one"));
    }
    if since.is_some() && until.is_some() && since >= until {
        return Err(usage_error(
            "--until must be later than --since; a date stands for that day's start",
        ));
    }
    let client = context.client()?;
    let report = with_progress(|progress| client.report(Period { since, until }, by, progress))?;
    if context.json {
        print_json(&report)?;
    } else if csv {
        say!("{}", spreadsheet(&report)?.trim_end());
    } else if report.rows.is_empty() {
        say!("Nothing was spent {}.", report.period.words());
    } else {
        say!("{}\nTotal {}", table(&report, Output::detect(context.host())), report.summary());
    }
    super::mention_filters(client.settings());
    warn(&report.warnings);
    warn(report.unpriced_note().as_slice());
    Ok(())
}

/// Shows the progress of `read`: on a terminal as a line that updates and is then erased, and
/// elsewhere as a single message.
pub fn with_progress<T>(read: impl FnOnce(&mut dyn FnMut(Progress)) -> T) -> T {
    let (mut stderr, began, mut shown) = (std::io::stderr(), Instant::now(), None);
    let on_terminal = stderr.is_terminal();
    let outcome = read(&mut |progress| {
        let percent = Some(if on_terminal { progress.percent() } else { 0 });
        if began.elapsed() > PROGRESS_DELAY && std::mem::replace(&mut shown, percent) != percent {
            let _ = write!(stderr, "{progress}{}", if on_terminal { "\r" } else { "\n" });
        }
    });
    if on_terminal && shown.is_some() {
        let _ = crossterm::execute!(stderr, Clear(ClearType::CurrentLine));
    }
    outcome
}

fn table(report: &SpendReport, output: Output) -> String {
    let heading = match report.by {
        Grouping::Day => "DAY",
        Grouping::Week => "WEEK FROM",
        Grouping::Month => "MONTH",
        Grouping::Project => "PROJECT",
        Grouping::Model => "MODEL",
        Grouping::Agent => "AGENT",
        Grouping::Session => "SESSION",
        Grouping::Host => "HOST",
    };
    let columns = [
        Column::new(heading).shrinking(),
        Column::new("TURNS").right().dropped(5),
        Column::new("INPUT").right().dropped(3),
        Column::new("OUTPUT").right().dropped(4),
        Column::new("CACHE READ").right().dropped(2),
        Column::new("CACHE WRITE").right().dropped(1),
        Column::new("COLD CACHE").right().dropped(6),
        Column::new("COST").right(),
        Column::new("").dropped(7),
    ];
    let rows = report.rows.iter().map(|row| {
        let title = row.title.as_ref().map(|title| format!("  {}", text::fit(title, 40)));
        let mut cells = vec![Cell::from(format!("{}{}", row.label, title.unwrap_or_default()))];
        cells.extend(counts(row).map(short_count).map(Cell::from));
        cells.extend([dollars(Some(row.cold_cache_cost_usd)), row.usage.cost()].map(Cell::from));
        cells.push(Cell::colored(report.bar(row, BAR_WIDTH), Some(Color::DarkCyan)));
        cells
    });
    output.table(&columns, rows)
}

/// A row's turns and tokens, in the order of the columns.
fn counts(SpendRow { turns, usage, .. }: &SpendRow) -> [u64; 5] {
    [
        *turns,
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
    ]
}

fn spreadsheet(report: &SpendReport) -> Result<String> {
    let mut sheet = csv::Writer::from_writer(Vec::new());
    let figures = "turns,inputTokens,outputTokens,cacheReadTokens,cacheWriteTokens,costUsd,pricedCostUsd,coldCacheCostUsd";
    sheet.write_record([&*report.by.to_string(), "label"].into_iter().chain(figures.split(',')))?;
    for row in &report.rows {
        let costs =
            [row.usage.cost_usd, Some(row.usage.priced_cost_usd), Some(row.cold_cache_cost_usd)];
        let mut record = vec![escape_formulas(&row.key), escape_formulas(&row.label)];
        record.extend(counts(row).map(|count| count.to_string()));
        record.extend(costs.map(|cost| cost.map(|cost| format!("{cost:.6}")).unwrap_or_default()));
        sheet.write_record(record)?;
    }
    Ok(String::from_utf8(sheet.into_inner()?)?)
}

/// Puts `'` before any part of `name` that begins like a formula, which a spreadsheet would run.
/// Each part after a semicolon is checked too, because a spreadsheet may start a new cell there.
fn escape_formulas(name: &str) -> String {
    let quoted = |part: &str| {
        let is_formula = part
            .trim_start_matches([' ', '"'])
            .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    text::clean(name).split(';').map(quoted).collect::<Vec<_>>().join(";")
}
