//! Starting an agent or a shell in a new pane.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::Client;
use crate::agents::{self, Start};
use crate::engine::observe::checkout::Checkout;
use crate::engine::observe::launches::Launch;
use crate::engine::observe::{Depth, Observer};
use crate::model::error::{ApiError, ApiResult};
use crate::model::observed::{Observed, Place};
use crate::model::screen::{InputBox, Screen};
use crate::model::session::{Lifecycle, Provider, Session, TerminalKind};
use crate::model::settings::Settings;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::command::Command;
pub use crate::system::launcher::run as run_launcher;
use crate::system::launcher::{self, Order};
use crate::system::{files, process};
use crate::terminals::{NewPane, Terminals};

/// The hidden command that a new pane runs.
pub const LAUNCHER: &str = "launcher";
const PATIENCE: Duration = Duration::from_secs(30);
/// Pi without our extension, for one, says nothing until it has had a prompt.
const UNPROMPTED_PATIENCE: Duration = Duration::from_secs(10);
const PACE: Duration = Duration::from_millis(150);

#[derive(Clone, Debug, PartialEq)]
pub struct NewSession {
    pub provider: Provider,
    pub folder: PathBuf,
    pub name: Option<String>,
    pub worktree: Option<String>,
    pub prompt: Option<String>,
    /// The agent's own.
    pub flags: Vec<String>,
}

impl Client {
    /// Returns once the session is under way, or waits at a dialog.
    pub fn start(&self, new: &NewSession) -> ApiResult<Session> {
        self.caller.must_be_person()?;
        self.refuse_in_dry_run()?;
        let mut observer = self.observer();
        let launch = self.open_pane(new, &mut observer).map_err(ApiError::failed)?;
        self.identify(launch, &mut observer).map_err(ApiError::failed)
    }

    fn open_pane(&self, new: &NewSession, observer: &mut Observer) -> Result<Launch> {
        let (host, state_file) = (self.host(), &self.live.current.state_file);
        let folder = new.folder.canonicalize().ok().filter(|folder| folder.is_dir());
        let folder = folder
            .with_context(|| format!("{} is not a folder; check --dir", new.folder.display()))?;
        let sessions = observer.scan(self.settings(), Depth::GLANCE);
        if let Some(name) = &new.name {
            let is_taken = sessions
                .iter()
                .any(|own| !own.session.is_ended() && own.facts.given_name.as_ref() == Some(name));
            ensure!(!is_taken, "a session is called {name:?} already; choose another name");
        }
        let id = uuid()?;
        let argv = self.command_line(new, &id, observer)?;
        let near = self.nearest_place(observer);
        let terminals = Terminals::new(host, self.settings());
        let terminal = terminals.iter().find(|terminal| {
            terminal.kind() == near.map_or(TerminalKind::Tmux, |near| near.terminal)
                && terminal.program().is_some()
        });
        let terminal = terminal.context(
            "cmux is not running and tmux is not installed; a new session needs one of them",
        )?;
        let cwd = new
            .worktree
            .as_deref()
            .map_or(Ok(folder.clone()), |branch| self.worktree(&folder, branch))?;

        let order = Order { argv, cwd: cwd.clone(), variables: host.variables() };
        let launched = launcher::start(&order, |socket| {
            let argv = [host.own_program()?.as_path(), Path::new(LAUNCHER), socket]
                .map(|word| word.to_string_lossy().into_owned());
            let name = text::clean(new.name.as_deref().unwrap_or(files::name_of(&cwd)));
            Ok(terminal.open(
                near,
                &NewPane {
                    name,
                    cwd: cwd.to_string_lossy().into_owned(),
                    argv: argv.into(),
                    focus: false,
                },
            )?)
        })?;
        let in_cmux = launched.cmux_surface.filter(|_| terminal.kind() == TerminalKind::Cmux);
        Ok(Launch {
            id: id.into(),
            provider: new.provider,
            name: new.name.clone(),
            cwd: cwd.to_string_lossy().into_owned(),
            at: Timestamp::now(),
            process: process::probe(launched.pid).with_context(|| ended_at_once(new.provider))?.id,
            place: in_cmux
                .map(|surface| Place::in_cmux(&surface, launched.cmux_workspace.as_deref())),
            prompted: new.prompt.is_some(),
            dialog: None,
            became: None,
        })
        .and_then(|launch| {
            launch
                .save(state_file)
                .map(|()| launch)
                .context("it has started, but that could not be recorded")
        })
    }

    fn command_line(&self, new: &NewSession, id: &str, observer: &Observer) -> Result<Vec<String>> {
        let host = self.host();
        let Some(agent) = agents::of(new.provider) else {
            ensure!(
                new.prompt.is_none(),
                "a shell takes no prompt; put its own arguments after --"
            );
            let shell = host
                .var("SHELL")
                .map_or("/bin/sh".into(), |shell| shell.to_string_lossy().into_owned());
            return Ok([shell].into_iter().chain(new.flags.iter().cloned()).collect());
        };
        let program = agent.program();
        host.find_program(program).with_context(|| {
            format!("{program} is not on PATH; install it, or choose another with --agent")
        })?;
        let root =
            observer.roots.of(agent, host, self.settings()).into_iter().next().unwrap_or_default();
        let own_folder = self.live.current.state_file.parent().unwrap_or(&host.home);
        let mut own = agent.start_arguments(&Start {
            id,
            name: new.name.as_deref(),
            root: &root,
            own_folder,
        })?;
        // A session that is resumed has its id already.
        let resumes = ["--resume", "-r", "--continue", "-c", "--session", "--session-id"];
        if own.first().is_some_and(|first| first == "--session-id")
            && new
                .flags
                .iter()
                .any(|flag| resumes.contains(&flag.split('=').next().unwrap_or_default()))
        {
            own.drain(..2);
        }
        let prompt =
            new.prompt.iter().flat_map(|prompt| ["--".to_owned(), inert(prompt, new.provider)]);
        Ok([program.to_owned()]
            .into_iter()
            .chain(own)
            .chain(new.flags.iter().cloned())
            .chain(prompt)
            .collect())
    }

    /// The pane that this command runs in, or else any.
    fn nearest_place<'o>(&self, observer: &'o Observer) -> Option<&'o Place> {
        let own_tty = process::probe(std::process::id()).and_then(|own| own.tty);
        let own = observer.panes.iter().rfind(|pane| pane.tty.is_some() && pane.tty == own_tty);
        let in_tmux = || {
            observer.panes.iter().find(|pane| {
                self.host().var("TMUX").is_some() && pane.place.terminal == TerminalKind::Tmux
            })
        };
        own.or_else(in_tmux).or(observer.panes.first()).map(|pane| &pane.place)
    }

    /// The worktree for `branch`, beside the main checkout. The branch is made if there is none.
    fn worktree(&self, folder: &Path, branch: &str) -> Result<PathBuf> {
        let checkout = Checkout::around(folder).with_context(|| {
            format!("{} is in no git repository, which --worktree needs", folder.display())
        })?;
        let program = self
            .host()
            .find_program("git")
            .context("git is not installed, which --worktree needs")?;
        let git = |words: &[&str]| {
            Command::new(&program)
                .arg("-C")
                .arg(folder)
                .args(words)
                .timeout(Duration::from_mins(5))
                .run()
        };
        ensure!(
            !branch.starts_with('-') && git(&["check-ref-format", "--branch", branch]).is_ok(),
            "{branch:?} is not a name that git takes for a branch"
        );
        let name = format!(
            "{}-{}",
            files::name_of(&checkout.repo).trim_end_matches(".git"),
            branch.replace('/', "-")
        );
        let path = checkout.repo.with_file_name(name);
        let is_made = Checkout::around(&path).is_some_and(|found| {
            found.top == path
                && found.repo == checkout.repo
                && found.branch.as_deref() == Some(branch)
        });
        let place = path.to_string_lossy();
        if !is_made {
            let known = git(&[
                "for-each-ref",
                "--count=1",
                &format!("refs/heads/{branch}"),
                &format!("refs/remotes/*/{branch}"),
            ])?;
            git(&if known.is_empty() {
                vec!["worktree", "add", "-b", branch, &place]
            } else {
                vec!["worktree", "add", &place, branch]
            })?;
        }
        Ok(path)
    }

    fn identify(&self, mut launch: Launch, observer: &mut Observer) -> Result<Session> {
        let (began, state_file) = (Instant::now(), &self.live.current.state_file);
        let patience = if launch.prompted { PATIENCE } else { UNPROMPTED_PATIENCE };
        let everything = Settings {
            session: Vec::new(),
            cwd: Vec::new(),
            provider: vec![launch.provider],
            ..self.settings().clone()
        };
        loop {
            let alive = process::alive(launch.process).is_some();
            let is_it = |own: &Observed| {
                own.session.session_id == launch.id
                    || own.facts.launch_id.as_ref() == Some(&launch.id)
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
                    let screen = facts
                        .place
                        .and_then(|place| observer.terminals.of(&place).read_screen(&place).ok());
                    launch.dialog = screen.and_then(|screen| question(launch.provider, &screen));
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

/// Even after `--`, one word may be taken for a subcommand, and Pi takes `@…` whole for a file's name.
fn inert(prompt: &str, provider: Provider) -> String {
    match () {
        () if !prompt.contains(char::is_whitespace) && prompt.starts_with(char::is_alphabetic) => {
            format!("{prompt} ")
        }
        () if provider == Provider::Pi && prompt.starts_with('@') => format!(" {prompt}"),
        () => prompt.to_owned(),
    }
}

/// What a dialog asks, if the screen shows one.
fn question(provider: Provider, screen: &Screen) -> Option<String> {
    let asked = screen
        .rows
        .iter()
        .find_map(|row| row.text.find('?').map(|end| text::excerpt(&row.text[..=end], 200)));
    (agents::of(provider)?.read_box(screen) == InputBox::Dialog).then(|| asked.unwrap_or_default())
}

fn ended_at_once(provider: Provider) -> String {
    format!(
        "{provider} ended as soon as it had started; run it by hand with the same flags to see why"
    )
}

/// A random one, which is the kind that Claude Code takes for a session.
fn uuid() -> std::io::Result<String> {
    let hex = files::random_id()?;
    Ok(format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..]))
}
