//! Pushes, through a stand-in for curl that keeps each request.

use crate::support::*;

const URL: &str = "https://push.example/s3cret-topic";

/// A critical session in `folder`. curl answers with each of `codes` in turn.
fn pushing(folder: &str, push: Value, codes: &str) -> Home {
    let home = Home::new();
    Transcript::new(&home, "aaaa", folder).turn(18_000).turn(310_000);
    home.stand_in(
        "curl",
        &format!("cat >>~/requests; set -- 0 {codes}; shift $(wc -l <~/curl.calls); echo $1"),
    );
    home.configure(&json!({"push": [merged(json!({"to": URL}), push)]}));
    home
}

fn values(home: &Home, option: &str) -> Vec<String> {
    let (requests, start) = (home.read("requests"), format!("{option} = "));
    let quoted = requests.lines().filter_map(|line| line.strip_prefix(&start));
    quoted.map(|value| serde_json::from_str(value).unwrap()).collect()
}

#[test]
fn ntfy_gets_the_session_and_a_priority_and_the_secrets_go_nowhere_else() {
    let home = pushing("shop", json!({"format": "ntfy", "token-file": "~/token"}), "200");
    home.write("token", "\u{feff}tk_s3cret\r\n");
    assert_eq!(home.once(&["--verbose"]), ["critical"]);
    assert_eq!(values(&home, "url"), [URL]);
    assert_eq!(
        values(&home, "header"),
        ["Title: Context critical: shop", "Priority: 5", "Authorization: Bearer tk_s3cret"]
    );
    assert_has(&values(&home, "data-raw")[0], "shop (claude aaaa0000): context at 78%");
    let stored = files_under(&home.path(STATE_DIR)).into_iter().flat_map(std::fs::read_to_string);
    let told = [home.read("curl.calls"), home.read("once.json"), home.run(&["doctor"]).out];
    assert!(stored.chain(told).all(|text| !text.contains("s3cret")));
}

#[test]
fn a_sessions_name_stays_text() {
    let name = "<!channel> \"é\"\nurl = x";
    let home = pushing(name, json!({"format": "ntfy"}), "200");
    home.once(&[]);
    assert_eq!(values(&home, "url"), [URL]);
    let title = &values(&home, "header")[0];
    assert!(title.starts_with("Title: =?UTF-8?Q?") && !title.contains(['\n', '"']), "{title}");

    let home = pushing(name, json!({"format": "slack"}), "200");
    home.once(&[]);
    let body: Value = serde_json::from_str(&values(&home, "data-raw")[0]).unwrap();
    assert_has(
        body["text"].as_str().unwrap(),
        "Context critical: &lt;!channel&gt; \"é\" url = x\n",
    );
}

#[test]
fn a_busy_server_is_tried_again_and_a_refusal_is_reported() {
    let home = pushing("shop", json!({}), "429 503 200");
    assert_eq!(home.once(&[]), ["critical"]);
    assert_eq!(home.calls("curl").len(), 3);
    let body: Value = serde_json::from_str(&values(&home, "data-raw")[2]).unwrap();
    assert_eq!(
        (&body["session"]["name"], &body["session"]["now"]["text"]),
        (&json!("shop"), &Value::Null)
    );

    let home = pushing("shop", json!({}), "403");
    assert_eq!(home.once(&[]), ["critical", "push-failed"]);
    assert_eq!(home.calls("curl").len(), 1);
    assert_has(home.ok(&["events"]), "a push to https://push.example failed: it answered 403");
}

#[test]
fn one_that_the_engine_stops_before_is_reported() {
    let home = pushing("shop", json!({}), "");
    home.stand_in("curl", "echo 503");
    let daemon = home.daemon(&[]);
    wait_until("a try", || !home.calls("curl").is_empty());
    daemon.stop(rustix::process::Signal::TERM);
    assert_has(home.ok(&["events"]), "push-failed");
}

#[test]
fn a_session_with_very_many_subagents_is_pushed_without_them() {
    for (count, listed) in [(2, 2), (150, 0)] {
        let home = pushing("shop", json!({"format": "json", "details": true}), "200");
        let parent = Transcript::new(&home, "aaaa", "shop");
        (0..count).for_each(|nth| _ = parent.subagent(&format!("a{nth}"), &json!({})).turn(2000));
        home.once(&[]);
        let body: Value = serde_json::from_str(&values(&home, "data-raw")[0]).unwrap();
        assert_eq!(body["session"]["subagents"].as_array().unwrap().len(), listed);
    }
}

#[test]
fn only_what_it_listens_for_is_pushed_and_nothing_in_a_dry_run() {
    let home = pushing("shop", json!({"on": ["blocked"]}), "200");
    home.once(&[]);
    let dry = pushing("shop", json!({}), "200");
    dry.once(&["--dry-run"]);
    assert!(home.calls("curl").is_empty() && dry.calls("curl").is_empty());
}

#[test]
fn the_doctors_test_is_sent_by_the_daemon_when_one_runs() {
    let home = pushing("shop", json!({"on": ["blocked"]}), "200 500");
    let _daemon = home.daemon(&[]);
    let doctor = || {
        let mut command = home.command(&["doctor", "--test-notification"]);
        finish(command.env("PATH", "/nowhere")).out
    };
    assert_has(doctor(), "the push to https://push.example took a test");
    assert_has(doctor(), "it answered 500");
}

#[test]
fn a_bad_push_is_a_settings_error() {
    for (push, says) in [
        (json!({"to": "ntfy.sh/topic"}), "give a whole URL"),
        (json!({"to": "file:///etc/passwd"}), "give a whole URL"),
        (json!({"to": URL, "on": []}), "name at least one"),
        (json!({"to": URL, "format": "slak"}), "did you mean `slack`?"),
    ] {
        let home = Home::new();
        home.configure(&json!({"push": [push]}));
        assert_has(home.fails(2, &["config", "validate"]), says);
    }
}

#[test]
fn a_push_links_to_its_session_on_the_dashboard() {
    let home = pushing("shop", json!({"format": "ntfy"}), "200");
    home.once(&["--dashboard-url", "https://box.example"]);
    assert_eq!(
        values(&home, "header")[2],
        "Click: https://box.example/sessions/aaaa0000-0000-4000-8000-000000000000"
    );
}

#[test]
fn without_details_nothing_that_anyone_wrote_is_pushed_or_logged() {
    const CANARY: &str = "canary";
    for format in ["ntfy", "slack", "json"] {
        let on = ["critical", "cache-expiry", "cost", "loop", "blocked", "handoff", "transition"];
        let home = Home::new();
        home.stand_in("curl", "cat >>~/requests; echo 200");
        home.configure(&json!({
            "push": [{"to": URL, "format": format, "on": on}],
            "cost-limit": 0.01, "blocked-after": "1ms", "cache-lead": "59m59s", "excerpts": false,
        }));
        let mut transcript = Transcript::new(&home, "aaaa", &format!("{CANARY}/shop"));
        home.write(&format!("{CANARY}/shop/.git/HEAD"), format!("ref: refs/heads/{CANARY}\n"));
        home.write(&format!("{CANARY}/shop/handoff-{}.md", transcript.id), CANARY);
        transcript.turn(18_000).turn(310_000).line(json!({"type": "ai-title", "aiTitle": CANARY}));
        let call =
            json!({"type": "tool_use", "id": "t1", "name": CANARY, "input": {"command": CANARY}});
        transcript
            .prompt(CANARY)
            .reply(310_000, json!({"message": {"stop_reason": "tool_use", "content": [call]}}));
        let mut child =
            transcript.subagent("c1", &json!({"description": format!("{CANARY} task")}));
        child.prompt(CANARY);
        for _ in 0..6 {
            child.call(CANARY).result(CANARY, true);
        }
        let agent = Running::named("claude");
        transcript.register(
            &agent,
            json!({"status": "waiting", "waitingFor": format!("approve {CANARY}")}),
        );
        let raised = home.once(&[]);
        assert!(on[..6].iter().all(|kind| raised.contains(&(*kind).to_owned())), "{raised:?}");
        assert_eq!(values(&home, "data-raw").len(), on.len());
        assert!(!home.read("requests").contains(CANARY), "{}", home.read("requests"));
        assert!(!home.ok(&["events"]).contains("canary task"));
    }
}

#[test]
fn a_server_that_asks_for_a_long_pause_is_not_tried_again_before_it() {
    for value in ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"] {
        let home = pushing("shop", json!({}), "");
        home.stand_in("curl", &format!(r"printf 'HTTP/2 429\r\nretry-after: {value}\r\n\r\n429'"));
        assert_eq!(home.once(&[]), ["critical", "push-failed"]);
        assert_eq!(home.calls("curl").len(), 1);
        assert_has(home.ok(&["events"]), "asks for a pause");
    }
}
