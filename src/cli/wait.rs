//! `wait`: until sessions are no longer running.

use anyhow::{Result, bail};
use strum::VariantNames;

use super::{Context, found, print_json};
use crate::api::Wait;
use crate::model::session::{Lifecycle, Session};
use crate::model::settings::Span;
use crate::model::text;

pub const AT_REST: [Lifecycle; 4] =
    [Lifecycle::Idle, Lifecycle::NeedsInput, Lifecycle::Error, Lifecycle::Ended];

#[derive(clap::Args)]
pub struct Args {
    /// The sessions to wait for, each by its name, folder, title, branch, pane or id
    #[arg(id = "target", value_name = "SESSION", required = true)]
    sessions: Vec<String>,
    /// The states to wait for [default: idle,needsInput,error,ended]
    #[arg(long, value_name = "STATES", value_delimiter = ',', value_parser = super::one_of::<Lifecycle>(Lifecycle::VARIANTS))]
    until: Vec<Lifecycle>,
    /// Stop waiting as soon as one of the sessions is in such a state
    #[arg(long)]
    any: bool,
    #[command(flatten)]
    limit: Limit,
}

#[derive(clap::Args, Clone, Copy)]
pub struct Limit {
    /// Give up waiting after this long, and exit 1
    #[arg(long, value_name = "DURATION", value_parser = |typed: &str| Span::try_from(serde_json::Value::from(typed)))]
    pub timeout: Option<Span>,
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let client = context.client()?;
    let resolve = |name: &String| found(&client, client.resolve(name));
    let sessions = args.sessions.iter().map(resolve).collect::<Result<_>>()?;
    let until = if args.until.is_empty() { AT_REST.into() } else { args.until.clone() };
    let timeout = args.limit.timeout.map(|span| span.0);
    let (mut reached, mut rest) = (Vec::new(), Vec::new());
    for result in client.wait(&Wait { sessions, subagent: None, until, any: args.any, timeout }) {
        if result.reached { reached.push(result.session) } else { rest.push(result.session) }
    }
    let ok = if args.any { !reached.is_empty() } else { rest.is_empty() };
    if context.json {
        print_json(&serde_json::json!({"ok": ok, "sessions": reached, "others": rest}))?;
    } else {
        for session in &reached {
            say!("{}", line(session));
        }
    }
    if !ok {
        let ended = rest.iter().filter(|session| session.is_ended()).count();
        let why = if ended == rest.len() || (ended > 0 && !args.any) {
            "it cannot reach that state any more"
        } else {
            "timed out"
        };
        bail!("{why}: {}", rest.iter().map(line).collect::<Vec<_>>().join("\n"));
    }
    Ok(())
}

/// One line, such as `shop (claude 415754c5): needs you · wants to run: rm -rf build`.
pub fn line(session: &Session) -> String {
    let doing = session.doing().map(|words| format!(" · {words}")).unwrap_or_default();
    text::clean(&format!("{}: {}{doing}", session.label(), session.display_state.word()))
}
