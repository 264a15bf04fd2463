//! Applies one step to an execution. That never needs the old attempts, traversals and evidence
//! that [`trim`] removes to keep an execution small.

use super::check::{self, Checked, require};
use super::meters;
use crate::model::execution::graph::{Budget, Edge, EdgeKind, Graph, NodeKind, Patch};
use crate::model::execution::step::{NodeResult, Outcome, Recorded, Step};
use crate::model::execution::{
    Activation, AttemptStatus, Evidence, Execution, Meter, RunStatus, Spend, Traversal,
    Verification,
};
use crate::model::ids::Target;

const KEPT: usize = 50;
const MAX_OPEN: usize = 500;

/// Applies one step to `run`. After an error `run` may be half changed, and must be discarded.
pub fn apply(run: &mut Execution, recorded: &Recorded) -> Checked {
    let id = &run.id;
    require(run.is_open(), || {
        format!("execution {id:?} has ended ({}); declare it again for a new run", run.status)
    })?;
    meters::read(run, |agent| recorded.reading(agent));
    let mut reducer = Reducer { run, recorded };
    reducer.apply_step(&recorded.step)?;
    reducer.update_statuses();
    Ok(())
}

/// Keeps all open attempts, and only the latest ended attempts, traversals and evidence.
pub fn trim(run: &mut Execution) {
    let mut surplus = (run.activations.len() - run.open_attempts().count()).saturating_sub(KEPT);
    run.activations.retain(|attempt| {
        let goes = surplus > 0 && attempt.ended_at.is_some();
        surplus -= usize::from(goes);
        !goes
    });
    run.traversals.drain(..run.traversals.len().saturating_sub(KEPT));
    run.evidence.drain(..run.evidence.len().saturating_sub(KEPT));
}

/// Returns the nodes with a normal or success edge to `node`, if there are several and it is
/// therefore a join. Otherwise returns none.
pub fn inputs<'r>(run: &'r Execution, node: &str) -> Vec<&'r str> {
    let leads_here =
        |edge: &&Edge| edge.to == node && matches!(edge.kind, EdgeKind::Normal | EdgeKind::Success);
    let mut inputs: Vec<&str> =
        run.edges.iter().filter(leads_here).map(|edge| &*edge.from).collect();
    inputs.sort_unstable();
    inputs.dedup();
    if inputs.len() > 1 { inputs } else { Vec::new() }
}

/// Whether an input node blocks a join: the input is still open, or it failed and no edge out of it
/// has been taken since.
fn holds_up(run: &Execution, input: &str) -> bool {
    run.node_states.get(input).is_some_and(|state| match state.status {
        AttemptStatus::Running | AttemptStatus::Waiting => true,
        status => status == AttemptStatus::Failed && !state.left,
    })
}

struct Reducer<'a> {
    run: &'a mut Execution,
    recorded: &'a Recorded,
}

impl Reducer<'_> {
    fn apply_step(&mut self, step: &Step) -> Checked {
        match step {
            Step::Declare { graph, owner, as_loop } => {
                self.declare(graph, owner.as_ref(), *as_loop)
            }
            Step::Update(Patch { label, objective, policy }) => {
                check::texts([label, objective])?;
                self.run.label = label.clone().or(self.run.label.take());
                self.run.objective = objective.clone().or(self.run.objective.take());
                self.set_budget(policy)
            }
            Step::Start { node, agents, iteration } => self.start(node, agents, *iteration),
            Step::FinishNode { node, activation, result, summary } => {
                self.finish_node(node, activation.as_deref(), *result, summary.as_ref())
            }
            Step::Edge { edge, iteration } => self.traverse(edge, *iteration),
            Step::Evidence { summary, node } => {
                require(!summary.trim().is_empty(), || {
                    "the evidence is empty; say what was shown".into()
                })?;
                check::note(summary)?;
                node.iter().try_for_each(|node| self.require_node(node))?;
                self.run.evidence.push(Evidence {
                    summary: summary.clone(),
                    node_id: node.clone(),
                    iteration: self.run.iteration,
                    at: self.recorded.at,
                });
                Ok(())
            }
            Step::Verify { passed, summary } => self.verify(*passed, summary.as_ref()),
            Step::Stop { node: Some(node), reason } => {
                self.require_node(node)?;
                require(self.run.open_attempts().any(|attempt| attempt.node_id == *node), || {
                    format!("node {node:?} has no open attempt to stop")
                })?;
                self.close(
                    |attempt| attempt.node_id == *node,
                    AttemptStatus::Stopped,
                    reason.as_ref(),
                )
            }
            Step::Stop { node: None, reason } => self.finish(Outcome::Stop, reason.as_ref()),
            Step::Finish { outcome, summary } => self.finish(*outcome, summary.as_ref()),
            Step::Inherit { session, from } => {
                meters::inherit(self.run, from.as_ref(), session);
                Ok(())
            }
        }
    }

    fn declare(&mut self, graph: &Graph, owner: Option<&Target>, is_loop: bool) -> Checked {
        check::graph(graph)?;
        let graph = graph.clone();
        // The limits that a person set on the last run are kept, so that an agent cannot escape
        // them by declaring the id again.
        let ceiling = if self.recorded.by_person {
            Budget::default()
        } else {
            std::mem::take(&mut self.run.ceiling)
        };
        *self.run = Execution {
            run: self.run.run,
            id: graph.id,
            label: graph.label,
            objective: graph.objective,
            parent_execution_id: graph.parent_execution_id,
            parent_node_id: graph.parent_node_id,
            entry_node_ids: graph.entry_node_ids,
            terminal_node_ids: graph.terminal_node_ids,
            is_loop,
            session_id: owner.map(|owner| owner.session_id.clone()),
            subagent: owner.and_then(|owner| owner.subagent.clone()),
            nodes: graph.nodes.into(),
            edges: graph.edges.into(),
            policy: ceiling.clone(),
            ceiling,
            started_at: self.recorded.at,
            iteration: 1,
            meters: owner.iter().map(|owner| self.meter(owner)).collect(),
            ..Execution::default()
        };
        self.set_budget(&graph.policy)?;
        if is_loop { self.start("attempt", &[], None) } else { Ok(()) }
    }

    fn set_budget(&mut self, budget: &Budget) -> Checked {
        check::budget(budget, (!self.recorded.by_person).then_some(&self.run.ceiling))?;
        self.run.policy = budget.or(&self.run.policy);
        if self.recorded.by_person {
            self.run.ceiling = Budget { verifier: None, ..budget.or(&self.run.ceiling) };
        }
        Ok(())
    }

    fn meter(&self, agent: &Target) -> Meter {
        let now = self.recorded.reading(agent);
        Meter { agent: agent.clone(), from: now, to: now, basis: None }
    }

    fn require_node(&self, node: &str) -> Checked {
        require(self.run.node(node).is_some(), || {
            self.unknown_id_error("node", node, self.run.nodes.iter().map(|node| &*node.id))
        })
    }

    fn unknown_id_error<'n>(
        &self,
        what: &str,
        id: &str,
        known: impl Iterator<Item = &'n str>,
    ) -> String {
        let known: Vec<&str> = known.take(12).collect();
        format!(
            "execution {:?} has no {what} {id:?}; it has: {}",
            self.run.id,
            if known.is_empty() { "none".into() } else { known.join(", ") }
        )
    }

    /// Starts an attempt at a node. If no agent is named, the owner makes the attempt.
    fn start(&mut self, node: &str, agents: &[Target], iteration: Option<u32>) -> Checked {
        self.require_node(node)?;
        require(iteration != Some(0), || "iterations count from 1".into())?;
        require(self.run.open_attempts().count() < MAX_OPEN, || {
            format!("{MAX_OPEN} attempts are open; finish some first")
        })?;
        let owner = if agents.is_empty() { self.run.owner() } else { None };
        let agents = self.recorded.outermost(agents.iter().cloned().chain(owner));
        let meters: Vec<Meter> = agents.iter().map(|agent| self.meter(agent)).collect();
        let spent = Spend::sum(meters.iter().map(Meter::spent));
        let run = &mut *self.run;
        run.iteration = run.iteration.max(iteration.unwrap_or_default());
        let state = run.node_states.entry(node.to_owned()).or_default();
        state.attempts += 1;
        state.left = false;
        state.agents.clone_from(&agents);
        run.activations.push(Activation {
            id: format!("{node}-{}", state.attempts),
            node_id: node.to_owned(),
            iteration: iteration.unwrap_or(run.iteration),
            status: AttemptStatus::Waiting,
            used_tokens: spent.map(|spent| spent.tokens),
            cost_usd: spent.map(|spent| spent.cost_usd),
            agents,
            meters,
            started_at: self.recorded.at,
            ..Activation::default()
        });
        Ok(())
    }

    fn finish_node(
        &mut self,
        node: &str,
        wanted: Option<&str>,
        result: NodeResult,
        summary: Option<&String>,
    ) -> Checked {
        self.require_node(node)?;
        let attempts = self.run.open_attempts().filter(|attempt| attempt.node_id == node);
        let open: Vec<String> = attempts.map(|attempt| attempt.id.clone()).collect();
        let id = match (wanted, &open[..]) {
            (Some(id), _) if open.iter().any(|open_id| open_id == id) => id.to_owned(),
            (None, [only]) => only.clone(),
            (_, []) => {
                let id = wanted.map(|id| format!(" {id:?}")).unwrap_or_default();
                return Err(format!("node {node:?} has no open attempt{id}; start it first"));
            }
            _ => {
                return Err(format!(
                    "{:?} is not one open attempt of node {node:?}; name one of: {}",
                    wanted.unwrap_or(node),
                    open.join(", ")
                ));
            }
        };
        let status = match result {
            NodeResult::Pass => AttemptStatus::Passed,
            NodeResult::Fail => AttemptStatus::Failed,
            NodeResult::Stop => AttemptStatus::Stopped,
        };
        if self.run.is_verifier(node) && result != NodeResult::Stop {
            self.run.verification = Some(Verification {
                status,
                summary: summary.cloned(),
                node_id: Some(node.to_owned()),
                iteration: self.run.iteration,
                at: self.recorded.at,
            });
        }
        self.close(|attempt| attempt.id == id, status, summary)
    }

    fn close(
        &mut self,
        which: impl Fn(&Activation) -> bool,
        status: AttemptStatus,
        summary: Option<&String>,
    ) -> Checked {
        summary.map_or(Ok(()), |words| check::note(words))?;
        for attempt in self
            .run
            .activations
            .iter_mut()
            .filter(|attempt| attempt.ended_at.is_none() && which(attempt))
        {
            attempt.status = status;
            attempt.ended_at = Some(self.recorded.at);
            attempt.summary = summary.cloned();
            let state = self.run.node_states.entry(attempt.node_id.clone()).or_default();
            let meters = std::mem::take(&mut attempt.meters);
            state.spent = Spend::sum(meters.iter().map(Meter::spent).chain([state.spent]));
            state.status = status;
            state.ended_at = Some(self.recorded.at);
            match status {
                AttemptStatus::Passed => state.failures = 0,
                AttemptStatus::Failed => state.failures += 1,
                _ => {}
            }
        }
        Ok(())
    }

    fn traverse(&mut self, id: &str, iteration: Option<u32>) -> Checked {
        let edges = self.run.edges.clone();
        let edge = edges
            .iter()
            .find(|edge| edge.id == id)
            .ok_or_else(|| self.unknown_id_error("edge", id, edges.iter().map(|edge| &*edge.id)))?;
        let run = &mut *self.run;
        if edge.kind == EdgeKind::LoopBack {
            run.iteration = run.iteration.saturating_add(1);
        }
        run.iteration = run.iteration.max(iteration.unwrap_or_default());
        *run.edge_counts.entry(id.to_owned()).or_default() += 1;
        run.node_states.entry(edge.from.clone()).and_modify(|state| state.left = true);
        run.traversals.push(Traversal {
            edge_id: id.to_owned(),
            iteration: run.iteration,
            at: self.recorded.at,
        });
        Ok(())
    }

    fn verify(&mut self, passed: bool, summary: Option<&String>) -> Checked {
        summary.map_or(Ok(()), |words| check::note(words))?;
        if self.run.is_loop {
            return self.verify_loop(passed, summary);
        }
        let run = &mut *self.run;
        // Verifying again after a failure starts a new iteration, even if no loop-back edge was
        // reported.
        let is_again = |last: &Verification| {
            last.status == AttemptStatus::Failed
                && last.node_id.is_none()
                && last.iteration == run.iteration
        };
        if run.verification.as_ref().is_some_and(is_again)
            && run.edges.iter().any(|edge| edge.kind == EdgeKind::LoopBack)
        {
            run.iteration = run.iteration.saturating_add(1);
        }
        let status = if passed { AttemptStatus::Passed } else { AttemptStatus::Failed };
        run.verification = Some(Verification {
            status,
            summary: summary.cloned(),
            node_id: None,
            iteration: run.iteration,
            at: self.recorded.at,
        });
        Ok(())
    }

    /// Ends one iteration of a loop. After a failed last iteration, no new attempt is started
    /// unless another verification is reported.
    fn verify_loop(&mut self, passed: bool, summary: Option<&String>) -> Checked {
        if self.run.open_attempts().next().is_none() {
            self.start_next_iteration()?;
        }
        self.close(|_| true, AttemptStatus::Passed, None)?;
        self.traverse("check", None)?;
        self.start("verify", &[], None)?;
        let result = if passed { NodeResult::Pass } else { NodeResult::Fail };
        self.finish_node("verify", None, result, summary)?;
        if passed {
            self.traverse("passed", None)?;
            self.start("done", &[], None)?;
            return self.finish(Outcome::Complete, None);
        }
        let has_more =
            self.run.policy.max_iterations.is_none_or(|most| i64::from(self.run.iteration) < most);
        if has_more { self.start_next_iteration() } else { Ok(()) }
    }

    fn start_next_iteration(&mut self) -> Checked {
        self.traverse("again", None)?;
        self.start("attempt", &[], None)
    }

    /// Ends the execution. Open attempts count as stopped, except that those at a terminal node
    /// pass if the outcome is `Complete`.
    fn finish(&mut self, outcome: Outcome, summary: Option<&String>) -> Checked {
        summary.map_or(Ok(()), |words| check::note(words))?;
        let nodes = self.run.nodes.clone();
        if outcome == Outcome::Complete {
            let is_terminal = |attempt: &Activation| {
                nodes
                    .iter()
                    .any(|node| node.id == attempt.node_id && node.kind == NodeKind::Terminal)
            };
            self.close(is_terminal, AttemptStatus::Passed, None)?;
        }
        self.close(|_| true, AttemptStatus::Stopped, None)?;
        self.run.ended_at = Some(self.recorded.at);
        self.run.summary = summary.cloned();
        self.run.status = match outcome {
            Outcome::Complete => RunStatus::Completed,
            Outcome::Fail => RunStatus::Failed,
            Outcome::Stop => RunStatus::Stopped,
            Outcome::Block => RunStatus::Blocked,
        };
        Ok(())
    }

    /// Keeps a spend meter for the owner and for each agent with an open attempt, except an agent
    /// whose spend is already part of another's total.
    fn renew_meters(&mut self) {
        let working = self.run.open_attempts().flat_map(|attempt| attempt.agents.clone());
        let owner = if self.run.is_open() { self.run.owner() } else { None };
        let counted = self.recorded.outermost(working.chain(owner));
        let is_new = |agent: &&Target| self.run.meters.iter().all(|meter| meter.agent != **agent);
        let new: Vec<Meter> =
            counted.iter().filter(is_new).map(|agent| self.meter(agent)).collect();
        meters::settle(self.run, |agent| !counted.contains(agent));
        self.run.meters.extend(new);
    }

    /// Updates the meters and the status of each attempt and of the execution, after any step.
    fn update_statuses(&mut self) {
        self.renew_meters();
        let run = &mut *self.run;
        for at in 0..run.activations.len() {
            let attempt = &run.activations[at];
            if attempt.ended_at.is_some() {
                continue;
            }
            let node = attempt.node_id.clone();
            let is_wait_node = run.node(&node).is_some_and(|node| node.kind == NodeKind::Wait);
            let is_pending = |input: &str| input != node && holds_up(run, input);
            let waits = attempt.status == AttemptStatus::Waiting
                && (is_wait_node || inputs(run, &node).into_iter().any(is_pending));
            let status = if waits { AttemptStatus::Waiting } else { AttemptStatus::Running };
            run.activations[at].status = status;
            run.node_states.entry(node).or_default().status = status;
        }
        if run.is_open() {
            let only_waits = run.open_attempts().next().is_some()
                && run.open_attempts().all(|attempt| attempt.status == AttemptStatus::Waiting);
            let untouched = run.node_states.is_empty()
                && run.edge_counts.is_empty()
                && run.evidence.is_empty()
                && run.verification.is_none();
            run.status = if untouched {
                RunStatus::Pending
            } else if only_waits {
                RunStatus::Waiting
            } else {
                RunStatus::Running
            };
        }
        run.updated_at = self.recorded.at;
        meters::read(run, |agent| self.recorded.reading(agent));
        meters::note_bases(run, self.recorded);
    }
}
