//! The table of routes, from which both the router and the `OpenAPI` document are made.

use std::sync::Arc;

use axum::http::{Method, StatusCode};
use axum::{Json, Router, middleware};
use serde_json::Value;

use super::devices::Device;
use super::guard::{self, Visitor};
use super::http::Failure;
use super::openapi::{self, METRICS, Route, get, route};
use super::wire::{
    ActionBody, ActivityQuery, ChangesQuery, DatedReport, Done, EventsQuery, ExecutionQuery,
    HandoffText, Health, Offer, OpenRequest, Pairing, ReportQuery, SearchQuery, Token,
};
use super::{App, actions, assets, metrics, queries, socket};
use crate::model::changeset::Changeset;
use crate::model::event::Event;
use crate::model::execution::Execution;
use crate::model::pane::Frame;
use crate::model::search::Hits;
use crate::model::session::Session;
use crate::model::status::Status;
use crate::model::timeline::Timeline;

pub fn table() -> Vec<Route> {
    vec![
        get::<Health, _>("/health", "Whether the server is up", async || Json(Health { ok: true }))
            .open(),
        route::<Token, _>(
            Method::POST,
            "/api/v1/pair",
            "Trade a pairing code for a token",
            guard::pair,
        )
        .open()
        .body::<Pairing>(),
        get::<String, _>(METRICS, "This machine's figures, for Prometheus", metrics::serve),
        get::<Status, _>("/api/v1/status", "The status document", queries::status),
        get::<Vec<Event>, _>("/api/v1/events", "Events, oldest first", queries::events)
            .query::<EventsQuery>(),
        get::<DatedReport, _>("/api/v1/report", "Spend in a period", queries::report)
            .query::<ReportQuery>(),
        get::<Hits, _>(
            "/api/v1/search",
            "Sessions of any age, by what was said in them",
            queries::search,
        )
        .query::<SearchQuery>(),
        get::<Session, _>("/api/v1/sessions/{id}", "One session, of any age", queries::session),
        get::<Changeset, _>(
            "/api/v1/sessions/{id}/changes",
            "What it has changed",
            queries::changes,
        )
        .query::<ChangesQuery>(),
        get::<Timeline, _>(
            "/api/v1/sessions/{id}/activity",
            "A page of the conversation",
            queries::activity,
        )
        .query::<ActivityQuery>(),
        get::<Frame, _>("/api/v1/sessions/{id}/screen", "What its pane shows", queries::screen),
        get::<HandoffText, _>("/api/v1/sessions/{id}/handoff", "Its handoff", queries::handoff),
        get::<OpenRequest, _>(
            "/api/v1/sessions/{id}/request",
            "What it waits on, whole",
            queries::request,
        ),
        get::<Execution, _>(
            "/api/v1/executions/{id}",
            "An execution with all its attempts. The status lists them",
            queries::execution,
        )
        .query::<ExecutionQuery>(),
        route::<Offer, _>(
            Method::POST,
            "/api/v1/actions",
            "Prepare an action. Nothing is done yet",
            actions::prepare,
        )
        .body::<ActionBody>(),
        route::<Done, _>(
            Method::POST,
            "/api/v1/actions/{ticket}",
            "Carry out a prepared action",
            actions::commit,
        ),
        get::<Device, _>("/api/v1/device", "The device that asks", async |visitor: Visitor| {
            Json(visitor.device)
        }),
        get::<Vec<Device>, _>("/api/v1/devices", "The paired devices", queries::devices),
        route::<Done, _>(
            Method::DELETE,
            "/api/v1/devices/{name}",
            "Revoke a device",
            actions::revoke,
        ),
        get::<Value, _>(
            "/api/v1/ws",
            "A WebSocket of ServerMessage and ClientMessage",
            socket::open,
        ),
        get::<Value, _>("/api/v1/openapi.json", "This document", async |_: Visitor| {
            Json(openapi::document(&table()))
        }),
    ]
}

pub fn router(app: &Arc<App>) -> Router {
    table()
        .into_iter()
        .fold(Router::new(), |router, route| router.route(route.path, route.handler))
        .fallback(assets::serve)
        .method_not_allowed_fallback(async || {
            let reason = "this route takes another method; see /api/v1/openapi.json";
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, reason)
        })
        .layer(middleware::from_fn_with_state(Arc::clone(app), guard::admit))
        .with_state(Arc::clone(app))
}
