//! `quota`: each account's usage windows, and the sessions that have spent them.

use anyhow::Result;

use super::report::with_progress;
use super::{Context, print_json};
use crate::model::quota::{Forecast, RateLimit};
use crate::model::spend::SpendRow;
use crate::model::text::{self, counted, percent, short_count};
use crate::model::time::{Timestamp, clock, relative};

const MAX_SESSIONS: usize = 8;

pub fn run(context: &Context) -> Result<()> {
    let client = context.client()?;
    let status = client.look_everywhere(false);
    if context.json {
        return print_json(&status.quota);
    }
    if status.quota.accounts.is_empty() {
        say!(
            "No quota is known. Codex on a plan reports it with each reply, and so does Claude Code \
             after `agent-watchdog integrate claude`."
        );
        return Ok(());
    }
    let (now, mut paragraphs) = (status.at, Vec::new());
    for account in &status.quota.accounts {
        let age = relative(account.as_of.min(now), now);
        let mut lines = vec![format!("{} ({}), as of {age}", account.provider, account.account)];
        for window in &account.rate_limits {
            lines.push(format!("  {}", describe(window, now)));
            lines.extend(forecast(window, account.as_of, now).map(|words| format!("    {words}")));
            lines.extend(spenders(&with_progress(|progress| {
                client.spenders(account, window, progress)
            })?));
        }
        paragraphs.push(lines.iter().map(|line| text::clean(line)).collect::<Vec<_>>().join("\n"));
    }
    say!("{}", paragraphs.join("\n\n"));
    Ok(())
}

fn describe(window: &RateLimit, now: Timestamp) -> String {
    let reset = window
        .resets_at
        .map(|at| format!(", resets at {} ({})", clock(at, now), relative(at, now)));
    format!("{}: {} used{}", window.name(), percent(window.used_pct), reset.unwrap_or_default())
}

fn forecast(window: &RateLimit, as_of: Timestamp, now: Timestamp) -> Option<String> {
    Some(match window.forecast(as_of)? {
        Forecast::RunsOutAt(at) => {
            format!("At this week's pace it runs out first, around {}.", clock(at.max(now), now))
        }
        Forecast::EndsAt(pct) => {
            format!("At this week's pace it lasts, and ends near {}.", percent(pct))
        }
    })
}

/// Lists the sessions by their cost at list price, since no provider says what each took of a window.
fn spenders(rows: &[SpendRow]) -> Vec<String> {
    let line = |row: &SpendRow| {
        let tokens = short_count(row.usage.fed_tokens() + row.usage.output_tokens);
        format!("    {:>8}  {tokens:>5} tokens  {}", row.usage.cost(), row.label)
    };
    let mut lines: Vec<String> = rows.iter().take(MAX_SESSIONS).map(line).collect();
    if rows.len() > MAX_SESSIONS {
        lines.push(format!("    and {}", counted(rows.len() - MAX_SESSIONS, "other session")));
    }
    lines
}
