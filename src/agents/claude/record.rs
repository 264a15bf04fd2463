//! The parts of a transcript line that matter to us.

use serde::Deserialize;

use crate::agents::shared::pricing::meter::opens_with;
use crate::model::tokens::Tokens;
use crate::system::json::Lazy;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, bound(deserialize = "'de: 'a"))]
pub struct Record<'a> {
    #[serde(rename = "type")]
    pub kind: Lazy<'a>,
    pub subtype: Lazy<'a>,
    pub timestamp: Lazy<'a>,
    pub session_id: Lazy<'a>,
    pub request_session_id: Lazy<'a>,
    pub request_id: Lazy<'a>,
    /// Present on a record that `/branch` has copied.
    pub forked_from: Lazy<'a>,
    pub hook_errors: Lazy<'a>,
    pub cwd: Lazy<'a>,
    pub version: Lazy<'a>,
    pub is_sidechain: Lazy<'a>,
    pub agent_id: Lazy<'a>,
    pub message: Option<Message<'a>>,
    pub requested_model: Lazy<'a>,
    pub effort: Lazy<'a>,
    pub is_api_error_message: Lazy<'a>,
    pub api_error_status: Lazy<'a>,
    pub error: Lazy<'a>,
    pub quota_limits: Lazy<'a>,
    pub request_digest: Lazy<'a>,
    /// The kind of credential that requests use, such as `login`. It is not the credential itself.
    pub credential: Lazy<'a>,
    pub origin: Lazy<'a>,
    pub prompt_source: Lazy<'a>,
    pub is_meta: Lazy<'a>,
    pub is_compact_summary: Lazy<'a>,
    pub permission_mode: Lazy<'a>,
    pub tool_denial_kind: Lazy<'a>,
    pub attachment: Lazy<'a>,
    pub compact_metadata: Lazy<'a>,
    pub pending_background_agent_count: Lazy<'a>,
    pub query_source: Lazy<'a>,
    pub operation: Lazy<'a>,
    pub content: Lazy<'a>,
    pub ai_title: Lazy<'a>,
    pub custom_title: Lazy<'a>,
    /// The payload of a `progress` record.
    pub data: Lazy<'a>,
}

impl<'a> Record<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        serde_json::from_str(str::from_utf8(line).ok()?).ok()
    }

    /// The subagent's reply that a `progress` record repeats.
    pub fn relayed_reply(&self) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(bound(deserialize = "'de: 'a"))]
        struct Progress<'a> {
            message: Record<'a>,
        }

        if self.kind.name() != "progress" {
            return None;
        }
        let reply = self.data.get::<Progress<'a>>()?.message;
        if reply.kind.name() != "assistant" {
            return None;
        }
        Some(Self {
            timestamp: if reply.timestamp.is_present() { reply.timestamp } else { self.timestamp },
            session_id: self.session_id,
            forked_from: self.forked_from,
            ..reply
        })
    }

    /// The session that this record was copied from, if it names one other than `own`.
    pub fn source(&self, own: &str) -> Option<String> {
        let branched = self.forked_from.get::<Record<'_>>().unwrap_or_default().session_id;
        let named = [branched, self.request_session_id, self.session_id];
        named.into_iter().filter_map(Lazy::string).find(|id| id != own)
    }
}

/// Whether a line is tool output or a copy of a request. Such lines are most of a transcript's
/// bytes, and add nothing to its totals.
pub fn is_bulk(line: &[u8]) -> bool {
    line.strip_prefix(br#"{"type":"api-request"#).is_some_and(|rest| !rest.starts_with(b"-route"))
        || opens_with!(line, br#""user","content":[{"tool_use_id""#)
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Message<'a> {
    pub id: Lazy<'a>,
    pub model: Lazy<'a>,
    pub stop_reason: Lazy<'a>,
    pub usage: Option<Usage<'a>>,
    pub content: Lazy<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Usage<'a> {
    input_tokens: Option<u32>,
    output_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
    cache_creation: Option<Tiers>,
    server_tool_use: Option<ServerTools>,
    pub speed: Lazy<'a>,
    /// The usage of each model call in a reply that consulted an advisor model. Each has a `kind`
    /// and may have a `model`.
    pub iterations: Option<Vec<Usage<'a>>>,
    #[serde(rename = "type")]
    pub kind: Lazy<'a>,
    pub model: Lazy<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tiers {
    ephemeral_1h_input_tokens: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServerTools {
    web_search_requests: Option<u32>,
}

impl Usage<'_> {
    pub fn tokens(&self) -> Tokens {
        let count = |tokens: Option<u32>| u64::from(tokens.unwrap_or_default());
        let written = count(self.cache_creation_input_tokens);
        let long_write =
            self.cache_creation.as_ref().and_then(|tiers| tiers.ephemeral_1h_input_tokens);
        let long_write = count(long_write).min(written);
        let searches = self.server_tool_use.as_ref().and_then(|tools| tools.web_search_requests);
        Tokens {
            input: count(self.input_tokens),
            output: count(self.output_tokens),
            cache_read: count(self.cache_read_input_tokens),
            short_write: written - long_write,
            long_write,
            searches: count(searches),
            cost: None,
        }
    }

    /// The context size. With `iterations`, only the last `message` counts, since the top-level
    /// figures add up all of them.
    pub fn context(&self) -> u64 {
        let last_pass =
            self.iterations.iter().flatten().rfind(|pass| pass.kind.name() == "message");
        last_pass.unwrap_or(self).tokens().prompt()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Block<'a> {
    #[serde(rename = "type")]
    pub kind: Lazy<'a>,
    pub id: Lazy<'a>,
    pub name: Lazy<'a>,
    pub input: Lazy<'a>,
    pub tool_use_id: Lazy<'a>,
    pub content: Lazy<'a>,
    pub is_error: Lazy<'a>,
}

/// The blocks of a message's content. A bare string has none.
pub fn blocks(content: Lazy<'_>) -> Vec<Block<'_>> {
    content.get().unwrap_or_default()
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Attachment<'a> {
    #[serde(rename = "type")]
    pub kind: Lazy<'a>,
    pub prompt: Lazy<'a>,
    pub origin: Lazy<'a>,
    pub identity: Option<Identity>,
    /// The response to one of Claude Code's internal calls, such as a compaction.
    pub came: Option<Message<'a>>,
    pub sent: Option<Message<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub model_id: Option<String>,
}

#[derive(Deserialize)]
pub struct Origin {
    pub kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Compaction {
    pub trigger: Option<String>,
    pub post_tokens: Option<u32>,
}
