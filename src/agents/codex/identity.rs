//! The thread that a rollout belongs to. Only the first `session_meta` counts, because later ones
//! are replayed from a parent.

use std::path::Path;

use serde::Deserialize;

use super::record::Record;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::follow::{self, Fold};
use crate::system::json::Lazy;
use crate::system::{files, zstd};

const ID_LENGTH: usize = 36;

#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub id: String,
    pub cwd: Option<String>,
    /// The id of the account that began the thread. Only a login has one.
    pub account: Option<String>,
    pub is_subagent: bool,
    pub parent: Option<String>,
    pub forked_from: Option<String>,
    pub nickname: Option<String>,
    pub task: Option<String>,
    /// The thread began with another thread's history and running totals.
    pub inherits: bool,
    /// The file continues an earlier file of the same thread.
    pub rewound: bool,
    /// The ordinal of the thread's first own record. Earlier records are copies of its parent's.
    pub own_from: Option<u64>,
    /// The transcript has Codex's newer format: an open thread has a lock file, and a fork's file
    /// does not repeat its parent's records.
    pub paginated: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Meta<'a> {
    id: Lazy<'a>,
    cwd: Lazy<'a>,
    creator_account_id: Lazy<'a>,
    source: Lazy<'a>,
    thread_source: Lazy<'a>,
    forked_from_id: Lazy<'a>,
    parent_thread_id: Lazy<'a>,
    agent_nickname: Lazy<'a>,
    agent_path: Lazy<'a>,
    subagent_history_start_ordinal: Lazy<'a>,
    history_mode: Lazy<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Origin<'a> {
    subagent: Lazy<'a>,
    thread_spawn: Lazy<'a>,
}

#[derive(Default)]
struct Head(Option<Identity>);

impl Fold for Head {
    type Context<'a> = ();

    /// Takes the thread's identity from a `session_meta` line.
    fn feed(&mut self, line: &[u8], _: bool, (): ()) -> Option<()> {
        let record: Record<'_, Meta<'_>> = serde_json::from_slice(line).ok()?;
        if record.kind.name() == "session_meta" {
            self.0 = Identity::from(&record.payload);
        }
        Some(())
    }

    fn has_enough(&self) -> bool {
        self.0.is_some()
    }
}

impl Identity {
    pub fn read(rollout: &Path) -> Option<Self> {
        let head = follow::read_head(rollout, (), Head::has_enough).0?;
        Some(Self { rewound: part_of(zstd::original_path(rollout)).is_some(), ..head })
    }

    fn from(meta: &Meta<'_>) -> Option<Self> {
        let subagent = meta.source.get::<Origin<'_>>().unwrap_or_default().subagent;
        let spawn = subagent.get::<Origin<'_>>().unwrap_or_default().thread_spawn;
        let spawn: Meta<'_> = spawn.get().unwrap_or_default();
        let parent = meta.parent_thread_id.string().or_else(|| spawn.parent_thread_id.string());
        let nickname = meta.agent_nickname.string().or_else(|| spawn.agent_nickname.string());
        let path = meta.agent_path.string().or_else(|| spawn.agent_path.string());
        Some(Self {
            id: meta.id.string()?,
            cwd: meta.cwd.string(),
            account: meta.creator_account_id.string(),
            is_subagent: parent.is_some()
                || subagent.is_present()
                || meta.thread_source.name() == "subagent",
            inherits: parent.is_some() || meta.forked_from_id.is_present(),
            parent,
            forked_from: meta.forked_from_id.string(),
            rewound: false,
            nickname: nickname.map(|name| text::excerpt(&name, 200)),
            task: path.as_deref().map(task_name),
            own_from: meta.subagent_history_start_ordinal.count(),
            paginated: meta.history_mode.name() == "paginated",
        })
    }

    /// Whether the turn predates this thread, by their ids. A copied line's timestamp is
    /// unreliable.
    pub fn is_older_turn(&self, turn_id: &str) -> bool {
        clock(turn_id).zip(clock(&self.id)).is_some_and(|(turn, thread)| turn < thread)
    }
}

/// The time prefix of a version 7 UUID.
fn clock(id: &str) -> Option<&str> {
    if id.get(13..15) == Some("-7") { id.get(..13) } else { None }
}

/// When a thread or a turn with this id began.
pub fn time_of(id: &str) -> Option<Timestamp> {
    i64::from_str_radix(&clock(id)?.replace('-', ""), 16).ok().map(Timestamp::from_millis)
}

/// The last part of an agent path, such as `review` for `/root/review`.
pub fn task_name(agent_path: &str) -> String {
    text::excerpt(agent_path.rsplit('/').next().unwrap_or_default(), 200)
}

/// The thread that `rollout-<time>-<id>.jsonl` is named after.
pub fn thread_of(rollout: &Path) -> Option<&str> {
    ids(rollout).map(|(thread, _)| thread)
}

/// The `<part>` of `rollout-<time>-<id>_<part>.jsonl`, where a thread continues after a rewind.
/// Parts sort by age, and a thread's first file has none.
pub fn part_of(rollout: &Path) -> Option<&str> {
    ids(rollout)?.1
}

fn ids(rollout: &Path) -> Option<(&str, Option<&str>)> {
    let stem = files::name_of(rollout).strip_prefix("rollout-")?.strip_suffix(".jsonl")?;
    let (stem, part) = stem.split_once('_').map_or((stem, None), |(stem, part)| (stem, Some(part)));
    Some((stem.get(stem.len().checked_sub(ID_LENGTH)?..)?, part))
}
