//! The flags with which a new OpenCode takes over from an old one.

use super::database::Database;
use crate::agents::InheritedFlags;
use crate::agents::shared::flags::{self, KnownFlag, Takes};
use crate::model::observed::Observed;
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

pub fn carry_over(old: &Observed, launch: &Launch) -> InheritedFlags {
    let mut flags = flags::kept(&launch.arguments, &KEPT);
    let mut lost = flags::unknown(&launch.arguments, &KEPT, &HARMLESS);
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
