//! What tokens cost at list price.

use super::catalog::{self, Model};
use crate::model::session::Usage;
use crate::model::settings::Settings;
use crate::model::tokens::{Rate, Speed, Tokens};

/// The cache-write factors for a model that only the `model-price` setting knows.
const WRITE_FACTORS: [f64; 2] = [1.25, 2.0];

/// Prices tokens at one rate, from the model's catalog entry and the user's settings.
#[derive(Clone, Copy)]
pub struct Prices<'a> {
    pub rate: &'a Rate,
    pub known: Option<&'static Model>,
    pub settings: &'a Settings,
}

impl<'a> Prices<'a> {
    pub fn of(rate: &'a Rate, settings: &'a Settings) -> Self {
        Self { rate, known: catalog::find(&rate.model), settings }
    }

    pub fn cost(self, tokens: Tokens) -> Option<f64> {
        let Self { rate, known, settings } = self;
        let chosen = settings
            .model_price
            .iter()
            .rfind(|price| catalog::names(&rate.model).any(|name| name == price.model));
        let (input, output, cache_read) = match (chosen, tokens.cost) {
            (Some(price), _) => (price.input, price.output, price.cache_read),
            (None, Some(cost)) => return Some(cost),
            (None, None) => known.map(|model| (model.input, model.output, model.cache_read))?,
        };
        let surcharge = known.and_then(|model| model.surcharge(rate.band + 1));
        let (input_factor, output_factor) =
            surcharge.map_or((1.0, 1.0), |long| (long.input, long.output));
        let speed_factor = known.and_then(|model| match rate.speed {
            Speed::Standard | Speed::Unpriced => None,
            Speed::Fast => model.fast,
            Speed::Flex => model.flex,
            Speed::Ultrafast => model.ultrafast,
        });
        let [short, long] = known.map_or(WRITE_FACTORS, |model| model.cache_write);
        let fresh = tokens.input as f64
            + tokens.short_write as f64 * short
            + tokens.long_write as f64 * long;
        let prompt = fresh * input + tokens.cache_read as f64 * cache_read;
        let millionths = prompt * input_factor + tokens.output as f64 * output * output_factor;
        let searches = tokens.searches as f64 * known.map_or(0.0, |model| model.search);
        Some(millionths * speed_factor.unwrap_or(1.0) / 1e6 + searches)
    }

    fn guess(self, tokens: Tokens) -> Option<f64> {
        Self { known: catalog::dearest_sibling(&self.rate.model), ..self }.cost(tokens)
    }

    pub fn usage(self, tokens: Tokens) -> Usage {
        let cost_usd = self.cost(tokens);
        let guess = if cost_usd.is_some() { Some(0.0) } else { self.guess(tokens) };
        Usage {
            guessed_usd: guess.unwrap_or_default(),
            is_open_ended: guess.is_none(),
            input_tokens: tokens.input,
            output_tokens: tokens.output,
            cache_read_tokens: tokens.cache_read,
            cache_write_tokens: tokens.short_write + tokens.long_write,
            cost_usd,
            priced_cost_usd: cost_usd.unwrap_or_default(),
            unpriced_models: Vec::from_iter(cost_usd.is_none().then(|| self.rate.model.clone())),
            ..Usage::default()
        }
    }

    /// How much more the `missed` tokens cost than reading them from the cache would have.
    pub fn cost_of_missing(self, missed: Tokens) -> Option<f64> {
        let read = Tokens { cache_read: missed.prompt(), ..Tokens::default() };
        Some(self.cost(missed)? - self.cost(read)?)
    }
}

/// What it costs to write `context` tokens to the cache again.
pub fn cold_cache_cost(
    model: &str,
    context: u64,
    long_tier: bool,
    settings: &Settings,
) -> Option<f64> {
    let (short_write, long_write) = if long_tier { (0, context) } else { (context, 0) };
    let known = catalog::find(model);
    let rate =
        &Rate { model: model.into(), speed: Speed::Standard, band: catalog::band(known, context) };
    Prices { rate, known, settings }.cost(Tokens { short_write, long_write, ..Tokens::default() })
}
