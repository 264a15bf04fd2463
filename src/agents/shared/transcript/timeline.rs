//! The latest prompts, replies and tool calls of a transcript, read on request.

use std::collections::VecDeque;
use std::path::Path;

use crate::agents::Agent;
use crate::model::request::Entry;
use crate::system::follow::{Budget, Fold, Follower};

const KEPT: usize = 60;

#[derive(Default)]
struct Recent(VecDeque<Entry>);

impl Fold for Recent {
    type Context<'a> = &'a dyn Agent;

    fn feed(&mut self, line: &[u8], _: bool, agent: &dyn Agent) -> Option<()> {
        self.0.extend(agent.entries(line));
        self.0.drain(..self.0.len().saturating_sub(KEPT));
        Some(())
    }

    fn has_enough(&self) -> bool {
        self.0.len() == KEPT
    }
}

/// Oldest first.
pub fn recent(agent: &dyn Agent, transcript: &Path) -> Vec<Entry> {
    let mut follower = Follower::<Recent>::new(transcript.to_owned());
    follower.refresh(&mut Budget::slice(0), agent);
    follower.summary().0.iter().cloned().collect()
}
