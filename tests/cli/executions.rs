//! `execution` and `loop`, and what an engine makes of them.

use crate::cost::billed;
use crate::support::*;

fn example() -> Value {
    read_json(&repository("schema/graph.example.json"))
}

fn declare(home: &Home, over: Value) -> Ran {
    home.write("graph.json", merged(example(), over).to_string());
    home.run(&["execution", "declare", "graph.json"])
}

/// Each line is a verb and what follows the execution's id.
#[track_caller]
fn report(home: &Home, lines: &[&str]) -> Value {
    let step = |line: &&str| {
        let words: Vec<&str> = line.split(' ').collect();
        home.json(&[&["execution", words[0], "release-checks"], &words[1..]].concat())
    };
    lines.iter().map(step).collect::<Vec<_>>().pop().unwrap()
}

fn warnings(run: &Value) -> Vec<&str> {
    run["warnings"].as_array().unwrap().iter().map(|own| own["kind"].as_str().unwrap()).collect()
}

#[test]
fn the_example_fits_its_schema_and_runs_through_a_join_and_a_loop_back() {
    let home = Home::new();
    assert!(jsonschema::is_valid(&home.json(&["execution", "schema"]), &example()));
    assert_eq!(declare(&home, json!({})).code, 0);
    let joined =
        report(&home, &["start audit --agent root --iteration 1", "start docs", "start test"]);
    assert_eq!(
        (&joined["activationId"], &joined["nodeStates"]["test"]["status"]),
        (&json!("test-1"), &json!("waiting"))
    );
    assert_eq!(
        warnings(&report(
            &home,
            &["finish-node audit audit-1 pass", "finish-node docs docs-1 fail"]
        )),
        ["blocked-join"]
    );
    let failed = report(
        &home,
        &["start docs", "finish-node docs docs-2 pass", "finish-node test test-1 fail"],
    );
    assert_eq!(warnings(&failed), ["no-recovery"]);
    assert_eq!(warnings(&report(&home, &["edge again"])), ["no-evidence"]);
    let again = report(
        &home,
        &[
            "evidence confirmed --node audit",
            "start test",
            "finish-node test test-2 fail",
            "edge again",
        ],
    );
    assert_eq!(warnings(&again), ["runaway", "repeated-failure"]);
    let drawn = home.ok(&["execution", "show", "release-checks"]);
    for part in [
        "iteration 3 of 4",
        "✓ audit  passed · 1 attempt\n│   “confirmed”",
        "├─↺ audit  loop-back  if a test fails  ×2",
    ] {
        assert_has(&drawn, part);
    }

    assert_eq!(report(&home, &["verify pass", "finish complete"])["status"], "completed");
    assert_has(
        home.fails(1, &["execution", "edge", "release-checks", "again"]),
        "has ended (completed)",
    );
    assert_eq!(
        (declare(&home, json!({})).code, &report(&home, &["show"])["status"]),
        (0, &json!("pending"))
    );
}

#[test]
fn a_budgets_counts_are_taken_as_programs_and_people_write_them() {
    for tokens in [json!(200_000), json!(2e5), json!("200k"), json!("200,000")] {
        let home = Home::new();
        let declared =
            declare(&home, json!({"policy": {"maxTokens": tokens, "maxIterations": 4.0}}));
        assert_eq!(declared.code, 0, "{}", declared.err);
        let budget = &report(&home, &["show"])["policy"];
        assert_eq!([&budget["maxTokens"], &budget["maxIterations"]], [200_000, 4]);
    }
}

#[test]
fn a_bad_graph_or_step_names_its_id_and_changes_nothing() {
    let home = Home::new();
    let subgraph =
        |id| json!({"nodes": [{"id": "a", "kind": "subgraph", "subgraphId": id}], "edges": []});
    for (over, says) in [
        (json!({"nodes": []}), "\"release-checks\" has no nodes"),
        (json!({"nodes": [{"id": "a"}, {"id": "a"}]}), "two nodes have the id \"a\""),
        (json!({"edges": [{"id": "e", "from": "audit", "to": "x"}]}), "\"e\" names the node \"x\""),
        (subgraph("gone"), "\"gone\", which has not been declared"),
        (subgraph("release-checks"), "would contain itself"),
        (json!({"policy": {"maxTokens": 0}}), "maxTokens is 0"),
        (
            json!({"policy": {"maxIterations": 2.5}}),
            "must be a whole number, such as 5 or 200k, not 2.5",
        ),
        (json!({"policy": {"maxTokns": 5}}), "policy.maxTokns"),
    ] {
        assert_has(declare(&home, over).err, says);
        assert_eq!(home.json(&["execution", "list"]), json!([]));
    }
    declare(&home, json!({}));
    let before = report(&home, &["show"]);
    assert_has(declare(&home, json!({})).err, "open already");
    assert_has(
        home.fails(1, &["execution", "start", "release-checks", "x"]),
        "it has: audit, docs",
    );
    assert_has(
        home.fails(1, &["execution", "finish-node", "release-checks", "test", "test-1", "fail"]),
        "start it first",
    );
    assert_eq!(report(&home, &["show"]), before);
}

#[test]
fn subgraphs_nest_eight_deep_never_in_a_ring_and_stop_with_their_parent() {
    let home = Home::new();
    let level = |id: u32, within: Option<u32>| json!({"id": format!("g{id}"), "nodes": [{"id": "a", "subgraphId": within.map(|id| format!("g{id}"))}], "edges": []});
    for id in 1..=8 {
        assert_eq!(declare(&home, level(id, (id > 1).then(|| id - 1))).code, 0);
    }
    assert_has(declare(&home, level(9, Some(8))).err, "deeper than 8");
    assert_has(home.ok(&["execution", "show", "g2"]), "○ a\n    g1  pending");
    home.ok(&["execution", "stop", "g2"]);
    assert_eq!(home.json(&["execution", "show", "g1"])["status"], "stopped");
    assert_has(declare(&home, level(1, Some(3))).err, "would contain itself");
}

#[test]
fn writers_at_once_lose_no_step() {
    let home = Home::new();
    declare(&home, json!({}));
    std::thread::scope(|scope| {
        (0..6).for_each(|_| _ = scope.spawn(|| report(&home, &["evidence seen"; 10])));
    });
    assert_eq!(report(&home, &["show"])["evidence"].as_array().unwrap().len(), 60);
}

#[test]
fn an_agent_has_its_own_ids_and_can_neither_raise_a_budget_nor_stop_anyone() {
    let home = Home::new();
    let (mut own, mut other) =
        (Transcript::new(&home, "aaaa", "shop"), Transcript::new(&home, "bbbb", "docs"));
    own.turn(2000);
    other.turn(2000);
    let as_agent =
        |words: &[&str]| finish(home.command(words).env("CLAUDE_CODE_SESSION_ID", &own.id));
    home.ok(&["loop", "set", "docs"]);
    assert_has(as_agent(&["execution", "finish", "loop", "fail"]).err, "there is no execution");
    assert_has(as_agent(&["loop", "verify", "docs", "pass"]).err, "only itself");
    home.ok(&["loop", "set", "shop", "--max-tokens", "200k"]);
    assert_has(home.fails(1, &["execution", "show", "loop"]), "--session");
    assert_has(as_agent(&["execution", "stop", "loop", "--yes"]).err, "only a person");
    for ends_first in [false, true] {
        if ends_first {
            assert_eq!(as_agent(&["loop", "verify", "root", "pass"]).code, 0);
        }
        assert_has(
            as_agent(&["loop", "set", "root", "--max-tokens", "1M"]).err,
            "only a person may raise it",
        );
    }
    assert_has(as_agent(&["loop", "set", "root"]).out, "of 200k tokens");
}

#[test]
fn spending_counts_from_the_start_for_each_attempt_and_each_warning_is_told_once() {
    let home = Home::new();
    let dollar =
        |id| billed(id, "claude-haiku-4-5", json!({"input_tokens": 10, "output_tokens": 199_998}));
    let mut transcript = Transcript::new(&home, "aaaa", "shop");
    transcript.reply(2000, dollar("before"));
    home.ok(&["loop", "set", "shop", "--max-cost", "2.5", "--max-iterations", "2"]);
    transcript.reply(2000, dollar("first"));
    home.ok(&["loop", "evidence", "shop", "tried"]);
    home.ok(&["loop", "verify", "shop", "fail"]);
    transcript
        .subagent("aside", &json!({}))
        .reply(2000, dollar("second"))
        .reply(2000, dollar("third"));
    let run = home.json(&["execution", "show", "loop"]);
    let spent: Vec<&Value> =
        run["activations"].as_array().unwrap().iter().map(|own| &own["usedTokens"]).collect();
    assert_eq!((json!(spent), &run["usedTokens"]), (json!([200_008, 0, 400_016]), &json!(600_024)));
    assert_eq!(home.once(&[]), ["budget", "budget"]);
    assert!(home.once(&[]).is_empty());
    assert_eq!(home.session()["stage"], "attempt #2");
    transcript.close();
    assert_eq!(home.once(&[]), ["incomplete"]);
}

#[test]
fn a_stop_is_refused_while_an_agent_cannot_be_interrupted() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 2000);
    let _agent = transcript.prompt("go").call("make").live("busy");
    home.ok(&["loop", "set", "shop"]);
    assert_has(
        home.fails(1, &["execution", "stop", "loop", "--yes", "--message-agents"]),
        "shop (claude aaaa0000) cannot be interrupted",
    );
    let run = home.json(&["execution", "show", "loop"]);
    assert_eq!((&run["status"], &run["stop"]["available"]), (&json!("running"), &json!(false)));
}

/// A session at rest, whose subagent `lead` is at work and has started `hand`.
fn with_subagents(home: &Home) -> (Running, Transcript, Transcript) {
    let transcript = Transcript::at(home, 2000);
    let mut lead = transcript.subagent("lead", &json!({}));
    let mut hand = transcript.subagent("hand", &json!({"parentAgentId": "lead"}));
    lead.prompt("go").call("make");
    hand.prompt("go").call("make");
    (transcript.live("busy"), lead, hand)
}

fn thousand(id: &str) -> Value {
    billed(id, "claude-haiku-4-5", json!({"input_tokens": 1000}))
}

#[test]
fn a_subagents_execution_counts_each_token_once_whoever_makes_an_attempt() {
    let home = Home::new();
    let (_agent, mut lead, mut hand) = with_subagents(&home);
    home.write("graph.json", merged(example(), json!({"ownerThreadId": "lead"})).to_string());
    home.ok(&["execution", "declare", "graph.json", "--session", "shop"]);
    report(&home, &["start audit --agent shop", "finish-node audit audit-1 pass"]);
    lead.reply(2000, thousand("first"));
    assert_eq!(report(&home, &["start docs --agent hand --session shop"])["usedTokens"], 1000);
    hand.reply(2000, thousand("second"));
    let run = report(&home, &["finish-node docs docs-1 pass"]);
    assert_eq!([&run["usedTokens"], &run["nodeStates"]["docs"]["spent"]["tokens"]], [2000, 1000]);
}

#[test]
fn a_stop_covers_its_agents_subagents_but_not_those_at_another_node() {
    let home = Home::new();
    let _agents = with_subagents(&home);
    home.write("graph.json", example().to_string());
    home.ok(&["execution", "declare", "graph.json", "--session", "shop"]);
    let stop = |more: &[&str]| {
        home.run(
            &[&["execution", "stop", "release-checks", "-y", "--message-agents"], more].concat(),
        )
    };
    let refusal = stop(&[]).err;
    assert!(refusal.contains("lead") && refusal.contains("hand"), "{refusal}");
    report(&home, &["start audit --agent shop", "start docs --agent lead --session shop"]);
    assert_eq!(stop(&["--node", "audit"]).code, 0);
}

#[test]
fn a_node_that_was_never_started_stops_its_subgraph_or_is_refused() {
    let home = Home::new();
    declare(&home, json!({}));
    let nodes = json!([{"id": "a", "subgraphId": "release-checks"}, {"id": "b"}]);
    declare(&home, json!({"id": "outer", "nodes": nodes, "edges": []}));
    assert_has(home.fails(1, &["execution", "stop", "outer", "--node", "b"]), "no open attempt");
    home.ok(&["execution", "stop", "outer", "--node", "a"]);
    assert_eq!(report(&home, &["show"])["status"], "stopped");
}

#[test]
fn only_a_person_begins_anew_what_has_used_up_their_budget() {
    let home = Home::new();
    let own = Transcript::at(&home, 2000);
    let as_agent =
        |words: &[&str]| finish(home.command(words).env("CLAUDE_CODE_SESSION_ID", &own.id));
    home.ok(&["loop", "set", "shop", "--max-iterations", "1"]);
    assert_eq!(as_agent(&["loop", "verify", "root", "fail"]).code, 0);
    assert_eq!(as_agent(&["execution", "finish", "loop", "fail"]).code, 0);
    assert_has(as_agent(&["loop", "set", "root"]).err, "only a person may");
    home.ok(&["loop", "set", "shop"]);
}

/// Records that `new` was resumed from `old`, as an engine does when it types `/clear`.
fn record_resume(home: &Home, old: &Transcript, new: &Transcript) {
    let link = json!({"sessionId": old.id, "shortId": "aaaa0000", "costUsd": 0.0});
    let launch = json!({
        "id": "resume-1", "provider": "claude", "cwd": "/", "at": iso(millis_ago(0)), "prompted": false,
        "process": {"pid": 0, "start": 0}, "chain": {"earlier": [link]}, "became": new.id,
        "opening": {"prompt": "go on", "tools": null},
    });
    home.write(&format!("{STATE_DIR}/state.json.launches/resume-1.json"), launch.to_string());
}

fn million_tokens(id: &str, model: &str) -> Value {
    billed(id, model, json!({"input_tokens": 10, "output_tokens": 999_990}))
}

#[test]
fn a_spent_budget_binds_the_successor_of_its_session() {
    let home = Home::new();
    let old = Transcript::at(&home, 2000);
    home.ok(&["loop", "set", "shop", "--max-iterations", "1"]);
    home.ok(&["loop", "verify", "shop", "fail"]);
    home.ok(&["execution", "finish", "loop", "fail"]);
    let mut new = Transcript::new(&home, "bbbb", "shop");
    record_resume(&home, &old, new.turn(2000));
    let ran = finish(home.command(&["loop", "set", "root"]).env("CLAUDE_CODE_SESSION_ID", &new.id));
    assert_has(ran.err, "only a person may");
}

#[test]
fn a_workers_successor_takes_over_its_attempt_in_an_execution_that_nobody_owns() {
    let home = Home::new();
    let mut old = Transcript::at(&home, 2000);
    assert_eq!(declare(&home, json!({})).code, 0);
    report(&home, &["start audit --agent shop"]);
    let mut new = Transcript::new(&home, "bbbb", "shop");
    record_resume(&home, old.close(), new.reply(2000, million_tokens("m1", "claude-haiku-4-5")));
    // Each new engine passes the executions on again.
    for _ in 0..2 {
        home.once(&[]);
        let run = home.json(&["execution", "show", "release-checks"]);
        assert_eq!((&run["usedTokens"], &run["sessionId"]), (&json!(1_000_000), &Value::Null));
    }
}

#[test]
fn the_session_after_an_agents_clear_takes_over_the_budget() {
    let home = Home::new();
    let mut old = Transcript::at(&home, 2000);
    home.ok(&["loop", "set", "shop", "--max-cost", "2"]);
    let mut new = Transcript::new(&home, "bbbb", "shop");
    new.reply(2000, million_tokens("m1", "claude-haiku-4-5"));
    let link = json!({"sessionId": old.close().id, "shortId": "aaaa0000", "costUsd": 0.0});
    let cleared = json!({"chain": {"earlier": [link]}, "at": null, "byAgent": true});
    let memory = json!({"seenAt": iso(millis_ago(0)), "cleared": cleared});
    let state = json!({"version": 1, "sessions": {&new.id: memory}});
    home.write(&format!("{STATE_DIR}/state.json"), state.to_string());
    let _daemon = home.daemon(&["--interval", "50ms"]);
    home.published("the alert", |status| kinds(status).contains(&"budget".to_owned()));
}

#[test]
fn a_budget_counts_a_guessed_price_and_says_when_it_cannot_be_checked() {
    for (model, alert) in [("claude-opus-5-9", "budget"), ("mystery", "cost")] {
        let home = Home::new();
        let mut transcript = Transcript::at(&home, 2000);
        let _agent = transcript.live("idle");
        home.ok(&["loop", "set", "shop", "--max-cost", "2"]);
        transcript.reply(2000, million_tokens("m1", model));
        assert!(home.once(&[]).contains(&alert.to_owned()), "{model}");
    }
}

#[test]
fn a_budget_in_tokens_says_when_it_cannot_be_checked() {
    let home = Home::new();
    let transcript = Transcript::at(&home, 2000);
    let _agent = transcript.live("idle");
    home.ok(&["loop", "set", "shop", "--max-tokens", "1000000"]);
    std::fs::remove_file(&transcript.path).unwrap();
    std::fs::create_dir(&transcript.path).unwrap();
    assert!(home.once(&[]).contains(&"cost".to_owned()));
}

#[test]
fn what_an_engine_has_counted_towards_a_budget_outlives_the_transcript() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 2000);
    home.ok(&["loop", "set", "shop", "--max-cost", "2"]);
    let mut child = transcript.subagent("aside", &json!({}));
    child.reply(2000, million_tokens("m1", "claude-haiku-4-5"));
    home.once(&[]);
    std::fs::remove_file(&child.path).unwrap();
    home.once(&[]);
    assert_eq!(home.json(&["loop", "evidence", "shop", "tried"])["usedTokens"], 1_000_000);
    transcript.reply(2000, million_tokens("m2", "claude-haiku-4-5"));
    assert_eq!(home.json(&["loop", "evidence", "shop", "again"])["usedTokens"], 2_000_000);
}

#[test]
fn spend_that_vanished_while_no_engine_ran_does_not_hide_later_spend_from_a_budget() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 2000);
    let mut child = transcript.subagent("aside", &json!({}));
    child.reply(2000, million_tokens("m1", "claude-haiku-4-5"));
    home.ok(&["loop", "set", "shop", "--max-cost", "2"]);
    std::fs::remove_file(&child.path).unwrap();
    assert!(!home.once(&[]).contains(&"budget".to_owned()));
    transcript.reply(2000, million_tokens("m2", "claude-haiku-4-5"));
    assert!(home.once(&[]).contains(&"budget".to_owned()));
}

#[test]
fn a_new_reply_is_not_taken_for_the_return_of_one_that_was_cut_off() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 2000);
    home.ok(&["loop", "set", "shop"]);
    let whole = std::fs::read(&transcript.path).unwrap();
    let small = billed("m1", "claude-haiku-4-5", json!({"input_tokens": 5, "output_tokens": 5}));
    transcript.reply(2000, small);
    home.once(&[]);
    std::fs::write(&transcript.path, whole).unwrap();
    home.once(&[]);
    transcript.reply(2000, million_tokens("m2", "claude-haiku-4-5"));
    assert_eq!(home.json(&["loop", "evidence", "shop", "tried"])["usedTokens"], 1_000_010);
}

#[test]
fn a_transcript_that_comes_back_longer_counts_once() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 2000);
    let _agent = transcript.live("idle");
    home.ok(&["loop", "set", "shop"]);
    home.once(&[]);
    let whole = std::fs::read(&transcript.path).unwrap();
    std::fs::write(&transcript.path, "").unwrap();
    home.once(&[]);
    std::fs::write(&transcript.path, whole).unwrap();
    transcript.reply(2000, million_tokens("m1", "claude-haiku-4-5"));
    assert_eq!(home.json(&["loop", "evidence", "shop", "tried"])["usedTokens"], 1_000_000);
}

#[test]
fn a_daemon_that_starts_again_counts_once_what_was_spent_and_reported_meanwhile() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 2000);
    let _agent = transcript.live("idle");
    home.ok(&["loop", "set", "shop"]);
    home.once(&[]);
    transcript.reply(2000, million_tokens("m1", "claude-haiku-4-5"));
    home.ok(&["loop", "evidence", "shop", "tried"]);
    let _daemon = home.daemon(&["--interval", "50ms"]);
    assert_eq!(home.heartbeats(3)["executions"][0]["usedTokens"], 1_000_000);
}

#[test]
fn a_filter_turns_off_no_budget_of_a_worker_that_it_selects() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 2000);
    assert_eq!(declare(&home, json!({"policy": {"maxCostUsd": 2}})).code, 0);
    report(&home, &["start audit --agent shop"]);
    transcript.reply(2000, million_tokens("m1", "claude-haiku-4-5"));
    assert!(home.once(&["--provider", "claude"]).contains(&"budget".to_owned()));
}

#[test]
fn a_budget_holds_when_the_engine_has_lower_prices_than_the_commands() {
    for declares_first in [true, false] {
        let home = Home::new();
        let mut transcript = Transcript::at(&home, 2000);
        transcript.reply(2000, million_tokens("m1", "claude-opus-5-6"));
        let declare = || home.ok(&["loop", "set", "shop", "--max-cost", "50"]);
        if declares_first {
            declare();
        }
        let _daemon =
            home.daemon(&["--interval", "50ms", "--model-price", "claude-opus-5-6=0/3/0"]);
        home.heartbeats(2);
        declare();
        transcript.reply(2000, million_tokens("m2", "claude-opus-5-6"));
        home.ok(&["loop", "evidence", "shop", "tried"]);
        let spent = home.heartbeats(3)["executions"][0]["costUsd"].as_f64().unwrap();
        assert_eq!(format!("{spent:.1}"), "3.0");
    }
}

#[test]
fn a_budget_that_was_set_on_an_old_session_counts_what_it_spends_once_reopened() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "aaaa", "shop");
    transcript.reply(2000, million_tokens("m1", "claude-haiku-4-5"));
    home.ok(&["loop", "set", &transcript.id, "--stale-after", "1ms"]);
    transcript.reply(2000, million_tokens("m2", "claude-haiku-4-5"));
    home.once(&[]);
    assert_eq!(read_json(&home.path("once.json"))["executions"][0]["usedTokens"], 1_000_000);
}

#[test]
fn a_discount_hides_nothing_that_was_spent_while_no_engine_ran() {
    const DISCOUNT: [&str; 2] = ["--model-price", "claude-opus-5-6=0/15/0"];
    for (has_counted, reports_a_step) in [(false, false), (true, false), (false, true)] {
        let home = Home::new();
        let mut transcript = Transcript::at(&home, 2000);
        if has_counted {
            home.ok(&["loop", "set", "shop"]);
            home.once(&DISCOUNT);
            home.ok(&["execution", "finish", "loop", "complete"]);
        }
        transcript.reply(2000, million_tokens("m1", "claude-opus-5-6"));
        home.ok(&["loop", "set", "shop", "--max-cost", "14"]);
        transcript.reply(2000, million_tokens("m2", "claude-opus-5-6"));
        if reports_a_step {
            home.ok(&[&["loop", "evidence", "shop", "tried"][..], &DISCOUNT].concat());
            transcript.reply(2000, million_tokens("m3", "claude-opus-5-6"));
        }
        home.once(&DISCOUNT);
        let spent = read_json(&home.path("once.json"))["executions"][0]["costUsd"].as_f64();
        assert_eq!(
            spent.map(f64::round),
            Some(if reports_a_step { 30.0 } else { 15.0 }),
            "{has_counted} {reports_a_step}"
        );
    }
}

#[test]
fn an_old_change_of_prices_makes_no_later_reply_dearer() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 2000);
    home.ok(&["loop", "set", "shop"]);
    home.once(&[]);
    home.configure(&json!({"model-price": ["claude-opus-5-6=0/50/0"]}));
    home.once(&[]);
    home.ok(&["execution", "finish", "loop", "complete"]);
    transcript.reply(2000, million_tokens("m1", "claude-opus-5-6"));
    home.ok(&["loop", "set", "shop"]);
    transcript.reply(2000, million_tokens("m2", "claude-haiku-4-5"));
    let spent = home.json(&["loop", "evidence", "shop", "tried"])["costUsd"].as_f64();
    assert_eq!(spent.map(f64::round), Some(5.0));
}

#[test]
fn a_new_price_for_another_model_makes_no_spend_cheaper() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 2000);
    transcript.reply(2000, million_tokens("m1", "claude-haiku-4-5"));
    home.ok(&["loop", "set", "shop"]);
    home.once(&[]);
    home.configure(&json!({"model-price": ["mystery=1/1/1"]}));
    transcript.reply(2000, million_tokens("m2", "claude-opus-5-6"));
    assert!(home.json(&["loop", "evidence", "shop", "tried"])["costUsd"].as_f64() > Some(19.9));
}

#[test]
fn a_new_price_applies_only_to_what_an_execution_spends_afterwards() {
    let home = Home::new();
    let price =
        |output: u32| home.configure(&json!({"model-price": [format!("mystery=0/{output}/0")]}));
    let mut transcript = Transcript::at(&home, 2000);
    transcript.reply(2000, million_tokens("m1", "mystery"));
    price(100);
    home.ok(&["loop", "set", "shop", "--max-cost", "2"]);
    home.once(&[]);
    for output in [200, 3] {
        price(output);
        assert!(!home.once(&[]).contains(&"budget".to_owned()));
        let step = ["loop", "evidence", "shop", "tried", "--model-price", "mystery=0/50/0"];
        assert!(home.json(&step)["costUsd"].as_f64().unwrap() < 0.01);
    }
    transcript.reply(2000, million_tokens("m2", "mystery"));
    assert!(home.once(&[]).contains(&"budget".to_owned()));
    home.ok(&["execution", "finish", "loop", "complete"]);
    home.once(&[]);
    assert!(read_json(&home.path(STATE_DIR).join("state.json"))["readings"].is_array());
}

#[test]
fn a_loop_of_calls_inside_a_subagent_is_flagged() {
    let home = Home::new();
    let transcript = Transcript::at(&home, 2000);
    let _agent = transcript.live("busy");
    let mut child = transcript.subagent("aside", &json!({"description": "Survey"}));
    (0..6).for_each(|_| _ = child.call("cat x").result("no such file", true));
    assert_eq!(home.once(&[]), ["loop"]);
    assert_has(home.read("once.json"), "in subagent Survey, the same Bash call");
}

#[test]
fn the_tool_is_added_to_an_agents_files_and_leaves_the_rest_of_them() {
    let home = Home::new();
    let config = "# mine\nmodel = \"x\"\n\n[mcp_servers.other]\ncommand = \"y\"\n";
    home.write(".codex/config.toml", config);
    home.write(".claude/settings.json", r#"{"permissions": {"allow": ["Bash"]}}"#);
    for (agent, file) in [
        ("codex", ".codex/config.toml"),
        ("claude", ".claude.json"),
        ("pi", ".pi/agent/extensions/agent-watchdog-executions.js"),
    ] {
        (0..2).for_each(|_| _ = home.ok(&["integrate", agent, "--with", "executions"]));
        assert_eq!(home.read(file).matches(BINARY).count(), 1, "{agent}");
        home.ok(&["integrate", agent, "--remove"]);
        assert!(!home.read(file).contains(BINARY));
    }
    assert_eq!(home.read(".codex/config.toml"), config);
    assert_eq!(
        read_json(&home.path(".claude/settings.json")),
        json!({"permissions": {"allow": ["Bash"]}})
    );
}
