//! Every query that we make of OpenCode's database.
//!
//! The file also holds credentials, so only `session`, `message`, `part` and `event_sequence` are
//! read. It is opened read-only and closed again at once. In WAL mode a reader holds up no writer.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Params, Row, params};

use super::DATABASE_VARIABLE;
use super::message::ModelName;
use crate::model::time::Timestamp;
use crate::system::files;
use crate::system::host::LocalHost;

const UNKNOWN: &str = "it is of a version that this release does not know";
const SESSIONS: &str = "
    SELECT id, parent_id, directory, title, agent, model, permission IS NOT NULL, time_created,
        max(time_updated, coalesce((SELECT time_updated FROM message WHERE session_id = session.id
                                    ORDER BY time_created DESC LIMIT 1), 0)),
        coalesce(seq, 0), version
    FROM session LEFT JOIN event_sequence ON aggregate_id = id";

pub struct Database(Connection);

#[derive(Clone, Debug, PartialEq)]
pub struct SessionRow {
    pub id: String,
    /// For a subagent, the session or the subagent that started it.
    pub parent: Option<String>,
    pub directory: String,
    pub title: String,
    /// OpenCode's name for a set of rights and instructions, such as `build` or `plan`.
    pub agent: Option<String>,
    pub model: Option<ModelName>,
    /// The session has permission rules of its own, besides its agent's.
    pub has_rules: bool,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// A number that grows with every change to the session.
    pub revision: u64,
    /// The session was begun by a release whose records we know.
    pub is_known: bool,
}

pub struct MessageRow {
    pub id: String,
    pub created: i64,
    pub data: String,
}

/// The databases in one of OpenCode's folders. A build from another channel has a file of its own.
pub fn files_in(root: &Path, host: &LocalHost) -> Vec<PathBuf> {
    let mut found = files::list(root);
    found.retain(|path| {
        files::name_of(path).starts_with("opencode")
            && path.extension().is_some_and(|end| end == "db")
    });
    let chosen = host.var(DATABASE_VARIABLE).map(|name| root.join(name));
    found.extend(chosen.filter(|path| !found.contains(path) && path.is_file()));
    found
}

/// The path that stands for a session's transcript. No file has it.
pub fn transcript(database: &Path, session: &str) -> PathBuf {
    database.join(session)
}

impl Database {
    pub fn open(path: &Path) -> io::Result<Self> {
        // The file is not opened to check this, since closing it would drop the locks that another
        // of our threads has on it.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags).map_err(explain)?;
        connection.busy_timeout(Duration::from_millis(250)).map_err(explain)?;
        Ok(Self(connection))
    }

    /// Opens the database that holds a transcript, and returns it with the session's id.
    pub fn of(transcript: &Path) -> io::Result<(Self, &str)> {
        let path = transcript.parent().ok_or(io::ErrorKind::NotFound)?;
        Ok((Self::open(path)?, files::name_of(transcript)))
    }

    /// Whether the file has no table yet, as in the moment after OpenCode has first made it.
    pub fn is_empty(&self) -> bool {
        self.0.table_exists(None, "migration").is_ok_and(|exists| !exists)
            && self.0.table_exists(None, "session").is_ok_and(|exists| !exists)
    }

    /// Whether a later OpenCode keeps sessions here, in tables that we cannot read.
    pub fn has_later_sessions(&self) -> bool {
        let has_rows = self.0.prepare("SELECT 1 FROM session_v2").and_then(|mut it| it.exists([]));
        has_rows.unwrap_or_default()
    }

    pub fn all_sessions(&self) -> io::Result<Vec<SessionRow>> {
        self.rows(SESSIONS, [], session_row)
    }

    pub fn session(&self, id: &str) -> io::Result<SessionRow> {
        let found = self.rows(&format!("{SESSIONS} WHERE id = ?"), [id], session_row)?.pop();
        found.ok_or(io::ErrorKind::NotFound.into())
    }

    /// The sessions that have changed `since` then or are `wanted`, with all their subagents.
    pub fn families(&self, since: Timestamp, wanted: &[String]) -> io::Result<Vec<SessionRow>> {
        let query = format!(
            "WITH RECURSIVE family(member) AS (
                SELECT id FROM session WHERE parent_id IS NULL
                    AND (time_updated >= ? OR id IN (SELECT value FROM json_each(?)))
                UNION SELECT id FROM session JOIN family ON parent_id = member
            ) {SESSIONS} WHERE id IN family ORDER BY time_created, id"
        );
        self.rows(&query, params![since.millis(), serde_json::to_string(wanted)?], session_row)
    }

    /// A session's messages from the time `since` on, oldest first.
    pub fn messages(&self, session: &str, since: i64) -> io::Result<Vec<MessageRow>> {
        let query = "SELECT id, time_created, data FROM message
                     WHERE session_id = ? AND time_created >= ? ORDER BY time_created, id";
        self.rows(query, params![session, since], |row| {
            Ok(MessageRow { id: row.get(0)?, created: row.get(1)?, data: row.get(2)? })
        })
    }

    /// The id and the time of each of a session's messages, oldest first. This reads only an index.
    pub fn outline(&self, session: &str) -> io::Result<Vec<(String, i64)>> {
        let query =
            "SELECT id, time_created FROM message WHERE session_id = ? ORDER BY time_created, id";
        self.rows(query, [session], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Returns `None` if the message has been undone.
    pub fn message(&self, id: &str) -> io::Result<Option<String>> {
        Ok(self.rows("SELECT data FROM message WHERE id = ?", [id], |row| row.get(0))?.pop())
    }

    pub fn parts(&self, message: &str) -> io::Result<Vec<String>> {
        let query = "SELECT data FROM part WHERE message_id = ? ORDER BY id";
        self.rows(query, [message], |row| row.get(0))
    }

    /// The oldest session before `fork` that has a message from the time `created`. Nothing else
    /// shows what a fork was copied from.
    pub fn source_of(&self, fork: &SessionRow, created: i64) -> io::Result<Option<String>> {
        let query = "SELECT id FROM session WHERE time_created < ?1 AND EXISTS
                         (SELECT 1 FROM message WHERE session_id = session.id AND time_created = ?2)
                     ORDER BY time_created LIMIT 1";
        Ok(self.rows(query, [fork.created_at.millis(), created], |row| row.get(0))?.pop())
    }

    fn rows<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl Fn(&Row<'_>) -> rusqlite::Result<T>,
    ) -> io::Result<Vec<T>> {
        let mut statement = self.0.prepare_cached(query).map_err(explain)?;
        statement.query_map(values, read).and_then(Iterator::collect).map_err(explain)
    }
}

fn session_row(row: &Row<'_>) -> rusqlite::Result<SessionRow> {
    let (model, version): (Option<String>, String) = (row.get(5)?, row.get(10)?);
    Ok(SessionRow {
        id: row.get(0)?,
        parent: row.get(1)?,
        directory: row.get(2)?,
        title: row.get(3)?,
        agent: row.get(4)?,
        model: model.and_then(|model| serde_json::from_str(&model).ok()),
        has_rules: row.get(6)?,
        created_at: Timestamp::from_millis(row.get(7)?),
        updated_at: Timestamp::from_millis(row.get(8)?),
        revision: row.get::<_, i64>(9)?.unsigned_abs(),
        // A build from source has a version that is no number.
        is_known: version.split('.').next().and_then(|major| major.parse::<u32>().ok()) < Some(2),
    })
}

/// Names the cause of a failure. A query that does not fit the tables means another version.
fn explain(error: rusqlite::Error) -> io::Error {
    match error.sqlite_error_code() {
        None | Some(rusqlite::ErrorCode::Unknown) => unknown_version(),
        Some(_) => io::Error::other(error),
    }
}

pub fn unknown_version() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, UNKNOWN)
}
