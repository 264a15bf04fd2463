//! Deriving a Codex session's state. The rollout shows when turns begin and end. Only the app
//! server, the pane's title or cmux shows that a turn is waiting for a person.

use super::ownership::Owner;
use super::screen::Title;
use super::server::Status;
use super::summary::{Summary, Turn};
use crate::agents::State;
use crate::model::observed::HookRecord;
use crate::model::session::Lifecycle;
use crate::model::time::Timestamp;

pub struct StateInputs<'a> {
    pub summary: &'a Summary,
    pub owner: Owner,
    pub status: Option<&'a Status>,
    /// When the server was asked for `status`.
    pub asked_at: Option<Timestamp>,
    pub title: Option<Title<'a>>,
    pub record: Option<&'a HookRecord>,
    pub child_awaits: Option<&'static str>,
    pub child_runs: bool,
}

impl StateInputs<'_> {
    /// Returns the session's state, and whether its own thread is between turns.
    pub fn state(&self, now: Timestamp) -> (State, bool) {
        let own = self.thread_state(now);
        let in_turn = matches!(own.lifecycle, Lifecycle::Running | Lifecycle::NeedsInput);
        // The server carries a turn on when its client quits or is suspended.
        let carried_on = self.status.is_some() && (in_turn || self.child_runs);
        let state = match (self.owner, self.child_awaits) {
            (Owner::Ended(why), _) if !carried_on => State::new(Lifecycle::Ended, Some(why), None),
            (Owner::Shown { process, .. }, _) if process.suspended && !carried_on => {
                State::suspended()
            }
            (_, Some(dialog)) => State::new(Lifecycle::NeedsInput, Some(dialog), None),
            _ if own.lifecycle == Lifecycle::Idle && self.may_be_at_plan_menu() => {
                State::new(Lifecycle::NeedsInput, Some("plan approval"), own.since)
            }
            _ if own.lifecycle == Lifecycle::Idle && self.child_runs => {
                State::new(Lifecycle::Running, Some("waiting for subagents"), own.since)
            }
            _ => own,
        };
        (state, !in_turn)
    }

    /// Whether cmux last reported a permission prompt, and the rollout has had no activity since.
    pub fn is_announced(&self) -> bool {
        self.summary.turn == Turn::Open
            && self.record.is_some_and(|record| {
                record.lifecycle == Lifecycle::NeedsInput
                    && Some(record.updated_at) >= self.summary.conversation.last_activity
            })
    }

    /// Whether the menu that asks to approve a proposed plan may be open. Only a process that was
    /// running when the turn ended shows that menu. A process that resumed the thread later does
    /// not.
    pub fn may_be_at_plan_menu(&self) -> bool {
        let Summary { turn, turn_at, proposed_plan, .. } = self.summary;
        let (Some(process), Some(ended_at)) = (self.owner.process(), *turn_at) else {
            return false;
        };
        proposed_plan.is_some() && *turn == Turn::Finished && process.started_at < ended_at
    }

    fn thread_state(&self, now: Timestamp) -> State {
        let (written, last_activity) =
            (self.rollout_state(), self.summary.conversation.last_activity);
        let open = written.lifecycle == Lifecycle::Running;
        let waiting = |dialog| State::new(Lifecycle::NeedsInput, Some(dialog), last_activity);
        let cut_off = || State::new(Lifecycle::Idle, Some("interrupted"), last_activity);
        if let Some(status) = self.status {
            let fresh = self.asked_at > last_activity;
            return match (status, status.awaited()) {
                (_, Some(dialog)) if fresh || open => waiting(dialog),
                (Status::Active { .. }, _) if fresh && !open => {
                    State::new(Lifecycle::Running, None, None)
                }
                (Status::Idle, _) if fresh && open => cut_off(),
                (Status::SystemError, _) if fresh && written.lifecycle != Lifecycle::Error => {
                    State::new(Lifecycle::Error, Some("the turn failed"), last_activity)
                }
                _ => written,
            };
        }
        match (self.title, self.owner) {
            (Some(title), _) if title.needs_action() => waiting("permission prompt"),
            (Some(title), _) if title.is_working() && open => written,
            _ if self.is_announced() => waiting("permission prompt"),
            // The open turn predates this process, so a killed process left it open.
            (_, Owner::Shown { process, embedded: true, .. })
                if open && last_activity.is_some_and(|at| at < process.started_at) =>
            {
                cut_off()
            }
            _ => written.unvouched(last_activity, now),
        }
    }

    fn rollout_state(&self) -> State {
        let (lifecycle, detail) = match &self.summary.turn {
            Turn::Open => (Lifecycle::Running, None),
            Turn::None if self.owner == Owner::Unknown => (Lifecycle::Unknown, None),
            Turn::Finished if self.summary.proposed_plan.is_some() => {
                (Lifecycle::Idle, Some("plan proposed"))
            }
            Turn::None | Turn::Finished => (Lifecycle::Idle, None),
            Turn::Interrupted => (Lifecycle::Idle, Some("interrupted")),
            Turn::Failed(why) => (Lifecycle::Error, Some(why.as_str())),
        };
        State::new(lifecycle, detail, self.summary.turn_at)
    }
}
