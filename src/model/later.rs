//! Reading what a later release wrote. It may use names that this one does not know, and such a name
//! must cost no more than itself. Most enums say so with an `Unknown` variant; these helpers are for
//! the types that settings share, where a wrong name has to stay an error.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::session::Provider;
use super::settings::{Settings, Trigger};

pub fn provider<'de, D: Deserializer<'de>>(from: D) -> Result<Provider, D::Error> {
    known_or(from, Provider::Unknown)
}

pub fn trigger<'de, D: Deserializer<'de>>(from: D) -> Result<Trigger, D::Error> {
    known_or(from, Trigger::Unknown)
}

/// Leaves out each value, or item of a list, that this release would refuse.
pub fn settings<'de, D: Deserializer<'de>>(from: D) -> Result<Settings, D::Error> {
    let mut values = Map::deserialize(from)?;
    if let Ok(settings) = Settings::deserialize(&values) {
        return Ok(settings);
    }
    let is_valid = |key: &str, value: Value| {
        Settings::deserialize(Map::from_iter([(key.to_owned(), value)])).is_ok()
    };
    values.retain(|key, value| {
        if let Value::Array(items) = value {
            items.retain(|item| is_valid(key, vec![item.clone()].into()));
        }
        is_valid(key, value.clone())
    });
    Settings::deserialize(values).map_err(serde::de::Error::custom)
}

fn known_or<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
    unknown: T,
) -> Result<T, D::Error> {
    Ok(T::deserialize(Value::deserialize(from)?).unwrap_or(unknown))
}
