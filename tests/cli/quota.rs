//! Usage windows, and sessions that a limit or an outage has stopped.

use crate::codex::rollout::{FIRST, Rollout};
use crate::support::*;

fn refused(transcript: &mut Transcript, error: &str, over: Value) {
    let message = json!({"role": "assistant", "model": "<synthetic>", "content": "No."});
    let record =
        json!({"type": "assistant", "isApiErrorMessage": true, "error": error, "message": message});
    transcript.prompt("go").line(merged(record, over));
}

fn at_limit(transcript: &mut Transcript, resets_in: i64) -> i64 {
    let resets = millis_ago(-resets_in) / 1000;
    let limits = json!({"quotaLimits": {"resetsAt": resets, "rateLimitType": "five_hour"}});
    refused(transcript, "rate_limit", limits);
    resets * 1000
}

#[test]
fn quota_shows_each_window_its_spenders_and_the_weeks_pace_and_outlives_the_transcript() {
    let (home, hours) = (Home::new(), |hours: i64| millis_ago(-hours * 3600) / 1000);
    assert_eq!(home.json(&["quota"]), json!({"accounts": []}));
    let limits = json!({"limit_id": "codex",
        "primary": {"used_percent": 85.0, "window_minutes": 300, "resets_at": hours(2)},
        "secondary": {"used_percent": 60.0, "window_minutes": 10_080, "resets_at": hours(120)}});
    let rollout = Rollout::new(&home, FIRST);
    rollout.event("token_count", json!({"rate_limits": limits})).turn(20_000);
    let text = home.ok(&["quota"]);
    for part in ["5-hour limit: 85% used", "weekly limit: 60% used", "it runs out first", "(codex "]
    {
        assert_has(&text, part);
    }
    assert_eq!(text.matches("pace").count(), 1);
    assert_has(home.ok(&["status"]), "Quota: codex 5h limit 85%, resets at ");
    assert_has(home.ok(&["status", "--format", "line"]), "codex 5h 85%");
    assert!(!home.ok(&["status", "--format", "line", "--warn-quota", "90"]).contains("5h"));
    assert_eq!((home.once(&[]), home.once(&[])), (vec!["quota".to_owned()], vec![]));
    std::fs::remove_file(&rollout.path).unwrap();
    let account = &home.json(&["quota"])["accounts"][0];
    assert_eq!(
        (&account["provider"], &account["rateLimits"][1]["usedPct"]),
        (&json!("codex"), &json!(60.0))
    );
}

#[test]
fn many_sessions_at_one_limit_are_one_alert() {
    let home = Home::new();
    let mut until = 0;
    let _agents = ["aaaa", "bbbb", "cccc"].map(|id| {
        let mut transcript = Transcript::new(&home, id, id);
        until = at_limit(transcript.turn(20_000), 3600);
        transcript.live("idle")
    });
    home.once(&[]);
    assert_eq!(home.notified(), ["Usage limit: claude"]);
    let status = home.status();
    let session = row(&status, "c");
    assert_eq!(
        (&session["lifecycle"], &session["limitedUntil"]),
        (&json!("error"), &json!(iso(until)))
    );
    assert_has(session["now"]["text"].as_str().unwrap(), "at its 5-hour limit until ");
}

#[test]
fn a_limit_is_still_an_error_alert_for_whoever_has_not_chosen_quota() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    at_limit(&mut transcript, 3600);
    let _agent = transcript.live("idle");
    home.once(&["--notify-on", "blocked,error"]);
    assert_eq!(home.notified(), ["Agent error: shop"]);
}

#[test]
fn only_a_failure_that_time_cures_is_queued_for_a_retry() {
    for (error, is_retried) in [
        ("server_error", true),
        ("rate_limit", true),
        ("authentication_failed", false),
        ("billing_error", false),
        ("unknown", false),
    ] {
        let home = Home::new();
        let mut inbox = Inbox::at(&home, 20_000);
        refused(inbox.transcript.ago(-1), error, json!({}));
        let _daemon =
            home.daemon(&["--interval", "50ms", "--message-agents", "--on-error", "notify,retry"]);
        let status = home.heartbeats(3);
        let expected = if is_retried { ("retrying", 1) } else { ("error", 0) };
        let state = status["sessions"][0]["displayState"].as_str().unwrap();
        assert_eq!((state, status["pending"].as_array().unwrap().len()), expected, "{error}");
    }
}

#[test]
fn an_agent_that_repeats_its_request_is_retrying_and_not_stalled() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    let request =
        json!({"type": "api-request", "querySource": "repl_main_thread", "requestDigest": "d"});
    transcript.prompt("go").line(request.clone());
    let _agent = transcript.live("busy");
    assert_eq!(home.session_with(&["--stall-after", "1ms"])["displayState"], "stalled");
    transcript.line(request);
    assert_eq!(home.session_with(&["--stall-after", "1ms"])["displayState"], "retrying");
    transcript.call("make");
    assert_eq!(home.session()["displayState"], "running");
}

#[test]
fn doctor_says_that_quota_limit_needs_the_tap() {
    let home = Home::new();
    Transcript::at(&home, 20_000);
    assert_has(home.run(&["doctor", "--quota-limit", "70"]).out, "quota-limit cannot be kept");
}

#[test]
fn report_sums_by_week_from_monday_and_by_month() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "aaaa", "shop");
    for day in ["2026-11-29", "2026-11-30", "2026-12-06"] {
        transcript.turn_with(20_000, json!({"timestamp": format!("{day}T12:00:00.000Z")}));
    }
    let keys = |by| {
        let rows = home.json(&["report", "--by", by])["rows"].take();
        rows.as_array().unwrap().iter().map(|row| row["key"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(keys("week"), ["2026-11-23", "2026-11-30"]);
    assert_eq!(keys("month"), ["2026-11", "2026-12"]);
}

#[test]
fn figures_that_claude_code_repeats_after_clear_or_a_rewind_are_not_a_new_reading() {
    let home = Home::new();
    let tap = |transcript: &Transcript, used: u64, tokens: u64| {
        let limits =
            json!({"five_hour": {"used_percentage": used, "resets_at": 4_000_000_000_u64}});
        let input = json!({"session_id": transcript.id, "context_window": {"total_input_tokens": tokens}, "rate_limits": limits});
        let input = std::fs::File::open(home.write("input", input.to_string())).unwrap();
        finish(
            home.command(&["tap", "claude", home.path(".claude").to_str().unwrap()]).stdin(input),
        );
    };
    let [mut rewound, mut cleared, mut busy] =
        ["aaaa", "bbbb", "cccc"].map(|id| Transcript::new(&home, id, id));
    rewound.ago(600).turn(20_000);
    busy.turn(20_000);
    cleared.ago(0).command("clear", "");
    let _agents = [&rewound, &cleared, &busy].map(|transcript| transcript.live("idle"));
    tap(&busy, 75, 20_000);
    tap(&rewound, 20, 18_000);
    tap(&cleared, 20, 0);
    assert_eq!(home.json(&["quota"])["accounts"][0]["rateLimits"][0]["usedPct"], 75.0);
}
