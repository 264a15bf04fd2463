//! What each transcript has spent, and how far it has been read. The two are saved in one
//! transaction, and spend is only ever added.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::Result;
use rusqlite::{Connection, Row, TransactionBehavior, params};

use super::History;
use super::checkpoints::{self, Family};
use crate::model::ids::SessionId;
use crate::model::time::Timestamp;
use crate::model::tokens::{
    MeterUpdate, Owner, Rate, Speed, SpendBucket, Spending, Tokens, TranscriptFile,
};

/// A quarter of an hour, in minutes.
pub const QUARTER: i64 = 15;

/// A transcript that has been read before. Its file may have been deleted since.
pub struct StoredTranscript {
    pub id: i64,
    pub file: TranscriptFile,
    pub owner: Owner,
    /// The version of the token-counting code that last read the transcript.
    pub meter: u32,
}

/// What one read of a session's files has found.
pub struct SessionUpdate {
    /// The session's related transcripts, as the history had them before the files were read.
    pub family: Family,
    pub files: Vec<TranscriptUpdate>,
}

pub struct TranscriptUpdate {
    pub meter: u32,
    pub file: TranscriptFile,
    pub owner: Owner,
    pub counted: MeterUpdate,
}

impl History {
    /// Lists the transcripts that were modified since `since`, and every subagent's, since a newer
    /// subagent may name it as its parent.
    pub fn transcripts(&self, since: Timestamp) -> Result<Vec<StoredTranscript>> {
        self.transcripts_where("modified >= ? OR is_subagent", since.millis())
    }

    /// Lists the transcripts of each session that has spent anything from this minute on.
    pub fn transcripts_of_spenders(&self, minute: i64) -> Result<Vec<StoredTranscript>> {
        self.transcripts_where(
            "?1 = 0 OR session IN (SELECT session FROM transcripts WHERE id IN
               (SELECT transcript FROM spend WHERE minutes IN (1, 15) AND start >= ?1))",
            minute,
        )
    }

    fn transcripts_where(&self, condition: &str, value: i64) -> Result<Vec<StoredTranscript>> {
        // Version 3's columns are read by name, because a read-only history may not have them yet.
        let mut query = self.db.prepare(&format!(
            "SELECT id, name, path, len, modified, provider, session, is_subagent, cwd, repo, origin, *
             FROM transcripts WHERE {condition}",
        ))?;
        let rows = query.query_map([value], |row| {
            let file = TranscriptFile {
                name: row.get(1)?,
                path: row.get::<_, String>(2)?.into(),
                len: count(row, 3)?,
                modified: Timestamp::from_millis(row.get(4)?),
            };
            let owner = Owner {
                provider: row.get::<_, String>(5)?.parse().unwrap_or_default(),
                session_id: row.get::<_, String>(6)?.into(),
                is_subagent: row.get(7)?,
                cwd: row.get(8)?,
                repo: row.get(9)?,
                origin: row.get::<_, Option<i64>>(10)?.map(i64::cast_unsigned),
                forked_from: row.get::<_, String>("forked_from").ok().map(Into::into),
            };
            Ok(StoredTranscript {
                id: row.get(0)?,
                file,
                owner,
                meter: row.get("meter").unwrap_or(1),
            })
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    /// Returns the sessions changed since `since` that are forks or have forks. Some of their
    /// replies may have been counted under the related session.
    pub fn sessions_with_relatives(&self, since: Timestamp) -> Result<Vec<SessionId>> {
        let mut query = self.db.prepare(
            "SELECT session FROM transcripts AS this WHERE modified >= ? AND EXISTS
               (SELECT 1 FROM transcripts WHERE session != this.session
                  AND (origin = this.origin OR forked_from = this.session OR session = this.forked_from))",
        )?;
        let rows = query.query_map([since.millis()], |row| Ok(row.get::<_, String>(0)?.into()))?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    /// Saves the updates and returns whether all were saved. A session is skipped if spend was
    /// saved for it or a related session after it was read, because the same replies could count
    /// twice.
    pub fn add(&mut self, sessions: &[SessionUpdate]) -> Result<bool> {
        if sessions.is_empty() {
            return Ok(true);
        }
        let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut is_complete = true;
        for SessionUpdate { family, files } in sessions {
            if family.is_current(&transaction)? {
                files.iter().try_for_each(|update| add(&transaction, update))?;
            } else {
                is_complete = false;
            }
        }
        transaction.commit()?;
        Ok(is_complete)
    }

    /// Calls `visit` with the transcript id and the contents of each spend row in `minutes`.
    pub fn spend(
        &self,
        minutes: Range<i64>,
        mut visit: impl FnMut(i64, SpendBucket),
    ) -> Result<()> {
        let mut query = self
            .db
            .prepare("SELECT * FROM spend WHERE minutes = ? AND start >= ? AND start < ?")?;
        let first = ((minutes.start + QUARTER - 1) / QUARTER * QUARTER).min(minutes.end);
        let last = (minutes.end / QUARTER * QUARTER).max(first);
        for stretch in [[1, minutes.start, first], [QUARTER, first, last], [1, last, minutes.end]] {
            let mut rows = query.query(stretch)?;
            while let Some(row) = rows.next()? {
                visit(row.get(2)?, read_spend_row(row)?);
            }
        }
        Ok(())
    }
}

fn add(
    db: &Connection,
    TranscriptUpdate { meter, file, owner, counted }: &TranscriptUpdate,
) -> Result<()> {
    let mut upsert = db.prepare_cached(
        "INSERT INTO transcripts VALUES (NULL, ?1, ?2, ?3, ?4, ?5, 1, ?6, ?7, ?8, ?9, ?10, 0, 0, ?11, ?12, 0)
         ON CONFLICT (provider, name) DO UPDATE SET path = ?3, len = ?4, modified = ?5, revision = revision + 1, session = ?6,
           is_subagent = ?7, cwd = coalesce(?8, cwd), repo = coalesce(?9, repo), origin = coalesce(?10, origin), meter = ?11,
           forked_from = coalesce(?12, forked_from)
         RETURNING id, recount",
    )?;
    let values = params![
        owner.provider.to_string(),
        file.name,
        file.path.to_string_lossy(),
        file.len as i64,
        file.modified.millis(),
        &*owner.session_id,
        owner.is_subagent,
        owner.cwd,
        owner.repo,
        owner.origin.map(u64::cast_signed),
        meter,
        owner.forked_from.as_deref(),
    ];
    let (transcript, is_recounted) =
        upsert.query_row(values, |row| <(i64, bool)>::try_from(row))?;
    checkpoints::save(db, transcript, &counted.checkpoint)?;
    let mut sums: HashMap<Bucket<'_>, Spending> = HashMap::new();
    for SpendBucket { start, rate, delegated, spending } in &counted.minutes {
        for minutes in [1, QUARTER] {
            let start = start / minutes * minutes;
            let bucket = Bucket { minutes, start, transcript, rate, delegated: *delegated };
            sums.entry(bucket).or_default().add(*spending);
        }
    }
    for (bucket, mut spending) in sums {
        if is_recounted {
            let recount = Bucket { minutes: -bucket.minutes, ..bucket };
            recount.add(db, spending)?;
            spending = recount.total_for_model(db)?.beyond(bucket.total_for_model(db)?);
            if spending.tokens.prompt() + spending.tokens.output + spending.tokens.searches == 0 {
                continue;
            }
        }
        bucket.add(db, spending)?;
    }
    Ok(())
}

/// The key of a row of `spend`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Bucket<'a> {
    minutes: i64,
    start: i64,
    transcript: i64,
    rate: &'a Rate,
    delegated: bool,
}

impl Bucket<'_> {
    fn add(self, db: &Connection, Spending { tokens, missed, turns }: Spending) -> Result<()> {
        let mut spend = db.prepare_cached(
        "INSERT INTO spend VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18)
         ON CONFLICT (minutes, start, transcript, model, speed, band, delegated) DO UPDATE SET
           input = input + ?8, output = output + ?9, cache_read = cache_read + ?10, short_write = short_write + ?11,
           long_write = long_write + ?12, searches = searches + ?13, cost = coalesce(cost + ?14, cost, ?14),
           missed_input = missed_input + ?15, missed_short = missed_short + ?16, missed_long = missed_long + ?17,
           turns = turns + ?18",
    )?;
        spend.execute(params![
            self.minutes,
            self.start,
            self.transcript,
            self.rate.model,
            <&str>::from(self.rate.speed),
            self.rate.band as i64,
            self.delegated,
            tokens.input as i64,
            tokens.output as i64,
            tokens.cache_read as i64,
            tokens.short_write as i64,
            tokens.long_write as i64,
            tokens.searches as i64,
            tokens.cost,
            missed.input as i64,
            missed.short_write as i64,
            missed.long_write as i64,
            turns as i64,
        ])?;
        Ok(())
    }

    /// Sums the model's spend over every speed and price band, because another release's price
    /// table may have classed the same replies differently.
    fn total_for_model(self, db: &Connection) -> Result<Spending> {
        let mut query = db.prepare_cached(
            "SELECT * FROM spend WHERE minutes = ? AND start = ? AND transcript = ? AND model = ? AND delegated = ?",
        )?;
        let key =
            params![self.minutes, self.start, self.transcript, self.rate.model, self.delegated];
        let mut total = Spending::default();
        for row in query.query_map(key, read_spend_row)? {
            total.add(row?.spending);
        }
        Ok(total)
    }
}

fn read_spend_row(row: &Row<'_>) -> rusqlite::Result<SpendBucket> {
    let rate = Rate {
        model: row.get(3)?,
        speed: Speed::named(row.get_ref(4)?.as_str()?),
        band: count(row, 5)?,
    };
    let tokens = Tokens {
        input: count(row, 7)?,
        output: count(row, 8)?,
        cache_read: count(row, 9)?,
        short_write: count(row, 10)?,
        long_write: count(row, 11)?,
        searches: count(row, 12)?,
        cost: row.get(13)?,
    };
    let missed = Tokens {
        input: count(row, 14)?,
        short_write: count(row, 15)?,
        long_write: count(row, 16)?,
        ..Tokens::default()
    };
    let spending = Spending { tokens, missed, turns: count(row, 17)? };
    Ok(SpendBucket { start: row.get(1)?, rate, delegated: row.get(6)?, spending })
}

fn count(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}
