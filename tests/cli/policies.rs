//! Policies: their settings, and the folders that they read.

use crate::support::*;

fn pool() -> Value {
    json!({"name": "reviews", "when": "pool-ready", "cwd": ["~/shop"], "idle-for": "1s", "pool": {"path": "~/queue", "status": ["Ready"]}})
}

/// The policy's reason and the problems, after one look with a fresh state.
fn look(home: &Home, policy: &Value) -> (String, Value) {
    home.configure(&json!({"policies": [policy]}));
    let _ = std::fs::remove_dir_all(home.path(".local"));
    home.once(&[]);
    let status = read_json(&home.path("once.json"));
    (status["policies"][0]["reason"].as_str().unwrap().to_owned(), status["problems"].clone())
}

#[test]
fn an_invalid_policy_names_itself_and_the_field() {
    for (change, says) in [
        (
            json!({"wake-every": "soon"}),
            "policy \"reviews\": wake-every: \"soon\" is not a duration",
        ),
        (json!({"when": "pool-redy"}), "did you mean `pool-ready`?"),
        (json!({"pool": null}), "policy \"reviews\": pool: \"when\": \"pool-ready\" needs it"),
        (json!({"pool": {"status": []}}), "policy \"reviews\": pool.status"),
        (json!({"cwd": null}), "policy \"reviews\": session or cwd"),
        (json!({"max-nudge": 3}), "did you mean `max-nudges`?"),
        (json!({"workstream": 7}), "workstream: must be a text, or {\"file\": \"PATH\"}"),
        (json!({"name": null}), "policies[1]: missing field `name`"),
        (json!({"name": "first"}), "policy \"first\": name: another policy has it too"),
    ] {
        let home = Home::new();
        home.configure(&json!({"policies": [merged(pool(), json!({"name": "first"})), merged(pool(), change)]}));
        assert_has(home.fails(2, &["config", "validate"]), says);
    }
}

#[test]
fn front_matter_is_read_as_people_write_it() {
    let home = Home::new();
    let _inbox = Inbox::at(&home, 20_000);
    assert_eq!(look(&home, &pool()), ("no work is waiting".into(), json!([])));
    for content in [
        "---\nstatus: ready\n---\n",
        "---\rstatus: ready\r---\r",
        "\u{feff}---\r\nStatus: \"READY\"\r\n---\r\n",
        "\n--- \ntitle: x\nstatus:   'Ready' # soon\n---",
    ] {
        home.write("queue/task.md", content);
        assert_has(look(&home, &pool()).0, "queue: task.md");
    }
    for content in [
        "status: ready\n",
        "---\nstatus: draft\n---\nstatus: ready\n",
        "---\nreview:\n  status: ready\n---\n",
        "---\nstatus: not ready\n---\n",
    ] {
        home.write("queue/task.md", content);
        assert_eq!(look(&home, &pool()), ("no work is waiting".into(), json!([])), "{content}");
    }
    for content in ["---\nstatus: ready\n", "---\nstatus: ready\ntitle: [open\n---\n"] {
        home.write("queue/task.md", content);
        let (reason, problems) = look(&home, &pool());
        assert_eq!(
            (reason.as_str(), &problems[0]["kind"], &problems[1]),
            ("no work is waiting", &json!("policy"), &Value::Null)
        );
    }
}

#[test]
fn keys_match_whole() {
    let home = Home::new();
    let _inbox = Inbox::at(&home, 20_000);
    let edge = json!({"when": "edge-missing", "pool": null, "source": {"path": "~/runs", "status": ["done"]}, "target": {"path": "~/reports"}});
    for (name, status) in [
        ("task-1", "done"),
        ("task-10", "done"),
        ("task-2", "done"),
        ("task-3", "done"),
        ("task-4", "running"),
    ] {
        home.write(&format!("runs/{name}.md"), format!("---\nstatus: {status}\n---\n"));
    }
    home.write("reports/task-10.md", "");
    home.write("reports/task-1.5.md", "");
    home.write("reports/report-Task-2.pdf", b"\xff");
    home.write("reports/summary.md", "---\nkey: task-3\n---\n");
    assert!(look(&home, &merged(pool(), edge)).0.ends_with("reports: task-1.md"));
}

#[test]
fn the_list_warns_of_a_workstream_file_that_is_missing() {
    let home = Home::new();
    let policy =
        json!({"name": "going", "when": "idle", "cwd": ["~/shop"], "workstream": "~/plan.md"});
    home.configure(&json!({"policies": [policy]}));
    let _daemon = home.daemon(&[]);
    home.published("the problem", |status| status["problems"].to_string().contains("plan.md"));
    assert_has(home.run(&["policies"]).err, "plan.md cannot be read");
}

#[test]
fn a_changed_workstream_file_gets_a_checkpoint_and_a_reply_can_park_the_policy() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 20_000);
    home.write("plan.md", "one\n");
    let policy = json!({"name": "going", "when": "idle", "cwd": ["~/shop"], "idle-for": "1s", "scan-every": "50ms", "wake-every": "50ms", "workstream": "~/plan.md"});
    home.configure(&json!({"policies": [policy], "message-agents": true, "interval": "50ms"}));
    home.ok(&["policies", "pause", "going"]);
    let _daemon = home.daemon(&[]);
    home.published("the first decision", |status| {
        status["policies"][0]["reason"] == "it is paused"
    });
    home.write("plan.md", "two\n");
    home.heartbeats(4);
    assert_has(home.ok(&["policies"]), "it is paused");
    assert_eq!(inbox.take(20_000), None);
    home.ok(&["policies", "resume", "going"]);
    assert_has(inbox.expect(20_000), "checkpoint from policy going (the workstream has changed");
    inbox.transcript.reply(
        20_000,
        json!({"message": {"content": [{"type": "text", "text": "All done. `[park going]`"}]}}),
    );
    home.published("the policy to park", |status| status["policies"][0]["state"] == "parked");

    // An agent that reopens the session with a prompt cannot undo that, and a person can.
    let id = inbox.transcript.id.clone();
    let launch = json!({
        "id": id, "provider": "claude", "cwd": "/", "at": iso(millis_ago(0)),
        "process": {"pid": 0, "start": 0}, "prompted": true, "byAgent": true,
    });
    home.write(&format!("{STATE_DIR}/state.json.launches/{id}.json"), launch.to_string());
    inbox.transcript.ago(-1).prompt("go on").reply(20_000, json!({}));
    assert_eq!(home.heartbeats(4)["policies"][0]["state"], "parked");
    inbox.transcript.prompt("it is me").reply(20_000, json!({}));
    home.published("the policy to go on", |status| status["policies"][0]["state"] == "active");
}
