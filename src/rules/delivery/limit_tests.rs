//! Tests of cost limits.

use std::sync::Arc;

use serde_json::json;

use crate::model::chain::Chain;
use crate::model::observed::{Observed, TurnState};
use crate::model::payload::Payload;
use crate::model::session::{Availability, Controls, Subagent, SubagentState};
use crate::model::settings::{Confirm, Dollars, LimitAction};
use crate::model::usage::Usage;
use crate::rules::delivery::{outbox, receipt};
use crate::rules::tests::{World, at};
use crate::rules::*;

pub(super) fn costing(dollars: f64, limit: f64) -> World {
    let mut world = World::reachable();
    world.observed.session.cache_expires_at = None;
    world.observed.session.lifecycle_since = Some(at(0));
    world.observed.session.usage = Some(Usage { cost_usd: Some(dollars), ..Usage::nothing() });
    world.settings.cost_limit = Some(Dollars(limit));
    world
}

pub(super) fn running_past_the_limit() -> World {
    let mut world = costing(3.0, 1.0);
    world.settings.on_limit = vec![LimitAction::Stop];
    world.observed.session.lifecycle = Lifecycle::Running;
    world
}

pub(super) fn add_policy(world: &mut World) {
    let policy = json!({"name": "night", "when": "idle", "session": ["a"]});
    world.settings.policies.push(serde_json::from_value(policy).unwrap());
}

#[test]
fn a_policy_rests_at_the_limit_or_an_unknown_cost_and_goes_on_when_it_is_raised() {
    for cost in [Some(1.0), None] {
        let mut world = costing(0.0, 1.0);
        let usage = world.observed.session.usage.as_mut().unwrap();
        usage.cost_usd = cost;
        usage.is_open_ended = cost.is_none();
        world.settings.on_limit.clear();
        add_policy(&mut world);
        assert_eq!(world.due_kinds(5), []);
        world.settings.cost_limit = cost.map(|_| Dollars(2.0));
        assert_eq!(world.due_kinds(6), [MessageKind::Policy]);
    }
}

#[test]
fn a_running_turn_is_stopped_once_for_each_limit_and_a_resting_one_is_not_woken() {
    let mut world = costing(3.0, 1.0);
    world.settings.on_limit = vec![LimitAction::Stop];
    assert_eq!(world.due_kinds(1), []);
    world.observed.session.lifecycle = Lifecycle::Running;
    assert_eq!(world.deliver(2).unwrap().kind, MessageKind::Stop);
    world.restart();
    assert_eq!(world.due_kinds(3), []);
    world.settings.cost_limit = Some(Dollars(2.0));
    assert_eq!(world.due_kinds(4), [MessageKind::Stop]);
}

#[test]
fn a_turn_that_begins_before_a_stop_is_known_to_have_gone_is_stopped_too() {
    let mut world = running_past_the_limit();
    let stop = world.due(1).remove(0);
    world.record(&stop, 1);
    world.arrives(stop.payload.text().unwrap(), 1);
    world.observed.facts.turns.began_at = Some(at(2));
    assert_eq!(world.due_kinds(2), []);
    receipt::commit(world.outbox());
    assert_eq!(world.due_kinds(2), [MessageKind::Stop]);
}

#[test]
fn a_limit_stays_reached_when_the_cost_can_no_longer_be_read() {
    let mut world = running_past_the_limit();
    let usage = world.observed.session.usage.as_mut().unwrap();
    usage.priced_cost_usd = 3.0;
    assert_eq!(world.sends(1), Some(MessageKind::Stop));
    world.observed.session.usage = None;
    world.observed.facts.turns.began_at = Some(at(2));
    assert_eq!(world.due_kinds(2), [MessageKind::Stop]);
}

pub(super) fn is_told_not_kept(world: &mut World, minute: i64) -> bool {
    let effects = world.decide(minute, Presence::default()).effects;
    let mut notes = effects.iter().flat_map(|effect| &effect.notification);
    notes.any(|note| note.title.starts_with("Limit not kept"))
}

#[test]
fn a_stop_that_is_blocked_in_each_of_several_short_turns_is_an_alert() {
    let mut world = running_past_the_limit();
    world.settings.confirm = Confirm::Always;
    for (minute, is_told) in [(1, false), (6, true)] {
        world.observed.session.lifecycle = Lifecycle::Running;
        world.observed.facts.turns.began_at = Some(at(minute));
        assert!(!is_told_not_kept(&mut world, minute));
        assert_eq!(is_told_not_kept(&mut world, minute), is_told);
        world.observed.session.lifecycle = Lifecycle::Idle;
        world.look(minute);
    }
}

#[test]
fn an_interrupt_that_stays_blocked_after_a_stop_has_gone_is_no_stuck_stop() {
    let mut world = running_past_the_limit();
    assert_eq!(world.sends(1), Some(MessageKind::Stop));
    let interrupt = outbox::queued(&world.observed, Cause::Limit, MessageKind::Interrupt, at(1));
    world.outbox().queued.push(interrupt);
    world.look(2);
    assert_eq!(world.outbox().overrun.as_ref().unwrap().blocked_since, None);
}

#[test]
fn a_stop_that_messaging_being_off_forbids_is_an_alert_once() {
    let mut world = running_past_the_limit();
    world.settings.message_agents = false;
    assert_eq!([1, 2].map(|minute| is_told_not_kept(&mut world, minute)), [true, false]);
    for (minute, is_on) in [(3, true), (4, false)] {
        world.settings.message_agents = is_on;
        world.observed.facts.turns.began_at = Some(at(minute));
        assert_eq!(is_told_not_kept(&mut world, minute), !is_on);
    }
}

/// Returns a session over its limit, with the subagent `lead` and its child `hand` running.
fn with_subagents() -> World {
    let at_work = |id: &str, subagents| Subagent {
        id: id.into(),
        subagents,
        controls: Arc::new(Controls {
            interrupt: Availability::unless(None),
            ..Controls::none("no")
        }),
        state: SubagentState::Running,
        ..Subagent::default()
    };
    let mut world = costing(3.0, 1.0);
    world.settings.on_limit = vec![LimitAction::Stop, LimitAction::Interrupt];
    let Observed { session, facts } = &mut world.observed;
    session.subagents = vec![at_work("lead", vec![at_work("hand", Vec::new())])].into();
    session.lifecycle = Lifecycle::Running;
    facts.turn = TurnState::OnlySubagents;
    facts.abilities.interrupts_subagents = true;
    facts.abilities.channel_controls = true;
    world
}

#[test]
fn a_resting_sessions_subagent_is_interrupted_once_for_each_limit() {
    let mut world = with_subagents();
    for (minute, limit) in [(1, 1.0), (3, 2.0)] {
        world.settings.cost_limit = Some(Dollars(limit));
        let [only] = &world.due(minute)[..] else { panic!("not one") };
        assert_eq!(only.payload, Payload::Interrupt { subagent: Some("lead".into()) });
        outbox::discharge(world.outbox(), only.id.as_ref().unwrap());
        world.restart();
        assert_eq!(world.due_kinds(minute + 1), []);
    }
}

#[test]
fn subagents_wait_for_their_sessions_turn_and_are_left_to_it_without_interrupt() {
    let mut world = with_subagents();
    world.observed.facts.turn = TurnState::Open;
    world.observed.session.controls.interrupt = Availability::unless(None);
    let [only] = &world.due(1)[..] else { panic!("not one") };
    assert_eq!(only.payload, Payload::Interrupt { subagent: None });

    let mut world = with_subagents();
    world.settings.on_limit = vec![LimitAction::Stop];
    assert_eq!(world.due_kinds(1), [MessageKind::Stop]);
}

#[test]
fn a_subagents_interrupt_names_it_for_the_yes_and_lapses_when_it_ends() {
    let mut world = with_subagents();
    world.settings.confirm = Confirm::Always;
    assert_eq!(world.due_kinds(1), []);
    let held = world.outbox().clone();
    let shown =
        outbox::pending(&world.observed, &held, &world.settings).map(|pending| pending.text);
    assert_eq!(shown.collect::<Vec<_>>(), ["interrupt its subagent lead"]);
    world.observed.session.subagents = Vec::new().into();
    world.observed.session.lifecycle = Lifecycle::Idle;
    assert_eq!((world.due_kinds(2), world.outbox().queued.len()), (vec![], 0));
}

#[test]
fn an_interrupt_is_not_repeated_after_it_has_worked_or_after_a_crash() {
    for crashes in [false, true] {
        let mut world = with_subagents();
        let interrupt = world.due(1).remove(0);
        world.record(&interrupt, 1);
        if crashes {
            world.restart();
        } else {
            // The engine sees the subagent stop before it learns the outcome of the interrupt.
            let at_work = std::mem::take(&mut world.observed.session.subagents);
            world.observed.session.lifecycle = Lifecycle::Idle;
            assert_eq!(world.look(1), []);
            receipt::commit(world.outbox());
            world.observed.session.subagents = at_work;
            world.observed.session.lifecycle = Lifecycle::Running;
        }
        assert_eq!((world.due_kinds(2), world.outbox().sends().count()), (vec![], 0));
    }
}

#[test]
fn one_subagents_dialog_does_not_spare_the_others() {
    let mut world = with_subagents();
    world.observed.session.lifecycle = Lifecycle::NeedsInput;
    world.observed.facts.abilities.runs_in_server = true;
    let [only] = &world.due(1)[..] else { panic!("not one") };
    assert_eq!(only.payload, Payload::Interrupt { subagent: Some("lead".into()) });
}

#[test]
fn subagents_that_outlive_an_interrupt_have_their_session_asked_once() {
    for (interrupted_first, on_limit, asked) in [
        (true, vec![LimitAction::Stop, LimitAction::Interrupt], true),
        (true, vec![LimitAction::Interrupt], false),
        (false, vec![LimitAction::Stop, LimitAction::Interrupt], true),
    ] {
        let mut world = costing(3.0, 1.0);
        world.settings.on_limit = on_limit;
        world.observed.session.lifecycle = Lifecycle::Running;
        let abilities = &mut world.observed.facts.abilities;
        abilities.channel_controls = true;
        abilities.stops_subagents = true;
        if interrupted_first {
            world.observed.session.controls.interrupt = Availability::unless(None);
            let interrupt = world.due(1).remove(0);
            assert_eq!(interrupt.kind, MessageKind::Interrupt);
            outbox::discharge(world.outbox(), &interrupt.id.unwrap());
        }
        world.observed.session.controls = Controls::none("its turn is over");
        world.observed.facts.turn = TurnState::OnlySubagents;
        assert_eq!(world.deliver(2).map(|sent| sent.kind), asked.then_some(MessageKind::Stop));
        assert_eq!(world.due_kinds(3), []);
    }
}

#[test]
fn a_spent_budget_does_not_use_up_the_stop_for_a_cost_limit() {
    let limits: [fn(&mut World); 2] = [
        |world| world.settings.cost_limit = Some(Dollars(1.0)),
        |world| world.settings.daily_cost_limit = Some(Dollars(0.0)),
    ];
    for reach_limit in limits {
        let mut world = costing(1.0, 2.0);
        world.settings.on_limit = vec![LimitAction::Stop];
        world.observed.session.lifecycle = Lifecycle::Running;
        world.observed.facts.budget_spent = true;
        assert_eq!(world.deliver(1).unwrap().kind, MessageKind::Stop);
        world.observed.facts.budget_spent = false;
        assert_eq!(world.due_kinds(2), []);
        reach_limit(&mut world);
        assert_eq!(world.deliver(3).unwrap().kind, MessageKind::Stop);
        assert_eq!(world.due_kinds(4), []);
    }
}

#[test]
fn a_waiting_stop_lapses_when_the_limit_is_raised_past_a_partly_known_cost() {
    let mut world = costing(0.0, 1.0);
    world.observed.session.usage =
        Some(Usage { cost_usd: None, priced_cost_usd: 1.5, ..Usage::nothing() });
    world.settings.on_limit = vec![LimitAction::Stop];
    world.observed.session.lifecycle = Lifecycle::Running;
    assert_eq!(world.due_kinds(1), [MessageKind::Stop]);
    let partly = world.observed.session.usage.take();
    assert_eq!(world.due_kinds(2), [MessageKind::Stop]);
    world.observed.session.usage = partly;
    world.settings.cost_limit = Some(Dollars(2.0));
    assert_eq!(world.due_kinds(3), []);
}

#[test]
fn a_stop_that_is_ignored_is_an_alert_once_and_is_sent_again() {
    let mut world = running_past_the_limit();
    assert_eq!(world.sends(1), Some(MessageKind::Stop));
    let mut alerts = 0;
    for minute in [4, 7] {
        world.observed.session.last_activity_at = Some(at(minute));
        let effects = world.decide(minute, Presence::default()).effects;
        alerts += effects
            .iter()
            .filter(|effect| effect.event.headline.as_deref() == Some("Limit not kept"))
            .count();
        assert_eq!(world.sends(minute), Some(MessageKind::Stop));
    }
    assert_eq!(alerts, 1);
}

#[test]
fn a_tui_that_was_left_open_holds_no_stop_back() {
    let mut world = running_past_the_limit();
    assert_eq!(world.decide(1, Presence { attached: true, ..Presence::default() }).due.len(), 1);
}

#[test]
fn a_stop_that_cannot_go_is_an_alert() {
    let mut world = running_past_the_limit();
    world.observed.facts.identity_doubt = Some("in doubt".into());
    assert_eq!(world.look(1), [EventKind::Cost, EventKind::MessageSkipped]);
    assert_eq!([2, 3, 4].map(|minute| world.look(minute)), [vec![], vec![EventKind::Cost], vec![]]);
}

#[test]
fn a_daily_limit_that_cannot_be_checked_is_an_alert_once() {
    let mut world = costing(0.0, 1.0);
    world.settings.daily_cost_limit = Some(Dollars(9.0));
    assert_eq!([1, 2, 3].map(|minute| world.look(minute)), [vec![], vec![EventKind::Cost], vec![]]);
}

#[test]
fn the_limit_covers_the_chain() {
    let mut world = costing(1.0, 1.5);
    assert_eq!(world.look(1), []);
    world.observed.facts.chain = Arc::new(Chain::after(&world.observed, true));
    assert_eq!([world.look(2), world.look(3)].concat(), [EventKind::Cost]);
}

#[test]
fn a_spent_budget_holds_a_policy_back() {
    let mut world = costing(0.0, 1.0);
    add_policy(&mut world);
    world.observed.facts.budget_spent = true;
    assert_eq!(world.due_kinds(5), []);
    world.observed.facts.budget_spent = false;
    assert_eq!(world.due_kinds(6), [MessageKind::Policy]);
}
