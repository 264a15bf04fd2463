//! The state file, and the lock that makes it one engine's.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::model::state::{STATE_VERSION, SavedState};
use crate::model::status::{Problem, ProblemKind};
use crate::model::time::Timestamp;
use crate::system::files::{self, Durability, MIB};
use crate::system::lock::{Lock, Locking};

const MAX_STATE: u64 = 32 * MIB;

pub struct StateFile {
    pub state: SavedState,
    path: PathBuf,
    lock: Lock,
    /// What the file holds.
    saved: Option<SavedState>,
    load_problem: Option<Problem>,
    save_problem: Option<Problem>,
}

impl StateFile {
    /// The inner error says which engine holds the lock.
    pub fn open(path: &Path) -> Result<Result<Self, String>> {
        let locking = Lock::try_take(path).with_context(|| {
            format!("cannot lock {}; set state-file to a place that can be written", path.display())
        })?;
        let lock = match locking {
            Locking::Taken(lock) => lock,
            Locking::Held(holder) => return Ok(Err(holder)),
        };
        files::sweep_temporaries(path);
        let (saved, load_problem) = match read(path) {
            Ok(saved) => (saved, None),
            Err(error) => (None, Some(set_aside(path, &error)?)),
        };
        Ok(Ok(Self {
            state: saved.clone().unwrap_or_default(),
            path: path.to_owned(),
            lock,
            saved,
            load_problem,
            save_problem: None,
        }))
    }

    /// Returns whether the file now holds the state.
    pub fn save(&mut self) -> bool {
        if self.saved.as_ref() != Some(&self.state) || !self.path.exists() {
            let json = serde_json::to_vec_pretty(&self.state).map_err(std::io::Error::from);
            let written =
                json.and_then(|json| files::write_atomic(&self.path, &json, Durability::Synced));
            self.saved = written.is_ok().then(|| self.state.clone());
            self.save_problem = written.err().map(|error| {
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
        }
        self.save_problem.is_none()
    }

    /// Takes the lock again if its file was deleted. Returns the other engine, if one got there first.
    pub fn keep_lock(&mut self) -> Option<String> {
        if self.lock.is_intact() {
            return None;
        }
        match Lock::try_take(&self.path).ok()? {
            Locking::Taken(lock) => self.lock = lock,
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
