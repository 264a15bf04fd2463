//! `config`: checks, shows and changes settings. Only `show` needs a valid settings file.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use serde_json::{Value, json};

use super::table::{Cell, Column};
use super::{Context, print_json, usage_error};
use crate::api;
use crate::model::settings::{SPECS, Span, ValueKind};
use crate::model::text;
use crate::settings::{self, check, file, flags, schema};
use crate::system::host::LocalHost;

#[derive(clap::Subcommand)]
pub enum ConfigCommand {
    /// Check a settings file. A missing file is valid
    Validate {
        /// The file to check [default: the settings file]
        path: Option<PathBuf>,
    },
    /// Print the JSON Schema of the settings file
    Schema {
        /// Print the schema of the status document instead
        #[arg(long)]
        status: bool,
    },
    /// Print every setting, or one, with its value and where it comes from
    #[command(alias = "get")]
    Show {
        /// The setting's name
        key: Option<String>,
    },
    /// Save a setting. A list takes several values, which replace the old ones
    Set {
        /// The setting's name
        key: String,
        /// The new value, or for a list each of its items
        #[arg(required = true, allow_negative_numbers = true)]
        value: Vec<String>,
    },
    /// Remove a setting from the file, so that its default applies
    Unset {
        /// The setting's name
        key: String,
    },
}

pub fn run(command: &ConfigCommand, context: &Context) -> Result<ExitCode> {
    match command {
        ConfigCommand::Validate { path } => return validate(path.as_deref(), context),
        ConfigCommand::Schema { status: true } => print_json(&schema::status())?,
        ConfigCommand::Schema { status: false } => print_json(&schema::settings())?,
        ConfigCommand::Show { key } => show(key.as_deref(), context)?,
        ConfigCommand::Set { key, value } => set(key, value, context)?,
        ConfigCommand::Unset { key } => unset(key, context)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn set(key: &str, words: &[String], context: &Context) -> Result<()> {
    api::settings::may_change(context.host())?;
    let (path, spec) = (settings_file(context)?, check::key(key)?);
    if words.len() > 1 && !spec.kind.is_list() {
        let message = format!("{key} takes one value; put quotes around a text with spaces");
        return Err(usage_error(message));
    }
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let value = flags::parse(spec, &words, context.host())?;
    api::settings::save(path, &[(key.into(), Some(value.clone()))]).context("nothing was saved")?;
    for mistake in likely_mistakes(spec.kind, &value, context.host()) {
        remark!("note: {}", text::clean(&mistake));
    }
    let value = match (spec.kind, Span::try_from(value.clone())) {
        (ValueKind::Duration, Ok(span)) => span.to_string().into(),
        _ => value,
    };
    context.done(&format!("set {key} to {value} in {}", path.display()))
}

fn unset(key: &str, context: &Context) -> Result<()> {
    api::settings::may_change(context.host())?;
    let path = settings_file(context)?;
    // Only a key absent from the file is validated, so that a mistyped one can still be removed.
    if !file::read_unchecked(path)?.contains_key(key) {
        check::key(key)?;
        return context.done(&format!("{key} is not set in {}", path.display()));
    }
    api::settings::save(path, &[(key.into(), None)])?;
    context.done(&format!("removed {key} from {}", path.display()))
}

/// Notes about a value that is valid, but probably not what the user meant.
fn likely_mistakes(kind: ValueKind, value: &Value, host: &LocalHost) -> Vec<String> {
    match (kind, value.as_f64(), value.as_array()) {
        (ValueKind::Number("PCT"), Some(pct), _) if pct > 0.0 && pct < 1.0 => {
            vec![format!("this is {pct} percent; for {0:.0}%, write {0:.0}", pct * 100.0)]
        }
        (ValueKind::Duration, ..)
            if value.as_str().is_some_and(|text| text.parse::<f64>().is_ok()) =>
        {
            vec!["a bare number is seconds; add m for minutes".into()]
        }
        (ValueKind::Paths, _, Some(paths)) => paths
            .iter()
            .filter_map(Value::as_str)
            .filter(|path| !host.absolute(Path::new(path), None).exists())
            .map(|path| format!("{path} does not exist"))
            .collect(),
        _ => Vec::new(),
    }
}

fn settings_file(context: &Context) -> Result<&Path> {
    context.origin.file.as_deref().ok_or_else(|| {
        usage_error("with --no-config there is no settings file; leave that flag out")
    })
}

fn validate(path: Option<&Path>, context: &Context) -> Result<ExitCode> {
    let path = match path {
        Some(path) => &context.host().absolute(path, None),
        None => settings_file(context)?,
    };
    if !context.json {
        super::mention_if_missing(path);
    }
    match file::validate(path) {
        Ok(()) => context.print_line(&json!({"ok": true}), "ok")?,
        Err(error) if !context.json => return Err(error.into()),
        Err(error) => {
            say!("{}", json!({"ok": false, "errors": [error]}));
            return Ok(ExitCode::from(2));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn show(only: Option<&str>, context: &Context) -> Result<()> {
    only.map(check::key).transpose()?;
    let wanted = |key: &str| only.is_none_or(|only| only == key);
    let current = context.settings()?.current;
    let (mut values, mut sources) = (settings::values(&current.settings), current.sources);
    values.retain(|key, _| wanted(key));
    sources.retain(|key, _| wanted(key));
    if context.json {
        let path = context.origin.file.as_ref().map(|path| path.to_string_lossy());
        return print_json(&json!({"path": path, "settings": values, "sources": sources}));
    }
    let row = |key: &str| -> Vec<Cell> {
        vec![key.into(), sources[key].to_string().into(), settings::shown(&values[key]).into()]
    };
    let columns = [Column::new("SETTING"), Column::new("SOURCE"), Column::new("VALUE").shrinking()];
    let keys = SPECS.iter().map(|spec| spec.key).filter(|key| wanted(key));
    context.print_table(&columns, keys.map(row));
    Ok(())
}
