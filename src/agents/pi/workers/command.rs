//! A worker's command line and environment.

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::WORKER_VARIABLE;
use super::roster::{self, Worker};
use super::wire::Setup;
use crate::agents::shared::flags::{self, Known, Takes};

/// A guard that the person loaded must guard the workers too.
const INHERITED: &[Known] = &[
    (&["--extension", "-e"], Takes::One),
    (&["--agent-dir"], Takes::One),
    (&["--exclude-tools"], Takes::One),
    (&["--no-extensions"], Takes::Nothing),
    (&["--no-mcp"], Takes::Nothing),
    (&["--offline"], Takes::Nothing),
];
const SHORT_FLAGS: [(&str, &str); 2] = [("-ne", "--no-extensions"), ("-xt", "--exclude-tools")];

/// Any other long flag is an extension's, and may be what turns a guard on.
const PIS_OWN: &str = "agent-dir api-key append-system-prompt approve continue exclude-tools export extension fork help \
list-models mode model models name no-approve no-builtin-tools no-context-files no-extensions no-mcp no-prompt-templates \
no-session no-skills no-themes no-tools offline print prompt-template provider resume session session-dir session-id skill \
system-prompt theme thinking tools tui-mode use-theme verbose version";

/// Each with the next word, where Pi takes that for its value.
fn extensions_flags(arguments: &[String]) -> Vec<&String> {
    let (mut words, mut kept) =
        (arguments.iter().take_while(|word| *word != "--").peekable(), Vec::new());
    while let Some(word) = words.next() {
        let name = word.strip_prefix("--").and_then(|flag| flag.split('=').next());
        if name.is_some_and(|name| {
            !name.contains(char::is_whitespace) && !PIS_OWN.split(' ').any(|own| own == name)
        }) {
            kept.push(word);
            kept.extend(words.next_if(|next| !word.contains('=') && !next.starts_with(['-', '@'])));
        }
    }
    kept
}

pub fn of(worker: &Worker, setup: &Setup, mark: &str) -> Command {
    let long = |word: &String| {
        SHORT_FLAGS
            .iter()
            .find(|(short, _)| short == word)
            .map_or(word.clone(), |(_, long)| (*long).into())
    };
    let inherited = flags::kept(&setup.arguments.iter().map(long).collect::<Vec<_>>(), INHERITED);
    let delegates = worker.delegation.map(|_| &setup.tool);
    let tools: Vec<&str> = worker.tools.iter().chain(delegates).map(String::as_str).collect();
    let mut command = Command::new(&setup.program);
    command
        .args(&setup.script)
        .args(extensions_flags(&setup.arguments))
        .args(inherited.iter().flat_map(flags::Flag::words))
        .args(["--mode", "rpc", "--session-id", &worker.id, "--session-dir"])
        .arg(roster::folder(&setup.session_file))
        .args(["--provider", &worker.model.provider, "--model", &worker.model.id])
        .args(
            worker.thinking.into_iter().flat_map(|level| ["--thinking".into(), level.to_string()]),
        )
        .args(if tools.is_empty() {
            vec!["--no-tools".to_owned()]
        } else {
            vec!["--tools".into(), tools.join(",")]
        })
        .args((!worker.mcp).then_some("--no-mcp"))
        .arg(if setup.trusted { "--approve" } else { "--no-approve" })
        .env(WORKER_VARIABLE, mark)
        .env("AGENT_WATCHDOG_WORKER_TOOL", delegates.map_or("", String::as_str))
        .current_dir(&setup.cwd)
        .process_group(0);
    // Or a terminal's hooks would take it for the session in that pane.
    for variable in ["CMUX_SURFACE_ID", "CMUX_PANEL_ID", "TMUX_PANE"] {
        command.env_remove(variable);
    }
    command
}
