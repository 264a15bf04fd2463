//! Registering our MCP server with Claude Code, and allowing its one tool.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::install::{read, write};
use crate::agents::{Integration, MCP_SERVER, TOOL_BENEFIT};
use crate::model::execution::TOOL_NAME;
use crate::system::host::Host;

pub struct Tool;

impl Integration for Tool {
    fn benefit(&self) -> &'static str {
        TOOL_BENEFIT
    }

    fn is_installed(&self, root: &Path) -> bool {
        read(&root.join("settings.json")).is_ok_and(|settings| {
            Value::Object(settings)["permissions"]["allow"]
                .as_array()
                .is_some_and(|rules| rules.contains(&rule()))
        })
    }

    fn set(&self, root: &Path, host: &Host, remove: bool) -> Result<String> {
        let registry = if *root == host.home.join(".claude") { host.home.as_path() } else { root }
            .join(".claude.json");
        let (path, rule) = (root.join("settings.json"), rule());
        let (mut state, mut settings) = (read(&registry)?, read(&path)?);
        let before = (state.clone(), settings.clone());
        if remove {
            if let Some(Value::Object(servers)) = state.get_mut("mcpServers") {
                servers.shift_remove(MCP_SERVER);
            }
            if let Some(Value::Array(rules)) =
                settings.get_mut("permissions").and_then(|own| own.get_mut("allow"))
            {
                rules.retain(|own| *own != rule);
            }
        } else {
            let odd = |file: &Path| {
                format!(
                    "{} is not as Claude Code takes it, so it was left as it is; mend it first",
                    file.display()
                )
            };
            let servers = state
                .entry("mcpServers")
                .or_insert(json!({}))
                .as_object_mut()
                .with_context(|| odd(&registry))?;
            servers.insert(
                MCP_SERVER.into(),
                json!({"type": "stdio", "command": host.own_program()?, "args": ["mcp"]}),
            );
            let permissions = settings.entry("permissions").or_insert(json!({})).as_object_mut();
            let rules = permissions
                .and_then(|own| own.entry("allow").or_insert(json!([])).as_array_mut())
                .with_context(|| odd(&path))?;
            rules.extend((!rules.contains(&rule)).then_some(rule));
        }
        let changes = [(&registry, state, before.0), (&path, settings, before.1)];
        let changed: Vec<_> =
            changes.into_iter().filter(|(_, now, before)| now != before).collect();
        let done = match (remove, changed.is_empty()) {
            (true, true) => "is not installed",
            (true, false) => "is removed",
            (false, _) => "is installed for new sessions",
        };
        changed.into_iter().try_for_each(|(file, content, _)| write(file, content))?;
        Ok(format!("the tool for executions {done} in {}", registry.display()))
    }
}

fn rule() -> Value {
    format!("mcp__{MCP_SERVER}__{TOOL_NAME}").into()
}
