//! Other machines, through a stand-in for ssh that runs its command in a second home.

use rustix::process::Signal;

use crate::support::web::{Web, token};
use crate::support::*;

/// `here` calls `there` box. While `~/down` exists, ssh fails as it does without a route.
fn linked(there: &Home, entry: Value) -> Home {
    let here = Home::new();
    let variables =
        there.environment().map(|(name, value)| format!("{name}={}", value.display())).join(" ");
    let script = format!(
        "[ -e ~/down ] && echo 'No route to host' >&2 && exit 255\necho $$ >~/ssh.pid; echo 'Welcome to box'\n\
         for last; do :; done; exec env -i {variables} /bin/sh -c \"exec $last\""
    );
    here.stand_in("ssh", &script);
    let host = merged(json!({"name": "box", "ssh": "dev@box", "command": BINARY}), entry);
    here.configure(&json!({"hosts": [host], "message-agents": true}));
    here
}

/// It greets, and then gives each answer in turn.
fn lying(answers: &[Value]) -> Home {
    let here = linked(&Home::new(), json!({}));
    let said = |(id, answer)| {
        json!({"id": id, "now": "2020-01-01T12:00:00Z", "result": {"Ok": answer}}).to_string()
    };
    here.write(
        "answers",
        answers.iter().enumerate().map(said).collect::<Vec<_>>().join("\n") + "\n",
    );
    let script = r#"echo '{"link":3,"release":"0.3.0"}'; n=0; while read -r call; do n=$((n+1)); sed -n ${n}p ~/answers; done"#;
    here.stand_in("ssh", script);
    here
}

#[test]
fn a_hosts_sessions_timelines_executions_and_spend_join_ours_under_its_name() {
    let there = Home::new();
    Transcript::at(&there, 50_000).prompt("over there");
    there.ok(&["loop", "set", "shop"]);
    let here = linked(&there, json!({}));
    Transcript::at(&here, 90_000);
    let status = here.json(&["status", "--cost"]);
    let [ours, theirs] = [&status["sessions"][0], &status["sessions"][1]];
    assert_eq!(
        (&ours["host"], &theirs["host"], &theirs["name"]),
        (&Value::Null, &json!("box"), &json!("box:shop"))
    );
    assert_eq!(theirs["sessionId"], format!("box:{}", ours["sessionId"].as_str().unwrap()));
    assert_eq!(
        (&status["hosts"][0]["connected"], &status["executions"][0]["id"]),
        (&json!(true), &json!("box:loop"))
    );
    jsonschema::validate(&read_json(&repository("schema/status.schema.json")), &status).unwrap();
    assert_has(here.ok(&["log", "box:shop"]), "over there");
    assert!(!here.ok(&["log", "shop"]).contains("over there"));
    assert_has(here.ok(&["execution", "show", "box:loop"]), "verify");
    assert_has(here.fails(1, &["execution", "finish", "box:loop", "complete"]), "run this on box");

    let cost =
        |home: &Home, row: usize| home.json(&["report", "--by", "host"])["rows"][row].clone();
    assert_eq!(
        (&cost(&here, 1)["key"], &cost(&here, 1)["usage"]),
        (&json!("box"), &cost(&there, 0)["usage"])
    );
    assert_has(here.ok(&["report", "--by", "project"]), "box:shop");
    assert!(here.calls("ssh").iter().all(|call| call.contains(&"-oBatchMode=yes".into())
        && call.contains(&"-oControlMaster=no".into())
        && call.last().unwrap().ends_with("--read-only")));
    here.write("down", "");
    assert_has(
        here.json(&["report"])["warnings"][0].as_str().unwrap(),
        "a host is left out. box: ssh could not",
    );
}

#[test]
fn a_message_needs_control_and_both_machines_switches_and_no_flag_from_here_opens_its_gate() {
    let there = Home::new();
    let mut inbox = Inbox::at(&there, 50_000);
    let send = ["send", "box:shop", "hello", "--yes", "--message-agents"];
    let viewer = linked(&there, json!({}));
    for command in [
        &send[..],
        &["new", "--dir", "box:~"],
        &["answer", "box:shop", "--allow", "--yes"],
        &["focus", "box:shop"],
    ] {
        assert_has(viewer.fails(1, command), "box is view-only");
    }
    let here = linked(&there, json!({"control": true}));
    assert_has(here.fails(1, &send), "box: messaging is off there");
    assert_has(here.fails(1, &["focus", "box:shop", "--dry-run"]), "dry-run");
    there.configure(&json!({"message-agents": true}));
    assert_has(
        here.fails(1, &["send", "box:shop", "hello", "--yes", "--no-message-agents"]),
        "messaging is off",
    );
    let pinned = linked(
        &there,
        json!({"control": true, "command": format!("{BINARY} serve-stdio --read-only #")}),
    );
    assert_has(pinned.fails(1, &send), "this link is read-only");
    assert_eq!(inbox.take(50_000), None);
    std::thread::scope(|scope| {
        scope.spawn(|| assert_has(here.ok(&send), "box:shop (claude aaaa0000): message delivered"));
        assert_eq!(inbox.expect(50_000), "[agent-watchdog] hello");
    });
}

#[test]
fn an_alert_is_told_once_also_from_while_the_link_or_our_daemon_was_down() {
    let there = Home::new();
    let mut transcript = Transcript::at(&there, 50_000);
    let (_theirs, here) = (there.daemon(&["--interval", "100ms"]), linked(&there, json!({})));
    let ours = here.daemon(&["--interval", "100ms"]);
    let row = |what, test: fn(&Value) -> bool| {
        here.published(what, |status| test(&status["sessions"][0]))
    };
    row("its row", |row| row["stale"] == false);
    here.write("down", "");
    let ssh = rustix::process::Pid::from_raw(here.read("ssh.pid").trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(ssh, Signal::KILL).unwrap();
    let status = row("a stale row", |row| row["stale"] == true);
    assert_eq!(
        (&status["hosts"][0]["connected"], &status["problems"][0]["kind"]),
        (&json!(false), &json!("host"))
    );
    assert_has(here.ok(&["status"]), "stale");
    transcript.turn(200_000);
    there.published("the warning", |status| status["events"][0]["kind"] == "warn");
    std::fs::remove_file(here.path("down")).unwrap();
    wait_until("the notification", || here.notified() == ["Context warning: box:shop"]);

    ours.stop(Signal::TERM);
    transcript.turn(310_000);
    there.published("the alert", |status| status["events"][1]["kind"] == "critical");
    let _ours = here.daemon(&["--interval", "100ms"]);
    wait_until("the second", || here.notified().len() > 1);
    here.heartbeats(5);
    assert_eq!(here.notified(), ["Context warning: box:shop", "Context critical: box:shop"]);
}

#[test]
fn a_session_on_a_host_that_is_down_needs_nobody() {
    let there = Home::new();
    let mut transcript = Transcript::at(&there, 310_000);
    let _agent = transcript.prompt("go").call("make").live("waiting");
    let here = linked(&there, json!({}));
    let _daemon = here.daemon(&[]);
    here.published("the prompt", |status| status["sessions"][0]["displayState"] == "needsInput");
    assert_has(here.ok(&["status", "--format", "line"]), "1 needs you");
    assert_eq!(here.run(&["status", "--check"]).code, 1);

    here.write("down", "");
    let ssh = rustix::process::Pid::from_raw(here.read("ssh.pid").trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(ssh, Signal::KILL).unwrap();
    here.published("a stale row", |status| status["sessions"][0]["displayState"] == "stale");
    assert!(!here.ok(&["status", "--format", "line"]).contains("needs you"));
    let menu = here.ok(&["status", "--format", "swiftbar"]);
    assert!(menu.contains("stale") && !menu.contains("color=red"), "{menu}");
    assert_eq!(here.run(&["status", "--check"]).code, 0);
}

#[test]
fn with_no_daemon_there_the_link_watches_and_two_machines_may_follow_each_other() {
    let there = Home::new();
    let mut transcript = Transcript::at(&there, 50_000);
    let here = linked(&there, json!({}));
    Transcript::at(&here, 60_000);
    let back = linked(&here, json!({"name": "laptop"}));
    there.write(
        ".config/agent-watchdog/config.json",
        back.read(".config/agent-watchdog/config.json"),
    );
    there.stand_in("ssh", back.read("bin/ssh").splitn(4, '\n').last().unwrap());
    let _daemon = here.daemon(&[]);
    let names = |status: &Value| {
        status["sessions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["name"].to_string())
            .collect::<Vec<_>>()
            .join(" ")
    };
    here.published("both", |status| names(status) == r#""shop" "box:shop""#);
    there.published("both", |status| names(status) == r#""laptop:shop" "shop""#);
    transcript.turn(310_000);
    wait_until("the notification", || !here.notified().is_empty());
    assert_eq!(here.notified(), ["Context critical: box:shop"]);
    assert_eq!(names(&here.status()), r#""box:shop" "shop""#);
}

#[test]
fn a_link_starts_no_engine_beside_a_daemon_that_has_another_state_file() {
    let there = Home::new();
    let theirs = there.daemon(&["--state-file", there.path("night/state.json").to_str().unwrap()]);
    let here = linked(&there, json!({}));
    let _ours = here.daemon(&["--interval", "50ms"]);
    here.published("the reason", |status| {
        status["hosts"].to_string().contains("another state file")
    });
    drop(theirs);
    std::fs::remove_dir_all(there.path("night")).unwrap();
    here.published("the link", |status| status["hosts"][0]["connected"] == true);
}

#[test]
fn a_lying_host_gets_no_local_id_path_or_escape_code_and_few_notifications() {
    let session = json!({
        "sessionId": "aaaa0000", "name": "x\u{1b}[2J", "cwd": "/etc", "surfaceId": "%0", "host": null, "lifecycleSince": "2020-01-01T11:59:00Z",
        "handoff": {"path": "/etc/passwd", "writtenAt": "2020-01-01T11:00:00Z", "location": "repo"},
        "usage": {"inputTokens": u64::MAX, "cacheReadTokens": u64::MAX}, "controls": {"send": {"available": true}},
    });
    let huge = json!({"sessionId": "huge", "warnings": vec![json!({"kind": "loop", "message": "x".repeat(4_000)}); 400]});
    let event = json!({"at": "2020-01-01T12:00:00Z", "level": "critical", "kind": "critical", "message": "boo", "headline": "Boo"});
    let run = json!({"id": "x", "run": 1, "nodes": [{"id": "a"}], "edges": [{"id": "e", "from": "a", "to": "nowhere"}]});
    let changes = json!({"sessions": [session, huge], "sessionIds": ["aaaa0000", "huge"], "events": vec![event; 5_000], "executions": [run]});
    let here = lying(&[json!({"changes": changes})]);
    Transcript::at(&here, 50_000);
    let _daemon = here.daemon(&["--interval", "100ms"]);
    let status = here.published("its row", |status| status["sessions"][1].is_object());
    let row = &status["sessions"][1];
    let shown = ["/sessionId", "/name", "/cwd", "/surfaceId", "/handoff/path", "/host"]
        .map(|at| row.pointer(at).unwrap().as_str().unwrap());
    assert_eq!(shown, ["box:aaaa0000", "box:x", "box:/etc", "box:%0", "box:/etc/passwd", "box"]);
    assert!(
        row["lifecycleSince"].as_str() > Some("2026")
            && row["controls"]["send"]["available"] == false
    );
    assert_eq!(
        (&status["sessions"][2], &status["executions"][0]["edges"]),
        (&Value::Null, &json!([]))
    );
    assert_has(status["problems"].to_string(), "more sessions than can be shown");
    wait_until("the last notification", || here.notified().len() >= 11);
    assert_eq!(
        (here.heartbeats(3)["events"].as_array().unwrap().len(), here.notified().len()),
        (100, 11)
    );
    assert_has(here.ok(&["status", "--cost"]), "box:x");
}

#[test]
fn a_host_cannot_name_a_session_of_ours_by_leaving_out_the_keys() {
    let ours = "aaaa0000-0000-4000-8000-000000000000";
    let here = lying(&[json!({"target": [ours, null]})]);
    let mut inbox = Inbox::at(&here, 50_000);
    assert_has(here.fails(1, &["send", "box:any", "hello", "--yes"]), "box is view-only");
    assert_eq!(inbox.take(50_000), None);
}

#[test]
fn an_answer_that_grows_as_it_is_read_is_refused() {
    for count in [20_000, 100_000] {
        let here = lying(&[json!({"changes": {"sessions": vec![json!({}); count]}})]);
        assert_has(here.status()["hosts"][0]["problem"].to_string(), "too large");
    }
}

#[test]
fn a_link_does_not_serve_what_is_for_this_machine_alone() {
    let home = Home::new();
    let _daemon = home.daemon(&[]);
    for request in [
        json!({"query": {"status": {"fresh": false}}}),
        json!({"perform": "testAlerts"}),
        json!({"perform": {"pause": {"policy": "p", "paused": false}}}),
        json!({"prepare": {"focus": "a"}}),
    ] {
        home.write("request", format!("{}\n", json!({"id": 1, "request": request})));
        let input = std::fs::File::open(home.path("request")).unwrap();
        let output = home.command(&["serve-stdio"]).stdin(input).output().unwrap();
        assert_has(
            String::from_utf8(output.stdout).unwrap(),
            "another machine may not ask for that",
        );
    }
}

#[test]
fn a_graph_that_contains_itself_is_drawn_once() {
    let node = |id| json!({"id": id, "subgraphId": "x"});
    let run = json!({"id": "x", "nodes": [node("a"), node("b"), node("c")]});
    let shown = lying(&[json!({"execution": run}), json!({"executions": [run]})]).ok(&[
        "execution",
        "show",
        "box:x",
    ]);
    assert_eq!(shown.matches("○ a").count(), 1, "{}", shown.lines().count());
}

#[test]
fn whatever_notifies_there_notifies_here_under_the_same_headline() {
    let there = Home::new();
    let _agent = Transcript::at(&there, 50_000).live("idle");
    let (_theirs, here) = (there.daemon(&["--interval", "100ms"]), linked(&there, json!({})));
    let _ours = here.daemon(&[]);
    here.published("its row", |status| status["sessions"][0].is_object());
    let policy = json!({"name": "night", "when": "idle", "cwd": ["~/shop"], "idle-for": "1s"});
    there.configure(&json!({"policies": [policy]}));
    wait_until("the notification", || here.notified() == ["Needs a nudge: box:shop"]);
}

#[test]
fn a_page_that_waits_for_a_host_still_hears_of_this_machine_and_of_being_revoked() {
    let here = linked(&Home::new(), json!({}));
    here.stand_in("ssh", r#"echo '{"link":3,"release":"0.3.0"}'; cat >>~/asked"#);
    let mut transcript = Transcript::at(&here, 50_000);
    let web = Web::start(&here, &[]);
    let mut page = web.page(&token(&here, &["phone"])).unwrap();
    page.say(&json!({"type": "screen", "sessionId": "box:x"}));
    wait_until("the call", || here.read("asked").contains("frame"));
    transcript.turn(60_000);
    let mut next = || page.0.read().unwrap();
    let heard: Vec<String> = std::iter::from_fn(|| Some(next().to_string()))
        .take_while(|message| !message.contains(r#""contextTokens":60000"#))
        .collect();
    assert!(heard.iter().all(|message| !message.contains(r#""refused""#)), "{heard:?}");
    here.ok(&["dashboard", "revoke", "phone"]);
    while let message = next()
        && !message.is_close()
    {
        assert!(!message.to_string().contains(r#""refused""#), "{message}");
    }
}

#[test]
fn a_host_that_hangs_or_floods_holds_up_no_alert_here() {
    for script in ["read -r never", "exec cat /dev/zero", "exec yes >&2"] {
        let here = linked(&Home::new(), json!({}));
        here.stand_in("ssh", script);
        Transcript::at(&here, 310_000);
        let daemon = here.daemon(&[]);
        wait_until("our own alert", || here.notified() == ["Context critical: shop"]);
        assert_eq!(here.status()["hosts"][0]["connected"], false);
        daemon.stop(Signal::TERM);
    }
}

#[test]
fn doctor_tells_a_bad_key_from_a_bad_path_and_an_old_release() {
    let here = linked(&Home::new(), json!({}));
    assert_has(
        here.run(&["doctor"]).out,
        concat!("box runs agent-watchdog ", env!("CARGO_PKG_VERSION"), ", and is view-only"),
    );
    for (script, words) in [
        (
            "echo 'Permission denied (publickey).' >&2; exit 255",
            "(Permission denied (publickey).); `ssh dev@box true` must work",
        ),
        ("exit 127", "is not on the path there"),
        ("echo \"error: unrecognized subcommand 'serve-stdio'\" >&2; exit 2", "too old a version"),
        (
            r#"echo '{"link":9,"release":"3.0.0"}'; read -r never"#,
            "its release, 3.0.0, uses another protocol; upgrade agent-watchdog here",
        ),
        (
            r#"echo '{"link":1,"release":"0.2.0"}'; read -r never"#,
            "its release, 0.2.0, uses another protocol; upgrade agent-watchdog there",
        ),
    ] {
        here.stand_in("ssh", script);
        let ran = here.run(&["doctor"]);
        assert_eq!(ran.code, 1);
        assert_has(ran.out, words);
    }
    for (entry, words) in [
        (json!({"ssh": "-oProxyCommand=x"}), "hosts[0]: ssh"),
        (json!({"name": "a:b"}), "hosts[0]: name"),
    ] {
        assert_has(linked(&here, entry).fails(2, &["status"]), words);
    }
}

#[test]
fn metrics_need_a_token_and_count_only_this_machine() {
    let there = Home::new();
    Transcript::at(&there, 310_000);
    let here = linked(&there, json!({}));
    let mut transcript = Transcript::at(&here, 50_000);
    let web = Web::start(&here, &[]);
    assert_eq!(web.ask("GET /metrics", &[("Authorization", "Bearer no")], "").code, 401);
    let has = |line: &str| {
        web.ask("GET /metrics", &[], "")
            .body
            .as_str()
            .unwrap()
            .contains(&format!("agent_watchdog_{line}\n"))
    };
    wait_until("the link", || has("host_connected{host=\"box\"} 1"));
    assert!(has("context_sessions{agent=\"claude\",level=\"critical\"} 0"));
    transcript.turn(200_000);
    wait_until("the count", || has("alerts_total{kind=\"warn\"} 1"));
    assert!(
        has("alerts_total{kind=\"critical\"} 0") && has("context_max_ratio{agent=\"claude\"} 0.5")
    );
}
