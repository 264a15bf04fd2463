//! Policies keep an unattended run going with as few messages as possible.

mod classify;
mod nudge;

use std::collections::HashMap;

use self::classify::{Case, classify, next_nudge};
use super::delivery::{causes, outbox};
use super::{Effect, RuleContext, budget, recovery};
use crate::model::event::{Event, EventKind};
use crate::model::observed::Observed;
use crate::model::session::Lifecycle;
use crate::model::settings::Policy;
use crate::model::state::{Baseline, Blocker, Cause, Consent, PolicyMemory, SavedState};
use crate::model::status::{MessageKind, Nudge, PolicyState, PolicyStatus};
use crate::model::text::counted;
use crate::model::time::Timestamp;

/// The most names of waiting artifacts that a policy's baseline stores.
const REMEMBERED: usize = 200;

/// What a policy's folders and workstream file held when last read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicyInputs {
    /// The sorted names of the files (artifacts) that the policy's session has yet to work on.
    pub waiting: Vec<String>,
    /// A hash that changes when the workstream does.
    pub workstream: u64,
    pub freshness: Freshness,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Freshness {
    /// The inputs were read after a decision began to wait for them.
    #[default]
    Fresh,
    Earlier,
    Unread,
}

pub struct Review {
    pub statuses: Vec<PolicyStatus>,
    /// A policy's owner is working, or will be nudged soon.
    pub has_work: bool,
}

pub fn review(
    sessions: &[Observed],
    policy_inputs: &HashMap<String, PolicyInputs>,
    state: &mut SavedState,
    context: RuleContext<'_>,
    effects: &mut Vec<Effect>,
) -> Review {
    let (mut statuses, mut has_work) = (Vec::new(), false);
    let (mut wanted, none) = (Vec::new(), PolicyInputs::default());
    for policy in &context.settings.policies {
        let inputs = policy_inputs.get(&policy.name).unwrap_or(&none);
        let mut memory = state.policies.remove(&policy.name).unwrap_or_default();
        let owner = owner(policy, sessions);
        let (decision, reason) = match &owner {
            Ok(owner) => {
                memory.orphaned = false;
                let mut scan = PolicyScan {
                    policy,
                    owner,
                    inputs,
                    memory: &mut memory,
                    state,
                    context,
                    effects,
                    next_nudge: None,
                };
                let (decision, reason) = scan.decide();
                let is_due_soon = |at| super::is_worth_staying_awake(at, context.now);
                has_work |= scan.next_nudge.is_some_and(is_due_soon)
                    || (memory.state == PolicyState::Active
                        && owner.session.lifecycle == Lifecycle::Running);
                if decision != Nudge::NoOp || inputs.freshness == Freshness::Unread {
                    wanted.push((&owner.session.session_id, Cause::Policy(policy.name.clone())));
                }
                (decision, reason)
            }
            Err(why) => {
                effects.extend(report_no_owner(policy, &mut memory, why, context.now));
                (Nudge::NoOp, why.to_string())
            }
        };
        statuses.push(PolicyStatus {
            name: policy.name.clone(),
            when: policy.when,
            state: memory.state,
            session_id: owner.ok().map(|owner| owner.session.session_id.clone()),
            decision,
            reason,
            nudges: memory.nudges,
            last_nudge_at: memory.nudged_at,
            next_wake_at: memory.nudged_at.map(|at| at + policy.wake_every.0),
        });
        state.policies.insert(policy.name.clone(), memory);
    }
    // A queued nudge is dropped without an event when its reason, owner or policy is gone.
    for (id, memory) in &mut state.sessions {
        let unsettled = sessions
            .iter()
            .any(|observed| observed.session.session_id == *id && !observed.facts.ready);
        let is_wanted = |cause: &Cause| {
            !matches!(cause, Cause::Policy(_))
                || unsettled
                || wanted.iter().any(|(owner, wanted)| *owner == id && wanted == cause)
        };
        memory.outbox.queued.retain(|queued| is_wanted(&queued.cause));
    }
    // A policy's saved state is kept for a while after the policy leaves the settings, so that a
    // broken edit does not reset its `wake-every` interval. A paused policy's is always kept.
    let recent = |memory: &PolicyMemory| {
        memory.state == PolicyState::Paused
            || memory.nudged_at.is_some_and(|at| context.now.since(at) < super::FORGET_AFTER)
    };
    state.policies.retain(|name, memory| {
        recent(memory) || context.settings.policies.iter().any(|policy| policy.name == *name)
    });
    Review { statuses, has_work }
}

/// Whether the policy's folders must be read again now. A queued nudge must not rest on old
/// evidence, and what an agent did before it parked must not later look like new work.
pub fn needs_fresh_inputs(policy: &Policy, sessions: &[Observed], state: &SavedState) -> bool {
    let Ok(owner) = owner(policy, sessions) else { return false };
    let (outbox, memory) =
        (state.outbox(&owner.session.session_id), state.policies.get(&policy.name));
    outbox.is_some_and(|outbox| outbox.has_queued(&Cause::Policy(policy.name.clone())))
        || memory.is_some_and(|memory| has_just_parked(policy, owner, memory))
}

fn has_just_parked(policy: &Policy, owner: &Observed, memory: &PolicyMemory) -> bool {
    let is_new = |at| memory.baseline.as_ref().is_some_and(|known| known.parked_at != Some(at));
    memory.state == PolicyState::Active && parked_at(policy, owner).is_some_and(is_new)
}

/// Returns when the owner session parked this policy by declaring the work done or blocked. Returns
/// `None` unless this is the policy that it parked last.
fn parked_at(policy: &Policy, owner: &Observed) -> Option<Timestamp> {
    let (at, name) = owner.facts.turns.parked.as_ref()?;
    name.eq_ignore_ascii_case(&policy.name).then_some(*at)
}

#[derive(strum::Display)]
enum NoOwner {
    #[strum(to_string = "its owner is absent: no live session matches")]
    Absent,
    #[strum(
        to_string = "its owner is ambiguous: {count} sessions match ({ids}); narrow session or cwd"
    )]
    Ambiguous { count: usize, ids: String },
}

fn owner<'a>(policy: &Policy, sessions: &'a [Observed]) -> Result<&'a Observed, NoOwner> {
    let mut matching: Vec<&Observed> =
        sessions.iter().filter(|observed| observed.owns(policy)).collect();
    // An old transcript in the same folder, with no process, does not make the owner ambiguous.
    if matching.iter().any(|observed| observed.facts.process.is_some()) {
        matching.retain(|observed| observed.facts.process.is_some());
    }
    match matching[..] {
        [] => Err(NoOwner::Absent),
        [only] => Ok(only),
        _ => {
            let ids = matching.iter().map(|observed| observed.session.short_id.as_str());
            let ids: Vec<&str> = ids.take(5).collect();
            Err(NoOwner::Ambiguous { count: matching.len(), ids: ids.join(", ") })
        }
    }
}

/// Alerts once that no single session matches a policy. If none has ever matched, there is no
/// alert, because the session may not have started yet.
fn report_no_owner(
    policy: &Policy,
    memory: &mut PolicyMemory,
    why: &NoOwner,
    now: Timestamp,
) -> Option<Effect> {
    let last = memory.baseline.as_ref().map(|known| &known.session_id);
    let headline = match (last, why) {
        _ if memory.state != PolicyState::Active => return None,
        (Some(_), _) => "Policy lost its owner",
        (None, NoOwner::Ambiguous { .. }) => "Policy has no owner",
        (None, NoOwner::Absent) => return None,
    };
    (!std::mem::replace(&mut memory.orphaned, true)).then(|| {
        let what = format!("policy {} nudges nobody now, since {why}", policy.name);
        let effect = Effect::of(Event::new(now, EventKind::Policy, last, &what));
        effect.into_warning().titled(headline)
    })
}

/// The evaluation of one policy in one scan.
struct PolicyScan<'a> {
    policy: &'a Policy,
    owner: &'a Observed,
    inputs: &'a PolicyInputs,
    memory: &'a mut PolicyMemory,
    state: &'a mut SavedState,
    context: RuleContext<'a>,
    effects: &'a mut Vec<Effect>,
    /// When a nudge will be sent, if only time stands in its way. `decide` sets it.
    next_nudge: Option<Timestamp>,
}

impl PolicyScan<'_> {
    fn decide(&mut self) -> (Nudge, String) {
        if !self.owner.facts.ready {
            return (Nudge::NoOp, "its owner's transcript is still being read".into());
        }
        if self.owner.facts.unreadable {
            return (Nudge::NoOp, "its owner's transcript cannot be read".into());
        }
        let parking = has_just_parked(self.policy, self.owner, self.memory);
        if self.inputs.freshness == Freshness::Unread
            || (parking && self.inputs.freshness != Freshness::Fresh)
        {
            return (Nudge::NoOp, "its folders are being read".into());
        }
        let (now, cause) = (self.context.now, Cause::Policy(self.policy.name.clone()));
        self.note_delivery(&cause);
        self.refund_refused_nudge();
        let baseline = self.note_changes();
        let outbox = &mut self.state.memory(&self.owner.session.session_id, now).outbox;
        let case = Case {
            policy: self.policy,
            owner: self.owner,
            inputs: self.inputs,
            memory: self.memory,
            baseline: &baseline,
            told_to_wait: causes::is_guarded(self.owner, outbox, &cause),
            setback: recovery::present(self.owner, outbox),
            awaits_retry: causes::is_retry_owed(self.owner, outbox, self.context),
            now,
        };
        let (decision, reason) = classify(&case);
        let is_told_to_wait = case.told_to_wait;
        // A window that is at `quota-limit` resets, while the other limits stay reached.
        let may_nudge = self.context.settings.message_agents
            && self.memory.nudges < self.policy.max_nudges.0
            && matches!(
                budget::blocker(self.owner, self.context),
                None | Some(Blocker::QuotaLimit)
            );
        self.next_nudge = next_nudge(&case).filter(|_| may_nudge);
        if case.setback.is_some()
            && let Some(recovery) = &mut outbox.recovery
        {
            recovery.next_try = recovery.next_try.or(self.next_nudge);
        }
        // A session that we stopped at a limit waits for a higher limit, and not for a prompt.
        if (decision != Nudge::NoOp || is_told_to_wait)
            && let Some(why) = budget::blocker(self.owner, self.context)
        {
            return (Nudge::NoOp, why.to_string());
        }
        if decision == Nudge::NoOp {
            return (decision, reason);
        }
        let name = &self.policy.name;
        if self.memory.nudges >= self.policy.max_nudges.0 {
            self.memory.state = PolicyState::Stopped;
            let what = format!(
                "policy {name} has stopped after {} without progress ({reason})",
                counted(self.memory.nudges as usize, "nudge")
            );
            let stop = Effect::record(self.owner, EventKind::Policy, &what, now).into_warning();
            self.effects.push(stop.announced(self.owner, "Policy stopped"));
            return (Nudge::NoOp, what);
        }
        if !self.context.settings.message_agents {
            let what =
                format!("policy {name} would send a {decision} ({reason}), but messaging is off");
            self.announce("Needs a nudge", &what);
            self.count_nudge(now);
            return (decision, reason);
        }
        let text = Some(nudge::text(self.policy, decision, &reason));
        let queued = &mut self.state.memory(&self.owner.session.session_id, now).outbox.queued;
        if !queued.iter().any(|queued| queued.cause == cause) {
            queued.push(outbox::queued(self.owner, cause.clone(), MessageKind::Policy, now));
        }
        for nudge in queued.iter_mut().filter(|queued| queued.cause == cause) {
            if nudge.consent != Consent::Given {
                nudge.text.clone_from(&text);
            }
        }
        self.memory.proposed = Some(decision);
        (decision, reason)
    }

    fn announce(&mut self, headline: &str, what: &str) {
        let effect = Effect::record(self.owner, EventKind::Policy, what, self.context.now);
        self.effects.push(effect.announced(self.owner, headline));
    }

    /// Records a nudge that was sent or rejected. Nothing else starts a new `wake-every` interval.
    fn note_delivery(&mut self, cause: &Cause) {
        let now = self.context.now;
        let outbox = &mut self.state.memory(&self.owner.session.session_id, now).outbox;
        if outbox.handled.remove(cause) {
            self.memory.nudged_at = Some(now);
        }
        // If the clock has stepped back, `wake-every` is counted from now and not from the future.
        self.memory.nudged_at = self.memory.nudged_at.map(|at| at.min(now));
        let Some(sent) = outbox.sends().rfind(|sent| sent.cause == *cause).cloned() else { return };
        if sent.message_id == self.memory.counted {
            return;
        }
        self.memory.counted = sent.message_id;
        let level = self.memory.proposed.unwrap_or(Nudge::Wake);
        let what = format!("policy {} sent a {level}", self.policy.name);
        let mut effect = Effect::record(self.owner, EventKind::Policy, &what, now);
        effect.event.message_id.clone_from(&self.memory.counted);
        self.effects.push(effect);
        self.count_nudge(sent.at);
    }

    /// Takes the last nudge off the count if a usage limit or an outage kept it from the model.
    fn refund_refused_nudge(&mut self) {
        let memory = &mut *self.memory;
        let was_refused = recovery::failed_at(self.owner) >= memory.nudged_at
            && self.owner.facts.turns.answered_at < memory.nudged_at;
        if was_refused && memory.refunded != memory.counted {
            memory.refunded.clone_from(&memory.counted);
            memory.nudges = memory.nudges.saturating_sub(1);
        }
    }

    fn count_nudge(&mut self, at: Timestamp) {
        // Work or parking between the send and this scan is new, so it stays out of the baseline.
        let present = self.present();
        let (earlier, parked_at) = match &self.memory.baseline {
            Some(known) => (known.worked_at, known.parked_at),
            None => (None, present.parked_at),
        };
        let worked_at = if present.worked_at > Some(at) { earlier } else { present.worked_at };
        self.memory.nudged_at = Some(at);
        self.memory.nudges += 1;
        self.memory.baseline = Some(Baseline { worked_at, parked_at, ..present });
    }

    fn present(&self) -> Baseline {
        let turns = &self.owner.facts.turns;
        Baseline {
            session_id: self.owner.session.session_id.clone(),
            worked_at: turns.worked_at,
            human_at: turns.human_at,
            compacted_at: turns.compacted_at,
            began_at: turns.began_at,
            parked_at: turns.parked.as_ref().map(|(at, _)| *at),
            workstream: self.inputs.workstream,
            waiting: self.inputs.waiting.iter().take(REMEMBERED).cloned().collect(),
        }
    }

    /// Compares the owner with the baseline, updates the policy's state and returns the new
    /// baseline. Only new work, a finished artifact or a person's prompt is progress. A mere reply
    /// is not.
    fn note_changes(&mut self) -> Baseline {
        let present = self.present();
        let known = self.memory.baseline.take();
        let new_owner = known.as_ref().is_some_and(|known| known.session_id != present.session_id);
        let halted = matches!(self.memory.state, PolicyState::Parked | PolicyState::Stopped);
        let mut baseline = match known {
            Some(known) if !new_owner => known,
            // A resume or an agent can change the owner, so that alone must not restart the policy.
            Some(Baseline { began_at, workstream, waiting, .. }) if halted => {
                Baseline { human_at: None, began_at, workstream, waiting, ..present.clone() }
            }
            _ => present.clone(),
        };
        // A reopened or copied session brings old prompts along, whose authors are forgotten.
        let is_old_prompt = halted && present.human_at <= baseline.began_at;
        // Until a send has ended, it is not known whether a person began the turn with it.
        if self.state.outbox(&present.session_id).is_none_or(|outbox| outbox.sending.is_none()) {
            baseline.began_at = baseline.began_at.max(present.began_at);
        }
        // A pool may be empty for only a moment, so an empty one does not prove progress.
        let consumed = !present.waiting.is_empty()
            && baseline.waiting.iter().any(|name| !self.inputs.waiting.contains(name));
        let arrived = present.waiting.iter().any(|name| !baseline.waiting.contains(name));
        let person =
            !is_old_prompt && self.owner.facts.turns.has_person_spoken_since(baseline.human_at);
        let progress = person || new_owner || consumed || present.worked_at != baseline.worked_at;
        let fresh_start = person || arrived || present.workstream != baseline.workstream;
        if progress || (halted && fresh_start) {
            self.memory.nudges = 0;
            baseline.worked_at = present.worked_at;
            baseline.human_at = present.human_at;
            baseline.waiting.clone_from(&present.waiting);
        }
        if halted && fresh_start {
            self.memory.state = PolicyState::Active;
        }
        if parked_at(self.policy, self.owner).is_some()
            && present.parked_at != baseline.parked_at
            && self.memory.state == PolicyState::Active
        {
            self.memory.state = PolicyState::Parked;
            baseline = present;
            let what =
                format!("it has parked policy {}: the work is done or blocked", self.policy.name);
            self.announce("Policy parked", &what);
        }
        self.memory.baseline = Some(baseline.clone());
        baseline
    }
}

#[cfg(test)]
mod tests;
