//! OpenCode's database, as it was recorded in the lab, and its settings files.

use rusqlite::Connection;

use crate::support::*;

const DATABASE: &str = ".local/share/opencode/opencode.db";
const SETTINGS: &str = ".config/opencode";

/// Returns a writer's connection, with the session's id. The session was last active just now.
fn recorded(home: &Home) -> (Connection, String) {
    let db = Connection::open(home.write(DATABASE, "")).unwrap();
    db.pragma_update(None, "journal_mode", "WAL").unwrap();
    db.pragma_update(None, "foreign_keys", "OFF").unwrap();
    db.execute_batch(include_str!("../samples/opencode/database.sql")).unwrap();
    db.execute("UPDATE session SET time_updated = ?", [millis_ago(0)]).unwrap();
    let id = db.query_row("SELECT id FROM session WHERE parent_id IS NULL", [], |row| row.get(0));
    (db, id.unwrap())
}

fn expected() -> Value {
    serde_json::from_str(include_str!("../samples/opencode/expected.json")).unwrap()
}

fn row_of(home: &Home) -> Value {
    home.json(&["status", "--all", "--cost"])["sessions"][0].clone()
}

fn reported(home: &Home) -> String {
    home.ok(&["report", "--by", "session"])
}

/// Adds a message to the end of the session, with these parts.
fn add(db: &Connection, session: &str, id: &str, message: &Value, parts: &[Value]) {
    let row =
        rusqlite::params![id, session, message["time"]["created"].as_i64(), message.to_string()];
    db.execute("REPLACE INTO message VALUES (?1, ?2, ?3, ?3, ?4)", row).unwrap();
    for (nth, part) in parts.iter().enumerate() {
        let row = [&format!("{id}-{nth}"), id, session, &part.to_string()];
        db.execute("REPLACE INTO part VALUES (?, ?, ?, 0, 0, ?)", row).unwrap();
    }
    db.execute("UPDATE event_sequence SET seq = seq + 1", []).unwrap();
}

fn request(created: i64, over: Value) -> Value {
    let tokens =
        json!({"input": 1_000_000, "output": 1, "reasoning": 0, "cache": {"read": 0, "write": 0}});
    let message = json!({
        "role": "assistant", "providerID": "anthropic", "modelID": "claude-opus-5-5", "cost": 0,
        "tokens": tokens, "time": {"created": created},
    });
    merged(message, over)
}

#[test]
fn a_recorded_session_has_the_figures_of_its_footer() {
    let (home, expected) = (Home::new(), expected());
    let _writer = recorded(&home);
    let row = row_of(&home);
    assert_eq!(row["contextTokens"], expected["tokens"]);
    let cost = |node: &Value| node["usage"]["costUsd"].as_f64().unwrap();
    let own = cost(&row) - cost(&row["subagents"][0]);
    assert_eq!(format!("${own:.2}"), expected["cost"]);
    assert_has(reported(&home), &format!("${:.2}", cost(&row)));
    assert_eq!((&row["lifecycle"], &row["windowSource"]), (&json!("ended"), &json!("guess")));

    let limit = json!({"limit": {"context": 500_000, "output": 64_000}});
    home.write(
        ".cache/opencode/models.json",
        json!({"anthropic": {"models": {"claude-opus-5-5": limit}}}).to_string(),
    );
    let row = row_of(&home);
    assert_eq!((&row["contextWindow"], &row["compactsAt"]), (&json!(500_000), &json!(468_000)));
    home.write(
        &format!("{SETTINGS}/opencode.jsonc"),
        "\u{feff}{\r\n// Mine\r\n\"compaction\": {\"auto\": false,},}",
    );
    assert_eq!(row_of(&home)["compactsAt"], Value::Null);
}

#[test]
fn its_conversation_and_its_edits_are_read() {
    let home = Home::new();
    let (_writer, id) = recorded(&home);
    let log = home.ok(&["log", &id, "-n", "100"]);
    for line in [
        "call    edit: a.txt",
        "error   denied\n",
        "result  done-1\n",
        "notice  Interrupted",
        "notice  Conversation compacted",
    ] {
        assert_has(&log, line);
    }
    assert!(!log.contains("</") && !log.contains("Lab summary"), "{log}");
    let changes = home.json(&["changes", &id, "--diff"]);
    let file = &changes["files"][0];
    assert_eq!(
        (&file["path"], &file["kind"], &file["added"]),
        (&json!("a.txt"), &json!("added"), &json!(3))
    );
}

#[test]
fn a_writer_is_not_held_up_and_no_credential_is_shown() {
    let home = Home::new();
    let (writer, id) = recorded(&home);
    writer
        .execute_batch("CREATE TABLE credential (value); INSERT INTO credential VALUES ('canary')")
        .unwrap();
    let _daemon = home.daemon(&["--interval", "50ms"]);
    home.published("its row", |status| status["sessions"][0]["usage"].is_object());
    writer.execute_batch("BEGIN IMMEDIATE; UPDATE session SET title = 'Uncommitted'").unwrap();
    for command in [
        &["status", "--all", "--json"][..],
        &["doctor", "--bundle"],
        &["search", "canary", "--in", "tools", "--json"],
        &["inspect", &id],
    ] {
        let out = home.ok(command);
        assert!(!out.contains("canary") && !out.contains("Uncommitted"), "{out}");
    }
    writer.execute_batch("COMMIT").unwrap();
    home.published("the new title", |status| status["sessions"][0]["title"] == "Uncommitted");
}

#[test]
fn a_database_of_another_version_is_a_problem_and_gives_no_figure() {
    for change in [
        "ALTER TABLE session DROP COLUMN directory",
        "UPDATE session SET version = '2.0.1'",
        "UPDATE message SET data = json_remove(data, '$.tokens')",
        "DELETE FROM session; CREATE TABLE session_v2 (id); INSERT INTO session_v2 VALUES (1)",
    ] {
        let home = Home::new();
        recorded(&home).0.execute_batch(change).unwrap();
        let status = home.json(&["status", "--all", "--cost"]);
        assert_has(status["problems"].to_string(), "a version that this release does not know");
        assert!(
            status["sessions"][0]["contextTokens"].is_null()
                && status["sessions"][0]["usage"].is_null(),
            "{change}"
        );
        let report = home.run(&["report"]);
        assert_has(report.err + &report.out, "a version that this release does not know");
    }
}

#[test]
fn a_reply_with_no_price_costs_its_list_price_and_stays_counted_after_an_undo() {
    let home = Home::new();
    let (writer, id) = recorded(&home);
    let total = || home.json(&["report"])["total"]["costUsd"].as_f64().unwrap();
    let (before, now) = (total(), millis_ago(0));
    add(
        &writer,
        &id,
        "msg_z",
        &request(now, json!({"finish": "stop", "time": {"created": now, "completed": now}})),
        &[],
    );
    assert_eq!(format!("{:.0}", total() - before), "4");
    assert_eq!(format!("{:.0}", row_of(&home)["usage"]["costUsd"].as_f64().unwrap()), "4");
    writer
        .execute_batch(
            "DELETE FROM message WHERE id = 'msg_z'; UPDATE event_sequence SET seq = seq + 1",
        )
        .unwrap();
    assert_eq!(format!("{:.0}", total() - before), "4");
}

#[test]
fn a_budget_counts_both_an_undone_reply_and_the_one_that_replaces_it() {
    let home = Home::new();
    let (writer, id) = recorded(&home);
    let reply = |message: &str, at: i64| {
        let done = json!({"finish": "stop", "time": {"created": at, "completed": at}});
        add(&writer, &id, message, &request(at, done), &[]);
    };
    home.ok(&["loop", "set", &id, "--max-cost", "6"]);
    let now = millis_ago(0);
    reply("msg_y", now);
    assert!(!home.once(&[]).contains(&"budget".to_owned()));
    writer.execute_batch("DELETE FROM message WHERE id = 'msg_y'").unwrap();
    reply("msg_z", now + 1);
    assert!(home.once(&[]).contains(&"budget".to_owned()));
    assert_eq!(home.json(&["loop", "evidence", &id, "tried"])["usedTokens"], 2_000_002);
}

#[test]
fn an_entry_never_appears_behind_one_that_a_reader_already_has() {
    let home = Home::new();
    let (writer, id) = recorded(&home);
    let call = |name: &str, status: &str| {
        let state = json!({"status": status, "input": {"command": name}, "output": format!("{name} ended")});
        json!({"type": "tool", "tool": "bash", "callID": name, "state": state})
    };
    let (now, mut seen) = (millis_ago(0), String::new());
    let prompt = json!({"role": "user", "time": {"created": now + 1}});
    for (slow, completed) in [("running", None), ("completed", None), ("completed", Some(now + 2))]
    {
        let message = request(now, json!({"time": {"created": now, "completed": completed}}));
        add(&writer, &id, "msg_y", &message, &[call("slow", slow), call("fast", "completed")]);
        add(&writer, &id, "msg_z", &prompt, &[json!({"type": "text", "text": "queued"})]);
        let log = home.ok(&["log", &id, "-n", "1000"]);
        assert!(log.starts_with(&seen) && log.len() > seen.len(), "{log}");
        seen = log;
    }
    assert!(seen.contains("fast ended") && seen.ends_with("queued\n"), "{seen}");
}

#[test]
fn integrate_keeps_comments_and_other_plugins_and_is_undone_exactly() {
    let home = Home::new();
    let (tui, settings) = (format!("{SETTINGS}/tui.json"), format!("{SETTINGS}/opencode.json"));
    let own = "{\n  // My theme\n  \"theme\": \"nord\",\n  \"plugin\": [\n    \"mine\",\n  ],\n}\n";
    home.write(&tui, own);
    home.write(&settings, "{\r\n  \"model\": \"a/b\" /* Cheap */\r\n}\r\n");
    let before = home.read(&settings);
    for _ in 0..2 {
        home.ok(&["integrate", "opencode"]);
        home.ok(&["integrate", "opencode", "--with", "executions"]);
    }
    assert_eq!(home.read(&tui).matches("./agent-watchdog.js").count(), 1);
    assert_has(home.read(&tui), "// My theme");
    assert_has(home.read(&settings), BINARY);
    home.ok(&["integrate", "opencode", "--remove"]);
    assert_eq!((home.read(&tui), home.read(&settings)), (own.to_owned(), before));
    assert!(!home.path(&format!("{SETTINGS}/agent-watchdog.js")).exists());

    home.write(&tui, "{\"plugin\": \"mine\"}");
    assert_has(home.fails(1, &["integrate", "opencode"]), "`plugin` in");
    assert!(!home.path(&format!("{SETTINGS}/agent-watchdog.js")).exists());
}
