//! Context tokens and windows, as Claude Code itself shows them.

use crate::support::*;

fn window_of(session: &Value) -> (u64, &str) {
    (session["contextWindow"].as_u64().unwrap(), session["windowSource"].as_str().unwrap())
}

/// Loads a recorded scenario with a live process in place of the recorded one.
pub fn recorded(scenario: &std::path::Path) -> (Home, Running, Value) {
    let (home, agent) = (Home::new(), Running::named("claude"));
    copy_tree(&scenario.join("projects"), &home.path(".claude/projects"));
    let entry = read_json(&files_under(&scenario.join("sessions"))[0]);
    let entry = merged(
        entry,
        json!({"pid": agent.pid(), "procStart": null, "startedAt": millis_ago(-1), "messagingSocketPath": null}),
    );
    home.write(&format!(".claude/sessions/{}.json", agent.pid()), entry.to_string());
    (home, agent, read_json(&scenario.join("expected.json")))
}

#[test]
fn every_recorded_session_gives_claude_codes_own_figures() {
    let scenarios = std::fs::read_dir(repository("tests/samples/claude"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let scenarios: Vec<_> = scenarios.filter(|path| path.join("projects").exists()).collect();
    assert_eq!(scenarios.len(), 25);
    for scenario in scenarios {
        let name = scenario.file_name().unwrap().to_str().unwrap();
        let (home, _agent, mut expected) = recorded(&scenario);
        match name {
            // The status line says 0 here; we show Claude Code's estimate, and the cache is void.
            "compact" => {
                expected = merged(
                    expected,
                    json!({"context_tokens": 2945, "used_percentage": 1, "cache_expires_at": null}),
                );
            }
            // A rewind writes nothing until the next prompt.
            "rewind" => {
                expected =
                    merged(expected, json!({"context_tokens": 200_000, "used_percentage": 50}));
            }
            _ => {}
        }
        for flags in [&["status"][..], &["status", "--cost"]] {
            let status = home.json(flags);
            let session = row(&status, expected["session"].as_str().unwrap());
            assert_eq!(session["contextTokens"], expected["context_tokens"], "{name}");
            assert_eq!(
                session["contextPct"].as_f64().map(f64::round),
                expected["used_percentage"].as_f64(),
                "{name}"
            );
            let lifecycle = match expected["state"].as_str().unwrap() {
                "idle" if name == "api-error" => "error",
                "busy" => "running",
                "waiting" => "needsInput",
                other => other,
            };
            assert_eq!(session["lifecycle"], lifecycle, "{name}");
            assert_eq!(
                session["cacheExpiresAt"].is_null(),
                expected["cache_expires_at"].is_null(),
                "{name}"
            );
            if let Some(expires) = expected["cache_expires_at"].as_i64() {
                assert!(
                    (millis(&session["cacheExpiresAt"]) - expires * 1000).abs() <= 1100,
                    "{name}: {session:#}"
                );
                assert_eq!(session["modelWindow"], expected["window"], "{name}");
                assert_eq!(
                    session["model"],
                    expected["model"].as_str().unwrap().trim_end_matches("[1m]"),
                    "{name}"
                );
            }
            assert_eq!(status["problems"], json!([]), "{name}");
        }
    }
}

#[test]
fn context_is_the_last_prompt_without_output_against_the_window_that_counts() {
    let home = Home::new();
    Transcript::at(&home, 310_000);
    let session = home.session();
    assert_eq!(
        (&session["contextTokens"], &session["contextPct"], &session["level"]),
        (&json!(310_000), &json!(77.5), &json!("critical"))
    );
    assert_eq!(
        (window_of(&session), &session["modelWindow"], &session["compactsAt"]),
        ((400_000, "table"), &json!(1_000_000), &json!(367_000))
    );
}

#[test]
fn before_2_1_334_a_1m_model_has_its_whole_window() {
    let home = Home::new();
    Transcript::at(&home, 310_000).line(json!({"type": "system", "version": "2.1.228"}));
    assert_eq!(window_of(&home.session()), (1_000_000, "table"));
}

#[test]
fn the_1m_suffix_is_read_from_the_request_and_an_override_wins() {
    let home = Home::new();
    Transcript::new(&home, "a", "shop").turn_on("claude-sonnet-4-6[1m]", 150_000);
    assert_eq!(window_of(&home.session()), (1_000_000, "agent"));
    let overrides =
        ["--model-window", "claude-sonnet-4=300000", "--model-window", "claude-=250000"];
    assert_eq!(window_of(&home.session_with(&overrides)), (300_000, "override"));
}

#[test]
fn usage_past_a_window_proves_it_larger_even_after_a_compaction() {
    let home = Home::new();
    let model = "claude-sonnet-4-6";
    Transcript::new(&home, "a", "shop")
        .turn_on(model, 250_000)
        .compact(Some(3000))
        .turn_on(model, 30_000);
    assert_eq!(window_of(&home.session()), (1_000_000, "usage"));
}

#[test]
fn a_model_switch_forgets_what_was_learned_of_the_old_window() {
    let home = Home::new();
    Transcript::new(&home, "a", "shop")
        .turn_on("claude-sonnet-4-6", 250_000)
        .turn_on("claude-haiku-4-5", 100_000);
    let session = home.session();
    assert_eq!(
        (window_of(&session), &session["model"]),
        ((200_000, "table"), &json!("claude-haiku-4-5"))
    );
}

#[test]
fn unknown_models_are_guesses_and_cloud_ids_are_not() {
    for (model, window) in [
        ("claude-opus-7", (1_000_000, "guess")),
        ("claude-3-haiku-20240307", (123_456, "default")),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/abc", (123_456, "default")),
        ("us.anthropic.claude-opus-4-5-20251101-v1:0", (200_000, "table")),
    ] {
        let home = Home::new();
        Transcript::new(&home, "a", "shop").turn_on(model, 50_000);
        assert_eq!(
            window_of(&home.session_with(&["--context-window", "123456"])),
            window,
            "{model}"
        );
    }
}

#[test]
fn claude_codes_own_settings_choose_the_window() {
    let home = Home::new();
    Transcript::at(&home, 100_000);
    for (file, settings, window) in [
        (".claude/settings.json", json!({"autoCompactWindow": 500_000}), 500_000),
        (
            ".claude/settings.json",
            json!({"autoCompactWindow": 500_000, "modelSettings": {"claude-opus-5-6": {"autoCompactWindow": 600_000}}}),
            600_000,
        ),
        (
            "shop/.claude/settings.local.json",
            json!({"env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "300000"}}),
            300_000,
        ),
        (
            "shop/.claude/settings.local.json",
            json!({"env": {"CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}}),
            200_000,
        ),
    ] {
        home.write(file, settings.to_string());
        assert_eq!(window_of(&home.session()), (window, "agent-settings"), "{settings}");
    }
}

#[test]
fn a_huge_first_request_raises_the_window_until_a_compaction_even_in_a_long_file() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript
        .turn(250_000)
        .call("ls")
        .result(&"x".repeat(600_000), false)
        .turn(255_000)
        .turn(260_000);
    assert_eq!(window_of(&home.session()).0 / 100, 5319);
    transcript.compact(Some(3000)).turn(18_000);
    assert_eq!(window_of(&home.session()).0, 400_000);
}

#[test]
fn asking_for_the_cost_does_not_take_a_later_request_for_the_first() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    transcript
        .call("ls")
        .result(&"x".repeat(600_000), false)
        .turn(310_000)
        .turn(310_200)
        .turn(310_400);
    assert_eq!(window_of(&home.session_with(&["--cost"])), window_of(&home.session()));
    assert_eq!(window_of(&home.session()).0, 400_000);
}

#[test]
fn an_advisor_turn_counts_its_last_pass_only() {
    let home = Home::new();
    let pass = |kind: &str, read: u64| json!({"type": kind, "input_tokens": 5, "cache_read_input_tokens": read});
    let passes =
        json!([pass("message", 99_000), pass("message", 100_000), pass("advisor_message", 7)]);
    Transcript::at(&home, 90_000)
        .turn_with(200_000, json!({"message": {"usage": {"iterations": passes}}}));
    assert_eq!(home.session()["contextTokens"], 100_005);
}

#[test]
fn after_a_compaction_the_figure_is_an_estimate_or_unknown_and_the_model_stays() {
    for estimate in [Some(2900), None] {
        let home = Home::new();
        Transcript::at(&home, 310_000).compact(estimate);
        let session = home.session();
        assert_eq!(
            (&session["contextTokens"], &session["contextEstimated"]),
            (&json!(estimate), &json!(true))
        );
        assert_eq!((&session["model"], &session["level"]), (&json!(claude::MODEL), &json!("ok")));
    }
}

#[test]
fn errors_empty_usage_and_subagent_lines_change_no_figure() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 310_000);
    let figures = |session: Value| {
        ["contextTokens", "model", "cacheExpiresAt"].map(|key| session[key].clone())
    };
    let before = figures(home.session());
    let nothing =
        json!({"input_tokens": 0, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0});
    transcript.prompt("again").api_error().turn_with(5000, json!({"message": {"usage": nothing}}));
    transcript.reply(9000, json!({"isSidechain": true, "message": {"model": "claude-haiku-4-5"}}));
    transcript.subagent("a1", &json!({})).turn(7000);
    assert_eq!(figures(home.session()), before);
}

#[test]
fn odd_but_complete_lines_are_all_read() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 50_000);
    transcript
        .line(json!({"type": "new-kind", "error": {"deep": [1]}, "content": 7, "origin": "x"}));
    transcript.user(json!([{"type": "image"}, {"type": "text", "text": "as blocks"}]), json!({}));
    let usage = r#"{"input_tokens":60000,"cache_creation":null,"cache_read_input_tokens":null,"iterations":null}"#;
    let reply = format!(
        r#"{{"type":"assistant","cwd":null,"message":{{"id":"m","model":"claude-opus-5-6","stop_reason":"end_turn","content":"cut \ud83d","usage":{usage}}}}}"#
    );
    append(&transcript.path, format!("{reply}\r\n{{\"type\":\"assistant\",\"mess"));
    let status = home.status();
    assert_eq!(
        (&row(&status, "a")["contextTokens"], &row(&status, "a")["lifecycle"]),
        (&json!(60_000), &json!("idle"))
    );
    assert_eq!(status["problems"], json!([]));
}

#[test]
fn a_tail_of_bookkeeping_is_read_past_and_no_reply_is_unknown() {
    let home = Home::new();
    Transcript::at(&home, 120_000).line(json!({"type": "api-request-blob", "message": {"role": "user", "content": "x".repeat(3_000_000)}}));
    Transcript::new(&home, "bbbb", "docs").prompt("hello");
    let status = home.status();
    assert_eq!(
        (&row(&status, "a")["contextTokens"], &row(&status, "a")["lifecycle"]),
        (&json!(120_000), &json!("idle"))
    );
    assert_eq!(
        (&row(&status, "b")["contextTokens"], &row(&status, "b")["contextPct"]),
        (&Value::Null, &Value::Null)
    );
}
