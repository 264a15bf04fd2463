//! Answering what people ask of the engine.

use super::Engine;
use super::deliver::send;
use crate::engine::control::Responder;
use crate::engine::deliver::{Attempt, Origin};
use crate::model::event::EventKind;
use crate::model::observed::Observed;
use crate::model::request::{Check, Control, ControlRequest, Payload, Preview, Reply, Request};
use crate::model::state::{Cause, Consent};
use crate::model::status::PolicyState;
use crate::model::time::Timestamp;
use crate::rules::Effect;
use crate::rules::delivery::gate;
use crate::rules::delivery::outbox;
use crate::rules::delivery::plan::{self, Plan};
use crate::rules::delivery::text as wording;

const MAX_QUEUED: usize = 20;

impl Engine {
    pub(super) fn serve(&mut self, request: Request, responder: Responder) {
        match request {
            Request::Activity { session_id, subagent } => {
                match self.session(&session_id).cloned() {
                    Some(target) => {
                        _ = self.dispatch.worker.run(move || {
                            responder.reply(Reply::Activity {
                                entries: super::reach::activity(&target, subagent.as_deref()),
                            });
                        });
                    }
                    None => responder.answer(Err("the engine does not watch that session".into())),
                }
            }
            Request::Pending => responder.reply(Reply::Pending {
                pending: self.pending(),
                messaging: self.settings.current.settings.message_agents,
            }),
            Request::Refresh => {
                self.last_full_scan = None;
                responder.answer(Ok("refreshed".into()));
            }
            Request::Preview(order) => match self.plan(&order) {
                Ok((target, plan)) => self.preview(&target, plan, responder),
                Err(why) => responder.answer(Err(why)),
            },
            Request::Perform(order) => match self.plan(&order).and_then(|(target, plan)| {
                plan.payload.text().map_or(Ok(()), wording::check_length).map(|()| (target, plan))
            }) {
                Ok((target, plan)) if plan.waits => {
                    responder.answer(self.queue(&target, &order, &plan));
                }
                Ok((_, Plan { payload, kind, delivery, .. })) => {
                    self.start(
                        &order.session_id,
                        Attempt {
                            payload,
                            kind,
                            delivery,
                            origin: Origin::Person(responder, order.message_agents),
                        },
                    );
                }
                Err(why) => responder.answer(Err(why)),
            },
            Request::Pause { policy, paused } => responder.answer(self.pause(&policy, paused)),
            Request::Reject { id } => responder.answer(self.reject(&id)),
        }
    }

    fn plan(&self, order: &ControlRequest) -> Result<(Observed, Plan), String> {
        let target = self.session(&order.session_id).ok_or(
            "the engine does not watch that session; \
             see its session, cwd, provider and folder settings",
        )?;
        let outbox = self
            .state_file
            .state
            .sessions
            .get(&order.session_id)
            .map(|memory| memory.outbox.clone())
            .unwrap_or_default();
        Ok((target.clone(), plan::plan(order, target, &outbox, self.context())?))
    }

    fn preview(&self, target: &Observed, plan: Plan, responder: Responder) {
        let memory = self.state_file.state.sessions.get(&target.session.session_id);
        let queued = memory.is_some_and(|memory| {
            memory.outbox.queued.iter().any(|queued| queued.cause == Cause::Person)
        });
        let caution =
            (queued && plan.payload == Payload::Interrupt { subagent: None }).then(|| Check {
                passed: false,
                finding: "a queued message will then start a new turn; `pending` can drop it"
                    .into(),
            });
        let mut job = self.send_job(target, plan.payload, plan.delivery);
        let dry_run = self.settings.current.settings.dry_run.then(|| gate::DRY_RUN.to_owned());
        self.dispatch.worker.run(move || {
            let reply = job.examine().map(|seen| {
                let session = &seen.target.session;
                let route = seen.verdict.route.map(|route| send::describe(route, &seen.target));
                Reply::Preview(Preview {
                    target: session.label(),
                    state: session.lifecycle.with_detail(session.lifecycle_detail.as_deref()),
                    refusal: dry_run.or(route.clone().err().filter(|_| !plan.waits)),
                    route: route.ok(),
                    checks: seen.verdict.checks.into_iter().chain(caution).collect(),
                    text: job.payload.text().map(str::to_owned),
                })
            });
            responder.reply(reply.unwrap_or_else(|reason| Reply::Refused { reason }));
        });
    }

    /// Gives a pending message its yes, or adds a person's own to those that wait.
    fn queue(
        &mut self,
        target: &Observed,
        order: &ControlRequest,
        plan: &Plan,
    ) -> Result<String, String> {
        // A yes is saved, and would be acted on by the next engine.
        gate::switched_off(&self.settings.current.settings, order.message_agents)
            .map_or(Ok(()), Err)?;
        let outbox = self.outbox(&order.session_id);
        let (id, outcome) = match &order.control {
            Control::Confirm { id } => {
                (id.clone(), "confirmed; it goes as soon as its checks pass")
            }
            _ if outbox.queued.len() >= MAX_QUEUED => {
                return Err(format!(
                    "{MAX_QUEUED} messages already wait for this session; reject some first"
                ));
            }
            _ => {
                let queued = outbox::queued(target, Cause::Person, plan.kind, Timestamp::now());
                let id = queued.id.clone();
                outbox.queued.push(queued);
                (id, "queued until the turn ends")
            }
        };
        for queued in outbox.queued.iter_mut().filter(|queued| queued.id == id) {
            (queued.consent, queued.text) =
                (Consent::Given, plan.payload.text().map(str::to_owned));
            queued.since = Timestamp::now();
            (queued.allowed_by_flag, queued.delivery) =
                (order.message_agents == Some(true), order.delivery);
        }
        self.mode.follow(&id);
        self.state_file.save();
        Ok(format!("{}: {} {id} {outcome}", target.session.label(), plan.kind.noun()))
    }

    fn pause(&mut self, name: &str, paused: bool) -> Result<String, String> {
        let names: Vec<&str> = self
            .settings
            .current
            .settings
            .policies
            .iter()
            .map(|policy| policy.name.as_str())
            .collect();
        if !names.contains(&name) {
            return Err(format!(
                "there is no policy {name:?}; the settings name: {}",
                if names.is_empty() { "none".into() } else { names.join(", ") }
            ));
        }
        let memory = self.state_file.state.policies.entry(name.to_owned()).or_default();
        (memory.state, memory.nudges) =
            (if paused { PolicyState::Paused } else { PolicyState::Active }, 0);
        let done = format!("policy {name} is {}", memory.state);
        self.state_file.save();
        Ok(done)
    }

    fn reject(&mut self, id: &str) -> Result<String, String> {
        let mut outboxes = self
            .state_file
            .state
            .sessions
            .iter_mut()
            .map(|(session_id, memory)| (session_id, &mut memory.outbox));
        let (session_id, outbox) = outboxes
            .find(|(_, outbox)| outbox.queued.iter().any(|queued| queued.id == id))
            .ok_or_else(|| plan::no_longer_pending(id))?;
        if outbox.sending.as_ref().is_some_and(|sending| sending.message_id.as_deref() == Some(id))
        {
            return Err("too late: it is being sent".into());
        }
        let (session_id, queued) = (
            session_id.clone(),
            outbox::reject(outbox, id).ok_or_else(|| plan::no_longer_pending(id))?,
        );
        self.due.retain(|due| due.id != id);
        self.state_file.save();
        let target =
            self.session(&session_id).cloned().unwrap_or_else(|| Observed::gone(&session_id));
        let effect = Effect::record(
            &target,
            EventKind::MessageSkipped,
            &format!("the {} was rejected", queued.kind.noun()),
            Timestamp::now(),
        );
        let message = effect.event.message.clone();
        self.act(effect);
        Ok(message)
    }
}
