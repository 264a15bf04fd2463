//! HTTP requests through curl. It reads each request from its input, so that no URL or token is on
//! a command line.

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use super::command::{Command, Failure};
use super::host::LocalHost;
use crate::model::time::Timestamp;

pub struct Curl(PathBuf);

pub struct Response {
    pub code: u16,
    /// How long the server has asked us to wait before another request.
    pub retry_after: Option<Duration>,
}

impl Curl {
    pub fn find(host: &LocalHost) -> Option<Self> {
        host.find_program("curl").map(Self)
    }

    pub fn post(&self, url: &str, headers: &[String], body: &str) -> Result<Response, Failure> {
        let mut options = vec![
            ("url", url),
            ("data-raw", body),
            ("output", "/dev/null"),
            ("dump-header", "-"),
            ("write-out", "%{http_code}"),
        ];
        options.extend(headers.iter().map(|header| ("header", header.as_str())));
        let printed = self.run(&options)?;
        let code = printed.lines().last().and_then(|code| code.trim().parse().ok());
        let mut headers = printed.lines().filter_map(|line| line.split_once(':'));
        let retry_after = headers.find(|(name, _)| name.eq_ignore_ascii_case("retry-after"));
        Ok(Response {
            code: code.unwrap_or_default(),
            retry_after: retry_after.and_then(|(_, value)| pause(value.trim())),
        })
    }

    /// Whether `url` answers with a JSON object in which `field` is true.
    pub fn affirms(&self, url: &str, field: &str) -> bool {
        let body = self.run(&[("url", url), ("max-filesize", "65536")]).unwrap_or_default();
        serde_json::from_str::<serde_json::Value>(&body).is_ok_and(|json| json[field] == true)
    }

    fn run(&self, options: &[(&str, &str)]) -> Result<String, Failure> {
        let mut config = "silent\nshow-error\ngloboff\nmax-time = 10\n".to_owned();
        for (name, value) in options {
            let _ = writeln!(
                config,
                "{name} = \"{}\"",
                value.replace('\\', "\\\\").replace('"', "\\\"")
            );
        }
        // `-q` leaves the user's own `.curlrc` unread.
        let command = Command::new(&self.0).args(["-q", "--config", "-"]).input(config);
        command.timeout(Duration::from_secs(15)).run()
    }
}

/// Parses a `Retry-After` header, which is a number of seconds or a date.
fn pause(value: &str) -> Option<Duration> {
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = chrono::DateTime::parse_from_rfc2822(value).ok()?;
    Some(Timestamp::from_millis(date.timestamp_millis()).since(Timestamp::now()))
}
