//! `replay`: plays a trace, the recording of an engine's run, in the TUI.

use std::path::{Path, PathBuf};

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
    /// List the recorded traces, and play none
    #[arg(long)]
    list: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TraceFile {
    path: String,
    last_written_at: Timestamp,
    bytes: u64,
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    if args.list {
        return list(context);
    }
    let settings = context.settings()?;
    let player = open(&args.trace, &Client::for_command(settings.clone()))?;
    tui::require_terminal()?;
    tui::show(settings, Source::Replay(player.into()), context)
}

pub fn list(context: &Context) -> Result<()> {
    let client = context.client()?;
    let describe = |path: PathBuf| {
        let stamp = Stamp::of(&path).ok()?;
        let path = path.to_string_lossy().into_owned();
        Some(TraceFile { path, last_written_at: stamp.modified, bytes: stamp.len })
    };
    let traces: Vec<TraceFile> = client.traces().into_iter().filter_map(describe).collect();
    let row = |trace: &TraceFile| -> Vec<Cell> {
        let size = format!("{} KiB", trace.bytes.div_ceil(1024));
        vec![trace.last_written_at.local("%F %T").into(), size.into(), (&trace.path).into()]
    };
    let columns = [Column::new("UNTIL"), Column::new("SIZE").right(), Column::new("TRACE")];
    if context.json {
        print_json(&traces)?;
    } else if traces.is_empty() {
        say!("{}", no_traces_message(&client));
    } else {
        say!("{}", Output { width: None, color: false }.table(&columns, traces.iter().map(row)));
    }
    Ok(())
}

/// Opens a trace, given by its path, by its name or as `latest`.
pub fn open(trace: &Path, client: &Client) -> Result<Player> {
    let in_folder = client.trace_folder().join(trace);
    let path = if trace == Path::new("latest") {
        client.traces().pop().with_context(|| no_traces_message(client))?
    } else if in_folder.is_file() && !trace.exists() {
        in_folder
    } else {
        client.host().absolute(trace, None)
    };
    Player::open(&path)
}

fn no_traces_message(client: &Client) -> String {
    format!(
        "there is no trace in {} yet; `agent-watchdog watch` and the TUI write them",
        client.trace_folder().display()
    )
}
