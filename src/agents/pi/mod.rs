//! The adapter for Pi.

mod branch;
mod children;
mod decode;
mod edits;
mod extension_state;
mod figures;
mod finder;
mod header;
mod inference;
mod install;
mod lifecycle;
mod meter;
mod models;
mod ownership;
mod preferences;
mod processes;
mod readable;
mod record;
mod screen;
mod summary;
#[cfg(test)]
mod tests;
pub mod workers;

use std::path::Path;

use super::{Agent, AgentInfo, Decoded, Finder, Flag, InheritedFlags, Integration, Part, Start};
use crate::agents::shared::extension::channel;
use crate::agents::shared::pricing::meter::opens_with;
use crate::model::observed::Observed;
use crate::model::payload::Payload;
use crate::model::screen::{InputBox, Screen};
use crate::model::session::Provider;
use crate::model::timeline::Entry;
use crate::system::command::Failure;
use crate::system::follow;
use crate::system::host::LocalHost;
use crate::system::process::Launch;

const SESSIONS_VARIABLE: &str = "PI_CODING_AGENT_SESSION_DIR";
const INTEGRATE: &str = "run `agent-watchdog integrate pi` if you have not, then /reload in Pi";

const INFO: AgentInfo = AgentInfo {
    provider: Provider::Pi,
    program: "pi",
    prompt_flag: None,
    quit_command: None,
    usual_roots: &[".pi/agent"],
    root_variable: "PI_CODING_AGENT_DIR",
    root_name: None,
    path_variables: &[SESSIONS_VARIABLE],
    account_variables: &["PI_*"],
    own_variables: &["PI_SESSION_ID"],
    command_variable: "PI_SESSION_ID",
    launch_variables: &[],
    channel_name: "our Pi extension",
    why_unanswerable: "Pi's dialogs can be answered only in its terminal",
    quota_needs_integration: false,
};

pub struct Pi;

impl Agent for Pi {
    fn info(&self) -> &'static AgentInfo {
        &INFO
    }

    fn finder(&self) -> Box<dyn Finder> {
        Box::<finder::PiFinder>::default()
    }

    /// Pi runs in node, but overwrites its command line with its own name.
    fn is_own(&self, launch: &Launch) -> bool {
        launch.runs(self.program(), "pi-coding-agent")
    }

    fn read_box(&self, screen: &Screen) -> InputBox {
        screen::read(screen)
    }

    /// Pi's editor has no modes, so keystrokes are always taken as text.
    fn keystroke_hazard(&self, _: &Screen, _: &Observed, _: &LocalHost) -> Option<&'static str> {
        None
    }

    fn decode<'a>(&self, line: &'a [u8]) -> Option<Decoded<'a>> {
        decode::line(line)
    }

    fn is_tool_output(&self, line: &[u8]) -> bool {
        opens_with!(line, br#""message":{"role":"toolResult""#)
    }

    fn make_readable(&self, entry: &mut Entry) {
        readable::tidy(entry);
    }

    /// If our extension is not installed, the new Pi loads a copy of it.
    fn start_arguments(&self, start: &Start<'_>) -> std::io::Result<Vec<String>> {
        let mut arguments = start.id_and_name();
        if let Some(copy) = install::copy_unless_installed(start.root, start.own_folder)? {
            arguments.extend(["--extension".into(), copy.to_string_lossy().into_owned()]);
        }
        Ok(arguments)
    }

    /// Pi reads an argument that begins with `@` as a file's name.
    fn escape_prompt(&self, prompt: &str) -> String {
        if prompt.starts_with('@') { format!(" {prompt}") } else { prompt.to_owned() }
    }

    /// By its path, a session opens in its own folder. By its id, Pi may offer only a fork.
    fn reopen_arguments(&self, old: &Observed, _: &mut Vec<Flag>) -> Vec<String> {
        let path = old.facts.transcript.iter().map(|path| path.to_string_lossy().into_owned());
        ["--session".into()].into_iter().chain(path).collect()
    }

    /// The flags for a successor. Pi overwrites its command line, so only the model, the thinking
    /// level and the tools can be recovered, from the session file and our extension.
    fn carry_over(&self, old: &Observed, _: &Launch, _: Option<&Screen>) -> InheritedFlags {
        let Observed { session, facts } = old;
        let summary: summary::Summary =
            facts.transcript.as_deref().map(|path| follow::read_end(path, ())).unwrap_or_default();
        let model = summary.branch.model.as_deref();
        let chosen = [
            ("--provider", model.map(|model| &model.provider)),
            ("--model", model.map(|model| &model.id)),
            ("--thinking", session.effort.as_ref()),
        ];
        let mut flags: Vec<Flag> =
            chosen.into_iter().filter_map(|(name, value)| Some(Flag::new(name, value?))).collect();
        // Only our extension knows which tools the session may use.
        let mut lost =
            vec!["its flags, which Pi hides, and any extension that they loaded".to_owned()];
        match &facts.tools {
            Some(tools) if tools.is_empty() => flags.push(Flag::switch("--no-tools")),
            Some(tools) => flags.push(Flag::new("--tools", tools.join(","))),
            None => lost.push(format!("its choice of tools; {INTEGRATE}")),
        }
        InheritedFlags { flags, lost }
    }

    /// Pi has no permission prompts, so a successor with unknown tools gets only read-only ones.
    fn narrow(&self, flags: &mut Vec<Flag>) -> bool {
        let is_unrestricted =
            flags.iter().all(|flag| !matches!(flag.name, "--tools" | "--no-tools"));
        if is_unrestricted {
            flags.push(Flag::new("--tools", "read,grep,find,ls"));
        }
        is_unrestricted
    }

    /// Allows `/new` only if the session's tools are known. `/new` keeps the flags and the model,
    /// but an extension may give back tools that it had taken away. So the two sessions' tools are
    /// compared before the new one gets a prompt.
    fn check_new_session(
        &self,
        old: &Observed,
        _: &Launch,
        _: Option<&Screen>,
    ) -> Result<(), &'static str> {
        if old.facts.tools.is_none() {
            return Err(
                "its tools are not known; run `agent-watchdog integrate pi`, then /reload in Pi",
            );
        }
        Ok(())
    }

    fn integration(&self, part: Part) -> Option<&'static dyn Integration> {
        match part {
            Part::Figures => Some(&install::EXTENSION),
            Part::Executions => Some(&install::EXECUTIONS),
            Part::Workers => Some(&install::WORKERS),
            Part::Answers => None,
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
