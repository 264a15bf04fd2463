//! Which sessions count towards one `cost-limit`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::delivery::author::{self, Switch};
use super::{RuleContext, counting};
use crate::model::chain::{Chain, Link};
use crate::model::ids::SessionId;
use crate::model::node::Node;
use crate::model::observed::Observed;
use crate::model::session::Session;
use crate::model::state::{Cleared, Memory, SavedState};
use crate::model::time::Timestamp;

/// Links each session to the earlier sessions of its process. With a `cost-limit`, it also counts
/// the spend that the session's own transcripts do not show.
pub fn review(sessions: &mut [Observed], state: &mut SavedState, context: RuleContext<'_>) {
    let (has_limit, now) = (context.settings.cost_limit.is_some(), context.now);
    // This comes first, so that a session passes its vanished spend on to the next one.
    if has_limit {
        for observed in sessions.iter_mut() {
            keep_vanished(observed, state.memory(&observed.session.session_id, now));
        }
    }
    join(sessions, state, now);
    keep_budgets_spent(sessions, state, now);
    if has_limit {
        for observed in sessions.iter_mut() {
            raise_earlier_costs(observed, state);
        }
        count_successors(sessions, state, now);
    }
}

/// Forgets all of a session but what counts towards its limit, and returns whether anything does.
pub fn keep_only_spend(memory: &mut Memory) -> bool {
    let Memory { seen_at, successors_usd, count, budget_spent, cleared, .. } =
        std::mem::take(memory);
    let cleared = cleared.filter(|cleared| cleared.by_agent);
    *memory = Memory { seen_at, successors_usd, count, budget_spent, cleared, ..Memory::default() };
    budget_spent
        || memory.spent_usd() > 0.0
        || !memory.successors_usd.is_empty()
        || memory.cleared.is_some()
}

fn join(sessions: &mut [Observed], state: &mut SavedState, now: Timestamp) {
    for at in 0..sessions.len() {
        inherit(sessions, at, state);
    }
    for at in 0..sessions.len() {
        if note_process(sessions, at, state, now) {
            inherit(sessions, at, state);
        }
    }
    for Observed { session, facts } in sessions.iter() {
        state.memory(&session.session_id, now).chain.clone_from(&facts.chain);
    }
}

/// A `/clear` that may have been an agent's does not leave an execution's spent budget behind.
fn keep_budgets_spent(sessions: &mut [Observed], state: &mut SavedState, now: Timestamp) {
    for Observed { session, facts } in sessions.iter().filter(|it| it.facts.ready) {
        state.memory(&session.session_id, now).budget_spent = facts.budget_spent;
    }
    let is_spent =
        |link: &Link| state.sessions.get(&link.session_id).is_some_and(|it| it.budget_spent);
    for Observed { facts, .. } in sessions.iter_mut().filter(|it| it.facts.chain.is_provisional) {
        facts.budget_spent |= facts.chain.earlier.iter().any(is_spent);
    }
}

/// Brings in what the earlier sessions have spent since they were linked, listed or not.
fn raise_earlier_costs(Observed { facts, .. }: &mut Observed, state: &SavedState) {
    for nth in 0..facts.chain.earlier.len() {
        let link = &facts.chain.earlier[nth];
        let spent = state.sessions.get(&link.session_id).map_or(0.0, Memory::spent_usd);
        if spent > link.cost_usd {
            Arc::make_mut(&mut facts.chain).earlier[nth].cost_usd = spent;
        }
    }
}

/// Counts the rest of each session's tree of resumes towards its limit.
fn count_successors(sessions: &mut [Observed], state: &mut SavedState, now: Timestamp) {
    for observed in sessions.iter().filter(|observed| !observed.facts.chain.is_provisional) {
        let earlier = &observed.facts.chain.earlier;
        for (nth, root) in earlier.iter().enumerate() {
            // A switch of sessions can put others ahead of a tree's first session.
            let known = state.sessions.get(&root.session_id);
            if nth > 0 && known.is_none_or(|memory| memory.successors_usd.is_empty()) {
                continue;
            }
            let memory = state.memory(&root.session_id, now);
            super::note_seen(memory, now);
            let costs = earlier[nth + 1..].iter().map(|link| (&link.session_id, link.cost_usd));
            for (id, usd) in costs.chain([(&observed.session.session_id, observed.cost_usd())]) {
                let known = memory.successors_usd.entry(id.clone()).or_default();
                *known = known.max(usd);
            }
        }
    }
    for Observed { session, facts } in sessions {
        let earlier = facts.chain.earlier.iter().map(|link| &link.session_id);
        let counted: Vec<&SessionId> = earlier.chain([&session.session_id]).collect();
        let memories = counted.iter().filter_map(|id| state.sessions.get(*id));
        let mut others = BTreeMap::<&SessionId, f64>::new();
        for (id, usd) in memories.flat_map(|memory| &memory.successors_usd) {
            if !counted.contains(&id) && !session.is_ended() {
                let known = others.entry(id).or_default();
                *known = known.max(*usd);
            }
        }
        facts.successors_usd = others.values().fold(0.0, |sum, usd| sum + usd);
    }
}

/// Adds to a command's own scan of a session what an engine has counted towards its limit.
pub fn recall(observed: &mut Observed, state: &mut SavedState) {
    inherit(std::slice::from_mut(observed), 0, state);
    if let Some(memory) = state.sessions.get_mut(&observed.session.session_id) {
        keep_vanished(observed, memory);
    }
}

/// Keeps spend counted after the file that showed it is deleted or cut short.
fn keep_vanished(Observed { session, facts }: &mut Observed, memory: &mut Memory) {
    counting::update(&mut memory.count, Node::of(session), facts);
    facts.vanished_usd =
        if session.usage.is_some() { memory.count.vanished.usd } else { memory.spent_usd() };
}

/// Carries the earlier sessions' cost over a `/clear`. No transcript says who typed that command,
/// so the cost counts until a person prompts the new session, or for good if an agent typed it.
fn inherit(sessions: &mut [Observed], at: usize, state: &mut SavedState) {
    let Some(memory) = state.sessions.get_mut(&sessions[at].session.session_id) else { return };
    let Some(cleared) = &mut memory.cleared else { return };
    cleared.chain.update_costs(sessions);
    let facts = &mut sessions[at].facts;
    let mut turns = facts.turns.clone();
    author::count_persons_turn(&mut turns, &memory.outbox);
    let is_persons = !cleared.by_agent && turns.human_at > cleared.at;
    // A chain that a resume has set holds the same sessions and is permanent, so it is kept.
    if !is_persons && facts.chain.earlier.is_empty() {
        facts.chain =
            Arc::new(Chain { is_provisional: !cleared.by_agent, ..cleared.chain.clone() });
    }
}

/// Records the session's process, and returns whether that process has just left another session.
fn note_process(sessions: &[Observed], at: usize, state: &mut SavedState, now: Timestamp) -> bool {
    let Observed { session, facts } = &sessions[at];
    let Some(process) = facts.process.map(|process| process.id) else { return false };
    let memory = state.memory(&session.session_id, now);
    let was_in_background = std::mem::replace(&mut memory.is_in_background, facts.is_in_background);
    if facts.is_in_background || memory.process == Some(process) {
        return false;
    }
    let (mut cleared, mut switch) = (None, Switch::default());
    let mut memories = state.sessions.iter_mut();
    if let Some((id, left)) = memories.find(|(_, memory)| memory.process == Some(process)) {
        left.process = None;
        // To show a session that the process had open all along is no fresh start.
        if !was_in_background {
            let old = sessions.iter().find(|old| old.session.session_id == *id);
            switch = author::switch(&mut left.outbox, old.map(|old| &old.facts.turns), now);
            cleared = Some(leave(id, left, old, session, switch.by_agent));
        }
    }
    let memory = state.memory(&session.session_id, now);
    memory.process = Some(process);
    memory.continued_as = None;
    memory.outbox.carried_over = switch.carried_over;
    let Some(cleared) = cleared else { return false };
    match &mut memory.cleared {
        // What an agent's switch has brought in stays, however often a process returns here.
        Some(permanent) if permanent.by_agent => {
            if cleared.by_agent {
                permanent.chain.include(cleared.chain);
            }
        }
        other => *other = Some(cleared),
    }
    true
}

/// Records that the session `id` has given way to `next`, and returns what `next` takes over. An
/// old session can leave the list at that moment, so its row may be missing.
fn leave(
    id: &SessionId,
    memory: &mut Memory,
    old: Option<&Observed>,
    next: &Session,
    by_agent: bool,
) -> Cleared {
    if !old.is_some_and(|old| old.facts.is_in_background) {
        memory.continued_as = Some(next.session_id.clone());
    }
    let mut chain = old.map_or(&memory.chain, |old| &old.facts.chain).clone();
    let short_id = next.provider.short_id(id);
    chain.earlier.push(Link { session_id: id.clone(), short_id, cost_usd: memory.spent_usd() });
    chain.earlier.retain(|link| link.session_id != next.session_id);
    let at = match old {
        // A session that works on out of sight can be active after the new one's first prompt.
        Some(old) if old.facts.is_in_background => old.facts.turns.human_at,
        Some(old) => old.session.last_activity_at,
        None => memory.lifecycle.map(|(_, since)| since),
    };
    Cleared { chain, at, by_agent }
}
