//! Chooses a nudge's level from the evidence, and gives the reason. Usually no nudge is due.

use super::PolicyInputs;
use crate::model::observed::Observed;
use crate::model::session::{Lifecycle, Warning, WarningKind};
use crate::model::setback::Recovery;
use crate::model::settings::{NudgeLevel, Policy, Trigger};
use crate::model::state::{Baseline, PolicyMemory};
use crate::model::status::{Nudge, PolicyState};
use crate::model::text;
use crate::model::time::{Timestamp, brief, clock};
use crate::rules::recovery;

const NAMED: usize = 3;

pub struct Case<'a> {
    pub policy: &'a Policy,
    pub owner: &'a Observed,
    pub inputs: &'a PolicyInputs,
    pub memory: &'a PolicyMemory,
    /// The state of the owner session and of the policy's inputs at the last nudge.
    pub baseline: &'a Baseline,
    /// Our last message asked the owner to stop until the user speaks.
    pub told_to_wait: bool,
    /// The usage limit or outage that the owner rests on.
    pub setback: Option<&'a Recovery>,
    /// A retry is queued for the owner's failed turn.
    pub awaits_retry: bool,
    pub now: Timestamp,
}

pub fn classify(case: &Case<'_>) -> (Nudge, String) {
    let Case { policy, owner, inputs, memory, baseline, now, .. } = *case;
    let looping = looping(owner);
    let rested = now.since(rests_since(case));
    if let Some(why) =
        reason_to_leave_alone(case).map(str::to_owned).or_else(|| reason_to_wait(case))
    {
        return (Nudge::NoOp, why);
    }
    let (level, cause) = match looping {
        _ if inputs.workstream != baseline.workstream => {
            (Nudge::Checkpoint, Some("the workstream has changed".to_owned()))
        }
        _ if owner.facts.turns.compacted_at != baseline.compacted_at => {
            (Nudge::Checkpoint, Some("the context was compacted".to_owned()))
        }
        Some(warning) => (Nudge::Refocus, Some(warning.message.clone())),
        None if memory.nudges > 0 && policy.when != Trigger::Every => {
            (Nudge::Refocus, Some("the last nudge brought no progress".to_owned()))
        }
        None => (Nudge::Wake, None),
    };
    let level = match policy.level {
        NudgeLevel::Auto => level,
        NudgeLevel::Wake => Nudge::Wake,
        NudgeLevel::Refocus => Nudge::Refocus,
        NudgeLevel::Checkpoint => Nudge::Checkpoint,
    };
    let idle = (owner.session.lifecycle != Lifecycle::Running)
        .then(|| format!("idle for {}", brief(rested)));
    let evidence: Vec<String> =
        [cause, idle, waiting_work(policy, inputs)].into_iter().flatten().collect();
    (level, evidence.join("; "))
}

/// When the next nudge is due, if only time stands in its way.
pub fn next_nudge(case: &Case<'_>) -> Option<Timestamp> {
    if reason_to_leave_alone(case).is_some() {
        return None;
    }
    let Case { policy, memory, setback, .. } = *case;
    let after_last = memory.nudged_at.map(|at| at + policy.wake_every.0);
    let after_rest = Some(rests_since(case) + policy.idle_for.0);
    after_rest.max(after_last).max(setback.map(|setback| setback.not_before))
}

fn looping(owner: &Observed) -> Option<&Warning> {
    owner.session.warnings.iter().find(|warning| warning.kind == WarningKind::Loop)
}

fn rests_since(Case { owner, now, .. }: &Case<'_>) -> Timestamp {
    owner.session.lifecycle_since.max(owner.session.last_activity_at).unwrap_or(*now)
}

/// Returns a reason for no nudge that time alone will not remove.
fn reason_to_leave_alone(case: &Case<'_>) -> Option<&'static str> {
    let Case { policy, owner, inputs, memory, .. } = *case;
    Some(match (memory.state, owner.session.lifecycle) {
        (PolicyState::Paused, _) => "it is paused",
        (PolicyState::Parked, _) => {
            "the agent has parked it, until you speak to it or there is new work"
        }
        (PolicyState::Stopped, _) => {
            "its nudges brought no progress; it starts again when you speak to the agent or there is new work"
        }
        _ if matches!(policy.when, Trigger::PoolReady | Trigger::EdgeMissing)
            && inputs.waiting.is_empty() =>
        {
            "no work is waiting"
        }
        _ if owner.facts.process.is_none() => {
            "its owner is absent: no process is known to hold the session"
        }
        (_, Lifecycle::NeedsInput) => "its owner waits for a person",
        _ if owner.facts.process.is_some_and(|process| process.suspended) => {
            "its owner is suspended"
        }
        (_, Lifecycle::Unknown | Lifecycle::Ended) => "its owner's state is unknown",
        (_, Lifecycle::Running) if looping(owner).is_none() => "its owner is working",
        _ if case.told_to_wait => "its owner was asked to stop until you speak",
        _ if owner.session.waits_for_reset() => {
            "its owner continues by itself after its usage limit"
        }
        _ if recovery::is_called_off(owner) => {
            "you have cancelled its owner's wait for its usage limit"
        }
        _ if case.awaits_retry => "its owner's failed turn will be tried again",
        _ => return None,
    })
}

fn reason_to_wait(case: &Case<'_>) -> Option<String> {
    let Case { policy, owner, memory, setback, now, .. } = *case;
    if let Some(setback) = setback.filter(|setback| now < setback.not_before) {
        let what =
            if owner.session.limited_until.is_some() { "its usage limit" } else { "an outage" };
        Some(format!("its owner waits out {what} until {}", clock(setback.not_before, now)))
    } else if owner.session.is_between_turns() && now.since(rests_since(case)) < policy.idle_for.0 {
        Some(format!("its owner has been idle for less than {}", policy.idle_for))
    } else if memory.nudged_at.is_some_and(|at| now.since(at) < policy.wake_every.0) {
        Some(format!("the last nudge was less than {} ago", policy.wake_every))
    } else {
        None
    }
}

fn waiting_work(policy: &Policy, inputs: &PolicyInputs) -> Option<String> {
    let names: Vec<String> =
        inputs.waiting.iter().take(NAMED).map(|name| text::excerpt(name, 60)).collect();
    let names = match inputs.waiting.len().saturating_sub(NAMED) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    };
    match (&policy.pool, &policy.source, &policy.target) {
        (Some(pool), ..) => Some(format!("ready in {}: {names}", pool.path.display())),
        (_, Some(source), Some(target)) => Some(format!(
            "finished in {} with nothing yet in {}: {names}",
            source.path.display(),
            target.path.display()
        )),
        _ => None,
    }
}
