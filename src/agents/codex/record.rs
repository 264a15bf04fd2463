//! The parts of a rollout line that we read. Any of them may be missing or of another shape.

use serde::Deserialize;

use crate::system::json::Lazy;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a, P: Deserialize<'de> + Default"))]
pub struct Record<'a, P = Payload<'a>> {
    pub timestamp: Lazy<'a>,
    pub ordinal: Lazy<'a>,
    #[serde(rename = "type")]
    pub kind: Lazy<'a>,
    pub payload: P,
}

impl<'a> Record<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let line = str::from_utf8(line).ok()?;
        serde_json::from_str(line).ok().or_else(|| {
            let odd: Record<'_, Lazy<'_>> = serde_json::from_str(line).ok()?;
            Some(Self { timestamp: odd.timestamp, ordinal: odd.ordinal, ..Self::default() })
        })
    }
}

/// The fields of every kind of payload, so that a line is scanned once.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Payload<'a> {
    #[serde(rename = "type")]
    pub kind: Lazy<'a>,
    pub id: Lazy<'a>,
    pub turn_id: Lazy<'a>,
    pub turn_attribution: Lazy<'a>,
    pub model: Lazy<'a>,
    pub effort: Lazy<'a>,
    pub service_tier: Lazy<'a>,
    pub action: Lazy<'a>,
    pub approval_policy: Lazy<'a>,
    pub approvals_reviewer: Lazy<'a>,
    pub active_permission_profile: Lazy<'a>,
    pub sandbox_policy: Lazy<'a>,
    pub collaboration_mode: Lazy<'a>,
    pub thread_settings: Lazy<'a>,
    pub model_context_window: Lazy<'a>,
    pub info: Lazy<'a>,
    pub rate_limits: Lazy<'a>,
    pub response_id: Lazy<'a>,
    pub usage: Lazy<'a>,
    pub error: Lazy<'a>,
    pub message: Lazy<'a>,
    pub item: Lazy<'a>,
    pub name: Lazy<'a>,
    pub call_id: Lazy<'a>,
    pub arguments: Lazy<'a>,
    pub input: Lazy<'a>,
    pub output: Lazy<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Item<'a> {
    #[serde(rename = "type")]
    pub kind: Lazy<'a>,
    pub id: Lazy<'a>,
    pub content: Lazy<'a>,
    pub text: Lazy<'a>,
    pub status: Lazy<'a>,
    pub source: Lazy<'a>,
    pub command: Lazy<'a>,
    pub aggregated_output: Lazy<'a>,
    pub changes: Lazy<'a>,
    pub tool: Lazy<'a>,
    pub arguments: Lazy<'a>,
    pub result: Lazy<'a>,
    #[serde(rename = "kind")]
    pub stage: Lazy<'a>,
    pub agent_thread_id: Lazy<'a>,
    pub agent_path: Lazy<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Attribution<'a> {
    pub turn_trigger: Lazy<'a>,
}

/// Either a thread's settings or the arguments of `spawn_agent`. Both use the same field names.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Choices<'a> {
    pub model: Lazy<'a>,
    pub reasoning_effort: Lazy<'a>,
    pub service_tier: Lazy<'a>,
    pub approval_policy: Lazy<'a>,
    pub approvals_reviewer: Lazy<'a>,
    pub active_permission_profile: Lazy<'a>,
    pub collaboration_mode: Lazy<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Info<'a> {
    pub total_token_usage: Lazy<'a>,
    pub last_token_usage: Lazy<'a>,
    pub model_context_window: Lazy<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Limits<'a> {
    pub limit_id: Lazy<'a>,
    pub primary: Lazy<'a>,
    pub secondary: Lazy<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Limit<'a> {
    pub used_percent: Lazy<'a>,
    pub window_minutes: Lazy<'a>,
    pub resets_at: Lazy<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ErrorBody<'a> {
    message: Lazy<'a>,
    error: Lazy<'a>,
}

/// The message of a failed turn. For some providers, it is nested in a quoted JSON body.
pub fn error_message(error: Lazy<'_>) -> String {
    let message = |error: Lazy<'_>| error.get::<ErrorBody<'_>>()?.message.string();
    let outer = message(error).or_else(|| error.string()).unwrap_or("the turn failed".into());
    let inner =
        serde_json::from_str::<ErrorBody<'_>>(&outer).ok().and_then(|body| message(body.error));
    inner.unwrap_or(outer)
}
