//! Folding a session file. Its entries form a tree, and the active branch ends at the last line.

use std::collections::VecDeque;

use super::branch::{Branch, Size, Turn};
use super::record::{self, Message, Record, Usage};
use crate::agents::shared::pricing::ledger::Charge;
use crate::agents::shared::transcript::conversation::{Conversation, digest};
use crate::model::time::Timestamp;
use crate::model::{PARK, text};
use crate::system::follow::Fold;
use crate::system::json::Lazy;

/// A branch from further back than this has an unknown size until its first reply.
pub const REMEMBERED_ENTRIES: usize = 2_048;

#[derive(Debug, Default)]
pub struct Summary {
    pub conversation: Conversation,
    pub title: Option<String>,
    /// The active one.
    pub branch: Branch,
    /// What held at each of the latest entries, by the digest of its id.
    entries: VecDeque<(u64, Branch)>,
    /// Entries from before this were copied from another session, which has paid for them.
    forked_at: Option<Timestamp>,
}

impl Summary {
    fn advance(&mut self, record: &Record<'_>) {
        if record.parent_id.is_present() {
            let parent = digest(record.parent_id.raw());
            if self.entries.back().is_none_or(|(last, _)| *last != parent) {
                let known = self.entries.iter().rfind(|(id, _)| *id == parent);
                self.branch = known.map(|(_, branch)| branch.clone()).unwrap_or_default();
                self.conversation.turn_over();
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

    fn message(&mut self, message: &Message<'_>, at: Option<Timestamp>, far_back: bool) {
        self.charge(message.usage, message.model, at);
        match message.role.name() {
            "user" => self.conversation.prompt(at, &record::text_of(message.content), true),
            "assistant" => self.reply(message, at, far_back),
            "toolResult" if !far_back => self.conversation.call_ended(
                at,
                message.tool_call_id.name(),
                message.content.raw(),
                message.is_error.is_true(),
            ),
            "system" => return,
            _ => {}
        }
        self.conversation.active(at);
    }

    fn reply(&mut self, message: &Message<'_>, at: Option<Timestamp>, far_back: bool) {
        if let (Size::Reported(tokens), Turn::Open | Turn::Over) =
            (self.branch.size, self.branch.turn)
        {
            self.conversation.context(at, tokens);
        }
        self.conversation.turn_over();
        if self.branch.turn == Turn::Over {
            self.conversation.turns.finished_at = at;
            if message.content.raw().contains(PARK) {
                self.conversation.reply(at, &record::text_of(message.content));
            }
        } else if self.branch.turn == Turn::Open && !far_back {
            let blocks = record::blocks(message.content);
            for call in blocks.iter().filter(|block| block.kind.name() == "toolCall") {
                self.conversation.call_started(
                    call.id.name(),
                    call.name.name(),
                    call.arguments.raw(),
                );
            }
        }
    }

    /// Every branch counts, as in Pi's footer.
    fn charge(&mut self, usage: Lazy<'_>, model: Lazy<'_>, at: Option<Timestamp>) {
        let inherited = at.zip(self.forked_at).is_some_and(|(at, forked_at)| at < forked_at);
        let Some(usage) = usage.get::<Usage>().filter(|usage| usage.context() > 0 && !inherited)
        else {
            return;
        };
        let selected = self.branch.model.as_ref().map_or("unknown", |model| &model.id);
        let model = if model.name().is_empty() { selected } else { model.name() };
        self.conversation.ledger.count(Charge {
            id: None,
            at,
            model,
            fast: false,
            tokens: usage.tokens(),
        });
    }
}

impl Fold for Summary {
    type Context<'a> = ();

    fn feed(&mut self, line: &[u8], far_back: bool, (): ()) -> Option<()> {
        let record = record::parse(line)?;
        let at = record.timestamp.time();
        if record.kind.name() == "session" {
            self.forked_at = at.filter(|_| record.parent_session.is_present());
            self.branch = Branch::root();
            return Some(());
        }
        self.advance(&record);
        self.charge(record.usage, record.model, at);
        match (record.kind.name(), &record.message) {
            ("message", Some(message)) => self.message(message, at, far_back),
            ("custom_message" | "branch_summary", _) => self.conversation.active(at),
            ("context_edit", _) if self.branch.turn == Turn::Retrying => {
                self.conversation.active(at)
            }
            ("compaction", _) => {
                self.conversation.active(at);
                self.conversation.compacted(at);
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
