//! Keeps what a session or subagent has spent counted after its files are deleted or cut short.

use crate::model::node::Node;
use crate::model::observed::Facts;
use crate::model::state::{Count, Tally};

/// Updates the count of an agent and its subagents. Returns false if their spend is not known.
pub fn update(count: &mut Count, node: Node<'_>, facts: &Facts) -> bool {
    let mut present = Tally::default();
    let mut replies = facts.replies.as_deref();
    match (node.subagent, &node.session.usage) {
        _ if !facts.ready => return false,
        (None, Some(usage)) => {
            // A session's usage includes its subagents'.
            present.add(usage);
            present.subagents.extend(facts.subagent_transcripts.iter().map(|(id, _)| id.clone()));
        }
        (Some(subagent), _) if subagent.usage.is_some() => {
            add_subagents(&mut present, node);
            // The list does not say whose each reply is.
            replies = replies.map(|_| &[][..]);
        }
        _ => return false,
    }
    count.update(present, replies);
    true
}

fn add_subagents(tally: &mut Tally, node: Node<'_>) {
    if let Some(subagent) = node.subagent
        && let Some(usage) = &subagent.usage
    {
        tally.add(usage);
        tally.subagents.insert(subagent.id.clone());
    }
    node.children().for_each(|child| add_subagents(tally, child));
}
