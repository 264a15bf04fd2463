//! Pi's settings files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::branch::ModelName;
use super::jsonc;
use crate::agents::shared::discovery::cache::SharedFiles;

const DEFAULT_RESERVE: u64 = 16_384;

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SettingsFile {
    pub session_dir: Option<PathBuf>,
    cache_warming: Option<String>,
    compaction: Compaction,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Compaction {
    enabled: Option<bool>,
    reserve_tokens: Option<u64>,
    /// By `provider/id`.
    model_overrides: HashMap<String, Compaction>,
}

pub struct Preferences {
    /// How far short of the window Pi compacts, if it does.
    pub reserve: Option<u64>,
    pub warms_when_idle: bool,
}

pub type Files = SharedFiles<SettingsFile>;

impl Files {
    /// The `settings.json` in a folder.
    pub fn read(&mut self, folder: &Path) -> SettingsFile {
        let path = folder.join("settings.json");
        self.check(&path, jsonc::read);
        self.get(&path).cloned().unwrap_or_default()
    }

    pub fn preferences(
        &mut self,
        root: &Path,
        cwd: Option<&str>,
        model: &ModelName,
    ) -> Preferences {
        let own = self.read(root);
        let project = cwd.map(|cwd| self.read(&Path::new(cwd).join(".pi"))).unwrap_or_default();
        let layers = [&project.compaction, &own.compaction];
        let key = format!("{}/{}", model.provider, model.id);
        let for_model = layers.iter().filter_map(|layer| layer.model_overrides.get(&key));
        let reserve = for_model.chain(layers).find_map(|layer| layer.reserve_tokens);
        let enabled = layers.iter().find_map(|layer| layer.enabled).unwrap_or(true);
        Preferences {
            reserve: enabled.then_some(reserve.unwrap_or(DEFAULT_RESERVE)),
            warms_when_idle: own.cache_warming.is_none_or(|mode| mode == "idle"),
        }
    }
}
