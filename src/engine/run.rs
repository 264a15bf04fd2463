//! The engine's loop: when it wakes, and how it stops.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::{Engine, Mode};
use crate::engine::control::{Responder, Server};
use crate::engine::deliver::Report;
use crate::model::request::Request;
use crate::model::state::{Cause, Receipt};
use crate::model::status::{Problem, ProblemKind};
use crate::model::time::Timestamp;
use crate::rules::delivery::receipt;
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
    /// From the send job to the session with this id.
    Report(String, Report),
}

#[derive(Clone)]
pub struct EngineHandle {
    sender: Sender<Input>,
    /// A wake is already in the queue, so a storm of file events takes no memory.
    woken: Arc<AtomicBool>,
}

pub fn handle() -> (EngineHandle, Receiver<Input>) {
    let (sender, inbox) = mpsc::channel();
    (EngineHandle { sender, woken: Arc::default() }, inbox)
}

impl EngineHandle {
    pub fn send(&self, input: Input) {
        // Nobody is listening once the engine has stopped.
        let _ = self.sender.send(input);
    }

    pub fn waker(&self) -> Waker {
        let handle = self.clone();
        Arc::new(move || {
            if !handle.woken.swap(true, Ordering::SeqCst) {
                handle.send(Input::Wake);
            }
        })
    }
}

/// How the message that a payload run stayed for has fared.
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
            self.handle.woken.store(false, Ordering::SeqCst);
            if inputs.iter().any(|input| matches!(input, Input::Stop)) {
                self.stopping = true;
                stop_by.get_or_insert(stepped_at + FAREWELL);
            }
            let due_in = self.step(inputs);
            let over = match stop_by {
                // A send job is given time to finish, so that no text is left in a box.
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
        if let Some(holder) = self.state_file.keep_lock() {
            bail!("the lock file was deleted, and now {holder}");
        }
        if !self.mode.is_brief() && !self.server.as_ref().is_ok_and(Server::is_intact) {
            self.server = Err(None);
            self.server = Server::start(&self.settings.current.state_file, self.handle.clone())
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
            at >= self.started_at && Timestamp::now().since(at) <= receipt::RECEIPT_WAIT + TICK
        };
        let followed = |id: &String| self.mode == Mode::SingleRequest(Some(id.clone()));
        let mut outboxes = self
            .sessions
            .iter()
            .filter_map(|observed| self.state_file.state.sessions.get(&observed.session.session_id))
            .map(|memory| &memory.outbox);
        self.dispatch.is_busy()
            || self.hooks.is_busy()
            || outboxes.any(|outbox| {
                let unseen = outbox.sent.as_ref().is_some_and(|sent| {
                    sent.message_id.is_some() && sent.receipt == Receipt::Awaited && recent(sent.at)
                });
                unseen
                    || outbox
                        .queued
                        .iter()
                        .any(|queued| queued.cause == Cause::Person && followed(&queued.id))
            })
    }

    /// What became of the message that this run was for. A person's own is withdrawn if it has not gone.
    fn fate(&mut self) -> Fate {
        let Mode::SingleRequest(Some(id)) = &self.mode else { return None };
        let fate = self.state_file.state.sessions.values_mut().find_map(|memory| {
            let outbox = &mut memory.outbox;
            // A send job that was still at work when we were stopped may have sent it.
            receipt::commit(outbox);
            if let Some(sent) =
                outbox.sent.as_ref().filter(|sent| sent.message_id.as_ref() == Some(id))
            {
                return Some(match sent.receipt {
                    Receipt::Seen => Ok(receipt::delivered(sent)),
                    _ => Err(format!("it went {} but {}", sent.via, receipt::UNSEEN)),
                });
            }
            let queued = outbox.queued.iter().find(|queued| queued.id == *id)?.clone();
            outbox.queued.retain(|other| other.id != *id || other.cause != Cause::Person);
            let next = if queued.cause == Cause::Person {
                "it is withdrawn"
            } else {
                "it stays confirmed for the next engine"
            };
            Some(Err(format!("it has not gone ({}); {next}", queued.waiting_for)))
        });
        Some(fate.unwrap_or_else(|| Err("it lapsed before it could go".into())))
    }

    fn stop(mut self) -> Fate {
        let deadline =
            Instant::now() + if self.mode.is_brief() { BRIEF_FAREWELL } else { FAREWELL };
        if !self.mode.is_brief() {
            self.pills.show(&[], &self.observer, false);
            self.state_file.state.pills = self.pills.finish(deadline);
        }
        self.notifier.finish(deadline);
        self.hooks.worker.finish(deadline);
        if self.mode.is_brief() {
            self.dispatch.worker.finish(deadline);
        }
        let fate = self.fate();
        self.state_file.save();
        self.publish(true, Some(Timestamp::now()));
        self.server = Err(None);
        tracing::info!("stopped");
        fate
    }
}
