//! The prompts and questions that our hook holds open. Each is a file that names the hook's socket.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::decisions::Decisions;
use crate::agents::shared::transcript::calls;
use crate::model::now::{Answer, Choice, Now, NowKind, OpenRequest, PLAN, Plan};
use crate::model::observed::ProcessId;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::command::Failure;
use crate::system::files::{self, MIB, Stamp};
use crate::system::{process, socket};

/// How long a dialog has to appear after its hook has started.
pub const OPENING: Duration = Duration::from_millis(1500);
/// The modes that can follow a plan, each with what it means. Bypass is missing, because Claude Code
/// ignores it in a session that was not started for it.
const MODES: [(&str, &str); 3] = [
    ("default", "it goes on in manual mode, and asks before each edit"),
    ("acceptEdits", "it goes on to edit files without asking"),
    ("auto", "it goes on in auto mode, where a model decides what is allowed"),
];
const RUNS: &str =
    "it was allowed, but its transcript does not show yet whether by you here or at its keyboard";
pub const GONE: &str = "that request has been answered or withdrawn in the meantime";

#[derive(Serialize, Deserialize)]
pub struct HeldRequest {
    pub id: String,
    pub session_id: String,
    pub hook: ProcessId,
    pub socket: PathBuf,
    pub tool: String,
    pub input: Value,
    /// When Claude Code began to wait for the user, for this request or an earlier one still open.
    pub waiting_since: Option<Timestamp>,
}

pub fn folder(root: &Path) -> PathBuf {
    root.join("agent-watchdog-requests")
}

pub fn all(root: &Path) -> impl Iterator<Item = (PathBuf, HeldRequest)> {
    let paths = files::list(&folder(root))
        .into_iter()
        .filter(|path| path.extension().is_some_and(|end| end == "json"));
    paths.filter_map(|path| files::read_json(&path, 16 * MIB).ok().map(|held| (path, held)))
}

/// The file that our hook writes when a subagent asks for permission. The hook cannot stay running
/// then, because a subagent's dialog opens only after the hooks have ended.
pub fn subagent_mark(root: &Path, session_id: &str) -> PathBuf {
    folder(root).join(format!("{:016x}.subagent", text::stable_hash(session_id.as_bytes())))
}

/// The session's oldest open request, which is the one that Claude Code shows.
pub fn open(root: &Path, session_id: &str, tty: Option<u64>) -> Option<OpenRequest> {
    let requests = all(root).map(|(_, held)| held).filter(|held| held.session_id == session_id);
    let live: Vec<_> =
        requests.filter_map(|held| Some((process::alive(held.hook)?, held))).collect();
    let several = live.len() > 1;
    let (hook, HeldRequest { id, socket, tool, input, waiting_since, .. }) =
        live.into_iter().min_by_key(|(hook, _)| (hook.id.start, hook.id.pid))?;
    // If another dialog follows at once, a hook cannot tell that its own dialog was answered at the
    // keyboard. So with several dialogs, trust it only if nothing was typed since it started.
    let subagent_asked = Stamp::of(&subagent_mark(root, session_id))
        .is_ok_and(|mark| Some(mark.modified + OPENING) >= waiting_since);
    let untouched =
        || tty.and_then(process::last_input).is_some_and(|keys| *keys.end() < hook.started_at);
    if (several || subagent_asked) && !untouched() {
        return None;
    }
    let call = calls::of_value(&tool, &input, None);
    // Only `AskUserQuestion` is answered with choices. Any other call is allowed or denied.
    let questions = if tool == "AskUserQuestion" { calls::questions(&input) } else { Vec::new() };
    let kind = if questions.is_empty() { NowKind::Permission } else { NowKind::Question };
    let plan = (tool == PLAN).then(|| Plan {
        markdown: input["plan"].as_str().unwrap_or("It has written no plan.").to_owned(),
        modes: MODES.map(|(name, meaning)| Choice::new(name, meaning)).into(),
    });
    let whole = if questions.is_empty() {
        format!("{tool}\n{}", calls::whole(&input))
    } else {
        calls::asked(&questions)
    };
    let now = Now { kind, request_id: Some(id.clone()), ..call };
    Some(OpenRequest { now, id, whole, questions, plan, socket, subagent: None })
}

/// Sends an answer to the hook. It races the keyboard, and only the transcript shows which won.
pub fn answer(
    transcript: Option<&Path>,
    request: &OpenRequest,
    answer: &Answer,
) -> Result<Option<&'static str>, Failure> {
    let decisions = transcript.and_then(|path| Decisions::about(request, path));
    pass_to_hook(request, answer)?;
    let allows = !matches!(answer, Answer::Deny(_));
    let winner = match decisions.map(|decisions| decisions.first(*answer == Answer::Allow)) {
        Some(Some(winner)) => winner,
        // A denial is written at once, but an approval only when its tool has finished.
        Some(None) if *answer == Answer::Allow => return Ok(Some(RUNS)),
        _ => {
            return Err(Failure::OutcomeUnknown(
                "its transcript does not show whose answer won; look at its terminal".into(),
            ));
        }
    };
    if winner.by_hook && winner.allows == allows {
        let mode = MODES.iter().find(|(name, _)| *answer == Answer::Approve((*name).into()));
        return Ok(mode.map(|(_, meaning)| *meaning));
    }
    let verdict = if winner.allows { "allowed" } else { "denied" };
    let place = if winner.by_hook { "by another hook" } else { "in its terminal" };
    Err(Failure::NotStarted(format!("it was {verdict} {place} first")))
}

fn pass_to_hook(request: &OpenRequest, answer: &Answer) -> Result<(), Failure> {
    let stream = socket::connect(&request.socket, Duration::from_secs(5))
        .map_err(|_| Failure::NotStarted(GONE.into()))?;
    match socket::send(&stream, answer).and_then(|()| socket::receive(&stream)) {
        Ok(true) => Ok(()),
        Ok(false) => Err(Failure::NotStarted(GONE.into())),
        Err(error) => Err(Failure::OutcomeUnknown(format!(
            "the hook did not say whether it took the answer: {error}"
        ))),
    }
}
