//! The context, window and cache figures, as Pi itself works them out.

use std::time::Duration;

use super::branch::{Branch, Cache, ModelName, Size};
use super::extension_state::ExtensionState;
use super::models::{Lifetimes, Spec};
use super::preferences::Preferences;
use crate::agents::shared::pricing::{catalog, price};
use crate::agents::shared::window;
use crate::agents::{ScanContext, Window};
use crate::model::observed::Observed;
use crate::model::session::WindowSource;
use crate::model::settings::Settings;

const ANTHROPIC_LIFETIMES: Lifetimes = Lifetimes { short: Some(300), long: Some(3_600) };
/// Pi's constants for warming an idle cache: how long it keeps warming, the chance of another turn
/// that it assumes, and the least expected saving, in dollars, for which it warms.
const WARMING_SPAN: Duration = Duration::from_mins(30);
const CHANCE_OF_RETURN: f64 = 0.15;
const LEAST_SAVING: f64 = 0.05;

pub struct FigureInputs<'a> {
    pub branch: &'a Branch,
    pub extension: Option<&'a ExtensionState>,
    pub model: &'a ModelName,
    pub listed: Option<(Spec, WindowSource)>,
    pub preferences: Preferences,
}

pub fn measure(inputs: &FigureInputs<'_>, observed: &mut Observed, scan: &ScanContext<'_>) {
    let FigureInputs { branch, extension, model, .. } = *inputs;
    let session = &mut observed.session;
    session.context_tokens = match extension {
        Some(extension) => extension.context_tokens.map(u64::from),
        None => branch.size.tokens(),
    };
    session.context_estimated = matches!(branch.size, Size::Estimated(_));
    window(inputs, session.context_tokens, scan.settings).apply(session);

    let Some(cache) = branch.cache else { return };
    if branch.model.as_deref() != Some(model) {
        return;
    }
    let spec = inputs.listed.as_ref().map(|(spec, _)| spec);
    let Some(lifetime) = lifetime(spec, model, cache) else { return };
    session.cache_ttl_ms = Some(lifetime.as_millis() as u64);
    session.cache_expires_at = Some(cache.touched_at + lifetime);
    let repriced = scan.settings.model_price.iter().any(|price| price.model == model.id);
    let listed_cost = if repriced { None } else { spec.and_then(|spec| rewrite_cost(spec, cache)) };
    session.cold_cache_cost_usd = listed_cost.or_else(|| {
        price::cold_cache_cost(&model.id, cache.tokens, cache.long_tier, scan.settings)
    });

    // Pi warms the cache by replaying a request, which only the process that made it can do.
    let process = observed.facts.process;
    let can_replay = process.is_some_and(|pi| !pi.suspended && pi.started_at <= cache.asked_at);
    let has_warmed = cache.touched_at > cache.asked_at;
    let would_warm = spec.is_some_and(|spec| {
        spec.can_be_warmed(session.effort.as_deref()) && is_worth_warming(spec, cache)
    });
    let next_warming = cache.touched_at + lifetime.mul_f64(0.9);
    observed.facts.warms_own_cache = inputs.preferences.warms_when_idle
        && can_replay
        && (has_warmed || would_warm)
        && next_warming <= cache.asked_at + WARMING_SPAN
        && scan.now <= cache.touched_at + lifetime.mul_f64(0.95);
}

fn window(inputs: &FigureInputs<'_>, tokens: Option<u64>, settings: &Settings) -> Window {
    let ModelName { provider, id } = inputs.model;
    let told = inputs
        .extension
        .and_then(|extension| Some((extension.context_window?, WindowSource::Agent)));
    let listed =
        || inputs.listed.as_ref().and_then(|(spec, source)| Some((spec.context_window?, *source)));
    let known = told
        .or_else(listed)
        .filter(|(size, _)| *size > 0)
        .map(|(size, source)| (u64::from(size), source));
    let chosen = settings
        .window_override(&format!("{provider}/{id}"))
        .or_else(|| catalog::window_override(id, settings));
    let (size, source) = chosen
        .map(|size| (size, WindowSource::Override))
        .or(known)
        .unwrap_or_else(|| window::guess(id, tokens.unwrap_or_default(), settings));
    // An override changes what we measure against, and not when Pi compacts.
    let own = known.map_or(size, |(size, _)| size);
    let compacts_at = inputs.preferences.reserve.and_then(|reserve| own.checked_sub(reserve));
    Window { size, source, model: Some(own), compacts_at }
}

fn lifetime(spec: Option<&Spec>, model: &ModelName, cache: Cache) -> Option<Duration> {
    let usual = (model.provider == "anthropic").then_some(ANTHROPIC_LIFETIMES);
    let lifetimes = spec.and_then(|spec| spec.prompt_cache).or(usual)?;
    let seconds = if cache.long_tier { lifetimes.long } else { lifetimes.short }?;
    Some(Duration::from_secs(seconds.into()))
}

fn rewrite_cost(spec: &Spec, cache: Cache) -> Option<f64> {
    let price = if cache.long_tier { spec.cost.input? * 2.0 } else { short_write_price(spec)? };
    Some(price * cache.tokens as f64 / 1e6)
}

fn short_write_price(spec: &Spec) -> Option<f64> {
    spec.cost.cache_write.filter(|price| *price > 0.0).or(spec.cost.input)
}

fn is_worth_warming(spec: &Spec, cache: Cache) -> bool {
    short_write_price(spec).zip(spec.cost.cache_read).is_some_and(|(miss, hit)| {
        (CHANCE_OF_RETURN * (miss - hit) - hit) * cache.tokens as f64 / 1e6 >= LEAST_SAVING
    })
}
