//! Reads Codex's `FileChange` items. Its calls are no guide, since a patch can hide in a script.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::record::{Item, Record};
use crate::agents::shared::transcript::edits::{Edit, EditRecords};
use crate::agents::shared::transcript::patched::{Hunk, Patch};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Change {
    Add { content: String },
    Delete { content: String },
    Update { unified_diff: String, move_path: Option<PathBuf> },
}

impl EditRecords for super::Codex {
    fn edit_signs(&self) -> &'static [&'static str] {
        &["\"FileChange\""]
    }

    fn edits(&self, line: &[u8], _: &mut Vec<Edit>) -> Vec<Edit> {
        let Some(record) = Record::parse(line) else { return Vec::new() };
        let item: Item<'_> = record.payload.item.get().unwrap_or_default();
        if item.kind.name() != "FileChange" || item.status.name() != "completed" {
            return Vec::new();
        }
        let edit = |(mut path, change)| {
            let mut moved_from = None;
            let patch = match change {
                Change::Add { content } => Patch::Create(content),
                Change::Delete { content } => Patch::Delete(content),
                Change::Update { unified_diff, move_path } => {
                    moved_from = move_path.map(|new| std::mem::replace(&mut path, new));
                    let diff = unified_diff.split("\n\nMoved to: ").next().unwrap_or_default();
                    Patch::Update(Hunk::parse(diff))
                }
            };
            let (call, at) = (item.id.name().to_owned(), record.timestamp.time());
            Edit { call, at, path, moved_from, patch }
        };
        let changes: BTreeMap<PathBuf, Change> = item.changes.get().unwrap_or_default();
        changes.into_iter().map(edit).collect()
    }
}
