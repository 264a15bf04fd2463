//! A cost limit holds for as long as it is reached.

use crate::support::*;

const STOP: &str = "budget";

fn at_a_limit(home: &Home) -> (Inbox, Running) {
    let inbox = Inbox::at(home, 50_000);
    home.configure(
        &json!({"message-agents": true, "cost-limit": 0.01, "on-limit": ["notify", "stop"]}),
    );
    let daemon = home.daemon(&["--interval", "50ms"]);
    home.published("the alert", |status| kinds(status).contains(&"cost".to_owned()));
    (inbox, daemon)
}

fn wake(inbox: &mut Inbox) {
    let task = json!({"origin": {"kind": "task-notification"}});
    inbox.transcript.ago(0).user("<task-notification><summary>done</summary>", task).call("make");
    inbox.register(json!({"status": "busy"}));
}

#[test]
fn an_agent_that_wakes_itself_is_stopped_each_time_and_shown_as_stopped() {
    let home = Home::new();
    let (mut inbox, _daemon) = at_a_limit(&home);
    for _ in 0..3 {
        wake(&mut inbox);
        assert_has(inbox.expect(50_000), STOP);
        inbox.register(json!({"status": "idle"}));
        home.published("its rest", |status| status["sessions"][0]["overLimit"]["stopped"] == true);
    }
    let spent = home.session_with(&["--cost"])["usage"]["costUsd"].as_f64().unwrap();
    let stopped = format!("stopped: ${spent:.2} of $0.01");
    wait_until("its row", || home.ok(&["status"]).contains(&stopped));
    assert_has(home.ok(&["digest"]), &format!("shop (claude aaaa0000): {stopped}"));
}

#[test]
fn a_persons_own_turn_is_theirs_and_they_are_told() {
    let home = Home::new();
    let (mut inbox, _daemon) = at_a_limit(&home);
    inbox.transcript.ago(-1).prompt("one more thing").call("make");
    inbox.register(json!({"status": "busy"}));
    wait_until("the word", || home.notified().contains(&"Over the limit: shop".to_owned()));
    assert_eq!(home.heartbeats(3)["pending"], json!([]));
    assert_eq!(inbox.take(50_000), None);
}

#[test]
fn a_persons_own_shell_command_is_their_turn() {
    let home = Home::new();
    let (mut inbox, _daemon) = at_a_limit(&home);
    inbox.transcript.ago(-1).user("<bash-input>sleep 7</bash-input>", json!({}));
    inbox.register(json!({"status": "busy"}));
    wait_until("the word", || home.notified().contains(&"Over the limit: shop".to_owned()));
    assert_eq!(home.heartbeats(3)["pending"], json!([]));
    assert_eq!(inbox.take(50_000), None);
}

#[test]
fn short_sessions_that_spend_the_daily_limit_again_raise_an_alert() {
    let home = Home::at_noon();
    home.configure(&json!({"daily-cost-limit": 0.01, "on-limit": ["notify"]}));
    Transcript::new(&home, "first", "shop").ago(0).turn(300_000);
    let _daemon = home.daemon(&["--interval", "50ms"]);
    wait_until("the limit", || home.notified().contains(&"Daily cost limit".to_owned()));
    assert!(!home.notified().contains(&"Daily limit not kept".to_owned()));
    Transcript::new(&home, "second", "shop").ago(0).turn(300_000);
    wait_until("the next alert", || home.notified().contains(&"Daily limit not kept".to_owned()));
}

#[test]
fn an_old_session_that_an_agent_reopens_with_a_prompt_is_stopped() {
    for (is_prompt_among_flags, seconds_to_start) in [(false, 1), (true, 1), (true, 40)] {
        let home = Home::new();
        let (mut inbox, _daemon) = at_a_limit(&home);
        let id = inbox.transcript.id.clone();
        let launch = json!({
            "id": id, "provider": "claude", "cwd": "/", "at": iso(millis_ago(0)),
            "process": {"pid": 0, "start": 0}, "prompted": !is_prompt_among_flags, "byAgent": true,
        });
        home.write(&format!("{STATE_DIR}/state.json.launches/{id}.json"), launch.to_string());
        inbox.transcript.ago(-seconds_to_start).prompt("go on").call("make");
        inbox.register(json!({"status": "busy"}));
        assert_has(inbox.expect(50_000), STOP);
    }
}

#[test]
fn a_persons_turn_is_theirs_in_a_session_that_an_agent_started_and_has_messaged() {
    let home = Home::new();
    let (mut inbox, _daemon) = at_a_limit(&home);
    let id = inbox.transcript.id.clone();
    let launch = json!({
        "id": id, "provider": "claude", "cwd": "/", "at": iso(millis_ago(0)),
        "process": {"pid": 0, "start": 0}, "prompted": false, "byAgent": true,
    });
    home.write(&format!("{STATE_DIR}/state.json.launches/{id}.json"), launch.to_string());
    inbox.transcript.ago(-1).prompt("[agent-watchdog] begin").reply(20_000, json!({}));
    inbox.transcript.prompt("one more thing").call("make");
    inbox.register(json!({"status": "busy"}));
    wait_until("the word", || home.notified().contains(&"Over the limit: shop".to_owned()));
    assert_eq!(inbox.take(50_000), None);
}

#[test]
fn a_successor_that_was_reopened_keeps_its_predecessors_cost_when_old_records_are_removed() {
    let home = Home::new();
    let inbox = Inbox::at(&home, 20_000);
    let record = |became: &str, days: i64| {
        let launch = json!({
            "id": became, "provider": "claude", "cwd": "/", "at": iso(millis_ago(days * 86_400)),
            "process": {"pid": 0, "start": 0}, "prompted": false, "became": became,
            "chain": {"earlier": [{"sessionId": "first", "shortId": "first", "costUsd": 40}]},
        });
        home.write(&format!("{STATE_DIR}/state.json.launches/{became}.json"), launch.to_string())
    };
    let (reopened, recent, old) =
        (record(&inbox.transcript.id, 40), record("recent", 20), record("old", 40));
    let _daemon = home.daemon(&["--cost-limit", "40", "--interval", "50ms"]);
    wait_until("the old record to be removed", || !old.exists());
    assert!(home.heartbeats(3)["sessions"][0]["overLimit"]["spentUsd"].as_f64() > Some(40.0));
    assert!(reopened.exists() && recent.exists());
}

#[test]
fn an_unknown_release_counts_at_a_guess_and_an_unknown_family_is_an_alert() {
    for (model, limit, alert) in [
        ("claude-opus-5-9", "--cost-limit", "which is a guess"),
        ("claude-opus-5-9", "--daily-cost-limit", "which is a guess"),
        ("mystery", "--cost-limit", "no cost limit can stop it"),
        ("mystery", "--daily-cost-limit", "no cost limit can stop it"),
    ] {
        let home = Home::at_noon();
        let mut transcript = Transcript::new(&home, "aaaa", "shop");
        transcript.turn_with(
            20_000,
            json!({"message": {"model": model, "usage": {"output_tokens": 10_000_000}}}),
        );
        let _agent = transcript.live("idle");
        assert_eq!(home.once(&[limit, "5"]), ["cost"], "{model} {limit}");
        assert_has(home.ok(&["events"]), alert);
        assert_eq!(home.session_with(&["--cost"])["usage"]["costUsd"], Value::Null);
    }
}

#[test]
fn a_count_goes_on_after_clear_until_a_person_prompts() {
    let home = Home::new();
    let mut old = Transcript::at(&home, 50_000);
    let agent = old.live("idle");
    let limit = ["--cost-limit", "0.01"];
    assert_eq!(home.once(&limit), ["cost"]);
    let mut new = Transcript::new(&home, "bbbb", "shop");
    old.line(json!({"type": "cost-state"}));
    new.ago(0).user("<command-name>/clear</command-name>", json!({})).register(&agent, json!({}));
    home.once(&limit);
    assert_eq!(row(&home.status(), "b")["overLimit"]["limit"], "cost-limit");
    new.prompt("something else");
    home.once(&limit);
    assert_eq!(row(&home.status(), "b")["overLimit"], Value::Null);
}

#[test]
fn a_settings_file_that_is_emptied_or_deleted_lifts_no_limit() {
    for deleted in [false, true] {
        let home = Home::new();
        let (_inbox, _daemon) = at_a_limit(&home);
        let path = home.write(".config/agent-watchdog/config.json", "\n");
        if deleted {
            std::fs::remove_file(path).unwrap();
        }
        let status = home.published("the error", |status| status["configError"].is_object());
        assert_eq!(status["config"]["settings"]["cost-limit"], 0.01);
        assert!(kinds(&status).contains(&"config".to_owned()));
        home.ok(&["config", "set", "cost-limit", "2"]);
        home.published("the new limit", |status| status["config"]["settings"]["cost-limit"] == 2.0);
    }
}
