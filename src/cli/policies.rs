//! `policies`: shows each policy's last decision, and pauses or resumes a policy.

use anyhow::{Context as _, Result};

use super::{Context, print_json};
use crate::model::action::Action;
use crate::model::status::ProblemKind;
use crate::model::time::Timestamp;
use crate::model::{report, text};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<PolicyCommand>,
}

#[derive(clap::Subcommand)]
enum PolicyCommand {
    /// Stop a policy from nudging until you resume it
    Pause {
        /// The policy's name
        name: String,
    },
    /// Set a paused, parked or stopped policy going again
    Resume {
        /// The policy's name
        name: String,
    },
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let client = context.client()?;
    if let Some(PolicyCommand::Pause { name } | PolicyCommand::Resume { name }) = &args.command {
        let paused = matches!(args.command, Some(PolicyCommand::Pause { .. }));
        let action = Action::Pause { policy: name.clone(), paused };
        return context.done(&client.perform(action)?.message);
    }
    let now = Timestamp::now();
    let status = client.engine_status().context(
        "policies are decided by an engine, and none is running; \
         start `agent-watchdog watch` or the TUI",
    )?;
    if context.json {
        return print_json(&status.policies);
    }
    if status.policies.is_empty() {
        say!("No policies. Add them under \"policies\" in the settings file.");
    }
    for policy in &status.policies {
        say!("{}  {}, when: {}", text::clean(&policy.name), policy.state, policy.when);
        for (label, value) in report::policy(policy, &status.sessions, now) {
            say!("  {label:9} {}", text::clean(&value));
        }
    }
    for problem in status.problems.iter().filter(|problem| problem.kind == ProblemKind::Policy) {
        remark!("warning: {problem}");
    }
    Ok(())
}
