//! Seeded property tests of every agent's readers. `PROPTEST_CASES` sets the number of cases.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::Value;

use super::scratch::Reader;
use crate::agents::{ALL, Agent};
use crate::model::observed::HookRecord;
use crate::model::session::{Provider, Session};
use crate::model::settings::Settings;
use crate::system::follow::Budget;
use crate::system::host::LocalHost;
use crate::system::{ansi, files};

/// JSON values that a reader may mishandle. The tests put them in place of a sample's values.
const ODD: [&str; 12] = [
    "null",
    "-1",
    "1e308",
    "18446744073709551615",
    "4294967295",
    "\"\"",
    "[]",
    "{}",
    "true",
    "\"9999-12-31T23:59:59.999Z\"",
    "\"\\u001b[2J漢\"",
    "[[[{}]]]",
];

fn config() -> ProptestConfig {
    let cases =
        std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(48);
    let rng_seed = prop::test_runner::RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, ..ProptestConfig::default() }
}

/// The agents whose transcripts are files of JSON lines.
pub fn with_lines() -> Vec<&'static dyn Agent> {
    ALL.iter().copied().filter(|agent| !samples(*agent, ".jsonl").is_empty()).collect()
}

pub fn samples(agent: &dyn Agent, ending: &str) -> Vec<PathBuf> {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples");
    let mut queue = vec![samples.join(agent.provider().to_string())];
    let mut found = Vec::new();
    while let Some(path) = queue.pop() {
        queue.extend(files::list(&path));
        let name = files::name_of(&path);
        if name.ends_with(ending) && !name.starts_with("agent-") {
            found.push(path);
        }
    }
    found
}

fn mutate(value: &mut Value, path: &[Index], odd: &str) {
    let inner: Vec<&mut Value> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    match (path.split_first(), inner.len()) {
        (Some((step, rest)), count @ 1..) => {
            mutate(inner.into_iter().nth(step.index(count)).unwrap(), rest, odd);
        }
        _ => *value = serde_json::from_str(odd).unwrap(),
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_split_reads_like_the_whole(agent: Index, sample: Index, cuts in prop::collection::vec(any::<Index>(), 1..12)) {
        let agent = *agent.get(&with_lines());
        let sample = sample.get(&samples(agent, ".jsonl")).clone();
        let bytes = fs::read(&sample).unwrap();
        let mut cuts: Vec<usize> = cuts.iter().map(|cut| cut.index(bytes.len())).chain([0, bytes.len()]).collect();
        cuts.sort_unstable();
        let mut in_pieces = Reader::new(agent, &sample);
        let last = cuts.windows(2).map(|piece| in_pieces.feed(&bytes[piece[0]..piece[1]], Budget::EVERYTHING)).last().unwrap();
        prop_assert_eq!(last, Reader::new(agent, &sample).feed(&bytes, Budget::EVERYTHING));
    }

    /// Recorded sessions joined end to end, and cut anywhere, make a history longer than a tail.
    #[test]
    fn a_tail_agrees_with_the_whole_on_claude_code(parts in prop::collection::vec(any::<Index>(), 8..30), cut in 0..40_000_usize) {
        let agent = crate::agents::of(Provider::Claude).unwrap();
        let samples = samples(agent, ".jsonl");
        let part = |(nth, part): (usize, &Index)| {
            let text = fs::read_to_string(part.get(&samples)).unwrap();
            text.replace("msg_", &format!("msg_{nth}_")).replace("2026-12-25T", &format!("{}-12-25T", 2030 + nth))
        };
        let bytes = parts.iter().enumerate().map(part).collect::<String>().into_bytes();
        let read = |budget| {
            let session = Reader::new(agent, &samples[0]).feed(&bytes[..bytes.len().saturating_sub(cut)], budget).pop().unwrap_or_default();
            (session.context_tokens, session.model, session.cache_ttl_ms, session.cache_expires_at, session.lifecycle)
        };
        prop_assert_eq!(read(Budget::TAILS), read(Budget::EVERYTHING));
    }

    #[test]
    fn a_damaged_transcript_still_gives_a_row_that_can_be_published(
        agent: Index,
        sample: Index,
        damage in prop::collection::vec((any::<Index>(), prop::collection::vec(any::<Index>(), 1..6), any::<Index>()), 1..80),
    ) {
        let agent = *agent.get(&with_lines());
        let sample = sample.get(&samples(agent, ".jsonl")).clone();
        let mut lines: Vec<Value> = fs::read_to_string(&sample).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        for (line, path, odd) in damage {
            mutate(line.get_mut(&mut lines), &path, odd.get::<&str>(&ODD));
        }
        let lines: Vec<String> = lines.iter().map(|line| line.to_string() + "\n").collect();
        let sessions = Reader::new(agent, &sample).feed(lines.concat().as_bytes(), Budget::EVERYTHING);
        prop_assert_eq!(serde_json::from_str::<Vec<Session>>(&serde_json::to_string(&sessions).unwrap()).unwrap().len(), sessions.len());
        prop_assert!(sessions.iter().all(|session| session.context_pct.is_none_or(f64::is_finite)));
        prop_assert!(lines.iter().flat_map(|line| crate::agents::timeline::entries(agent, line.as_bytes(), 0)).all(|entry| !entry.cut().text.contains(char::is_control)));
    }

    #[test]
    fn a_damaged_screen_is_read_without_a_panic_and_a_typed_letter_is_never_an_empty_box(
        agent: Index,
        sample: Index,
        damage in prop::collection::vec((any::<Index>(), "[─❯›\u{a0}↑漢\n\x1b\\[0-9;m a-c]{0,6}", 0..200_usize), 0..8),
    ) {
        let agent = *agent.get(ALL);
        let mut capture: Vec<char> = fs::read_to_string(sample.get(&samples(agent, ".ansi"))).unwrap().chars().collect();
        for (at, inserted, removed) in damage {
            let at = at.index(capture.len() + 1);
            capture.splice(at..(at + removed).min(capture.len()), inserted.chars());
        }
        let mut screen = ansi::screen(&capture.into_iter().collect::<String>());
        agent.read_box(&screen);
        // OpenCode's box has no rules, and it is never typed to.
        let rule = screen.rows.iter().rposition(|row| row.text.starts_with("──"));
        if let Some(bottom @ 1..) = rule.filter(|_| agent.provider() != Provider::Opencode) {
            screen.rows[bottom - 1].text.push_str("  y");
            screen.rows[bottom - 1].inks.extend([crate::model::screen::CellStyle::Plain; 3]);
            let empty = matches!(agent.read_box(&screen), crate::model::screen::InputBox::Empty { .. });
            prop_assert!(!empty);
        }
    }

    #[test]
    fn a_damaged_store_loses_no_other_record(damage in prop::collection::vec((prop::collection::vec(any::<Index>(), 0..3), any::<Index>()), 1..6)) {
        let good = serde_json::json!({"surfaceId": "s", "workspaceId": "w", "pid": 7, "pidStartSeconds": 1, "updatedAt": 2.5, "agentLifecycle": "idle", "lastBody": "b", "cwd": "/", "launchCommand": {"arguments": ["claude"]}});
        let mut bad = good.clone();
        for (path, odd) in damage {
            mutate(&mut bad, &path, odd.get::<&str>(&ODD));
        }
        let home = tempfile::tempdir().unwrap();
        let store = serde_json::json!({"sessions": {"bad": bad, "good": good}, "activeSessionsBySurface": {"other": bad}});
        files::write_atomic(&home.path().join(".cmuxterm/claude-hook-sessions.json"), store.to_string().as_bytes(), files::Durability::Cached).unwrap();
        let terminals = crate::terminals::Terminals::new(&LocalHost::isolated(home.path()), &Settings::default());
        let mut store = terminals.iter().find_map(|terminal| terminal.store()).unwrap();
        let (records, problem) = store.records(Provider::Claude);
        prop_assert!(problem.is_none() && records.iter().any(|record| record.session_id == "good"));
        // Whatever the damage, a record dated 1970 must not match a live process.
        let with_our_pid = |record: &HookRecord| HookRecord { pid: Some(std::process::id()), ..record.clone() };
        let ancient = records.iter().filter(|record| record.pid_started_at.unwrap_or(record.updated_at).millis() < 10_000);
        prop_assert!(ancient.clone().count() > 0 && ancient.map(with_our_pid).all(|record| crate::agents::recorded_process(&record).is_none()));
    }
}
