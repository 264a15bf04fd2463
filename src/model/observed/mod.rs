//! What an engine knows of a session beyond the public row: enough to decide, and to reach it.

mod location;
mod turns;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::location::{HookRecord, Notification, Pane, Place, Process, ProcessId};
pub use self::turns::{Arrival, Turns};
use super::chain::{Chain, Link};
use super::ids::{SessionId, SubagentId};
use super::now::OpenRequest;
use super::quota::Account;
pub use super::session::RepeatedCall;
use super::session::{DisplayState, Lifecycle, Session, Subagent, SubagentState};
use super::setback::Setback;
use super::settings::{Policy, Settings, selects};
use super::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observed {
    pub session: Session,
    pub facts: Facts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReplyCost {
    pub at: Timestamp,
    pub output_tokens: u64,
    pub fed_tokens: u64,
    pub usd: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub transcript: Option<PathBuf>,
    /// The files that hold the conversation from before each rewind, oldest first.
    pub earlier_transcripts: Vec<PathBuf>,
    pub subagent_transcripts: Arc<[(SubagentId, PathBuf)]>,
    /// The session has been read in full, so rules may act on it.
    pub ready: bool,
    /// The transcript exists but cannot be read, so nothing is known of the conversation.
    pub unreadable: bool,
    /// The session has no transcript and will get none that we can find, so its cost is not known.
    pub is_unrecorded: bool,
    /// The session's folders have not been read since its last activity, so `Session::handoff` may
    /// be out of date.
    pub handoff_unsure: bool,
    pub process: Option<Process>,
    /// Why `process` may not be this session's only process. Nothing is sent while this is set.
    pub identity_doubt: Option<String>,
    pub place: Option<Place>,
    /// A tmux pane on the tty that `place` claims. cmux learns a surface's tty from its shell, and
    /// a shell inside tmux reports the pane's tty.
    pub inner_place: Option<Place>,
    /// The place that a terminal's own session store names, or whose title names the session.
    pub recorded_place: Option<Place>,
    /// The agent's own folder, such as `~/.claude`.
    pub root: Option<PathBuf>,
    pub scratchpad: Option<PathBuf>,
    /// The name that a person gave the session.
    pub given_name: Option<String>,
    /// The provisional id that `new` gave the session, before the agent's own id was known.
    pub launch_id: Option<SessionId>,
    pub chain: Arc<Chain>,
    /// The cost of the other sessions that were resumed from this one, or from its predecessors.
    pub successors_usd: f64,
    /// What the session spent in files that have since been deleted or cut short, or cannot be read.
    pub vanished_usd: f64,
    /// The replies of the session and its subagents, if its agent's undo deletes messages for good.
    pub replies: Option<Arc<[ReplyCost]>>,
    /// A hash of the prices at which the costs were worked out.
    pub prices: u32,
    /// The first prompt, if an automatic resume began the session.
    pub opening: Option<Arc<Opening>>,
    /// The tools that the session may use, if its agent reports them.
    pub tools: Option<Vec<String>>,
    pub request: Option<Arc<OpenRequest>>,
    /// An execution that the session works on has used up a budget.
    pub budget_spent: bool,
    /// An execution that the session works on has a budget that cannot be checked without its cost.
    pub budget_needs_cost: bool,
    /// The agent has given its last reply, and is busy only with the hooks that end its turn.
    pub only_hooks_run: bool,
    pub turns: Turns,
    pub account: Account,
    pub setback: Option<Setback>,
    /// A tool call has no result yet.
    pub in_call: bool,
    /// The session is in a menu that the user opened, and is not waiting for an answer.
    pub in_user_menu: bool,
    /// Set if the agent's files show that a dialog opened, and only the screen can show if it is
    /// still open. This is the session's state once the dialog has gone.
    pub after_presumed_dialog: Option<Lifecycle>,
    /// The process shows another session, and goes on with this one out of sight.
    pub is_in_background: bool,
    /// The terminal has already notified the user that the session waits.
    pub announced: bool,
    /// The agent refreshes its cache by itself, so the expiry shown will move.
    pub warms_own_cache: bool,
    /// A permission prompt cannot open in the middle of a turn.
    pub never_prompts: bool,
    pub channel: Channel,
    /// The channel to the supervisor of the session's Pi workers.
    pub supervisor: Channel,
    pub abilities: Abilities,
    pub turn: TurnState,
    /// A file, other than a transcript, that records only this session's activity.
    pub side_file: Option<PathBuf>,
    /// Why keys sent to `place` would not reach this process alone.
    pub key_obstacle: Option<String>,
}

/// The state of the session's own turn. A session can count as running after its turn is over.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TurnState {
    /// Nothing shows that the turn is over.
    #[default]
    Open,
    /// There is no turn that could be interrupted.
    Over,
    /// The turn is over, and subagents are still running.
    OnlySubagents,
}

impl TurnState {
    pub fn of(is_over: bool, subagents_run: bool) -> Self {
        match (is_over, subagents_run) {
            (false, _) => Self::Open,
            (true, false) => Self::Over,
            (true, true) => Self::OnlySubagents,
        }
    }
}

/// An automatic successor's first prompt, and the only tools that it may have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opening {
    pub prompt: String,
    pub tools: Option<Vec<String>>,
}

/// What an agent can be made to do from outside, and how it treats our input.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Abilities {
    /// A message sent by channel counts as the user's prompt, so the channel is tried before
    /// typing.
    pub channel_first: bool,
    /// The agent's channel can interrupt a turn and choose a model.
    pub channel_controls: bool,
    pub interrupts_subagents: bool,
    /// The agent has a tool that stops a subagent, and can be asked to use that tool.
    pub stops_subagents: bool,
    /// A server runs the agent's turns and accepts an interrupt, whatever the terminal's state.
    pub runs_in_server: bool,
    /// The transcript shows a message as soon as the agent receives it, even in mid-turn.
    pub shows_queued: bool,
    /// The agent shows a long paste as a count of lines, which we can check.
    pub folds_pastes: bool,
    /// Typing text or pressing Escape is safe in the middle of a turn.
    pub keys_while_running: bool,
    /// The agent can take typed text for a command or an answer, so it gets no key from us.
    pub takes_no_keys: bool,
    /// The slash command that begins a fresh session in the same process. Without one, the channel
    /// is asked for a fresh session.
    pub new_session_command: Option<&'static str>,
    /// The built-in slash commands after which the process shows another session.
    pub switch_commands: &'static [&'static str],
    /// The tools with which the agent starts subagents or waits for them.
    pub subagent_tools: &'static [&'static str],
}

impl Facts {
    /// Whether the session is an automatic successor that may have a tool its predecessor lacked.
    pub fn has_gained_tools(&self) -> bool {
        let Some(before) = self.opening.as_ref().and_then(|opening| opening.tools.as_ref()) else {
            return false;
        };
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(|tool| !before.contains(tool)))
    }

    pub fn only_subagents_run(&self) -> bool {
        self.turn == TurnState::OnlySubagents
    }

    /// Whether a change to this file concerns this session alone.
    pub fn is_written_to(&self, path: &Path) -> bool {
        // A side file is written under a temporary name that contains its stem, then renamed.
        let is_side_file = |file: &PathBuf| {
            let names = file.file_stem().zip(path.file_name());
            file.parent() == path.parent()
                && names.is_some_and(|(stem, name)| {
                    name.to_string_lossy().contains(&*stem.to_string_lossy())
                })
        };
        self.transcript.as_deref() == Some(path)
            || self.side_file.as_ref().is_some_and(is_side_file)
            || self.subagent_transcripts.iter().any(|(_, transcript)| transcript == path)
    }

    pub fn transcript_of(&self, subagent: Option<&SubagentId>) -> Option<&PathBuf> {
        let Some(wanted) = subagent else { return self.transcript.as_ref() };
        self.subagent_transcripts.iter().find(|(id, _)| id == wanted).map(|(_, path)| path)
    }

    /// The pane whose screen shows the agent. With tmux inside cmux, that is the tmux pane.
    pub fn innermost_place(&self) -> Option<&Place> {
        self.inner_place.as_ref().or(self.place.as_ref())
    }
}

impl Observed {
    /// Whether the session runs no turn of its own and waits for no answer.
    pub fn is_at_rest(&self) -> bool {
        match self.session.lifecycle {
            Lifecycle::Idle | Lifecycle::Error => true,
            Lifecycle::Running => self.facts.only_subagents_run(),
            Lifecycle::NeedsInput | Lifecycle::Ended | Lifecycle::Unknown => false,
        }
    }

    /// Whether the session or a subagent is working, or waits for an answer in mid-turn.
    pub fn is_working(&self) -> bool {
        match self.session.lifecycle {
            Lifecycle::Running => true,
            Lifecycle::NeedsInput => !self.facts.in_user_menu || self.facts.turn != TurnState::Over,
            // Subagents go on when their parent's turn fails.
            Lifecycle::Error => {
                let is_running = |subagent: &&Subagent| subagent.state == SubagentState::Running;
                self.session.descendants().iter().any(is_running)
            }
            Lifecycle::Idle | Lifecycle::Ended | Lifecycle::Unknown => false,
        }
    }

    /// The time left on a cache that is about to be lost, unless the agent will refresh it by
    /// itself.
    pub fn cache_at_risk(&self, settings: &Settings, now: Timestamp) -> Option<Duration> {
        if self.facts.warms_own_cache {
            return None;
        }
        self.session.cache_at_risk(settings, now)
    }

    /// Whether the policy applies to this session. A policy passes on to a session's successor.
    pub fn owns(&self, policy: &Policy) -> bool {
        let is_named = |link: &Link| policy.session.iter().any(|id| link.answers_to(id));
        let inherits = self.facts.chain.earlier.iter().any(is_named);
        let ids: &[String] = if inherits { &[] } else { &policy.session };
        !self.session.is_over() && selects(ids, &policy.cwd, &self.session)
    }

    /// The session's own cost, without its chain's. Guessed prices count, as they do for limits.
    pub fn cost_usd(&self) -> f64 {
        self.session.usage.as_ref().map_or(0.0, |usage| usage.spend().usd())
            + self.facts.vanished_usd
    }

    /// Stands in for a session that vanished while something was being done for it.
    pub fn gone(id: &SessionId) -> Self {
        let session = Session {
            session_id: id.clone(),
            short_id: id.to_string(),
            lifecycle: Lifecycle::Ended,
            display_state: DisplayState::Ended,
            ..Session::default()
        };
        Self { session, facts: Facts::default() }
    }
}

impl Chain {
    /// Returns the chain that this session's successor will have.
    pub fn after(observed: &Observed, automatic: bool) -> Self {
        let Observed { session, facts } = observed;
        let mut earlier = facts.chain.earlier.clone();
        earlier.push(Link {
            session_id: session.session_id.clone(),
            short_id: session.short_id.clone(),
            cost_usd: observed.cost_usd(),
        });
        let automatic = if automatic { facts.chain.automatic + 1 } else { 0 };
        Self { earlier, automatic, is_provisional: false }
    }

    /// Updates the costs of the sessions that are still listed, because they may go on spending.
    pub fn update_costs(&mut self, sessions: &[Observed]) {
        for link in &mut self.earlier {
            if let Some(old) = sessions.iter().find(|old| old.session.session_id == link.session_id)
            {
                link.cost_usd = link.cost_usd.max(old.cost_usd());
            }
        }
    }
}

/// The agent's own way to receive messages without keystrokes.
#[derive(Clone, Debug, PartialEq)]
pub enum Channel {
    Open(PathBuf),
    /// The agent's own program, which can queue a message for a session.
    Program(PathBuf),
    /// Why there is no channel, and the fix if there is one.
    Closed(String),
}

impl Channel {
    pub fn fault(&self) -> Option<&str> {
        if let Self::Closed(why) = self { Some(why) } else { None }
    }
}

impl Default for Channel {
    fn default() -> Self {
        Self::Closed("no live process is known".into())
    }
}
