//! Live state and controls through the app server, and what happens when it misbehaves.

use rustix::process::Signal;

use super::mock::{Manner, Server};
use super::rollout::*;
use crate::support::*;

struct Bench {
    home: Home,
    server: Server,
    rollout: Rollout,
    client: Running,
    port: u16,
    _lock: std::fs::File,
}

fn bench() -> Bench {
    let home = Home::new();
    let (server, rollout) = (Server::start(&home), Rollout::new(&home, FIRST));
    let (client, port) = client(&home);
    rollout.turn(50_000);
    let lock = touch_lock(&home, FIRST, 60);
    lock.lock().unwrap();
    server.load(FIRST, &rollout, port);
    Bench { home, server, rollout, client, port, _lock: lock }
}

fn agreed<'a>(words: &[&'a str]) -> Vec<&'a str> {
    [words, &["--message-agents", "--yes"]].concat()
}

fn problems(status: &Value) -> Vec<&str> {
    let all = status["problems"].as_array().into_iter().flatten();
    let own = all.filter(|problem| problem["kind"] == "agent");
    own.map(|problem| problem["message"].as_str().unwrap()).collect()
}

fn can_send(status: &Value) -> bool {
    row(status, FIRST)["controls"]["send"]["available"] == true
}

#[test]
fn an_approval_needs_input_and_is_never_answered() {
    let bench = bench();
    bench.rollout.begin(TURN);
    bench.server.activate(&[]);
    let _daemon = bench.home.daemon(&["--interval", "1h"]);
    bench.home.published("a turn", |status| row(status, FIRST)["lifecycle"] == "running");
    bench.server.activate(&["waitingOnApproval"]);
    bench.home.published("the prompt", |status| row(status, FIRST)["lifecycle"] == "needsInput");
    assert_has(bench.home.fails(1, &agreed(&["send", FIRST, "yes"])), "needs input");
    assert_has(bench.home.fails(1, &agreed(&["interrupt", FIRST])), "needs input");
    assert!(bench.server.script().heard.iter().all(|sent| sent["method"].is_string()));
    assert_eq!(bench.server.calls("turn/"), [] as [Value; 0]);
}

#[test]
fn each_control_makes_the_call_that_fits_the_thread() {
    let Bench { home, server, rollout, .. } = &bench();
    home.ok(&agreed(&["retry", FIRST, "--model", "gpt-6-luna", "--effort", "high", "again"]));
    rollout.begin(TURN);
    server.activate(&[]);
    home.ok(&agreed(&["send", FIRST, "left a bit"]));
    home.ok(&agreed(&["interrupt", FIRST]));

    let [start, steer, interrupt] = &server.calls("turn/")[..] else { panic!("not three calls") };
    assert_eq!([&start["method"], &start["params"]["model"]], ["turn/start", "gpt-6-luna"]);
    assert_eq!(start["params"]["effort"], "high");
    assert_eq!([&steer["method"], &steer["params"]["expectedTurnId"]], ["turn/steer", TURN]);
    assert_has(steer["params"]["input"][0]["text"].as_str().unwrap(), "left a bit");
    assert_eq!(interrupt["params"], json!({"threadId": FIRST, "turnId": TURN}));
}

#[test]
fn a_mistyped_model_or_effort_never_reaches_the_thread() {
    let Bench { home, server, .. } = &bench();
    let retry = |flag, word| agreed(&["retry", FIRST, flag, word]);
    server.script().threads[0]["model"] = MODEL.into();
    assert_has(home.fails(1, &retry("--model", "high")), "one of gpt-6.3-astra, gpt-6-luna");
    assert_has(home.fails(1, &retry("--effort", "hgih")), "one of low, high");
    assert_eq!(server.calls("turn/"), [] as [Value; 0]);
    server.script().threads[0]["model"] = "local-small".into();
    home.ok(&retry("--model", "local-large"));
}

#[test]
fn a_rejected_call_is_unsent_and_a_cut_one_may_have_arrived() {
    let bench = bench();
    bench.server.script().manner = Manner::RejectsTurns;
    let rejected = bench.home.fails(1, &agreed(&["send", FIRST, "hello"]));
    assert!(rejected.contains("no such turn") && !rejected.contains("may not have"), "{rejected}");
    bench.server.script().manner = Manner::DiesOnTurns;
    assert_has(bench.home.fails(1, &agreed(&["send", FIRST, "hello"])), "may not have arrived");
    assert_eq!(bench.server.calls("turn/").len(), 2);
}

#[test]
fn a_faulty_server_is_one_problem_and_recovers_by_itself() {
    let Bench { home, server, .. } = &bench();
    let _daemon = home.daemon(&["--interval", "1h", "--message-agents"]);
    let faults = [
        (Some(Manner::Hangs), "does not answer"),
        (Some(Manner::HangsUp), "does not answer"),
        (Some(Manner::Garbles), "cannot read"),
        (Some(Manner::ChangesShape), "cannot read"),
        (None, "is not running"),
    ];
    // A running turn keeps the server being asked.
    server.activate(&[]);
    for (manner, words) in faults {
        home.published("health", |status| can_send(status) && problems(status).is_empty());
        match manner {
            Some(manner) => server.script().manner = manner,
            None => server.crash(),
        }
        let status = home.published(words, |status| !problems(status).is_empty());
        let [problem] = problems(&status)[..] else { panic!("{status:#}") };
        assert_has(problem, words);
        let session = row(&status, FIRST);
        assert_eq!(
            (&session["contextTokens"], &session["lifecycle"]),
            (&json!(50_000), &json!("idle"))
        );
        assert!(!can_send(&status));
        server.script().manner = Manner::Sound;
    }
    server.restart();
    home.published("recovery", |status| can_send(status) && problems(status).is_empty());
}

#[test]
fn a_server_that_no_client_needs_may_be_absent() {
    let Bench { home, server, client, .. } = bench();
    server.crash();
    assert_eq!(problems(&home.status()).len(), 1);
    client.stop(Signal::KILL);
    assert_eq!(problems(&home.status()), [] as [&str; 0]);
}

#[test]
fn a_port_is_asked_for_again_only_when_its_thread_is_reopened() {
    let bench = bench();
    let _daemon = bench.home.daemon(&["--interval", "1s", "--message-agents"]);
    bench.home.published("the tie", can_send);
    bench.home.heartbeats(3);
    assert_eq!(bench.server.calls("mcpServerStatus").len(), 1);

    bench.client.stop(Signal::KILL);
    bench.home.published("the end", |status| row(status, FIRST)["lifecycle"] == "ended");
    let (_second, port) = client(&bench.home);
    bench.server.script().threads[0]["port"] = port.into();
    touch_lock(&bench.home, FIRST, 0);
    bench.home.published("the new tie", can_send);
}

#[test]
fn a_client_shows_the_thread_that_it_last_turned_to() {
    let bench = bench();
    let second = Rollout::new(&bench.home, SECOND);
    bench.server.load(SECOND, second.turn(20_000), bench.port);
    for (opened, left, age) in [(SECOND, FIRST, 30), (FIRST, SECOND, 10)] {
        touch_lock(&bench.home, opened, age);
        let status = bench.home.status();
        assert_eq!([opened, left].map(|id| &row(&status, id)["lifecycle"]), ["idle", "ended"]);
        assert_has(bench.home.fails(1, &agreed(&["send", left, "hello"])), "ended");
    }
}

#[test]
fn a_session_whose_server_was_killed_has_not_ended_while_its_client_waits() {
    let home = Home::new();
    Rollout::new(&home, FIRST).turn(50_000);
    touch_lock(&home, FIRST, 60);
    let _waiting = client(&home);
    assert_eq!(home.session()["lifecycle"], "idle");
}

/// Gives the session a child that has finished and one that is running, which it returns.
fn with_children(bench: &Bench) -> Rollout {
    let child = |id| {
        bench.rollout.spawned(id, id);
        Rollout::with(&bench.home, id, json!({"parent_thread_id": FIRST}))
    };
    child(SECOND).turn(9_000);
    let running = child(THIRD);
    running.begin(TURN);
    let thread = json!({"id": THIRD, "sessionId": FIRST, "parentThreadId": FIRST, "path": running.path,
        "status": {"type": "active", "activeFlags": []}});
    bench.server.script().threads.push(thread);
    running
}

#[test]
fn each_subagent_has_its_own_controls() {
    let bench = bench();
    with_children(&bench);
    let session = bench.home.session_with(&["--message-agents"]);
    let controls = |id| {
        let children = session["subagents"].as_array().unwrap();
        &children.iter().find(|child| child["id"] == id).unwrap()["controls"]
    };
    assert_eq!(controls(SECOND)["interrupt"]["reason"], "it is not running");
    assert_eq!(
        [&controls(THIRD)["interrupt"]["available"], &controls(THIRD)["send"]["available"]],
        [true, false]
    );
    assert_eq!(session["controls"]["interruptSubagent"]["available"], true);
}

#[test]
fn a_child_that_awaits_approval_can_be_stopped_and_its_parent_gets_no_message() {
    let bench = bench();
    with_children(&bench);
    bench.server.script().threads[1]["status"]["activeFlags"] = json!(["waitingOnApproval"]);
    assert_has(bench.home.fails(1, &agreed(&["send", FIRST, "yes"])), "needs input");
    bench.home.ok(&agreed(&["interrupt", FIRST, "--subagent", THIRD]));
    assert_eq!(bench.server.calls("turn/")[0]["params"]["threadId"], THIRD);
}

#[test]
fn a_limit_interrupts_a_child_once_even_if_its_command_cannot_be_ended() {
    let bench = bench();
    with_children(&bench);
    bench.server.script().manner = Manner::EndsNoCommands;
    let limit = ["--cost-limit", "0.01", "--on-limit", "interrupt", "--message-agents"];
    let _daemon = bench.home.daemon(&[&limit[..], &["--interval", "1s"]].concat());
    bench.home.published("the event", |status| {
        status["events"].to_string().contains("its command may still be running")
    });
    assert_eq!(bench.home.heartbeats(3)["pending"], json!([]));
    let [only] = &bench.server.calls("turn/")[..] else { panic!("not one call") };
    assert_eq!([&only["method"], &only["params"]["threadId"]], ["turn/interrupt", THIRD]);
}

#[test]
fn a_turn_that_outlives_its_terminal_can_be_interrupted_and_not_messaged() {
    let Bench { home, server, rollout, client, _lock, .. } = bench();
    rollout.begin(TURN);
    server.activate(&[]);
    client.stop(Signal::KILL);
    assert_has(home.fails(1, &agreed(&["send", FIRST, "hello"])), "no live process");
    home.ok(&agreed(&["interrupt", FIRST]));
    assert_eq!(server.calls("turn/")[0]["method"], "turn/interrupt");
}

#[test]
fn we_connect_under_the_one_name_that_the_server_keeps_out_of_the_users_requests() {
    let bench = bench();
    bench.home.status();
    let client = &bench.server.calls("initialize")[0]["params"]["clientInfo"];
    assert_eq!([&client["name"], &client["title"]], ["codex_app_server_daemon", "agent-watchdog"]);
}

/// A thread that waits on this request, in the format of the schema that Codex 0.177.3 generates.
fn asking(method: &str, params: Value) -> Bench {
    let bench = bench();
    bench.rollout.begin(TURN);
    bench.server.activate(&["waitingOnApproval"]);
    let common =
        json!({"threadId": FIRST, "turnId": TURN, "itemId": "i", "startedAtMs": 1, "cwd": "/shop"});
    bench.server.script().asking =
        Some(json!({"id": 7, "method": method, "params": merged(common, params)}));
    bench
}

#[test]
fn wider_permissions_are_granted_as_asked_for_one_turn_or_not_at_all() {
    let wanted = json!({"network": {"enabled": true}, "fileSystem": {"write": ["/srv/data"]}});
    for (flag, granted) in [("--allow", wanted.clone()), ("--deny", json!({}))] {
        let params = json!({"permissions": wanted, "reason": "to fetch the data"});
        let Bench { home, server, .. } = &asking("item/permissions/requestApproval", params);
        let ran = home.run(&agreed(&["answer", FIRST, flag]));
        assert_eq!(ran.code, 0, "{}", ran.err);
        for shown in ["/srv/data", "network", "to fetch the data", "until this turn ends"] {
            assert_has(format!("{}{}", ran.out, ran.err), shown);
        }
        let answer = server.script().heard.iter().find_map(|sent| sent.get("result").cloned());
        assert_eq!(answer, Some(json!({"permissions": granted, "scope": "turn"})));
    }
}

#[test]
fn input_to_a_running_program_is_not_called_a_shell_command() {
    for (kind, tool) in
        [(Value::Null, "shell"), (json!("command"), "shell"), (json!("writeStdin"), "write_stdin")]
    {
        let params = json!({"command": "yes", "kind": kind});
        let bench = asking("item/commandExecution/requestApproval", params);
        assert_eq!(bench.home.session()["now"]["tool"], tool);
    }
    let params = json!({"command": "yes", "kind": "humanCommand"});
    let bench = asking("item/commandExecution/requestApproval", params);
    bench.home.fails(1, &agreed(&["answer", FIRST, "--allow"]));
}
