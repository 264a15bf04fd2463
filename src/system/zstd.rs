//! Streaming the lines of a Zstandard file in bounded memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::lines::MAX_LINE;

pub fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "zst")
}

/// The path that the file had before it was compressed.
pub fn original_path(path: &Path) -> &Path {
    path.to_str().and_then(|path| path.strip_suffix(".zst")).map_or(path, Path::new)
}

/// Visits each line of at most `MAX_LINE` bytes, including a last one that has no newline.
pub fn read_lines(file: &File, mut visit: impl FnMut(&[u8]) -> ControlFlow<()>) -> io::Result<()> {
    let mut text = BufReader::new(Frames {
        source: BufReader::new(file),
        decoder: FrameDecoder::new(),
        is_in_frame: false,
    });
    let mut line = Vec::new();
    loop {
        line.clear();
        if (&mut text).take(MAX_LINE + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        if line.len() as u64 > MAX_LINE && !line.ends_with(b"\n") {
            text.skip_until(b'\n')?;
        } else if visit(&line).is_break() {
            return Ok(());
        }
    }
}

/// As [`read_lines`], with the offset that each line had before the file was compressed.
pub fn read_lines_at(file: &File, mut visit: impl FnMut(&[u8], u64)) -> io::Result<()> {
    let mut offset = 0;
    read_lines(file, |line| {
        visit(line.trim_ascii_end(), offset);
        offset += line.len() as u64;
        ControlFlow::Continue(())
    })
}

/// A reader over all of a file's frames, since the decoder alone stops after the first.
struct Frames<'a> {
    source: BufReader<&'a File>,
    decoder: FrameDecoder,
    is_in_frame: bool,
}

impl Read for Frames<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.is_in_frame {
                while self.decoder.can_collect() == 0 && !self.decoder.is_finished() {
                    self.decoder
                        .decode_blocks(&mut self.source, BlockDecodingStrategy::UptoBlocks(1))
                        .map_err(io::Error::other)?;
                }
                let read = self.decoder.read(buffer)?;
                if read > 0 || buffer.is_empty() {
                    return Ok(read);
                }
            }
            if self.source.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.decoder.init(&mut self.source).map_err(io::Error::other)?;
            self.is_in_frame = true;
        }
    }
}
