//! Which of another machine's events are told here.

use std::time::Duration;

use super::Effect;
use crate::model::event::{Event, EventKind};
use crate::model::session::Session;
use crate::model::settings::{NotifyOn, RemoteHost, Settings};
use crate::model::time::Timestamp;

/// In a minute, so that one host can bury neither the user nor our own events.
const MOST_NOTIFICATIONS: usize = 10;
const MOST_EVENTS: usize = 100;

#[derive(Default)]
pub struct Allowance {
    since: Timestamp,
    events: usize,
    notifications: usize,
}

pub fn tell(
    host: &RemoteHost,
    events: Vec<Event>,
    session_of: impl Fn(&Event) -> Option<Session>,
    used: &mut Allowance,
    settings: &Settings,
    now: Timestamp,
) -> Vec<Effect> {
    if now.since(used.since) >= Duration::from_mins(1) || now < used.since {
        *used = Allowance { since: now, ..Allowance::default() };
    }
    let mut effects = Vec::new();
    // After a long break, the newest matter most.
    for event in events.into_iter().rev().take(MOST_EVENTS.saturating_sub(used.events)) {
        let session = session_of(&event);
        if session
            .as_ref()
            .is_some_and(|own| !settings.watches_provider(own.provider) || !settings.watches(own))
        {
            continue;
        }
        // The excerpt goes to a push or a hook only with `details`.
        let (message, excerpt) = event
            .message
            .split_once(" · ")
            .map_or((&*event.message, None), |(message, rest)| (message, Some(rest.to_owned())));
        let own = Event {
            at: event.at.min(now),
            message: host.mark(message),
            host: Some(host.name.clone()),
            ..event.clone()
        };
        let effect = Effect { excerpt, ..Effect::of(own) };
        let headline = headline(event.kind, settings).filter(|_| !event.dry_run);
        used.events += 1;
        used.notifications += usize::from(headline.is_some());
        effects.push(match headline {
            Some(headline) if used.notifications <= MOST_NOTIFICATIONS => effect.titled(&format!(
                "{headline}: {}",
                session.as_ref().map_or(&*host.name, Session::called)
            )),
            Some(_) if used.notifications == MOST_NOTIFICATIONS + 1 => {
                effect.titled(&format!("More alerts on {}; see its events", host.name))
            }
            _ => effect,
        });
    }
    effects.reverse();
    effects
}

/// `None` for an event that notifies nobody, under our own `notify-on`.
fn headline(kind: EventKind, settings: &Settings) -> Option<&'static str> {
    let chosen = |alert, headline| settings.notify_on.contains(&alert).then_some(headline);
    match kind {
        EventKind::Warn => Some("Context warning"),
        EventKind::Critical => Some("Context critical"),
        EventKind::CacheExpiry => Some("Cache expiring"),
        EventKind::MessageHeld => Some("Message to confirm"),
        EventKind::MessageUnconfirmed => Some("Message not delivered"),
        EventKind::Blocked => chosen(NotifyOn::Blocked, "Needs you"),
        EventKind::Error => chosen(NotifyOn::Error, "Agent error"),
        EventKind::Finished => chosen(NotifyOn::Finished, "Finished"),
        EventKind::Stall | EventKind::Incomplete | EventKind::BlockedJoin => {
            chosen(NotifyOn::Stall, "Stalled")
        }
        EventKind::Loop | EventKind::Runaway | EventKind::RepeatedFailure => {
            chosen(NotifyOn::Loop, "Looping")
        }
        EventKind::Cost | EventKind::Budget => chosen(NotifyOn::Cost, "Cost limit"),
        _ => None,
    }
}
