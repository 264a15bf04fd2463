//! A resume in place, which is automatic or `resume --here`. The agent begins a new session in the same process, so its sandbox, flags and
//! account cannot change. The new session is then told to read the handoff.

use std::path::{Path, PathBuf};

use crate::engine::launch::successor::opening_prompt;
use crate::engine::observe::launches::{self, Launch};
use crate::engine::{Engine, executions};
use crate::model::chain::Chain;
use crate::model::ids::SessionId;
use crate::model::observed::{Observed, Opening};
use crate::model::time::Timestamp;

/// Saves, before anything is typed, that the next session of this process is the successor.
pub fn record(
    old: &Observed,
    is_automatic: bool,
    state_file: &Path,
    now: Timestamp,
) -> Result<(), String> {
    let Observed { session, facts } = old;
    let unsaved = |error| format!("the resume could not be recorded: {error}");
    let _lock = launches::try_lock(state_file).map_err(unsaved)?;
    let prompt = opening_prompt(session).ok_or("its handoff is gone")?;
    let launch = Launch {
        id: launches::resume_id(&session.session_id),
        provider: session.provider,
        name: facts.given_name.clone(),
        cwd: session.cwd.clone().unwrap_or_default(),
        at: now,
        seen_at: None,
        process: facts.process.ok_or("its process has ended")?.id,
        place: facts.place.clone(),
        prompted: false,
        by_agent: false,
        dialog: None,
        became: None,
        chain: Chain::after(old, is_automatic),
        opening: Some(Opening { prompt, tools: facts.tools.clone() }.into()),
    };
    launch.save(state_file).map_err(unsaved)
}

/// Says how the new session was asked for.
pub fn begun(old: &Observed) -> String {
    let command = old.facts.abilities.new_session_command;
    command.map_or("began a new session".into(), |command| format!("typed {command}"))
}

/// The executions that a successor takes over before its first prompt.
pub struct Inheritance {
    state_file: PathBuf,
    old: Observed,
    heir: SessionId,
}

impl Inheritance {
    pub fn pass_on(self) -> Result<(), String> {
        let Self { state_file, old, heir } = self;
        executions::pass_on(&state_file, &old, &heir).map_err(|error| error.to_string())
    }
}

impl Engine {
    pub(super) fn inheritance(&self, heir: &Observed) -> Option<Inheritance> {
        let old = heir.facts.chain.predecessor()?;
        Some(Inheritance {
            state_file: self.settings.current.state_file.clone(),
            old: self.session_or_gone(old),
            heir: heir.session.session_id.clone(),
        })
    }

    /// Gives each automatic successor its predecessor's open executions. This does not wait for the
    /// opening prompt, which is never sent if a person prompts first. The session after an agent's
    /// `/clear` gets them too, or that would be a way out of their budgets.
    pub(super) fn pass_on_executions(&mut self) {
        for heir in &self.seen.sessions {
            let id = &heir.session.session_id;
            let cleared = self.state_file.state.sessions.get(id).and_then(|it| it.cleared.as_ref());
            let is_heir = heir.facts.opening.is_some() || cleared.is_some_and(|it| it.by_agent);
            if !is_heir || self.deliveries.heirs.contains(id) {
                continue;
            }
            let Some(inheritance) = self.inheritance(heir) else { continue };
            // A predecessor that has been reopened keeps the executions that it has begun since.
            let is_reopened = inheritance.old.facts.process.is_some();
            let job = move || inheritance.pass_on().unwrap_or_else(|why| tracing::warn!("{why}"));
            if !is_reopened && self.deliveries.jobs.run(job) {
                self.deliveries.heirs.insert(id.clone());
            }
        }
    }
}
