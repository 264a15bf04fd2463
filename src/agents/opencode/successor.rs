//! The flags with which a new OpenCode takes over from an old one.

use super::database::Database;
use super::screen;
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
    if flags.iter().any(|flag| flag.name == AUTO) {
        match screen.and_then(screen::approves_automatically) {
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
    InheritedFlags { flags, lost }
}
