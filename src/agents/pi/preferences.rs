//! Pi's settings files, and how to read any file of Pi's that may hold a key.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::branch::ModelName;
use crate::agents::carry_over;
use crate::system::files::{self, Cached, MIB};

const DEFAULT_RESERVE: u64 = 16_384;

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SettingsFile {
    pub session_dir: Option<PathBuf>,
    cache_warming: Option<String>,
    compaction: Compaction,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Compaction {
    enabled: Option<bool>,
    reserve_tokens: Option<u64>,
    /// By `provider/id`.
    model_overrides: HashMap<String, Compaction>,
}

pub struct Preferences {
    /// How far short of the window Pi compacts, if it does.
    pub reserve: Option<u64>,
    pub warms_when_idle: bool,
}

#[derive(Default)]
pub struct Files {
    last: HashMap<PathBuf, Cached<SettingsFile>>,
    current: HashMap<PathBuf, Cached<SettingsFile>>,
}

impl Files {
    pub fn begin_look(&mut self) {
        self.last = std::mem::take(&mut self.current);
    }

    /// The `settings.json` in a folder. It is checked once a look.
    pub fn read(&mut self, folder: &Path) -> SettingsFile {
        let path = folder.join("settings.json");
        let checked = self.current.contains_key(&path);
        let file = carry_over(&mut self.last, &mut self.current, &path, Cached::default);
        if !checked {
            file.refresh(&path, read_secretive);
        }
        file.value.clone().unwrap_or_default()
    }

    pub fn preferences(
        &mut self,
        root: &Path,
        cwd: Option<&str>,
        model: &ModelName,
    ) -> Preferences {
        let own = self.read(root);
        let project = cwd.map(|cwd| self.read(&Path::new(cwd).join(".pi"))).unwrap_or_default();
        let layers = [&project.compaction, &own.compaction];
        let key = format!("{}/{}", model.provider, model.id);
        let for_model = layers.iter().filter_map(|layer| layer.model_overrides.get(&key));
        let reserve = for_model.chain(layers).find_map(|layer| layer.reserve_tokens);
        let enabled = layers.iter().find_map(|layer| layer.enabled).unwrap_or(true);
        Preferences {
            reserve: enabled.then_some(reserve.unwrap_or(DEFAULT_RESERVE)),
            warms_when_idle: own.cache_warming.is_none_or(|mode| mode == "idle"),
        }
    }
}

/// An error gives only the line, because serde's own words quote the value.
pub fn read_secretive<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    serde_json::from_slice(&plain_json(&files::read_text(path, 32 * MIB)?))
        .map_err(|error| io::Error::other(format!("line {} is not understood", error.line())))
}

/// Without the `//` comments and trailing commas that Pi allows.
fn plain_json(text: &str) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    let mut bytes = text.bytes().peekable();
    let mut in_string = false;
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' if in_string => {
                plain.push(byte);
                plain.extend(bytes.next());
                continue;
            }
            b'"' => in_string = !in_string,
            b'/' if !in_string && bytes.peek() == Some(&b'/') => {
                while bytes.next_if(|next| *next != b'\n').is_some() {}
                continue;
            }
            b'}' | b']' if !in_string => {
                if let Some(comma @ b',') =
                    plain.iter_mut().rfind(|last| !last.is_ascii_whitespace())
                {
                    *comma = b' ';
                }
            }
            _ => {}
        }
        plain.push(byte);
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_trailing_commas_go_and_strings_stay() {
        let plain = plain_json("{\"a\": \"http://x\\\",]\", // why\n \"b\": [1,],\n}");
        let value: serde_json::Value = serde_json::from_slice(&plain).unwrap();
        assert_eq!(value, serde_json::json!({"a": "http://x\",]", "b": [1]}));
    }
}
