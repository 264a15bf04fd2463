//! A successor is a new session that continues from a handoff. This starts one in a new pane.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Plan, SessionStarter, uuid};
use crate::agents::{self, Agent, Flag, InheritedFlags};
use crate::engine::executions;
use crate::engine::observe::{Depth, Observer, launches};
use crate::model::action::ResumeFlags;
use crate::model::chain::Chain;
use crate::model::event::EventKind;
use crate::model::new_pane::NewPane;
use crate::model::observed::Observed;
use crate::model::session::{Provider, Session};
use crate::model::text;
use crate::rules::Effect;
use crate::system::host::LocalHost;
use crate::system::launcher::LaunchRequest;
use crate::system::process;
use crate::terminals::Terminals;

/// Prefixes of the environment variables that choose an agent's folder, account and server.
const ACCOUNT_VARIABLES: [&str; 5] = ["ANTHROPIC_", "CLAUDE_", "CODEX_", "OPENAI_", "PI_"];

pub struct Successor {
    pub old: Observed,
    agent: &'static dyn Agent,
    cwd: String,
    prompt: String,
    flags: Vec<Flag>,
    /// The agent's configuration folder, if it is not the default.
    root: Option<PathBuf>,
    /// The old process's environment, which is passed only to the new process.
    variables: Vec<(OsString, OsString)>,
    lost: Vec<String>,
    is_narrowed: bool,
}

/// Returns a successor's first prompt, which tells it to read this session's handoff. The path is
/// relative where possible, which keeps folder names out of the prompt.
pub fn opening_prompt(session: &Session) -> Option<String> {
    let handoff = Path::new(&session.handoff.as_ref()?.path);
    let mut folders = Path::new(session.cwd.as_ref()?).ancestors();
    let file = match folders.position(|folder| Some(folder) == handoff.parent()) {
        Some(levels) => "../".repeat(levels) + &session.handoff_file_name(),
        None => handoff.to_string_lossy().into_owned(),
    };
    Some(text::clean(&format!(
        "An earlier session left a handoff in {file} for you. Read it, then continue with its next steps."
    )))
}

fn check_handoff(session: &Session) -> Result<()> {
    let Some(handoff) = &session.handoff else {
        ensure!(!session.is_ended(), "{} ended without a handoff", session.label());
        bail!(
            "{} has no handoff yet; ask for one with `agent-watchdog send {} --handoff --message-agents`",
            session.label(),
            session.short_id
        );
    };
    let has_text = Path::new(&handoff.path).metadata().is_ok_and(|file| file.len() > 0);
    ensure!(has_text, "the handoff {} is empty", handoff.path);
    Ok(())
}

/// Checks that a new session in the same process would have a handoff, and no wider permissions.
pub fn may_go_on_here(old: &Observed) -> Result<(), String> {
    check_handoff(&old.session).map_err(|error| error.to_string())?;
    let agent = agents::of(old.session.provider).ok_or("a shell has no handoff")?;
    let launch = old.facts.process.and_then(|process| process::Launch::of(process.id.pid, &[]));
    agent.check_new_session(old, &launch.ok_or("its process has ended")?).map_err(str::to_owned)
}

impl Successor {
    pub fn of(
        old: Observed,
        keeping: ResumeFlags,
        host: &LocalHost,
        terminals: &Terminals,
    ) -> Result<Self> {
        let Observed { session, facts } = &old;
        check_handoff(session)?;
        let cwd = session.cwd.clone().filter(|cwd| Path::new(cwd).is_dir());
        let (cwd, prompt) = cwd
            .zip(opening_prompt(session))
            .with_context(|| format!("the folder of {} is gone", session.label()))?;
        let agent = agents::of(session.provider).context("a shell has no handoff")?;
        let live = facts.process.and_then(|process| process::alive(process.id));
        let (mut carried, mut variables) = (InheritedFlags::default(), Vec::new());
        if keeping != ResumeFlags::Nothing {
            let pid = live.map(|process| process.id.pid);
            let launch = pid.and_then(|pid| process::Launch::of(pid, &["CMUX_CODEX_PID"]));
            let place = facts.inner_place.as_ref().or(facts.place.as_ref());
            let screen = place.and_then(|place| terminals.of(place).read_screen(place).ok());
            carried = agent.carry_over(&old, &launch.unwrap_or_default(), screen.as_ref());
            variables = pid.map(process::environment).unwrap_or_default();
        }
        carried.lost.extend(match live {
            Some(process) => process::confinement(process).map(str::to_owned),
            None => Some("its flags, variables and sandbox, which went with its process".into()),
        });
        let InheritedFlags { mut flags, lost } = carried;
        let is_narrowed =
            keeping == ResumeFlags::WhatIsSafe && !lost.is_empty() && agent.narrow(&mut flags);
        for flag in &mut flags {
            flag.hidden |= flag.values.iter().any(|value| holds_secret(value, &variables));
        }
        let root =
            facts.root.clone().filter(|root| *root != host.home.join(agent.root_variable().1[0]));
        Ok(Self { old, agent, cwd, prompt, flags, root, variables, lost, is_narrowed })
    }

    /// Plans a successor in another agent, with that agent's own defaults. A session at its usage
    /// limit cannot write a handoff, so its transcript and `last_prompt` can stand in for one.
    pub fn in_other_agent(
        old: Observed,
        provider: Provider,
        last_prompt: Option<String>,
        host: &LocalHost,
    ) -> Result<Self> {
        let Observed { session, facts } = &old;
        let agent = agents::of(provider).context("a shell cannot read a handoff")?;
        let program = agent.program();
        host.find_program(program)
            .with_context(|| format!("{program} is not on PATH; install it"))?;
        let cwd = session.cwd.clone().filter(|cwd| Path::new(cwd).is_dir());
        let cwd = cwd.with_context(|| format!("the folder of {} is gone", session.label()))?;
        let mut prompt =
            Vec::from_iter(check_handoff(session).ok().and_then(|()| opening_prompt(session)));
        if prompt.is_empty() || session.worked_since_handoff() {
            let transcript =
                facts.transcript.as_ref().context("it has no handoff and no transcript")?;
            prompt.push(text::clean(&format!(
                "An earlier {} session was stopped in the middle of its work. Its transcript is {}. Read the end of \
                 that, check what is already done, and continue the work.",
                session.provider,
                transcript.display()
            )));
            let quoted = last_prompt.map(|words| text::excerpt(&words, 2_000));
            prompt.extend(quoted.map(|words| format!("Its last prompt was: {words}")));
        }
        let live = facts.process.and_then(|process| process::alive(process.id));
        let mut lost =
            vec![format!("its model, flags and permissions; {program}'s own defaults apply")];
        lost.extend(live.and_then(process::confinement).map(str::to_owned));
        let (prompt, variables) = (prompt.join(" "), host.variables());
        let flags = Vec::new();
        Ok(Self { old, agent, cwd, prompt, flags, root: None, variables, lost, is_narrowed: false })
    }

    /// Returns the command as a person would type it.
    pub fn shown(&self) -> NewPane {
        let setting = |root: &PathBuf| {
            ["env".into(), format!("{}={}", self.agent.root_variable().0, root.display())]
        };
        let argv = self.root.iter().flat_map(setting).chain(self.command(Flag::shown)).collect();
        let name = text::clean(self.old.session.called());
        NewPane { name, cwd: self.cwd.clone(), argv, focus: true }
    }

    /// Returns the warnings to show beside the command.
    pub fn notes(&self) -> Vec<String> {
        let note = |lost| text::clean(&format!("not carried over: {lost}"));
        let mut notes: Vec<String> = self.lost.iter().map(note).collect();
        if self.old.session.waits_for_reset() {
            let note = "the old session will continue by itself too; press Escape in its pane to stop that";
            notes.push(note.into());
        }
        if self.is_narrowed {
            notes.push("it therefore starts with fewer permissions; `resume --keep-permissions` keeps them".into());
        }
        if self.flags.iter().any(|flag| flag.hidden) {
            let note =
                "<hidden> stands for a value that may hold a secret; `resume` itself passes it on";
            notes.push(note.into());
        }
        notes
    }

    /// Returns the command line. The prompt comes first, or a multi-value flag would take it.
    fn command(&self, words: fn(&Flag) -> Vec<String>) -> impl Iterator<Item = String> {
        let start = [self.agent.program().to_owned(), self.prompt.clone()];
        start.into_iter().chain(self.flags.iter().flat_map(words))
    }
}

impl SessionStarter<'_> {
    /// Starts the successor beside the old pane or, if that is gone, in any running terminal.
    pub fn resume(
        &self,
        successor: &Successor,
        by_agent: bool,
        observer: &mut Observer,
    ) -> Result<Effect> {
        let Successor { old, agent, cwd, root, .. } = successor;
        let is_overtaken = |now: &Observed| {
            now.session.session_id == old.session.session_id
                && now.session.successor_id.is_some()
                && now.session.successor_id != old.session.successor_id
        };
        let lock = launches::lock(self.state_file)
            .context("nothing was started, since that could not be recorded")?;
        ensure!(
            !observer.scan(self.settings, Depth::GLANCE).iter().any(is_overtaken)
                && !launches::is_being_resumed(self.state_file, &old.session.session_id),
            "it has been resumed in the meantime, so nothing was started"
        );
        let near =
            old.facts.place.as_ref().or_else(|| observer.panes.first().map(|pane| &pane.place));
        let near = near.context(
            "neither cmux nor tmux is running; `resume --print` gives the command to run yourself",
        )?;
        let is_same_agent = agent.provider() == old.session.provider;
        let folder = if is_same_agent {
            old.facts.root.clone()
        } else {
            observer.roots.of(*agent, self.host, self.settings).into_iter().next()
        };
        let (id, folder) = (uuid()?, folder.unwrap_or_default());
        let added = self.own_arguments(*agent, &id, None, &folder)?;
        let argv = successor.command(Flag::words).chain(added).collect();
        let mut variables = successor.variables.clone();
        // A new pane may inherit variables from the terminal that the old session did not have.
        let unset = if !is_same_agent {
            Vec::new()
        } else if variables.is_empty() {
            vec![agent.root_variable().0.to_owned()]
        } else {
            ACCOUNT_VARIABLES.map(str::to_owned).into()
        };
        variables.extend(root.iter().map(|root| (agent.root_variable().0.into(), root.into())));
        let plan = Plan {
            id,
            provider: agent.provider(),
            name: old.facts.given_name.clone(),
            prompted: true,
            by_agent,
            order: LaunchRequest { argv, cwd: cwd.into(), variables, unset },
            focus: !by_agent,
            chain: Chain::after(old, by_agent),
        };
        let terminal = near.terminal;
        let launch = self.open(plan, observer.terminals.of(near), Some(near))?;
        drop(lock);
        observer.roots.add(agent.provider(), folder);
        let began = launch.at;
        let new = self.identify(launch, observer)?;
        executions::pass_on(self.state_file, old, &new.session_id)?;
        let source = if old.session.handoff.is_some() { "handoff" } else { "transcript" };
        let what = format!("resumed from its {source} as {}, in {terminal}", new.label());
        Ok(Effect::record(old, EventKind::Resume, &what, began))
    }
}

fn holds_secret(value: &str, variables: &[(OsString, OsString)]) -> bool {
    let words = ["KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CREDENTIAL"];
    let is_secret = |name: &str| words.iter().any(|word| name.contains(word));
    let mut secrets =
        variables.iter().filter(|(name, _)| is_secret(&name.to_string_lossy().to_uppercase()));
    secrets.any(|(_, secret)| secret.len() >= 8 && value.contains(&*secret.to_string_lossy()))
}
