//! The top-level `--help`: commands in groups, which clap cannot do by itself, and examples.

use std::fmt::Write;

const GROUPS: [(&str, &[&str]); 4] = [
    ("Look", &["tui", "status", "inspect", "events", "replay", "focus"]),
    ("Watch", &["watch", "policies", "service", "doctor"]),
    ("Act on an agent", &["send", "pending", "interrupt", "retry", "resume"]),
    ("Set up", &["config", "install", "uninstall", "link", "integrate", "completions", "man"]),
];

const EXAMPLES: &str = "\
Examples:
  agent-watchdog tui --demo                            See it all on made-up sessions
  agent-watchdog status --cost                         One look, with what each session has cost
  agent-watchdog install                               Watch in the background, now and at every login
  agent-watchdog config set warn-context 50            Save a setting
  agent-watchdog send shop --handoff --message-agents  Ask the session in the folder `shop` for a handoff

Every setting is also a flag of every command; `agent-watchdog status --help` lists them by group.
Exit codes: 0 done, 1 failed or refused, 2 bad usage or settings.";

pub fn arrange(command: clap::Command) -> clap::Command {
    let heading = *command.get_styles().get_header();
    let mut listing = String::new();
    for (group, names) in GROUPS {
        let _ = writeln!(listing, "{heading}{group}:{heading:#}");
        for subcommand in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let _ = writeln!(
                listing,
                "  {:12} {}",
                subcommand.get_name(),
                subcommand.get_about().unwrap_or_default()
            );
        }
        listing.push('\n');
    }
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{listing}{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    );
    command.help_template(template).after_help(EXAMPLES)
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
}
