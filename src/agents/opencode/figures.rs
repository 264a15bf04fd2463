//! The context, window and cache figures, as OpenCode itself works them out.

use std::time::Duration;

use super::message::ModelName;
use super::preferences::{Compaction, Limits, Preferences};
use super::summary::Summary;
use crate::agents::Window;
use crate::agents::shared::pricing::{catalog, price};
use crate::agents::shared::window;
use crate::model::session::{Session, WindowSource};
use crate::model::settings::Settings;

/// The most tokens that OpenCode lets a reply have.
const MAX_OUTPUT: u32 = 32_000;
/// The most that it keeps free by default, for a model whose input has a limit of its own.
const MAX_RESERVED: u32 = 20_000;
/// OpenCode asks Anthropic's models for the default cache. Other models give no lifetime.
const CACHE_LIFETIME: Duration = Duration::from_mins(5);

pub fn measure(
    session: &mut Session,
    summary: &Summary,
    model: &ModelName,
    Preferences { limits, compaction }: Preferences,
    settings: &Settings,
) {
    session.context_tokens = summary.context.as_ref().map(|(tokens, _)| *tokens);
    let tokens = session.context_tokens.unwrap_or_default();
    let limits = limits.filter(|(limits, _)| limits.context > 0);
    let (own, source) = match limits {
        Some((limits, source)) => (limits.context.into(), source),
        None => window::guess(&model.id, tokens, settings),
    };
    let chosen = settings
        .window_override(&model.full())
        .or_else(|| catalog::window_override(&model.id, settings));
    let guessed =
        Limits { context: u32::try_from(own).unwrap_or(u32::MAX), input: None, output: 0 };
    let window = Window {
        size: chosen.unwrap_or(own),
        source: chosen.map_or(source, |_| WindowSource::Override),
        model: Some(own),
        compacts_at: compaction_point(limits.map_or(guessed, |(limits, _)| limits), compaction),
    };
    window.apply(session);

    if let Some(asked_at) = summary.asked_at
        && summary.uses_cache
        && model.id.contains("claude")
    {
        session.cache_ttl_ms = Some(CACHE_LIFETIME.as_millis() as u64);
        session.cache_expires_at = Some(asked_at + CACHE_LIFETIME);
        session.cold_cache_cost_usd = price::cold_cache_cost(&model.id, tokens, false, settings);
    }
}

fn compaction_point(limits: Limits, compaction: Compaction) -> Option<u64> {
    if compaction.auto == Some(false) {
        return None;
    }
    let output = if limits.output == 0 { MAX_OUTPUT } else { limits.output.min(MAX_OUTPUT) };
    let point = match limits.input.filter(|input| *input > 0) {
        Some(input) => input.checked_sub(compaction.reserved.unwrap_or(output.min(MAX_RESERVED))),
        None => limits.context.checked_sub(output),
    };
    point.map(u64::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_compacts_where_a_reply_would_no_longer_fit() {
        let point = |input, output, auto, reserved| {
            compaction_point(
                Limits { context: 400_000, input, output },
                Compaction { auto, reserved },
            )
        };
        assert_eq!(point(None, 128_000, None, None), Some(368_000));
        assert_eq!(point(None, 8_000, None, Some(1)), Some(392_000));
        assert_eq!(point(Some(272_000), 128_000, None, None), Some(252_000));
        assert_eq!(point(Some(272_000), 128_000, None, Some(50_000)), Some(222_000));
        assert_eq!(point(None, 128_000, Some(false), None), None);
    }
}
