use proptest::prelude::*;

use super::{apply, trim};
use crate::model::execution::graph::{Graph, Patch};
use crate::model::execution::step::{NodeResult, Outcome, Recorded, Step};
use crate::model::execution::{Execution, Spend};
use crate::model::ids::Target;
use crate::rules::tests::at;

fn agents() -> [Target; 3] {
    [("a", None), ("a", Some("child")), ("b", None)]
        .map(|(id, child)| Target { session_id: id.into(), subagent: child.map(Into::into) })
}

fn step() -> impl Strategy<Value = Step> {
    let node = || {
        prop::sample::select(&["audit", "docs", "test", "attempt", "none"][..])
            .prop_map(String::from)
    };
    let result = prop::sample::select(&[NodeResult::Pass, NodeResult::Fail, NodeResult::Stop][..]);
    let edge = prop::sample::select(&["again", "green", "none"][..]);
    prop_oneof![
        150 => (node(), prop::sample::subsequence(agents().to_vec(), 0..=3), prop::option::of(0..9u32)).prop_map(|(node, agents, iteration)| Step::Start { node, agents, iteration }),
        100 => (node(), result).prop_map(|(node, result)| Step::FinishNode { node, activation: None, result, summary: None }),
        100 => node().prop_map(|node| Step::Stop { node: Some(node), reason: None }),
        50 => edge.prop_map(|edge| Step::Edge { edge: edge.into(), iteration: None }),
        50 => prop::option::of(node()).prop_map(|node| Step::Evidence { summary: "seen".into(), node }),
        50 => Just(Step::Verify { passed: false, summary: None }),
        1 => Just(Step::Finish { outcome: Outcome::Complete, summary: None }),
    ]
}

#[test]
fn a_successor_is_the_one_to_retry_what_its_predecessor_tried() {
    let graph = Graph::of_loop("loop", Patch::default()).into();
    let mut run = Execution::default();
    for step in [
        Step::Declare { graph, owner: Some(agents()[1].clone()), as_loop: true },
        Step::Verify { passed: false, summary: None },
        Step::Inherit { session: "b".into(), from: None },
    ] {
        apply(&mut run, &Recorded::new(at(0), true, step)).unwrap();
    }
    for node in ["attempt", "verify"] {
        assert_eq!(run.node_states[node].agents, agents()[2..]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

    /// Between two steps, `a` spends 10 tokens, 4 of them in its child, and `b` spends 1.
    #[test]
    fn any_steps_keep_the_books_and_trimming_changes_nothing(steps in prop::collection::vec(step(), 0..400), as_loop: bool) {
        let example = serde_json::from_str(include_str!("../../../schema/graph.example.json")).unwrap();
        let graph = if as_loop { Graph::of_loop("loop", Patch::default()) } else { example };
        let declare = Step::Declare { graph: graph.into(), owner: Some(agents()[0].clone()), as_loop };
        let (mut whole, mut trimmed) = (Execution::default(), Execution::default());
        for (step, nth) in [declare].into_iter().chain(steps).zip(0..) {
            let readings = agents().into_iter().zip([10, 4, 1]).map(|(agent, pace)| (agent, Spend { tokens: 1000 + pace * nth, cost_usd: 0.0 }));
            let step = Recorded { readings: readings.collect(), ..Recorded::new(at(nth as i64), true, step) };
            let (mut next, mut short) = (whole.clone(), trimmed.clone());
            let outcome = apply(&mut next, &step);
            prop_assert_eq!(&outcome, &apply(&mut short, &step));
            if outcome.is_err() { continue; }
            prop_assert!(whole.is_open() && next.iteration >= whole.iteration);
            prop_assert!((10 * nth..=11 * nth).contains(&next.used_tokens.unwrap()));
            prop_assert!(next.is_open() || next.open_attempts().next().is_none());
            prop_assert_eq!(next.node_states.values().map(|state| state.attempts as usize).sum::<usize>(), next.activations.len());
            trim(&mut short);
            (whole, trimmed) = (next, short);
        }
        let rest = |run: &Execution| Execution { activations: run.open_attempts().cloned().collect(), traversals: Vec::new(), evidence: Vec::new(), ..run.clone() };
        prop_assert_eq!(rest(&whole), rest(&serde_json::from_value(serde_json::json!(trimmed)).unwrap()));
    }
}
