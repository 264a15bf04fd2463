//! Who a session is and what it is doing: `name`, `branch`, `repo`, `unread` and `now`.

use crate::support::*;

/// `api` on `main`, and a worktree of it that is also called `api`.
fn two_checkouts(home: &Home) {
    home.write("api/.git/HEAD", "ref: refs/heads/main\n");
    home.write("api/.git/worktrees/w/HEAD", "ref: refs/heads/fix/login\n");
    home.write("api/.git/worktrees/w/commondir", "../..\n");
    let link = format!("gitdir: {}\n", home.path("api/.git/worktrees/w").display());
    home.write("trees/api/.git", link);
}

#[test]
fn sessions_that_would_read_alike_are_told_apart_by_names_that_work() {
    let home = Home::new();
    two_checkouts(&home);
    let cast = [("aaaa", "api"), ("bbbb", "trees/api"), ("cccc", "docs"), ("dddd", "docs")];
    let _agents =
        cast.map(|(id, folder)| Transcript::new(&home, id, folder).turn(20_000).live("idle"));
    let status = home.status();
    let names = cast.map(|(id, _)| row(&status, id)["name"].as_str().unwrap());
    assert_eq!(names, ["api@main", "api@fix/login", "docs@cccc", "docs@dddd"]);
    assert_eq!(
        [&row(&status, "b")["branch"], &row(&status, "b")["repo"], &row(&status, "c")["repo"]],
        [&json!("fix/login"), &json!(home.path("api")), &Value::Null]
    );
    for (name, (id, _)) in names.iter().zip(cast) {
        assert_has(home.json(&["last", name])["sessionId"].to_string(), id);
    }
    assert_has(home.json(&["last", "fix/login"])["sessionId"].to_string(), "bbbb");
    assert_has(home.fails(1, &["last", "api"]), "matches 2 sessions");
    assert_has(
        home.fails(1, &["last", "nothing"]),
        "try api@fix/login, api@main, docs@cccc, docs@dddd,",
    );
}

#[test]
fn an_empty_dot_git_is_no_repository_and_hides_none() {
    let home = Home::new();
    two_checkouts(&home);
    for folder in ["api/app", "docs"] {
        std::fs::create_dir_all(home.path(folder).join(".git")).unwrap();
    }
    home.write("notes/.git", "");
    let _agents = [("aaaa", "api/app"), ("bbbb", "docs"), ("cccc", "notes")]
        .map(|(id, folder)| Transcript::new(&home, id, folder).turn(20_000).live("idle"));
    let status = home.status();
    let repos = ["a", "b", "c"].map(|id| row(&status, id)["repo"].clone());
    assert_eq!(repos, [json!(home.path("api")), Value::Null, Value::Null]);
    assert_eq!(row(&status, "a")["branch"], "main");
}

#[test]
fn a_finished_turn_is_unread_until_it_is_looked_at() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    let agent = transcript.live("idle");
    assert_eq!(home.session()["unread"], true);
    home.ok(&["last", "shop"]);
    assert_eq!(home.session()["unread"], false);
    transcript.ago(-1).prompt("more").register(&agent, json!({"status": "busy"}));
    assert_eq!(home.session()["unread"], false);
    transcript.turn(21_000).register(&agent, json!({}));
    assert_eq!(home.session()["unread"], true);
}

#[test]
fn now_follows_a_turn_in_words() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    let agent = transcript.live("idle");
    let shown = || home.ok(&["tree"]).split_once("): ").unwrap().1.trim().to_owned();
    let waiting = json!({"status": "waiting", "waitingFor": "permission prompt"});
    transcript.prompt("go").call("cargo test").register(&agent, json!({"status": "busy"}));
    assert_eq!(shown(), "running · Bash: cargo test");
    transcript.result("ok", false).call("rm -rf\n\x1b[2Jbuild").register(&agent, waiting.clone());
    assert_eq!(shown(), "needs you · wants to run: rm -rf build");
    let options = json!([{"label": "Red"}, {"label": "Blue"}]);
    let input = json!({"questions": [{"question": "Which colour?", "options": options}]});
    let ask = json!({"type": "tool_use", "id": "q", "name": "AskUserQuestion", "input": input});
    transcript
        .result("ok", false)
        .reply(20_000, json!({"message": {"stop_reason": "tool_use", "content": [ask]}}))
        .register(&agent, waiting);
    assert_eq!(shown(), "needs you · asks: Which colour? (Red, Blue)");
    let long = json!([{"type": "text", "text": format!("{} All done.", "Much. ".repeat(90))}]);
    transcript
        .turn_with(21_000, json!({"message": {"content": long}}))
        .command("cost", "$1")
        .user("<task-notification><summary>built</summary></task-notification>", json!({}))
        .register(&agent, json!({}));
    let text = home.session()["now"]["text"].as_str().unwrap().to_owned();
    assert!(text.ends_with("All done.") && text.chars().count() <= 200, "{text}");
    assert!(!home.ok(&["log", "shop"]).contains('<'));
}

#[test]
fn what_was_said_is_kept_from_files_the_desktop_and_hooks_as_the_settings_ask() {
    for shown in [true, false] {
        let home = Home::new();
        let mut transcript = Transcript::at(&home, 20_000);
        let agent = transcript.live("idle");
        transcript
            .prompt("go")
            .call("rm secret")
            .register(&agent, json!({"status": "waiting", "waitingFor": "permission prompt"}));
        home.stand_in("hook", "cat >>~/heard");
        let hook = json!({"on": ["blocked"], "run": ["hook"], "details": shown});
        home.configure(&json!({"excerpts": shown, "blocked-after": "1s", "hooks": [hook]}));
        assert_eq!(home.once(&[]), ["blocked"]);
        let stored = files_under(&home.path(STATE_DIR)).into_iter().flat_map(std::fs::read);
        let stored = String::from_utf8_lossy(&stored.flatten().collect::<Vec<_>>()).into_owned();
        let places =
            [home.read("once.json"), stored, home.read("notify-send.calls"), home.read("heard")];
        assert_eq!(places.map(|text| text.contains("rm secret")), [shown; 4]);
    }
}

#[test]
fn a_prompt_that_nobody_answers_is_called_out_three_more_times() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    let agent = transcript.live("idle");
    transcript
        .prompt("go")
        .call("rm x")
        .register(&agent, json!({"status": "waiting", "waitingFor": "permission prompt"}));
    let raised = |pause| home.once(&["--blocked-after", "1s", "--remind-blocked", pause]).len();
    assert_eq!(["1h", "1h", "1ms", "1ms", "1ms", "1ms"].map(raised), [1, 0, 1, 1, 1, 0]);
    assert_eq!(home.notified()[..2], ["Needs you: shop", "Still needs you: shop"]);
}
