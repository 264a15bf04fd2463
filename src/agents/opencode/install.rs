//! Adding our plugin and our tool for executions to OpenCode's settings, and taking them out.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::preferences;
use crate::agents::shared::extension::script::Script;
use crate::agents::shared::json_file::JsonFile;
use crate::agents::shared::{installed_program, jsonc};
use crate::agents::{Integration, MCP_SERVER, TOOL_BENEFIT};
use crate::system::edits::Edits;
use crate::system::host::LocalHost;

const SOURCE: &str = include_str!("../../../assets/opencode-plugin.js");
/// The plugin's path as `tui.json` lists it. A relative one still holds when dotfiles are copied.
const ENTRY: &str = "./agent-watchdog.js";
const PLUGINS: &str = "plugin";
const SERVERS: &str = "mcp";

pub struct Plugin;
pub struct Tool;

fn script(host: &LocalHost) -> Script {
    Script(preferences::folder(host).join(ENTRY.trim_start_matches("./")))
}

fn tui_settings(host: &LocalHost) -> PathBuf {
    preferences::folder(host).join("tui.json")
}

fn settings(host: &LocalHost) -> PathBuf {
    preferences::folder(host).join("opencode.json")
}

impl Integration for Plugin {
    fn benefit(&self) -> &'static str {
        "ties each OpenCode to its session for certain, and lets it take messages and answers"
    }

    fn is_installed(&self, _: &Path, host: &LocalHost) -> bool {
        let tui: Value = jsonc::read(&tui_settings(host)).unwrap_or_default();
        let is_listed = tui[PLUGINS].as_array().is_some_and(|list| list.contains(&ENTRY.into()));
        is_listed && script(host).installed().is_some()
    }

    fn is_outdated(&self, _: &Path, host: &LocalHost) -> bool {
        script(host).differs_from(SOURCE)
    }

    fn installed_program(&self, _: &Path, _: &LocalHost) -> Option<String> {
        None
    }

    fn install(&self, _: &Path, host: &LocalHost, edits: &mut Edits) -> Result<String> {
        let done = script(host).install(SOURCE, edits)?;
        let mut tui = JsonFile::read_jsonc(&tui_settings(host), edits)?;
        let unexpected = tui.unexpected(PLUGINS);
        let list = tui.content.entry(PLUGINS).or_insert(json!([]));
        let list = list.as_array_mut().context(unexpected)?;
        if !list.contains(&ENTRY.into()) {
            list.push(ENTRY.into());
        }
        tui.save(edits)?;
        Ok(format!("{done}; OpenCode loads it when it next starts"))
    }

    fn remove(&self, _: &Path, host: &LocalHost, edits: &mut Edits) -> Result<String> {
        let mut tui = JsonFile::read_jsonc(&tui_settings(host), edits)?;
        if let Some(Value::Array(list)) = tui.content.get_mut(PLUGINS)
            && list.contains(&ENTRY.into())
        {
            list.retain(|entry| entry != ENTRY);
            tui.prune(&[PLUGINS]);
        }
        tui.save(edits)?;
        script(host).remove("a running OpenCode keeps it until it quits", edits)
    }
}

impl Integration for Tool {
    fn benefit(&self) -> &'static str {
        TOOL_BENEFIT
    }

    fn installed_program(&self, _: &Path, host: &LocalHost) -> Option<String> {
        let settings: Value = jsonc::read(&settings(host)).ok()?;
        settings[SERVERS][MCP_SERVER]["command"][0].as_str().map(str::to_owned)
    }

    fn install(&self, _: &Path, host: &LocalHost, edits: &mut Edits) -> Result<String> {
        let path = settings(host);
        let mut file = JsonFile::read_jsonc(&path, edits)?;
        let server = file.object(SERVERS)?.entry(MCP_SERVER).or_insert(Value::Null);
        // If the arguments are not ours, the command is the user's wrapper and is left alone.
        if server.is_null() {
            *server = json!({"type": "local", "command": [host.own_program()?, "mcp"]});
        } else if server["command"][1] == "mcp"
            && let Some(old) = server["command"][0].as_str()
            && let Some(program) = installed_program::replacement(old, host)?
        {
            server["command"][0] = json!(program);
        }
        file.save(edits)?;
        Ok(format!("the tool for executions is installed for new sessions in {}", path.display()))
    }

    fn remove(&self, _: &Path, host: &LocalHost, edits: &mut Edits) -> Result<String> {
        let path = settings(host);
        let mut file = JsonFile::read_jsonc(&path, edits)?;
        if let Some(Value::Object(servers)) = file.content.get_mut(SERVERS)
            && let Some(server) = servers.shift_remove(MCP_SERVER)
        {
            for key in server.as_object().into_iter().flat_map(|fields| fields.keys()) {
                ensure!(
                    key == "type" || key == "command",
                    "`{key}` under {SERVERS}.{MCP_SERVER} in {} is not ours, so nothing was changed; delete or move it first",
                    path.display()
                );
            }
            file.prune(&[SERVERS]);
        }
        let done = if file.save(edits)? { "is removed" } else { "is not installed" };
        Ok(format!("the tool for executions {done} in {}", path.display()))
    }
}
