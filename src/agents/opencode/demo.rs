//! A made-up session for the demo, in those columns of OpenCode's database that we read.

use std::io::{self, Write};
use std::path::Path;

use rusqlite::{Connection, params};
use serde_json::json;

use crate::model::time::Timestamp;
use crate::system::files;

const ID: &str = "ses_d31a2b9b0ffeDemo00Kq7wXb3n";
const MODEL: &str = "claude-opus-5-5";
const TABLES: &str = "
    CREATE TABLE session (id, parent_id, directory, title, agent, model, permission, time_created,
                          time_updated, version);
    CREATE TABLE message (id, session_id, time_created, time_updated, data);
    CREATE TABLE part (id, message_id, data);
    CREATE TABLE event_sequence (aggregate_id, seq);";

pub fn stage(home: &Path) -> io::Result<()> {
    let model = json!({"limit": {"context": 1_000_000, "output": 64_000}});
    let mut catalogue = files::open_private(&home.join(".cache/opencode/models.json"))?;
    write!(catalogue, "{}", json!({"anthropic": {"models": {MODEL: model}}}))?;
    let database = home.join(".local/share/opencode/opencode.db");
    files::open_private(&database)?;
    fill(&database, &home.join("search")).map_err(io::Error::other)
}

fn fill(database: &Path, folder: &Path) -> rusqlite::Result<()> {
    let (db, at) = (Connection::open(database)?, Timestamp::now().millis() - 130_000);
    db.execute_batch(TABLES)?;
    let model = json!({"id": MODEL, "providerID": "anthropic"}).to_string();
    db.execute(
        "INSERT INTO session VALUES (?1, NULL, ?2, 'Index plan', 'plan', ?3, NULL, ?4, ?4, '1.19.5')",
        params![ID, folder.to_string_lossy(), model, at],
    )?;
    let prompt = json!({"role": "user", "agent": "plan", "time": {"created": at}});
    let reply = json!({
        "role": "assistant", "agent": "plan", "providerID": "anthropic", "modelID": MODEL,
        "finish": "stop", "cost": 0.31, "time": {"created": at + 1, "completed": at + 2},
        "tokens": {"input": 700, "output": 900, "reasoning": 0, "cache": {"read": 0, "write": 58_000}},
    });
    for (nth, message, text) in [
        (0, prompt, "Plan how to rebuild the index with no downtime"),
        (1, reply, "Build the new index beside the old one, then switch the alias."),
    ] {
        let (id, part) = (format!("msg_{nth}"), json!({"type": "text", "text": text}));
        let row = params![id, ID, at + nth, message.to_string()];
        db.execute("INSERT INTO message VALUES (?1, ?2, ?3, ?3, ?4)", row)?;
        db.execute("INSERT INTO part VALUES (?1, ?1, ?2)", [id, part.to_string()])?;
    }
    Ok(())
}
