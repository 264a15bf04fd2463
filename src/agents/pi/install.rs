//! Putting our extensions into Pi's folder, and taking them out.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::workers;
use crate::agents::shared::extension::script::Script;
use crate::agents::{Integration, TOOL_BENEFIT};
use crate::model::execution;
use crate::system::edits::Edits;
use crate::system::files::{self, Durability};
use crate::system::host::LocalHost;

pub struct Extension {
    place: &'static str,
    source: &'static str,
    /// The JSON definition of the tool that the extension adds to Pi. The tool runs our binary.
    tool: Option<&'static str>,
    benefit: &'static str,
}

pub const EXTENSION: Extension = Extension {
    place: "extensions/agent-watchdog.js",
    source: include_str!("../../../assets/pi-extension.js"),
    tool: None,
    benefit: "ties each Pi to its session for certain, shows its dialogs and lets it take messages",
};
pub const EXECUTIONS: Extension = Extension {
    place: "extensions/agent-watchdog-executions.js",
    source: include_str!("../../../assets/pi-executions.js"),
    tool: Some(execution::TOOL),
    benefit: TOOL_BENEFIT,
};
pub const WORKERS: Extension = Extension {
    place: "extensions/agent-watchdog-workers.js",
    source: include_str!("../../../assets/pi-workers.js"),
    tool: Some(workers::TOOL),
    benefit: "gives it workers that can be seen, steered and bounded",
};

impl Extension {
    fn script(&self, root: &Path) -> Script {
        Script(root.join(self.place))
    }

    fn source(&self, host: &LocalHost) -> Result<String> {
        let Some(tool) = self.tool else { return Ok(self.source.to_owned()) };
        let source = self.source.replace("\"@TOOL@\"", &serde_json::to_string(tool)?);
        let program = serde_json::to_string(&host.own_program()?)?;
        Ok(source.replace("\"@PROGRAM@\"", &program))
    }
}

impl Integration for Extension {
    fn benefit(&self) -> &'static str {
        self.benefit
    }

    fn is_installed(&self, root: &Path, _: &LocalHost) -> bool {
        self.script(root).installed().is_some()
    }

    fn is_outdated(&self, root: &Path, host: &LocalHost) -> bool {
        self.source(host).is_ok_and(|source| self.script(root).differs_from(&source))
    }

    fn installed_program(&self, root: &Path, _: &LocalHost) -> Option<String> {
        let source = self.script(root).installed()?;
        let literal = source.lines().find_map(|line| line.strip_prefix("const PROGRAM = "))?;
        serde_json::from_str(literal.strip_suffix(';')?).ok()
    }

    fn install(&self, root: &Path, host: &LocalHost, edits: &mut Edits) -> Result<String> {
        let done = self.script(root).install(&self.source(host)?, edits)?;
        Ok(format!("{done}; /reload loads it into a running Pi"))
    }

    fn remove(&self, root: &Path, _: &LocalHost, edits: &mut Edits) -> Result<String> {
        let script = self.script(root);
        if script.installed().is_some() {
            edits.discard_if_empty(script.0.with_file_name(""));
        }
        script.remove("/reload unloads it from a running Pi", edits)
    }
}

/// Writes a copy of our main extension to `folder`, for a new Pi to load with `--extension`, and
/// returns its path. `None` if the extension is already installed in `root`.
pub fn copy_unless_installed(root: &Path, folder: &Path) -> std::io::Result<Option<PathBuf>> {
    if root.join(EXTENSION.place).exists() {
        return Ok(None);
    }
    let copy = folder.join("pi-extension.js");
    files::write_atomic(&copy, EXTENSION.source.as_bytes(), Durability::Cached).map(|()| Some(copy))
}
