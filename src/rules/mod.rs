//! Deciding. Rules take sessions, saved state, settings and the time as values and return actions.
//! They do no I/O.

mod alerts;
pub mod gate;
pub mod mail;
pub mod orders;
pub mod policy;
pub mod sending;
mod transitions;
pub mod warnings;
pub mod wording;

use std::collections::HashMap;
use std::time::Duration;

pub use self::alerts::cache_at_risk;

use crate::model::event::{Event, EventKind};
use crate::model::observed::{Notification, Observed};
use crate::model::session::{Level, Transition};
use crate::model::settings::Settings;
use crate::model::state::{Cause, SavedState};
use crate::model::status::{MessageKind, PolicyStatus};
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
    /// The message that this event says has arrived.
    pub delivered: Option<MessageKind>,
    /// The change of state that this event is. Such events go to hooks, and not into the history.
    pub entered: Option<Transition>,
}

#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub settings: &'a Settings,
    pub now: Timestamp,
    /// When this engine began to watch.
    pub started_at: Timestamp,
    pub presence: Presence,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Presence {
    /// A TUI is open.
    pub attached: bool,
    /// Its user has said yes in advance to automatic handoffs.
    pub away: bool,
}

pub struct Decision {
    pub actions: Vec<Action>,
    pub due: Vec<mail::Due>,
    pub policies: Vec<PolicyStatus>,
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
    surveys: &HashMap<String, policy::Survey>,
    state: &mut SavedState,
    moment: Moment<'_>,
) -> Decision {
    let mut actions = Vec::new();
    for observed in sessions.iter_mut() {
        let memory = state.memory(&observed.session.session_id, moment.now);
        if moment.now.since(memory.seen_at) >= SEEN_STEP || memory.seen_at > moment.now {
            memory.seen_at = moment.now;
        }
        if let Some(change) = transitions::track(&mut observed.session, memory, moment.now) {
            let state = change.to.with_detail(change.detail.as_deref());
            let action = Action::record(
                observed,
                EventKind::Transition,
                &format!("now {state}"),
                moment.now,
            );
            actions.push(Action { entered: Some(change), ..action });
        }
        if observed.facts.settled {
            alerts::raise(observed, memory, moment, &mut actions);
        }
    }
    let policies = policy::review(sessions, surveys, state, moment, &mut actions);
    let mut due = Vec::new();
    for observed in sessions.iter().filter(|observed| observed.facts.settled) {
        due.extend(mail::review(
            observed,
            &mut state.memory(&observed.session.session_id, moment.now).mail,
            moment,
            &mut actions,
        ));
    }
    // A quick agent's answer is seen in the same look as the message that caused it.
    actions.sort_by_key(|action| action.event.kind != EventKind::MessageSent);
    state.sessions.retain(|_, memory| moment.now.since(memory.seen_at) < FORGET_AFTER);
    Decision { actions, due, policies }
}

/// Moves one pending message along and leaves all else alone, for a command that stands in for an
/// engine whose settings it does not know.
pub fn decide_one(
    id: Option<&str>,
    sessions: &[Observed],
    state: &mut SavedState,
    moment: Moment<'_>,
) -> Decision {
    let (mut actions, mut due) = (Vec::new(), Vec::new());
    for observed in sessions {
        let Some(memory) = state.sessions.get_mut(&observed.session.session_id) else { continue };
        let mail = &mut memory.mail;
        actions.extend(sending::receipt(observed, mail, moment.now));
        let Some(at) = mail.owed.iter().position(|owed| Some(owed.id.as_str()) == id) else {
            continue;
        };
        let switched_on = moment.settings.message_agents || mail.owed[at].allowed_by_flag;
        match mail::holds(&mail.owed[at].cause, observed, mail, moment)
            .and(switched_on.then_some(()).ok_or("messaging was turned off"))
        {
            // Only an engine that runs the policy can tell whether its nudge still has a reason.
            Ok(()) if matches!(mail.owed[at].cause, Cause::Policy(_)) => {
                mail.owed[at].waiting_for = "an engine to weigh it again".into();
            }
            Ok(()) => due.extend(mail::advance(observed, mail, at, moment, &mut actions)),
            Err(why) => mail::lapse(
                observed,
                mail,
                |owed| Some(owed.id.as_str()) == id,
                why,
                moment.now,
                &mut actions,
            ),
        }
    }
    Decision { actions, due, policies: Vec::new() }
}

impl Action {
    /// An event about a session, which reads `shop (claude 415754c5): <what>`.
    pub fn record(observed: &Observed, kind: EventKind, what: &str, now: Timestamp) -> Self {
        let session = &observed.session;
        Self::of(Event::new(
            now,
            kind,
            Some(&session.session_id),
            &format!("{}: {what}", session.label()),
        ))
    }

    pub fn of(event: Event) -> Self {
        Self { event, notification: None, delivered: None, entered: None }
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
mod delivery_tests;

#[cfg(test)]
mod tests;
