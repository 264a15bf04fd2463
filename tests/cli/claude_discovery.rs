//! Finding Claude Code's sessions, and telling which process holds which.

use std::time::{Duration, SystemTime};

use rustix::process::Signal;

use crate::support::*;

fn lifecycles<const N: usize>(status: &Value, ids: [&str; N]) -> [String; N] {
    ids.map(|id| row(status, id)["lifecycle"].as_str().unwrap_or("absent").to_owned())
}

#[test]
fn several_roots_are_read_and_symlinked_twins_count_once() {
    let home = Home::new();
    for (id, root) in [("aaaa", "work"), ("bbbb", ".config/claude"), ("cccc", ".claude")] {
        let mut transcript = Transcript::new(&home, id, "shop");
        transcript.path = home.path(&format!("{root}/projects/any-name/{}.jsonl", transcript.id));
        transcript.turn(20_000);
    }
    assert_eq!(lifecycles(&home.status(), ["a", "b", "c"]), ["absent", "idle", "idle"]);
    let with_variable = finish(
        home.command(&["status", "--format", "line"]).env("CLAUDE_CONFIG_DIR", home.path("work")),
    );
    assert_has(with_variable.out, "3 sessions");
    std::os::unix::fs::symlink(home.path("work"), home.path("twin")).unwrap();
    assert_eq!(
        home.session_with(&["--claude-dir", "~/work", "--claude-dir", "twin"])["shortId"],
        "aaaa0000"
    );
}

#[test]
fn the_folder_is_where_the_session_began_and_is_never_decoded_from_the_slug() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "my proj.v2_x/é漢");
    let began = transcript.cwd.clone();
    transcript.turn(20_000).cwd.push("sub");
    transcript.call("cd sub").result(&"x".repeat(300_000), false).turn(21_000).turn(22_000);
    assert_eq!(home.session()["cwd"], json!(began));
}

#[test]
fn a_live_session_is_found_by_id_whatever_its_folder_is_called_and_however_old() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.path =
        home.path(&format!(".claude/projects/cut-and-hashed-1x2y/{}.jsonl", transcript.id));
    transcript.ago(90_000).turn(50_000);
    let file = std::fs::File::options().write(true).open(&transcript.path).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_hours(25)).unwrap();
    assert_eq!(home.ok(&["status"]), "No active sessions found.\n");
    let _agent = transcript.live("idle");
    let session = home.session_with(&["--no-scan-transcripts"]);
    assert_eq!(
        (&session["contextTokens"], &session["source"]),
        (&json!(50_000), &json!("registry"))
    );
}

#[test]
fn two_sessions_in_one_folder_keep_their_own_figures_and_states() {
    let home = Home::new();
    let _first = Transcript::new(&home, "aaaa", "shop").turn(100_000).live("idle");
    let _second = Transcript::new(&home, "bbbb", "shop").turn(40_000).prompt("more").live("busy");
    let status = home.status();
    assert_eq!(lifecycles(&status, ["a", "b"]), ["idle", "running"]);
    assert_eq!([&row(&status, "a")["contextPct"], &row(&status, "b")["contextPct"]], [25.0, 10.0]);
    assert_has(home.fails(1, &["focus", "shop"]), "matches 2 sessions");
}

#[test]
fn one_id_in_two_files_is_one_row_from_the_freshest() {
    let home = Home::new();
    let old = Transcript::at(&home, 50_000);
    std::fs::File::options()
        .write(true)
        .open(&old.path)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_mins(5))
        .unwrap();
    Transcript::new(&home, "aaaa", "moved").turn(70_000);
    assert_eq!(home.session()["contextTokens"], 70_000);
}

#[test]
fn clear_moves_the_process_to_the_new_session_even_if_the_registry_lags() {
    for registry_follows in [true, false] {
        let home = Home::new();
        let mut old = Transcript::at(&home, 310_000);
        let agent = old.live("idle");
        old.record(&agent, json!({}));
        old.close();
        let mut new = Transcript::new(&home, "bbbb", "shop");
        new.ago(-2).command("clear", "");
        if registry_follows {
            new.register(&agent, json!({}));
        }
        let polled = home.json(&["watch", "--once"]);
        assert_eq!(lifecycles(&polled, ["a", "b"]), ["ended", "idle"]);
        assert_eq!(
            (&row(&polled, "a")["pid"], &row(&polled, "b")["pid"]),
            (&Value::Null, &json!(agent.pid()))
        );
        assert!(home.notified().is_empty());
    }
}

#[test]
fn a_resumed_session_is_live_though_its_file_ends_in_a_goodbye() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 50_000);
    transcript.close();
    assert_eq!(home.session()["lifecycle"], "ended");
    let _agent = transcript.live("idle");
    assert_eq!(home.session()["lifecycle"], "idle");
}

#[test]
fn a_killed_agent_or_a_reused_pid_is_ended_and_raises_nothing() {
    let home = Home::new();
    Transcript::at(&home, 310_000).live("waiting").stop(Signal::KILL);
    let squatter = Running::named("claude");
    Transcript::new(&home, "bbbb", "docs")
        .turn(18_000)
        .turn(310_000)
        .register(&squatter, json!({"procStart": "1"}));
    Transcript::new(&home, "cccc", "api")
        .turn(18_000)
        .record(&squatter, json!({"pidStartSeconds": 1000, "agentLifecycle": "running"}));
    assert_eq!(lifecycles(&home.status(), ["a", "b", "c"]), ["ended"; 3]);
    assert_eq!(home.ok(&["status", "--check"]), "No active sessions found.\n");
    assert_eq!(home.ok(&["status", "--all"]).matches("ended").count(), 3);
    assert!(home.once(&[]).is_empty());
}

#[test]
fn an_entry_from_a_container_is_no_proof_of_an_end() {
    let home = Home::new();
    Transcript::at(&home, 50_000)
        .register(&Running::named("claude"), json!({"pidDomain": "linux:0:pid:[1]"}));
    assert_eq!(home.session()["lifecycle"], "idle");
}

#[test]
fn a_wrapper_is_known_by_its_pid_and_not_by_its_name() {
    let home = Home::new();
    let wrapper = Running::named("node");
    Transcript::at(&home, 50_000).register(&wrapper, json!({"status": "busy"}));
    assert_eq!(home.session()["lifecycle"], "running");
}

#[test]
fn broken_files_are_reported_once_and_stop_nobody() {
    let home = Home::new();
    let mut good = Transcript::at(&home, 50_000);
    let broken = Transcript::new(&home, "bbbb", "docs");
    append(&broken.path, b"\xff\x00 not json\n");
    home.write(".cmuxterm/claude-hook-sessions.json", "{\"sessions\": {");
    home.write(".claude/sessions/99.json", "{\"pid\":");
    let _daemon = home.daemon(&["--interval", "50ms"]);
    append(&broken.path, b"more of it\n");
    good.turn(60_000);
    home.published("the good session's reply", |status| {
        row(status, "a")["contextTokens"] == 60_000
    });
    let problems = home.heartbeats(3)["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(|problem| problem["kind"].clone())
        .collect::<Vec<_>>();
    assert_eq!(problems, ["transcript", "registry", "store"]);
    assert_eq!(home.read("daemon.log").matches("Fix:").count(), 3);
}

#[test]
fn a_root_that_appears_later_and_a_file_held_open_are_noticed() {
    use std::io::Write;
    let home = Home::new();
    let _daemon = home.daemon(&["--interval", "1h"]);
    let transcript = Transcript::at(&home, 50_000);
    home.published("the new root", |status| row(status, "a")["contextTokens"] == 50_000);
    let mut writer = std::fs::File::options().append(true).open(&transcript.path).unwrap();
    writeln!(writer, "{}", json!({"type": "assistant", "message": {"model": "claude-opus-5-6", "usage": {"input_tokens": 70_000}}})).unwrap();
    home.published("the append", |status| row(status, "a")["contextTokens"] == 70_000);
    std::fs::remove_file(&transcript.path).unwrap();
    home.published("the file to be forgotten", |status| {
        status["sessions"] == json!([]) && status["problems"] == json!([])
    });
}

#[test]
fn the_newest_handoff_in_the_folder_or_at_the_git_root_is_found_and_announced_once() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "repo/app");
    transcript.turn(20_000);
    home.write("repo/.git", "gitdir: elsewhere");
    assert_eq!(home.session()["handoff"], Value::Null);
    let at_root = home.write(&format!("repo/handoff-{}.md", transcript.id), "# Handoff");
    assert_eq!(
        (&home.session()["handoff"]["path"], &home.session()["handoff"]["location"]),
        (&json!(at_root), &json!("repo"))
    );
    assert_eq!((home.once(&[]), home.once(&[])), (vec!["handoff".to_owned()], vec![]));
    std::fs::File::options()
        .write(true)
        .open(&at_root)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_mins(5))
        .unwrap();
    let in_folder = home.write(&format!("repo/app/handoff-{}.md", transcript.id), "# Newer");
    assert_eq!(home.session()["handoff"]["path"], json!(in_folder));
    assert!(home.notified().is_empty());
}
