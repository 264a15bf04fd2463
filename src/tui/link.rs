//! Where the TUI's status comes from and its requests go: a daemon, or an engine of its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::message::{Daemon, Message, StatusFile};
use crate::engine::control::{self, Responder};
use crate::engine::outputs::trace::Player;
use crate::engine::state_file::StateFile;
use crate::engine::{self, Engine, EngineHandle, Input, Mode, Options, Publication};
use crate::model::request::{Reply, Request};
use crate::model::status::Status;
use crate::settings::reload::LiveSettings;
use crate::system::files::{self, Stamp};
use crate::system::lock::Lock;
use crate::system::watcher::FolderWatcher;

pub enum Source {
    Attached(PathBuf),
    Embedded(Box<StateFile>),
    Demo(Box<StateFile>),
    Replay(Box<Player>),
}

pub enum Link {
    /// Dropping it ends the thread that tails the file.
    Attached {
        _tail: StopFlag,
    },
    Embedded(EngineHandle, JoinHandle<()>),
    None,
}

pub struct StopFlag(Arc<AtomicBool>);

impl Drop for StopFlag {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The part of a link that a worker thread needs.
#[derive(Clone)]
pub enum Line {
    /// The state file, beside which the socket is.
    Socket(PathBuf),
    EngineHandle(EngineHandle),
}

impl Link {
    pub fn attach(path: PathBuf, sender: Sender<Message>) -> Result<Self> {
        let stopped = Arc::new(AtomicBool::new(false));
        let flag = StopFlag(Arc::clone(&stopped));
        std::thread::Builder::new().spawn(move || tail(&path, &sender, &stopped))?;
        Ok(Self::Attached { _tail: flag })
    }

    pub fn embed(
        settings: LiveSettings,
        store: StateFile,
        sender: Sender<Message>,
    ) -> Result<Self> {
        let (handle, inbox) = engine::handle();
        let (own_handle, publisher) = (handle.clone(), sender.clone());
        let subscriber = Box::new(move |publication: &Publication<'_>| {
            _ = publisher.send(Message::Status(Box::new(publication.whole())));
        });
        let options =
            Options { mode: Mode::Watch, write_status: true, subscriber: Some(subscriber) };
        let thread = std::thread::Builder::new().spawn(move || {
            if let Err(error) = Engine::new(settings, store, (own_handle, inbox), options).run() {
                for message in [Message::Outcome(Err(format!("{error:#}"))), Message::HandOver] {
                    let _ = sender.send(message);
                }
            }
        })?;
        Ok(Self::Embedded(handle, thread))
    }

    pub fn line(&self, state_file: &Path) -> Line {
        match self {
            Self::Embedded(handle, _) => Line::EngineHandle(handle.clone()),
            _ => Line::Socket(state_file.to_owned()),
        }
    }

    /// Returns once an engine has made its last write and given up the lock.
    pub fn close(self) {
        if let Self::Embedded(handle, thread) = self {
            handle.send(Input::Stop);
            let _ = thread.join();
        }
    }
}

impl Line {
    pub fn ask(&self, request: Request) -> Result<Reply> {
        match self {
            Self::Socket(state_file) => control::ask(state_file, &request)
                .map_err(|error| anyhow!("the daemon's control socket does not answer: {error}")),
            Self::EngineHandle(handle) => {
                let (responder, reply) = Responder::new();
                handle.send(Input::Request(request, responder));
                reply.blocking_recv().map_err(|_| anyhow!("the engine is stopping or too busy"))
            }
        }
    }
}

fn tail(path: &Path, sender: &Sender<Message>, stopped: &AtomicBool) {
    let (wake, woken) = mpsc::sync_channel(1);
    let on_event = wake.clone();
    let mut watcher = FolderWatcher::new(Arc::new(move || _ = on_event.try_send(())));
    let (mut last_stamp, mut told, mut daemon, mut engine) = (None, None, Daemon::default(), None);
    while !stopped.load(Ordering::Relaxed) {
        let stamp = Stamp::of(path).ok();
        let mut status = None;
        if stamp != last_stamp || told.is_none() {
            watcher.watch(
                path.parent().map(Path::to_owned).into_iter().collect(),
                last_stamp.is_none(),
            );
            last_stamp = stamp;
            daemon.file = match engine::read_status(path) {
                Ok(read) => {
                    status = Some(read);
                    StatusFile::Read
                }
                Err(error) if files::is_absent(&error) => StatusFile::Missing,
                Err(error) => StatusFile::Unreadable(error.to_string()),
            };
            engine = status
                .as_ref()
                .map(|status: &Status| {
                    (status.config.settings.state_file.clone(), status.daemon_pid)
                })
                .or(engine);
        }
        if let Some((Some(state_file), pid)) = &engine {
            daemon.killed = pid.is_some_and(|pid| Lock::was_left_by(state_file, pid));
            daemon.has_socket = control::socket_path(state_file).exists();
        }
        let news = status.map(|status| Message::Status(Box::new(status))).into_iter();
        let changed = told.replace(daemon.clone()).as_ref() != Some(&daemon);
        for message in news.chain(changed.then(|| Message::Daemon(daemon.clone()))) {
            let _ = sender.send(message);
        }
        let _ = woken.recv_timeout(Duration::from_secs(1));
    }
}
