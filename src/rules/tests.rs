//! Tests of the rules that need a controlled clock.

use super::*;
use crate::model::chain::Chain;
use crate::model::observed::{Facts, Process};
use crate::model::session::{Session, Usage};
use crate::model::settings::Dollars;

pub const MINUTE: i64 = 60_000;

pub fn at(minutes: i64) -> Timestamp {
    Timestamp::from_millis(1_800_000_000_000 + minutes * MINUTE)
}

/// The context of an engine that started at minute 0, with no TUI open.
pub fn context(settings: &Settings, now: Timestamp) -> RuleContext<'_> {
    let presence = Presence::default();
    RuleContext { settings, started_at: at(0), now, presence, spent_today: None }
}

/// One session, at rest with a quarter of its context used and a one-hour cache from minute 0.
pub struct World {
    pub observed: Observed,
    pub state: SavedState,
    pub settings: Settings,
    pub policy_inputs: HashMap<String, policy::PolicyInputs>,
}

impl World {
    pub fn new() -> Self {
        let session = Session {
            session_id: "a".into(),
            lifecycle: Lifecycle::Idle,
            context_pct: Some(25.0),
            cache_ttl_ms: Some(60 * MINUTE as u64),
            cache_expires_at: Some(at(60)),
            ..Session::default()
        };
        Self {
            observed: Observed { session, facts: Facts { ready: true, ..Facts::default() } },
            state: SavedState::default(),
            settings: Settings::default(),
            policy_inputs: HashMap::new(),
        }
    }

    pub fn look(&mut self, minute: i64) -> Vec<EventKind> {
        let context = context(&self.settings, at(minute));
        decide(&mut [self.observed.clone()], &self.policy_inputs, &mut self.state, context)
            .effects
            .iter()
            .filter(|effect| effect.entered.is_none())
            .map(|effect| effect.event.kind)
            .collect()
    }
}

#[test]
fn the_cache_alert_fires_once_in_the_lead_and_again_after_a_refresh() {
    let mut world = World::new();
    assert_eq!([49, 50, 55, 61].map(|minute| world.look(minute).len()), [0, 1, 0, 0]);
    world.observed.session.cache_expires_at = Some(at(130));
    assert_eq!(world.look(121), [EventKind::CacheExpiry]);
}

#[test]
fn the_cache_alert_skips_what_it_cannot_help() {
    let changes: [fn(&mut Observed); 4] = [
        |observed| observed.session.lifecycle = Lifecycle::Running,
        |observed| observed.session.context_pct = Some(19.0),
        |observed| observed.session.cache_ttl_ms = Some(5 * MINUTE as u64),
        |observed| observed.facts.warms_own_cache = true,
    ];
    for change in changes {
        let mut world = World::new();
        change(&mut world.observed);
        assert_eq!(world.look(57), []);
    }
}

#[test]
fn a_cache_that_lapsed_during_sleep_raises_nothing() {
    let mut world = World::new();
    assert_eq!([world.look(1), world.look(8 * 60)].concat(), []);
}

#[test]
fn a_clock_that_steps_back_repeats_nothing() {
    let mut world = World::new();
    world.observed.session.context_pct = Some(80.0);
    assert_eq!(world.look(55), [EventKind::Critical, EventKind::CacheExpiry]);
    assert_eq!([-3000, 10, 55].map(|minute| world.look(minute).len()), [0; 3]);
}

#[test]
fn a_compaction_between_two_looks_rearms() {
    let mut world = World::new();
    world.observed.session.context_pct = Some(80.0);
    assert_eq!(world.look(1), [EventKind::Critical]);
    world.observed.facts.turns.compacted_at = Some(at(2));
    assert_eq!([world.look(3), world.look(4)].concat(), [EventKind::Critical]);
}

#[test]
fn a_session_unseen_for_a_day_is_forgotten() {
    let mut world = World::new();
    world.look(0);
    for (hours, remembered) in [(23, 1), (25, 0)] {
        let context = context(&world.settings, at(hours * 60));
        decide(&mut [], &world.policy_inputs, &mut world.state, context);
        assert_eq!(world.state.sessions.len(), remembered);
    }
}

#[test]
fn a_change_of_state_records_how_long_the_last_one_lasted() {
    let mut world = World::new();
    world.look(0);
    world.observed.session.lifecycle = Lifecycle::Running;
    world.observed.session.lifecycle_since = Some(at(3));
    world.look(4);
    let change = &world.state.sessions["a"].transitions[0];
    assert_eq!(
        (change.from, change.to, change.at, change.lasted_ms),
        (Lifecycle::Idle, Lifecycle::Running, at(3), 180_000)
    );
}

/// A session that has spent `usd`, at a thousand output tokens for a dollar.
fn spending(id: &str, usd: f64) -> Observed {
    let mut observed = World::new().observed;
    observed.session.session_id = id.into();
    let output_tokens = (usd * 1000.0) as u64;
    observed.session.usage = Some(Usage { cost_usd: Some(usd), output_tokens, ..Usage::nothing() });
    observed
}

/// What the first session counts as having spent, if that has reached a limit of $5.
fn counted(state: &mut SavedState, sessions: &mut [Observed]) -> Option<f64> {
    let settings = Settings { cost_limit: Some(Dollars(5.0)), ..Settings::default() };
    decide(sessions, &HashMap::new(), state, context(&settings, at(1)));
    sessions[0].session.over_limit.and_then(|over| over.spent_usd)
}

#[test]
fn successors_count_together_even_when_they_are_no_longer_listed() {
    let (mut state, first) = (SavedState::default(), spending("a", 2.0));
    let successor = |id| {
        let mut next = spending(id, 2.0);
        next.facts.chain = Chain::after(&first, false).into();
        next
    };
    let mut all = [first.clone(), successor("b"), successor("c")];
    assert_eq!(counted(&mut state, &mut all), Some(6.0));
    assert_eq!(counted(&mut state, &mut [successor("b")]), Some(6.0));
    assert_eq!(counted(&mut state, &mut [first.clone()]), Some(6.0));

    let mut last = spending("c", 2.0);
    last.facts.chain = Chain::after(&successor("b"), false).into();
    assert_eq!(counted(&mut SavedState::default(), &mut [first, last]), Some(6.0));
}

#[test]
fn spend_in_a_deleted_file_counts_once_whether_or_not_the_file_returns() {
    let mut state = SavedState::default();
    let totals = [4.0, 1.0, 2.0, 5.0].map(|usd| counted(&mut state, &mut [spending("a", usd)]));
    assert_eq!(totals, [None, None, Some(5.0), Some(5.0)]);

    counted(&mut state, &mut [spending("a", 1.0)]);
    let mut long_cheap_reply = spending("a", 1.5);
    long_cheap_reply.session.usage.as_mut().unwrap().output_tokens = 9_000;
    assert_eq!(counted(&mut state, &mut [long_cheap_reply]), Some(5.5));
}

#[test]
fn spend_that_no_transcript_shows_still_counts_when_the_session_is_reopened_days_later() {
    for before_the_gap in [&[4.0, 1.0][..], &[4.0]] {
        let mut state = SavedState::default();
        for usd in before_the_gap {
            counted(&mut state, &mut [spending("a", *usd)]);
        }
        let days_later = |state: &mut SavedState, days: i64| {
            let (settings, now) = (Settings::default(), at(days * 24 * 60));
            decide(&mut [], &HashMap::new(), state, context(&settings, now));
        };
        days_later(&mut state, 3);
        assert!(serde_json::to_string(&state.sessions).unwrap().len() < 200);
        counted(&mut state, &mut [spending("a", 1.0)]);
        assert_eq!(counted(&mut state, &mut [spending("a", 2.0)]), Some(5.0));
        days_later(&mut state, 31);
        assert!(state.sessions.is_empty());
    }
}

/// A session that the one process shows now. A person prompted it at `prompted`, if that is set.
fn in_process(id: &str, usd: f64, prompted: Option<i64>) -> Observed {
    let mut observed = spending(id, usd);
    observed.facts.process = World::reachable().observed.facts.process;
    observed.facts.turns.human_at = prompted.map(at);
    observed
}

#[test]
fn all_spend_passes_to_the_next_session_of_the_process_even_if_the_old_one_is_no_longer_listed() {
    for is_listed in [true, false] {
        let mut state = SavedState::default();
        for usd in [3.0, 1.0] {
            counted(&mut state, &mut [in_process("a", usd, None)]);
        }
        let mut sessions = vec![in_process("b", 1.0, None)];
        sessions.extend(is_listed.then(|| spending("a", 1.0)));
        assert_eq!(counted(&mut state, &mut sessions), None);
        assert_eq!(counted(&mut state, &mut [in_process("c", 1.0, None)]), Some(5.0));
    }
}

#[test]
fn what_an_agents_clear_has_brought_in_stays_when_a_person_switches_away_and_back() {
    for is_switch in [true, false] {
        let mut state = SavedState::default();
        counted(&mut state, &mut [in_process("a", 4.0, None)]);
        let clear =
            crate::model::state::AgentCommand { typed_at: at(0), is_switch, human_at: None };
        state.memory(&"a".into(), at(0)).outbox.agent_commands.push(clear);
        counted(&mut state, &mut [in_process("b", 0.5, None)]);
        assert_eq!(counted(&mut state, &mut [in_process("c", 2.0, Some(5))]), None);
        for _ in 0..2 {
            assert_eq!(counted(&mut state, &mut [in_process("b", 1.0, Some(6))]), Some(5.0));
        }
    }
}

#[test]
fn a_runs_first_session_keeps_its_successors_spend_when_a_fresh_process_switches_to_it() {
    let (mut state, mut successor) = (SavedState::default(), spending("b", 4.0));
    successor.facts.chain = Chain::after(&spending("a", 1.0), false).into();
    counted(&mut state, &mut [successor]);
    counted(&mut state, &mut [in_process("empty", 0.0, None)]);
    assert_eq!(counted(&mut state, &mut [in_process("a", 1.0, None)]), Some(5.0));
}

#[test]
fn successors_count_together_when_a_switch_has_put_another_session_ahead_of_their_first() {
    let (mut state, mut first) = (SavedState::default(), spending("a", 1.0));
    let (mut early, mut late) = (spending("b", 2.0), spending("c", 2.0));
    early.facts.chain = Chain::after(&first, false).into();
    counted(&mut state, &mut [early.clone()]);
    first.facts.chain = Chain::after(&spending("ahead", 0.0), false).into();
    late.facts.chain = Chain::after(&first, false).into();
    assert_eq!(counted(&mut state, &mut [early, late]), Some(5.0));
}

#[test]
fn a_spent_budget_holds_over_a_clear_until_a_person_prompts() {
    let (mut state, mut old) = (SavedState::default(), spending("a", 0.0));
    old.facts.budget_spent = true;
    old.session.last_activity_at = Some(at(0));
    counted(&mut state, &mut [in_process("a", 0.0, None)]);
    for (prompted, is_spent) in [(None, true), (Some(5), false)] {
        let mut sessions = [in_process("b", 0.0, prompted), old.clone()];
        counted(&mut state, &mut sessions);
        assert_eq!(sessions[0].facts.budget_spent, is_spent);
        let mut alone = [in_process("b", 0.0, prompted)];
        counted(&mut state, &mut alone);
        assert_eq!(alone[0].facts.budget_spent, is_spent);
    }
}

#[test]
fn a_predecessors_later_spend_counts_for_a_successor_that_was_closed_meanwhile() {
    let (mut state, mut successor) = (SavedState::default(), spending("b", 1.0));
    successor.facts.chain = Chain::after(&spending("a", 1.0), false).into();
    for usd in [3.0, 1.0, 2.0] {
        counted(&mut state, &mut [spending("a", usd)]);
    }
    assert_eq!(counted(&mut state, &mut [successor]), Some(5.0));
}

#[test]
fn a_commands_own_scan_recalls_what_the_engine_has_counted() {
    let mut state = SavedState::default();
    counted(&mut state, &mut [spending("b", 3.0)]);
    let chain = Chain::after(&spending("a", 4.0), true);
    state.memory(&"b".into(), at(0)).cleared =
        Some(crate::model::state::Cleared { chain, at: None, by_agent: true });
    let mut scanned = spending("b", 1.0);
    chains::recall(&mut scanned, &mut state);
    assert_eq!(Chain::after(&scanned, true).cost_usd().round() as u32, 7);
}

#[test]
fn a_deleted_subagent_counts_until_its_own_file_returns() {
    let with_subagent = |usd| {
        let mut observed = spending("a", usd);
        observed.facts.subagent_transcripts = [("child".into(), "child.jsonl".into())].into();
        observed
    };
    let mut state = SavedState::default();
    let steps = [with_subagent(2.0), spending("a", 1.0), spending("a", 4.0), with_subagent(5.0)];
    let totals = steps.map(|observed| counted(&mut state, &mut [observed]));
    assert_eq!(totals, [None, None, Some(5.0), Some(5.0)]);
}

#[test]
fn a_tree_is_remembered_for_as_long_as_any_of_its_sessions_is_listed() {
    let successor = |id| {
        let mut next = spending(id, 2.0);
        next.facts.chain = Chain::after(&spending("a", 2.0), false).into();
        next
    };
    let (mut state, mut open) = (SavedState::default(), [successor("b")]);
    counted(&mut state, &mut [successor("b"), successor("c")]);
    let settings = Settings { cost_limit: Some(Dollars(5.0)), ..Settings::default() };
    for hours in [12, 25, 26] {
        decide(&mut open, &HashMap::new(), &mut state, context(&settings, at(hours * 60)));
    }
    assert_eq!(open[0].session.over_limit.and_then(|over| over.spent_usd), Some(6.0));
}

#[test]
fn a_look_at_another_conversation_does_not_join_its_cost_for_good() {
    let mut state = SavedState::default();
    let open = |mut observed: Observed| {
        observed.facts.process = Some(Process::default());
        observed
    };
    counted(&mut state, &mut [open(spending("a", 2.0)), spending("b", 3.5)]);
    counted(&mut state, &mut [spending("a", 2.0), open(spending("b", 3.5))]);
    let mut back = open(spending("a", 2.0));
    back.facts.turns.human_at = Some(at(1));
    assert_eq!(counted(&mut state, &mut [back, spending("b", 3.5)]), None);
}
