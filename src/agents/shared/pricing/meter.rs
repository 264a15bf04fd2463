//! Reads a transcript for its tokens alone, resuming where the last read stopped.

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::ledger::{Charge, Ledger};
use super::recorder::{Identifiers, Recorder, RecorderState, Source};
use crate::agents::shared::transcript::activity::{Activity, Decoded};
use crate::model::time::Timestamp;
use crate::model::tokens::{Checkpoint, CountedCharges, MeterUpdate, Owner, TranscriptFile};
use crate::system::files::{self, Stamp};
use crate::system::follow::{self, Bookmark, Fold};
use crate::system::zstd;

/// The version of the counting rules. Raise it when a transcript would be counted differently. The
/// transcripts still on disk are then read again, and what was missed is added to the history.
pub const VERSION: u32 = 2;

/// A summary whose token totals can be computed without the rest of it.
pub trait Metered: Fold {
    /// The state that counting carries from one line to the next.
    type Meter: Default + Serialize + DeserializeOwned;

    /// Counts one line. Returns `None` if the line is not a record.
    fn meter(
        meter: &mut Self::Meter,
        line: &[u8],
        context: Self::Context<'_>,
        book: &mut ChargeSink<'_>,
    ) -> Option<()>;

    /// Puts the whole file's totals into this summary, which was built from the file's tail alone.
    fn adopt(&mut self, meter: Self::Meter, totals: Totals);
}

/// The token totals of the file as it is now. The spending history may have recorded more.
#[derive(Default, Serialize, Deserialize)]
pub struct Totals {
    pub own: Ledger,
    pub delegated: Ledger,
}

#[derive(Default, Serialize, Deserialize)]
pub struct MeterState<M> {
    version: u32,
    pub bookmark: Bookmark,
    pub meter: M,
    pub totals: Totals,
    memory: RecorderState,
}

/// Receives the charges that a meter finds, and adds them to the totals and the history.
pub struct ChargeSink<'a> {
    totals: &'a mut Totals,
    replies: &'a mut Vec<u64>,
    memory: &'a mut RecorderState,
    paid: &'a mut CountedCharges,
    /// `None` if only the totals are wanted.
    recorder: Option<&'a mut Recorder>,
    /// The file's modification time, which is used for a line that has no time.
    modified: Timestamp,
}

/// Reads the file's token totals, resuming at `from`, and records nothing in the history.
pub fn read<F: Metered>(
    path: &Path,
    from: Option<Checkpoint>,
    context: F::Context<'_>,
    paid: &mut CountedCharges,
) -> io::Result<MeterState<F::Meter>> {
    let Checkpoint { state, mut replies, .. } = from.unwrap_or_default();
    read_on::<F>(path, &state, &mut replies, context, paid, None)
}

/// Returns the file's spending that the history lacks, with the checkpoint for the next read.
pub fn count<F: Metered>(
    file: &TranscriptFile,
    owner: &Owner,
    from: Option<Checkpoint>,
    context: F::Context<'_>,
    paid: &mut CountedCharges,
) -> io::Result<MeterUpdate> {
    let mut recorder = recorder(file, owner, from, paid);
    let state = std::mem::take(&mut recorder.counted.checkpoint.state);
    let mut replies = std::mem::take(&mut recorder.counted.checkpoint.replies);
    let mut reading =
        read_on::<F>(&file.path, &state, &mut replies, context, paid, Some(&mut recorder))?;
    reading.totals.own.trim(Timestamp::now());
    reading.totals.delegated.trim(Timestamp::now());
    let mut counted = recorder.counted;
    counted.checkpoint.replies = replies;
    // A compressed file has no offset to resume from.
    if !zstd::is_compressed(&file.path) {
        counted.checkpoint.state = serde_json::to_string(&reading)?;
    }
    Ok(counted)
}

/// As [`count`], for a transcript that is cheap to read whole. Each of its charges must have an id.
pub fn count_whole<'a>(
    file: &TranscriptFile,
    owner: &Owner,
    from: Option<Checkpoint>,
    paid: &mut CountedCharges,
    records: impl Iterator<Item = Decoded<'a>>,
) -> MeterUpdate {
    let (mut recorder, mut memory) = (recorder(file, owner, from, paid), RecorderState::default());
    for Decoded { at, activities } in records {
        for activity in &activities {
            match activity {
                Activity::Prompt { .. } => memory.prompted = true,
                Activity::Charge(charge) => {
                    let charge = (at.unwrap_or(file.modified), Source::Own, charge);
                    recorder.record(charge, Identifiers::default(), &mut memory, paid);
                }
                _ => {}
            }
        }
    }
    recorder.counted
}

fn recorder(
    file: &TranscriptFile,
    owner: &Owner,
    from: Option<Checkpoint>,
    paid: &mut CountedCharges,
) -> Recorder {
    let checkpoint = from.unwrap_or_default();
    // Charges already counted from this file stay counted, even if it was under another session.
    for (mark, tokens) in &checkpoint.charges {
        paid.charges.entry(*mark).or_insert(*tokens);
    }
    Recorder::new(file, owner, MeterUpdate { checkpoint, minutes: Vec::new() })
}

/// Resumes from `state` if that still fits the file, and otherwise reads from the start.
fn read_on<F: Metered>(
    path: &Path,
    state: &str,
    replies: &mut Vec<u64>,
    context: F::Context<'_>,
    paid: &mut CountedCharges,
    recorder: Option<&mut Recorder>,
) -> io::Result<MeterState<F::Meter>> {
    let (file, is_compressed) = (files::open_regular(path)?, zstd::is_compressed(path));
    let saved = serde_json::from_str::<MeterState<F::Meter>>(state).ok();
    let saved = saved
        .filter(|saved| saved.version == VERSION && !is_compressed && saved.bookmark.fits(&file));
    if saved.is_none() {
        replies.drain(..).for_each(|reply| _ = paid.replies.remove(&reply));
    }
    paid.replies.extend(&*replies);
    let mut reading =
        saved.unwrap_or_else(|| MeterState { version: VERSION, ..MeterState::default() });
    let MeterState { bookmark, meter, totals, memory, .. } = &mut reading;
    let modified = Stamp::from(&file.metadata()?).modified;
    let mut book = ChargeSink { totals, replies, memory, paid, recorder, modified };
    let feed = |line: &[u8]| F::meter(meter, line, context, &mut book);
    if is_compressed {
        follow::read_compressed(&file, feed)?;
    } else {
        bookmark.read_on(&file, feed)?;
    }
    Ok(reading)
}

impl ChargeSink<'_> {
    pub fn turn_begins(&mut self) {
        self.memory.prompted = true;
    }

    pub fn enter(&mut self, decoded: &Decoded<'_>, identifiers: Identifiers) {
        self.enter_as(Source::Own, decoded, identifiers);
    }

    /// Enters a record's charges, taking each `Activity::Charge` to come from `source`.
    pub fn enter_as(&mut self, source: Source, decoded: &Decoded<'_>, identifiers: Identifiers) {
        let at = decoded.at.unwrap_or(self.modified);
        for activity in &decoded.activities {
            let (source, charge) = match activity {
                Activity::Charge(charge) => (source, charge),
                Activity::Inherited(charge) => (Source::Inherited, charge),
                Activity::Delegated(charge) => (Source::Delegated, charge),
                _ => continue,
            };
            match source {
                Source::Own => self.add_to_totals(at, charge, identifiers),
                Source::Delegated => _ = self.totals.delegated.count(Some(at), charge),
                Source::Inherited | Source::Relayed => {}
            }
            if let Some(recorder) = &mut self.recorder {
                recorder.record((at, source, charge), identifiers, self.memory, self.paid);
            }
        }
    }

    fn add_to_totals(&mut self, at: Timestamp, charge: &Charge<'_>, identifiers: Identifiers) {
        if let Some(id) = charge.id {
            let marks = identifiers.marks(id);
            let is_copy = marks.iter().chain([&id]).any(|mark| self.paid.replies.contains(mark));
            if is_copy && !self.totals.own.is_open(id) {
                return;
            }
            for mark in marks {
                if self.paid.replies.insert(mark) {
                    self.replies.push(mark);
                }
            }
        }
        self.totals.own.count(Some(at), charge);
    }
}

/// Whether the start of a line, where its kind is written, holds these bytes.
macro_rules! opens_with {
    ($line:expr, $words:literal) => {{
        // Building a `memmem` searcher takes longer than the search, so it is built once.
        static WORDS: std::sync::LazyLock<memchr::memmem::Finder<'_>> =
            std::sync::LazyLock::new(|| memchr::memmem::Finder::new($words));
        WORDS.find(&$line[..$line.len().min(512)]).is_some()
    }};
}
pub(crate) use opens_with;
