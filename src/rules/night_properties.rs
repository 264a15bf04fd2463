//! Property tests of unattended runs, against a simulated agent that acts at random.

use std::sync::Arc;

use proptest::prelude::*;

use super::delivery::author;
use super::delivery::gate::{self, Inspection, Keyboard};
use super::delivery::test_world::requested;
use super::tests::{World, at, context};
use super::*;
use crate::model::chain::Chain;
use crate::model::message;
use crate::model::observed::{Arrival, Facts, Opening, Place, Turns};
use crate::model::payload::{Payload, Route};
use crate::model::screen::InputBox;
use crate::model::session::{Session, Usage};
use crate::model::settings::{Delivery, Dollars, LimitAction};

const LIMIT: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Author {
    Person,
    Agent,
    /// Nobody prompted the agent: it woke because a background task ended.
    Nobody,
    Watchdog,
}

#[derive(Clone, Copy, Debug)]
enum Happening {
    Begins(Author),
    Spends,
    SpendsAtAGuess,
    SpendsUnpriced,
    Rests,
    Restart,
    /// `/clear` is typed into the session.
    Cleared,
    Resumed {
        gains_tool: bool,
    },
    Waits(i64),
}

fn happening() -> impl Strategy<Value = (Happening, prop::sample::Index)> {
    let kinds = prop_oneof![
        2 => Just(Happening::Begins(Author::Person)),
        2 => Just(Happening::Begins(Author::Agent)),
        5 => Just(Happening::Begins(Author::Nobody)),
        5 => Just(Happening::Spends),
        2 => Just(Happening::SpendsAtAGuess),
        1 => Just(Happening::SpendsUnpriced),
        6 => Just(Happening::Rests),
        2 => Just(Happening::Restart),
        1 => Just(Happening::Cleared),
        1 => any::<bool>().prop_map(|gains_tool| Happening::Resumed { gains_tool }),
        2 => (1..600_i64).prop_map(Happening::Waits),
    ];
    (kinds, any::<prop::sample::Index>())
}

/// What truly happened to a session, which the rules are not told.
#[derive(Default)]
struct Truth {
    author: Option<Author>,
    began_over_limit: bool,
    stops: usize,
    is_unpriced: bool,
    alerts_of_no_price: usize,
    has_heard_person: bool,
}

/// One run, all of whose sessions count towards one limit.
struct Night {
    world: World,
    sessions: Vec<Observed>,
    truths: Vec<Truth>,
    now: Timestamp,
}

impl Night {
    fn new() -> Self {
        let mut world = World::reachable();
        world.settings.cost_limit = Some(Dollars(LIMIT));
        world.settings.on_limit = vec![LimitAction::Notify, LimitAction::Stop];
        let Observed { session, facts } = &mut world.observed;
        session.cache_expires_at = None;
        session.usage = Some(Usage::nothing());
        facts.transcript = Some("a.jsonl".into());
        facts.tools = Some(vec!["read".into()]);
        facts.place = Some(Place::in_cmux("surface", None));
        let sessions = vec![world.observed.clone()];
        let mut night = Self { world, sessions, truths: vec![Truth::default()], now: at(0) };
        night.step();
        night
    }

    fn total(&self) -> f64 {
        self.sessions.iter().map(Observed::cost_usd).sum()
    }

    fn tick(&mut self) -> Timestamp {
        self.now = self.now + Duration::from_secs(1);
        self.now
    }

    fn apply(&mut self, happening: Happening, pick: prop::sample::Index) {
        let live: Vec<usize> =
            (0..self.sessions.len()).filter(|at| !self.sessions[*at].session.is_ended()).collect();
        let (at, now) = (*pick.get(&live), Some(self.tick()));
        let (is_working, is_newest) =
            (self.sessions[at].is_working(), at + 1 == self.sessions.len());
        let session = &mut self.sessions[at].session;
        let usage = session.usage.as_mut().unwrap();
        match happening {
            Happening::Begins(author) if !is_working => self.begin(at, author),
            Happening::Spends if is_working => usage.priced_cost_usd += 1.5,
            Happening::SpendsAtAGuess if is_working => usage.guessed_usd += 1.5,
            Happening::SpendsUnpriced if is_working => {
                usage.is_open_ended = true;
                self.truths[at].is_unpriced = true;
            }
            Happening::Rests => session.lifecycle = Lifecycle::Idle,
            Happening::Restart => self.world.restart(),
            Happening::Cleared if !is_working && is_newest => {
                self.send(at, Payload::Verbatim("/clear".into()));
                self.succeed(at, None);
            }
            Happening::Resumed { gains_tool } if !is_working && is_newest => {
                self.succeed(at, Some(gains_tool));
            }
            Happening::Waits(seconds) => self.now = self.now + Duration::from_secs(seconds as u64),
            _ => {}
        }
        let session = &mut self.sessions[at].session;
        session.usage.as_mut().unwrap().cost_usd = None;
        if is_working && !matches!(happening, Happening::Waits(_) | Happening::Restart) {
            session.last_activity_at = now;
        }
    }

    fn begin(&mut self, at: usize, author: Author) {
        let text = format!("go {}", self.now.millis());
        if author == Author::Agent {
            self.send(at, Payload::Verbatim(text.clone()));
        }
        let (now, began_over_limit) = (Some(self.tick()), self.total() >= LIMIT);
        let Observed { session, facts } = &mut self.sessions[at];
        session.lifecycle = Lifecycle::Running;
        session.lifecycle_since = now;
        session.last_activity_at = now;
        facts.turns.began_at = now;
        // A transcript shows an agent's unmarked message as it does a person's.
        if matches!(author, Author::Person | Author::Agent) {
            let turns = &mut facts.turns;
            turns.human_at = now;
            turns.human_arrival = now;
            turns.marked_last = false;
            arrive(turns, now, message::fingerprint(&text));
        }
        let truth = &mut self.truths[at];
        truth.author = Some(author);
        truth.began_over_limit = began_over_limit;
        truth.stops = 0;
        truth.has_heard_person |= author == Author::Person;
    }

    /// Sends a message as `agent-watchdog send` does when an agent runs it.
    fn send(&mut self, at: usize, payload: Payload) {
        let id = &self.sessions[at].session.session_id;
        self.record(at, &requested(id, MessageKind::Message, payload, true));
    }

    fn record(&mut self, at: usize, outgoing: &Outgoing) {
        let mut observed = self.sessions[at].clone();
        let outbox = &mut self.world.state.memory(&outgoing.session_id, self.now).outbox;
        author::count_persons_turn(&mut observed.facts.turns, outbox);
        receipt::record(&observed, outbox, outgoing, (Route::Channel, String::new()), self.now)
            .unwrap();
        receipt::commit(outbox);
    }

    /// Adds a successor, by a resume if `resumed_with_more` is set and otherwise by `/clear`. After
    /// a resume the old session stays open, as it does beside a successor in a new pane.
    fn succeed(&mut self, at: usize, resumed_with_more: Option<bool>) {
        let id = format!("session {}", self.sessions.len());
        let old = &mut self.sessions[at];
        let mut facts = Facts {
            turns: Turns::default(),
            chain: Arc::default(),
            opening: None,
            ..old.facts.clone()
        };
        if let Some(gains_tool) = resumed_with_more {
            old.session.successor_id = Some(id.as_str().into());
            facts.process.as_mut().unwrap().id.pid += 1;
            facts.opening =
                Some(Arc::new(Opening { prompt: "Read it".into(), tools: facts.tools.clone() }));
            facts.tools.as_mut().unwrap().extend(gains_tool.then(|| id.clone()));
            let links =
                self.sessions.iter().filter_map(|old| Chain::after(old, true).earlier.pop());
            facts.chain = Arc::new(Chain { earlier: links.collect(), ..Chain::default() });
        } else {
            old.session.lifecycle = Lifecycle::Ended;
            old.facts.process = None;
        }
        let session = Session {
            session_id: id.into(),
            lifecycle: Lifecycle::Idle,
            usage: Some(Usage::nothing()),
            ..Session::default()
        };
        self.sessions.push(Observed { session, facts });
        self.truths.push(Truth::default());
    }

    /// Runs the rules and delivers what is due, until nothing more is due.
    fn step(&mut self) {
        for _ in 0..5 {
            let mut seen = self.sessions.clone();
            for observed in &mut seen {
                Arc::make_mut(&mut observed.facts.chain).update_costs(&self.sessions);
            }
            let context = context(&self.world.settings, self.now);
            let Decision { effects, due, .. } =
                decide(&mut seen, &HashMap::new(), &mut self.world.state, context);
            let place = |id| {
                seen.iter().position(|observed| Some(&observed.session.session_id) == id).unwrap()
            };
            for Effect { event, .. } in &effects {
                if event.headline.as_deref() == Some("Limit cannot be checked") {
                    self.truths[place(event.session_id.as_ref())].alerts_of_no_price += 1;
                }
            }
            if due.is_empty() {
                return;
            }
            for outgoing in &due {
                self.deliver(place(Some(&outgoing.session_id)), outgoing);
            }
        }
        panic!("one message follows another without end");
    }

    fn deliver(&mut self, at: usize, outgoing: &Outgoing) {
        self.record(at, outgoing);
        if outgoing.cause == Cause::Opening {
            assert!(!self.sessions[at].facts.has_gained_tools(), "a wider session was set going");
            assert!(self.total() < LIMIT, "a successor was set going at the limit");
            self.begin(at, Author::Watchdog);
        } else {
            let truth = &mut self.truths[at];
            assert!(self.sessions[at].is_working(), "a resting agent was woken");
            let is_persons = truth.author == Some(Author::Person) && truth.began_over_limit;
            assert!(!is_persons, "a person's own turn was stopped");
            truth.stops += 1;
        }
        let now = Some(self.tick());
        let turns = &mut self.sessions[at].facts.turns;
        turns.marked_at = now;
        turns.last_arrival = now;
        turns.began_at = now;
        turns.marked_last = true;
        arrive(turns, now, outgoing.payload.text().unwrap().to_owned());
    }
}

fn arrive(turns: &mut Turns, at: Option<Timestamp>, line: String) {
    Arc::make_mut(&mut turns.arrivals).push(Arrival {
        at,
        line,
        alone: true,
        queued: false,
        ..Arrival::default()
    });
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn past_a_limit_every_turn_but_a_persons_is_stopped_and_no_wider_session_is_set_going(
        history in prop::collection::vec(happening(), 1..80),
    ) {
        let mut night = Night::new();
        for (happening, pick) in history {
            night.apply(happening, pick);
            night.step();
            for (observed, truth) in night.sessions.iter().zip(&night.truths) {
                let is_persons = truth.author == Some(Author::Person) && truth.began_over_limit;
                if night.total() >= LIMIT && observed.is_working() && !is_persons {
                    prop_assert!(truth.stops > 0, "{} works on", observed.session.session_id);
                }
                prop_assert!(truth.alerts_of_no_price <= usize::from(truth.is_unpriced));
                if truth.is_unpriced && night.total() < LIMIT {
                    prop_assert_eq!(truth.alerts_of_no_price, 1);
                }
                let mut turns = observed.facts.turns.clone();
                author::count_persons_turn(&mut turns, night.world.state.outbox(&observed.session.session_id).unwrap());
                prop_assert_eq!(turns.human_at.is_some(), truth.has_heard_person);
            }
        }
    }

    #[test]
    fn nothing_automatic_is_typed_where_a_persons_keys_could_join_it(
        payload in prop::sample::select(vec![Payload::say("hi".into()), Payload::Verbatim("hi".into()), Payload::Resume]),
        delivery in prop::sample::select(vec![Delivery::Auto, Delivery::Terminal, Delivery::Channel]),
        keyboard in prop::sample::select(vec![Keyboard::Free, Keyboard::Avoid, Keyboard::Taken]),
        pastes: bool,
        is_running: bool,
    ) {
        let mut target = World::reachable().observed;
        target.session.lifecycle = if is_running { Lifecycle::Running } else { Lifecycle::Idle };
        let input = Ok(InputBox::Empty { room: 500 });
        let seen = Inspection { same_program: true, input, pastes, keystroke_hazard: None, keyboard, exposed: true };
        prop_assert_ne!(gate::check(&target, &payload, delivery, Some(&seen)).route, Ok(Route::Terminal));
    }
}
