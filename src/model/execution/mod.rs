//! Executions: graphs of work that an agent or a script declares and reports on. We only record
//! them, and never run or infer a graph.

pub mod drawing;
pub mod graph;
pub mod step;

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::graph::{Budget, Edge, Node, NodeKind};
use super::event::EventKind;
use super::ids::{SessionId, SubagentId, Target};
use super::session::Availability;
use super::time::Timestamp;

/// The tool by which agents report executions. It is short, as every session pays for its tokens.
pub const TOOL: &str = include_str!("tool.json");
pub const TOOL_NAME: &str = "watchdog_execution";

/// One run of a graph.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Execution {
    /// A number unique to this run, whereas `id` may be reused, even by another session.
    pub run: i64,
    pub id: String,
    /// The machine that records the run, or `null` for this one. If set, `id` begins with `HOST:`.
    pub host: Option<String>,
    pub label: Option<String>,
    pub objective: Option<String>,
    pub session_id: Option<SessionId>,
    /// The subagent that owns the execution, if the session itself does not.
    pub subagent: Option<SubagentId>,
    pub parent_execution_id: Option<String>,
    pub parent_node_id: Option<String>,
    pub policy: Budget,
    /// The limits that a person has set, which no agent may raise.
    pub ceiling: Budget,
    /// The execution was declared with `loop`, so each verification advances it.
    pub is_loop: bool,
    pub nodes: Arc<[Node]>,
    pub edges: Arc<[Edge]>,
    pub entry_node_ids: Vec<String>,
    pub terminal_node_ids: Vec<String>,
    pub status: RunStatus,
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub summary: Option<String>,
    pub iteration: u32,
    /// The state of each node that has been started, by node id.
    pub node_states: BTreeMap<String, NodeState>,
    /// How many times each edge has been taken, by edge id. Edges never taken are left out.
    pub edge_counts: BTreeMap<String, u32>,
    /// The attempts at nodes, oldest first, as `traversals` and `evidence` are. Only `execution
    /// show` has more than the open attempts and the latest 50 of each list.
    pub activations: Vec<Activation>,
    pub traversals: Vec<Traversal>,
    pub evidence: Vec<Evidence>,
    pub verification: Option<Verification>,
    /// The tokens used so far, or `null` while no agent's spending is known.
    pub used_tokens: Option<u64>,
    /// The cost so far, counting only the models that have a price.
    pub cost_usd: Option<f64>,
    /// A meter for each agent whose spending now counts towards the execution.
    pub meters: Vec<Meter>,
    /// What was spent on the execution by agents that are no longer in `meters`.
    pub settled: Option<Spend>,
    pub warnings: Vec<Warning>,
    pub stop: Availability,
}

named_enums! {
    #[derive(Default)]
    pub enum RunStatus {
        #[default]
        Pending,
        Running,
        Waiting,
        Blocked,
        Completed,
        Failed,
        Stopped,
        Incomplete,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }

    #[derive(Default)]
    pub enum AttemptStatus {
        #[default]
        Running,
        Waiting,
        Passed,
        Failed,
        Stopped,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeState {
    /// The status of the node's open attempt, or else of the last attempt to end.
    pub status: AttemptStatus,
    pub attempts: u32,
    /// How many attempts have failed since the node last passed.
    pub failures: u32,
    pub ended_at: Option<Timestamp>,
    /// An edge out of the node has been taken since the node's last attempt began.
    pub left: bool,
    /// What the node's ended attempts have spent.
    pub spent: Option<Spend>,
    /// The agents of the node's last attempt.
    pub agents: Vec<Target>,
}

/// One attempt at a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Activation {
    pub id: String,
    pub node_id: String,
    pub iteration: u32,
    pub status: AttemptStatus,
    pub agents: Vec<Target>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub summary: Option<String>,
    pub used_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    /// A meter for each agent of the attempt. The list is emptied when the attempt ends.
    pub meters: Vec<Meter>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Traversal {
    pub edge_id: String,
    pub iteration: u32,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    pub summary: String,
    pub node_id: Option<String>,
    pub iteration: u32,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    /// `passed` or `failed`.
    pub status: AttemptStatus,
    pub summary: Option<String>,
    /// The verifier node, if the result came from an attempt at such a node.
    pub node_id: Option<String>,
    pub iteration: u32,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spend {
    pub tokens: u64,
    pub cost_usd: f64,
}

/// An agent's totals, subagents included: `from` when counting began, `to` at the latest reading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Meter {
    pub agent: Target,
    pub from: Option<Spend>,
    pub to: Option<Spend>,
    /// How the latest step worked out the cost in `to`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
}

/// What another process needs in order to go on counting from a total.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Basis {
    /// A hash of the prices.
    pub prices: u32,
    /// What was added to the cost at those prices, to make up for earlier prices or lost files.
    pub added_usd: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ExecutionWarning")]
pub struct Warning {
    pub kind: EventKind,
    pub message: String,
    /// What the warning is about, such as a node or a limit. It tells warnings of one kind apart.
    pub about: String,
}

impl Execution {
    pub fn called(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.id)
    }

    pub fn is_open(&self) -> bool {
        self.ended_at.is_none()
    }

    pub fn owner(&self) -> Option<Target> {
        Some(Target { session_id: self.session_id.clone()?, subagent: self.subagent.clone() })
    }

    pub fn node(&self, id: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id == id)
    }

    pub fn is_verifier(&self, id: &str) -> bool {
        self.node(id).is_some_and(|node| node.kind == NodeKind::Verifier)
    }

    pub fn open_attempts(&self) -> impl Iterator<Item = &Activation> {
        self.activations.iter().filter(|attempt| attempt.ended_at.is_none())
    }

    /// Lists the agents whose totals must be read when a step is recorded.
    pub fn agents(&self) -> Vec<Target> {
        let meters =
            self.meters.iter().chain(self.open_attempts().flat_map(|attempt| &attempt.meters));
        let mut agents: Vec<Target> = meters.map(|meter| meter.agent.clone()).collect();
        if self.is_open() {
            agents.extend(self.owner());
        }
        agents.sort();
        agents.dedup();
        agents
    }

    /// Whether this is a subgraph of `parent`, or of its node `node` if that is given.
    pub fn is_part_of(&self, parent: &Self, node: Option<&str>) -> bool {
        let is_wanted = |id: Option<&str>| node.is_none() || id == node;
        let names_it = parent
            .nodes
            .iter()
            .any(|node| node.subgraph_id.as_ref() == Some(&self.id) && is_wanted(Some(&node.id)));
        let is_named = self.parent_execution_id.as_ref() == Some(&parent.id)
            && is_wanted(self.parent_node_id.as_deref());
        self.session_id == parent.session_id && (names_it || is_named)
    }

    /// Removes all reported summaries.
    pub fn forget_text(&mut self) {
        self.summary = None;
        self.evidence.iter_mut().for_each(|note| note.summary.clear());
        self.activations.iter_mut().for_each(|attempt| attempt.summary = None);
        self.verification.iter_mut().for_each(|last| last.summary = None);
    }

    /// Returns the current node's name. From the second iteration on it is numbered: `verify #3`.
    pub fn stage(&self) -> String {
        let latest = self.open_attempts().last().or(self.activations.last());
        let node = latest.and_then(|attempt| self.node(&attempt.node_id));
        let at = node.map_or(self.called(), Node::called);
        if self.iteration > 1 { format!("{at} #{}", self.iteration) } else { at.to_owned() }
    }
}

impl Spend {
    /// Adds up the known parts. Returns `None` if none is known.
    pub fn sum(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        parts
            .into_iter()
            .flatten()
            .reduce(|a, b| Self { tokens: a.tokens + b.tokens, cost_usd: a.cost_usd + b.cost_usd })
    }
}

impl Meter {
    pub fn spent(&self) -> Option<Spend> {
        let (from, to) = self.from.zip(self.to)?;
        Some(Spend {
            tokens: to.tokens.saturating_sub(from.tokens),
            cost_usd: (to.cost_usd - from.cost_usd).max(0.0),
        })
    }
}
