//! `integrate`, which adds optional parts to an agent, and the hidden commands those parts run.

use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::TypedValueParser;

use super::{Context, one_of, usage_error};
use crate::api::setup::{self, Part};
use crate::model::session::Provider;

#[derive(clap::Args)]
pub struct Args {
    /// The agent whose settings are changed
    #[arg(value_parser = provider())]
    agent: Provider,
    /// Add these parts instead of the basic integration
    #[arg(long, value_enum, value_delimiter = ',', value_name = "PARTS")]
    with: Vec<Extra>,
    /// Remove the integration, and restore what it replaced. Without --with, every part is removed
    #[arg(long)]
    remove: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Extra {
    /// A hook through which `answer` reaches Claude Code's prompts
    Answers,
    /// The tool with which the agent reports executions
    Executions,
    /// The tool with which Pi starts workers. This also installs the extension
    Workers,
}

#[derive(clap::Args)]
pub struct TapArgs {
    #[arg(value_parser = provider())]
    agent: Provider,
    root: PathBuf,
}

fn provider() -> impl TypedValueParser<Value = Provider> {
    one_of(Provider::AGENTS.iter().map(Provider::to_string))
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let parts = args.with.iter().map(|extra| match extra {
        Extra::Answers => Part::Answers,
        Extra::Executions => Part::Executions,
        Extra::Workers => Part::Workers,
    });
    let mut parts: Vec<Part> = parts.collect();
    // For Pi, `Part::Figures` is our extension. Without it, a worker's dialog would raise no alert.
    if parts.is_empty() || (parts.contains(&Part::Workers) && !args.remove) {
        parts.insert(0, Part::Figures);
    }
    let removes_all = args.remove && args.with.is_empty();
    if !removes_all && !parts.iter().all(|part| setup::has_integration(args.agent, *part)) {
        let purpose = if args.with.is_empty() {
            " to be watched; `--with executions` gives it our tool"
        } else {
            " for that"
        };
        return Err(usage_error(format!("{} needs no integration{purpose}", args.agent)));
    }
    if removes_all {
        parts.extend([Part::Answers, Part::Executions, Part::Workers]);
    }
    let done = context.client()?.integrate(args.agent, &parts, args.remove)?;
    context.done(&done.join("; "))
}

/// Runs as the agent's hook for a permission prompt or a question, and prints a person's answer if
/// one comes. The hook never fails, so that without an answer the agent's own dialog decides.
pub fn answer_hook(args: &TapArgs) {
    let mut input = Vec::new();
    let _ = std::io::stdin().read_to_end(&mut input);
    if let Some(decision) = setup::receive(args.agent, Part::Answers, &args.root, &input) {
        say!("{decision}");
    }
}

/// Runs in the agent's status line: copies standard input to standard output, and records the
/// session's figures from that input. It never fails, so that it cannot break the status line.
pub fn tap(args: &TapArgs) {
    let mut input = Vec::new();
    let _ = std::io::stdin().read_to_end(&mut input);
    let _ = std::io::stdout().write_all(&input).and_then(|()| std::io::stdout().flush());
    setup::receive(args.agent, Part::Figures, &args.root, &input);
}
