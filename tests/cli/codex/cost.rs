use super::rollout::*;
use crate::support::*;

fn spent(home: &Home) -> [u64; 3] {
    let usage = &home.session_with(&["--cost"])["usage"];
    ["inputTokens", "cacheReadTokens", "outputTokens"].map(|name| usage[name].as_u64().unwrap())
}

#[test]
fn each_response_counts_once_at_its_own_price_with_cache_and_reasoning_inside() {
    let (home, used) = (Home::new(), usage(100_000, 90_000, 1_000));
    let rollout = Rollout::new(&home, FIRST);
    rollout.begin(TURN).response("a", MODEL, &used).response("a", MODEL, &used).count(&used, &used);
    rollout.response("b", "gpt-6-sol", &used).end();
    assert_eq!(spent(&home), [20_000, 180_000, 2_000]);
    let cost = home.session_with(&["--cost"])["usage"]["costUsd"].as_f64().unwrap();
    assert!((cost - (0.08 + 0.036 + 0.04) - (0.02 + 0.018 + 0.01)).abs() < 1e-9, "{cost}");
}

#[test]
fn an_unknown_model_is_unpriced_and_not_free() {
    let home = Home::new();
    Rollout::new(&home, FIRST).begin(TURN).response("a", "gpt-6.3", &usage(10, 0, 1)).end();
    let usage = &home.session_with(&["--cost"])["usage"];
    assert_eq!((&usage["costUsd"], &usage["unpricedModels"]), (&Value::Null, &json!(["gpt-6.3"])));
}

#[test]
fn a_repeated_count_adds_nothing_and_a_drop_is_a_new_baseline() {
    let (home, one) = (Home::new(), usage(1_000, 400, 10));
    let rollout = Rollout::new(&home, FIRST);
    rollout.begin(TURN).count(&one, &one).count(&one, &one).count(&usage(3_000, 1_200, 30), &one);
    assert_eq!(spent(&home), [1_800, 1_200, 30]);
    rollout.count(&one, &one).count(&one, &one).event("token_count", json!({"info": null}));
    assert_eq!(spent(&home), [2_400, 1_600, 40]);
}

/// A thread in the older format, which begins with a copy of its parent's lines.
fn replaying(home: &Home, meta: Value) {
    let (inherited, own) = (usage(9_000, 0, 90), usage(1_000, 0, 10));
    let rollout = Rollout::with(home, SECOND, merged(json!({"history_mode": "legacy"}), meta));
    rollout.line("session_meta", json!({"id": FIRST, "cwd": "/elsewhere"}));
    rollout.begin(EARLY_TURN).count(&inherited, &inherited).end();
    rollout.begin(TURN).count(&inherited, &inherited).count(&usage(10_000, 0, 100), &own).end();
}

#[test]
fn a_forks_replay_only_sets_the_baseline() {
    let home = Home::new();
    replaying(&home, json!({"forked_from_id": FIRST}));
    assert_eq!(spent(&home), [1_000, 0, 10]);
    assert_eq!([&home.session()["sessionId"], &home.session()["cwd"]], [SECOND, "/code/shop"]);
}

#[test]
fn a_fork_by_reference_does_not_pay_for_its_parents_last_response() {
    let home = Home::new();
    let rollout = Rollout::with(&home, SECOND, json!({"forked_from_id": FIRST}));
    rollout.begin(TURN).count(&usage(9_000, 0, 90), &usage(5_000, 0, 50)).end();
    assert_eq!(spent(&home), [0, 0, 0]);
}

#[test]
fn a_subagents_replay_is_found_without_its_timestamps() {
    let home = Home::new();
    Rollout::new(&home, FIRST).turn(9_100);
    replaying(
        &home,
        json!({"source": {"subagent": {"thread_spawn": {"parent_thread_id": FIRST}}}}),
    );
    assert_eq!(spent(&home), [10_000, 0, 110]);
}

#[test]
fn a_nested_child_counts_however_old_and_a_lost_one_makes_the_total_unknown() {
    let home = Home::new();
    Rollout::new(&home, FIRST).turn(1_100).spawned(SECOND, "plan");
    let child = Rollout::with(&home, SECOND, json!({"parent_thread_id": FIRST}));
    let grandchild = Rollout::with(&home, THIRD, json!({"parent_thread_id": SECOND}));
    for rollout in [child.turn(2_100).spawned(THIRD, "survey"), grandchild.turn(4_100)] {
        let file = std::fs::File::options().append(true).open(&rollout.path).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    assert_eq!(spent(&home), [7_000, 0, 300]);
    assert_eq!(home.session()["subagents"][0]["subagents"][0]["task"], "survey");

    std::fs::remove_file(&grandchild.path).unwrap();
    let session = home.session_with(&["--cost"]);
    assert!(session["usage"].is_null());
    assert_eq!(session["subagents"][0]["subagents"][0]["state"], "unknown");
}

#[test]
fn tiers_long_prompts_and_searches_have_their_rates() {
    for (model, tier, input, searches, dollars) in [
        ("gpt-5.3-codex", "default", 100_000, 0, 0.175),
        ("gpt-5.5", "priority", 100_000, 0, 1.25),
        ("gpt-5.5-2026-04-23", "flex", 100_000, 0, 0.25),
        ("gpt-5.4", "default", 300_000, 0, 1.5),
        ("us.openai.gpt-5.5", "default", 100_000, 2, 0.52),
    ] {
        let home = Home::new();
        let rollout = Rollout::new(&home, FIRST);
        rollout.begin(TURN).event(
            "thread_settings_applied",
            json!({"thread_settings": {"model": model, "service_tier": tier}}),
        );
        for action in ["search"].repeat(searches).into_iter().chain(["open_page"]) {
            rollout.line(
                "response_item",
                json!({"type": "web_search_call", "action": {"type": action}}),
            );
        }
        rollout.response("a", model, &usage(input, 0, 0)).end();
        crate::cost::assert_cost(&crate::cost::usage(&home), dollars);
    }
}

#[test]
fn a_rewind_goes_on_in_the_same_row_and_keeps_what_was_spent() {
    let home = Home::new();
    let first = Rollout::new(&home, FIRST);
    first.turn(60_000);
    let _agent = embedded(&home, &[FIRST]);
    let _daemon = home.daemon(&[]);
    for (part, tokens) in [(SECOND, 100_000), (THIRD, 240_000)] {
        let base = usage(29_900, 0, 100);
        Rollout::with(
            &home,
            &format!("{FIRST}_{part}"),
            json!({"id": FIRST, "history_base": {"thread_id": FIRST}}),
        )
        .count(&base, &base)
        .begin(TURN)
        .count(&usage(tokens + 29_800, 0, 200), &usage(tokens - 100, 0, 100));
    }
    let status = home.published("the new file", |status| {
        row(status, FIRST)["usage"]["inputTokens"] == 399_700
            && kinds(status).contains(&"critical".into())
    });
    assert_eq!(status["sessions"].as_array().unwrap().len(), 1);
    let long_ago = std::time::SystemTime::now() - std::time::Duration::from_hours(48);
    std::fs::File::open(&first.path).unwrap().set_modified(long_ago).unwrap();
    let session = home.session_with(&["--cost"]);
    assert_eq!(
        json!([session["contextTokens"], session["lifecycle"], session["usage"]["inputTokens"]]),
        json!([240_000, "running", 399_700])
    );
}
