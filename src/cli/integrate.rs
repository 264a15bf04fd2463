//! `integrate`: the optional additions to an agent that make our figures exact.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::{Context, usage_error};
use crate::api::setup;
use crate::model::session::Provider;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = provider())]
    agent: Provider,
    /// Take it out again, and restore what it replaced
    #[arg(long)]
    remove: bool,
}

#[derive(clap::Args)]
pub struct TapArgs {
    #[arg(value_parser = provider())]
    agent: Provider,
    root: PathBuf,
}

fn provider() -> impl TypedValueParser<Value = Provider> {
    let value = |provider: Provider| {
        PossibleValue::new(provider.to_string()).hide(!setup::has_integration(provider))
    };
    PossibleValuesParser::new(setup::providers().map(value))
        .map(|name| name.parse().unwrap_or_default())
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    if !setup::has_integration(args.agent) {
        return Err(usage_error(format!("{} needs no integration", args.agent)));
    }
    let done = context.client()?.integrate(args.agent, args.remove)?;
    Ok(context.done(&done.join("; ")))
}

/// Passes its input on unchanged. It never fails, so that the user's own status line never does.
pub fn tap(args: &TapArgs) -> ExitCode {
    let mut input = Vec::new();
    let _ = std::io::stdin().read_to_end(&mut input);
    let _ = std::io::stdout().write_all(&input).and_then(|()| std::io::stdout().flush());
    setup::tap(args.agent, &args.root, &input);
    ExitCode::SUCCESS
}
