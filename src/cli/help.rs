//! Additions to clap's help: grouped commands, examples, tips, and where setting flags are listed.

use std::fmt::Write;

use clap::Arg;
use clap::error::{ContextKind, ContextValue};

use crate::model::settings::{SPECS, ValueKind};

/// The commands whose `--help` lists the setting flags. Every other command accepts them too.
const WITH_SETTINGS: [&str; 2] = ["watch", "install"];

const SETTINGS_POINTER: &str = "Every setting is also a flag here, such as --cwd or --provider. `agent-watchdog watch --help` lists them.";

const GROUPS: [(&str, &[&str]); 6] = [
    ("Look", &["tui", "dashboard", "status", "tree", "inspect", "last", "log", "focus"]),
    ("Look back", &["search", "changes", "digest", "report", "quota", "events", "replay"]),
    ("Watch", &["watch", "policies", "service", "doctor"]),
    (
        "Act on an agent",
        &[
            "new",
            "send",
            "answer",
            "wait",
            "pending",
            "interrupt",
            "retry",
            "resume",
            "reopen",
            "restore",
            "close",
        ],
    ),
    ("Stages of work", &["execution", "loop", "mcp"]),
    (
        "Set up",
        &["setup", "config", "install", "uninstall", "link", "integrate", "completions", "man"],
    ),
];

const EXAMPLES: &str = "\
Examples:
  agent-watchdog tui --demo                            See it all on made-up sessions
  agent-watchdog status --cost                         One look, with each session's cost
  agent-watchdog setup                                 Watch at every login, and answer from a phone
  agent-watchdog config set warn-context 50            Save a setting
  agent-watchdog send shop --handoff --message-agents  Ask the session in `shop` for a handoff
  agent-watchdog new --name fix 'Fix the tests'        Start an agent; then `wait fix` and `last fix`

`ps`, `steer`, `follow-up` and `traces` stand for `status`, `send`, `send --after-turn` and `replay --list`.
Every setting is also a flag of every command; `agent-watchdog watch --help` lists them by group.
Exit codes: 0 done, 1 failed or refused, 2 bad usage or settings.";

pub fn arrange(command: clap::Command, settings: &[Arg]) -> clap::Command {
    let heading = *command.get_styles().get_header();
    let mut listing = String::new();
    for (group, names) in GROUPS {
        let _ = writeln!(listing, "{heading}{group}:{heading:#}");
        for subcommand in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = subcommand.get_about().unwrap_or_default();
            let _ = writeln!(listing, "  {:12} {about}", subcommand.get_name());
        }
        listing.push('\n');
    }
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{listing}{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    );
    let unlisted = || settings.iter().map(|flag| flag.clone().hide_long_help(true));
    let command = command.mut_subcommands(|subcommand| {
        if WITH_SETTINGS.contains(&subcommand.get_name()) {
            subcommand.args(settings)
        } else if ["status", "tui"].contains(&subcommand.get_name()) {
            subcommand.args(unlisted()).after_help(SETTINGS_POINTER)
        } else {
            subcommand.args(unlisted())
        }
    });
    command.args(unlisted()).help_template(template).after_help(EXAMPLES)
}

/// Adds a tip for two likely mistakes: using a flag of `send` as a command, and writing `true`
/// after a switch, as one does with `config set`.
pub fn with_tip(mut error: clap::Error) -> clap::Error {
    let words: Vec<_> = std::env::args_os().collect();
    let given_a_value = words.windows(2).find_map(|pair| {
        let (name, value) = (pair[0].to_str()?.strip_prefix("--")?, pair[1].to_str()?);
        let is_switch = SPECS.iter().any(|spec| spec.key == name && spec.kind == ValueKind::Toggle);
        (is_switch && matches!(value, "true" | "false" | "on" | "off" | "yes" | "no"))
            .then_some(name)
    });
    let tip = match (error.get(ContextKind::InvalidSubcommand), given_a_value) {
        (Some(ContextValue::String(word)), _) if word == "handoff" || word == "stop" => {
            format!("try `agent-watchdog send SESSION --{word}`")
        }
        (_, Some(name)) => format!("--{name} takes no value; --no-{name} turns it off"),
        (_, None) => return error,
    };
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_visible_command_is_in_one_group() {
        let definition = crate::cli::definition();
        let mut visible: Vec<&str> = definition
            .get_subcommands()
            .filter(|command| !command.is_hide_set())
            .map(clap::Command::get_name)
            .collect();
        let mut grouped = super::GROUPS.map(|(_, names)| names).concat();
        visible.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(visible, grouped);
        definition.debug_assert();
    }

    #[test]
    fn no_argument_has_a_blank_help() {
        let (definition, mut blank) = (crate::cli::definition(), Vec::new());
        let mut commands = vec![&definition];
        while let Some(command) = commands.pop() {
            let arguments =
                command.get_arguments().filter(|it| !it.is_hide_set() && it.get_help().is_none());
            blank.extend(
                arguments.map(|argument| format!("{} {}", command.get_name(), argument.get_id())),
            );
            commands.extend(command.get_subcommands().filter(|inner| !inner.is_hide_set()));
        }
        assert_eq!(blank, [""; 0]);
    }
}
