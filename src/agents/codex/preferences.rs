//! The settings that move the point at which Codex compacts. Its rollouts record only the window.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use serde::Deserialize;

use crate::agents::ScanContext;
use crate::agents::shared::discovery::cache::{SettingsFile, SettingsFiles};
use crate::system::files::{self, MIB};
use crate::system::process::Launch;

const SYSTEM: &str = "/etc/codex/config.toml";

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Config {
    pub model_reasoning_effort: Option<String>,
    model_auto_compact_token_limit: Option<u64>,
    model_auto_compact_token_limit_scope: Option<String>,
    model_post_turn_compact_threshold_percent: Option<u64>,
    /// Older releases keep profiles in this file, and newer ones each in its own.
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
    /// The limit leaves out what a conversation starts with, and may then be up to the whole window.
    pub counts_growth: bool,
    /// It also compacts when a turn ends at this share of the window.
    pub after_turn_pct: Option<u64>,
}

impl SettingsFile for Config {
    fn read(path: &Path) -> io::Result<Self> {
        toml::from_str(&files::read_text(path, MIB)?).map_err(io::Error::other)
    }
}

impl Config {
    /// What a process's flags set, the last first.
    pub fn of_flags(launch: &Launch) -> Vec<Self> {
        // A value that is not TOML is a string.
        let parse = |setting: &str| {
            let (key, value) = setting.split_once('=')?;
            toml::from_str(setting).or_else(|_| toml::from_str(&format!("{key}={value:?}"))).ok()
        };
        let profile = launch.options(&["-p", "--profile"]).next().map(str::to_owned);
        let set = launch.options(&["-c", "--config"]).filter_map(parse);
        [Self { profile, ..Self::default() }].into_iter().chain(set).collect()
    }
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
        let own = self.own(&root.join("config.toml")).unwrap_or_default();
        let mut layers = flags.to_vec();
        // A project's files count from the folder that is trusted down.
        let folders: Vec<&Path> =
            cwd.map(Path::new).into_iter().flat_map(Path::ancestors).collect();
        let trust = |(at, folder): (usize, &&Path)| {
            Some((at, own.projects.get(folder.to_str()?)?.trust_level.as_deref()?))
        };
        if let Some((top, "trusted")) = folders.iter().enumerate().find_map(trust) {
            let projects = folders[..=top]
                .iter()
                .map(|folder| folder.join(".codex"))
                .filter(|folder| folder != root);
            layers.extend(
                projects.filter_map(|folder| self.in_project(&folder.join("config.toml"), scan)),
            );
        }
        if let Some(name) = flags.iter().chain([&own]).find_map(|layer| layer.profile.as_ref()) {
            layers.extend(
                self.own(&root.join(format!("{name}.config.toml")))
                    .or_else(|| own.profiles.get(name).cloned()),
            );
        }
        layers.push(own);
        layers.extend(self.own(&SYSTEM.into()).filter(|_| !scan.host.is_isolated()));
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
