//! Makes a command-line flag for each setting, and parses typed text as a setting's value.

use std::path::Path;

use clap::{Arg, ArgAction, ArgMatches, ValueHint};
use serde_json::Value;

use super::{Layer, SettingsError, check, shown, values};
use crate::model::settings::{SPECS, Settings, Spec, ValueKind};
use crate::model::text;
use crate::system::host::LocalHost;

pub fn arguments() -> Vec<Arg> {
    let defaults = values(&Settings::default());
    let mut arguments = Vec::new();
    for spec in SPECS.iter().filter(|spec| spec.kind != ValueKind::Document) {
        let default = &defaults[spec.key];
        let flag = |name: String| {
            let heading = format!("{} settings", spec.group);
            Arg::new(name.clone())
                .long(name)
                .global(true)
                .hide_short_help(true)
                .help_heading(heading)
        };
        let Some(unit) = value_name(spec.kind) else {
            // Both spellings exist so that a flag can override the file. The help shows only the
            // one that changes the default.
            let (on, off) = (spec.key.to_owned(), format!("no-{}", spec.key));
            let switch = |name: &String, opposite: &String| {
                flag(name.clone()).action(ArgAction::SetTrue).overrides_with(opposite.clone())
            };
            arguments.push(switch(&on, &off).help(spec.help()).hide(*default == true));
            let off_help = format!("Turn off: {}", spec.help());
            arguments.push(switch(&off, &on).help(off_help).hide(*default == false));
            continue;
        };
        let mut help = spec.help().to_owned();
        help.extend(spec.kind.choices().map(|names| format!(" [values: {}]", names.join(", "))));
        let default = shown(default);
        if (1..60).contains(&default.len()) {
            help = format!("{help} [default: {default}]");
        }
        let hint = if matches!(spec.kind, ValueKind::Path | ValueKind::Paths) {
            ValueHint::AnyPath
        } else {
            ValueHint::Other
        };
        let argument =
            flag(spec.key.to_owned()).action(ArgAction::Append).allow_negative_numbers(true);
        arguments.push(argument.value_name(unit).value_hint(hint).help(help));
    }
    arguments
}

/// The value's placeholder in the help. A toggle takes no value, and has none.
pub fn value_name(kind: ValueKind) -> Option<&'static str> {
    match kind {
        ValueKind::Toggle => None,
        ValueKind::Number(unit) | ValueKind::List(unit) => Some(unit),
        ValueKind::Duration => Some("DURATION"),
        ValueKind::Message => Some("TEXT"),
        ValueKind::Url => Some("URL"),
        ValueKind::Document => Some("JSON"),
        ValueKind::OneOf(_) => Some("CHOICE"),
        ValueKind::Path | ValueKind::Paths => Some("PATH"),
        ValueKind::AnyOf(_) => Some("LIST"),
    }
}

pub fn layer(matches: &ArgMatches, host: &LocalHost) -> Result<Layer, SettingsError> {
    let mut layer = Layer::new();
    for spec in SPECS {
        if spec.kind == ValueKind::Toggle {
            let given = |name: &str| matches!(matches.try_get_one(name), Ok(Some(true)));
            if given(spec.key) || given(&format!("no-{}", spec.key)) {
                layer.insert(spec.key.to_owned(), given(spec.key).into());
            }
        } else if let Ok(Some(words)) = matches.try_get_many::<String>(spec.key) {
            let value = parse(spec, &words.map(String::as_str).collect::<Vec<_>>(), host).map_err(
                |error| SettingsError { message: format!("--{}", error.message), ..error },
            )?;
            layer.insert(spec.key.to_owned(), value);
        }
    }
    Ok(layer)
}

/// Parses typed words as a setting's value. If the setting takes one value, the last word wins.
pub fn parse(spec: &Spec, words: &[&str], host: &LocalHost) -> Result<Value, SettingsError> {
    let last = words.last().copied().unwrap_or_default();
    // `~` is kept, so that a saved file still works in another home.
    let path = |word: &str| match word {
        _ if word.starts_with(['~', '/']) || word.trim().is_empty() => word.to_owned(),
        _ => host.absolute(Path::new(word), None).to_string_lossy().into_owned(),
    };
    let json = serde_json::from_str::<Value>(last).ok();
    let value = match spec.kind {
        _ if spec.kind.is_list() && words.len() == 1 && last.starts_with('[') && json.is_some() => {
            json.into()
        }
        ValueKind::Toggle => match last.trim().to_lowercase().as_str() {
            "true" | "on" | "yes" => true.into(),
            "false" | "off" | "no" => false.into(),
            _ => last.into(),
        },
        ValueKind::Number(unit) => {
            let digits = match unit {
                "PCT" => last.trim().trim_end_matches('%'),
                "USD" => last.trim().trim_start_matches('$'),
                _ => last.trim(),
            };
            match text::count(digits) {
                Some(count) if !matches!(unit, "PCT" | "USD") => count.into(),
                _ => digits.trim().parse().map_or_else(|_| last.into(), Value::Number),
            }
        }
        ValueKind::Duration | ValueKind::Message | ValueKind::Url | ValueKind::OneOf(_) => {
            last.trim().into()
        }
        ValueKind::Document if spec.key == "push" && !last.trim_start().starts_with(['[', '{']) => {
            serde_json::json!([{"to": last.trim()}])
        }
        ValueKind::Document => serde_json::from_str(last).map_err(|error| {
            SettingsError::about(
                &[spec.key],
                format!("{}: it is not valid JSON: {error}; give a list in single quotes, as in '[{{\"key\": \"value\"}}]', whose keys `config schema` names", spec.key),
            )
        })?,
        ValueKind::Path => path(last).into(),
        ValueKind::AnyOf(_) => words
            .iter()
            .flat_map(|word| word.split(','))
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .collect(),
        ValueKind::List(_) => words.iter().map(|word| word.trim()).collect(),
        ValueKind::Paths => words.iter().map(|word| path(word)).collect(),
    };
    check::value(spec, &value)?;
    Ok(value)
}
