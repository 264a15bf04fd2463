//! `answer` through Claude Code's hook, which these tests run as Claude Code does.

use std::io::{Read, Write};
use std::process::Stdio;

use crate::support::pty::Pty;
use crate::support::*;

const SETTINGS: &str = ".claude/settings.json";

/// A session at a permission prompt.
struct Prompt {
    home: Home,
    transcript: Transcript,
    agent: Running,
}

impl Prompt {
    fn new() -> Self {
        let home = Home::new();
        home.configure(&json!({"message-agents": true}));
        let mut transcript = Transcript::at(&home, 20_000);
        let agent = transcript.live("idle");
        transcript
            .prompt("go")
            .call("rm -rf build")
            .register(&agent, json!({"status": "waiting", "waitingFor": "permission prompt"}));
        Self { home, transcript, agent }
    }

    fn hook(&self, over: Value) -> Running {
        let mut input = json!({"session_id": self.transcript.id, "tool_name": "Bash"});
        if over["tool_input"].is_null() {
            input["tool_input"] = json!({"command": "rm -rf build\ngit push"});
        }
        let mut command = self.home.command(&["answer-hook", "claude"]);
        command.arg(self.home.path(".claude")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut hook = command.spawn().unwrap();
        hook.stdin.take().unwrap().write_all(merged(input, over).to_string().as_bytes()).unwrap();
        Running(hook)
    }

    /// A hook that waits, and its request's id.
    fn held(&self) -> (Running, String) {
        let (hook, id) = (self.hook(json!({})), || self.home.session()["now"]["requestId"].clone());
        wait_until("the request", || id().is_string());
        (hook, id().as_str().unwrap().to_owned())
    }
}

/// What the hook tells Claude Code once it has ended.
fn decision(mut hook: Running) -> Value {
    let mut printed = String::new();
    hook.0.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
    serde_json::from_str::<Value>(&printed).unwrap_or_default()["hookSpecificOutput"]["decision"]
        .take()
}

fn by_hook(decision: &Value) -> Value {
    let attachment = json!({"type": "hook_permission_decision", "decision": decision, "hookEvent": "PermissionRequest"});
    json!({"type": "attachment", "attachment": attachment})
}

#[test]
fn an_answer_that_the_keyboard_beat_is_not_called_done() {
    let allowed = json!({"type": "user", "permissionDecision": {"decision": "accept", "source": "user_temporary"}});
    let denied = json!({"type": "user", "toolDenialKind": "user-rejected"});
    for (ours, written, outcome) in [
        ("--deny", allowed, "it was allowed in its terminal first"),
        ("--allow", denied, "it was denied in its terminal first"),
        ("--deny", by_hook(&json!("allow")), "it was allowed by another hook first"),
        ("--deny", json!({"type": "system"}), "it is not known whether your answer was taken"),
    ] {
        let mut prompt = Prompt::new();
        let (hook, _) = prompt.held();
        let mut answering = prompt.home.spawn(&["answer", "shop", "--yes", ours]);
        assert!(decision(hook).is_object());
        prompt.transcript.line(written).register(&prompt.agent, json!({"status": "busy"}));
        assert_eq!(answering.0.wait().unwrap().code(), Some(1));
        assert_has(prompt.home.read("daemon.log"), outcome);
    }
}

#[test]
fn the_decision_about_a_call_beside_it_is_not_taken_for_its_own() {
    let mut prompt = Prompt::new();
    let other = "toolu_other";
    let call =
        json!({"type": "tool_use", "id": other, "name": "Bash", "input": {"command": "make"}});
    prompt
        .transcript
        .reply(20_000, json!({"message": {"stop_reason": "tool_use", "content": [call]}}));
    let hook = prompt.hook(json!({"tool_input": {"command": "rm -rf build"}}));
    wait_until("the request", || prompt.home.session()["now"]["requestId"].is_string());
    let mut answering = prompt.home.spawn(&["answer", "shop", "--yes", "--deny"]);
    assert!(decision(hook).is_object());
    let result = json!([{"type": "tool_result", "tool_use_id": other, "content": "built"}]);
    let allowed = json!({"permissionDecision": {"decision": "accept", "source": "user_temporary"}});
    let mut by_another_hook = by_hook(&json!("allow"));
    by_another_hook["attachment"]["toolUseID"] = other.into();
    prompt.transcript.user(result, allowed).line(by_another_hook).line(by_hook(&json!("deny")));
    prompt.transcript.register(&prompt.agent, json!({"status": "busy"}));
    assert_eq!(answering.0.wait().unwrap().code(), Some(0), "{}", prompt.home.read("daemon.log"));
}

#[test]
fn a_no_at_the_keyboard_is_not_missed_beside_a_call_on_the_same_file() {
    for (second_text, outcome) in
        [("two", "it was denied in its terminal first"), ("one", "it is not known whether")]
    {
        let mut prompt = Prompt::new();
        let input = |text| json!({"file_path": "a.txt", "content": text});
        let calls = [("first", "one"), ("second", second_text)]
            .map(|(id, text)| json!({"type": "tool_use", "id": id, "name": "Write", "input": input(text)}));
        prompt
            .transcript
            .reply(20_000, json!({"message": {"stop_reason": "tool_use", "content": calls}}));
        let hook = prompt.hook(json!({"tool_name": "Write", "tool_input": input("one")}));
        wait_until("the request", || prompt.home.session()["now"]["requestId"].is_string());
        let mut answering = prompt.home.spawn(&["answer", "shop", "--yes", "--allow"]);
        assert!(decision(hook).is_object());
        let result = json!([{"type": "tool_result", "tool_use_id": "first", "content": "no", "is_error": true}]);
        prompt.transcript.user(result, json!({"toolDenialKind": "user-rejected"}));
        prompt.transcript.register(&prompt.agent, json!({"status": "busy"}));
        assert_eq!(answering.0.wait().unwrap().code(), Some(1));
        assert_has(prompt.home.read("daemon.log"), outcome);
    }
}

#[test]
fn a_plan_is_followed_by_the_mode_that_asks() {
    let prompt = Prompt::new();
    let hook = prompt.hook(json!({"tool_name": "ExitPlanMode", "tool_input": {"plan": "Do it."}}));
    wait_until("the request", || prompt.home.session()["now"]["requestId"].is_string());
    let _answering = prompt.home.spawn(&["answer", "shop", "--yes", "--allow"]);
    assert_eq!(decision(hook)["updatedPermissions"][0]["mode"], "default");
    assert_has(prompt.home.read("daemon.log"), "manual mode");
}

#[test]
fn the_whole_request_is_shown_and_answered_once() {
    for (words, done, told) in [
        (&["--allow"][..], "allowed", json!({"behavior": "allow"})),
        (&["--deny", "not now"], "denied", json!({"behavior": "deny", "message": "not now"})),
    ] {
        let mut prompt = Prompt::new();
        let (hook, id) = prompt.held();
        let answer = [&["answer", "shop", "--request", &id, "--yes"], words].concat();
        let mut answering = prompt.home.spawn(&answer);
        assert_eq!(decision(hook), told);
        prompt
            .transcript
            .line(by_hook(&told["behavior"]))
            .register(&prompt.agent, json!({"status": "busy"}));
        assert!(answering.0.wait().unwrap().success());
        assert_has(prompt.home.read("daemon.log"), "git push");
        prompt.home.fails(1, &answer);
        assert_has(prompt.home.ok(&["events"]), &format!("{done} Bash"));
    }
}

#[test]
fn nothing_is_answered_without_consent_or_for_another_request() {
    let prompt = Prompt::new();
    let (home, (hook, _)) = (&prompt.home, prompt.held());
    assert_has(home.fails(2, &["answer", "shop", "--allow"]), "pass --yes");
    assert_has(
        home.fails(1, &["answer", "shop", "--allow", "-y", "--request", "old"]),
        "no longer",
    );
    assert_has(home.fails(1, &["answer", "shop", "Red", "-y"]), "give --allow or --deny");
    assert_has(home.ok(&["answer", "shop", "--allow", "-y", "--dry-run"]), "nothing was answered");
    home.configure(&json!({}));
    assert_has(home.fails(1, &["answer", "shop", "--allow", "-y"]), "message-agents");
    prompt.transcript.register(&prompt.agent, json!({"status": "busy"}));
    assert_eq!(decision(hook), Value::Null);
}

#[test]
fn a_daemons_dry_run_does_not_turn_answering_on() {
    let prompt = Prompt::new();
    let (home, (hook, _)) = (&prompt.home, prompt.held());
    home.configure(&json!({}));
    let _daemon = home.daemon(&["--dry-run", "--message-agents"]);
    assert_has(home.fails(1, &["answer", "shop", "--allow", "-y"]), "dry-run");
    prompt.transcript.register(&prompt.agent, json!({"status": "busy"}));
    assert_eq!(decision(hook), Value::Null);
}

#[test]
fn a_yes_to_a_request_that_has_since_changed_does_nothing() {
    let prompt = Prompt::new();
    let (first, _) = prompt.held();
    let mut asking = Pty::run(&prompt.home, &["answer", "shop", "--allow"]);
    asking.sees("Send this answer?");
    drop(first);
    let (second, _) = prompt.held();
    assert_eq!(asking.press("y\r").sees("no longer the open one").exit_code(), 1);
    prompt.transcript.register(&prompt.agent, json!({"status": "busy"}));
    assert_eq!(decision(second), Value::Null);
}

#[test]
fn an_answer_that_leaves_the_dialog_open_is_not_called_done() {
    let mut prompt = Prompt::new();
    let (hook, _) = prompt.held();
    let mut answering = prompt.home.spawn(&["answer", "shop", "--allow", "-y"]);
    prompt.transcript.line(by_hook(&decision(hook)["behavior"]));
    assert_eq!(answering.0.wait().unwrap().code(), Some(1));
    assert_has(prompt.home.read("daemon.log"), "still open");
}

#[test]
fn one_of_several_is_not_offered_unless_the_keyboard_is_known_to_be_untouched() {
    for other in [json!({}), json!({"agent_id": "a1"})] {
        let prompt = Prompt::new();
        let _hooks = (prompt.held(), prompt.hook(other));
        wait_until("the doubt", || prompt.home.session()["now"]["requestId"].is_null());
        assert_has(prompt.home.fails(1, &["answer", "shop", "--deny", "-y"]), "one of several");
    }
}

#[test]
fn the_tui_answers_behind_its_dialog() {
    let prompt = Prompt::new();
    let (hook, _) = prompt.held();
    let mut tui = Pty::run(&prompt.home, &["tui"]);
    tui.sees("wants to run").press("A").sees("Allow this, once?").sees("command:").press("y");
    assert_eq!(decision(hook), json!({"behavior": "allow"}));
}

#[test]
fn the_hook_holds_nothing_where_a_dialog_would_wait_for_it() {
    let prompt = Prompt::new();
    assert_eq!(decision(prompt.hook(json!({"agent_id": "a1"}))), Value::Null);
    assert_eq!(decision(prompt.hook(json!({"session_id": "unknown"}))), Value::Null);
    assert_has(
        prompt.home.fails(1, &["answer", "shop", "--allow", "-y"]),
        "integrate claude --with answers",
    );
}

#[test]
fn the_hook_goes_in_once_beside_the_users_own_and_comes_out_again() {
    let home = Home::new();
    let own = json!({"matcher": "Bash", "hooks": [{"type": "command", "command": "mine"}]});
    let before = json!({"model": "opus", "hooks": {"PermissionRequest": [own]}});
    let path = home.write(SETTINGS, before.to_string());
    for _ in 0..2 {
        home.ok(&["integrate", "claude", "--with", "answers"]);
        assert_eq!(read_json(&path)["hooks"]["PermissionRequest"].as_array().unwrap().len(), 2);
    }
    home.ok(&["integrate", "claude", "--remove"]);
    assert_eq!(read_json(&path), before);
    home.write(SETTINGS, r#"{"hooks": []}"#);
    assert_has(home.fails(1, &["integrate", "claude", "--with", "answers"]), "left as it is");
}
