//! Reads Pi's `edit` results, and its `write` calls once their results confirm them.

use serde::Deserialize;

use super::record::{self, Message};
use crate::agents::shared::transcript::edits::{Edit, EditRecords};
use crate::agents::shared::transcript::patched::{Hunk, Patch};
use crate::model::time::Timestamp;

/// A reply that was cut off never runs its calls, so only this many wait for their results.
const MOST_UNCONFIRMED: usize = 64;

#[derive(Deserialize)]
struct WriteArguments {
    path: String,
    content: String,
}

#[derive(Deserialize)]
struct EditDetails {
    patch: String,
}

impl EditRecords for super::Pi {
    fn edit_signs(&self) -> &'static [&'static str] {
        &["\"write\"", "\"edit\""]
    }

    fn edits(&self, line: &[u8], unconfirmed: &mut Vec<Edit>) -> Vec<Edit> {
        let Some(record) = record::parse(line) else { return Vec::new() };
        let (Some(message), at) = (&record.message, record.timestamp.time()) else {
            return Vec::new();
        };
        if message.role.name() == "assistant" {
            for call in
                record::blocks(message.content).iter().filter(|call| call.name.name() == "write")
            {
                unconfirmed.extend(call.arguments.get().map(|WriteArguments { path, content }| {
                    Edit {
                        call: call.id.name().to_owned(),
                        at,
                        path: path.trim_start_matches('@').into(),
                        moved_from: None,
                        patch: Patch::Write(content),
                    }
                }));
            }
            unconfirmed.drain(..unconfirmed.len().saturating_sub(MOST_UNCONFIRMED));
            return Vec::new();
        }
        let call = message.tool_call_id.name();
        let write = unconfirmed.extract_if(.., |write| write.call == call).next();
        if message.is_error.is_true() {
            return Vec::new();
        }
        write.map(|write| Edit { at, ..write }).or_else(|| patch(message, at)).into_iter().collect()
    }
}

fn patch(result: &Message<'_>, at: Option<Timestamp>) -> Option<Edit> {
    let EditDetails { patch } =
        result.details.get().filter(|_| result.tool_name.name() == "edit")?;
    let path = patch.lines().find_map(|line| line.strip_prefix("+++ "))?;
    Some(Edit {
        call: result.tool_call_id.name().to_owned(),
        at,
        path: path.trim_start_matches('@').into(),
        moved_from: None,
        patch: Patch::Update(Hunk::parse(&patch)),
    })
}
