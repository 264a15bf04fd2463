//! The adapter for OpenCode.

mod database;
mod decode;
pub mod demo;
mod edits;
mod figures;
mod finder;
mod install;
mod lifecycle;
mod log;
mod message;
mod ownership;
mod plugin;
mod preferences;
mod screen;
mod sessions;
mod successor;
mod summary;
mod transcripts;

use std::path::Path;

use super::shared::extension::channel;
use super::shared::transcript::markup::Wrappers;
use super::{Agent, AgentInfo, Decoded, Finder, Flag, InheritedFlags, Integration, Part, Start};
use crate::model::now::{Answer, OpenRequest};
use crate::model::observed::Observed;
use crate::model::payload::Payload;
use crate::model::screen::{InputBox, Screen};
use crate::model::session::Provider;
use crate::model::timeline::{Entry, EntryKind};
use crate::system::command::Failure;
use crate::system::host::LocalHost;
use crate::system::process::Launch;

const DATABASE_VARIABLE: &str = "OPENCODE_DB";
const INTEGRATE: &str =
    "run `agent-watchdog integrate opencode` if you have not, then start OpenCode again";
/// The tags around a tool's output.
const WRAPPERS: Wrappers = Wrappers {
    hidden: &["system-reminder", "path", "type", "shell_metadata", "bash_metadata"],
    shown: &["task", "task_result", "task_error", "content", "entries"],
};

const INFO: AgentInfo = AgentInfo {
    provider: Provider::Opencode,
    program: "opencode",
    prompt_flag: Some("--prompt"),
    quit_command: None,
    usual_roots: &[".local/share/opencode"],
    root_variable: "XDG_DATA_HOME",
    root_name: Some("opencode"),
    path_variables: &["XDG_CACHE_HOME"],
    account_variables: &["OPENCODE_*"],
    own_variables: &["OPENCODE", "OPENCODE_PID"],
    command_variable: "OPENCODE_PID",
    launch_variables: &[],
    channel_name: "our OpenCode plugin",
    why_unanswerable: "only our plugin takes an answer. Run `agent-watchdog integrate opencode`, then start OpenCode again",
    quota_needs_integration: false,
};

pub struct OpenCode;

impl Agent for OpenCode {
    fn info(&self) -> &'static AgentInfo {
        &INFO
    }

    fn finder(&self) -> Box<dyn Finder> {
        Box::<finder::OpenCodeFinder>::default()
    }

    fn is_own(&self, launch: &Launch) -> bool {
        launch.runs(self.program(), "opencode-ai")
    }

    fn read_box(&self, screen: &Screen) -> InputBox {
        screen::read(screen)
    }

    fn keystroke_hazard(&self, _: &Screen, _: &Observed, _: &LocalHost) -> Option<&'static str> {
        Some("OpenCode runs what follows a typed ! as a shell command")
    }

    fn decode<'a>(&self, record: &'a [u8]) -> Option<Decoded<'a>> {
        decode::record(record)
    }

    fn is_tool_output(&self, record: &[u8]) -> bool {
        record.starts_with(br#"{"stage":"result""#)
    }

    fn make_readable(&self, entry: &mut Entry) {
        if matches!(entry.kind, EntryKind::Result | EntryKind::Error) {
            // A subagent's result is wrapped twice.
            entry.text = WRAPPERS.strip(&WRAPPERS.strip(&entry.text));
        }
    }

    fn start_arguments(&self, _: &Start<'_>) -> std::io::Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn reopen_arguments(&self, old: &Observed, _: &mut Vec<Flag>) -> Vec<String> {
        vec!["--session".into(), old.session.session_id.to_string()]
    }

    fn carry_over(
        &self,
        old: &Observed,
        launch: &Launch,
        screen: Option<&Screen>,
    ) -> InheritedFlags {
        successor::carry_over(old, launch, screen)
    }

    fn narrow(&self, flags: &mut Vec<Flag>) -> bool {
        flags.extract_if(.., |flag| flag.name == successor::AUTO).count() > 0
    }

    fn check_new_session(
        &self,
        old: &Observed,
        _: &Launch,
        screen: Option<&Screen>,
    ) -> Result<(), &'static str> {
        successor::check_new_session(old, screen)
    }

    fn answer(
        &self,
        target: &Observed,
        request: &OpenRequest,
        answer: &Answer,
    ) -> Result<Option<&'static str>, Failure> {
        channel::answer(&target.session.session_id, request, answer).map(|()| None)
    }

    fn integration(&self, part: Part) -> Option<&'static dyn Integration> {
        match part {
            Part::Figures => Some(&install::Plugin),
            Part::Executions => Some(&install::Tool),
            Part::Answers | Part::Workers => None,
        }
    }

    fn use_channel(
        &self,
        socket: &Path,
        session_id: &str,
        payload: &Payload,
    ) -> Result<Option<String>, Failure> {
        channel::send(socket, session_id, payload).map(|()| None)
    }
}
