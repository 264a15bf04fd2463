//! Message texts with `{placeholders}`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantNames;

pub const MAX_MESSAGE: usize = 4_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "camelCase")]
pub enum Placeholder {
    Pct,
    Minutes,
    HandoffFile,
    Now,
    SessionId,
    Cwd,
}

macro_rules! handoff_structure {
    () => {
        "Open it with the time {now}, session {sessionId} and repo {cwd} with its branch and commit. Then give these \
         sections: Milestone; Plans and references (with links); State; Decisions; Open questions; Next steps (most \
         important first)."
    };
}

pub const STOP: &str = "[agent-watchdog] This context is {pct}% full. Begin nothing new: bring the present step to a safe end, then stop until the user speaks.";

pub const AT_LIMIT: &str = "[agent-watchdog] This work has reached its budget. Begin nothing new: bring the present step to a safe end, stop any subagents, say where the work stands, and stop.";

pub const RETRY: &str =
    "[agent-watchdog] Your last turn did not get to its end. Try it again, from where it stopped.";

pub const HANDOFF: &str = concat!(
    "[agent-watchdog] This context is {pct}% full. Save a handoff as {handoffFile} in the repo root (or in your ",
    "scratchpad, if the repo has to stay clean), then stop until the user speaks. ",
    handoff_structure!()
);

pub const CACHE_HANDOFF: &str = concat!(
    "[agent-watchdog] The prompt cache for this context ({pct}% full) lapses in about {minutes} min. While it is warm, ",
    "save a handoff as {handoffFile} in the repo root (or in your scratchpad, if the repo has to stay clean), then ",
    "stop until the user speaks. ",
    handoff_structure!()
);

pub const REMINDER: &str = "[agent-watchdog] The handoff that was asked for has not appeared. Save it as {handoffFile} in the repo root now, then stop until the user speaks.";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, extend("maxLength" = MAX_MESSAGE))]
pub struct Template(pub String);

impl Template {
    /// Fills the template in one pass, so that a value which looks like a placeholder is kept.
    pub fn fill(&self, value: impl Fn(Placeholder) -> String) -> String {
        let mut filled = String::new();
        for (text, name) in pieces(&self.0) {
            filled.push_str(text);
            filled.extend(name.and_then(|name| name.parse().ok()).map(&value));
        }
        filled
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if let Some(unknown) = pieces(&text)
            .filter_map(|(_, name)| name)
            .find(|name| name.parse::<Placeholder>().is_err())
        {
            return Err(format!(
                "unknown placeholder `{{{unknown}}}`, expected one of `{{{}}}`",
                Placeholder::VARIANTS.join("}`, `{")
            ));
        }
        if text.chars().count() > MAX_MESSAGE {
            return Err(format!(
                "is longer than the limit of {MAX_MESSAGE} characters; shorten it"
            ));
        }
        Ok(Self(text))
    }
}

/// Splits a template into texts, each with the `{name}` after it. Other braces are plain text.
fn pieces(mut rest: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    std::iter::from_fn(move || {
        let is_word = |name: &&str| {
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'))
        };
        let next = rest.match_indices('{').find_map(|(open, _)| {
            Some((open, rest[open + 1..].split_once('}').filter(|(name, _)| is_word(name))?))
        });
        match next {
            Some((open, (name, after))) => {
                Some((&std::mem::replace(&mut rest, after)[..open], Some(name)))
            }
            None => Some((std::mem::take(&mut rest), None)).filter(|(text, _)| !text.is_empty()),
        }
    })
}
