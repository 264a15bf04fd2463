//! The rules take sessions, saved state, settings and the time, and return effects. They do no I/O.

mod alerts;
pub mod assess;
mod budget;
pub mod chains;
pub mod conflicts;
mod counting;
pub mod delivery;
pub mod digest;
pub mod endings;
pub mod execution;
pub mod hosts;
pub mod names;
mod now;
mod overrun;
pub mod policy;
pub mod quota;
mod recovery;
mod transitions;
mod warnings;

use std::collections::HashMap;
use std::time::Duration;

use self::delivery::{Outgoing, causes, outbox, receipt};
use crate::model::chain;
use crate::model::event::{Event, EventKind, EventLevel, Excerpt, Subject};
use crate::model::ids::MessageId;
use crate::model::observed::{Notification, Observed};
use crate::model::session::{Lifecycle, Transition};
use crate::model::settings::{HookTrigger, Settings};
use crate::model::state::{Blocker, Cause, Memory, Queued, SavedState};
use crate::model::status::{MessageKind, PolicyStatus};
use crate::model::text;
use crate::model::time::Timestamp;
use crate::model::usage::Spend;

const FORGET_AFTER: Duration = Duration::from_hours(24);
/// How often `seen_at` is updated. Updating it at every scan would rewrite the state file each
/// time.
const SEEN_STEP: Duration = Duration::from_hours(1);

/// What a rule produces: an event to record, and optionally a notification to show.
#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    pub event: Event,
    pub notification: Option<Notification>,
    /// An alert's title, such as `Needs you: shop`.
    pub title: Option<String>,
    /// The event is an alert that the settings ask for, even if a terminal has shown it already.
    pub raised: bool,
    /// What the agent said or asks for. It is added to the event only if the user has opted in.
    pub excerpt: Option<Excerpt>,
    /// The kind of message that was delivered, if this event reports a delivery.
    pub delivered: Option<MessageKind>,
    /// The state change that this event reports, if any. Such events go to hooks, not the history.
    pub entered: Option<Transition>,
}

#[derive(Clone, Copy)]
pub struct RuleContext<'a> {
    pub settings: &'a Settings,
    pub now: Timestamp,
    /// When this engine began to watch.
    pub started_at: Timestamp,
    pub presence: Presence,
    /// What all sessions have spent today, or `None` until that is known.
    pub spent_today: Option<Spend>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Presence {
    /// A TUI is open.
    pub attached: bool,
    /// The TUI's user has confirmed every automatic message in advance.
    pub away: bool,
    /// A TUI is open, but no TUI has had a key press for `away-after`.
    pub untouched: bool,
}

pub struct Decision {
    pub effects: Vec<Effect>,
    pub due: Vec<Outgoing>,
    pub policies: Vec<PolicyStatus>,
    /// Unattended work is under way or about to go on, so the machine should not fall asleep.
    pub needs_machine: bool,
}

pub fn decide(
    sessions: &mut [Observed],
    policy_inputs: &HashMap<String, policy::PolicyInputs>,
    state: &mut SavedState,
    context: RuleContext<'_>,
) -> Decision {
    let mut effects = Vec::from_iter(budget::daily_alert(state, context));
    effects.extend(budget::daily_not_kept(state, context));
    effects.extend(budget::daily_unchecked(state, context));
    effects.extend(quota::review(sessions, &mut state.accounts, context));
    quota::mark_reserved(sessions, &state.accounts, context.now);
    let mut newly_failed = Vec::new();
    chains::review(sessions, state, context);
    let daily_since = state.daily_limit_reached.map(|(at, _)| at);
    for observed in sessions.iter_mut() {
        let memory = state.memory(&observed.session.session_id, context.now);
        note_seen(memory, context.now);
        if let Some(change) = transitions::track(&mut observed.session, memory, context.now) {
            let what = format!("now {}", change.to.with_detail(change.detail.as_deref()));
            let effect = Effect::record(observed, EventKind::Transition, &what, context.now);
            let excerpt = observed.session.doing().map(Excerpt::from);
            effects.push(Effect { entered: Some(change), excerpt, ..effect });
        }
        if observed.facts.ready {
            effects.extend(receipt::review(observed, &mut memory.outbox, context.now));
            if recovery::review(observed, &mut memory.outbox) {
                newly_failed.push(observed.session.session_id.clone());
            }
            alerts::raise(observed, memory, context, &mut effects);
            effects.extend(overrun::review(observed, &mut memory.outbox, daily_since, context));
        }
    }
    let policy::Review { statuses: policies, has_work: mut needs_machine } =
        policy::review(sessions, policy_inputs, state, context, &mut effects);
    let mut due = Vec::new();
    for observed in sessions.iter_mut().filter(|observed| observed.facts.ready) {
        let memory = state.memory(&observed.session.session_id, context.now);
        due.extend(outbox::review(observed, &mut memory.outbox, context, &mut effects));
        recovery::expect_retry(observed, &mut memory.outbox, context);
        let retry_at = recovery::present(observed, &memory.outbox).and_then(|known| known.next_try);
        observed.session.retry_at = retry_at;
        needs_machine |= retry_at.is_some_and(|at| is_worth_staying_awake(at, context.now));
        let is_new = newly_failed.contains(&observed.session.session_id);
        alerts::raise_error(observed, memory, is_new, context, &mut effects);
    }
    recovery::stagger(&mut due, sessions, state, context.now);
    // Deliveries are listed first, because one scan can see both our message and the agent's reply.
    effects.sort_by_key(|effect| effect.event.kind != EventKind::MessageSent);
    state.sessions.retain(|_, memory| {
        let unseen_for = context.now.since(memory.seen_at);
        unseen_for < FORGET_AFTER
            || (unseen_for < chain::KEPT_FOR && chains::keep_only_spend(memory))
    });
    Decision { effects, due, policies, needs_machine }
}

/// Whether a message that is due `at` comes soon enough to keep the machine awake for it.
fn is_worth_staying_awake(at: Timestamp, now: Timestamp) -> bool {
    at.since(now) < Duration::from_hours(12)
}

fn note_seen(memory: &mut Memory, now: Timestamp) {
    if now.since(memory.seen_at) >= SEEN_STEP || memory.seen_at > now {
        memory.seen_at = now;
    }
}

/// Advances one pending message and runs no other rule. A CLI command uses this when no engine is
/// running, because the command does not know which settings the engine would run with.
pub fn decide_one(
    id: Option<&MessageId>,
    sessions: &mut [Observed],
    state: &mut SavedState,
    context: RuleContext<'_>,
) -> Decision {
    let (mut effects, mut due) = (Vec::new(), Vec::new());
    quota::mark_reserved(sessions, &state.accounts, context.now);
    for observed in sessions.iter_mut().filter(|observed| observed.facts.ready) {
        let Some(memory) = state.sessions.get_mut(&observed.session.session_id) else { continue };
        let outbox = &mut memory.outbox;
        effects.extend(receipt::review(observed, outbox, context.now));
        let is_wanted = |queued: &Queued| Some(&queued.id) == id;
        let Some(at) = outbox.queued.iter().position(is_wanted) else { continue };
        let Queued { cause, allowed_by_flag, .. } = &outbox.queued[at];
        let mut holds = causes::holds(cause, observed, outbox, context);
        if holds.is_ok() && !context.settings.message_agents && !allowed_by_flag {
            holds = Err("messaging was turned off");
        }
        if let Err(why) = holds {
            effects.extend(outbox::lapse(observed, outbox, is_wanted, why, context.now));
        } else if cause.is_limit()
            || matches!(cause, Cause::Policy(_) | Cause::Resume | Cause::Opening | Cause::Retry)
        {
            // These messages wait for an engine, since only it runs the policies and counts spend.
            outbox.queued[at].waiting_for = Blocker::Engine;
        } else {
            due.extend(outbox::advance(observed, outbox, at, context, &mut effects));
        }
    }
    Decision { effects, due, policies: Vec::new(), needs_machine: false }
}

impl Effect {
    /// An event about a session, which reads `shop (claude 415754c5): <what>`.
    pub fn record(observed: &Observed, kind: EventKind, what: &str, now: Timestamp) -> Self {
        let session = &observed.session;
        let event = Event::new(now, kind, Some(&session.session_id), what);
        Self::of(Event { subject: Some(Subject::of(session)), ..event })
    }

    pub fn of(event: Event) -> Self {
        Self {
            event,
            notification: None,
            title: None,
            raised: false,
            excerpt: None,
            delivered: None,
            entered: None,
        }
    }

    pub fn event_with_excerpt(&self) -> Event {
        Event { excerpt: self.excerpt.clone(), ..self.event.clone() }
    }

    /// The triggers that this effect fires, for hooks and pushes to match.
    pub fn triggers(&self) -> impl Iterator<Item = HookTrigger> {
        [HookTrigger::Event(self.event.kind)]
            .into_iter()
            .chain(self.entered.as_ref().map(|change| HookTrigger::State(change.to)))
    }

    /// Adds a notification with this title.
    pub fn titled(mut self, title: &str) -> Self {
        let title = text::clean(title);
        self.title = Some(title.clone());
        self.raised = true;
        self.event.headline.get_or_insert_with(|| title.clone());
        let (body, urgent) = (self.event.message(), self.event.kind == EventKind::Critical);
        self.notification =
            Some(Notification { title, body, urgent, fleeting: false, place: None });
        self
    }

    /// Adds a notification with the title `<headline>: <name>`.
    pub fn announced(mut self, Observed { session, facts }: &Observed, headline: &str) -> Self {
        self.event.headline = Some(headline.to_owned());
        let mut effect = self.titled(&format!("{headline}: {}", session.called()));
        if let Some(note) = &mut effect.notification {
            note.fleeting = session.lifecycle == Lifecycle::Running;
            note.place = facts.recorded_place.clone().or_else(|| facts.place.clone());
        }
        effect
    }

    /// Makes the event a warning, for a kind of event that is usually only informational.
    pub fn into_warning(mut self) -> Self {
        self.event.level = EventLevel::Warn;
        self
    }
}

#[cfg(test)]
mod night_properties;
#[cfg(test)]
mod recovery_tests;
#[cfg(test)]
pub mod tests;
