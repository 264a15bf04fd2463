//! Doing what `update` asked for, off the drawing thread.

use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};

use super::app::Connection;
use super::job::Job;
use super::link::{Link, Source};
use super::message::{Message, Outcome, Task};
use crate::engine::outputs::trace;
use crate::engine::presence::Sign;
use crate::engine::state_file::StateFile;
use crate::model::observed::Observed;
use crate::model::request::Request;
use crate::model::status::Status;
use crate::settings::reload::LiveSettings;
use crate::system::host::Host;
use crate::system::lock::Lock;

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
            Source::Embedded(store) => effects.embed(*store, Connection::Embedded)?,
            Source::Demo(store) => effects.embed(*store, Connection::Demo)?,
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
        self.send(Message::Connection(Connection::Attached));
        let old = std::mem::replace(&mut self.link, Link::attach(path, self.sender.clone())?);
        std::thread::Builder::new().spawn(move || old.close())?;
        Ok(())
    }

    fn embed(&mut self, store: StateFile, mode: Connection) -> Result<()> {
        // Before its first look, or it would send what should wait for a yes.
        self.show_presence(self.settings.current.state_file.clone());
        self.send(Message::Connection(mode));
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
                Err(anyhow!("{}, so nothing was done", crate::rules::delivery::gate::DRY_RUN))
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
        let store = StateFile::open(&self.settings.current.state_file)?
            .map_err(|holder| anyhow!("{holder}; stop it first"))?;
        self.embed(store, Connection::Embedded)
    }
}
