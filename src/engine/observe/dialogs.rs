//! Reads the screen to see if a dialog is still open, for agents that record no dismissal.

use std::time::{Duration, Instant};

use crate::agents;
use crate::model::observed::{Observed, Place};
use crate::model::screen::InputBox;
use crate::model::session::Lifecycle;
use crate::model::time::Timestamp;
use crate::system::probe::{Probe, Waker};
use crate::terminals::Terminals;

/// The time between checks, each of which runs a program. A dialog also gets this long to be drawn.
const PACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Dialogs {
    /// The panes whose presumed dialog has given way to an input box, with when the dialog opened.
    dismissed: Probe<Vec<(Place, Option<Timestamp>)>>,
    asked_at: Option<Instant>,
}

impl Dialogs {
    /// Corrects each session that was presumed to be at a dialog but shows its input box.
    pub fn check(
        &mut self,
        sessions: &mut [Observed],
        terminals: &Terminals,
        waker: Option<&Waker>,
        is_partial: bool,
    ) {
        let mut presumed = Vec::new();
        for Observed { session, facts } in sessions {
            if let Some(next) = facts.after_presumed_dialog
                && session.lifecycle == Lifecycle::NeedsInput
                && let Some(place) = &facts.place
            {
                presumed.push(((place.clone(), session.lifecycle_since), session, next));
            }
        }
        self.dismissed.collect();
        let is_due = waker.is_none() || self.asked_at.is_none_or(|at| at.elapsed() >= PACE);
        // Each check's result replaces the last, so only a scan of every session may start a check.
        if is_due && !is_partial && !presumed.is_empty() {
            self.asked_at = Some(Instant::now());
            let dialogs: Vec<_> = presumed
                .iter()
                .map(|(dialog, session, _)| (dialog.clone(), agents::of(session.provider)))
                .collect();
            let terminals = terminals.clone();
            self.dismissed.ask(waker, move || {
                let mut dismissed = Vec::new();
                for ((place, since), agent) in dialogs {
                    if since < Some(Timestamp::now() - PACE)
                        && let Ok(screen) = terminals.of(&place).read_screen(&place)
                        && let Some(agent) = agent
                        && let InputBox::Empty { .. } | InputBox::Holds(_) = agent.read_box(&screen)
                    {
                        dismissed.push((place, since));
                    }
                }
                dismissed
            });
        }
        for (dialog, session, next) in presumed {
            if self.dismissed.latest.contains(&dialog) {
                session.lifecycle = next;
                session.lifecycle_detail = None;
            }
        }
    }
}
