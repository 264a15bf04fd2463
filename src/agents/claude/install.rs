//! Editing Claude Code's `settings.json`. The tap wraps the user's status-line command, whose setting is
//! kept, and the hook for answers is added beside any others.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::tap::folder;
use crate::system::files::{self, Durability, MIB};
use crate::system::host::Host;

const SETTING: &str = "statusLine";
const SUBCOMMAND: &str = " tap claude ";
const HOOK_SUBCOMMAND: &str = " answer-hook claude ";
const HOOK_EVENT: &str = "PermissionRequest";
/// In seconds. A prompt may wait through a weekend.
const HOOK_TIMEOUT: u32 = 7 * 24 * 3600;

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
    let mut settings = read(&path)?;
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
    write(&path, settings)?;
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
    let tap = own_command(SUBCOMMAND, root, host)?;
    Ok(users_own.map_or_else(
        || format!("{tap} >/dev/null"),
        |own| format!("{{ {tap} 2>/dev/null || cat; }} | {{\n{own}\n}}"),
    ))
}

pub fn has_hook(root: &Path) -> bool {
    let settings: Value = files::read_json(&root.join("settings.json"), MIB).unwrap_or_default();
    let groups = settings["hooks"][HOOK_EVENT].as_array().into_iter().flatten();
    groups.flat_map(|group| group["hooks"].as_array().into_iter().flatten()).any(is_our_hook)
}

fn is_our_hook(hook: &Value) -> bool {
    hook["command"].as_str().is_some_and(|command| command.contains(HOOK_SUBCOMMAND))
}

pub fn set_hook(root: &Path, host: &Host, remove: bool) -> Result<String> {
    let path = root.join("settings.json");
    let mut settings = read(&path)?;
    if remove && !has_hook(root) {
        return Ok(format!("the hook for answers is not installed in {}", path.display()));
    }
    let odd = || {
        format!(
            "`hooks` in {} is not as Claude Code takes it, so it was left as it is; mend it first",
            path.display()
        )
    };
    let events = settings.entry("hooks").or_insert(json!({})).as_object_mut().with_context(odd)?;
    let groups = events.entry(HOOK_EVENT).or_insert(json!([])).as_array_mut().with_context(odd)?;
    groups.retain_mut(|group| {
        let Some(hooks) = group.get_mut("hooks").and_then(Value::as_array_mut) else { return true };
        hooks.extract_if(.., |hook| is_our_hook(hook)).count() == 0 || !hooks.is_empty()
    });
    if !remove {
        // If our program is gone, nothing is printed and the dialog goes on as ever.
        let command = format!("{} 2>/dev/null || true", own_command(HOOK_SUBCOMMAND, root, host)?);
        groups.push(
            json!({"hooks": [{"type": "command", "command": command, "timeout": HOOK_TIMEOUT}]}),
        );
    } else if groups.is_empty() {
        events.shift_remove(HOOK_EVENT);
        if events.is_empty() {
            settings.shift_remove("hooks");
        }
    }
    write(&path, settings)?;
    if remove {
        let _ = std::fs::remove_dir_all(super::requests::folder(root));
    }
    Ok(format!(
        "{} the hook for answers in {}",
        if remove { "removed" } else { "installed" },
        path.display()
    ))
}

fn own_command(subcommand: &str, root: &Path, host: &Host) -> Result<String> {
    let quoted = |path: &Path| {
        Ok::<_, anyhow::Error>(shlex::try_quote(&path.to_string_lossy())?.into_owned())
    };
    Ok(format!("{}{subcommand}{}", quoted(&host.own_program()?)?, quoted(root)?))
}

pub fn read(path: &Path) -> Result<Map<String, Value>> {
    match files::read_json(path, 64 * MIB) {
        Err(error) if files::is_absent(&error) => Ok(Map::new()),
        read => read.with_context(|| {
            format!("{} cannot be read, so it was left as it is; mend it first", path.display())
        }),
    }
}

pub fn write(path: &Path, settings: Map<String, Value>) -> Result<()> {
    files::write_atomic(
        path,
        format!("{:#}\n", Value::Object(settings)).as_bytes(),
        Durability::Synced,
    )
    .with_context(|| format!("cannot write {}", path.display()))
}
