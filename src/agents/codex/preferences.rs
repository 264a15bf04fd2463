//! The settings that decide when Codex compacts and what a new thread may do.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use serde::Deserialize;

use super::permissions::SandboxAccess;
use crate::agents::ScanContext;
use crate::agents::shared::discovery::cache::{SettingsFile, SettingsFiles};
use crate::system::checkout::Checkout;
use crate::system::files::{self, MIB};
use crate::system::process::Launch;

const SYSTEM: &str = "/etc/codex/config.toml";

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Config {
    pub model_reasoning_effort: Option<String>,
    pub sandbox_mode: Option<String>,
    pub sandbox_workspace_write: SandboxAccess,
    pub approval_policy: Option<toml::Value>,
    pub approvals_reviewer: Option<String>,
    pub default_permissions: Option<String>,
    model_auto_compact_token_limit: Option<u64>,
    model_auto_compact_token_limit_scope: Option<String>,
    model_post_turn_compact_threshold_percent: Option<u64>,
    /// The name of the selected profile. Older Codex releases define it under `profiles`, and newer
    /// ones in `<name>.config.toml`.
    profile: Option<String>,
    profiles: HashMap<String, Config>,
    projects: HashMap<String, Project>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct Project {
    trust_level: Option<String>,
}

pub struct Compaction {
    pub limit: Option<u64>,
    /// `limit` excludes the conversation's initial tokens, so the context may fill the window.
    pub counts_growth: bool,
    /// Codex also compacts when a turn ends with this percentage of the window in use.
    pub after_turn_pct: Option<u64>,
}

impl SettingsFile for Config {
    fn read(path: &Path) -> io::Result<Self> {
        toml::from_str(&files::read_text(path, MIB)?).map_err(io::Error::other)
    }
}

impl Config {
    /// The settings that a process's flags give, with the last flag first.
    pub fn of_flags(launch: &Launch) -> Vec<Self> {
        // A value that does not parse as TOML is taken as a string.
        let parse = |setting: &str| {
            let (key, value) = setting.split_once('=')?;
            toml::from_str(setting).or_else(|_| toml::from_str(&format!("{key}={value:?}"))).ok()
        };
        let profile = launch.options(&["-p", "--profile"]).next().map(str::to_owned);
        let set = launch.options(&["-c", "--config"]).filter_map(parse);
        [Self { profile, ..Self::default() }].into_iter().chain(set).collect()
    }
}

#[derive(Clone, Copy)]
pub enum Scope {
    User,
    Project,
    System,
}

/// The layers of settings that apply in `cwd`, from the highest precedence to the lowest. If
/// `checkout` is a worktree, it is trusted when its main checkout is.
pub fn layers(
    root: &Path,
    cwd: Option<&str>,
    checkout: Option<&Checkout>,
    flags: &[Config],
    mut read: impl FnMut(&Path, Scope) -> Option<Config>,
) -> Vec<Config> {
    let user = read(&root.join("config.toml"), Scope::User).unwrap_or_default();
    let mut layers = flags.to_vec();
    // Project settings apply only in the trusted folder and the folders below it.
    let folders: Vec<&Path> = cwd.map(Path::new).into_iter().flat_map(Path::ancestors).collect();
    let trust = |(at, folder): (usize, &&Path)| {
        Some((at, user.projects.get(folder.to_str()?)?.trust_level.as_deref()?))
    };
    let inherited = || {
        let Checkout { top, repo, .. } = checkout?;
        trust((folders.iter().position(|folder| folder == top)?, &repo.as_path()))
    };
    if let Some((top, "trusted")) = folders.iter().enumerate().find_map(trust).or_else(inherited) {
        let projects = folders[..=top].iter().map(|folder| folder.join(".codex"));
        for folder in projects.filter(|folder| folder != root) {
            layers.extend(read(&folder.join("config.toml"), Scope::Project));
        }
    }
    if let Some(name) = flags.iter().chain([&user]).find_map(|layer| layer.profile.as_ref()) {
        let file = read(&root.join(format!("{name}.config.toml")), Scope::User);
        layers.extend(file.or_else(|| user.profiles.get(name).cloned()));
    }
    layers.push(user);
    layers.extend(read(Path::new(SYSTEM), Scope::System));
    layers
}

/// Reads the layers that a new thread of this process would get, and says whether all could be read.
pub fn for_new_thread(root: &Path, cwd: Option<&str>, launch: &Launch) -> (Vec<Config>, bool) {
    let checkout = cwd.and_then(|cwd| Checkout::around(Path::new(cwd)));
    let mut is_readable = true;
    let layers = layers(root, cwd, checkout.as_ref(), &Config::of_flags(launch), |path, _| {
        let config = Config::read(path);
        is_readable &= config.as_ref().err().is_none_or(files::is_absent);
        config.ok()
    });
    (layers, is_readable)
}

pub type Files = SettingsFiles<Config>;

impl Files {
    pub fn compaction(
        &mut self,
        root: &Path,
        cwd: Option<&str>,
        flags: &[Config],
        scan: &ScanContext<'_>,
    ) -> Compaction {
        let layers = layers(root, cwd, None, flags, |path, scope| match scope {
            Scope::Project => self.in_project(&path.to_owned(), scan),
            Scope::System if scan.host.is_isolated() => None,
            Scope::User | Scope::System => self.own(&path.to_owned()),
        });
        let scope =
            layers.iter().find_map(|layer| layer.model_auto_compact_token_limit_scope.as_deref());
        Compaction {
            limit: layers.iter().find_map(|layer| layer.model_auto_compact_token_limit),
            counts_growth: scope == Some("body_after_prefix"),
            after_turn_pct: layers
                .iter()
                .find_map(|layer| layer.model_post_turn_compact_threshold_percent),
        }
    }
}
