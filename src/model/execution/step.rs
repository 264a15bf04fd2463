//! What is reported of an execution. These are stored, so their names are fixed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Spend;
use super::graph::{Graph, Patch};
use crate::model::ids::{SessionId, Target};
use crate::model::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Step {
    /// With `as_loop`, a verification moves it round by itself.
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
    /// Without `activation`, the node's only open one.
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
    /// One node's open attempts, or the whole.
    Stop {
        node: Option<String>,
        reason: Option<String>,
    },
    Finish {
        outcome: Outcome,
        summary: Option<String>,
    },
    /// Its owner's successor takes it over.
    Inherit {
        session: SessionId,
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
    /// All that each agent concerned had spent by then.
    pub readings: Vec<(Target, Spend)>,
    /// Each of those subagents whose reading includes another's, with that other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nested: Vec<(Target, Target)>,
}

impl Recorded {
    /// With nothing known of what its agents have spent.
    pub fn new(at: Timestamp, by_person: bool, step: Step) -> Self {
        Self { at, by_person, step, readings: Vec::new(), nested: Vec::new() }
    }

    pub fn reading(&self, agent: &Target) -> Option<Spend> {
        self.readings.iter().find(|(own, _)| own == agent).map(|(_, spend)| *spend)
    }

    /// In order and once each, without those whose totals another's include.
    pub fn outermost(&self, agents: impl IntoIterator<Item = Target>) -> Vec<Target> {
        let all: BTreeSet<Target> = agents.into_iter().collect();
        let is_part =
            |own: &Target| all.iter().any(|other| other != own && self.covers(other, own));
        all.iter().filter(|own| !is_part(own)).cloned().collect()
    }

    /// Whether the totals of `whole` include those of `part`.
    fn covers(&self, whole: &Target, part: &Target) -> bool {
        (whole.session_id == part.session_id && whole.subagent.is_none())
            || self.nested.iter().any(|(above, below)| (above, below) == (whole, part))
    }
}
