//! A conversation as people read it. It is fetched on request, and never enters the status document.

use serde::{Deserialize, Serialize};

use super::text;
use super::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum EntryKind {
    Prompt,
    Reply,
    Call,
    Result,
    Error,
    #[serde(other)]
    Notice,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Option<Timestamp>,
    pub kind: EntryKind,
    pub text: String,
    /// Where its line begins in the transcript, in bytes.
    pub offset: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// Gives the page before this one. `None` at the transcript's start.
    pub before: Option<u64>,
}

/// Which page of a timeline is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Paging {
    /// `None` for the latest.
    pub before: Option<u64>,
    /// A line's entries stay together, so a page may hold a few more.
    pub limit: usize,
}

impl Paging {
    pub const LATEST: Self = Self { before: None, limit: 60 };
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LastReply {
    pub text: String,
    pub at: Option<Timestamp>,
    /// A later prompt has no reply yet.
    pub prompted_since: bool,
    /// It went on to call a tool, so this is not how the turn ended.
    pub unfinished: bool,
}

impl Entry {
    /// With its text as one harmless line.
    pub fn cut(self) -> Self {
        Self { text: text::excerpt(&self.text, 400), ..self }
    }
}
