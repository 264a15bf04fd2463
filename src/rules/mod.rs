//! Deciding. Rules take sessions, saved state, settings and the time as values and return actions.
//! They do no I/O.

mod alerts;
mod transitions;

use std::time::Duration;

use crate::model::event::{Event, EventKind};
use crate::model::observed::{Notification, Observed};
use crate::model::session::Level;
use crate::model::settings::Settings;
use crate::model::state::SavedState;
use crate::model::text;
use crate::model::time::Timestamp;

const FORGET_AFTER: Duration = Duration::from_hours(24);
/// `seen_at` moves in steps, so that a quiet engine does not rewrite its state at every look.
const SEEN_STEP: Duration = Duration::from_hours(1);

/// An event, and the notification that goes with it, if one does.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub event: Event,
    pub notification: Option<Notification>,
}

#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub settings: &'a Settings,
    pub now: Timestamp,
}

pub fn level(pct: Option<f64>, settings: &Settings) -> Level {
    match pct {
        Some(pct) if pct >= settings.critical_context.0 => Level::Critical,
        Some(pct) if pct >= settings.warn_context.0 => Level::Warn,
        _ => Level::Ok,
    }
}

pub fn decide(
    sessions: &mut [Observed],
    state: &mut SavedState,
    moment: Moment<'_>,
) -> Vec<Action> {
    let mut actions = Vec::new();
    for observed in sessions.iter_mut() {
        let memory = state.sessions.entry(observed.session.session_id.clone()).or_default();
        if moment.now.since(memory.seen_at) >= SEEN_STEP || memory.seen_at > moment.now {
            memory.seen_at = moment.now;
        }
        transitions::track(&mut observed.session, memory, moment.now);
        if observed.facts.settled {
            alerts::raise(observed, memory, moment, &mut actions);
        }
    }
    state.sessions.retain(|_, memory| moment.now.since(memory.seen_at) < FORGET_AFTER);
    actions
}

impl Action {
    /// An event about a session, which reads `shop (claude 415754c5): <what>`.
    pub fn record(observed: &Observed, kind: EventKind, what: &str, now: Timestamp) -> Self {
        let session = &observed.session;
        Self {
            event: Event::new(
                now,
                kind,
                Some(&session.session_id),
                &format!("{}: {what}", session.label()),
            ),
            notification: None,
        }
    }

    /// Also tells the user, under the title `<headline>: <project>`.
    pub fn announced(mut self, observed: &Observed, headline: &str) -> Self {
        self.notification = Some(Notification {
            title: text::clean(&format!("{headline}: {}", observed.session.project())),
            body: self.event.message.clone(),
            urgent: self.event.kind == EventKind::Critical,
            place: observed.facts.recorded_place.clone().or_else(|| observed.facts.place.clone()),
        });
        self
    }
}

#[cfg(test)]
mod tests;
