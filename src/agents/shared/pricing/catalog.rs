//! What is known of each model, from `assets/models.json`.

use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    id: String,
    pub window: Option<u64>,
    /// The smaller window that Claude Code holds it to by default.
    pub auto_compact_window: Option<u64>,
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    /// The factor on every price in fast mode.
    pub fast: Option<f64>,
    pub long_prompt: Option<Surcharge>,
}

/// Factors on the prices of a request whose prompt is longer than `above`.
#[derive(Debug, Deserialize)]
pub struct Surcharge {
    pub above: u64,
    pub input: f64,
    pub output: f64,
}

#[derive(Deserialize)]
struct Catalog {
    models: Vec<Model>,
}

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../../assets/models.json"))
        .expect("the built-in catalog is valid")
});

/// Whole versions only: `claude-opus-5-5` is not a kind of `claude-opus-5`.
pub fn find(id: &str) -> Option<&'static Model> {
    let id = plain_id(id);
    CATALOG.models.iter().find(|model| model.id == id)
}

/// The id without what clouds, gateways and dates add to it.
pub fn plain_id(id: &str) -> &str {
    if id.starts_with("arn:") && id.contains("application-inference-profile") {
        return id;
    }
    let id = id.rsplit('/').next().unwrap_or(id);
    let id = id.rsplit("anthropic.").next().unwrap_or(id);
    let id = id.split(['[', '@', ':']).next().unwrap_or(id);
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let id =
        id.rsplit_once("-v").filter(|(_, version)| digits(version)).map_or(id, |(name, _)| name);
    id.rsplit_once('-')
        .filter(|(_, date)| date.len() == 8 && digits(date))
        .map_or(id, |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cloud_ids_find_their_model() {
        for id in [
            "us.anthropic.claude-opus-4-6-v1:0",
            "global.anthropic.claude-opus-4-6-20260101-v1:0[1m]",
            "eu.anthropic.claude-opus-4-6-v1",
            "anthropic/claude-opus-4-6",
            "claude-opus-4-6@20260101",
            "claude-opus-4-6-20260101",
        ] {
            assert_eq!(find(id).unwrap().id, "claude-opus-4-6", "{id}");
        }
    }

    #[test]
    fn an_application_profile_and_a_newer_version_are_unknown() {
        assert!(
            find("arn:aws:bedrock:us-east-1:1:application-inference-profile/claude-opus-5")
                .is_none()
        );
        assert!(find("claude-opus-5-9").is_none());
    }
}
