//! Installing the tap: the user's status-line command is wrapped in ours, and the old setting kept.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::tap::folder;
use crate::system::files::{self, Durability, MIB};
use crate::system::host::Host;

const SETTING: &str = "statusLine";
const SUBCOMMAND: &str = " tap claude ";

pub fn is_installed(root: &Path) -> bool {
    files::read_json::<Value>(&root.join("settings.json"), MIB)
        .is_ok_and(|settings| is_ours(&settings[SETTING]))
}

fn is_ours(setting: &Value) -> bool {
    setting["command"].as_str().is_some_and(|command| command.contains(SUBCOMMAND))
}

/// Installs the tap or, with `remove`, puts back what it replaced.
pub fn integrate(root: &Path, host: &Host, remove: bool) -> Result<String> {
    let (path, kept) = (root.join("settings.json"), folder(root).join("replaced-status-line"));
    let mut settings: Map<String, Value> = match files::read_json(&path, MIB) {
        Err(error) if files::is_absent(&error) => Map::new(),
        read => read.with_context(|| {
            format!("{} cannot be read, so it was left as it is; mend it first", path.display())
        })?,
    };
    let present = settings.get(SETTING).cloned().unwrap_or_default();
    let users_own: Value = match is_ours(&present) {
        true => files::read_json(&kept, MIB).with_context(|| {
            format!("{} is gone; edit {SETTING} in {} by hand", kept.display(), path.display())
        })?,
        false if remove => {
            return Ok(format!("the status-line tap is not installed in {}", path.display()));
        }
        false => present.clone(),
    };
    if remove {
        match users_own {
            Value::Null => settings.shift_remove(SETTING),
            own => settings.insert(SETTING.into(), own),
        };
    } else {
        files::write_atomic(&kept, users_own.to_string().as_bytes(), Durability::Synced)
            .with_context(|| format!("cannot write {}", kept.display()))?;
        let mut wrapped = present.as_object().cloned().unwrap_or_default();
        wrapped.extend([
            ("type".into(), json!("command")),
            ("command".into(), command(root, host, users_own["command"].as_str())?.into()),
        ]);
        if present.as_object() == Some(&wrapped) {
            return Ok(format!("the status-line tap is already installed in {}", path.display()));
        }
        settings.insert(SETTING.into(), wrapped.into());
    }
    files::write_atomic(
        &path,
        format!("{:#}\n", Value::Object(settings)).as_bytes(),
        Durability::Synced,
    )
    .with_context(|| format!("cannot write {}", path.display()))?;
    if remove {
        let _ = std::fs::remove_dir_all(folder(root));
    }
    Ok(format!(
        "{} the status-line tap in {}",
        if remove { "removed" } else { "installed" },
        path.display()
    ))
}

/// Claude Code runs this in a shell. The user's own command gets the same input, even if our program is gone.
fn command(root: &Path, host: &Host, users_own: Option<&str>) -> Result<String> {
    let quoted = |path: &Path| {
        Ok::<_, anyhow::Error>(shlex::try_quote(&path.to_string_lossy())?.into_owned())
    };
    let tap = format!("{}{SUBCOMMAND}{}", quoted(&host.own_program()?)?, quoted(root)?);
    Ok(users_own.map_or_else(
        || format!("{tap} >/dev/null"),
        |own| format!("{{ {tap} 2>/dev/null || cat; }} | {{\n{own}\n}}"),
    ))
}
