//! OpenCode's messages and their parts. It changes these rows in place, so each is split here into
//! records that no longer change, such as a call and later its result.

use std::io;

use serde::Deserialize;

use super::database;
use crate::model::time::Timestamp;
use crate::system::json::Lazy;

/// The prompt that OpenCode writes for a `!` command.
const SHELL_PROMPT: &str = "The following tool was executed by the user";

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ModelName {
    #[serde(rename = "providerID")]
    pub provider: String,
    #[serde(alias = "modelID")]
    pub id: String,
    /// OpenCode's word for the effort.
    pub variant: Option<String>,
}

/// A prompt, or one request to the model with the calls that it led to.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Message<'a> {
    pub role: Role,
    pub time: Times,
    #[serde(rename = "providerID")]
    pub provider: Option<String>,
    #[serde(rename = "modelID")]
    pub model: Option<String>,
    pub cost: Option<f64>,
    pub tokens: Option<Counts>,
    pub finish: Option<String>,
    pub error: Option<Failure>,
    /// This is `true` for a reply that sums up the conversation for a compaction.
    #[serde(default)]
    pub summary: Lazy<'a>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Times {
    pub created: i64,
    pub completed: Option<i64>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Counts {
    pub input: u32,
    pub output: u32,
    pub reasoning: u32,
    pub cache: CacheCounts,
}

#[derive(Clone, Copy, Deserialize)]
pub struct CacheCounts {
    pub read: u32,
    pub write: u32,
}

#[derive(Deserialize)]
pub struct Failure {
    pub name: String,
    #[serde(default)]
    pub data: FailureDetails,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FailureDetails {
    pub message: String,
    pub status_code: Option<u64>,
    pub is_retryable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Part<'a> {
    #[serde(rename = "type")]
    pub kind: Lazy<'a>,
    pub text: Lazy<'a>,
    /// OpenCode wrote this text for the model, and nobody typed it.
    pub synthetic: Lazy<'a>,
    /// OpenCode began this compaction by itself.
    pub auto: Lazy<'a>,
    /// The slash command that began this subtask.
    pub command: Lazy<'a>,
    pub tool: Lazy<'a>,
    #[serde(rename = "callID")]
    pub call: Lazy<'a>,
    pub state: CallState<'a>,
    pub time: Span,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct CallState<'a> {
    pub status: CallStatus,
    pub input: Lazy<'a>,
    pub output: Lazy<'a>,
    pub error: Lazy<'a>,
    pub metadata: Lazy<'a>,
    pub time: Span,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CallStatus {
    /// The model is still writing the call.
    #[default]
    Pending,
    Running,
    Completed,
    Error,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Span {
    pub start: Option<i64>,
    pub end: Option<i64>,
}

/// One thing that happened. It holds the message or the parts as OpenCode wrote them.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Record<'a> {
    pub stage: Stage,
    pub at: i64,
    #[serde(default)]
    pub parts: Vec<Part<'a>>,
    pub message: Option<Message<'a>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    Prompt,
    /// Text that more of the turn follows.
    Remark,
    /// Text that ends the turn.
    Reply,
    Call,
    Result,
    /// The end of a request, with its cost or its failure.
    End,
}

impl ModelName {
    /// The name as OpenCode's flags and settings spell it.
    pub fn full(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }

    pub fn effort(&self) -> Option<&str> {
        self.variant.as_deref().filter(|variant| *variant != "default")
    }
}

impl Counts {
    pub fn total(self) -> u64 {
        let Self { input, output, reasoning, cache } = self;
        [input, output, reasoning, cache.read, cache.write].into_iter().map(u64::from).sum()
    }
}

impl Failure {
    pub fn is_interrupt(&self) -> bool {
        self.name == "MessageAbortedError"
    }
}

impl<'a> Part<'a> {
    pub fn parse(data: &'a str) -> Self {
        serde_json::from_str(data).unwrap_or_default()
    }

    /// What was typed to make this part of a prompt. Returns `None` if OpenCode made it unasked.
    pub fn typed(&self) -> Option<String> {
        match self.kind.name() {
            "text" if !self.synthetic.is_true() => self.text.string(),
            // The command itself follows as a call.
            "text" if self.text.name() == SHELL_PROMPT => Some("!".into()),
            "subtask" => self.command.string().map(|command| format!("/{command}")),
            "compaction" if !self.auto.is_true() => Some("/compact".into()),
            _ => None,
        }
    }
}

impl<'a> Message<'a> {
    /// Fails for a message of another shape, whose figures would otherwise be missed.
    pub fn parse(data: &'a str) -> io::Result<Self> {
        let is_whole = |message: &Self| message.role == Role::User || message.tokens.is_some();
        serde_json::from_str(data).ok().filter(is_whole).ok_or_else(database::unknown_version)
    }

    pub fn created_at(&self) -> Timestamp {
        Timestamp::from_millis(self.time.created)
    }

    /// Whether this is a request that has not ended. A killed OpenCode leaves one so for good.
    pub fn is_open(&self) -> bool {
        self.role == Role::Assistant && self.time.completed.is_none()
    }

    /// Splits the message, whose JSON is `data`, into records. One that is not final yet is `None`,
    /// so that each keeps its place in the list.
    pub fn records(&self, data: &str, parts: &[String]) -> Vec<Option<String>> {
        let Times { created, completed } = self.time;
        let record = |stage: Stage, at: Option<i64>, parts: &str| {
            format!(r#"{{"stage":"{stage}","at":{},"parts":[{parts}]}}"#, at.unwrap_or(created))
        };
        let parts: Vec<(&str, Part<'_>)> =
            parts.iter().map(|raw| (raw.as_str(), Part::parse(raw))).collect();
        if self.role == Role::User {
            let typed = parts.iter().filter(|(_, part)| part.typed().is_some());
            let typed: Vec<&str> = typed.map(|(raw, _)| *raw).collect();
            // The parts are written a moment after their message.
            return vec![
                (!typed.is_empty()).then(|| record(Stage::Prompt, None, &typed.join(","))),
            ];
        }
        let last_call = parts.iter().rposition(|(_, part)| part.kind.name() == "tool");
        let mut records = Vec::new();
        for (nth, (raw, part)) in parts.iter().enumerate() {
            match part.kind.name() {
                "text" if !self.summary.is_true() => {
                    let ends_turn = self.finish.as_deref() == Some("stop") && last_call.is_none();
                    let stage = if ends_turn { Stage::Reply } else { Stage::Remark };
                    let is_final = completed.is_some() || last_call > Some(nth);
                    records.push(is_final.then(|| record(stage, part.time.end, raw)));
                }
                "tool" => {
                    let CallState { status, time, .. } = part.state;
                    let has_ended = matches!(status, CallStatus::Completed | CallStatus::Error);
                    let has_begun = status != CallStatus::Pending;
                    records.push(has_begun.then(|| record(Stage::Call, time.start, raw)));
                    records.push(has_ended.then(|| record(Stage::Result, time.end, raw)));
                }
                _ => {}
            }
        }
        records.push(
            completed
                .map(|at| format!(r#"{{"stage":"{}","at":{at},"message":{data}}}"#, Stage::End)),
        );
        records
    }
}
