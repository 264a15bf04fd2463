//! Rollouts recorded from the real Codex.

use super::mock::Server;
use crate::support::*;

fn install(home: &Home, sample: &std::path::Path, id: &str) -> std::path::PathBuf {
    let name = format!(".codex/sessions/2026/12/25/rollout-2026-12-25T16-00-00-{id}.jsonl");
    home.write(&name, std::fs::read(sample).unwrap())
}

#[test]
fn every_sample_gives_its_expected_values() {
    let mut checked = 0;
    let all = files_under(&repository("tests/samples/codex"));
    for list in all.iter().filter(|path| path.ends_with("expected.json")) {
        let cases = read_json(list);
        let cases = cases.as_object().unwrap();
        for (name, expected) in cases {
            let (home, id) = (Home::new(), expected["thread_id"].as_str().unwrap());
            let path = install(&home, &list.with_file_name(name), id);
            checked += 1;
            if let Some(parent) = expected["parent"].as_str() {
                let (name, _) = cases.iter().find(|(_, case)| case["thread_id"] == parent).unwrap();
                install(&home, &list.with_file_name(name), parent);
                check_child(&home.session(), expected);
                continue;
            }
            let server = Server::start(&home);
            let thread = json!({"id": id, "path": path, "status": expected["app_server_status"]});
            server.script().threads.push(thread);
            check(&home.session(), expected, name);
            check(&home.session_with(&["--cost"]), expected, name);
            // Without the server, only a turn's end is on record.
            if expected["app_server_status"]["type"] != "active" {
                server.crash();
                check(&home.session(), expected, name);
            }
        }
    }
    assert_eq!(checked, all.iter().filter(|path| path.extension().unwrap() == "jsonl").count());
}

fn check(session: &Value, expected: &Value, name: &str) {
    let lifecycle = match expected["state"].as_str().unwrap() {
        "working" => "running",
        "waiting_on_approval" => "needsInput",
        "interrupted" => "idle",
        same => same,
    };
    assert_eq!(session["lifecycle"], lifecycle, "{name}");
    assert_eq!(session["lifecycleDetail"] == "interrupted", expected["state"] == "interrupted");
    for (ours, theirs) in [
        ("contextTokens", "context_tokens"),
        ("contextWindow", "context_window"),
        ("model", "model"),
    ] {
        assert_eq!(session[ours], expected[theirs], "{name}");
    }
    assert_eq!(session["contextEstimated"], name == "cut-after-compact.jsonl", "{name}");
    assert_eq!([&session["compactsAt"], &session["modelWindow"]], [244_800, 272_000]);
    assert!(session["cacheExpiresAt"].is_null() && session["coldCacheCostUsd"].is_null());
    if let Some(screen) = expected["status_screen"].as_str() {
        let left = (100.0 - session["contextPct"].as_f64().unwrap()).round();
        assert!(screen.starts_with(&format!("{left}% left")), "{name}: {left}");
    }
}

fn check_child(parent: &Value, expected: &Value) {
    let mut children = parent["subagents"].as_array().unwrap().iter();
    let child = children.find(|child| child["id"] == expected["thread_id"]).unwrap();
    assert_eq!(child["state"], "finished");
    for (ours, theirs) in [
        ("contextTokens", "context_tokens"),
        ("model", "model"),
        ("effort", "effort"),
        ("name", "nickname"),
    ] {
        assert_eq!(child[ours], expected[theirs]);
    }
}

#[test]
fn subagents_show_what_was_requested_and_add_only_their_own_spend() {
    let home = Home::new();
    copy_tree(
        &repository("tests/samples/codex/subagents"),
        &home.path(".codex/sessions/2026/12/25"),
    );
    let session = home.session_with(&["--cost"]);
    let [inherits, fresh] = &session["subagents"].as_array().unwrap()[..] else {
        panic!("{session:#}")
    };
    assert_eq!([&inherits["task"], &fresh["task"]], ["child_2_1", "child_2_2"]);
    assert!(inherits["requestedModel"].is_null() && inherits["requestedEffort"].is_null());
    assert_eq!([&fresh["requestedModel"], &fresh["requestedEffort"]], ["gpt-6-luna", "high"]);
    assert_eq!([&inherits["usage"]["outputTokens"], &fresh["usage"]["outputTokens"]], [50, 50]);
    let responses: usize = files_under(&home.path(".codex/sessions"))
        .iter()
        .map(|file| std::fs::read_to_string(file).unwrap())
        .map(|content| content.matches(r#""type":"token_usage_record""#).count())
        .sum();
    assert_eq!(session["usage"]["outputTokens"], 50 * responses);
}

#[test]
fn a_fork_is_a_session_that_has_spent_only_its_own_tokens() {
    let home = Home::new();
    copy_tree(
        &repository("tests/samples/codex/resume-fork"),
        &home.path(".codex/sessions/2026/12/25"),
    );
    let status = home.json(&["status", "--cost"]);
    let output = |id| row(&status, id)["usage"]["outputTokens"].clone();
    assert_eq!([output("01a2ae03"), output("01a2ae04")], [100, 50]);
}
