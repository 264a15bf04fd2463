//! Tying a session's process to its pane.

use std::collections::{HashMap, HashSet};

use crate::model::observed::{Facts, Observed, Pane, Place, Process, ProcessId};
use crate::model::session::TerminalKind;
use crate::system::process::Launch;
use crate::terminals;

/// GNU screen's variable. We cannot control it, but must know when an agent is inside it.
const SCREEN: &str = "STY";

#[derive(Default)]
pub struct Placer {
    /// A cache of each process's terminal variables, which are read only while there is a surface.
    variables: HashMap<ProcessId, TerminalVariables>,
}

/// What a process's environment says of where it was started.
#[derive(Clone, Default)]
struct TerminalVariables {
    surface: Option<String>,
    /// The process is inside a multiplexer, so it has only inherited `surface`.
    multiplexed: bool,
}

impl Placer {
    /// Forgets the cached variables of processes that run none of these sessions.
    pub fn keep_only(&mut self, sessions: &[Observed]) {
        let live: HashSet<_> =
            sessions.iter().filter_map(|observed| Some(observed.facts.process?.id)).collect();
        self.variables.retain(|id, _| live.contains(id));
    }

    /// Sets where each session is, and what stands in the way of typing there.
    /// `silent` are the terminals whose panes could not be listed.
    pub fn place(&mut self, sessions: &mut [Observed], panes: &[Pane], silent: &[TerminalKind]) {
        let has_surfaces = panes.iter().any(is_surface);
        for Observed { session, facts } in sessions {
            let variables = match facts.process {
                Some(Process { id, .. }) if has_surfaces => {
                    self.variables.entry(id).or_insert_with(|| TerminalVariables::of(id))
                }
                _ => &TerminalVariables::default(),
            };
            facts.place = place_of(facts, variables, panes, silent);
            facts.key_obstacle = key_obstacle(facts, variables, panes);
            facts.inner_place = inner_pane(facts, panes).map(|pane| pane.place.clone());
            session.terminal = facts.place.as_ref().map(|place| place.terminal);
            session.surface_id = facts.place.as_ref().map(|place| place.surface.clone());
            session.workspace_id = facts.place.as_ref().and_then(|place| place.workspace.clone());
        }
    }
}

impl TerminalVariables {
    fn of(process: ProcessId) -> Self {
        let naming: Vec<&str> = terminals::ALL.iter().filter_map(|it| it.place_variable).collect();
        let inside = terminals::ALL.iter().filter_map(|it| it.inside_variable);
        let wanted: Vec<&str> = inside.chain([SCREEN]).chain(naming.clone()).collect();
        let mut found = Launch::of(process.pid, &wanted).unwrap_or_default().variables;
        let surface = naming.iter().find_map(|name| found.remove(name)).map(|id| id.to_uppercase());
        Self { surface, multiplexed: !found.is_empty() }
    }
}

/// Whether the pane's terminal may list the wrong tty for it, and names it in a variable instead.
fn is_surface(pane: &Pane) -> bool {
    terminals::info(pane.place.terminal).is_some_and(|info| info.place_variable.is_some())
}

/// Returns the session's place, normally the pane that has the agent's tty. cmux's list of ttys can
/// be mixed up or empty, so its hook record or `CMUX_SURFACE_ID` decides between its surfaces.
fn place_of(
    facts: &Facts,
    variables: &TerminalVariables,
    panes: &[Pane],
    silent: &[TerminalKind],
) -> Option<Place> {
    let (recorded, tty) = (facts.recorded_place.as_ref(), facts.process?.tty);
    let surface = |id: Option<&String>| {
        panes.iter().find(|pane| is_surface(pane) && Some(&pane.place.surface) == id)
    };
    let by_record = surface(recorded.map(|place| &place.surface));
    let by_variable = surface(variables.surface.as_ref());
    let listed = match panes.iter().find(|pane| tty.is_some() && pane.tty == tty) {
        Some(claimant) if is_surface(claimant) => by_record.or(by_variable).or(Some(claimant)),
        Some(pane) => Some(pane),
        // A program opened from a surface passes `CMUX_SURFACE_ID` on to its own terminals, so
        // trust the variable only if that surface has no known tty.
        None => by_record.or(by_variable.filter(|pane| pane.tty.is_none())),
    };
    let unlisted = recorded.filter(|place| silent.contains(&place.terminal));
    listed.map(|pane| &pane.place).or(unlisted).cloned()
}

/// Finds a pane of another terminal on the session's tty, such as a tmux pane inside a cmux
/// surface. That inner pane really holds the process.
fn inner_pane<'p>(facts: &Facts, panes: &'p [Pane]) -> Option<&'p Pane> {
    let (outer, tty) = (facts.place.as_ref()?, facts.process?.tty?);
    panes.iter().find(|pane| pane.tty == Some(tty) && pane.place.terminal != outer.terminal)
}

fn key_obstacle(facts: &Facts, variables: &TerminalVariables, panes: &[Pane]) -> Option<String> {
    let Some(place) = &facts.place else {
        return Some(format!("it does not run in {}; start it in one of them", terminals::names()));
    };
    let Some(pane) = panes.iter().find(|pane| pane.place == *place) else {
        let terminal = place.terminal;
        return Some(format!(
            "{terminal} does not answer this process; see `agent-watchdog doctor`"
        ));
    };
    let tty = facts.process.and_then(|process| process.tty);
    let has_tty = |pane: &Pane| tty.is_some() && pane.tty == tty;
    let inner = inner_pane(facts, panes);
    // If any surface has the tty, the agent runs directly in cmux, so `CMUX_SURFACE_ID` is right.
    let crossed = panes.iter().any(|other| is_surface(other) && has_tty(other))
        && variables.surface.as_ref() == Some(&place.surface)
        && (!variables.multiplexed || inner.is_some());
    if !has_tty(pane) && !crossed {
        return Some(format!("{} is not known to be the agent's own terminal", place.label()));
    }
    inner.unwrap_or(pane).obstacle.map(str::to_owned)
}
