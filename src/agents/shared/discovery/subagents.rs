//! Arranging subagents into a tree under their session.

use std::path::PathBuf;
use std::sync::Arc;

use crate::model::ids::SubagentId;
use crate::model::observed::Observed;
use crate::model::session::{Controls, Subagent, Usage};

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
        let usage = children.iter().try_fold(Usage::nothing(), |mut total, child| {
            total.add(child.subagent.usage.as_ref()?);
            Some(total)
        });
        children.retain(|child| child.listed);
        let transcripts = children
            .iter_mut()
            .filter_map(|child| Some((child.subagent.id.clone(), child.transcript.take()?)))
            .collect();
        // The gate gives those that are running their own.
        let resting = Arc::new(Controls::none("it is not running"));
        for child in &mut children {
            child.subagent.controls = Arc::clone(&resting);
        }
        let mut tree = take_children(None, &mut children, 1);
        tree.extend(children.into_iter().map(|orphan| orphan.subagent));
        Self { tree: tree.into(), transcripts, usage }
    }

    /// For children whose session has been told of some of their spending: the larger figure counts.
    pub fn count_at_least(&mut self, reported: Usage) {
        let size = |usage: &Usage| (usage.at_least(), usage.output_tokens);
        if let Some(own) = self.usage.as_mut().filter(|own| size(own) < size(&reported)) {
            *own = reported;
        }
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
