//! The command that `resume` would run.

use std::process::{Command, Stdio};

use crate::codex::rollout::{FIRST, Rollout};
use crate::cost::dollar;
use crate::support::*;

const KEY: &str = "sk-made-up-key";

/// A session with a handoff, whose process was started with these arguments.
fn started(home: &Home, arguments: &[&str], mode: &str) -> Running {
    let mut transcript = Transcript::new(home, "aaaa", "shop");
    transcript.user("go", json!({"permissionMode": mode})).turn_on("claude-sonnet-4-6[1m]", 20_000);
    home.write(&format!("shop/handoff-{}.md", transcript.id), "Next: test it.");
    let mut command = Command::new(home.idle_program("claude"));
    command.args(arguments).env_clear().env("ANTHROPIC_API_KEY", KEY);
    let agent = Running(command.stdin(Stdio::null()).spawn().unwrap());
    transcript.register(&agent, json!({}));
    agent
}

fn flags(home: &Home, more: &[&str]) -> String {
    let printed = home.json(&[&["resume", "shop", "--print"], more].concat());
    let words = printed["argv"].as_array().unwrap().iter().skip(2);
    words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn it_keeps_what_the_session_ran_with_and_drops_what_began_it() {
    let home = Home::new();
    let arguments = [
        "--model=opus",
        "--add-dir",
        "../a",
        "../b",
        "--resume",
        "old",
        "-p",
        "--dangerously-skip-permissions",
        "fix it",
    ];
    let _agent = started(&home, &arguments, "acceptEdits");
    assert_eq!(
        flags(&home, &["--keep-permissions"]),
        "--add-dir ../a ../b --allow-dangerously-skip-permissions --model claude-sonnet-4-6[1m] --permission-mode acceptEdits"
    );
    assert_eq!(flags(&home, &["--plain"]), "");
}

#[test]
fn bypass_does_not_outlive_the_restrictions_that_went_with_the_process() {
    let home = Home::new();
    let restricted = ["--dangerously-skip-permissions", "--disallowedTools", "Bash(git push:*)"];
    drop(started(&home, &restricted, "bypassPermissions"));
    assert_has(flags(&home, &[]), "--permission-mode default");
    let said = home.run(&["resume", "shop", "--print"]).err;
    assert_has(&said, "not carried over: its flags");
    assert_has(&said, "--keep-permissions");
    assert_has(flags(&home, &["--keep-permissions"]), "--permission-mode bypassPermissions");
}

#[test]
fn no_secret_is_shown() {
    let home = Home::new();
    let prompt = format!("use {KEY}");
    let _agent = started(
        &home,
        &["--settings", r#"{"env": {"TOKEN": "t0p"}}"#, "--system-prompt", &prompt],
        "default",
    );
    assert_has(flags(&home, &[]), "--settings <hidden> --system-prompt <hidden>");
    let asked = home.run(&["resume", "shop"]);
    assert_has(&asked.err, "may hold a secret");
    assert!(![KEY, "t0p"].iter().any(|secret| (asked.out.clone() + &asked.err).contains(secret)));
}

#[test]
fn cmuxs_own_settings_are_left_to_cmux_and_the_users_are_kept() {
    let hook = |command: &str| json!({"hooks": [{"type": "command", "command": command}]});
    let theirs = hook("\"${CMUX_CLAUDE_HOOK_CMUX_BIN:-cmux}\" hooks claude stop");
    let cmux =
        json!({"preferredNotifChannel": "notifications_disabled", "hooks": {"Stop": [theirs]}});
    let deny = merged(cmux.clone(), json!({"permissions": {"deny": ["Bash"]}}));
    let own_hook = merged(cmux.clone(), json!({"hooks": {"Stop": [theirs, hook("make")]}}));
    for (settings, kept) in [(cmux, false), (deny, true), (own_hook, true)] {
        let home = Home::new();
        let _agent = started(&home, &["--settings", &settings.to_string()], "default");
        assert_eq!(flags(&home, &[]).contains("--settings"), kept, "{settings}");
    }
}

#[test]
fn a_codex_successor_may_do_no_more_than_its_thread_last_could() {
    let chosen = |profile: &str| json!({"thread_settings": {"approval_policy": "on-request", "active_permission_profile": {"id": profile}}});
    for (approval, chosen_since, expected) in [
        ("never", None, "never --sandbox danger-full-access"),
        ("never", Some(chosen(":workspace")), "on-request --sandbox workspace-write"),
        ("never", Some(chosen("mine")), "on-request --sandbox read-only"),
        ("never", Some(chosen("usual")), "on-request --sandbox danger-full-access"),
        ("untrusted", None, "on-request --sandbox read-only"),
    ] {
        let home = Home::new();
        home.write(&format!("shop/handoff-{FIRST}.md"), "Next: test it.");
        let rollout = Rollout::with(&home, FIRST, json!({"cwd": home.path("shop")}));
        let sandbox = json!({"type": "danger-full-access"});
        rollout
            .turn(9_000)
            .line("turn_context", json!({"approval_policy": approval, "sandbox_policy": sandbox, "active_permission_profile": {"id": "usual"}}));
        if let Some(chosen) = chosen_since {
            rollout.event("thread_settings_applied", chosen);
        }
        assert_has(
            flags(&home, &["--keep-permissions"]),
            &format!("--ask-for-approval {expected}"),
        );
        assert!(!flags(&home, &[]).contains("danger-full-access"));
        let notes = home.run(&["resume", "shop", "--print"]).err;
        assert_eq!(
            notes.contains("permission profile"),
            !expected.contains("workspace"),
            "{notes}"
        );
    }
}

#[test]
fn codexs_plan_mode_counts_from_when_it_is_chosen() {
    let home = Home::new();
    home.write(&format!("shop/handoff-{FIRST}.md"), "Next: test it.");
    let rollout = Rollout::with(&home, FIRST, json!({"cwd": home.path("shop")}));
    let chosen = json!({"thread_settings": {"collaboration_mode": {"mode": "plan"}}});
    rollout.turn(9_000).event("thread_settings_applied", chosen);
    assert_has(home.run(&["resume", "shop", "--print"]).err, "Plan mode");
}

#[test]
fn what_a_resumed_session_spent_afterwards_counts_once_it_is_gone() {
    for left_at_a_dialog in [false, true] {
        let home = Home::new();
        let [mut old, mut new] = ["aaaa", "bbbb"].map(|id| Transcript::new(&home, id, "shop"));
        old.reply(2000, dollar("m1"));
        new.reply(2000, dollar("m2"));
        let link = json!({"sessionId": old.id, "shortId": "aaaa0000", "costUsd": 0.0});
        let launch = json!({
            "id": new.id, "provider": "claude", "cwd": "/", "at": iso(millis_ago(0)), "prompted": false,
            "process": {"pid": 0, "start": 0}, "chain": {"earlier": [link]},
            "dialog": left_at_a_dialog.then_some("Trust it?"), "became": (!left_at_a_dialog).then_some(&new.id),
        });
        home.write(&format!("{STATE_DIR}/state.json.launches/{}.json", new.id), launch.to_string());
        home.once(&[]);
        std::fs::remove_file(&old.path).unwrap();
        assert!(home.once(&["--cost-limit", "1.5"]).contains(&"cost".to_owned()));
    }
}
