//! Whether the agents here are at work, which sets the engine's pace.

use crate::model::session::{Session, Subagent};
use crate::model::status::Status;
use crate::model::time::Timestamp;

/// Figures that move with the clock alone, such as the cost of the last hour, do not count.
/// Nor do other machines' sessions, whose links wake the engine themselves.
pub fn agents_have_acted(before: &Status, now: &Status) -> bool {
    !marks(before).eq(marks(now))
}

fn marks(status: &Status) -> impl Iterator<Item = impl PartialEq> {
    status.sessions.iter().filter(|session| session.host.is_none()).map(|session| {
        let Session { session_id, lifecycle, last_activity_at, subagents, .. } = session;
        (session_id, lifecycle, last_activity_at, last_activity(subagents))
    })
}

fn last_activity(subagents: &[Subagent]) -> Option<Timestamp> {
    subagents.iter().filter_map(|own| own.last_activity_at.max(last_activity(&own.subagents))).max()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::session::{Lifecycle, Usage};

    fn counts(change: impl FnOnce(&mut Vec<Session>)) -> bool {
        let child = Subagent { subagents: vec![Subagent::default()], ..Subagent::default() };
        let sessions = vec![Session { subagents: [child].into(), ..Session::default() }];
        let before = Status { sessions, ..Status::default() };
        let mut now = before.clone();
        change(&mut now.sessions);
        agents_have_acted(&before, &now)
    }

    #[test]
    fn a_reply_a_new_state_and_a_new_session_end_the_calm() {
        let at = Some(Timestamp::from_millis(1));
        assert!(counts(|all| all[0].last_activity_at = at));
        assert!(counts(
            |all| Arc::make_mut(&mut all[0].subagents)[0].subagents[0].last_activity_at = at
        ));
        assert!(counts(|all| all[0].lifecycle = Lifecycle::NeedsInput));
        assert!(counts(|all| all.push(Session::default())));
    }

    #[test]
    fn the_clock_and_other_machines_do_not() {
        let usage = Usage { cost_per_hour_usd: Some(1.0), ..Usage::nothing() };
        assert!(!counts(|all| all[0].usage = Some(usage)));
        assert!(
            !counts(|all| all.push(Session { host: Some("box".into()), ..Session::default() }))
        );
    }
}
