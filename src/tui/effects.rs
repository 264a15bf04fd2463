//! Doing what `update` asked for, off the drawing thread.

use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

use ansi_to_tui::IntoText;
use anyhow::{Context, Result, anyhow, bail};
use ratatui::text::Text;
use serde_json::Value;

use super::app::Mode;
use super::link::{Line, Link, Source};
use super::message::{Message, Outcome, Page, Task};
use super::view::pages;
use crate::engine::observer::{Depth, Observer};
use crate::engine::presence::Sign;
use crate::engine::store::Store;
use crate::engine::{reach, trace};
use crate::model::observed::{Observed, Place};
use crate::model::request::{Reply, Request};
use crate::model::status::Status;
use crate::settings::file;
use crate::settings::reload::LiveSettings;
use crate::system::files::{self, MIB};
use crate::system::host::Host;
use crate::system::lock::Lock;
use crate::system::service::{self, Verb};
use crate::system::{lines, logging};

const LOG_TAIL: u64 = 64 * 1024;

pub struct Effects {
    settings: LiveSettings,
    sender: Sender<Message>,
    link: Link,
    /// The state file of the engine that is being shown, and the signs that we hold up to it.
    state_file: PathBuf,
    attached: Option<Lock>,
    away: Option<Lock>,
    /// The session whose pane is being watched, so that each refresh is only a capture.
    watched: Arc<Mutex<Option<Observed>>>,
}

/// What a task has to work with on its own thread.
struct Job {
    host: Host,
    status: Status,
    line: Line,
    state_file: PathBuf,
    embedded: bool,
    sender: Sender<Message>,
    watched: Arc<Mutex<Option<Observed>>>,
}

impl Effects {
    pub fn start(settings: LiveSettings, source: Source, sender: Sender<Message>) -> Result<Self> {
        let state_file = settings.current.state_file.clone();
        let mut effects = Self {
            settings,
            sender,
            link: Link::None,
            state_file,
            attached: None,
            away: None,
            watched: Arc::default(),
        };
        match source {
            Source::Replay(player) => {
                effects.send(Message::Replay(player));
                return Ok(effects);
            }
            Source::Attached(path) => effects.attach(path)?,
            Source::Embedded(store) => effects.embed(*store, Mode::Embedded)?,
            Source::Demo(store) => effects.embed(*store, Mode::Demo)?,
        }
        let (sender, traces) = (effects.sender.clone(), trace::folder(&effects.state_file));
        std::thread::Builder::new().spawn(move || {
            sender.send(Message::History(trace::latest_events(&traces, 1_000))).is_ok()
        })?;
        Ok(effects)
    }

    pub fn host(&self) -> &Host {
        &self.settings.origin.host
    }

    pub fn stop(self) {
        self.link.close();
    }

    pub fn report(&self, outcome: Outcome) {
        self.send(Message::Outcome(outcome));
    }

    fn send(&self, message: Message) {
        let _ = self.sender.send(message);
    }

    fn attach(&mut self, path: PathBuf) -> Result<()> {
        self.show_presence(self.state_file.clone());
        self.send(Message::Mode(Mode::Attached));
        let old = std::mem::replace(&mut self.link, Link::attach(path, self.sender.clone())?);
        std::thread::Builder::new().spawn(move || old.close())?;
        Ok(())
    }

    fn embed(&mut self, store: Store, mode: Mode) -> Result<()> {
        // Before its first look, or it would send what should wait for a yes.
        self.show_presence(self.settings.current.state_file.clone());
        self.send(Message::Mode(mode));
        self.link = Link::embed(self.settings.clone(), store, self.sender.clone())?;
        Ok(())
    }

    fn show_presence(&mut self, state_file: PathBuf) {
        if state_file != self.state_file || !self.attached.as_ref().is_some_and(Lock::is_intact) {
            self.attached = Sign::Attached.show(&state_file).ok();
            self.away = self.away.take().and_then(|_| Sign::Away.show(&state_file).ok());
            self.state_file = state_file;
        }
    }

    pub fn run(&mut self, task: Task, status: &Status) {
        if !matches!(self.link, Link::None) {
            self.show_presence(
                status
                    .config
                    .settings
                    .state_file
                    .clone()
                    .unwrap_or_else(|| self.state_file.clone()),
            );
        }
        let outcome = match task {
            Task::Upkeep => Ok(()),
            Task::Resume(_) | Task::Request(Request::Perform(_)) | Task::Away(true)
                if self.settings.origin.flags.get("dry-run") == Some(&true.into())
                    || status.config.settings.dry_run =>
            {
                Err(anyhow!("{}, so nothing was done", crate::rules::gate::DRY_RUN))
            }
            Task::Away(away) => away
                .then(|| Sign::Away.show(&self.state_file))
                .transpose()
                .map(|lock| self.away = lock)
                .map_err(Into::into),
            Task::TakeOver => self.take_over(),
            Task::HandOver => self.attach(self.settings.current.status_file.clone()),
            task => {
                let job = Job {
                    host: self.host().clone(),
                    status: status.clone(),
                    line: self.link.line(&self.state_file),
                    state_file: self.state_file.clone(),
                    embedded: matches!(self.link, Link::Embedded(..)),
                    sender: self.sender.clone(),
                    watched: Arc::clone(&self.watched),
                };
                std::thread::Builder::new()
                    .spawn(move || job.sender.send(job.run(task)).is_ok())
                    .map(drop)
                    .map_err(Into::into)
            }
        };
        if let Err(error) = outcome {
            self.report(Err(format!("{error:#}")));
        }
    }

    fn take_over(&mut self) -> Result<()> {
        self.settings = LiveSettings::load(self.settings.origin.clone(), true)?;
        let store = Store::open(&self.settings.current.state_file)?
            .map_err(|holder| anyhow!("{holder}; stop it first"))?;
        self.embed(store, Mode::Embedded)
    }
}

impl Job {
    fn run(&self, task: Task) -> Message {
        fn words<T>(result: Result<T>) -> Result<T, String> {
            result.map_err(|error| format!("{error:#}"))
        }

        match task {
            Task::Request(request) => {
                Message::Outcome(words(self.line.ask(request)).and_then(Reply::outcome))
            }
            Task::Preview(number, order) => Message::Preview(
                number,
                words(self.line.ask(Request::Preview(order))).and_then(|reply| match reply {
                    Reply::Preview(preview) => Ok(preview),
                    other => Err(other.outcome().unwrap_or_else(|reason| reason)),
                }),
            ),
            Task::Focus(id) => Message::Outcome(words(
                self.find(&id)
                    .and_then(|(observed, observer)| reach::focus(&observed, &observer.terminals)),
            )),
            Task::Resume(id) => {
                Message::Outcome(words(self.find(&id).and_then(|(observed, observer)| {
                    reach::resume(&observed, &observer, &reach::successor(&observed, &self.host)?)
                })))
            }
            Task::Load(page) => Message::Page(page.clone(), words(self.load(page))),
            Task::ReadHandoff(path) => Message::Handoff(
                path.clone(),
                files::read_text(Path::new(&path), MIB)
                    .map_err(|error| format!("It cannot be read: {error}")),
            ),
            Task::Save { key, was, value } => {
                let outcome = words(self.save(key, was.as_ref(), value));
                let _ = self.sender.send(self.run(Task::ReadSettings));
                Message::Saved(outcome)
            }
            Task::Service(verb) => {
                let outcome = words(service::control(&self.host, verb));
                if outcome.is_ok() && verb != Verb::Stop && self.embedded {
                    let _ = self.sender.send(Message::HandOver);
                }
                Message::Outcome(outcome)
            }
            _ => Message::SettingsFile(
                words(self.settings_path())
                    .and_then(|path| file::read_unchecked(path).map_err(|error| error.message)),
            ),
        }
    }

    fn settings_path(&self) -> Result<&Path> {
        self.status
            .config_file
            .as_ref()
            .map(|file| Path::new(&file.path))
            .context("the engine runs with --no-config")
    }

    fn save(&self, key: &str, was: Option<&Value>, value: Option<Value>) -> Result<String> {
        let path = self.settings_path()?;
        let now = file::read_unchecked(path)?.remove(key);
        if now.as_ref() != was {
            bail!(
                "{key} was changed to {} in the file meanwhile, so nothing was saved; save again to replace that",
                now.map_or("its default".into(), |now| now.to_string())
            );
        }
        let done = if value.is_some() { "Saved" } else { "Reset" };
        file::edit(path, &[(key.to_owned(), value)]).map_err(|error| {
            error
                .downcast::<crate::settings::SettingsError>()
                .map_or_else(|other| other, |error| anyhow!(error.message))
        })?;
        Ok(format!("{done} {key} in {}", path.display()))
    }

    /// The session as this process sees it. Where only the daemon can see its process, its published place serves.
    fn find(&self, id: &str) -> Result<(Observed, Observer)> {
        let settings = &self.status.config.settings;
        let mut observer = Observer::new(&self.host, settings, None);
        let seen = observer
            .look(settings, Depth::GLANCE)
            .into_iter()
            .find(|observed| observed.session.session_id == id);
        let published = self
            .status
            .sessions
            .iter()
            .find(|session| session.session_id == id)
            .context("that session is gone")?;
        let observed = seen.unwrap_or_else(|| {
            let named: Vec<&Place> = observer
                .panes
                .iter()
                .map(|pane| &pane.place)
                .filter(|place| Some(&place.surface) == published.surface_id.as_ref())
                .collect();
            let mut observed = Observed { session: published.clone(), ..Observed::default() };
            observed.facts.place =
                named.first().filter(|_| named.len() == 1).map(|place| (*place).clone());
            observed
        });
        Ok((observed, observer))
    }

    fn load(&self, page: Page) -> Result<Text<'static>> {
        match page {
            Page::Activity { session_id, subagent } => {
                let entries = match self.line.ask(Request::Activity {
                    session_id: session_id.clone(),
                    subagent: subagent.clone(),
                }) {
                    Ok(Reply::Activity { entries }) => entries,
                    _ => reach::activity(&self.find(&session_id)?.0, subagent.as_deref()),
                };
                Ok(pages::activity(&entries))
            }
            Page::Pane(id) => {
                let known = self
                    .watched
                    .lock()
                    .ok()
                    .and_then(|mut watched| watched.take())
                    .filter(|observed| observed.session.session_id == id);
                let observed =
                    known.map_or_else(|| self.find(&id).map(|(observed, _)| observed), Ok)?;
                let capture = reach::capture(
                    &observed,
                    &crate::terminals::Terminals::new(&self.host, &self.status.config.settings),
                )?;
                let _ = self.watched.lock().map(|mut watched| *watched = Some(observed));
                Ok(capture.trim_end().into_text()?)
            }
            Page::Log => {
                let folder = self.host.log_dir(&self.state_file);
                let log =
                    files::open_regular(&logging::newest_file(&folder).with_context(|| {
                        format!("There is no log in {} yet.", folder.display())
                    })?)?;
                let (end, mut text) = (log.metadata()?.len(), Vec::new());
                lines::Cursor::near(end.saturating_sub(LOG_TAIL)).advance(&log, end, |line| {
                    if let lines::Line::Whole(line, _) = line {
                        text.push(crate::model::text::clean(&String::from_utf8_lossy(line)));
                    }
                })?;
                Ok(Text::raw(text.join("\n")))
            }
            Page::StatusFile => Ok(Text::raw(serde_json::to_string_pretty(&self.status)?)),
        }
    }
}
