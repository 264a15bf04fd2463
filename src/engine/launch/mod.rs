//! Starting an agent or a shell in a new pane.

pub mod inheritance;
pub mod successor;
pub mod worktree;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::agents::{self, Agent, Start};
use crate::engine::observe::launches::Launch;
use crate::engine::observe::{Depth, Observer};
use crate::model::action::NewSession;
use crate::model::chain::Chain;
use crate::model::ids::SessionId;
use crate::model::new_pane::NewPane;
use crate::model::observed::{Observed, Pane, Place};
use crate::model::screen::{InputBox, Screen};
use crate::model::session::{Lifecycle, Provider, Session};
use crate::model::settings::Settings;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::host::LocalHost;
use crate::system::launcher::{self, LaunchRequest, Launched};
use crate::system::{files, process};
use crate::terminals::{self, Terminal};

/// The hidden command that a new pane runs.
pub const LAUNCHER: &str = "launcher";
const PATIENCE: Duration = Duration::from_secs(30);
/// How long to wait for a session that was started with no prompt. The wait is shorter because an
/// agent may write nothing until it is prompted, as with Pi without our extension.
const UNPROMPTED_PATIENCE: Duration = Duration::from_secs(10);
const PACE: Duration = Duration::from_millis(150);

pub struct SessionStarter<'a> {
    pub host: &'a LocalHost,
    pub settings: &'a Settings,
    pub state_file: &'a Path,
}

/// Everything that is decided before a pane opens.
struct Plan {
    id: String,
    provider: Provider,
    name: Option<String>,
    prompted: bool,
    by_agent: bool,
    order: LaunchRequest,
    focus: bool,
    chain: Chain,
    /// The session whose conversation is opened again.
    reopens: Option<SessionId>,
}

impl SessionStarter<'_> {
    /// Checks the new session's folder and name, and returns the canonical folder.
    pub fn check(&self, new: &NewSession, observer: &mut Observer) -> Result<PathBuf> {
        let folder = Path::new(&new.folder).canonicalize().ok().filter(|folder| folder.is_dir());
        let folder =
            folder.with_context(|| format!("{} is not a folder; check the path", new.folder))?;
        if let Some(branch) = &new.worktree {
            worktree::plan(self.host, &folder, branch)?;
        }
        let sessions = observer.scan(self.settings, Depth::GLANCE);
        if let Some(name) = &new.name {
            let is_taken = sessions.iter().any(|Observed { session, facts }| {
                !session.is_over() && facts.given_name.as_ref() == Some(name)
            });
            ensure!(!is_taken, "a session is called {name:?} already; choose another name");
            // Folder names are resolved first, so this name would select the other session.
            let is_its_own_folders = new.worktree.is_none() && files::name_of(&folder) == name;
            let is_a_folders = sessions
                .iter()
                .any(|other| !other.session.is_ended() && other.session.project() == name);
            ensure!(
                is_its_own_folders || !is_a_folders,
                "{name:?} names the folder of another session; choose another name"
            );
        }
        if let Some(program) = agents::of(new.provider).map(Agent::program) {
            self.host.find_program(program).with_context(|| {
                format!("{program} is not on PATH; install it, or choose another agent")
            })?;
        }
        Ok(folder)
    }

    /// Starts a session in a new pane, and returns once it is under way or waits at a dialog.
    pub fn start(&self, new: &NewSession, observer: &mut Observer) -> Result<Session> {
        let folder = self.check(new, observer)?;
        let id = uuid()?;
        let argv = self.command_line(new, &id, observer)?;
        let (terminal, near) = self.any_terminal(observer)?;
        let worktree = new
            .worktree
            .as_ref()
            .map(|branch| worktree::plan(self.host, &folder, branch))
            .transpose()?;
        let mut cwd = folder;
        if let Some(worktree) = &worktree {
            worktree.make(self.host, &cwd)?;
            cwd.clone_from(&worktree.path);
        }
        let undo = || worktree.iter().for_each(|worktree| worktree.undo(self.host));
        let plan = Plan {
            id,
            provider: new.provider,
            name: new.name.clone(),
            prompted: new.prompt.is_some(),
            // A prompt can also be among the flags.
            by_agent: new.by_agent && (new.prompt.is_some() || !new.flags.is_empty()),
            order: request(argv, cwd, self.host.variables(), Vec::new()),
            focus: false,
            chain: Chain::default(),
            reopens: None,
        };
        let launch = self.open(plan, terminal, near).inspect_err(|_| undo())?;
        let agent = launch.process;
        self.identify(launch, observer).inspect_err(|_| {
            if process::alive(agent).is_none() {
                undo();
            }
        })
    }

    /// Runs one of our own commands in a new, focused pane, which is not recorded as a session.
    pub fn show(&self, name: &str, argv: Vec<String>, observer: &mut Observer) -> Result<()> {
        observer.scan(self.settings, Depth::GLANCE);
        let near = self.nearest_place(observer);
        let place = near.with_context(no_terminal)?;
        let terminal = observer.terminals.of(place);
        let cwd = self.host.home.clone();
        let order = request(argv, cwd, self.host.variables(), Vec::new());
        let open = |socket: &Path| {
            Ok(terminal.open(near, &self.launcher_pane(name, &order.cwd, true, socket)?)?)
        };
        launcher::start(&order, open, |_| Ok(()))
    }

    fn launcher_pane(&self, name: &str, cwd: &Path, focus: bool, socket: &Path) -> Result<NewPane> {
        let word = |path: &Path| path.to_string_lossy().into_owned();
        let argv = vec![word(&self.host.own_program()?), LAUNCHER.into(), word(socket)];
        Ok(NewPane { name: text::clean(name), cwd: word(cwd), argv, focus })
    }

    fn open(&self, plan: Plan, terminal: &dyn Terminal, near: Option<&Place>) -> Result<Launch> {
        let Plan { id, provider, name, prompted, by_agent, order, focus, chain, reopens } = plan;
        let title = name.clone().unwrap_or_else(|| files::name_of(&order.cwd).to_owned());
        let open = |socket: &Path| {
            Ok(terminal.open(near, &self.launcher_pane(&title, &order.cwd, focus, socket)?)?)
        };
        launcher::start(&order, open, |launched: Launched| {
            let launch = Launch {
                id: id.into(),
                provider,
                name,
                cwd: order.cwd.to_string_lossy().into_owned(),
                at: Timestamp::now(),
                seen_at: None,
                process: process::probe(launched.pid).with_context(|| ended_at_once(provider))?.id,
                place: terminal.place_named_by(&|name| launched.variable(name)),
                prompted,
                by_agent,
                dialog: None,
                became: reopens,
                chain,
                opening: None,
            };
            launch
                .save(self.state_file)
                .context("nothing was started, since that could not be recorded")?;
            Ok(launch)
        })
    }

    /// Returns the arguments that we add to the user's flags for the agent.
    fn own_arguments(
        &self,
        agent: &dyn Agent,
        id: Option<&str>,
        new: Option<&NewSession>,
        root: &Path,
    ) -> Result<Vec<String>> {
        let own_folder = self.state_file.parent().unwrap_or(&self.host.home);
        let name = new.and_then(|new| new.name.as_deref());
        let flags = new.map(|new| &new.flags[..]).unwrap_or_default();
        Ok(agent.start_arguments(&Start { id, name, flags, root, own_folder })?)
    }

    fn command_line(&self, new: &NewSession, id: &str, observer: &Observer) -> Result<Vec<String>> {
        let host = self.host;
        let Some(agent) = agents::of(new.provider) else {
            ensure!(
                new.prompt.is_none(),
                "a shell takes no prompt; put its own arguments after --"
            );
            let shell = host.var("SHELL").map(|shell| shell.to_string_lossy().into_owned());
            return Ok([vec![shell.unwrap_or("/bin/sh".into())], new.flags.clone()].concat());
        };
        let program = agent.program();
        let root =
            observer.roots.of(agent, host, self.settings).into_iter().next().unwrap_or_default();
        let added = self.own_arguments(agent, Some(id), Some(new), &root)?;
        let mut argv = [vec![program.to_owned()], added, new.flags.clone()].concat();
        if let Some(prompt) = &new.prompt {
            argv.extend(agent.info().prompt_flag.is_none().then(|| "--".to_owned()));
            argv.push(prompt_argument(agent, prompt));
        }
        Ok(argv)
    }

    /// Returns the terminal to open a pane in, and a pane of its. One that starts itself needs none.
    fn any_terminal<'o>(
        &self,
        observer: &'o Observer,
    ) -> Result<(&'o dyn Terminal, Option<&'o Place>)> {
        let near = self.nearest_place(observer);
        let mut installed =
            observer.terminals.iter().filter(|terminal| terminal.program().is_some());
        let terminal = installed.find(|terminal| match near {
            Some(near) => terminal.kind() == near.terminal,
            None => terminal.info().starts_itself,
        });
        let terminal = terminal.with_context(no_terminal)?;
        Ok((terminal.as_ref(), near))
    }

    fn await_reopened(
        &self,
        launch: &Launch,
        id: &SessionId,
        observer: &mut Observer,
    ) -> Result<Session> {
        let began = Instant::now();
        let only = Settings {
            session: vec![id.to_string()],
            cwd: Vec::new(),
            provider: vec![launch.provider],
            ..self.settings.clone()
        };
        loop {
            let process =
                process::alive(launch.process).with_context(|| ended_at_once(launch.provider))?;
            let is_it = |observed: &Observed| {
                observed.session.session_id == *id && observed.facts.process.is_some()
            };
            if let Some(observed) = observer.scan(&only, Depth::GLANCE).into_iter().find(is_it) {
                return Ok(observed.session);
            }
            let pane =
                observer.panes.iter().find(|pane| pane.tty.is_some() && pane.tty == process.tty);
            let screen = pane
                .and_then(|pane| observer.terminals.of(&pane.place).read_screen(&pane.place).ok());
            if let Some(question) =
                screen.and_then(|screen| dialog_question(launch.provider, &screen))
            {
                bail!(
                    "its pane is open, and waits at a dialog that you must answer there. {question}"
                );
            }
            ensure!(
                began.elapsed() < PATIENCE,
                "its pane is open, but the session has not shown up; look there"
            );
            std::thread::sleep(PACE);
        }
    }

    /// Returns the pane that this command runs in, or else one of the multiplexer around it, or any.
    fn nearest_place<'o>(&self, observer: &'o Observer) -> Option<&'o Place> {
        let tty = process::probe(std::process::id()).and_then(|process| process.tty);
        let this_pane = observer.panes.iter().rfind(|pane| pane.tty.is_some() && pane.tty == tty);
        let is_around_us = |pane: &&Pane| {
            let variable = observer.terminals.of(&pane.place).info().inside_variable;
            variable.is_some_and(|name| self.host.var(name).is_some())
        };
        let around = observer.panes.iter().find(is_around_us);
        this_pane.or(around).or(observer.panes.first()).map(|pane| &pane.place)
    }

    fn identify(&self, mut launch: Launch, observer: &mut Observer) -> Result<Session> {
        let (began, state_file) = (Instant::now(), self.state_file);
        let patience = if launch.prompted { PATIENCE } else { UNPROMPTED_PATIENCE };
        let everything = Settings {
            session: Vec::new(),
            cwd: Vec::new(),
            provider: vec![launch.provider],
            ..self.settings.clone()
        };
        loop {
            let alive = process::alive(launch.process).is_some();
            let is_it = |Observed { session, facts }: &Observed| {
                session.session_id == launch.id || facts.launch_id.as_ref() == Some(&launch.id)
            };
            let found = observer.scan(&everything, Depth::GLANCE).into_iter().find(is_it);
            let out_of_time = began.elapsed() > patience || !alive;
            match found {
                Some(Observed { session, facts }) if facts.launch_id.is_some() => {
                    let under_way = !launch.prompted
                        || session.last_activity_at.is_some()
                        || session.lifecycle == Lifecycle::NeedsInput;
                    if (under_way && facts.process.is_some()) || out_of_time {
                        launch.became = Some(session.session_id.clone());
                        return Ok(launch.save(state_file).map(|()| session)?);
                    }
                }
                Some(Observed { session, .. })
                    if launch.provider == Provider::Shell
                        || launch.dialog.is_some()
                        || out_of_time =>
                {
                    return Ok(session);
                }
                Some(Observed { facts, .. }) => {
                    let read = |place| observer.terminals.of(&place).read_screen(&place).ok();
                    let screen = facts.place.and_then(read);
                    launch.dialog =
                        screen.and_then(|screen| dialog_question(launch.provider, &screen));
                    if launch.dialog.is_some() {
                        launch.save(state_file)?;
                    }
                }
                None if out_of_time => bail!(ended_at_once(launch.provider)),
                None => {}
            }
            std::thread::sleep(PACE);
        }
    }
}

fn request(
    argv: Vec<String>,
    cwd: PathBuf,
    mut variables: Vec<(OsString, OsString)>,
    unset: Vec<String>,
) -> LaunchRequest {
    variables.retain(|(name, _)| inheritance::is_passed_on(name));
    let wrapping = terminals::ALL.iter().filter(|info| info.wraps_agents);
    let keeps_path_if =
        wrapping.filter_map(|info| info.place_variable).map(str::to_owned).collect();
    LaunchRequest { argv, cwd, variables, unset, keeps_path_if }
}

fn no_terminal() -> String {
    format!("a new pane needs {} to be running", terminals::names())
}

/// Returns the argument that gives an agent its first prompt.
fn prompt_argument(agent: &dyn Agent, prompt: &str) -> String {
    if let Some(flag) = agent.info().prompt_flag {
        format!("{flag}={prompt}")
    } else if !prompt.contains(char::is_whitespace) && prompt.starts_with(char::is_alphabetic) {
        // Even after `--`, a lone word may be read as a subcommand.
        format!("{prompt} ")
    } else {
        agent.escape_prompt(prompt)
    }
}

/// Returns the question of the dialog on the screen, if there is one.
fn dialog_question(provider: Provider, screen: &Screen) -> Option<String> {
    let mut rows = screen.rows.iter().map(|row| &row.text);
    let asked = rows.find_map(|row| Some(text::excerpt(&row[..=row.find('?')?], 200)));
    (agents::of(provider)?.read_box(screen) == InputBox::Dialog).then(|| asked.unwrap_or_default())
}

fn ended_at_once(provider: Provider) -> String {
    format!(
        "{provider} ended as soon as it had started; run it by hand with the same flags to see why"
    )
}

/// Returns a version 4 UUID, the kind that Claude Code accepts as a session id.
fn uuid() -> std::io::Result<String> {
    let hex = files::random_id()?;
    Ok(format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..]))
}
