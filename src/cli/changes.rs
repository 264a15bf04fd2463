//! `changes`: the files, commits and pull requests of one session.

use anyhow::Result;
use crossterm::style::Color;

use super::table::Output;
use super::{Context, SessionArg, print_json};
use crate::model::changeset::Changeset;
use crate::model::request::Query;
use crate::model::text;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: SessionArg,
    /// Show the patches too
    #[arg(long)]
    diff: bool,
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let client = context.client()?;
    let session = args.target.resolve(&client, None)?.session_id;
    let changeset: Changeset = client.query(Query::Changeset { session, with_diff: args.diff })?;
    if context.json {
        return print_json(&changeset);
    }
    let output = Output::detect(context.host());
    for line in changeset.lines() {
        let color = match line.chars().next() {
            Some('+') => Some(Color::DarkGreen),
            Some('-') => Some(Color::DarkRed),
            Some('@') => Some(Color::DarkCyan),
            _ => None,
        };
        say!("{}", output.paint(&text::clean(&line.replace('\t', "    ")), color));
    }
    Ok(())
}
