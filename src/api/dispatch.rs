//! The entry point that checks each request's caller and `--dry-run`, and routes the request.

use std::sync::Arc;

use super::execution::{Author, Plan};
use super::socket::no_engine;
use super::{Client, link};
use crate::engine::hosts::link::{CONNECT_PATIENCE, Link};
use crate::engine::launch::successor::Successor;
use crate::model::action::Action;
use crate::model::caller::Caller;
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::ids::Ticket;
use crate::model::reply::{ActionOutcome, Prepared, Preview, Reply};
use crate::model::request::{Query, Request};
use crate::model::settings::RemoteHost;
use crate::model::time::Timestamp;

/// The work behind a ticket that this process issued. An engine keeps its own tickets.
pub(super) enum Planned {
    Action(Action),
    Resume {
        successor: Box<Successor>,
        by_agent: bool,
    },
    Reopen {
        successor: Box<Successor>,
        focus: bool,
    },
    Execution(Plan),
    /// Another host prepared the action and issued this ticket for it.
    Remote(Arc<Link>, Ticket),
}

impl Client {
    pub fn query<T: TryFrom<Reply, Error = ApiError>>(&self, query: Query) -> ApiResult<T> {
        self.dispatch(Request::Query(query))?.try_into()
    }

    /// Returns a preview and, unless refused, a ticket. Nothing is done until that is committed.
    pub fn prepare(&self, action: Action) -> ApiResult<Prepared> {
        self.dispatch(Request::Prepare(action))?.try_into()
    }

    pub fn commit(&self, ticket: Ticket) -> ApiResult<ActionOutcome> {
        self.dispatch(Request::Commit(ticket))?.try_into()
    }

    /// Does an action that needs no preview.
    pub fn perform(&self, action: Action) -> ApiResult<ActionOutcome> {
        self.dispatch(Request::Perform(action))?.try_into()
    }

    pub(super) fn dispatch(&self, mut request: Request) -> ApiResult<Reply> {
        if let Request::Prepare(action) | Request::Perform(action) = &mut request {
            if *self.caller() == Caller::Agent {
                action.set_by_agent();
                super::settings::may_use_state_file(&self.live, self.caller())?;
            }
            self.caller().may(&request)?;
        }
        let host = request.address_to_host(self.settings());
        let is_harmless = host.is_none()
            && request.action().is_some_and(|action| action.spec().is_allowed_in_dry_run);
        if request.has_effect() && !is_harmless {
            self.refuse_in_dry_run()?;
        }
        if let Some(host) = host {
            return self.send_to_host(host, &request);
        }
        match request {
            Request::Query(query) => self.answer_query(query),
            Request::Prepare(action) => self.prepare_here(action).map(Reply::from),
            Request::Commit(ticket) => self.redeem(ticket),
            Request::Perform(action) => self.perform_here(action),
        }
    }

    fn answer_query(&self, query: Query) -> ApiResult<Reply> {
        Ok(match query {
            Query::Status { .. } => {
                self.ask_engine(Request::Query(query))?.ok_or_else(no_engine)?
            }
            Query::Follow | Query::Changes { .. } => {
                return Err(ApiError::refused("only a connection can be followed"));
            }
            Query::Pending => self.read_pending()?.into(),
            Query::Look { with_cost } => link::local_state(&self.look(with_cost)).into(),
            Query::Resolve { name, subagent } => {
                self.resolve_here(&name, subagent.as_deref())?.into()
            }
            Query::Inspect(id) => self.inspect(&id)?.into(),
            Query::Timeline { target, paging } => self.read_timeline(&target, paging)?.into(),
            Query::LastReply(target) => self.read_last_reply(&target)?.into(),
            Query::Frame(id) => self.open_pane(&id)?.next_frame()?.unwrap_or_default().into(),
            Query::Capture(id) => self.capture(&id)?.into(),
            Query::Handoff(id) => self.read_handoff(&id)?.into(),
            Query::LookedAt(id) => self.note_look(&id)?.into(),
            Query::OpenRequest(id) => self.open_request(&id)?.into(),
            Query::Wait { target, until, millis } => {
                self.wait_briefly(target, until, millis).into()
            }
            Query::Report { period, by } => self.report(period, by, &mut |_| ())?.into(),
            Query::Search(search) => self.search(&search)?.into(),
            Query::Changeset { session, with_diff } => self.changeset(&session, with_diff)?.into(),
            Query::Executions { session } => {
                self.executions(Author::Person, session.as_deref())?.list()?.into()
            }
            Query::Execution(name) => {
                self.executions(Author::Person, name.session.as_deref())?.show(&name.id)?.into()
            }
        })
    }

    fn prepare_here(&self, action: Action) -> ApiResult<Prepared> {
        let preview = match &action {
            Action::Control(request) => return self.prepare_control(request),
            Action::Answer { session, request_id, answer } => {
                return self.prepare_answer(session, request_id.as_deref(), answer);
            }
            Action::Resume { session, keeping, agent, by_agent } => {
                return self.prepare_resume(session, *keeping, *agent, *by_agent);
            }
            Action::Reopen { session, keeping, focus } => {
                return self.prepare_reopen(session, *keeping, *focus);
            }
            Action::Close { session, remove_worktree } => {
                return self.prepare_close(session, *remove_worktree);
            }
            Action::StopExecution { execution, node, reason } => {
                let executions = self.executions(Author::Person, execution.session.as_deref())?;
                return executions.prepare_stop(&execution.id, node.as_deref(), reason.as_deref());
            }
            Action::RetryNode { execution, node, retry } => {
                let executions = self.executions(Author::Person, execution.session.as_deref())?;
                return executions.prepare_retry(&execution.id, node, retry.clone());
            }
            Action::Start(new) => self.preview_start(new)?,
            Action::Focus(id) => {
                let route = "bring its pane to the front, on its own machine";
                Preview::plain(self.label_of(id), route, None)
            }
            Action::Reject(id) => {
                let session = self.confirmation(id)?.target.session_id;
                Preview::plain(self.label_of(&session), "drop the message that waits", None)
            }
            Action::Pause { .. }
            | Action::Dismiss { .. }
            | Action::Refresh
            | Action::TestAlerts => Preview::default(),
        };
        Ok(Prepared::new(preview, Some(self.issue(Planned::Action(action))?)))
    }

    fn redeem(&self, ticket: Ticket) -> ApiResult<Reply> {
        if !self.cache.tickets.knows(&ticket) {
            let why = "the engine has stopped since this was shown, so nothing was done; ask again";
            let reply = self.ask_engine(Request::Commit(ticket))?;
            return reply.ok_or_else(|| ErrorKind::Unavailable.because(why));
        }
        match self.cache.tickets.redeem(&ticket, self.caller(), Timestamp::now())? {
            Planned::Action(action) if action.spec().needs_preview => self.perform_here(action),
            // The action has not been routed yet, and may be about another machine.
            Planned::Action(action) => self.dispatch(Request::Perform(action)),
            Planned::Resume { successor, by_agent } => {
                self.resume(&successor, by_agent).map(Reply::done)
            }
            Planned::Reopen { successor, focus } => self.reopen(&successor, focus).map(Reply::from),
            Planned::Execution(plan) => self.control_execution(plan).map(Reply::done),
            Planned::Remote(link, ticket) => {
                if !self.settings().hosts.contains(&link.host) {
                    return Err(ErrorKind::Forbidden
                        .because("that host's settings have changed, so nothing was done"));
                }
                self.may_message()?;
                link.call(&Request::Commit(ticket))
            }
        }
    }

    fn perform_here(&self, action: Action) -> ApiResult<Reply> {
        match action {
            Action::Control(request) => self.control_without_engine(&request).map(Reply::done),
            Action::Answer { session, request_id, answer } => {
                self.answer(&session, &request_id.unwrap_or_default(), &answer).map(Reply::done)
            }
            Action::Start(new) => Ok(ActionOutcome::started(self.start(new)?).into()),
            Action::Focus(id) => self.focus(&id).map(Reply::done),
            Action::Close { session, remove_worktree } => {
                self.close(&session, remove_worktree).map(Reply::done)
            }
            Action::Reject(_) | Action::Pause { .. } | Action::Dismiss { .. } => {
                self.change_state(&action)
            }
            Action::Refresh => self.ask_engine(Request::Perform(action))?.ok_or_else(no_engine),
            Action::TestAlerts => self.test_alerts_anywhere(),
            Action::Resume { .. }
            | Action::Reopen { .. }
            | Action::StopExecution { .. }
            | Action::RetryNode { .. } => {
                Err(ApiError::refused("this action must be previewed and confirmed first"))
            }
        }
    }

    fn send_to_host(&self, host: &RemoteHost, request: &Request) -> ApiResult<Reply> {
        let only_looks =
            matches!(request, Request::Query(query) if !matches!(query, Query::OpenRequest(_)));
        if !only_looks && !host.control {
            return Err(ErrorKind::Forbidden.because(host.view_only()));
        }
        if request.action().is_some_and(|action| action.spec().sends_message) {
            self.may_message()?;
        }
        let link = self.link(host, CONNECT_PATIENCE)?;
        let mut reply = link.call(request)?;
        if let Reply::Prepared(Prepared { ticket: Some(ticket), .. }) = &mut reply {
            *ticket = self.issue(Planned::Remote(link, ticket.clone()))?;
        }
        Ok(reply)
    }

    pub(super) fn issue(&self, planned: Planned) -> ApiResult<Ticket> {
        self.cache.tickets.issue(planned, self.caller(), Timestamp::now())
    }
}
