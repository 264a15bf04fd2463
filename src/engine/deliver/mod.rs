//! Starts send jobs, records each send before it happens, and handles its outcome.

#[cfg(test)]
mod queue_tests;
mod resume;
pub mod send;

use std::collections::{HashMap, HashSet};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use self::resume::Inheritance;
use self::send::{SendJob, SendMode};
use super::handle::{Outcome, Ready, Responder, SendProgress};
use super::observe::launches;
use super::{Engine, Input, Mode};
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::event::EventKind;
use crate::model::ids::{MessageId, SessionId};
use crate::model::observed::Observed;
use crate::model::payload::{Payload, Route};
use crate::model::reply::Reply;
use crate::model::session::Lifecycle;
use crate::model::state::{Blocker, Cause, Receipt};
use crate::model::time::Timestamp;
use crate::rules::Effect;
use crate::rules::delivery::{Outgoing, gate, outbox, receipt};
use crate::system::jobs::{self, Jobs};

/// A held-back message's retry delay grows by this much with each try, up to ten times this.
const BACK_OFF: Duration = Duration::from_secs(1);
/// How long a person waits to hear that a working agent has read their message.
const BUSY_PATIENCE: Duration = Duration::from_secs(4);
/// How long an automatic message waits for typing to stop before it tries the channel instead.
const KEYBOARD_PATIENCE: Duration = Duration::from_secs(14);
/// The time allowed for a send's checks, its wait for the echo, and its Enter.
pub const LONGEST_SEND: Duration = send::ECHO.saturating_mul(3);
const SENDING: &str = "sending a message";

pub struct Deliveries {
    /// The messages that the rules last found due.
    pub due: Vec<Outgoing>,
    pub jobs: Jobs,
    pub previews: Jobs,
    /// The sends in progress, by session. Each session has at most one.
    under_way: HashMap<SessionId, (Outgoing, Option<Requester>)>,
    held_back: HashMap<MessageId, HeldBack>,
    /// Send jobs that wait to be told whether they may go.
    ready: Vec<(SessionId, Ready)>,
    /// The requests whose reply waits until their message shows in the transcript.
    unconfirmed: Vec<(SessionId, MessageId, Instant, Responder)>,
    /// The automatic successors that have already inherited their executions.
    heirs: HashSet<SessionId>,
}

struct HeldBack {
    since: Instant,
    times: u32,
    next_try: Instant,
}

pub struct Requester {
    pub responder: Responder,
    /// The value of `--message-agents` in the request.
    pub message_agents: Option<bool>,
}

impl Deliveries {
    pub fn new() -> Self {
        Self {
            due: Vec::new(),
            jobs: Jobs::new(SENDING, 4, 64),
            previews: Jobs::new("checking a message", 4, 64),
            under_way: HashMap::new(),
            held_back: HashMap::new(),
            ready: Vec::new(),
            unconfirmed: Vec::new(),
            heirs: HashSet::new(),
        }
    }

    pub fn is_sending(&self) -> bool {
        !self.under_way.is_empty()
    }

    /// Whether a job is sending this queued message, so that its text can no longer change.
    pub fn is_under_way(&self, id: &MessageId) -> bool {
        self.under_way.values().any(|(outgoing, _)| outgoing.id.as_ref() == Some(id))
    }

    pub fn is_busy(&self) -> bool {
        self.is_sending() || !self.unconfirmed.is_empty()
    }

    /// Returns the time until a held-back message may be tried again.
    pub fn backoff_left(&self, id: &MessageId) -> Option<Duration> {
        self.held_back.get(id).map(|held| held.next_try.saturating_duration_since(Instant::now()))
    }

    /// Delays a message's next try. The delay grows only with the tries for which `counts` is set.
    fn hold_back(&mut self, id: &MessageId, counts: bool) {
        let now = Instant::now();
        let first = HeldBack { since: now, times: 0, next_try: now };
        let held = self.held_back.entry(id.clone()).or_insert(first);
        held.times = (held.times + u32::from(counts)).min(10);
        held.next_try = now + BACK_OFF * if counts { held.times } else { 1 };
    }

    fn is_due(&self, id: &MessageId) -> bool {
        self.due.iter().any(|due| due.id.as_ref() == Some(id))
    }
}

impl Engine {
    pub(super) fn start_due(&mut self) {
        self.pass_on_executions();
        let Deliveries { due, held_back, .. } = &mut self.deliveries;
        held_back.retain(|id, _| due.iter().any(|due| due.id.as_ref() == Some(id)));
        for outgoing in due.clone() {
            let rest = outgoing.id.as_ref().and_then(|id| self.deliveries.backoff_left(id));
            let too_soon = rest.is_some_and(|rest| self.mode == Mode::Once || !rest.is_zero());
            // A policy's nudge must not be sent on an old scan of its folders.
            let stale = matches!(&outgoing.cause, Cause::Policy(name) if !self.policy_reader.is_fresh(name));
            if !too_soon && !stale {
                self.start(outgoing, None);
            }
        }
    }

    pub(super) fn start(&mut self, outgoing: Outgoing, requester: Option<Requester>) {
        if self.spawn_send(&outgoing) {
            self.deliveries.under_way.insert(outgoing.session_id.clone(), (outgoing, requester));
        } else if let Some(Requester { responder, .. }) = requester {
            let why = "another message is on its way; try again in a moment";
            responder.reply(Err(ApiError::refused(why)));
        }
    }

    fn spawn_send(&self, outgoing: &Outgoing) -> bool {
        let id = outgoing.session_id.clone();
        let Some(target) = self.seen.session(&id) else { return false };
        if self.stopping || self.deliveries.under_way.contains_key(&id) {
            return false;
        }
        let job = self.send_job(target, outgoing);
        let handle = self.inbox.handle.clone();
        let is_opening = outgoing.cause == Cause::Opening;
        let inheritance = if is_opening { self.inheritance(target) } else { None };
        self.deliveries.jobs.run(move || {
            let report = |progress| handle.send(Input::Report(id.clone(), progress));
            let record = |via| {
                let (answer, answered) = mpsc::channel();
                report(SendProgress::Ready(Ready { via, answer }));
                answered.recv().unwrap_or_else(|_| Err("the engine has stopped".into()))
            };
            let outcome = jobs::guarded(SENDING, || match inheritance.map(Inheritance::pass_on) {
                Some(Err(why)) => Outcome::Skipped(why),
                _ => job.deliver(record),
            });
            let panicked = || Outcome::Unsure("a bug in agent-watchdog".into());
            report(SendProgress::Done(outcome.unwrap_or_else(panicked)));
        })
    }

    pub(super) fn send_job(&self, target: &Observed, outgoing: &Outgoing) -> SendJob {
        let (host, settings) = (&self.settings.origin.host, &self.settings.current.settings);
        let waited = |held: &HeldBack| held.since.elapsed() > KEYBOARD_PATIENCE;
        let mode = match &outgoing.id {
            None if outgoing.by_agent => SendMode::AskedByAgent,
            None => SendMode::Asked,
            Some(_) if self.mode == Mode::Once => SendMode::Overdue,
            Some(id) if self.deliveries.held_back.get(id).is_some_and(waited) => SendMode::Overdue,
            Some(_) => SendMode::Patient,
        };
        SendJob::new(host, settings, target, outgoing, mode)
    }

    pub(super) fn on_send_progress(&mut self, session_id: &SessionId, progress: SendProgress) {
        match progress {
            SendProgress::Ready(ready) => self.deliveries.ready.push((session_id.clone(), ready)),
            SendProgress::Done(outcome) => {
                if let Some((outgoing, requester)) = self.deliveries.under_way.remove(session_id) {
                    self.settle(&outgoing, requester, outcome);
                }
            }
        }
    }

    /// Tells each waiting send job whether to send. Call it right after a scan, for current facts.
    /// While changed settings are still to be loaded, no job is answered: they may forbid a send.
    pub(super) fn answer_ready(&mut self) {
        if !self.settings.is_settling() {
            for (session_id, Ready { via, answer }) in std::mem::take(&mut self.deliveries.ready) {
                let _ = answer.send(self.record(&session_id, via));
            }
        }
    }

    fn record(&mut self, session_id: &SessionId, via: (Route, String)) -> Result<(), String> {
        let (outgoing, requester) = match self.deliveries.under_way.get(session_id) {
            Some(under_way) if !self.stopping => under_way,
            _ => return Err("the engine is stopping".into()),
        };
        let target = self.seen.session(session_id).ok_or("the session is gone")?;
        if outgoing.id.as_ref().is_some_and(|id| !self.deliveries.is_due(id)) {
            return Err("it is no longer due".into());
        }
        if let Some(Requester { responder, message_agents }) = requester {
            if responder.has_left() {
                return Err("the command that asked for it has exited".into());
            }
            let settings = &self.settings.current.settings;
            gate::switched_off(settings, *message_agents).map_or(Ok(()), Err)?;
        }
        // The send job read only the transcript's tail, so check again with the engine's own facts.
        let now = Timestamp::now();
        if outgoing.payload == Payload::Resume {
            let is_automatic = outgoing.cause != Cause::Person || outgoing.by_agent;
            resume::record(target, is_automatic, &self.settings.current.state_file, now)?;
        }
        let recorded = self.state_file.update(|state| {
            receipt::record(target, &mut state.memory(session_id, now).outbox, outgoing, via, now)
                .map_err(ApiError::refused)
        });
        recorded.map_err(|error| match error.kind {
            ErrorKind::Failed => {
                "the state file cannot be written, so the send could not be recorded".into()
            }
            _ => error.reason,
        })
    }

    fn settle(&mut self, outgoing: &Outgoing, requester: Option<Requester>, outcome: Outcome) {
        let now = Timestamp::now();
        let (session_id, what) = (&outgoing.session_id, outgoing.kind.noun());
        let target = self.session_or_gone(session_id);
        let outbox = &mut self.state_file.state.memory(session_id, now).outbox;
        if matches!(outcome, Outcome::Skipped(_) | Outcome::Later) {
            outbox.sending = None;
            if outgoing.payload == Payload::Resume {
                launches::forget_resume(&self.settings.current.state_file, session_id);
            }
        }
        let recorded = match &outbox.sending {
            Some(sending) if outgoing.payload.receipt().is_some() => sending.message_id.clone(),
            _ => None,
        };
        receipt::commit(outbox);
        if (&outcome, &outgoing.payload) == (&Outcome::Sent, &Payload::Resume) {
            outbox.resuming_since.get_or_insert(now);
        }
        let mut trouble = |headline: &str, text: String| {
            if recorded.is_some()
                && let Some(sent) = &mut outbox.sent
            {
                sent.receipt = Receipt::Missing;
            }
            let effect = Effect::record(&target, EventKind::MessageUnconfirmed, &text, now);
            let error = ErrorKind::OutcomeUnknown.because(text);
            (Some(effect.announced(&target, headline)), Some(Err(error)))
        };
        let controlled = |what: &str, remark: &str| {
            let effect = Effect::record(&target, EventKind::Control, what, now);
            let done = Reply::done(format!("{}{remark}", effect.event.message()));
            (Some(effect), Some(Ok(done)))
        };
        let whom =
            outgoing.payload.subagent().map(|id| format!(" to subagent {id}")).unwrap_or_default();
        let (effect, answer) = match (outcome, &outgoing.payload, &outgoing.id) {
            (Outcome::Sent, Payload::Verbatim(command), _)
                if outgoing.payload.receipt().is_none() =>
            {
                let name = command.split_whitespace().next().unwrap_or_default();
                controlled(&format!("typed {name}"), "; a slash command leaves no receipt")
            }
            (Outcome::Sent, Payload::Resume, None) => controlled(
                &resume::begun(&target),
                "; the new session is told of the handoff as soon as it is ready",
            ),
            (Outcome::Sent, Payload::Say { .. } | Payload::Verbatim(_) | Payload::Resume, _) => {
                (None, None)
            }
            (Outcome::Sent, Payload::Interrupt { .. }, _) => {
                controlled(&format!("interrupt sent{whom}"), send::after_interrupt(&target))
            }
            (Outcome::Sent, Payload::ToWorker { .. }, _) => {
                controlled(&format!("message handed{whom}"), "")
            }
            (Outcome::Partly(left), ..) => {
                trouble("Only partly done", format!("the {what} was sent{whom}, but {left}"))
            }
            (Outcome::Stranded(whereabouts, why), ..) => {
                let (headline, advice) = send::advice(whereabouts);
                let why = send::stranded_reason(whereabouts).unwrap_or(&why);
                let text = format!("the {what} was typed but not submitted ({why}): {advice}");
                trouble(headline, text)
            }
            (Outcome::Later, _, None) => (None, None),
            (Outcome::Later, _, Some(id)) => {
                for queued in outbox.queued.iter_mut().filter(|queued| queued.id == *id) {
                    queued.waiting_for = Blocker::Keyboard;
                    self.deliveries.hold_back(&queued.id, false);
                }
                (None, None)
            }
            (Outcome::Unsure(why), ..) => trouble(
                "Message not delivered",
                format!("the {what} may not have arrived ({why}) and will not be sent again"),
            ),
            (Outcome::Skipped(why), _, None) => {
                let text = format!("skipped {what}: {why}");
                let effect = Effect::record(&target, EventKind::MessageSkipped, &text, now);
                (Some(effect), Some(Err(ApiError::refused(why))))
            }
            (Outcome::Skipped(why), _, Some(id)) => {
                let queued = outbox.queued.iter_mut().find(|queued| queued.id == *id);
                let effect = queued
                    .and_then(|queued| outbox::defer(&target, queued, Blocker::Gate(why), now));
                self.deliveries.hold_back(id, true);
                (effect, None)
            }
        };
        // If this save fails and we then stop, the next engine treats the message as sent, even if it
        // was skipped. So a message may be lost, but is never sent twice.
        let _ = self.state_file.save();
        if let Some(effect) = effect {
            self.act(effect);
        }
        match (requester, answer) {
            (Some(requester), Some(answer)) => self.replies.push((requester.responder, answer)),
            (Some(requester), None) => self.await_receipt(session_id, recorded, requester),
            (None, _) => {}
        }
    }

    fn await_receipt(&mut self, session_id: &SessionId, id: Option<MessageId>, by: Requester) {
        let awaited = (session_id.clone(), id.unwrap_or_default(), Instant::now(), by.responder);
        self.deliveries.unconfirmed.push(awaited);
    }

    /// Answers each request whose message has arrived, or is no longer worth waiting for.
    pub(super) fn answer_unconfirmed(&mut self) {
        for (session_id, id, since, responder) in std::mem::take(&mut self.deliveries.unconfirmed) {
            match self.receipt_answer(&session_id, &id, since) {
                Some(answer) => self.replies.push((responder, answer)),
                None => self.deliveries.unconfirmed.push((session_id, id, since, responder)),
            }
        }
    }

    /// Returns the reply for a sent message, or `None` while it may yet show in the transcript.
    fn receipt_answer(
        &self,
        session_id: &SessionId,
        id: &MessageId,
        since: Instant,
    ) -> Option<ApiResult<Reply>> {
        let unsure =
            |what| Err(ErrorKind::OutcomeUnknown.because(format!("it was sent, but {what}")));
        let sent = self.state_file.state.outbox(session_id).and_then(|outbox| outbox.send(id));
        let (Some(Observed { session, facts }), Some(sent)) = (self.seen.session(session_id), sent)
        else {
            return Some(unsure(receipt::UNSEEN));
        };
        let is_working = matches!(session.lifecycle, Lifecycle::Running | Lifecycle::NeedsInput);
        let may_hold_it = is_working && !(sent.typed && facts.abilities.shows_queued);
        let news = match sent.receipt {
            Receipt::Seen => receipt::delivered(sent),
            Receipt::Altered => return Some(unsure(receipt::ALTERED)),
            Receipt::Missing => return Some(unsure(receipt::UNSEEN)),
            Receipt::Awaited if may_hold_it && since.elapsed() > BUSY_PATIENCE => {
                format!("handed over {}; it is working and has not read it yet", sent.via)
            }
            Receipt::Awaited => return None,
        };
        Some(Ok(Reply::done(format!("{}: {news}", session.label()))))
    }
}
