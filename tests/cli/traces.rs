//! History that outlives an engine, and replaying it.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;

use crate::support::pty::Pty;
use crate::support::*;

/// A run that sees a warning and then a critical, and is killed. Returns its trace.
fn run(home: &Home) -> PathBuf {
    let mut transcript = Transcript::at(home, 150_000);
    let daemon = home.daemon(&[]);
    home.published("the warning", |status| kinds(status) == ["warn"]);
    transcript.prompt("a secret").turn(310_000);
    wait_until("the critical", || home.ok(&["events"]).contains("critical"));
    daemon.stop(Signal::KILL);
    home.json(&["replay", "--list"])[0]["path"].as_str().unwrap().into()
}

#[test]
fn events_outlive_a_restart_and_can_be_followed() {
    let home = Home::new();
    assert_has(home.ok(&["events"]), "No events yet");
    assert_has(home.fails(1, &["replay"]), "there is no trace");
    let trace = run(&home);
    assert!(!std::fs::read_to_string(trace).unwrap().contains("secret"));
    let (_follower, _daemon) = (home.spawn(&["events", "--follow", "--json"]), home.daemon(&[]));
    Transcript::new(&home, "bbbb", "docs").turn(150_000);
    let followed = || {
        home.read("daemon.log")
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .map(|event| event["kind"].clone())
            .collect::<Vec<_>>()
    };
    wait_until("old and new events", || followed() == ["warn", "critical", "warn"]);
    assert_eq!(home.ok(&["events", "--session", "bbbb"]).lines().count(), 1);
    assert_has(home.ok(&["events", "--session", "docs"]), "takes ids and short ids");
}

#[test]
fn a_trace_cut_off_by_a_crash_plays_steps_and_controls_nothing() {
    let home = Home::new();
    append(&run(&home), "{\"at\":\"2026-12-25T1");
    let mut replay = Pty::run(&home, &["replay", "latest"]);
    replay
        .sees("REPLAY")
        .sees(" 78%!")
        .sees("paused")
        .press(",,,,,,")
        .sees(" 38% ")
        .sees(" 1/")
        .press("......")
        .sees(" 78%!");
    replay.press("h").sees("every control is off").press("2").sees("2 events");
    assert_eq!(replay.press("q").exit_code(), 0);
    home.write("newer.jsonl", "{\"version\":2}\n");
    assert_has(home.fails(1, &["replay", "newer.jsonl"]), "format version 2");
}

#[test]
fn old_traces_are_pruned_and_nothing_else_is() {
    let home = Home::new();
    let trace = run(&home);
    let stranger = home.write(".local/state/agent-watchdog/traces/mine.jsonl", "");
    for file in [&trace, &stranger] {
        std::fs::File::options()
            .write(true)
            .open(file)
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_hours(48))
            .unwrap();
    }
    home.once(&[]);
    assert!(trace.exists());
    home.once(&["--keep-traces", "1d"]);
    assert!(!trace.exists() && stranger.exists());
}
