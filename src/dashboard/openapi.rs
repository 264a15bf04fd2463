//! The description of the HTTP API, from the table of routes and the types that they use.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::routes::{self, Route};
use super::wire::{ClientMessage, Refusal, ServerMessage};

pub fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut taken, mut given) =
        (settings.clone().into_generator(), settings.for_serialize().into_generator());
    let mut paths = json!({});
    for route in routes::table() {
        paths[route.path][route.method.as_str().to_lowercase()] =
            operation(&route, &mut taken, &mut given);
    }
    taken.subschema_for::<ClientMessage>();
    given.subschema_for::<ServerMessage>();
    // Of a type that goes both ways, what is taken is the wider.
    let mut schemas = given.take_definitions(true);
    schemas.extend(taken.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": {"title": "agent-watchdog", "version": "1", "description": "Later releases may add routes, fields and names."},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": schemas},
    })
}

fn operation(route: &Route, taken: &mut SchemaGenerator, given: &mut SchemaGenerator) -> Value {
    let content = |schema| json!({"application/json": {"schema": schema}});
    let in_path =
        route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<Value> = in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}})).collect();
    let query = route.query.map(|describe| describe(taken).to_value()).unwrap_or_default();
    for (name, schema) in query["properties"].as_object().into_iter().flatten() {
        parameters.push(json!({"name": name, "in": "query", "schema": schema}));
    }
    let mut operation = json!({
        "summary": route.summary,
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done", "content": content((route.answer)(given))},
            "default": {"description": "Refused or failed", "content": content(given.subschema_for::<Refusal>())},
        },
    });
    if let Some(describe) = route.body {
        operation["requestBody"] = json!({"required": true, "content": content(describe(taken))});
    }
    if route.path == routes::METRICS {
        operation["responses"]["200"]["content"] =
            json!({"text/plain": {"schema": {"type": "string"}}});
    }
    if route.is_open {
        operation["security"] = json!([]);
    }
    operation
}
