//! Reads the results of Claude Code's edit tools.

use serde::Deserialize;

use crate::agents::shared::transcript::edits::{Edit, EditRecords};
use crate::agents::shared::transcript::patched::{Hunk, Patch};
use crate::system::json::Lazy;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Record<'a> {
    uuid: String,
    #[serde(default)]
    timestamp: Lazy<'a>,
    tool_use_result: EditResult<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, bound(deserialize = "'de: 'a"))]
struct EditResult<'a> {
    #[serde(rename = "type")]
    kind: Lazy<'a>,
    file_path: Option<String>,
    content: Lazy<'a>,
    old_string: Lazy<'a>,
    new_string: Lazy<'a>,
    original_file: Lazy<'a>,
    structured_patch: Vec<RawHunk>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawHunk {
    new_start: usize,
    lines: Vec<String>,
}

impl EditRecords for super::Claude {
    fn edit_signs(&self) -> &'static [&'static str] {
        &["\"structuredPatch\""]
    }

    fn edits(&self, line: &[u8], _: &mut Vec<Edit>) -> Vec<Edit> {
        let Ok(Record { uuid, timestamp, tool_use_result: result }) = serde_json::from_slice(line)
        else {
            return Vec::new();
        };
        // `Edit` makes a new file if it is given no old text.
        let edits_new_file = result.old_string.raw() == "\"\""
            && result.original_file.string().is_none_or(|old| old.is_empty());
        let patch = if result.kind.name() == "create" {
            Patch::Create(result.content.string().unwrap_or_default())
        } else if edits_new_file {
            Patch::Create(result.new_string.string().unwrap_or_default())
        } else {
            let hunk =
                |RawHunk { new_start, lines }| Hunk { start: new_start.saturating_sub(1), lines };
            Patch::Update(result.structured_patch.into_iter().map(hunk).collect())
        };
        let edit = |path: String| Edit {
            call: uuid,
            at: timestamp.time(),
            path: path.into(),
            moved_from: None,
            patch,
        };
        result.file_path.map(edit).into_iter().collect()
    }
}
