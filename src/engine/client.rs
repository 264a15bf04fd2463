//! Asking an engine, or being one for a single request when none is running.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::state_file::StateFile;
use super::{Engine, Input, Mode, Options};
use crate::engine::control::{self, Responder};
use crate::model::request::{Reply, Request};
use crate::settings::reload::LiveSettings;
use crate::system::signals;

/// How long to wait for an engine that holds the lock but has no socket yet, or is another like this one.
const PATIENCE: Duration = Duration::from_secs(30);

/// `waiting` is told when the command itself has to stay until a queued message can go.
pub fn ask(settings: &LiveSettings, request: Request, waiting: impl FnOnce(&str)) -> Result<Reply> {
    let state_file = &settings.current.state_file;
    let deadline = Instant::now() + PATIENCE;
    let store = loop {
        if let Ok(reply) = control::ask(state_file, &request) {
            return Ok(reply);
        }
        match StateFile::open(state_file)? {
            Ok(store) => break store,
            Err(holder) if Instant::now() > deadline => {
                bail!("{holder} but does not answer on its control socket; restart it")
            }
            Err(_) => std::thread::sleep(Duration::from_millis(100)),
        }
    };
    let (handle, inbox) = super::handle();
    if matches!(request, Request::Perform(_)) {
        // Stopping between the text and its Enter would leave a draft behind.
        let stopper = handle.clone();
        signals::on(&signals::STOPPING, move |_| stopper.send(Input::Stop))?;
    }
    let (responder, reply) = Responder::new();
    handle.send(Input::Request(request, responder));
    let options =
        Options { mode: Mode::SingleRequest(None), write_status: false, subscriber: None };
    let engine = Engine::new(settings.clone(), store, (handle, inbox), options);
    std::thread::scope(|scope| {
        let running = scope.spawn(|| engine.run());
        let reply = reply
            .blocking_recv()
            .unwrap_or_else(|_| Reply::Refused { reason: "it was stopped".into() });
        if let Reply::Done { message } = &reply {
            waiting(message);
        }
        match running.join() {
            Ok(fate) => Ok(fate?.map_or(reply, Reply::from)),
            Err(panic) => std::panic::resume_unwind(panic),
        }
    })
}
