//! Waiting for sessions to reach a state. It looks for itself, so it needs no engine.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::Client;
use crate::engine::hosts::picture;
use crate::engine::observe::{Depth, Observer};
use crate::engine::state_file;
use crate::model::ids::SessionId;
use crate::model::ids::SubagentId;
use crate::model::ids::Target;
use crate::model::link::Call;
use crate::model::node::Node;
use crate::model::observed::Observed;
use crate::model::session::SubagentState;
use crate::model::session::{Lifecycle, Session};
use crate::model::state::SavedState;
use crate::model::time::Timestamp;
use crate::rules::delivery::outbox;
use crate::system::probe::Waker;
use crate::system::watcher::FolderWatcher;

/// For what no file event tells of, such as an approval in Codex.
const TICK: Duration = Duration::from_secs(1);
const PACE: Duration = Duration::from_millis(50);
/// How long rest must last. An agent takes a moment to write that a turn has begun.
const SETTLE: Duration = Duration::from_millis(400);

pub struct Wait {
    pub sessions: Vec<SessionId>,
    /// Its state counts, in place of its session's.
    pub subagent: Option<SubagentId>,
    pub until: Vec<Lifecycle>,
    /// One of them is enough.
    pub any: bool,
    pub timeout: Option<Duration>,
}

impl Client {
    /// The sessions as they stand at the end, each with whether it got there. It ends early once that cannot happen.
    pub fn wait(&self, wait: &Wait) -> Vec<(Session, bool)> {
        if wait.sessions.iter().any(|id| self.is_remote(id)) {
            self.wait_across_hosts(wait)
        } else {
            self.wait_here(wait)
        }
    }

    /// Each in its turn, for a moment. A link that is down is waited out like any other state.
    fn wait_across_hosts(&self, wait: &Wait) -> Vec<(Session, bool)> {
        let began = Instant::now();
        loop {
            let left = wait.timeout.map_or(TICK, |timeout| timeout.saturating_sub(began.elapsed()));
            let stands: Vec<_> =
                wait.sessions.iter().map(|id| self.stand_of(id, wait, left.min(TICK))).collect();
            let done = stands.iter().filter(|(_, there)| *there).count();
            let lost =
                stands.iter().filter(|(session, there)| session.is_ended() && !there).count();
            let needed = if wait.any { 1 } else { stands.len() };
            if done >= needed || stands.len() - lost < needed || left.is_zero() {
                return stands;
            }
        }
    }

    fn stand_of(
        &self,
        id: &SessionId,
        Wait { subagent, until, .. }: &Wait,
        patience: Duration,
    ) -> (Session, bool) {
        let (subagent, until) = (subagent.clone(), until.clone());
        let stand = self.there(id).and_then(|there| match there {
            None => Ok(self
                .wait_here(&Wait {
                    sessions: vec![id.clone()],
                    subagent,
                    until,
                    any: false,
                    timeout: Some(patience),
                })
                .remove(0)),
            Some(there) => {
                let call = Call::Wait {
                    target: Target { session_id: there.id(), subagent },
                    until,
                    millis: patience.as_millis() as u64,
                };
                there.link.call(&call).map(|(session, is_there)| {
                    (picture::adopted(session, &there.link.host), is_there)
                })
            }
        });
        stand.unwrap_or_else(|_| {
            std::thread::sleep(patience);
            (
                Session {
                    session_id: id.clone(),
                    name: id.to_string(),
                    stale: true,
                    ..Session::default()
                },
                false,
            )
        })
    }

    fn wait_here(&self, wait: &Wait) -> Vec<(Session, bool)> {
        let (wake, woken) = mpsc::sync_channel(1);
        let waker: Waker = Arc::new(move || _ = wake.try_send(()));
        let mut observer = Observer::new(self.host(), self.settings(), Some(Arc::clone(&waker)));
        let (mut watcher, began) = (FolderWatcher::new(waker), Instant::now());
        let (mut full_scan_at, mut reached_at) =
            (None::<Instant>, vec![None::<Instant>; wait.sessions.len()]);
        loop {
            let thorough = full_scan_at.is_none_or(|at| at.elapsed() >= self.settings().interval.0);
            full_scan_at = thorough.then(Instant::now).or(full_scan_at);
            let state =
                state_file::read(&self.live.current.state_file).ok().flatten().unwrap_or_default();
            observer.recall(&state);
            let seen = observer.scan(self.settings(), Depth { thorough, ..Depth::GLANCE });
            watcher.watch(std::mem::take(&mut observer.report.folders), thorough);

            let stand = |(id, reached_at): (&SessionId, &mut Option<Instant>)| {
                let own = seen.iter().find(|own| {
                    own.session.session_id == *id || own.facts.launch_id.as_ref() == Some(id)
                });
                let mut own = own.cloned().unwrap_or_else(|| Observed::gone(id));
                if let Some(subagent) = &wait.subagent {
                    take_state_of(subagent, &mut own.session);
                }
                let there = wait.until.contains(&own.session.lifecycle)
                    && !observer.report.awaits_answer
                    && !is_about_to_work(&own, &state);
                *reached_at = there.then(|| reached_at.unwrap_or_else(Instant::now));
                let settled = own.session.lifecycle == Lifecycle::Running
                    || reached_at.is_some_and(|at| at.elapsed() >= SETTLE);
                (own.session, there && settled)
            };
            let stands: Vec<(Session, bool)> =
                wait.sessions.iter().zip(&mut reached_at).map(stand).collect();
            let done = stands.iter().filter(|(_, there)| *there).count();
            let lost = stands
                .iter()
                .filter(|(session, _)| {
                    session.is_ended()
                        && !wait.until.contains(&Lifecycle::Ended)
                        && began.elapsed() > TICK
                })
                .count();
            let needed = if wait.any { 1 } else { stands.len() };
            let settling = reached_at.iter().flatten().any(|at| at.elapsed() < SETTLE + PACE)
                || (observer.report.awaits_answer && began.elapsed() < TICK);
            let left = wait.timeout.map_or(TICK, |timeout| timeout.saturating_sub(began.elapsed()));
            if done >= needed || stands.len() - lost < needed || (left.is_zero() && !settling) {
                return stands;
            }
            std::thread::sleep(PACE);
            if !settling {
                let _ = woken.recv_timeout(left.min(TICK));
            }
        }
    }
}

fn take_state_of(subagent: &SubagentId, session: &mut Session) {
    let own = Node::find(session, Some(subagent)).and_then(|node| node.subagent.cloned());
    let Some(own) = own.filter(|_| !session.is_ended()) else { return };
    session.lifecycle = match own.state {
        state if state.is_at_work() => Lifecycle::Running,
        SubagentState::Error => Lifecycle::Error,
        _ => Lifecycle::Idle,
    };
    (session.name, session.now) = (format!("{} of {}", own.called(), session.called()), own.now);
}

fn is_about_to_work(observed: &Observed, state: &SavedState) -> bool {
    outbox::is_about_to_work(observed, state.outbox(&observed.session.session_id), Timestamp::now())
}
