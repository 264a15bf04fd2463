//! What surrounds every pane: the header, the banners and the footer.

use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::kit::{self, ACCENT, BOLD, DIM, GOOD, NEEDS_YOU, PLAIN, SELECTED, WARN, span};
use crate::api::StatusFile;
use crate::model::session::DisplayState;
use crate::model::status::Health;
use crate::model::text;
use crate::model::time::brief;
use crate::tui::app::App;
use crate::tui::keys::{self, KeyAction};
use crate::tui::message::Connection;
use crate::tui::obstacles::obstacle;
use crate::tui::overlay::Overlay;
use crate::tui::tab::Tab;

pub fn header(app: &App, area: Rect, buffer: &mut Buffer) {
    let mut rows = area.rows();
    let (Some(top), Some(second)) = (rows.next(), rows.next()) else { return };
    let (mode, state) = mode_and_state(app, area.width < 70);
    let name = if area.width >= 70 { " agent-watchdog  " } else { " " };
    let left = Line::from(vec![span(name, BOLD), mode, span(" ", PLAIN), state]);
    let live = || app.status.sessions.iter().filter(|session| !session.is_ended());
    let waiting = live().filter(|session| session.display_state.needs_person()).count();
    let held = app.status.pending.iter().filter(|pending| pending.needs_confirmation).count();
    let calls =
        [(waiting, if waiting == 1 { "needs you" } else { "need you" }), (held, "to confirm")]
            .into_iter()
            .filter(|(count, _)| *count > 0);
    let mut extras: Vec<Span<'_>> =
        calls.map(|(count, what)| span(format!("{count} {what}"), NEEDS_YOU)).collect();
    let room_after = |left: &Line<'_>, extras: &[Span<'_>]| {
        let used = left.width() + extras.iter().map(|extra| extra.width() + 3).sum::<usize>();
        usize::from(area.width).saturating_sub(used + 3)
    };
    let upper_quota = quota(app, room_after(&left, &extras));
    let is_quota_shown = upper_quota.is_some();
    extras.extend(upper_quota);
    let summary = span(app.settings().summary(), DIM);
    let summary_fits = summary.width() <= room_after(&left, &extras);
    extras.extend(summary_fits.then_some(summary));
    beside(left, extras, top, buffer);

    let mut tabs = Line::from(" ");
    for tab in Tab::ALL {
        let number = tab as usize + 1;
        let is_named = area.width >= 76 || tab == app.tab;
        let label = if is_named { format!(" {number} {tab:?} ") } else { format!(" {number} ") };
        let label = span(label, if tab == app.tab { SELECTED } else { PLAIN });
        let place =
            Rect { x: second.x + tabs.width() as u16, width: label.width() as u16, ..second };
        app.layout.borrow_mut().tabs.push((place, tab));
        tabs.push_span(label);
    }
    let usages = app.status.sessions.iter().filter_map(|session| session.usage.as_ref());
    let hourly: f64 = usages.filter_map(|usage| usage.cost_per_hour_usd).sum();
    let unpriced =
        live().filter_map(|session| session.usage.as_ref()).any(|usage| usage.cost_usd.is_none());
    let spent = app.status.spent_today_usd.map(|today| {
        let at_limit = app.settings().daily_cost_limit.is_some_and(|limit| today >= limit.0);
        let at_least = if unpriced { "≥" } else { "" };
        let words = format!("today {at_least}${today:.2} · ${:.2}/h", hourly.abs());
        span(words, if at_limit { WARN } else { DIM })
    });
    let brief_summary = (!summary_fits).then(|| {
        span(format!("messaging {}", if app.settings().message_agents { "on" } else { "off" }), DIM)
    });
    let lower_quota = if is_quota_shown { None } else { quota(app, room_after(&tabs, &[])) };
    let extras = lower_quota.into_iter().chain(spent).chain(brief_summary).collect();
    beside(tabs, extras, second, buffer);
}

/// Draws `left`, and from the right edge as many of `extras` as fit, the first outermost.
fn beside(left: Line<'_>, extras: Vec<Span<'_>>, row: Rect, buffer: &mut Buffer) {
    let mut room = usize::from(row.width).saturating_sub(left.width());
    let mut shown = Vec::new();
    for extra in extras {
        if let Some(rest) = room.checked_sub(extra.width() + 3) {
            room = rest;
            shown.splice(..0, [span("  ", PLAIN), extra, span(" ", PLAIN)]);
        }
    }
    left.render(row, buffer);
    Line::from(shown).right_aligned().render(row, buffer);
}

fn mode_and_state(app: &App, narrow: bool) -> (Span<'static>, Span<'static>) {
    let age = brief(app.now.since(app.status.at));
    if let Some(replay) = &app.replay {
        let motion = if replay.playing { "▶" } else { "paused" };
        let state = format!(
            "{} {motion} ×{} {}/{}",
            app.now.local(if narrow { "%T" } else { "%F %T" }),
            replay.speed,
            replay.player.position(),
            replay.player.length()
        );
        return (span(" REPLAY ", SELECTED.patch(ACCENT)), span(state, PLAIN));
    }
    let daemon = if narrow { "" } else { "daemon " };
    let (state, style) = match (app.connection, app.health(), &app.daemon.file) {
        (Connection::Demo, ..) => {
            let state = if narrow { "" } else { "made-up sessions" };
            return (span(" DEMO ", SELECTED.patch(ACCENT)), span(state, DIM));
        }
        (Connection::Embedded, ..) => {
            let state = if narrow { "" } else { "engine running" };
            return (span("embedded", ACCENT), span(state, GOOD));
        }
        _ if !app.loaded => (String::new(), DIM),
        (_, Some(Health::Running), _) => (format!("{daemon}running · {age} ago"), GOOD),
        (_, Some(Health::NotResponding), _) => {
            (format!("{daemon}not responding · {age} ago"), WARN)
        }
        (_, Some(Health::Stopped(at)), _) => {
            (format!("{daemon}stopped at {}", at.local("%H:%M")), WARN)
        }
        (_, None, StatusFile::Unreadable(_)) => ("status file unreadable".into(), WARN),
        (_, None, _) => (format!("{daemon}not running"), WARN),
    };
    (span("attached", ACCENT), span(state, style))
}

/// Names the fullest usage window, as fully as `room` allows.
fn quota(app: &App, room: usize) -> Option<Span<'static>> {
    let (account, window) = app.status.quota.fullest(app.now)?;
    let named = |words| format!("{} {words}", account.provider);
    let forms = [named(window.describe(app.now)), named(window.brief()), window.brief()];
    let words = forms.into_iter().find(|words| words.len() <= room)?;
    Some(span(words, if window.used_pct >= app.settings().warn_quota.0 { WARN } else { DIM }))
}

/// Returns a notice for everything that is wrong or unusual, the most urgent first.
pub fn notices(app: &App) -> Vec<(String, Style)> {
    let mut notices = Vec::new();
    let mut add = |style, words: &str| notices.push((words.to_owned(), style));
    if app.away {
        add(ACCENT, "Away: automatic messages go without asking, until you press a key.");
    }
    if app.untouched {
        add(
            ACCENT,
            "Away: no key for away-after, so this TUI counts as closed until you press one.",
        );
    }
    let has_no_settings = matches!(&app.settings_file, Some(Ok(saved)) if saved.is_empty());
    if app.connection == Connection::Embedded && has_no_settings && !app.has_had_key {
        add(
            ACCENT,
            "New here? `agent-watchdog setup` sets up the service, answers and your phone.",
        );
    }
    if app.status.restorable > 0 && app.replay.is_none() {
        let count = text::counted(app.status.restorable, "session");
        add(
            ACCENT,
            &format!("{count} ended with a terminal or the machine. U restores or forgets them."),
        );
    }
    if app.connection == Connection::Attached && app.loaded {
        if let StatusFile::Unreadable(error) = &app.daemon.file {
            add(WARN, &format!("The status file is unreadable: {error}"));
        }
        if app.is_stale() {
            let is_empty = app.status.sessions.is_empty();
            let stale = if is_empty { "Nothing is watching" } else { "Stale sessions" };
            let fix =
                "T runs the engine here; S starts the service (see `agent-watchdog install`).";
            add(WARN, &format!("{stale}. {fix}"));
        } else if !app.daemon.has_socket {
            let problem = "No control socket: sessions show and focus, but nothing can be sent.";
            add(WARN, &format!("{problem} Restart the daemon."));
        }
    }
    if let Some(error) = &app.status.config_error {
        let (message, path) = (&error.message, &error.path);
        add(WARN, &format!("Config file ignored: {message}. Mend {path} (4, then e)."));
    } else if app.status.config_file.as_ref().is_some_and(|file| file.changed_since_load) {
        add(
            WARN,
            "Saved settings are not all in force yet. Restart the engine (B for the service).",
        );
    }
    notices.extend(app.status.problems.iter().map(|problem| (problem.to_string(), WARN)));
    notices
}

/// Returns as many notices as there is room for. The `!` key shows the rest.
pub fn banners(app: &App, area: Rect) -> Vec<Line<'static>> {
    let (notices, room, width) =
        (notices(app), usize::from(area.height / 8).max(1), area.width.saturating_sub(3));
    let mut lines = Vec::new();
    for (words, style) in &notices {
        for (nth, row) in kit::wrapped(words, width, *style).into_iter().enumerate() {
            lines.push((format!(" {} {row}", if nth == 0 { "▲" } else { " " }), *style));
        }
    }
    if lines.len() > room {
        lines.truncate(room);
        let (last, _) = &mut lines[room - 1];
        let cut = text::fit(&format!("{last}…"), usize::from(area.width).saturating_sub(8));
        *last = format!("{cut} ! more");
    }
    lines.into_iter().map(|(words, style)| span(words, style).into()).collect()
}

pub fn footer(app: &App, width: u16) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    if let Some((outcome, _)) = &app.toast {
        let (words, style) = outcome.as_ref().map_or_else(|why| (why, WARN), |done| (done, GOOD));
        lines.extend(kit::field("", 1, words, width, style).into_iter().take(3));
    }
    if let Some(Overlay::Filter(input) | Overlay::Search(input)) = &app.overlay {
        let typed = input.lines().concat();
        let (before, after) = typed
            .split_at(typed.char_indices().nth(input.cursor().1).map_or(typed.len(), |(at, _)| at));
        lines.push(Line::from(vec![
            span(" / ", ACCENT),
            span(before, PLAIN),
            span("▏", BOLD),
            span(after, PLAIN),
        ]));
    }
    let hint = |binding: &keys::Binding| {
        let usable = app.overlay.is_some() || obstacle(app, binding.action).is_none();
        let key = binding
            .keys
            .split(' ')
            .next()
            .unwrap_or_default()
            .replace("Enter", "↵")
            .replace("Down", "↑↓");
        [
            span(format!(" {key}"), if usable { BOLD.patch(ACCENT) } else { DIM }),
            span(format!(" {} ", binding.label), if usable { PLAIN } else { DIM }),
        ]
    };
    let scopes = app.scopes();
    let mut seen = BTreeSet::new();
    let state = app.selected_session().map(|session| session.display_state);
    let applies = |binding: &&keys::Binding| match (&app.overlay, binding.action) {
        _ if binding.label.is_empty() => false,
        (Some(Overlay::Confirm(confirm)), KeyAction::EditText) => confirm.is_editable(),
        (Some(Overlay::Answer(dialog)), KeyAction::Toggle) => {
            let modes =
                dialog.request().and_then(|request| Some(request.plan.as_ref()?.modes.len()));
            modes > Some(1) || !dialog.rows().is_empty()
        }
        (None, KeyAction::Retry) => state == Some(DisplayState::Error),
        (None, KeyAction::Answer) => state == Some(DisplayState::NeedsInput),
        _ => true,
    };
    let labelled =
        keys::in_scopes(&scopes).filter(applies).filter(|binding| seen.insert(binding.keys));
    // Help and Quit are always shown, and the other keys fill the room that is left.
    let (always, optional): (Vec<_>, Vec<_>) =
        labelled.partition(|binding| matches!(binding.action, KeyAction::Help | KeyAction::Quit));
    let always: Vec<Span<'_>> = always.into_iter().flat_map(hint).collect();
    let mut used: usize = always.iter().map(Span::width).sum();
    let fitting = optional.into_iter().map(hint).take_while(|spans| {
        used += spans.iter().map(Span::width).sum::<usize>();
        used <= usize::from(width)
    });
    lines.push(fitting.flatten().chain(always).collect::<Vec<_>>().into());
    lines
}
