//! What is known of each model, from `assets/models.json`.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::settings::Settings;
use crate::model::text::stable_hash;

/// A model's limits and prices. Prices are in dollars per million tokens.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Model {
    #[serde(skip)]
    pub id: &'static str,
    /// The context window that Claude Code uses for the model, if Claude Code knows the model.
    pub window: Option<u64>,
    /// The smaller context window to which Claude Code limits the model by default, if any.
    pub auto_compact_window: Option<u64>,
    /// The longest prompt that the provider accepts.
    pub max_input: Option<u64>,
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    /// Factors on the input price, for the five-minute and the one-hour cache.
    pub cache_write: [f64; 2],
    /// The price of one web search, in dollars.
    pub search: f64,
    /// The factor on every token's price at the fast speed. The next two are for the other speeds.
    pub fast: Option<f64>,
    pub flex: Option<f64>,
    pub ultrafast: Option<f64>,
    /// The surcharges for long prompts, ordered by rising length.
    long_prompt: Vec<Surcharge>,
}

/// Factors on the prices of a request whose prompt is longer than `above`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
pub struct Surcharge {
    above: u64,
    pub input: f64,
    pub output: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Table<'a> {
    as_of: &'a str,
    models: HashMap<&'a str, Model>,
}

struct Catalog {
    as_of: &'static str,
    by_spelling: HashMap<String, Model>,
}

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let Table { as_of, models } =
        serde_json::from_str(include_str!("../../../../assets/models.json"))
            .expect("the built-in catalog is valid");
    let by_spelling = models.into_iter().map(|(id, model)| (spelling(id), Model { id, ..model }));
    Catalog { as_of, by_spelling: by_spelling.collect() }
});

impl Model {
    pub fn surcharge(&self, prompt: u64) -> Option<Surcharge> {
        self.long_prompt.iter().rfind(|band| prompt > band.above).copied()
    }
}

/// The highest surcharge threshold that the prompt exceeds, or 0. An unknown model may later get
/// any model's prices, so every model's thresholds apply to it.
pub fn band(model: Option<&Model>, prompt: u64) -> u64 {
    static LENGTHS: LazyLock<BTreeSet<u64>> = LazyLock::new(|| {
        let surcharges = CATALOG.by_spelling.values().flat_map(|model| &model.long_prompt);
        surcharges.map(|band| band.above).collect()
    });
    let length = match model {
        Some(model) => model.surcharge(prompt).map(|band| band.above),
        None => LENGTHS.range(..prompt).next_back().copied(),
    };
    length.unwrap_or_default()
}

/// Returns a hash that changes with the price table or the user's own prices.
pub fn version(settings: &Settings) -> u32 {
    let own = settings.model_price.iter().map(ToString::to_string);
    stable_hash(own.chain([as_of().into()]).collect::<String>().as_bytes()) as u32
}

/// The date on which the built-in price table was made.
pub fn as_of() -> &'static str {
    CATALOG.as_of
}

/// Looks a model up. The whole version must match: `claude-opus-5-5` is not `claude-opus-5`.
pub fn find(id: &str) -> Option<&'static Model> {
    let name = spelling(plain_id(id));
    let without_mode =
        ["-1m", "-thinking", "-maas"].iter().find_map(|mode| name.strip_suffix(mode));
    CATALOG.by_spelling.get(&name).or_else(|| CATALOG.by_spelling.get(plain_id(without_mode?)))
}

/// The most expensive relative of a model that the table lacks. Relatives have the same words in
/// their names, like `gpt-6-luna` and `gpt-7-luna`, or else the same words before the version.
pub fn dearest_sibling(id: &str) -> Option<&'static Model> {
    let is_word = |part: &&str| !part.contains(|c: char| c.is_ascii_digit());
    let words = |name: &str| name.split('-').filter(is_word).collect::<Vec<_>>().join("-");
    let family = |name: &str| name.split(|c: char| c.is_ascii_digit()).next().map(str::to_owned);
    let name = spelling(plain_id(id));
    let dearest = |is_sibling: &dyn Fn(&str) -> bool| {
        let siblings = CATALOG.by_spelling.iter().filter(|(other, _)| is_sibling(other));
        let price = |model: &Model| (model.input + model.output, model.id);
        siblings
            .map(|(_, model)| model)
            .max_by(|a, b| price(a).partial_cmp(&price(b)).unwrap_or(std::cmp::Ordering::Equal))
    };
    let own_words = words(&name);
    dearest(&|other| !own_words.is_empty() && words(other) == own_words)
        .or_else(|| dearest(&|other| family(other) == family(&name)))
}

/// The window that the `model-window` setting gives a model, under any of the model's names.
pub fn window_override(id: &str, settings: &Settings) -> Option<u64> {
    names(id).find_map(|name| settings.window_override(name))
}

/// What a person might call a model in our settings, the most exact first.
pub fn names(id: &str) -> impl Iterator<Item = &str> {
    let listed = std::iter::once_with(|| find(id)).flatten().map(|known| known.id);
    [id, plain_id(id)].into_iter().chain(listed)
}

/// The model id without the prefixes and suffixes that clouds and gateways add, or a date.
pub fn plain_id(id: &str) -> &str {
    if id.starts_with("arn:") && id.contains("application-inference-profile") {
        return id;
    }
    let id = id.rsplit('/').next().unwrap_or(id);
    let mut id = id.find("claude-").map_or(id, |at| &id[at..]);
    // Strip prefixes such as `us.openai.`. A dot inside a model's name has a digit beside it.
    while let Some((maker, rest)) = id.split_once(['.', ':'])
        && !maker.contains(|c: char| c.is_ascii_digit())
        && rest.contains('-')
    {
        id = rest;
    }
    let id = id.split(['[', '@', ':']).next().unwrap_or(id);
    // Strip Bedrock's `-v1` only after a whole name, because `deepseek-v3` is a model.
    let id = strip_shape(id, "-v#").filter(|name| name.contains('-')).unwrap_or(id);
    ["-########", "-####-##-##", "-latest"]
        .iter()
        .find_map(|end| strip_shape(id, end))
        .unwrap_or(id)
}

/// Strips a suffix of this shape, in which `#` is any digit.
fn strip_shape<'t>(text: &'t str, shape: &str) -> Option<&'t str> {
    let (start, end) = text.split_at_checked(text.len().checked_sub(shape.len())?)?;
    let fits = |(got, wanted): (u8, u8)| got == wanted || (wanted == b'#' && got.is_ascii_digit());
    end.bytes().zip(shape.bytes()).all(fits).then_some(start)
}

/// Normalises a name, so that `Claude-Opus-4.8`, `claude-4.8-opus` and `claude-opus-4-8` are equal,
/// and so are `glm-4p6` and `glm-4.6`.
fn spelling(id: &str) -> String {
    let lower = id.to_lowercase();
    let is_digit = |at: usize| lower.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let hyphen = |(at, c): (usize, char)| match c {
        '.' | '_' | ' ' => '-',
        'p' if at > 0 && is_digit(at - 1) && is_digit(at + 1) => '-',
        c => c,
    };
    let name: String = lower.char_indices().map(hyphen).collect();
    let reordered = name.strip_prefix("claude-").and_then(|rest| {
        let (version, family) = rest.rsplit_once('-')?;
        let is_version = version.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        is_version.then(|| format!("claude-{family}-{version}"))
    });
    reordered.unwrap_or(name)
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
    fn gateways_spellings_find_their_model() {
        for (id, known) in [
            ("anthropic/claude-opus-4.8", "claude-opus-4-8"),
            ("openrouter/anthropic/claude-4.5-sonnet-20250929:nitro", "claude-sonnet-4-5"),
            ("anthropic--claude-4.5-haiku", "claude-haiku-4-5"),
            ("databricks-claude-opus-4-6", "claude-opus-4-6"),
            ("us-gov.anthropic.claude-3-7-sonnet-20250219-v1:0", "claude-3-7-sonnet"),
            ("claude-opus-4-5-20251101-thinking", "claude-opus-4-5"),
            ("us.openai.gpt-5.5", "gpt-5.5"),
            ("openai:gpt-5.5", "gpt-5.5"),
            ("azure/GPT-5.5-2026-04-23", "gpt-5.5"),
            ("codex-mini-latest", "codex-mini"),
            ("accounts/fireworks/models/glm-4p6", "glm-4.6"),
            ("zai.glm-4.7", "glm-4.7"),
            ("MiniMax-M2.5", "minimax-m2.5"),
            ("moonshotai/Kimi-K2.5", "kimi-k2.5"),
            ("deepseek-ai/DeepSeek-V3", "deepseek-v3"),
            ("qwen.qwen3-coder-next", "qwen3-coder-next"),
            ("models/gemini-2.5-pro", "gemini-2.5-pro"),
        ] {
            assert_eq!(find(id).map(|model| model.id), Some(known), "{id}");
        }
    }

    #[test]
    fn every_model_is_found_by_its_own_name_and_has_prices() {
        for model in CATALOG.by_spelling.values() {
            assert_eq!(find(model.id).map(|found| found.id), Some(model.id));
            assert!(
                model.input > 0.0 && model.output > 0.0 && model.cache_write[0] > 0.0,
                "{model:?}"
            );
        }
    }

    #[test]
    fn an_unknown_release_is_as_dear_as_any_of_its_family() {
        for (id, known) in [
            ("claude-opus-5-9", "claude-opus-4-1"),
            ("us.anthropic.claude-haiku-9-v1:0", "claude-haiku-4-5"),
            ("gpt-9-luna", "gpt-6-luna"),
            ("gpt-9-nova", "gpt-5.5"),
        ] {
            let (guess, known) = (dearest_sibling(id).unwrap(), find(known).unwrap());
            assert!(guess.output >= known.output, "{id}");
            assert_eq!(guess.id[..4], known.id[..4]);
        }
        for stranger in
            ["mystery-1", "arn:aws:bedrock:us-east-1:1:application-inference-profile/x", ""]
        {
            assert!(dearest_sibling(stranger).is_none(), "{stranger}");
        }
    }

    #[test]
    fn an_application_profile_and_a_newer_version_are_unknown() {
        let profile = "arn:aws:bedrock:us-east-1:1:application-inference-profile/claude-opus-5";
        assert!(find(profile).is_none());
        assert!(find("claude-opus-5-9").is_none());
    }
}
