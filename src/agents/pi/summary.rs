//! Folding a session file. Its entries form a tree, and the active branch ends at the last line.

use std::collections::VecDeque;

use super::branch::{Branch, Size, Turn};
use super::decode::Decoder;
use super::record::{self, Record};
use crate::agents::shared::pricing::ledger::Ledger;
use crate::agents::shared::transcript::activity::{Activity, Decoded};
use crate::agents::shared::transcript::conversation::{Conversation, digest};
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::follow::Fold;

/// How many entries keep their state. A branch from an older one has no size until its first reply.
pub const REMEMBERED_ENTRIES: usize = 2_048;

#[derive(Debug, Default)]
pub struct Summary {
    pub conversation: Conversation,
    /// What subagents have spent, according to the session's tool results.
    pub delegated: Ledger,
    pub title: Option<String>,
    /// The active branch.
    pub branch: Branch,
    /// The state at each of the latest entries, with the digest of the entry's id.
    entries: VecDeque<(u64, Branch)>,
    decoder: Decoder,
}

impl Summary {
    fn advance(&mut self, record: &Record<'_>) {
        if record.parent_id.is_present() {
            let parent = digest(record.parent_id.raw());
            if self.entries.back().is_none_or(|(last, _)| *last != parent) {
                let known = self.entries.iter().rfind(|(id, _)| *id == parent);
                self.branch = known.map(|(_, branch)| branch.clone()).unwrap_or_default();
                self.conversation.forget_open_calls();
            }
        } else if record.id.is_present() {
            self.branch = Branch::root();
        }
        self.branch.extend(record);
        if self.entries.len() == REMEMBERED_ENTRIES {
            self.entries.pop_front();
        }
        self.entries.push_back((digest(record.id.raw()), self.branch.clone()));
    }

    fn replied(&mut self, at: Option<Timestamp>, last: bool) {
        if let (Size::Reported(tokens), Turn::Open | Turn::Over) =
            (self.branch.size, self.branch.turn)
        {
            self.conversation.context(at, tokens);
        }
        self.conversation.forget_open_calls();
        if last {
            self.conversation.end_turn();
            self.conversation.turns.finished_at = at;
        }
    }
}

impl Fold for Summary {
    type Context<'a> = ();

    fn feed(&mut self, line: &[u8], far_back: bool, (): ()) -> Option<()> {
        let record = record::parse(line)?;
        // Pi may go on with a failed turn, so that has ended only when an extension begins another.
        if record.kind.name() == "custom_message"
            && matches!(self.branch.turn, Turn::Over | Turn::Interrupted | Turn::Failed(_))
        {
            self.conversation.end_turn();
        }
        if record.kind.name() == "session" {
            self.branch = Branch::root();
        } else {
            self.advance(&record);
        }
        let selected = self.branch.model.as_ref().map(|model| model.id.as_str());
        let Decoded { at, activities } = self.decoder.decode(&record, far_back, selected);
        for activity in &activities {
            match activity {
                Activity::Reply { last, .. } => self.replied(at, *last),
                Activity::Delegated(charge) => _ = self.delegated.count(at, charge),
                _ => {}
            }
            self.conversation.take(at, activity, far_back);
        }
        match (record.kind.name(), &record.message) {
            ("message", Some(message)) if message.role.name() != "system" => {
                self.conversation.active(at);
            }
            ("custom_message" | "branch_summary" | "compaction", _) => self.conversation.active(at),
            ("context_edit", _) if self.branch.turn == Turn::Retrying => {
                self.conversation.active(at);
            }
            ("session_info", _) => {
                self.title = record.name.string().map(|name| text::excerpt(&name, 200));
            }
            _ => {}
        }
        Some(())
    }

    fn has_enough(&self) -> bool {
        self.branch.has_enough()
    }
}
