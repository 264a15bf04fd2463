//! A successor is a new process that goes on with a session's work, in a new pane. It begins a new
//! session from a handoff, or opens the same conversation again.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Plan, SessionStarter, inheritance, no_terminal, prompt_argument, request, uuid};
use crate::agents::{self, Agent, Flag, InheritedFlags};
use crate::engine::executions;
use crate::engine::observe::{Depth, Observer, launches};
use crate::model::action::ResumeFlags;
use crate::model::chain::Chain;
use crate::model::event::EventKind;
use crate::model::new_pane::NewPane;
use crate::model::observed::Observed;
use crate::model::open_session::OpenSession;
use crate::model::session::Lifecycle;
use crate::model::session::{Provider, Session};
use crate::model::text;
use crate::rules::Effect;
use crate::system::host::LocalHost;
use crate::system::process;
use crate::terminals::Terminals;

pub struct Successor {
    pub old: Observed,
    agent: &'static dyn Agent,
    cwd: String,
    /// The arguments before the flags: a first prompt, or those that name the conversation to open.
    first_arguments: Vec<String>,
    flags: Vec<Flag>,
    /// The value for the variable that moves the agent's folder, if that is not the default.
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

fn folder_of(session: &Session) -> Result<String> {
    let cwd = session
        .cwd
        .clone()
        .with_context(|| format!("the folder of {} is not known", session.label()))?;
    ensure!(
        Path::new(&cwd).is_dir(),
        "the folder of {} is gone; make or restore {cwd}, and try again",
        session.label()
    );
    Ok(cwd)
}

fn check_installed(agent: &dyn Agent, host: &LocalHost) -> Result<()> {
    let program = agent.program();
    ensure!(host.find_program(program).is_some(), "{program} is not on PATH; install it");
    Ok(())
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
pub fn may_go_on_here(old: &Observed, terminals: &Terminals) -> Result<(), String> {
    check_handoff(&old.session).map_err(|error| error.to_string())?;
    let agent = agents::of(old.session.provider).ok_or("a shell has no handoff")?;
    let launch = old.facts.process.and_then(|process| process::Launch::of(process.id.pid, &[]));
    let (launch, screen) =
        (launch.ok_or("its process has ended")?, terminals.screen_of(&old.facts));
    agent.check_new_session(old, &launch, screen.as_ref()).map_err(str::to_owned)
}

impl Successor {
    pub fn of(
        old: Observed,
        keeping: ResumeFlags,
        host: &LocalHost,
        terminals: &Terminals,
    ) -> Result<Self> {
        check_handoff(&old.session)?;
        let prompt = opening_prompt(&old.session).context("its folder is not known")?;
        let agent = agents::of(old.session.provider).context("a shell has no handoff")?;
        let (carried, variables) = match keeping {
            ResumeFlags::Nothing => {
                let lost = inheritance::confinement(&old).into_iter().collect();
                (InheritedFlags { flags: Vec::new(), lost }, Vec::new())
            }
            _ => inheritance::of_process(agent, &old, Some(terminals)),
        };
        Ok(Self {
            first_arguments: vec![prompt_argument(agent, &prompt)],
            variables,
            ..Self::inheriting(old, agent, carried, keeping, host)?
        })
    }

    /// Plans to open an ended session's conversation again. `record` is the engine's, if it has one.
    pub fn reopening(
        mut old: Observed,
        record: Option<&OpenSession>,
        keeping: ResumeFlags,
        host: &LocalHost,
    ) -> Result<Self> {
        let label = old.session.label();
        let agent = agents::of(old.session.provider).context("a shell has no conversation")?;
        ensure!(old.facts.transcript.is_some(), "{label} has no transcript to open");
        ensure!(
            !matches!(old.session.lifecycle, Lifecycle::Running | Lifecycle::NeedsInput)
                || record.is_some_and(|record| record.is_lost),
            "{label} seems to be at work in a process that cannot be seen from here"
        );
        check_installed(agent, host)?;
        let carried =
            inheritance::of_record(agent, &old, record.map(|record| &record.started_with), host);
        old.facts.given_name = old.facts.given_name.or_else(|| record?.name.clone());
        let mut successor = Self::inheriting(old, agent, carried, keeping, host)?;
        successor.first_arguments = agent.reopen_arguments(&successor.old, &mut successor.flags);
        Ok(Self { variables: host.variables(), ..successor })
    }

    /// Takes over the session's folder and flags. The permissive ones go if a restriction may be lost.
    fn inheriting(
        old: Observed,
        agent: &'static dyn Agent,
        InheritedFlags { mut flags, lost }: InheritedFlags,
        keeping: ResumeFlags,
        host: &LocalHost,
    ) -> Result<Self> {
        let cwd = folder_of(&old.session)?;
        let is_narrowed =
            keeping == ResumeFlags::WhatIsSafe && !lost.is_empty() && agent.narrow(&mut flags);
        let info = agent.info();
        let root = old.facts.root.as_ref().filter(|root| **root != info.default_root(&host.home));
        let root = root.map(|root| info.root_value(root).to_owned());
        let (first_arguments, variables) = (Vec::new(), Vec::new());
        Ok(Self { old, agent, cwd, first_arguments, flags, root, variables, lost, is_narrowed })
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
        check_installed(agent, host)?;
        let cwd = folder_of(session)?;
        let mut prompt =
            Vec::from_iter(check_handoff(session).ok().and_then(|()| opening_prompt(session)));
        if prompt.is_empty() || session.worked_since_handoff() {
            let transcript =
                facts.transcript.as_ref().context("it has no handoff and no transcript")?;
            prompt.push(text::clean(&format!(
                "An earlier {} session was stopped in the middle of its work. Its transcript is {}. Read the end of \
                 that, check what is already done, and continue the work.",
                session.provider,
                agents::of(session.provider).context("it has no transcript")?.whereabouts(transcript)
            )));
            let quoted = last_prompt.map(|words| text::excerpt(&words, 2_000));
            prompt.extend(quoted.map(|words| format!("Its last prompt was: {words}")));
        }
        let mut lost =
            vec![format!("its model, flags and permissions; {program}'s own defaults apply")];
        lost.extend(facts.process.and_then(|_| inheritance::confinement(&old)));
        let (first_arguments, variables) =
            (vec![prompt_argument(agent, &prompt.join(" "))], host.variables());
        let flags = Vec::new();
        Ok(Self {
            old,
            agent,
            cwd,
            first_arguments,
            flags,
            root: None,
            variables,
            lost,
            is_narrowed: false,
        })
    }

    /// Returns the command as a person would type it.
    pub fn shown(&self) -> NewPane {
        let setting = |root: &PathBuf| {
            ["env".into(), format!("{}={}", self.agent.info().root_variable, root.display())]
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
            notes.push(
                "it therefore starts with fewer permissions; --keep-permissions keeps them".into(),
            );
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
        let start = [self.agent.program().to_owned()].into_iter();
        start.chain(self.first_arguments.clone()).chain(self.flags.iter().flat_map(words))
    }
}

impl SessionStarter<'_> {
    /// Opens the conversation in a new pane, and returns once its agent has it open.
    pub fn reopen(
        &self,
        successor: &Successor,
        focus: bool,
        observer: &mut Observer,
    ) -> Result<Session> {
        let Successor { old, agent, cwd, root, .. } = successor;
        let id = &old.session.session_id;
        let lock = launches::lock(self.state_file)
            .context("nothing was started, since that could not be recorded")?;
        let is_open = |now: &Observed| now.session.session_id == *id && now.facts.process.is_some();
        ensure!(
            !observer.scan(self.settings, Depth::GLANCE).iter().any(is_open)
                && !launches::is_being_reopened(self.state_file, id),
            "it has been opened in the meantime, so nothing was started"
        );
        let folder = old.facts.root.clone().unwrap_or_default();
        let argv =
            successor.command(Flag::words).chain(self.own_arguments(*agent, None, None, &folder)?);
        // The conversation is in the old session's own folder, whichever one this shell would choose.
        let root_variable = agent.info().root_variable;
        let mut variables = successor.variables.clone();
        variables.retain(|(name, _)| name != root_variable);
        variables.extend(root.iter().map(|root| (root_variable.into(), root.into())));
        let plan = Plan {
            id: uuid()?,
            provider: agent.provider(),
            name: old.facts.given_name.clone(),
            prompted: false,
            by_agent: false,
            order: request(argv.collect(), cwd.into(), variables, vec![root_variable.into()]),
            focus,
            chain: Chain::default(),
            reopens: Some(id.clone()),
        };
        let (terminal, near) = self.any_terminal(observer)?;
        let launch = self.open(plan, terminal, near)?;
        drop(lock);
        observer.roots.add(agent.provider(), folder);
        self.await_reopened(&launch, id, observer)
    }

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
        let near = near.with_context(|| {
            format!("{}; `resume --print` gives the command to run yourself", no_terminal())
        })?;
        let is_same_agent = agent.provider() == old.session.provider;
        let folder = if is_same_agent {
            old.facts.root.clone()
        } else {
            observer.roots.of(*agent, self.host, self.settings).into_iter().next()
        };
        let (id, folder) = (uuid()?, folder.unwrap_or_default());
        let added = self.own_arguments(*agent, Some(&id), None, &folder)?;
        let argv = successor.command(Flag::words).chain(added).collect();
        let mut variables = successor.variables.clone();
        // A new pane may inherit variables from the terminal that the old session did not have.
        let unset = if !is_same_agent {
            Vec::new()
        } else if variables.is_empty() {
            vec![agent.info().root_variable.to_owned()]
        } else {
            inheritance::account_variables().map(str::to_owned).collect()
        };
        variables.extend(root.iter().map(|root| (agent.info().root_variable.into(), root.into())));
        let plan = Plan {
            id,
            provider: agent.provider(),
            name: old.facts.given_name.clone(),
            prompted: true,
            by_agent,
            order: request(argv, cwd.into(), variables, unset),
            focus: !by_agent,
            chain: Chain::after(old, by_agent),
            reopens: None,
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
