//! Running the user's hooks: a few at a time, each with a timeout, and never in the engine's way.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::Serialize;

use crate::model::event::{Event, EventKind};
use crate::model::session::{Session, Transition};
use crate::model::settings::{Hook, HookTrigger, Settings};
use crate::model::time::Timestamp;
use crate::rules::Effect;
use crate::system::command::Command;
use crate::system::host::Host;
use crate::system::jobs::{Jobs, locked};
use crate::system::probe::Waker;

const AT_ONCE: usize = 4;
const BACKLOG: usize = 100;

pub struct Hooks {
    host: Host,
    waker: Waker,
    pub jobs: Jobs,
    failures: Arc<Mutex<Vec<Effect>>>,
}

/// What a hook reads on its standard input.
#[derive(Serialize)]
struct HookInput<'a> {
    event: &'a Event,
    session: Option<&'a Session>,
    transition: Option<&'a Transition>,
}

impl Hooks {
    pub fn new(host: &Host, waker: Waker) -> Self {
        Self {
            host: host.clone(),
            waker,
            jobs: Jobs::new("running a hook", AT_ONCE, BACKLOG),
            failures: Arc::default(),
        }
    }

    /// Returns whether any hook listens.
    pub fn fire(&self, effect: &Effect, session: Option<&Session>, settings: &Settings) -> bool {
        if settings.dry_run || self.host.is_isolated() {
            return false;
        }
        let triggers = [
            Some(HookTrigger::Event(effect.event.kind)),
            effect.entered.as_ref().map(|change| HookTrigger::State(change.to)),
        ];
        let listens =
            |hook: &&Hook| triggers.iter().flatten().any(|trigger| hook.listens(*trigger, session));
        let listening: Vec<&Hook> = settings.hooks.iter().filter(listens).collect();
        for hook in &listening {
            let Some(program) = hook.run.first() else { continue };
            let mut input = serde_json::to_vec(&HookInput {
                event: &effect.event,
                session,
                transition: effect.entered.as_ref(),
            })
            .unwrap_or_default();
            input.push(b'\n');
            let (host, hook) = (self.host.clone(), (*hook).clone());
            let fail = self.reporter(&effect.event);
            let in_job = fail.clone();
            // Only the program is named: an argument may hold a token.
            if !self.jobs.run(move || {
                let command = Command::new(&locate(&hook.run[0], &host))
                    .args(&hook.run[1..])
                    .input(input)
                    .timeout(hook.timeout.0);
                command.run().err().into_iter().for_each(|failure| in_job(&failure.to_string()));
            }) {
                fail(&format!("{program} was not run, since {BACKLOG} hooks were already waiting"));
            }
        }
        !listening.is_empty()
    }

    pub fn take_failures(&self) -> Vec<Effect> {
        std::mem::take(&mut locked(&self.failures))
    }

    pub fn is_busy(&self) -> bool {
        !self.jobs.is_idle() || !locked(&self.failures).is_empty()
    }

    fn reporter(&self, cause: &Event) -> impl Fn(&str) + Clone + Send + 'static {
        let (failures, waker, kind, session_id) = (
            Arc::clone(&self.failures),
            Arc::clone(&self.waker),
            cause.kind,
            cause.session_id.clone(),
        );
        move |why: &str| {
            let message = format!("a hook on {kind} failed: {why}");
            // As an event, this failure would run the same hook again.
            if kind == EventKind::HookFailed {
                return tracing::error!("{message}");
            }
            locked(&failures).push(Effect::of(Event::new(
                Timestamp::now(),
                EventKind::HookFailed,
                session_id.as_ref(),
                &message,
            )));
            waker();
        }
    }
}

fn locate(program: &str, host: &Host) -> PathBuf {
    if program.contains('/') {
        host.absolute(Path::new(program), None)
    } else {
        host.find_program(program).unwrap_or_else(|| program.into())
    }
}
