//! Folding a transcript into the state of its conversation.

use std::collections::HashSet;

use super::billing::{charge, reply_id};
use super::cache::Cache;
use super::record::{self, Attachment, Compaction, Message, Origin, Record, Usage};
use super::skim;
use crate::agents::shared::pricing::ledger::{Charge, Ledger};
pub use crate::agents::shared::transcript::conversation::Turn;
use crate::agents::shared::transcript::conversation::{Conversation, digest};
use crate::model::observed::Process;
use crate::model::time::Timestamp;
use crate::model::{MARKER, PARK, text};
use crate::system::follow::Fold;
use crate::system::json::Lazy;

/// Whose file is being read.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub session_id: &'a str,
    /// For a subagent's file: what its session has already been charged for.
    pub parent: Option<&'a Ledger>,
}

#[derive(Debug, Default)]
pub struct Summary {
    pub conversation: Conversation,
    /// The first that was seen: a `cd` changes it in later records.
    pub cwd: Option<String>,
    pub version: Option<String>,
    pub ai_title: Option<String>,
    pub custom_title: Option<String>,
    pub bypasses_permissions: bool,
    pub reply: Option<Reply>,
    /// Set from a compaction until the next reply, with Claude Code's estimate if it gave one.
    pub compacted: Option<Compacted>,
    /// The first reply that was seen, or the first since a compaction.
    pub opening: Option<Opening>,
    /// The largest context under the present model.
    pub peak: u64,
    pub turn: Turn,
    pub turn_since: Option<Timestamp>,
    pub background_agents: u64,
    /// Claude Code has left the session, and nothing has been said since.
    pub closed: bool,
    /// When `/clear` made this session.
    pub cleared_at: Option<Timestamp>,
    /// Digests of the ids of the calls that started subagents.
    pub spawn_calls: HashSet<u64>,
    pub cache: Cache,
    replies: u32,
    /// The digest of the last line, if it was skimmed.
    last_block: Option<u64>,
    selected_model: Option<String>,
    /// Tokens of conversation, by estimate, since the start or the last compaction.
    spoken: u64,
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    id: Option<u64>,
    pub model: String,
    /// It was asked for as `<model>[1m]`.
    pub extended: bool,
    pub effort: Option<String>,
    pub tokens: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Compacted {
    pub estimate: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Opening {
    /// What loads with every request: the first context, less the conversation in it.
    pub overhead: u64,
    pub after_compaction: bool,
}

impl Summary {
    pub fn tokens(&self) -> Option<u64> {
        self.compacted.map_or_else(
            || self.reply.as_ref().map(|reply| reply.tokens),
            |compacted| compacted.estimate,
        )
    }

    /// It was used and then closed while this process ran, which a resumed session was not.
    pub fn was_left_by(&self, process: &Process) -> bool {
        self.closed && self.conversation.last_activity > Some(process.started_at)
    }

    fn set_turn(&mut self, turn: Turn, at: Option<Timestamp>) {
        if turn != Turn::Open {
            self.conversation.turn_over();
        }
        if turn != self.turn || matches!(turn, Turn::Failed(_)) {
            if turn == Turn::Finished {
                self.conversation.turns.finished_at = at;
            }
            (self.turn, self.turn_since) = (turn, at);
        }
    }

    fn assistant(
        &mut self,
        record: &Record<'_>,
        message: &Message<'_>,
        far_back: bool,
        reader: Reader<'_>,
    ) {
        let at = record.timestamp.time();
        if record.is_api_error_message.is_true() {
            let status = record
                .api_error_status
                .count()
                .map(|status| format!(" {status}"))
                .unwrap_or_default();
            let kind = Some(record.error.name()).filter(|kind| !matches!(*kind, "" | "unknown"));
            let kind = kind
                .map(|kind| format!(" ({})", text::excerpt(&kind.replace('_', " "), 40)))
                .unwrap_or_default();
            self.conversation.active(at);
            return self.set_turn(Turn::Failed(format!("API error{status}{kind}")), at);
        }
        if message.model.name() == "<synthetic>" {
            return;
        }
        self.conversation.active(at);
        self.closed = false;
        if let Some(usage) = message.usage.as_ref().filter(|usage| usage.context() > 0) {
            charge(&mut self.conversation.ledger, record, message, usage, at, reader);
            self.replied(record, message, usage, at);
        }
        let mut ends_turn = !matches!(message.stop_reason.name(), "" | "tool_use" | "pause_turn");
        let content = message.content.raw();
        if ends_turn && content.contains(PARK) {
            self.conversation.reply(at, &record::text_of(&record::blocks(message.content)));
        }
        let spawns = |name: &str| matches!(name, "Agent" | "Task");
        if !far_back
            || (reader.parent.is_some()
                && (content.contains("\"Agent\"") || content.contains("\"Task\"")))
        {
            for call in record::blocks(message.content)
                .iter()
                .filter(|block| block.kind.name() == "tool_use")
            {
                ends_turn = false;
                if !far_back {
                    self.conversation.call_started(
                        call.id.name(),
                        call.name.name(),
                        call.input.raw(),
                    );
                }
                if reader.parent.is_some() && spawns(call.name.name()) {
                    self.spawn_calls.insert(digest(call.id.name()));
                }
            }
        }
        self.set_turn(if ends_turn { Turn::Finished } else { Turn::Open }, at);
    }

    fn replied(
        &mut self,
        record: &Record<'_>,
        message: &Message<'_>,
        usage: &Usage<'_>,
        at: Option<Timestamp>,
    ) {
        let (id, context, tokens) = (reply_id(message), usage.context(), usage.tokens());
        self.cache.billed(tokens);
        if let Some(same) = self.reply.as_mut().filter(|last| id.is_some() && last.id == id) {
            same.tokens = context;
        } else {
            let model = match &self.reply {
                Some(last) if last.model == message.model.name() => last.model.clone(),
                _ => text::excerpt(&message.model.text().unwrap_or_default(), 200),
            };
            let selected =
                self.selected_model.as_deref().filter(|selected| selected.starts_with(&model));
            let asked_for = Some(record.requested_model.name())
                .filter(|name| !name.is_empty())
                .or(selected)
                .unwrap_or(&model);
            let extended = asked_for.contains("[1m]") || asked_for.ends_with("-1m");
            if self
                .reply
                .as_ref()
                .is_some_and(|last| last.model != model || last.extended != extended)
            {
                self.peak = 0;
            }
            if self.opening.is_none() || self.compacted.is_some() {
                let after_compaction = self.compacted.is_some();
                self.opening = Some(Opening {
                    overhead: context.saturating_sub(self.spoken),
                    after_compaction,
                });
            }
            self.cache.answered(at);
            self.reply = Some(Reply {
                id,
                model,
                extended,
                effort: record.effort.string(),
                tokens: context,
            });
            self.replies = self.replies.saturating_add(1);
            self.compacted = None;
        }
        self.peak = self.peak.max(context);
        self.conversation.context(at, context);
    }

    fn user(&mut self, record: &Record<'_>, message: &Message<'_>) {
        let at = record.timestamp.time();
        let blocks = record::blocks(message.content);
        let said = record::text_of(&blocks);
        if said.starts_with("<command-name>") || said.starts_with("<local-command-") {
            return self.local_command(&said, at);
        }
        let origin = record.origin.get::<Origin>().map(|origin| origin.kind);
        if record.is_compact_summary.is_true() || (record.is_meta.is_true() && origin.is_none()) {
            return;
        }
        self.conversation.active(at);
        self.closed = false;
        if said.starts_with("[Request interrupted by user") {
            return self.set_turn(Turn::Interrupted, at);
        }
        let results: Vec<_> =
            blocks.iter().filter(|block| block.kind.name() == "tool_result").collect();
        for result in &results {
            self.conversation.call_ended(
                at,
                result.tool_use_id.name(),
                result.content.raw(),
                result.is_error.is_true(),
            );
        }
        if results.is_empty() {
            // Older versions name no origin, and wrap what the user did not type in tags.
            let typed =
                || !record.prompt_source.is_present() && !said.trim_start().starts_with('<');
            match origin.as_deref() {
                Some("task-notification") => {}
                Some(kind) => self.conversation.prompt(at, &said, kind == "human"),
                None if said.starts_with("<bash-") => {}
                None => self.conversation.prompt(at, &said, typed()),
            }
            self.spoken += said.len() as u64 / 4;
            // A prompt begins a new turn even if Esc left the last one open.
            self.set_turn(Turn::None, at);
        }
        self.cache.may_have_asked(at);
        self.set_turn(Turn::Open, at);
    }

    fn local_command(&mut self, said: &str, at: Option<Timestamp>) {
        let output = said.strip_prefix("<local-command-stdout>").unwrap_or_default();
        if output.starts_with("Set model to") || output.starts_with("Set effort level to") {
            self.cache.void();
        } else if said.starts_with("<command-name>/clear<") && self.turn == Turn::None {
            self.cleared_at = at;
        }
    }

    fn system(&mut self, record: &Record<'_>) {
        let at = record.timestamp.time();
        match record.subtype.name() {
            "turn_duration" => {
                self.background_agents =
                    record.pending_background_agent_count.count().unwrap_or_default();
                if self.turn == Turn::Open || self.turn == Turn::None {
                    self.set_turn(Turn::Finished, at);
                }
            }
            "compact_boundary" => {
                let estimate = record
                    .compact_metadata
                    .get::<Compaction>()
                    .and_then(|meta| meta.post_tokens)
                    .map(u64::from);
                (self.compacted, self.spoken) =
                    (Some(Compacted { estimate }), estimate.unwrap_or_default());
                self.opening = None;
                self.cache.void();
                self.conversation.compacted(at);
                if let Some(estimate) = estimate {
                    self.conversation.context(at, estimate);
                }
            }
            // A recap is a request on the same cache, though it leaves no usage.
            "away_summary" => self.cache.refreshed(at),
            "local_command" => self.local_command(&record.content.text().unwrap_or_default(), at),
            _ => {}
        }
    }

    fn attachment(&mut self, record: &Record<'_>, attachment: Attachment<'_>) {
        let at = record.timestamp.time();
        match attachment.kind.name() {
            "model" => {
                self.selected_model = attachment.identity.and_then(|identity| identity.model_id);
            }
            "queued_command" => {
                let origin =
                    attachment.origin.get::<Origin>().map(|origin| origin.kind).unwrap_or_default();
                if origin != "task-notification" {
                    self.conversation.prompt(
                        at,
                        &record::text_of(&record::blocks(attachment.prompt)),
                        origin == "human",
                    );
                }
            }
            "model_call" => {
                self.selected_model = attachment
                    .sent
                    .and_then(|sent| sent.model.string())
                    .or(self.selected_model.take());
                if let Some((usage, model)) =
                    attachment.came.and_then(|came| came.usage).zip(self.selected_model.as_deref())
                {
                    self.conversation.ledger.count(Charge {
                        id: None,
                        at,
                        model,
                        fast: false,
                        tokens: usage.tokens(),
                    });
                }
            }
            _ => {}
        }
    }
}

impl Fold for Summary {
    type Context<'a> = Reader<'a>;

    fn feed(&mut self, line: &[u8], far_back: bool, reader: Reader<'_>) -> Option<()> {
        if far_back && skim::is_bulk(line) {
            return Some(());
        }
        let may_skim = far_back && self.cwd.is_some();
        let block = may_skim.then(|| skim::Block::of(line, reader.parent.is_some())).flatten();
        let digest = block.as_ref().map(skim::Block::digest);
        if digest.is_some() && digest == self.last_block {
            return Some(());
        }
        let skimmed = block.and_then(|block| block.record());
        self.last_block = digest.filter(|_| skimmed.is_some());
        let record = skimmed.or_else(|| serde_json::from_str(str::from_utf8(line).ok()?).ok())?;
        if reader.parent.is_none()
            && (record.is_sidechain.is_true() || record.agent_id.is_present())
        {
            // Older versions put subagents' lines in the session's own file. They cost, and that is all.
            if let Some((message, usage)) =
                record.message.as_ref().and_then(|message| Some((message, message.usage.as_ref()?)))
            {
                charge(
                    &mut self.conversation.ledger,
                    &record,
                    message,
                    usage,
                    record.timestamp.time(),
                    reader,
                );
            }
            return Some(());
        }
        if self.cwd.is_none() {
            self.cwd = record.cwd.string();
        }
        if record.version.is_present() && self.version.as_deref() != Some(record.version.name()) {
            self.version = record.version.string();
        }
        if record.permission_mode.is_present() {
            self.bypasses_permissions = record.permission_mode.name() == "bypassPermissions";
        }
        let title = |title: Lazy<'_>| title.text().map(|title| text::excerpt(&title, 200));
        match (record.kind.name(), &record.message) {
            ("assistant", Some(message)) => self.assistant(&record, message, far_back, reader),
            ("user", Some(message)) => self.user(&record, message),
            ("system", _) => self.system(&record),
            ("attachment", _) => {
                self.attachment(&record, record.attachment.get().unwrap_or_default());
            }
            ("api-request", _) if record.query_source.name().starts_with("repl_main_thread") => {
                self.cache.may_have_asked(record.timestamp.time());
            }
            ("queue-operation", _) if record.operation.name() == "enqueue" => {
                let queued = record.content.text().unwrap_or_default();
                if queued.contains(MARKER) && !queued.starts_with("<task-notification>") {
                    self.conversation.prompt(record.timestamp.time(), &queued, false);
                }
            }
            ("ai-title", _) => self.ai_title = title(record.ai_title),
            ("custom-title", _) => self.custom_title = title(record.custom_title),
            ("cost-state", _) => self.closed = true,
            _ => {}
        }
        Some(())
    }

    /// The reply before the last proves that the whole of the last, and its request, were seen.
    fn has_enough(&self) -> bool {
        self.replies >= 2 && self.cache.has_enough()
    }
}
