//! The totals of the agents that work on executions. A total grows only by what is spent: neither a
//! deleted message nor a change of prices alters what has been counted.

use super::review::{descendants, find_session, node};
use crate::model::execution::step::Recorded;
use crate::model::execution::{Basis, Execution, Spend};
use crate::model::ids::Target;
use crate::model::node::Node;
use crate::model::observed::Observed;
use crate::model::state::{Count, Readings};
use crate::rules::counting;

/// Brings the totals of these agents up to date.
pub fn update(readings: &mut Readings, sessions: &[Observed], agents: &[Target]) {
    for agent in agents {
        refresh(readings, sessions, agent);
    }
}

/// Updates an agent's count, and returns it. Returns `None` if the scan does not show its spend.
fn refresh<'r>(
    readings: &'r mut Readings,
    sessions: &[Observed],
    agent: &Target,
) -> Option<&'r mut Count> {
    let facts = &find_session(sessions, agent)?.facts;
    let known = readings.iter().position(|(known, _)| known == agent);
    let mut count = known.map_or_else(Count::default, |at| readings[at].1.clone());
    let earlier = count.total();
    if !counting::update(&mut count, node(sessions, agent)?, facts) {
        return None;
    }
    if count.prices.replace(facts.prices).is_some_and(|before| before != facts.prices) {
        count.exclude_price_change(earlier);
    }
    count.raise_to(earlier);
    let at = known.unwrap_or(readings.len());
    match known {
        Some(_) => readings[at].1 = count,
        None => readings.push((agent.clone(), count)),
    }
    Some(&mut readings[at].1)
}

/// Returns what an agent and its subagents have spent, or `None` if that is not known.
pub fn total(readings: &Readings, agent: &Target) -> Option<Spend> {
    readings.iter().find(|(known, _)| known == agent).map(|(_, count)| count.total())
}

/// Makes up for files that have shrunk, or prices that have changed, since a step of `run` was
/// recorded with no engine watching.
pub fn catch_up(readings: &mut Readings, sessions: &[Observed], run: &Execution) {
    for meter in &run.meters {
        let Some(stored) = meter.to else { continue };
        let was_behind = total(readings, &meter.agent).is_none_or(|it| it.tokens < stored.tokens);
        let Some(count) = refresh(readings, sessions, &meter.agent) else { continue };
        match meter.basis.filter(|_| was_behind) {
            Some(basis) if Some(basis.prices) == count.prices => {
                count.added.cost_usd = basis.added_usd;
            }
            Some(_) => count.exclude_price_change(stored),
            None => {}
        }
        if count.is_below(stored) {
            count.exclude_price_change(stored);
        }
        count.raise_to(stored);
    }
}

/// Adds to a step what these agents have spent so far.
pub fn add_to(
    step: Recorded,
    readings: &mut Readings,
    sessions: &[Observed],
    agents: &[Target],
) -> Recorded {
    update(readings, sessions, agents);
    let totals = agents.iter().filter_map(|agent| Some((agent.clone(), total(readings, agent)?)));
    let subagents = agents.iter().filter(|agent| agent.subagent.is_some());
    let nested = subagents.filter_map(|agent| node(sessions, agent)).flat_map(|above| {
        let below = descendants(above, &[]).into_iter().map(Node::target);
        below.filter(|agent| agents.contains(agent)).map(move |below| (above.target(), below))
    });
    let counts = readings.iter().filter(|(agent, _)| agents.contains(agent));
    let bases = counts.filter_map(|(agent, count)| {
        Some((agent.clone(), Basis { prices: count.prices?, added_usd: count.added.cost_usd }))
    });
    Recorded {
        readings: totals.collect(),
        bases: bases.collect(),
        nested: nested.collect(),
        ..step
    }
}
