//! The engine's loop: when it wakes, and how it stops.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::Engine;
use crate::model::status::{Problem, ProblemKind};
use crate::model::time::Timestamp;
use crate::system::probe::Waker;
use crate::system::watcher::FolderWatcher;

/// The longest that a change goes unnoticed when no file event tells of it.
pub const TICK: Duration = Duration::from_secs(2);
/// An agent writes a reply as a burst of lines. One step after it does for them all.
const GATHER: Duration = Duration::from_millis(25);
/// The least time between two steps that file events cause.
const PACE: Duration = Duration::from_millis(120);
/// How long a stopping engine waits for notifications and pills that are under way.
const FAREWELL: Duration = Duration::from_secs(3);
const PATIENCE_ONCE: Duration = Duration::from_secs(60);

pub enum Input {
    Wake,
    Stop,
}

#[derive(Clone)]
pub struct Mailbox {
    sender: Sender<Input>,
    /// A wake is already in the queue, so a storm of file events takes no memory.
    woken: Arc<AtomicBool>,
}

pub fn mailbox() -> (Mailbox, Receiver<Input>) {
    let (sender, inbox) = mpsc::channel();
    (Mailbox { sender, woken: Arc::default() }, inbox)
}

impl Mailbox {
    pub fn send(&self, input: Input) {
        // Nobody is listening once the engine has stopped.
        let _ = self.sender.send(input);
    }

    pub fn waker(&self) -> Waker {
        let mailbox = self.clone();
        Arc::new(move || {
            if !mailbox.woken.swap(true, Ordering::SeqCst) {
                mailbox.send(Input::Wake);
            }
        })
    }
}

impl Engine {
    /// Runs until it is told to stop, or for one look.
    pub fn run(mut self) -> Result<()> {
        let settings = &self.settings.current.settings;
        tracing::info!("watching every {} ({})", settings.interval, settings.summary());
        loop {
            if let Some(holder) = self.store.keep_lock() {
                bail!("the lock file was deleted, and now {holder}");
            }
            let stepped_at = Instant::now();
            self.mailbox.woken.store(false, Ordering::SeqCst);
            let due_in = self.step();
            if self.once || !self.wait(stepped_at, Instant::now() + due_in) {
                break;
            }
        }
        self.stop();
        Ok(())
    }

    /// Waits until the next step is due. Returns false if there is to be none.
    fn wait(&mut self, stepped_at: Instant, mut due: Instant) -> bool {
        while let Ok(input) = self.inbox.recv_timeout(due.saturating_duration_since(Instant::now()))
        {
            match input {
                Input::Stop => return false,
                Input::Wake => due = due.min((Instant::now() + GATHER).max(stepped_at + PACE)),
            }
        }
        true
    }

    fn stop(mut self) {
        let deadline = Instant::now() + if self.once { PATIENCE_ONCE } else { FAREWELL };
        if !self.once {
            self.pills.show(&[], &self.observer, false);
            self.store.state.pills = self.pills.finish(deadline);
        }
        self.notifier.finish(deadline);
        self.store.save();
        self.publish(true, Some(Timestamp::now()));
        tracing::info!("stopped");
    }
}

pub fn watcher_problem(watcher: &FolderWatcher) -> Option<Problem> {
    let message = format!(
        "file events are not available ({}), so changes show up to two seconds late",
        watcher.fault()?
    );
    Some(Problem::new(
        ProblemKind::FileEvents,
        message,
        "raise fs.inotify.max_user_watches and max_user_instances with sysctl",
    ))
}
