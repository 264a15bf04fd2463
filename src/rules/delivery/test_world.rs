//! Test helpers that play the engine and the agent in a delivery.

use std::sync::Arc;

use super::{Outgoing, author};
use crate::model::observed::{Arrival, Channel, Process};
use crate::model::payload::{Payload, Route};
use crate::model::session::Level;
use crate::model::settings::{CacheAction, CriticalAction, Delivery};
use crate::model::state::{Outbox, Receipt};
use crate::rules::tests::{World, at, context};
use crate::rules::*;

/// A message that a person, or an agent's command, sends at once.
pub fn requested(id: &str, kind: MessageKind, payload: Payload, by_agent: bool) -> Outgoing {
    let (cause, delivery) = (Cause::Person, Delivery::Auto);
    Outgoing { session_id: id.into(), id: None, cause, kind, payload, delivery, by_agent }
}

impl World {
    /// Returns a session that both routes can reach, with handoffs turned on.
    pub fn reachable() -> Self {
        let mut world = Self::new();
        let facts = &mut world.observed.facts;
        facts.process = Some(Process { foreground: true, ..Process::default() });
        facts.channel = Channel::Open("inbox".into());
        facts.abilities.keys_while_running = true;
        facts.abilities.new_session_command = Some("/clear");
        facts.abilities.switch_commands = &["/clear"];
        world.settings.message_agents = true;
        world.settings.on_critical = vec![CriticalAction::Stop, CriticalAction::Handoff];
        world.settings.on_cache_expiry = vec![CacheAction::Handoff];
        world
    }

    pub fn critical() -> Self {
        let mut world = Self::reachable();
        world.fill(80.0);
        world
    }

    pub fn fill(&mut self, pct: f64) {
        self.observed.session.context_pct = Some(pct);
        self.observed.session.level = Level::of(Some(pct), &self.settings);
    }

    pub fn outbox(&mut self) -> &mut Outbox {
        &mut self.state.memory(&"a".into(), at(0)).outbox
    }

    pub fn decide(&mut self, minute: i64, presence: Presence) -> Decision {
        let spent_today = Some(Spend::default());
        let context = RuleContext { presence, spent_today, ..context(&self.settings, at(minute)) };
        // The engine corrects the turns when it makes the row, before any rule runs.
        let mut observed = self.observed.clone();
        if let Some(outbox) = self.state.outbox(&observed.session.session_id) {
            author::count_persons_turn(&mut observed.facts.turns, outbox);
        }
        decide(&mut [observed], &self.policy_inputs, &mut self.state, context)
    }

    pub fn due(&mut self, minute: i64) -> Vec<Outgoing> {
        self.decide(minute, Presence::default()).due
    }

    pub fn due_kinds(&mut self, minute: i64) -> Vec<MessageKind> {
        self.due(minute).iter().map(|due| due.kind).collect()
    }

    pub fn record(&mut self, due: &Outgoing, minute: i64) {
        let observed = self.seen();
        let via = (Route::Terminal, "somehow".into());
        receipt::record(&observed, self.outbox(), due, via, at(minute)).unwrap();
    }

    pub fn seen(&mut self) -> Observed {
        let mut observed = self.observed.clone();
        author::count_persons_turn(&mut observed.facts.turns, self.outbox());
        observed
    }

    pub fn arrives(&mut self, line: &str, minute: i64) {
        let turns = &mut self.observed.facts.turns;
        let at = Some(at(minute));
        Arc::make_mut(&mut turns.arrivals).push(Arrival {
            at,
            line: line.into(),
            alone: true,
            queued: false,
            ..Arrival::default()
        });
        turns.marked_at = at;
        turns.marked_read_at = at;
        turns.last_arrival = at;
        turns.marked_last = true;
    }

    /// Sends a person's message, which does not arrive yet.
    pub fn person_sends(&mut self, kind: MessageKind, text: &str, minute: i64) {
        self.record(&requested("a", kind, Payload::say(text.into()), false), minute);
        receipt::commit(self.outbox());
    }

    pub fn receipts(&mut self, minute: i64) -> Vec<Receipt> {
        self.look(minute);
        self.outbox().sends().map(|sent| sent.receipt).collect()
    }

    /// Runs the rules, and delivers the first message that is due.
    pub fn deliver(&mut self, minute: i64) -> Option<Outgoing> {
        let due = self.due(minute).into_iter().next()?;
        self.record(&due, minute);
        receipt::commit(self.outbox());
        self.arrives(due.payload.text()?, minute);
        Some(due)
    }

    pub fn sends(&mut self, minute: i64) -> Option<MessageKind> {
        self.deliver(minute).map(|due| due.kind)
    }

    pub fn person_speaks(&mut self, minute: i64) {
        self.observed.facts.turns.human_at = Some(at(minute));
        self.observed.facts.turns.marked_last = false;
    }

    pub fn restart(&mut self) {
        self.state = serde_json::from_str(&serde_json::to_string(&self.state).unwrap()).unwrap();
        receipt::commit(self.outbox());
    }
}
