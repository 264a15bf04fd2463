//! Finding out who reports an execution's step: a person, or which agent.

use std::time::{Duration, Instant};

use crate::agents::{self, timeline};
use crate::api::Client;
use crate::engine::observe::Depth;
use crate::model::caller::Caller;
use crate::model::ids::Target;
use crate::model::node::Node;
use crate::model::observed::Observed;
use crate::model::timeline::Paging;
use crate::system::process;

/// How long to wait for a tool call to appear in a transcript, which shows who made the call.
const TRANSCRIPT_DELAY: Duration = Duration::from_secs(3);

/// Who reports a step.
#[derive(Clone, Debug, PartialEq)]
pub enum Author {
    Person,
    Agent(Target),
    /// An agent that is not a watched session, identified by a pid.
    Stranger(u32),
}

/// The ids in an agent's tool call that tell who made it.
#[derive(Default)]
pub struct CallOrigin {
    /// The ids that may be the session's or the subagent's own, the likeliest first.
    pub threads: Vec<String>,
    /// The id of the tool call, which Claude Code gives.
    pub call: Option<String>,
}

impl Author {
    /// The namespace of this author's execution ids: an agent's session id, or a stranger's pid. A
    /// person has `None`, and may name any execution.
    pub(super) fn scope(&self) -> Option<String> {
        match self {
            Self::Person => None,
            Self::Agent(agent) => Some(agent.session_id.to_string()),
            Self::Stranger(pid) => Some(format!("process {pid}")),
        }
    }
}

impl Client {
    /// Returns this client with no more rights than `author` has.
    #[must_use]
    pub fn for_author(self, author: &Author) -> Self {
        if *author == Author::Person { self } else { self.as_caller(Caller::Agent) }
    }

    /// Finds the author of this command. A command in an agent's shell belongs to that agent.
    pub fn command_author(&self) -> Author {
        let variable = |name| self.host().var(name).map(|id| id.to_string_lossy().into_owned());
        // An agent that another has started has the variables of both.
        let names = agents::ALL.iter().map(|agent| agent.info().command_variable);
        let threads: Vec<String> = names.rev().filter_map(variable).collect();
        let is_inside = *self.caller() == Caller::Agent;
        if !is_inside && threads.is_empty() {
            return Author::Person;
        }
        match self.tool_author(&CallOrigin { threads, call: None }) {
            Author::Stranger(_) if !is_inside => Author::Person,
            author => author,
        }
    }

    /// Finds the author of a tool call. If no thread id matches, this uses the session that is an
    /// ancestor of this process, because a session id in the environment is stale after `/clear`.
    pub fn tool_author(&self, CallOrigin { threads, call }: &CallOrigin) -> Author {
        let ancestors = process::ancestors();
        let began = Instant::now();
        let mut observer = self.observer();
        loop {
            let sessions =
                observer.scan(self.settings(), Depth { projects: false, ..Depth::GLANCE });
            let named = |id: &String| sessions.iter().flat_map(nodes).find(|it| id_of(it) == id);
            if let Some(agent) = threads.iter().find_map(named) {
                return Author::Agent(agent);
            }
            let session_of = |pid: &u32| {
                let is_its =
                    |seen: &&Observed| seen.facts.process.is_some_and(|it| it.id.pid == *pid);
                sessions.iter().filter(is_its).min_by_key(|seen| !seen.is_working())
            };
            let Some(enclosing) = ancestors.iter().find_map(session_of) else {
                return Author::Stranger(ancestors.first().copied().unwrap_or_default());
            };
            let Observed { session, facts } = enclosing;
            // A session that lists no subagent may have one whose file is not written yet.
            if call.is_none() || began.elapsed() >= TRANSCRIPT_DELAY {
                return Author::Agent((&session.session_id).into());
            }
            let made_the_call = |agent: &Target| {
                let paging = Paging { before: None, limit: 20, whole: true };
                timeline::of(session.provider, facts, agent.subagent.as_ref(), paging)
                    .is_ok_and(|page| page.entries.iter().any(|entry| entry.call == *call))
            };
            if let Some(agent) = nodes(enclosing).into_iter().find(made_the_call) {
                return Author::Agent(agent);
            }
            std::thread::sleep(Duration::from_millis(25));
        }
    }
}

/// Lists the session and then its subagents, the running ones first.
fn nodes(Observed { session, .. }: &Observed) -> Vec<Target> {
    let node = |child| Node { session, subagent: Some(child) };
    let mut children: Vec<_> = session.descendants().into_iter().map(node).collect();
    children.sort_by_key(|child| !child.is_running());
    [Node::of(session)].into_iter().chain(children).map(Node::target).collect()
}

pub(super) fn id_of(agent: &Target) -> &str {
    agent.subagent.as_deref().unwrap_or(&agent.session_id)
}
