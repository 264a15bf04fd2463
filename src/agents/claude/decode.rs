//! Decodes a transcript record into activities.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::record::{self, Attachment, Message, Origin, Record, Usage};
use super::replies::{Reader, Replies, Since};
use crate::agents::shared::pricing::ledger::Charge;
use crate::agents::shared::transcript::activity::{
    Activity, CallOutcome, Content, Decoded, Notice, text_of,
};
use crate::agents::shared::transcript::markup::tagged;
use crate::model::text;
use crate::model::tokens::Speed;
use crate::system::json::Lazy;

const TASK_NOTICE: &str = "<task-notification>";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Decoder {
    /// The model that was last requested. A reply's model name does not show the `[1m]` suffix.
    pub selected_model: Option<String>,
    pub replies: Replies,
}

pub fn line(line: &[u8]) -> Option<Decoded<'_>> {
    let record: Record<'_> = serde_json::from_slice(line).ok()?;
    Some(Decoder::default().decode(&record, false, Reader::default()))
}

pub fn spawns(tool: &str) -> bool {
    matches!(tool, "Agent" | "Task")
}

impl Decoder {
    /// Decodes one record. If it is `far_back` in the file, its tool calls are skipped, unless it
    /// is a subagent's record that may have started another subagent.
    pub fn decode<'a>(
        &mut self,
        record: &Record<'a>,
        far_back: bool,
        reader: Reader<'_>,
    ) -> Decoded<'a> {
        let activities = match (record.kind.name(), &record.message) {
            ("assistant", Some(message)) => {
                assistant(record, message, far_back, &mut self.replies, reader)
            }
            ("user", Some(message)) => {
                let activities = user(record, message);
                let is_prompt = matches!(
                    activities.first(),
                    Some(Activity::Prompt { .. } | Activity::Notice(Notice::Task, _))
                );
                self.replies.saw(if is_prompt { Since::Prompt } else { Since::ToolResult });
                activities
            }
            ("system", _) => system(record).into_iter().collect(),
            ("attachment", _) => {
                self.attachment(record.attachment.get().unwrap_or_default()).into_iter().collect()
            }
            ("queue-operation", _) if record.operation.name() == "enqueue" => {
                let queued = record.content.string().filter(|text| !text.starts_with(TASK_NOTICE));
                queued.map(strip_paste_tags).map(Activity::Queued).into_iter().collect()
            }
            ("queue-operation", _) if record.operation.name() == "popAll" => {
                vec![Activity::Withdrawn]
            }
            _ => Vec::new(),
        };
        Decoded { at: record.timestamp.time(), activities }
    }

    fn attachment<'a>(&mut self, attachment: Attachment<'a>) -> Option<Activity<'a>> {
        match attachment.kind.name() {
            "model" => {
                self.selected_model = attachment.identity.and_then(|identity| identity.model_id);
                None
            }
            "queued_command" => {
                let origin = origin(attachment.origin).unwrap_or_default();
                Some(incoming(text_of(attachment.prompt), &origin))
            }
            "model_call" => {
                let asked = attachment.sent.and_then(|sent| sent.model.string());
                self.selected_model = asked.or(self.selected_model.take());
                let tokens = attachment.came?.usage?.tokens();
                let model = self.selected_model.clone()?.into();
                Some(Activity::Charge(Charge { id: None, model, speed: Speed::Standard, tokens }))
            }
            _ => None,
        }
    }
}

fn assistant<'a>(
    record: &Record<'a>,
    message: &Message<'a>,
    far_back: bool,
    replies: &mut Replies,
    reader: Reader<'_>,
) -> Vec<Activity<'a>> {
    if record.is_api_error_message.is_true() {
        return vec![Activity::Error(text_of(message.content))];
    }
    if message.model.name() == "<synthetic>" {
        return Vec::new();
    }
    let content = message.content.raw();
    let may_spawn = || {
        reader.parent.is_some() && (content.contains("\"Agent\"") || content.contains("\"Task\""))
    };
    let mut calls =
        if !far_back || may_spawn() { record::blocks(message.content) } else { Vec::new() };
    calls.retain(|block| block.kind.name() == "tool_use");
    let last =
        calls.is_empty() && !matches!(message.stop_reason.name(), "" | "tool_use" | "pause_turn");

    let mut activities = Vec::new();
    if let Some(usage) = message.usage.as_ref().filter(|usage| usage.context() > 0) {
        let id = replies.identify(record, message, usage.context());
        let is_copy = reader.is_paid_elsewhere(record, id);
        let activity = if is_copy { Activity::Inherited } else { Activity::Charge };
        activities.extend(charges(message, usage, id).into_iter().map(activity));
    }
    activities.push(Activity::Reply { text: Content(message.content), last });
    activities.extend(calls.iter().map(|call| Activity::ToolStart {
        id: call.id.name(),
        tool: call.name.name(),
        input: Content(call.input),
        may_loop: true,
    }));
    activities
}

fn charges<'a>(message: &Message<'a>, usage: &Usage<'a>, id: Option<u64>) -> Vec<Charge<'a>> {
    let model = |name: Lazy<'a>| -> Cow<'a, str> { name.text().unwrap_or_default().into() };
    let speed = Speed::named(usage.speed.name());
    let mut charges =
        vec![Charge { id, model: model(message.model), speed, tokens: usage.tokens() }];
    for (nth, pass) in usage.iterations.iter().flatten().enumerate() {
        if pass.kind.name() == "advisor_message" {
            charges.push(Charge {
                id: id.map(|id| text::stable_mix([id, nth as u64])),
                model: model(pass.model),
                speed: Speed::Standard,
                tokens: pass.tokens(),
            });
        }
    }
    charges
}

fn user<'a>(record: &Record<'a>, message: &Message<'a>) -> Vec<Activity<'a>> {
    let (text, origin) = (text_of(message.content), origin(record.origin));
    if let Some(command) = command(&text) {
        return vec![command];
    }
    if record.is_compact_summary.is_true() || (record.is_meta.is_true() && origin.is_none()) {
        return Vec::new();
    }
    if text.starts_with("[Request interrupted by user") {
        return vec![Activity::Notice(Notice::Interrupted, "interrupted".into())];
    }
    let blocks = record::blocks(message.content);
    let results = blocks.iter().filter(|block| block.kind.name() == "tool_result");
    let results: Vec<_> = results
        .map(|result| Activity::ToolEnd {
            id: result.tool_use_id.name(),
            output: Content(result.content),
            outcome: if record.tool_denial_kind.is_present() {
                CallOutcome::Denied
            } else {
                CallOutcome::failed_if(result.is_error.is_true())
            },
        })
        .collect();
    match origin {
        _ if !results.is_empty() => results,
        Some(origin) => vec![incoming(text, &origin)],
        None if text.starts_with(TASK_NOTICE) || text.starts_with("<command-message>") => {
            vec![incoming(text, "")]
        }
        None if text.starts_with("<bash-") => {
            let typed = tagged(&text, "bash-input").map(|input| format!("!{input}"));
            let stream = |tag| tagged(&text, tag).unwrap_or_default();
            let printed = || [stream("bash-stdout"), stream("bash-stderr")].concat();
            vec![Activity::Notice(Notice::Shell, typed.unwrap_or_else(printed))]
        }
        None => {
            // Older versions name no origin, and wrap what the user did not type in tags.
            let typed = !record.prompt_source.is_present() && !text.trim_start().starts_with('<');
            vec![Activity::Prompt { text, typed }]
        }
    }
}

/// Decodes an incoming message as a prompt, or as the notice that a background task has ended.
fn incoming(text: String, origin: &str) -> Activity<'static> {
    if origin == "task-notification" || text.starts_with(TASK_NOTICE) {
        let summary = tagged(&text, "summary").unwrap_or("a background task has ended");
        return Activity::Notice(Notice::Task, summary.to_owned());
    }
    // A command that the model carries out, such as a skill, is a prompt wrapped in command tags.
    let command = text.starts_with("<command-message>").then(|| command_line(&text)).flatten();
    Activity::Prompt {
        text: command.unwrap_or_else(|| strip_paste_tags(text)),
        typed: origin == "human",
    }
}

/// Removes the tag lines that Claude Code puts around a long paste.
fn strip_paste_tags(prompt: String) -> String {
    let is_tag = |line: &str| line.trim_start_matches(['<', '/']).starts_with("pasted_content id=");
    if prompt.contains("<pasted_content id=") {
        return prompt.lines().filter(|line| !is_tag(line)).collect::<Vec<_>>().join("\n");
    }
    prompt
}

fn system(record: &Record<'_>) -> Option<Activity<'static>> {
    match record.subtype.name() {
        "compact_boundary" => Some(Activity::Notice(Notice::Compacted, "context compacted".into())),
        "scheduled_task_fire" => Some(Activity::Notice(Notice::Scheduled, text_of(record.content))),
        "local_command" => command(&record.content.text()?),
        _ => None,
    }
}

fn command(text: &str) -> Option<Activity<'static>> {
    if text.starts_with("<command-name>") {
        return Some(Activity::Notice(Notice::Command, command_line(text).unwrap_or_default()));
    }
    let output =
        tagged(text, "local-command-stdout").or_else(|| tagged(text, "local-command-stderr"));
    text.starts_with("<local-command-")
        .then(|| Activity::Notice(Notice::CommandOutput, output.unwrap_or_default().to_owned()))
}

/// Rebuilds a command as it was typed, such as `/model sonnet`.
fn command_line(text: &str) -> Option<String> {
    let arguments = tagged(text, "command-args").unwrap_or_default();
    Some(format!("{} {arguments}", tagged(text, "command-name")?).trim_end().to_owned())
}

fn origin(origin: Lazy<'_>) -> Option<String> {
    origin.get::<Origin>().map(|origin| origin.kind)
}

/// Describes an error, as in `API error 429 (rate limit)`. The provider's own text is left out,
/// because it may quote a key or the conversation.
pub fn failure(record: &Record<'_>) -> String {
    let status = record.api_error_status.count().map(|status| format!(" {status}"));
    let kind = Some(record.error.name()).filter(|kind| !matches!(*kind, "" | "unknown"));
    let kind = kind.map(|kind| format!(" ({})", text::excerpt(&kind.replace('_', " "), 40)));
    format!("API error{}{}", status.unwrap_or_default(), kind.unwrap_or_default())
}
