//! Carries out the tasks that `update` returns. Slow ones run off the drawing thread.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use anyhow::{Result, anyhow};

use super::job::Job;
use super::message::{Connection, Message, Outcome, Task};
use crate::api::history::Player;
use crate::api::{Attendance, Client, Embedded, EngineLock, Subscription, Update};
use crate::model::status::Status;
use crate::settings::reload::LiveSettings;
use crate::system::jobs;

const JOB_NAME: &str = "a task of the TUI";

/// Where the status comes from.
pub enum Source {
    /// Follows the daemon or, if a path is given, whichever engine writes that status file.
    Attached(Option<PathBuf>),
    Embedded(EngineLock),
    Demo(EngineLock),
    Replay(Box<Player>),
}

pub struct Effects {
    settings: LiveSettings,
    sender: Sender<Message>,
    pub client: Client,
    engine: Option<Embedded>,
    /// The subscription to the status, which a replay does not have.
    subscription: Option<Subscription>,
    attendance: Attendance,
}

impl Effects {
    pub fn start(settings: LiveSettings, source: Source, sender: Sender<Message>) -> Result<Self> {
        let client = Client::attached(settings.clone());
        let attendance = Attendance::default();
        let mut effects =
            Self { settings, sender, client, engine: None, subscription: None, attendance };
        // A named status file may come from another engine, whose events are not in our traces.
        let has_traces = !matches!(source, Source::Attached(Some(_)));
        match source {
            Source::Replay(player) => {
                effects.send(Message::Replay(player));
                return Ok(effects);
            }
            Source::Attached(file) => effects.attach(file)?,
            Source::Embedded(lock) => effects.embed(lock, Connection::Embedded)?,
            Source::Demo(lock) => effects.embed(lock, Connection::Demo)?,
        }
        let (sender, client) = (effects.sender.clone(), effects.client.clone());
        if has_traces {
            jobs::spawn(JOB_NAME, move || {
                _ = sender.send(Message::History(client.latest_events(1_000)));
            });
        }
        Ok(effects)
    }

    pub fn stop(self) {
        self.engine.into_iter().for_each(Embedded::stop);
    }

    pub fn report(&self, outcome: Outcome) {
        self.send(Message::Outcome(outcome));
    }

    pub fn run(&mut self, task: Task, status: &Arc<Status>) {
        let client = self.client.following(status);
        if self.subscription.is_some() {
            self.attend(&client);
        }
        let outcome = match task {
            Task::Upkeep => Ok(()),
            Task::Away(away) => {
                if let Err(error) = self.attendance.set_away(away, &client) {
                    self.send(Message::NotAway(error.reason));
                }
                Ok(())
            }
            Task::Untouched(untouched) => {
                self.attendance.set_untouched(untouched, &client).map_err(Into::into)
            }
            Task::TakeOver => self.take_over(),
            Task::HandOver => self.attach(None),
            task => {
                let job = Job {
                    client,
                    status: Arc::clone(status),
                    embedded: self.engine.is_some(),
                    sender: self.sender.clone(),
                };
                jobs::spawn(JOB_NAME, move || {
                    let failed = || {
                        Message::Outcome(Err(
                            "that failed because of a bug in agent-watchdog".into()
                        ))
                    };
                    let message = jobs::guarded(JOB_NAME, || job.run(task)).unwrap_or_else(failed);
                    let _ = job.sender.send(message);
                });
                Ok(())
            }
        };
        if let Err(error) = outcome {
            self.report(Err(format!("{error:#}")));
        }
    }

    pub fn send(&self, message: Message) {
        let _ = self.sender.send(message);
    }

    fn attend(&mut self, client: &Client) {
        if let Err(error) = self.attendance.renew(client) {
            self.report(Err(error.reason));
        }
    }

    fn attach(&mut self, file: Option<PathBuf>) -> Result<()> {
        self.follow(Client::attached(self.settings.clone()), file, Connection::Attached)?;
        if let Some(engine) = self.engine.take() {
            jobs::spawn(JOB_NAME, || engine.stop());
        }
        Ok(())
    }

    fn embed(&mut self, lock: EngineLock, connection: Connection) -> Result<()> {
        let sender = self.sender.clone();
        let (engine, client) = Embedded::start(self.settings.clone(), lock, true, move |error| {
            for message in [Message::Outcome(Err(format!("{error:#}"))), Message::HandOver] {
                let _ = sender.send(message);
            }
        })?;
        self.engine = Some(engine);
        self.follow(client, None, connection)
    }

    fn follow(
        &mut self,
        client: Client,
        file: Option<PathBuf>,
        connection: Connection,
    ) -> Result<()> {
        self.attend(&client);
        self.subscription = None;
        self.send(Message::Connection(connection));
        let sender = self.sender.clone();
        self.subscription = Some(client.subscribe(file, move |update| {
            let _ = sender.send(match update {
                Update::Status(status) => Message::Status(status),
                Update::Daemon(daemon) => Message::Daemon(daemon),
            });
        })?);
        self.client = client;
        Ok(())
    }

    fn take_over(&mut self) -> Result<()> {
        self.settings = LiveSettings::load(self.settings.origin.clone(), true)?;
        let lock = EngineLock::take(&self.settings)?
            .map_err(|holder| anyhow!("{holder}; stop it first"))?;
        self.embed(lock, Connection::Embedded)
    }
}
