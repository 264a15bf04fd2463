//! Keeping a running engine's settings in step with the file.

use std::time::{Duration, Instant};

use super::{Layer, Origin, Resolved, SettingsError, values};
use crate::model::settings::Settings;
use crate::model::status::{ConfigError, ConfigFile};
use crate::model::time::Timestamp;
use crate::system::files::Stamp;

/// How long a changed file must stay the same before it is read. Editors empty or move a file
/// before they write it, and reading it then would reset every setting.
pub const SETTLE: Duration = Duration::from_millis(150);

#[derive(Clone)]
pub struct LiveSettings {
    pub origin: Origin,
    pub current: Resolved,
    pub error: Option<ConfigError>,
    stamp: Option<Stamp>,
    changed_at: Option<Instant>,
    needs_restart: bool,
}

#[derive(PartialEq)]
pub enum Reload {
    Unchanged,
    /// The file was applied, and these keys have new values.
    Applied(Vec<String>),
    /// The file is invalid. The old values stay, and `LiveSettings::error` says why.
    Broken,
}

impl LiveSettings {
    /// Loads the settings. With `tolerate`, a bad file leaves the flags and defaults in force.
    pub fn load(origin: Origin, tolerate: bool) -> Result<Self, SettingsError> {
        let stamp = stamp(&origin);
        let (current, error) = match origin.load() {
            Ok(current) => (current, None),
            Err(error) if tolerate && error.file.is_some() => {
                (origin.resolve(&Layer::new())?, Some(config_error(&origin, error)))
            }
            Err(error) => return Err(error),
        };
        Ok(Self { origin, current, error, stamp, changed_at: None, needs_restart: false })
    }

    pub fn refresh(&mut self) -> Reload {
        let stamp = stamp(&self.origin);
        if stamp != self.stamp {
            self.stamp = stamp;
            self.changed_at = Some(Instant::now());
        }
        if self.changed_at.is_none_or(|changed| changed.elapsed() < SETTLE) {
            return Reload::Unchanged;
        }
        self.changed_at = None;
        match self.reload() {
            Ok(mut next) => {
                // The state file cannot move while an engine runs, because the paths of the lock
                // and the socket derive from it.
                self.needs_restart = next.state_file != self.current.state_file;
                next.state_file.clone_from(&self.current.state_file);
                next.settings.state_file = Some(next.state_file.clone());
                let (old, mut changed) = (values(&self.current.settings), values(&next.settings));
                changed.retain(|key, value| old.get(key) != Some(value));
                self.current = next;
                self.error = None;
                Reload::Applied(changed.into_iter().map(|(key, _)| key).collect())
            }
            Err(error) => {
                let error = config_error(&self.origin, error);
                let known = self.error.as_ref().is_some_and(|old| old.message == error.message);
                self.error = Some(error);
                if known { Reload::Unchanged } else { Reload::Broken }
            }
        }
    }

    /// Loads the settings again. It fails if the file is gone and that would change a cost limit.
    fn reload(&self) -> Result<Resolved, SettingsError> {
        let next = self.origin.load()?;
        let limits = |settings: &Settings| (settings.cost_limit, settings.daily_cost_limit);
        if self.stamp.is_none() && limits(&next.settings) != limits(&self.current.settings) {
            let message = "it is gone; put it back, or write {} in it for the defaults";
            return Err(SettingsError::about(&[], message));
        }
        Ok(next)
    }

    pub fn is_settling(&self) -> bool {
        self.changed_at.is_some()
    }

    pub fn file(&self) -> Option<ConfigFile> {
        let path = self.origin.file.as_ref()?.to_string_lossy().into_owned();
        Some(ConfigFile { path, changed_since_load: self.needs_restart || self.error.is_some() })
    }
}

fn stamp(origin: &Origin) -> Option<Stamp> {
    Stamp::of(origin.file.as_ref()?).ok()
}

fn config_error(origin: &Origin, error: SettingsError) -> ConfigError {
    let path = origin.file.clone().unwrap_or_default().to_string_lossy().into_owned();
    ConfigError { message: error.message, path, at: Timestamp::now() }
}
