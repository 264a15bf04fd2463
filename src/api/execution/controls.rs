//! Stopping an execution and retrying a node. Both send a request to every agent concerned, and
//! then record a step.

use super::caller::id_of;
use super::{Author, Executions};
use crate::api::Client;
use crate::api::dispatch::Planned;
use crate::model::action::{Action, Control, ControlRequest, Retry};
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::execution::Execution;
use crate::model::execution::step::Step;
use crate::model::ids::{Target, Ticket};
use crate::model::node::Node;
use crate::model::reply::{Prepared, Preview};
use crate::model::text::counted;
use crate::rules::execution::review;

/// What is done once the person confirms a stop or a retry.
pub struct Plan {
    tickets: Vec<(Target, Ticket)>,
    interrupts: bool,
    steps: Vec<(Execution, Step)>,
    done: String,
}

impl Executions {
    /// Previews stopping an execution, or only its `node`. If no agent is at work there, nobody is
    /// interrupted, and the commit only records the stop.
    pub(in crate::api) fn prepare_stop(
        &self,
        id: &str,
        node: Option<&str>,
        reason: Option<&str>,
    ) -> ApiResult<Prepared> {
        let (run, all) = (self.controllable(id, node)?, self.stored()?);
        let parts = review::with_parts(&run, node, &all);
        let sessions =
            self.scan(&parts.iter().flat_map(|part| part.agents()).collect::<Vec<_>>()).sessions;
        // The engine decides whether each agent can be interrupted, since its settings may differ.
        let agents: Vec<Target> =
            review::at_work(&run, node, &all, &sessions).into_iter().map(Node::target).collect();
        let step = |part: &Execution| Step::Stop {
            node: if part.run == run.run { node.map(Into::into) } else { None },
            reason: reason.map(Into::into),
        };
        // A node's subgraph may be under way though the node was never started.
        let has_attempt =
            node.is_none_or(|node| run.open_attempts().any(|attempt| attempt.node_id == node));
        let stopped = parts.iter().filter(|part| has_attempt || part.run != run.run);
        let steps: Vec<_> = stopped.map(|part| ((*part).clone(), step(part))).collect();
        let what =
            node.map_or(format!("execution {id}"), |node| format!("node {node} of execution {id}"));
        if steps.is_empty() {
            return Err(ApiError::refused(format!("{what} has no open attempt to stop")));
        }
        self.offer(&what, "stopped", &agents, &Control::Interrupt, None, steps)
    }

    pub(in crate::api) fn prepare_retry(
        &self,
        id: &str,
        node: &str,
        Retry { text, model, effort }: Retry,
    ) -> ApiResult<Prepared> {
        let run = self.controllable(id, Some(node))?;
        let is_open = run.open_attempts().any(|attempt| attempt.node_id == node);
        let agents = match run.node_states.get(node) {
            Some(state) if !is_open => state.agents.clone(),
            _ => {
                return Err(ApiError::refused(format!(
                    "node {node:?} has no attempt that has ended; start it, or stop the open one"
                )));
            }
        };
        if agents.is_empty() {
            return Err(ApiError::refused(format!(
                "no agent made the last attempt at {node:?}, so none can retry it; use `start`"
            )));
        }
        let step = Step::Start { node: node.into(), agents: agents.clone(), iteration: None };
        let what = format!("node {node} of execution {id}");
        let control = Control::Retry { model, effort };
        self.offer(&what, "retrying", &agents, &control, text.as_ref(), vec![(run, step)])
    }

    fn controllable(&self, id: &str, node: Option<&str>) -> ApiResult<Execution> {
        let run = self.load(id)?;
        match node {
            _ if !run.is_open() => {
                Err(ApiError::refused(format!("execution {id:?} has ended ({})", run.status)))
            }
            Some(node) if run.node(node).is_none() => Err(ErrorKind::NotFound.because(format!(
                "execution {id:?} has no node {node:?}; `execution show` draws them"
            ))),
            _ => Ok(run),
        }
    }

    /// Prepares `control` for each agent, and issues a ticket only if none of them is refused.
    fn offer(
        &self,
        what: &str,
        verb: &str,
        agents: &[Target],
        control: &Control,
        text: Option<&String>,
        steps: Vec<(Execution, Step)>,
    ) -> ApiResult<Prepared> {
        let client = &self.client;
        let (mut tickets, mut routes, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
        let state = counted(agents.len(), "agent");
        let mut preview = Preview { target: what.into(), state, ..Preview::default() };
        let message_agents = client.messaging_flag();
        let interrupts = *control == Control::Interrupt;
        let cannot = if interrupts { "interrupted" } else { "retried" };
        for agent in agents {
            let request = ControlRequest {
                text: text.cloned(),
                message_agents,
                ..ControlRequest::new(agent.clone(), control.clone())
            };
            let Prepared { preview: part, ticket, .. } = client
                .prepare(Action::Control(request.clone()))
                .map_err(|error| error.kind.because(format!("{}: {error}", id_of(agent))))?;
            let whom = match request.particulars() {
                Some(particulars) => format!("{}, {particulars}", part.target),
                None => part.target,
            };
            routes.extend(part.route.map(|route| format!("{whom} {route}")));
            refusals.extend(part.refusal.map(|why| format!("{whom} cannot be {cannot}: {why}")));
            preview.checks.extend(part.checks);
            preview.text = part.text;
            tickets.extend(ticket.map(|ticket| (agent.clone(), ticket)));
        }
        preview.route = (!routes.is_empty()).then(|| routes.join("; "));
        if !refusals.is_empty() {
            preview.refusal = Some(refusals.join("; "));
            return Ok(Prepared::new(preview, None));
        }
        let plan = Plan { tickets, interrupts, steps, done: format!("{verb} {what}") };
        Ok(Prepared::new(preview, Some(client.issue(Planned::Execution(plan))?)))
    }
}

impl Client {
    /// Carries out a confirmed stop or retry, and records its steps once every agent is reached.
    pub(in crate::api) fn control_execution(&self, plan: Plan) -> ApiResult<String> {
        let Plan { tickets, interrupts, steps, done } = plan;
        let executions = self.executions(Author::Person, None)?;
        for (reached, (agent, ticket)) in tickets.iter().enumerate() {
            let Err(error) = self.commit(ticket.clone()) else { continue };
            // The agent may have stopped already, with its parent or by itself.
            let sessions = executions.scan(std::slice::from_ref(agent)).sessions;
            let is_there = review::node(&sessions, agent).is_some();
            if !(interrupts && is_there && !review::is_at_work(&sessions, agent)) {
                let kind = if reached == 0 { error.kind } else { ErrorKind::OutcomeUnknown };
                return Err(kind.because(format!(
                    "{error}; {reached} of {} had been reached, and the execution is as it was",
                    counted(tickets.len(), "agent")
                )));
            }
        }
        for (run, step) in &steps {
            executions.record_in(run, step)?;
        }
        Ok(done)
    }
}
