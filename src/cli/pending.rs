//! `pending`: lists the messages that wait to be sent, and confirms or rejects one.

use anyhow::Result;

use super::send::{self, Consent};
use super::table::{Cell, Column};
use super::{Context, print_json};
use crate::api::Client;
use crate::model::action::Action;
use crate::model::ids::MessageId;
use crate::model::reply::PendingMessages;
use crate::model::request::{MESSAGING_OFF, Query};
use crate::model::session::Session;
use crate::model::status::Pending;
use crate::model::text;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    subcommand: Option<Subcommand>,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Send a message that is held for your confirmation
    Confirm {
        /// The message's id, as `pending` lists it
        id: MessageId,
        /// Accepted for scripts: this command is itself the yes
        #[arg(long, short, hide = true)]
        yes: bool,
    },
    /// Drop a message. It is not queued again until its cause has passed and returned
    Reject {
        /// The message's id, as `pending` lists it
        id: MessageId,
    },
}

const COLUMNS: [Column; 5] = [
    Column::new("ID"),
    Column::new("SESSION"),
    Column::new("KIND"),
    Column::new("WAITING FOR").shrinking(),
    Column::new("TEXT").shrinking().dropped(1),
];

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let client = context.client()?;
    match &args.subcommand {
        None => list(&client, context),
        Some(Subcommand::Confirm { id, .. }) => {
            send::carry_out(client.confirmation(id)?, Consent { yes: true }, &client, context)
        }
        Some(Subcommand::Reject { id }) => {
            context.done(&client.perform(Action::Reject(id.clone()))?.message)
        }
    }
}

const NO_ENGINE: &str = "nothing is sent until the TUI or `agent-watchdog watch` runs";

/// As the TUI closes, warns of pending messages that need confirmation or have no engine left.
pub fn mention_stranded(client: &Client) {
    let Ok(PendingMessages { mut pending, engine_runs, .. }) = client.query(Query::Pending) else {
        return;
    };
    pending.retain(|message| !engine_runs || message.needs_confirmation);
    if !pending.is_empty() {
        remark!(
            "note: {} still pending, and {}; see `agent-watchdog pending`",
            text::counted(pending.len(), "message"),
            if engine_runs {
                "a message that was held is sent only if you confirm it"
            } else {
                NO_ENGINE
            }
        );
    }
}

fn list(client: &Client, context: &Context) -> Result<()> {
    let PendingMessages { pending, messaging, engine_runs } = client.query(Query::Pending)?;
    if context.json {
        return print_json(&pending);
    }
    if pending.is_empty() {
        say!("No messages are pending.");
    } else {
        let status = client.look_everywhere(false);
        let row = |message: &Pending| -> Vec<Cell> {
            let session = status.session(&message.session_id);
            vec![
                (&*message.id).into(),
                session.map_or_else(|| message.session_id.to_string(), Session::label).into(),
                message.kind.to_string().into(),
                (&message.waiting_for).into(),
                (&message.text).into(),
            ]
        };
        context.print_table(&COLUMNS, pending.iter().map(row));
        if !engine_runs {
            say!("Note: {NO_ENGINE}.");
        }
    }
    if !messaging {
        say!("Note: {MESSAGING_OFF}.");
    }
    Ok(())
}
