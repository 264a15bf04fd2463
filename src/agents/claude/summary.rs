//! Folding a transcript into the state of its conversation.

use std::collections::HashSet;

use super::cache::Cache;
use super::decode::{self, Decoder};
use super::record::{self, Compaction, Message, Record, Usage};
pub use super::replies::Reader;
use super::replies::Since;
use super::setbacks::Setbacks;
use crate::agents::shared::transcript::activity::{Activity, Decoded, Notice};
pub use crate::agents::shared::transcript::conversation::Turn;
use crate::agents::shared::transcript::conversation::{Conversation, digest};
use crate::model::observed::Process;
use crate::model::time::Timestamp;
use crate::model::{message, text};
use crate::system::follow::Fold;
use crate::system::json::Lazy;

/// How far the hooks that follow a turn's last reply have got.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum StopHooks {
    #[default]
    NotDue,
    Awaited,
    EndedAt(Timestamp),
}

#[derive(Debug, Default)]
pub struct Summary {
    pub conversation: Conversation,
    /// The first working directory seen. A `cd` changes it in later records.
    pub cwd: Option<String>,
    pub version: Option<String>,
    pub ai_title: Option<String>,
    pub custom_title: Option<String>,
    pub permission_mode: Option<String>,
    pub reply: Option<Reply>,
    /// Set from a compaction until the next reply, with Claude Code's estimate if it gave one.
    pub compacted: Option<Compacted>,
    /// Figures from the first reply that was seen, or from the first since a compaction.
    pub opening: Option<Opening>,
    /// The largest context, in tokens, since the model last changed.
    pub peak: u64,
    /// The largest context that two replies in a row have had since the last automatic compaction.
    pub sustained: u64,
    pub turn: Turn,
    pub turn_since: Option<Timestamp>,
    pub background_agents: u64,
    pub stop_hooks: StopHooks,
    /// Claude Code has left the session, and nothing has been said since.
    pub closed: bool,
    /// No message has come since the session last closed, so its queue is still the one from then.
    has_stale_queue: bool,
    /// The transcript is a subagent's that an older version started only to fill the cache.
    pub is_warm_up: bool,
    /// When `/clear` began this session, if it did.
    pub cleared_at: Option<Timestamp>,
    /// Digests of the ids of the calls that started subagents.
    pub spawn_calls: HashSet<u64>,
    pub cache: Cache,
    pub setbacks: Setbacks,
    replies: u32,
    /// This turn has started a subagent, which `background_agents` counts only after the turn.
    has_spawned: bool,
    decoder: Decoder,
    /// The estimated tokens of conversation since the start or the last compaction.
    spoken: u64,
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    id: Option<u64>,
    pub model: String,
    /// Whether the model was requested with the 1M-token window, as `<model>[1m]` or `<model>-1m`.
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
    /// The tokens sent with every request: this reply's context, less the estimated conversation.
    pub overhead: u64,
    pub after_compaction: bool,
}

impl Summary {
    pub fn tokens(&self) -> Option<u64> {
        match self.compacted {
            Some(compacted) => compacted.estimate,
            None => self.reply.as_ref().map(|reply| reply.tokens),
        }
    }

    pub fn bypasses_permissions(&self) -> bool {
        self.permission_mode.as_deref() == Some("bypassPermissions")
    }

    /// Whether the session is closed and was active after `process` started. That is false for a
    /// session which the process has only just resumed.
    pub fn was_left_by(&self, process: &Process) -> bool {
        self.closed && self.conversation.last_activity > Some(process.started_at)
    }

    /// Whether a subagent's task notification may still set the session to work again.
    pub fn awaits_subagents(&self) -> bool {
        matches!(self.turn, Turn::Open | Turn::Finished)
            && (self.has_spawned || self.background_agents > 0)
    }

    fn set_turn(&mut self, turn: Turn, at: Option<Timestamp>) {
        match turn {
            Turn::Open => {}
            Turn::None => self.conversation.forget_open_calls(),
            Turn::Finished | Turn::Interrupted | Turn::Failed(_) => self.conversation.end_turn(),
        }
        if turn != self.turn || matches!(turn, Turn::Failed(_)) {
            if turn == Turn::Finished {
                self.conversation.turns.finished_at = at;
            }
            self.turn = turn;
            self.turn_since = at;
        }
    }

    fn take(
        &mut self,
        record: &Record<'_>,
        at: Option<Timestamp>,
        activity: &Activity<'_>,
        far_back: bool,
    ) {
        self.conversation.take(at, activity, far_back);
        self.setbacks.note_activity(record, at, activity);
        // An attachment joins the running turn, so it does not begin one.
        let may_begin_turn = record.kind.name() != "attachment";
        match activity {
            Activity::Error(_) => {
                self.conversation.active(at);
                self.set_turn(Turn::Failed(decode::failure(record)), at);
            }
            Activity::Reply { last, .. } => {
                self.note_activity(if *last { Turn::Finished } else { Turn::Open }, at);
                // Claude Code may go on by itself after a reply that was cut off.
                let is_cut_off =
                    record.message.as_ref().is_some_and(|it| it.stop_reason.name() == "max_tokens");
                if *last && !is_cut_off {
                    self.stop_hooks = StopHooks::Awaited;
                }
            }
            Activity::Prompt { text, .. }
            | Activity::Notice(Notice::Task | Notice::Scheduled | Notice::Shell, text)
                if may_begin_turn =>
            {
                self.is_warm_up = text == "Warmup" && self.turn == Turn::None;
                self.spoken += text.len() as u64 / 4;
                self.has_spawned = false;
                // A prompt begins a new turn even if Esc left the last one open.
                self.set_turn(Turn::None, at);
                self.conversation.begin_turn(at);
                // Only a person can type a `!` command, so the turn that it begins is theirs.
                if matches!(activity, Activity::Notice(Notice::Shell, _)) {
                    self.conversation.note_person(at, at);
                }
                self.cache.may_have_asked(at);
                self.note_activity(Turn::Open, at);
            }
            Activity::ToolStart { tool, .. } if decode::spawns(tool) => self.has_spawned = true,
            Activity::ToolEnd { .. } => {
                self.cache.may_have_asked(at);
                self.note_activity(Turn::Open, at);
            }
            Activity::Notice(Notice::Interrupted, _) => self.note_activity(Turn::Interrupted, at),
            Activity::Notice(Notice::Command, command)
                if command.split(' ').next() == Some("/clear") && self.turn == Turn::None =>
            {
                self.cleared_at = at;
            }
            Activity::Notice(Notice::CommandOutput, output)
                if output.starts_with("Set model to")
                    || output.starts_with("Set effort level to") =>
            {
                self.cache.void();
            }
            Activity::Notice(Notice::Compacted, _) => self.compact(record, at),
            _ => {}
        }
    }

    /// Ends a turn whose last reply has no stop reason, as with older versions and gateways.
    fn finish_quiet_turn(&mut self, at: Option<Timestamp>) {
        if self.turn == Turn::Open
            && self.decoder.replies.spoke_last()
            && self.conversation.current_tool().is_none()
        {
            self.set_turn(Turn::Finished, at);
        }
    }

    fn note_activity(&mut self, turn: Turn, at: Option<Timestamp>) {
        self.conversation.active(at);
        self.closed = false;
        self.stop_hooks = StopHooks::NotDue;
        self.set_turn(turn, at);
    }

    fn replied(
        &mut self,
        record: &Record<'_>,
        message: &Message<'_>,
        usage: &Usage<'_>,
        at: Option<Timestamp>,
    ) {
        let (id, context, tokens) =
            (self.decoder.replies.latest(), usage.context(), usage.tokens());
        self.cache.billed(tokens);
        if let Some(same) = self.reply.as_mut().filter(|last| id.is_some() && last.id == id) {
            same.tokens = context;
        } else {
            let model = match &self.reply {
                Some(last) if last.model == message.model.name() => last.model.clone(),
                _ => text::excerpt(&message.model.text().unwrap_or_default(), 200),
            };
            let asked_for = match (record.requested_model.name(), &self.decoder.selected_model) {
                ("", Some(selected)) if selected.starts_with(&model) => selected.as_str(),
                ("", _) => &model,
                (requested, _) => requested,
            };
            let extended = asked_for.contains("[1m]") || asked_for.ends_with("-1m");
            let after_compaction = self.compacted.is_some();
            if let Some(last) = &self.reply {
                if last.model != model || last.extended != extended {
                    self.peak = 0;
                    self.sustained = 0;
                } else if !after_compaction {
                    self.sustained = self.sustained.max(last.tokens.min(context));
                }
            }
            if self.opening.is_none() || after_compaction {
                let overhead = context.saturating_sub(self.spoken);
                self.opening = Some(Opening { overhead, after_compaction });
            }
            self.cache.answered(at);
            let effort = record.effort.text().map(|effort| text::excerpt(&effort, 200));
            self.reply = Some(Reply { id, model, extended, effort, tokens: context });
            self.replies = self.replies.saturating_add(1);
            self.compacted = None;
        }
        self.peak = self.peak.max(context);
        self.conversation.context(at, context);
    }

    fn compact(&mut self, record: &Record<'_>, at: Option<Timestamp>) {
        let meta = record.compact_metadata.get::<Compaction>();
        if meta.as_ref().is_some_and(|meta| meta.trigger.as_deref() == Some("auto")) {
            self.sustained = 0;
        }
        let estimate = meta.and_then(|meta| meta.post_tokens).map(u64::from);
        self.compacted = Some(Compacted { estimate });
        self.spoken = estimate.unwrap_or_default();
        self.opening = None;
        self.cache.void();
        if let Some(estimate) = estimate {
            self.conversation.context(at, estimate);
        }
    }

    /// Notes what a record says about the session, apart from the conversation.
    fn note(&mut self, record: &Record<'_>, at: Option<Timestamp>) {
        self.setbacks.note_record(record, at);
        if self.cwd.is_none() {
            self.cwd = record.cwd.string();
        }
        if record.version.is_present() && self.version.as_deref() != Some(record.version.name()) {
            self.version = record.version.string();
        }
        if let Some(mode) = record.permission_mode.text() {
            self.permission_mode = Some(text::excerpt(&mode, 40));
        }
        let title = |title: Lazy<'_>| title.text().map(|title| text::excerpt(&title, 200));
        match (record.kind.name(), record.subtype.name(), &record.message) {
            ("assistant", _, Some(message @ Message { usage: Some(usage), .. }))
                if usage.context() > 0 && !record.is_api_error_message.is_true() =>
            {
                self.replied(record, message, usage, at);
            }
            ("system", "turn_duration", _) => {
                self.background_agents =
                    record.pending_background_agent_count.count().unwrap_or_default();
                self.has_spawned = false;
                self.stop_hooks = StopHooks::EndedAt(at.unwrap_or_default());
                if self.turn == Turn::Open || self.turn == Turn::None {
                    self.set_turn(Turn::Finished, at);
                }
            }
            // Claude Code's recap for an absent user refreshes the cache, but records no usage.
            ("system", "away_summary", _) => {
                self.cache.refreshed(at);
                self.finish_quiet_turn(at);
            }
            // The Stop hooks have run. The turn ends unless one of them reported an error.
            ("system", "stop_hook_summary", _) => {
                if matches!(record.hook_errors.raw(), "" | "[]") {
                    self.stop_hooks = StopHooks::EndedAt(at.unwrap_or_default());
                    self.finish_quiet_turn(at);
                } else {
                    self.stop_hooks = StopHooks::NotDue;
                }
            }
            ("api-request", ..) if record.query_source.name().starts_with("repl_main_thread") => {
                self.cache.may_have_asked(at);
            }
            // The mode that follows a plan is written only with the next prompt.
            ("attachment", ..)
                if record.attachment.raw().starts_with(r#"{"type":"plan_mode_exit""#) =>
            {
                self.permission_mode.take_if(|mode| mode == "plan");
            }
            ("ai-title", ..) => self.ai_title = title(record.ai_title),
            ("custom-title", ..) => self.custom_title = title(record.custom_title),
            ("cost-state", ..) => (self.closed, self.has_stale_queue) = (true, true),
            _ => {}
        }
    }
}

impl Fold for Summary {
    type Context<'a> = Reader<'a>;

    fn feed(&mut self, line: &[u8], far_back: bool, reader: Reader<'_>) -> Option<()> {
        if far_back && record::is_bulk(line) {
            self.decoder.replies.saw(Since::ToolResult);
            return Some(());
        }
        let record = Record::parse(line)?;
        let Decoded { at, mut activities } = self.decoder.decode(&record, far_back, reader);
        if reader.parent.is_none()
            && (record.is_sidechain.is_true() || record.agent_id.is_present())
        {
            // Older versions put subagents' lines in the session's file. Only their cost counts.
            activities.retain(|activity| matches!(activity, Activity::Charge(_)));
        } else {
            self.note(&record, at);
        }
        for activity in &activities {
            if let Activity::ToolStart { id, tool, .. } = activity {
                if reader.parent.is_some() && decode::spawns(tool) {
                    self.spawn_calls.insert(digest(id));
                }
                // Far back, tool results are skipped, so this call would never be closed.
                if far_back {
                    continue;
                }
            }
            // What was queued when the session closed has run in another session, or not at all.
            if matches!(activity, Activity::Prompt { .. } | Activity::Queued(_))
                && std::mem::take(&mut self.has_stale_queue)
            {
                self.conversation.take(at, &Activity::Withdrawn, far_back);
            }
            // A killed process leaves its queue with no such record, and the same words may come again.
            if let Activity::Prompt { text, .. } = activity
                && record.prompt_source.name() == "typed"
            {
                self.conversation.dequeue(&message::fingerprint(text));
            }
            self.take(&record, at, activity, far_back);
        }
        Some(())
    }

    /// Whether the tail that was read is enough: it settles the cache's lifetime and has two
    /// replies. Two prove that all of the last reply, and its request, have been read.
    fn has_enough(&self) -> bool {
        self.replies >= 2 && self.cache.has_enough()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::shared::properties::samples;
    use crate::model::settings::Settings;
    use crate::system::files;

    #[test]
    fn leaving_out_the_bulk_changes_no_total_and_no_landmark() {
        let mut left_out = 0;
        for path in samples(&crate::agents::claude::Claude, ".jsonl") {
            let text = std::fs::read_to_string(&path).unwrap();
            let session_id = files::name_of(&path).trim_end_matches(".jsonl");
            let reader = Reader { session_id, ..Reader::default() };
            let read = |far_back| {
                let mut summary = Summary::default();
                for line in text.lines() {
                    summary.feed(line.as_bytes(), far_back, reader).unwrap();
                }
                let Summary { conversation, reply, peak, .. } = summary;
                let usage = conversation.ledger.usage(&Settings::default(), Timestamp::default());
                let turns = conversation.turns;
                (usage, reply, peak, turns.human_at, turns.arrivals, turns.compacted_at)
            };
            left_out += text.lines().filter(|line| record::is_bulk(line.as_bytes())).count();
            assert_eq!(read(true), read(false), "{}", path.display());
        }
        assert!(left_out > 100, "{left_out}");
    }

    #[test]
    fn our_queued_message_is_read_when_the_tool_returns_and_not_when_it_is_taken_back() {
        let (queued_at, ended_at) = ("2026-01-01T10:00:00.000Z", "2026-01-01T10:05:00.000Z");
        let text = "[agent-watchdog] stop";
        let enqueue = serde_json::json!({"type": "queue-operation", "operation": "enqueue", "content": text, "timestamp": queued_at});
        let taken_back = serde_json::json!({"type": "queue-operation", "operation": "popAll"});
        let result = serde_json::json!({"type": "user", "timestamp": ended_at, "message": {"content": [{"type": "tool_result", "tool_use_id": "a"}]}});
        let attachment = serde_json::json!({"type": "attachment", "timestamp": queued_at, "attachment": {"type": "queued_command", "prompt": text}});
        for (last, read_at) in [(&attachment, Some(ended_at)), (&taken_back, None)] {
            let mut summary = Summary::default();
            for record in [&enqueue, &result, last] {
                summary.feed(record.to_string().as_bytes(), false, Reader::default()).unwrap();
            }
            let found = summary.conversation.turns.marked_read_at.map(|at| at.to_string());
            assert_eq!(found.as_deref(), read_at);
        }
    }

    #[test]
    fn a_turn_winds_up_from_its_last_reply_until_just_after_its_hooks_unless_it_goes_on() {
        let reply = |stop_reason: &str| {
            let content = serde_json::json!([{"type": "text", "text": "done"}]);
            let message =
                serde_json::json!({"id": "m", "stop_reason": stop_reason, "content": content});
            serde_json::json!({"type": "assistant", "message": message})
        };
        let hooks = |errors: &[&str]| serde_json::json!({"type": "system", "subtype": "stop_hook_summary", "hookErrors": errors, "timestamp": "1970-01-01T00:00:10Z"});
        for (records, now, is_winding_up) in [
            (vec![reply("end_turn")], 60_000, true),
            (vec![reply("max_tokens")], 60_000, false),
            (vec![reply("end_turn"), hooks(&["more"])], 11_000, false),
            (vec![reply("end_turn"), hooks(&[])], 11_000, true),
            (vec![reply("end_turn"), hooks(&[])], 13_000, false),
        ] {
            let mut summary = Summary::default();
            for record in &records {
                summary.feed(record.to_string().as_bytes(), false, Reader::default()).unwrap();
            }
            let found =
                super::super::lifecycle::is_winding_up(&summary, Timestamp::from_millis(now));
            assert_eq!(found, is_winding_up, "{records:?} at {now}");
        }
    }

    #[test]
    fn a_prompt_is_not_taken_for_one_that_an_earlier_process_left_in_the_queue() {
        let enqueue =
            serde_json::json!({"type": "queue-operation", "operation": "enqueue", "content": "go"});
        let close = serde_json::json!({"type": "cost-state"});
        let prompt = serde_json::json!({"type": "user", "message": {"content": "go"}});
        let mut typed = prompt.clone();
        typed["promptSource"] = "typed".into();
        typed["origin"] = serde_json::json!({"kind": "human"});
        let other = serde_json::json!({"type": "mode"});
        for records in [&[&enqueue, &close, &enqueue, &prompt][..], &[&enqueue, &other, &typed]] {
            let mut summary = Summary::default();
            for (minute, record) in records.iter().enumerate() {
                let mut record = (*record).clone();
                record["timestamp"] = format!("2026-01-01T00:0{minute}:00.000Z").into();
                summary.feed(record.to_string().as_bytes(), false, Reader::default()).unwrap();
            }
            let arrived_at = Timestamp::parse("2026-01-01T00:02:00.000Z");
            assert_eq!(summary.conversation.turns.human_arrival, arrived_at);
        }
    }
}
