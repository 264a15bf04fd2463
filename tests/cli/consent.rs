//! What a command may do when an agent runs it.

use std::process::Command;

use crate::support::*;

/// Runs the command as the child of a process that is called `claude`.
pub fn inside_agent(home: &Home, args: &[&str]) -> Ran {
    finish(&mut as_agent(home, args))
}

fn as_agent(home: &Home, args: &[&str]) -> Command {
    let agent = home.path("shell/claude");
    std::fs::create_dir_all(home.path("shell")).unwrap();
    let _ = std::os::unix::fs::symlink("/bin/sh", &agent);
    let mut command = Command::new(agent);
    command.args(["-c", "\"$@\"; exit $?", "-", env!("CARGO_BIN_EXE_agent-watchdog")]).args(args);
    command.env_clear().envs(home.environment());
    command
}

#[test]
fn an_agent_may_look_and_pause_but_gives_no_consent() {
    let home = Home::new();
    let _inbox = Inbox::at(&home, 310_000);
    let policy = json!({"name": "night", "when": "idle", "session": ["none"]});
    home.configure(
        &json!({"message-agents": true, "on-critical": ["handoff"], "confirm": "always", "policies": [policy]}),
    );
    let _daemon = home.daemon(&["--interval", "50ms"]);
    let held = home
        .published("the held message", |status| status["pending"][0]["needsConfirmation"] == true);
    let id = held["pending"][0]["id"].as_str().unwrap();
    for allowed in [&["status"][..], &["pending"], &["report"], &["policies", "pause", "night"]] {
        let ran = inside_agent(&home, allowed);
        assert_eq!(ran.code, 0, "{allowed:?}: {}", ran.err);
    }
    for forbidden in [
        &["pending", "confirm", id][..],
        &["pending", "reject", id],
        &["policies", "resume", "night"],
        &["answer", "shop", "--allow", "--yes"],
        &["resume", "shop", "--plain", "--yes"],
        &["dashboard", "pair"],
        &["config", "set", "cost-limit", "1000"],
        &["config", "unset", "confirm"],
        &["install", "--cost-limit", "1000"],
        &["install", "--no-config"],
        &["send", "shop", "hi", "--yes", "--state-file", home.path("other.json").to_str().unwrap()],
    ] {
        let ran = inside_agent(&home, forbidden);
        assert_eq!(ran.code, 1, "{forbidden:?}: {}", ran.err);
        assert!(ran.err.contains("only a person may"), "{forbidden:?}: {}", ran.err);
    }
    let status = home.heartbeats(2);
    assert_eq!(
        (&status["pending"][0]["id"], &status["policies"][0]["state"]),
        (&json!(id), &json!("paused"))
    );
}

#[test]
fn an_agent_cannot_run_an_engine_on_other_terms() {
    let home = Home::new();
    home.configure(&json!({"dry-run": true}));
    let (state, settings) =
        (home.path("other.json"), home.write("own.json", r#"{"message-agents": true}"#));
    for flag in [
        ["--state-file", state.to_str().unwrap()],
        ["--config", settings.to_str().unwrap()],
        ["--confirm", "never"],
    ] {
        let watch =
            |more: &[&str]| inside_agent(&home, &[&["watch", "--once"], &flag[..], more].concat());
        assert_has(watch(&[]).err, "only a person may");
        assert_eq!(watch(&["--dry-run"]).code, 0);
    }
    assert_eq!(inside_agent(&home, &["watch", "--once"]).code, 0);
    for variable in ["XDG_STATE_HOME", "XDG_CONFIG_HOME"] {
        let mut watch = as_agent(&home, &["watch", "--once"]);
        assert_has(finish(watch.env(variable, home.path("other"))).err, "only a person may");
    }
}

#[test]
fn an_agent_cannot_act_beside_a_daemon_that_has_another_state_file() {
    let home = Home::new();
    let _inbox = Inbox::at(&home, 2000);
    let _daemon = home.daemon(&["--state-file", home.path("night/state.json").to_str().unwrap()]);
    for command in [&["send", "shop", "hi", "--yes", "--message-agents"][..], &["watch", "--once"]]
    {
        assert_has(inside_agent(&home, command).err, "night/state.json");
    }
    let _usual = home.spawn(&["watch", "--no-status-file"]);
    wait_until("the usual engine", || home.path(STATE_DIR).join("state.json.sock").exists());
    let send = ["send", "shop", "hi", "--message-agents", "--dry-run"];
    assert!(!inside_agent(&home, &send).err.contains("only a person may"));
}

#[test]
fn an_agents_message_goes_but_is_no_turn_of_a_persons() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 50_000);
    home.configure(&json!({"message-agents": true, "cost-limit": 0.01, "on-limit": ["stop"]}));
    let _daemon = home.daemon(&["--interval", "50ms"]);
    home.published("the limit", |status| status["sessions"][0]["overLimit"].is_object());
    std::thread::scope(|scope| {
        let sending = scope.spawn(|| inside_agent(&home, &["send", "shop", "go on", "--yes"]));
        inbox.transcript.ago(0);
        assert_has(inbox.expect(50_000), "go on");
        assert_eq!(sending.join().unwrap().code, 0);
    });
    inbox.register(json!({"status": "busy"}));
    assert_has(inbox.expect(50_000), "budget");
}

#[test]
fn an_agent_cannot_say_yes_in_advance_through_the_tui() {
    let home = Home::new();
    home.configure(&json!({"message-agents": true}));
    inside_agent(&home, &["status"]);
    let mut command = pty::command(&home, &["tui"]);
    let shell =
        [home.path("shell/claude").into(), "-c".into(), "\"$@\"; exit $?".into(), "-".into()];
    command.get_argv_mut().splice(..0, shell);
    let mut tui = pty::Pty::start(command, pty::size(160, 30));
    tui.sees("No sessions").press("a").sees("only a person may confirm messages in advance");
    assert_eq!(tui.press("q").exit_code(), 0);
}

#[test]
fn an_agent_cannot_set_a_subagent_going_past_a_limit() {
    let home = Home::new();
    let inbox = Inbox::at(&home, 50_000);
    inbox.transcript.subagent("one", &json!({})).prompt("look").call("make");
    home.configure(&json!({"message-agents": true, "cost-limit": 0.01, "on-limit": ["interrupt"]}));
    let _daemon = home.daemon(&["--interval", "50ms"]);
    home.published("the limit", |status| status["sessions"][0]["overLimit"].is_object());
    assert_has(
        inside_agent(&home, &["send", "shop", "--subagent", "one", "more", "--yes"]).err,
        "over a limit",
    );
}

#[test]
fn a_script_that_an_agent_left_running_is_still_the_agents() {
    let home = Home::new();
    let _inbox = Inbox::at(&home, 50_000);
    for variable in ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "PI_SESSION_ID", "OPENCODE_PID"] {
        // An agent's commands have a session of their own, and so no terminal.
        let mut detached = Command::new("/usr/bin/perl");
        detached.args([
            "-MPOSIX",
            "-e",
            "setsid; exec @ARGV",
            BINARY,
            "config",
            "set",
            "cost-limit",
            "9",
        ]);
        let ran = finish(detached.env_clear().envs(home.environment()).env(variable, "1"));
        assert_has(ran.err, "only a person may");
    }
}
