//! The routes that change something. An action is previewed first, then committed by its ticket.

use axum::Json;

use super::blocking;
use super::guard::{Visitor, Writer};
use super::http::{Failure, JsonBody, JsonResult, PathParam};
use super::outcomes::Use;
use super::queries::session_id;
use super::wire::{ActionBody, ActionKind, Done, Engine, Offer, TicketOutcome, Verdict};
use crate::api::Client;
use crate::model::action::{
    Action, Control, ControlRequest, ExecutionName, NewSession, ResumeFlags, Retry,
};
use crate::model::error::ApiError;
use crate::model::ids::{Target, Ticket};
use crate::model::reply::{ActionOutcome, Prepared};
use crate::model::session::Provider;
use crate::model::{message, now, text};

pub async fn prepare(
    Writer(visitor): Writer,
    JsonBody(body): JsonBody<ActionBody>,
) -> JsonResult<Offer> {
    let (asker, kind) = (visitor.clone(), body.kind);
    let offer = blocking(move || Ok(offer(&asker, body))).await??;
    visitor.app.outcomes.offer(&offer.ticket, &visitor.device.name);
    visitor.log(format_args!("asked for {kind}: {}", offer.preview.target));
    Ok(Json(offer))
}

pub async fn commit(Writer(visitor): Writer, PathParam(ticket): PathParam) -> JsonResult<Done> {
    // The blocking task records the result, because the HTTP request may be dropped while it runs.
    let used = blocking(move || {
        let ticket = Ticket::from(ticket);
        Ok(visitor.app.outcomes.redeem(&ticket, &visitor.device.name, || {
            let done = visitor.acting_client()?.commit(ticket.clone());
            visitor.log(done.as_ref().map_or_else(|error| &error.reason, |done| &done.message));
            let ActionOutcome { message, session, .. } = done?;
            Ok(Done { ok: true, message, session_id: session.map(|session| session.session_id) })
        }))
    });
    let spent = |what: &str| {
        ApiError::refused(format!("that ticket is spent, so nothing more was done; {what}"))
    };
    let (error, outcome) = match used.await? {
        Use::First(Ok(done)) => return Ok(Json(done)),
        Use::First(Err(error)) => (error.clone(), TicketOutcome::Error(error)),
        Use::Again(Ok(done)) => {
            (spent(&format!("this is what it did: {}", done.message)), TicketOutcome::Done(done))
        }
        Use::Again(Err(error)) => (spent(&error.reason), TicketOutcome::Error(error)),
    };
    Err(Failure::from(error).with_outcome(outcome))
}

pub async fn revoke(Writer(visitor): Writer, PathParam(name): PathParam) -> JsonResult<Done> {
    let revoke =
        move || visitor.app.stores[visitor.store].revoke(&name).inspect(|done| visitor.log(done));
    Ok(Json(Done { ok: true, message: blocking(revoke).await?, session_id: None }))
}

fn offer(visitor: &Visitor, body: ActionBody) -> Result<Offer, Failure> {
    let client = visitor.acting_client()?;
    let opens_pane = matches!(
        body.kind,
        ActionKind::New | ActionKind::Resume | ActionKind::Reopen | ActionKind::Focus
    );
    if opens_pane && visitor.app.feed.latest().engine() == Engine::Demo {
        return Err(ApiError::refused("this is a demo, which touches nothing real").into());
    }
    let action = action_of(body, visitor, &client)?;
    let particulars = match &action {
        Action::Control(request) => request.particulars(),
        _ => None,
    };
    let Prepared { mut preview, ticket, .. } = client.prepare(action)?;
    if let Some(particulars) = particulars {
        preview.target = format!("{}, {particulars}", preview.target);
    }
    match ticket {
        Some(ticket) => Ok(Offer { ticket, preview }),
        None => Err(Failure::by_gate(preview)),
    }
}

/// Turns the public body of a request into the action that it stands for.
fn action_of(body: ActionBody, visitor: &Visitor, client: &Client) -> Result<Action, Failure> {
    let session = || -> Result<_, Failure> {
        Ok(session_id(visitor, needed("sessionId", body.session_id.as_deref())?)?)
    };
    let execution = || -> Result<_, Failure> {
        Ok(ExecutionName {
            id: needed("execution", body.execution.clone())?,
            session: body.session_id.clone(),
        })
    };
    let control = |control| -> Result<_, Failure> {
        let target = Target { session_id: session()?, subagent: body.subagent.clone() };
        Ok(Action::Control(ControlRequest {
            text: body.text.clone(),
            after_turn: body.after_turn,
            ..ControlRequest::new(target, control)
        }))
    };
    let (model, effort) = (body.model.clone(), body.effort.clone());
    Ok(match body.kind {
        ActionKind::Send => {
            needed("text", body.text.as_ref())?;
            control(if body.verbatim { Control::Verbatim } else { Control::Message })?
        }
        ActionKind::Handoff => control(Control::Handoff)?,
        ActionKind::Stop => control(Control::Stop)?,
        ActionKind::Interrupt => control(Control::Interrupt)?,
        ActionKind::Retry => control(Control::Retry { model, effort })?,
        ActionKind::Confirm => {
            Action::Control(client.confirmation(needed("id", body.id.as_ref())?)?)
        }
        ActionKind::Reject => Action::Reject(needed("id", body.id)?),
        ActionKind::Answer => Action::Answer {
            session: session()?,
            answer: answer_of(&body)?,
            request_id: body.request_id,
        },
        ActionKind::New => Action::Start(new_session_of(body, client)?),
        ActionKind::Focus => Action::Focus(session()?),
        ActionKind::Resume => Action::Resume {
            agent: None,
            session: session()?,
            keeping: ResumeFlags::of_flags(body.plain, false),
            by_agent: false,
        },
        ActionKind::Reopen => {
            Action::Reopen { session: session()?, keeping: ResumeFlags::WhatIsSafe, focus: false }
        }
        ActionKind::StopExecution => {
            Action::StopExecution { execution: execution()?, node: body.node, reason: body.text }
        }
        ActionKind::RetryNode => Action::RetryNode {
            execution: execution()?,
            node: needed("node", body.node)?,
            retry: Retry { text: body.text, model, effort },
        },
    })
}

fn answer_of(body: &ActionBody) -> Result<now::Answer, Failure> {
    match (body.answer, &body.choices, &body.words) {
        (Some(Verdict::Allow), None, None) => {
            Ok(body.mode.clone().map_or(now::Answer::Allow, now::Answer::Approve))
        }
        (Some(Verdict::Deny), None, None) => {
            Ok(now::Answer::Deny(body.text.clone().filter(|why| !why.trim().is_empty())))
        }
        (None, Some(choices), None) => Ok(now::Answer::Choose(choices.clone())),
        (None, None, Some(words)) => Ok(now::Answer::Write(words.clone())),
        _ => Err(Failure::bad(
            "give either \"answer\", as allow or deny, or \"choices\" or \"words\"",
        )),
    }
}

/// Builds a `new` request. It allows no shell or flags, because no route may take a command line.
fn new_session_of(body: ActionBody, client: &Client) -> Result<NewSession, Failure> {
    let provider = body.agent.unwrap_or_default();
    if provider == Provider::Shell {
        return Err(Failure::bad("agent: the dashboard starts agents, and no shell"));
    }
    let given = |field: Option<String>| {
        field.map(|value| text::clean(value.trim())).filter(|value| !value.is_empty())
    };
    let dir = needed("dir", given(body.dir))?;
    if !dir.starts_with(['/', '~']) && !client.is_remote(&dir) {
        return Err(Failure::bad("dir: give a whole path, or one from ~"));
    }
    let prompt =
        body.text.filter(|words| !words.trim().is_empty()).map(|words| message::verbatim(&words));
    Ok(NewSession {
        provider,
        folder: client.folder(&dir),
        name: given(body.name),
        worktree: given(body.worktree),
        prompt: prompt.transpose().map_err(Failure::bad)?,
        flags: Vec::new(),
        by_agent: false,
    })
}

fn needed<T>(name: &str, field: Option<T>) -> Result<T, Failure> {
    field.ok_or_else(|| Failure::bad(format!("this kind of action needs \"{name}\"")))
}
