//! The control socket: callers, tickets, subscriptions, and clients or daemons that go away.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::process::Signal;

use crate::support::pty::Pty;
use crate::support::socket::Socket;
use crate::support::*;

fn ask(home: &Home, request: &Value) -> Value {
    Socket::greeted(home, &json!("local")).ask(request)
}

fn message(inbox: &Inbox, text: &str) -> Value {
    json!({"prepare": {"control": {"target": {"sessionId": inbox.transcript.id}, "control": {"kind": "message"}, "text": text}}})
}

fn commit(prepared: &Value) -> Value {
    json!({"commit": prepared["ticket"]})
}

#[test]
fn nothing_goes_without_a_ticket_and_a_ticket_sends_what_was_shown_once() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 50_000);
    let _daemon = home.daemon(&["--message-agents"]);
    let prepared = ask(&home, &message(&inbox, "hello"));
    assert_eq!(
        (&prepared["preview"]["text"], inbox.take(50_000)),
        (&json!("[agent-watchdog] hello"), None)
    );
    assert_eq!(ask(&home, &json!({"commit": "guessed"}))["kind"], "refused");
    let unshown = json!({"perform": message(&inbox, "something else")["prepare"]});
    assert_eq!(ask(&home, &unshown)["kind"], "forbidden");

    let mut socket = Socket::greeted(&home, &json!("local"));
    socket.say(&commit(&prepared));
    assert_eq!(inbox.expect(50_000), "[agent-watchdog] hello");
    assert_has(socket.hear()["message"].to_string(), "delivered");
    assert_eq!(
        (&ask(&home, &commit(&prepared))["kind"], inbox.take(50_000)),
        (&json!("refused"), None)
    );

    inbox.register(json!({"status": "waiting"}));
    assert_eq!(ask(&home, &message(&inbox, "hello"))["ticket"], Value::Null);
}

#[test]
fn a_ticket_is_its_callers_own_and_no_device_overrides_the_master_switch() {
    let home = Home::new();
    let inbox = Inbox::at(&home, 50_000);
    let _daemon = home.daemon(&[]);
    let by = |caller: &Value, request: &Value| Socket::greeted(&home, caller).ask(request);
    let (agent, phone) = (json!("agent"), json!({"remote": "phone"}));
    let forced = merged(
        message(&inbox, "hi"),
        json!({"prepare": {"control": {"messageAgents": true, "caller": "local"}}}),
    );
    let ticket = ask(&home, &forced);
    assert!(ticket["ticket"].is_string());
    assert_eq!(by(&agent, &commit(&ticket))["kind"], "refused");
    assert_eq!(by(&agent, &json!({"perform": {"reject": "x"}}))["kind"], "forbidden");
    assert_eq!(by(&agent, &json!({"query": "pending"}))["pending"], json!([]));
    assert_eq!(by(&phone, &forced)["kind"], "forbidden");
    assert_has(by(&phone, &message(&inbox, "hi"))["reason"].to_string(), "messaging is off");
    assert_eq!(by(&phone, &commit(&ticket))["kind"], "refused");
}

#[test]
fn a_subscriber_gets_each_status_even_with_no_status_file() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 100_000);
    let _daemon = home.spawn(&["watch", "--no-status-file"]);
    let path = home.path(STATE_DIR).join("state.json.sock");
    wait_until("it to listen", || UnixStream::connect(&path).is_ok());
    let mut socket = Socket::greeted(&home, &json!("local"));
    let first = socket.ask(&json!({"query": "follow"}));
    assert_eq!(row(&first["status"], "a")["contextTokens"], 100_000);
    let mut tui = Pty::run(&home, &["tui"]);
    tui.sees("attached daemon running").sees(" 25% ");
    transcript.turn(120_000);
    while socket.hear()["status"]["sessions"][0]["contextTokens"] != 120_000 {}
    tui.sees(" 30% ");
}

#[test]
fn a_timeline_is_paged_back_to_its_start() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    for turn in 0..50 {
        transcript.prompt(&format!("turn {turn}")).reply(20_000, json!({}));
    }
    let _daemon = home.daemon(&[]);
    let (mut prompts, mut before) = (Vec::new(), Value::Null);
    while prompts.is_empty() || !before.is_null() {
        let paging = json!({"before": before, "limit": 14});
        let page = ask(
            &home,
            &json!({"query": {"timeline": {"target": {"sessionId": transcript.id}, "paging": paging}}}),
        );
        let entries =
            page["entries"].as_array().unwrap().iter().filter(|entry| entry["kind"] == "prompt");
        prompts.splice(..0, entries.map(|entry| entry["text"].clone()));
        before = page["before"].clone();
    }
    assert_eq!(prompts, (0..50).map(|turn| json!(format!("turn {turn}"))).collect::<Vec<_>>());
}

#[test]
fn what_a_client_asked_of_a_stopped_daemon_and_gave_up_on_is_not_done() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 50_000);
    home.configure(&json!({"message-agents": true, "policies": [{"name": "p", "when": "idle", "session": ["none"]}]}));
    let daemon = home.daemon(&["--interval", "50ms"]);
    let prepared = ask(&home, &message(&inbox, "too late"));
    let mut greeted = Socket::greeted(&home, &json!("local"));
    let mut pausing = Socket::greeted(&home, &json!("local"));
    daemon.signal(Signal::STOP);
    greeted.say(&commit(&prepared));
    pausing.say(&json!({"perform": {"pause": {"policy": "p", "paused": true}}}));
    drop((greeted, pausing));
    daemon.signal(Signal::CONT);
    wait_until("the pause to be dropped", || home.read("daemon.log").contains("has left"));
    daemon.signal(Signal::STOP);
    assert_has(home.fails(1, &["send", "shop", "hi", "--yes"]), "nothing was done");
    daemon.signal(Signal::CONT);
    assert_eq!(
        (&home.heartbeats(3)["policies"][0]["state"], inbox.take(50_000)),
        (&json!("active"), None)
    );
}

/// Runs a command against a daemon that gives these answers, one a line, and then hangs up.
fn against(answers: &[Value], args: &[&str]) -> String {
    let home = Home::new();
    std::fs::create_dir_all(home.path(STATE_DIR)).unwrap();
    let listener = UnixListener::bind(home.path(STATE_DIR).join("state.json.sock")).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let stream = listener.accept().unwrap().0;
            for (_, answer) in BufReader::new(&stream).lines().zip(answers) {
                writeln!(&stream, "{answer}").unwrap();
            }
        });
        home.fails(1, args)
    })
}

#[test]
fn a_change_that_gets_no_answer_is_not_called_a_refusal() {
    let said = against(&[json!({"Ok": {"nothing": null}})], &["pending", "reject", "1a2b3c"]);
    assert_has(said, "may or may not have been done");
}

#[test]
fn another_release_at_either_end_says_to_restart_the_service() {
    let first_release = json!({"type": "refused", "reason": "the request was not understood: unknown variant `hello`"});
    assert_has(against(&[first_release], &["pending"]), "restart the service");

    let home = Home::new();
    let _daemon = home.daemon(&[]);
    for line in [
        json!({"type": "perform", "sessionId": "a", "deed": {"kind": "stop"}}),
        json!({"type": "hello", "protocol": 2, "caller": "local"}),
    ] {
        assert_has(Socket::connect(&home).ask(&line)["reason"].to_string(), "restart the service");
    }
}

#[test]
fn when_it_cannot_be_told_whether_a_tui_is_open_a_handoff_waits_for_a_yes() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 310_000);
    home.configure(&json!({"message-agents": true, "on-critical": ["handoff"]}));
    std::fs::create_dir_all(home.path(STATE_DIR).join("state.json.attached")).unwrap();
    let _daemon = home.daemon(&[]);
    let status = home
        .published("the held message", |status| status["pending"][0]["needsConfirmation"] == true);
    assert_has(status["problems"].to_string(), "state.json.attached cannot be locked");
    assert_eq!(inbox.take(310_000), None);
}

#[test]
fn a_later_releases_names_cost_no_record() {
    let home = Home::new();
    Transcript::at(&home, 310_000);
    home.daemon(&[]).stop(Signal::TERM);
    let later_names = [
        ("critical", "dire"),
        ("claude", "newcomer"),
        ("idle", "dozing"),
        ("table", "oracle"),
        ("auto", "pigeon"),
        ("default", "cloud"),
    ];
    let status = home.path(STATE_DIR).join("status.json");
    for (known, later) in
        later_names.map(|(known, later)| (format!("{known:?}"), format!("{later:?}")))
    {
        assert_has(std::fs::read_to_string(&status).unwrap(), &known);
        for file in files_under(&home.path(STATE_DIR).join("traces")).iter().chain([&status]) {
            std::fs::write(file, std::fs::read_to_string(file).unwrap().replace(&known, &later))
                .unwrap();
        }
    }
    assert_has(home.ok(&["events"]), "context at 78%");
    for args in [["replay", "latest"], ["tui", "--attach"]] {
        Pty::run(&home, &args).sees("shop").sees(" 78%");
    }
    assert_has(home.fails(2, &["status", "--provider", "unknown"]), "claude");
}
