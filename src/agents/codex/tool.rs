//! Registering our MCP server in Codex's `config.toml`. A flag would take Codex off its shared server.

use std::path::Path;

use anyhow::{Context, Result};
use toml_edit::{Array, DocumentMut, Item, Table, value};

use crate::agents::{Integration, MCP_SERVER, TOOL_BENEFIT};
use crate::system::files::{self, Durability, MIB};
use crate::system::host::Host;

const SERVERS: &str = "mcp_servers";
/// Codex passes on only the variables that are named.
const VARIABLES: [&str; 3] = ["CODEX_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"];

pub struct Tool;

impl Integration for Tool {
    fn benefit(&self) -> &'static str {
        TOOL_BENEFIT
    }

    fn is_installed(&self, root: &Path) -> bool {
        read(&root.join("config.toml")).is_ok_and(|config| {
            config.get(SERVERS).and_then(|servers| servers.get(MCP_SERVER)).is_some()
        })
    }

    fn set(&self, root: &Path, host: &Host, remove: bool) -> Result<String> {
        let path = root.join("config.toml");
        let (mut config, shown) = (read(&path)?, path.display());
        if remove && !self.is_installed(root) {
            return Ok(format!("the tool for executions is not installed in {shown}"));
        }
        let mut unnamed = Table::new();
        unnamed.set_implicit(true);
        let servers = config.entry(SERVERS).or_insert(Item::Table(unnamed)).as_table_like_mut();
        let servers = servers.with_context(|| {
            format!("{SERVERS} in {shown} is no table, so it was left as it is; mend it first")
        })?;
        servers.remove(MCP_SERVER);
        if !remove {
            let mut server = Table::new();
            server["command"] = value(&*host.own_program()?.to_string_lossy());
            server["args"] = value(Array::from_iter(["mcp"]));
            server["env_vars"] = value(Array::from_iter(VARIABLES));
            server["default_tools_approval_mode"] = value("approve");
            servers.insert(MCP_SERVER, Item::Table(server));
        }
        files::write_atomic(&path, config.to_string().as_bytes(), Durability::Synced)
            .with_context(|| format!("cannot write {shown}"))?;
        Ok(format!(
            "the tool for executions is {} in {shown}",
            if remove { "removed" } else { "installed for new sessions" }
        ))
    }
}

fn read(path: &Path) -> Result<DocumentMut> {
    let parse = || match files::read_text(path, MIB) {
        Err(error) if files::is_absent(&error) => Ok(DocumentMut::new()),
        text => anyhow::Ok(text?.parse()?),
    };
    parse().with_context(|| {
        format!("{} cannot be read, so it was left as it is; mend it first", path.display())
    })
}
