//! Tying a session's process to its pane.

use std::collections::HashMap;

use crate::model::observed::{Facts, Observed, Pane, Place, ProcessId};
use crate::model::session::TerminalKind;
use crate::system::process::Launch;

const SURFACE: &str = "CMUX_SURFACE_ID";
/// Under one of these, the surface's id is only inherited.
const MULTIPLEXERS: [&str; 3] = ["TMUX", "STY", "ZELLIJ"];

#[derive(Default)]
pub struct Placer {
    /// Read once for each process, and only while cmux is running.
    told: HashMap<ProcessId, Told>,
}

/// What a process's environment says of where it was started.
#[derive(Clone, Default)]
struct Told {
    surface: Option<String>,
    multiplexed: bool,
}

impl Placer {
    /// Sets where each session is, and what stands in the way of typing there.
    /// `silent` are the terminals whose panes could not be listed.
    pub fn place(&mut self, sessions: &mut [Observed], panes: &[Pane], silent: &[TerminalKind]) {
        let mut known = std::mem::take(&mut self.told);
        let in_cmux = panes.iter().any(is_surface);
        for Observed { session, facts } in sessions {
            let told = facts.process.filter(|_| in_cmux).map(|process| {
                let told = known.remove(&process.id).unwrap_or_else(|| Told::of(process.id));
                self.told.entry(process.id).or_insert(told).clone()
            });
            let told = told.unwrap_or_default();
            facts.place = place_of(facts, &told, panes, silent);
            facts.key_obstacle = key_obstacle(facts, &told, panes);
            facts.inner_place = inner_pane(facts, panes).map(|pane| pane.place.clone());
            session.terminal = facts.place.as_ref().map(|place| place.terminal);
            session.surface_id = facts.place.as_ref().map(|place| place.surface.clone());
            session.workspace_id = facts.place.as_ref().and_then(|place| place.workspace.clone());
        }
    }
}

impl Told {
    fn of(process: ProcessId) -> Self {
        let wanted = [&[SURFACE][..], &MULTIPLEXERS].concat();
        let mut variables = Launch::of(process.pid, &wanted).unwrap_or_default().variables;
        Self {
            surface: variables.remove(SURFACE).map(|id| id.to_uppercase()),
            multiplexed: !variables.is_empty(),
        }
    }
}

fn is_surface(pane: &Pane) -> bool {
    pane.place.terminal == TerminalKind::Cmux
}

/// cmux's list of ttys can be crossed or empty, so among its surfaces its record or the process's
/// own variable wins. Otherwise it is the pane whose tty is the agent's own.
fn place_of(facts: &Facts, told: &Told, panes: &[Pane], silent: &[TerminalKind]) -> Option<Place> {
    let (recorded, tty) = (facts.recorded_place.as_ref(), facts.process?.tty);
    let surface = |id: Option<&String>| {
        panes.iter().find(|pane| is_surface(pane) && Some(&pane.place.surface) == id)
    };
    let (by_record, by_variable) =
        (surface(recorded.map(|place| &place.surface)), surface(told.surface.as_ref()));
    let listed = match panes.iter().find(|pane| tty.is_some() && pane.tty == tty) {
        Some(claimant) if is_surface(claimant) => by_record.or(by_variable).or(Some(claimant)),
        Some(pane) => Some(pane),
        // A program that was opened from a surface passes the variable on to its own terminals.
        None => by_record.or(by_variable.filter(|pane| pane.tty.is_none())),
    };
    let unlisted = recorded.filter(|place| silent.contains(&place.terminal));
    listed.map(|pane| &pane.place).or(unlisted).cloned()
}

/// A pane of another terminal on the same tty, which is then the one that really holds it.
fn inner_pane<'p>(facts: &Facts, panes: &'p [Pane]) -> Option<&'p Pane> {
    let (outer, tty) = (facts.place.as_ref()?, facts.process?.tty?);
    panes.iter().find(|pane| pane.tty == Some(tty) && pane.place.terminal != outer.terminal)
}

fn key_obstacle(facts: &Facts, told: &Told, panes: &[Pane]) -> Option<String> {
    let Some(place) = &facts.place else {
        return Some("it runs in neither cmux nor tmux; start it in one of them".into());
    };
    let Some(pane) = panes.iter().find(|pane| pane.place == *place) else {
        return Some(format!(
            "{} does not answer this process; see `agent-watchdog doctor`",
            place.terminal
        ));
    };
    let tty = facts.process.and_then(|process| process.tty);
    let has_tty = |pane: &Pane| tty.is_some() && pane.tty == tty;
    let inner = inner_pane(facts, panes);
    // Some surface has its tty, so it runs straight in cmux, and there its variable is right.
    let crossed = panes.iter().any(|other| is_surface(other) && has_tty(other))
        && told.surface.as_ref() == Some(&place.surface)
        && (!told.multiplexed || inner.is_some());
    if !has_tty(pane) && !crossed {
        return Some(format!("{} is not known to be the agent's own terminal", place.label()));
    }
    inner.unwrap_or(pane).obstacle.map(str::to_owned)
}
