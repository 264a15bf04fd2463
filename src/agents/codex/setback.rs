//! Tells from a failed turn's record whether a later request may succeed.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::model::quota::RateLimit;
use crate::model::setback::{OwnWait, Setback};
use crate::model::time::Timestamp;
use crate::system::json::Lazy;

/// How far the provider's clock may be behind ours, so that it still refuses after the reset.
const CLOCK_SLACK: Duration = Duration::from_mins(30);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Failure {
    message: String,
    /// The kind of failure: a name, or an object with that name as its only key.
    codex_error_info: Value,
}

/// Classifies the `error` of a `task_complete`. `full` is the window that was last seen used up.
pub fn of(error: Lazy<'_>, full: Option<&RateLimit>, at: Option<Timestamp>) -> Option<Setback> {
    let Failure { message, codex_error_info: info } = error.get()?;
    let (kind, status) = match &info {
        Value::Object(fields) => {
            let (kind, details) = fields.iter().next()?;
            (kind.as_str(), details["http_status_code"].as_u64())
        }
        name => (name.as_str()?, None),
    };
    let is_outage = match kind {
        // Running out of credit has the same code, but no window that will reset.
        "usage_limit_exceeded" => {
            let window = full.filter(|window| window.resets_at > at.map(|at| at - CLOCK_SLACK))?;
            return Some(Setback::Limit(window.clone(), OwnWait::None));
        }
        "internal_server_error" | "server_overloaded" => true,
        "http_connection_failed" | "response_too_many_failed_attempts" => {
            status.is_none_or(Setback::is_transient)
        }
        _ => message.starts_with("stream disconnected"),
    };
    is_outage.then_some(Setback::Outage)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_failure_that_time_cures_is_a_setback() {
        let now = Timestamp::now();
        let full = RateLimit { window_minutes: Some(300), used_pct: 100.0, resets_at: Some(now) };
        let classify = |info: Value, message: &str, full| {
            let error = json!({"message": message, "codex_error_info": info}).to_string();
            of(serde_json::from_str(&error).unwrap(), full, Some(now))
        };
        let http = |status: u16| json!({"http_connection_failed": {"http_status_code": status}});
        let outage = Some(Setback::Outage);
        assert_eq!(classify(http(529), "", None), outage);
        assert_eq!(classify(json!("internal_server_error"), "", None), outage);
        assert_eq!(classify(json!("other"), "stream disconnected before completion", None), outage);
        assert_eq!(classify(http(401), "", None), None);
        assert_eq!(classify(json!("other"), "bad request", None), None);
        assert_eq!(classify(json!("usage_limit_exceeded"), "", None), None);
        assert_eq!(
            classify(json!("usage_limit_exceeded"), "", Some(&full)),
            Some(Setback::Limit(full.clone(), OwnWait::None))
        );
    }
}
