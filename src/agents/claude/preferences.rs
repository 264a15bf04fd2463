//! The few of Claude Code's own flags, variables and settings that change what we report.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::agents::ScanContext;
use crate::agents::shared::discovery::cache::{SettingsFile, SettingsFiles};
use crate::agents::shared::pricing::catalog;
use crate::system::files::{self, MIB};
use crate::system::process::Launch;

const AUTO_COMPACT_WINDOW: &str = "CLAUDE_CODE_AUTO_COMPACT_WINDOW";
const DISABLE_1M: &str = "CLAUDE_CODE_DISABLE_1M_CONTEXT";
pub const VARIABLES: [&str; 2] = [AUTO_COMPACT_WINDOW, DISABLE_1M];

#[derive(Debug, Default)]
pub struct Preferences {
    pub auto_compact_window: Option<u64>,
    pub extended_context_disabled: bool,
    /// What becomes of messages to the inbox, if the user has chosen.
    pub inbound: Option<String>,
}

/// Claude Code owns these shapes, so each value is taken as it comes.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct File {
    auto_compact_window: Value,
    model_settings: Value,
    cross_session_inbound: Value,
    env: Variables,
}

/// Only these are kept: the others may be secrets.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Variables {
    #[serde(rename = "CLAUDE_CODE_AUTO_COMPACT_WINDOW")]
    auto_compact_window: Value,
    #[serde(rename = "CLAUDE_CODE_DISABLE_1M_CONTEXT")]
    disable_1m: Value,
}

impl SettingsFile for File {
    fn read(path: &Path) -> std::io::Result<Self> {
        files::read_json(path, MIB)
    }
}

pub type Files = SettingsFiles<File>;

impl Files {
    pub fn preferences(
        &mut self,
        root: Option<&Path>,
        cwd: Option<&str>,
        launch: Option<&Launch>,
        model: &str,
        scan: &ScanContext<'_>,
    ) -> Preferences {
        let flag = launch.and_then(|launch| launch.option("--settings"));
        let inline = flag.and_then(|json| serde_json::from_str::<File>(json).ok());
        let in_project = |name: &str| cwd.map(|cwd| Path::new(cwd).join(name));
        let strongest_first = [
            flag.filter(|_| inline.is_none()).and_then(in_project),
            in_project(".claude/settings.local.json"),
            in_project(".claude/settings.json"),
        ];
        let mut files = Vec::from_iter(inline);
        files.extend(
            strongest_first.iter().flatten().filter_map(|path| self.in_project(path, scan)),
        );
        files.extend(root.and_then(|root| self.own(&root.join("settings.json"))));
        let variable = |name: &str, in_file: fn(&File) -> &Value| {
            files
                .iter()
                .find_map(|file| word(in_file(file)))
                .or_else(|| launch?.variables.get(name).cloned())
        };
        let for_model =
            |file: &File| word(&file.model_settings[catalog::plain_id(model)]["autoCompactWindow"]);
        let window = variable(AUTO_COMPACT_WINDOW, |file| &file.env.auto_compact_window)
            .or_else(|| launch?.option("--autocompact").map(str::to_owned))
            .or_else(|| files.iter().find_map(for_model))
            .or_else(|| files.iter().find_map(|file| word(&file.auto_compact_window)));
        let disabled = variable(DISABLE_1M, |file| &file.env.disable_1m);
        Preferences {
            auto_compact_window: window.as_deref().and_then(token_count),
            extended_context_disabled: disabled.is_some_and(|value| {
                matches!(value.to_lowercase().as_str(), "1" | "true" | "yes" | "on")
            }),
            inbound: files.iter().find_map(|file| word(&file.cross_session_inbound)),
        }
    }
}

fn word(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

/// `600k`, `1m`, `600000`, or `600` for short. `auto` is none.
fn token_count(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let number: f64 = text.trim_end_matches(['k', 'm']).parse().ok()?;
    let unit = if text.ends_with('m') {
        1e6
    } else if text.ends_with('k') || number <= 1e3 {
        1e3
    } else {
        1.0
    };
    Some(((number * unit) as u64).clamp(100_000, 1_000_000))
}
