//! Running the user's hooks: a few at a time, each with a timeout, and never in the engine's way.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::Serialize;

use crate::engine::worker::{Worker, locked};
use crate::model::event::{Event, EventKind};
use crate::model::session::{Session, Transition};
use crate::model::settings::{Hook, HookTrigger, Settings};
use crate::model::time::Timestamp;
use crate::rules::Effect;
use crate::system::command::Command;
use crate::system::host::Host;
use crate::system::probe::Waker;

const AT_ONCE: usize = 4;
const BACKLOG: usize = 100;

pub struct Hooks {
    host: Host,
    waker: Waker,
    pub worker: Worker,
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
            worker: Worker::new(AT_ONCE, BACKLOG),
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
            let Some((program, arguments)) = hook.run.split_first() else { continue };
            let mut input = serde_json::to_vec(&HookInput {
                event: &effect.event,
                session,
                transition: effect.entered.as_ref(),
            })
            .unwrap_or_default();
            input.push(b'\n');
            let command = Command::new(&self.locate(program))
                .args(arguments)
                .input(input)
                .timeout(hook.timeout.0);
            let fail = self.reporter(&effect.event);
            let on_worker = fail.clone();
            // Only the program is named: an argument may hold a token.
            if !self.worker.run(move || {
                command.run().err().into_iter().for_each(|failure| on_worker(&failure.to_string()));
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
        !self.worker.is_idle() || !locked(&self.failures).is_empty()
    }

    fn locate(&self, program: &str) -> PathBuf {
        if program.contains('/') {
            self.host.absolute(Path::new(program), None)
        } else {
            self.host.find_program(program).unwrap_or_else(|| program.into())
        }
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
                session_id.as_deref(),
                &message,
            )));
            waker();
        }
    }
}
