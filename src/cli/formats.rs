//! `status --format`: summaries for status bars.

use std::fmt::Write;

use super::join_with_dots;
use crate::model::session::{Level, Session};
use crate::model::status::Status;
use crate::model::text::{self, counted, percent};
use crate::model::time::{Timestamp, relative};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// One plain line
    Line,
    /// One line with tmux's colour marks, for `status-right`
    Tmux,
    /// A SwiftBar or xbar plugin's output
    #[allow(clippy::doc_markdown, reason = "this is help text")]
    Swiftbar,
}

impl Format {
    /// Summarizes `sessions`, which must be the live sessions with the fullest context first.
    pub fn render(self, sessions: &[&Session], status: &Status, now: Timestamp) -> String {
        let quota = quota_warning(status, now);
        let parts = summary(sessions).into_iter();
        let parts = parts.chain(quota.clone().map(|words| (words, Some("yellow"))));
        match self {
            Self::Line => join_with_dots(parts.map(|(text, _)| Some(text))),
            Self::Tmux => join_with_dots(parts.map(|(text, color)| Some(tmux_text(&text, color)))),
            Self::Swiftbar => swiftbar(sessions, quota.as_deref(), now),
        }
    }
}

/// Names the fullest usage window, if it has reached `warn-quota`.
fn quota_warning(status: &Status, now: Timestamp) -> Option<String> {
    let (account, window) = status.quota.fullest(now)?;
    let is_high = window.used_pct >= status.config.settings.warn_quota.0;
    is_high.then(|| format!("{} {}", account.provider, window.brief()))
}

fn tmux_text(text: &str, color: Option<&str>) -> String {
    let text = text.replace('#', "##");
    color.map_or_else(|| text.clone(), |color| format!("#[fg={color}]{text}#[default]"))
}

/// The parts of the one-line summary, each with its colour.
fn summary(sessions: &[&Session]) -> Vec<(String, Option<&'static str>)> {
    let mut parts = vec![(counted(sessions.len(), "session"), None)];
    let waiting = sessions.iter().filter(|session| session.display_state.needs_person()).count();
    if waiting > 0 {
        let verb = if waiting == 1 { "needs" } else { "need" };
        parts.push((format!("{waiting} {verb} you"), Some("red")));
    }
    if let Some(worst) = sessions.first()
        && let Some(pct) = worst.context_pct
    {
        let name = text::fit(&text::clean(worst.called()), 24);
        parts.push((format!("{name} {}", percent(pct)), color(worst.level)));
    }
    parts
}

fn color(level: Level) -> Option<&'static str> {
    match level {
        Level::Ok | Level::Unknown => None,
        Level::Warn => Some("yellow"),
        Level::Critical => Some("magenta"),
    }
}

fn swiftbar(sessions: &[&Session], quota: Option<&str>, now: Timestamp) -> String {
    let worst = sessions.first();
    let waiting = sessions.iter().filter(|session| session.display_state.needs_person()).count();
    let badge = if waiting > 0 { format!(" ◆{waiting}") } else { String::new() };
    let tint = if waiting > 0 { Some("red") } else { worst.and_then(|worst| color(worst.level)) };
    let tint = tint
        .map(|color| format!(" color={}", color.replace("yellow", "orange")))
        .unwrap_or_default();
    let fullness = worst.and_then(|worst| worst.context_pct).map_or("–".into(), percent);
    let quota = quota.map(|words| format!(" · {words}")).unwrap_or_default();
    let mut menu = format!("{fullness}{badge}{quota} | sfimage=eye{tint}\n---");
    if sessions.is_empty() {
        menu.push_str("\nNo sessions");
    }
    let program = std::env::current_exe().unwrap_or_default();
    for session in sessions {
        let cache = session.cache_expires_at.map(|at| {
            format!("cache {} {}", if at > now { "expires" } else { "expired" }, relative(at, now))
        });
        let parts = [
            Some(session.called().to_owned()),
            session.short_model().map(str::to_owned),
            session.context_pct.map(percent),
            Some(session.display_state.word().to_owned()),
            cache,
        ];
        let level = match session.level {
            Level::Ok => String::new(),
            level => format!("[{level}] "),
        };
        // In SwiftBar, `|` begins a line's parameters, which can run a command, and a leading `--`
        // makes a submenu.
        let label = text::clean(&join_with_dots(parts)).replace('|', "¦");
        let label = label.trim_start_matches(['-', ' ']);
        let _ = write!(menu, "\n{level}{label} | emojize=false symbolize=false");
        let (id, program) = (&session.session_id, program.display());
        if session.terminal.is_some() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            let _ = write!(menu, " bash=\"{program}\" param1=focus param2={id} terminal=false");
        }
    }
    menu
}
