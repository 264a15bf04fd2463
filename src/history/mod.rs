//! `history.db`: tokens by time, session and model, events and executions. It holds no conversation.
//!
//! Any of our processes may write it, each in short transactions. Its journal is the plain one, so
//! that a reader leaves no file behind.

mod events;
mod executions;
mod spend;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

pub use self::executions::Listed;
pub use self::spend::{Known, Update};
use crate::model::status::{Problem, ProblemKind};
use crate::model::time::Timestamp;
use crate::system::files;

/// The file's version is how many of these it has had. Never change one that has been released.
const MIGRATIONS: [&str; 2] = [include_str!("1.sql"), include_str!("2.sql")];
/// How long to wait for another writer.
pub const PATIENCE: Duration = Duration::from_secs(20);

pub struct History(Connection);

pub fn path(state_file: &Path) -> PathBuf {
    state_file.with_file_name("history.db")
}

fn broken_path(state_file: &Path) -> PathBuf {
    path(state_file).with_added_extension("broken")
}

/// For as long as a file that was set aside is there.
pub fn damage(state_file: &Path) -> Option<Problem> {
    let aside = Some(broken_path(state_file)).filter(|path| path.exists())?;
    Some(Problem::new(
        ProblemKind::History,
        format!(
            "the history was damaged and is set aside as {}; a new one has only what the transcripts still hold",
            aside.display()
        ),
        "restore a backup, or delete that file",
    ))
}

impl History {
    /// Runs `work` on the file, which is made or brought up to date first. A damaged one is set aside
    /// and `work` begins again.
    pub fn with<T>(
        state_file: &Path,
        patience: Duration,
        mut work: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let path = path(state_file);
        let mut attempt = || work(&mut Self::open(&path, patience)?);
        let outcome = match attempt() {
            Err(error) if is_damage(&error) => set_aside(state_file).and_then(|()| attempt()),
            outcome => outcome,
        };
        outcome.with_context(|| format!("the history in {} cannot be used", path.display()))
    }

    /// `None` if there is none that this release can read as it is.
    pub fn read_only(state_file: &Path) -> Option<Self> {
        let path = Some(path(state_file)).filter(|path| path.is_file())?;
        let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).ok()?;
        db.busy_timeout(Duration::from_millis(100)).ok()?;
        (version(&db).ok()? == MIGRATIONS.len()).then_some(Self(db))
    }

    fn open(path: &Path, patience: Duration) -> Result<Self> {
        // SQLite would make it readable by all. Closing a file drops the process's locks on it, so
        // one that is there is left alone.
        if !path.is_file() {
            files::open_private(path)?;
        }
        let mut db = Connection::open(path)?;
        db.busy_timeout(patience)?;
        db.pragma_update(None, "cache_size", -512)?;
        if version(&db)? != MIGRATIONS.len() {
            let change = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let done = version(&change)?;
            ensure!(
                done <= MIGRATIONS.len(),
                "a later release has written it; upgrade agent-watchdog"
            );
            MIGRATIONS[done..].iter().try_for_each(|migration| change.execute_batch(migration))?;
            change.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
            change.commit()?;
        }
        Ok(Self(db))
    }
}

fn version(db: &Connection) -> rusqlite::Result<usize> {
    db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
        .map(|version| version as usize)
}

fn is_damage(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
    matches!(code, Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
}

fn set_aside(state_file: &Path) -> Result<()> {
    let aside = broken_path(state_file);
    if aside.exists() {
        std::fs::rename(&aside, aside.with_added_extension(Timestamp::now().millis().to_string()))?;
    }
    Ok(std::fs::rename(path(state_file), aside)?)
}
