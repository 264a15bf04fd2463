//! The two integrations in Claude Code's `settings.json`. The tap wraps the user's status-line
//! command, and the hook for answers is added beside any other hooks. Removing either needs only
//! that file, so the user may edit the file or copy it to another machine.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::invocation::{Invocation, callers_root};
use super::{hook, requests, tap};
use crate::agents::Integration;
use crate::agents::shared::json_file::JsonFile;
use crate::system::edits::Edits;
use crate::system::files::{self, MIB};
use crate::system::host::LocalHost;

const SETTING: &str = "statusLine";
const SUBCOMMAND: &str = " tap claude ";
/// The shell text that follows the tap when the user has no status-line command.
const ALONE: &str = " >/dev/null";
/// Joins the tap to the user's command, which gets the same input even if our program is gone.
const PIPE: &str = " 2>/dev/null || cat; } | ";
const HOOK_SUBCOMMAND: &str = " answer-hook claude ";
const HOOK_EVENT: &str = "PermissionRequest";
/// The hook's timeout in seconds. A prompt may wait through a weekend.
const HOOK_TIMEOUT: u32 = 7 * 24 * 3600;

fn settings(root: &Path) -> Value {
    files::read_json(&root.join("settings.json"), 64 * MIB).unwrap_or_default()
}

fn invocation<'a>(setting: &'a Value, subcommand: &str) -> Option<Invocation<'a>> {
    Invocation::find(setting["command"].as_str()?, subcommand)
}

pub struct Tap;

impl Integration for Tap {
    fn benefit(&self) -> &'static str {
        "reports its quota, its exact window and when its cache expires"
    }

    fn installed_program(&self, root: &Path, _: &LocalHost) -> Option<String> {
        invocation(&settings(root)[SETTING], SUBCOMMAND).map(|tap| tap.program())
    }

    fn install(&self, root: &Path, host: &LocalHost, edits: &mut Edits) -> Result<String> {
        let (path, folder) = (root.join("settings.json"), tap::folder(root));
        ensure!(
            folder.is_dir() || !folder.exists(),
            "{} is in the way of the tap's folder; move it away first",
            folder.display()
        );
        let mut file = JsonFile::read(&path, edits)?;
        let unexpected = file.unexpected(SETTING);
        let setting = file.content.entry(SETTING).or_insert(Value::Null);
        if setting.is_null() {
            *setting = json!({"type": "command"});
        }
        ensure!(
            setting.is_object() && (setting["command"].is_string() || setting["command"].is_null()),
            unexpected
        );
        let new_tap = Invocation::write(SUBCOMMAND, root, host)?;
        let command = match (invocation(setting, SUBCOMMAND), setting["command"].as_str()) {
            (Some(tap), _) => tap.repointed(root, host)?,
            (None, Some(old)) if !old.trim().is_empty() => {
                format!("{{ {new_tap}{PIPE}{{\n{old}\n}}")
            }
            (None, _) => format!("{new_tap}{ALONE}"),
        };
        if setting["type"].is_null() {
            setting["type"] = "command".into();
        }
        setting["command"] = command.into();
        if file.save(edits)? {
            return Ok(format!("installed the status-line tap in {}", path.display()));
        }
        Ok(format!("the status-line tap is already installed in {}", path.display()))
    }

    fn remove(&self, root: &Path, _: &LocalHost, edits: &mut Edits) -> Result<String> {
        let path = root.join("settings.json");
        let mut file = JsonFile::read(&path, edits)?;
        let folder = tap::folder(root);
        // Earlier releases kept the user's command in `replaced-status-line`.
        edits.discard(tap::our_files(&folder).chain([folder.join("replaced-status-line")]));
        edits.discard_if_empty(folder);
        let setting = file.content.get(SETTING).cloned().unwrap_or_default();
        let Some(tap) = invocation(&setting, SUBCOMMAND) else {
            return Ok(format!("the status-line tap is not installed in {}", path.display()));
        };
        let (before, after) = tap.surroundings();
        if before.is_empty() && after == ALONE {
            let mut keys = setting.as_object().into_iter().flat_map(Map::keys);
            if keys.any(|key| key != "type" && key != "command") {
                // Claude Code requires a command here. `true` prints nothing, as the tap did.
                file.content[SETTING]["command"] = "true".into();
            } else {
                file.content.shift_remove(SETTING);
            }
        } else {
            let command = users_command(before, after).with_context(|| {
                format!("our part of {SETTING} in {} has been rewritten, so it was left as it is; take the tap out by hand", path.display())
            })?;
            file.content[SETTING]["command"] = command.into();
        }
        file.save(edits)?;
        Ok(format!("removed the status-line tap in {}", path.display()))
    }

    fn receive(&self, root: &Path, input: &[u8]) -> Option<String> {
        // If the figures cannot be saved, our estimates are used instead.
        let _ = tap::record(&callers_root(root, input), input);
        None
    }
}

/// Recovers the user's status-line command from the text around the tap. The braces that we put
/// around that command stay if the user has added anything outside them.
fn users_command(before: &str, after: &str) -> Option<String> {
    let (prefix, group) = (before.strip_suffix("{ ")?, after.strip_prefix(PIPE)?);
    match group.strip_prefix("{\n").and_then(|rest| rest.strip_suffix("\n}")) {
        Some(command) if prefix.is_empty() => Some(command.to_owned()),
        _ => Some(format!("{prefix}{group}")),
    }
}

pub struct AnswerHook;

impl Integration for AnswerHook {
    fn benefit(&self) -> &'static str {
        "lets `answer` answer its prompts"
    }

    fn installed_program(&self, root: &Path, _: &LocalHost) -> Option<String> {
        let settings = settings(root);
        let groups = settings["hooks"][HOOK_EVENT].as_array()?;
        let mut hooks =
            groups.iter().flat_map(|group| group["hooks"].as_array().into_iter().flatten());
        hooks.find_map(|hook| invocation(hook, HOOK_SUBCOMMAND)).map(|hook| hook.program())
    }

    fn install(&self, root: &Path, host: &LocalHost, edits: &mut Edits) -> Result<String> {
        let path = root.join("settings.json");
        let mut file = JsonFile::read(&path, edits)?;
        let unexpected = file.unexpected("hooks");
        let events = file.object("hooks")?;
        let groups =
            events.entry(HOOK_EVENT).or_insert(json!([])).as_array_mut().context(unexpected)?;
        let mut is_there = false;
        for hook in groups.iter_mut().filter_map(hooks_of).flatten() {
            if let Some(ours) = invocation(hook, HOOK_SUBCOMMAND) {
                hook["command"] = ours.repointed(root, host)?.into();
                is_there = true;
            }
        }
        if !is_there {
            // If our program is gone, nothing is printed and the dialog works as usual.
            let command =
                format!("{} 2>/dev/null || true", Invocation::write(HOOK_SUBCOMMAND, root, host)?);
            let hook = json!({"type": "command", "command": command, "timeout": HOOK_TIMEOUT});
            groups.push(json!({"hooks": [hook]}));
        }
        if file.save(edits)? {
            return Ok(format!("installed the hook for answers in {}", path.display()));
        }
        Ok(format!("the hook for answers is already installed in {}", path.display()))
    }

    fn remove(&self, root: &Path, _: &LocalHost, edits: &mut Edits) -> Result<String> {
        let path = root.join("settings.json");
        let mut file = JsonFile::read(&path, edits)?;
        edits.discard(tap::our_files(&requests::folder(root)));
        edits.discard_if_empty(requests::folder(root));
        let groups = file
            .content
            .get_mut("hooks")
            .and_then(|events| events.get_mut(HOOK_EVENT)?.as_array_mut());
        let mut was_there = false;
        if let Some(groups) = groups {
            groups.retain_mut(|group| {
                let Some(hooks) = hooks_of(group) else { return true };
                let removed = hooks
                    .extract_if(.., |hook| invocation(hook, HOOK_SUBCOMMAND).is_some())
                    .count();
                was_there |= removed > 0;
                removed == 0 || !hooks.is_empty()
            });
        }
        if !was_there {
            return Ok(format!("the hook for answers is not installed in {}", path.display()));
        }
        file.prune(&["hooks", HOOK_EVENT]);
        file.save(edits)?;
        Ok(format!("removed the hook for answers in {}", path.display()))
    }

    fn receive(&self, root: &Path, input: &[u8]) -> Option<String> {
        // If the hook fails, the user can still answer Claude Code's own dialog.
        hook::run(&callers_root(root, input), input).ok().flatten()
    }
}

fn hooks_of(group: &mut Value) -> Option<&mut Vec<Value>> {
    group.get_mut("hooks")?.as_array_mut()
}
