//! Tests of usage limits and outages, with a controlled clock.

use proptest::prelude::*;
use serde_json::json;

use super::tests::{World, at, context};
use super::*;
use crate::model::observed::TurnState;
use crate::model::quota::{FIVE_HOURS, RateLimit, WEEK};
use crate::model::session::{DisplayState, Session, Subagent, SubagentState, Usage};
use crate::model::setback::{OwnWait, Setback};
use crate::model::settings::{Confirm, CriticalAction, Dollars, ErrorAction, LimitAction, Percent};
use crate::model::status::PolicyState;

fn window(minutes: u64, used_pct: f64, resets: i64) -> RateLimit {
    RateLimit { window_minutes: Some(minutes), used_pct, resets_at: Some(at(resets)) }
}

fn limit(resets: i64, wait: OwnWait) -> Setback {
    Setback::Limit(window(FIVE_HOURS, 100.0, resets), wait)
}

fn retrying() -> World {
    let mut world = World::reachable();
    world.observed.session.cache_expires_at = None;
    world.settings.on_error = vec![ErrorAction::Notify, ErrorAction::Retry];
    world
}

fn with_policy(mut world: World) -> World {
    let policy = json!({"name": "night", "when": "idle", "session": ["a"]});
    world.settings.policies = vec![serde_json::from_value(policy).unwrap()];
    world
}

impl World {
    fn fails(&mut self, setback: Option<Setback>, minute: i64) {
        let Observed { session, facts } = &mut self.observed;
        session.lifecycle = Lifecycle::Error;
        session.lifecycle_since = Some(at(minute) + Duration::from_secs(1));
        facts.setback = setback;
        self.reassess(minute);
    }

    fn reassess(&mut self, minute: i64) {
        self.observed.session.continues_itself = false;
        recovery::assess(&mut self.observed, at(minute), at(0));
    }

    /// Runs these minutes, and returns when messages went. `then` is what the agent makes of one.
    fn night(&mut self, minutes: std::ops::Range<i64>, then: impl Fn(&mut Self, i64)) -> Vec<i64> {
        let mut sent = Vec::new();
        for minute in minutes {
            self.reassess(minute);
            if self.deliver(minute).is_some() {
                sent.push(minute);
                then(self, minute);
            }
            self.restart();
        }
        sent
    }

    fn works(&mut self, _: i64) {
        self.observed.session.lifecycle = Lifecycle::Running;
        self.observed.facts.setback = None;
    }

    fn shown(&mut self, minute: i64) -> Session {
        self.reassess(minute);
        self.look(minute);
        let mut observed = self.observed.clone();
        let memory = self.state.sessions.get(&observed.session.session_id);
        assess::conclude(&mut observed, memory, &self.settings, at(minute));
        observed.session
    }

    fn titles(&mut self, minute: i64) -> Vec<String> {
        self.reassess(minute);
        let effects = self.decide(minute, Presence::default()).effects;
        effects.into_iter().filter_map(|effect| Some(effect.notification?.title)).collect()
    }

    fn reads(&mut self, windows: &[RateLimit], minute: i64) {
        self.observed.session.rate_limits = windows.into();
        self.observed.facts.account.read_at = Some(at(minute));
    }
}

#[test]
fn an_outage_is_retried_after_growing_pauses_and_only_the_last_failure_is_an_alert() {
    let mut world = retrying();
    world.fails(Some(Setback::Outage), 0);
    assert!(world.titles(0).is_empty());
    assert_eq!(world.shown(0).display_state, DisplayState::Retrying);
    // Each turn fails a second into its minute, so its retry falls in the minute after the pause.
    let sent = world.night(0..37, |world, minute| world.fails(Some(Setback::Outage), minute));
    assert_eq!(sent, [2, 5, 10, 19, 36]);
    assert_eq!(world.titles(37), ["Agent error: "]);
    assert_eq!(world.shown(37).display_state, DisplayState::Error);
    assert!(world.night(37..300, World::works).is_empty());
}

#[test]
fn a_limit_is_retried_once_at_its_reset_even_after_a_sleep() {
    for minutes in [0..200, 500..600] {
        let mut world = with_policy(retrying());
        world.fails(Some(limit(90, OwnWait::None)), 0);
        assert_eq!(world.shown(0).display_state, DisplayState::Limited);
        let first = minutes.start.max(91);
        assert_eq!(world.night(minutes, World::works), [first]);
    }
}

fn over_a_cost_limit(mut world: World) -> World {
    world.settings.cost_limit = Some(Dollars(1.0));
    world.settings.on_limit = vec![LimitAction::Notify, LimitAction::Stop];
    world.observed.session.usage =
        Some(Usage { cost_usd: Some(2.0), priced_cost_usd: 2.0, ..Usage::nothing() });
    world
}

#[test]
fn no_retry_is_promised_that_a_cost_limit_forbids() {
    let mut world = over_a_cost_limit(retrying());
    world.fails(Some(limit(90, OwnWait::None)), 0);
    let shown = world.shown(0);
    assert_eq!((shown.display_state, shown.retry_at), (DisplayState::Error, None));
}

#[test]
fn no_handoff_is_asked_for_while_a_limit_would_stop_its_turn() {
    let mut world = over_a_cost_limit(World::critical());
    assert!(world.night(0..30, |_, _| ()).is_empty());
    world.settings.cost_limit = None;
    assert_eq!(world.night(30..31, |_, _| ()), [30]);
}

#[test]
fn a_failed_turns_subagent_is_stopped_at_a_limit_and_an_open_menu_is_not() {
    let mut world = over_a_cost_limit(World::reachable());
    world.observed.session.subagents =
        [Subagent { state: SubagentState::Running, ..Subagent::default() }].into();
    world.fails(None, 0);
    assert_eq!(world.night(0..1, |_, _| ()), [0]);

    let mut world = over_a_cost_limit(World::reachable());
    world.observed.session.lifecycle = Lifecycle::NeedsInput;
    (world.observed.facts.in_user_menu, world.observed.facts.turn) = (true, TurnState::Over);
    world.look(0);
    assert!(world.outbox().queued.is_empty() && world.titles(5).is_empty());
}

#[test]
fn a_quiet_worker_does_not_hide_a_stop_that_failed() {
    let mut world = over_a_cost_limit(World::reachable());
    let (kind, state) = (crate::model::session::SubagentKind::Worker, SubagentState::Running);
    world.observed.session.subagents =
        [Subagent { kind, state, last_activity_at: Some(at(0)), ..Subagent::default() }].into();
    world.works(0);
    assert_eq!(world.night(0..1, |_, _| ()), [0]);
    world.look(1);
    world.observed.session.last_activity_at = Some(at(4));
    assert!(world.titles(4).iter().any(|title| title.starts_with("Limit not kept")));
}

#[test]
fn a_retry_whose_fate_is_unknown_is_not_sent_again() {
    let mut world = retrying();
    world.fails(Some(Setback::Outage), 0);
    let due = world.due(2).remove(0);
    world.record(&due, 2);
    world.restart();
    assert!(world.night(3..100, World::works).is_empty());
    assert_eq!(world.shown(100).display_state, DisplayState::Error);
}

#[test]
fn nothing_is_retried_that_time_cannot_cure_or_that_someone_else_has_taken_over() {
    let cases: [fn(&mut World); 6] = [
        |world| world.fails(None, 0),
        |world| world.fails(Some(limit(90, OwnWait::Cancelled)), 0),
        |world| world.person_speaks(1),
        |world| world.observed.facts.process.as_mut().unwrap().started_at = at(1),
        |world| world.observed.session.successor_id = Some("b".into()),
        |world| world.settings.on_error = vec![ErrorAction::Notify],
    ];
    for (nth, change) in cases.into_iter().enumerate() {
        let mut world = retrying();
        world.fails(Some(Setback::Outage), 0);
        world.look(0);
        change(&mut world);
        assert!(world.night(1..200, World::works).is_empty(), "case {nth}");
    }
}

#[test]
fn an_agent_that_continues_by_itself_gets_nothing_until_it_plainly_has_not() {
    let mut world = with_policy(retrying());
    world.fill(80.0);
    world.fails(Some(limit(90, OwnWait::Stands)), 0);
    let row = world.shown(1);
    assert_eq!((row.display_state, row.limited_until), (DisplayState::Limited, Some(at(90))));
    assert!(row.doing().unwrap().ends_with("; continues by itself"));
    assert_eq!(world.night(0..200, World::works), [100]);
    assert_eq!(world.outbox().sent.as_ref().unwrap().kind, MessageKind::Handoff);
}

#[test]
fn a_retry_waits_for_a_yes_like_any_automatic_message() {
    let mut world = retrying();
    world.settings.confirm = Confirm::Always;
    world.fails(Some(Setback::Outage), 0);
    assert!(world.night(0..30, World::works).is_empty());
    assert_eq!(world.outbox().queued[0].waiting_for, Blocker::Confirmation);
}

#[test]
fn a_refused_request_for_a_handoff_is_retried_and_still_leads_to_a_resume() {
    let mut world = retrying();
    world.settings.on_critical = vec![CriticalAction::Resume];
    world.fill(80.0);
    assert_eq!(world.sends(0), Some(MessageKind::Handoff));
    world.fails(Some(Setback::Outage), 0);
    assert_eq!(world.night(1..10, World::works), [2]);
    assert!(world.outbox().request.is_some());
}

#[test]
fn a_policy_waits_out_a_limit_and_refused_nudges_do_not_count() {
    let mut world = with_policy(retrying());
    world.settings.on_error = vec![ErrorAction::Notify];
    world.fails(Some(limit(90, OwnWait::None)), 0);
    assert_eq!(world.shown(0).display_state, DisplayState::Limited);
    assert!(world.decide(0, Presence::default()).needs_machine);
    let sent = world.night(0..140, |world, minute| world.fails(Some(Setback::Outage), minute));
    assert_eq!(sent, [91, 101, 111, 121, 138]);
    let policy = world.decide(140, Presence::default()).policies.remove(0);
    assert_eq!((policy.state, policy.nudges), (PolicyState::Active, 0));
}

#[test]
fn sessions_of_one_account_are_set_going_seconds_apart() {
    let mut world = retrying();
    world.fails(Some(Setback::Outage), 0);
    let sessions = [("a", "work"), ("b", "work"), ("c", "home")].map(|(id, account)| {
        let mut observed = world.observed.clone();
        observed.session.session_id = id.into();
        observed.facts.account.name = account.into();
        observed
    });
    let mut sent = Vec::new();
    for second in 0..20 {
        let now = at(60) + Duration::from_secs(second);
        let context = context(&world.settings, now);
        for due in decide(&mut sessions.clone(), &HashMap::new(), &mut world.state, context).due {
            let observed = sessions.iter().find(|row| row.session.session_id == due.session_id);
            let outbox = &mut world.state.memory(&due.session_id, now).outbox;
            let via = (crate::model::payload::Route::Channel, String::new());
            receipt::record(observed.unwrap(), outbox, &due, via, now).unwrap();
            receipt::commit(outbox);
            sent.push(format!("{} at {second}", due.session_id));
        }
    }
    assert_eq!(sent, ["a at 0", "c at 0", "b at 5"]);
}

#[test]
fn an_account_warns_once_a_window_and_is_blocked_only_by_a_refusal() {
    let mut world = retrying();
    let mut titles = |windows: &[RateLimit], minute| {
        world.reads(windows, minute);
        world.restart();
        world.titles(minute)
    };
    assert!(titles(&[window(FIVE_HOURS, 79.0, 90), window(WEEK, 10.0, 9_000)], 0).is_empty());
    assert_eq!(titles(&[window(FIVE_HOURS, 81.0, 90)], 1), ["Quota warning: claude"]);
    assert!(titles(&[window(FIVE_HOURS, 100.0, 90)], 2).is_empty());
    world.fails(Some(limit(90, OwnWait::None)), 3);
    assert_eq!(world.titles(3), ["Usage limit: claude"]);
    assert!(world.titles(89).is_empty());
    assert_eq!(world.titles(90), ["Limit reset: claude"]);
    let left = quota::published(&world.state.accounts).accounts.remove(0).rate_limits;
    assert_eq!(left, [window(WEEK, 10.0, 9_000)]);
    world.works(91);
    world.reads(&[window(FIVE_HOURS, 85.0, 390)], 91);
    assert_eq!(world.titles(91), ["Quota warning: claude"]);
}

#[test]
fn a_full_window_and_the_refusal_that_is_written_after_it_make_one_alert() {
    for is_refused in [true, false] {
        let mut world = retrying();
        world.reads(&[window(FIVE_HOURS, 100.0, 90)], 0);
        assert!(world.titles(0).is_empty());
        if is_refused {
            world.fails(Some(limit(90, OwnWait::None)), 0);
        }
        let title = if is_refused { "Usage limit: claude" } else { "Quota warning: claude" };
        assert_eq!(world.titles(1), [title]);
        assert!(world.titles(2).is_empty());
    }
}

#[test]
fn an_old_figure_that_is_written_again_lifts_no_quota_limit() {
    let mut world = World::reachable();
    world.settings.quota_limit = Some(Percent(70.0));
    let readings = [(75.0, 100, true), (20.0, 100, true), (20.0, -5, true), (1.0, 300, false)];
    for (minute, (used, resets, is_held)) in (0..).zip(readings) {
        world.reads(&[window(FIVE_HOURS, used, resets)], minute);
        world.look(minute);
        assert_eq!(world.state.accounts[0].reserved_since.is_some(), is_held, "minute {minute}");
    }
}

#[test]
fn a_quota_limit_that_cannot_be_checked_raises_an_alert_and_holds_nudges() {
    let mut world = with_policy(retrying());
    world.settings.quota_limit = Some(Percent(70.0));
    world.observed.facts.account.is_on_plan = true;
    world.observed.facts.turns.answered_at = Some(at(0));
    assert_eq!(world.titles(5), ["Limit cannot be checked: "]);
    assert!(world.night(5..60, World::works).is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn at_quota_limit_only_stops_are_sent_and_every_turn_but_a_persons_gets_one(
        history in prop::collection::vec((0..7_u8, 1..40_i64), 1..60),
    ) {
        let mut world = with_policy(retrying());
        world.settings.quota_limit = Some(Percent(70.0));
        world.settings.on_limit = vec![LimitAction::Notify, LimitAction::Stop];
        let (mut minute, mut used, mut resets) = (0, 0.0, 300);
        let (mut is_exempt, mut stops) = (false, 0);
        for (happening, minutes) in history {
            minute += minutes;
            if minute >= resets {
                (used, resets, is_exempt, stops) = (0.0, minute + 300, false, 0);
                world.look(minute);
            }
            let is_working = world.observed.is_working();
            match happening {
                0 | 1 if !is_working => {
                    if happening == 0 {
                        world.person_speaks(minute);
                    }
                    (is_exempt, stops) = (happening == 0 && used >= 70.0, 0);
                    world.works(minute);
                    world.observed.session.lifecycle_since = Some(at(minute - 1));
                    world.observed.facts.turns.began_at = Some(at(minute));
                }
                2 | 3 if is_working => {
                    used += 30.0;
                    world.reads(&[window(FIVE_HOURS, used, resets)], minute);
                }
                4 if is_working => world.fails(Some(Setback::Outage), minute),
                5 if is_working => world.observed.session.lifecycle = Lifecycle::Idle,
                _ => world.restart(),
            }
            match world.sends(minute) {
                Some(MessageKind::Stop) => {
                    prop_assert!(used >= 70.0 && !is_exempt);
                    stops += 1;
                }
                Some(kind) => prop_assert!(used < 70.0, "a {kind} went at the limit"),
                None => {}
            }
            prop_assert!(used < 70.0 || !world.observed.is_working() || is_exempt || stops > 0);
        }
    }
}
