//! A session's rows as a transcript: listing, reading and counting them.

use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;

use super::database::{self, Database, MessageRow, SessionRow};
use super::decode;
use super::message::{Message, Role};
use crate::agents::Transcripts;
use crate::agents::shared::pricing::meter;
use crate::agents::shared::transcript::activity::{Activity, Decoded};
use crate::agents::shared::transcript::store::Store;
use crate::model::session::Provider;
use crate::model::text::{stable_hash, stable_mix};
use crate::model::tokens::{Checkpoint, CountedCharges, MeterUpdate, Owner, TranscriptFile};
use crate::system::files;
use crate::system::host::LocalHost;

/// A record's position is its message's time times this, plus its own number in that message. A
/// larger factor would give positions that a browser's numbers cannot hold.
const RECORDS_IN_MESSAGE: u64 = 1 << 11;
/// The most parents to follow from a subagent. Only damaged rows that form a cycle reach this.
const MAX_NESTING: usize = 100;

struct Rows;

impl Store for Rows {
    /// A reader takes only records beyond the last that it has. So nothing after a call is shown
    /// until its result is, not even a prompt that waits behind it.
    fn read_back(
        &self,
        transcript: &Path,
        before: u64,
        word: Option<&RegexMatcher>,
        visit: &mut dyn FnMut(&[u8], u64) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let (database, session) = Database::of(transcript)?;
        let mut outline = database.outline(session)?;
        let open = open_request(&database, &outline)?.filter(|_| word.is_none());
        outline.truncate(open.map_or(usize::MAX, |nth| nth + 1));
        let matches =
            |text: &String| word.is_none_or(|word| word.is_match(text.as_bytes()) == Ok(true));
        // Positions come from times, since an undo frees the numbers of messages for later ones.
        for nth in 1..outline.len() {
            outline[nth].1 = outline[nth].1.max(outline[nth - 1].1.saturating_add(1));
        }
        for (nth, (id, created)) in outline.iter().enumerate().rev() {
            let first = created.cast_unsigned().wrapping_mul(RECORDS_IN_MESSAGE);
            if first >= before {
                continue;
            }
            let Some(data) = database.message(id)? else { continue };
            let parts = database.parts(id)?;
            if !matches(&data) && !parts.iter().any(matches) {
                continue;
            }
            let mut records = Message::parse(&data)?.records(&data, &parts);
            if open == Some(nth) {
                records.truncate(records.iter().take_while(|record| record.is_some()).count());
            }
            for (index, record) in records.into_iter().enumerate().rev() {
                let position = first + index as u64;
                if let Some(record) = record.filter(|record| position < before && matches(record))
                    && visit(record.as_bytes(), position).is_break()
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The cursor is the time of the latest request, whose records may not all be there yet.
    fn read_on(
        &self,
        transcript: &Path,
        mut cursor: u64,
        visit: &mut dyn FnMut(&[u8]) -> ControlFlow<()>,
    ) -> io::Result<u64> {
        let (database, session) = Database::of(transcript)?;
        for MessageRow { id, created, data } in database.messages(session, cursor.cast_signed())? {
            let message = Message::parse(&data)?;
            if message.role == Role::Assistant {
                cursor = created.cast_unsigned();
            }
            let records = message.records(&data, &database.parts(&id)?);
            if records.iter().flatten().try_for_each(|record| visit(record.as_bytes())).is_break() {
                break;
            }
        }
        Ok(cursor)
    }
}

/// The number of the session's latest request, if that has not ended.
fn open_request(database: &Database, outline: &[(String, i64)]) -> io::Result<Option<usize>> {
    for (nth, (id, _)) in outline.iter().enumerate().rev() {
        let Some(data) = database.message(id)? else { continue };
        let message = Message::parse(&data)?;
        if message.role == Role::Assistant {
            return Ok(message.is_open().then_some(nth));
        }
    }
    Ok(None)
}

impl Transcripts for super::OpenCode {
    fn store(&self) -> &'static dyn Store {
        &Rows
    }

    fn folders(&self, root: &Path, host: &LocalHost) -> Vec<PathBuf> {
        database::files_in(root, host)
    }

    fn list(
        &self,
        path: &Path,
        found: &mut dyn FnMut(TranscriptFile),
        failed: &mut dyn FnMut(&Path, io::Error),
    ) {
        let read = Database::open(path).and_then(|database| {
            let rows = if database.is_empty() { Vec::new() } else { database.all_sessions()? };
            Ok((rows, database.has_later_sessions()))
        });
        let (rows, has_later) = match read {
            Ok(read) => read,
            Err(error) => return failed(path, error),
        };
        if has_later || rows.iter().any(|row| !row.is_known) {
            failed(&path.join("…"), database::unknown_version());
        }
        for row in rows.into_iter().filter(|row| row.is_known) {
            let path = database::transcript(path, &row.id);
            found(TranscriptFile {
                name: row.id,
                path,
                len: row.revision,
                modified: row.updated_at,
            });
        }
    }

    fn name(&self, path: &Path) -> Option<String> {
        Some(files::name_of(path).to_owned())
    }

    fn whereabouts(&self, path: &Path) -> String {
        format!("what `opencode export {}` prints", files::name_of(path))
    }

    fn owner(&self, path: &Path) -> Option<Owner> {
        let (database, id) = Database::of(path).ok()?;
        let row = database.session(id).ok()?;
        let parent = |row: &SessionRow| database.session(row.parent.as_ref()?).ok();
        let top = std::iter::successors(Some(row.clone()), parent).take(MAX_NESTING).last()?;
        let mut owner = Owner {
            provider: Provider::Opencode,
            session_id: top.id.into(),
            is_subagent: row.parent.is_some(),
            cwd: Some(row.directory.clone()),
            ..Owner::default()
        };
        if !owner.is_subagent {
            // A fork copies messages with their times, so they are older than the fork itself.
            let times: Vec<i64> =
                database.outline(id).ok()?.into_iter().map(|(_, at)| at).collect();
            let last_copied = times.iter().rfind(|at| **at < row.created_at.millis());
            let folder = stable_hash(row.directory.as_bytes());
            owner.origin = times.first().map(|first| stable_mix([first.cast_unsigned(), folder]));
            owner.forked_from =
                last_copied.and_then(|at| database.source_of(&row, *at).ok()?).map(Into::into);
        }
        Some(owner)
    }

    fn count(
        &self,
        file: &TranscriptFile,
        owner: &Owner,
        from: Option<Checkpoint>,
        paid: &mut CountedCharges,
    ) -> io::Result<MeterUpdate> {
        let (database, session) = Database::of(&file.path)?;
        let mut records = Vec::new();
        for MessageRow { id, data, .. } in database.messages(session, 0)? {
            let message = Message::parse(&data)?;
            let mut charge = decode::charge(&message);
            // Subagents that start together can make the same request in the same millisecond.
            if let Some(charge) = charge.as_mut().filter(|_| owner.is_subagent) {
                charge.id = Some(stable_hash(id.as_bytes()));
            }
            let activities = match message.role {
                Role::User => vec![Activity::Prompt { text: String::new(), typed: true }],
                Role::Assistant => charge.map(Activity::Charge).into_iter().collect(),
            };
            records.push(Decoded { at: Some(message.created_at()), activities });
        }
        Ok(meter::count_whole(file, owner, from, paid, records.into_iter()))
    }
}
