//! `pending`: the messages that wait, and answering for them.

use std::cell::LazyCell;
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use super::send::{self, Consent};
use super::table::{Cell, Column, Output};
use super::{Context, print_json};
use crate::engine::client;
use crate::engine::observe::{Depth, Observer};
use crate::engine::state_file;
use crate::model::observed::Observed;
use crate::model::request::{Control, ControlRequest, Reply, Request};
use crate::model::status::Pending;
use crate::model::text;
use crate::rules::delivery::outbox;
use crate::rules::delivery::plan;
use crate::rules::delivery::receipt;
use crate::settings::reload::LiveSettings;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    answer: Option<Answer>,
}

#[derive(clap::Subcommand)]
enum Answer {
    /// Let a held message go
    Confirm {
        id: String,
        /// Accepted for scripts: this command is itself the yes
        #[arg(long, short, hide = true)]
        yes: bool,
    },
    /// Drop a message. Its rule stays quiet until it re-arms
    Reject { id: String },
}

const COLUMNS: [Column; 5] = [
    Column::new("ID"),
    Column::new("SESSION"),
    Column::new("KIND"),
    Column::new("WAITING FOR").shrinking(),
    Column::new("TEXT").shrinking().dropped(1),
];

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let settings = context.settings()?;
    let sessions = LazyCell::new(|| glance(&settings, context));
    match &args.answer {
        None => list(&settings, &sessions, context),
        Some(Answer::Confirm { id, .. }) => {
            let Waiting { pending, .. } = waiting(&settings, &sessions)?;
            let message = pending
                .iter()
                .find(|pending| pending.id == *id)
                .ok_or_else(|| anyhow!(plan::no_longer_pending(id)))?;
            send::carry_out(
                ControlRequest::new(&message.session_id, Control::Confirm { id: id.clone() }),
                Consent { yes: true },
                &settings,
                context,
            )
        }
        Some(Answer::Reject { id }) => {
            let reply = client::ask(&settings, Request::Reject { id: id.clone() }, |_| ())?;
            Ok(context.done(&reply.outcome().map_err(|why| anyhow!(why))?))
        }
    }
}

const NO_ENGINE: &str = "nothing goes until the TUI or `agent-watchdog watch` runs";

struct Waiting {
    pending: Vec<Pending>,
    messaging: bool,
    engine_runs: bool,
}

fn glance(live: &LiveSettings, context: &Context) -> Vec<Observed> {
    let settings = &live.current.settings;
    Observer::new(context.host(), settings, None).scan(settings, Depth::GLANCE)
}

/// A running engine's word is taken over the state file's. Sessions are looked for only if one is owed a message.
fn waiting(
    live: &LiveSettings,
    sessions: &LazyCell<Vec<Observed>, impl FnOnce() -> Vec<Observed>>,
) -> Result<Waiting> {
    if let Ok(Reply::Pending { pending, messaging }) =
        crate::engine::control::ask(&live.current.state_file, &Request::Pending)
    {
        return Ok(Waiting { pending, messaging, engine_runs: true });
    }
    let settings = &live.current.settings;
    let mut state = state_file::read(&live.current.state_file)?.unwrap_or_default();
    receipt::commit_all(&mut state);
    let any_owed = state.sessions.values().any(|memory| !memory.outbox.queued.is_empty());
    let sessions: &[Observed] = if any_owed { sessions } else { &[] };
    let live_ones = sessions.iter().filter(|observed| !observed.session.is_ended());
    let of = |observed: &Observed| {
        state
            .sessions
            .get(&observed.session.session_id)
            .map(|memory| outbox::pending(observed, &memory.outbox, settings).collect::<Vec<_>>())
    };
    let pending = live_ones.filter_map(of).flatten().collect();
    Ok(Waiting { pending, messaging: settings.message_agents, engine_runs: false })
}

/// For a TUI that has just closed and taken its engine with it.
pub fn mention_stranded(settings: &LiveSettings, context: &Context) {
    let sessions = LazyCell::new(|| glance(settings, context));
    if let Ok(Waiting { pending, engine_runs: false, .. }) = waiting(settings, &sessions)
        && !pending.is_empty()
    {
        remark!(
            "note: {} still pending, and {NO_ENGINE}; see `agent-watchdog pending`",
            text::counted(pending.len(), "message")
        );
    }
}

fn list(
    settings: &LiveSettings,
    sessions: &LazyCell<Vec<Observed>, impl FnOnce() -> Vec<Observed>>,
    context: &Context,
) -> Result<ExitCode> {
    let Waiting { pending, messaging, engine_runs } = waiting(settings, sessions)?;
    if context.json {
        print_json(&pending)?;
    } else if pending.is_empty() {
        say!("No messages are pending.");
    } else {
        let row = |message: &Pending| -> Vec<Cell> {
            let session =
                sessions.iter().find(|seen| seen.session.session_id == message.session_id);
            vec![
                (&message.id).into(),
                session
                    .map_or_else(|| message.session_id.clone(), |seen| seen.session.label())
                    .into(),
                message.kind.to_string().into(),
                (&message.waiting_for).into(),
                (&message.text).into(),
            ]
        };
        say!(
            "{}",
            Output::detect(context.host())
                .table(&COLUMNS, &pending.iter().map(row).collect::<Vec<_>>())
        );
        if !engine_runs {
            say!("Note: {NO_ENGINE}.");
        }
    }
    if !messaging && !context.json {
        say!("Note: {}.", crate::rules::delivery::gate::MESSAGING_OFF);
    }
    Ok(ExitCode::SUCCESS)
}
