//! How a transcript is kept: as a series of records, each of which its agent decodes into activity.

use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use grep_regex::RegexMatcher;

pub trait Store {
    /// Visits the records before the position `before`, newest first, each with its own position.
    /// The first record is at 0, and a new record has a higher position than all before it. With
    /// `word`, only the records that match it are visited.
    fn read_back(
        &self,
        transcript: &Path,
        before: u64,
        word: Option<&RegexMatcher>,
        visit: &mut dyn FnMut(&[u8], u64) -> ControlFlow<()>,
    ) -> io::Result<()>;

    /// Visits the records from `cursor` on, oldest first, and returns the cursor for the next call.
    /// The first cursor is 0, and only the store knows what the others mean. The next call may
    /// visit some records again.
    fn read_on(
        &self,
        transcript: &Path,
        cursor: u64,
        visit: &mut dyn FnMut(&[u8]) -> ControlFlow<()>,
    ) -> io::Result<u64>;
}
