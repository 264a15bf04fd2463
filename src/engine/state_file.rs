//! The state file, and the lock that makes it one engine's.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::model::error::{ApiError, ApiResult};
use crate::model::state::{STATE_VERSION, SavedState};
use crate::model::status::{Problem, ProblemKind};
use crate::model::time::Timestamp;
use crate::rules::delivery::receipt;
use crate::system::files::{self, Durability, MIB};
use crate::system::lock::{Lock, Locking};
use crate::system::signals;

const MAX_STATE: u64 = 32 * MIB;

pub struct StateFile {
    pub state: SavedState,
    path: PathBuf,
    /// Without it the state may be read, but not saved.
    lock: Option<Lock>,
    /// What the file holds.
    saved: Option<SavedState>,
    load_problem: Option<Problem>,
    save_problem: Option<Problem>,
}

impl StateFile {
    pub fn unlocked(path: &Path) -> Self {
        Self {
            state: SavedState::default(),
            path: path.to_owned(),
            lock: None,
            saved: None,
            load_problem: None,
            save_problem: None,
        }
    }

    /// Takes the lock and reads the state. The inner error says which engine holds the lock.
    pub fn try_lock(&mut self) -> Result<Result<(), String>> {
        let path = &self.path;
        signals::survive_file_size_limit()?;
        let locking = Lock::try_take(path).with_context(|| {
            format!("cannot lock {}; set state-file to a place that can be written", path.display())
        })?;
        let lock = match locking {
            Locking::Taken(lock) => lock,
            Locking::Held(holder) => return Ok(Err(holder)),
        };
        files::sweep_temporaries(path);
        (self.saved, self.load_problem) = match read(path) {
            Ok(saved) => (saved, None),
            Err(error) => (None, Some(set_aside(path, &error)?)),
        };
        (self.state, self.lock) = (self.saved.clone().unwrap_or_default(), Some(lock));
        receipt::commit_all(&mut self.state);
        Ok(Ok(()))
    }

    pub fn unlock(&mut self) {
        self.lock = None;
    }

    /// Reads the state as some engine last saved it.
    pub fn peek(&mut self) -> ApiResult<()> {
        let unreadable =
            |error| ApiError::failed(format!("{} cannot be read: {error}", self.path.display()));
        self.state = read(&self.path).map_err(unreadable)?.unwrap_or_default();
        Ok(())
    }

    /// Makes a change and saves it, or leaves everything as it was.
    pub fn update<T>(
        &mut self,
        change: impl FnOnce(&mut SavedState) -> ApiResult<T>,
    ) -> ApiResult<T> {
        let before = self.state.clone();
        let outcome = change(&mut self.state).and_then(|done| self.save().map(|()| done));
        if outcome.is_err() {
            self.state = before;
        }
        outcome
    }

    /// A failure is also among `problems`, for a caller that can go on without the save.
    pub fn save(&mut self) -> ApiResult<()> {
        if self.lock.is_none() {
            return Err(ApiError::failed("the state file is not this process's to write"));
        }
        if self.saved.as_ref() != Some(&self.state) || !self.path.exists() {
            let json = serde_json::to_vec_pretty(&self.state).map_err(std::io::Error::from);
            let written =
                json.and_then(|json| files::write_atomic(&self.path, &json, Durability::Synced));
            self.saved = written.is_ok().then(|| self.state.clone());
            self.save_problem = written.as_ref().err().map(|error| {
                let message = format!(
                    "the state file {} cannot be written, so no message is sent \
                     and a restart may repeat alerts: {error}",
                    self.path.display()
                );
                Problem::new(
                    ProblemKind::State,
                    message,
                    "free some space, or set state-file to a place that can be written",
                )
            });
            written.map_err(|error| ApiError::failed(format!("the state file {} cannot be written ({error}), so nothing was done; free some space, or set state-file", self.path.display())))?;
        }
        Ok(())
    }

    /// Takes the lock again if its file was deleted. Returns the other engine, if one got there first.
    pub fn keep_lock(&mut self) -> Option<String> {
        if self.lock.as_ref().is_none_or(Lock::is_intact) {
            return None;
        }
        match Lock::try_take(&self.path).ok()? {
            Locking::Taken(lock) => self.lock = Some(lock),
            Locking::Held(holder) => return Some(holder),
        }
        None
    }

    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        [self.load_problem.clone(), self.save_problem.clone()].into_iter().flatten()
    }
}

pub fn read(path: &Path) -> Result<Option<SavedState>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    let text = match files::read_text(path, MAX_STATE) {
        Err(error) if files::is_absent(&error) => return Ok(None),
        text => text?,
    };
    match serde_json::from_str::<Versioned>(&text)?.version {
        STATE_VERSION => Ok(Some(serde_json::from_str(&text)?)),
        other => bail!("its format version is {other}, and this release reads {STATE_VERSION}"),
    }
}

fn set_aside(path: &Path, error: &anyhow::Error) -> Result<Problem> {
    if path.exists() && !path.is_file() {
        bail!("{} is not a regular file; set state-file to the path of a file", path.display());
    }
    let aside = path.with_added_extension(format!("broken-{}", Timestamp::now().millis()));
    std::fs::rename(path, &aside).with_context(|| {
        format!("{} cannot be read ({error}) or moved aside; remove it by hand", path.display())
    })?;
    let message = format!(
        "the state file could not be read ({error}) and is kept as {}; alerts may repeat once",
        aside.display()
    );
    Ok(Problem::new(
        ProblemKind::State,
        message,
        "nothing is needed; this notice goes at the next restart",
    ))
}
