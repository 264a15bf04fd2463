//! Merges flags, the file and the defaults, in that precedence, as `model::settings` defines them.

pub mod check;
pub mod file;
pub mod flags;
pub mod reload;
pub mod schema;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

pub use self::check::SettingsError;
use crate::model::settings::{SPECS, Settings, Spec};
use crate::model::status::SettingSource;
use crate::system::host::LocalHost;

/// The raw keys and values from one source: the flags or the file.
pub type Layer = Map<String, Value>;

/// Where one run's settings come from.
#[derive(Clone, Debug)]
pub struct Origin {
    pub host: LocalHost,
    pub flags: Layer,
    /// `None` under `--no-config`.
    pub file: Option<PathBuf>,
}

/// Settings with every path made absolute.
#[derive(Clone, Debug, PartialEq)]
pub struct Resolved {
    pub settings: Settings,
    pub sources: BTreeMap<String, SettingSource>,
    pub state_file: PathBuf,
    pub status_file: PathBuf,
}

impl Origin {
    /// Whether no flag or variable has changed a setting, or chosen another settings or state file.
    pub fn is_usual(&self) -> bool {
        let plain = LocalHost::isolated(&self.host.home);
        self.flags.is_empty()
            && self.file == Some(plain.config_file())
            && self.host.state_dir() == plain.state_dir()
    }

    pub fn has_dry_run_flag(&self) -> bool {
        self.flags.get("dry-run") == Some(&true.into())
    }

    /// Returns the settings that a command would have without its flags, and those without its
    /// variables too. A settings file that is not valid gives the defaults.
    pub fn usual_settings(&self) -> impl Iterator<Item = Resolved> {
        [self.host.clone(), LocalHost::isolated(&self.host.home)].into_iter().filter_map(|host| {
            let plain = Self { file: Some(host.config_file()), flags: Layer::new(), host };
            plain.load().or_else(|_| plain.resolve(&Layer::new())).ok()
        })
    }

    pub fn load(&self) -> Result<Resolved, SettingsError> {
        let Some(path) = &self.file else { return self.resolve(&Layer::new()) };
        let layer = file::read(path)?;
        self.resolve(&layer).map_err(|error| {
            let is_from_file = |key| layer.contains_key(key) && !self.flags.contains_key(key);
            if error.options.iter().any(is_from_file) { error.in_file(path) } else { error }
        })
    }

    /// The settings that would be in force if the file held `from_file`.
    pub fn resolve(&self, from_file: &Layer) -> Result<Resolved, SettingsError> {
        let mut merged = Layer::new();
        let mut sources = BTreeMap::new();
        for spec in SPECS {
            let (value, source) = match (self.flags.get(spec.key), from_file.get(spec.key)) {
                (Some(value), _) => (Some(value), SettingSource::Cli),
                (None, Some(value)) => (Some(value), SettingSource::File),
                (None, None) => (None, SettingSource::Default),
            };
            merged.extend(value.map(|value| (spec.key.to_owned(), value.clone())));
            sources.insert(spec.key.to_owned(), source);
        }
        let mut settings = check::settings(merged)?;

        // Paths from flags are absolute already. Those in the file are relative to its folder,
        // because a service has no useful current folder.
        let base = self.file.as_deref().and_then(Path::parent);
        let absolute = |path: &Path| self.host.absolute(path, base);
        for path in settings.paths_mut() {
            *path = absolute(path);
        }
        // Agents record the real path of their folder, and on macOS even `/tmp` is a symlink.
        for folder in settings.folder_filters_mut() {
            *folder = std::fs::canonicalize(absolute(folder)).unwrap_or_else(|_| absolute(folder));
        }
        let or_default = |setting: &mut Option<PathBuf>, name: &str| {
            setting.get_or_insert_with(|| self.host.state_dir().join(name)).clone()
        };
        let state_file = or_default(&mut settings.state_file, "state.json");
        let status_file = or_default(&mut settings.status_file, "status.json");
        if state_file == status_file {
            let message = "state-file and status-file must be different files";
            return Err(SettingsError::about(&["state-file", "status-file"], message));
        }
        Ok(Resolved { settings, sources, state_file, status_file })
    }
}

/// Every setting's value by its key.
pub fn values(settings: &Settings) -> Layer {
    match serde_json::to_value(settings) {
        Ok(Value::Object(values)) => values,
        _ => Layer::new(),
    }
}

pub fn default_value(spec: &Spec) -> Value {
    values(&Settings::default()).remove(spec.key).unwrap_or_default()
}

/// A value as a person would type it.
pub fn shown(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            items.iter().map(shown).collect::<Vec<_>>().join(",")
        }
        other => other.to_string(),
    }
}
