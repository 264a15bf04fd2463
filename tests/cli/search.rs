//! `search`, and the commands that take a session of any age.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use crate::codex::rollout::{FIRST, Rollout};
use crate::support::web::Web;
use crate::support::*;

const DAY: i64 = 86_400;

/// A session that had one turn `days` ago.
pub fn old(home: &Home, id: &str, days: i64, prompt: &str, reply: &str) -> Transcript {
    let mut transcript = Transcript::new(home, id, id);
    let reply = json!({"message": {"content": [{"type": "text", "text": reply}]}});
    transcript.ago(days * DAY).prompt(prompt).reply(20_000, reply).close();
    age(&transcript.path, days);
    transcript
}

fn age(path: &std::path::Path, days: i64) {
    let then = SystemTime::now() - Duration::from_secs((days * DAY - 1) as u64);
    File::options().append(true).open(path).unwrap().set_modified(then).unwrap();
}

fn found(home: &Home, words: &[&str]) -> Vec<String> {
    let hits = home.json(&[&["search"], words].concat());
    let name = |hit: &Value| hit["name"].as_str().unwrap().to_owned();
    hits["hits"].as_array().unwrap().iter().map(name).collect()
}

#[test]
fn every_word_is_needed_in_any_case_and_the_newest_session_comes_first() {
    let home = Home::new();
    old(&home, "aaaa", 40, "Fix the Invoice rounding", "The tax is right now.");
    old(&home, "bbbb", 400, "Перепиши СЧЁТ и 請求書", "The invoice is done.");
    old(&home, "cccc", 2, "Tidy up", "Done.");
    assert_eq!(found(&home, &["INVOICE"]), ["aaaa", "bbbb"]);
    assert_eq!(found(&home, &["tax", "invoice"]), ["aaaa"]);
    assert_eq!(found(&home, &["счёт"]), ["bbbb"]);
    assert_eq!(found(&home, &["請求"]), ["bbbb"]);
    assert_eq!(found(&home, &["invoice", "--since", "60d"]), ["aaaa"]);
    assert_eq!(found(&home, &["invoice", "--in", "replies"]), ["bbbb"]);
    assert_eq!(found(&home, &[]), ["cccc", "aaaa", "bbbb"]);
    assert_eq!(found(&home, &["-n", "1"]), ["cccc"]);
    let text = home.ok(&["search", "tax"]);
    let folder = home.path("aaaa");
    for part in ["Fix the Invoice rounding", folder.to_str().unwrap(), "reply: The tax is right"] {
        assert_has(&text, part);
    }
    assert_has(home.ok(&["search", "absent"]), "No session matches.");
}

#[test]
fn it_matches_what_was_said_and_not_how_json_spells_it() {
    let home = Home::new();
    let said = old(&home, "aaaa", 9, "first\nname \"quoted\" C:\\tmp a.b", "Done.");
    append(
        &said.path,
        "{\"type\":\"user\",\"message\":{\"content\":\"CAF\\u00c9 \\ud83d\\ude80\"}}\n",
    );
    for word in ["\"quoted\"", "c:\\tmp", "a.b", "café", "🚀"] {
        assert_eq!(found(&home, &[word]), ["aaaa"], "{word}");
    }
    for word in ["sessionId", "nname", "u00c9", "a.c", "f.rst", "end_turn", "(["] {
        assert!(found(&home, &[word]).is_empty(), "{word}");
    }
}

#[test]
fn tool_calls_are_searched_only_when_asked_for() {
    let home = Home::new();
    Transcript::new(&home, "aaaa", "shop").prompt("go").call("make deploy").result("kaboom", true);
    for word in ["deploy", "kaboom"] {
        assert!(found(&home, &[word]).is_empty());
        assert_eq!(found(&home, &[word, "--in", "tools"]), ["shop"]);
    }
}

#[test]
fn a_compressed_rollout_and_a_pi_session_are_found_and_read() {
    let home = Home::new();
    let rollout = Rollout::new(&home, FIRST);
    let item = json!({"type": "UserMessage", "content": [{"type": "text", "text": "go west"}]});
    rollout.event("item_completed", json!({"item": item})).turn(20_000);
    let compressed = compress_to_vec(File::open(&rollout.path).unwrap(), CompressionLevel::Fastest);
    let path = rollout.path.with_added_extension("zst");
    fs::write(&path, compressed).unwrap();
    // Two files that are written at once can get the same time, which leaves their order open.
    let earlier = std::time::SystemTime::now() - std::time::Duration::from_mins(1);
    File::open(&path).unwrap().set_modified(earlier).unwrap();
    fs::remove_file(&rollout.path).unwrap();
    crate::pi::SessionFile::new(&home, crate::pi::ID).turn(20_000);
    let hits = home.json(&["search", "go"]);
    let agents: Vec<_> =
        hits["hits"].as_array().unwrap().iter().map(|hit| &hit["provider"]).collect();
    assert_eq!(agents, ["pi", "codex"]);
    assert_has(home.ok(&["log", FIRST]), "go west");
}

#[test]
fn commands_and_routes_take_a_session_of_any_age() {
    let home = Home::new();
    let id = old(&home, "aaaa", 40, "Fix the invoice", "It is fixed.").id;
    assert_eq!(home.status()["sessions"], json!([]));
    for name in [&id, &id[..8]] {
        assert_eq!(home.ok(&["last", name]), "It is fixed.\n");
        assert_has(home.ok(&["log", name]), "Fix the invoice");
        assert_has(home.ok(&["inspect", name]), "ended");
        assert_eq!(home.json(&["changes", name])["files"], json!([]));
    }
    assert_has(home.ok(&["report", "--by", "session", "--since", "90d"]), "Fix the invoice");
    let web = Web::start(&home, &[]);
    assert_eq!(web.get("search?q=INVOICE")["hits"][0]["sessionId"], id);
    assert_eq!(web.get(&format!("sessions/{id}"))["lifecycle"], "ended");
    assert_eq!(web.get(&format!("sessions/{id}/changes"))["commits"], json!([]));
}

#[test]
fn a_search_leaves_no_copy_of_a_conversation() {
    let home = Home::new();
    old(&home, "aaaa", 40, "canary", "canary");
    home.ok(&["search", "canary"]);
    home.ok(&["report", "--by", "session", "--since", "90d"]);
    for file in files_under(&home.path(STATE_DIR)) {
        assert!(!String::from_utf8_lossy(&fs::read(&file).unwrap()).contains("canary"), "{file:?}");
    }
}

#[test]
fn a_line_too_long_to_decode_is_passed_over() {
    let home = Home::new();
    let path = old(&home, "aaaa", 1, "Fix the invoice", "Done.").path;
    File::options().append(true).open(&path).unwrap().set_len(300 << 20).unwrap();
    assert_eq!(found(&home, &["invoice"]), ["aaaa"]);
}
