//! Tells the sessions that were lost from those that were quit.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::ids::SessionId;
use crate::model::open_session::OpenSession;
use crate::model::time::Timestamp;

/// Sessions whose ends are this close have ended together.
const TOGETHER: Duration = Duration::from_millis(1500);
/// How long the last session's terminal may outlive it in a shutdown.
const SHUTDOWN: Duration = Duration::from_secs(15);
const KEPT_FOR: Duration = Duration::from_hours(7 * 24);

/// What can be seen now of a recorded session whose process is gone.
#[derive(Clone, Copy)]
pub struct Ending {
    /// Its terminal has ended too, or the machine has been restarted.
    pub is_terminal_gone: bool,
    /// An engine saw it alive a moment before. Otherwise the time of its end is not known.
    pub was_watched: bool,
    /// Its terminal has put it to sleep, and will wake it by itself.
    pub is_hibernated: bool,
}

/// Marks the lost sessions, and drops those that were quit. `ending` returns `None` for a session
/// whose process is alive.
pub fn settle(
    open: &mut BTreeMap<SessionId, OpenSession>,
    ending: impl Fn(&SessionId, &OpenSession) -> Option<Ending>,
    now: Timestamp,
) {
    open.retain(|id, session| {
        let Some(ending) = ending(id, session).filter(|_| !session.is_lost) else { return true };
        session.is_lost = ending.is_terminal_gone;
        let is_new = session.ended_at.is_none();
        session.ended_at.get_or_insert(now);
        session.is_lost || !(ending.is_hibernated || (is_new && !ending.was_watched))
    });
    let ends: Vec<Timestamp> = open.values().filter_map(|session| session.ended_at).collect();
    let has_survivor = open.values().any(|session| session.ended_at.is_none());
    open.retain(|_, session| {
        let Some(ended_at) = session.ended_at else { return true };
        let is_close = |other: &&Timestamp| other.distance(ended_at) <= TOGETHER;
        session.is_lost |= ends.iter().filter(is_close).count() > 1;
        let kept_for = match (session.is_lost, has_survivor) {
            (true, _) => KEPT_FOR,
            (false, true) => TOGETHER,
            (false, false) => SHUTDOWN,
        };
        now.since(ended_at) <= kept_for
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs an engine for a minute from second `from`. Each session is its id and the second at which
    /// it ends, and the terminal ends at `terminal_ends`. Returns the sessions that are then offered.
    fn lost(sessions: &[(&str, u64)], terminal_ends: u64, from: u64) -> Vec<String> {
        let mut open =
            sessions.iter().map(|(id, _)| ((*id).into(), OpenSession::default())).collect();
        for second in from..from + 60 {
            let ending = |id: &SessionId, _: &OpenSession| {
                let has_ended = sessions.iter().any(|(own, ends)| *own == &**id && *ends <= second);
                let (is_terminal_gone, was_watched) = (terminal_ends <= second, second > from);
                has_ended.then_some(Ending { is_terminal_gone, was_watched, is_hibernated: false })
            };
            settle(&mut open, ending, Timestamp::default() + Duration::from_secs(second));
        }
        open.into_iter()
            .filter(|(_, session)| session.is_lost)
            .map(|(id, _)| id.to_string())
            .collect()
    }

    #[test]
    fn only_what_ended_together_or_with_its_terminal_is_lost() {
        const NEVER: u64 = 999;
        assert_eq!(lost(&[("a", 10), ("b", 10), ("quit", 5)], 10, 0), ["a", "b"]);
        assert_eq!(lost(&[("a", 10), ("b", 11), ("open", NEVER)], NEVER, 0), ["a", "b"]);
        assert_eq!(lost(&[("a", 10)], 18, 0), ["a"]);
        assert!(lost(&[("a", 10), ("b", 20)], 50, 0).is_empty());
    }

    #[test]
    fn what_ended_while_no_engine_ran_is_lost_only_with_its_terminal() {
        assert_eq!(lost(&[("a", 10), ("b", 20)], 20, 100), ["a", "b"]);
        assert!(lost(&[("a", 10), ("b", 20)], 999, 100).is_empty());
    }
}
