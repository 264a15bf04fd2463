//! Reaching a session's terminal from the caller's own process, which cmux admits even when it
//! refuses the daemon.

use anyhow::{Context, Result};

use crate::model::observed::{Observed, Place};
use crate::terminals::Terminals;

pub fn focus(observed: &Observed, terminals: &Terminals) -> Result<String> {
    let place = place(observed)?;
    terminals.of(place).focus(place)?;
    // With tmux inside cmux, the surface around the pane must come forward too.
    if let Some(outer) =
        observed.facts.recorded_place.as_ref().filter(|outer| outer.terminal != place.terminal)
    {
        let _ = terminals.of(outer).focus(outer);
    }
    Ok(format!("focused {} in {} {}", observed.session.label(), place.terminal, place.surface))
}

fn place(Observed { session, facts }: &Observed) -> Result<&Place> {
    facts.place.as_ref().with_context(|| {
        let why = if session.is_ended() {
            "it has ended"
        } else if facts.process.is_none() {
            "its process is not known"
        } else {
            "it runs in another terminal"
        };
        format!("{} has no cmux surface or tmux pane: {why}", session.label())
    })
}
