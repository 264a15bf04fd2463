//! The command that `resume` would run.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::support::*;

const KEY: &str = "sk-made-up-key";

/// A session with a handoff, whose process was started with these arguments.
fn started(home: &Home, arguments: &[&str], mode: &str) -> Running {
    let mut transcript = Transcript::new(home, "aaaa", "shop");
    transcript.user("go", json!({"permissionMode": mode})).turn_on("claude-sonnet-4-6[1m]", 20_000);
    home.write(&format!("shop/handoff-{}.md", transcript.id), "Next: test it.");
    let mut shell = Command::new("/bin/sh");
    shell
        .arg0("claude")
        .arg("-s")
        .arg("-")
        .args(arguments)
        .env_clear()
        .env("ANTHROPIC_API_KEY", KEY);
    let agent = Running(shell.stdin(Stdio::piped()).spawn().unwrap());
    transcript.register(&agent, json!({}));
    agent
}

fn flags(home: &Home, more: &[&str]) -> String {
    let printed = home.json(&[&["resume", "shop", "--print"], more].concat());
    let words = printed["argv"].as_array().unwrap().iter().skip(2);
    words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn it_keeps_what_the_session_ran_with_and_drops_what_began_it() {
    let home = Home::new();
    let arguments = [
        "--model=opus",
        "--add-dir",
        "../a",
        "../b",
        "--resume",
        "old",
        "-p",
        "--dangerously-skip-permissions",
        "fix it",
    ];
    let _agent = started(&home, &arguments, "acceptEdits");
    assert_eq!(
        flags(&home, &[]),
        "--add-dir ../a ../b --allow-dangerously-skip-permissions --model claude-sonnet-4-6[1m] --permission-mode acceptEdits"
    );
    assert_eq!(flags(&home, &["--plain"]), "");
}

#[test]
fn no_secret_is_shown() {
    let home = Home::new();
    let prompt = format!("use {KEY}");
    let _agent = started(
        &home,
        &["--settings", r#"{"env": {"TOKEN": "t0p"}}"#, "--system-prompt", &prompt],
        "default",
    );
    assert_has(flags(&home, &[]), "--settings <hidden> --system-prompt <hidden>");
    let asked = home.run(&["resume", "shop"]);
    assert_has(&asked.err, "may hold a secret");
    assert!(![KEY, "t0p"].iter().any(|secret| (asked.out.clone() + &asked.err).contains(secret)));
}
