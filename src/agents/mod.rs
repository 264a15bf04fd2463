//! The coding agents. Each has a folder and implements [`Agent`]; `shared` holds common code.

mod claude;
mod codex;
pub mod demo;
mod info;
mod opencode;
mod pi;
mod roots;
mod shared;

use std::path::{Path, PathBuf};

pub use self::info::AgentInfo;
pub use self::pi::workers::roster::is_workers_file;
pub use self::pi::workers::supervise as supervise_pi_workers;
pub use self::roots::{Roots, encloses_us};
use self::shared::discovery::cache::carry_over;
pub use self::shared::discovery::context::{Metering, ScanContext, ScanReport};
use self::shared::discovery::state::State;
pub use self::shared::flags::{Flag, InheritedFlags};
pub use self::shared::installed_program::is_missing as is_program_missing;
pub use self::shared::pricing::catalog::{as_of as prices_as_of, version as prices_version};
pub use self::shared::pricing::meter::VERSION as METER_VERSION;
pub use self::shared::pricing::price::Prices;
#[cfg(any(test, fuzzing))]
pub use self::shared::scratch;
use self::shared::transcript::activity::Decoded;
pub use self::shared::transcript::edits::EditLog;
use self::shared::transcript::edits::EditRecords;
use self::shared::transcript::json_lines::{self, JsonLines};
use self::shared::transcript::store::Store;
#[cfg(test)]
pub use self::shared::transcript::{activity::Activity, conversation::Conversation};
pub use self::shared::transcript::{search, timeline};
use self::shared::window::Window;
use crate::model::now::{Answer, OpenRequest};
use crate::model::observed::{Channel, HookRecord, Observed, Process};
use crate::model::payload::Payload;
use crate::model::screen::{InputBox, Screen};
use crate::model::session::Provider;
use crate::model::timeline::Entry;
use crate::model::tokens::{Checkpoint, CountedCharges, MeterUpdate, Owner, TranscriptFile};
use crate::system::command::Failure;
use crate::system::edits::Edits;
use crate::system::host::LocalHost;
use crate::system::process::{self, Launch};

pub const ALL: &[&dyn Agent] = &[&claude::Claude, &codex::Codex, &pi::Pi, &opencode::OpenCode];

/// The name under which our MCP server is registered with an agent.
const MCP_SERVER: &str = "agent-watchdog";
const TOOL_BENEFIT: &str = "lets it report executions";
const OPEN_TWICE: &str = "more than one process has this session open";

pub trait Agent: Transcripts + EditRecords + Sync {
    fn info(&self) -> &'static AgentInfo;

    fn provider(&self) -> Provider {
        self.info().provider
    }

    fn program(&self) -> &'static str {
        self.info().program
    }

    fn finder(&self) -> Box<dyn Finder>;

    /// Whether a process runs this agent's program.
    fn is_own(&self, launch: &Launch) -> bool;

    fn read_box(&self, screen: &Screen) -> InputBox;

    /// Returns a reason if the agent would now take typed keys (but not a paste) as commands.
    fn keystroke_hazard(
        &self,
        screen: &Screen,
        target: &Observed,
        host: &LocalHost,
    ) -> Option<&'static str>;

    /// Sends a payload over the channel's socket. Fails with [`Failure::NotStarted`] only if
    /// nothing can have arrived. On success, returns a note about any extra step that could not be
    /// done.
    fn use_channel(
        &self,
        socket: &Path,
        session_id: &str,
        payload: &Payload,
    ) -> Result<Option<String>, Failure>;

    /// Sends a message by running the agent's own program. Errors are as for [`Self::use_channel`].
    fn use_program(&self, _program: &Path, _target: &Observed, _text: &str) -> Result<(), Failure> {
        Err(Failure::NotStarted("its program queues no messages".into()))
    }

    /// Decodes one record of a transcript, or returns `None` if it is none. Do not count the
    /// charges in the result: they may depend on earlier records, which only the summary has seen.
    fn decode<'a>(&self, record: &'a [u8]) -> Option<Decoded<'a>>;

    /// Whether a record plainly holds tool output and nothing else that was said. This is judged from
    /// its first bytes, so that a search need not decode it.
    fn is_tool_output(&self, record: &[u8]) -> bool;

    /// Takes out of an entry what the agent added for its model, and marks a failure that only the
    /// text shows.
    fn make_readable(&self, entry: &mut Entry);

    /// The arguments that start a new session. Fields that the agent has no flag for are ignored.
    fn start_arguments(&self, start: &Start<'_>) -> std::io::Result<Vec<String>>;

    /// The first arguments of the command that opens `old`'s conversation again. Flags that the
    /// agent restores by itself may be taken out of `flags`.
    fn reopen_arguments(&self, old: &Observed, flags: &mut Vec<Flag>) -> Vec<String>;

    /// Returns a first prompt in a form that the agent takes for text.
    fn escape_prompt(&self, prompt: &str) -> String {
        prompt.to_owned()
    }

    /// The flags for a new session that takes over from `old` and should run the same way. `launch`
    /// is empty if `old`'s process has ended.
    fn carry_over(
        &self,
        old: &Observed,
        launch: &Launch,
        screen: Option<&Screen>,
    ) -> InheritedFlags;

    /// Removes the flags that let a successor act without asking. Returns whether there were any.
    fn narrow(&self, flags: &mut Vec<Flag>) -> bool;

    /// Fails if the agent's new-session command could give more rights than `old` has.
    fn check_new_session(
        &self,
        old: &Observed,
        launch: &Launch,
        screen: Option<&Screen>,
    ) -> Result<(), &'static str>;

    /// Answers the request if it is still open, and returns any note for the user. Fails with
    /// [`Failure::NotStarted`] only if the answer certainly had no effect, and succeeds only if the
    /// answer was seen to win.
    fn answer(
        &self,
        _target: &Observed,
        _request: &OpenRequest,
        _answer: &Answer,
    ) -> Result<Option<&'static str>, Failure> {
        Err(Failure::NotStarted(self.info().why_unanswerable.into()))
    }

    fn integration(&self, _part: Part) -> Option<&'static dyn Integration> {
        None
    }
}

/// Finds an agent's transcripts, of any age, and counts their tokens for the spending history. A
/// transcript is named by a path, which only the agent's [`Store`] has to be able to read.
pub trait Transcripts {
    fn store(&self) -> &'static dyn Store {
        &JsonLines
    }

    fn folders(&self, root: &Path, host: &LocalHost) -> Vec<PathBuf>;

    /// Passes each transcript in one of the `folders` to `found`, and each read error to `failed`.
    fn list(
        &self,
        folder: &Path,
        found: &mut dyn FnMut(TranscriptFile),
        failed: &mut dyn FnMut(&Path, std::io::Error),
    ) {
        json_lines::list(folder, &|path| self.name(path), found, failed);
    }

    /// A name for the transcript that survives a move or a copy. `None` for any other kind of file.
    fn name(&self, path: &Path) -> Option<String>;

    /// Tells another agent where to read the transcript, as in "Its transcript is …".
    fn whereabouts(&self, path: &Path) -> String {
        path.display().to_string()
    }

    /// The session that the file belongs to. For a subagent's file this is whoever started the
    /// subagent, which may be another subagent.
    fn owner(&self, path: &Path) -> Option<Owner>;

    /// The id of this file's subagent, for an agent whose nested subagents name their parent
    /// subagent instead of the session.
    fn subagent_id<'p>(&self, _path: &'p Path) -> Option<&'p str> {
        None
    }

    fn count(
        &self,
        file: &TranscriptFile,
        owner: &Owner,
        from: Option<Checkpoint>,
        paid: &mut CountedCharges,
    ) -> std::io::Result<MeterUpdate>;
}

/// The options for starting a new session.
pub struct Start<'a> {
    /// `None` for a conversation that exists, and so has its id.
    pub id: Option<&'a str>,
    pub name: Option<&'a str>,
    /// The user's own flags for the agent.
    pub flags: &'a [String],
    pub root: &'a Path,
    /// A folder of ours in which to put files for the agent to load.
    pub own_folder: &'a Path,
}

impl Start<'_> {
    /// The flags for the session's id and name, which Claude Code and Pi spell alike.
    fn id_and_name(&self) -> Vec<String> {
        let name = self.name.into_iter().flat_map(|name| ["--name", name]);
        // A session that the user's flags resume has its id already.
        let resumes = ["--resume", "-r", "--continue", "-c", "--session", "--session-id"];
        let is_resume =
            |flag: &String| resumes.contains(&flag.split('=').next().unwrap_or_default());
        let id = self.id.filter(|_| !self.flags.iter().any(is_resume));
        let id = id.into_iter().flat_map(|id| ["--session-id", id]);
        id.chain(name).map(str::to_owned).collect()
    }
}

/// What an integration is for.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    Figures,
    Answers,
    Executions,
    Workers,
}

/// Something that can be installed into an agent's folder.
pub trait Integration: Sync {
    /// What the integration adds, as in "gives the exact window".
    fn benefit(&self) -> &'static str;

    fn is_installed(&self, root: &Path, host: &LocalHost) -> bool {
        self.installed_program(root, host).is_some()
    }

    /// Whether another release, or this program at another path, installed the integration.
    fn is_outdated(&self, _root: &Path, _host: &LocalHost) -> bool {
        false
    }

    /// The path to our binary that the installed integration runs. `None` if it runs none, or is
    /// not installed.
    fn installed_program(&self, root: &Path, host: &LocalHost) -> Option<String>;

    /// Adds the edits that install or update the integration, and returns a message for the user.
    fn install(&self, root: &Path, host: &LocalHost, edits: &mut Edits) -> anyhow::Result<String>;

    /// Adds the edits that remove the integration, and returns a message for the user.
    fn remove(&self, root: &Path, host: &LocalHost, edits: &mut Edits) -> anyhow::Result<String>;

    /// Handles the input that an installed hook pipes to us, and returns the reply to print.
    fn receive(&self, _root: &Path, _input: &[u8]) -> Option<String> {
        None
    }
}

/// Returns the provider's agent, or `None` for a plain shell.
pub fn of(provider: Provider) -> Option<&'static dyn Agent> {
    ALL.iter().find(|agent| agent.provider() == provider).copied()
}

/// The name of a session's channel, as in "through its inbox".
pub fn channel_name(Observed { session, facts }: &Observed) -> String {
    let Some(agent) = of(session.provider) else { return "it has no channel".into() };
    match facts.channel {
        Channel::Program(_) => format!("`{} queue`", agent.program()),
        _ => agent.info().channel_name.to_owned(),
    }
}

/// Finds one agent's sessions. It keeps what it has read, so that the next scan is cheap.
pub trait Finder: Send {
    fn find(
        &mut self,
        roots: &[PathBuf],
        records: &[HookRecord],
        scan: &mut ScanContext<'_>,
    ) -> Vec<Observed>;

    /// Rereads one session, assuming that only its own files have changed since the last `find`.
    fn reread(
        &mut self,
        id: &str,
        roots: &[PathBuf],
        records: &[HookRecord],
        scan: &mut ScanContext<'_>,
    ) -> Option<Observed>;
}

/// Whether a process with this name may be the agent. An agent's process can also be named after
/// its version number, or after a runtime such as `node`.
fn may_be(agent: &dyn Agent, name: &str) -> bool {
    name.trim_start_matches('.').starts_with(agent.program())
        || name.starts_with(|c: char| c.is_ascii_digit())
        || process::is_runtime(name)
}

/// The process that a terminal's hooks recorded, if it still runs.
fn recorded_process(record: &HookRecord) -> Option<Process> {
    process::probe(record.pid?).filter(|process| match record.pid_started_at {
        Some(start) => (start.millis() / 1000 - process.started_at.millis() / 1000).abs() <= 1,
        // Old records have no start time. A process that reused the pid began after the last hook.
        None => process.started_at <= record.updated_at,
    })
}
