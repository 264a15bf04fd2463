//! Texts for the pager.

use std::collections::BTreeMap;

use ratatui::text::{Line, Text};

use super::kit::{ACCENT, BOLD, DIM, GOOD, NEEDS_YOU, PLAIN, WARN, cell, span};
use super::{dialogs, events, frame};
use crate::model::changeset::Changeset;
use crate::model::event::Event;
use crate::model::execution::drawing::{self, Tone};
use crate::model::ids::{SessionId, Target};
use crate::tui::app::App;
use crate::tui::keys::{self, Scope};
use crate::tui::message::{Content, Outcome};
use crate::tui::obstacles::obstacle;

pub fn text(app: &App, content: &Content) -> Text<'static> {
    match content {
        Content::Help => help(app),
        Content::Problems => problems(app),
        Content::Executions(first) => executions(app, first.as_ref()),
        Content::Event(shown) => event(shown),
        Content::Results(outcomes) => results(app, outcomes),
        Content::Changes(changeset) => changes(changeset),
        Content::Text(text) => text.clone(),
    }
}

/// Lists the keys in force, with the reason for each one that cannot work now.
fn help(app: &App) -> Text<'static> {
    let mut text = Text::default();
    for scope in app.tab_scopes().into_iter().chain([Scope::Confirm]) {
        text.push_line(span(scope.title(), BOLD));
        let mut unusable: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for binding in keys::in_scopes(&[scope]) {
            let why = obstacle(app, binding.action);
            let (key, help) = if why.is_some() { (DIM, DIM) } else { (ACCENT, PLAIN) };
            text.push_line(vec![
                cell(format!("  {}", binding.keys), 14, key),
                span(binding.help, help),
            ]);
            if let Some(why) = why {
                unusable.entry(why).or_default().push(binding.keys);
            }
        }
        for (why, keys) in unusable {
            text.push_line(span(format!("  Not now, {}: {why}", keys.join(" ")), DIM));
        }
        text.push_line("");
    }
    text.push_line(span("After a percentage: ! critical, ? guessed window, ~ estimate. The mouse selects and scrolls.", DIM));
    text
}

fn executions(app: &App, first: Option<&SessionId>) -> Text<'static> {
    let all = &app.status.executions;
    let mut tops: Vec<_> = all
        .iter()
        .filter(|run| !all.iter().any(|other| other.run != run.run && run.is_part_of(other, None)))
        .collect();
    if tops.is_empty() {
        return "No execution has been declared. `agent-watchdog execution --help` says how."
            .into();
    }
    tops.sort_by_key(|run| (run.session_id.as_ref() != first, !run.is_open(), -run.run));
    let mut text = Text::default();
    for run in tops {
        let owner = run.session_id.as_ref().and_then(|id| app.session(id));
        text.extend(owner.map(|session| span(session.label(), DIM)));
        for (tone, line) in drawing::draw(run, all) {
            let style = match tone {
                Tone::Heading => BOLD,
                Tone::Plain => PLAIN,
                Tone::Dim => DIM,
                Tone::Active => ACCENT,
                Tone::Good => GOOD,
                Tone::Bad => WARN,
            };
            text.push_line(span(line, style));
        }
        text.push_line("");
    }
    text
}

fn changes(changeset: &Changeset) -> Text<'static> {
    let styled = |line: String| {
        let style = match line.chars().next() {
            Some('+') => GOOD,
            Some('-') => NEEDS_YOU.not_bold(),
            Some('@') => ACCENT,
            Some(' ') | None => PLAIN,
            Some(_) => BOLD,
        };
        span(line.replace('\t', "    "), style)
    };
    changeset.lines().into_iter().map(styled).collect()
}

fn problems(app: &App) -> Text<'static> {
    let notices = frame::notices(app);
    if notices.is_empty() {
        return "Nothing is wrong. `agent-watchdog doctor` checks further.".into();
    }
    let lines = |(words, style)| [span(words, style).into(), Line::default()];
    notices.into_iter().flat_map(lines).collect()
}

fn event(event: &Event) -> Text<'static> {
    let dry_run = if event.dry_run { " (dry-run)" } else { "" };
    let heading = vec![
        span(event.kind.to_string(), events::style(event)),
        span(format!("  {}{dry_run}", event.at.local("%F %T")), DIM),
    ];
    let message = span(event.message(), PLAIN).into();
    let mut text = Text::from(vec![heading.into(), Line::default(), message, Line::default()]);
    text.extend(event.session_id.iter().map(|id| span(format!("session {id}"), DIM)));
    text
}

fn results(app: &App, outcomes: &[(Target, Outcome)]) -> Text<'static> {
    let line = |(target, outcome): &(Target, Outcome)| match outcome {
        Ok(done) => span(format!("✓ {done}"), GOOD),
        Err(why) => span(format!("✗ {}: {why}", dialogs::target_label(app, target)), WARN),
    };
    outcomes.iter().map(line).collect()
}
