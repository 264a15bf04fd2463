//! A session's subagents, each with a transcript and a small file of facts in `<session>/subagents/`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::summary::{Reader, Summary, Turn};
use crate::agents::Look;
use crate::agents::subagents::{self, Child};
use crate::agents::trail::digest;
use crate::model::session::{Session, Subagent, SubagentState};
use crate::model::text;
use crate::system::files::{self, Cached, MIB, Stamp};
use crate::system::follow::Follower;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Meta {
    agent_type: Option<String>,
    description: Option<String>,
    model: Option<String>,
    model_not_named: Option<bool>,
    effort: Option<String>,
    tool_use_id: Option<String>,
    parent_agent_id: Option<String>,
    finished: Option<bool>,
    stopped_by_user: Option<bool>,
}

struct Tracked {
    meta: Cached<Meta>,
    follower: Follower<Summary>,
    /// It is over and has been read, so it costs nothing until something else changes.
    dormant: bool,
}

#[derive(Default)]
pub struct Children {
    listed: Option<Stamp>,
    by_id: BTreeMap<String, Tracked>,
    /// Claude Code's own calls, such as compactions: a cost, but no agent.
    own_calls: Option<Follower<Summary>>,
}

/// The session that the subagents belong to.
#[derive(Clone, Copy)]
pub struct Parent<'a> {
    pub follower: &'a Follower<Summary>,
    pub changed: bool,
    pub alive: bool,
}

pub fn folder(transcript: &Path) -> PathBuf {
    transcript.with_extension("").join("subagents")
}

impl Children {
    pub fn attach(&mut self, session: &mut Session, parent: Parent<'_>, look: &mut Look<'_>) {
        let folder = folder(&parent.follower.path);
        let Ok(stamp) = Stamp::of(&folder) else { return *self = Self::default() };
        let stirred = self.listed.replace(stamp) != Some(stamp) || look.thorough;
        if stirred
            || self
                .by_id
                .values()
                .any(|child| child.follower.path.parent() != Some(&folder) && !child.dormant)
        {
            self.list(&folder);
        }
        // Replies replayed from the parent are told by its ledger, which must be complete first.
        let totals = look.totals && parent.follower.is_whole();
        if look.totals && !totals {
            return;
        }
        let reader = Reader {
            session_id: &session.session_id,
            parent: Some(&parent.follower.summary().trail.ledger),
        };
        for child in
            self.by_id.values_mut().filter(|child| stirred || parent.changed || !child.dormant)
        {
            child.meta.refresh(&child.follower.path.with_extension("meta.json"), |path| {
                files::read_json(path, MIB)
            });
            let marked_over = child
                .meta
                .value
                .as_ref()
                .is_some_and(|meta| meta.finished.or(meta.stopped_by_user) == Some(true));
            if totals || !marked_over {
                look.follow(&mut child.follower, reader.session_id, reader);
            }
            child.dormant = child.state(parent.alive) != SubagentState::Running
                && child.follower.is_whole()
                && child.follower.fault().is_none();
            if !child.dormant {
                look.watch_folder_of(&child.follower.path);
            }
        }
        if totals {
            let calls = self.own_calls.get_or_insert_with(|| {
                Follower::new(folder.join("model-calls/calls.jsonl.record"))
            });
            look.follow(calls, reader.session_id, reader);
            if let Some(usage) = &mut session.usage {
                usage.add(&calls.summary().trail.ledger.usage(look.settings, look.now));
            }
        }
        let mut children: Vec<Child> = self
            .by_id
            .iter()
            .map(|(id, child)| self.describe(id, child, parent.alive, totals, look))
            .collect();
        children.sort_by(|a, b| {
            (&a.subagent.task, &a.subagent.id).cmp(&(&b.subagent.task, &b.subagent.id))
        });
        subagents::attach(session, children);
    }

    pub fn transcripts(&self) -> Vec<(String, PathBuf)> {
        self.by_id.iter().map(|(id, child)| (id.clone(), child.follower.path.clone())).collect()
    }

    fn list(&mut self, folder: &Path) {
        let mut last = std::mem::take(&mut self.by_id);
        let mut queue = vec![(folder.to_owned(), 0)];
        while let Some((folder, depth)) = queue.pop() {
            for path in files::list(&folder) {
                match files::name_of(&path)
                    .strip_prefix("agent-")
                    .and_then(|rest| rest.strip_suffix(".jsonl"))
                    .map(str::to_owned)
                {
                    Some(id) => {
                        let new = || Tracked {
                            meta: Cached::default(),
                            follower: Follower::new(path),
                            dormant: false,
                        };
                        self.by_id.insert(id.clone(), last.remove(&id).unwrap_or_else(new));
                    }
                    // Workflows keep their agents in folders of their own.
                    None if path.extension().is_none() && depth < 3 => {
                        queue.push((path, depth + 1));
                    }
                    None => {}
                }
            }
        }
    }

    fn describe(
        &self,
        id: &str,
        child: &Tracked,
        parent_alive: bool,
        totals: bool,
        look: &Look<'_>,
    ) -> Child {
        let (meta, summary) = (child.meta.value.as_ref(), child.follower.summary());
        let words = |pick: fn(&Meta) -> &Option<String>| {
            meta.and_then(|meta| pick(meta).as_deref()).map(|words| text::excerpt(words, 200))
        };
        let spawner =
            meta.and_then(|meta| meta.tool_use_id.as_deref()).map(digest).and_then(|call| {
                self.by_id
                    .iter()
                    .find(|(_, other)| other.follower.summary().spawn_calls.contains(&call))
                    .map(|(id, _)| id.clone())
            });
        let state = child.state(parent_alive);
        let reply = summary.reply.as_ref();
        let subagent = Subagent {
            id: id.to_owned(),
            name: words(|meta| &meta.agent_type),
            task: words(|meta| &meta.description),
            state,
            current_tool: summary
                .trail
                .current_tool()
                .filter(|_| state == SubagentState::Running)
                .map(str::to_owned),
            model: reply.map(|reply| reply.model.clone()),
            requested_model: words(|meta| &meta.model).filter(|model| {
                model != "inherit" && meta.is_some_and(|meta| meta.model_not_named != Some(true))
            }),
            effort: reply.and_then(|reply| reply.effort.clone()),
            requested_effort: words(|meta| &meta.effort),
            context_tokens: summary.tokens(),
            last_activity_at: summary.trail.last_activity,
            usage: (totals && child.follower.is_whole())
                .then(|| summary.trail.ledger.usage(look.settings, look.now)),
            subagents: Vec::new(),
        };
        Child { parent: words(|meta| &meta.parent_agent_id).or(spawner), subagent }
    }
}

impl Tracked {
    fn state(&self, parent_alive: bool) -> SubagentState {
        let flagged =
            |pick: fn(&Meta) -> Option<bool>| self.meta.value.as_ref().and_then(pick) == Some(true);
        match self.follower.summary().turn {
            _ if flagged(|meta| meta.stopped_by_user) => SubagentState::Stopped,
            Turn::Failed(_) => SubagentState::Error,
            _ if flagged(|meta| meta.finished) => SubagentState::Finished,
            Turn::Finished => SubagentState::Finished,
            Turn::Interrupted => SubagentState::Stopped,
            Turn::Open | Turn::None if parent_alive => SubagentState::Running,
            Turn::Open | Turn::None => SubagentState::Unknown,
        }
    }
}
