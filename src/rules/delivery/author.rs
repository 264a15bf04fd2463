//! Tells a person's prompts from those that an agent sent through us, which look alike in a
//! transcript. A prompt that could be either counts as the agent's, so that a limit stops it.

use std::ops::Range;

use super::Outgoing;
use super::receipt::{KEPT, LONGEST_WAIT, RECEIPT_WAIT};
use crate::model::MARKER;
use crate::model::observed::{Arrival, Observed, Turns};
use crate::model::payload::Payload;
use crate::model::session::Lifecycle;
use crate::model::state::{AgentCommand, AgentMessage, CarriedOver, Outbox, Receipt, Sent};
use crate::model::time::Timestamp;

/// Records whether the latest prompt is an agent's, and corrects the session's turns if it is.
pub fn review(observed: &mut Observed, outbox: &mut Outbox, now: Timestamp) {
    let turns = &observed.facts.turns;
    if let Some(arrived_at) = turns.human_arrival
        && outbox.agent_messages.iter().all(|known| known.arrived_at != arrived_at)
    {
        let message = claim_by_time(arrived_at, turns, outbox)
            .or_else(|| claim_as_twin(arrived_at, turns, outbox))
            .or_else(|| claim_by_guess(arrived_at, turns, outbox));
        outbox.agent_messages.extend(message);
        // A command from well before this prompt has run by now, unless it is still queued.
        let commands = &mut outbox.agent_commands;
        commands.retain(|it| arrived_at < it.typed_at + RECEIPT_WAIT || is_queued(it, turns));
    }
    // A session that stays idle has an empty queue. One that compacts, or waits for a usage limit
    // to reset, may not have.
    if observed.session.lifecycle == Lifecycle::Idle {
        let idle_since = observed.session.lifecycle_since.unwrap_or_default();
        let is_recent = |at| now.since(idle_since.max(at)) < RECEIPT_WAIT;
        outbox.carried_over.take_if(|carried| !is_recent(carried.at));
        // Some agents show their next session only once it has been prompted.
        outbox.agent_commands.retain(|command| command.is_switch || is_recent(command.typed_at));
    }
    keep_latest(&mut outbox.agent_messages, |message| unread(message, turns).is_some());
    keep_latest(&mut outbox.agent_commands, |command| is_queued(command, turns));
    count_persons_turn(&mut observed.facts.turns, outbox);
    note_persons_turn(&observed.facts.turns, outbox);
}

/// A person's prompt can be read ahead of what agents have queued. It must still be the person's
/// latest once that has run.
fn note_persons_turn(turns: &Turns, outbox: &mut Outbox) {
    for command in outbox.agent_commands.iter_mut().filter(|it| is_queued(it, turns)) {
        command.human_at = command.human_at.max(turns.human_at);
    }
    for message in outbox.agent_messages.iter_mut().filter(|it| unread(it, turns).is_some()) {
        message.human_at = message.human_at.max(turns.human_at);
    }
    if let Some(carried) = &mut outbox.carried_over {
        carried.human_at = carried.human_at.max(turns.human_at);
    }
}

/// Drops the oldest records but for those that `is_needed`. It leaves room for a full queue's worth
/// of newer ones, since the transcript may not show yet that they are queued.
fn keep_latest<T>(records: &mut Vec<T>, is_needed: impl Fn(&T) -> bool) {
    let oldest = ..records.len().saturating_sub(2 * KEPT);
    records.extract_if(oldest, |record| !is_needed(record)).for_each(drop);
}

/// Refuses an agent's unmarked prompt while the queue holds as many as we can keep track of.
pub fn check_room(observed: &Observed, outbox: &Outbox, outgoing: &Outgoing) -> Result<(), String> {
    let turns = &observed.facts.turns;
    let commands = outbox.agent_commands.iter().filter(|command| is_queued(command, turns));
    let prompts = outbox.agent_messages.iter().filter_map(|message| unread(message, turns));
    // Codex and Pi do not show their queues.
    let awaited = outbox.sends().filter(|sent| is_unseen(sent) && sent.receipt == Receipt::Awaited);
    let is_full = observed.session.lifecycle != Lifecycle::Idle
        && commands.count() + prompts.count() + awaited.count() >= KEPT;
    if is_full && outgoing.by_agent && matches!(outgoing.payload, Payload::Verbatim(_)) {
        return Err(format!(
            "it has not read {KEPT} prompts from agents yet; `wait` for its turn to end"
        ));
    }
    Ok(())
}

/// Records a slash command that we are about to type. It has no receipt, and may expand into any prompt.
pub fn note_command(observed: &Observed, outbox: &mut Outbox, outgoing: &Outgoing, now: Timestamp) {
    let (commands, turns) = (&mut outbox.agent_commands, &observed.facts.turns);
    if !outgoing.by_agent {
        // The next prompt is the person's, unless an agent's command is ahead of it in the queue.
        if observed.session.lifecycle == Lifecycle::Idle {
            commands.clear();
            outbox.carried_over = None;
        } else {
            commands.retain(|command| is_queued(command, turns));
        }
        return;
    }
    // An earlier command's prompt may have appeared since the last scan, and is not a person's.
    let human_at = commands.first().map_or(turns.human_at, |first| first.human_at);
    let name = outgoing.payload.text().and_then(|text| text.split_whitespace().next());
    let is_switch =
        name.is_some_and(|name| observed.facts.abilities.switch_commands.contains(&name));
    commands.push(AgentCommand { typed_at: now, is_switch, human_at });
}

/// Gives the prompt to an agent's slash command that was typed just before the prompt arrived.
fn claim_by_time(
    arrived_at: Timestamp,
    turns: &Turns,
    outbox: &mut Outbox,
) -> Option<AgentMessage> {
    // A command that a killed process left in the queue lends its time to the next one like it.
    let is_command = prompt(arrived_at, turns).is_some_and(Arrival::is_command);
    let is_its = |it: &AgentCommand| {
        let is_in_time = typing(it).contains(&Some(arrived_at))
            || (is_command && typing(it).contains(&turns.human_at));
        is_in_time && !it.is_switch && !is_queued(it, turns)
    };
    let nth = outbox.agent_commands.iter().position(is_its)?;
    Some(AgentMessage { arrived_at, human_at: outbox.agent_commands.remove(nth).human_at })
}

/// Gives the prompt to an agent that has the same words in the queue. The entry that the prompt
/// was matched with may be one that a killed process left there.
fn claim_as_twin(arrived_at: Timestamp, turns: &Turns, outbox: &Outbox) -> Option<AgentMessage> {
    let line = &prompt(arrived_at, turns).filter(|prompt| prompt.was_queued)?.line;
    let commands = outbox.agent_commands.iter().map(|it| (queue_entry(it, turns), it.human_at));
    let messages = outbox.agent_messages.iter().map(|it| (unread(it, turns), it.human_at));
    let is_twin = |entry: &Arrival| entry.line == *line && entry.at <= turns.human_at;
    let (_, human_at) = commands.chain(messages).find(|(entry, _)| entry.is_some_and(is_twin))?;
    Some(AgentMessage { arrived_at, human_at })
}

/// Gives a prompt that came from no entry of the session's queue to any input of an agent's that
/// may have led to it.
fn claim_by_guess(arrived_at: Timestamp, turns: &Turns, outbox: &Outbox) -> Option<AgentMessage> {
    let prompt = prompt(arrived_at, turns).filter(|prompt| !prompt.was_queued)?;
    for command in outbox.agent_commands.iter().filter(|it| !it.is_switch) {
        // An alias is queued as it was typed, and runs under its other name.
        let may_be_alias = prompt.is_command();
        // An agent may compact first, and write what a command expands to only afterwards.
        let may_be_late = !is_queued(command, turns)
            && turns.earlier_prompt_at < Some(command.typed_at)
            && arrived_at < command.typed_at + LONGEST_WAIT;
        if command.typed_at <= arrived_at && (may_be_alias || may_be_late) {
            return Some(AgentMessage { arrived_at, human_at: command.human_at });
        }
    }
    let carried = outbox.carried_over.as_ref()?;
    // Only Claude Code writes a command as it was typed, and not as what it expands to.
    let may_be_command = prompt.is_command() || turns.earlier_prompt_at.is_none();
    (carried.prompts.contains(&prompt.line) || (carried.has_command && may_be_command))
        .then_some(AgentMessage { arrived_at, human_at: carried.human_at })
}

/// Returns the message's entry in the session's queue, if it still waits there.
fn unread<'a>(message: &AgentMessage, turns: &'a Turns) -> Option<&'a Arrival> {
    prompt(message.arrived_at, turns).filter(|arrival| arrival.queued)
}

fn prompt(arrived_at: Timestamp, turns: &Turns) -> Option<&Arrival> {
    turns.arrivals.iter().rfind(|arrival| arrival.at == Some(arrived_at))
}

/// The time in which the agent takes in a command that we have begun to type.
fn typing(command: &AgentCommand) -> Range<Option<Timestamp>> {
    Some(command.typed_at)..Some(command.typed_at + RECEIPT_WAIT)
}

/// Whether the command still waits in the session's queue, and so has given no prompt yet.
fn is_queued(command: &AgentCommand, turns: &Turns) -> bool {
    queue_entry(command, turns).is_some()
}

fn queue_entry<'a>(command: &AgentCommand, turns: &'a Turns) -> Option<&'a Arrival> {
    let is_its = |arrival: &&Arrival| arrival.is_command() && typing(command).contains(&arrival.at);
    turns.arrivals.iter().find(is_its).filter(|arrival| arrival.queued)
}

/// What agents had to do with a process's switch to another session.
#[derive(Default)]
pub struct Switch {
    pub by_agent: bool,
    /// Claude Code runs what is queued behind a `/clear` in the next session.
    pub carried_over: Option<CarriedOver>,
}

/// Takes the agents' unfinished input from the `outbox` of a session that its process has left.
/// `turns` are that session's, if it is still listed.
pub fn switch(outbox: &mut Outbox, turns: Option<&Turns>, now: Timestamp) -> Switch {
    let mut carried =
        CarriedOver { at: now, human_at: None, ..outbox.carried_over.take().unwrap_or_default() };
    // Any recent command may have made the switch, since an extension can add its own.
    let by_agent = carried.switches > 0 || !outbox.agent_commands.is_empty();
    for command in std::mem::take(&mut outbox.agent_commands) {
        carried.switches += usize::from(command.is_switch);
        carried.has_command |= !command.is_switch;
    }
    carried.switches = carried.switches.saturating_sub(1);
    for sent in outbox.sends().chain(&outbox.sending) {
        let may_wait = sent.receipt == Receipt::Awaited || turns.is_none();
        if sent.by_agent && is_verbatim(sent) && may_wait {
            carried.prompts.extend(sent.text.clone());
        }
    }
    for message in &outbox.agent_messages {
        let waiting = turns.and_then(|turns| unread(message, turns));
        carried.prompts.extend(waiting.map(|arrival| arrival.line.clone()));
    }
    keep_latest(&mut carried.prompts, |_| false);
    let is_empty = carried.switches == 0 && !carried.has_command && carried.prompts.is_empty();
    Switch { by_agent, carried_over: (!is_empty).then_some(carried) }
}

/// Whether this is an agent's unmarked prompt that has not shown up in the transcript.
pub fn is_unseen(sent: &Sent) -> bool {
    sent.by_agent && is_verbatim(sent) && sent.arrived_at.is_none()
}

pub fn is_verbatim(sent: &Sent) -> bool {
    sent.text.as_ref().is_some_and(|text| !text.starts_with(MARKER))
}

/// Corrects `turns` from the outbox, because the transcript cannot tell a person's message from a
/// rule's or an agent's. A second call changes nothing.
pub fn count_persons_turn(turns: &mut Turns, outbox: &Outbox) {
    // An earlier call may have put a person's message in place of the agent's prompt.
    if turns.human_at != outbox.person_at {
        disown_agents_prompt(turns, outbox);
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

fn disown_agents_prompt(turns: &mut Turns, outbox: &Outbox) {
    let is_agents = |at| outbox.agent_messages.iter().any(|message| message.arrived_at == at);
    // A person's prompt and an agent's can both leave the queue between two scans.
    let overtaken = turns.earlier_human.filter(|(arrived_at, _)| {
        let is_plain = |prompt: &Arrival| prompt.was_queued && !prompt.is_command();
        prompt(*arrived_at, turns).is_some_and(is_plain) && !is_agents(*arrived_at)
    });
    // A later message may still wait in the agent's queue, so the turn can be an earlier one's.
    // After a Pi extension's prompt, only `human_at` still names the prompt before it.
    let times = [turns.human_arrival, turns.human_at];
    let mut messages = outbox.agent_messages.iter();
    if let Some(message) = messages.find(|message| times.contains(&Some(message.arrived_at))) {
        turns.disown_prompt(message.human_at.max(overtaken.map(|(_, read_at)| read_at)));
    }
    // An agent's prompt can show up before the job that sends it has reported back.
    if let Some(sending) = outbox.sending.as_ref().filter(|sent| sent.by_agent && is_verbatim(sent))
    {
        turns.disown_prompt(sending.human_at);
    }
}
