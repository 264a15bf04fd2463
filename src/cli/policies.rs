//! `policies`: each policy's last decision, and pausing one.

use std::process::ExitCode;

use anyhow::{Context as _, Result, anyhow};

use super::{Context, print_json};
use crate::engine;
use crate::engine::client;
use crate::model::request::Request;
use crate::model::status::Health;
use crate::model::time::Timestamp;
use crate::model::{report, text};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    change: Option<Change>,
}

#[derive(clap::Subcommand)]
enum Change {
    /// Keep a policy quiet until it is resumed
    Pause { name: String },
    /// Set a paused, parked or stopped policy going again
    Resume { name: String },
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let settings = context.settings()?;
    if let Some(change @ (Change::Pause { name } | Change::Resume { name })) = &args.change {
        let request =
            Request::Pause { policy: name.clone(), paused: matches!(change, Change::Pause { .. }) };
        return Ok(context.done(
            &client::ask(&settings, request, |_| ())?.outcome().map_err(|why| anyhow!(why))?,
        ));
    }
    let now = Timestamp::now();
    let status = engine::read_status(&settings.current.status_file)
        .ok()
        .filter(|status| status.health(now) == Health::Running);
    let status = status.context(
        "policies are decided by an engine, and none is running; \
         start `agent-watchdog watch` or the TUI",
    )?;
    if context.json {
        print_json(&status.policies)?;
    } else if status.policies.is_empty() {
        say!("No policies. Add them under \"policies\" in the settings file.");
    }
    for policy in status.policies.iter().filter(|_| !context.json) {
        say!("{}  {}  {}", text::clean(&policy.name), policy.when, policy.state);
        for (label, value) in report::policy(policy, &status.sessions, now) {
            say!("  {label:9} {}", text::clean(&value));
        }
    }
    Ok(ExitCode::SUCCESS)
}
