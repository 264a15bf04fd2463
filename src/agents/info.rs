//! The names that an agent uses: of its program, its folder, its variables and its flags.

use std::path::{Path, PathBuf};

use crate::model::session::Provider;
use crate::system::host::LocalHost;

/// In the lists of variables, a name that ends in `*` stands for every name that begins like it.
pub struct AgentInfo {
    pub provider: Provider,
    /// The agent's command.
    pub program: &'static str,
    /// The flag that takes a first prompt. Without one, the prompt is a plain argument.
    pub prompt_flag: Option<&'static str>,
    /// The command to type that ends the agent. `None` if SIGTERM ends it as cleanly.
    pub quit_command: Option<&'static str>,
    /// The usual places for the agent's folder under the home folder, with the default first.
    pub usual_roots: &'static [&'static str],
    /// The variable that moves the agent's folder.
    pub root_variable: &'static str,
    /// The name of the agent's folder, if `root_variable` names only the folder around it.
    pub root_name: Option<&'static str>,
    /// Other variables that move its files. A service gets a copy, so none may hold a secret.
    pub path_variables: &'static [&'static str],
    /// The variables that choose its account, server and rights.
    pub account_variables: &'static [&'static str],
    /// The variables that it sets for its commands, which a new agent must not inherit.
    pub own_variables: &'static [&'static str],
    /// A variable that only its commands have. If it holds a session's id, that session runs them.
    pub command_variable: &'static str,
    /// The variables of its process that `Agent::carry_over` reads.
    pub launch_variables: &'static [&'static str],
    /// The name of the agent's channel, as in "through its inbox".
    pub channel_name: &'static str,
    /// Explains why an open dialog cannot be answered from here, with the fix if there is one.
    pub why_unanswerable: &'static str,
    /// The agent reports its quota only to its `Part::Figures` integration.
    pub quota_needs_integration: bool,
}

impl AgentInfo {
    pub fn default_root(&self, home: &Path) -> PathBuf {
        home.join(self.usual_roots[0])
    }

    /// The agent's folder, if `root_variable` is set to `named`.
    pub fn root_at(&self, named: PathBuf) -> PathBuf {
        self.root_name.map(|name| named.join(name)).unwrap_or(named)
    }

    /// The value of `root_variable` that makes `root` the agent's folder.
    pub fn root_value<'r>(&self, root: &'r Path) -> &'r Path {
        self.root_name.and(root.parent()).unwrap_or(root)
    }

    /// The folder that this process's own environment chooses for the agent, if it chooses one.
    pub fn root_here(&self, host: &LocalHost) -> Option<PathBuf> {
        host.path_var(self.root_variable).map(|named| self.root_at(named))
    }
}
