//! `pending`: the messages that wait, and answering for them.

use std::process::ExitCode;

use anyhow::{Result, anyhow};

use super::send::{self, Consent};
use super::table::{Cell, Column, Output};
use super::{Context, print_json};
use crate::engine::observer::{Depth, Observer};
use crate::engine::{client, store};
use crate::model::observed::Observed;
use crate::model::request::{Deed, Order, Reply, Request};
use crate::model::status::Pending;
use crate::model::text;
use crate::rules::sending;
use crate::rules::{mail, orders};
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
    match &args.answer {
        None => list(&settings, context),
        Some(Answer::Confirm { id, .. }) => {
            let Waiting { pending, .. } = waiting(&settings, context)?;
            let message = pending
                .iter()
                .find(|pending| pending.id == *id)
                .ok_or_else(|| anyhow!(orders::no_longer_pending(id)))?;
            send::carry_out(
                Order::new(&message.session_id, Deed::Confirm { id: id.clone() }),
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

/// A running engine's word is taken over the state file's.
fn waiting(live: &LiveSettings, context: &Context) -> Result<Waiting> {
    if let Ok(Reply::Pending { pending, messaging }) =
        crate::engine::control::ask(&live.current.state_file, &Request::Pending)
    {
        return Ok(Waiting { pending, messaging, engine_runs: true });
    }
    let settings = &live.current.settings;
    let mut state = store::read(&live.current.state_file)?.unwrap_or_default();
    sending::commit_all(&mut state);
    let sessions = Observer::new(context.host(), settings, None).look(settings, Depth::GLANCE);
    let live_ones = sessions.iter().filter(|observed| !observed.session.is_ended());
    let of = |observed: &Observed| {
        state
            .sessions
            .get(&observed.session.session_id)
            .map(|memory| mail::pending(observed, &memory.mail, settings).collect::<Vec<_>>())
    };
    let pending = live_ones.filter_map(of).flatten().collect();
    Ok(Waiting { pending, messaging: settings.message_agents, engine_runs: false })
}

/// For a TUI that has just closed and taken its engine with it.
pub fn mention_stranded(settings: &LiveSettings, context: &Context) {
    if let Ok(Waiting { pending, engine_runs: false, .. }) = waiting(settings, context)
        && !pending.is_empty()
    {
        remark!(
            "note: {} still pending, and {NO_ENGINE}; see `agent-watchdog pending`",
            text::counted(pending.len(), "message")
        );
    }
}

fn list(settings: &LiveSettings, context: &Context) -> Result<ExitCode> {
    let Waiting { pending, messaging, engine_runs } = waiting(settings, context)?;
    if context.json {
        print_json(&pending)?;
    } else if pending.is_empty() {
        say!("No messages are pending.");
    } else {
        let own = &settings.current.settings;
        let sessions = Observer::new(context.host(), own, None).look(own, Depth::GLANCE);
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
        say!("Note: {}.", crate::rules::gate::MESSAGING_OFF);
    }
    Ok(ExitCode::SUCCESS)
}
