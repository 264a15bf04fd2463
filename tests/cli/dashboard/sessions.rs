//! Looking at sessions and acting on them.

use rustix::process::Signal;

use crate::support::web::{Web, token};
use crate::support::*;

fn watching(home: &Home, flags: &[&str]) -> Web {
    let web = Web::start(home, flags);
    wait_until("the engine's word", || web.get("status")["sessions"][0]["usage"].is_object());
    web
}

fn texts(timeline: &Value) -> Vec<&str> {
    timeline["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["text"].as_str().unwrap())
        .collect()
}

#[test]
fn a_ticket_is_good_once_for_its_device_and_the_action_is_logged_by_name() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 20_000);
    let mut web = watching(&home, &["--message-agents"]);
    let offer = web.post("actions", &json!({"kind": "send", "sessionId": "shop", "text": "hello"}));
    assert_eq!(
        (&offer.body["preview"]["text"], inbox.take(2000)),
        (&json!("[agent-watchdog] hello"), None)
    );
    let own = std::mem::replace(&mut web.token, token(&home, &["other"]));
    assert_eq!(web.commit(&offer).code, 409);
    web.token = own;
    std::thread::scope(|scope| {
        scope.spawn(|| assert_has(inbox.expect(21_000), "hello"));
        assert_eq!(web.commit(&offer).code, 200);
    });
    assert_eq!((web.commit(&offer).code, inbox.take(2000)), (409, None));
    let log = files_under(&home.root)
        .into_iter()
        .filter(|path| path.extension().is_some_and(|end| end == "log"));
    assert_has(
        log.flat_map(std::fs::read_to_string).collect::<String>(),
        "device script 0: shop (claude aaaa0000): message delivered",
    );
}

#[test]
fn no_action_overrides_the_switch_or_takes_a_command_line() {
    let home = Home::new();
    let _inbox = Inbox::at(&home, 20_000);
    let web = watching(&home, &[]);
    for (action, code, says) in [
        (json!({"kind": "handoff", "sessionId": "shop"}), 409, "messaging is off"),
        (
            json!({"kind": "answer", "sessionId": "shop", "answer": "allow"}),
            409,
            "messaging is off",
        ),
        (json!({"kind": "stop", "sessionId": "shop", "messageAgents": true}), 400, "messageAgents"),
        (json!({"kind": "new", "dir": "~", "flags": ["-c", "x"]}), 400, "flags"),
        (json!({"kind": "new", "dir": "~", "agent": "shell"}), 400, "and no shell"),
        (json!({"kind": "send", "sessionId": "shop"}), 400, "needs \"text\""),
        (json!({"kind": "focus", "sessionId": "../shop"}), 404, "no session"),
    ] {
        let response = web.post("actions", &action);
        assert_eq!(response.code, code, "{action}");
        assert_has(response.body["reason"].as_str().unwrap(), says);
    }
}

#[test]
fn the_conversation_is_whole_pages_back_and_follows_on_the_socket() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "aaaa", "shop");
    let edit = json!({"type": "tool_use", "id": "t1", "name": "Edit", "input": {"file_path": "a.rs", "old_string": "old", "new_string": "new"}});
    transcript
        .prompt("one\n\x1b[31mtwo")
        .reply(2000, json!({"message": {"content": [edit]}}))
        .turn(3000);
    let web = watching(&home, &[]);
    let last = web.get("sessions/shop/activity?limit=2");
    let first = web.get(&format!("sessions/shop/activity?before={}", last["before"]));
    assert_eq!(
        (texts(&first), texts(&last)),
        (vec!["one\ntwo", "Edit: a.rs"], vec!["go on", "Done."])
    );
    assert_eq!(first["entries"][1]["input"], "file_path: a.rs\n- old\n+ new");

    let mut page = web.page(&web.token).unwrap();
    assert_eq!(
        page.say(&json!({"type": "timeline", "target": {"sessionId": transcript.id}}))
            .hear("timeline")["fresh"],
        true
    );
    transcript.prompt("more");
    let news = page.hear("timeline");
    assert_eq!((texts(&news["timeline"]), &news["fresh"]), (vec!["more"], &json!(false)));
}

#[test]
fn a_handoff_is_served_unless_it_is_a_link() {
    let home = Home::new();
    let file =
        home.write(&format!("shop/handoff-{}.md", Transcript::at(&home, 20_000).id), "Next.");
    let web = watching(&home, &[]);
    assert_eq!(web.get("sessions/shop/handoff")["text"], "Next.");
    std::fs::remove_file(&file).unwrap();
    std::os::unix::fs::symlink(home.write("key", "s3cret"), file).unwrap();
    let response = web.ask("GET /api/v1/sessions/shop/handoff", &[], "");
    assert!(response.code >= 400 && !response.body.to_string().contains("s3cret"));
}

#[test]
fn only_a_visible_page_that_can_write_holds_a_message_for_a_yes() {
    for (state, flags, holds) in [
        ("visible", &["phone"][..], true),
        ("hidden", &["phone"], false),
        ("visible", &["tv", "--read-only"], false),
    ] {
        let home = Home::new();
        let mut inbox = Inbox::at(&home, 20_000);
        let web = watching(&home, &["--message-agents", "--on-critical", "handoff"]);
        let mut page = web.page(&token(&home, flags)).unwrap();
        page.say(&json!({"type": "presence", "state": "visible"}))
            .say(&json!({"type": "presence", "state": state}))
            .settle();
        inbox.transcript.turn(310_000);
        if holds {
            wait_until("the hold", || web.get("status")["pending"][0]["needsConfirmation"] == true);
            let offer = web.post(
                "actions",
                &json!({"kind": "confirm", "id": web.get("status")["pending"][0]["id"]}),
            );
            assert_eq!((inbox.take(2000), web.commit(&offer).code), (None, 200));
        }
        assert_has(inbox.expect(311_000), "78% full");
    }
}

#[test]
fn a_read_only_socket_may_neither_take_the_keyboard_nor_type() {
    let home = Home::new();
    let web = Web::start(&home, &["--message-agents"]);
    let mut page = web.page(&token(&home, &["tv", "--read-only"])).unwrap();
    for message in [
        json!({"type": "keyboard", "take": true}),
        json!({"type": "keys", "keys": {"key": "enter"}}),
    ] {
        assert_eq!(page.say(&message).hear("refused")["error"]["kind"], "forbidden");
    }
}

#[test]
fn it_says_when_the_daemon_is_gone_and_goes_on_when_it_is_back() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    Transcript::new(&home, "bbbb", "docs").turn(9000);
    let daemon = home.daemon(&[]);
    let web = watching(&home, &[]);
    let mut page = web.page(&web.token).unwrap();
    daemon.stop(Signal::KILL);
    while page.hear("beat")["engine"] != "none" {}
    assert_eq!(web.post("actions", &json!({"kind": "focus", "sessionId": "shop"})).code, 503);
    assert_eq!(web.get("status")["sessions"][0]["contextTokens"], 20_000);
    let _daemon = home.daemon(&[]);
    while page.hear("beat")["engine"] != "daemon" {}
    wait_until("its totals", || row(&web.get("status"), "bbbb")["usage"].is_object());
    for tokens in [30_000, 40_000] {
        transcript.turn(tokens);
        let changes = std::iter::repeat_with(|| page.hear("status"))
            .find(|own| row(&own["status"], "aaaa")["contextTokens"] == tokens)
            .unwrap();
        assert!(
            tokens == 30_000
                || (row(&changes["status"], "bbbb").is_null()
                    && changes["sessionIds"][1].is_string())
        );
    }
}

#[test]
fn a_reader_that_stalls_is_dropped_and_holds_up_nobody() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    (0..60).for_each(|_| _ = transcript.prompt(&"long ".repeat(20_000)));
    let web = watching(&home, &[]);
    let mut stalled = web.page(&web.token).unwrap();
    let follow = json!({"type": "timeline", "target": {"sessionId": transcript.id}});
    (0..8).for_each(|_| _ = stalled.say(&follow));
    web.page(&web.token).unwrap().settle();
    wait_until("it to be dropped", || {
        stalled.0.send(tungstenite::Message::Pong([].as_slice().into())).is_err()
    });
}

#[test]
fn so_is_one_that_asks_for_pages_and_never_reads_them() {
    use std::io::Write;
    let home = Home::new();
    let web = Web::start(&home, &[]);
    let mut stalled = std::net::TcpStream::connect(&web.address).unwrap();
    let request = format!("GET /app.js HTTP/1.1\r\nHost: {}\r\n\r\n", web.address);
    stalled.write_all(request.repeat(2_000).as_bytes()).unwrap();
    wait_until("it to be dropped", || stalled.take_error().unwrap().is_some());
}

#[test]
fn a_replay_shows_its_trace_and_does_nothing() {
    let home = Home::new();
    let transcript = Transcript::at(&home, 310_000);
    home.daemon(&[]).stop(Signal::TERM);
    std::fs::remove_file(transcript.path).unwrap();
    let web = Web::start(&home, &["--replay", "latest"]);
    assert_eq!(web.page(&web.token).unwrap().hear("beat")["engine"], "replay");
    assert_eq!(web.get("status")["sessions"][0]["contextTokens"], 310_000);
    assert_eq!(
        web.post("actions", &json!({"kind": "focus", "sessionId": transcript.id})).code,
        403
    );
}
