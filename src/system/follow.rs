//! Keeping a summary of a JSON-lines file up to date with as little reading as possible.

use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{self, MIB, Stamp};
use super::lines::{Cursor, Line, MAX_LINE};
use super::zstd;
use crate::model::text;

const FIRST_TAIL: u64 = 32 * 1024;
/// The last this many bytes of a file are never fed as `far_back`. An append up to this size is
/// read at once, whatever the budget.
const RECENT: u64 = 256 * 1024;
pub const LONGEST_HEAD: u64 = 4 * MIB;

/// A summary that is built line by line. The same type summarises a file's tail or the whole file.
pub trait Fold: Default {
    type Context<'a>: Copy;

    /// Adds a line to the summary, or returns `None` if it is not a record. `far_back` means that
    /// later lines decide the current state, so details of the agent's activity can be skipped.
    fn feed(&mut self, line: &[u8], far_back: bool, context: Self::Context<'_>) -> Option<()>;

    /// Whether the tail fed so far suffices: no earlier line could change the session's token
    /// count, model, cache or state.
    fn has_enough(&self) -> bool;
}

/// How much of the files' older content one scan may read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    bytes: u64,
    /// The length in bytes past which a file's tail is not extended in search of more data.
    tail: u64,
    /// Set when part of a file is still unread, so another scan is due.
    pub exhausted: bool,
}

impl Budget {
    pub const TAILS: Self = Self { bytes: 0, tail: u64::MAX, exhausted: false };
    pub const EVERYTHING: Self = Self { bytes: u64::MAX, ..Self::TAILS };

    /// A budget for a reader that scans repeatedly, and must not be held up by one large file.
    pub const fn slice(bytes: u64) -> Self {
        Self { bytes, tail: 8 * MIB, exhausted: false }
    }
}

/// How much of its file a summary has seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coverage {
    Whole,
    /// Only the end of the file has been read so far.
    Partial,
    /// The file cannot be opened, or none of its lines is a record.
    Unreadable,
}

#[derive(Default)]
struct FoldState<F> {
    has_record: bool,
    fold: F,
    cursor: Cursor,
    flaw: Option<Flaw>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Flaw {
    NotJson,
    TooLong,
}

impl<F: Fold> FoldState<F> {
    fn advance(
        &mut self,
        file: &File,
        end: u64,
        recent_from: u64,
        context: F::Context<'_>,
    ) -> io::Result<()> {
        let Self { has_record, fold, cursor, flaw } = self;
        read_records(cursor, file, end, flaw, |line, line_end| {
            fold.feed(line, line_end < recent_from, context).inspect(|()| *has_record = true)
        })
    }
}

/// Reads the lines from `cursor` to `end`, and notes a skipped one in `flaw`. `feed` gets each line
/// with its end offset, and returns `None` if the line is not a record.
fn read_records(
    cursor: &mut Cursor,
    file: &File,
    end: u64,
    flaw: &mut Option<Flaw>,
    mut feed: impl FnMut(&[u8], u64) -> Option<()>,
) -> io::Result<()> {
    cursor.advance(file, end, |line| match line {
        Line::TooLong => *flaw = Some(Flaw::TooLong),
        Line::Whole(line, offset) => {
            let record = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
            if !record.is_empty() && feed(record, offset + line.len() as u64).is_none() {
                flaw.get_or_insert(Flaw::NotJson);
            }
        }
    })
}

/// How far a file has been read, so that a later process can resume there.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Bookmark {
    offset: u64,
    fingerprint: u64,
    flaw: Option<Flaw>,
}

impl Bookmark {
    /// Whether reading can resume here: the first and last bytes that were read are unchanged.
    pub fn fits(&self, file: &File) -> bool {
        fingerprint(file, self.offset)
            .is_ok_and(|bytes| text::stable_hash(&bytes) == self.fingerprint)
    }

    pub fn read_on(
        &mut self,
        file: &File,
        mut feed: impl FnMut(&[u8]) -> Option<()>,
    ) -> io::Result<()> {
        let mut cursor = Cursor::at(self.offset);
        let end = file.metadata()?.len();
        read_records(&mut cursor, file, end, &mut self.flaw, |line, _| feed(line))?;
        if let Some(line) = cursor.take_unterminated(file)? {
            feed(line.trim_ascii());
        }
        self.offset = cursor.offset;
        self.fingerprint = text::stable_hash(&fingerprint(file, self.offset)?);
        Ok(())
    }
}

#[derive(Default)]
pub struct Follower<F> {
    pub path: PathBuf,
    pub stamp: Option<Stamp>,
    whole: FoldState<F>,
    /// The fold of the file's tail and its start offset. It is the summary until `whole` is done.
    tail: Option<(FoldState<F>, u64)>,
    /// Whether `whole` began as a tail, and was given only the totals of the earlier lines.
    settled: bool,
    /// The first and last 256 bytes that `whole` has read. If they change, the file was replaced.
    fingerprint: Vec<u8>,
    error: Option<String>,
}

impl<F: Fold> Follower<F> {
    pub fn new(path: PathBuf) -> Self {
        Self { path, ..Self::default() }
    }

    pub fn summary(&self) -> &F {
        &self.current().fold
    }

    pub fn coverage(&self) -> Coverage {
        if self.tail.is_some() {
            Coverage::Partial
        } else if self.error.is_some() || (self.whole.flaw.is_some() && !self.whole.has_record) {
            Coverage::Unreadable
        } else {
            Coverage::Whole
        }
    }

    pub fn is_whole(&self) -> bool {
        self.coverage() == Coverage::Whole
    }

    /// Whether the summary was folded from the file's start, which a tail kept by `settle` was not.
    pub fn has_read_start(&self) -> bool {
        self.is_whole() && !self.settled
    }

    /// Describes what is wrong with the file, in words that stay the same while the fault lasts.
    pub fn fault(&self) -> Option<String> {
        if let Some(error) = &self.error {
            return Some(format!("cannot be read: {error}"));
        }
        Some(match self.current().flaw? {
            Flaw::NotJson => "has a line that is not a JSON record, which was skipped".to_owned(),
            Flaw::TooLong => {
                format!("has a line over the limit of {} MiB, which was skipped", MAX_LINE / MIB)
            }
        })
    }

    /// Reads what is new in the file, and as much older content as `budget` allows. Returns whether
    /// the summary may have changed. A file that is fully read and unchanged costs one `stat`.
    pub fn refresh(&mut self, budget: &mut Budget, context: F::Context<'_>) -> bool {
        let stamp = Stamp::of(&self.path);
        let changed = stamp.as_ref().ok() != self.stamp.as_ref();
        let outcome = match stamp {
            // The last error may have been temporary, such as running out of file descriptors.
            Ok(stamp) if self.error.is_some() => self.read(stamp, true, budget, context),
            Ok(_) if !changed && self.tail.is_none() => return false,
            Ok(_) if !changed && budget.bytes == 0 => Ok(()),
            Ok(stamp) => self.read(stamp, changed, budget, context),
            Err(error) => Err(error),
        };
        self.error = None;
        if let Err(error) = outcome {
            *self = Self::new(std::mem::take(&mut self.path));
            self.error = (!files::is_absent(&error)).then(|| error.to_string());
            self.stamp = Stamp::of(&self.path).ok();
            return changed;
        }
        budget.exhausted |= self.tail.is_some();
        true
    }

    /// Accepts the tail as the summary of the whole file, so that the earlier lines are not read.
    /// `complete` adds their totals, which another reader has counted up to `read_to`.
    pub fn settle(&mut self, read_to: Bookmark, complete: impl FnOnce(&mut F)) {
        if let Some((tail, _)) = self.tail.take() {
            self.whole = tail;
            self.settled = true;
        }
        self.whole.flaw = self.whole.flaw.or(read_to.flaw);
        complete(&mut self.whole.fold);
    }

    fn current(&self) -> &FoldState<F> {
        self.tail.as_ref().map_or(&self.whole, |(tail, _)| tail)
    }

    fn restart_from(&mut self, whole: FoldState<F>) {
        self.whole = whole;
        self.tail = None;
        self.settled = false;
    }

    fn read(
        &mut self,
        stamp: Stamp,
        changed: bool,
        budget: &mut Budget,
        context: F::Context<'_>,
    ) -> io::Result<()> {
        let file = files::open_regular(&self.path)?;
        let same_file =
            self.stamp.is_some_and(|old| old.inode == stamp.inode && old.len <= stamp.len);
        if changed
            && !(same_file && self.fingerprint == fingerprint(&file, self.whole.cursor.scanned)?)
        {
            self.restart_from(FoldState::default());
        }
        self.stamp = Some(stamp);

        let behind = stamp.len - self.whole.cursor.scanned;
        let fresh_and_unwanted = self.whole.cursor.scanned == 0 && budget.bytes == 0;
        if changed && (behind > RECENT || (fresh_and_unwanted && behind > FIRST_TAIL)) {
            match read_tail(&file, stamp.len, budget.tail, context)? {
                (state, 0) => self.restart_from(state),
                tail => self.tail = Some(tail),
            }
        }
        let (end, recent_from) = match self.tail {
            None => (stamp.len, 0),
            Some((_, tail_start)) => {
                let spent = behind.min(budget.bytes);
                budget.bytes -= spent;
                let recent_from = tail_start.min(stamp.len.saturating_sub(RECENT));
                (self.whole.cursor.scanned + spent, recent_from)
            }
        };
        self.whole.advance(&file, end, recent_from, context)?;
        if end == stamp.len {
            self.tail = None;
        } else if let Some((tail, _)) = &mut self.tail {
            tail.advance(&file, stamp.len, 0, context)?;
        }
        self.fingerprint = fingerprint(&file, self.whole.cursor.scanned)?;
        Ok(())
    }
}

/// Folds ever longer tails until [`Fold::has_enough`] holds, or the tail is the whole file or at
/// least `longest` bytes. Returns the fold with the offset at which its tail starts.
fn read_tail<F: Fold>(
    file: &File,
    len: u64,
    longest: u64,
    context: F::Context<'_>,
) -> io::Result<(FoldState<F>, u64)> {
    let mut length = FIRST_TAIL;
    loop {
        let start = len.saturating_sub(length);
        let mut state = FoldState::<F> { cursor: Cursor::near(start), ..FoldState::default() };
        state.advance(file, len, 0, context)?;
        if start == 0 || length >= longest || state.fold.has_enough() {
            return Ok((state, start));
        }
        length *= 4;
    }
}

/// Folds a tail of the file that is long enough for [`Fold::has_enough`].
pub fn read_end<F: Fold>(path: &Path, context: F::Context<'_>) -> F {
    let read = |file: File| read_tail(&file, file.metadata()?.len(), u64::MAX, context);
    files::open_regular(path).and_then(read).map(|(state, _)| state.fold).unwrap_or_default()
}

/// Feeds every line of a compressed file.
pub fn read_compressed(file: &File, mut feed: impl FnMut(&[u8]) -> Option<()>) -> io::Result<()> {
    zstd::read_lines(file, |line| {
        feed(line.trim_ascii());
        ControlFlow::Continue(())
    })
}

/// Folds the start of a file until `enough` holds, for facts that only the first lines have.
pub fn read_head<F: Fold>(path: &Path, context: F::Context<'_>, enough: impl Fn(&F) -> bool) -> F {
    let mut fold = F::default();
    let Ok(file) = files::open_regular(path) else { return fold };
    if zstd::is_compressed(path) {
        let mut read = 0;
        // As with a plain file, a failure leaves what has been folded so far.
        let _ = zstd::read_lines(&file, |line| {
            fold.feed(line, false, context);
            read += line.len() as u64;
            if enough(&fold) || read >= LONGEST_HEAD {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        return fold;
    }
    let mut cursor = Cursor::default();
    while !enough(&fold) && cursor.scanned < LONGEST_HEAD {
        let end = cursor.scanned + FIRST_TAIL;
        let read = cursor.advance(&file, end, |line| {
            if !enough(&fold)
                && let Line::Whole(line, _) = line
            {
                fold.feed(line, false, context);
            }
        });
        if read.is_err() || cursor.scanned < end {
            break;
        }
    }
    if !enough(&fold)
        && let Ok(Some(line)) = cursor.take_unterminated(&file)
    {
        fold.feed(&line, false, context);
    }
    fold
}

fn fingerprint(file: &File, read_to: u64) -> io::Result<Vec<u8>> {
    let length = read_to.min(256);
    let mut bytes = vec![0; 2 * length as usize];
    let (first, last) = bytes.split_at_mut(length as usize);
    file.read_exact_at(first, 0)?;
    file.read_exact_at(last, read_to - length)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests;
