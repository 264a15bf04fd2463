//! A session's message queue: when a message is added, held back, dropped or due to be sent.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use super::{Outgoing, causes, gate, template};
use crate::model::event::EventKind;
use crate::model::ids::MessageId;
use crate::model::message;
use crate::model::node::Node;
use crate::model::observed::{Arrival, Observed};
use crate::model::payload::Payload;
use crate::model::session::Lifecycle;
use crate::model::settings::{self, Confirm, Settings, Template};
use crate::model::state::{Blocker, Cause, Consent, Outbox, Queued, Receipt, Sent};
use crate::model::status::{MessageKind, Pending};
use crate::model::time::Timestamp;
use crate::rules::{Effect, RuleContext, budget, recovery};

/// How long a sent message may take to appear in the transcript. Later messages wait for it no
/// longer than this.
pub const RECEIPT_WAIT: Duration = Duration::from_secs(20);
const LONG_REST: Duration = Duration::from_mins(10);
/// How long an agent may take to start its new session after a resume.
const SUCCESSOR_WAIT: Duration = Duration::from_secs(30);
/// How long after a prompt an agent may still say that it is idle.
const TURN_START: Duration = Duration::from_secs(3);

/// Updates the outbox and returns the messages that are due. Several can be due, so that a message
/// that the terminal blocks does not delay the rest. But a person's messages keep their order, and
/// a nudge waits for a message about a critical context, which the nudge would fill further. A
/// retry gives way to any other message, since that begins a turn too.
pub fn review(
    observed: &Observed,
    outbox: &mut Outbox,
    context: RuleContext<'_>,
    effects: &mut Vec<Effect>,
) -> Vec<Outgoing> {
    let RuleContext { settings, now, .. } = context;
    effects.extend(follow_resume(observed, outbox, now));
    if observed.facts.opening.is_some() && causes::has_had_instructions(observed, outbox) {
        outbox.handled.insert(Cause::Opening);
    }
    for cause in causes::to_review(observed, outbox) {
        let wanted = causes::wanted(&cause, observed, outbox, context);
        let has_cause = |queued: &Queued| queued.cause == cause;
        match (outbox.queued.iter().find(|queued| has_cause(queued)), wanted) {
            (Some(queued), Ok(kind)) if queued.kind == kind => {}
            (None, Ok(kind)) if !outbox.handled.contains(&cause) => {
                outbox.queued.push(queued(observed, cause, kind, now));
            }
            (None, _) => {}
            (Some(_), _) => {
                let why = wanted.err().unwrap_or("another action was chosen");
                effects.extend(lapse(observed, outbox, has_cause, why, now));
            }
        }
    }
    if observed.session.is_ended() {
        effects.extend(lapse(observed, outbox, |_| true, "the session has ended", now));
    } else if !settings.message_agents {
        let needs_setting = |queued: &Queued| !queued.allowed_by_flag;
        effects.extend(lapse(observed, outbox, needs_setting, "messaging was turned off", now));
    }
    let mut due: Vec<Outgoing> = Vec::new();
    let is_persons = |outgoing: &Outgoing| outgoing.cause == Cause::Person;
    for at in 0..outbox.queued.len() {
        match advance(observed, outbox, at, context, effects) {
            Some(ready) if is_persons(&ready) && due.iter().any(is_persons) => {
                outbox.queued[at].waiting_for = Blocker::EarlierMessage;
            }
            ready => due.extend(ready),
        }
    }
    let causes: Vec<Cause> = due.iter().map(|outgoing| outgoing.cause.clone()).collect();
    let gives_way = |outgoing: &mut Outgoing| match outgoing.kind {
        MessageKind::Policy => causes.contains(&Cause::Critical),
        MessageKind::Retry => causes.len() > 1,
        _ => false,
    };
    for later in due.extract_if(.., gives_way) {
        for queued in outbox.queued.iter_mut().filter(|queued| queued.cause == later.cause) {
            queued.waiting_for = Blocker::EarlierMessage;
        }
    }
    due
}

/// Reports the outcome of a resume after its command has been typed.
fn follow_resume(observed: &Observed, outbox: &mut Outbox, now: Timestamp) -> Option<Effect> {
    let since = outbox.resuming_since?;
    let effect = match &observed.session.successor_id {
        Some(id) => {
            let what = format!("resumed from its handoff as session {id}, in the same process");
            Effect::record(observed, EventKind::Resume, &what, since).announced(observed, "Resumed")
        }
        None if now.since(since) > SUCCESSOR_WAIT => {
            not_resumed(observed, "no new session has shown up, and it is not tried twice", now)
        }
        None => return None,
    };
    outbox.resuming_since = None;
    Some(effect)
}

fn not_resumed(observed: &Observed, why: &str, now: Timestamp) -> Effect {
    let with_handoff = match observed.facts.chain.earlier.last() {
        Some(old) if observed.session.handoff.is_none() => &old.short_id,
        _ => &observed.session.short_id,
    };
    let what =
        format!("not resumed: {why}; `agent-watchdog resume {with_handoff}` does it by hand");
    Effect::record(observed, EventKind::Resume, &what, now)
        .into_warning()
        .announced(observed, "Not resumed")
}

pub fn new_id(observed: &Observed, cause: &Cause, now: Timestamp) -> MessageId {
    // The hasher has a random key, because two messages can be made in one millisecond.
    let hash = RandomState::new().hash_one((&observed.session.session_id, cause, now));
    format!("{:06x}", hash & 0xff_ffff).into()
}

pub fn queued(observed: &Observed, cause: Cause, kind: MessageKind, now: Timestamp) -> Queued {
    // Confirming a resume also confirms the successor's first prompt.
    let consent = if cause == Cause::Opening { Consent::Given } else { Consent::NotAsked };
    Queued {
        id: new_id(observed, &cause, now),
        cause,
        kind,
        since: now,
        text: None,
        consent,
        waiting_for: Blocker::Checks,
        told: Vec::new(),
        allowed_by_flag: false,
        delivery: None,
        verbatim: false,
        by_agent: false,
    }
}

/// Drops the queued messages that `which` selects, and returns an event for each.
pub fn lapse(
    observed: &Observed,
    outbox: &mut Outbox,
    which: impl Fn(&Queued) -> bool,
    why: &str,
    now: Timestamp,
) -> Vec<Effect> {
    // A message that is being sent cannot be taken back. The outcome of the send settles it.
    let sending = outbox.sending.as_ref().and_then(|sending| sending.message_id.as_ref());
    let lapsed =
        outbox.queued.extract_if(.., |queued| which(queued) && Some(&queued.id) != sending);
    let event = |queued: Queued| {
        // Without its opening a successor does nothing, and no person may be there to notice.
        if queued.cause == Cause::Opening && observed.facts.turns.human_at.is_none() {
            return not_resumed(observed, why, now);
        }
        let what = format!("the {} lapsed: {why}", queued.kind.noun());
        Effect::record(observed, EventKind::MessageSkipped, &what, now)
    };
    lapsed.map(event).collect()
}

/// Checks one queued message as far as is possible without the screen. Returns it if it is due.
pub fn advance(
    observed: &Observed,
    outbox: &mut Outbox,
    at: usize,
    context: RuleContext<'_>,
    effects: &mut Vec<Effect>,
) -> Option<Outgoing> {
    let RuleContext { settings, now, .. } = context;
    let Queued { id, cause, .. } = &outbox.queued[at];
    if outbox.is_sending(id) {
        return None;
    }
    // A resume waits for the turn to end, because the turn may add to the handoff and to the cost.
    if *cause == Cause::Resume
        && (!observed.session.is_between_turns() || is_about_to_work(observed, Some(outbox), now))
    {
        outbox.queued[at].waiting_for = Blocker::TurnEnd;
        return None;
    }
    // The session's row says what it waits for, so this needs no event.
    if let Some(why) = recovery::blocker(observed, outbox, cause, now) {
        outbox.queued[at].waiting_for = why;
        return None;
    }
    let blocker = match cause {
        Cause::Resume => causes::resume_blocker(observed, context),
        Cause::Opening | Cause::Retry => {
            budget::blocker(observed, context).or_else(|| causes::blocker(observed, outbox, cause))
        }
        // A request for a handoff would begin a turn that we then had to stop.
        Cause::Critical | Cause::Cache | Cause::Reminder
            if budget::is_enforced(observed, context) =>
        {
            budget::blocker(observed, context)
        }
        _ => causes::blocker(observed, outbox, cause),
    };
    let awaits_receipt = is_awaited(outbox, now);
    let queued = &mut outbox.queued[at];
    if let Some(why) = blocker {
        effects.extend(defer(observed, queued, why, now));
        return None;
    }
    if !is_confirmed_in_advance(queued, context) {
        effects.extend(ask_for_confirmation(observed, queued, outbox.person_at, context));
        if queued.consent == Consent::Asked {
            queued.waiting_for = Blocker::Confirmation;
            return None;
        }
    }
    if queued.cause == Cause::Person && !observed.is_at_rest() {
        queued.waiting_for = Blocker::TurnEnd;
        return None;
    }
    let delivery = queued.delivery.unwrap_or(settings.delivery);
    let off =
        gate::switched_off(settings, queued.allowed_by_flag.then_some(true)).map(str::to_owned);
    let payload = payload_of(queued, observed, settings, now);
    let passes = || gate::check(observed, &payload, delivery, None).route.map(drop);
    let possible = match &payload {
        Payload::Say { text, .. } => message::check_length(text).and_then(|()| passes()),
        _ => passes(),
    };
    if let Some(why) = possible.err().or(off) {
        effects.extend(defer(observed, queued, Blocker::Gate(why), now));
        return None;
    }
    if awaits_receipt || outbox.sending.is_some() {
        queued.waiting_for =
            if awaits_receipt { Blocker::Receipt } else { Blocker::EarlierMessage };
        return None;
    }
    // A blocker that the last inspection of the terminal found is kept until the next inspection.
    if !matches!(queued.waiting_for, Blocker::Gate(_) | Blocker::Keyboard) {
        queued.waiting_for = Blocker::Checks;
    }
    Some(Outgoing {
        session_id: observed.session.session_id.clone(),
        id: Some(queued.id.clone()),
        cause: queued.cause.clone(),
        kind: queued.kind,
        payload,
        delivery,
        by_agent: queued.by_agent,
    })
}

/// Whether the user is away, in a way that lets this message go without their confirmation.
fn is_confirmed_in_advance(queued: &Queued, context: RuleContext<'_>) -> bool {
    let RuleContext { settings, presence, .. } = context;
    let is_unattended = presence.untouched && settings.confirm == Confirm::WhenAttached;
    (is_unattended || presence.away) && queued.cause != Cause::Person
}

/// Asks the user to confirm the message, if that is needed and they have not been asked yet, or if
/// their earlier yes is outdated.
fn ask_for_confirmation(
    observed: &Observed,
    queued: &mut Queued,
    person_at: Option<Timestamp>,
    context: RuleContext<'_>,
) -> Option<Effect> {
    let must_ask = match (queued.consent, context.settings.confirm) {
        (Consent::NotAsked, Confirm::Always) => true,
        // A stop at a limit needs no confirmation here, or a TUI that was left open would block it.
        (Consent::NotAsked, Confirm::WhenAttached) => {
            context.presence.attached && !queued.cause.is_limit()
        }
        (Consent::NotAsked, Confirm::Never) | (Consent::Asked, _) => false,
        (Consent::Given, _) => is_outdated(queued, observed, person_at, context),
    };
    if !must_ask {
        return None;
    }
    queued.consent = Consent::Asked;
    let what = format!(
        "{} {} waits for your yes: in the TUI, or `agent-watchdog pending confirm {}`",
        if queued.kind == MessageKind::Interrupt { "an" } else { "a" },
        queued.kind.noun(),
        queued.id
    );
    let effect = Effect::record(observed, EventKind::MessageHeld, &what, context.now);
    Some(effect.announced(observed, "Message to confirm"))
}

/// Whether a person queued this message before the engine started, and the session has since had
/// another prompt or has long been idle. Such a message must be confirmed again.
fn is_outdated(
    queued: &Queued,
    Observed { session, facts }: &Observed,
    person_at: Option<Timestamp>,
    context: RuleContext<'_>,
) -> bool {
    // The person's previous queued message does not count as another prompt.
    let prompted_at = facts.turns.human_at.filter(|at| Some(*at) != person_at);
    let rested = session.lifecycle != Lifecycle::Running
        && session.lifecycle_since.is_some_and(|since| context.now.since(since) > LONG_REST);
    queued.cause == Cause::Person
        && queued.since < context.started_at
        && (prompted_at > Some(queued.since) || rested)
}

/// Records why a message waits. Returns an event the first time that each reason occurs.
pub fn defer(
    observed: &Observed,
    queued: &mut Queued,
    why: Blocker,
    now: Timestamp,
) -> Option<Effect> {
    queued.waiting_for = why;
    // A waiting nudge raises no event. The policy's status shows the reason.
    if matches!(queued.cause, Cause::Policy(_))
        || queued.told.len() >= 16
        || queued.told.contains(&queued.waiting_for)
    {
        return None;
    }
    // A new session takes a moment to be ready for its first prompt.
    if queued.cause == Cause::Opening && now.since(queued.since) < SUCCESSOR_WAIT {
        return None;
    }
    queued.told.push(queued.waiting_for.clone());
    if matches!(queued.cause, Cause::Resume | Cause::Opening) {
        return Some(not_resumed(observed, &queued.waiting_for.to_string(), now));
    }
    let what = format!("the {} waits: {}", queued.kind.noun(), queued.waiting_for);
    Some(Effect::record(observed, EventKind::MessageSkipped, &what, now))
}

pub fn payload_of(
    queued: &Queued,
    observed: &Observed,
    settings: &Settings,
    now: Timestamp,
) -> Payload {
    match (queued.kind, &queued.text) {
        (MessageKind::Resume, _) => Payload::Resume,
        (MessageKind::Interrupt, _) => {
            Payload::Interrupt { subagent: queued.cause.subagent().cloned() }
        }
        (_, Some(text)) if queued.verbatim => Payload::Verbatim(text.clone()),
        (_, Some(text)) => Payload::say(message::sendable(text)),
        (_, None) if queued.cause == Cause::Opening => {
            let prompt = observed.facts.opening.as_ref().map_or("", |opening| &opening.prompt);
            Payload::say(message::sendable(prompt))
        }
        (_, None) if queued.cause.is_limit() => Payload::say(settings::AT_LIMIT.into()),
        (kind, None) => Payload::say(standard_text(kind, observed, settings, now)),
    }
}

pub fn standard_text(
    kind: MessageKind,
    observed: &Observed,
    settings: &Settings,
    now: Timestamp,
) -> String {
    let template = match kind {
        MessageKind::Stop => &settings.stop_message,
        MessageKind::Handoff => &settings.handoff_message,
        MessageKind::CacheHandoff => &settings.cache_handoff_message,
        MessageKind::Reminder => &Template(settings::REMINDER.into()),
        MessageKind::Retry => &Template(settings::RETRY.into()),
        _ => &Template(String::new()),
    };
    template::filled(template, &observed.session, now)
}

/// Whether a message was sent a moment ago and has not appeared in the transcript yet.
pub fn is_awaited(outbox: &Outbox, now: Timestamp) -> bool {
    outbox.sends().any(|sent| is_on_its_way(sent, now))
}

/// Whether a message has been sent, and may still show in the transcript in the usual time.
pub fn is_on_its_way(sent: &Sent, now: Timestamp) -> bool {
    sent.receipt == Receipt::Awaited && now.since(sent.at) < RECEIPT_WAIT
}

/// Whether the session is idle, but a message is on its way or a prompt has just arrived.
pub fn is_about_to_work(observed: &Observed, outbox: Option<&Outbox>, now: Timestamp) -> bool {
    let Observed { session, facts } = observed;
    let goes_by_itself = |queued: &Queued| {
        queued.cause == Cause::Person
            && matches!(
                queued.waiting_for,
                Blocker::TurnEnd | Blocker::Checks | Blocker::Receipt | Blocker::Keyboard
            )
    };
    let on_its_way = outbox.is_some_and(|outbox| {
        outbox.sending.is_some()
            || is_awaited(outbox, now)
            || outbox.queued.iter().any(goes_by_itself)
    });
    let is_unanswered = |arrival: &Arrival| {
        let is_recent = |at: Timestamp| now.since(at) < TURN_START;
        if arrival.queued {
            return session.last_activity_at.is_some_and(is_recent);
        }
        session.last_activity_at <= arrival.at && arrival.at.is_some_and(is_recent)
    };
    session.is_between_turns()
        && (on_its_way || facts.turns.arrivals.last().is_some_and(is_unanswered))
}

pub fn pending(
    observed: &Observed,
    outbox: &Outbox,
    settings: &Settings,
) -> impl Iterator<Item = Pending> {
    outbox.queued.iter().map(move |queued| Pending {
        id: queued.id.clone(),
        session_id: observed.session.session_id.clone(),
        kind: queued.kind,
        text: payload_of(queued, observed, settings, queued.since)
            .text()
            .map_or_else(|| describe(observed, queued), str::to_owned),
        waiting_for: queued.waiting_for.to_string(),
        needs_confirmation: queued.waiting_for == Blocker::Confirmation,
    })
}

/// Describes a queued action that has no text, such as an interrupt.
fn describe(observed: &Observed, queued: &Queued) -> String {
    match Node::find(&observed.session, queued.cause.subagent()).and_then(|node| node.subagent) {
        Some(subagent) => format!("interrupt its subagent {}", subagent.called()),
        None => queued.kind.deed().unwrap_or_default().to_owned(),
    }
}

/// Dequeues a message that gets no receipt: a rejected message, an interrupt or a resume. The rule
/// that queued it sends no other until that rule re-arms.
pub fn discharge(outbox: &mut Outbox, id: &MessageId) -> Option<Queued> {
    let queued = outbox.queued.extract_if(.., |queued| queued.id == *id).next()?;
    match queued.cause {
        Cause::Reminder => outbox.request = None,
        Cause::Person => {}
        // Whoever rejects the request to stop does not want the interrupt that it stood in for.
        Cause::LimitFallback => {
            outbox.handled.extend([Cause::Limit, Cause::LimitFallback]);
            if outbox.sending.is_none() {
                outbox.queued.retain(|other| other.cause != Cause::Limit);
            }
        }
        _ => _ = outbox.handled.insert(queued.cause.clone()),
    }
    Some(queued)
}
