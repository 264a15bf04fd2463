//! Receipts, the guard and the moment of a send, when things go wrong halfway.

use rustix::process::Signal;

use crate::messages::{in_cmux, sent_by, typed};
use crate::support::*;

fn send<'a>(what: &[&'a str]) -> Vec<&'a str> {
    [&["send", "shop", "--yes", "--message-agents"], what].concat()
}

/// Changes one case of the stand-in cmux.
fn rewrite_cmux(home: &Home, from: &str, to: &str) {
    let script = home.read("bin/cmux");
    assert_has(&script, from);
    home.stand_in("cmux", script.replace(from, to).splitn(4, '\n').last().unwrap());
}

#[test]
fn one_messages_arrival_is_no_receipt_for_the_next() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 50_000);
    inbox.transcript.prompt("work");
    inbox.register(json!({"status": "busy"}));
    let _daemon = home.daemon(&["--interval", "50ms"]);
    assert_has(home.ok(&send(&["first"])), "has not read it yet");
    let stop = std::thread::scope(|scope| {
        let stop = scope.spawn(|| home.ok(&send(&["--stop"])));
        wait_until("the stop to go", || {
            home.read(&format!("{STATE_DIR}/state.json")).contains("Begin nothing new")
        });
        let line = json!({"type": "queue-operation", "operation": "enqueue", "content": "[agent-watchdog] first"});
        inbox.transcript.line(line);
        stop.join().unwrap()
    });
    assert!(!stop.contains("delivered"), "{stop}");
    let events = home.ok(&["events"]);
    assert!(events.contains("sent message") && !events.contains("sent stop"), "{events}");
}

#[test]
fn text_that_arrives_with_a_persons_key_is_called_altered() {
    let home = Home::new();
    let _agent = in_cmux(&home, "0.65.0", "");
    rewrite_cmux(&home, "send-key) ", "send-key) printf y >>~/box; ");
    assert_has(home.fails(1, &send(&["hi"])), "was altered");
    assert!(!home.ok(&["events"]).contains("message-sent"));
}

#[test]
fn a_persons_own_send_leaves_automatic_handoffs_on() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 50_000);
    home.configure(
        &json!({"message-agents": true, "on-critical": ["handoff"], "confirm": "never"}),
    );
    sent_by(&home, &mut inbox, &send(&["go"]));
    let _daemon = home.daemon(&[]);
    assert_has(inbox.expect(310_000), "Save a handoff");
}

#[test]
fn after_turn_does_not_wait_for_background_subagents() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 50_000);
    inbox.transcript.line(
        json!({"type": "system", "subtype": "turn_duration", "pendingBackgroundAgentCount": 2}),
    );
    inbox.register(json!({"status": "busy"}));
    assert_has(
        home.fails(1, &["interrupt", "shop", "--yes", "--message-agents"]),
        "only its subagents are running",
    );
    assert_eq!(
        sent_by(&home, &mut inbox, &send(&["next", "--after-turn"])).0,
        "[agent-watchdog] next"
    );
}

#[test]
fn a_stopping_engine_stays_for_a_slow_echo_and_presses_enter() {
    let home = Home::new();
    let _agent = in_cmux(&home, "0.65.0", "");
    // The text takes longer to show than the engine waits for anything else.
    rewrite_cmux(
        &home,
        "printf %s \"$5\" >>~/box;",
        "(sleep 3.8; printf %s \"$5\" >>~/box) >/dev/null 2>&1 &",
    );
    let daemon = home.daemon(&[]);
    let _command = home.spawn(&send(&["hi"]));
    wait_until("the paste", || !typed(&home).is_empty());
    daemon.stop(Signal::TERM);
    assert_eq!(typed(&home), ["paste [agent-watchdog] hi", "send-key enter"]);
}

#[test]
fn an_automatic_message_is_not_typed_while_its_terminal_gets_keys() {
    let home = Home::new();
    let (mut transcript, mut agent) = in_cmux(&home, "0.65.0", "");
    transcript.turn(310_000);
    let _daemon = home.daemon(&[
        "--message-agents",
        "--on-critical",
        "handoff",
        "--handoff-message",
        "save",
        "--interval",
        "50ms",
    ]);
    let mut waits_for = |reason: &str| {
        wait_until(reason, || {
            agent.press("x\x04");
            home.read(&format!("{STATE_DIR}/status.json")).contains(reason)
        });
    };
    waits_for("a pause in the typing");
    waits_for("someone is typing");
    assert!(typed(&home).is_empty());
    wait_until("it to go once the keys have stopped", || typed(&home).len() == 2);
}

#[test]
fn an_alert_that_cmux_would_hide_or_erase_goes_to_the_desktop() {
    let notified_through_cmux =
        |home: &Home| home.calls("cmux").iter().any(|call| call[0] == "notify");
    for (status, on_desktop) in [("idle", 0), ("busy", 1)] {
        let home = Home::new();
        let (mut transcript, agent) = in_cmux(&home, "0.64.22", "");
        let pid: u32 = agent.screen().split(' ').next().unwrap().parse().unwrap();
        transcript
            .turn(310_000)
            .register(&Running::named("claude"), json!({"pid": pid, "status": status}));
        home.once(&[]);
        assert_eq!((notified_through_cmux(&home), home.notified().len()), (true, on_desktop));
    }
    let home = Home::new();
    home.stand_in("cmux", r#"echo '{"windows": []}'"#);
    Transcript::at(&home, 310_000);
    home.once(&[]);
    assert_eq!((notified_through_cmux(&home), home.notified().len()), (false, 1));
}

#[test]
fn a_closed_cmux_is_no_problem_in_either_wording() {
    let home = Home::new();
    home.stand_in("cmux", "echo 'Error: No live cmux socket found. Tried: /none' >&2; exit 1");
    assert_eq!(home.status()["problems"], json!([]));
}

#[test]
fn a_queued_message_that_was_taken_back_does_not_hide_its_repeat() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 50_000);
    for operation in ["enqueue", "popAll"] {
        inbox.transcript.line(json!({"type": "queue-operation", "operation": operation, "content": "[agent-watchdog] go"}));
    }
    sent_by(&home, &mut inbox, &send(&["go"]));
    assert_has(home.ok(&["events"]), "sent message");
}

#[test]
fn a_message_that_was_queued_when_the_session_closed_does_not_hide_its_repeat() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 50_000);
    let queued = json!({"type": "queue-operation", "operation": "enqueue", "content": "[agent-watchdog] go"});
    inbox.transcript.line(queued).close().turn(50_000);
    sent_by(&home, &mut inbox, &send(&["go"]));
    assert_has(home.ok(&["events"]), "sent message");
}

#[test]
fn a_cmux_that_we_do_not_know_is_a_problem_and_a_refusal_is_one_in_any_language() {
    let unknown = "does not know cmux's command line";
    for (script, message) in [
        ("echo 'error: unknown resource scope \"tree\"' >&2; exit 1", unknown),
        ("echo 'Error: Unknown command' >&2; exit 2", unknown),
        (r#"echo '{"terminals": []}'"#, unknown),
        (r#"echo '{"windows": [{"workspaces": [{"panes": [{"surfaces": [{}]}]}]}]}'"#, unknown),
        ("echo 'Fehler: Zugriff verweigert' >&2; exit 1", "cmux refuses this process"),
    ] {
        let home = Home::new();
        home.stand_in("cmux", script);
        assert_has(home.status()["problems"][0]["message"].as_str().unwrap(), message);
        assert_has(home.run(&["doctor"]).out, message);
        home.configure(&json!({"cmux-path": "/dev/null"}));
        assert_eq!(home.status()["problems"], json!([]));
    }
}

#[test]
fn the_screen_and_not_the_wording_tells_that_cmuxs_guard_refused() {
    for (paste, outcome) in [
        ("printf mine >~/box; echo 'Fehler: Entwurf' >&2; exit 1", "skipped message"),
        (
            r#"printf %s "$5" >~/box; echo 'so nothing was sent' >&2; exit 1"#,
            "may not have arrived",
        ),
    ] {
        let home = Home::new();
        let _agent = in_cmux(&home, "0.65.0", "");
        rewrite_cmux(&home, "send|paste) ", &format!("paste) {paste};; send) "));
        home.fails(1, &send(&["hi"]));
        assert_has(home.ok(&["events"]), outcome);
    }
}
