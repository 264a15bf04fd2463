//! Inputs and surroundings that are too large, too slow or plain wrong.

use std::fs::File;
use std::process::{Command, Stdio};

use rustix::process::Signal;

use crate::support::pty::Pty;
use crate::support::*;

fn fifo(home: &Home, relative: &str) {
    let path = home.write(relative, "");
    std::fs::remove_file(&path).unwrap();
    assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
}

fn traces(home: &Home) -> Vec<String> {
    let listed = home.json(&["replay", "--list"]);
    listed
        .as_array()
        .unwrap()
        .iter()
        .map(|trace| trace["path"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn front_matter_that_would_use_up_the_memory_or_the_stack_is_refused_by_name() {
    let aliases: Vec<String> = (1..12)
        .map(|n| format!("a{n}: &a{n} [{}]", vec![format!("*a{}", n - 1); 9].join(",")))
        .collect();
    for yaml in [
        format!("a0: &a0 [x]\n{}", aliases.join("\n")),
        format!("a:\n  {}x", "- ".repeat(30_000)),
        "? ".repeat(30_000),
    ] {
        let home = Home::new();
        home.configure(&json!({"policies": [{"name": "p", "when": "pool-ready", "session": ["a"], "pool": {"path": "~/pool", "status": ["ready"]}}]}));
        home.write("pool/bomb.md", format!("---\n{yaml}\n---\n"));
        let ran =
            home.run_after("ulimit -d 200000", &["watch", "--once", "--status-file", "once.json"]);
        assert_eq!(ran.code, 0, "{}", ran.err);
        assert_has(
            read_json(&home.path("once.json"))["problems"].to_string(),
            "bomb.md cannot be read",
        );
    }
}

#[test]
fn a_subagents_reply_adds_a_line_of_its_own_size_to_the_trace_and_replays() {
    let home = Home::new();
    let transcript = Transcript::at(&home, 50_000);
    let mut children: Vec<Transcript> = (0..100)
        .map(|n| {
            transcript.subagent(&format!("c{n:03}"), &json!({"agentType": format!("kind{n:03}")}))
        })
        .collect();
    for child in &mut children {
        child.prompt("look").call("ls");
    }
    let _agent = transcript.live("busy");
    let daemon = home.daemon(&[]);
    let first = |status: &Value| status["sessions"][0]["subagents"][0].clone();
    home.published("the children", |status| first(status)["usage"].is_object());
    children[0].reply(77_000, json!({}));
    home.published("the reply", |status| first(status)["contextTokens"] == 77_000);
    daemon.stop(Signal::KILL);
    let trace = std::fs::read_to_string(&traces(&home)[0]).unwrap();
    let line = trace.lines().find(|line| line.contains("77000")).unwrap();
    assert!(line.len() < 2_000, "{}", line.len());
    Pty::run(&home, &["replay"]).sees("paused").sees("kind000").sees("77");
}

#[test]
fn events_outlast_a_trace_that_the_size_cap_removes() {
    let home = Home::new();
    Transcript::at(&home, 310_000);
    let daemon = home.daemon(&[]);
    home.published("the alert", |status| kinds(status) == ["critical"]);
    daemon.stop(Signal::TERM);
    File::options().write(true).open(&traces(&home)[0]).unwrap().set_len(600 << 20).unwrap();
    home.once(&[]);
    assert_eq!(traces(&home), [] as [&str; 0]);
    assert_eq!(home.ok(&["events"]).matches("context at 78%").count(), 1);
}

#[test]
fn output_that_nobody_reads_holds_up_neither_alerts_nor_a_stop() {
    for flag in ["--json", "--verbose"] {
        let home = Home::new();
        for n in 0..200 {
            Transcript::new(&home, &format!("b{n:03}"), "other").turn(20_000);
        }
        let mut command = home.command(&["watch", flag, "--interval", "20ms"]);
        let daemon =
            Running(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
        home.heartbeats(25);
        Transcript::at(&home, 310_000);
        wait_until("the alert", || !home.notified().is_empty());
        assert_eq!(daemon.stop(Signal::TERM), Some(0));
    }
}

#[test]
fn a_time_far_ahead_does_not_switch_off_the_stall_alert() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 50_000);
    transcript.ago(-31_000_000).prompt("work").call("ls").ago(20).result("ok", false).call("make");
    let _agent = transcript.live("busy");
    assert_eq!(home.once(&["--stall-after", "5s"]), ["stall"]);
}

#[test]
fn a_hook_that_hangs_ends_with_the_daemon() {
    let home = Home::new();
    home.stand_in("hook", "echo $$ >~/pid.new; mv ~/pid.new ~/pid; exec sleep 600");
    home.configure(&json!({"hooks": [{"on": ["critical"], "run": ["hook"], "timeout": "10m"}]}));
    Transcript::at(&home, 310_000);
    let daemon = home.daemon(&[]);
    wait_until("the hook", || home.path("pid").exists());
    daemon.stop(Signal::TERM);
    wait_until("the hook to end", || {
        let state =
            finish(Command::new("ps").args(["-o", "stat=", "-p", home.read("pid").trim()])).out;
        state.trim().is_empty() || state.trim().starts_with('Z')
    });
}

#[test]
fn a_fifo_where_a_file_of_ours_belongs_hangs_nothing() {
    let home = Home::new();
    Transcript::at(&home, 310_000);
    let today = &iso(millis_ago(0))[..10];
    let logs = if cfg!(target_os = "macos") {
        "Library/Logs/agent-watchdog".into()
    } else {
        format!("{STATE_DIR}/logs")
    };
    fifo(&home, &format!("{logs}/agent-watchdog.{today}.log"));
    for file in [
        "state.json.attached",
        "state.json.away",
        "history.db",
        &format!("traces/{}T000000Z-commands.jsonl", today.replace('-', "")),
    ] {
        fifo(&home, &format!("{STATE_DIR}/{file}"));
    }
    assert_eq!(home.daemon(&[]).stop(Signal::TERM), Some(0));
    fifo(&home, &format!("{STATE_DIR}/state.json.lock"));
    assert_has(home.fails(1, &["watch"]), "cannot lock");
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let home = Home::new();
    Transcript::at(&home, 310_000);
    home.once(&[]);
    for args in [
        &["status", "--json"][..],
        &["events"],
        &["watch", "--once", "--json"],
        &["config", "schema"],
    ] {
        let ran = home.run_after("exec >/dev/full", args);
        assert_eq!(ran.code, 1, "{args:?}");
        assert_has(ran.err, "could not be written");
    }
}

#[test]
fn no_field_of_a_transcript_is_published_at_any_length() {
    let (home, huge) = (Home::new(), "m".repeat(3_000_000));
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.cwd = huge.clone().into();
    let odd = json!({"effort": huge, "message": {"model": huge}});
    transcript.turn_with(20_000, odd.clone());
    transcript.subagent("c", &json!({"agentType": &huge[..100_000]})).turn_with(20_000, odd);
    assert!(home.ok(&["status", "--cost", "--json"]).len() < 50_000);
}

#[test]
fn integrate_names_the_path_that_it_cannot_write() {
    let home = Home::new();
    home.write(".claude/agent-watchdog", "a file where a folder belongs");
    assert_has(home.fails(1, &["integrate", "claude"]), home.path(".claude").to_str().unwrap());
}

#[cfg(target_os = "linux")]
#[test]
fn the_daemon_raises_a_low_limit_on_descriptors() {
    let home = Home::new();
    home.stand_in("hook", "ulimit -Sn >~/limit");
    home.configure(&json!({"hooks": [{"on": ["critical"], "run": ["hook"]}]}));
    Transcript::at(&home, 310_000);
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", "ulimit -Sn 256; exec \"$0\" watch", BINARY])
        .env_clear()
        .envs(home.environment());
    let _daemon = Running(shell.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    wait_until("a higher limit", || {
        home.read("limit").trim().parse::<u32>().is_ok_and(|limit| limit > 256)
    });
}
