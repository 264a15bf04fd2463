//! `replay`: a past run in the TUI.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use serde::Serialize;

use super::table::{Cell, Column, Output};
use super::{Context, print_json, tui};
use crate::api::Client;
use crate::api::history::Player;
use crate::model::time::Timestamp;
use crate::system::files::Stamp;
use crate::tui::Source;

#[derive(clap::Args)]
pub struct Args {
    /// A trace's path or name, or `latest`
    #[arg(default_value = "latest")]
    trace: PathBuf,
    /// Name the traces, and open none
    #[arg(long)]
    list: bool,
}

impl Args {
    pub fn listing() -> Self {
        Self { trace: PathBuf::new(), list: true }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    path: String,
    last_written_at: Timestamp,
    bytes: u64,
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let settings = context.settings()?;
    let client = Client::for_command(settings.clone());
    if args.list {
        let describe = |path: PathBuf| {
            Stamp::of(&path).ok().map(|stamp| Listed {
                path: path.to_string_lossy().into_owned(),
                last_written_at: stamp.modified,
                bytes: stamp.len,
            })
        };
        let traces: Vec<Listed> = client.traces().into_iter().filter_map(describe).collect();
        let row = |listed: &Listed| -> Vec<Cell> {
            vec![
                listed.last_written_at.local("%F %T").into(),
                format!("{} KiB", listed.bytes.div_ceil(1024)).into(),
                (&listed.path).into(),
            ]
        };
        let columns = [Column::new("UNTIL"), Column::new("SIZE").right(), Column::new("TRACE")];
        match (context.json, traces.is_empty()) {
            (true, _) => print_json(&traces)?,
            (false, true) => say!("{}", none_yet(&client)),
            (false, false) => say!(
                "{}",
                Output { width: None, color: false }
                    .table(&columns, &traces.iter().map(row).collect::<Vec<_>>())
            ),
        }
        return Ok(ExitCode::SUCCESS);
    }
    let player = open(&args.trace, &client)?;
    tui::require_terminal()?;
    tui::show(settings, Source::Replay(player.into()), context)
}

/// By its path or its name, or `latest`.
pub fn open(trace: &Path, client: &Client) -> Result<Player> {
    let path = if trace == Path::new("latest") {
        client.traces().pop().with_context(|| none_yet(client))?
    } else {
        Some(client.trace_folder().join(trace))
            .filter(|named| named.is_file() && !trace.exists())
            .unwrap_or_else(|| client.host().absolute(trace, None))
    };
    Player::open(&path)
}

fn none_yet(client: &Client) -> String {
    format!(
        "there is no trace in {} yet; `agent-watchdog watch` and the TUI write them",
        client.trace_folder().display()
    )
}
