//! `changes` and the `conflict` alert.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::codex::rollout::{FIRST, Rollout, SECOND};
use crate::support::web::Web;
use crate::support::*;

pub fn git(home: &Home, folder: &Path, words: &str) -> String {
    let mut git = Command::new("/usr/bin/git");
    git.env_clear().env("HOME", &home.root).current_dir(folder);
    git.args(["-c", "user.name=a", "-c", "user.email=a@example.com"]).args(words.split(' '));
    let ran = finish(git.env("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z"));
    assert_eq!(ran.code, 0, "{}", ran.err);
    ran.out
}

/// A home with git, and a checkout in `shop` that has `cart.py`.
pub fn with_checkout() -> Home {
    let home = Home::new();
    home.stand_in("git", "exec git \"$@\"");
    home.write("shop/cart.py", "a\nb\nc\n");
    for words in ["init -qb main", "add .", "commit -qm Begin"] {
        git(&home, &home.path("shop"), words);
    }
    home
}

/// Records an edit at the start of `cart.py`, and makes it.
fn edit(transcript: &mut Transcript, lines: &[&str]) {
    let path = transcript.cwd.join("cart.py");
    let kept = lines.iter().filter(|line| !line.starts_with('-'));
    fs::write(&path, kept.flat_map(|line| [&line[1..], "\n"]).collect::<String>()).unwrap();
    record(
        transcript,
        &json!({"filePath": path, "structuredPatch": [{"newStart": 1, "lines": lines}]}),
    );
}

fn record(transcript: &mut Transcript, result: &Value) {
    let uuid = format!("{}{}", transcript.path.display(), transcript.clock);
    let content = json!([{"type": "tool_result", "tool_use_id": "t", "content": "ok"}]);
    transcript.user(content, json!({"uuid": uuid, "toolUseResult": result}));
}

#[test]
fn it_gives_the_net_effect_of_a_session_and_its_subagents_beside_what_git_finds() {
    let home = with_checkout();
    let mut shop = Transcript::at(&home, 20_000);
    edit(&mut shop, &[" a", "-b", "+x", "+y", " c"]);
    edit(&mut shop, &[" a", "-x", "+b", " y", "-c"]);
    let path = home.write("shop/tax é.py", "1\n2\n");
    let created =
        json!({"type": "create", "filePath": path, "content": "1\n2\n", "structuredPatch": []});
    record(shop.subagent("one", &json!({})).prompt("write it"), &created);
    home.write("shop/by-shell.txt", "");
    shop.call("git commit -m Tidy")
        .result("[main 1a2b3c4] Tidy\n 1 file changed, 1 insertion(+)", false);
    shop.call("gh pr create").result("https://github.com/example/shop/pull/7", false).turn(21_000);

    assert_eq!(git(&home, &shop.cwd, "diff --numstat"), "1\t1\tcart.py\n");
    let changes = home.json(&["changes", "shop"]);
    let files = json!([{"path": "cart.py", "kind": "modified", "added": 1, "removed": 1},
        {"path": "tax é.py", "kind": "added", "added": 2, "removed": 0}]);
    assert_eq!(changes["files"], files);
    assert_eq!(changes["commits"], json!([{"id": "1a2b3c4", "branch": "main", "subject": "Tidy"}]));
    assert_eq!(changes["pullRequests"][0]["number"], 7);
    let text = home.ok(&["changes", "shop", "--diff"]);
    for part in
        ["2 files +3 -1", "shell commands", "?? by-shell.txt  (not by its edit tools)", "\n-c\n+y"]
    {
        assert_has(&text, part);
    }
    assert_has(home.ok(&["digest"]), "2 files +3 -1");
}

#[test]
fn git_runs_none_of_the_checkouts_programs_and_leaves_its_index_alone() {
    let home = with_checkout();
    let mut shop = Transcript::at(&home, 20_000);
    edit(&mut shop, &[" a", "-b", "+x", " c"]);
    home.stand_in("trap", "cat");
    let trap = home.path("bin/trap");
    for key in ["core.fsmonitor", "filter.a.clean", "filter.a.process", "diff.external"] {
        git(&home, &shop.cwd, &format!("config {key} {}", trap.display()));
    }
    home.write("shop/.git/info/attributes", "* filter=a");
    std::os::unix::fs::symlink(trap, home.path("shop/.git/hooks/post-index-change")).unwrap();
    let index = fs::read(home.path("shop/.git/index")).unwrap();
    let uncommitted = &home.json(&["changes", "shop"])["uncommitted"];
    assert_eq!(*uncommitted, json!([{"path": "cart.py", "status": " M"}]));
    assert_eq!(home.read("trap.calls"), "");
    assert_eq!(fs::read(home.path("shop/.git/index")).unwrap(), index);
}

#[test]
fn two_live_sessions_with_uncommitted_edits_in_one_file_are_warned_of_once() {
    let home = with_checkout();
    let (mut first, mut second) =
        (Transcript::at(&home, 20_000), Transcript::new(&home, "bbbb", "shop"));
    second.turn(20_000);
    let _agents = [first.live("idle"), second.live("idle")];
    let mut daemon = home.daemon(&["--interval", "1s"]);
    let has_added = |id: &str, count: u64| {
        home.published("the row's changes", |status| row(status, id)["changes"]["added"] == count)
    };
    edit(first.ago(9), &[" a", "+x", " b", " c"]);
    first.turn(21_000);
    assert!(!kinds(&has_added("aaaa", 1)).contains(&"conflict".into()));
    let fork = Transcript::new(&home, "cccc", "shop");
    fs::write(&fork.path, fs::read_to_string(&first.path).unwrap().replace(&first.id, &fork.id))
        .unwrap();
    let forked = fork.live("idle");
    has_added("cccc", 1);
    assert!(!kinds(&home.heartbeats(2)).contains(&"conflict".into()));
    drop(forked);
    home.published("the fork's end", |status| row(status, "cccc")["lifecycle"] != "idle");
    edit(second.ago(6), &[" a", " x", " b", " c", "+y"]);
    second.turn(21_000);
    wait_until("the alert", || home.notified().iter().any(|title| title.contains("conflict")));
    drop(daemon);
    daemon = home.daemon(&["--interval", "1s"]);
    edit(first.ago(3), &[" a", " x", "+z", " b", " c", " y"]);
    first.turn(22_000);
    has_added("aaaa", 2);
    home.heartbeats(2);
    drop(daemon);
    assert_eq!(home.notified().iter().filter(|title| title.contains("conflict")).count(), 1);
    assert_has(home.ok(&["events"]), "cart.py");
}

#[test]
fn codexs_edits_count_across_a_rewind_and_follow_a_renamed_file() {
    let home = Home::new();
    let change = |rollout: &Rollout, id: &str, change: Value| {
        let item = json!({"type": "FileChange", "id": id, "status": "completed", "changes": {"/code/shop/a.py": change}});
        rollout.event("item_completed", json!({"item": item})).turn(20_000);
    };
    let before = Rollout::new(&home, FIRST);
    change(&before, "1", json!({"type": "add", "content": "1\n2\n3\n"}));
    let after = Rollout {
        path: before.path.to_str().unwrap().replace(".jsonl", &format!("_{SECOND}.jsonl")).into(),
    };
    after.line(
        "session_meta",
        json!({"id": FIRST, "cwd": "/code/shop", "history_mode": "paginated"}),
    );
    change(
        &after,
        "2",
        json!({"type": "update", "unified_diff": "@@ -1 +1 @@\n-1\n+0\n", "move_path": "/code/shop/b.py"}),
    );
    let files = json!([{"path": "b.py", "kind": "added", "added": 3, "removed": 0}]);
    assert_eq!(home.json(&["changes", FIRST])["files"], files);
}

#[test]
fn a_worktree_that_cannot_be_made_is_refused_at_its_preview_and_a_failed_start_leaves_none() {
    let home = with_checkout();
    let shop = home.path("shop");
    home.stand_in("claude", "");
    home.write("shop-taken/file", "");
    git(&home, &shop, "branch fix/tax");
    let web = Web::start(&home, &[]);
    let prepare = |branch: &str| {
        web.post("actions", &json!({"kind": "new", "dir": shop, "worktree": branch}))
    };
    for (branch, why) in [
        ("taken", "in the way"),
        ("main", "checked out"),
        ("fix", "beside fix/tax"),
        ("a..b", "not a name"),
    ] {
        assert_has(prepare(branch).body["reason"].as_str().unwrap(), why);
    }
    // The stand-in for tmux opens no pane.
    let offer = prepare("fine");
    let (failed, again) = (web.commit(&offer), web.commit(&offer));
    assert_eq!((failed.code, again.code), (424, 409));
    assert_eq!(again.body["outcome"]["error"]["reason"], failed.body["reason"]);
    assert_eq!(git(&home, &shop, "branch --format=%(refname:short)"), "fix/tax\nmain\n");
    assert!(!home.path("shop-fine").exists());
}
