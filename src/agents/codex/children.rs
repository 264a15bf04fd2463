//! A session's subagents. Each is a thread with a rollout of its own.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::rollouts::{Rollout, Rollouts};
use super::server::Thread;
use super::server_poll::Poll;
use super::summary::{Spawn, Turn};
use crate::agents::ScanContext;
use crate::agents::shared::discovery::subagents::{Child, Family};
use crate::model::now::OpenRequest;
use crate::model::observed::Observed;
use crate::model::session::{Subagent, SubagentState};
use crate::model::time::Timestamp;

/// An index of the followed rollouts by their parent thread.
pub struct Families<'a> {
    rollouts: &'a Rollouts,
    by_parent: HashMap<&'a str, Vec<&'a str>>,
}

pub struct Member<'a> {
    id: &'a str,
    parent: &'a str,
    /// The parent's record of starting this subagent.
    spawn: Option<&'a Spawn>,
    pub rollout: Option<&'a Rollout>,
    thread: Option<&'a Thread>,
}

impl<'a> Families<'a> {
    pub fn new(rollouts: &'a Rollouts) -> Self {
        let mut by_parent: HashMap<&str, Vec<&str>> = HashMap::new();
        for (id, rollout) in &rollouts.by_thread {
            if let Some(parent) = &rollout.identity.parent {
                by_parent.entry(parent).or_default().push(id);
            }
        }
        Self { rollouts, by_parent }
    }

    /// Lists the session's subagents at any depth, each after its parent.
    pub fn descendants(&self, session: &'a str, poll: &'a Poll) -> Vec<Member<'a>> {
        let (mut members, mut seen) = (Vec::new(), BTreeSet::from([session]));
        let mut queue = vec![session];
        while let Some(parent) = queue.pop() {
            let spawns: HashMap<&String, &Spawn> =
                self.rollouts.by_thread.get(parent).into_iter().flat_map(Rollout::spawns).collect();
            let named = spawns.keys().map(|id| id.as_str());
            let found = self.by_parent.get(parent).into_iter().flatten().copied();
            for id in named.chain(found).collect::<BTreeSet<_>>() {
                if seen.insert(id) {
                    let spawn = spawns.get(&id.to_owned()).copied();
                    let (rollout, thread) = (self.rollouts.by_thread.get(id), poll.threads.get(id));
                    members.push(Member { id, parent, spawn, rollout, thread });
                    queue.push(id);
                }
            }
        }
        members
    }
}

impl Member<'_> {
    /// The subagent's state. Unless the server knows better, an open turn is running only if it was
    /// active after `live_since`: the start of the session's process, or `None` with no process.
    pub fn state(&self, live_since: Option<Timestamp>, poll: &Poll) -> SubagentState {
        let Some(summary) = self.rollout.map(Rollout::summary) else {
            return SubagentState::Unknown;
        };
        let active = self.thread.map(|thread| thread.status.is_active());
        let last_activity = summary.conversation.last_activity;
        match summary.turn {
            Turn::Finished => SubagentState::Finished,
            Turn::Interrupted => SubagentState::Stopped,
            Turn::Failed(_) => SubagentState::Error,
            _ if active == Some(true) => SubagentState::Running,
            _ if active == Some(false) && poll.taken.0 > last_activity => SubagentState::Unknown,
            _ if live_since.is_some_and(|since| last_activity.is_none_or(|at| at >= since)) => {
                SubagentState::Running
            }
            _ => SubagentState::Unknown,
        }
    }

    pub fn awaited(&self) -> Option<&'static str> {
        self.thread?.status.awaited()
    }

    pub fn request(&self) -> Option<Arc<OpenRequest>> {
        self.thread?.request.clone()
    }

    pub fn last_activity(&self) -> Option<Timestamp> {
        self.rollout?.summary().conversation.last_activity
    }

    fn describe(&self, state: SubagentState, scan: &ScanContext<'_>) -> Subagent {
        let requested = self.spawn.map(|spawn| spawn.requested.clone()).unwrap_or_default();
        let known_to_parent = Subagent {
            id: self.id.into(),
            task: self.spawn.map(|spawn| spawn.task.clone()),
            state,
            requested_model: requested.model,
            requested_effort: requested.effort,
            ..Subagent::default()
        };
        let Some(rollout) = self.rollout else { return known_to_parent };
        let (identity, summary) = (&rollout.identity, rollout.summary());
        let is_running = state == SubagentState::Running;
        let tool = if is_running { summary.conversation.current_tool() } else { None };
        Subagent {
            name: identity.nickname.clone(),
            task: identity.task.clone().or(known_to_parent.task.clone()),
            current_tool: tool.map(str::to_owned),
            now: self.request().map(|open| open.now.clone()).or_else(|| summary.conversation.now()),
            model: summary.choice.model.clone(),
            repeated: summary.conversation.repeated(),
            effort: summary.choice.effort.clone(),
            context_tokens: summary.tokens(),
            last_activity_at: summary.conversation.last_activity,
            usage: rollout.usage(scan),
            ..known_to_parent
        }
    }
}

pub fn attach(
    observed: &mut Observed,
    members: &[Member<'_>],
    state: impl Fn(&Member<'_>) -> SubagentState,
    scan: &ScanContext<'_>,
) {
    let child = |member: &Member<'_>| Child {
        parent: (*member.parent != *observed.session.session_id).then(|| member.parent.to_owned()),
        subagent: member.describe(state(member), scan),
        listed: true,
        transcript: member.rollout.map(|rollout| rollout.follower.path.clone()),
    };
    Family::new(members.iter().map(child).collect()).attach(observed);
}
