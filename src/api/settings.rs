//! Changing the settings file. A running engine sees the change by itself.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::{Client, Daemon};
use crate::model::caller::Caller;
use crate::model::error::{ApiError, ApiResult};
/// Edits the settings file. `config` and `install` call this without a `Client`, since they must
/// work on a file that does not load.
pub use crate::settings::file::edit as save;
use crate::settings::reload::LiveSettings;
use crate::settings::{Layer, SettingsError, file};
use crate::system::host::LocalHost;
use crate::system::socket;
use crate::system::state_dir::StateDir;

const PATIENCE: Duration = Duration::from_secs(1);
const CHANGE: &str = "change a setting";

/// Fails if an agent runs this process. Only a person may change the settings, since they hold the
/// limits and the consent to messages.
pub fn may_change(host: &LocalHost) -> ApiResult<()> {
    super::client::caller_of(host).must_be_person(CHANGE)
}

/// Refuses an agent that would act beside the person's state file. Their engine would have no
/// record of the agent's prompts, and would take them for a person's.
pub(super) fn may_use_state_file(live: &LiveSettings, caller: &Caller) -> ApiResult<()> {
    if *caller != Caller::Agent {
        return Ok(());
    }
    for usual in live.origin.usual_settings() {
        // Engines on different state files may share a status file, so the usual one is asked first.
        let is_held = socket::connect(&StateDir::of(&usual.state_file).socket(), PATIENCE).is_ok();
        let in_use = Daemon::state_file_in_use(&usual.status_file).filter(|_| !is_held);
        if let Some(theirs) = in_use.or(Some(usual.state_file).filter(|file| file.exists()))
            && theirs != live.current.state_file
        {
            caller.must_be_person(&format!("use another state file than {}", theirs.display()))?;
        }
    }
    Ok(())
}

impl Client {
    /// Reads the settings file without validating it.
    pub fn saved_settings(&self) -> ApiResult<Layer> {
        file::read_unchecked(self.settings_file()?).map_err(|error| ApiError::failed(error.message))
    }

    /// Saves one setting, unless the file's value is no longer `was`. `None` means an absent key.
    pub fn save_setting(
        &self,
        key: &str,
        was: Option<&Value>,
        value: Option<Value>,
    ) -> ApiResult<String> {
        self.caller().must_be_person(CHANGE)?;
        let (path, now) = (self.settings_file()?, self.saved_settings()?.remove(key));
        if now.as_ref() != was {
            return Err(ApiError::refused(format!(
                "{key} was changed to {} in the file meanwhile, so nothing was saved; save again to replace that",
                now.map_or("its default".into(), |now| now.to_string())
            )));
        }
        let done = if value.is_some() { "Saved" } else { "Reset" };
        save(path, &[(key.to_owned(), value)]).map_err(|error| match error.downcast() {
            Ok(SettingsError { message, .. }) => ApiError::refused(message),
            Err(error) => ApiError::failed(error),
        })?;
        Ok(format!("{done} {key} in {}", path.display()))
    }

    fn settings_file(&self) -> ApiResult<&Path> {
        let file = self.live.origin.file.as_deref();
        file.ok_or_else(|| ApiError::refused("the engine runs with --no-config"))
    }
}
