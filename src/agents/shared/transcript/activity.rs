//! What a transcript line says, in the same terms for every agent. Each agent's `decode` makes
//! these, and both its summary and the timeline are built from them.

use serde::Deserialize;

use crate::agents::shared::pricing::ledger::Charge;
use crate::model::time::Timestamp;
use crate::system::json::Lazy;

/// One line's activity, in the order in which it happened.
#[derive(Default)]
pub struct Decoded<'a> {
    pub at: Option<Timestamp>,
    pub activities: Vec<Activity<'a>>,
}

pub enum Activity<'a> {
    /// A prompt. It is `typed` if it came from the keyboard, as our own typed messages also do.
    Prompt {
        text: String,
        typed: bool,
    },
    /// A message that the agent has accepted and not yet read. Its `Prompt` follows.
    Queued(String),
    /// The user has taken the queued messages back.
    Withdrawn,
    /// Text from the model. It is `last` if the turn ends with it.
    Reply {
        text: Content<'a>,
        last: bool,
    },
    /// A tool call begins. `may_loop` is false if repeating the call is normal, as with a wait.
    ToolStart {
        id: &'a str,
        tool: &'a str,
        input: Content<'a>,
        may_loop: bool,
    },
    ToolEnd {
        id: &'a str,
        output: Content<'a>,
        outcome: CallOutcome,
    },
    /// A tool call with its result, for a call that the agent writes only after it has ended.
    ToolRun {
        tool: &'a str,
        input: Content<'a>,
        output: Content<'a>,
        outcome: CallOutcome,
    },
    Notice(Notice, String),
    Error(String),
    Charge(Charge<'a>),
    /// A copy of a charge that belongs to another transcript, which may be gone.
    Inherited(Charge<'a>),
    /// What a tool reports that subagents have spent. Their own files may hold the same charge.
    Delegated(Charge<'a>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum CallOutcome {
    Done,
    Failed,
    /// A person or a rule refused the call, so it never ran.
    Denied,
}

impl CallOutcome {
    pub fn failed_if(has_failed: bool) -> Self {
        if has_failed { Self::Failed } else { Self::Done }
    }
}

/// Something in the conversation that neither the user nor the model said.
#[derive(Clone, Copy, PartialEq)]
pub enum Notice {
    /// A slash command that the agent carries out by itself.
    Command,
    CommandOutput,
    /// A shell command of the user's own, or its output.
    Shell,
    /// A background task has ended.
    Task,
    /// A timer that the agent set has begun a turn.
    Scheduled,
    Interrupted,
    Compacted,
}

/// Text that is left as raw JSON until it is needed, since most of a transcript is never shown.
#[derive(Clone, Copy, Default)]
pub struct Content<'a>(pub Lazy<'a>);

impl<'a> Content<'a> {
    pub fn raw(self) -> &'a str {
        self.0.raw()
    }

    /// The text, if the content is a JSON string or a list of blocks. `None` for any other shape.
    pub fn text(self) -> Option<String> {
        #[derive(Default, Deserialize)]
        #[serde(default, bound(deserialize = "'de: 'a"))]
        struct Block<'a> {
            text: Lazy<'a>,
        }

        if let Some(text) = self.0.text() {
            return Some(text.to_string());
        }
        let blocks: Vec<Block<'_>> = self.0.get()?;
        let texts: Vec<String> = blocks.iter().filter_map(|block| block.text.string()).collect();
        Some(texts.join("\n"))
    }
}

/// As [`Content::text`], but any other shape gives an empty string.
pub fn text_of(content: Lazy<'_>) -> String {
    Content(content).text().unwrap_or_default()
}
