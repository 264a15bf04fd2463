//! OpenCode's log. Without our plugin, only it shows which process works on which session, and that
//! a permission prompt has opened. Each process has a `run` id there, but no pid.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::agents::shared::transcript::json_lines::JsonLines;
use crate::agents::shared::transcript::store::Store;
use crate::model::time::Timestamp;
use crate::system::files::Stamp;

#[derive(Default)]
pub struct Log {
    /// The time from which the log has been read.
    since: Option<Timestamp>,
    cursor: u64,
    stamp: Option<Stamp>,
    /// The processes that have started since then, oldest first.
    pub runs: Vec<Run>,
}

pub struct Run {
    id: String,
    pub began_at: Timestamp,
    pub directory: PathBuf,
    /// When the process last worked on each session.
    pub sessions: HashMap<String, Timestamp>,
    /// When it last opened a permission prompt. The answer is not logged.
    pub asked_at: Option<Timestamp>,
}

pub fn path(root: &Path) -> PathBuf {
    root.join("log/opencode.log")
}

impl Log {
    /// Reads what is new, and keeps the runs that began after `since`.
    pub fn refresh(&mut self, root: &Path, since: Timestamp) {
        let path = path(root);
        let Ok(stamp) = Stamp::of(&path) else { return };
        let is_same_file =
            self.stamp.is_some_and(|old| old.inode == stamp.inode && old.len <= stamp.len);
        if self.since.is_none_or(|known| since < known) {
            *self = Self { since: Some(since), cursor: offset_at(&path, since), ..Self::default() };
        } else if !is_same_file {
            self.cursor = 0;
        }
        if self.stamp.replace(stamp) == Some(stamp) {
            return;
        }
        let cursor = JsonLines.read_on(&path, self.cursor, &mut |line| {
            self.take(&String::from_utf8_lossy(line));
            ControlFlow::Continue(())
        });
        self.cursor = cursor.unwrap_or(self.cursor);
        self.runs.retain(|run| run.began_at >= since);
        self.since = Some(since);
    }

    fn take(&mut self, line: &str) -> Option<()> {
        let (at, id) = (time_of(line)?, field(line, "run")?);
        let message = field(line, "message")?;
        let Some(run) = self.runs.iter_mut().rfind(|run| run.id == id) else {
            let directory =
                field(line, "directory").filter(|_| message == "creating instance")?.into();
            let sessions = HashMap::new();
            self.runs.push(Run { id, began_at: at, directory, sessions, asked_at: None });
            return Some(());
        };
        match message.as_str() {
            "loop" => _ = run.sessions.insert(field(line, "session.id")?, at),
            "created" => _ = run.sessions.insert(field(line, "id")?, at),
            "asking" if field(line, "id")?.starts_with("per_") => run.asked_at = Some(at),
            _ => {}
        }
        Some(())
    }
}

/// Finds where the lines from `since` on begin. The log is never cut, so it is searched from its end.
fn offset_at(path: &Path, since: Timestamp) -> u64 {
    let mut found = 0;
    let _ = JsonLines.read_back(path, u64::MAX, None, &mut |line, offset| {
        if time_of(&String::from_utf8_lossy(line)).is_none_or(|at| at >= since) {
            return ControlFlow::Continue(());
        }
        found = offset;
        ControlFlow::Break(())
    });
    found
}

fn time_of(line: &str) -> Option<Timestamp> {
    Timestamp::parse(line.strip_prefix("timestamp=")?.split(' ').next()?)
}

/// The value of `name=value`. A value with a space in it is written as a JSON string.
fn field(line: &str, name: &str) -> Option<String> {
    let (_, rest) = line.split_once(&format!(" {name}="))?;
    if rest.starts_with('"') {
        return serde_json::Deserializer::from_str(rest).into_iter().next()?.ok();
    }
    rest.split(' ').next().map(str::to_owned)
}
