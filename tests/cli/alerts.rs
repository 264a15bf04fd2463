//! `watch`: alerts, notifications, pills, the lock and saved state.

use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;

use crate::support::*;

const STATE: &str = ".local/state/agent-watchdog/state.json";

/// A cmux that takes every command and lists these surfaces in one workspace.
pub fn cmux_with(home: &Home, surfaces: &[&str]) {
    let surfaces: Vec<Value> = surfaces.iter().map(|id| json!({"id": id})).collect();
    let tree = json!({"windows": [{"workspaces": [{"id": WORKSPACE, "panes": [{"surfaces": surfaces}]}]}]});
    home.stand_in("cmux", &format!("case \"$*\" in *tree*) echo '{tree}';; *) echo OK;; esac"));
}

#[test]
fn each_crossing_alerts_once_across_restarts_and_rearms_five_points_below() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    let steps: [(u64, &[&str]); 8] = [
        (139_000, &[]),
        (140_000, &["warn"]),
        (124_000, &[]),
        (150_000, &[]),
        (300_000, &["critical"]),
        (310_000, &[]),
        (280_000, &[]),
        (300_000, &["critical"]),
    ];
    for (tokens, raised) in steps {
        transcript.turn(tokens);
        assert_eq!(home.once(&[]), raised, "at {tokens}");
    }
    transcript.prompt("again").api_error().turn(310_000);
    assert!(home.once(&[]).is_empty(), "an error's zero usage must not re-arm");
    assert_eq!(
        home.notified(),
        ["Context warning: shop", "Context critical: shop", "Context critical: shop"]
    );
}

#[test]
fn blocked_error_and_finished_each_fire_once_an_occasion() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    let agent = transcript.live("idle");
    let flags = ["--notify-on", "blocked,error,finished", "--blocked-after", "10s"];
    let twice = || [home.once(&flags), home.once(&flags)].concat();
    assert!(twice().is_empty());
    transcript.register(&agent, json!({"status": "waiting", "waitingFor": "dialog open"}));
    assert!(twice().is_empty(), "a menu that the user opened");
    transcript
        .prompt("go")
        .call("rm x")
        .register(&agent, json!({"status": "waiting", "waitingFor": "permission prompt"}));
    assert_eq!(twice(), ["blocked"]);
    transcript.result("ok", false).api_error().register(&agent, json!({}));
    assert_eq!(twice(), ["error"]);
    transcript.turn(21_000).register(&agent, json!({}));
    assert_eq!(twice(), ["finished"]);
}

#[test]
fn blocked_is_left_to_cmux_where_it_has_notified() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    let agent = transcript.prompt("go").call("rm x").live("waiting");
    transcript
        .record(&agent, json!({"agentLifecycle": "needsInput", "lastSubtitle": "Permission"}));
    assert_eq!(home.once(&["--blocked-after", "1s"]), ["blocked"]);
    assert!(home.notified().is_empty());
}

#[test]
fn notifications_go_through_cmux_then_the_desktop() {
    let (home, agent) = (Home::new(), Running::named("claude"));
    Transcript::at(&home, 310_000).record(&agent, json!({}));
    cmux_with(&home, &[SURFACE]);
    home.once(&[]);
    let notify = home.calls("cmux").into_iter().find(|call| call[0] == "notify").unwrap();
    assert_eq!([&notify[2], &notify[6]], ["Context critical: shop", SURFACE]);
    assert_has(&notify[4], "context at 78% (310,000 of 400,000 tokens); it compacts at 367,000");
    assert!(home.notified().is_empty());

    home.stand_in(
        "cmux",
        "echo 'Error: Failed to write to socket (Broken pipe, errno 32)' >&2; exit 1",
    );
    home.once(&["--state-file", "fresh.json"]);
    assert_eq!(home.notified(), ["Context critical: shop"]);
    assert_has(
        read_json(&home.path("once.json"))["problems"][0]["fix"].to_string(),
        "Automation mode",
    );
}

#[test]
fn osascript_gets_the_text_as_arguments_to_a_fixed_script() {
    let home = Home::new();
    let folder = r#"x" & (do shell script "id") & "\"#;
    Transcript::new(&home, "a", folder).turn(150_000);
    home.stand_in("osascript", "");
    home.once(&[]);
    let call = &home.calls("osascript")[0];
    assert!(call[..7].iter().all(|part| !part.contains("shell")));
    assert_eq!(call[7], format!("Context warning: {folder}"));
}

#[test]
fn a_notification_that_reaches_nobody_is_a_published_problem() {
    let home = Home::new();
    Transcript::at(&home, 310_000);
    home.stand_in("notify-send", "echo 'no bus' >&2; exit 1");
    home.once(&[]);
    assert_has(
        read_json(&home.path("once.json"))["problems"].to_string(),
        "notify-send failed: no bus",
    );
}

#[test]
fn a_dry_run_decides_and_logs_but_touches_nothing() {
    let (home, agent) = (Home::new(), Running::named("claude"));
    Transcript::at(&home, 310_000).record(&agent, json!({}));
    cmux_with(&home, &[SURFACE]);
    let daemon = home.daemon(&["--dry-run"]);
    home.published("the simulated alert", |status| status["events"][0]["dryRun"] == true);
    daemon.stop(Signal::TERM);
    assert_has(home.read("daemon.log"), "warn  dry-run notify critical: shop");
    assert!(
        home.notified().is_empty()
            && home.calls("cmux").iter().all(|call| call.contains(&"tree".to_owned()))
    );
}

#[test]
fn once_prints_one_json_line_and_leaves_the_default_status_file_alone() {
    let home = Home::new();
    let transcript = Transcript::at(&home, 310_000);
    let ran = home.run(&["watch", "--once", "--json"]);
    let polled: Value = serde_json::from_str(&ran.out).unwrap();
    assert_eq!(
        (&polled["sessions"][0]["actions"][0]["type"], &polled["sessions"][0]["transcriptPath"]),
        (&json!("notify"), &json!(transcript.path))
    );
    assert_has(ran.err, "info  stopped");
    assert!(!home.path(".local/state/agent-watchdog/status.json").exists());
}

#[test]
fn a_shared_workspace_has_one_true_pill_which_goes_with_its_sessions() {
    let (home, first, second) = (Home::new(), Running::named("claude"), Running::named("claude"));
    let other = SURFACE.replace('7', "8");
    Transcript::at(&home, 310_000).record(&first, json!({}));
    Transcript::new(&home, "bbbb", "docs")
        .turn(40_000)
        .record(&second, json!({"surfaceId": other}));
    cmux_with(&home, &[SURFACE, &other]);
    let pill = || {
        home.calls("cmux")
            .into_iter()
            .rfind(|call| call[0].ends_with("-status"))
            .map(|call| call[..3].join(" "))
    };
    let daemon = home.daemon(&[]);
    wait_until("both figures", || pill().as_deref() == Some("set-status watchdog ctx 78% · 10%"));
    drop(first);
    wait_until("one figure", || pill().as_deref() == Some("set-status watchdog ctx 10%"));
    daemon.stop(Signal::KILL);
    drop(second);
    let _daemon = home.daemon(&[]);
    wait_until("the next engine to clear it", || {
        pill().as_deref() == Some("clear-status watchdog --workspace")
    });
}

#[test]
fn an_engine_that_has_waited_for_the_lock_starts_on_the_present_settings() {
    let home = Home::new();
    home.configure(&json!({"warn-context": 10}));
    let first = home.daemon(&[]);
    let second = home.spawn(&["watch", "--interval", "50ms"]);
    wait_until("the second to wait", || home.read("daemon.log").contains("waiting for it to stop"));
    home.configure(&json!({"warn-context": 60}));
    first.stop(Signal::KILL);
    let status = home.published("the takeover", |status| status["daemonPid"] == second.pid());
    assert_eq!(status["config"]["settings"]["warn-context"], 60);
    let starts = || home.read("daemon.log").matches("watching every 50ms (warn 60%").count();
    wait_until("its first line", || starts() == 1);
}

#[test]
fn one_engine_holds_the_lock_and_the_next_takes_over() {
    let home = Home::new();
    Transcript::at(&home, 310_000);
    let first = home.daemon(&[]);
    assert_has(
        home.fails(1, &["watch", "--once"]),
        &format!("another engine (pid {})", first.pid()),
    );
    let second = home.spawn(&["watch", "--interval", "50ms"]);
    wait_until("the second to wait", || home.read("daemon.log").contains("waiting for it to stop"));
    wait_until("the alert", || !home.notified().is_empty());
    first.stop(Signal::KILL);
    home.published("the second to take over", |status| status["daemonPid"] == second.pid());
    home.heartbeats(3);
    assert_eq!(home.notified().len(), 1);
}

#[test]
fn a_signal_brings_a_last_write_and_our_files_are_private() {
    for signal in [Signal::INT, Signal::TERM] {
        let home = Home::new();
        assert_eq!(home.daemon(&[]).stop(signal), Some(0));
        home.published("the last write", |status| status["stoppedAt"].is_string());
        for path in
            [".local/state/agent-watchdog", STATE, ".local/state/agent-watchdog/status.json"]
        {
            assert_eq!(home.path(path).metadata().unwrap().mode() & 0o077, 0, "{path}");
        }
        let log = files_under(&home.root).into_iter().find(|file| {
            file.file_name().unwrap().to_str().unwrap().starts_with("agent-watchdog.20")
        });
        assert_has(std::fs::read_to_string(log.unwrap()).unwrap(), "info  watching every 30s");
    }
}

#[test]
fn a_broken_or_newer_state_file_is_kept_aside() {
    for content in ["{\"version\": 1, \"sess", "{\"version\": 99}"] {
        let home = Home::new();
        Transcript::at(&home, 310_000);
        home.write(STATE, content);
        assert_eq!(home.once(&[]), ["critical"]);
        let aside = files_under(&home.path(".local/state"))
            .into_iter()
            .find(|file| file.to_str().unwrap().contains("broken"))
            .unwrap();
        assert_eq!(std::fs::read_to_string(aside).unwrap(), content);
        assert!(home.once(&[]).is_empty());
    }
}
