//! Commands that stand in for an engine.

use rustix::process::Signal;

use crate::support::*;

const AFTER_TURN: [&str; 6] = ["send", "shop", "next", "--after-turn", "--yes", "--message-agents"];

fn busy(home: &Home) -> Inbox {
    let mut inbox = Inbox::at(home, 50_000);
    inbox.transcript.prompt("work");
    inbox.register(json!({"status": "busy"}));
    inbox
}

fn waiting(home: &Home) -> (Running, String) {
    let command = home.spawn(&AFTER_TURN);
    wait_until("it to be queued", || home.read("daemon.log").contains("this command waits"));
    (command, home.json(&["pending"])[0]["id"].as_str().unwrap().to_owned())
}

#[test]
fn a_change_that_cannot_be_saved_fails_and_changes_nothing() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 310_000);
    let policy = json!({"name": "p", "when": "idle", "session": ["none"]});
    home.configure(&json!({"message-agents": true, "on-critical": ["handoff"], "confirm": "always", "policies": [policy]}));
    home.once(&[]);
    let (pending, state) = (home.json(&["pending"]), home.read(&format!("{STATE_DIR}/state.json")));
    let id = pending[0]["id"].as_str().unwrap();
    inbox.transcript.prompt("work");
    inbox.register(json!({"status": "busy"}));
    for args in [
        &["pending", "reject", id][..],
        &["pending", "confirm", id],
        &["policies", "pause", "p"],
        &AFTER_TURN,
    ] {
        let ran = home.run_after("ulimit -f 0", args);
        assert_eq!(ran.code, 1, "{args:?}: {}", ran.out);
        assert_has(ran.err, "cannot be written");
    }
    assert_eq!((home.read(&format!("{STATE_DIR}/state.json")), inbox.take(310_000)), (state, None));
}

#[test]
fn a_daemon_that_cannot_save_a_no_says_so_and_still_lists_the_message() {
    let home = Home::new();
    let _inbox = busy(&home);
    let _daemon = home.daemon(&[]);
    home.ok(&AFTER_TURN);
    let (pending, state) = (home.json(&["pending"]), home.path(STATE_DIR).join("state.json"));
    wait_until("a folder to take its place", || {
        let _ = std::fs::remove_file(&state);
        std::fs::create_dir(&state).is_ok()
    });
    assert_has(
        home.fails(1, &["pending", "reject", pending[0]["id"].as_str().unwrap()]),
        "cannot be written",
    );
    assert_eq!(home.json(&["pending"]), pending);
}

#[test]
fn while_it_waits_for_the_turn_a_daemon_can_start_and_send_it() {
    let home = Home::new();
    let mut inbox = busy(&home);
    let (mut command, _) = waiting(&home);
    let _daemon = home.daemon(&[]);
    inbox.transcript.ago(0).reply(51_000, json!({}));
    inbox.register(json!({}));
    assert_eq!(inbox.expect(52_000), "[agent-watchdog] next");
    assert!(command.0.wait().unwrap().success(), "{}", home.read("daemon.log"));
    assert_eq!(inbox.take(52_000), None);
}

#[test]
fn while_it_waits_for_the_turn_it_can_be_rejected_or_withdrawn() {
    for rejected in [true, false] {
        let home = Home::new();
        let _inbox = busy(&home);
        let (mut command, id) = waiting(&home);
        if rejected {
            assert_has(home.ok(&["pending", "reject", &id]), "was rejected");
        } else {
            command.signal(Signal::INT);
        }
        assert_eq!(
            (command.0.wait().unwrap().code(), home.json(&["pending"])),
            (Some(1), json!([]))
        );
        assert_has(
            home.read("daemon.log"),
            if rejected { "it was rejected" } else { "it is withdrawn" },
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_send_reads_its_own_transcript_once_and_only_the_ends_of_the_others() {
    const SIZE: u64 = 20 << 20;
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 50_000);
    let mut others = ["b", "c"].map(|id| Transcript::new(&home, id, "other"));
    for transcript in others.iter_mut().chain([&mut inbox.transcript]) {
        transcript.turn(18_000).call("ls").result(&"x".repeat(SIZE as usize), false);
        for _ in 0..100 {
            transcript.turn(50_000);
        }
    }
    inbox.register(json!({}));
    let ran = std::thread::scope(|scope| {
        // A shell's counters include those of the children that it has waited for.
        let send = scope.spawn(|| {
            home.run_after(
                "trap '/bin/cat /proc/$$/io' EXIT",
                &["send", "shop", "hi", "--yes", "--message-agents"],
            )
        });
        inbox.expect(50_000);
        send.join().unwrap()
    });
    let read: u64 =
        ran.out.split("rchar: ").nth(1).unwrap().lines().next().unwrap().parse().unwrap();
    // A line longer than the buffer is measured first, and then read.
    assert!((SIZE..3 * SIZE).contains(&read), "{read}");
}

#[test]
fn turning_messaging_off_stops_a_message_that_waits_with_no_daemon() {
    let home = Home::new();
    let mut inbox = busy(&home);
    home.configure(&json!({"message-agents": true}));
    let mut command = home.spawn(&AFTER_TURN[..5]);
    wait_until("it to be queued", || home.read("daemon.log").contains("this command waits"));
    home.configure(&json!({"message-agents": false}));
    inbox.transcript.turn(50_000);
    inbox.register(json!({"status": "idle"}));
    assert_eq!((command.0.wait().unwrap().code(), inbox.take(50_000)), (Some(1), None));
}

#[test]
fn a_message_that_could_never_be_typed_is_not_queued() {
    let home = Home::new();
    let _inbox = busy(&home);
    home.write(".claude/settings.json", r#"{"crossSessionInbound": "refuse"}"#);
    let _daemon = home.daemon(&["--message-agents"]);
    let long = "x".repeat(900);
    home.fails(1, &["send", "shop", &long, "--after-turn", "--yes"]);
    assert_eq!(home.json(&["pending"]), json!([]));
}
