//! The window that Claude Code measures a context against, which is often not the model's.

use super::preferences::Preferences;
use super::summary::Reply;
use crate::agents::Window;
use crate::agents::shared::pricing::catalog;
use crate::model::session::WindowSource;
use crate::model::settings::Settings;

const STANDARD: u64 = 200_000;
const EXTENDED: u64 = 1_000_000;
/// Claude Code compacts this far short of the window.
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
    /// What loads with every request.
    pub overhead: u64,
}

pub fn resolve(evidence: &Evidence<'_>, settings: &Settings) -> Window {
    let Evidence { reply, preferences, peak, .. } = *evidence;
    let known = catalog::find(&reply.model);
    let (mut model, mut source) = match known.and_then(|model| model.window) {
        _ if preferences.extended_context_disabled => (STANDARD, WindowSource::AgentSettings),
        _ if reply.extended => (EXTENDED, WindowSource::Agent),
        Some(window) => (window, WindowSource::Table),
        None if generation(&reply.model) >= Some(5) => (EXTENDED, WindowSource::Guess),
        None => (settings.context_window.0.into(), WindowSource::Default),
    };
    let with_suffix = reply.extended.then(|| format!("{}[1m]", reply.model));
    let names = [with_suffix.as_deref().unwrap_or(&reply.model), catalog::plain_id(&reply.model)];
    if let Some(size) = names.into_iter().find_map(|name| settings.window_override(name)) {
        return sized(size, WindowSource::Override, model.max(size));
    }

    let held_to = known
        .and_then(|model| model.auto_compact_window)
        .filter(|_| !predates(evidence.version, SMALLER_SINCE));
    let mut size = match (preferences.auto_compact_window, held_to) {
        (Some(chosen), _) if chosen <= model => {
            source = WindowSource::AgentSettings;
            chosen
        }
        (None, Some(held_to)) if held_to < model => {
            // It makes room for twice what loads with every request.
            let raised = (2 * evidence.overhead.saturating_sub(FRAMING) + BUFFER).min(model);
            source = if raised > held_to { WindowSource::Usage } else { source };
            raised.max(held_to)
        }
        _ => model,
    };
    if peak > size {
        model = if peak > model { EXTENDED.max(peak) } else { model };
        (size, source) = (model, WindowSource::Usage);
    }
    sized(size, source, model)
}

pub fn sized(size: u64, source: WindowSource, model: u64) -> Window {
    Window { size, source, model: Some(model), compacts_at: size.checked_sub(BUFFER) }
}

/// The 5 of `claude-opus-5-9`.
fn generation(model: &str) -> Option<u32> {
    catalog::plain_id(model).strip_prefix("claude-")?.split('-').find_map(|part| part.parse().ok())
}

fn predates(version: Option<&str>, release: [u32; 3]) -> bool {
    let parts = crate::model::text::version(version.unwrap_or_default());
    !parts.is_empty() && parts[..] < release[..]
}
