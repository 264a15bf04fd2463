//! A model's limits and the settings for compaction, from OpenCode's own files. Our plugin reports
//! both, so these files are read only without it.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::message::ModelName;
use crate::agents::ScanContext;
use crate::agents::shared::discovery::cache::{SettingsFile, SettingsFiles};
use crate::agents::shared::jsonc;
use crate::model::session::WindowSource;
use crate::system::files::{self, Cached, MIB};
use crate::system::host::LocalHost;

/// The names of a folder's settings files. Of two that set the same thing, the later wins.
const NAMES: [&str; 2] = ["opencode.json", "opencode.jsonc"];

#[derive(Clone, Copy, Deserialize)]
pub struct Limits {
    pub context: u32,
    pub input: Option<u32>,
    #[serde(default)]
    pub output: u32,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Compaction {
    pub auto: Option<bool>,
    pub reserved: Option<u32>,
}

pub struct Preferences {
    pub limits: Option<(Limits, WindowSource)>,
    pub compaction: Compaction,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    provider: Catalogue,
    compaction: Compaction,
}

#[derive(Clone, Default, Deserialize)]
struct Catalogue(HashMap<String, ProviderEntry>);

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct ProviderEntry {
    models: HashMap<String, ModelEntry>,
}

#[derive(Clone, Deserialize)]
struct ModelEntry {
    limit: Option<Limits>,
}

#[derive(Default)]
pub struct Files {
    pub settings: SettingsFiles<Config>,
    /// The catalogue of models that OpenCode downloads.
    catalogue: Cached<Catalogue>,
}

impl SettingsFile for Config {
    fn read(path: &Path) -> io::Result<Self> {
        jsonc::read(path)
    }
}

impl Catalogue {
    fn limits(&self, model: &ModelName) -> Option<Limits> {
        self.0.get(&model.provider)?.models.get(&model.id)?.limit
    }
}

/// The folder of OpenCode's settings, which is not the folder of its data.
pub fn folder(host: &LocalHost) -> PathBuf {
    host.config_home().join("opencode")
}

impl Files {
    pub fn of(&mut self, cwd: &Path, model: &ModelName, scan: &ScanContext<'_>) -> Preferences {
        let mut configs: Vec<Config> = Vec::new();
        configs.extend(
            NAMES.iter().filter_map(|name| self.settings.own(&folder(scan.host).join(name))),
        );
        configs.extend(
            NAMES.iter().filter_map(|name| self.settings.in_project(&cwd.join(name), scan)),
        );
        let compaction = Compaction {
            auto: configs.iter().rev().find_map(|config| config.compaction.auto),
            reserved: configs.iter().rev().find_map(|config| config.compaction.reserved),
        };
        let chosen = configs.iter().rev().find_map(|config| config.provider.limits(model));
        let limits = chosen.map(|limits| (limits, WindowSource::AgentSettings)).or_else(|| {
            let path = scan.host.cache_home().join("opencode/models.json");
            let catalogue =
                self.catalogue.refresh(&path, |path| files::read_json(path, 64 * MIB))?;
            Some((catalogue.limits(model)?, WindowSource::Agent))
        });
        Preferences { limits, compaction }
    }
}
