//! Brings a session back from a usage limit or an outage: when messages may go to it again, and
//! whether one of ours will set it going.

use std::time::Duration;

use super::RuleContext;
use super::budget;
use super::delivery::{Outgoing, gate, outbox};
use crate::model::observed::Observed;
use crate::model::payload::Payload;
use crate::model::session::Lifecycle;
use crate::model::setback::{OwnWait, Recovery, Setback};
use crate::model::settings;
use crate::model::state::{Blocker, Cause, Outbox, Queued, SavedState};
use crate::model::time::{Timestamp, clock};

const FIRST_PAUSE: Duration = Duration::from_mins(1);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
/// The wait after a reset, in case the provider's clock is a little behind ours.
const AFTER_RESET: Duration = Duration::from_secs(5);
/// The least time between setting two sessions of one account going.
const STAGGER: Duration = Duration::from_secs(5);
/// How long an agent that retries or waits may stay silent before that is no longer believed.
const AGENT_PATIENCE: Duration = Duration::from_mins(10);
/// A retry that is overdue by this much is dropped, because the work has probably moved on.
const TOO_LATE: Duration = Duration::from_hours(24);

/// Puts a session's setback into its row. `awake_since` is when this machine last woke.
pub fn assess(Observed { session, facts }: &mut Observed, now: Timestamp, awake_since: Timestamp) {
    let is_believed = |since: Timestamp| now.since(since.max(awake_since)) < AGENT_PATIENCE;
    match (&facts.setback, session.lifecycle) {
        (Some(Setback::Retrying(at)), Lifecycle::Running) if is_believed(*at) => {
            session.continues_itself = true;
            session.lifecycle_detail = Some("a request has failed".into());
        }
        (Some(Setback::Limit(window, wait)), Lifecycle::Error | Lifecycle::NeedsInput) => {
            session.limited_until = window.resets_at.filter(|at| *at > now);
            let detail = match session.limited_until {
                Some(until) => format!("at its {} until {}", window.name(), clock(until, now)),
                None => format!("stopped at its {}, which has reset", window.name()),
            };
            if session.lifecycle == Lifecycle::Error {
                let since = window.resets_at.max(session.lifecycle_since).unwrap_or(now);
                session.continues_itself = *wait == OwnWait::Stands && is_believed(since);
                session.lifecycle_detail = Some(detail);
            } else if facts.in_user_menu {
                session.lifecycle_detail = Some(format!("{detail}, with a menu open"));
            }
        }
        _ => {}
    }
}

/// When the session's turn failed, if it rests on a limit or an outage.
pub fn failed_at(Observed { session, facts }: &Observed) -> Option<Timestamp> {
    let has_given_up = matches!(facts.setback, Some(Setback::Limit(..) | Setback::Outage));
    session.lifecycle_since.filter(|_| has_given_up && session.lifecycle == Lifecycle::Error)
}

/// Returns the record of the setback that the session rests on now.
pub fn present<'o>(observed: &Observed, outbox: &'o Outbox) -> Option<&'o Recovery> {
    outbox.recovery.as_ref().filter(|recovery| Some(recovery.failed_at) == failed_at(observed))
}

/// Updates the session's run of failures. Returns whether a new failure was added.
pub fn review(observed: &Observed, outbox: &mut Outbox) -> bool {
    let turns = &observed.facts.turns;
    let progress_at = turns.finished_at.max(turns.worked_at).max(turns.human_at);
    let failed_at = failed_at(observed);
    outbox
        .recovery
        .take_if(|known| Some(known.failed_at) != failed_at && progress_at > Some(known.failed_at));
    if let Some(known) = &mut outbox.recovery {
        known.next_try = None;
    }
    let Some(failed_at) = failed_at.filter(|_| present(observed, outbox).is_none()) else {
        return false;
    };
    let earlier = outbox.recovery.as_ref().map_or(0, |known| known.failures);
    let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(earlier)).min(LONGEST_PAUSE);
    let reset = observed.facts.setback.as_ref().and_then(|setback| setback.limit()?.resets_at);
    let not_before = match reset {
        Some(reset) if reset > failed_at => reset + AFTER_RESET,
        _ => failed_at + pause,
    };
    outbox.recovery =
        Some(Recovery { failed_at, failures: earlier + 1, not_before, next_try: None });
    outbox.handled.remove(&Cause::Retry);
    // A yes for the last failure's retry is no yes for this one's.
    let sending = outbox.sending.as_ref().and_then(|sending| sending.message_id.as_ref());
    outbox.queued.retain(|queued| queued.cause != Cause::Retry || Some(&queued.id) == sending);
    true
}

/// Whether a person has called off the agent's own wait, which calls off our messages too.
pub fn is_called_off(observed: &Observed) -> bool {
    matches!(observed.facts.setback, Some(Setback::Limit(_, OwnWait::Cancelled)))
}

/// Checks that a retry is still wanted. The error says why it is not.
pub fn needs_retry(
    observed: &Observed,
    outbox: &Outbox,
    RuleContext { settings, now, .. }: RuleContext<'_>,
) -> Result<(), &'static str> {
    let Observed { session, facts } = observed;
    let recovery = present(observed, outbox).ok_or("the session has gone on")?;
    Err(match facts.process {
        _ if facts.turns.prompted_at() > Some(recovery.failed_at) => "it has had a prompt since",
        _ if session.continues_itself => "it continues by itself",
        _ if is_called_off(observed) => "you have cancelled its wait",
        _ if recovery.failures > settings.max_retries.0 => "max-retries is reached",
        _ if now.since(recovery.not_before) > TOO_LATE => "it is more than a day overdue",
        None => "no process is known to hold the session",
        Some(process) if process.started_at > recovery.failed_at => "it has been reopened since",
        Some(_) => return Ok(()),
    })
}

/// Returns what a message waits for, if the provider would only refuse the turn that it begins.
pub fn blocker(
    observed: &Observed,
    outbox: &Outbox,
    cause: &Cause,
    now: Timestamp,
) -> Option<Blocker> {
    if cause.is_limit() {
        return None;
    }
    if observed.session.waits_for_reset() {
        return Some(Blocker::UsageLimit);
    }
    if present(observed, outbox).is_none_or(|recovery| now >= recovery.not_before) {
        return None;
    }
    match observed.facts.setback {
        Some(Setback::Limit(..)) => Some(Blocker::UsageLimit),
        _ => (*cause != Cause::Person).then_some(Blocker::Outage),
    }
}

/// Records when our retry will go, unless something other than time stands in its way.
pub fn expect_retry(observed: &Observed, outbox: &mut Outbox, context: RuleContext<'_>) {
    let Some(&Recovery { failed_at, not_before, failures, .. }) = present(observed, outbox) else {
        return;
    };
    let goes_in_time = |queued: &Queued| {
        matches!(
            queued.waiting_for,
            Blocker::UsageLimit
                | Blocker::Outage
                | Blocker::Checks
                | Blocker::Receipt
                | Blocker::Keyboard
                | Blocker::EarlierMessage
                | Blocker::Confirmation
        )
    };
    let revives = |queued: &&Queued| matches!(queued.cause, Cause::Retry | Cause::Policy(_));
    let queued = outbox.queued.iter().find(revives).map(goes_in_time);
    let is_under_way = outbox.sending.is_some()
        || outbox::is_about_to_work(observed, Some(outbox), context.now)
            && outbox.sends().any(|sent| sent.at > failed_at);
    let payload = Payload::say(settings::RETRY.into());
    let has_route = gate::switched_off(context.settings, None).is_none()
        && gate::check(observed, &payload, context.settings.delivery, None).route.is_ok();
    let Some(recovery) = &mut outbox.recovery else { return };
    recovery.next_try = match queued {
        _ if is_under_way => Some(not_before),
        _ if budget::lasts_until(not_before, observed, context) => None,
        // A policy goes on trying, but a person must hear of so many failures.
        _ if !has_route || failures > context.settings.max_retries.0.max(1) => None,
        Some(true) => Some(not_before),
        Some(false) => None,
        None => recovery.next_try,
    };
}

/// Lets only one failed session of an account be set going at a time. The others stay queued.
pub fn stagger(due: &mut Vec<Outgoing>, sessions: &[Observed], state: &SavedState, now: Timestamp) {
    let revives = |cause: &Cause| matches!(cause, Cause::Retry | Cause::Policy(_));
    let is_due = |observed: &Observed, due: &[Outgoing]| {
        let mut own =
            due.iter().filter(|outgoing| outgoing.session_id == observed.session.session_id);
        failed_at(observed).is_some() && own.any(|outgoing| revives(&outgoing.cause))
    };
    let goes_first = |other: &Observed, than: &Observed, due: &[Outgoing]| {
        let Some(outbox) = state.outbox(&other.session.session_id) else { return false };
        let mut sends = outbox.sends().chain(&outbox.sending);
        let has_just_gone = sends
            .any(|sent| revives(&sent.cause) && sent.at <= now && now.since(sent.at) < STAGGER);
        // A message that its terminal holds back must not hold back the others.
        let is_free = outbox.queued.iter().any(|queued| queued.waiting_for == Blocker::Checks);
        let is_ahead = other.session.session_id < than.session.session_id;
        has_just_gone || (is_ahead && is_free && is_due(other, due))
    };
    let must_wait = |observed: &&Observed| {
        let Observed { session, facts } = observed;
        let shares_account = |other: &&Observed| {
            other.session.session_id != session.session_id
                && other.session.provider == session.provider
                && other.facts.account.name == facts.account.name
        };
        is_due(observed, due)
            && sessions.iter().filter(shares_account).any(|other| goes_first(other, observed, due))
    };
    let waiting: Vec<_> =
        sessions.iter().filter(must_wait).map(|observed| &observed.session.session_id).collect();
    due.retain(|outgoing| !(revives(&outgoing.cause) && waiting.contains(&&outgoing.session_id)));
}
