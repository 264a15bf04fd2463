//! A conversation as people read it. It is fetched on request, and never enters the status
//! document.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text;
use super::time::Timestamp;

/// How the result of a call begins that was not allowed to run.
pub const DENIED: &str = "denied";

named_enums! {
    pub enum EntryKind {
        Prompt,
        Reply,
        Call,
        Result,
        Error,
        #[serde(other)]
        Notice,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub at: Option<Timestamp>,
    pub kind: EntryKind,
    pub text: String,
    /// The position of the entry's record in the transcript. In a file, it is the line's byte offset.
    pub offset: u64,
    /// The id that ties a tool call to its result. It is set only if `whole` entries are asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// A tool call's input, with an edit as a diff. It is set only if `whole` entries are asked
    /// for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// The entry is the notice that a turn was interrupted.
    #[serde(skip)]
    pub interrupts: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timeline {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// The `before` to ask with for the previous page, or `null` at the transcript's start.
    pub before: Option<u64>,
}

/// Which page of a timeline is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Paging {
    /// The position at which the page ends, or `None` for the latest page.
    pub before: Option<u64>,
    /// How many entries are wanted. One line's entries stay together, so a page may hold a few
    /// more.
    pub limit: usize,
    /// Whether entries keep their line breaks and their calls' input, instead of one line each.
    #[serde(default)]
    pub whole: bool,
}

impl Paging {
    pub const LATEST: Self = Self { before: None, limit: 60, whole: false };
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastReply {
    pub text: String,
    pub at: Option<Timestamp>,
    /// A later prompt has no reply yet.
    pub prompted_since: bool,
    /// The agent went on to call a tool, so this reply did not end the turn.
    pub unfinished: bool,
}

impl Entry {
    /// Cuts the text to one short line that is safe to show.
    pub fn cut(self) -> Self {
        Self { text: text::excerpt(&self.text, 400), call: None, input: None, ..self }
    }

    /// Keeps the line breaks, but makes each line safe to show and limits the length.
    pub fn bounded(self) -> Self {
        let limit =
            if matches!(self.kind, EntryKind::Prompt | EntryKind::Reply) { 100_000 } else { 8_000 };
        let bound = |whole: &str| {
            let kept = &whole[..whole.floor_char_boundary(limit)];
            let lines: Vec<String> =
                kept.lines().map(|line| text::clean(&line.replace('\t', "    "))).collect();
            lines.join("\n") + if kept.len() < whole.len() { "\n…" } else { "" }
        };
        Self { text: bound(&self.text), input: self.input.as_deref().map(bound), ..self }
    }
}
