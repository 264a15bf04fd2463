//! The engine's side of a delivery: starting send jobs, recording before they send, and settling after.

pub mod send;

use std::collections::HashMap;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use self::send::{Outcome, SendJob};
use super::handle::Responder;
use super::{Engine, Input, Mode};
use crate::model::error::{ApiError, ErrorKind};
use crate::model::event::EventKind;
use crate::model::ids::{MessageId, SessionId};
use crate::model::observed::Observed;
use crate::model::request::{Payload, Reply};
use crate::model::session::Lifecycle;
use crate::model::state::{Blocker, Cause, Receipt};
use crate::model::time::Timestamp;
use crate::rules::Effect;
use crate::rules::delivery::{Outgoing, gate, outbox, receipt};
use crate::system::jobs::{self, Jobs};

/// A message that its screen holds back is tried again this much later each time, up to ten times it.
const BACK_OFF: Duration = Duration::from_secs(1);
/// How long a person waits to hear that a working agent has read their message.
const BUSY_PATIENCE: Duration = Duration::from_secs(4);
const SENDING: &str = "sending a message";

pub struct Deliveries {
    /// What the rules last found due.
    pub due: Vec<Outgoing>,
    pub jobs: Jobs,
    pub previews: Jobs,
    /// One at a time to each session.
    under_way: HashMap<SessionId, (Outgoing, Option<Sender>)>,
    /// How often each has been held back, and when it may be tried next.
    held_back: HashMap<MessageId, (u32, Instant)>,
    /// People who wait to hear that their message has arrived.
    listeners: Vec<(SessionId, Instant, Responder)>,
}

/// The person who waits on a send.
pub struct Sender {
    pub responder: Responder,
    /// The `--message-agents` that they gave.
    pub message_agents: Option<bool>,
}

/// What a send job tells the engine.
pub enum Report {
    /// Every check has passed; may it go by this route?
    Ready(String, mpsc::Sender<Result<(), String>>),
    Done(Outcome),
}

impl Deliveries {
    pub fn new() -> Self {
        Self {
            due: Vec::new(),
            jobs: Jobs::new(SENDING, 4, 64),
            previews: Jobs::new("checking a message", 4, 64),
            under_way: HashMap::new(),
            held_back: HashMap::new(),
            listeners: Vec::new(),
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.under_way.is_empty() || !self.listeners.is_empty()
    }

    /// How much longer a message that its screen held back is left alone.
    pub fn rest_of(&self, id: &MessageId) -> Option<Duration> {
        self.held_back.get(id).map(|(_, next)| next.saturating_duration_since(Instant::now()))
    }

    fn is_due(&self, id: &MessageId) -> bool {
        self.due.iter().any(|due| due.id.as_ref() == Some(id))
    }
}

impl Engine {
    pub(super) fn start_due(&mut self) {
        let Deliveries { due, held_back, .. } = &mut self.deliveries;
        held_back.retain(|id, _| due.iter().any(|due| due.id.as_ref() == Some(id)));
        for outgoing in due.clone() {
            let rest = outgoing.id.as_ref().and_then(|id| self.deliveries.rest_of(id));
            let too_soon = rest.is_some_and(|rest| self.mode == Mode::Once || !rest.is_zero());
            // A nudge must not go on old evidence.
            let stale = matches!(&outgoing.cause, Cause::Policy(name) if !self.policy_reader.is_fresh(name));
            if !too_soon && !stale {
                self.start(outgoing, None);
            }
        }
    }

    pub(super) fn start(&mut self, outgoing: Outgoing, sender: Option<Sender>) {
        let id = outgoing.session_id.clone();
        let free = !self.deliveries.under_way.contains_key(&id) && !self.stopping;
        let started = self.session(&id).filter(|_| free).is_some_and(|target| {
            let (job, handle, id) =
                (self.send_job(target, &outgoing), self.inbox.handle.clone(), id.clone());
            self.deliveries.jobs.run(move || {
                let record = |via| {
                    let (sender, answer) = mpsc::channel();
                    handle.send(Input::Report(id.clone(), Report::Ready(via, sender)));
                    answer.recv().unwrap_or_else(|_| Err("the engine has stopped".into()))
                };
                let outcome = jobs::guarded(SENDING, || job.deliver(record));
                let outcome =
                    outcome.unwrap_or_else(|| Outcome::Unsure("a bug in agent-watchdog".into()));
                handle.send(Input::Report(id, Report::Done(outcome)));
            })
        });
        if started {
            self.deliveries.under_way.insert(id, (outgoing, sender));
        } else if let Some(Sender { responder, .. }) = sender {
            responder.reply(Err(ApiError::refused(
                "another message is on its way; try again in a moment",
            )));
        }
    }

    pub(super) fn send_job(&self, target: &Observed, outgoing: &Outgoing) -> SendJob {
        let (host, settings) = (&self.settings.origin.host, &self.settings.current.settings);
        SendJob::new(host, settings, target, outgoing.payload.clone(), outgoing.delivery)
    }

    /// Called straight after a scan, so that the answer rests on the present.
    pub(super) fn hear(&mut self, session_id: &SessionId, report: Report) {
        match report {
            Report::Ready(via, answer) => _ = answer.send(self.record(session_id, via)),
            Report::Done(outcome) => {
                if let Some((outgoing, sender)) = self.deliveries.under_way.remove(session_id) {
                    self.settle(&outgoing, sender, outcome);
                }
            }
        }
    }

    fn record(&mut self, session_id: &SessionId, via: String) -> Result<(), String> {
        let under_way = self.deliveries.under_way.get(session_id).filter(|_| !self.stopping);
        let (outgoing, sender) = under_way.ok_or("the engine is stopping")?;
        let target = self.session(session_id).ok_or("the session is gone")?;
        let outbox = self.state_file.state.outbox(session_id);
        if outgoing.id.as_ref().is_some_and(|id| !self.deliveries.is_due(id)) {
            return Err("it is no longer due".into());
        }
        if let Some(Sender { responder, message_agents }) = sender {
            if responder.has_left() {
                return Err("whoever asked for it has left".into());
            }
            gate::switched_off(&self.settings.current.settings, *message_agents)
                .map_or(Ok(()), Err)?;
            let unseen = outbox
                .and_then(|outbox| outbox.sent.as_ref())
                .is_some_and(|sent| sent.receipt == Receipt::Awaited);
            if unseen
                && outgoing.payload.text().is_some()
                && target.session.lifecycle != Lifecycle::Running
            {
                return Err("the last message has not shown up in its transcript yet; try again in a few seconds".into());
            }
            // The send job reads only the ends of files; the engine may know of more.
            gate::check(target, &outgoing.payload, outgoing.delivery, None).route?;
        }
        if outgoing.payload.text().is_none() {
            return Ok(());
        }
        let now = Timestamp::now();
        let sending = Some(receipt::about_to_send(target, outgoing, via, now));
        let recorded = self.state_file.update(|state| {
            state.memory(session_id, now).outbox.sending = sending;
            Ok(())
        });
        recorded.map_err(|_| {
            "the state file cannot be written, so the send could not be recorded".into()
        })
    }

    fn settle(&mut self, outgoing: &Outgoing, sender: Option<Sender>, outcome: Outcome) {
        let (now, session_id, what) = (Timestamp::now(), &outgoing.session_id, outgoing.noun());
        let target =
            self.session(session_id).cloned().unwrap_or_else(|| Observed::gone(session_id));
        let outbox = &mut self.state_file.state.memory(session_id, now).outbox;
        if matches!(outcome, Outcome::Skipped(_)) {
            outbox.sending = None;
        }
        let recorded = outbox.sending.is_some();
        receipt::commit(outbox);
        let mut trouble = |headline: &str, text: String| {
            outbox
                .sent
                .iter_mut()
                .filter(|_| recorded)
                .for_each(|sent| sent.receipt = Receipt::Missing);
            let effect = Effect::record(&target, EventKind::MessageUnconfirmed, &text, now);
            (
                Some(effect.announced(&target, headline)),
                Some(Err(ErrorKind::OutcomeUnknown.because(text))),
            )
        };
        let (effect, answer) = match (outcome, &outgoing.payload, &outgoing.id) {
            (Outcome::Sent, Payload::Say { .. }, _) => (None, None),
            (Outcome::Sent, Payload::Interrupt { subagent }, _) => {
                let whom =
                    subagent.as_ref().map(|id| format!(" to subagent {id}")).unwrap_or_default();
                let effect = Effect::record(
                    &target,
                    EventKind::Control,
                    &format!("interrupt sent{whom}"),
                    now,
                );
                let done = Reply::done(&effect.event.message);
                (Some(effect), Some(Ok(done)))
            }
            (Outcome::NeedsEnter(why), ..) => trouble(
                "Message needs Enter",
                format!(
                    "the {what} was typed but not submitted ({why}); look at its terminal, then press Enter or clear the box"
                ),
            ),
            (Outcome::Unsure(why), ..) => trouble(
                "Message not delivered",
                format!("the {what} may not have arrived ({why}) and will not be sent again"),
            ),
            (Outcome::Skipped(why), _, None) => {
                let effect = Effect::record(
                    &target,
                    EventKind::MessageSkipped,
                    &format!("skipped {what}: {why}"),
                    now,
                );
                (Some(effect), Some(Err(ApiError::refused(why))))
            }
            (Outcome::Skipped(why), _, Some(id)) => {
                let queued = outbox.queued.iter_mut().find(|queued| queued.id == *id);
                let effect = queued
                    .and_then(|queued| outbox::defer(&target, queued, Blocker::Gate(why), now));
                let held_back = &mut self.deliveries.held_back;
                let times = held_back.get(id).map_or(1, |(times, _)| (times + 1).min(10));
                held_back.insert(id.clone(), (times, Instant::now() + BACK_OFF * times));
                (effect, None)
            }
        };
        // If this fails, the file still says that it is being sent, which counts as sent.
        let _ = self.state_file.save();
        if let Some(effect) = effect {
            self.act(effect);
        }
        match (sender, answer) {
            (Some(sender), Some(answer)) => self.replies.push((sender.responder, answer)),
            (Some(sender), None) => self.deliveries.listeners.push((
                session_id.clone(),
                Instant::now(),
                sender.responder,
            )),
            (None, _) => {}
        }
    }

    /// Tells the people who wait how their messages have fared.
    pub(super) fn answer_listeners(&mut self) {
        for (session_id, since, responder) in std::mem::take(&mut self.deliveries.listeners) {
            let session = self.session(&session_id).map(|observed| &observed.session);
            let sent =
                self.state_file.state.outbox(&session_id).and_then(|outbox| outbox.sent.as_ref());
            let working = session.is_some_and(|session| {
                matches!(session.lifecycle, Lifecycle::Running | Lifecycle::NeedsInput)
            });
            let answer = match session.zip(sent) {
                Some((session, sent)) if sent.receipt == Receipt::Seen => {
                    Ok(Reply::done(format!("{}: {}", session.label(), receipt::delivered(sent))))
                }
                Some((session, sent)) if working && since.elapsed() > BUSY_PATIENCE => {
                    Ok(Reply::done(format!(
                        "{}: handed over {}; it is working and has not read it yet",
                        session.label(),
                        sent.via
                    )))
                }
                Some((_, sent)) if sent.receipt == Receipt::Awaited => {
                    self.deliveries.listeners.push((session_id, since, responder));
                    continue;
                }
                _ => Err(ErrorKind::OutcomeUnknown
                    .because(format!("it was sent, but {}", receipt::UNSEEN))),
            };
            self.replies.push((responder, answer));
        }
    }
}
