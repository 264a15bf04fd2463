//! `watch`: the daemon.

use std::borrow::Cow;
use std::process::ExitCode;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;

use super::Context;
use crate::engine::state_file::StateFile;
use crate::engine::{self, Engine, Input, Mode, Options, Publication, Subscriber};
use crate::model::event::{Event, EventKind};
use crate::model::session::Session;
use crate::model::status::MessageKind;
use crate::model::time::Timestamp;
use crate::settings::reload::LiveSettings;
use crate::system::logging::{self, Console};
use crate::system::signals;

/// Set in the service's environment.
pub const SERVICE_VARIABLE: &str = "AGENT_WATCHDOG_SERVICE";
const LOCK_RETRY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// Look once, act and exit. No pill is set, and no status file is written without --status-file
    #[arg(long)]
    once: bool,
    /// Write no status file
    #[arg(long)]
    no_status_file: bool,
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let settings = context.load()?;
    let console = match (context.host().var(SERVICE_VARIABLE), context.json) {
        (Some(_), _) => Console::ErrorsOnly,
        (None, true) => Console::Stderr,
        (None, false) => Console::Split,
    };
    let log_dir = (!args.once).then(|| context.host().log_dir(&settings.current.state_file));
    logging::start(console, log_dir, settings.current.settings.verbose);

    let (handle, inbox) = engine::handle();
    let stopper = handle.clone();
    signals::on(&signals::STOPPING, move |_| stopper.send(Input::Stop))?;
    let Some(store) = take_lock(&settings, args.once, &inbox)? else {
        return Ok(ExitCode::SUCCESS);
    };

    // A run by hand must not make the installed daemon look stopped.
    let write_status =
        !args.no_status_file && (!args.once || context.origin.flags.contains_key("status-file"));
    let subscriber = context.json.then(|| snapshots(args.once));
    Engine::new(
        settings,
        store,
        (handle, inbox),
        Options {
            mode: if args.once { Mode::Once } else { Mode::Watch },
            write_status,
            subscriber,
        },
    )
    .run()?;
    Ok(ExitCode::SUCCESS)
}

/// `None` if it is told to stop while it waits.
fn take_lock(
    settings: &LiveSettings,
    once: bool,
    inbox: &Receiver<Input>,
) -> Result<Option<StateFile>> {
    let mut told = false;
    loop {
        match StateFile::open(&settings.current.state_file)? {
            Ok(store) => return Ok(Some(store)),
            Err(holder) if once => {
                bail!("{holder}; stop it, or give this run its own --state-file")
            }
            Err(holder) if !std::mem::replace(&mut told, true) => {
                tracing::info!("{holder}; waiting for it to stop");
            }
            Err(_) => {}
        }
        if matches!(inbox.recv_timeout(LOCK_RETRY), Ok(Input::Stop)) {
            return Ok(None);
        }
    }
}

#[derive(Serialize)]
struct Snapshot<'a> {
    at: Timestamp,
    sessions: Vec<SessionSnapshot<'a>>,
}

/// A session with the process details that the status document leaves out.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SessionSnapshot<'a> {
    #[serde(flatten)]
    session: &'a Session,
    pid: Option<u32>,
    pid_start_seconds: Option<i64>,
    transcript_path: Option<Cow<'a, str>>,
    actions: Vec<ActionSnapshot<'a>>,
    /// The kinds of message that were seen to arrive.
    injected: Vec<MessageKind>,
}

#[derive(Serialize)]
struct ActionSnapshot<'a> {
    #[serde(rename = "type")]
    effect: &'static str,
    #[serde(flatten)]
    event: &'a Event,
}

/// Prints a line at each publication. With `--once`, only the last, which holds all that was done.
fn snapshots(once: bool) -> Subscriber {
    let mut actions = Vec::new();
    Box::new(move |publication: &Publication<'_>| {
        actions.extend_from_slice(publication.effects);
        if once && publication.status.stopped_at.is_none() {
            return;
        }
        let sessions = publication.sessions.iter().map(|observed| {
            let own = actions.iter().filter(|action| {
                action.event.session_id.as_ref() == Some(&observed.session.session_id)
            });
            let injected = own.clone().filter_map(|action| action.delivered).collect();
            let described = own.map(|action| {
                let effect = match action.event.kind {
                    _ if action.notification.is_some() => "notify",
                    EventKind::Handoff => "handoff-written",
                    EventKind::MessageSent => "send-message",
                    _ => "log",
                };
                ActionSnapshot { effect, event: &action.event }
            });
            SessionSnapshot {
                session: &observed.session,
                pid: observed.facts.process.map(|process| process.id.pid),
                pid_start_seconds: observed
                    .facts
                    .process
                    .map(|process| process.started_at.millis() / 1000),
                transcript_path: observed
                    .facts
                    .transcript
                    .as_ref()
                    .map(|path| path.to_string_lossy()),
                actions: described.collect(),
                injected,
            }
        });
        say!(
            "{}",
            serde_json::to_string(&Snapshot {
                at: publication.status.at,
                sessions: sessions.collect()
            })
            .unwrap_or_default()
        );
        actions.clear();
    })
}
