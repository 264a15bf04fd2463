//! Tells a person's prompts from those that an agent sent through us, which look alike in a transcript.

use super::receipt::{KEPT, RECEIPT_WAIT};
use crate::model::MARKER;
use crate::model::observed::{Arrival, Observed, Turns};
use crate::model::state::{AgentCommand, AgentMessage, CarriedOver, Outbox, Sent};
use crate::model::time::Timestamp;

/// Records whether the latest prompt is an agent's, and corrects the session's turns if it is.
pub fn review(observed: &mut Observed, outbox: &mut Outbox, now: Timestamp) {
    let turns = &observed.facts.turns;
    if let Some(arrived_at) = turns.human_arrival
        && outbox.agent_messages.iter().all(|known| known.arrived_at != arrived_at)
    {
        if let Some(command) = take_command(arrived_at, turns, outbox) {
            outbox.agent_messages.push(AgentMessage { arrived_at, human_at: command.human_at });
        } else if outbox.carried_over.as_ref().is_some_and(|it| is_carried_over(turns, it)) {
            outbox.agent_messages.push(AgentMessage { arrived_at, human_at: None });
        }
    }
    // A session that stays at rest has an empty queue.
    if observed.is_at_rest() {
        let rests_since = observed.session.lifecycle_since.unwrap_or_default();
        outbox.carried_over.take_if(|it| now.since(rests_since.max(it.at)) >= RECEIPT_WAIT);
    }
    outbox.agent_messages.drain(..outbox.agent_messages.len().saturating_sub(KEPT));
    count_persons_turn(&mut observed.facts.turns, outbox);
}

/// Records a slash command that we are about to type. It has no receipt, and may expand into any prompt.
pub fn note_command(observed: &Observed, outbox: &mut Outbox, by_agent: bool, now: Timestamp) {
    let (commands, turns) = (&mut outbox.agent_commands, &observed.facts.turns);
    if !by_agent {
        // The next prompt is the person's, unless an agent's command is ahead of it in the queue.
        if observed.is_at_rest() {
            commands.clear();
            outbox.carried_over = None;
        } else {
            commands.retain(|command| is_queued(command, turns));
        }
        return;
    }
    // An earlier command's prompt may have appeared since the last scan, and is not a person's.
    let human_at = commands.first().map_or(turns.human_at, |first| first.human_at);
    commands.push(AgentCommand { typed_at: now, human_at });
    commands.drain(..commands.len().saturating_sub(KEPT));
}

/// Takes the agent's slash command that was typed just before the prompt which `arrived_at`.
fn take_command(arrived_at: Timestamp, turns: &Turns, outbox: &mut Outbox) -> Option<AgentCommand> {
    let commands = &mut outbox.agent_commands;
    commands.retain(|it| arrived_at < it.typed_at + RECEIPT_WAIT || is_queued(it, turns));
    let nth = commands.iter().position(|it| it.typed_at <= arrived_at && !is_queued(it, turns))?;
    Some(commands.remove(nth))
}

/// Whether the command still waits in the session's queue, and so has given no prompt yet.
fn is_queued(command: &AgentCommand, turns: &Turns) -> bool {
    let typing = Some(command.typed_at)..Some(command.typed_at + RECEIPT_WAIT);
    let is_its = |arrival: &&Arrival| arrival.is_command() && typing.contains(&arrival.at);
    turns.arrivals.iter().find(is_its).is_some_and(|arrival| arrival.queued)
}

/// Takes what agents have sent to a session that its process has left. Claude Code runs what is
/// queued behind a `/clear` in the next session, whose transcript does not show where it came from.
pub fn carry_over(outbox: &mut Outbox, now: Timestamp) -> Option<CarriedOver> {
    let nothing = CarriedOver { at: now, has_command: false, prompts: Vec::new() };
    let mut carried = CarriedOver { at: now, ..outbox.carried_over.take().unwrap_or(nothing) };
    carried.has_command |= !std::mem::take(&mut outbox.agent_commands).is_empty();
    for sent in outbox.sends().chain(&outbox.sending) {
        if sent.by_agent && is_verbatim(sent) {
            carried.prompts.extend(sent.text.clone());
        }
    }
    carried.prompts.drain(..carried.prompts.len().saturating_sub(KEPT));
    (carried.has_command || !carried.prompts.is_empty()).then_some(carried)
}

/// Whether the latest prompt may be one that an agent queued in the process's previous session.
fn is_carried_over(turns: &Turns, carried: &CarriedOver) -> bool {
    let was_queued_here = turns.human_arrival != turns.human_at;
    let Some(prompt) = turns.arrivals.iter().rfind(|it| it.at == turns.human_arrival) else {
        return false;
    };
    !was_queued_here
        && (carried.prompts.contains(&prompt.line) || (carried.has_command && prompt.is_command()))
}

pub fn is_verbatim(sent: &Sent) -> bool {
    sent.text.as_ref().is_some_and(|text| !text.starts_with(MARKER))
}

/// Corrects `turns` from the outbox, because the transcript cannot tell a person's message from a
/// rule's or an agent's.
pub fn count_persons_turn(turns: &mut Turns, outbox: &Outbox) {
    // A later message may still wait in the agent's queue, so the turn can be an earlier one's.
    // After a Pi extension's prompt, only `human_at` still names the prompt before it.
    let times = [turns.human_arrival, turns.human_at];
    let mut messages = outbox.agent_messages.iter();
    if let Some(message) = messages.find(|message| times.contains(&Some(message.arrived_at))) {
        turns.disown_prompt(message.human_at);
    }
    // An agent's prompt can show up before the job that sends it has reported back.
    if let Some(sending) = outbox.sending.as_ref().filter(|sent| sent.by_agent && is_verbatim(sent))
    {
        turns.disown_prompt(sending.human_at);
    }
    if outbox.person_at.is_some() {
        turns.human_at = turns.human_at.max(outbox.person_at);
        turns.marked_last &= turns.marked_at >= outbox.person_at;
        // Two messages can show up in one prompt.
        let last = outbox.sends().rfind(|sent| sent.arrived_at == turns.last_arrival);
        turns.marked_last &= turns.last_arrival != outbox.person_at
            || last.is_some_and(|sent| !sent.is_persons_own());
    }
}
