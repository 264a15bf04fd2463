//! The history of spend, and `report`, `digest` and today's total, which are read from it.

use std::fs;

use rustix::process::Signal;

use crate::codex::rollout::{self, FIRST, Rollout, SECOND, TURN};
use crate::cost::{assert_cost, billed, dollar};
use crate::support::*;

pub const HISTORY: &str = ".local/state/agent-watchdog/history.db";

fn spend_at(transcript: &mut Transcript, time: &str) {
    transcript.clock = millis(&json!(time));
    transcript.prompt("go").reply(2000, dollar(time));
}

/// Each row as `label $cost`.
fn rows(report: &Value) -> Vec<String> {
    let row = |row: &Value| {
        format!(
            "{} ${:.2}",
            row["label"].as_str().unwrap(),
            row["usage"]["pricedCostUsd"].as_f64().unwrap()
        )
    };
    report["rows"].as_array().unwrap().iter().map(row).collect()
}

pub fn total(home: &Home) -> Value {
    home.json(&["report"])["total"].clone()
}

#[test]
fn a_period_holds_what_was_spent_in_it_and_not_a_sessions_lifetime() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    for time in ["01T10:00", "02T10:06", "02T10:07", "02T10:31", "03T00:00"] {
        spend_at(&mut transcript, &format!("2025-05-{time}:10Z"));
    }
    assert_eq!(
        rows(&home.json(&["report"])),
        ["2025-05-01 $1.00", "2025-05-02 $3.00", "2025-05-03 $1.00"]
    );
    let within = |since, until| home.json(&["report", "--since", since, "--until", until]);
    assert_eq!(rows(&within("2025-05-02", "2025-05-03")), ["2025-05-02 $3.00"]);
    assert_eq!(within("2025-05-02", "2025-05-03")["rows"][0]["turns"], 3);
    assert_cost(&within("2025-05-02 10:07", "2025-05-02 10:31")["total"], 1.0);
    assert_has(home.ok(&["report", "--since", "7d"]), "Nothing was spent since");
    assert_has(home.fails(2, &["report", "--since", "7"]), "such as 7d");
    assert_has(
        home.fails(2, &["report", "--since", "today", "--until", "yesterday"]),
        "must be later",
    );
}

#[test]
fn days_are_the_users_own_across_a_change_of_the_clocks() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    // 2 November has 25 hours in New York.
    for time in ["02T03:59", "02T04:00", "03T04:59", "03T05:00"] {
        spend_at(&mut transcript, &format!("2025-11-{time}:00Z"));
    }
    let days = |zone| {
        rows(
            &serde_json::from_str(&finish(home.command(&["report", "--json"]).env("TZ", zone)).out)
                .unwrap(),
        )
    };
    assert_eq!(
        days("EST5EDT,M3.2.0,M11.1.0"),
        ["2025-11-01 $1.00", "2025-11-02 $2.00", "2025-11-03 $1.00"]
    );
    assert_eq!(days("NPT-5:45"), ["2025-11-02 $2.00", "2025-11-03 $2.00"]);
}

#[test]
fn nothing_counts_twice_and_nothing_goes_with_its_transcript() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.prompt("the secret plan").reply(2000, dollar("m1"));
    assert_cost(&total(&home), 1.0);
    transcript.reply(2000, dollar("m1")).reply(2000, dollar("m2"));
    transcript.subagent("aside", &json!({})).reply(2000, dollar("m2")).reply(2000, dollar("m3"));
    assert_cost(&total(&home), 3.0);

    // A fork that does not mark what it copied, and then the first file moved and rewritten.
    let (mut fork, lines) =
        (Transcript::new(&home, "b", "shop"), fs::read_to_string(&transcript.path).unwrap());
    append(&fork.path, lines.replace(&transcript.id, &fork.id));
    fork.reply(2000, dollar("m4"));
    assert_cost(&total(&home), 4.0);
    fs::remove_file(&transcript.path).unwrap();
    append(&Transcript::new(&home, "a", "moved").path, format!("{{\"type\":\"mode\"}}\n{lines}"));
    assert_cost(&total(&home), 4.0);

    fs::remove_dir_all(home.path(".claude")).unwrap();
    assert_cost(&total(&home), 4.0);
    assert!(
        !String::from_utf8_lossy(&fs::read(home.path(HISTORY)).unwrap()).contains("secret plan")
    );
}

#[test]
fn a_transcript_that_is_begun_again_adds_to_what_the_old_one_held() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.prompt("go").reply(2000, dollar("m1")).reply(2000, dollar("m2"));
    let whole = fs::read_to_string(&transcript.path).unwrap();
    assert_cost(&total(&home), 2.0);
    // As a copy over it is seen, begun and done.
    for content in [whole.split_inclusive('\n').next().unwrap(), &whole] {
        fs::write(&transcript.path, content).unwrap();
        assert_cost(&total(&home), 2.0);
    }
    fs::remove_file(&transcript.path).unwrap();
    transcript.prompt("go on");
    assert_cost(&total(&home), 2.0);
    for (reply, sum) in [("m3", 3.0), ("m4", 4.0)] {
        transcript.reply(2000, dollar(reply));
        assert_cost(&total(&home), sum);
    }
}

#[test]
fn a_day_whose_history_cannot_be_read_is_not_taken_to_be_within_its_limit() {
    let home = Home::at_noon();
    let mut transcript = Transcript::new(&home, "aaaa", "shop");
    transcript.prompt("go").ago(0).reply(2000, dollar("m1"));
    let _agent = transcript.live("idle");
    total(&home);
    let history = rusqlite::Connection::open(home.path(HISTORY)).unwrap();
    history.pragma_update(None, "user_version", 99).unwrap();
    let policy = json!({"name": "night", "when": "idle", "session": ["aaaa"], "idle-for": "1s"});
    home.configure(&json!({"message-agents": true, "policies": [policy]}));
    let daemon = home.daemon(&["--daily-cost-limit", "5", "--interval", "1s"]);
    home.published("the policy's rest", |status| {
        status["spentTodayUsd"] == 1.0 && status["policies"].to_string().contains("not known")
    });
    daemon.stop(Signal::TERM);
    assert!(home.once(&["--daily-cost-limit", "1"]).contains(&"cost".to_owned()));
}

#[test]
fn readers_that_race_or_are_killed_leave_the_right_sum() {
    let home = Home::new();
    for session in 0..40 {
        let mut transcript = Transcript::new(&home, &format!("{session:02}"), "shop");
        (0..25)
            .for_each(|reply| _ = transcript.reply(2000, dollar(&format!("m{session}-{reply}"))));
    }
    let readers = [(); 3].map(|()| home.spawn(&["report"]));
    wait_until("a write", || home.path(HISTORY).exists());
    let [killed, mut first, mut second] = readers;
    killed.stop(Signal::KILL);
    assert!(first.0.wait().unwrap().success() && second.0.wait().unwrap().success());
    assert_cost(&total(&home), 1000.0);
}

#[test]
fn tokens_are_priced_on_reading_and_pi_keeps_its_own_costs() {
    let home = Home::new();
    Transcript::new(&home, "a", "shop")
        .reply(2000, billed("m1", "claude-opus-5-9", json!({"input_tokens": 1_000_000})));
    let used = rollout::usage(100_000, 0, 0);
    Rollout::new(&home, FIRST)
        .begin(TURN)
        .response("r1", "gpt-5.3-codex", &used)
        .count(&used, &used)
        .end();
    let spawn = json!({"source": {"subagent": {"thread_spawn": {"parent_thread_id": FIRST}}}, "parent_thread_id": FIRST, "session_id": FIRST});
    Rollout::with(&home, SECOND, spawn).begin(TURN).response("r2", "gpt-5.3-codex", &used).end();
    let reply = json!({"role": "assistant", "model": "claude-haiku-4-5", "usage": {"input": 5, "totalTokens": 5, "cost": {"total": 7.0}}});
    let lines = [
        json!({"type": "session", "id": "p", "timestamp": iso(millis_ago(9)), "cwd": "/shop"}),
        json!({"type": "message", "id": "1", "timestamp": iso(millis_ago(5)), "message": reply}),
    ];
    home.write(".pi/agent/sessions/--shop--/then_p.jsonl", format!("{}\n{}\n", lines[0], lines[1]));

    assert_has(home.run(&["report"]).err, "no price is known for claude-opus-5-9");
    assert_eq!(home.json(&["report", "--by", "session"])["rows"].as_array().unwrap().len(), 3);
    fs::remove_dir_all(home.path(".claude")).unwrap();
    let priced =
        home.json(&["report", "--by", "agent", "--model-price", "claude-opus-5-9=3/15/0.3"]);
    assert_eq!(rows(&priced), ["pi $7.00", "claude $3.00", "codex $0.35"]);
}

#[test]
fn worktrees_count_for_their_repository_and_no_name_is_a_formula() {
    let home = Home::new();
    home.write("=api/.git/HEAD", "ref: refs/heads/main\n");
    home.write("=api/.git/worktrees/fix/HEAD", "ref: refs/heads/fix\n");
    home.write("=api/.git/worktrees/fix/commondir", "../..\n");
    home.write("fix/.git", format!("gitdir: {}\n", home.path("=api/.git/worktrees/fix").display()));
    for (id, folder) in [("a", "=api"), ("b", "fix"), ("c", "x;@y, \"z\"")] {
        Transcript::new(&home, id, folder).reply(2000, dollar(id));
    }
    assert_eq!(rows(&home.json(&["report", "--by", "project"]))[0], "=api $2.00");
    let sheet = home.ok(&["report", "--by", "project", "--csv"]);
    assert_has(&sheet, ",'=api,0,2000000,0,0,0,2.000000,");
    assert_has(&sheet, r#","x;'@y, ""z""",0,"#);
}

#[test]
fn a_cache_that_went_cold_costs_what_a_warm_one_would_have_saved() {
    let home = Home::new();
    let written =
        |id| billed(id, "claude-haiku-4-5", json!({"cache_creation_input_tokens": 100_000}));
    Transcript::new(&home, "a", "shop")
        .ago(900)
        .reply(2000, written("m1"))
        .ago(800)
        .reply(2000, written("m2"))
        .ago(100)
        .reply(2000, written("m3"));
    // Only the third came after five minutes: $1.25 a million to write, against $0.10 to read.
    assert!((home.json(&["report"])["coldCacheCostUsd"].as_f64().unwrap() - 0.115).abs() < 1e-9);
}

#[test]
fn a_damaged_history_is_set_aside_and_a_later_one_is_left_alone() {
    let home = Home::new();
    Transcript::new(&home, "a", "shop").reply(2000, dollar("m1"));
    home.write(HISTORY, "no database ".repeat(100));
    assert_has(home.run(&["report"]).err, "history.db.broken");
    assert_cost(&total(&home), 1.0);
    assert!(home.read(&format!("{HISTORY}.broken")).starts_with("no database"));

    rusqlite::Connection::open(home.path(HISTORY))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let later = fs::read(home.path(HISTORY)).unwrap();
    assert_has(home.fails(1, &["report"]), "upgrade agent-watchdog");
    assert_cost(&crate::cost::usage(&home), 1.0);
    assert_eq!(fs::read(home.path(HISTORY)).unwrap(), later);
}

#[test]
fn status_starts_from_the_stored_totals_and_writes_none() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.reply(2000, dollar("m1"));
    crate::cost::usage(&home);
    assert!(!home.path(HISTORY).exists());
    transcript
        .prompt(&"x".repeat(9000))
        .reply(2000, dollar("m2"))
        .prompt(&"x".repeat(9000))
        .reply(2000, dollar("m3"));
    total(&home);
    // What has been read is not read again, so a change to it goes unseen.
    let lines = fs::read_to_string(&transcript.path).unwrap();
    fs::write(&transcript.path, lines.replace("\"m2\"", "\"m1\"")).unwrap();
    transcript.reply(2000, dollar("m4"));
    let stored = fs::read(home.path(HISTORY)).unwrap();
    assert_cost(&crate::cost::usage(&home), 4.0);
    assert_eq!(fs::read(home.path(HISTORY)).unwrap(), stored);
}

#[test]
fn todays_total_outlasts_its_sessions_and_the_daily_limit_is_told_once() {
    let home = Home::at_noon();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.ago(0).reply(2000, dollar("m1"));
    let flags = ["--interval", "1s", "--daily-cost-limit", "1.5"];
    let daemon = home.daemon(&flags);
    home.published("a dollar", |status| status["spentTodayUsd"] == 1.0);
    total(&home);
    fs::remove_file(&transcript.path).unwrap();
    Transcript::new(&home, "b", "shop").ago(0).reply(2000, dollar("m2"));
    home.published("both", |status| status["spentTodayUsd"] == 2.0 && row(status, "a").is_null());
    let told = || home.notified().iter().filter(|title| *title == "Daily cost limit").count();
    wait_until("the alert", || told() == 1);
    daemon.stop(Signal::TERM);

    fs::remove_dir_all(home.path(STATE_DIR).join("traces")).unwrap();
    let _daemon = home.daemon(&flags);
    assert_eq!(home.heartbeats(2)["spentTodayUsd"], 2.0);
    assert_eq!(told(), 1);
    assert_has(home.ok(&["events"]), "past the daily limit of $1.50");
}

#[test]
fn the_digest_says_that_a_held_message_needs_you() {
    let home = Home::new();
    home.configure(
        &json!({"message-agents": true, "on-critical": ["handoff"], "confirm": "always"}),
    );
    let _agent = Transcript::at(&home, 310_000).live("idle");
    home.once(&[]);
    for since in ["24h", "1ms"] {
        let told = home.ok(&["digest", "--since", since]);
        assert_has(told.lines().next().unwrap(), "Needs you: 1 message to confirm");
    }
}

#[test]
fn the_digest_puts_first_who_waits_and_counts_the_wait() {
    let home = Home::new();
    Transcript::new(&home, "b", "docs").prompt("go").reply(2000, dollar("m1")).close();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.ago(601).turn(18_000).prompt("go").call("rm -rf build");
    let agent = transcript.live("idle");
    transcript.register(&agent, json!({"status": "waiting", "waitingFor": "permission prompt"}));
    assert_eq!(home.once(&[]), ["blocked"]);
    let told = home.ok(&["digest"]);
    assert_has(&told, "2 turns · $0.04 · waited 10m for you · alerts: blocked");
    assert!(
        told.find("wants to run: rm -rf build").unwrap() < told.find("1 turn · $1.00").unwrap(),
        "{told}"
    );
}
