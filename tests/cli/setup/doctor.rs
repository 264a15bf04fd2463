use std::fs;
use std::os::unix::fs::symlink;

use rustix::process::Signal;

use super::managers::{CONFIG, systemd_install, with_systemd};
use crate::support::{
    BINARY, Home, Running, Transcript, Value, assert_has, files_under, finish, iso, json, merged,
    wait_until,
};

const REFUSE: &str = "echo 'Error: ERROR: Access denied' >&2; exit 1";

/// The check of this level that says `part`, with its fix. The exit code must agree with the faults.
#[track_caller]
fn finding(home: &Home, flags: &[&str], level: &str, part: &str) -> String {
    let ran = home.run(&[&["doctor", "--json"], flags].concat());
    let report: Value = serde_json::from_str(&ran.out).unwrap();
    let checks = report["checks"].as_array().unwrap();
    let faulty = checks.iter().any(|check| check["level"] == "fault");
    assert_eq!((ran.code, &report["ok"]), (i32::from(faulty), &json!(!faulty)));
    assert!(checks.iter().all(|check| check["level"] == "ok" || check["fix"].is_string()));
    let says = |check: &&Value| check["message"].as_str().unwrap().contains(part);
    let found = checks.iter().filter(says).find(|check| check["level"] == level);
    found.unwrap_or_else(|| panic!("no {level} says {part:?} in {report:#}")).to_string()
}

#[test]
fn a_fresh_machine_has_no_fault_and_is_left_as_it_was() {
    let home = Home::new();
    let out = home.ok(&["doctor"]);
    assert_has(&out, "nothing is watching\n         fix: agent-watchdog install, or without");
    assert_has(&out, "no faults");
    let mut written = files_under(&home.root);
    written.retain(|file| !file.starts_with(home.path("bin")) && *file != home.path("cmux.calls"));
    assert!(written.is_empty(), "{written:?}");
}

#[test]
fn a_broken_settings_file_is_a_fault_and_the_rest_still_runs() {
    let home = Home::new();
    Transcript::at(&home, 50_000);
    home.write(CONFIG, r#"{"warn-contxt": 5}"#);
    finding(&home, &[], "fault", "unknown setting \"warn-contxt\"");
    finding(&home, &[], "ok", "1 open session");
}

#[test]
fn folders_that_cannot_be_used_are_faults() {
    let home = Home::new();
    assert_has(finding(&home, &["--claude-dir", "nowhere"], "fault", "nowhere"), "claude-dir");
    home.write("file", "");
    let flags = ["--state-file", "file/state.json"];
    assert_has(finding(&home, &flags, "fault", "cannot be written"), "state-file");
}

#[test]
fn sessions_come_with_their_route_or_the_reason_they_were_skipped() {
    let home = Home::new();
    let _agent = Transcript::at(&home, 50_000).live("idle");
    Transcript::new(&home, "bbbb", "empty").line(json!({"type": "system"}));
    let route = finding(&home, &[], "note", "in shop is watched, but cannot be messaged");
    assert_has(route, "does not run in cmux, tmux or zellij");
    assert_has(finding(&home, &[], "ok", "skipped claude bbbb"), "holds no conversation");
    assert_has(finding(&home, &[], "note", "optional integration"), "integrate claude");

    for id in 10..21 {
        Transcript::new(&home, &format!("cc{id}"), "empty").line(json!({"type": "system"}));
    }
    finding(&home, &[], "ok", "skipped 2 more");
    finding(&home, &["--verbose"], "ok", "skipped claude cc20");
}

#[test]
fn a_notification_is_sent_only_when_asked_for() {
    let home = Home::new();
    home.ok(&["doctor"]);
    finding(&home, &["--test-notification", "--dry-run"], "note", "no test was sent");
    assert!(home.notified().is_empty());
    finding(&home, &["--test-notification"], "ok", "notify-send took a test");
    assert_eq!(home.notified(), ["agent-watchdog test"]);
    home.stand_in("notify-send", "echo no bus >&2; exit 1");
    finding(&home, &["--test-notification"], "fault", "notify-send failed: no bus");
}

#[test]
fn only_a_live_daemons_word_counts_for_what_it_can_reach() {
    let home = Home::new();
    let only_the_daemon = format!(
        "[ -n \"$AGENT_WATCHDOG_SERVICE\" ] || {{ echo '{{\"windows\": []}}'; exit; }}; {REFUSE}"
    );
    home.stand_in("cmux", &only_the_daemon);
    let mut watch = home.command(&["watch"]);
    let daemon = Running(watch.env("AGENT_WATCHDOG_SERVICE", "1").spawn().unwrap());
    home.published("the refusal", |status| status["problems"][0]["kind"] == "cmux");
    assert_has(finding(&home, &[], "fault", "the daemon reports: cmux refuses"), "Automation mode");
    daemon.stop(Signal::KILL);
    assert_has(home.ok(&["doctor"]), "nothing is watching");
    home.stand_in("cmux", REFUSE);
    finding(&home, &[], "fault", "cmux refuses this process");
}

#[test]
fn a_daemon_that_hangs_is_a_fault_and_a_reused_pid_is_no_daemon() {
    let home = Home::new();
    let daemon = home.daemon(&["--interval", "1s"]);
    daemon.signal(Signal::STOP);
    wait_until("the silence to count", || home.run(&["doctor"]).code == 1);
    finding(&home, &[], "fault", &format!("(pid {}) has published nothing", daemon.pid()));

    let older = merged(home.published("its status", Value::is_object), json!({"at": iso(0)}));
    home.write("older.json", older.to_string());
    finding(&home, &["--status-file", "older.json"], "note", "nothing is watching");
}

#[test]
fn an_installed_service_is_checked_against_the_machine_as_it_is_now() {
    let home = with_systemd(Home::named("50% $off"));
    symlink(BINARY, home.path("bin/agent-watchdog")).unwrap();
    home.ok(&systemd_install(&["--config", "my.json"]));
    assert!(!home.ok(&["doctor"]).contains("install` again"));
    finding(&home, &[], "note", "my.json, which was not checked");
    finding(&home, &[], "note", "what it can reach is unknown");
    let moved = finish(home.command(&["doctor"]).env("CLAUDE_CONFIG_DIR", home.path("work")));
    assert_has(moved.out, "work here, but not in the service");

    home.write("crashes", "");
    assert_has(finding(&home, &[], "fault", "is failing"), "journalctl");
    home.ok(&["service", "stop"]);
    assert_has(finding(&home, &[], "fault", "is stopped"), "service start");
    fs::remove_file(home.path("bin/agent-watchdog")).unwrap();
    finding(&home, &[], "fault", "bin/agent-watchdog, which is gone");
    home.write("no-bus", "");
    finding(&home, &[], "fault", "Failed to connect to bus");
}

#[test]
fn an_old_zellij_gets_a_note() {
    let home = Home::new();
    home.stand_in("zellij", "echo zellij 0.43.1");
    assert_has(home.ok(&["doctor"]), "note   zellij 0.43.1 cannot address its panes");
    home.stand_in("zellij", "echo zellij 0.45.1");
    assert!(!home.ok(&["doctor"]).contains("cannot address"));
}
