//! Putting our extension into Pi's folder, and taking it out.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::agents::{Integration, TOOL_BENEFIT};
use crate::model::execution::TOOL;
use crate::system::files::{self, Durability, MIB};
use crate::system::host::Host;

const EXTENSION: &str = include_str!("../../../assets/pi-extension.js");
const TOOL_PLACE: &str = "extensions/agent-watchdog-executions.js";
/// How every version of it begins.
const SIGNATURE: &str = "// Installed by `agent-watchdog integrate pi`";

#[derive(PartialEq)]
enum Found {
    Nothing,
    Current,
    Outdated,
    Foreign,
}

pub fn is_current(root: &Path) -> bool {
    examine(&place(root), EXTENSION).is_ok_and(|found| found == Found::Current)
}

pub fn set(root: &Path, remove: bool) -> Result<String> {
    if remove { take_out(&place(root)) } else { put_in(&place(root), EXTENSION) }
}

fn put_in(path: &Path, content: &str) -> Result<String> {
    let shown = path.display();
    let done = match examine(path, content)? {
        Found::Foreign => bail!("{shown} is not ours, so it was left alone; move it away first"),
        Found::Current => {
            return Ok(format!("{shown} is already installed; /reload loads it into a running Pi"));
        }
        Found::Outdated => "updated",
        Found::Nothing => "installed",
    };
    files::write_atomic(path, content.as_bytes(), Durability::Synced)
        .with_context(|| format!("{shown} cannot be written"))?;
    Ok(format!("{done} {shown}; /reload loads it into a running Pi"))
}

/// A copy in `folder` for one Pi to load, unless it will load an installed one.
pub fn lend(root: &Path, folder: &Path) -> std::io::Result<Option<PathBuf>> {
    if place(root).exists() {
        return Ok(None);
    }
    let copy = folder.join("pi-extension.js");
    files::write_atomic(&copy, EXTENSION.as_bytes(), Durability::Cached).map(|()| Some(copy))
}

fn take_out(path: &Path) -> Result<String> {
    let shown = path.display();
    match examine(path, EXTENSION)? {
        Found::Foreign => bail!("{shown} is not ours, so it was left alone"),
        Found::Nothing => Ok(format!("{shown} is not installed")),
        Found::Current | Found::Outdated => {
            std::fs::remove_file(path).with_context(|| format!("{shown} cannot be removed"))?;
            Ok(format!("removed {shown}; /reload unloads it from a running Pi"))
        }
    }
}

fn place(root: &Path) -> PathBuf {
    root.join("extensions/agent-watchdog.js")
}

fn examine(path: &Path, current: &str) -> Result<Found> {
    match files::read_text(path, MIB) {
        Ok(text) if text == current => Ok(Found::Current),
        Ok(text) if text.starts_with(SIGNATURE) => Ok(Found::Outdated),
        Err(error) if files::is_absent(&error) && !path.is_symlink() => Ok(Found::Nothing),
        Err(error) if !files::is_absent(&error) => {
            Err(error).with_context(|| format!("{} cannot be read", path.display()))
        }
        _ => Ok(Found::Foreign),
    }
}

pub struct Tool;

impl Integration for Tool {
    fn benefit(&self) -> &'static str {
        TOOL_BENEFIT
    }

    fn is_installed(&self, root: &Path) -> bool {
        root.join(TOOL_PLACE).is_file()
    }

    fn set(&self, root: &Path, host: &Host, remove: bool) -> Result<String> {
        if remove {
            return take_out(&root.join(TOOL_PLACE));
        }
        let program = serde_json::to_string(&host.own_program()?)?;
        let content = include_str!("../../../assets/pi-executions.js")
            .replace("\"@TOOL@\"", TOOL.trim())
            .replace("\"@PROGRAM@\"", &program);
        put_in(&root.join(TOOL_PLACE), &content)
    }
}
