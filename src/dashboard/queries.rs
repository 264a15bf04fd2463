//! The read-only routes.

use std::sync::Arc;

use axum::Json;

use super::devices::Device;
use super::guard::Visitor;
use super::http::{Failure, JsonResult, PathParam, QueryParams};
use super::wire::{
    ActivityQuery, ChangesQuery, DatedReport, Engine, EventsQuery, ExecutionQuery, HandoffText,
    OpenRequest, ReportQuery, SearchQuery,
};
use super::{blocking, feed};
use crate::api::Client;
use crate::api::execution::Author;
use crate::model::changeset::Changeset;
use crate::model::error::ApiResult;
use crate::model::event::{self, Event, EventLevel};
use crate::model::execution::Execution;
use crate::model::ids::{SessionId, Target};
use crate::model::pane::Frame;
use crate::model::request::Query;
use crate::model::search::{Hits, Search, SearchScope};
use crate::model::session::Session;
use crate::model::spend::{Period, parse_time};
use crate::model::status::Status;
use crate::model::time::Timestamp;
use crate::model::timeline::{Paging, Timeline};
use crate::model::{now, text};

/// Returns the engine's status, or scans for sessions itself when no engine is running.
pub async fn status(visitor: Visitor) -> JsonResult<Arc<Status>> {
    let (latest, client) = (visitor.app.feed.latest(), visitor.client());
    let is_from_engine = latest.status.daemon_pid.is_some() && latest.has_engine();
    if is_from_engine || latest.engine() == Engine::Replay {
        return Ok(Json(latest.status));
    }
    Ok(Json(blocking(move || Ok(feed::servable(client.look_everywhere(false)))).await?))
}

pub async fn events(
    visitor: Visitor,
    QueryParams(query): QueryParams<EventsQuery>,
) -> JsonResult<Vec<Event>> {
    let since = time_parameter("since", query.since.as_deref())?;
    let limit = query.limit.unwrap_or(1000);
    let only_warnings = query.warnings == Some(true);
    // The latest warnings may lie behind any number of other events.
    let from = since.or(only_warnings.then(Timestamp::default));
    let mut events = match (visitor.live_client(), from) {
        (Ok(client), Some(since)) => blocking(move || Ok(client.events(since).take())).await?,
        (Ok(client), None) => blocking(move || Ok(client.latest_events(limit.into()))).await?,
        (Err(_), _) => visitor.app.feed.latest().status.events.clone(),
    };
    event::merge(&mut events);
    events.retain(|event| {
        Some(event.at) >= since && !(only_warnings && event.level == EventLevel::Info)
    });
    events.drain(..events.len().saturating_sub(limit.into()));
    events.iter_mut().for_each(feed::redact);
    Ok(Json(events))
}

pub async fn report(
    visitor: Visitor,
    QueryParams(query): QueryParams<ReportQuery>,
) -> JsonResult<DatedReport> {
    let period = Period {
        since: time_parameter("since", query.since.as_deref())?,
        until: time_parameter("until", query.until.as_deref())?,
    };
    let client = visitor.live_client()?;
    let by = query.by.unwrap_or_default();
    let report = blocking(move || client.report(period, by, &mut |_| ())).await?;
    let dates = period.dates(Timestamp::now());
    Ok(Json(DatedReport { report, period_text: period.words(), dates }))
}

pub async fn search(
    visitor: Visitor,
    QueryParams(query): QueryParams<SearchQuery>,
) -> JsonResult<Hits> {
    let mut search = Search::of(&query.q.unwrap_or_default(), query.limit.unwrap_or(30).into());
    search.since = time_parameter("since", query.since.as_deref())?;
    search.scopes.extend((query.tools == Some(true)).then_some(SearchScope::Tools));
    let client = visitor.live_client()?;
    Ok(Json(blocking(move || client.query(Query::Search(search))).await?))
}

pub async fn session(visitor: Visitor, PathParam(name): PathParam) -> JsonResult<Session> {
    query_session(visitor, name, |client, id| client.query(Query::Inspect(id))).await
}

pub async fn changes(
    visitor: Visitor,
    PathParam(name): PathParam,
    QueryParams(query): QueryParams<ChangesQuery>,
) -> JsonResult<Changeset> {
    let with_diff = query.diff == Some(true);
    query_session(visitor, name, move |client, session| {
        client.query(Query::Changeset { session, with_diff })
    })
    .await
}

pub async fn activity(
    visitor: Visitor,
    PathParam(name): PathParam,
    QueryParams(query): QueryParams<ActivityQuery>,
) -> JsonResult<Timeline> {
    let paging = Paging {
        before: query.before,
        limit: query.limit.map_or(Paging::LATEST.limit, Into::into),
        whole: true,
    };
    query_session(visitor, name, move |client, session_id| {
        let target = Target { session_id, subagent: query.subagent };
        client.query(Query::Timeline { target, paging })
    })
    .await
}

pub async fn screen(visitor: Visitor, PathParam(name): PathParam) -> JsonResult<Frame> {
    query_session(visitor, name, |client, id| client.query(Query::Frame(id))).await
}

pub async fn handoff(visitor: Visitor, PathParam(name): PathParam) -> JsonResult<HandoffText> {
    query_session(visitor, name, |client, id| {
        Ok(HandoffText { text: client.query(Query::Handoff(id))? })
    })
    .await
}

pub async fn request(visitor: Visitor, PathParam(name): PathParam) -> JsonResult<OpenRequest> {
    query_session(visitor, name, |client, id| {
        let open = Arc::<now::OpenRequest>::unwrap_or_clone(client.query(Query::OpenRequest(id))?);
        Ok(OpenRequest {
            request_id: open.id,
            now: open.now,
            whole: text::visible(&open.whole),
            questions: open.questions,
            plan: open
                .plan
                .map(|plan| now::Plan { markdown: text::visible(&plan.markdown), ..plan }),
        })
    })
    .await
}

pub async fn execution(
    visitor: Visitor,
    PathParam(id): PathParam,
    QueryParams(query): QueryParams<ExecutionQuery>,
) -> JsonResult<Execution> {
    let client = visitor.live_client()?;
    let show = move || client.executions(Author::Person, query.session.as_deref())?.show(&id);
    Ok(Json(blocking(show).await?))
}

pub async fn devices(visitor: Visitor) -> JsonResult<Vec<Device>> {
    Ok(Json(visitor.app.stores[visitor.store].list()?))
}

async fn query_session<T: Send + 'static>(
    visitor: Visitor,
    name: String,
    read: impl FnOnce(&Client, SessionId) -> ApiResult<T> + Send + 'static,
) -> JsonResult<T> {
    Ok(Json(blocking(move || read(&visitor.live_client()?, session_id(&visitor, &name)?)).await?))
}

/// Resolves a session's name or id to its id. An id that is in the latest status needs no search.
pub fn session_id(visitor: &Visitor, name: &str) -> ApiResult<SessionId> {
    let is_listed = visitor.app.feed.latest().status.session(name).is_some();
    if is_listed { Ok(name.into()) } else { visitor.client().resolve(name) }
}

fn time_parameter(name: &str, typed: Option<&str>) -> Result<Option<Timestamp>, Failure> {
    typed.map(parse_time).transpose().map_err(|why| Failure::bad(format!("{name}: {why}")))
}
