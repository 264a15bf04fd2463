//! Standard output, and whether it took what was written.

use std::fmt::Arguments;
use std::io::{self, Write};
use std::sync::OnceLock;

use anyhow::{Result, bail};

static FAILURE: OnceLock<io::Error> = OnceLock::new();

pub fn line(text: Arguments<'_>) {
    if let Err(error) = writeln!(io::stdout(), "{text}") {
        let _ = FAILURE.set(error);
    }
}

pub fn has_failed() -> bool {
    FAILURE.get().is_some()
}

/// A reader who has gone, as `head` does, has had all that it wanted.
pub fn check() -> Result<()> {
    match FAILURE.get() {
        Some(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            bail!("the output could not be written: {error}")
        }
        _ => Ok(()),
    }
}
