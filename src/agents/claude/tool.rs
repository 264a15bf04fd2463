//! Registering our MCP server with Claude Code, and allowing its one tool.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::preferences::global_file;
use crate::agents::shared::installed_program;
use crate::agents::shared::json_file::JsonFile;
use crate::agents::{Integration, MCP_SERVER, TOOL_BENEFIT};
use crate::model::execution::TOOL_NAME;
use crate::system::edits::Edits;
use crate::system::files::{self, MIB};
use crate::system::host::LocalHost;

const SERVERS: &str = "mcpServers";

pub struct Tool;

impl Integration for Tool {
    fn benefit(&self) -> &'static str {
        TOOL_BENEFIT
    }

    fn installed_program(&self, root: &Path, host: &LocalHost) -> Option<String> {
        let state: Value = files::read_json(&global_file(root, host), 64 * MIB).ok()?;
        state[SERVERS][MCP_SERVER]["command"].as_str().map(str::to_owned)
    }

    fn install(&self, root: &Path, host: &LocalHost, edits: &mut Edits) -> Result<String> {
        let registry = global_file(root, host);
        let mut state = JsonFile::read(&registry, edits)?;
        let server = state.object(SERVERS)?.entry(MCP_SERVER).or_insert(Value::Null);
        // If the arguments are not ours, the command is the user's wrapper and is left alone.
        if !server["command"].is_string() {
            *server = json!({"type": "stdio", "command": host.own_program()?, "args": ["mcp"]});
        } else if server["args"][0] == "mcp"
            && let Some(old) = server["command"].as_str()
            && let Some(program) = installed_program::replacement(old, host)?
        {
            server["command"] = json!(program);
        }
        state.save(edits)?;

        let mut settings = JsonFile::read(&root.join("settings.json"), edits)?;
        let unexpected = settings.unexpected("permissions");
        let permissions = settings.object("permissions")?;
        // Look in every list, since the user may have moved our rule out of `allow`.
        let has_rule =
            permissions.values().filter_map(Value::as_array).any(|rules| rules.contains(&rule()));
        if !has_rule {
            let allowed = permissions.entry("allow").or_insert(json!([]));
            allowed.as_array_mut().context(unexpected)?.push(rule());
        }
        settings.save(edits)?;
        Ok(format!(
            "the tool for executions is installed for new sessions in {}",
            registry.display()
        ))
    }

    fn remove(&self, root: &Path, host: &LocalHost, edits: &mut Edits) -> Result<String> {
        let registry = global_file(root, host);
        let mut state = JsonFile::read(&registry, edits)?;
        let server = state.content.get(SERVERS).and_then(|servers| servers[MCP_SERVER].as_object());
        for (key, value) in server.into_iter().flatten() {
            // An empty table holds nothing that the user could lose.
            ensure!(
                ["type", "command", "args"].contains(&key.as_str()) || *value == json!({}),
                "`{key}` under {SERVERS}.{MCP_SERVER} in {} is not ours, so nothing was changed; delete or move it first",
                registry.display()
            );
        }
        if let Some(Value::Object(servers)) = state.content.get_mut(SERVERS)
            && servers.shift_remove(MCP_SERVER).is_some()
        {
            state.prune(&[SERVERS]);
        }
        let had_server = state.save(edits)?;

        let mut settings = JsonFile::read(&root.join("settings.json"), edits)?;
        if let Some(permissions) = settings.content.get_mut("permissions")
            && let Some(Value::Array(rules)) = permissions.get_mut("allow")
            && rules.contains(&rule())
        {
            rules.retain(|allowed| *allowed != rule());
            // We add `allow` as the last key. Anywhere else it is the user's, and stays even if
            // empty.
            let keys = settings.content["permissions"].as_object().map(Map::keys);
            if keys.and_then(Iterator::last).is_some_and(|key| key == "allow") {
                settings.prune(&["permissions", "allow"]);
            }
        }
        let had_rule = settings.save(edits)?;
        let done = if had_server || had_rule { "is removed" } else { "is not installed" };
        Ok(format!("the tool for executions {done} in {}", registry.display()))
    }
}

fn rule() -> Value {
    format!("mcp__{MCP_SERVER}__{TOOL_NAME}").into()
}
