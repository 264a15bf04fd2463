//! What an execution and its attempts have spent, from their agents' totals.

use crate::model::execution::{Execution, Meter, Spend};
use crate::model::ids::{SessionId, Target};

/// Brings its figures up to these totals. One whose start was not known counts from here.
pub fn read(run: &mut Execution, reading: impl Fn(&Target) -> Option<Spend>) {
    let advance = |meters: &mut [Meter]| {
        for meter in &mut *meters {
            meter.to = reading(&meter.agent)
                .filter(|new| meter.to.is_none_or(|old| new.tokens >= old.tokens))
                .or(meter.to);
            meter.from = meter.from.or(meter.to);
        }
        Spend::sum(meters.iter().map(Meter::spent))
    };
    for attempt in run.activations.iter_mut().filter(|attempt| attempt.ended_at.is_none()) {
        (attempt.used_tokens, attempt.cost_usd) =
            advance(&mut attempt.meters).map(|own| (own.tokens, own.cost_usd)).unzip();
    }
    (run.used_tokens, run.cost_usd) = Spend::sum([advance(&mut run.meters), run.settled])
        .map(|own| (own.tokens, own.cost_usd))
        .unzip();
}

/// All that the successor spends counts.
pub fn inherit(run: &mut Execution, session: &SessionId) {
    let (old, heir) = (run.session_id.replace(session.clone()), Target::from(session));
    let meter =
        Meter { agent: heir.clone(), from: Some(Spend::default()), to: Some(Spend::default()) };
    run.subagent = None;
    run.meters.push(meter.clone());
    let is_old = |agent: &Target| Some(&agent.session_id) == old.as_ref();
    for attempt in run
        .activations
        .iter_mut()
        .filter(|own| own.ended_at.is_none() && own.agents.iter().any(is_old))
    {
        attempt.agents.retain(|agent| !is_old(agent));
        attempt.agents.push(heir.clone());
        attempt.meters.push(meter.clone());
    }
    for state in run.node_states.values_mut().filter(|own| own.agents.iter().any(is_old)) {
        state.agents.retain(|agent| !is_old(agent));
        state.agents.push(heir.clone());
    }
}

/// What these agents have spent stays in the total, and what they spend from now on does not count.
pub fn settle(run: &mut Execution, which: impl Fn(&Target) -> bool) {
    let done = run.meters.extract_if(.., |meter| which(&meter.agent)).map(|meter| meter.spent());
    run.settled = Spend::sum(done.chain([run.settled]));
}
