//! What a new process takes over from an old session's process: its flags and its environment.

use std::ffi::OsString;

use crate::agents::{self, Agent, InheritedFlags};
use crate::model::observed::Observed;
use crate::model::open_session::StartedWith;
use crate::system::host::LocalHost;
use crate::system::{launcher, process};
use crate::terminals::Terminals;

/// Prefixes of the environment variables that choose an agent's folder, account and server.
pub const ACCOUNT_VARIABLES: [&str; 5] = ["ANTHROPIC_", "CLAUDE_", "CODEX_", "OPENAI_", "PI_"];
const GONE: &str = "its flags, variables and sandbox, which went with its process";

/// Reads the flags and the environment of a session's process, if that still runs. With `terminals`,
/// its screen is read too, for a mode that the transcript does not show yet.
pub fn of_process(
    agent: &dyn Agent,
    old: &Observed,
    terminals: Option<&Terminals>,
) -> (InheritedFlags, Vec<(OsString, OsString)>) {
    let live = old.facts.process.and_then(|process| process::alive(process.id));
    let pid = live.map(|process| process.id.pid);
    let launch = pid.and_then(|pid| process::Launch::of(pid, &["CMUX_CODEX_PID"]));
    let place = old.facts.innermost_place();
    let screen =
        place.zip(terminals).and_then(|(place, all)| all.of(place).read_screen(place).ok());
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
    let names = variables.iter().filter(|(name, _)| launcher::is_passed_on(name));
    let names = names.map(|(name, _)| name.to_string_lossy().into_owned()).filter(|name| {
        name != agent.root_variable().0
            && ACCOUNT_VARIABLES.iter().any(|start| name.starts_with(start))
    });
    StartedWith {
        flags: plain.iter().flat_map(|flag| flag.words()).collect(),
        variables: names.collect(),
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
