use serde_json::json;

use crate::model::event::EventKind;
use crate::model::observed::Turns;
use crate::model::payload::Payload;
use crate::model::session::{Lifecycle, Warning, WarningKind, WindowSource};
use crate::model::settings::NudgeLevel;
use crate::model::status::{MessageKind, PolicyState, PolicyStatus};
use crate::rules::delivery::test_world::requested;
use crate::rules::delivery::{Outgoing, receipt};
use crate::rules::tests::{World, at, context};
use crate::rules::{Presence, decide};

/// Returns an owner that has been idle since minute 0, with one artifact waiting.
fn world() -> World {
    let mut world = World::reachable();
    let policy = json!({"name": "reviews", "when": "pool-ready", "session": ["a"], "pool": {"path": "/queue", "status": ["ready"]}, "workstream": "Review the queue", "stop-when": ["a test fails"]});
    world.settings.policies = vec![serde_json::from_value(policy).unwrap()];
    world.observed.session.lifecycle_since = Some(at(0));
    world.observed.session.cache_expires_at = None;
    pool(&mut world, &["task-1.md"]);
    world
}

fn pool(world: &mut World, names: &[&str]) {
    world.policy_inputs.entry("reviews".into()).or_default().waiting =
        names.iter().map(|name| (*name).to_owned()).collect();
}

fn status(world: &mut World, minute: i64) -> PolicyStatus {
    world.decide(minute, Presence::default()).policies.remove(0)
}

/// The minute and level of each nudge.
fn nudges(world: &mut World, minutes: std::ops::Range<i64>) -> Vec<(i64, String)> {
    let nudge = |minute| {
        let sent = world.deliver(minute)?;
        let rest = sent.payload.text()?.split("This is a ").nth(1)?;
        Some((minute, rest.split(' ').next()?.to_owned()))
    };
    minutes.filter_map(nudge).collect()
}

fn text(sent: Option<Outgoing>) -> String {
    sent.unwrap().payload.text().unwrap().to_owned()
}

fn looping(world: &mut World) {
    world.observed.session.warnings = vec![Warning {
        kind: WarningKind::Loop,
        message: "the same Bash call gave the same result 5 times".into(),
    }];
}

#[test]
fn the_cadence_is_bounded_and_answering_is_not_progress() {
    let mut world = world();
    assert_eq!(
        nudges(&mut world, 0..32),
        [(2, "wake".into()), (12, "refocus".into()), (22, "refocus".into())]
    );
    let stop = world.decide(32, Presence::default()).effects.remove(0);
    assert_eq!(
        (stop.event.kind, stop.notification.unwrap().title.as_str()),
        (EventKind::Policy, "Policy stopped: ")
    );
    assert!(nudges(&mut world, 33..200).is_empty());
    world.person_speaks(200);
    assert_eq!(nudges(&mut world, 200..205), [(200, "wake".into())]);
}

#[test]
fn new_work_or_an_artifact_dealt_with_is_progress() {
    let changes: [fn(&mut World); 2] = [
        |world| world.observed.facts.turns.worked_at = Some(at(3)),
        |world| pool(world, &["task-2.md"]),
    ];
    for change in changes {
        let mut world = world();
        nudges(&mut world, 0..4);
        change(&mut world);
        assert_eq!(nudges(&mut world, 4..13), [(12, "wake".into())]);
    }
}

#[test]
fn an_owner_that_works_or_waits_for_a_person_is_left_alone_in_silence() {
    for (lifecycle, reason) in [
        (Lifecycle::Running, "its owner is working"),
        (Lifecycle::NeedsInput, "its owner waits for a person"),
    ] {
        let mut world = world();
        world.observed.session.lifecycle = lifecycle;
        world.observed.facts.in_user_menu = true;
        assert!(
            (0..30).all(|minute| world.look(minute).is_empty()) && world.outbox().queued.is_empty()
        );
        assert_eq!(status(&mut world, 30).reason, reason);
    }
}

#[test]
fn an_absent_or_ambiguous_owner_wakes_nobody() {
    let mut world = world();
    let mut twin = world.observed.clone();
    twin.session.session_id = "ab".into();
    for (mut sessions, reason) in
        [(vec![], "absent"), (vec![world.observed.clone(), twin], "ambiguous")]
    {
        let context = context(&world.settings, at(10));
        let decision = decide(&mut sessions, &world.policy_inputs, &mut world.state, context);
        assert!(
            decision.due.is_empty()
                && decision.policies[0].session_id.is_none()
                && decision.policies[0].reason.contains(reason)
        );
        let told: Vec<_> = decision.effects.iter().flat_map(|effect| &effect.title).collect();
        assert_eq!(
            told.iter().any(|title| title.starts_with("Policy has no owner")),
            reason == "ambiguous"
        );
    }
}

#[test]
fn the_evidence_picks_the_level_unless_one_is_pinned() {
    type Change = fn(&mut World);
    let cases: [(Change, &str); 5] = [
        (looping, "refocus"),
        (
            |world| {
                looping(world);
                world.observed.session.lifecycle = Lifecycle::Running;
            },
            "refocus",
        ),
        (|world| world.observed.facts.turns.compacted_at = Some(at(1)), "checkpoint"),
        (|world| world.policy_inputs.get_mut("reviews").unwrap().workstream = 9, "checkpoint"),
        (
            |world| {
                looping(world);
                world.settings.policies[0].level = NudgeLevel::Wake;
            },
            "wake",
        ),
    ];
    for (change, level) in cases {
        let mut world = world();
        world.look(0);
        change(&mut world);
        assert_eq!(nudges(&mut world, 2..5), [(2, level.into())]);
    }
}

#[test]
fn a_nudge_gives_the_evidence_puts_the_work_in_hand_first_and_asks_no_approval() {
    let mut world = world();
    let (first, second) = (text(world.deliver(7)), text(world.deliver(17)));
    assert!(
        first.starts_with("[agent-watchdog] Finish your current action first. This is a wake"),
        "{first}"
    );
    for part in [
        "idle for 7m",
        "ready in /queue: task-1.md",
        "Review the queue",
        "Stop when: a test fails",
        "no new approval",
        "[park reviews]",
    ] {
        assert!(first.contains(part), "{part} is not in {first}");
    }
    assert!(
        !first.contains('?')
            && second.contains("the last nudge brought no progress")
            && second.len() <= 800
    );
}

#[test]
fn the_window_survives_a_restart_and_a_flickering_pool_but_is_not_used_by_a_failure() {
    let mut world = world();
    assert!(
        (2..5).all(|minute| world.due(minute).len() == 1),
        "a nudge that did not go is still due"
    );
    assert_eq!(nudges(&mut world, 5..6).len(), 1);
    world.restart();
    pool(&mut world, &[]);
    assert!(nudges(&mut world, 6..8).is_empty());
    pool(&mut world, &["task-1.md"]);
    assert_eq!(nudges(&mut world, 8..16), [(15, "refocus".into())]);
}

#[test]
fn the_agent_can_park_it_until_there_is_new_work() {
    let mut world = world();
    nudges(&mut world, 0..4);
    world.observed.facts.turns.parked = Some((at(4), "reviews".into()));
    assert_eq!(
        (world.look(4), status(&mut world, 5).state),
        (vec![EventKind::Policy], PolicyState::Parked)
    );
    assert!(nudges(&mut world, 5..60).is_empty());
    pool(&mut world, &["task-1.md", "task-2.md"]);
    assert_eq!(nudges(&mut world, 60..62), [(60, "wake".into())]);
}

#[test]
fn a_new_owner_restarts_a_parked_policy_only_once_a_person_prompts_it() {
    for prompted_at_once in [false, true] {
        let mut world = world();
        nudges(&mut world, 0..4);
        world.observed.facts.turns.parked = Some((at(4), "reviews".into()));
        assert_eq!(status(&mut world, 5).state, PolicyState::Parked);
        world.observed.session.session_id = "a-successor".into();
        world.observed.facts.turns = Turns::default();
        if !prompted_at_once {
            let states = [6, 7].map(|minute| status(&mut world, minute).state);
            assert_eq!(states, [PolicyState::Parked; 2]);
        }
        world.person_speaks(8);
        assert_eq!(status(&mut world, 8).state, PolicyState::Active);
    }
}

#[test]
fn an_old_prompt_in_a_reopened_or_copied_session_restarts_no_parked_policy() {
    let mut world = world();
    nudges(&mut world, 0..4);
    world.observed.facts.turns.began_at = Some(at(3));
    world.observed.facts.turns.parked = Some((at(4), "reviews".into()));
    assert_eq!(status(&mut world, 5).state, PolicyState::Parked);
    for (owner, prompted) in [("a", 1), ("a", 3), ("a-clone", 3)] {
        world.observed.session.session_id = owner.into();
        let at = Some(at(prompted));
        world.observed.facts.turns = Turns { human_at: at, began_at: at, ..Turns::default() };
        assert_eq!(status(&mut world, 6).state, PolicyState::Parked, "{owner}");
    }
    world.person_speaks(8);
    assert_eq!(status(&mut world, 8).state, PolicyState::Active);
}

#[test]
fn a_persons_message_restarts_a_parked_policy_even_if_its_turn_began_before_the_send_ended() {
    let mut world = world();
    nudges(&mut world, 0..4);
    world.observed.facts.turns.parked = Some((at(4), "reviews".into()));
    assert_eq!(status(&mut world, 5).state, PolicyState::Parked);
    let payload = Payload::say("[agent-watchdog] go on".into());
    world.record(&requested("a", MessageKind::Message, payload, false), 6);
    world.arrives("[agent-watchdog] go on", 6);
    world.observed.facts.turns.began_at = Some(at(6));
    assert_eq!(status(&mut world, 6).state, PolicyState::Parked);
    receipt::commit(world.outbox());
    assert_eq!(status(&mut world, 7).state, PolicyState::Active);
}

#[test]
fn a_reply_that_parks_it_before_the_nudge_is_counted_still_does() {
    let mut world = world();
    assert_eq!(nudges(&mut world, 0..3), [(2, "wake".into())]);
    world.observed.facts.turns.parked = Some((at(3), "reviews".into()));
    assert_eq!(status(&mut world, 3).state, PolicyState::Parked);
}

#[test]
fn with_messaging_off_it_only_notifies_at_the_same_cadence() {
    let mut world = world();
    world.settings.message_agents = false;
    let notifies = |minute: &i64| {
        let effects = world.decide(*minute, Presence::default()).effects;
        effects.iter().any(|effect| effect.notification.is_some())
    };
    let notified: Vec<i64> = (0..20).filter(notifies).collect();
    assert_eq!((notified, world.outbox().queued.len()), (vec![2, 12], 0));
}

#[test]
fn a_nudged_run_still_gets_its_handoff_and_is_then_left_to_wait() {
    let mut world = world();
    nudges(&mut world, 0..4);
    world.fill(90.0);
    world.settings.handoff_reminders.0 = 0;
    assert!(text(world.deliver(4)).contains("Save a handoff"));
    assert!((5..60).all(|minute| world.deliver(minute).is_none()));
}

#[test]
fn no_nudge_overtakes_a_critical_message_that_its_terminal_holds_back() {
    let mut world = world();
    world.fill(90.0);
    assert_eq!([world.due_kinds(5), world.due_kinds(6)], [[MessageKind::Handoff]; 2]);
    // A handoff request that may never be sent must not block the nudges.
    world.observed.session.window_source = Some(WindowSource::Guess);
    assert_eq!(world.due_kinds(7), [MessageKind::Policy]);
}

#[test]
fn a_policy_that_loses_its_owner_says_so_once() {
    let mut world = world();
    world.look(0);
    world.observed.session.lifecycle = Lifecycle::Ended;
    assert_eq!([1, 2, 10, 20].map(|minute| world.look(minute)).concat(), [EventKind::Policy]);
}
