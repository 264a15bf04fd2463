//! Replies that are in an unusual place, or in more than one.

use std::fs;

use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use super::{DAY, aged, backdate, pi_header, pi_reply, write_pi};
use crate::codex::rollout::{self, EARLY_TURN, FIRST, Rollout, SECOND, TURN};
use crate::cost::{assert_cost, billed, dollar, usage};
use crate::history::total;
use crate::support::*;

fn branched(reply: Value, source: &Transcript) -> Value {
    merged(reply, json!({"forkedFrom": {"sessionId": source.id, "messageUuid": "u"}}))
}

#[test]
fn a_compressed_rollout_counts_once_whether_or_not_it_was_read_before() {
    for was_read in [false, true] {
        let home = Home::new();
        let rollout = Rollout::new(&home, FIRST);
        rollout.turn(1_100);
        if was_read {
            total(&home);
        }
        rollout
            .begin(EARLY_TURN)
            .response("r", rollout::MODEL, &rollout::usage(20_000, 0, 0))
            .end();
        let text = fs::read(&rollout.path).unwrap();
        let frames =
            text.chunks(300).flat_map(|part| compress_to_vec(part, CompressionLevel::Fastest));
        fs::write(rollout.path.with_added_extension("zst"), frames.collect::<Vec<_>>()).unwrap();
        fs::remove_file(&rollout.path).unwrap();
        assert_eq!(total(&home)["inputTokens"], 21_000);
    }
}

#[test]
fn a_compressed_rollout_that_cannot_be_read_is_reported_and_leaves_the_daily_limit_unchecked() {
    let home = Home::new();
    let path = Rollout::new(&home, FIRST).path;
    fs::rename(&path, path.with_added_extension("zst")).unwrap();
    assert_has(home.run(&["report"]).err, "jsonl.zst cannot be read");
    home.once(&["--daily-cost-limit", "5"]);
    assert!(read_json(&home.path(STATE_DIR).join("state.json"))["dailyLimitUnchecked"].is_array());
}

#[test]
fn forks_pay_once_for_an_original_that_was_never_read_even_if_it_comes_back() {
    let home = Home::new();
    let mut original = Transcript::new(&home, "a", "shop");
    let copied = pi_reply("1", millis_ago(50), 1_000_000);
    for id in ["b", "c"] {
        let mut fork = Transcript::new(&home, id, "shop");
        fork.reply(2000, branched(dollar("m1"), &original)).reply(2000, dollar(id));
        write_pi(
            &home,
            id,
            &[
                pi_header(id, millis_ago(40), Some("p")),
                copied.clone(),
                pi_reply(id, millis_ago(30), 1_000_000),
            ],
        );
    }
    assert_cost(&total(&home), 6.0);
    original.reply(2000, dollar("m1"));
    write_pi(&home, "p", &[pi_header("p", millis_ago(60), None), copied]);
    assert_cost(&total(&home), 6.0);
}

#[test]
fn a_codex_forks_replay_counts_once_with_or_without_its_original() {
    for has_original_at_first in [false, true] {
        let home = Home::new();
        let (copied, own) = (rollout::usage(9_000, 0, 90), rollout::usage(1_000, 0, 10));
        let original =
            || _ = Rollout::new(&home, FIRST).begin(EARLY_TURN).count(&copied, &copied).end();
        let fork = Rollout::with(
            &home,
            SECOND,
            json!({"history_mode": "legacy", "forked_from_id": FIRST}),
        );
        fork.line("session_meta", json!({"id": FIRST}))
            .begin(EARLY_TURN)
            .count(&copied, &copied)
            .end();
        fork.begin(TURN).count(&rollout::usage(10_000, 0, 100), &own).end();
        if !has_original_at_first {
            assert_eq!(total(&home)["inputTokens"], 10_000);
        }
        original();
        assert_eq!(total(&home)["inputTokens"], 10_000);
    }
}

#[test]
fn an_engine_does_not_charge_a_new_fork_for_an_old_original() {
    let home = Home::new();
    let original = aged(&home, 10);
    let mut fork = Transcript::new(&home, "b", "shop");
    fork.ago(10 * DAY)
        .reply(2000, branched(dollar("m10"), &original))
        .ago(0)
        .reply(2000, dollar("own"));
    home.once(&[]);
    let report = home.json(&["report", "--by", "session"]);
    assert_cost(&report["rows"][0]["usage"], 1.0);
    assert_cost(&report["rows"][1]["usage"], 1.0);
}

#[test]
fn todays_total_counts_once_what_a_fork_has_copied_without_saying_so() {
    let home = Home::at_noon();
    let mut original = Transcript::new(&home, "a", "shop");
    original.prompt("go").reply(2000, dollar("m1"));
    backdate(&original.path, 1);
    let mut fork = Transcript::new(&home, "b", "shop");
    append(&fork.path, fs::read_to_string(&original.path).unwrap().replace(&original.id, &fork.id));
    fork.prompt("on").reply(2000, dollar("m2"));
    home.once(&["--stale-after", "3d"]);
    assert_eq!(read_json(&home.path("once.json"))["spentTodayUsd"], 2.0);
}

#[test]
fn a_whole_last_record_needs_no_newline_and_half_of_one_waits() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.reply(2000, dollar("m1")).reply(2000, dollar("m2")).reply(2000, dollar("m3"));
    let text = fs::read_to_string(&transcript.path).unwrap();
    let second_end = text.match_indices('\n').nth(1).unwrap().0;
    for (length, dollars) in [(second_end - 1, 1.0), (second_end, 2.0), (text.len(), 3.0)] {
        fs::write(&transcript.path, &text[..length]).unwrap();
        assert_cost(&total(&home), dollars);
    }
}

#[test]
fn a_subagent_in_progress_records_counts_once_with_or_without_its_own_file() {
    for request in [json!("req_1"), Value::Null] {
        let home = Home::new();
        let mut transcript = Transcript::new(&home, "a", "shop");
        transcript.reply(2000, dollar("own"));
        let mut subagent = transcript.subagent("a1", &json!({}));
        subagent.reply(2000, merged(dollar("theirs"), json!({"requestId": request})));
        let reply = read_json(&subagent.path);
        fs::remove_file(&subagent.path).unwrap();
        let data = json!({"type": "agent_progress", "agentId": "a1", "message": reply});
        transcript.line(json!({"type": "progress", "data": data}));
        assert_cost(&total(&home), 2.0);
        append(&subagent.path, format!("{reply}\n"));
        assert_cost(&total(&home), 2.0);
        assert_cost(&usage(&home), 2.0);
    }
}

#[test]
fn the_fuller_of_two_copies_of_a_reply_counts() {
    for outputs in [[10, 500], [500, 10]] {
        let home = Home::new();
        let mut transcript = Transcript::new(&home, "a", "shop");
        let [first, second] = outputs.map(|output| {
            billed("m1", "claude-haiku-4-5", json!({"input_tokens": 1000, "output_tokens": output}))
        });
        transcript.reply(2000, first).subagent("a1", &json!({})).reply(2000, second);
        let total = total(&home);
        assert_eq!([&total["inputTokens"], &total["outputTokens"]], [1000, 500]);
    }
}

#[test]
fn replies_that_each_subagent_repeats_from_the_one_before_count_once() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.turn_with(2000, dollar("own"));
    for count in 1..=3 {
        let mut subagent = transcript.subagent(&format!("a{count}"), &json!({}));
        subagent.ago(20 - count as i64);
        for id in &["a", "b", "c"][..count] {
            subagent.reply(2000, dollar(id));
        }
    }
    assert_cost(&usage(&home), 4.0);
    home.once(&[]);
    assert_cost(&row(&read_json(&home.path("once.json")), "a")["usage"], 4.0);
    assert_cost(&total(&home), 4.0);
}

#[test]
fn subagents_whose_gateway_gives_every_reply_one_id_each_count() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.turn_with(2000, dollar("own"));
    for (age, words) in [(20, "One."), (10, "Two.")] {
        let content = json!({"message": {"content": [{"type": "text", "text": words}]}});
        transcript
            .subagent(&format!("a{age}"), &json!({}))
            .ago(age)
            .reply(2000, merged(dollar("same"), content));
    }
    assert_cost(&total(&home), 3.0);
}

#[test]
fn pis_own_cost_does_not_stand_for_another_agents_use_of_the_same_model() {
    let home = Home::new();
    Transcript::new(&home, "a", "shop").reply(2000, dollar("m1"));
    write_pi(
        &home,
        "p",
        &[pi_header("p", millis_ago(60), None), pi_reply("1", millis_ago(30), 1_000_000)],
    );
    assert_cost(&home.json(&["report", "--by", "model"])["total"], 2.0);
}
