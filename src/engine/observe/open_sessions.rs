//! Keeps the list of open sessions from which `restore` works.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;
use std::time::Duration;

use crate::engine::launch::inheritance;
use crate::model::ids::SessionId;
use crate::model::observed::{Observed, Process};
use crate::model::open_session::OpenSession;
use crate::model::session::Source;
use crate::model::time::Timestamp;
use crate::rules::endings::{self, Ending};
use crate::system::process;

static BOOTED_AT: LazyLock<Timestamp> = LazyLock::new(process::booted_at);
/// The system works out its boot time from the clock, so that moves a little when the clock is set.
const SAME_BOOT: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct OpenSessions {
    /// The recorded sessions that this engine has seen alive.
    watched: HashSet<SessionId>,
}

impl OpenSessions {
    /// Records the sessions that are open in a terminal, and judges those that have ended.
    pub fn follow(&mut self, open: &mut BTreeMap<SessionId, OpenSession>, sessions: &[Observed]) {
        for observed @ Observed { session, facts } in sessions {
            let Some(process) = facts.process.filter(|process| process.tty.is_some()) else {
                continue;
            };
            let id = &session.session_id;
            if session.successor_id.is_some() || facts.transcript.is_none() {
                open.remove(id);
                continue;
            }
            let is_current = |known: &OpenSession| {
                known.process == process.id && known.started_with.tools == facts.tools
            };
            if !open.get(id).is_some_and(is_current) {
                // The process may have left another session for this one, as with `/clear`.
                open.retain(|_, known| known.process != process.id || known.ended_at.is_some());
                open.insert(id.clone(), record(observed, process));
            }
            if let Some(known) = open.get_mut(id) {
                known.name.clone_from(&facts.given_name);
                known.is_mid_turn = observed.is_working();
            }
            if !self.watched.contains(id) {
                self.watched.insert(id.clone());
            }
        }
        self.settle(open, sessions);
        self.watched.retain(|id| open.contains_key(id));
    }

    pub fn settle(&self, open: &mut BTreeMap<SessionId, OpenSession>, sessions: &[Observed]) {
        let alive: HashSet<_> =
            sessions.iter().filter_map(|observed| Some(observed.facts.process?.id)).collect();
        let ending = |id: &SessionId, known: &OpenSession| {
            let is_same_boot = BOOTED_AT.distance(known.booted_at) < SAME_BOOT;
            if alive.contains(&known.process)
                || (is_same_boot && process::alive(known.process).is_some())
            {
                return None;
            }
            let has_ended = |terminal| process::alive(terminal).is_none();
            let row = sessions.iter().find(|observed| observed.session.session_id == *id);
            Some(Ending {
                is_terminal_gone: !is_same_boot || known.terminal.is_some_and(has_ended),
                was_watched: self.watched.contains(id),
                // cmux deletes a session's record when it is quit, and keeps it when it hibernates.
                is_hibernated: row.is_some_and(|row| row.session.source == Source::Store),
            })
        };
        endings::settle(open, ending, Timestamp::now());
    }
}

fn record(observed: &Observed, process: Process) -> OpenSession {
    OpenSession {
        provider: observed.session.provider,
        root: observed.facts.root.clone(),
        process: process.id,
        terminal: process::pane_lineage(process).1,
        booted_at: *BOOTED_AT,
        started_with: inheritance::started_with(observed),
        ..OpenSession::default()
    }
}
