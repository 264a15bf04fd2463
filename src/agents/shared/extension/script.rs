//! Putting one of our scripts into an agent's folder, and taking it out, without losing an edit.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::model::text::stable_hash;
use crate::system::edits::Edits;
use crate::system::files::{self, MIB};

/// The text that every version of every script begins with.
const SIGNATURE: &str = "// Installed by `agent-watchdog integrate ";
/// The prefix of the last line, which holds a checksum of the rest to detect a user's edits.
const CHECKSUM: &str = "// Checksum: ";

/// The place where a script of ours belongs.
pub struct Script(pub PathBuf);

enum FileState {
    Nothing,
    Ours(String),
    Foreign,
}

impl Script {
    /// The script's text, if one of ours is there.
    pub fn installed(&self) -> Option<String> {
        if let Ok(FileState::Ours(text)) = self.examine() { Some(text) } else { None }
    }

    pub fn differs_from(&self, source: &str) -> bool {
        self.installed().is_some_and(|found| found != with_checksum(source))
    }

    /// Adds the edits that install or update the script, and says what they do.
    pub fn install(&self, source: &str, edits: &mut Edits) -> Result<String> {
        let (shown, content) = (self.0.display(), with_checksum(source));
        let (done, kept) = match self.examine()? {
            FileState::Foreign => {
                bail!("{shown} is not ours, so it was left alone; move it away first")
            }
            FileState::Ours(found) if found == content => {
                return Ok(format!("{shown} is already installed"));
            }
            FileState::Ours(found) => ("updated", self.keep_if_edited(&found, edits)?),
            FileState::Nothing => ("installed", String::new()),
        };
        edits.write(&self.0, &content)?;
        Ok(format!("{done} {shown}{kept}"))
    }

    /// Adds the edits that remove the script, and says what they do. `next` is advice to add.
    pub fn remove(&self, next: &str, edits: &mut Edits) -> Result<String> {
        let shown = self.0.display();
        match self.examine()? {
            FileState::Foreign => bail!("{shown} is not ours, so it was left alone"),
            FileState::Nothing => Ok(format!("{shown} is not installed")),
            FileState::Ours(found) => {
                let kept = self.keep_if_edited(&found, edits)?;
                edits.remove(&self.0)?;
                Ok(format!("removed {shown}{kept}; {next}"))
            }
        }
    }

    /// If the user has edited the script, backs it up under a name that the agent does not load.
    /// Returns a note for the user, which is empty if there was no edit.
    fn keep_if_edited(&self, found: &str, edits: &mut Edits) -> Result<String> {
        if found.rsplit_once(CHECKSUM).is_some_and(|(source, _)| with_checksum(source) == found) {
            return Ok(String::new());
        }
        let ending = format!("{:08x}.old", stable_hash(found.as_bytes()) >> 32);
        let copy = self.0.with_added_extension(ending);
        edits.write(&copy, found)?;
        Ok(format!(", and kept the old one as {} in case you had edited it", copy.display()))
    }

    fn examine(&self) -> Result<FileState> {
        match files::read_text(&self.0, MIB) {
            Ok(text) if text.starts_with(SIGNATURE) => {
                Ok(FileState::Ours(text.replace("\r\n", "\n")))
            }
            Err(error) if files::is_absent(&error) && !self.0.is_symlink() => {
                Ok(FileState::Nothing)
            }
            Err(error) if !files::is_absent(&error) => {
                Err(error).with_context(|| format!("{} cannot be read", self.0.display()))
            }
            _ => Ok(FileState::Foreign),
        }
    }
}

fn with_checksum(source: &str) -> String {
    format!("{source}{CHECKSUM}{:016x}\n", stable_hash(source.as_bytes()))
}
