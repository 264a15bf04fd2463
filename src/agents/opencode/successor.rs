//! The flags with which a new OpenCode takes over from an old one.

use super::database::Database;
use super::screen::{self, Mode};
use crate::agents::InheritedFlags;
use crate::agents::shared::flags::{self, KnownFlag, Takes};
use crate::model::observed::Observed;
use crate::model::screen::Screen;
use crate::system::process::Launch;

/// The flag that approves every request that no rule denies.
pub const AUTO: &str = "--auto";
const KEPT: [KnownFlag; 5] = [
    (&["--model", "-m"], Takes::One),
    (&["--agent"], Takes::One),
    (&[AUTO], Takes::Nothing),
    (&["--pure"], Takes::Nothing),
    (&["--mini"], Takes::Nothing),
];
/// The flags that are left out, and restrict nothing.
const HARMLESS: [&str; 13] = [
    "--session",
    "--continue",
    "--fork",
    "--prompt",
    "--port",
    "--hostname",
    "--mdns",
    "--mdns-domain",
    "--cors",
    "--print-logs",
    "--log-level",
    "--no-replay",
    "--replay-limit",
];

pub fn carry_over(old: &Observed, launch: &Launch, screen: Option<&Screen>) -> InheritedFlags {
    let mut flags = flags::kept(&launch.arguments, &KEPT);
    let mut lost = flags::unknown(&launch.arguments, &KEPT, &HARMLESS);
    // A person can turn automatic approval off in a running OpenCode, which only its screen shows.
    let shown = screen.and_then(screen::mode);
    if flags.iter().any(|flag| flag.name == AUTO) {
        match shown.as_ref().map(|mode| mode.approves_automatically) {
            Some(true) => {}
            Some(false) => flags.retain(|flag| flag.name != AUTO),
            None => lost.push("whether its automatic approval has been turned off".into()),
        }
    }
    let read =
        |transcript| Database::of(transcript).and_then(|(database, id)| database.session(id));
    match old.facts.transcript.as_deref().map(read) {
        Some(Ok(row)) => {
            flags::set(&mut flags, "--model", row.model.map(|model| model.full()));
            flags::set(&mut flags, "--agent", row.agent);
            lost.extend(row.has_rules.then(|| "its own permission rules".to_owned()));
        }
        _ => lost.push("its agent and its model, which cannot be read".into()),
    }
    // The screen may show another session, so its mode is taken only where it is surely narrower.
    let was_building = old.session.permission_mode.as_deref() == Some("build");
    match shown {
        Some(mode) if is_recorded(&mode, old) => {}
        Some(Mode { agent, .. }) if was_building && agent == "plan" => {
            flags::set(&mut flags, "--agent", Some(agent));
        }
        _ => lost.push("any change of its mode since its last prompt".into()),
    }
    InheritedFlags { flags, lost }
}

/// Our plugin gives a new session the mode of the old one's last prompt, but Tab may have changed it.
pub fn check_new_session(old: &Observed, screen: Option<&Screen>) -> Result<(), &'static str> {
    match screen.and_then(screen::mode) {
        Some(mode) if is_recorded(&mode, old) => Ok(()),
        Some(_) => Err("its mode has been changed since its last prompt"),
        None => Err("its mode cannot be read from its screen"),
    }
}

fn is_recorded(shown: &Mode, old: &Observed) -> bool {
    old.session.permission_mode.as_ref().is_some_and(|agent| agent.to_lowercase() == shown.agent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mode_on_the_screen_never_widens_a_successor() {
        let screen = crate::system::ansi::screen("┃\n┃\n┃\n┃ Build · Opus\n╹▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀▀");
        let mut old = Observed::default();
        old.session.permission_mode = Some("plan".into());
        for screen in [Some(&screen), None] {
            let InheritedFlags { flags, lost } = carry_over(&old, &Launch::default(), screen);
            assert!(
                flags.is_empty() && lost.iter().any(|what| what.contains("change of its mode"))
            );
        }
    }
}
