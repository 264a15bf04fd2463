//! The way into a running engine. Queries are answered from its last snapshot; only commands reach its step.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::sync::{oneshot, watch};

use super::deliver::Report;
use super::tickets::Tickets;
use crate::agents::timeline;
use crate::model::caller::Caller;
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::ids::{MessageId, SessionId, Target};
use crate::model::observed::Facts;
use crate::model::request::{ControlRequest, Reply, Request};
use crate::model::status::Status;
use crate::model::time::Timestamp;
use crate::model::timeline::Paging;
use crate::system::probe::Waker;

pub enum Input {
    Wake,
    Stop,
    Command(Command, Responder),
    /// From the send job to this session.
    Report(SessionId, Report),
}

/// What needs the present facts or changes the state, and so is done in the step.
#[derive(Clone)]
pub enum Command {
    Refresh,
    TestAlerts,
    Prepare(ControlRequest),
    /// Only ever made from a ticket.
    Perform(ControlRequest),
    Pause {
        policy: String,
        paused: bool,
    },
    Reject(MessageId),
}

/// What the engine knew when it last published.
#[derive(Default)]
pub struct Snapshot {
    pub status: Arc<Status>,
    /// For each session on this machine.
    pub facts: Vec<(SessionId, Facts)>,
}

#[derive(Clone)]
pub struct EngineHandle {
    sender: Sender<Input>,
    /// A wake is already in the queue, so a storm of file events takes no memory.
    woken: Arc<AtomicBool>,
    snapshots: watch::Receiver<Option<Arc<Snapshot>>>,
    tickets: Arc<Tickets<ControlRequest>>,
}

/// The engine's own end.
pub struct Inbox {
    pub handle: EngineHandle,
    pub inputs: Receiver<Input>,
    pub(super) snapshots: watch::Sender<Option<Arc<Snapshot>>>,
}

/// The way back to whoever asked.
pub struct Responder {
    sender: oneshot::Sender<ApiResult<Reply>>,
    connection: Option<OwnedFd>,
}

impl Inbox {
    pub fn new() -> Self {
        let (sender, inputs) = mpsc::channel();
        let (snapshots, latest) = watch::channel(None);
        let handle = EngineHandle {
            sender,
            woken: Arc::default(),
            snapshots: latest,
            tickets: Arc::default(),
        };
        Self { handle, inputs, snapshots }
    }

    /// From now on, news wakes the engine again.
    pub(super) fn rearm(&self) {
        self.handle.woken.store(false, Ordering::SeqCst);
    }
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

    /// `connection` is the socket that the request came on, if it came on one.
    pub async fn call(
        &self,
        caller: &Caller,
        request: Request,
        connection: Option<OwnedFd>,
    ) -> ApiResult<Reply> {
        caller.may(&request)?;
        let command = match request {
            Request::Status { .. } => {
                return Ok(Reply::Status { status: Arc::clone(&self.snapshot().await?.status) });
            }
            Request::Pending => {
                let status = &self.snapshot().await?.status;
                let messaging = status.config.settings.message_agents;
                return Ok(Reply::Pending { pending: status.pending.clone(), messaging });
            }
            Request::Timeline { target, paging } => return self.timeline(target, paging).await,
            Request::Prepare(request) => {
                let mut reply = self.command(Command::Prepare(request.clone()), connection).await?;
                if let Reply::Prepared(prepared) = &mut reply {
                    let issue = |shown| self.tickets.issue(shown, caller, Timestamp::now());
                    prepared.ticket = request.as_shown(&prepared.preview).map(issue).transpose()?;
                }
                return Ok(reply);
            }
            Request::Commit { ticket } => {
                Command::Perform(self.tickets.redeem(&ticket, caller, Timestamp::now())?)
            }
            Request::Refresh => Command::Refresh,
            Request::TestAlerts => Command::TestAlerts,
            Request::Pause { policy, paused } => Command::Pause { policy, paused },
            Request::Reject { id } => Command::Reject(id),
        };
        self.command(command, connection).await
    }

    /// Each status from the present one on. A reader that is slow skips to the latest.
    pub fn statuses(&self) -> Statuses {
        let mut snapshots = self.snapshots.clone();
        snapshots.mark_changed();
        Statuses(snapshots)
    }

    async fn snapshot(&self) -> ApiResult<Arc<Snapshot>> {
        let mut snapshots = self.snapshots.clone();
        let first = snapshots.wait_for(Option::is_some).await;
        first.ok().and_then(|snapshot| snapshot.clone()).ok_or_else(stopping)
    }

    async fn timeline(&self, target: Target, paging: Paging) -> ApiResult<Reply> {
        let snapshot = self.snapshot().await?;
        let read = move || {
            let session =
                snapshot.status.sessions.iter().find(|own| own.session_id == target.session_id);
            let facts = snapshot.facts.iter().find(|(id, _)| *id == target.session_id);
            let (session, (_, facts)) = session.zip(facts).ok_or_else(not_watched)?;
            timeline::of(session.provider, facts, target.subagent.as_ref(), paging)
        };
        tokio::task::spawn_blocking(read).await.map_err(ApiError::failed)?.map(Reply::Timeline)
    }

    async fn command(&self, command: Command, connection: Option<OwnedFd>) -> ApiResult<Reply> {
        let unanswered = command.unanswered();
        let (responder, reply) = Responder::new(connection);
        self.sender.send(Input::Command(command, responder)).map_err(|_| stopping())?;
        reply.await.unwrap_or(Err(unanswered))
    }
}

pub struct Statuses(watch::Receiver<Option<Arc<Snapshot>>>);

impl Statuses {
    /// `None` once the engine has gone.
    pub async fn next(&mut self) -> Option<Arc<Status>> {
        loop {
            self.0.changed().await.ok()?;
            if let Some(snapshot) = &*self.0.borrow_and_update() {
                return Some(Arc::clone(&snapshot.status));
            }
        }
    }
}

impl Command {
    /// What it means if the engine takes this and never answers.
    pub(super) fn unanswered(&self) -> ApiError {
        match self {
            Self::Perform(_) => ErrorKind::OutcomeUnknown.because(
                "the engine stopped before it answered, so it may or may not have been done; \
                 check `agent-watchdog events` before trying again",
            ),
            _ => stopping(),
        }
    }
}

impl Responder {
    pub fn new(connection: Option<OwnedFd>) -> (Self, oneshot::Receiver<ApiResult<Reply>>) {
        let (sender, receiver) = oneshot::channel();
        (Self { sender, connection }, receiver)
    }

    pub fn reply(self, reply: ApiResult<Reply>) {
        // They are free to have left.
        let _ = self.sender.send(reply);
    }

    /// The socket itself is asked: after a stop, the step may run before the task that serves it.
    pub fn has_left(&self) -> bool {
        let hung_up = |connection: &OwnedFd| {
            let mut socket = [PollFd::new(connection, PollFlags::IN)];
            poll(&mut socket, Some(&Timespec::default())).is_err()
                || socket[0].revents().contains(PollFlags::HUP)
        };
        self.sender.is_closed() || self.connection.as_ref().is_some_and(hung_up)
    }
}

pub fn not_watched() -> ApiError {
    ErrorKind::NotFound.because("the engine does not watch that session; see its session, cwd, provider and folder settings")
}

fn stopping() -> ApiError {
    ErrorKind::Unavailable.because("the engine is stopping or too busy, so nothing was done")
}
