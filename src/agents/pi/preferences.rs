//! Pi's settings files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::branch::ModelName;
use crate::agents::ScanContext;
use crate::agents::shared::discovery::cache::{SettingsFile, SettingsFiles};
use crate::agents::shared::jsonc;

const DEFAULT_RESERVE: u64 = 16_384;

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct File {
    pub session_dir: Option<PathBuf>,
    cache_warming: Option<String>,
    compaction: Compaction,
    default_project_trust: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Compaction {
    enabled: Option<bool>,
    reserve_tokens: Option<u64>,
    /// Overrides for single models, keyed by `provider/id`.
    model_overrides: HashMap<String, Compaction>,
}

pub struct Preferences {
    /// Pi compacts when this many tokens of the window remain. `None` if compaction is off.
    pub reserve: Option<u64>,
    pub warms_when_idle: bool,
}

impl SettingsFile for File {
    fn read(path: &Path) -> std::io::Result<Self> {
        jsonc::read(path)
    }
}

/// `trust.json`: whether the settings in each folder, and in those under it, are to be used.
#[derive(Clone, Default, Deserialize)]
struct Trust(HashMap<PathBuf, Option<bool>>);

impl SettingsFile for Trust {
    fn read(path: &Path) -> std::io::Result<Self> {
        jsonc::read(path)
    }
}

#[derive(Default)]
pub struct Files {
    pub settings: SettingsFiles<File>,
    trust: SettingsFiles<Trust>,
}

impl Files {
    pub fn end_scan(&self, scan: &ScanContext<'_>) {
        self.settings.end_scan(scan);
        self.trust.end_scan(scan);
    }

    pub fn of_root(&self, root: &Path) -> File {
        self.settings.own(&root.join("settings.json")).unwrap_or_default()
    }

    pub fn preferences(
        &mut self,
        root: &Path,
        cwd: Option<&str>,
        model: &ModelName,
        scan: &ScanContext<'_>,
    ) -> Preferences {
        let user = self.of_root(root);
        let trust = self.trust.own(&root.join("trust.json")).unwrap_or_default();
        // A folder with no saved answer counts as trusted unless the default is `never`. Pi has
        // then asked the user, and a one-time yes leaves no trace.
        let is_trusted = |cwd: &&str| {
            Path::new(cwd)
                .ancestors()
                .find_map(|folder| *trust.0.get(folder)?)
                .unwrap_or(user.default_project_trust.as_deref() != Some("never"))
        };
        let path = cwd.filter(is_trusted).map(|cwd| Path::new(cwd).join(".pi/settings.json"));
        let project =
            path.and_then(|path| self.settings.in_project(&path, scan)).unwrap_or_default();
        let layers = [&project.compaction, &user.compaction];
        let key = format!("{}/{}", model.provider, model.id);
        let for_model = layers.iter().filter_map(|layer| layer.model_overrides.get(&key));
        let reserve = for_model.chain(layers).find_map(|layer| layer.reserve_tokens);
        let enabled = layers.iter().find_map(|layer| layer.enabled).unwrap_or(true);
        Preferences {
            reserve: enabled.then_some(reserve.unwrap_or(DEFAULT_RESERVE)),
            warms_when_idle: user.cache_warming.is_none_or(|mode| mode == "idle"),
        }
    }
}
