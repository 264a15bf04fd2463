//! What a new process takes over from an old session's process: its flags and its environment.

use std::ffi::{OsStr, OsString};

use crate::agents::{self, Agent, InheritedFlags};
use crate::model::observed::Observed;
use crate::model::open_session::StartedWith;
use crate::system::host::LocalHost;
use crate::system::{launcher, process};
use crate::terminals::{self, Terminals};

/// The variables that describe the shell that a process runs in, or any terminal.
const SHELL_VARIABLES: [&str; 11] = [
    "TERM",
    "TERM_*",
    "TERMINFO*",
    "TERMCAP*",
    "COLORTERM",
    "COLUMNS",
    "LINES",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "_",
];
const GONE: &str = "its flags, variables and sandbox, which went with its process";

/// The variables that choose a folder, an account or a server. One agent may read another's.
pub fn account_variables() -> impl Iterator<Item = &'static str> {
    agents::ALL.iter().flat_map(|agent| agent.info().account_variables).copied()
}

/// Whether a new program may get this variable. Those that describe the terminal, the shell or the
/// agent that they were copied from would mislead it.
pub fn is_passed_on(name: &OsStr) -> bool {
    let of_agents = agents::ALL.iter().flat_map(|agent| agent.info().own_variables);
    let of_terminals = terminals::ALL.iter().flat_map(|info| info.own_variables);
    !launcher::is_among(name, of_agents.chain(of_terminals).chain(&SHELL_VARIABLES))
}

/// Reads the flags and the environment of a session's process, if that still runs. With `terminals`,
/// its screen is read too, for a mode that the transcript does not show yet.
pub fn of_process(
    agent: &dyn Agent,
    old: &Observed,
    terminals: Option<&Terminals>,
) -> (InheritedFlags, Vec<(OsString, OsString)>) {
    let live = old.facts.process.and_then(|process| process::alive(process.id));
    let pid = live.map(|process| process.id.pid);
    let launch = pid.and_then(|pid| process::Launch::of(pid, agent.info().launch_variables));
    let screen = terminals.and_then(|all| all.screen_of(&old.facts));
    let mut carried = agent.carry_over(old, &launch.unwrap_or_default(), screen.as_ref());
    let variables = pid.map(process::environment).unwrap_or_default();
    for flag in &mut carried.flags {
        flag.hidden |= flag.values.iter().any(|value| holds_secret(value, &variables));
    }
    carried.lost.extend(confinement(old));
    (carried, variables)
}

/// Describes the sandbox that a new pane would lose, or that cannot be ruled out.
pub fn confinement(old: &Observed) -> Option<String> {
    match old.facts.process.and_then(|process| process::alive(process.id)) {
        // The new pane will be in another terminal, which may lack a sandbox that this one is in.
        Some(_) if old.facts.place.is_none() => Some(process::UNSEEN_SANDBOX.into()),
        Some(process) => process::confinement(process).map(str::to_owned),
        None => Some(GONE.into()),
    }
}

/// Returns what may be stored of a live session's start, to reopen it after its process is gone.
pub fn started_with(observed: &Observed) -> StartedWith {
    let Some(agent) = agents::of(observed.session.provider) else { return StartedWith::default() };
    let (InheritedFlags { flags, mut lost }, variables) = of_process(agent, observed, None);
    let (secret, plain): (Vec<_>, Vec<_>) = flags.iter().partition(|flag| flag.hidden);
    lost.extend(
        secret.iter().map(|flag| {
            format!("its {}, which may hold a secret and so was not stored", flag.name)
        }),
    );
    let names = variables.iter().map(|(name, _)| name).filter(|name| {
        is_passed_on(name)
            && *name != agent.info().root_variable
            && launcher::is_among(name, account_variables())
    });
    StartedWith {
        flags: plain.iter().flat_map(|flag| flag.words()).collect(),
        variables: names.map(|name| name.to_string_lossy().into_owned()).collect(),
        tools: observed.facts.tools.clone(),
        lost,
    }
}

/// Returns the flags for an ended session, from its transcript and what was stored of its start.
pub fn of_record(
    agent: &dyn Agent,
    old: &Observed,
    stored: Option<&StartedWith>,
    host: &LocalHost,
) -> InheritedFlags {
    let Some(StartedWith { flags, variables, tools, lost }) = stored else {
        return of_process(agent, old, None).0;
    };
    let mut old = old.clone();
    old.facts.tools = old.facts.tools.or_else(|| tools.clone());
    let arguments = [agent.program().to_owned()].into_iter().chain(flags.iter().cloned()).collect();
    let mut carried =
        agent.carry_over(&old, &process::Launch { arguments, ..process::Launch::default() }, None);
    let missing: Vec<&str> =
        variables.iter().map(String::as_str).filter(|name| host.var(name).is_none()).collect();
    if !missing.is_empty() {
        carried.lost.push(format!("{}, unless your terminal sets the same", missing.join(", ")));
    }
    carried.lost.extend(lost.iter().cloned());
    // A sandbox around the whole terminal does not show from inside, and the new pane is in another.
    carried.lost.push(process::UNSEEN_SANDBOX.into());
    carried.lost.sort();
    carried.lost.dedup();
    carried
}

fn holds_secret(value: &str, variables: &[(OsString, OsString)]) -> bool {
    let words = ["KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CREDENTIAL"];
    let is_secret = |name: &str| words.iter().any(|word| name.contains(word));
    let mut secrets =
        variables.iter().filter(|(name, _)| is_secret(&name.to_string_lossy().to_uppercase()));
    secrets.any(|(_, secret)| secret.len() >= 8 && value.contains(&*secret.to_string_lossy()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_variable_is_passed_on_even_if_it_begins_like_a_terminals() {
        for name in ["_JAVA_OPTIONS", "TERMINUS_TOKEN", "PWDEBUG", "TMUX_TMPDIR"] {
            assert!(is_passed_on(name.as_ref()), "{name}");
        }
        for name in ["_", "TERM", "TERM_PROGRAM", "TMUX_PANE", "CMUX_SURFACE_ID", "CLAUDECODE"] {
            assert!(!is_passed_on(name.as_ref()), "{name}");
        }
    }
}
