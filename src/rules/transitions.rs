//! Remembering how each session's state has changed.

use crate::model::session::{Lifecycle, Session, Transition};
use crate::model::state::Memory;
use crate::model::time::Timestamp;

const KEPT: usize = 8;

/// Returns the change, if this scan shows one. A live session's first state counts as one from
/// `unknown`, but is not kept.
pub fn track(session: &mut Session, memory: &mut Memory, now: Timestamp) -> Option<Transition> {
    let began = session.lifecycle_since.map(|since| since.min(now));
    let (mut change, is_new) = (None, memory.lifecycle.is_none());
    let since = match memory.lifecycle {
        Some((known, since)) if known == session.lifecycle => since,
        Some((from, since)) => {
            let at = began.filter(|began| *began >= since).unwrap_or(now);
            let (to, detail) = (session.lifecycle, session.lifecycle_detail.clone());
            change = Some(Transition {
                at,
                from,
                to,
                detail,
                lasted_ms: at.since(since).as_millis() as u64,
            });
            at
        }
        None => began.or(session.last_activity_at).unwrap_or(now),
    };
    memory.lifecycle = Some((session.lifecycle, since));
    memory.transitions.extend(change.clone());
    memory.transitions.drain(..memory.transitions.len().saturating_sub(KEPT));
    session.lifecycle_since.get_or_insert(since);
    session.transitions.clone_from(&memory.transitions);
    let arrived = is_new && !matches!(session.lifecycle, Lifecycle::Unknown | Lifecycle::Ended);
    let detail = || session.lifecycle_detail.clone();
    change.or_else(|| {
        arrived.then(|| Transition {
            at: since,
            from: Lifecycle::Unknown,
            to: session.lifecycle,
            detail: detail(),
            lasted_ms: 0,
        })
    })
}
