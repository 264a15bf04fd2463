//! Keeps what a session or subagent has spent counted after its files are deleted or cut short.

use crate::model::node::Node;
use crate::model::observed::Facts;
use crate::model::state::{Count, Tally};

/// Updates the count of an agent and its subagents. Returns false if their spend is not known.
pub fn update(count: &mut Count, node: Node<'_>, facts: &Facts) -> bool {
    // A session's usage is unknown while that of any of its subagents is.
    let Some(usage) = node.session.usage.as_ref().filter(|_| facts.ready) else { return false };
    let (mut present, mut replies) = (Tally::default(), facts.replies.as_deref());
    if node.subagent.is_some() {
        add_subagents(&mut present, node);
        // The list does not say whose each reply is.
        replies = replies.map(|_| &[][..]);
    } else {
        present.add(usage);
        present.subagents.extend(facts.subagent_transcripts.iter().map(|(id, _)| id.clone()));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::session::{Session, Subagent, Usage};

    #[test]
    fn a_subagent_is_not_counted_while_its_child_is_still_being_read() {
        let (usage, subagents) = (Some(Usage::nothing()), vec![Subagent::default()]);
        let parent = Subagent { usage, subagents, ..Subagent::default() };
        let node = Node { session: &Session::default(), subagent: Some(&parent) };
        assert!(!update(&mut Count::default(), node, &Facts { ready: true, ..Facts::default() }));
    }
}
