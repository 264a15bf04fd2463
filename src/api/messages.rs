//! Sending messages and changing the saved state, through the engine or else in this process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::Client;
use super::dispatch::Planned;
use crate::engine::Input;
use crate::engine::standalone::{MessageState, Standalone};
use crate::model::action::{Action, Control, ControlRequest};
use crate::model::caller::Caller;
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::ids::{MessageId, SessionId};
use crate::model::reply::{ActionOutcome, PendingMessages, Prepared, Reply};
use crate::model::request::{Query, Request};
use crate::model::state::Cause;
use crate::rules::delivery::plan;
use crate::system::jobs::locked;
use crate::system::signals;

/// How long to wait while the state file is locked by a process that has no control socket: an
/// engine that is starting, or another command.
const PATIENCE: Duration = Duration::from_secs(30);

impl Client {
    pub(super) fn read_pending(&self) -> ApiResult<PendingMessages> {
        if let Some(reply) = self.ask_engine(Request::Query(Query::Pending))? {
            return reply.try_into();
        }
        Ok(PendingMessages {
            pending: Standalone::new(self.live.clone(), None).pending()?,
            messaging: self.settings().message_agents,
            engine_runs: false,
        })
    }

    /// Builds the request that confirms a pending message.
    pub fn confirmation(&self, id: &MessageId) -> ApiResult<ControlRequest> {
        let pending = self.read_pending()?.pending;
        let message = pending.iter().find(|message| message.id == *id);
        let message = message.ok_or_else(|| plan::no_longer_pending(id))?;
        Ok(ControlRequest::new(&message.session_id, Control::Confirm { id: id.clone() }))
    }

    pub(super) fn prepare_control(&self, request: &ControlRequest) -> ApiResult<Prepared> {
        if let Some(reply) = self.ask_engine(Request::Prepare(Action::Control(request.clone())))? {
            return reply.try_into();
        }
        let id = &request.target.session_id;
        let mut standalone = self.standalone_for(id);
        let preview = standalone.preview(request)?;
        *locked(&self.cache.standalone) = Some((id.clone(), standalone));
        let issue = |shown| self.issue(Planned::Action(Action::Control(shown)));
        let ticket = preview.approve(request).map(issue).transpose()?;
        Ok(Prepared::new(preview, ticket))
    }

    /// Performs an action that changes the saved state, in the engine or else in this process.
    pub(super) fn change_state(&self, action: &Action) -> ApiResult<Reply> {
        let mut standalone = None;
        retry_while_locked(|| match self.ask_engine(Request::Perform(action.clone())).transpose() {
            Some(reply) => Ok(reply),
            None => standalone
                .get_or_insert_with(|| Standalone::new(self.live.clone(), None))
                .perform(action.clone()),
        })
    }

    fn standalone_for(&self, id: &SessionId) -> Standalone {
        match locked(&self.cache.standalone).take() {
            Some((about, kept)) if about == *id => kept,
            _ => Standalone::new(self.live.clone(), Some(id.clone())),
        }
    }

    pub(super) fn control_without_engine(&self, request: &ControlRequest) -> ApiResult<String> {
        let mut standalone = self.standalone_for(&request.target.session_id);
        let (handle, mut is_standalone) = (standalone.handle(), true);
        // Catch signals, since exiting between the text and its Enter would leave a draft behind.
        let stopped = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&stopped);
        let stop = move |_| {
            flag.store(true, Ordering::SeqCst);
            handle.send(Input::Stop);
        };
        signals::on(&signals::STOPPING, stop).map_err(ApiError::failed)?;
        let reply = retry_while_locked(|| {
            if stopped.load(Ordering::SeqCst) {
                return Ok(Err(ApiError::refused("it was stopped, and nothing was sent")));
            }
            standalone.perform(Action::Control(request.clone())).or_else(|holder| {
                let reply = self.control_through_engine(request).transpose().ok_or(holder)?;
                is_standalone = false;
                Ok(reply)
            })
        })?;
        let ActionOutcome { message, queued, .. } = reply.try_into()?;
        match queued {
            Some(id) if is_standalone => self.wait_until_sent(&mut standalone, &id, &message),
            _ => Ok(message),
        }
    }

    /// Sends a request through an engine that started after its preview. `None` if none answers.
    fn control_through_engine(&self, shown: &ControlRequest) -> ApiResult<Option<Reply>> {
        let Some(reply) = self.ask_engine(Request::Prepare(Action::Control(shown.clone())))? else {
            return Ok(None);
        };
        let Prepared { preview, ticket, .. } = reply.try_into()?;
        let ticket =
            ticket.ok_or_else(|| ApiError::refused(preview.refusal.unwrap_or_default()))?;
        self.ask_engine(Request::Commit(ticket))
    }

    /// Waits until the message has been sent, and passes `notice` to `on_wait` if it is queued. If
    /// the wait is cut short, a person's own message is withdrawn.
    fn wait_until_sent(
        &self,
        standalone: &mut Standalone,
        id: &MessageId,
        notice: &str,
    ) -> ApiResult<String> {
        let (mut notice, mut stays) = (Some(notice), true);
        loop {
            match standalone.fate(id)? {
                MessageState::Settled(outcome) => return outcome,
                MessageState::OnItsWay if stays => {}
                MessageState::OnItsWay => {
                    return Err(ErrorKind::OutcomeUnknown
                        .because("it was sent, and has not been seen to arrive yet"));
                }
                MessageState::Queued(queued) if stays && queued.cause == Cause::Person => {
                    if let Some(notice) = notice.take() {
                        (self.on_wait)(notice);
                    }
                }
                MessageState::Queued(queued) => {
                    // Only a person may reject a message, but whoever queued one may withdraw it.
                    let withdraw =
                        || self.as_caller(Caller::Local).perform(Action::Reject(id.clone()));
                    let next = match (queued.cause == Cause::Person).then(withdraw) {
                        None => "it stays confirmed for the next engine".to_owned(),
                        Some(Ok(_)) => "it is withdrawn".to_owned(),
                        Some(Err(error)) => format!("it could not be withdrawn: {error}"),
                    };
                    let why = format!("it has not been sent ({}); {next}", queued.waiting_for);
                    return Err(ApiError::refused(why));
                }
            }
            stays = standalone.follow(id)? && self.deadline.is_none_or(|at| Instant::now() < at);
        }
    }
}

/// Tries again for as long as `attempt` says that another process holds the lock.
fn retry_while_locked(
    mut attempt: impl FnMut() -> Result<ApiResult<Reply>, String>,
) -> ApiResult<Reply> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Ok(reply) => return reply,
            Err(holder) if Instant::now() > deadline => {
                return Err(ErrorKind::Unavailable.because(format!(
                    "{holder} but does not answer on its control socket; restart it"
                )));
            }
            Err(_) => std::thread::sleep(Duration::from_millis(100)),
        }
    }
}
