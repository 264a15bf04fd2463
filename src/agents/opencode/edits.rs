//! Reads the results of OpenCode's `write`, `edit` and `apply_patch` tools.

use std::path::PathBuf;

use serde::Deserialize;

use super::message::{CallStatus, Part, Record, Stage};
use crate::agents::shared::transcript::edits::{Edit, EditRecords};
use crate::agents::shared::transcript::patched::{Hunk, Patch};
use crate::model::time::Timestamp;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    /// The file that `write` wrote, and whether it was there before.
    filepath: PathBuf,
    exists: bool,
    /// What `edit` changed.
    filediff: Option<FileDiff>,
    /// What `apply_patch` changed.
    files: Vec<FileDiff>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileDiff {
    #[serde(alias = "filePath")]
    file: PathBuf,
    patch: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    move_path: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Written {
    content: String,
}

impl EditRecords for super::OpenCode {
    fn edit_signs(&self) -> &'static [&'static str] {
        &["\"write\",", "\"edit\"", "\"apply_patch\""]
    }

    fn edits(&self, record: &[u8], _: &mut Vec<Edit>) -> Vec<Edit> {
        let Ok(Record { stage: Stage::Result, at, parts, .. }) = serde_json::from_slice(record)
        else {
            return Vec::new();
        };
        let done = parts.iter().filter(|part| part.state.status == CallStatus::Completed);
        done.flat_map(|part| of_call(part, Timestamp::from_millis(at))).collect()
    }
}

fn of_call(Part { tool, call, state, .. }: &Part<'_>, at: Timestamp) -> Vec<Edit> {
    let Metadata { filepath, exists, filediff, files } = state.metadata.get().unwrap_or_default();
    let edit = |path, moved_from, patch| Edit {
        call: call.name().to_owned(),
        at: Some(at),
        path,
        moved_from,
        patch,
    };
    if tool.name() == "write" {
        let Some(Written { content }) = state.input.get() else { return Vec::new() };
        let patch = if exists { Patch::Write(content) } else { Patch::Create(content) };
        return vec![edit(filepath, None, patch)];
    }
    let mut edits = Vec::new();
    for FileDiff { file, patch, kind, move_path } in filediff.into_iter().chain(files) {
        let hunks = Hunk::parse(&patch);
        let side = |sign: char| -> String {
            let lines = hunks.iter().flat_map(|hunk| &hunk.lines);
            lines.filter_map(|line| line.strip_prefix(sign)).flat_map(|line| [line, "\n"]).collect()
        };
        let patch = match kind.as_deref() {
            Some("add") => Patch::Create(side('+')),
            Some("delete") => Patch::Delete(side('-')),
            _ => Patch::Update(hunks),
        };
        edits.push(match move_path {
            Some(new_path) => edit(new_path, Some(file), patch),
            None => edit(file, None, patch),
        });
    }
    edits
}
