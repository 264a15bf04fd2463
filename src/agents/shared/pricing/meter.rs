//! Reading a transcript for its tokens alone, from wherever the last look stopped.

use std::io;
use std::path::Path;
use std::time::Duration;

use foldhash::HashSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::ledger::{Charge, Ledger};
use crate::agents::shared::transcript::activity::{Activity, Decoded};
use crate::model::text;
use crate::model::time::Timestamp;
use crate::model::tokens::{Checkpoint, Counted, Spell, Spending, Tokens};
use crate::system::files::{self, Stamp};
use crate::system::follow::{Bookmark, Fold};

/// Raise it when a transcript would be counted differently. Those still on disk are then read again.
const VERSION: u32 = 1;
/// Of each file, by which a copy is known. An engine reads them all at each look.
const REMEMBERED_REPLIES: usize = 20_000;

/// Stand for the replies that a session's files have paid for.
pub type Paid = HashSet<u64>;

/// A summary whose totals can be had without the rest of it.
pub trait Metered: Fold {
    /// What counting must carry from one line to the next.
    type Meter: Default + Serialize + DeserializeOwned;

    /// Returns `None` if the line is not a record.
    fn meter(
        meter: &mut Self::Meter,
        line: &[u8],
        context: Self::Context<'_>,
        book: &mut Book<'_>,
    ) -> Option<()>;

    /// Makes a summary of the file's end say what the whole has cost.
    fn adopt(&mut self, meter: Self::Meter, totals: Totals);
}

#[derive(Default, Serialize, Deserialize)]
pub struct Totals {
    pub own: Ledger,
    pub delegated: Ledger,
    last: Option<LastRequest>,
    /// A turn has begun, and has had no reply yet.
    prompted: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct LastRequest {
    at: Timestamp,
    model: u64,
    prompt: u64,
    long_tier: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Reading<M> {
    version: u32,
    pub bookmark: Bookmark,
    pub meter: M,
    pub totals: Totals,
}

/// Where a meter enters what it finds.
pub struct Book<'a> {
    totals: &'a mut Totals,
    paid: &'a mut Paid,
    counted: &'a mut Counted,
    /// For a line that has no time.
    modified: Timestamp,
}

/// Returns the totals, and what is new since `from`.
pub fn read<F: Metered>(
    path: &Path,
    from: Option<Checkpoint>,
    context: F::Context<'_>,
    paid: &mut Paid,
) -> io::Result<(Reading<F::Meter>, Counted)> {
    let file = files::open_regular(path)?;
    let Checkpoint { state, mut replies } = from.unwrap_or_default();
    let saved = serde_json::from_str::<Reading<F::Meter>>(&state).ok();
    let saved = saved.filter(|saved| saved.version == VERSION && saved.bookmark.fits(&file));
    if saved.is_none() {
        replies.drain(..).for_each(|reply| _ = paid.remove(&reply));
    }
    paid.extend(&replies);
    let checkpoint = Checkpoint { state: String::new(), replies };
    let mut counted = Counted { checkpoint, afresh: saved.is_none(), ..Counted::default() };
    let mut reading = saved.unwrap_or_else(|| Reading {
        version: VERSION,
        bookmark: Bookmark::default(),
        meter: F::Meter::default(),
        totals: Totals::default(),
    });
    let Reading { bookmark, meter, totals, .. } = &mut reading;
    let modified = Stamp::from(&file.metadata()?).modified;
    let mut book = Book { totals, paid, counted: &mut counted, modified };
    bookmark.read_on(&file, |line| F::meter(meter, line, context, &mut book))?;
    Ok((reading, counted))
}

/// As [`read`], with the checkpoint for the next look.
pub fn count<F: Metered>(
    path: &Path,
    from: Option<Checkpoint>,
    context: F::Context<'_>,
    paid: &mut Paid,
) -> io::Result<Counted> {
    let (mut reading, mut counted) = read::<F>(path, from.clone(), context, paid)?;
    // An agent whose transcript was deleted begins it again, and what the old one held stays spent.
    if let Some(old) = from.filter(|old| counted.afresh && is_of_other_replies(old, &counted)) {
        paid.extend(&old.replies);
        if counted.checkpoint.replies.is_empty() {
            // Too soon to tell: it may be a copy that is still being written.
            return Ok(Counted { checkpoint: old, ..Counted::default() });
        }
        counted.afresh = false;
        counted.checkpoint.replies.splice(..0, old.replies);
    }
    let Totals { own, delegated, .. } = &mut reading.totals;
    own.trim(Timestamp::now());
    delegated.trim(Timestamp::now());
    (counted.output_tokens, counted.delegated_output_tokens) =
        (own.output_tokens(), delegated.output_tokens());
    let replies = &mut counted.checkpoint.replies;
    replies.drain(..replies.len().saturating_sub(REMEMBERED_REPLIES));
    counted.checkpoint.state = serde_json::to_string(&reading)?;
    Ok(counted)
}

/// Whether a file that was read anew has none of the replies that it had.
fn is_of_other_replies(old: &Checkpoint, new: &Counted) -> bool {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    // Another version may know the same replies by other marks.
    let is_comparable =
        serde_json::from_str(&old.state).is_ok_and(|Versioned { version }| version == VERSION);
    let now: Paid = new.checkpoint.replies.iter().copied().collect();
    is_comparable && !old.replies.is_empty() && !old.replies.iter().any(|own| now.contains(own))
}

impl Book<'_> {
    pub fn turn_begins(&mut self) {
        self.totals.prompted = true;
    }

    /// `mark` makes of a reply's id what other files are to know it by.
    pub fn enter(&mut self, Decoded { at, activities }: &Decoded<'_>, mark: impl Fn(u64) -> u64) {
        let at = at.unwrap_or(self.modified);
        for activity in activities {
            match activity {
                Activity::Charge(charge) => self.charge(at, charge, &mark),
                Activity::Delegated(charge) => self.add(at, charge, true, Spending::default()),
                _ => {}
            }
        }
    }

    fn charge(&mut self, at: Timestamp, charge: &Charge<'_>, mark: impl Fn(u64) -> u64) {
        let goes_on = charge.id.is_some_and(|id| self.totals.own.is_open(id));
        if let Some(id) = charge.id {
            if !goes_on && (self.paid.contains(&id) || self.paid.contains(&mark(id))) {
                return;
            }
            self.counted.checkpoint.replies.extend(self.paid.insert(mark(id)).then(|| mark(id)));
        }
        let mut extra = Spending::default();
        if !goes_on && charge.tokens.prompt() > 0 {
            extra.turns = std::mem::take(&mut self.totals.prompted).into();
            extra.missed = self.missed(at, charge);
        }
        self.add(at, charge, false, extra);
    }

    /// What the last request had cached, and this one paid for again after the cache's lifetime.
    fn missed(&mut self, at: Timestamp, Charge { model, tokens, .. }: &Charge<'_>) -> Tokens {
        let (before, model) = (self.totals.last, text::stable_hash(model.as_bytes()));
        let long_tier = match tokens.short_write + tokens.long_write {
            0 => before.is_some_and(|last| last.long_tier),
            _ => tokens.short_write == 0,
        };
        self.totals.last = Some(LastRequest { at, model, prompt: tokens.prompt(), long_tier });
        // A prompt that has shrunk was compacted, and was never cached.
        let went_cold = |last: &LastRequest| {
            let lifetime = Duration::from_mins(if last.long_tier { 60 } else { 5 });
            last.model == model && tokens.prompt() >= last.prompt && at.since(last.at) > lifetime
        };
        let lost = before
            .filter(went_cold)
            .map_or(0, |last| last.prompt.saturating_sub(tokens.cache_read));
        let long_write = lost.min(tokens.long_write);
        let short_write = (lost - long_write).min(tokens.short_write);
        Tokens {
            long_write,
            short_write,
            input: lost - long_write - short_write,
            ..Tokens::default()
        }
    }

    fn add(&mut self, at: Timestamp, charge: &Charge<'_>, delegated: bool, extra: Spending) {
        let ledger = if delegated { &mut self.totals.delegated } else { &mut self.totals.own };
        let Some((rate, tokens)) = ledger.count(Some(at), charge) else { return };
        let (start, spending) = (at.minute(), Spending { tokens, ..extra });
        match self.counted.minutes.last_mut() {
            Some(last) if (last.start, &last.rate, last.delegated) == (start, rate, delegated) => {
                last.spending.add(spending);
            }
            _ => {
                self.counted.minutes.push(Spell { start, rate: rate.clone(), delegated, spending });
            }
        }
    }
}

/// Whether the start of a line, where its kind is written, holds these bytes.
macro_rules! opens_with {
    ($line:expr, $words:literal) => {{
        // Making a finder takes longer than using it.
        static WORDS: std::sync::LazyLock<memchr::memmem::Finder<'_>> =
            std::sync::LazyLock::new(|| memchr::memmem::Finder::new($words));
        WORDS.find(&$line[..$line.len().min(512)]).is_some()
    }};
}
pub(crate) use opens_with;
