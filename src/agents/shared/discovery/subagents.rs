//! Arranging subagents into a tree under their session.

use std::path::PathBuf;
use std::sync::Arc;

use crate::model::ids::SubagentId;
use crate::model::observed::Observed;
use crate::model::session::{Controls, Subagent, SubagentKind, Usage};

/// Deeper ones are listed at this depth, which keeps the status document within what JSON readers take.
const MAX_DEPTH: usize = 16;

pub struct Child {
    /// The subagent that started it, unless the session itself did.
    pub parent: Option<String>,
    pub subagent: Subagent,
    pub transcript: Option<PathBuf>,
    /// False for a call of the agent's own, which is a cost and no subagent.
    pub listed: bool,
}

/// Shared with every scan that it is attached to, so that finished subagents cost nothing.
pub struct Family {
    tree: Arc<[Subagent]>,
    transcripts: Arc<[(SubagentId, PathBuf)]>,
    /// `None` if any child's is unknown, since the total would be too low.
    usage: Option<Usage>,
}

impl Family {
    pub fn new(mut children: Vec<Child>) -> Self {
        let usage = total(children.iter().map(|child| child.subagent.usage.as_ref()));
        children.retain(|child| child.listed);
        let transcripts = children
            .iter_mut()
            .filter_map(|child| Some((child.subagent.id.clone(), child.transcript.take()?)))
            .collect();
        // The gate gives their own to workers, and to those that are running.
        let resting = Arc::new(Controls::none("it is not running"));
        for child in &mut children {
            child.subagent.controls = Arc::clone(&resting);
        }
        let mut tree = take_children(None, &mut children, 1);
        tree.extend(children.into_iter().map(|orphan| orphan.subagent));
        Self { tree: tree.into(), transcripts, usage }
    }

    /// For children whose session has been told of some of their spending: the larger figure counts.
    /// It is never told of a worker's.
    pub fn counting_at_least(children: Vec<Child>, reported: &Usage) -> Self {
        let of = |kind| {
            let own = children.iter().filter(|child| child.subagent.kind == kind);
            total(own.map(|child| child.subagent.usage.as_ref()))
        };
        let (native, workers) = (of(SubagentKind::Native), of(SubagentKind::Worker));
        let size = |usage: &Usage| (usage.at_least(), usage.output_tokens);
        let larger =
            native.as_ref().map(|own| if size(own) < size(reported) { reported } else { own });
        Self { usage: total([larger, workers.as_ref()].into_iter()), ..Self::new(children) }
    }

    /// Its usage is added to the session's own.
    pub fn attach(&self, Observed { session, facts }: &mut Observed) {
        match (&mut session.usage, &self.usage) {
            (Some(total), Some(theirs)) => total.add(theirs),
            (total, _) => *total = None,
        }
        session.subagents = Arc::clone(&self.tree);
        facts.subagent_transcripts = Arc::clone(&self.transcripts);
    }
}

fn total<'u>(mut usages: impl Iterator<Item = Option<&'u Usage>>) -> Option<Usage> {
    usages.try_fold(Usage::nothing(), |mut total, usage| {
        total.add(usage?);
        Some(total)
    })
}

fn take_children(parent: Option<&str>, pool: &mut Vec<Child>, depth: usize) -> Vec<Subagent> {
    let mut taken: Vec<Subagent> = pool
        .extract_if(.., |child| child.parent.as_deref() == parent)
        .map(|child| child.subagent)
        .collect();
    if depth < MAX_DEPTH {
        for subagent in &mut taken {
            subagent.subagents = take_children(Some(&subagent.id), pool, depth + 1);
        }
    }
    taken
}
