//! `execution` and `loop`: record the stages of a piece of work, and show them.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use crossterm::style::Color;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::send::{self, Consent};
use super::table::{Cell, Column, Output};
use super::{Context, print_json, usage_error};
use crate::api::Client;
use crate::api::execution::{CallOrigin, Executions};
use crate::model::action::{Action, Retry};
use crate::model::execution::Execution;
use crate::model::execution::drawing::{self, Tone};
use crate::model::execution::graph::{Budget, Graph, Patch};
use crate::model::execution::step::{NodeResult, Outcome, Step};
use crate::model::ids::Target;
use crate::model::reply::Prepared;
use crate::model::text;

#[derive(clap::Subcommand)]
#[command(
    after_help = "--session says whose execution is meant. In an agent's shell, it is that agent's."
)]
pub enum ExecutionCommand {
    /// Begin a run of a graph
    Declare {
        /// A JSON file with the graph, or - for standard input
        graph: PathBuf,
    },
    /// Change an execution's label, objective or policy
    Update {
        /// The execution's id
        execution: String,
        /// A JSON file with the new values, or - for standard input
        patch: PathBuf,
    },
    /// Begin an attempt at a node
    Start {
        /// The execution's id
        execution: String,
        /// The node's id
        node: String,
        /// A session or a subagent that makes the attempt, or `root` [default: the execution's owner]
        #[arg(long)]
        agent: Vec<String>,
        /// The number of the iteration, if the work is a loop
        #[arg(long)]
        iteration: Option<u32>,
    },
    /// End an attempt, by the id that `start` gave
    FinishNode {
        /// The execution's id
        execution: String,
        /// The node's id
        node: String,
        /// The attempt's id, which `start` printed
        activation: String,
        /// How it came out
        result: NodeResult,
        /// What happened, in a sentence or two
        summary: Option<String>,
    },
    /// Record that the work has followed an edge
    Edge {
        /// The execution's id
        execution: String,
        /// The edge's id
        edge: String,
        /// The number of the iteration, if the work is a loop
        #[arg(long)]
        iteration: Option<u32>,
    },
    /// Record evidence, such as the result of a test
    Evidence {
        /// The execution's id
        execution: String,
        /// What happened, in a sentence or two
        summary: String,
        /// Apply this to one node, given by its id
        #[arg(long)]
        node: Option<String>,
    },
    /// Record whether a check of the whole execution passed
    Verify {
        /// The execution's id
        execution: String,
        /// How it came out
        result: CheckResult,
        /// What happened, in a sentence or two
        summary: Option<String>,
    },
    /// Interrupt the agents that work on an execution or on one node, after showing them and asking
    Stop {
        /// The execution's id
        execution: String,
        /// Why it is stopped, which is kept with the execution
        reason: Option<String>,
        /// Apply this to one node, given by its id
        #[arg(long)]
        node: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Have the agents of a node's last attempt try again, after showing it and asking
    RetryNode {
        /// The execution's id
        execution: String,
        /// The node's id
        node: String,
        /// A message to send instead of the standard request to try again
        message: Option<String>,
        /// Switch to this model
        #[arg(long)]
        model: Option<String>,
        /// Switch to this reasoning effort
        #[arg(long)]
        effort: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// End an execution
    Finish {
        /// The execution's id
        execution: String,
        /// How the execution ended
        outcome: Outcome,
        /// What happened, in a sentence or two
        summary: Option<String>,
    },
    /// List the latest run of each execution
    List,
    /// Draw an execution, with each node's state, attempts, evidence and cost
    Show {
        /// The execution's id
        execution: String,
    },
    /// Print the JSON Schema of a graph
    Schema,
}

#[derive(clap::Subcommand)]
pub enum LoopCommand {
    /// Begin a loop of attempt, verify and done, or change its limits
    Set {
        /// A session, a subagent, `root` for the calling session, or an open execution
        agent: String,
        /// The loop's goal
        #[arg(long, alias = "goal")]
        objective: Option<String>,
        /// How the result is checked, such as a test command
        #[arg(long)]
        verifier: Option<String>,
        /// The most tokens that the loop may use
        #[arg(long, alias = "token-budget", value_parser = count)]
        max_tokens: Option<i64>,
        /// The most attempts that the loop may make
        #[arg(long, value_parser = count)]
        max_iterations: Option<i64>,
        /// The most that the loop may cost, in dollars
        #[arg(long, alias = "max-cost-usd")]
        max_cost: Option<f64>,
    },
    /// Record evidence for the current iteration
    Evidence {
        /// A session, a subagent, `root` for the calling session, or an open execution
        agent: String,
        /// What happened, in a sentence or two
        summary: String,
    },
    /// End the loop with a pass, or go round again with a fail
    Verify {
        /// A session, a subagent, `root` for the calling session, or an open execution
        agent: String,
        /// How it came out
        result: CheckResult,
        /// What happened, in a sentence or two
        summary: Option<String>,
    },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum CheckResult {
    Pass,
    Fail,
}

fn count(typed: &str) -> Result<i64, &'static str> {
    text::count(typed)
        .and_then(|count| count.try_into().ok())
        .ok_or("give a whole number, such as 5 or 200k")
}

fn open(context: &Context) -> Result<(Client, Executions)> {
    let client = context.client()?;
    let named =
        if context.has_flag("session") { client.settings().session.first().cloned() } else { None };
    let client = client.watching_all();
    let author = client.command_author();
    let client = client.for_author(&author);
    let executions = client.executions(author, named.as_deref())?;
    Ok((client, executions))
}

pub fn run(command: ExecutionCommand, context: &Context) -> Result<()> {
    let (client, executions) = open(context)?;
    let control = |action, consent| carry_out(action, consent, &client, context);
    let (id, step) = match command {
        ExecutionCommand::Schema => return print_json(&schemars::schema_for!(Graph)),
        ExecutionCommand::List => return list(&executions.list()?, &client, context),
        ExecutionCommand::Show { execution } => return show(&executions, &execution, context),
        ExecutionCommand::Declare { graph } => {
            return print_progress(&executions.declare(read(&graph, context)?)?, false, context);
        }
        ExecutionCommand::Stop { execution, reason, node, consent } => {
            let execution = executions.name(&execution);
            return control(Action::StopExecution { execution, node, reason }, consent);
        }
        ExecutionCommand::RetryNode { execution, node, message, model, effort, consent } => {
            let execution = executions.name(&execution);
            let retry = Retry { text: message, model, effort };
            return control(Action::RetryNode { execution, node, retry }, consent);
        }
        ExecutionCommand::Update { execution, patch } => {
            (execution, Step::Update(read(&patch, context)?))
        }
        ExecutionCommand::Start { execution, node, agent, iteration } => {
            let named: Vec<Option<Target>> = if agent.is_empty() {
                vec![executions.caller()]
            } else {
                agent.iter().map(|name| executions.agent(name)).collect::<Result<_, _>>()?
            };
            let agents = named.into_iter().flatten().collect();
            (execution, Step::Start { node, agents, iteration })
        }
        ExecutionCommand::FinishNode { execution, node, activation, result, summary } => {
            (execution, Step::FinishNode { node, activation: Some(activation), result, summary })
        }
        ExecutionCommand::Edge { execution, edge, iteration } => {
            (execution, Step::Edge { edge, iteration })
        }
        ExecutionCommand::Evidence { execution, summary, node } => {
            (execution, Step::Evidence { summary, node })
        }
        ExecutionCommand::Verify { execution, result, summary } => {
            (execution, Step::Verify { passed: result == CheckResult::Pass, summary })
        }
        ExecutionCommand::Finish { execution, outcome, summary } => {
            (execution, Step::Finish { outcome, summary })
        }
    };
    print_progress(&executions.record(&id, &step)?, matches!(step, Step::Start { .. }), context)
}

pub fn run_loop(command: LoopCommand, context: &Context) -> Result<()> {
    let (_, all) = open(context)?;
    let (LoopCommand::Set { agent: name, .. }
    | LoopCommand::Evidence { agent: name, .. }
    | LoopCommand::Verify { agent: name, .. }) = &command;
    let is_execution = all.list()?.iter().any(|run| run.is_open() && run.id == *name);
    let agent = if is_execution { None } else { all.agent(name)? };
    let id = match agent.as_ref().and_then(|agent| agent.subagent.as_ref()) {
        _ if is_execution => name.clone(),
        Some(subagent) => format!("loop-{subagent}"),
        None => "loop".into(),
    };
    let executions = all.of(agent.as_ref());
    let run = match command {
        LoopCommand::Set { objective, verifier, max_tokens, max_iterations, max_cost, .. } => {
            let policy = Budget { verifier, max_tokens, max_iterations, max_cost_usd: max_cost };
            executions.set_loop(&id, agent, Patch { label: None, objective, policy })
        }
        LoopCommand::Evidence { summary, .. } => {
            executions.record(&id, &Step::Evidence { summary, node: None })
        }
        LoopCommand::Verify { result, summary, .. } => {
            executions.record(&id, &Step::Verify { passed: result == CheckResult::Pass, summary })
        }
    };
    print_progress(&run?, false, context)
}

/// Runs one tool call for our Pi extension, which passes the arguments on standard input.
pub fn tool(session: String, context: &Context) -> Result<()> {
    let origin = CallOrigin { threads: vec![session], call: None };
    let client = context.client()?.watching_all();
    say!("{}", crate::mcp::tool::call(&client, &origin, &read(Path::new("-"), context)?)?);
    Ok(())
}

fn read<T: DeserializeOwned>(file: &Path, context: &Context) -> Result<T> {
    let text = send::read(file, context)?;
    let mut json = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    let fault = |error: &dyn std::fmt::Display| {
        let file = file.display();
        usage_error(format!("{file}: {error}; `agent-watchdog execution schema` describes a graph"))
    };
    let value = serde_path_to_error::deserialize(&mut json).map_err(|error| fault(&error))?;
    json.end().map(|()| value).map_err(|error| fault(&error))
}

fn print_progress(run: &Execution, started: bool, context: &Context) -> Result<()> {
    let attempt = if started { run.activations.last().map(|attempt| &attempt.id) } else { None };
    if context.json {
        let mut document = json!(run);
        document["activationId"] = json!(attempt);
        return print_json(&document);
    }
    let what = attempt.map(|id| format!("started {id} · ")).unwrap_or_default();
    say!("{}", text::clean(&format!("{}: {what}{}", run.id, drawing::standing(run))));
    for warning in &run.warnings {
        remark!("warning: {}: {}", warning.kind, warning.message);
    }
    Ok(())
}

fn list(runs: &[Execution], client: &Client, context: &Context) -> Result<()> {
    let needs_names = !context.json && runs.iter().any(|run| run.session_id.is_some());
    let sessions = if needs_names { client.look_everywhere(false).sessions } else { Vec::new() };
    let row = |run: &Execution| -> Vec<Cell> {
        let id = run.session_id.as_deref().unwrap_or("-");
        let session = sessions.iter().find(|session| *session.session_id == *id);
        let name = session.map_or(id, |session| session.called()).to_owned();
        let warnings: Vec<_> =
            run.warnings.iter().map(|warning| warning.kind.to_string()).collect();
        let cells =
            [run.id.clone(), name, run.stage(), drawing::standing(run), warnings.join(", ")];
        cells.map(Cell::from).into()
    };
    let columns = [
        Column::new("EXECUTION"),
        Column::new("SESSION").shrinking(),
        Column::new("STAGE").shrinking(),
        Column::new("STATE"),
        Column::new("WARNINGS").shrinking(),
    ];
    match runs {
        _ if context.json => print_json(&runs)?,
        [] => say!("No execution has been declared."),
        _ => context.print_table(&columns, runs.iter().map(row)),
    }
    Ok(())
}

fn show(executions: &Executions, id: &str, context: &Context) -> Result<()> {
    let (run, output) = (executions.show(id)?, Output::detect(context.host()));
    if context.json {
        return print_json(&run);
    }
    for (tone, line) in drawing::draw(&run, &executions.of(run.owner().as_ref()).list()?) {
        let color = match tone {
            Tone::Heading | Tone::Plain => None,
            Tone::Dim => Some(Color::DarkGrey),
            Tone::Active => Some(Color::DarkCyan),
            Tone::Good => Some(Color::DarkGreen),
            Tone::Bad => Some(Color::DarkYellow),
        };
        say!("{}", output.paint(&line, color));
    }
    Ok(())
}

/// Prepares and commits `action`, asking for confirmation only if it would reach an agent.
fn carry_out(action: Action, consent: Consent, client: &Client, context: &Context) -> Result<()> {
    let Prepared { preview, ticket, .. } = client.prepare(action)?;
    let Some(ticket) = ticket else {
        bail!("nothing was done: {}", preview.refusal.unwrap_or_default())
    };
    if preview.route.is_some() {
        remark!("{}", send::describe(&preview, None, Output::detect(context.host())));
        consent.obtain("Go ahead?")?;
    }
    context.done(&client.commit(ticket)?.message)
}
