//! What `status` prints.

use crate::support::*;

#[test]
fn the_table_is_plain_in_a_pipe_and_sorted_by_fullness() {
    let home = Home::new();
    Transcript::new(&home, "bbbb", "docs").turn(50_000);
    Transcript::at(&home, 310_000);
    let table = home.ok(&[]);
    let rows: Vec<Vec<&str>> =
        table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(
        rows[0].join(" "),
        "AGENT ID NAME MODEL TOKENS CONTEXT STATE LAST CACHE PANE HANDOFF NOW"
    );
    assert_eq!(
        rows[1][..7],
        ["claude", "aaaa0000", "shop", "claude-opus-5-6", "310,000/400,000", "78%", "idle"]
    );
    assert_eq!((rows[2][5], rows[2][8]), ("13%", "in"));
    assert!(!table.contains('\x1b'));
}

#[test]
fn it_writes_no_file_and_notifies_nobody() {
    let home = Home::new();
    let _agent = Transcript::at(&home, 310_000).live("waiting");
    std::fs::write(home.path("cmux.calls"), "").unwrap();
    let before = files_under(&home.root);
    let status = home.status();
    assert_eq!(files_under(&home.root), before);
    assert!(home.calls("cmux").iter().all(|call| call.contains(&"tree".to_owned())));
    assert_eq!(
        [&status["daemonPid"], &status["startedAt"], &status["events"]],
        [&Value::Null, &Value::Null, &json!([])]
    );
}

#[test]
fn check_fails_only_for_a_critical_or_waiting_session() {
    for (tokens, state, code) in
        [(200_000, "idle", 0), (300_000, "idle", 1), (20_000, "waiting", 1)]
    {
        let home = Home::new();
        let _agent = Transcript::at(&home, tokens).live(state);
        assert_eq!(home.run(&["status", "--check"]).code, code);
    }
}

#[test]
fn a_folders_name_stays_text_in_every_format() {
    let home = Home::new();
    let _agent = Transcript::new(&home, "a", "--#(id)|bash=x\x1b[31m\ny")
        .turn(18_000)
        .turn(310_000)
        .live("waiting");
    let format = |name| home.ok(&["status", "--format", name]);
    assert_eq!(format("line"), "1 session · 1 needs you · --#(id)|bash=x y 78%\n");
    assert_eq!(
        format("tmux"),
        "1 session · #[fg=red]1 needs you#[default] · #[fg=magenta]--##(id)|bash=x y 78%#[default]\n"
    );
    let menu = format("swiftbar");
    assert!(
        menu.starts_with(
            "78% ◆1 | sfimage=eye color=red\n---\n[critical] #(id)¦bash=x y · opus-5-6 · 78%"
        ),
        "{menu}"
    );
    assert_eq!(home.ok(&["status"]).lines().count(), 2);
}

#[test]
fn filters_take_any_value_of_a_flag_and_every_flag() {
    let home = Home::new();
    for (id, folder) in [("aaaa", "shop"), ("bbbb", "shop/web"), ("cccc", "shopping")] {
        Transcript::new(&home, id, folder).turn(20_000);
    }
    let count = |flags: &[&str]| {
        home.json(&[&["status"], flags].concat())["sessions"].as_array().unwrap().len()
    };
    assert_eq!(count(&["--cwd", "~/shop/"]), 2);
    assert_eq!(count(&["--session", "AAAA", "--session", "cc"]), 2);
    assert_eq!(count(&["--session", "aa", "--session", "cc", "--cwd", "shop"]), 1);
    assert_eq!(count(&["--provider", "codex,pi"]), 0);
}

#[test]
fn the_document_fits_its_schema_and_holds_nothing_private() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 310_000);
    let agent = transcript.prompt("a secret plan").live("busy");
    let _daemon = home.daemon(&[]);
    let schema = jsonschema::validator_for(&home.json(&["config", "schema", "--status"])).unwrap();
    for document in [home.status(), home.published("an alert", |status| !kinds(status).is_empty())]
    {
        schema.validate(&document).unwrap();
        let text = document.to_string();
        assert!(
            !text.contains("secret")
                && !text.contains(".jsonl")
                && !text.contains(&format!(":{},", agent.pid())),
            "{text}"
        );
    }
}

#[test]
fn focus_says_why_it_cannot() {
    let home = Home::new();
    let transcript = Transcript::at(&home, 20_000);
    assert_has(home.fails(1, &["focus", "nope"]), "no session matches \"nope\"");
    assert_has(home.fails(1, &["focus", "shop"]), "is in no pane that can be controlled");
    let agent = Running::named("claude");
    transcript.record(&agent, json!({"surfaceId": " "}));
    assert_has(home.fails(1, &["focus", "aaaa"]), "not a cmux UUID");
    assert!(!home.read("cmux.calls").contains("focus"));
}

#[test]
fn a_session_that_is_not_found_comes_with_what_might_be_meant_or_hide_it() {
    let home = Home::new();
    let _agent = Transcript::at(&home, 20_000).live("idle");
    assert_has(home.fails(1, &["inspect", "shpo"]), "try shop, or");
    assert_has(home.ok(&["inspect", "shop/"]), "aaaa0000");
    assert_has(home.run(&["status", "--provider", "pi"]).err, "filtered by provider");
    assert_has(home.fails(1, &["inspect", "shop", "--cwd", "/none"]), "filtered by cwd");
}
