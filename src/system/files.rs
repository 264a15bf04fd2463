//! Reading paths that may be huge or not regular files, and writing files atomically.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use crate::model::time::Timestamp;

pub const MIB: u64 = 1 << 20;

/// The result of one `stat`. A file whose stamp is the same is taken to be unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub inode: (u64, u64),
    pub len: u64,
    pub modified: Timestamp,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> io::Result<Self> {
        fs::metadata(path).map(|meta| Self::from(&meta))
    }
}

impl From<&Metadata> for Stamp {
    fn from(meta: &Metadata) -> Self {
        Self {
            inode: (meta.dev(), meta.ino()),
            len: meta.len(),
            modified: meta.modified().map(Timestamp::from).unwrap_or_default(),
            changed: (meta.ctime(), meta.ctime_nsec()),
        }
    }
}

/// Opens a regular file for reading. It does not block, as a FIFO would while it has no writer.
pub fn open_regular(path: &Path) -> io::Result<File> {
    open_with_length(path, OpenOptions::new().read(true)).map(|(file, _)| file)
}

fn open_with_length(path: &Path, options: &mut OpenOptions) -> io::Result<(File, u64)> {
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = options.custom_flags(flags.bits() as i32).open(path)?;
    let meta = file.metadata()?;
    if !meta.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((file, meta.len()))
}

/// Reads a UTF-8 file without its byte-order mark. Fails if it is larger than `limit` bytes.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let (file, length) = open_with_length(path, OpenOptions::new().read(true))?;
    check_size(length, limit)?;
    let mut text = String::with_capacity(length as usize);
    file.take(limit).read_to_string(&mut text)?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

pub(super) fn check_size(length: u64, limit: u64) -> io::Result<()> {
    if length > limit {
        let why = format!("it is larger than the limit of {} MiB", limit / MIB);
        return Err(io::Error::other(why));
    }
    Ok(())
}

pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path, limit: u64) -> io::Result<T> {
    Ok(serde_json::from_str(&read_text(path, limit)?)?)
}

/// Lists a folder's paths, sorted. A folder that cannot be read gives an empty list.
pub fn list(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The `.jsonl` files in `dir`, and in folders up to `depth` below it.
pub fn logs_under(dir: &Path, depth: usize) -> Vec<PathBuf> {
    let below = |path: PathBuf| match path.extension() {
        Some(end) if end == "jsonl" => vec![path],
        None if depth > 0 => logs_under(&path, depth - 1),
        _ => Vec::new(),
    };
    list(dir).into_iter().flat_map(below).collect()
}

/// 32 hexadecimal digits that nobody can guess.
pub fn random_id() -> io::Result<String> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_le_bytes(random)))
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Opens a regular file for appending. A new file or folder is private to this user.
pub fn open_private(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), create_private_dir)?;
    open_with_length(path, OpenOptions::new().create(true).append(true).mode(0o600))
        .map(|(file, _)| file)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// The content is on the disk before the call returns.
    Synced,
    /// The content is not synced, which suits files that are rewritten often and can be lost.
    Cached,
}

/// Replaces a file so that a reader sees the old content or the new. A symlink is written through
/// and an existing file keeps its permissions; a new one is private.
pub fn write_atomic(path: &Path, content: &[u8], durability: Durability) -> io::Result<()> {
    let target = if path.is_symlink() { fs::canonicalize(path)? } else { path.to_owned() };
    let existing = fs::metadata(&target).ok();
    if existing.as_ref().is_some_and(|meta| !meta.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let dir = target.parent().unwrap_or(Path::new("."));
    create_private_dir(dir)?;
    let create = |temp: &Path| File::options().write(true).create_new(true).mode(0o600).open(temp);
    let prefix = temp_prefix(&target);
    let mut temp = tempfile::Builder::new().prefix(&prefix).suffix(".tmp").make_in(dir, create)?;
    // `NamedTempFile` would put its random name in an error, which would then look new each time.
    temp.as_file_mut().write_all(content)?;
    if let Some(meta) = existing {
        temp.as_file().set_permissions(meta.permissions())?;
    }
    if durability == Durability::Synced {
        temp.as_file().sync_all()?;
    }
    temp.persist(&target)?;
    if durability == Durability::Synced { File::open(dir)?.sync_all() } else { Ok(()) }
}

/// Removes the temporary files that an interrupted [`write_atomic`] left beside `path`.
pub fn sweep_temporaries(path: &Path) {
    let prefix = temp_prefix(path);
    for sibling in path.parent().map(list).unwrap_or_default() {
        if name_of(&sibling).starts_with(&prefix)
            && sibling.extension().is_some_and(|end| end == "tmp")
        {
            let _ = fs::remove_file(sibling);
        }
    }
}

fn temp_prefix(path: &Path) -> String {
    format!(".{}.", name_of(path))
}

/// A file's parsed content, read again only when its [`Stamp`] changes.
#[derive(Clone)]
pub struct Cached<T> {
    stamp: Option<Stamp>,
    /// The last content that parsed. It survives a failed read, as the file may be half-written.
    pub value: Option<T>,
    pub error: Option<String>,
}

impl<T> PartialEq for Cached<T> {
    fn eq(&self, other: &Self) -> bool {
        (self.stamp, &self.error) == (other.stamp, &other.error)
    }
}

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self { stamp: None, value: None, error: None }
    }
}

impl<T> Cached<T> {
    pub fn refresh(
        &mut self,
        path: &Path,
        read: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Option<&T> {
        match Stamp::of(path) {
            Ok(stamp) if self.stamp == Some(stamp) => {}
            Ok(stamp) => {
                self.stamp = Some(stamp);
                self.error = None;
                match read(path) {
                    Ok(value) => self.value = Some(value),
                    Err(error) => {
                        // An error from the system, such as too many open files, may pass.
                        self.stamp.take_if(|_| error.raw_os_error().is_some());
                        self.error = Some(error.to_string());
                    }
                }
            }
            Err(error) if is_absent(&error) => *self = Self::default(),
            Err(error) => *self = Self { error: Some(error.to_string()), ..Self::default() },
        }
        self.value.as_ref()
    }
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn an_atomic_write_keeps_a_symlink_and_its_targets_mode() {
        let dir = tempfile::tempdir().unwrap();
        let (real, link) = (dir.path().join("real"), dir.path().join("link"));
        fs::write(&real, "old").unwrap();
        fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
        symlink(&real, &link).unwrap();
        write_atomic(&link, b"new", Durability::Synced).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&real).unwrap(), "new");
        assert_eq!(fs::metadata(&real).unwrap().mode() & 0o777, 0o640);
        assert_eq!(list(dir.path()).len(), 2);
    }

    #[test]
    fn a_read_that_the_system_refused_is_tried_again() {
        let (file, mut cached) = (tempfile::NamedTempFile::new().unwrap(), Cached::default());
        cached.refresh(file.path(), |_| Err(rustix::io::Errno::MFILE.into()));
        assert_eq!(cached.refresh(file.path(), |_| Ok(1)), Some(&1));
    }

    #[test]
    fn a_device_is_never_replaced() {
        let dir = crate::system::socket::private_folder().unwrap();
        let socket = dir.path().join("socket");
        let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
        assert!(write_atomic(&socket, b"x", Durability::Cached).is_err());
        assert!(!socket.is_file());
    }
}
