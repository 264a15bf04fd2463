//! Decoding an entry of a session file into activities.

use serde::{Deserialize, Serialize};

use super::record::{self, Message, Record, Usage};
use crate::agents::shared::pricing::ledger::Charge;
use crate::agents::shared::transcript::activity::{
    Activity, CallOutcome, Content, Decoded, Notice, text_of,
};
use crate::model::time::Timestamp;
use crate::system::json::Lazy;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Decoder {
    /// When this session was forked. Older entries are copies, charged to the source session.
    forked_at: Option<Timestamp>,
}

pub fn line(line: &[u8]) -> Option<Decoded<'_>> {
    Some(Decoder::default().decode(&record::parse(line)?, false, None))
}

impl Decoder {
    /// Decodes one entry. `selected` is the model to charge if the entry names none. With
    /// `far_back`, tool calls, tool results and the user's shell commands are skipped.
    pub fn decode<'a>(
        &mut self,
        record: &Record<'a>,
        far_back: bool,
        selected: Option<&str>,
    ) -> Decoded<'a> {
        let at = record.timestamp.time();
        let inherited = at.zip(self.forked_at).is_some_and(|(at, forked_at)| at < forked_at);
        // Usage on every branch of the session tree is charged, as in Pi's footer.
        let charge = |usage: Lazy<'_>, model: Lazy<'a>| {
            let usage = usage.get::<Usage>().filter(|usage| usage.context() > 0)?;
            let model = match model.name() {
                "" => selected.unwrap_or("unknown").to_owned().into(),
                named => named.into(),
            };
            Some(Charge::self_priced(None, model, usage.tokens()))
        };
        let billed = if inherited { Activity::Inherited } else { Activity::Charge };
        let mut activities = Vec::from_iter(charge(record.usage, record.model).map(billed));
        match (record.kind.name(), &record.message) {
            ("session", _) if record.parent_session.is_present() => self.forked_at = at,
            ("session", _) => self.forked_at = None,
            ("message", Some(message)) => {
                match message.delegated() {
                    // Subagents in copied entries are charged to the session that started them.
                    Some(_) if inherited => {}
                    Some(spent) => {
                        let charges =
                            spent.into_iter().filter_map(|(usage, model)| charge(usage, model));
                        activities.extend(charges.map(Activity::Delegated));
                    }
                    None => activities.extend(charge(message.usage, message.model).map(billed)),
                }
                activities.extend(message_activities(message, far_back));
            }
            ("compaction", _) => {
                activities.push(Activity::Notice(Notice::Compacted, "context compacted".into()));
            }
            _ => {}
        }
        Decoded { at, activities }
    }
}

fn message_activities<'a>(message: &Message<'a>, far_back: bool) -> Vec<Activity<'a>> {
    let content = Content(message.content);
    match message.role.name() {
        "user" => vec![Activity::Prompt { text: text_of(message.content), typed: true }],
        "toolResult" if !far_back => {
            let outcome = CallOutcome::failed_if(message.is_error.is_true());
            vec![Activity::ToolEnd { id: message.tool_call_id.name(), output: content, outcome }]
        }
        "bashExecution" if !far_back => {
            [format!("!{}", text_of(message.command)), text_of(message.output)]
                .map(|text| Activity::Notice(Notice::Shell, text))
                .into()
        }
        "assistant" => {
            let stop = message.stop_reason.name();
            let last = !matches!(stop, "toolUse" | "aborted" | "error");
            let mut activities = vec![Activity::Reply { text: content, last }];
            // The calls of a reply that was cut off never run.
            if stop == "toolUse" && !far_back {
                let blocks = record::blocks(message.content);
                let calls = blocks.iter().filter(|block| block.kind.name() == "toolCall");
                activities.extend(calls.map(|call| Activity::ToolStart {
                    id: call.id.name(),
                    tool: call.name.name(),
                    input: Content(call.arguments),
                    may_loop: true,
                }));
            }
            activities.extend(message.error_message.string().map(Activity::Error));
            activities
        }
        _ => Vec::new(),
    }
}
