//! The `PermissionRequest` hook. It runs for as long as Claude Code's own dialog is open, and
//! passes on a person's answer. It never contacts an engine, so no engine can block it.

use std::io;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::registry::{self, Phase};
use super::requests::{self, HeldRequest, OPENING};
use crate::agents::shared::transcript::calls;
use crate::model::now::Answer;
use crate::model::time::Timestamp;
use crate::system::files::{self, Durability};
use crate::system::{process, signals, socket};

const PACE: Duration = Duration::from_millis(250);

#[derive(Deserialize)]
struct Input {
    session_id: String,
    tool_name: String,
    tool_input: Value,
    agent_id: Option<String>,
}

/// Returns the decision to print, if a person has answered through us.
pub fn run(root: &Path, input: &[u8]) -> io::Result<Option<String>> {
    let Input { session_id, tool_name, tool_input, agent_id } = serde_json::from_slice(input)?;
    if agent_id.is_some() {
        files::write_atomic(&requests::subagent_mark(root, &session_id), b"", Durability::Cached)?;
    }
    // A subagent's dialog opens only after the hooks have ended, and a headless run has none.
    let headless =
        std::env::var("CLAUDE_CODE_ENTRYPOINT").is_ok_and(|entry| entry.starts_with("sdk"));
    if agent_id.is_some() || headless {
        return Ok(None);
    }
    let Some(dialog) = Dialog::await_opening(root, &session_id) else { return Ok(None) };
    let stopped = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&stopped);
    signals::on(&signals::STOPPING, move |_| flag.store(true, Ordering::SeqCst))?;
    for (path, _) in requests::all(root).filter(|(_, held)| process::alive(held.hook).is_none()) {
        let _ = std::fs::remove_file(path);
    }

    let folder = socket::private_folder()?;
    let listener = UnixListener::bind(folder.path().join("sock"))?;
    let held = HeldRequest {
        id: files::random_id()?[..12].to_owned(),
        session_id,
        hook: process::probe(std::process::id()).ok_or(io::ErrorKind::NotFound)?.id,
        socket: folder.path().join("sock"),
        tool: tool_name,
        input: tool_input,
        waiting_since: dialog.since,
    };
    let path = requests::folder(root).join(format!("{}.json", held.id));
    files::write_atomic(&path, &serde_json::to_vec(&held)?, Durability::Cached)?;
    let is_open = || dialog.is_open() && !stopped.load(Ordering::SeqCst);
    let mut taken = None;
    while taken.is_none() && is_open() {
        let Some(stream) = socket::accept(&listener, PACE) else { continue };
        let Ok(answer) = socket::receive::<Answer>(&stream) else { continue };
        // An answer counts only if its sender can be told that it was accepted.
        let open = is_open();
        if socket::send(&stream, &open).is_ok() && open {
            taken = Some(answer);
        }
    }
    let _ = std::fs::remove_file(path);
    Ok(taken.map(|answer| decision(answer, held.input)))
}

/// A permission dialog, seen as one period of `waiting` in Claude Code's registry. The hook must
/// watch for its end, because approving at the keyboard does not stop the hook.
struct Dialog<'a> {
    root: &'a Path,
    entry: PathBuf,
    since: Option<Timestamp>,
}

impl<'a> Dialog<'a> {
    /// Waits for the dialog to open. If none does, Claude Code is waiting for this hook instead.
    fn await_opening(root: &'a Path, session_id: &str) -> Option<Self> {
        let is_own = |path: &PathBuf| {
            registry::read(path, root)
                .is_ok_and(|entry| entry.session_id == session_id && entry.process().is_some())
        };
        let entry = files::list(&root.join("sessions")).into_iter().find(is_own)?;
        let dialog = Self { root, entry, since: None };
        let began = Instant::now();
        while began.elapsed() < OPENING {
            if let Some(since) = dialog.waiting_since() {
                return Some(Self { since: Some(since), ..dialog });
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        None
    }

    fn is_open(&self) -> bool {
        self.waiting_since() == self.since
    }

    /// When the session began to wait, or `None` if it is not waiting. The registry file is
    /// rewritten in place, so a failed read is tried once more.
    fn waiting_since(&self) -> Option<Timestamp> {
        let read = || registry::read(&self.entry, self.root).ok();
        let entry = read().or_else(|| {
            std::thread::sleep(registry::REWRITE);
            read()
        })?;
        let waits = matches!(entry.activity, Some(Phase::Waiting(_))) && entry.process().is_some();
        if waits { entry.activity_since } else { None }
    }
}

fn decision(answer: Answer, mut input: Value) -> String {
    let decision = match answer {
        // The plan tool, like any that asks the user, keeps its dialog open without `updatedInput`.
        // Without `setMode`, the mode from before the plan returns, and it may accept every edit.
        Answer::Approve(mode) => {
            let mode = json!({"type": "setMode", "mode": mode, "destination": "session"});
            json!({"behavior": "allow", "updatedInput": input, "updatedPermissions": [mode]})
        }
        Answer::Allow => json!({"behavior": "allow"}),
        Answer::Deny(why) => {
            json!({"behavior": "deny", "message": why.as_deref().unwrap_or("The user denied this.")})
        }
        Answer::Choose(labels) | Answer::Write(labels) => {
            let asked = calls::questions(&input).into_iter().map(|question| question.question);
            input["answers"] = asked.zip(labels).collect();
            json!({"behavior": "allow", "updatedInput": input})
        }
    };
    json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}})
        .to_string()
}
