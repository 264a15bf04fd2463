//! The parts of a session file's lines that matter to us.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::tokens::Tokens;
use crate::system::json::Lazy;

/// The number of characters that Pi counts for an image.
const IMAGE_CHARACTERS: u64 = 4_800;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, bound(deserialize = "'de: 'a"))]
pub struct Record<'a> {
    #[serde(rename = "type")]
    pub kind: Lazy<'a>,
    pub id: Lazy<'a>,
    pub parent_id: Lazy<'a>,
    pub timestamp: Lazy<'a>,
    pub cwd: Lazy<'a>,
    pub parent_session: Lazy<'a>,
    pub message: Option<Message<'a>>,
    pub provider: Lazy<'a>,
    pub model: Lazy<'a>,
    pub model_id: Lazy<'a>,
    pub thinking_level: Lazy<'a>,
    pub name: Lazy<'a>,
    pub summary: Lazy<'a>,
    pub content: Lazy<'a>,
    pub usage: Lazy<'a>,
    /// What a `usage` entry paid for.
    #[serde(rename = "kind")]
    pub purpose: Lazy<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, bound(deserialize = "'de: 'a"))]
pub struct Message<'a> {
    pub role: Lazy<'a>,
    pub content: Lazy<'a>,
    /// A time in milliseconds. For a reply, it is when the request began.
    pub timestamp: Lazy<'a>,
    pub provider: Lazy<'a>,
    pub model: Lazy<'a>,
    pub thinking_level: Lazy<'a>,
    pub usage: Lazy<'a>,
    pub stop_reason: Lazy<'a>,
    pub error_message: Lazy<'a>,
    pub tool_call_id: Lazy<'a>,
    pub tool_name: Lazy<'a>,
    pub details: Lazy<'a>,
    pub is_error: Lazy<'a>,
    pub command: Lazy<'a>,
    pub output: Lazy<'a>,
    exclude_from_context: Lazy<'a>,
    sections: Lazy<'a>,
    tools_added: Lazy<'a>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    input: u32,
    output: u32,
    cache_read: u32,
    cache_write: u32,
    cache_write_1h: Option<u32>,
    total_tokens: u32,
    cost: Option<Cost>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged)]
enum Cost {
    Total(f64),
    Itemised { total: Option<f64> },
}

/// The `details` of a subagent tool's result. Each element of `results` has the same shape.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Report<'a> {
    results: Vec<Report<'a>>,
    usage: Lazy<'a>,
    model: Lazy<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Block<'a> {
    #[serde(rename = "type")]
    pub kind: Lazy<'a>,
    pub text: Lazy<'a>,
    thinking: Lazy<'a>,
    pub id: Lazy<'a>,
    pub name: Lazy<'a>,
    pub arguments: Lazy<'a>,
}

impl Usage {
    pub fn tokens(self) -> Tokens {
        let cost = self.cost.and_then(|cost| match cost {
            Cost::Total(total) => Some(total),
            Cost::Itemised { total } => total,
        });
        let long_write = self.cache_write_1h.unwrap_or_default().min(self.cache_write);
        Tokens {
            input: self.input.into(),
            output: self.output.into(),
            cache_read: self.cache_read.into(),
            short_write: (self.cache_write - long_write).into(),
            long_write: long_write.into(),
            searches: 0,
            cost: cost.filter(|total| *total >= 0.0),
        }
    }

    /// The context size in tokens after this reply. Unlike Claude Code, Pi counts the output too.
    pub fn context(self) -> u64 {
        match self.total_tokens {
            0 => self.tokens().prompt() + u64::from(self.output),
            total => total.into(),
        }
    }

    /// Whether the cache has the one-hour lifetime. `None` if the reply wrote nothing to the cache,
    /// unless its provider has no such tier.
    pub fn long_tier(self) -> Option<bool> {
        match self.cache_write_1h {
            Some(long) => (self.cache_write > 0).then_some(long > 0),
            None => Some(false),
        }
    }
}

impl<'a> Message<'a> {
    /// The usages and models that a subagent tool's result reports. `None` for any other message.
    pub fn delegated(&self) -> Option<Vec<(Lazy<'a>, Lazy<'a>)>> {
        let tool = self.tool_name.name();
        if !["agent", "Agent", "delegate", "task", "spawn"].iter().any(|word| tool.contains(word)) {
            return None;
        }
        if self.usage.is_present() {
            return Some(vec![(self.usage, self.model)]);
        }
        let report: Report<'a> = self.details.get()?;
        Some(report.results.iter().map(|result| (result.usage, result.model)).collect())
    }

    /// The message's size in characters, as Pi estimates it.
    pub fn characters(&self) -> u64 {
        match self.role.name() {
            "bashExecution" if self.exclude_from_context.is_true() => 0,
            "bashExecution" => length(self.command) + length(self.output),
            "system" => {
                let sections: BTreeMap<String, Lazy<'_>> = self.sections.get().unwrap_or_default();
                let text: u64 = sections.into_values().map(length).sum();
                characters(self.content) + text + units(self.tools_added.raw())
            }
            _ => characters(self.content),
        }
    }
}

/// The number of characters that Pi counts for a string, or for a list of content blocks.
pub fn characters(content: Lazy<'_>) -> u64 {
    let size = |block: &Block<'_>| match block.kind.name() {
        "image" => IMAGE_CHARACTERS,
        "thinking" => length(block.thinking),
        "toolCall" => length(block.name) + units(block.arguments.raw()),
        _ => length(block.text),
    };
    blocks(content).iter().map(size).sum()
}

fn length(string: Lazy<'_>) -> u64 {
    string.text().map_or(0, |text| units(&text))
}

/// The length in UTF-16 code units, as JavaScript counts it.
fn units(text: &str) -> u64 {
    (if text.is_ascii() { text.len() } else { text.encode_utf16().count() }) as u64
}

pub fn blocks(content: Lazy<'_>) -> Vec<Block<'_>> {
    content.blocks(|text| Block { text, ..Block::default() })
}

pub fn parse(line: &[u8]) -> Option<Record<'_>> {
    serde_json::from_str(str::from_utf8(line).ok().filter(|line| line.starts_with('{'))?).ok()
}
