//! What each transcript has spent, and where it was read to. The two change together or not at all.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};

use super::History;
use crate::model::time::Timestamp;
use crate::model::tokens::{
    Checkpoint, Counted, Owner, Rate, Speed, Spell, Spending, Tokens, TranscriptFile,
};

const QUARTER: i64 = 15;

/// A transcript that has been read before. It may be gone by now.
pub struct Known {
    pub id: i64,
    pub file: TranscriptFile,
    pub owner: Owner,
    pub output_tokens: u64,
    pub delegated_output_tokens: u64,
}

pub struct Update {
    /// The one that was read on from.
    pub revision: Option<i64>,
    pub file: TranscriptFile,
    pub owner: Owner,
    pub counted: Counted,
}

impl History {
    /// Those that have been written to since then.
    pub fn transcripts(&self, since: Timestamp) -> Result<Vec<Known>> {
        let mut query = self.0.prepare(
            "SELECT id, name, path, len, modified, provider, session, is_subagent, cwd, repo, origin, output, delegated_output
             FROM transcripts WHERE modified >= ?",
        )?;
        let rows = query.query_map([since.millis()], |row| {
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
            };
            let (output_tokens, delegated_output_tokens) = (count(row, 11)?, count(row, 12)?);
            Ok(Known { id: row.get(0)?, file, owner, output_tokens, delegated_output_tokens })
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    /// With the revision that it belongs to.
    pub fn checkpoint(&self, owner: &Owner, name: &str) -> Result<Option<(i64, Checkpoint)>> {
        let mut query = self.0.prepare_cached(
            "SELECT replies, state, revision FROM transcripts JOIN checkpoints ON transcript = id WHERE provider = ? AND name = ?",
        )?;
        Ok(query
            .query_row([&owner.provider.to_string(), name], |row| {
                Ok((row.get(2)?, checkpoint(row)?))
            })
            .optional()?)
    }

    pub fn checkpoint_at(&self, path: &Path) -> Option<Checkpoint> {
        let query = self.0.prepare_cached("SELECT replies, state FROM transcripts JOIN checkpoints ON transcript = id WHERE path = ?");
        query.ok()?.query_row([path.to_string_lossy()], checkpoint).ok()
    }

    /// The replies that the session's files have paid for, and those that began as it did.
    pub fn paid(&self, owner: &Owner) -> Result<Vec<u64>> {
        let mut query = self.0.prepare_cached(
            "SELECT replies FROM transcripts JOIN checkpoints ON transcript = id WHERE session = ? OR origin = ?",
        )?;
        let rows = query
            .query_map(params![&*owner.session_id, owner.origin.map(u64::cast_signed)], replies)?;
        Ok(rows.collect::<rusqlite::Result<Vec<_>>>()?.concat())
    }

    /// One that another process has got to first is left as that one has it.
    pub fn add(&mut self, updates: &[Update]) -> Result<()> {
        if updates.is_empty() {
            return Ok(());
        }
        let change = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        updates.iter().try_for_each(|update| add(&change, update))?;
        Ok(change.commit()?)
    }

    /// Visits all that was spent in these minutes, with the id of its transcript.
    pub fn spend(&self, minutes: Range<i64>, mut visit: impl FnMut(i64, Spell)) -> Result<()> {
        let mut query =
            self.0.prepare("SELECT * FROM spend WHERE minutes = ? AND start >= ? AND start < ?")?;
        let first = ((minutes.start + QUARTER - 1) / QUARTER * QUARTER).min(minutes.end);
        let last = (minutes.end / QUARTER * QUARTER).max(first);
        for stretch in [[1, minutes.start, first], [QUARTER, first, last], [1, last, minutes.end]] {
            let mut rows = query.query(stretch)?;
            while let Some(row) = rows.next()? {
                visit(row.get(2)?, spell(row)?);
            }
        }
        Ok(())
    }
}

fn add(db: &Connection, Update { revision, file, owner, counted }: &Update) -> Result<()> {
    let mut transcript = db.prepare_cached(
        "INSERT INTO transcripts VALUES (NULL, ?1, ?2, ?3, ?4, ?5, 1, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
         ON CONFLICT (provider, name) DO UPDATE SET path = ?3, len = ?4, modified = ?5, revision = revision + 1, session = ?6,
           cwd = ?8, repo = coalesce(?9, repo), origin = ?10, output = ?11, delegated_output = ?12
         WHERE revision = ?13 RETURNING id",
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
        counted.output_tokens as i64,
        counted.delegated_output_tokens as i64,
        revision,
    ];
    let Some(id) = transcript.query_row(values, |row| row.get::<_, i64>(0)).optional()? else {
        return Ok(());
    };
    let Checkpoint { state, replies } = &counted.checkpoint;
    let replies: Vec<u8> = replies.iter().flat_map(|reply| reply.to_le_bytes()).collect();
    db.prepare_cached("REPLACE INTO checkpoints VALUES (?, ?, ?)")?
        .execute(params![id, replies, state])?;
    if counted.afresh && revision.is_some() {
        db.execute("DELETE FROM spend WHERE transcript = ?", [id])?;
    }
    let mut sums: HashMap<_, Spending> = HashMap::new();
    for Spell { start, rate, delegated, spending } in &counted.minutes {
        for minutes in [1, QUARTER] {
            sums.entry((minutes, start / minutes * minutes, rate, delegated))
                .or_default()
                .add(*spending);
        }
    }
    let mut spend = db.prepare_cached(
        "INSERT INTO spend VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18)
         ON CONFLICT (minutes, start, transcript, model, speed, band, delegated) DO UPDATE SET
           input = input + ?8, output = output + ?9, cache_read = cache_read + ?10, short_write = short_write + ?11,
           long_write = long_write + ?12, searches = searches + ?13, cost = coalesce(cost + ?14, cost, ?14),
           missed_input = missed_input + ?15, missed_short = missed_short + ?16, missed_long = missed_long + ?17,
           turns = turns + ?18",
    )?;
    for ((minutes, start, rate, delegated), Spending { tokens, missed, turns }) in sums {
        spend.execute(params![
            minutes,
            start,
            id,
            rate.model,
            <&str>::from(rate.speed),
            rate.band as i64,
            delegated,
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
    }
    Ok(())
}

fn spell(row: &Row<'_>) -> rusqlite::Result<Spell> {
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
    Ok(Spell { start: row.get(1)?, rate, delegated: row.get(6)?, spending })
}

fn count(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

fn checkpoint(row: &Row<'_>) -> rusqlite::Result<Checkpoint> {
    Ok(Checkpoint { replies: replies(row)?, state: row.get(1)? })
}

fn replies(row: &Row<'_>) -> rusqlite::Result<Vec<u64>> {
    Ok(row.get_ref(0)?.as_blob()?.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
}
