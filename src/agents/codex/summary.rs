//! Folding a rollout's lines into what is true of its thread now.

use std::collections::{BTreeMap, VecDeque};

use super::identity::{self, Identity};
use super::record::{self, Attribution, Choices, Info, Item, Limit, Limits, Payload, Record};
use super::spend::Counts;
use crate::agents::shared::pricing::ledger::Charge;
pub use crate::agents::shared::transcript::conversation::Turn;
use crate::agents::shared::transcript::conversation::{Conversation, digest};
use crate::model::session::RateLimit;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::follow::Fold;
use crate::system::json::Lazy;

const MAX_OPEN_CALLS: usize = 32;
/// Their output carries timings, so it never repeats. The items that they complete are compared instead.
const REPORTED_AS_ITEMS: [&str; 5] =
    ["exec", "exec_command", "shell", "shell_command", "apply_patch"];
/// Waiting again is not a loop.
const WAITS: [&str; 4] = ["wait", "wait_agent", "write_stdin", "sleep"];

/// A model and an effort. Either is `None` when left to the default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    pub model: Option<String>,
    pub effort: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Context {
    Measured(u64),
    /// Codex's own guess after a compaction.
    Estimated(u64),
    /// Compacted, and not yet guessed at.
    Unknown,
}

#[derive(Debug)]
pub struct Spawn {
    pub task: String,
    pub requested: Choice,
}

#[derive(Debug)]
struct OpenCall {
    id: u64,
    tool: String,
    requested: Choice,
}

#[derive(Debug, Default)]
pub struct Summary {
    pub conversation: Conversation,
    pub turn: Turn,
    pub turn_at: Option<Timestamp>,
    pub choice: Choice,
    pub context: Option<Context>,
    pub window: Option<u64>,
    pub limits: Vec<RateLimit>,
    pub never_prompts: bool,
    /// By the child's thread id.
    pub spawns: BTreeMap<String, Spawn>,
    open_calls: VecDeque<OpenCall>,
    fast: bool,
    /// A program began this turn, and its message has yet to show.
    injected: bool,
    replaying: bool,
    /// Each response has a usage record, so the running total is not needed.
    itemised: bool,
    running_total: Option<Counts>,
}

impl Fold for Summary {
    type Context<'a> = &'a Identity;

    fn feed(&mut self, line: &[u8], far_back: bool, identity: &Identity) -> Option<()> {
        if far_back && is_model_input(line) {
            return Some(());
        }
        let Record { timestamp, ordinal, kind, payload } = Record::parse(line)?;
        if self.is_replayed(kind.name(), ordinal, &payload, identity) {
            let total = payload.info.get::<Info<'_>>().map(|info| info.total_token_usage);
            self.running_total = total.and_then(Counts::read).or(self.running_total);
            return Some(());
        }
        let at = timestamp.time();
        match (kind.name(), payload.kind.name()) {
            ("turn_context", _) => {
                self.choose(payload.model, payload.effort);
                self.never_prompts = payload.approval_policy.name() == "never";
            }
            ("token_usage_record", _) => {
                self.itemised = true;
                let id = payload.response_id.text().map(|id| digest(&*id));
                self.charge(id, at, payload.model.name(), Counts::read(payload.usage));
            }
            ("compacted", _) => {
                self.context = Some(Context::Unknown);
                self.conversation.compacted(at);
            }
            ("event_msg", "thread_settings_applied") => {
                let settings: Choices<'_> = payload.thread_settings.get().unwrap_or_default();
                self.choose(settings.model, settings.reasoning_effort);
                self.fast = matches!(settings.service_tier.name(), "fast" | "priority");
            }
            ("event_msg", "token_count") => self.count(at, &payload, identity),
            ("event_msg", event) => self.event(at, event, &payload),
            ("response_item", item) => self.exchange(at, item, &payload),
            _ => {}
        }
        Some(())
    }

    fn has_enough(&self) -> bool {
        self.turn != Turn::None
            && self.context.is_some()
            && self.window.is_some()
            && self.choice.model.is_some()
    }
}

/// Most of a rollout's bytes, and of no use to totals or landmarks unless it spawns a child.
fn is_model_input(line: &[u8]) -> bool {
    let start = &line[..line.len().min(256)];
    let has = |words: &[u8]| memchr::memmem::find(start, words).is_some();
    has(br#""type":"response_item","payload""#) && !has(b"spawn_agent")
}

impl Summary {
    pub fn tokens(&self) -> Option<u64> {
        match self.context? {
            Context::Measured(tokens) | Context::Estimated(tokens) => Some(tokens),
            Context::Unknown => None,
        }
    }

    pub fn current_tool(&self) -> Option<&str> {
        self.open_calls.back().map(|call| call.tool.as_str())
    }

    fn is_replayed(
        &mut self,
        kind: &str,
        ordinal: Lazy<'_>,
        payload: &Payload<'_>,
        identity: &Identity,
    ) -> bool {
        if let Some((ordinal, own_from)) = ordinal.count().zip(identity.own_from) {
            return ordinal < own_from;
        }
        if identity.inherits && kind == "session_meta" {
            self.replaying = payload.id.name() != identity.id;
        } else if identity.inherits && payload.turn_id.is_present() {
            self.replaying = identity.is_older_turn(payload.turn_id.name());
        }
        self.replaying
    }

    fn choose(&mut self, model: Lazy<'_>, effort: Lazy<'_>) {
        if model.text().is_some_and(|model| !model.is_empty()) {
            self.choice = Choice::of(model, effort);
        }
    }

    fn event(&mut self, at: Option<Timestamp>, event: &str, payload: &Payload<'_>) {
        match event {
            "task_started" => {
                self.turn_to(Turn::Open, at);
                self.widen(payload.model_context_window);
                let attribution = payload.turn_attribution.get::<Attribution<'_>>();
                self.injected = attribution.is_some_and(|by| by.turn_trigger.name() != "user");
            }
            "task_complete" if payload.error.is_present() => {
                let why = text::excerpt(&record::error_message(payload.error), 120);
                self.turn_to(Turn::Failed(why), at);
            }
            "task_complete" => {
                self.turn_to(Turn::Finished, at);
                self.conversation.turns.finished_at = at;
            }
            "turn_aborted" => self.turn_to(Turn::Interrupted, at),
            "user_message" => self.prompt(at, &record::text_of(payload.message)),
            "agent_message" => self.conversation.reply(at, &record::text_of(payload.message)),
            "item_completed" => self.item(at, &payload.item.get().unwrap_or_default()),
            _ => return,
        }
        self.conversation.active(at);
    }

    fn turn_to(&mut self, turn: Turn, at: Option<Timestamp>) {
        (self.turn, self.turn_at) = (turn, at);
        self.open_calls.clear();
        self.conversation.turn_over();
    }

    fn prompt(&mut self, at: Option<Timestamp>, text: &str) {
        self.conversation.prompt(at, text, !std::mem::take(&mut self.injected));
    }

    fn item(&mut self, at: Option<Timestamp>, item: &Item<'_>) {
        let (tool, input, result) = match item.kind.name() {
            "UserMessage" => return self.prompt(at, &record::text_of(item.content)),
            "AgentMessage" => return self.conversation.reply(at, &record::text_of(item.content)),
            "SubAgentActivity" if item.stage.name() == "started" => return self.spawned(item),
            "CommandExecution" if item.source.name() != "user_shell" => {
                ("shell", item.command, item.aggregated_output)
            }
            "FileChange" => ("apply_patch", item.changes, item.status),
            "McpToolCall" => (item.tool.name(), item.arguments, item.result),
            _ => return,
        };
        self.conversation.call_started(item.id.name(), tool, input.raw());
        self.conversation.call_ended(
            at,
            item.id.name(),
            result.raw(),
            item.status.name() != "completed",
        );
    }

    fn spawned(&mut self, item: &Item<'_>) {
        let Some(child) = item.agent_thread_id.string() else { return };
        let call = self.open_calls.iter().find(|call| call.id == digest(item.id.name()));
        let requested = call.map(|call| call.requested.clone()).unwrap_or_default();
        let task = identity::task_name(item.agent_path.name());
        self.spawns.entry(child).or_insert(Spawn { task, requested });
    }

    /// A call that the model made, or the answer to one.
    fn exchange(&mut self, at: Option<Timestamp>, kind: &str, payload: &Payload<'_>) {
        let (id, tool) = (payload.call_id.name(), payload.name.name());
        match kind {
            "function_call" | "custom_tool_call" => {
                let arguments = (tool == "spawn_agent").then(|| payload.arguments.string());
                let arguments = arguments.flatten().unwrap_or_default();
                let asked: Choices<'_> = serde_json::from_str(&arguments).unwrap_or_default();
                if self.open_calls.len() == MAX_OPEN_CALLS {
                    self.open_calls.pop_front();
                }
                self.open_calls.push_back(OpenCall {
                    id: digest(id),
                    tool: text::excerpt(tool, 60),
                    requested: Choice::of(asked.model, asked.reasoning_effort),
                });
                if !REPORTED_AS_ITEMS.contains(&tool) && !WAITS.contains(&tool) {
                    let input = [payload.arguments.raw(), payload.input.raw()].concat();
                    self.conversation.call_started(id, tool, &input);
                }
            }
            "function_call_output" | "custom_tool_call_output" => {
                self.open_calls.retain(|call| call.id != digest(id));
                self.conversation.call_ended(at, id, payload.output.raw(), false);
            }
            "reasoning" => {}
            _ => return,
        }
        self.conversation.active(at);
    }

    fn count(&mut self, at: Option<Timestamp>, payload: &Payload<'_>, identity: &Identity) {
        self.limit(&payload.rate_limits.get().unwrap_or_default());
        let info: Info<'_> = payload.info.get().unwrap_or_default();
        self.widen(info.model_context_window);
        let Some(last) = Counts::read(info.last_token_usage) else { return };
        let context = if last.input == 0 { Context::Estimated } else { Context::Measured };
        self.context = Some(context(last.total));
        self.conversation.context(at, last.total);

        if !self.itemised
            && let Some(total) = Counts::read(info.total_token_usage)
        {
            let before = self.running_total.replace(total);
            // A fork by reference opens by repeating its parent's last count.
            if before.is_some() || !(identity.inherits && identity.paginated) || total == last {
                self.charge(None, at, "", total.added_since(before, last));
            }
        }
    }

    fn widen(&mut self, window: Lazy<'_>) {
        self.window = window.count().filter(|size| *size > 0).or(self.window);
    }

    fn charge(
        &mut self,
        id: Option<u64>,
        at: Option<Timestamp>,
        model: &str,
        counts: Option<Counts>,
    ) {
        let Some(tokens) = counts.map(Counts::tokens) else { return };
        let named = Some(model).filter(|model| !model.is_empty());
        let model = named.or(self.choice.model.as_deref()).unwrap_or("an unnamed model");
        self.conversation.ledger.count(Charge { id, at, model, fast: self.fast, tokens });
    }

    fn limit(&mut self, limits: &Limits<'_>) {
        let read = |window: Lazy<'_>| {
            let limit: Limit<'_> = window.get()?;
            Some(RateLimit {
                window_minutes: limit.window_minutes.count(),
                used_pct: limit.used_percent.get()?,
                resets_at: limit.resets_at.get().map(Timestamp::from_seconds),
            })
        };
        let windows: Vec<RateLimit> =
            [limits.primary, limits.secondary].into_iter().filter_map(read).collect();
        // Other ids are allowances for one model, not the account's.
        if !windows.is_empty() && matches!(limits.limit_id.name(), "" | "codex") {
            self.limits = windows;
        }
    }
}

impl Choice {
    fn of(model: Lazy<'_>, effort: Lazy<'_>) -> Self {
        let word = |field: Lazy<'_>| field.string().map(|word| text::excerpt(&word, 200));
        Self { model: word(model), effort: word(effort) }
    }
}

#[cfg(test)]
mod tests;
