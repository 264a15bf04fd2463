//! `send`, `pending`, `resume` and the routes that the lab cannot show.

use crate::support::pty::Pty;
use crate::support::*;

const ASK: [&str; 3] = ["--message-agents", "--on-critical", "handoff"];

/// Runs a command while the agent answers the one message that it sends.
pub fn sent_by(home: &Home, inbox: &mut Inbox, args: &[&str]) -> (String, String) {
    std::thread::scope(|scope| {
        let command = scope.spawn(|| home.ok(args));
        (inbox.expect(310_000), command.join().unwrap())
    })
}

#[test]
fn send_works_with_and_without_an_engine_and_its_flag_holds_for_that_message() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 50_000);
    let send = ["send", "shop", "two\nlines @notes.md", "--yes", "--message-agents"];
    let (text, said) = sent_by(&home, &mut inbox, &send);
    assert_eq!(text, "[agent-watchdog] two lines ＠notes.md");
    assert_has(said, "delivered through Claude Code's inbox");
    assert!(home.notified().is_empty(), "a command that stands in for an engine raises no alert");

    let _daemon = home.daemon(&[]);
    assert_has(
        home.fails(1, &["send", "shop", "--stop", "--yes"]),
        "config set message-agents true",
    );
    assert_has(sent_by(&home, &mut inbox, &send).1, "delivered");
    assert_has(home.ok(&["events"]), "message-sent");
}

#[test]
fn a_send_that_cannot_go_exits_1_and_queues_nothing() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 50_000);
    home.configure(&json!({"message-agents": true}));
    assert_has(home.fails(2, &["send", "shop", "hi"]), "pass --yes");
    assert_has(home.fails(2, &["send", "shop", &"x".repeat(4_000), "--yes"]), "the limit is 4000");
    assert_has(home.fails(2, &["send", "shop", " ", "--yes"]), "empty");
    assert_has(home.ok(&["send", "shop", "hi", "--yes", "--dry-run"]), "dry-run: nothing was sent");
    assert_has(
        home.fails(1, &["send", "shop", "hi", "--yes", "--delivery", "terminal"]),
        "does not run in cmux, tmux or zellij",
    );
    assert_has(home.fails(1, &["interrupt", "shop", "--yes"]), "no turn is running");
    inbox.register(json!({"status": "waiting", "waitingFor": "permission prompt"}));
    assert_has(home.fails(1, &["send", "shop", "hi", "--yes"]), "permission prompt");
    inbox.register(json!({}));
    let twin = inbox.transcript.live("idle");
    assert_has(home.fails(1, &["send", "shop", "hi", "--yes"]), "more than one process");
    drop((twin, std::mem::replace(&mut inbox.agent, Running::named("bash"))));
    inbox.register(json!({}));
    if cfg!(target_os = "linux") {
        assert_has(home.fails(1, &["send", "shop", "hi", "--yes"]), "no longer the agent");
    }
    assert_eq!((home.json(&["pending"]), inbox.take(50_000)), (json!([]), None));
}

#[test]
fn on_a_terminal_it_shows_the_message_and_asks() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 50_000);
    let ask = || Pty::run(&home, &["send", "shop", "--stop", "--message-agents"]);
    assert_eq!(ask().sees("Begin nothing new").sees("[y/N]").press("\r").exit_code(), 1);
    assert_eq!(inbox.take(50_000), None);
    let mut asking = ask();
    asking.sees("[y/N]").press("y\r");
    inbox.expect(50_000);
    assert_eq!(asking.exit_code(), 0);
}

#[test]
fn a_held_message_outlives_its_engine_and_is_answered_from_the_shell() {
    for yes in [true, false] {
        let home = Home::new();
        let mut inbox = Inbox::at(&home, 310_000);
        home.configure(
            &json!({"message-agents": true, "on-critical": ["handoff"], "confirm": "always"}),
        );
        assert_eq!(home.once(&[]), ["critical", "message-held"]);
        let pending = home.json(&["pending"])[0].clone();
        assert_eq!([&pending["kind"], &pending["waitingFor"]], ["handoff", "your confirmation"]);
        let id = pending["id"].as_str().unwrap();
        if yes {
            assert_has(
                sent_by(&home, &mut inbox, &["pending", "confirm", id]).0,
                &format!("handoff-{}.md", inbox.transcript.id),
            );
        } else {
            home.ok(&["pending", "reject", id]);
        }
        assert_has(home.fails(1, &["pending", "confirm", id]), "is pending");
        assert_eq!((home.once(&["--confirm", "never"]), inbox.take(310_000)), (vec![], None));
    }
}

#[test]
fn after_turn_waits_for_the_turn_to_end() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 50_000);
    inbox.transcript.prompt("work");
    inbox.register(json!({"status": "busy"}));
    let _daemon = home.daemon(&["--interval", "50ms"]);
    assert_has(
        home.ok(&["send", "shop", "next", "--after-turn", "--yes", "--message-agents"]),
        "queued",
    );
    assert_eq!(
        (&home.heartbeats(3)["pending"][0]["waitingFor"], inbox.take(50_000)),
        (&json!("the turn to end"), None)
    );
    inbox.transcript.reply(51_000, json!({}));
    inbox.register(json!({}));
    assert_eq!(inbox.expect(52_000), "[agent-watchdog] next");
}

#[test]
fn only_a_person_releases_the_wake_loop_guard() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 310_000);
    let once = [&["watch", "--once", "--json"], &ASK[..]].concat();
    assert_has(sent_by(&home, &mut inbox, &once).1, r#""injected":["handoff"]"#);
    let transcript = &mut inbox.transcript;
    transcript.compact(Some(3_000)).user(
        "<task-notification>done",
        json!({"origin": {"kind": "task-notification"}, "turnOrigin": "human"}),
    );
    transcript
        .user("<bash-stdout>hi</bash-stdout>", json!({"turnOrigin": "human"}))
        .command("cost", "$1")
        .call("ls")
        .result("ok", false);
    transcript
        .prompt("a draft <pasted_content>[agent-watchdog] hi</pasted_content>")
        .reply(320_000, json!({}));
    inbox.register(json!({}));
    home.once(&ASK);
    assert_has(
        home.json(&["pending"])[0]["waitingFor"].to_string(),
        "type a prompt into this agent first",
    );
    let queued = json!({"type": "queued_command", "prompt": "go on", "origin": {"kind": "human"}});
    inbox.transcript.line(json!({"type": "attachment", "attachment": queued}));
    assert_has(sent_by(&home, &mut inbox, &once).0, "80% full");
}

#[test]
fn templates_take_the_placeholders_and_refuse_others() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 310_000);
    assert_has(home.fails(2, &["status", "--stop-message", "at {pcts}"]), "did you mean `{pct}`?");
    let args = [
        "send",
        "shop",
        "--stop",
        "--yes",
        "--message-agents",
        "--stop-message",
        "{pct} {minutes} {sessionId}\n{cwd} end",
    ];
    let (text, _) = sent_by(&home, &mut inbox, &args);
    assert_eq!(
        text,
        format!(
            "[agent-watchdog] 78 60 {} {} end",
            inbox.transcript.id,
            inbox.transcript.cwd.display()
        )
    );
}

/// An agent on a real tty that a stand-in cmux lists, with a box that shows what is typed and then `extra`.
pub fn in_cmux(home: &Home, version: &str, extra: &str) -> (Transcript, Pty) {
    let mut command = portable_pty::CommandBuilder::new(home.idle_program("claude"));
    command.env_clear();
    command.env("CMUX_SURFACE_ID", SURFACE);
    let mut agent = Pty::start(command, pty::size(80, 24));
    let screen = agent.sees("ready").screen();
    let [pid, tty, ..] = screen.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("{screen}")
    };
    let transcript = Transcript::at(home, 50_000);
    transcript.register(&Running::named("claude"), json!({"pid": pid.parse::<u32>().unwrap()}));
    let tree = json!({"windows": [{"workspaces": [{"id": WORKSPACE, "panes": [{"surfaces": [{"id": SURFACE, "tty": tty}]}]}]}]});
    let (rule, arrival) = (
        "─".repeat(120),
        json!({"type": "queue-operation", "operation": "enqueue", "content": "%s", "timestamp": iso(millis_ago(0))}),
    );
    home.stand_in("cmux", &format!(
        "[ \"$4\" = identify ] && set identify; case $1 in identify) cat ~/focus || echo '{{\"focused\": null}}';; --json) echo '{tree}';; version) echo cmux {version};; rpc) [ -s ~/box ] && echo '{{\"state\":\"draft\"}}' || echo '{{\"state\":\"empty\"}}';;\n\
         read-screen) [ -s ~/box ] && box=\"$(cat ~/box){extra}\" || box=$(cat ~/ghost); printf '{rule}\\n❯\u{a0}%s\\n{rule}\\n' \"$box\";;\n\
         send|paste) printf %s \"$5\" >>~/box; echo OK;; send-key) printf '{arrival}\\n' \"$(sed 's/\\\\/&&/g' ~/box)\" >>'{}'; echo OK;; *) echo OK;; esac", transcript.path.display()));
    (transcript, agent)
}

pub fn typed(home: &Home) -> Vec<String> {
    home.calls("cmux")
        .into_iter()
        .filter(|call| ["send", "paste", "send-key"].contains(&call[0].as_str()))
        .map(|call| format!("{} {}", call[0], call[4]))
        .collect()
}

#[test]
fn a_newer_cmux_pastes_and_tells_a_suggestion_from_a_draft() {
    let send = ["send", "shop", r"a\nb", "--yes", "--message-agents"];
    let (old, new) = (Home::new(), Home::new());
    let _agents = (in_cmux(&old, "0.64.25", ""), in_cmux(&new, "0.65.0", ""));
    old.write("ghost", "run the tests");
    new.write("ghost", "run the tests");
    assert_has(old.fails(1, &send), "a suggestion");
    new.ok(&send);
    assert_eq!(typed(&new), [r"paste [agent-watchdog] a\nb", "send-key enter"]);
    old.write("ghost", "");
    old.ok(&send);
    assert_eq!(typed(&old), [r"send [agent-watchdog] a\", "send nb", "send-key enter"]);
}

#[test]
fn an_agents_message_is_not_typed_into_the_surface_that_has_the_focus() {
    let home = Home::new();
    let _agent = in_cmux(&home, "0.65.0", "");
    home.write("focus", json!({"focused": {"surface_id": SURFACE}}).to_string());
    let send = ["send", "shop", "hi", "--yes", "--message-agents"];
    assert_has(crate::consent::inside_agent(&home, &send).err, "focus");
    assert!(typed(&home).is_empty());
    home.ok(&send);
}

#[test]
fn a_surface_that_wrongly_claims_the_agents_tty_gets_no_keys() {
    let home = Home::new();
    let _agent = in_cmux(&home, "0.64.22", "");
    let (stranger, send) =
        (SURFACE.replace('7', "8"), ["send", "shop", "hi", "--yes", "--message-agents"]);
    let crossed = home.read("bin/cmux").replace(SURFACE, &stranger);
    home.stand_in("cmux", crossed.splitn(4, '\n').last().unwrap());
    assert_has(home.fails(1, &send), "not where the agent was started");
    assert!(typed(&home).is_empty());

    // Once its own surface is listed too, that one wins, whatever tty it is said to have.
    let both = crossed.replace(
        "\"surfaces\":[",
        &format!("\"surfaces\":[{{\"id\":\"{SURFACE}\",\"tty\":null}},"),
    );
    home.stand_in("cmux", both.splitn(4, '\n').last().unwrap());
    assert_eq!(home.session()["surfaceId"], SURFACE);
    home.ok(&send);
    assert!(
        !typed(&home).is_empty()
            && !home
                .read("cmux.calls")
                .split('\n')
                .any(|call| call.starts_with("send") && call.contains(&stranger))
    );
}

#[test]
fn with_no_engine_after_turn_outwaits_a_draft() {
    let home = Home::new();
    let (mut transcript, agent) = in_cmux(&home, "0.64.22", "");
    let pid = agent.screen().split(' ').next().unwrap().parse::<u32>().unwrap();
    let set = |transcript: &Transcript, status| {
        transcript.register(&Running::named("claude"), json!({"pid": pid, "status": status}));
    };
    set(transcript.prompt("work"), "busy");
    home.write("ghost", "a draft");
    let mut waiting =
        home.spawn(&["send", "shop", "hi", "--after-turn", "--yes", "--message-agents"]);
    wait_until("it to be queued", || home.read("daemon.log").contains("this command waits"));
    set(transcript.ago(1).reply(51_000, json!({})), "idle");
    wait_until("the draft to hold it back", || home.ok(&["pending"]).contains("draft"));
    home.write("ghost", "");
    assert!(waiting.0.wait().unwrap().success(), "{}", home.read("daemon.log"));
    assert_eq!(typed(&home), ["send [agent-watchdog] hi", "send-key enter"]);
}

#[test]
fn a_yes_to_a_dry_run_is_not_kept_for_the_next_engine() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 310_000);
    home.configure(
        &json!({"message-agents": true, "on-critical": ["handoff"], "confirm": "always"}),
    );
    let daemon = home.daemon(&["--dry-run"]);
    let held = home.published("the held message", |status| status["pending"][0].is_object());
    assert_has(
        home.fails(1, &["pending", "confirm", held["pending"][0]["id"].as_str().unwrap()]),
        "dry-run",
    );
    drop(daemon);
    assert_eq!((home.once(&[]), inbox.take(310_000)), (vec![], None));
}

#[test]
fn if_someone_types_after_our_text_enter_is_neither_pressed_nor_advised() {
    let home = Home::new();
    let _agent = in_cmux(&home, "0.64.22", " and mine");
    assert_has(
        home.fails(1, &["send", "shop", "hi", "--yes", "--message-agents"]),
        "typed but not submitted",
    );
    assert_eq!(typed(&home), ["send [agent-watchdog] hi"]);
    let told = home.read("cmux.calls");
    assert!(
        told.contains("Message left unsent: shop")
            && told.contains("joined with other text")
            && !told.contains("Enter"),
        "{told}"
    );
}

#[test]
fn the_printed_resume_command_runs_in_any_folder() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "it's \"x\" $(id) \\n\x1b[31m/app");
    transcript.turn(20_000);
    std::fs::create_dir(transcript.cwd.join("../.git")).unwrap();
    std::fs::write(transcript.cwd.join("../.git/HEAD"), "ref: refs/heads/main\n").unwrap();
    std::fs::write(transcript.cwd.join(format!("../handoff-{}.md", transcript.id)), "# Handoff")
        .unwrap();
    home.stand_in("claude", "pwd -P >~/where");
    let line = home.ok(&["resume", "app", "--print"]);
    assert!(!line.contains('\x1b'));
    assert_eq!(
        finish(
            std::process::Command::new("/bin/sh")
                .args(["-c", &line])
                .env_clear()
                .envs(home.environment())
        )
        .code,
        0
    );
    assert_eq!(home.read("where").trim_end(), transcript.cwd.to_str().unwrap());
    assert_has(&home.calls("claude")[0][0], &format!("../handoff-{}.md", transcript.id));
    assert_has(
        home.fails(1, &["resume", "app", "--yes"]),
        "needs cmux, tmux or zellij to be running",
    );
}

#[test]
fn resume_takes_the_one_session_of_a_folder_that_has_a_handoff() {
    let home = Home::new();
    let [with, other] = ["a", "b"].map(|id| {
        let mut transcript = Transcript::new(&home, id, "app");
        transcript.turn(20_000);
        (format!("handoff-{}.md", transcript.id), transcript.cwd.clone())
    });
    let print = ["resume", "app", "--print"];
    assert_has(home.fails(1, &print), "matches 2 sessions");
    std::fs::write(with.1.join(&with.0), "# Handoff").unwrap();
    assert_has(home.ok(&print), &with.0);
    std::fs::write(other.1.join(&other.0), "# Handoff").unwrap();
    assert_has(home.fails(1, &print), "matches 2 sessions");
}

#[test]
fn a_prompt_right_after_a_handoff_outdates_it() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    std::fs::write(transcript.cwd.join(format!("handoff-{}.md", transcript.id)), "# Handoff")
        .unwrap();
    assert_eq!(home.session()["handoff"]["promptedSince"], false);
    transcript.ago(-5).prompt("more");
    assert_eq!(home.session()["handoff"]["promptedSince"], true);
}

#[test]
fn a_retry_says_truly_how_the_last_turn_ended() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    let _agent = transcript.live("idle");
    let shown = || home.ok(&["retry", "shop", "--message-agents", "--dry-run"]);
    assert_has(shown(), "what is already done");
    transcript.prompt("more").api_error();
    assert_has(shown(), "did not get to its end");
}

#[test]
fn a_bare_word_for_a_flag_is_pointed_out() {
    let home = Home::new();
    assert_has(home.fails(1, &["send", "app", "handoff"]), "--handoff sends the full request");
    assert_has(home.fails(2, &["handoff", "app"]), "send SESSION --handoff");
}

#[test]
fn integrate_offers_only_what_exists_and_knows_what_is_done() {
    let home = Home::new();
    assert_has(home.ok(&["integrate", "--help"]), "[possible values: claude, codex, pi, opencode]");
    assert_has(home.fails(2, &["integrate", "codex"]), "codex needs no integration");
    for agent in ["claude", "pi"] {
        assert!(home.ok(&["integrate", agent]).starts_with("installed"));
        assert_has(home.ok(&["integrate", agent]), "already installed");
    }
}

#[test]
fn the_tap_passes_its_input_on_and_its_figures_win() {
    let home = Home::new();
    let inbox = Inbox::at(&home, 100_000);
    home.write(
        ".claude/settings.json",
        json!({"model": "opus", "statusLine": {"type": "command", "command": "/bin/cat"}})
            .to_string(),
    );
    let before = read_json(&home.path(".claude/settings.json"));
    home.ok(&["integrate", "claude"]);
    home.ok(&["integrate", "claude"]);
    let expires = millis_ago(-3_000) / 1000;
    let input = json!({
        "session_id": inbox.transcript.id, "context_window": {"total_input_tokens": 100_000, "context_window_size": 1_000_000, "used_percentage": 10},
        "prompt_cache": {"ttl": "1h", "expires_at": expires}, "rate_limits": {"five_hour": {"used_percentage": 42.5, "resets_at": expires}},
    });
    let input = home.write("input.json", input.to_string());
    let command = read_json(&home.path(".claude/settings.json"))["statusLine"]["command"].clone();
    let mut shell = std::process::Command::new("/bin/sh");
    shell
        .args(["-c", command.as_str().unwrap()])
        .env_clear()
        .envs(home.environment())
        .stdin(std::fs::File::open(input).unwrap());
    assert_eq!(finish(&mut shell).out, home.read("input.json"));
    let session = home.session();
    assert_eq!(
        [&session["contextWindow"], &session["windowSource"], &session["rateLimits"][0]["usedPct"]],
        [&json!(1_000_000), &json!("agent"), &json!(42.5)]
    );
    assert_eq!(millis(&session["cacheExpiresAt"]), expires * 1000);
    home.ok(&["integrate", "claude", "--remove"]);
    assert_eq!(read_json(&home.path(".claude/settings.json")), before);
    home.write(".claude/settings.json", "{broken");
    assert_has(home.fails(1, &["integrate", "claude"]), "left as it is");
}
