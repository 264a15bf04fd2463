//! Keeping each terminal's `ctx NN%` pill true, and taking it away when its sessions end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::observer::Observer;
use super::worker::{Worker, locked};
use crate::model::observed::{Observed, Place};
use crate::model::text::percent;
use crate::system::command::Failure;
use crate::terminals::{Pill, Terminals};

pub struct Pills {
    worker: Worker,
    board: Arc<Mutex<Board>>,
}

#[derive(Default)]
struct Board {
    wanted: BTreeMap<Place, Pill>,
    /// Slots that may hold a pill of ours, with the pill if it is known.
    shown: BTreeMap<Place, Option<Pill>>,
}

impl Pills {
    pub fn new(left_by_last_engine: BTreeSet<Place>) -> Self {
        let shown = left_by_last_engine.into_iter().map(|slot| (slot, None)).collect();
        Self {
            worker: Worker::new(1, 1),
            board: Arc::new(Mutex::new(Board { wanted: BTreeMap::new(), shown })),
        }
    }

    /// `again` repeats the pills that someone may have cleared. Returns every slot that may hold one.
    pub fn show(&self, sessions: &[Observed], observer: &Observer, again: bool) -> BTreeSet<Place> {
        let mut board = locked(&self.board);
        let wanted = wanted(sessions, observer);
        let mut work = wanted != board.wanted;
        board.wanted = wanted;
        for (slot, shown) in board.shown.iter_mut().filter(|_| again) {
            let listed = observer
                .panes
                .iter()
                .find(|pane| pane.place == *slot)
                .and_then(|pane| pane.pill.as_ref());
            if shown.take_if(|pill| listed != Some(&pill.text)).is_some() || shown.is_none() {
                work = true;
            }
        }
        let slots = board.slots();
        drop(board);
        if work {
            let (board, terminals) = (Arc::clone(&self.board), observer.terminals.clone());
            self.worker.run(move || apply(&board, &terminals));
        }
        slots
    }

    pub fn finish(&self, deadline: Instant) -> BTreeSet<Place> {
        self.worker.finish(deadline);
        locked(&self.board).slots()
    }
}

impl Board {
    fn slots(&self) -> BTreeSet<Place> {
        self.wanted.keys().chain(self.shown.keys()).cloned().collect()
    }
}

/// Sessions come fullest first, so a shared pill leads with the worst and takes its colour.
fn wanted(sessions: &[Observed], observer: &Observer) -> BTreeMap<Place, Pill> {
    let mut pills: BTreeMap<Place, Pill> = BTreeMap::new();
    for Observed { session, facts } in
        sessions.iter().filter(|observed| !observed.session.is_ended())
    {
        let Some(pct) = session.context_pct.map(percent) else { continue };
        let Some(place) = facts.place.as_ref().filter(|_| !observer.is_locating(facts)) else {
            continue;
        };
        // An agent in tmux inside cmux has a pill in both.
        let outer = facts.recorded_place.as_ref().filter(|outer| outer.terminal != place.terminal);
        for slot in outer
            .into_iter()
            .chain([place])
            .filter_map(|place| observer.terminals.of(place).pill_slot(place))
        {
            let add = |pill: &mut Pill| pill.text = format!("{} · {pct}", pill.text);
            pills
                .entry(slot)
                .and_modify(add)
                .or_insert_with(|| Pill { text: format!("ctx {pct}"), level: session.level });
        }
    }
    pills
}

fn apply(board: &Mutex<Board>, terminals: &Terminals) {
    let slots = locked(board).slots();
    for slot in slots {
        let mut held = locked(board);
        let wanted = held.wanted.get(&slot).cloned();
        if wanted.is_some() && held.shown.get(&slot) == Some(&wanted) {
            continue;
        }
        held.shown.insert(slot.clone(), None);
        drop(held);
        let outcome = terminals.of(&slot).set_pill(&slot, wanted.as_ref());
        match (&outcome, wanted) {
            (Ok(()), Some(pill)) => drop(locked(board).shown.insert(slot, Some(pill))),
            // A terminal that refuses to clear a pill has lost the pane, and the pill with it.
            (Ok(()) | Err(Failure::Refused(_) | Failure::NotStarted(_)), None) => {
                drop(locked(board).shown.remove(&slot));
            }
            (Err(failure), _) => tracing::debug!("the pill was not updated: {failure}"),
        }
    }
}
