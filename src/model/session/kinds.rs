//! The named values of a row: its state, level, terminal and the like.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

named_enums! {
    /// The most direct evidence that the session exists.
    #[derive(Default)]
    pub enum Source {
        Store,
        Registry,
        #[default]
        Scan,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }

    #[derive(Default)]
    pub enum Level {
        #[default]
        Ok,
        Warn,
        Critical,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Lifecycle {
    Running,
    Idle,
    NeedsInput,
    Error,
    Ended,
    #[default]
    #[serde(other)]
    Unknown,
}

named_enums! {
    pub enum WindowSource {
        /// The `model-window` setting.
        Override,
        /// Reported by the agent.
        Agent,
        /// The agent's own flags, environment or settings.
        AgentSettings,
        /// The built-in table of models.
        Table,
        /// The session has used more tokens than the built-in table allows, so the window is
        /// larger.
        Usage,
        /// A guess, for a model that is newer than the built-in table.
        Guess,
        /// The `context-window` setting, for a model that nothing is known of.
        Default,
        /// A source that only a later release knows.
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }

    #[derive(PartialOrd, Ord)]
    pub enum TerminalKind {
        Cmux,
        Tmux,
        Zellij,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }

    pub enum HandoffLocation {
        Repo,
        Scratchpad,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }

    pub enum WarningKind {
        Stall,
        Loop,
        DuplicateTask,
        ModelMismatch,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }

    #[derive(Default)]
    pub enum SubagentState {
        /// A worker that waits for its turn to run.
        Queued,
        Running,
        Finished,
        Stopped,
        Error,
        #[default]
        #[serde(other)]
        Unknown,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SubagentKind {
    /// A subagent that agent-watchdog's Pi extension runs.
    Worker,
    /// A subagent that the agent itself, or another extension, runs.
    #[default]
    #[serde(other)]
    Native,
}

impl SubagentState {
    /// Returns the words that complete "it is …".
    pub fn word(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Stopped => "stopped",
            Self::Error => "in error",
            Self::Unknown => "in an unknown state",
        }
    }

    pub fn is_at_work(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}

impl Lifecycle {
    /// Returns the state as it is shown to people. JSON and flags use the variant's name.
    pub fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Idle => "idle",
            Self::NeedsInput => "needs you",
            Self::Error => "error",
            Self::Ended => "ended",
            Self::Unknown => "unknown",
        }
    }

    /// Returns a phrase such as `running (Bash)`.
    pub fn with_detail(self, detail: Option<&str>) -> String {
        detail
            .map_or_else(|| self.word().to_owned(), |detail| format!("{} ({detail})", self.word()))
    }
}

impl Source {
    pub fn of(is_in_store: bool, is_registered: bool) -> Self {
        match (is_in_store, is_registered) {
            (true, _) => Self::Store,
            (false, true) => Self::Registry,
            (false, false) => Self::Scan,
        }
    }
}

impl WindowSource {
    pub fn is_guess(self) -> bool {
        matches!(self, Self::Guess | Self::Default)
    }
}
