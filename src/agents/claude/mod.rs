//! Claude Code.

mod children;
mod claims;
mod finder;
mod lifecycle;
mod preferences;
mod record;
mod registry;
mod summary;
mod window;

use std::path::PathBuf;

use super::{Agent, Finder};
use crate::model::session::Provider;
use crate::model::settings::Settings;
use crate::system::host::Host;

pub struct Claude;

impl Agent for Claude {
    fn provider(&self) -> Provider {
        Provider::Claude
    }

    fn roots(&self, host: &Host, settings: &Settings) -> Vec<PathBuf> {
        super::roots(
            &settings.claude_dir,
            host,
            "CLAUDE_CONFIG_DIR",
            &[".claude", ".config/claude"],
        )
    }

    fn finder(&self) -> Box<dyn Finder> {
        Box::<finder::ClaudeFinder>::default()
    }
}

/// The name that Claude Code gives a folder's transcripts, unless it is long or the user chose another.
fn slug(cwd: &str) -> String {
    let unit = |unit: u16| {
        u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from)
    };
    cwd.encode_utf16().map(unit).collect()
}
