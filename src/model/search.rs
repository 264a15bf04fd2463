//! A search through the transcripts, and what it finds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::SessionId;
use super::session::Provider;
use super::time::Timestamp;
use super::timeline::EntryKind;

named_enums! {
    /// A part of a conversation that can be searched.
    #[derive(Default, strum::EnumString, strum::VariantNames)]
    pub enum SearchScope {
        #[default]
        Prompts,
        Replies,
        Tools,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Search {
    /// A session must have said every one of these. With none, every session matches.
    pub words: Vec<String>,
    pub since: Option<Timestamp>,
    pub scopes: Vec<SearchScope>,
    /// The most sessions to return.
    pub limit: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hits {
    /// One for each session, newest first.
    pub hits: Vec<Hit>,
    /// What could not be searched, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hit {
    pub session_id: SessionId,
    #[serde(deserialize_with = "Provider::known_or_unknown")]
    pub provider: Provider,
    pub short_id: String,
    pub name: String,
    /// The session's title, or else the start of its first prompt.
    pub title: Option<String>,
    pub cwd: Option<String>,
    /// A live process has the session open.
    pub is_open: bool,
    pub at: Timestamp,
    pub kind: EntryKind,
    /// The matching line, cut to some 200 characters around the match.
    pub text: String,
    /// The `offset` of the matching entry in the session's activity.
    pub offset: u64,
}

impl Search {
    /// A search of prompts and replies for the words of `typed`.
    pub fn of(typed: &str, limit: usize) -> Self {
        Self {
            words: typed.split_whitespace().map(str::to_owned).collect(),
            since: None,
            scopes: vec![SearchScope::Prompts, SearchScope::Replies],
            limit,
        }
    }

    pub fn covers(&self, kind: EntryKind) -> bool {
        self.scopes.contains(&match kind {
            EntryKind::Prompt => SearchScope::Prompts,
            EntryKind::Reply => SearchScope::Replies,
            EntryKind::Call | EntryKind::Result | EntryKind::Error | EntryKind::Notice => {
                SearchScope::Tools
            }
        })
    }
}

impl Hit {
    /// Returns a label such as `shop (claude 415754c5)`.
    pub fn label(&self) -> String {
        format!("{} ({} {})", self.name, self.provider, self.short_id)
    }
}
