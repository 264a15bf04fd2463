//! The engine's side of a delivery: starting send jobs, recording before they send, and settling after.

pub mod send;

use std::collections::HashMap;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use self::send::{Outcome, SendJob};
use super::{Engine, Input};
use crate::engine::control::Responder;
use crate::engine::worker::Worker;
use crate::model::event::EventKind;
use crate::model::observed::Observed;
use crate::model::request::Payload;
use crate::model::session::Lifecycle;
use crate::model::settings::Delivery;
use crate::model::state::{Outbox, Receipt};
use crate::model::status::MessageKind;
use crate::model::time::Timestamp;
use crate::rules::Effect;
use crate::rules::delivery::gate;
use crate::rules::delivery::outbox::{self, Due};
use crate::rules::delivery::receipt;

/// A message that its screen holds back is tried again this much later each time, up to ten times it.
const BACK_OFF: Duration = Duration::from_secs(1);
/// How long a person waits to hear that a working agent has read their message.
const BUSY_PATIENCE: Duration = Duration::from_secs(4);

pub struct Dispatch {
    pub worker: Worker,
    /// By session id: one at a time to each.
    attempts: HashMap<String, Attempt>,
    /// By message id: how often it has been held back, and when it may be tried next.
    held_back: HashMap<String, (u32, Instant)>,
    /// People who wait to hear that their message has arrived.
    listeners: Vec<(String, Instant, Responder)>,
}

pub struct Attempt {
    pub payload: Payload,
    pub kind: MessageKind,
    pub delivery: Delivery,
    pub origin: Origin,
}

pub enum Origin {
    /// The id of a pending message.
    Queued(String),
    /// With the `--message-agents` that they gave.
    Person(Responder, Option<bool>),
}

/// What a send job tells the engine.
pub enum Report {
    /// Every check has passed; may it go by this route?
    Ready(String, mpsc::Sender<Result<(), String>>),
    Done(Outcome),
}

impl Dispatch {
    pub fn new() -> Self {
        Self {
            worker: Worker::new(4, 64),
            attempts: HashMap::new(),
            held_back: HashMap::new(),
            listeners: Vec::new(),
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.attempts.is_empty() || !self.listeners.is_empty()
    }
}

impl Engine {
    pub(super) fn start_due(&mut self) {
        let due = &self.due;
        self.dispatch.held_back.retain(|id, _| due.iter().any(|due| due.id == *id));
        for Due { session_id, id, kind, text, delivery } in self.due.clone() {
            let too_soon =
                self.dispatch.held_back.get(&id).is_some_and(|(_, next)| {
                    self.mode == super::Mode::Once || Instant::now() < *next
                });
            if !too_soon && !self.dispatch.attempts.contains_key(&session_id) {
                self.start(
                    &session_id,
                    Attempt {
                        payload: Payload::say(text),
                        kind,
                        delivery,
                        origin: Origin::Queued(id),
                    },
                );
            }
        }
    }

    pub(super) fn start(&mut self, session_id: &str, attempt: Attempt) {
        let target = self
            .session(session_id)
            .filter(|_| !self.dispatch.attempts.contains_key(session_id) && !self.stopping);
        let started = target.is_some_and(|target| {
            let job = self.send_job(target, attempt.payload.clone(), attempt.delivery);
            let (handle, session_id) = (self.handle.clone(), session_id.to_owned());
            self.dispatch.worker.run(move || {
                let outcome = job.deliver(|via| {
                    let (sender, answer) = mpsc::channel();
                    handle.send(Input::Report(session_id.clone(), Report::Ready(via, sender)));
                    answer.recv().unwrap_or_else(|_| Err("the engine has stopped".into()))
                });
                handle.send(Input::Report(session_id, Report::Done(outcome)));
            })
        });
        match attempt.origin {
            _ if started => _ = self.dispatch.attempts.insert(session_id.to_owned(), attempt),
            Origin::Person(responder, _) => {
                responder
                    .answer(Err("another message is on its way; try again in a moment".into()));
            }
            Origin::Queued(_) => {}
        }
    }

    pub(super) fn send_job(
        &self,
        target: &Observed,
        payload: Payload,
        delivery: Delivery,
    ) -> SendJob {
        let (host, settings) = (&self.settings.origin.host, &self.settings.current.settings);
        SendJob::new(host, settings, target, payload, delivery)
    }

    /// Called straight after a scan, so that the answer rests on the present.
    pub(super) fn hear(&mut self, session_id: &str, report: Report) {
        match report {
            Report::Ready(via, answer) => _ = answer.send(self.record(session_id, via)),
            Report::Done(outcome) => {
                if let Some(attempt) = self.dispatch.attempts.remove(session_id) {
                    self.settle(session_id, attempt, outcome);
                }
            }
        }
    }

    fn record(&mut self, session_id: &str, via: String) -> Result<(), String> {
        let attempt = self
            .dispatch
            .attempts
            .get(session_id)
            .filter(|_| !self.stopping)
            .ok_or("the engine is stopping")?;
        let target = self
            .sessions
            .iter()
            .find(|observed| observed.session.session_id == session_id)
            .ok_or("the session is gone")?;
        let outbox = &mut self.state_file.state.memory(session_id, Timestamp::now()).outbox;
        let queued = match &attempt.origin {
            Origin::Queued(id) => Some(
                outbox
                    .queued
                    .iter()
                    .find(|queued| queued.id == *id && self.due.iter().any(|due| due.id == *id))
                    .ok_or("it is no longer due")?,
            ),
            Origin::Person(_, flag) => {
                gate::switched_off(&self.settings.current.settings, *flag).map_or(Ok(()), Err)?;
                let unseen =
                    outbox.sent.as_ref().is_some_and(|sent| sent.receipt == Receipt::Awaited);
                if unseen
                    && attempt.payload.text().is_some()
                    && target.session.lifecycle != Lifecycle::Running
                {
                    return Err("the last message has not shown up in its transcript yet; try again in a few seconds".into());
                }
                // The send job reads only the ends of files; the engine may know of more.
                gate::check(target, &attempt.payload, attempt.delivery, None).route?;
                None
            }
        };
        if attempt.payload.text().is_none() {
            return Ok(());
        }
        outbox.sending =
            Some(receipt::about_to_send(target, attempt.kind, queued, via, Timestamp::now()));
        if self.state_file.save() {
            Ok(())
        } else {
            Err("the state file cannot be written, so the send could not be recorded".into())
        }
    }

    fn settle(&mut self, session_id: &str, attempt: Attempt, outcome: Outcome) {
        let now = Timestamp::now();
        let target =
            self.session(session_id).cloned().unwrap_or_else(|| Observed::gone(session_id));
        let outbox = self.outbox(session_id);
        let what =
            if attempt.payload.text().is_some() { attempt.kind.noun() } else { "interrupt".into() };
        if matches!(outcome, Outcome::Skipped(_)) {
            outbox.sending = None;
        }
        receipt::commit(outbox);
        let mut trouble = |headline: &str, text: String| {
            outbox
                .sent
                .iter_mut()
                .filter(|_| attempt.payload.text().is_some())
                .for_each(|sent| sent.receipt = Receipt::Missing);
            (
                Some(
                    Effect::record(&target, EventKind::MessageUnconfirmed, &text, now)
                        .announced(&target, headline),
                ),
                Some(Err(text)),
            )
        };
        let (effect, answer) = match (outcome, &attempt.origin) {
            (Outcome::Sent, _) if attempt.payload.text().is_some() => (None, None),
            (Outcome::Sent, _) => {
                let sent = match &attempt.payload {
                    Payload::Interrupt { subagent: Some(id) } => {
                        format!("interrupt sent to subagent {id}")
                    }
                    _ => "interrupt sent".into(),
                };
                let effect = Effect::record(&target, EventKind::Control, &sent, now);
                let message = effect.event.message.clone();
                (Some(effect), Some(Ok(message)))
            }
            (Outcome::NeedsEnter(why), _) => trouble(
                "Message needs Enter",
                format!(
                    "the {what} was typed but not submitted ({why}); look at its terminal, then press Enter or clear the box"
                ),
            ),
            (Outcome::Unsure(why), _) => trouble(
                "Message not delivered",
                format!("the {what} may not have arrived ({why}) and will not be sent again"),
            ),
            (Outcome::Skipped(why), Origin::Person(..)) => (
                Some(Effect::record(
                    &target,
                    EventKind::MessageSkipped,
                    &format!("skipped {what}: {why}"),
                    now,
                )),
                Some(Err(why)),
            ),
            (Outcome::Skipped(why), Origin::Queued(id)) => {
                let effect = outbox
                    .queued
                    .iter_mut()
                    .find(|queued| queued.id == *id)
                    .and_then(|queued| outbox::defer(&target, queued, &why, now));
                let times =
                    self.dispatch.held_back.get(id).map_or(1, |(times, _)| (times + 1).min(10));
                self.dispatch
                    .held_back
                    .insert(id.clone(), (times, Instant::now() + BACK_OFF * times));
                (effect, None)
            }
        };
        self.state_file.save();
        if let Some(effect) = effect {
            self.act(effect);
        }
        match (attempt.origin, answer) {
            (Origin::Person(responder, _), Some(answer)) => responder.answer(answer),
            (Origin::Person(responder, _), None) => {
                self.dispatch.listeners.push((session_id.to_owned(), Instant::now(), responder));
            }
            (Origin::Queued(_), _) => {}
        }
    }

    /// Tells the people who wait how their messages have fared.
    pub(super) fn answer_listeners(&mut self) {
        for (session_id, since, responder) in std::mem::take(&mut self.dispatch.listeners) {
            let session = self.session(&session_id).map(|observed| &observed.session);
            let sent = self
                .state_file
                .state
                .sessions
                .get(&session_id)
                .and_then(|memory| memory.outbox.sent.as_ref());
            let working = session.is_some_and(|session| {
                matches!(session.lifecycle, Lifecycle::Running | Lifecycle::NeedsInput)
            });
            let answer = match session.zip(sent) {
                Some((session, sent)) if sent.receipt == Receipt::Seen => {
                    Ok(format!("{}: {}", session.label(), receipt::delivered(sent)))
                }
                Some((session, sent)) if working && since.elapsed() > BUSY_PATIENCE => Ok(format!(
                    "{}: handed over {}; it is working and has not read it yet",
                    session.label(),
                    sent.via
                )),
                Some((_, sent)) if sent.receipt == Receipt::Awaited => {
                    self.dispatch.listeners.push((session_id, since, responder));
                    continue;
                }
                _ => Err(format!("it was sent, but {}", receipt::UNSEEN)),
            };
            responder.answer(answer);
        }
    }

    pub(super) fn session(&self, id: &str) -> Option<&Observed> {
        self.sessions.iter().find(|observed| observed.session.session_id == id)
    }

    pub(super) fn outbox(&mut self, session_id: &str) -> &mut Outbox {
        &mut self.state_file.state.memory(session_id, Timestamp::now()).outbox
    }
}
