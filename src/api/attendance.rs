//! Telling the engine, even one that starts later, that a person is watching.

use std::path::PathBuf;

use super::Client;
use crate::engine::presence::PresenceMarker;
use crate::model::error::{ApiError, ApiResult};
use crate::system::lock::Lock;

/// The locks that tell the engine that a person is present. Dropping this releases them.
#[derive(Default)]
pub struct Attendance {
    state_file: PathBuf,
    attached: Option<Lock>,
    away: Option<Lock>,
    untouched: bool,
    failing: bool,
}

impl Attendance {
    /// Takes the presence locks beside the client's state file, unless they are held and intact. A
    /// lasting failure is returned only the first time.
    pub fn renew(&mut self, client: &Client) -> ApiResult<()> {
        let state_file = client.state_file();
        if state_file == self.state_file && self.attached.as_ref().is_some_and(Lock::is_intact) {
            return Ok(());
        }
        state_file.clone_into(&mut self.state_file);
        self.away = self.away.take().and_then(|_| PresenceMarker::Away.show(state_file).ok());
        let shown =
            if self.untouched { PresenceMarker::Untouched } else { PresenceMarker::Attached }
                .show(state_file);
        let was_failing = std::mem::replace(&mut self.failing, shown.is_err());
        self.attached = None;
        match shown {
            Ok(lock) => self.attached = Some(lock),
            Err(_) if was_failing => {}
            Err(error) => {
                return Err(ApiError::failed(format!(
                    "the lock that marks this TUI or page as open cannot be taken beside {}: {error}",
                    state_file.display()
                )));
            }
        }
        Ok(())
    }

    /// Tells the engine whether the person has pressed no key for the `away-after` period.
    pub fn set_untouched(&mut self, untouched: bool, client: &Client) -> ApiResult<()> {
        self.untouched = untouched;
        self.state_file.clear();
        self.renew(client)
    }

    /// Gives or withdraws the person's advance consent to automatic handoffs.
    pub fn set_away(&mut self, away: bool, client: &Client) -> ApiResult<()> {
        self.away = None;
        if away {
            client.caller().must_be_person("confirm messages in advance")?;
            client.refuse_in_dry_run()?;
            let shown = PresenceMarker::Away.show(&self.state_file);
            self.away = Some(shown.map_err(|error| {
                ApiError::failed(format!("your confirmation in advance cannot be saved: {error}"))
            })?);
        }
        Ok(())
    }
}
