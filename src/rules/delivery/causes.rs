//! Decides whether a rule wants a message sent, and what blocks that message.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::ids::SubagentId;
use crate::model::node::Node;
use crate::model::observed::Observed;
use crate::model::session::{Level, Lifecycle};
use crate::model::settings::{CacheAction, CriticalAction, ErrorAction, LimitAction, Settings};
use crate::model::state::{Blocker, Cause, Outbox, Receipt, Sent};
use crate::model::status::MessageKind;
use crate::model::time::Timestamp;
use crate::rules::{RuleContext, budget, overrun, recovery};

/// How long a blocked interrupt is tried before a stop message is sent too. The message waits for
/// the running tool, so a passing obstacle, such as a screen being redrawn, must not decide this.
const INTERRUPT_WAIT: Duration = Duration::from_secs(5);

/// A file's modification time can lag behind the clock by this much.
const FILE_TIME_SLACK: Duration = Duration::from_secs(2);

/// Lists the causes for which a message may need to be queued or dropped, the most urgent first.
pub fn to_review(observed: &Observed, outbox: &Outbox) -> Vec<Cause> {
    let mut subagents: BTreeSet<_> =
        interruptible(Node::of(&observed.session)).into_iter().collect();
    subagents.extend(outbox.queued.iter().filter_map(|queued| queued.cause.subagent()));
    let subagents = subagents.into_iter().cloned().map(Cause::SubagentLimit);
    let rest = [
        Cause::Opening,
        Cause::Critical,
        Cause::Cache,
        Cause::Reminder,
        Cause::Resume,
        Cause::Retry,
    ];
    [Cause::Limit, Cause::LimitFallback].into_iter().chain(subagents).chain(rest).collect()
}

/// Finds the topmost subagents that can be interrupted now. Their children may stop with them.
fn interruptible(parent: Node<'_>) -> Vec<&SubagentId> {
    let topmost = parent.children().flat_map(|child| match child.subagent {
        Some(subagent) if subagent.controls.interrupt.available => vec![&subagent.id],
        _ => interruptible(child),
    });
    topmost.collect()
}

/// Returns the kind of message that a rule wants sent, or why it wants none.
pub fn wanted(
    cause: &Cause,
    observed: &Observed,
    outbox: &Outbox,
    context: RuleContext<'_>,
) -> Result<MessageKind, &'static str> {
    let kind = match cause {
        Cause::Reminder => outbox
            .request
            .as_ref()
            .and_then(|request| configured_kind(&request.cause, context.settings))
            .filter(|kind| kind.asks_for_handoff())
            .map(|_| MessageKind::Reminder),
        cause => configured_kind(cause, context.settings),
    };
    let kind = kind.ok_or("its action was turned off")?;
    holds(cause, observed, outbox, context).map(|()| kind)
}

/// Whether a retry is queued for the session's failed turn, or is about to be.
pub fn is_retry_owed(observed: &Observed, outbox: &Outbox, context: RuleContext<'_>) -> bool {
    !outbox.handled.contains(&Cause::Retry)
        && wanted(&Cause::Retry, observed, outbox, context).is_ok()
}

fn configured_kind(cause: &Cause, settings: &Settings) -> Option<MessageKind> {
    let on_critical = |action| settings.on_critical.contains(&action);
    let on_limit = |action| settings.on_limit.contains(&action);
    Some(match cause {
        _ if !settings.message_agents => return None,
        Cause::Critical
            if on_critical(CriticalAction::Handoff) || on_critical(CriticalAction::Resume) =>
        {
            MessageKind::Handoff
        }
        Cause::Critical if on_critical(CriticalAction::Stop) => MessageKind::Stop,
        Cause::Resume if on_critical(CriticalAction::Resume) => MessageKind::Resume,
        Cause::Opening => MessageKind::Message,
        Cause::Retry if settings.on_error.contains(&ErrorAction::Retry) => MessageKind::Retry,
        Cause::Cache if settings.on_cache_expiry.contains(&CacheAction::Handoff) => {
            MessageKind::CacheHandoff
        }
        Cause::Limit | Cause::SubagentLimit(_) if on_limit(LimitAction::Interrupt) => {
            MessageKind::Interrupt
        }
        Cause::Limit if on_limit(LimitAction::Stop) => MessageKind::Stop,
        Cause::LimitFallback if has_fallback(settings) => MessageKind::Stop,
        _ => return None,
    })
}

/// Whether a limit interrupts a turn where it can, and otherwise asks the agent to stop.
fn has_fallback(settings: &Settings) -> bool {
    [LimitAction::Interrupt, LimitAction::Stop]
        .iter()
        .all(|action| settings.on_limit.contains(action))
}

/// Checks that the reason for a message still applies. The error says why it does not.
pub fn holds(
    cause: &Cause,
    observed: &Observed,
    outbox: &Outbox,
    context: RuleContext<'_>,
) -> Result<(), &'static str> {
    let Observed { session, facts } = observed;

    reject_if(session.is_ended(), "the session has ended")?;
    reject_if(
        session.successor_id.is_some() && *cause != Cause::Person && !cause.is_limit(),
        "the session has been resumed",
    )?;
    match cause {
        Cause::Critical => {
            reject_if(session.level != Level::Critical, "the context is no longer critical")
        }
        Cause::Cache => {
            let is_queued = outbox.queued.iter().any(|queued| queued.kind == MessageKind::Handoff);
            reject_if(is_queued, "a handoff is already queued")?;
            let time_left = observed.cache_at_risk(context.settings, context.now);
            reject_if(time_left.is_none(), "the cache is no longer about to expire")
        }
        Cause::Reminder => needs_reminder(observed, outbox, context),
        Cause::Limit | Cause::SubagentLimit(_) | Cause::LimitFallback => {
            at_limit(cause, observed, outbox, context)
        }
        Cause::Resume => handed_off(observed, outbox),
        Cause::Opening => {
            reject_if(facts.opening.is_none(), "no automatic resume has started it")?;
            reject_if(has_had_instructions(observed, outbox), "it has had a prompt since")
        }
        Cause::Retry => {
            recovery::needs_retry(observed, outbox, context)?;
            reject_if(is_guarded(observed, outbox, cause), "it was asked to stop")
        }
        Cause::Person | Cause::Policy(_) => Ok(()),
    }
}

/// Whether a successor has had a prompt that takes the place of its opening. Another agent's message
/// does not, and nor does a stop at a limit.
pub fn has_had_instructions(observed: &Observed, outbox: &Outbox) -> bool {
    let turns = &observed.facts.turns;
    if turns.human_at.is_some() {
        return true;
    }
    // If the state file was lost, a prompt that we cannot account for may have been the opening.
    let has_record =
        outbox.sent.is_some() || outbox.sending.is_some() || !outbox.agent_messages.is_empty();
    let is_aside = |sent: &Sent| sent.is_agents_own() || sent.cause.is_limit();
    turns.marked_at.is_some() && !(has_record && outbox.sends().all(is_aside))
}

/// Checks that a requested handoff is overdue, and that a reminder could still help.
fn needs_reminder(
    Observed { session, facts }: &Observed,
    outbox: &Outbox,
    RuleContext { settings, now, .. }: RuleContext<'_>,
) -> Result<(), &'static str> {
    let request = outbox.request.as_ref().ok_or("no handoff is awaited")?;
    let written_at = session.handoff.as_ref().map(|handoff| handoff.written_at);
    let is_written = written_at.is_some() && written_at != request.handoff_then;
    reject_if(is_written, "the handoff was written")?;
    let is_queued = outbox.has_queued(&Cause::Reminder);
    reject_if(facts.handoff_unsure && !is_queued, "its folder has not answered")?;
    reject_if(facts.turns.human_at != request.human_at, "you have prompted it since")?;
    reject_if(facts.turns.compacted_at > Some(request.last_at), "the context was compacted")?;
    // After the cache has expired, a reminder would incur the cost that the request was to avoid.
    let is_cold = session.cache_expires_at < Some(now);
    reject_if(request.cause == Cause::Cache && is_cold, "the cache has expired")?;
    reject_if(request.reminders >= settings.handoff_reminders.0, "no reminder is left")?;
    let last_request = outbox.sends().rfind(|sent| sent.kind.asks_for_handoff());
    let has_arrived = last_request.is_some_and(|sent| sent.receipt == Receipt::Seen);
    reject_if(!has_arrived, "the request was never seen to arrive")?;
    reject_if(now.since(request.last_at) < settings.remind_after.0, "it is too soon")?;
    reject_if(session.lifecycle != Lifecycle::Idle, "the session is no longer idle")
}

/// Whether a limit is reached, and the session or the cause's subagent is the one to stop next.
fn at_limit(
    cause: &Cause,
    observed: &Observed,
    outbox: &Outbox,
    context: RuleContext<'_>,
) -> Result<(), &'static str> {
    let reached = budget::is_reached(observed, context).unwrap_or_else(|| outbox.has_queued(cause));
    reject_if(!reached, "the limit is no longer reached")?;
    if let Some(overrun) = &outbox.overrun {
        reject_if(overrun::is_persons_turn(observed, outbox, overrun), "you began this turn")?;
        let is_unknown =
            observed.is_working() && overrun::is_author_unknown(observed, overrun, context.now);
        reject_if(is_unknown, "it is not known yet who began this turn")?;
    }
    let Observed { session, facts } = observed;
    // A subagent's dialog puts its session in `NeedsInput` while the other subagents keep working.
    let turn_is_over = observed.is_at_rest()
        || (session.lifecycle == Lifecycle::NeedsInput && facts.only_subagents_run());
    let subagents = interruptible(Node::of(session));
    if let Some(subagent) = cause.subagent() {
        // A parent that is still working would only start the subagent again.
        reject_if(!turn_is_over, "its session's turn is running")?;
        return reject_if(
            !subagents.contains(&subagent),
            "the subagent can no longer be interrupted",
        );
    }
    let left_to_subagents = turn_is_over
        && !subagents.is_empty()
        && context.settings.on_limit.contains(&LimitAction::Interrupt);
    // Waking an agent to tell it to stop would only cost more.
    reject_if(
        !observed.is_working() || facts.only_hooks_run || left_to_subagents,
        "its turn has ended",
    )?;
    // An interrupt now would keep the agent from stopping its subagents. But a request that it has
    // not read yet may wait behind a tool for hours, so the interrupt is still owed.
    reject_if(overrun::has_read_stop(observed, outbox), "it has read the request to stop")?;
    if *cause == Cause::LimitFallback {
        return needs_fallback(observed, outbox, context.now);
    }
    if has_fallback(context.settings) {
        let is_asking = outbox.sending.as_ref().is_some_and(|it| it.cause == Cause::LimitFallback);
        reject_if(is_asking && !outbox.has_queued(cause), "it is being asked to stop")?;
        reject_if(!session.controls.interrupt.available, "it cannot be interrupted now")?;
    }
    Ok(())
}

/// Checks that an interrupt cannot stop the session, so that it must be asked to stop.
fn needs_fallback(
    Observed { session, facts }: &Observed,
    outbox: &Outbox,
    now: Timestamp,
) -> Result<(), &'static str> {
    // An early Escape leaves no mark in Claude Code's transcript, so the turn can still look open
    // while only its subagents work.
    if let Some(overrun) = outbox.overrun.as_ref().filter(|it| it.has_interrupt_failed) {
        // A request would wake an agent that the latest interrupt is just stopping.
        let is_recent = overrun.stop_sent_at.is_some_and(|at| now.since(at) < INTERRUPT_WAIT);
        return reject_if(is_recent, "it has just been interrupted");
    }
    if outbox.handled.contains(&Cause::Limit) {
        reject_if(
            !facts.only_subagents_run(),
            "its subagents have stopped, or its own turn has begun again",
        )?;
        return reject_if(
            !facts.abilities.stops_subagents,
            "it cannot be asked to stop its subagents",
        );
    }
    // A draft in the input box blocks the interrupt key, but not a message by the agent's channel.
    let is_interrupt_held = outbox.queued.iter().any(|queued| {
        queued.cause == Cause::Limit
            && matches!(queued.waiting_for, Blocker::Gate(_) | Blocker::Keyboard)
            && now.since(queued.since) >= INTERRUPT_WAIT
    });
    reject_if(session.controls.interrupt.available && !is_interrupt_held, "it can be interrupted")
}

/// Checks that a session with a critical context has written the requested handoff, and that no
/// person has prompted it since the request.
fn handed_off(Observed { session, facts }: &Observed, outbox: &Outbox) -> Result<(), &'static str> {
    let request = outbox.request.as_ref().ok_or("no handoff is awaited")?;
    reject_if(
        request.cause != Cause::Critical && session.level != Level::Critical,
        "the context is not critical",
    )?;
    reject_if(facts.turns.human_at != request.human_at, "you have prompted it since")?;
    let written_at = session.handoff.as_ref().map(|handoff| handoff.written_at);
    reject_if(
        written_at <= request.handoff_then || written_at < Some(request.last_at - FILE_TIME_SLACK),
        "it has no handoff newer than the request",
    )
}

fn reject_if(broken: bool, why: &'static str) -> Result<(), &'static str> {
    if broken { Err(why) } else { Ok(()) }
}

/// Returns what forbids an automatic resume, even if the handoff is ready.
pub fn resume_blocker(observed: &Observed, context: RuleContext<'_>) -> Option<Blocker> {
    let (facts, settings) = (&observed.facts, context.settings);
    if let Some(limit) = budget::blocker(observed, context) {
        Some(limit)
    } else if facts.chain.automatic >= settings.max_resumes.0 {
        Some(Blocker::MaxResumes)
    } else if facts.place.is_none() {
        Some(Blocker::NoPane)
    } else if observed.session.has_guessed_window() {
        Some(Blocker::GuessedWindow)
    } else if !settings.session.is_empty() {
        Some(Blocker::Filtered)
    } else {
        None
    }
}

/// Returns what blocks an automatic message, even if the user confirms it.
pub fn blocker(observed: &Observed, outbox: &Outbox, cause: &Cause) -> Option<Blocker> {
    // A stop at a limit is exempt, because it can only make the agent do less.
    if *cause != Cause::Person && !cause.is_limit() && observed.facts.turns.human_at.is_none() {
        if observed.facts.has_gained_tools() {
            return Some(Blocker::MoreTools);
        }
        if *cause != Cause::Opening && outbox.has_queued(&Cause::Opening) {
            return Some(Blocker::EarlierMessage);
        }
    }
    if observed.session.has_guessed_window() && matches!(cause, Cause::Critical | Cause::Cache) {
        return Some(Blocker::GuessedWindow);
    }
    is_guarded(observed, outbox, cause).then_some(Blocker::WakeLoopGuard)
}

/// Whether the wake-loop guard blocks a message with this cause. After one of our messages, the
/// guard blocks the next until a person has typed a prompt or used `send`. It reads the transcript
/// as well as the outbox, in case the state file is lost.
pub fn is_guarded(observed: &Observed, outbox: &Outbox, cause: &Cause) -> bool {
    let turns = &observed.facts.turns;
    // A message that never arrived woke nobody, so it must not block a critical handoff.
    let arms = |sent: &&Sent| {
        !(sent.is_persons_own() || *cause == Cause::Critical && sent.receipt == Receipt::Missing)
    };
    let unanswered = outbox
        .sends()
        .rfind(arms)
        .filter(|sent| !turns.has_person_spoken_since(sent.human_at) || turns.marked_last);
    // Stops at a limit are skipped, because they no longer apply once the limit is raised. So are
    // retries, which only repeat the instruction before them.
    let last_instruction = unanswered.and_then(|last| {
        let since_persons_turn = |sent: &&Sent| arms(sent) && sent.human_at == last.human_at;
        let counts = |sent: &&Sent| {
            !sent.cause.is_limit() && !sent.is_agents_own() && sent.cause != Cause::Retry
        };
        outbox.sends().filter(since_persons_turn).rfind(counts)
    });
    let was_stopped_by_hand = last_instruction
        .is_some_and(|sent| sent.kind == MessageKind::Stop && sent.cause == Cause::Person);
    match cause {
        Cause::Person
        | Cause::Reminder
        | Cause::Limit
        | Cause::SubagentLimit(_)
        | Cause::LimitFallback
        | Cause::Resume
        | Cause::Opening => false,
        // A policy has its own rate limit, but must not wake an agent that was told to wait.
        Cause::Policy(_) => last_instruction.is_some_and(|sent| sent.kind.asks_to_wait()),
        // A refused request for a handoff is worth repeating, but a refused stop has done its job.
        Cause::Retry => last_instruction.is_some_and(|sent| sent.kind == MessageKind::Stop),
        // The handoff would lead to a resume, which sets the work going again.
        Cause::Critical if was_stopped_by_hand => true,
        // A handoff request may follow a nudge, a retry, a stop at a limit or an agent's message. Otherwise
        // a run that a policy keeps going would never get its handoff. This cannot loop: the
        // request is sent once each time the context turns critical, and the policy then waits.
        Cause::Critical
            if unanswered.is_some_and(|sent| {
                let kept_it_going = matches!(sent.kind, MessageKind::Policy | MessageKind::Retry);
                kept_it_going || sent.cause.is_limit() || sent.is_agents_own()
            }) =>
        {
            false
        }
        // A successor's first prompt counts as a prompt from the person who started the run.
        _ if unanswered.is_some_and(|sent| sent.cause == Cause::Opening) => false,
        Cause::Critical | Cause::Cache => turns.marked_last || unanswered.is_some(),
    }
}
