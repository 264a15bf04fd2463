//! `tree`: who started whom.

use std::process::ExitCode;

use anyhow::Result;

use super::{Context, found, print_json, wait};
use crate::model::now::Now;
use crate::model::session::Subagent;
use crate::model::text;

#[derive(clap::Args)]
pub struct Args {
    /// Only this session, by its name, folder, title, branch, pane or id
    #[arg(id = "target", value_name = "SESSION")]
    session: Option<String>,
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let client = context.client()?;
    let only =
        args.session.as_ref().map(|name| found(&client, client.resolve(name))).transpose()?;
    let mut sessions = client.look_everywhere(true).sessions;
    sessions.retain(|session| {
        only.as_ref().map_or(!session.is_ended(), |id| session.session_id == *id)
    });
    if context.json {
        return print_json(&serde_json::json!({"sessions": sessions})).map(|()| ExitCode::SUCCESS);
    }
    if sessions.is_empty() {
        say!("No active sessions found.");
    }
    for session in &sessions {
        say!("{}", wait::line(session));
        branches(&session.subagents, "");
    }
    Ok(ExitCode::SUCCESS)
}

fn branches(subagents: &[Subagent], trunk: &str) {
    for (nth, subagent) in subagents.iter().enumerate() {
        let (fork, stem) =
            if nth + 1 == subagents.len() { ("└─", "   ") } else { ("├─", "│  ") };
        let parts = [
            Some(subagent.state.to_string()),
            subagent.task.clone(),
            subagent.now.as_ref().map(Now::words),
        ];
        let words = parts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        say!(
            "{trunk}{fork} {}",
            text::clean(&format!(
                "{} ({}): {words}",
                subagent.name.as_deref().unwrap_or("subagent"),
                subagent.id
            ))
        );
        branches(&subagent.subagents, &format!("{trunk}{stem}"));
    }
}
