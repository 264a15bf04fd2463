//! A route with its description, and the `OpenAPI` document that is made from those descriptions.

use std::sync::Arc;

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, MethodRouter, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::App;
use super::wire::{ClientMessage, Refusal, ServerMessage};
use crate::model::session::Provider;

/// The one route that answers in plain text.
pub const METRICS: &str = "/metrics";

type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    method: Method,
    pub path: &'static str,
    summary: &'static str,
    /// Whether the `OpenAPI` document says that the route needs no token. This enforces nothing:
    /// the token is checked by the handler's `Visitor` or `Writer` extractor.
    is_open: bool,
    query: Option<Describe>,
    body: Option<Describe>,
    reply: Describe,
    pub handler: MethodRouter<Arc<App>>,
}

pub fn route<Reply: JsonSchema, T: 'static>(
    method: Method,
    path: &'static str,
    summary: &'static str,
    handler: impl Handler<T, Arc<App>>,
) -> Route {
    let filter = MethodFilter::try_from(method.clone()).expect("the table has only usual methods");
    let (handler, reply) = (on(filter, handler), SchemaGenerator::subschema_for::<Reply>);
    Route { method, path, summary, is_open: false, query: None, body: None, reply, handler }
}

pub fn get<Reply: JsonSchema, T: 'static>(
    path: &'static str,
    summary: &'static str,
    handler: impl Handler<T, Arc<App>>,
) -> Route {
    route::<Reply, T>(Method::GET, path, summary, handler)
}

impl Route {
    pub fn open(self) -> Self {
        Self { is_open: true, ..self }
    }

    pub fn query<T: JsonSchema>(self) -> Self {
        Self { query: Some(T::json_schema), ..self }
    }

    pub fn body<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }
}

pub fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut inputs, mut outputs) =
        (settings.clone().into_generator(), settings.for_serialize().into_generator());
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] =
            operation(route, &mut inputs, &mut outputs);
    }
    inputs.subschema_for::<ClientMessage>();
    outputs.subschema_for::<ServerMessage>();
    // A type used in both directions is described by its request schema, which is the wider one.
    let mut schemas = outputs.take_definitions(true);
    schemas.extend(inputs.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": {"title": "agent-watchdog", "version": "1", "description": "Later releases may add routes, fields and names."},
        "x-agents": Provider::AGENTS.iter().map(|agent| json!({"name": agent, "title": agent.title()})).collect::<Value>(),
        "security": [{"token": []}],
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": schemas},
    })
}

fn operation(route: &Route, inputs: &mut SchemaGenerator, outputs: &mut SchemaGenerator) -> Value {
    let content = |schema| json!({"application/json": {"schema": schema}});
    let in_path =
        route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<Value> = in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}})).collect();
    let query = route.query.map(|describe| describe(inputs).to_value()).unwrap_or_default();
    for (name, schema) in query["properties"].as_object().into_iter().flatten() {
        parameters.push(json!({"name": name, "in": "query", "schema": schema}));
    }
    let mut operation = json!({
        "summary": route.summary,
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done", "content": content((route.reply)(outputs))},
            "default": {"description": "Refused or failed", "content": content(outputs.subschema_for::<Refusal>())},
        },
    });
    if let Some(describe) = route.body {
        operation["requestBody"] = json!({"required": true, "content": content(describe(inputs))});
    }
    if route.path == METRICS {
        operation["responses"]["200"]["content"] =
            json!({"text/plain": {"schema": {"type": "string"}}});
    }
    if route.is_open {
        operation["security"] = json!([]);
    }
    operation
}
