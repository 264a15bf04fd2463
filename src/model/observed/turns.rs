//! Who has prompted a session and when, as its transcript shows it.

use std::sync::Arc;

use crate::model::session::RepeatedCall;
use crate::model::time::Timestamp;

/// The times of the latest notable events in a conversation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turns {
    pub human_at: Option<Timestamp>,
    /// When the person's latest prompt first appeared. That is before `human_at` if it was queued.
    pub human_arrival: Option<Timestamp>,
    /// The `human_arrival` and the `human_at` from before that prompt.
    pub earlier_human: Option<(Timestamp, Timestamp)>,
    /// When the prompt before the one at `human_at` came, counting our own messages too.
    pub earlier_prompt_at: Option<Timestamp>,
    /// When the latest prompt came, or the agent last set to work without one.
    pub began_at: Option<Timestamp>,
    /// When one of our own messages last showed up.
    pub marked_at: Option<Timestamp>,
    /// When the agent last read one of our messages. A message in its queue has not been read.
    pub marked_read_at: Option<Timestamp>,
    /// The latest of our messages to show up, oldest first.
    pub arrivals: Arc<Vec<Arrival>>,
    /// When our latest message first appeared. If it was queued, that is before the agent read it.
    pub last_arrival: Option<Timestamp>,
    /// One of our messages comes after the last human turn, by position and not by clock.
    pub marked_last: bool,
    /// When a turn last ran to its end, neither failed nor interrupted.
    pub finished_at: Option<Timestamp>,
    pub compacted_at: Option<Timestamp>,
    /// When the model last replied or called a tool.
    pub answered_at: Option<Timestamp>,
    /// When a tool call last succeeded that was not a repeat.
    pub worked_at: Option<Timestamp>,
    pub repeated: Option<RepeatedCall>,
    /// When the agent last parked a policy, and which.
    pub parked: Option<(Timestamp, String)>,
}

/// A message seen in a transcript: a line with our marker, or the fingerprint of a whole prompt.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arrival {
    pub at: Option<Timestamp>,
    pub line: String,
    /// The message's first words, for the event that reports its arrival.
    pub excerpt: String,
    /// The prompt has no other line.
    pub alone: bool,
    /// The agent has queued the message and not read it yet.
    pub queued: bool,
    /// The agent has read the message from its queue.
    pub was_queued: bool,
}

impl Arrival {
    pub fn is_command(&self) -> bool {
        crate::model::message::is_command(&self.excerpt)
    }
}

impl Turns {
    /// Whether a person has prompted since `human_at` was `known`. An unset `human_at` does not
    /// count: it follows a launch by an agent, which is no person's act.
    pub fn has_person_spoken_since(&self, known: Option<Timestamp>) -> bool {
        self.human_at.is_some() && self.human_at != known
    }

    /// Counts the last unmarked prompt as an agent's. `human_at` is when a person really last
    /// spoke.
    pub fn disown_prompt(&mut self, human_at: Option<Timestamp>) {
        if self.human_at > human_at && self.human_at >= self.marked_at {
            self.marked_at = self.human_at;
            self.marked_last = true;
            self.last_arrival = self.human_arrival;
        }
        self.human_at = human_at;
    }

    /// Whether a person's prompt, or their own `send`, began the latest turn or has steered it
    /// since.
    pub fn is_persons(&self) -> bool {
        let sent_by_them = !self.marked_last && self.marked_at >= self.began_at;
        self.human_at.is_some() && (self.human_at >= self.began_at || sent_by_them)
    }

    /// When the session was last prompted, by a person or by one of our messages.
    pub fn prompted_at(&self) -> Option<Timestamp> {
        self.human_at.max(self.marked_at)
    }
}
