//! What an execution and its attempts have spent, from their agents' totals.

use crate::model::execution::step::Recorded;
use crate::model::execution::{Execution, Meter, Spend};
use crate::model::ids::{SessionId, Target};

/// Updates the spend from the agents' totals. If an agent's total was not known when its meter
/// began, all of that total counts.
pub fn read(run: &mut Execution, reading: impl Fn(&Target) -> Option<Spend>) {
    let advance = |meters: &mut [Meter]| {
        for meter in &mut *meters {
            if let Some(new) = reading(&meter.agent) {
                meter.from.get_or_insert_default();
                let old = meter.to.unwrap_or_default();
                meter.to = Some(Spend {
                    tokens: new.tokens.max(old.tokens),
                    cost_usd: new.cost_usd.max(old.cost_usd),
                });
            }
        }
        Spend::sum(meters.iter().map(Meter::spent))
    };
    for attempt in run.activations.iter_mut().filter(|attempt| attempt.ended_at.is_none()) {
        let spent = advance(&mut attempt.meters);
        attempt.used_tokens = spent.map(|spent| spent.tokens);
        attempt.cost_usd = spent.map(|spent| spent.cost_usd);
    }
    let spent = Spend::sum([advance(&mut run.meters), run.settled]);
    run.used_tokens = spent.map(|spent| spent.tokens);
    run.cost_usd = spent.map(|spent| spent.cost_usd);
}

/// Gives each meter the basis of its total, if that total is the step's reading.
pub fn note_bases(run: &mut Execution, step: &Recorded) {
    for meter in run.meters.iter_mut().filter(|meter| meter.to == step.reading(&meter.agent)) {
        let own = step.bases.iter().find(|(agent, _)| *agent == meter.agent);
        meter.basis = own.map(|(_, basis)| *basis);
    }
}

/// Gives the `old` session's part in the execution to its successor, all of whose spend counts.
/// With no `old`, the owner is meant.
pub fn inherit(run: &mut Execution, old: Option<&SessionId>, session: &SessionId) {
    let (old, heir) = (old.or(run.session_id.as_ref()).cloned(), Target::from(session));
    let meter = Meter {
        agent: heir.clone(),
        from: Some(Spend::default()),
        to: Some(Spend::default()),
        basis: None,
    };
    if run.session_id == old {
        (run.session_id, run.subagent) = (Some(session.clone()), None);
    }
    // The successor may have been given an attempt already, and must not count twice.
    let add_to = |meters: &mut Vec<Meter>| {
        if meters.iter().all(|known| known.agent != heir) {
            meters.push(meter.clone());
        }
    };
    add_to(&mut run.meters);
    let is_old = |agent: &Target| Some(&agent.session_id) == old.as_ref();
    let open = run.activations.iter_mut().filter(|attempt| attempt.ended_at.is_none());
    for attempt in open.filter(|attempt| attempt.agents.iter().any(is_old)) {
        attempt.agents.retain(|agent| !is_old(agent));
        attempt.agents.push(heir.clone());
        add_to(&mut attempt.meters);
    }
    for state in run.node_states.values_mut().filter(|state| state.agents.iter().any(is_old)) {
        state.agents.retain(|agent| !is_old(agent));
        state.agents.push(heir.clone());
    }
}

/// Stops metering the agents that `which` selects. What they have spent so far stays in the total.
pub fn settle(run: &mut Execution, which: impl Fn(&Target) -> bool) {
    let done = run.meters.extract_if(.., |meter| which(&meter.agent)).map(|meter| meter.spent());
    run.settled = Spend::sum(done.chain([run.settled]));
}
