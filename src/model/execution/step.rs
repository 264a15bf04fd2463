//! The steps that report an execution's progress. They are stored, so their names are fixed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::graph::{Graph, Patch};
use super::{Basis, Spend};
use crate::model::ids::{SessionId, Target};
use crate::model::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Step {
    /// Declares a graph. With `as_loop`, each verification advances it automatically.
    Declare {
        graph: Box<Graph>,
        owner: Option<Target>,
        as_loop: bool,
    },
    Update(Patch),
    Start {
        node: String,
        agents: Vec<Target>,
        iteration: Option<u32>,
    },
    /// Ends an attempt. Without `activation`, it ends the node's only open attempt.
    FinishNode {
        node: String,
        activation: Option<String>,
        result: NodeResult,
        summary: Option<String>,
    },
    Edge {
        edge: String,
        iteration: Option<u32>,
    },
    Evidence {
        summary: String,
        node: Option<String>,
    },
    Verify {
        passed: bool,
        summary: Option<String>,
    },
    /// Stops one node's open attempts, or the whole execution.
    Stop {
        node: Option<String>,
        reason: Option<String>,
    },
    Finish {
        outcome: Outcome,
        summary: Option<String>,
    },
    /// A successor takes over from the session `from`, or with none from the owner.
    Inherit {
        session: SessionId,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        from: Option<SessionId>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum NodeResult {
    Pass,
    Fail,
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Complete,
    Fail,
    Stop,
    Block,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recorded {
    pub at: Timestamp,
    pub by_person: bool,
    pub step: Step,
    /// The total that each agent involved had spent at that time.
    pub readings: Vec<(Target, Spend)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bases: Vec<(Target, Basis)>,
    /// Pairs of subagents in which the first one's reading includes the second's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nested: Vec<(Target, Target)>,
}

impl Recorded {
    /// Makes a step with no readings.
    pub fn new(at: Timestamp, by_person: bool, step: Step) -> Self {
        Self { at, by_person, step, readings: Vec::new(), bases: Vec::new(), nested: Vec::new() }
    }

    pub fn reading(&self, agent: &Target) -> Option<Spend> {
        self.readings.iter().find(|(target, _)| target == agent).map(|(_, spend)| *spend)
    }

    /// Sorts and deduplicates agents, and drops any whose spending is in another one's totals.
    pub fn outermost(&self, agents: impl IntoIterator<Item = Target>) -> Vec<Target> {
        let all: BTreeSet<Target> = agents.into_iter().collect();
        let is_part =
            |agent: &Target| all.iter().any(|other| other != agent && self.covers(other, agent));
        all.iter().filter(|agent| !is_part(agent)).cloned().collect()
    }

    /// Whether the totals of `whole` include those of `part`.
    fn covers(&self, whole: &Target, part: &Target) -> bool {
        (whole.session_id == part.session_id && whole.subagent.is_none())
            || self.nested.iter().any(|(above, below)| (above, below) == (whole, part))
    }
}
