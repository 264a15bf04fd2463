//! Pushing an event to ntfy, Slack or a webhook.

use std::time::Duration;

use serde_json::json;

use super::EventReport;
use crate::model::settings::{Push, PushFormat};
use crate::model::text;
use crate::system::curl::{Curl, Response};
use crate::system::host::LocalHost;
use crate::system::{files, local_network};

/// The pause before each attempt.
pub const PAUSES: [Duration; 4] =
    [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(3), Duration::from_secs(9)];
/// The longest pause that a server may ask for. An alert that came later would be stale.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
const LONGEST_TOKEN: u64 = 16 * 1024;

/// Sends a push, with retries. An error names only the host, because the URL may hold a secret.
pub fn send(
    push: &Push,
    report: &EventReport,
    pauses: &[Duration],
    host: &LocalHost,
) -> Result<(), String> {
    let failed = |why: &str| {
        format!("a push to {} failed: {}", push.origin(), why.replace(push.to.trim(), "its URL"))
    };
    let curl = Curl::find(host).ok_or_else(|| failed("curl is not installed"))?;
    let (headers, body) = request(push, report).map_err(|why| failed(&why))?;
    let (mut why, mut asked_pause) = (String::new(), Duration::ZERO);
    for pause in pauses {
        std::thread::sleep(std::mem::take(&mut asked_pause).max(*pause));
        why = match curl.post(push.to.trim(), &headers, &body) {
            Ok(Response { code: 200..300, .. }) => return Ok(()),
            Ok(Response { code: code @ (429 | 500..), retry_after }) => {
                asked_pause = retry_after.unwrap_or_default();
                if asked_pause > LONGEST_PAUSE {
                    return Err(failed(&format!(
                        "it answered {code}, and asks for a pause of over five minutes"
                    )));
                }
                format!("it answered {code}")
            }
            Ok(Response { code, .. }) => {
                return Err(failed(&format!("it answered {code}; check its URL and token")));
            }
            Err(failure) => failure.to_string(),
        };
    }
    Err(failed(&with_advice(why, local_network::IS_NEEDED)))
}

fn with_advice(why: String, needs_permission: bool) -> String {
    if local_network::may_explain(&why, needs_permission) {
        format!("{why}; {}", local_network::FIX)
    } else {
        why
    }
}

/// Returns the request's headers and body.
fn request(push: &Push, report: &EventReport) -> Result<(Vec<String>, String), String> {
    let EventReport { title, event, url, .. } = report;
    let json = || vec!["Content-Type: application/json".to_owned()];
    let (mut headers, body) = match push.format() {
        PushFormat::Ntfy => {
            let priority = event.kind.spec().priority;
            let mut headers =
                vec![format!("Title: {}", header_text(title)), format!("Priority: {priority}")];
            headers.extend(url.as_ref().map(|url| format!("Click: {url}")));
            (headers, text::excerpt(&event.message(), 900))
        }
        PushFormat::Slack => {
            // Escaping makes `<!channel>` plain text, and `parse: none` does the same for `@here`.
            let words = format!("{title}\n{}", event.message())
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
                + &url.as_ref().map(|url| format!("\n<{url}>")).unwrap_or_default();
            let body =
                json!({"text": words, "mrkdwn": false, "parse": "none", "unfurl_links": false});
            (json(), body.to_string())
        }
        PushFormat::Json => (json(), json!(report).to_string()),
    };
    if let Some(path) = &push.token_file {
        let unusable = |why: &str| format!("its token-file {} {why}", path.display());
        let token = files::read_text(path, LONGEST_TOKEN)
            .map_err(|error| unusable(&format!("cannot be read: {error}")))?;
        let [token] = token.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(unusable("must hold the token and nothing else"));
        };
        headers.push(format!("Authorization: Bearer {token}"));
    }
    Ok((headers, body))
}

/// Encodes a title by RFC 2047 if it is not plain ASCII, or if it looks encoded already.
fn header_text(title: &str) -> String {
    if title.bytes().all(|byte| matches!(byte, b' '..=b'~')) && !title.contains("=?") {
        return title.to_owned();
    }
    let encoded = title.bytes().map(|byte| {
        if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("={byte:02X}") }
    });
    format!("=?UTF-8?Q?{}?=", encoded.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_macos_a_failed_connection_names_the_permission() {
        let advises =
            |why: &str, on_macos| with_advice(why.into(), on_macos).contains("Local Network");
        let unreachable = "curl failed: curl: (7) Failed to connect to nas port 80 after 2 ms";
        assert!(advises(unreachable, true));
        assert!(!advises(unreachable, false));
        assert!(!advises("it answered 503", true));
    }
}
