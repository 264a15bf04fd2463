//! `integrate`: the optional additions to an agent that make our figures exact.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::{Context, usage_error};
use crate::agents::{self, Agent};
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
    let value = |agent: &&dyn Agent| {
        PossibleValue::new(agent.provider().to_string()).hide(agent.integration().is_none())
    };
    PossibleValuesParser::new(agents::ALL.iter().map(value))
        .map(|name| name.parse().unwrap_or_default())
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let agent = agents::of(args.agent);
    let integration = agent
        .integration()
        .ok_or_else(|| usage_error(format!("{} needs no integration", args.agent)))?;
    let mut roots = agents::roots(agent, context.host(), &context.settings()?.current.settings);
    let any_in_use = roots.iter().any(|root| root.is_dir());
    roots.retain(|root| root.is_dir() || !any_in_use);
    roots.truncate(if any_in_use { roots.len() } else { 1 });
    let done = roots
        .iter()
        .map(|root| integration.set(root, context.host(), args.remove))
        .collect::<Result<Vec<_>>>()?;
    Ok(context.done(&done.join("; ")))
}

/// Passes its input on unchanged. It never fails, so that the user's own status line never does.
pub fn tap(args: &TapArgs) -> ExitCode {
    let mut input = Vec::new();
    let _ = std::io::stdin().read_to_end(&mut input);
    let _ = std::io::stdout().write_all(&input).and_then(|()| std::io::stdout().flush());
    if let Some(integration) = agents::of(args.agent).integration() {
        integration.receive(&args.root, &input);
    }
    ExitCode::SUCCESS
}
