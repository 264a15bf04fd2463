//! Checking a model and an effort first, since Codex takes any word for either and keeps it.

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    model: String,
    #[serde(default)]
    hidden: bool,
    supported_reasoning_efforts: Vec<Effort>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Effort {
    reasoning_effort: String,
}

/// A thread on a model that is not listed has a provider of its own, whose models cannot be known.
pub fn check(
    listed: &[Model],
    current: Option<&str>,
    model: Option<&str>,
    effort: Option<&str>,
) -> Result<(), String> {
    let find = |name: Option<&str>| listed.iter().find(|known| Some(known.model.as_str()) == name);
    let Some(chosen) = find(model.or(current)) else {
        let offered = listed.iter().filter(|known| !known.hidden);
        let names: Vec<&str> = offered.map(|known| known.model.as_str()).collect();
        return find(current)
            .map_or(Ok(()), |_| Err(format!("the model must be one of {}", names.join(", "))));
    };
    let efforts: Vec<&str> = chosen
        .supported_reasoning_efforts
        .iter()
        .map(|known| known.reasoning_effort.as_str())
        .collect();
    if effort.is_some_and(|effort| !efforts.contains(&effort)) {
        return Err(format!(
            "the effort of {} must be one of {}",
            chosen.model,
            efforts.join(", ")
        ));
    }
    Ok(())
}
