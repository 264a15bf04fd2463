//! Tests of automatic resumes.

use std::sync::Arc;

use super::limit_tests::{add_policy, costing};
use crate::model::chain::Chain;
use crate::model::observed::Place;
use crate::model::payload::Payload;
use crate::model::session::{Handoff, HandoffLocation, WindowSource};
use crate::model::settings::{Confirm, CriticalAction, Dollars, LimitAction};
use crate::rules::delivery::receipt;
use crate::rules::delivery::test_world::requested;
use crate::rules::tests::{World, at};
use crate::rules::*;

/// Returns a session that was asked for a handoff at minute 1 and wrote it at minute 2.
fn handed_off() -> World {
    let mut world = costing(1.0, 2.0);
    world.settings.on_critical = vec![CriticalAction::Resume];
    world.observed.facts.place = Some(Place::in_cmux("surface", None));
    world.fill(80.0);
    assert_eq!(world.deliver(1).unwrap().kind, MessageKind::Handoff);
    assert_eq!(world.due_kinds(2), []);
    world.observed.session.handoff = Some(Handoff {
        path: "/handoff.md".into(),
        written_at: at(2),
        location: HandoffLocation::Repo,
        prompted_since: false,
    });
    world
}

#[test]
fn messages_from_other_agents_neither_cancel_a_resume_nor_let_a_policy_wake_the_session() {
    let mut world = handed_off();
    add_policy(&mut world);
    for minute in 3..15 {
        let text = format!("[agent-watchdog] task {minute} is done");
        let message = requested("a", MessageKind::Message, Payload::say(text.clone()), true);
        world.record(&message, minute);
        receipt::commit(world.outbox());
        world.arrives(&text, minute);
        world.look(minute);
    }
    assert_eq!(world.due_kinds(30), [MessageKind::Resume]);
    world.settings.on_critical.clear();
    assert_eq!(world.due_kinds(31), []);
}

#[test]
fn an_agents_message_after_a_persons_stop_brings_no_handoff_and_resume() {
    let mut world = costing(1.0, 2.0);
    world.settings.on_critical = vec![CriticalAction::Resume];
    for (minute, kind, by_agent) in [(1, MessageKind::Stop, false), (2, MessageKind::Message, true)]
    {
        let text = format!("[agent-watchdog] message {minute}");
        world.record(&requested("a", kind, Payload::say(text.clone()), by_agent), minute);
        receipt::commit(world.outbox());
        world.arrives(&text, minute);
        world.look(minute);
    }
    world.fill(80.0);
    assert_eq!(world.due_kinds(3), []);
}

#[test]
fn no_resume_rests_on_a_guessed_window() {
    let mut world = handed_off();
    world.observed.session.window_source = Some(WindowSource::Default);
    assert_eq!(world.due_kinds(3), []);
}

#[test]
fn a_raised_limit_wakes_an_agent_only_if_nothing_else_had_told_it_to_wait() {
    for (person_spoke, goes_on) in [(false, MessageKind::Resume), (true, MessageKind::Policy)] {
        let mut world = handed_off();
        if person_spoke {
            world.person_speaks(2);
        }
        add_policy(&mut world);
        world.settings.on_limit = vec![LimitAction::Stop];
        world.settings.cost_limit = Some(Dollars(1.0));
        world.observed.session.lifecycle = Lifecycle::Running;
        assert_eq!(world.deliver(3).unwrap().kind, MessageKind::Stop);
        world.observed.session.lifecycle = Lifecycle::Idle;
        assert_eq!(world.due_kinds(20), []);
        world.settings.cost_limit = Some(Dollars(2.0));
        assert_eq!(world.due_kinds(21), [goes_on]);
    }
}

#[test]
fn a_resume_is_due_once_even_across_a_crash() {
    let mut world = handed_off();
    let resume = world.due(3).remove(0);
    assert_eq!(resume.kind, MessageKind::Resume);
    world.record(&resume, 3);
    world.restart();
    let after = world.decide(4, Presence::default());
    assert!(after.due.is_empty());
    assert!(after.effects.iter().any(|effect| effect.event.text.contains("is not tried twice")));
}

#[test]
fn each_bar_holds_a_resume_back_and_those_that_last_say_why() {
    type Change = fn(&mut World);
    let cases: [(Change, Option<&str>); 9] = [
        (|world| world.observed.session.lifecycle = Lifecycle::Running, None),
        (|world| world.observed.session.handoff.as_mut().unwrap().written_at = at(0), None),
        (|world| world.person_speaks(2), None),
        (|world| world.settings.message_agents = false, None),
        (|world| world.observed.session.successor_id = Some("b".into()), None),
        (|world| world.settings.confirm = Confirm::Always, Some("waits for your yes")),
        (|world| world.settings.cost_limit = Some(Dollars(1.0)), Some("cost-limit")),
        (
            |world| {
                world.observed.facts.chain = Arc::new(Chain { automatic: 99, ..Chain::default() });
            },
            Some("max-resumes"),
        ),
        (|world| world.observed.facts.place = None, Some("pane")),
    ];
    for (nth, (change, why)) in cases.into_iter().enumerate() {
        let mut world = handed_off();
        change(&mut world);
        let decision = world.decide(3, Presence::default());
        assert!(decision.due.iter().all(|due| due.kind != MessageKind::Resume), "case {nth}");
        let said: Vec<&str> = decision.effects.iter().map(|effect| &*effect.event.text).collect();
        assert!(why.is_none_or(|why| said.concat().contains(why)), "case {nth}: {said:?}");
    }
}
