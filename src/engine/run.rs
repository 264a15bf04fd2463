//! The engine's loop: when it wakes, and how it stops.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::control::{Responder, Server};
use super::dispatch::Report;
use super::{Engine, Mode};
use crate::model::request::Request;
use crate::model::state::{Cause, Receipt};
use crate::model::status::{Problem, ProblemKind};
use crate::model::time::Timestamp;
use crate::rules::sending;
use crate::system::probe::Waker;

/// The longest that a change goes unnoticed when no file event tells of it.
pub const TICK: Duration = Duration::from_secs(2);
/// The pace of a brief run, which has no file events.
const BRIEF_TICK: Duration = Duration::from_millis(200);
/// An agent writes a reply as a burst of lines. One step after it does for them all.
const GATHER: Duration = Duration::from_millis(25);
/// The least time between two steps that file events cause.
const PACE: Duration = Duration::from_millis(120);
/// How long a stopping engine waits for what is under way.
const FAREWELL: Duration = Duration::from_secs(3);
const BRIEF_FAREWELL: Duration = Duration::from_mins(1);

pub enum Input {
    Wake,
    Stop,
    Request(Request, Responder),
    /// From the courier to the session with this id.
    Report(String, Report),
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

/// How the message that an errand run stayed for has fared.
pub type Fate = Option<Result<String, String>>;

impl Engine {
    /// Runs until it is told to stop or, in a brief mode, until nothing is under way.
    pub fn run(mut self) -> Result<Fate> {
        let settings = &self.settings.current.settings;
        tracing::info!("watching every {} ({})", settings.interval, settings.summary());
        let mut inputs: Vec<Input> = self.inbox.try_iter().collect();
        let mut stop_by = None;
        loop {
            self.keep_files()?;
            let stepped_at = Instant::now();
            self.mailbox.woken.store(false, Ordering::SeqCst);
            if inputs.iter().any(|input| matches!(input, Input::Stop)) {
                self.stopping = true;
                stop_by.get_or_insert(stepped_at + FAREWELL);
            }
            let due_in = self.step(inputs);
            let over = match stop_by {
                // A courier is given time to finish, so that no text is left in a box.
                Some(deadline) => !self.dispatch.is_busy() || Instant::now() > deadline,
                None => self.mode.is_brief() && !self.has_unfinished_business(),
            };
            if over {
                return Ok(self.stop());
            }
            let pace = if self.mode.is_brief() || self.stopping { BRIEF_TICK } else { TICK };
            inputs = self.wait(stepped_at, Instant::now() + due_in.min(pace));
        }
    }

    /// Makes the lock and the socket anew if someone has deleted them.
    fn keep_files(&mut self) -> Result<()> {
        if let Some(holder) = self.store.keep_lock() {
            bail!("the lock file was deleted, and now {holder}");
        }
        if !self.mode.is_brief() && !self.server.as_ref().is_ok_and(Server::is_intact) {
            self.server = Err(None);
            self.server = Server::start(&self.settings.current.state_file, self.mailbox.clone())
                .map_err(|error| {
                    let message = format!(
                        "the control socket cannot be opened, so `send` and an attached TUI \
                     cannot reach this engine: {error}"
                    );
                    Some(Problem::new(
                        ProblemKind::Socket,
                        message,
                        "set state-file to a place that can be written",
                    ))
                });
        }
        Ok(())
    }

    /// Waits until the next step is due, and returns what has come in for it.
    fn wait(&self, stepped_at: Instant, mut due: Instant) -> Vec<Input> {
        while let Ok(input) = self.inbox.recv_timeout(due.saturating_duration_since(Instant::now()))
        {
            match input {
                Input::Wake => due = due.min((Instant::now() + GATHER).max(stepped_at + PACE)),
                urgent => return [urgent].into_iter().chain(self.inbox.try_iter()).collect(),
            }
        }
        Vec::new()
    }

    fn has_unfinished_business(&self) -> bool {
        let recent = |at: Timestamp| {
            at >= self.started_at && Timestamp::now().since(at) <= sending::RECEIPT_WAIT + TICK
        };
        let followed = |id: &String| self.mode == Mode::Errand(Some(id.clone()));
        let mut mails = self
            .sessions
            .iter()
            .filter_map(|observed| self.store.state.sessions.get(&observed.session.session_id))
            .map(|memory| &memory.mail);
        self.dispatch.is_busy()
            || self.hooks.is_busy()
            || mails.any(|mail| {
                let unseen = mail.sent.as_ref().is_some_and(|sent| {
                    sent.owed_id.is_some() && sent.receipt == Receipt::Awaited && recent(sent.at)
                });
                unseen
                    || mail
                        .owed
                        .iter()
                        .any(|owed| owed.cause == Cause::Person && followed(&owed.id))
            })
    }

    /// What became of the message that this run was for. A person's own is withdrawn if it has not gone.
    fn fate(&mut self) -> Fate {
        let Mode::Errand(Some(id)) = &self.mode else { return None };
        let fate = self.store.state.sessions.values_mut().find_map(|memory| {
            let mail = &mut memory.mail;
            // A courier that was still at work when we were stopped may have sent it.
            sending::commit(mail);
            if let Some(sent) = mail.sent.as_ref().filter(|sent| sent.owed_id.as_ref() == Some(id))
            {
                return Some(match sent.receipt {
                    Receipt::Seen => Ok(sending::delivered(sent)),
                    _ => Err(format!("it went {} but {}", sent.via, sending::UNSEEN)),
                });
            }
            let owed = mail.owed.iter().find(|owed| owed.id == *id)?.clone();
            mail.owed.retain(|other| other.id != *id || other.cause != Cause::Person);
            let next = if owed.cause == Cause::Person {
                "it is withdrawn"
            } else {
                "it stays confirmed for the next engine"
            };
            Some(Err(format!("it has not gone ({}); {next}", owed.waiting_for)))
        });
        Some(fate.unwrap_or_else(|| Err("it lapsed before it could go".into())))
    }

    fn stop(mut self) -> Fate {
        let deadline =
            Instant::now() + if self.mode.is_brief() { BRIEF_FAREWELL } else { FAREWELL };
        if !self.mode.is_brief() {
            self.pills.show(&[], &self.observer, false);
            self.store.state.pills = self.pills.finish(deadline);
        }
        self.notifier.finish(deadline);
        self.hooks.worker.finish(deadline);
        if self.mode.is_brief() {
            self.dispatch.worker.finish(deadline);
        }
        let fate = self.fate();
        self.store.save();
        self.publish(true, Some(Timestamp::now()));
        self.server = Err(None);
        tracing::info!("stopped");
        fate
    }
}
