//! Stands in for an engine when none runs. It holds the lock only while it changes something, so a
//! daemon can start and other commands can work while this one waits.

use std::time::Duration;

use super::handle::{self, Responder};
use super::run::{BRIEF_TICK, TICK};
use super::state_file::StateFile;
use super::{Engine, EngineHandle, Inbox, Input, Mode, Options};
use crate::model::action::{Action, ControlRequest};
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::ids::{MessageId, SessionId};
use crate::model::reply::{Preview, Reply};
use crate::model::request::Request;
use crate::model::state::{Queued, Receipt};
use crate::model::status::Pending;
use crate::model::time::Timestamp;
use crate::rules;
use crate::rules::delivery::receipt;
use crate::settings::reload::LiveSettings;

pub struct Standalone(Engine);

/// The state of a message that was queued.
pub enum MessageState {
    Queued(Queued),
    /// The message was sent, and may still appear in the transcript.
    OnItsWay,
    Settled(ApiResult<String>),
}

impl Standalone {
    /// Creates the stand-in. It reads only `session`'s transcript whole, and once for all requests.
    pub fn new(settings: LiveSettings, session: Option<SessionId>) -> Self {
        let state_file = StateFile::unlocked(&settings.current.state_file);
        let mode = Mode::Standalone { session, message: None };
        let options = Options { mode, write_status: false, attended: false, listener: None };
        Self(Engine::new(settings, state_file, Inbox::new(), options))
    }

    pub fn handle(&self) -> EngineHandle {
        self.0.inbox.handle.clone()
    }

    /// Returns the queued messages. It scans for sessions only if there is such a message.
    pub fn pending(&mut self) -> ApiResult<Vec<Pending>> {
        let engine = &mut self.0;
        engine.state_file.peek()?;
        receipt::commit_all(&mut engine.state_file.state);
        if engine.state_file.state.sessions.values().any(|memory| !memory.outbox.queued.is_empty())
        {
            engine.observe(true, 0);
            engine.seen.sessions.retain(|observed| !observed.session.is_ended());
        }
        Ok(engine.pending())
    }

    pub fn preview(&mut self, request: &ControlRequest) -> ApiResult<Preview> {
        // A broken state file counts as empty, as it will when `try_lock` later moves it aside.
        let _ = self.0.state_file.peek();
        receipt::commit_all(&mut self.0.state_file.state);
        self.0.observe(true, 0);
        self.0.preview(request)?()
    }

    /// Locks the state and performs the action. The outer error says which engine holds the lock.
    pub fn perform(&mut self, action: Action) -> Result<ApiResult<Reply>, String> {
        match self.0.state_file.try_lock() {
            Ok(locked) => locked?,
            Err(error) => return Ok(Err(ApiError::failed(error))),
        }
        let request = Request::Perform(action);
        let unanswered = handle::unanswered(&request);
        let (responder, mut reply) = Responder::new(None);
        self.0.inbox.handle.send(Input::Request(request, responder));
        Ok(self.run().and_then(|()| reply.try_recv().unwrap_or(Err(unanswered))))
    }

    pub fn fate(&mut self, id: &MessageId) -> ApiResult<MessageState> {
        self.0.state_file.peek()?;
        for outbox in self.0.state_file.state.sessions.values().map(|memory| &memory.outbox) {
            let mut sends = outbox.sending.iter().chain(outbox.sends());
            if let Some(sent) = sends.find(|sent| sent.message_id.as_ref() == Some(id)) {
                let is_recent = Timestamp::now().since(sent.at) <= receipt::RECEIPT_WAIT + TICK;
                let trouble = match sent.receipt {
                    Receipt::Seen => {
                        return Ok(MessageState::Settled(Ok(receipt::delivered(sent))));
                    }
                    Receipt::Awaited if is_recent => return Ok(MessageState::OnItsWay),
                    Receipt::Altered => receipt::ALTERED,
                    _ => receipt::UNSEEN,
                };
                let why = format!("it went {} but {trouble}", sent.via);
                return Ok(MessageState::Settled(Err(ErrorKind::OutcomeUnknown.because(why))));
            }
            if let Some(queued) = outbox.find(id) {
                return Ok(MessageState::Queued(queued.clone()));
            }
        }
        let gone =
            "it was rejected or lapsed before it could be sent; `agent-watchdog events` says which";
        Ok(MessageState::Settled(Err(ApiError::refused(gone))))
    }

    /// Waits a moment, then advances the message if it can and no other engine runs. Returns false
    /// if the engine was told to stop or the session is gone.
    pub fn follow(&mut self, id: &MessageId) -> ApiResult<bool> {
        let engine = &mut self.0;
        let rest = engine.deliveries.backoff_left(id).unwrap_or(Duration::ZERO);
        let input = engine.inbox.inputs.recv_timeout(rest.clamp(BRIEF_TICK, TICK));
        engine.stopping |= matches!(input, Ok(Input::Stop));
        if engine.stopping {
            return Ok(false);
        }
        engine.reload_settings();
        engine.observe(false, 0);
        let mut state = engine.state_file.state.clone();
        receipt::commit_all(&mut state);
        let mut sessions = engine.seen.sessions.clone();
        let decision = rules::decide_one(Some(id), &mut sessions, &mut state, engine.context());
        let may_go = !decision.due.is_empty()
            && engine.deliveries.backoff_left(id).is_none_or(|rest| rest.is_zero());
        if (may_go || state != engine.state_file.state)
            && engine.state_file.try_lock().map_err(ApiError::failed)?.is_ok()
        {
            self.run()?;
        }
        Ok(!self.0.seen.sessions.is_empty())
    }

    fn run(&mut self) -> ApiResult<()> {
        self.0.run().map_err(ApiError::failed)
    }
}
