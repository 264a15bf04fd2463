//! Decoding a rollout record into activities.

use serde::{Deserialize, Serialize};

use super::identity::Identity;
use super::record::{self, Attribution, Choices, Info, Item, Payload, Record};
use super::spend::Counts;
use crate::agents::shared::pricing::ledger::Charge;
use crate::agents::shared::pricing::recorder::Identifiers;
use crate::agents::shared::transcript::activity::{
    Activity, CallOutcome, Content, Decoded, Notice, text_of,
};
use crate::model::text;
use crate::model::tokens::{Speed, Tokens};

/// Tools whose output includes timings, and so never repeats. Loop detection ignores their calls,
/// and compares the `item_completed` events that they produce instead.
const REPORTED_AS_ITEMS: [&str; 5] =
    ["exec", "exec_command", "shell", "shell_command", "apply_patch"];
/// Tools that only wait. Calling one repeatedly is not a loop.
const WAITS: [&str; 4] = ["wait", "wait_agent", "write_stdin", "sleep"];

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Decoder {
    speed: Speed,
    /// A turn has begun in this file.
    began: bool,
    /// The user did not trigger the current turn, and its prompt has not been decoded yet.
    injected: bool,
    replaying: bool,
    /// This rollout has a usage record for each response, so `running_total` is not charged.
    pub itemised: bool,
    running_total: Option<Counts>,
    /// The id of the latest turn that began.
    pub turn: Option<String>,
}

pub fn line(line: &[u8]) -> Option<Decoded<'_>> {
    Decoder::default().decode(&Record::parse(line)?, &Identity::default(), None)
}

impl Decoder {
    /// Decodes one record. Returns `None` if it is a copy from the thread's parent or fork source.
    /// `selected` is the model to charge if the record names none.
    pub fn decode<'a>(
        &mut self,
        record: &Record<'a>,
        identity: &Identity,
        selected: Option<&str>,
    ) -> Option<Decoded<'a>> {
        let payload = &record.payload;
        if self.is_replayed(record, identity) {
            let total = payload.info.get::<Info<'_>>().map(|info| info.total_token_usage);
            self.running_total = total.and_then(Counts::read).or(self.running_total);
            return None;
        }
        if payload.service_tier.is_present() {
            self.speed = Speed::named(payload.service_tier.name());
        }
        let speed = self.speed;
        let charge = |id: Option<u64>, tokens: Tokens| {
            let model = match payload.model.name() {
                "" => selected.unwrap_or("an unnamed model").to_owned().into(),
                named => named.into(),
            };
            Activity::Charge(Charge { id, model, speed, tokens })
        };
        let activity = match (record.kind.name(), payload.kind.name()) {
            ("token_usage_record", _) => {
                self.itemised = true;
                let id = payload.response_id.text().map(|id| text::stable_hash(id.as_bytes()));
                Counts::read(payload.usage).map(|counts| charge(id, counts.tokens()))
            }
            ("event_msg", "token_count") => {
                self.growth(payload, identity).map(|counts| charge(None, counts.tokens()))
            }
            ("compacted", _) => {
                Some(Activity::Notice(Notice::Compacted, "context compacted".into()))
            }
            ("response_item", "web_search_call") => {
                // Opening a page that a search has found is free.
                let action = payload.action.get::<Item<'_>>().unwrap_or_default();
                let search = Tokens { searches: 1, ..Tokens::default() };
                matches!(action.kind.name(), "search" | "").then(|| charge(None, search))
            }
            ("event_msg", event) => self.event(event, payload),
            ("response_item", kind) => tool_activity(kind, payload),
            _ => None,
        };
        Some(Decoded { at: record.timestamp.time(), activities: Vec::from_iter(activity) })
    }

    /// Identifies the record just decoded, so that a copy of it in another rollout is not charged
    /// twice. The timestamp is left out, because a copy has a new one.
    pub fn identifiers(&self, record: &Record<'_>) -> Identifiers {
        let hash = |words: &str| text::stable_hash(words.as_bytes());
        let record = text::stable_mix([
            hash(self.turn.as_deref().unwrap_or_default()),
            self.running_total.map_or(0, |counts| counts.total),
            hash(record.payload.id.raw()),
            hash(record.payload.action.raw()),
        ]);
        Identifiers { record, qualifiers: None }
    }

    fn is_replayed(&mut self, record: &Record<'_>, identity: &Identity) -> bool {
        let Record { kind, ordinal, payload, .. } = record;
        if let Some((ordinal, own_from)) = ordinal.count().zip(identity.own_from) {
            return ordinal < own_from;
        }
        if identity.inherits && kind.name() == "session_meta" {
            self.replaying = payload.id.name() != identity.id;
        } else if identity.inherits && payload.turn_id.is_present() {
            self.replaying = identity.is_older_turn(payload.turn_id.name());
        }
        self.replaying
    }

    /// The growth of the running token total, for rollouts that have no usage records.
    fn growth(&mut self, payload: &Payload<'_>, identity: &Identity) -> Option<Counts> {
        if self.itemised {
            return None;
        }
        let info: Info<'_> = payload.info.get()?;
        let last = Counts::read(info.last_token_usage)?;
        let total = Counts::read(info.total_token_usage)?;
        let before = self.running_total.replace(total);
        // A file that continues another may begin by repeating that file's last count.
        let repeats = if identity.rewound {
            !self.began
        } else {
            identity.inherits && identity.paginated && total != last
        };
        if before.is_none() && repeats { None } else { total.added_since(before, last) }
    }

    fn event<'a>(&mut self, event: &str, payload: &Payload<'a>) -> Option<Activity<'a>> {
        match event {
            "thread_settings_applied" => {
                let settings: Choices<'_> = payload.thread_settings.get().unwrap_or_default();
                self.speed = Speed::named(settings.service_tier.name());
                None
            }
            "task_started" => {
                self.began = true;
                self.turn = payload.turn_id.string();
                let attribution = payload.turn_attribution.get::<Attribution<'_>>();
                self.injected = attribution.is_some_and(|by| by.turn_trigger.name() != "user");
                None
            }
            "task_complete" if payload.error.is_present() => {
                Some(Activity::Error(record::error_message(payload.error)))
            }
            "turn_aborted" => Some(Activity::Notice(Notice::Interrupted, "interrupted".into())),
            "user_message" => Some(self.prompt(text_of(payload.message))),
            "agent_message" => Some(Activity::Reply { text: Content(payload.message), last: true }),
            "item_completed" => self.item(&payload.item.get()?),
            _ => None,
        }
    }

    fn prompt(&mut self, text: String) -> Activity<'static> {
        Activity::Prompt { text, typed: !std::mem::take(&mut self.injected) }
    }

    fn item<'a>(&mut self, item: &Item<'a>) -> Option<Activity<'a>> {
        let (tool, input, output) = match item.kind.name() {
            "UserMessage" => return Some(self.prompt(text_of(item.content))),
            "AgentMessage" => {
                return Some(Activity::Reply { text: Content(item.content), last: true });
            }
            "Plan" => return Some(Activity::Reply { text: Content(item.text), last: false }),
            "CommandExecution" if item.source.name() == "user_shell" => {
                return Some(Activity::Notice(Notice::Shell, text_of(item.aggregated_output)));
            }
            "CommandExecution" => ("shell", item.command, item.aggregated_output),
            "FileChange" => ("apply_patch", item.changes, item.status),
            "McpToolCall" => (item.tool.name(), item.arguments, item.result),
            _ => return None,
        };
        let (outcome, output) = match item.status.name() {
            "completed" => (CallOutcome::Done, Content(output)),
            "declined" => (CallOutcome::Denied, Content::default()),
            _ => (CallOutcome::Failed, Content(output)),
        };
        Some(Activity::ToolRun { tool, input: Content(input), output, outcome })
    }
}

/// Decodes a tool call that the model made, or its output.
fn tool_activity<'a>(kind: &str, payload: &Payload<'a>) -> Option<Activity<'a>> {
    let (id, tool) = (payload.call_id.name(), payload.name.name());
    let may_loop = !REPORTED_AS_ITEMS.contains(&tool) && !WAITS.contains(&tool);
    Some(match kind {
        "function_call" => {
            Activity::ToolStart { id, tool, input: Content(payload.arguments), may_loop }
        }
        "function_call_output" => {
            Activity::ToolEnd { id, output: Content(payload.output), outcome: CallOutcome::Done }
        }
        // A custom tool only wraps other calls, so loop detection uses their completed items.
        "custom_tool_call" => {
            Activity::ToolStart { id, tool, input: Content(payload.input), may_loop: false }
        }
        "custom_tool_call_output" => {
            // A script's output repeats that of its items, unless the script itself went wrong.
            let raw = payload.output.raw();
            let is_repeat = ["Script completed", "rejected by user", "aborted by user"]
                .iter()
                .any(|sign| raw[..raw.floor_char_boundary(300)].contains(sign));
            let output = if is_repeat { Content::default() } else { Content(payload.output) };
            Activity::ToolEnd { id, output, outcome: CallOutcome::Done }
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use crate::agents::codex::Codex;
    use crate::agents::timeline;
    use crate::model::timeline::Entry;
    use crate::model::timeline::EntryKind::{self, Call, Prompt, Reply};

    #[test]
    fn a_turn_reads_as_prompt_call_result_and_reply_with_nothing_twice() {
        let rollout = include_str!("../../../tests/samples/codex/tools/cut-at-approval.jsonl");
        let entries: Vec<Entry> = rollout
            .lines()
            .flat_map(|line| timeline::entries(&Codex, line.as_bytes(), 0))
            .map(Entry::cut)
            .collect();
        let kinds: Vec<EntryKind> = entries.iter().take(4).map(|entry| entry.kind).collect();
        assert_eq!(kinds, [Prompt, Call, EntryKind::Result, Reply]);
        assert_eq!((&*entries[2].text, &*entries[3].text), ("hello", "done-1"));
        assert_eq!(entries.iter().filter(|entry| entry.kind == EntryKind::Error).count(), 3);
    }
}
