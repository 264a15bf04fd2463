//! Tying a session's process to its pane.

use crate::model::observed::{Facts, Observed, Pane, Place};
use crate::model::session::TerminalKind;

/// Sets where the session is, and what stands in the way of typing there.
/// `silent` are the terminals whose panes could not be listed.
pub fn place(Observed { session, facts }: &mut Observed, panes: &[Pane], silent: &[TerminalKind]) {
    facts.place = place_of(facts, panes, silent);
    facts.key_obstacle = key_obstacle(facts, panes);
    facts.inner_place = inner_pane(facts, panes).map(|pane| pane.place.clone());
    session.terminal = facts.place.as_ref().map(|place| place.terminal);
    session.surface_id = facts.place.as_ref().map(|place| place.surface.clone());
    session.workspace_id = facts.place.as_ref().and_then(|place| place.workspace.clone());
}

/// The pane whose tty is the agent's own. Failing that, the one that a terminal recorded, unless it is gone.
fn place_of(facts: &Facts, panes: &[Pane], silent: &[TerminalKind]) -> Option<Place> {
    let recorded = facts.recorded_place.as_ref();
    let is_recorded = |pane: &&Pane| {
        recorded.is_some_and(|place| {
            (place.terminal, &place.surface) == (pane.place.terminal, &pane.place.surface)
        })
    };
    let tty = facts.process?.tty;
    let on_tty = || panes.iter().filter(|pane| tty.is_some() && pane.tty == tty);
    let listed = on_tty()
        .find(is_recorded)
        .or_else(|| on_tty().next())
        .or_else(|| panes.iter().find(is_recorded));
    let unlisted = recorded.filter(|place| silent.contains(&place.terminal));
    listed.map(|pane| &pane.place).or(unlisted).cloned()
}

/// A pane of another terminal on the same tty, which is then the one that really holds it.
fn inner_pane<'p>(facts: &Facts, panes: &'p [Pane]) -> Option<&'p Pane> {
    let (outer, tty) = (facts.place.as_ref()?, facts.process?.tty?);
    panes.iter().find(|pane| pane.tty == Some(tty) && pane.place.terminal != outer.terminal)
}

fn key_obstacle(facts: &Facts, panes: &[Pane]) -> Option<String> {
    let Some(place) = &facts.place else {
        return Some("it runs in neither cmux nor tmux; start it in one of them".into());
    };
    let tty = facts.process.and_then(|process| process.tty);
    match panes.iter().find(|pane| pane.place == *place) {
        None => Some(format!(
            "{} does not answer this process; see `agent-watchdog doctor`",
            place.terminal
        )),
        Some(pane) if pane.tty.is_none() || pane.tty != tty => {
            Some(format!("{} is not known to be the agent's own terminal", place.label()))
        }
        Some(pane) => inner_pane(facts, panes).unwrap_or(pane).obstacle.map(str::to_owned),
    }
}
