//! Streaming the complete lines of a growing file in bounded memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use serde::de::IgnoredAny;

use super::files::MIB;

pub const MAX_LINE: u64 = 64 * MIB;
const CHUNK: u64 = 128 * 1024;

pub enum Line<'a> {
    /// A line, with the offset at which it begins.
    Whole(&'a [u8], u64),
    TooLong,
}

/// A reading position in a file. It advances by whole lines, so a half-written line is read later.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    /// Where the next line starts.
    pub offset: u64,
    /// How far the file has been searched for the end of the line that starts at `offset`.
    pub scanned: u64,
    /// The current line began before `offset`, so it is skipped.
    partial: bool,
}

impl Cursor {
    /// Starts with the first line that begins at or after `offset`.
    pub fn near(offset: u64) -> Self {
        let before = offset.saturating_sub(1);
        Self { offset: before, scanned: before, partial: offset > 0 }
    }

    /// Starts at `offset`, even in the middle of a line.
    pub fn at(offset: u64) -> Self {
        Self { offset, scanned: offset, partial: false }
    }

    /// Returns and consumes the text after the last newline, if it is a complete JSON object.
    pub fn take_unterminated(&mut self, file: &File) -> io::Result<Option<Vec<u8>>> {
        let length = self.scanned - self.offset;
        if self.partial || length == 0 || length > MAX_LINE {
            return Ok(None);
        }
        let mut line = vec![0; length as usize];
        file.read_exact_at(&mut line, self.offset)?;
        // A prefix of a JSON object is never valid JSON, so a half-written line cannot pass.
        if !line.trim_ascii_end().ends_with(b"}")
            || serde_json::from_slice::<IgnoredAny>(&line).is_err()
        {
            return Ok(None);
        }
        self.offset = self.scanned;
        Ok(Some(line))
    }

    /// Visits each further line whose newline comes before the offset `end`, and moves past it.
    pub fn advance(
        &mut self,
        file: &File,
        end: u64,
        mut visit: impl FnMut(Line<'_>),
    ) -> io::Result<()> {
        let mut buffer = vec![0; end.saturating_sub(self.scanned).min(CHUNK) as usize];
        while self.scanned < end {
            let from = self.scanned;
            let wanted = (end - from).min(CHUNK) as usize;
            let read = file.read_at(&mut buffer[..wanted], from)?;
            if read == 0 {
                break;
            }
            for newline in memchr::memchr_iter(b'\n', &buffer[..read]) {
                let stop = from + newline as u64;
                if std::mem::take(&mut self.partial) {
                    // The line began before the starting offset, so it is skipped.
                } else if self.offset >= from {
                    let start = (self.offset - from) as usize;
                    visit(Line::Whole(&buffer[start..newline], self.offset));
                } else if stop - self.offset > MAX_LINE {
                    visit(Line::TooLong);
                } else {
                    // The line spans chunks. It is read only now that it is known to fit the limit.
                    let mut line = vec![0; (stop - self.offset) as usize];
                    file.read_exact_at(&mut line, self.offset)?;
                    visit(Line::Whole(&line, self.offset));
                }
                self.offset = stop + 1;
            }
            self.scanned = from + read as u64;
        }
        Ok(())
    }
}
