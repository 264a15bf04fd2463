//! One engine to a state file. The kernel drops the lock when its holder dies, however it dies.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::files::{self, Stamp};

pub struct Lock {
    file: File,
    path: PathBuf,
}

pub enum Locking {
    Taken(Lock),
    /// Says who holds it.
    Held(String),
}

impl Lock {
    pub fn try_take(guarded: &Path) -> io::Result<Locking> {
        let path = guarded.with_added_extension("lock");
        // A lock file that is already there can be locked even on a read-only disk.
        let writable =
            files::private_file(&path).and_then(|mut options| options.write(true).open(&path));
        let mut file = writable.or_else(|error| File::open(&path).map_err(|_| error))?;
        match file.try_lock() {
            Ok(()) => {
                // The pid only serves error messages, so a full disk need not stop the engine.
                let _ = file.set_len(0).and_then(|()| write!(file, "{}", std::process::id()));
                Ok(Locking::Taken(Self { file, path }))
            }
            Err(TryLockError::WouldBlock) => {
                let pid = holder(&path).map(|pid| format!(" (pid {pid})")).unwrap_or_default();
                Ok(Locking::Held(format!("another engine{pid} holds {}", path.display())))
            }
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Whether `pid` was the last to hold the lock, and is dead.
    pub fn was_left_by(guarded: &Path, pid: u32) -> bool {
        holder(&guarded.with_added_extension("lock")) == Some(pid)
            && super::process::probe(pid).is_none()
    }

    /// A lock that any number of processes can hold at once.
    pub fn share(path: &Path) -> io::Result<Self> {
        let file = files::private_file(path)?.write(true).open(path)?;
        file.lock_shared()?;
        Ok(Self { file, path: path.to_owned() })
    }

    pub fn is_shared(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| {
            file.try_lock().and_then(|()| file.unlock().map_err(TryLockError::Error)).is_err()
        })
    }

    /// False once the lock file has been deleted, since another process could then lock a new one.
    pub fn is_intact(&self) -> bool {
        let held = self.file.metadata().map(|meta| Stamp::from(&meta).inode);
        matches!((held, Stamp::of(&self.path)), (Ok(held), Ok(named)) if held == named.inode)
    }
}

/// A child that is between fork and exec shares the descriptor, so closing it may not be enough.
impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

fn holder(path: &Path) -> Option<u32> {
    files::read_text(path, files::MIB).ok()?.trim().parse().ok()
}
