//! The verbs for scripts: `wait`, `last`, `log`, `tree`, `send --wait` and the refusals of `new`.

use crate::support::*;

fn saying(text: &str) -> Value {
    json!({"message": {"content": [{"type": "text", "text": text}]}})
}

#[test]
fn wait_ends_with_the_turn_and_exits_1_on_its_timeout() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    let agent = transcript.live("idle");
    let _other = Transcript::new(&home, "bbbb", "docs").turn(20_000).live("idle");
    transcript.prompt("go").call("make").register(&agent, json!({"status": "busy"}));
    assert_has(home.fails(1, &["wait", "shop", "docs", "--timeout", "1s"]), "timed out: shop");
    assert_has(home.ok(&["wait", "shop", "docs", "--any"]), "docs (claude bbbb0000): idle");
    let mut waiting = home.spawn(&["wait", "shop"]);
    transcript.result("ok", false).reply(21_000, saying("Built.")).register(&agent, json!({}));
    assert!(waiting.0.wait().unwrap().success());
    assert_has(home.read("daemon.log"), "idle · Built.");
    drop(agent);
    transcript.close();
    assert_has(
        home.fails(1, &["wait", "shop", "--until", "running"]),
        "cannot reach that state any more",
    );
}

#[test]
fn last_prints_the_whole_reply_as_text() {
    let home = Home::new();
    let reply = format!("# Plan\n\n{}\n\tend", "step ".repeat(5_000));
    let mut transcript = Transcript::at(&home, 20_000);
    transcript.turn_with(21_000, saying(&reply));
    assert_eq!(home.ok(&["last", "shop"]), format!("{reply}\n"));
    transcript.turn_with(22_000, saying("a\x1b]0;title\x07b")).prompt("more");
    let ran = home.run(&["last", "shop"]);
    assert!(!ran.out.contains(['\x1b', '\x07']), "{}", ran.out);
    assert_has(ran.err, "its latest prompt has no reply");
    transcript.reply(22_000, saying("On it.")).call("sleep 9");
    assert_eq!(home.json(&["last", "shop"])["unfinished"], true);
}

#[test]
fn the_timeout_also_ends_a_wait_in_the_queue() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 20_000);
    inbox.transcript.prompt("work");
    inbox.register(json!({"status": "busy"}));
    let send = ["follow-up", "shop", "next", "--wait", "--timeout", "1s", "-y", "--message-agents"];
    assert_has(home.fails(1, &send), "it is withdrawn");
}

#[test]
fn log_counts_back_and_follows() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    for nth in 0..300 {
        transcript.turn_with(20_000, saying(&format!("reply-{nth}.")));
    }
    assert_eq!(home.ok(&["log", "shop", "-n", "500"]).lines().count(), 500);
    let _following = home.spawn(&["log", "shop", "-n", "1", "--follow"]);
    wait_until("the last entry", || home.read("daemon.log").contains("reply-299."));
    transcript.prompt("next").call("make");
    wait_until("the new ones", || home.read("daemon.log").contains("Bash: make"));
    assert_eq!(home.read("daemon.log").lines().count(), 3);
}

#[test]
fn tree_shows_each_subagent_with_what_it_does() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    let _agent = transcript.prompt("go").live("busy");
    let meta = json!({"agentType": "Explore", "description": "Survey"});
    transcript.subagent("a1", &meta).user("look", json!({})).call("rg cart");
    assert_has(home.ok(&["tree"]), "└─ Explore (a1): running · Survey · Bash: rg cart");
    assert_has(home.ok(&["log", "shop", "--subagent", "Explore"]), "Bash: rg cart");
}

#[test]
fn a_subagents_whole_id_or_name_beats_a_part_of_anothers_id() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    let _agent = transcript.prompt("go").live("busy");
    for (id, name, task) in [("a1", "Plan", "b"), ("a12", "Explore", "Survey"), ("c3", "a", "Plan")]
    {
        let meta = json!({"agentType": name, "description": task});
        transcript.subagent(id, &meta).user("look", json!({})).call(&format!("echo {id}."));
    }
    for (wanted, id) in
        [("a1", "a1"), ("a", "c3"), ("plan", "a1"), ("survey", "a12"), ("12", "a12")]
    {
        assert_has(home.ok(&["log", "shop", "--subagent", wanted]), &format!("echo {id}."));
    }
}

#[test]
fn send_takes_a_file_and_waits_for_the_reply() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 20_000);
    home.write("note.txt", "\u{feff}two\r\nlines\r\n");
    let send = ["steer", "shop", "--file", "note.txt", "--wait", "-y", "--message-agents"];
    let ran = std::thread::scope(|scope| {
        let sending = scope.spawn(|| home.run(&send));
        inbox.transcript.ago(-1);
        assert_has(inbox.expect(21_000), "[agent-watchdog] two lines");
        inbox.register(json!({}));
        sending.join().unwrap()
    });
    assert_eq!((ran.code, &*ran.out), (0, "Done.\n"), "{}", ran.err);
}

#[test]
fn verbatim_is_refused_where_it_would_not_arrive_as_it_is() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 20_000);
    let send = |code, text| {
        home.fails(code, &["send", "shop", text, "--verbatim", "-y", "--message-agents"])
    };
    assert_has(send(1, "/compact"), "nothing was sent");
    assert_has(send(1, "hello"), "not for your own prompt");
    assert_has(send(2, "a\x1b[201~b"), "control character");
    assert_has(send(2, &"x".repeat(100_001)), "the limit is 100000");
    assert_eq!(inbox.take(0), None);
}

#[test]
fn the_aliases_do_what_their_commands_do() {
    let home = Home::new();
    let _inbox = Inbox::at(&home, 20_000);
    home.once(&[]);
    assert_eq!(home.json(&["ps"])["sessions"][0]["name"], "shop");
    assert_eq!(home.ok(&["traces"]), home.ok(&["replay", "--list"]));
    let dry = ["shop", "hi", "--dry-run", "--message-agents"];
    assert_eq!(
        home.json(&[&["follow-up"], &dry[..]].concat())["route"],
        home.json(&[&["send", "--after-turn"], &dry[..]].concat())["route"]
    );
}

#[test]
fn last_keeps_emoji_whole_and_knows_a_reply_that_was_interrupted() {
    let home = Home::new();
    let words = "1\u{fe0f}\u{20e3} ❤\u{fe0f}\u{200d}🔥 co\u{ad}op \u{200f}שלום";
    let mut transcript = Transcript::at(&home, 20_000);
    transcript.prompt("go").reply(21_000, saying(words));
    assert_eq!(home.ok(&["last", "shop"]), format!("{words}\n"));
    transcript.user("[Request interrupted by user]", json!({}));
    assert_eq!(home.json(&["last", "shop"])["unfinished"], true);
}

#[test]
fn a_live_sessions_name_beats_an_ended_ones_folder_and_the_first_letters_of_an_id() {
    let home = Home::new();
    Transcript::new(&home, "eeee", "docs").turn(20_000).close();
    let _other = Transcript::new(&home, "db12", "api").turn(20_000).live("idle");
    let mut named = Transcript::at(&home, 20_000);
    let _agent = named.live("idle");
    for (name, meant) in [("docs", "aaaa"), ("db", "aaaa"), ("db12", "db12"), ("api", "db12")] {
        named.line(json!({"type": "custom-title", "customTitle": name}));
        assert_has(home.json(&["last", name])["sessionId"].to_string(), meant);
    }
    assert_has(home.fails(1, &["new", "--name", "shop"]), "the folder of another session");
    let either = ["wait", "docs", "shop", "--any", "--until", "running", "--timeout", "1s"];
    assert_has(home.fails(1, &either), "timed out");
}

#[test]
fn new_names_what_is_missing() {
    let home = Home::new();
    assert_has(home.fails(1, &["new", "--dir", "nowhere"]), "is not a folder");
    assert_has(home.fails(1, &["new", "--agent", "shell", "hello"]), "a shell takes no prompt");
    assert_has(home.fails(1, &["new", "--agent", "shell", "--worktree", "x"]), "no git repository");
    assert_has(home.fails(2, &["new", "--modle"]), "no such flag");
    assert_has(home.fails(1, &["new", "- a list", "--dir", "nowhere"]), "is not a folder");
}
