//! The adapter for Codex.

mod channel;
mod children;
mod clients;
mod decode;
mod edits;
mod finder;
mod identity;
mod lifecycle;
mod locks;
mod models;
mod names;
mod new_thread;
mod ownership;
mod permissions;
mod plans;
mod preferences;
mod readable;
mod record;
mod replay;
mod requests;
mod rollouts;
mod rpc;
mod screen;
mod server;
mod server_poll;
mod setback;
mod spend;
mod successor;
mod summary;
mod tool;
mod transcripts;
mod window;

use std::path::Path;

use super::{Agent, AgentInfo, Decoded, Finder, Flag, InheritedFlags, Integration, Part, Start};
use crate::agents::shared::pricing::meter::opens_with;
use crate::model::now::{Answer, OpenRequest};
use crate::model::observed::Observed;
use crate::model::payload::Payload;
use crate::model::screen::{InputBox, Screen};
use crate::model::session::{Provider, Session};
use crate::model::timeline::Entry;
use crate::system::command::Failure;
use crate::system::host::LocalHost;
use crate::system::process::Launch;

const INFO: AgentInfo = AgentInfo {
    provider: Provider::Codex,
    program: "codex",
    prompt_flag: None,
    // SIGTERM would leave the thread's lock behind.
    quit_command: Some("/quit"),
    usual_roots: &[".codex"],
    root_variable: "CODEX_HOME",
    root_name: None,
    path_variables: &[],
    account_variables: &["CODEX_*", "OPENAI_*"],
    own_variables: &["CODEX_THREAD*", "CODEX_SANDBOX*"],
    command_variable: "CODEX_THREAD_ID",
    launch_variables: &["CMUX_CODEX_PID"],
    channel_name: "Codex's app server",
    why_unanswerable: "only Codex's app server takes an answer, and only to an approval, a question or a plan. Codex runs without it inside cmux \
        (unless CMUX_CODEX_HOOKS_DISABLED=1), and with --no-daemon or -c",
    quota_needs_integration: false,
};

pub struct Codex;

impl Agent for Codex {
    fn info(&self) -> &'static AgentInfo {
        &INFO
    }

    fn finder(&self) -> Box<dyn Finder> {
        Box::<finder::CodexFinder>::default()
    }

    fn is_own(&self, launch: &Launch) -> bool {
        launch.runs(self.program(), "codex-cli")
    }

    fn read_box(&self, screen: &Screen) -> InputBox {
        screen::read(screen)
    }

    fn keystroke_hazard(&self, _: &Screen, _: &Observed, _: &LocalHost) -> Option<&'static str> {
        Some("its terminal cannot paste, and Codex garbles text that comes as fast keystrokes")
    }

    fn decode<'a>(&self, line: &'a [u8]) -> Option<Decoded<'a>> {
        decode::line(line)
    }

    fn use_program(&self, program: &Path, target: &Observed, text: &str) -> Result<(), Failure> {
        let Some(root) = &target.facts.root else {
            return Err(Failure::NotStarted("its folder is not known".into()));
        };
        channel::queue(program, root, &target.session.session_id, text)
    }

    fn is_tool_output(&self, line: &[u8]) -> bool {
        opens_with!(line, br#""item":{"type":"CommandExecution""#)
            || opens_with!(line, br#"_call_output","#)
    }

    fn make_readable(&self, entry: &mut Entry) {
        readable::tidy(entry);
    }

    fn start_arguments(&self, _: &Start<'_>) -> std::io::Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Without `--cd`, a menu may ask which folder to use.
    fn reopen_arguments(&self, old: &Observed, flags: &mut Vec<Flag>) -> Vec<String> {
        successor::drop_effort(flags);
        let Session { session_id, cwd, .. } = &old.session;
        vec![
            "resume".into(),
            session_id.to_string(),
            "--cd".into(),
            cwd.clone().unwrap_or_default(),
        ]
    }

    fn carry_over(&self, old: &Observed, launch: &Launch, _: Option<&Screen>) -> InheritedFlags {
        successor::carry_over(old, launch)
    }

    fn narrow(&self, flags: &mut Vec<Flag>) -> bool {
        successor::narrow(flags)
    }

    fn check_new_session(
        &self,
        old: &Observed,
        launch: &Launch,
        _: Option<&Screen>,
    ) -> Result<(), &'static str> {
        new_thread::check(old, launch)
    }

    fn answer(
        &self,
        target: &Observed,
        request: &OpenRequest,
        answer: &Answer,
    ) -> Result<Option<&'static str>, Failure> {
        if request.plan.is_some() {
            return plans::answer(target, request, answer);
        }
        requests::answer(&target.session.session_id, request, answer)
    }

    fn integration(&self, part: Part) -> Option<&'static dyn Integration> {
        (part == Part::Executions).then_some(&tool::Tool)
    }

    fn use_channel(
        &self,
        socket: &Path,
        session_id: &str,
        payload: &Payload,
    ) -> Result<Option<String>, Failure> {
        channel::send(socket, session_id, payload)
    }
}
