//! Completes a session's row from what its agent shows. Nothing else decides what a session is
//! doing, whether it needs a person, or what can be done to it.

use std::time::Duration;

use super::delivery::{author, controls};
use super::{now, recovery, warnings};
use crate::model::now::{Now, NowKind};
use crate::model::observed::{Channel, Observed};
use crate::model::session::{Level, Lifecycle};
use crate::model::settings::Settings;
use crate::model::state::{Blocker, Memory};
use crate::model::time::Timestamp;

/// How long after a session ends its agent may still be writing the reply that was cut off.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Fills in a session's activity, warnings, level, controls and display state. `memory` is the
/// engine's saved state for the session. `awake_since` is when this machine last woke from sleep.
pub fn assess(
    mut observed: Observed,
    memory: Option<&Memory>,
    settings: &Settings,
    now: Timestamp,
    awake_since: Timestamp,
) -> Observed {
    if let Some(memory) = memory {
        keep_ended(&mut observed, memory);
        author::count_persons_turn(&mut observed.facts.turns, &memory.outbox);
        // The engine's last `over_limit` is reused until the session is active again, because this
        // scan may not have read costs.
        if let Some(overrun) = &memory.outbox.overrun
            && overrun.last_activity_at == observed.session.last_activity_at
        {
            observed.session.over_limit = overrun.shown;
        }
    }
    recovery::assess(&mut observed, now, awake_since);
    observed.session.now = now::of(&observed);
    observed.session.warnings = warnings::of(&observed, settings, now, awake_since);
    observed.session.level = Level::of(observed.session.pressure(settings), settings);
    controls::set(&mut observed, settings);
    conclude(&mut observed, memory, settings, now);
    observed
}

/// Sets the session's display state and attention, as the last step of `assess`. The engine calls
/// this again after its rules have updated `memory`.
pub fn conclude(
    observed: &mut Observed,
    memory: Option<&Memory>,
    settings: &Settings,
    now: Timestamp,
) {
    let mut queued = memory.into_iter().flat_map(|memory| &memory.outbox.queued);
    let awaits_confirmation = queued.any(|message| message.waiting_for == Blocker::Confirmation);
    let is_cache_at_risk = observed.cache_at_risk(settings, now).is_some();
    observed.session.continued_as = memory.and_then(|memory| memory.continued_as.clone());
    let recovery = memory.and_then(|memory| recovery::present(observed, &memory.outbox));
    observed.session.retry_at = recovery.and_then(|recovery| recovery.next_try);
    let session = &mut observed.session;
    if session.lifecycle == Lifecycle::Error {
        let words = session.failure(now);
        session.now = Some(Now::new(NowKind::Error, None, &words, session.lifecycle_since));
    }
    session.judge(awaits_confirmation, is_cache_at_risk);
}

/// A transcript may not show that its agent has quit, so a session that was seen to end stays ended
/// until it has new activity.
fn keep_ended(Observed { session, facts }: &mut Observed, memory: &Memory) {
    let Some((Lifecycle::Ended, ended_at)) = memory.lifecycle else { return };
    let is_unheld = facts.process.is_none() && matches!(facts.channel, Channel::Closed(_));
    if is_unheld && !session.is_ended() && session.last_activity_at <= Some(ended_at + LAST_WORDS) {
        session.lifecycle = Lifecycle::Ended;
        session.lifecycle_since = Some(ended_at);
        session.lifecycle_detail = Some("its process is gone".into());
        session.unread = false;
    }
}
