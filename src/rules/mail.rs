//! The messages that a session is owed: when one arises, waits, lapses or is due.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use super::{Action, Moment, alerts, gate, sending, wording};
use crate::model::event::EventKind;
use crate::model::observed::Observed;
use crate::model::request::Errand;
use crate::model::session::{Level, Lifecycle, WindowSource};
use crate::model::settings::{
    self, CacheAction, Confirm, CriticalAction, Delivery, Settings, Template,
};
use crate::model::state::{Cause, Consent, Mail, Owed, Receipt};
use crate::model::status::{MessageKind, Pending};
use crate::model::time::Timestamp;

const LONG_REST: Duration = Duration::from_mins(10);
const CONFIRMATION: &str = "your confirmation";
const TURN_END: &str = "the turn to end";
const GUARD: &str = "deferred until the next genuine user turn (wake-loop guard)";
const GUESS: &str = "its context window is a guess; set model-window to confirm it";

/// A message that nothing known holds back, to be checked against fresh facts and sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Due {
    pub session_id: String,
    pub id: String,
    pub kind: MessageKind,
    pub text: String,
    pub delivery: Delivery,
}

/// Brings the session's mail up to date, and returns the first message that is due.
pub fn review(
    observed: &Observed,
    mail: &mut Mail,
    moment: Moment<'_>,
    actions: &mut Vec<Action>,
) -> Option<Due> {
    actions.extend(sending::receipt(observed, mail, moment.now));
    for cause in [Cause::Critical, Cause::Cache, Cause::Reminder] {
        let wanted = wanted(&cause, observed, mail, moment);
        match (mail.owed.iter_mut().find(|owed| owed.cause == cause), wanted) {
            (Some(owed), Ok(kind)) if owed.kind == kind => {}
            (None, Ok(kind)) if !mail.settled.contains(&cause) => {
                mail.owed.push(owed(observed, cause, kind, moment.now));
            }
            (None, _) => {}
            (Some(_), why) => lapse(
                observed,
                mail,
                |owed| owed.cause == cause,
                why.err().unwrap_or("another action was chosen"),
                moment.now,
                actions,
            ),
        }
    }
    if observed.session.is_ended() {
        lapse(observed, mail, |_| true, "the session has ended", moment.now, actions);
    } else if !moment.settings.message_agents {
        lapse(
            observed,
            mail,
            |owed| !owed.allowed_by_flag,
            "messaging was turned off",
            moment.now,
            actions,
        );
    }
    let mut due = None;
    for at in 0..mail.owed.len() {
        let ready = advance(observed, mail, at, moment, actions);
        due = due.or(ready);
    }
    due
}

/// The message that a rule wants sent, or why it wants none.
pub fn wanted(
    cause: &Cause,
    observed: &Observed,
    mail: &Mail,
    moment: Moment<'_>,
) -> Result<MessageKind, &'static str> {
    let kind = match cause {
        Cause::Reminder => mail
            .request
            .as_ref()
            .and_then(|request| chosen(&request.cause, moment.settings))
            .filter(|kind| kind.asks_for_handoff())
            .map(|_| MessageKind::Reminder),
        cause => chosen(cause, moment.settings),
    };
    let kind = kind.ok_or("its action was turned off")?;
    holds(cause, observed, mail, moment).map(|()| kind)
}

fn chosen(cause: &Cause, settings: &Settings) -> Option<MessageKind> {
    match cause {
        _ if !settings.message_agents => None,
        Cause::Critical if settings.on_critical.contains(&CriticalAction::Handoff) => {
            Some(MessageKind::Handoff)
        }
        Cause::Critical if settings.on_critical.contains(&CriticalAction::Stop) => {
            Some(MessageKind::Stop)
        }
        Cause::Cache if settings.on_cache_expiry.contains(&CacheAction::Handoff) => {
            Some(MessageKind::CacheHandoff)
        }
        _ => None,
    }
}

/// Whether the reason for a message still stands.
pub fn holds(
    cause: &Cause,
    observed: &Observed,
    mail: &Mail,
    moment: Moment<'_>,
) -> Result<(), &'static str> {
    let Observed { session, facts } = observed;
    let unless = |broken: bool, why: &'static str| if broken { Err(why) } else { Ok(()) };
    unless(session.is_ended(), "the session has ended")?;
    match cause {
        Cause::Critical => {
            unless(session.level != Level::Critical, "the context is no longer critical")
        }
        Cause::Cache => {
            unless(
                mail.owed.iter().any(|owed| owed.kind == MessageKind::Handoff),
                "a handoff is already owed",
            )?;
            unless(
                alerts::cache_needs_help(observed, moment).is_none(),
                "the cache is no longer about to expire",
            )
        }
        Cause::Reminder => {
            let request = mail.request.as_ref().ok_or("no handoff is awaited")?;
            unless(
                session
                    .handoff
                    .as_ref()
                    .is_some_and(|handoff| Some(handoff.written_at) != request.handoff_then),
                "the handoff was written",
            )?;
            unless(facts.turns.human_at != request.human_at, "the user has spoken since")?;
            unless(facts.turns.compacted_at > Some(request.last_at), "the context was compacted")?;
            // A reminder would now pay for the cold cache that the request was meant to spare.
            unless(
                request.cause == Cause::Cache && session.cache_expires_at < Some(moment.now),
                "the cache has expired",
            )?;
            unless(
                request.reminders >= moment.settings.handoff_reminders.0,
                "no reminder is left",
            )?;
            unless(
                mail.sent.as_ref().is_none_or(|sent| sent.receipt != Receipt::Seen),
                "the request was never seen to arrive",
            )?;
            unless(
                moment.now.since(request.last_at) < moment.settings.remind_after.0,
                "it is too soon",
            )?;
            unless(session.lifecycle != Lifecycle::Idle, "the session is no longer idle")
        }
        Cause::Person | Cause::Policy(_) => Ok(()),
    }
}

pub fn owed(observed: &Observed, cause: Cause, kind: MessageKind, now: Timestamp) -> Owed {
    let mut hasher = DefaultHasher::new();
    (&observed.session.session_id, &cause, now).hash(&mut hasher);
    let id = format!("{:06x}", hasher.finish() & 0xff_ffff);
    Owed {
        id,
        cause,
        kind,
        since: now,
        text: None,
        consent: Consent::NotAsked,
        waiting_for: "its checks".into(),
        told: Vec::new(),
        allowed_by_flag: false,
        delivery: None,
    }
}

pub fn lapse(
    observed: &Observed,
    mail: &mut Mail,
    which: impl Fn(&Owed) -> bool,
    why: &str,
    now: Timestamp,
    actions: &mut Vec<Action>,
) {
    // One that is on its way is not ours to take back; its outcome settles it.
    let under_way = mail.sending.as_ref().and_then(|sending| sending.owed_id.clone());
    for owed in mail.owed.extract_if(.., |owed| which(owed) && Some(&owed.id) != under_way.as_ref())
    {
        actions.push(Action::record(
            observed,
            EventKind::MessageSkipped,
            &format!("the {} lapsed: {why}", owed.kind.noun()),
            now,
        ));
    }
}

/// Takes one owed message through the guard, the confirm step and the checks that need no screen.
pub fn advance(
    observed: &Observed,
    mail: &mut Mail,
    at: usize,
    moment: Moment<'_>,
    actions: &mut Vec<Action>,
) -> Option<Due> {
    let Moment { settings, now, presence, .. } = moment;
    let barred = bar(observed, mail, &mail.owed[at].cause);
    let busy = mail.sending.is_some()
        || mail.sent.as_ref().is_some_and(|sent| sent.receipt == Receipt::Awaited);
    let owed = &mut mail.owed[at];
    if let Some(why) = barred {
        actions.extend(defer(observed, owed, why, now));
        return None;
    }
    let yes_in_advance = presence.away && owed.kind.asks_for_handoff();
    let must_ask = settings.confirm == Confirm::Always
        || (settings.confirm == Confirm::WhenAttached && presence.attached);
    let asks = match owed.consent {
        Consent::NotAsked => must_ask,
        Consent::Asked => false,
        Consent::Given => missed_its_moment(owed, observed, moment),
    };
    if asks && !yes_in_advance {
        owed.consent = Consent::Asked;
        let what = format!(
            "a {} waits for your yes: in the TUI, or `agent-watchdog pending confirm {}`",
            owed.kind.noun(),
            owed.id
        );
        actions.push(
            Action::record(observed, EventKind::MessageHeld, &what, now)
                .announced(observed, "Message to confirm"),
        );
    }
    if owed.consent == Consent::Asked && !yes_in_advance {
        owed.waiting_for = CONFIRMATION.into();
        return None;
    }
    if owed.cause == Cause::Person
        && !matches!(observed.session.lifecycle, Lifecycle::Idle | Lifecycle::Error)
    {
        owed.waiting_for = TURN_END.into();
        return None;
    }
    let (text, delivery) =
        (text_of(owed, observed, settings, now), owed.delivery.unwrap_or(settings.delivery));
    let off = gate::switched_off(settings, owed.allowed_by_flag.then_some(true)).map(str::to_owned);
    let possible = wording::check_length(&text)
        .and_then(|()| gate::weigh(observed, &Errand::say(text.clone()), delivery, None).route);
    if let Some(why) = possible.err().or(off) {
        actions.extend(defer(observed, owed, &why, now));
        return None;
    }
    if [CONFIRMATION, TURN_END, GUARD, GUESS].contains(&owed.waiting_for.as_str()) {
        owed.waiting_for = "its checks".into();
    }
    (!busy).then(|| Due {
        session_id: observed.session.session_id.clone(),
        id: owed.id.clone(),
        kind: owed.kind,
        text,
        delivery,
    })
}

/// A follow-up that an earlier engine left behind, in a conversation that has since moved on or long rested.
fn missed_its_moment(
    owed: &Owed,
    Observed { session, facts }: &Observed,
    moment: Moment<'_>,
) -> bool {
    let rested = session.lifecycle != Lifecycle::Running
        && session.lifecycle_since.is_some_and(|since| moment.now.since(since) > LONG_REST);
    owed.cause == Cause::Person
        && owed.since < moment.started_at
        && (facts.turns.human_at > Some(owed.since) || rested)
}

/// What holds an automatic message back whether or not anyone says yes.
pub fn bar(observed: &Observed, mail: &Mail, cause: &Cause) -> Option<&'static str> {
    let guessed = matches!(cause, Cause::Critical | Cause::Cache)
        && observed.session.window_source.is_some_and(WindowSource::is_guess);
    guessed.then_some(GUESS).or_else(|| is_guarded(observed, mail, cause).then_some(GUARD))
}

/// Notes why a message waits. Each reason is an event once.
pub fn defer(observed: &Observed, owed: &mut Owed, why: &str, now: Timestamp) -> Option<Action> {
    why.clone_into(&mut owed.waiting_for);
    // A policy's quiet decisions are seen on demand.
    if matches!(owed.cause, Cause::Policy(_))
        || owed.told.len() >= 16
        || owed.told.contains(&owed.waiting_for)
    {
        return None;
    }
    owed.told.push(why.to_owned());
    Some(Action::record(
        observed,
        EventKind::MessageSkipped,
        &format!("skipped {}: {why}", owed.kind.noun()),
        now,
    ))
}

/// The wake-loop guard: after one of our messages, no more until a person has spoken. The
/// transcript is asked too, so that losing the state file does not open it.
pub fn is_guarded(observed: &Observed, mail: &Mail, cause: &Cause) -> bool {
    let turns = &observed.facts.turns;
    let unanswered =
        mail.sent.as_ref().filter(|sent| sent.human_at == turns.human_at || turns.marked_last);
    match cause {
        Cause::Person | Cause::Reminder => false,
        // A policy keeps its own cadence, but does not wake an agent that was told to wait.
        Cause::Policy(_) => unanswered.is_some_and(|sent| sent.kind.asks_to_wait()),
        // Or a run that a policy keeps going would never get its handoff. This cannot loop: it goes
        // once a crossing, and the policy then waits.
        Cause::Critical if unanswered.is_some_and(|sent| sent.kind == MessageKind::Policy) => false,
        Cause::Critical | Cause::Cache => turns.marked_last || unanswered.is_some(),
    }
}

pub fn text_of(owed: &Owed, observed: &Observed, settings: &Settings, now: Timestamp) -> String {
    owed.text
        .as_deref()
        .map_or_else(|| standard_text(owed.kind, observed, settings, now), wording::sendable)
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
        MessageKind::Policy | MessageKind::Message => &Template(String::new()),
    };
    wording::filled(template, &observed.session, now)
}

pub fn pending(
    observed: &Observed,
    mail: &Mail,
    settings: &Settings,
) -> impl Iterator<Item = Pending> {
    mail.owed.iter().map(move |owed| Pending {
        id: owed.id.clone(),
        session_id: observed.session.session_id.clone(),
        kind: owed.kind,
        text: text_of(owed, observed, settings, owed.since),
        waiting_for: owed.waiting_for.clone(),
        needs_confirmation: owed.waiting_for == CONFIRMATION,
    })
}

/// A no stands until the rule re-arms.
pub fn reject(mail: &mut Mail, id: &str) -> Option<Owed> {
    let owed = mail.owed.extract_if(.., |owed| owed.id == id).next()?;
    match owed.cause {
        Cause::Reminder => mail.request = None,
        Cause::Person => {}
        _ => _ = mail.settled.insert(owed.cause.clone()),
    }
    Some(owed)
}
