//! `tree`: who started whom.

use anyhow::Result;

use super::{Context, found, join_with_dots, print_json, wait};
use crate::model::now::Now;
use crate::model::session::Subagent;
use crate::model::text;

#[derive(clap::Args)]
pub struct Args {
    /// Show only this session, given by its name, folder, title, branch, pane or id
    #[arg(id = "target", value_name = "SESSION")]
    session: Option<String>,
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let client = context.client()?;
    let only =
        args.session.as_ref().map(|name| found(&client, client.resolve(name))).transpose()?;
    let mut sessions = client.look_everywhere(true).sessions;
    sessions.retain(|session| {
        only.as_ref().map_or(!session.is_ended(), |id| session.session_id == *id)
    });
    if context.json {
        return print_json(&serde_json::json!({"sessions": sessions}));
    }
    if sessions.is_empty() {
        say!("No active sessions found.");
    }
    for session in &sessions {
        say!("{}", wait::line(session));
        walk(&session.subagents, "", &mut |subagent, branch, _| {
            let name = subagent.name.as_deref().unwrap_or("subagent");
            let now = subagent.now.as_ref().map(Now::words);
            let words =
                join_with_dots([Some(subagent.state.to_string()), subagent.task.clone(), now]);
            say!("{branch} {}", text::clean(&format!("{name} ({}): {words}", subagent.id)));
        });
    }
    Ok(())
}

/// Visits the subagents depth first. `visit` also gets the tree lines to draw before the subagent's
/// name, and those to draw before any lines below it.
pub fn walk(subagents: &[Subagent], indent: &str, visit: &mut impl FnMut(&Subagent, &str, &str)) {
    for (nth, subagent) in subagents.iter().enumerate() {
        let (fork, stem) =
            if nth + 1 == subagents.len() { ("└─", "   ") } else { ("├─", "│  ") };
        let below = format!("{indent}{stem}");
        visit(subagent, &format!("{indent}{fork}"), &below);
        walk(&subagent.subagents, &below, visit);
    }
}
