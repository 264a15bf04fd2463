//! Claude Code.

mod cache;
mod children;
mod cmux_flags;
mod decisions;
mod decode;
pub mod demo;
mod edits;
mod figures;
mod finder;
mod flat_children;
mod hook;
mod install;
mod invocation;
mod lifecycle;
mod meter;
mod ownership;
mod preferences;
mod readable;
mod record;
mod registry;
mod replies;
mod requests;
mod screen;
mod setbacks;
mod successor;
mod summary;
mod tap;
mod tool;
mod window;

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::{Agent, AgentInfo, Decoded, Finder, Flag, InheritedFlags, Integration, Part, Start};
use crate::model::now::{Answer, OpenRequest};
use crate::model::observed::Observed;
use crate::model::payload::Payload;
use crate::model::screen::{InputBox, Screen};
use crate::model::session::Provider;
use crate::model::timeline::Entry;
use crate::system::command::Failure;
use crate::system::host::LocalHost;
use crate::system::process::Launch;
use crate::system::socket;

const INFO: AgentInfo = AgentInfo {
    provider: Provider::Claude,
    program: "claude",
    prompt_flag: None,
    quit_command: None,
    usual_roots: &[".claude", ".config/claude"],
    root_variable: "CLAUDE_CONFIG_DIR",
    root_name: None,
    path_variables: &[],
    account_variables: &["ANTHROPIC_*", "CLAUDE_*"],
    own_variables: &[
        "CLAUDECODE",
        "CLAUDE_PID",
        "CLAUDE_CODE_SESSION*",
        "CLAUDE_CODE_CHILD*",
        "CLAUDE_CODE_ENTRYPOINT*",
        "CLAUDE_CODE_MESSAGING*",
        "CLAUDE_CODE_SSE*",
    ],
    command_variable: "CLAUDE_CODE_SESSION_ID",
    launch_variables: &[],
    channel_name: "Claude Code's inbox",
    why_unanswerable: "our hook did not see this prompt open. `agent-watchdog integrate claude --with answers` adds the hook, for prompts from then on. \
        It cannot answer a menu, a subagent's prompt, or one of several open prompts once you have typed in that pane",
    quota_needs_integration: true,
};

pub struct Claude;

impl Agent for Claude {
    fn info(&self) -> &'static AgentInfo {
        &INFO
    }

    fn finder(&self) -> Box<dyn Finder> {
        Box::<finder::ClaudeFinder>::default()
    }

    /// Also matches by folder, because the native installer names the binary after its version.
    fn is_own(&self, launch: &Launch) -> bool {
        let folder = launch.executable.as_deref().and_then(Path::parent);
        launch.runs(self.program(), "claude-code")
            || folder.is_some_and(|folder| folder.ends_with("claude/versions"))
    }

    fn read_box(&self, screen: &Screen) -> InputBox {
        screen::read(screen)
    }

    fn keystroke_hazard(
        &self,
        screen: &Screen,
        target: &Observed,
        host: &LocalHost,
    ) -> Option<&'static str> {
        let root = target.facts.root.as_deref().unwrap_or(&host.home);
        let files =
            [root.join("settings.json"), root.join(".claude.json"), host.home.join(".claude.json")];
        screen::keystroke_hazard(screen, &files)
    }

    fn decode<'a>(&self, line: &'a [u8]) -> Option<Decoded<'a>> {
        decode::line(line)
    }

    fn is_tool_output(&self, line: &[u8]) -> bool {
        record::is_bulk(line)
    }

    fn make_readable(&self, entry: &mut Entry) {
        readable::tidy(entry);
    }

    fn start_arguments(&self, start: &Start<'_>) -> std::io::Result<Vec<String>> {
        Ok(start.id_and_name())
    }

    fn reopen_arguments(&self, old: &Observed, _: &mut Vec<Flag>) -> Vec<String> {
        vec!["--resume".into(), old.session.session_id.to_string()]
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
        successor::narrow(flags)
    }

    /// Always passes: `/clear` keeps the permission mode, model, settings and background tasks.
    fn check_new_session(
        &self,
        _: &Observed,
        _: &Launch,
        _: Option<&Screen>,
    ) -> Result<(), &'static str> {
        Ok(())
    }

    fn answer(
        &self,
        target: &Observed,
        request: &OpenRequest,
        answer: &Answer,
    ) -> Result<Option<&'static str>, Failure> {
        requests::answer(target.facts.transcript.as_deref(), request, answer)
    }

    fn integration(&self, part: Part) -> Option<&'static dyn Integration> {
        Some(match part {
            Part::Figures => &install::Tap,
            Part::Answers => &install::AnswerHook,
            Part::Executions => &tool::Tool,
            Part::Workers => return None,
        })
    }

    fn use_channel(
        &self,
        inbox: &Path,
        _: &str,
        payload: &Payload,
    ) -> Result<Option<String>, Failure> {
        let text = payload
            .text()
            .ok_or_else(|| Failure::NotStarted("its inbox carries only messages".into()))?;
        let stream = socket::connect(inbox, Duration::from_secs(3))
            .map_err(|error| Failure::NotStarted(format!("its inbox cannot be opened: {error}")))?;
        let message = json!({"type": "user", "message": {"role": "user", "content": text}});
        socket::send(&stream, &message).map_err(|error| {
            Failure::OutcomeUnknown(format!("writing to its inbox failed: {error}"))
        })?;
        // Claude Code asks the OS who sent the message. On macOS that may need the connection to be
        // open still, so wait briefly before closing it.
        if stream.set_read_timeout(Some(Duration::from_millis(250))).is_ok() {
            let _ = (&stream).read(&mut [0]);
        }
        Ok(None)
    }
}

/// The name of the folder under `projects/` in which Claude Code keeps the transcripts for `cwd`.
/// The real name differs if the path is long or the user chose another name.
fn slug(cwd: &str) -> String {
    let unit = |unit: u16| {
        u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from)
    };
    cwd.encode_utf16().map(unit).collect()
}
