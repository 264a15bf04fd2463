//! Folding a rollout's lines into what is true of its thread now.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::decode::Decoder;
use super::identity::{self, Identity};
use super::record::{Choices, Info, Item, Limit, Limits, Payload, Record};
use super::replay::Replay;
use super::spend::Counts;
use super::{permissions, readable, setback};
use crate::agents::shared::pricing::meter::{ChargeSink, Metered, Totals, opens_with};
use crate::agents::shared::transcript::activity::{Activity, Decoded, Notice};
use crate::agents::shared::transcript::conversation::Conversation;
pub use crate::agents::shared::transcript::conversation::Turn;
use crate::model::session::RateLimit;
use crate::model::setback::Setback;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::follow::Fold;
use crate::system::json::Lazy;

/// A model and an effort. Either is `None` when left to the default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub model: Option<String>,
    pub effort: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Context {
    Measured(u64),
    /// Codex's own estimate after a compaction.
    Estimated(u64),
    /// The thread was compacted, and Codex has given no estimate yet.
    Unknown,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Spawn {
    pub task: String,
    pub requested: Choice,
}

/// A thread's current state. Only the fields that metering needs are serialised.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    #[serde(skip)]
    pub conversation: Conversation,
    #[serde(skip)]
    pub turn: Turn,
    #[serde(skip)]
    pub turn_at: Option<Timestamp>,
    pub choice: Choice,
    #[serde(skip)]
    pub context: Option<Context>,
    #[serde(skip)]
    pub window: Option<u64>,
    #[serde(skip)]
    pub limits: Vec<RateLimit>,
    #[serde(skip)]
    pub limits_at: Option<Timestamp>,
    /// The used-up window that resets last, whether it is the account's or one model's.
    #[serde(skip)]
    full_window: Option<RateLimit>,
    /// Why the latest failed turn failed, if a later one may succeed.
    #[serde(skip)]
    pub setback: Option<Setback>,
    #[serde(skip)]
    pub never_prompts: bool,
    /// The plan that the latest turn proposed, until something shows that its menu has closed.
    #[serde(skip)]
    pub proposed_plan: Option<String>,
    /// `plan` in Plan mode, and otherwise the sandbox of the latest turn.
    #[serde(skip)]
    pub permission_mode: Option<String>,
    /// The effort of the latest turn outside Plan mode, which has an effort of its own.
    #[serde(skip)]
    pub working_effort: Option<String>,
    /// The subagents that this thread started, by their thread id.
    pub spawns: BTreeMap<String, Spawn>,
    /// What this turn's calls of `spawn_agent` asked for, by call id.
    requested: HashMap<String, Choice>,
    decoder: Decoder,
    replay: Replay,
}

impl Fold for Summary {
    type Context<'a> = &'a Identity;

    fn feed(&mut self, line: &[u8], far_back: bool, identity: &Identity) -> Option<()> {
        if far_back && is_model_input(line) {
            return Some(());
        }
        let record = Record::parse(line)?;
        let selected = self.choice.model.as_deref();
        if let Some(Decoded { at, activities }) = self.decoder.decode(&record, identity, selected) {
            self.note(at, record.kind.name(), &record.payload);
            for activity in &activities {
                self.take(at, activity, far_back);
            }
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

impl Metered for Summary {
    type Meter = Self;

    fn meter(
        meter: &mut Self,
        line: &[u8],
        identity: &Identity,
        book: &mut ChargeSink<'_>,
    ) -> Option<()> {
        let is_free = is_model_input(line)
            || (opens_with!(line, br#""payload":{"type":"item_completed""#)
                && !opens_with!(line, b"SubAgentActivity"))
            || (meter.decoder.itemised && opens_with!(line, br#""payload":{"type":"token_count""#))
            || opens_with!(line, br#""type":"world_state","payload""#);
        if is_free {
            return Some(());
        }
        let record = Record::parse(line)?;
        let selected = meter.choice.model.as_deref();
        let Some(decoded) = meter.decoder.decode(&record, identity, selected) else {
            meter.replay.enter(&record, book);
            return Some(());
        };
        meter.note(decoded.at, record.kind.name(), &record.payload);
        for activity in &decoded.activities {
            if matches!(activity, Activity::ToolStart { .. }) {
                meter.take(decoded.at, activity, true);
            }
        }
        if record.payload.kind.name() == "task_started" && !identity.is_subagent {
            book.turn_begins();
        }
        book.enter(&decoded, meter.decoder.identifiers(&record));
        Some(())
    }

    fn adopt(&mut self, meter: Self, totals: Totals) {
        self.conversation.ledger = totals.own;
        self.spawns = meter.spawns;
    }
}

/// Whether a line is model input, which is most of a rollout's bytes and is skipped when metering
/// or far back in the file. Lines that spawn a subagent or search the web do not count.
fn is_model_input(line: &[u8]) -> bool {
    opens_with!(line, br#""type":"response_item","payload""#)
        && !opens_with!(line, b"spawn_agent")
        && !opens_with!(line, b"web_search_call")
}

impl Summary {
    pub fn tokens(&self) -> Option<u64> {
        match self.context? {
            Context::Measured(tokens) | Context::Estimated(tokens) => Some(tokens),
            Context::Unknown => None,
        }
    }

    fn take(&mut self, at: Option<Timestamp>, activity: &Activity<'_>, far_back: bool) {
        self.conversation.take(at, activity, far_back);
        match activity {
            Activity::Charge(_) => return,
            Activity::Reply { text, .. } if !far_back && text.raw().contains("</") => {
                let words = readable::WRAPPERS.strip(&text.text().unwrap_or_default());
                self.conversation.show_reply(at, &words);
            }
            Activity::Notice(Notice::Compacted, _) => return self.context = Some(Context::Unknown),
            Activity::Notice(Notice::Interrupted, _) => self.set_turn(Turn::Interrupted, at),
            Activity::Error(why) => self.set_turn(Turn::Failed(text::excerpt(why, 120)), at),
            Activity::ToolStart { id, tool: "spawn_agent", input, .. } => {
                let arguments = input.text().unwrap_or_default();
                let asked: Choices<'_> = serde_json::from_str(&arguments).unwrap_or_default();
                self.requested
                    .insert((*id).to_owned(), Choice::of(asked.model, asked.reasoning_effort));
            }
            _ => {}
        }
        self.conversation.active(at);
    }

    /// Applies what a record says about the thread's turn, settings and context.
    fn note(&mut self, at: Option<Timestamp>, kind: &str, payload: &Payload<'_>) {
        match (kind, payload.kind.name()) {
            ("turn_context", _) => {
                self.set_choice(payload.model, payload.effort);
                self.never_prompts = payload.approval_policy.name() == "never";
                if permissions::is_plan(payload.collaboration_mode) {
                    self.permission_mode = Some("plan".into());
                } else {
                    let sandbox = permissions::sandbox(payload.sandbox_policy);
                    self.permission_mode =
                        Some(text::excerpt(&sandbox, 40)).filter(|name| !name.is_empty());
                    self.working_effort.clone_from(&self.choice.effort);
                }
            }
            ("event_msg", "thread_settings_applied") => {
                let settings: Choices<'_> = payload.thread_settings.get().unwrap_or_default();
                self.set_choice(settings.model, settings.reasoning_effort);
                // A person cannot change the mode or the model while the plan menu is open.
                if self.turn != Turn::Open {
                    self.proposed_plan = None;
                }
            }
            ("event_msg", "token_count") => self.count(at, payload),
            ("event_msg", "task_started") => {
                self.set_turn(Turn::Open, at);
                self.proposed_plan = None;
                self.set_window(payload.model_context_window);
            }
            ("event_msg", "task_complete") if !payload.error.is_present() => {
                self.set_turn(Turn::Finished, at);
                self.conversation.turns.finished_at = at;
            }
            ("event_msg", "task_complete") => {
                self.setback = setback::of(payload.error, self.full_window.as_ref(), at);
            }
            ("event_msg", "item_completed") => {
                self.conversation.active(at);
                if payload.item.raw().contains("SubAgentActivity") {
                    self.note_spawn(&payload.item.get().unwrap_or_default());
                }
                if payload.item.raw().contains(r#""Plan""#) {
                    let item: Item<'_> = payload.item.get().unwrap_or_default();
                    if item.kind.name() == "Plan" {
                        self.proposed_plan = Some(item.text.string().unwrap_or_default());
                    }
                }
            }
            ("response_item", "reasoning") => self.conversation.active(at),
            _ => {}
        }
    }

    fn set_choice(&mut self, model: Lazy<'_>, effort: Lazy<'_>) {
        if model.text().is_some_and(|model| !model.is_empty()) {
            self.choice = Choice::of(model, effort);
        }
    }

    fn set_turn(&mut self, turn: Turn, at: Option<Timestamp>) {
        if turn == Turn::Open {
            self.conversation.forget_open_calls();
        } else {
            self.conversation.end_turn();
        }
        self.turn = turn;
        self.turn_at = at;
        self.requested.clear();
        self.conversation.active(at);
    }

    fn note_spawn(&mut self, item: &Item<'_>) {
        let started = item.kind.name() == "SubAgentActivity" && item.stage.name() == "started";
        if started && let Some(child) = item.agent_thread_id.string() {
            let requested = self.requested.remove(item.id.name()).unwrap_or_default();
            let task = identity::task_name(item.agent_path.name());
            self.spawns.entry(child).or_insert(Spawn { task, requested });
        }
    }

    fn count(&mut self, at: Option<Timestamp>, payload: &Payload<'_>) {
        self.limit(at, &payload.rate_limits.get().unwrap_or_default());
        let info: Info<'_> = payload.info.get().unwrap_or_default();
        self.set_window(info.model_context_window);
        let Some(last) = Counts::read(info.last_token_usage) else { return };
        let context = if last.input == 0 { Context::Estimated } else { Context::Measured };
        self.context = Some(context(last.total));
        self.conversation.context(at, last.total);
    }

    fn set_window(&mut self, window: Lazy<'_>) {
        self.window = window.count().filter(|size| *size > 0).or(self.window);
    }

    fn limit(&mut self, at: Option<Timestamp>, limits: &Limits<'_>) {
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
        if windows.is_empty() {
            return;
        }
        let full = windows.iter().filter(|window| window.used_pct >= 100.0);
        self.full_window = full.max_by_key(|window| window.resets_at).cloned();
        // Only the `codex` limit, or an unnamed one, is the account's. Other ids limit a single
        // model.
        if matches!(limits.limit_id.name(), "" | "codex") {
            self.limits = windows;
            self.limits_at = at;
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
