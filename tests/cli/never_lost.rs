//! Spend that was once counted stays, and counts once, whatever happens to the transcripts or to the history.

mod counting;
mod damage;
mod relatives;
mod sequences;

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rusqlite::Connection;

use crate::cost::{assert_cost, dollar};
use crate::history::{HISTORY, total};
use crate::support::*;

const DAY: i64 = 24 * 3600;

fn database(home: &Home) -> Connection {
    Connection::open(home.path(HISTORY)).unwrap()
}

fn backdate(path: &Path, days: i64) {
    let then = SystemTime::now() - Duration::from_secs((days * DAY) as u64);
    fs::File::open(path).unwrap().set_modified(then).unwrap();
}

/// A session that spent $1 so many days ago.
fn aged(home: &Home, days: i64) -> Transcript {
    let mut transcript = Transcript::new(home, &format!("{days:02}"), "shop");
    transcript.ago(days * DAY).prompt("go").reply(2000, dollar(&format!("m{days}")));
    backdate(&transcript.path, days);
    transcript
}

/// Makes the history look as if another version of the meter had written it.
fn change_meter_version(home: &Home) {
    let history = database(home);
    history.execute("UPDATE checkpoints SET state = json_set(state, '$.version', 99) WHERE json_valid(state)", []).unwrap();
    // A history of version 2 has no such column.
    let _ = history.execute("UPDATE transcripts SET meter = 99", []);
}

fn downgrade_to_version_2(home: &Home) {
    let downgrade = "DROP INDEX transcripts_by_source; DROP TABLE repair;
        ALTER TABLE transcripts DROP COLUMN meter; ALTER TABLE transcripts DROP COLUMN forked_from;
        ALTER TABLE transcripts DROP COLUMN recount; UPDATE transcripts SET origin = NULL WHERE provider = 'pi';
        ALTER TABLE checkpoints DROP COLUMN charges; ALTER TABLE checkpoints DROP COLUMN former;
        UPDATE checkpoints SET state = json_set(state, '$.version', 1); PRAGMA user_version = 2";
    database(home).execute_batch(downgrade).unwrap();
}

fn pi_header(id: &str, at: i64, source: Option<&str>) -> Value {
    let source = source.map(|id| format!("/sessions/then_{id}.jsonl"));
    merged(
        json!({"type": "session", "id": id, "timestamp": iso(at), "cwd": "/shop"}),
        json!({"parentSession": source}),
    )
}

/// A million tokens cost $1.
fn pi_reply(id: &str, at: i64, tokens: u64) -> Value {
    let usage =
        json!({"input": tokens, "totalTokens": tokens, "cost": {"total": tokens as f64 / 1e6}});
    let message = json!({"role": "assistant", "model": "claude-haiku-4-5", "usage": usage});
    json!({"type": "message", "id": id, "timestamp": iso(at), "message": message})
}

fn write_pi(home: &Home, id: &str, lines: &[Value]) {
    home.write(&format!(".pi/agent/sessions/--shop--/then_{id}.jsonl"), jsonl(lines));
}

fn jsonl(lines: &[Value]) -> String {
    lines.iter().map(|line| line.to_string() + "\n").collect()
}

#[test]
fn a_reply_that_pi_could_not_price_is_not_free() {
    let (home, at) = (Home::new(), millis_ago(60));
    let (header, priced) = (pi_header("one", at, None), pi_reply("a", at, 1_000_000));
    let mut unpriced = merged(pi_reply("b", at, 2_000_000), json!({"parentId": "a"}));
    unpriced["message"]["usage"]["cost"]["total"] = json!(0);
    write_pi(&home, "one", &[header, priced, unpriced]);
    assert_cost(&home.json(&["status", "--all", "--cost"])["sessions"][0]["usage"], 3.0);
    assert_cost(&home.json(&["report"])["total"], 3.0);
}

#[test]
fn a_first_report_of_one_week_keeps_the_weeks_before_it() {
    let home = Home::new();
    for days in [1, 10, 20, 29] {
        aged(&home, days);
    }
    assert_cost(&home.json(&["report", "--since", "7d"])["total"], 1.0);
    fs::remove_dir_all(home.path(".claude")).unwrap();
    assert_cost(&total(&home), 4.0);
}

#[test]
fn the_daemon_fills_in_old_history_by_itself() {
    let home = Home::new();
    for days in [10, 20, 29] {
        aged(&home, days);
    }
    let _daemon = home.daemon(&["--interval", "1s"]);
    let count = "SELECT count(*) FROM transcripts";
    wait_until("the old transcripts", || {
        home.path(HISTORY).exists()
            && database(&home).query_row(count, [], |row| row.get(0)) == Ok(3)
    });
    fs::remove_dir_all(home.path(".claude")).unwrap();
    assert_cost(&total(&home), 3.0);
}

#[test]
fn a_transcript_that_is_shortened_and_then_restored_neither_loses_nor_gains() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    let mut pi = vec![pi_header("p", millis_ago(60), None)];
    for id in ["m1", "m2", "m3"] {
        transcript.prompt("go").reply(2000, dollar(id));
        pi.push(pi_reply(id, millis_ago(30), 1_000_000));
    }
    let claude = fs::read_to_string(&transcript.path).unwrap();
    for lines in [6, 2, 1, 6] {
        fs::write(&transcript.path, claude.split_inclusive('\n').take(lines).collect::<String>())
            .unwrap();
        write_pi(&home, "p", &pi[..lines.min(4)]);
        assert_cost(&total(&home), 6.0);
    }
}

#[test]
fn another_meter_keeps_what_a_transcript_held_before_it_was_begun_again() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.reply(2000, dollar("m1")).reply(2000, dollar("m2"));
    total(&home);
    change_meter_version(&home);
    fs::remove_file(&transcript.path).unwrap();
    transcript.reply(2000, dollar("m3"));
    assert_cost(&total(&home), 3.0);
}

#[test]
fn what_a_history_of_version_2_has_counted_is_not_counted_again() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.reply(2000, dollar("m1"));
    transcript.subagent("aside", &json!({})).reply(2000, dollar("m1")).reply(2000, dollar("m2"));
    let copied = pi_reply("1", millis_ago(50), 1_000_000);
    let mut fork = vec![
        pi_header("f", millis_ago(40), Some("p")),
        copied.clone(),
        pi_reply("2", millis_ago(30), 1_000_000),
    ];
    write_pi(&home, "p", &[pi_header("p", millis_ago(60), None), copied]);
    write_pi(&home, "f", &fork);
    assert_cost(&total(&home), 4.0);
    downgrade_to_version_2(&home);

    fs::remove_file(home.path(".pi/agent/sessions/--shop--/then_p.jsonl")).unwrap();
    assert_cost(&total(&home), 4.0);
    transcript.reply(2000, dollar("m3"));
    fork.push(pi_reply("3", millis_ago(30), 1_000_000));
    write_pi(&home, "f", &fork);
    assert_cost(&total(&home), 6.0);
}

#[test]
fn an_event_from_a_clock_far_ahead_deletes_no_others() {
    let home = Home::new();
    total(&home);
    // To the process, it is as if its clock were 400 days ahead of the one that wrote these.
    for days in [500, 401, 400] {
        let at = millis_ago(days * DAY);
        let event = json!({"at": iso(at), "level": "info", "kind": "config", "message": format!("day {days}")});
        database(&home)
            .execute("INSERT INTO events (at, event) VALUES (?, ?)", (at, event.to_string()))
            .unwrap();
    }
    let _agent = Transcript::at(&home, 310_000).live("idle");
    assert!(!home.once(&[]).is_empty());
    let kept =
        "SELECT group_concat(event ->> 'message') FROM events WHERE event ->> 'kind' = 'config'";
    let kept: Option<String> = database(&home).query_row(kept, [], |row| row.get(0)).unwrap();
    assert_eq!(kept.as_deref(), Some("day 401,day 400"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_tool_call_of_millions_of_numbers_takes_little_more_than_its_size() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 50_000);
    transcript.prompt("go").call("NUMBERS");
    let numbers = format!("[{}1]", "1,".repeat(5_000_000));
    fs::write(
        &transcript.path,
        fs::read_to_string(&transcript.path).unwrap().replace("\"NUMBERS\"", &numbers),
    )
    .unwrap();
    let _agent = transcript.live("busy");
    let daemon = home.daemon(&[]);
    home.published("the call", |status| row(status, "aaaa")["now"]["tool"] == "Bash");
    let status = fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let kib: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    assert!(kib < 200 * 1024, "{kib} KiB");
}
