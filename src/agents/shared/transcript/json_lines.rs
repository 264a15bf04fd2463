//! Transcripts that are files with one record on each line. A position is a line's byte offset.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::Path;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;

use super::store::Store;
use crate::model::tokens::TranscriptFile;
use crate::system::files::{self, MIB, Stamp};
use crate::system::lines::{Cursor, Line, MAX_LINE};
use crate::system::zstd;

/// How much of a file is read at a time. A block of this size stays in the processor's cache.
const BLOCK: u64 = 128 * 1024;
/// How many bytes of a compressed file's lines are held at a time.
const HELD: usize = 4 * MIB as usize;
/// How many levels of folders are listed.
const DEPTH: usize = 8;

pub struct JsonLines;

impl Store for JsonLines {
    fn read_back(
        &self,
        transcript: &Path,
        before: u64,
        word: Option<&RegexMatcher>,
        visit: &mut dyn FnMut(&[u8], u64) -> ControlFlow<()>,
    ) -> io::Result<()> {
        if zstd::is_compressed(transcript) {
            return compressed_backwards(transcript, before, word, visit);
        }
        backwards(&files::open_regular(transcript)?, before, word, visit)
    }

    fn read_on(
        &self,
        transcript: &Path,
        cursor: u64,
        visit: &mut dyn FnMut(&[u8]) -> ControlFlow<()>,
    ) -> io::Result<u64> {
        let file = files::open_regular(transcript)?;
        if zstd::is_compressed(transcript) {
            return zstd::read_lines(&file, |line| visit(line.trim_ascii_end())).map(|()| 0);
        }
        let length = file.metadata()?.len();
        // A file that was cut short is read again from its start.
        let mut cursor = Cursor::at(if cursor <= length { cursor } else { 0 });
        let (mut end, mut flow) = (cursor.offset, ControlFlow::Continue(()));
        while end < length && flow.is_continue() {
            end = length.min(end + BLOCK);
            cursor.advance(&file, end, |line| {
                if let Line::Whole(line, _) = line
                    && flow.is_continue()
                {
                    flow = visit(line);
                }
            })?;
        }
        Ok(cursor.offset)
    }
}

fn backwards(
    file: &File,
    before: u64,
    word: Option<&RegexMatcher>,
    visit: &mut dyn FnMut(&[u8], u64) -> ControlFlow<()>,
) -> io::Result<()> {
    let (mut end, mut length, mut block) = (file.metadata()?.len().min(before), BLOCK, Vec::new());
    while end > 0 {
        let from = end.saturating_sub(length);
        block.resize((end - from) as usize, 0);
        file.read_exact_at(&mut block, from)?;
        // A block's first line may have begun before it, and is then left for the next block.
        let first_break = memchr::memchr(b'\n', &block[..block.len() - 1]);
        let mut next = match first_break {
            _ if from == 0 => 0,
            Some(at) => at + 1,
            None if length < MAX_LINE => {
                length *= 4;
                continue;
            }
            // A line of this length is not decoded anywhere, so it is passed over.
            None => {
                end = from;
                continue;
            }
        };
        (end, length) = (from + next as u64, BLOCK);
        let next_match = |from: usize| match word {
            Some(word) => word.shortest_match_at(&block, from).ok().flatten(),
            None => Some(from),
        };
        let mut lines = Vec::new();
        while next < block.len()
            && let Some(at) = next_match(next)
        {
            let start = memchr::memrchr(b'\n', &block[..at]).map_or(0, |at| at + 1);
            let stop = memchr::memchr(b'\n', &block[at..]).map_or(block.len(), |rest| at + rest);
            lines.push(start..stop);
            next = stop + 1;
        }
        for line in lines.into_iter().rev() {
            if visit(&block[line.clone()], from + line.start as u64).is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// A compressed file can only be read from its start. So each pass keeps the last lines before
/// `before`, and another pass follows if the visitor wants more.
fn compressed_backwards(
    transcript: &Path,
    mut before: u64,
    word: Option<&RegexMatcher>,
    visit: &mut dyn FnMut(&[u8], u64) -> ControlFlow<()>,
) -> io::Result<()> {
    loop {
        let (mut lines, mut held, mut is_cut) = (VecDeque::<(Vec<u8>, u64)>::new(), 0, false);
        zstd::read_lines_at(&files::open_regular(transcript)?, |line, offset| {
            if offset < before && word.is_none_or(|word| word.is_match(line).unwrap_or_default()) {
                while held > HELD
                    && let Some((oldest, _)) = lines.pop_front()
                {
                    held -= oldest.len();
                    is_cut = true;
                }
                held += line.len();
                lines.push_back((line.to_owned(), offset));
            }
        })?;
        let flow = lines.iter().rev().try_for_each(|(line, offset)| visit(line, *offset));
        match lines.front() {
            Some((_, first)) if is_cut && flow.is_continue() => before = *first,
            _ => return Ok(()),
        }
    }
}

/// Finds the files under `folder` for which `name` returns a name.
pub fn list(
    folder: &Path,
    name: &dyn Fn(&Path) -> Option<String>,
    found: &mut dyn FnMut(TranscriptFile),
    failed: &mut dyn FnMut(&Path, io::Error),
) {
    let mut queue = vec![(folder.to_owned(), DEPTH)];
    while let Some((folder, depth)) = queue.pop() {
        let entries = fs::read_dir(&folder).map_err(|error| failed(&folder, error));
        for entry in entries.into_iter().flatten().flatten() {
            let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
            if depth > 0 && (kind.is_dir() || (kind.is_symlink() && path.is_dir())) {
                queue.push((path, depth - 1));
            } else if let Some(name) = name(&path)
                && let Ok(meta) = if kind.is_symlink() { path.metadata() } else { entry.metadata() }
            {
                let Stamp { len, modified, .. } = Stamp::from(&meta);
                found(TranscriptFile { name, path, len, modified });
            }
        }
    }
}
