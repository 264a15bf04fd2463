//! Tests of how a limit chooses between an interrupt and a request to stop, and when either has failed.

use std::sync::Arc;

use super::limit_tests::{is_told_not_kept, running_past_the_limit};
use super::{outbox, receipt};
use crate::model::observed::TurnState;
use crate::model::session::{Availability, Controls};
use crate::model::settings::LimitAction;
use crate::model::state::Blocker;
use crate::rules::tests::{World, at};
use crate::rules::*;

/// Returns a session over its limit that is to be interrupted, or else asked to stop.
pub(super) fn interruptible() -> World {
    let mut world = running_past_the_limit();
    world.settings.on_limit = vec![LimitAction::Stop, LimitAction::Interrupt];
    world.observed.session.controls.interrupt = Availability::unless(None);
    world.observed.facts.abilities.stops_subagents = true;
    world
}

/// Sends the request to stop that is due, which then waits in the agent's queue.
pub(super) fn queue_stop(world: &mut World, minute: i64) {
    let read_at = world.observed.facts.turns.marked_read_at;
    assert_eq!(world.sends(minute), Some(MessageKind::Stop));
    let turns = &mut world.observed.facts.turns;
    Arc::make_mut(&mut turns.arrivals).last_mut().unwrap().queued = true;
    turns.marked_read_at = read_at;
    world.look(minute);
}

/// The agent reads the oldest message in its queue.
pub(super) fn read_queued(world: &mut World, minute: i64) {
    let turns = &mut world.observed.facts.turns;
    let mut arrivals = Arc::make_mut(&mut turns.arrivals).iter_mut();
    let oldest = arrivals.find(|arrival| arrival.queued).unwrap();
    oldest.queued = false;
    turns.last_arrival = oldest.at;
    turns.marked_at = Some(at(minute));
    turns.marked_read_at = Some(at(minute));
    turns.began_at = Some(at(minute));
}

/// Returns a session whose request to stop was queued at minute 1, when no interrupt could go.
fn asked_instead() -> World {
    let mut world = interruptible();
    world.observed.session.controls = Controls::none("its pane is in copy mode");
    queue_stop(&mut world, 1);
    world.observed.session.controls.interrupt = Availability::unless(None);
    world
}

#[test]
fn a_turn_is_interrupted_while_our_stop_waits_behind_it_and_not_once_it_has_read_the_stop() {
    let mut world = asked_instead();
    assert_eq!(world.due_kinds(2), [MessageKind::Interrupt]);
    read_queued(&mut world, 2);
    assert_eq!(world.due_kinds(2), []);
    world.observed.session.last_activity_at = Some(at(5));
    assert!(is_told_not_kept(&mut world, 5));
    assert_eq!(world.due_kinds(5), [MessageKind::Interrupt]);
}

#[test]
fn a_turn_that_the_transcript_shows_only_after_our_stop_is_interrupted() {
    for was_interrupted_before in [false, true] {
        let mut world = interruptible();
        if was_interrupted_before {
            interrupt(&mut world, 0);
        }
        world.observed.facts.turn = TurnState::OnlySubagents;
        world.observed.session.controls = Controls::none("its turn is over");
        queue_stop(&mut world, 2);
        world.observed.facts.turn = TurnState::Open;
        world.observed.facts.turns.began_at = Some(at(1));
        world.observed.session.controls.interrupt = Availability::unless(None);
        assert_eq!(world.due_kinds(2), [MessageKind::Interrupt]);
    }
}

#[test]
fn no_interrupt_is_queued_for_the_turn_that_a_stop_under_way_has_begun() {
    let mut world = interruptible();
    world.observed.session.controls = Controls::none("its turn is over");
    let stop = world.due(1).remove(0);
    world.record(&stop, 1);
    world.observed.session.controls.interrupt = Availability::unless(None);
    world.look(1);
    assert!(!world.outbox().has_queued(&Cause::Limit));
}

#[test]
fn a_stop_that_was_read_and_ignored_while_no_engine_ran_is_an_alert_at_once() {
    let mut world = asked_instead();
    read_queued(&mut world, 2);
    world.observed.session.last_activity_at = Some(at(10));
    world.restart();
    assert!(is_told_not_kept(&mut world, 10));
}

#[test]
fn a_stop_that_has_yet_to_show_in_the_transcript_counts_for_the_turn_that_shows_first() {
    let mut world = running_past_the_limit();
    let stop = world.due(1).remove(0);
    world.record(&stop, 1);
    receipt::commit(world.outbox());
    world.observed.facts.turns.began_at = Some(at(1));
    world.look(1);
    world.arrives(stop.payload.text().unwrap(), 1);
    assert_eq!(world.due_kinds(2), []);
}

#[test]
fn a_tool_that_ends_while_our_stop_is_unread_is_no_alert_and_a_reply_is() {
    let mut world = running_past_the_limit();
    queue_stop(&mut world, 1);
    world.observed.session.last_activity_at = Some(at(5));
    assert!(!is_told_not_kept(&mut world, 5));
    world.observed.facts.turns.answered_at = Some(at(6));
    assert!(is_told_not_kept(&mut world, 6));
}

#[test]
fn a_stop_that_is_rejected_is_not_followed_by_an_interrupt() {
    let mut world = interruptible();
    world.observed.session.controls = Controls::none("a dialog is open");
    let stop = world.due(1).remove(0);
    outbox::discharge(world.outbox(), &stop.id.unwrap());
    world.observed.session.controls.interrupt = Availability::unless(None);
    assert_eq!(world.due_kinds(2), []);
}

#[test]
fn a_persons_turn_that_overtakes_our_stop_is_one_alert() {
    let mut world = running_past_the_limit();
    world.settings.on_limit.push(LimitAction::Notify);
    let stop = world.due(1).remove(0);
    world.record(&stop, 2);
    receipt::commit(world.outbox());
    world.person_speaks(2);
    world.observed.facts.turns.began_at = Some(at(2));
    let effects = [2, 3].map(|minute| world.decide(minute, Presence::default()).effects);
    let headlines = effects.iter().flatten().filter_map(|effect| effect.event.headline.as_deref());
    assert_eq!(headlines.filter(|headline| *headline == "Over the limit").count(), 1);
}

#[test]
fn another_message_in_the_queue_does_not_shorten_the_time_to_stop() {
    let mut world = asked_instead();
    read_queued(&mut world, 9);
    world.look(9);
    world.observed.facts.turns.last_arrival = Some(at(10));
    world.observed.session.last_activity_at = Some(at(10));
    assert!(!is_told_not_kept(&mut world, 10));
}

#[test]
fn an_interrupt_that_did_not_stop_the_work_is_joined_by_a_request_to_stop() {
    let mut world = interruptible();
    for minute in [1, 2] {
        world.observed.session.last_activity_at = Some(at(minute));
        interrupt(&mut world, minute);
    }
    assert_eq!([2, 3].map(|minute| world.due_kinds(minute)), [vec![], vec![MessageKind::Stop]]);
    world.observed.facts.turns.began_at = Some(at(4));
    assert_eq!(world.due_kinds(4), [MessageKind::Interrupt]);
}

#[test]
fn a_turn_with_no_prompt_is_interrupted_and_is_no_failure_of_the_interrupt_before() {
    let mut world = interruptible();
    interrupt(&mut world, 1);
    world.observed.session.lifecycle = Lifecycle::Idle;
    world.look(2);
    world.observed.session.lifecycle = Lifecycle::Running;
    world.observed.session.lifecycle_since = Some(at(8));
    assert!(!is_told_not_kept(&mut world, 9));
    let [interrupt] = &world.due(9)[..] else { panic!("not one") };
    assert_eq!(interrupt.kind, MessageKind::Interrupt);
    world.record(interrupt, 9);
    receipt::commit(world.outbox());
    world.observed.session.last_activity_at = Some(at(10));
    assert!(is_told_not_kept(&mut world, 10));
}

#[test]
fn a_stop_that_another_turn_overtook_counts_once_it_is_read() {
    let mut world = asked_instead();
    world.observed.facts.turns.began_at = Some(at(2));
    world.look(2);
    read_queued(&mut world, 3);
    assert_eq!(world.due_kinds(3), []);
}

#[test]
fn a_turn_that_the_transcript_does_not_show_yet_is_no_failure_of_an_old_stop() {
    let mut world = running_past_the_limit();
    assert_eq!(world.sends(1), Some(MessageKind::Stop));
    world.observed.session.lifecycle = Lifecycle::Idle;
    world.look(2);
    world.observed.session.lifecycle = Lifecycle::Running;
    world.observed.session.lifecycle_since = Some(at(9));
    assert!(!is_told_not_kept(&mut world, 9));
}

#[test]
fn rejecting_a_stop_drops_the_interrupt_that_a_draft_holds_back() {
    let mut world = interruptible();
    world.look(1);
    world.outbox().queued[0].waiting_for = Blocker::Gate("a draft".into());
    let stop = world.due(2).into_iter().find(|due| due.kind == MessageKind::Stop).unwrap();
    outbox::discharge(world.outbox(), &stop.id.unwrap());
    assert_eq!(world.due_kinds(2), []);
}

#[test]
fn an_interrupt_that_is_rejected_is_not_offered_again() {
    let mut world = asked_instead();
    let interrupt = world.due(2).remove(0);
    outbox::discharge(world.outbox(), &interrupt.id.unwrap());
    assert_eq!(world.due_kinds(2), []);
}

#[test]
fn an_agent_has_its_time_to_stop_from_when_it_reads_the_request() {
    for is_interrupted in [false, true] {
        let mut world = asked_instead();
        if is_interrupted {
            interrupt(&mut world, 1);
        }
        read_queued(&mut world, 9);
        for (minute, is_told) in [(9, false), (10, false), (12, true)] {
            world.observed.session.last_activity_at = Some(at(minute));
            assert_eq!(is_told_not_kept(&mut world, minute), is_told, "minute {minute}");
        }
    }
}

#[test]
fn reading_the_older_of_two_queued_stops_brings_no_third() {
    let mut world = running_past_the_limit();
    queue_stop(&mut world, 1);
    world.observed.facts.turns.began_at = Some(at(2));
    queue_stop(&mut world, 2);
    read_queued(&mut world, 3);
    assert_eq!(world.due_kinds(3), []);
}

fn interrupt(world: &mut World, minute: i64) {
    let interrupt = world.due(minute).remove(0);
    assert_eq!(interrupt.kind, MessageKind::Interrupt);
    world.record(&interrupt, minute);
    receipt::commit(world.outbox());
}

#[test]
fn each_turn_with_no_prompt_has_its_own_alert_for_an_interrupt_that_fails() {
    let mut world = interruptible();
    for rests_at in [1, 11] {
        world.observed.session.lifecycle = Lifecycle::Idle;
        world.look(rests_at);
        world.observed.session.lifecycle = Lifecycle::Running;
        world.observed.session.lifecycle_since = Some(at(rests_at + 1));
        interrupt(&mut world, rests_at + 2);
        world.observed.session.last_activity_at = Some(at(rests_at + 3));
        assert!(is_told_not_kept(&mut world, rests_at + 3), "minute {rests_at}");
        interrupt(&mut world, rests_at + 3);
    }
}

#[test]
fn a_stop_that_is_read_after_a_persons_prompt_and_ignored_is_an_alert() {
    let mut world = asked_instead();
    world.person_speaks(2);
    world.observed.facts.turns.began_at = Some(at(2));
    world.look(2);
    read_queued(&mut world, 3);
    world.observed.facts.turns.marked_last = true;
    world.look(3);
    world.observed.session.last_activity_at = Some(at(6));
    assert!(is_told_not_kept(&mut world, 6));
}

#[test]
fn a_second_stop_that_still_waits_lapses_once_the_first_is_read() {
    let mut world = running_past_the_limit();
    queue_stop(&mut world, 1);
    world.observed.facts.turns.began_at = Some(at(2));
    assert_eq!(world.due_kinds(2), [MessageKind::Stop]);
    read_queued(&mut world, 3);
    assert_eq!(world.due_kinds(3), []);
}

#[test]
fn a_person_is_told_once_though_our_older_stop_is_read_in_their_turn() {
    let mut world = asked_instead();
    world.settings.on_limit.push(LimitAction::Notify);
    world.person_speaks(2);
    world.observed.facts.turns.began_at = Some(at(2));
    assert!(world.look(2).contains(&EventKind::Cost));
    // Claude Code dates the stop by when it was queued.
    read_queued(&mut world, 1);
    world.observed.facts.turns.marked_last = true;
    assert!(!world.look(3).contains(&EventKind::Cost));
}

#[test]
fn an_ignored_stop_is_an_alert_though_its_prompt_showed_before_the_agent_was_busy() {
    let mut world = asked_instead();
    read_queued(&mut world, 2);
    world.observed.session.lifecycle = Lifecycle::Idle;
    world.look(2);
    world.observed.session.lifecycle = Lifecycle::Running;
    world.observed.session.lifecycle_since = Some(at(2));
    world.observed.session.last_activity_at = Some(at(5));
    assert!(is_told_not_kept(&mut world, 5));
}

#[test]
fn a_stop_that_is_read_after_a_later_turn_was_interrupted_is_not_sent_again() {
    let mut world = asked_instead();
    world.observed.facts.turns.began_at = Some(at(2));
    interrupt(&mut world, 2);
    read_queued(&mut world, 3);
    world.look(3);
    world.observed.facts.turn = TurnState::OnlySubagents;
    assert_eq!(world.due_kinds(3), []);
}
