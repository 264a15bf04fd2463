//! A place that alerts are pushed to.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::HookTrigger;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Push {
    /// The URL of an ntfy topic or a webhook.
    pub to: String,
    /// The format of the push. Unset means `slack` or `ntfy` if the URL's host has that name, and
    /// otherwise `json`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<PushFormat>,
    /// What is pushed: kinds of event, and states that a session enters. Unset means every alert.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on: Option<Vec<HookTrigger>>,
    /// Include what the agent said or wants to run.
    #[serde(default)]
    pub details: bool,
    /// A file that holds a bearer token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PushFormat {
    Ntfy,
    Slack,
    Json,
}

impl Push {
    /// A push of every alert to this URL, without details.
    pub fn to(url: &str) -> Self {
        Self { to: url.trim().to_owned(), format: None, on: None, details: false, token_file: None }
    }

    /// Returns the scheme and host, such as `https://ntfy.sh`. The rest of the URL is a secret.
    pub fn origin(&self) -> String {
        let (scheme, rest) = self.to.trim().split_once("://").unwrap_or_default();
        let host =
            rest.split(['/', '?', '#']).next().and_then(|authority| authority.rsplit('@').next());
        format!("{scheme}://{}", host.unwrap_or_default()).to_lowercase()
    }

    pub fn format(&self) -> PushFormat {
        self.format.unwrap_or_else(|| match self.origin() {
            origin if origin.ends_with(".slack.com") => PushFormat::Slack,
            origin if origin.contains("ntfy") => PushFormat::Ntfy,
            _ => PushFormat::Json,
        })
    }

    pub fn listens(&self, trigger: HookTrigger) -> bool {
        self.on.as_ref().is_some_and(|on| on.contains(&trigger))
    }

    pub fn fault(&self) -> Option<&'static str> {
        let origin = self.origin();
        let has_host = ["http://", "https://"]
            .iter()
            .any(|scheme| origin.strip_prefix(scheme).is_some_and(|host| !host.is_empty()));
        match () {
            () if !has_host
                || self.to.trim().contains(|c: char| c.is_whitespace() || c.is_control()) =>
            {
                Some("to: give a whole URL, such as https://ntfy.sh/YOUR-TOPIC")
            }
            () if self.on.as_ref().is_some_and(Vec::is_empty) => Some(
                "on: name at least one kind of event or state, or leave it out for every alert",
            ),
            () => None,
        }
    }
}
