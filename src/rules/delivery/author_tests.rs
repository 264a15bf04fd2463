//! Tests of who is taken to have begun a turn while a limit is reached.

use std::sync::Arc;
use std::time::Duration;

use super::receipt;
use super::test_world::requested;
use crate::model::message::fingerprint;
use crate::model::observed::{Arrival, Opening};
use crate::model::payload::Payload;
use crate::model::session::Usage;
use crate::model::settings::{Dollars, LimitAction};
use crate::rules::tests::{World, at};
use crate::rules::*;

/// Returns an idle session that has been over its limit since minute 1.
pub fn over_the_limit() -> World {
    let mut world = World::reachable();
    world.observed.session.cache_expires_at = None;
    world.observed.session.usage = Some(Usage { cost_usd: Some(3.0), ..Usage::nothing() });
    world.settings.cost_limit = Some(Dollars(1.0));
    world.settings.on_limit = vec![LimitAction::Stop];
    world.look(1);
    world
}

pub fn agent_types(world: &mut World, command: &str, minute: i64) {
    let payload = Payload::Verbatim(command.into());
    world.record(&requested("a", MessageKind::Message, payload, true), minute);
    receipt::commit(world.outbox());
}

/// A prompt that looks like a person's begins a turn.
fn prompt_shows_up(world: &mut World, when: Timestamp) {
    let turns = &mut world.observed.facts.turns;
    turns.human_at = Some(when);
    turns.human_arrival = Some(when);
    turns.began_at = Some(when);
    turns.marked_last = false;
    world.observed.session.lifecycle = Lifecycle::Running;
}

#[test]
fn each_of_two_commands_of_an_agents_is_stopped() {
    let mut world = over_the_limit();
    agent_types(&mut world, "/review", 2);
    prompt_shows_up(&mut world, at(2));
    agent_types(&mut world, "/review", 3);
    assert_eq!(world.sends(3), Some(MessageKind::Stop));
    prompt_shows_up(&mut world, at(3) + Duration::from_secs(1));
    assert_eq!(world.sends(4), Some(MessageKind::Stop));
}

#[test]
fn an_agents_prompt_stays_the_agents_while_its_next_one_waits_in_the_queue() {
    let mut world = over_the_limit();
    for (minute, text) in [(2, "first"), (3, "second")] {
        agent_types(&mut world, text, minute);
        let arrival = Arrival {
            at: Some(at(minute)),
            line: fingerprint(text),
            alone: true,
            queued: minute == 3,
            ..Arrival::default()
        };
        Arc::make_mut(&mut world.observed.facts.turns.arrivals).push(arrival);
        prompt_shows_up(&mut world, at(2));
        world.look(minute);
    }
    assert_eq!(world.sends(4), Some(MessageKind::Stop));
}

#[test]
fn an_agents_prompt_stays_the_agents_after_a_pi_extension_has_prompted() {
    let mut world = over_the_limit();
    agent_types(&mut world, "/review", 2);
    prompt_shows_up(&mut world, at(2));
    world.look(2);
    world.observed.facts.turns.human_arrival = Some(at(3));
    assert_eq!(world.seen().facts.turns.human_at, None);
}

#[test]
fn an_agents_command_is_forgotten_once_a_person_has_spoken() {
    let mut world = over_the_limit();
    agent_types(&mut world, "/model", 2);
    prompt_shows_up(&mut world, at(5));
    assert_eq!(world.sends(5), None);
    assert_eq!(world.outbox().agent_commands, []);
}

#[test]
fn a_persons_request_for_a_handoff_is_their_turn_even_if_it_was_queued() {
    let mut world = over_the_limit();
    world.person_sends(MessageKind::Handoff, "[agent-watchdog] write it", 2);
    world.arrives("[agent-watchdog] write it", 2);
    let read_at = Some(at(2) + Duration::from_millis(30));
    world.observed.facts.turns.began_at = read_at;
    world.observed.facts.turns.marked_at = read_at;
    world.observed.session.lifecycle = Lifecycle::Running;
    assert_eq!(world.sends(3), None);
}

#[test]
fn a_stop_waits_a_moment_for_the_transcript_to_show_who_began_the_turn() {
    let mut world = over_the_limit();
    world.observed.session.lifecycle = Lifecycle::Running;
    world.observed.session.lifecycle_since = Some(at(2));
    assert_eq!(world.sends(2), None);
    assert_eq!(world.sends(3), Some(MessageKind::Stop));
}

/// Returns a session that an automatic resume has begun, and whose opening prompt is queued.
fn successor() -> World {
    let mut world = World::reachable();
    world.observed.session.cache_expires_at = None;
    world.observed.facts.opening =
        Some(Arc::new(Opening { prompt: "Read the handoff".into(), tools: None }));
    assert_eq!(world.due_kinds(1), [MessageKind::Message]);
    world
}

#[test]
fn a_successor_gets_its_opening_once_even_if_an_agent_has_prompted_it_first() {
    let mut world = successor();
    agent_types(&mut world, "how far are you?", 2);
    let line = fingerprint("how far are you?");
    let arrival =
        Arrival { at: Some(at(2)), line, alone: true, queued: false, ..Arrival::default() };
    Arc::make_mut(&mut world.observed.facts.turns.arrivals).push(arrival);
    prompt_shows_up(&mut world, at(2));
    world.observed.session.lifecycle = Lifecycle::Idle;

    assert_eq!(world.deliver(3).map(|sent| sent.cause), Some(Cause::Opening));
    assert_eq!(world.sends(4), None);
    world.state = SavedState::default();
    assert_eq!(world.sends(5), None);
    agent_types(&mut world, "and now?", 6);
    assert_eq!(world.sends(7), None);
}

#[test]
fn an_agents_prompt_is_no_persons_even_before_its_send_has_ended() {
    let mut world = over_the_limit();
    let payload = Payload::Verbatim("go on".into());
    world.record(&requested("a", MessageKind::Message, payload, true), 2);
    prompt_shows_up(&mut world, at(2));
    assert_eq!(world.seen().facts.turns.human_at, None);
}

#[test]
fn an_opening_that_lapses_with_no_person_there_raises_an_alert() {
    let mut world = successor();
    let stop = Payload::say("[agent-watchdog] stop".into());
    world.record(&requested("a", MessageKind::Stop, stop, true), 2);
    receipt::commit(world.outbox());
    world.arrives("[agent-watchdog] stop", 2);

    let decision = world.decide(3, Presence::default());
    assert!(decision.due.is_empty());
    let titles: Vec<_> = decision.effects.into_iter().filter_map(|effect| effect.title).collect();
    assert!(titles.iter().any(|title| title.starts_with("Not resumed")), "{titles:?}");
}
