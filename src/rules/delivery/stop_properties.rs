//! A property test of how a limit chooses between an interrupt and a request to stop.

use proptest::prelude::*;

use super::receipt;
use super::stop_tests::{interruptible, queue_stop, read_queued};
use crate::model::session::Availability;
use crate::rules::tests::{World, at};
use crate::rules::*;

#[derive(Clone, Copy, Debug)]
enum Happening {
    Wakes,
    ToolEnds,
    Rests,
    ObstacleComesOrGoes,
    Restart,
}

/// An agent past its limit, which queues our requests while a tool runs.
struct Runaway {
    world: World,
    minute: i64,
    has_obstacle: bool,
    has_read_stop: bool,
}

impl Runaway {
    fn is_working(&self) -> bool {
        self.world.observed.is_working()
    }

    fn has_queue(&self) -> bool {
        self.world.observed.facts.turns.arrivals.iter().any(|arrival| arrival.queued)
    }

    fn apply(&mut self, happening: Happening) {
        self.minute += 1;
        match happening {
            Happening::Wakes if !self.is_working() => {
                self.world.observed.session.lifecycle = Lifecycle::Running;
                self.world.observed.facts.turns.began_at = Some(at(self.minute));
                self.has_read_stop = false;
            }
            Happening::ToolEnds | Happening::Rests if self.has_queue() => {
                read_queued(&mut self.world, self.minute);
                self.has_read_stop = true;
            }
            Happening::Rests => self.world.observed.session.lifecycle = Lifecycle::Idle,
            Happening::ObstacleComesOrGoes => self.has_obstacle = !self.has_obstacle,
            Happening::Restart => self.world.restart(),
            _ => {}
        }
    }

    /// Runs the rules and delivers what is due, until nothing more is due.
    fn settle(&mut self) {
        for _ in 0..4 {
            self.minute += 1;
            let can_interrupt = self.is_working() && !self.has_obstacle;
            self.world.observed.session.controls.interrupt =
                Availability::unless((!can_interrupt).then(|| "no".into()));
            let Some(due) = self.world.due(self.minute).into_iter().next() else { return };
            assert!(self.is_working(), "a resting agent was woken");
            assert!(!self.has_read_stop, "the turn that reads our stop was stopped");
            if due.kind == MessageKind::Stop {
                assert!(!can_interrupt, "it was asked, though it could be interrupted");
                queue_stop(&mut self.world, self.minute);
            } else {
                self.world.record(&due, self.minute);
                receipt::commit(self.world.outbox());
                self.apply(Happening::Rests);
            }
        }
        panic!("one message follows another without end");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn every_turn_is_interrupted_or_has_our_request_whatever_is_in_the_way(
        history in prop::collection::vec(
            prop::sample::select(vec![
                Happening::Wakes,
                Happening::ToolEnds,
                Happening::Rests,
                Happening::ObstacleComesOrGoes,
                Happening::Restart,
            ]),
            1..60,
        ),
    ) {
        let world = interruptible();
        let mut agent = Runaway { world, minute: 1, has_obstacle: false, has_read_stop: false };
        for happening in history {
            agent.apply(happening);
            agent.settle();
            let is_asked = agent.has_obstacle && agent.has_queue();
            prop_assert!(!agent.is_working() || agent.has_read_stop || is_asked);
        }
    }
}
