//! Arranging subagents into a tree under their session.

use crate::model::session::{Session, Subagent};

/// Deeper ones are listed at this depth, which keeps the status document within what JSON readers take.
const MAX_DEPTH: usize = 16;

pub struct Child {
    /// The subagent that started it, unless the session itself did.
    pub parent: Option<String>,
    pub subagent: Subagent,
}

/// Nests the children, and adds their usage to the session's.
pub fn attach(session: &mut Session, mut children: Vec<Child>) {
    for child in &children {
        match (&mut session.usage, &child.subagent.usage) {
            (Some(total), Some(own)) => total.add(own),
            // A total that lacked a child would be too low.
            (total, _) => *total = None,
        }
    }
    session.subagents = take_children(None, &mut children, 1);
    session.subagents.extend(children.into_iter().map(|orphan| orphan.subagent));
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
