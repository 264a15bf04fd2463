//! Carries out actions. A state change is saved before the reply, and undone if the save fails.

use super::deliver::{Requester, send};
use super::handle::{Responder, not_for_an_engine, not_watched};
use super::outputs::listeners;
use super::{Engine, Mode};
use crate::model::action::{Action, Control, ControlRequest};
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::event::EventKind;
use crate::model::ids::{MessageId, SessionId};
use crate::model::node::Node;
use crate::model::observed::Observed;
use crate::model::payload::Payload;
use crate::model::reply::{ActionOutcome, AlertTestReport, Check, Prepared, Preview, Reply};
use crate::model::request::{DRY_RUN, Request};
use crate::model::state::{Cause, Consent, Outbox};
use crate::model::status::PolicyState;
use crate::model::text::counted;
use crate::model::time::Timestamp;
use crate::rules::Effect;
use crate::rules::delivery::plan::{self, Plan};
use crate::rules::delivery::{Outgoing, gate, outbox};

const MAX_QUEUED: usize = 20;

impl Engine {
    pub(super) fn serve(&mut self, request: Request, responder: Responder) {
        if responder.has_left() {
            return tracing::info!("a request was dropped, since whoever made it has left");
        }
        let reply = match request {
            // A query comes here only to cause a fresh scan, which this step has done.
            Request::Query(_) => Ok(Reply::Nothing(())),
            Request::Perform(Action::Refresh) => {
                self.last_full_scan = None;
                Ok(Reply::done("refreshed"))
            }
            Request::Perform(Action::TestAlerts) if self.settings.current.settings.dry_run => {
                Err(ApiError::refused(DRY_RUN))
            }
            Request::Perform(Action::TestAlerts) => {
                let host = self.settings.origin.host.clone();
                let settings = self.settings.current.settings.clone();
                self.deliveries.previews.run(move || {
                    let checks = listeners::test(&host, &settings);
                    responder
                        .reply(Ok(AlertTestReport { tester: "the daemon".into(), checks }.into()));
                });
                return;
            }
            Request::Prepare(Action::Control(request)) => match self.preview(&request) {
                Ok(preview) => {
                    let prepared = |preview| Prepared::new(preview, None).into();
                    self.deliveries.previews.run(move || responder.reply(preview().map(prepared)));
                    return;
                }
                Err(error) => Err(error),
            },
            Request::Perform(Action::Control(request)) => match self.plan(&request) {
                Ok((_, Plan::Now(outgoing))) => {
                    let requester = Requester { responder, message_agents: request.message_agents };
                    return self.start(outgoing, Some(requester));
                }
                Ok((target, Plan::Queue(outgoing))) => {
                    self.queue(&target.clone(), &request, &outgoing)
                }
                Err(error) => Err(error),
            },
            Request::Perform(Action::Pause { policy, paused }) => self.pause(&policy, paused),
            Request::Perform(Action::Reject(id)) => self.reject(&id),
            Request::Perform(Action::Dismiss { sessions, forget }) => {
                self.dismiss(&sessions, forget)
            }
            _ => Err(not_for_an_engine()),
        };
        self.replies.push((responder, reply));
    }

    fn plan(&self, request: &ControlRequest) -> ApiResult<(&Observed, Plan)> {
        let (id, empty) = (&request.target.session_id, Outbox::default());
        let target = self.seen.session(id).ok_or_else(not_watched)?;
        let outbox = self.state_file.state.outbox(id).unwrap_or(&empty);
        let settings = &self.settings.current.settings;
        // The new session's first prompt is sent later, by a rule.
        let can_prompt_successor =
            self.mode == Mode::Watch && settings.message_agents && settings.session.is_empty();
        if request.control == Control::Resume && !can_prompt_successor {
            return Err(ApiError::refused(
                "resuming in place needs a running daemon or TUI that has message-agents on and no \
                 session filter; without --here, it resumes in a new pane",
            ));
        }
        Ok((target, plan::plan(request, target, outbox, self.context())?))
    }

    /// Plans a request, and returns a closure that makes its preview. The closure is the slow part,
    /// as it inspects the process and its pane.
    pub(super) fn preview(
        &self,
        request: &ControlRequest,
    ) -> ApiResult<impl FnOnce() -> ApiResult<Preview> + use<>> {
        let (target, plan) = self.plan(request)?;
        let waits = matches!(plan, Plan::Queue(_));
        let (Plan::Now(outgoing) | Plan::Queue(outgoing)) = plan;
        let outbox = self.state_file.state.outbox(&outgoing.session_id);
        let queued = outbox
            .is_some_and(|outbox| outbox.queued.iter().any(|queued| queued.cause == Cause::Person));
        let starts_turn = queued && outgoing.payload == Payload::Interrupt { subagent: None };
        let finding = "a queued message will then start a new turn; `pending` can drop it";
        let caution = starts_turn.then(|| Check { passed: false, finding: finding.into() });
        let asks_parent =
            request.target.subagent.is_some() && outgoing.payload.subagent().is_none();
        let mut job = self.send_job(target, &outgoing);
        let dry_run = self.settings.current.settings.dry_run.then(|| DRY_RUN.to_owned());
        Ok(move || {
            let seen = job.examine().map_err(ApiError::refused)?;
            let session = &seen.target.session;
            let route = seen.verdict.route.map(|route| {
                let route = send::describe(route, &seen.target, &outgoing.payload);
                if asks_parent {
                    format!("{route}, as a request to its parent, which may decline")
                } else if outgoing.payload == Payload::Resume {
                    let command = seen.target.facts.abilities.new_session_command;
                    let command = command.unwrap_or("a new session");
                    format!("{route}, as {command} and then a prompt to read the handoff")
                } else {
                    route
                }
            });
            let subagent =
                Node::find(session, outgoing.payload.subagent()).and_then(|node| node.subagent);
            let state = match subagent {
                Some(child) => format!("its subagent {} is {}", child.called(), child.state.word()),
                None => session.lifecycle.with_detail(session.lifecycle_detail.as_deref()),
            };
            Ok(Preview {
                target: session.label(),
                state,
                refusal: dry_run.or(if waits { None } else { route.clone().err() }),
                route: route.ok(),
                checks: seen.verdict.checks.into_iter().chain(caution).collect(),
                text: outgoing.payload.text().map(str::to_owned),
            })
        })
    }

    /// Confirms a pending message, or adds a person's message to the queue.
    fn queue(
        &mut self,
        target: &Observed,
        request: &ControlRequest,
        outgoing: &Outgoing,
    ) -> ApiResult<Reply> {
        // Refuse while messaging is off: a confirmation is saved, so a later engine would send it.
        let settings = &self.settings.current.settings;
        if let Some(why) = gate::switched_off(settings, request.message_agents) {
            return Err(ApiError::refused(why));
        }
        if matches!(&request.control, Control::Confirm { id } if self.deliveries.is_under_way(id)) {
            return Err(ApiError::refused("too late: it is being sent"));
        }
        let now = Timestamp::now();
        let (id, outcome) = self.state_file.update(|state| {
            let outbox = &mut state.memory(&outgoing.session_id, now).outbox;
            let (id, outcome) = match &request.control {
                Control::Confirm { id } => {
                    (id.clone(), "confirmed; it is sent as soon as its checks pass")
                }
                _ if outbox.queued.len() >= MAX_QUEUED => {
                    return Err(ApiError::refused(format!(
                        "{MAX_QUEUED} messages already wait for this session; reject some first"
                    )));
                }
                _ => {
                    let queued = outbox::queued(target, Cause::Person, outgoing.kind, now);
                    let id = queued.id.clone();
                    outbox.queued.push(queued);
                    (id, "queued until the turn ends")
                }
            };
            for queued in outbox.queued.iter_mut().filter(|queued| queued.id == id) {
                queued.consent = Consent::Given;
                queued.since = now;
                queued.text = outgoing.payload.text().map(str::to_owned);
                queued.by_agent |= request.by_agent;
                queued.verbatim = matches!(outgoing.payload, Payload::Verbatim(_));
                queued.allowed_by_flag = request.message_agents == Some(true);
                queued.delivery = request.delivery;
            }
            Ok((id, outcome))
        })?;
        if let Mode::Standalone { message, .. } = &mut self.mode {
            *message = Some(id.clone());
        }
        let message =
            format!("{}: {} {id} {outcome}", target.session.label(), outgoing.kind.noun());
        Ok(ActionOutcome { message, session: None, queued: Some(id) }.into())
    }

    fn pause(&mut self, name: &str, paused: bool) -> ApiResult<Reply> {
        let policies = &self.settings.current.settings.policies;
        let names: Vec<&str> = policies.iter().map(|policy| policy.name.as_str()).collect();
        if !names.contains(&name) {
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            return Err(ErrorKind::NotFound
                .because(format!("there is no policy {name:?}; the settings name: {names}")));
        }
        self.state_file.update(|state| {
            let memory = state.policies.entry(name.to_owned()).or_default();
            memory.state = if paused { PolicyState::Paused } else { PolicyState::Active };
            memory.nudges = 0;
            Ok(Reply::done(format!("policy {name} is {}", memory.state)))
        })
    }

    fn dismiss(&mut self, sessions: &[SessionId], forget: bool) -> ApiResult<Reply> {
        self.state_file.update(|state| {
            for id in sessions {
                if forget {
                    state.open.remove(id);
                } else if let Some(session) = state.open.get_mut(id) {
                    session.was_offered = true;
                }
            }
            Ok(Reply::done(format!("forgot {}", counted(sessions.len(), "session"))))
        })
    }

    fn reject(&mut self, id: &MessageId) -> ApiResult<Reply> {
        let (session_id, queued) = self.state_file.update(|state| {
            let holder =
                state.sessions.iter_mut().find(|(_, memory)| memory.outbox.find(id).is_some());
            let (session_id, memory) = holder.ok_or_else(|| plan::no_longer_pending(id))?;
            if memory.outbox.is_sending(id) {
                return Err(ApiError::refused("too late: it is being sent"));
            }
            let queued = outbox::discharge(&mut memory.outbox, id)
                .ok_or_else(|| plan::no_longer_pending(id))?;
            Ok((session_id.clone(), queued))
        })?;
        self.deliveries.due.retain(|due| due.id.as_ref() != Some(id));
        let target = self.session_or_gone(&session_id);
        let what = format!("the {} was rejected", queued.kind.noun());
        let effect = Effect::record(&target, EventKind::MessageSkipped, &what, Timestamp::now());
        let done = Reply::done(effect.event.message());
        self.act(effect);
        Ok(done)
    }
}
