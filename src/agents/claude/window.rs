//! The window that Claude Code measures a context against, which is often not the model's.

use super::preferences::{Compaction, Preferences};
use super::summary::Reply;
use crate::agents::Window;
use crate::agents::shared::pricing::catalog::{self, Model};
use crate::model::session::WindowSource;
use crate::model::settings::Settings;

const STANDARD: u64 = 200_000;
const EXTENDED: u64 = 1_000_000;
/// How far short of the window Claude Code compacts by default.
const BUFFER: u64 = 33_000;
/// From this version on, a model with a native 1M window is held to a smaller one.
const SMALLER_SINCE: [u32; 3] = [2, 1, 334];
/// What Claude Code counts as conversation in a first request, besides the prompt itself.
const FRAMING: u64 = 545;
/// No smaller overhead raises the default window.
pub const RAISING_OVERHEAD: u64 = 180_000;

pub struct Evidence<'a> {
    pub reply: &'a Reply,
    pub version: Option<&'a str>,
    pub preferences: &'a Preferences,
    /// The largest context seen under this model.
    pub peak: u64,
    /// The largest that it has gone on from without compacting.
    pub sustained: u64,
    /// What loads with every request.
    pub overhead: u64,
}

/// With how it compacts, if it does so by itself.
pub fn resolve(evidence: &Evidence<'_>, settings: &Settings) -> (Window, Option<Compaction>) {
    let Evidence { reply, preferences, peak, sustained, .. } = *evidence;
    let listed = catalog::find(&reply.model);
    let known = listed.filter(|model| model.window.is_some());
    let (mut model, mut source) = of_model(evidence, listed, settings);
    let held_to = known.and_then(|model| model.auto_compact_window);
    let unenforced = if reply.extended {
        held_to.is_none() && model > STANDARD
    } else {
        known.is_none() && preferences.unknown_unenforced
    };
    let compaction =
        preferences.compaction.filter(|_| !unenforced || preferences.auto_compact_window.is_some());
    let with_suffix = format!("{}[1m]", reply.model);
    if let Some(size) =
        catalog::window_override(if reply.extended { &with_suffix } else { &reply.model }, settings)
    {
        return (sized(size, WindowSource::Override, model.max(size), compaction), compaction);
    }
    let held_to =
        held_to.filter(|held_to| *held_to < model && !predates(evidence.version, SMALLER_SINCE));
    let mut size = match (preferences.auto_compact_window, held_to) {
        (Some(chosen), _) if chosen <= model => {
            source = WindowSource::AgentSettings;
            chosen
        }
        // Any choice of the user's about compaction lifts the default.
        (None, Some(_)) if compaction.is_none_or(|own| own.percent.is_some()) => {
            source = WindowSource::AgentSettings;
            model
        }
        (None, Some(held_to)) => {
            // It makes room for twice what loads with every request.
            let raised = (2 * evidence.overhead.saturating_sub(FRAMING) + BUFFER).min(model);
            source = if raised > held_to { WindowSource::Usage } else { source };
            raised.max(held_to)
        }
        _ => model,
    };
    let went_on = compaction.and_then(|own| own.point(size)).is_some_and(|point| sustained > point);
    let largest = known.and_then(|model| model.max_input).unwrap_or(model);
    if peak > size {
        model = if peak > model { EXTENDED.max(peak) } else { model };
        (size, source) = (model, WindowSource::Usage);
    } else if went_on && source == WindowSource::Table && largest > size {
        // Or compaction is off in a way that we cannot see, so this proves nothing.
        (size, model, source) = (largest, largest, WindowSource::Guess);
    }
    let mut window = sized(size, source, model, compaction);
    if known.is_none() && listed.is_some() && source == WindowSource::Guess {
        // Claude Code takes it for a 1M model, and would compact only after its maker had refused.
        window.compacts_at =
            compaction.and_then(|own| own.point(EXTENDED)).filter(|point| *point < size);
    }
    (window, compaction)
}

/// The model's own window.
fn of_model(
    evidence: &Evidence<'_>,
    listed: Option<&Model>,
    settings: &Settings,
) -> (u64, WindowSource) {
    let Evidence { reply, preferences, .. } = *evidence;
    let known = listed.and_then(|model| model.window);
    let told = preferences
        .max_context
        .filter(|_| preferences.cannot_compact || (known.is_none() && !reply.extended));
    match (told, known, listed.and_then(|model| model.max_input)) {
        (Some(size), ..) => (size, WindowSource::AgentSettings),
        _ if preferences.extended_context_disabled => (STANDARD, WindowSource::AgentSettings),
        _ if reply.extended => (EXTENDED, WindowSource::Agent),
        (_, Some(size), _) => (size, WindowSource::Table),
        (.., Some(size)) => (size.min(EXTENDED), WindowSource::Guess),
        _ if generation(&reply.model) >= Some(5) => (EXTENDED, WindowSource::Guess),
        _ => (settings.context_window.0.into(), WindowSource::Default),
    }
}

pub fn sized(
    size: u64,
    source: WindowSource,
    model: u64,
    compaction: Option<Compaction>,
) -> Window {
    Window {
        size,
        source,
        model: Some(model),
        compacts_at: compaction.and_then(|own| own.point(size)),
    }
}

/// The 5 of `claude-opus-5-9`.
fn generation(model: &str) -> Option<u32> {
    catalog::plain_id(model)
        .strip_prefix("claude-")?
        .split(['-', '.'])
        .find_map(|part| part.parse().ok())
}

pub fn predates(version: Option<&str>, release: [u32; 3]) -> bool {
    let parts = crate::model::text::version(version.unwrap_or_default());
    !parts.is_empty() && parts[..] < release[..]
}
