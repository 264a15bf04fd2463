//! Tests of the summary, mostly on generated session trees.

use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::branch::{Size, Turn};
use super::summary::{REMEMBERED_ENTRIES, Summary};
use crate::model::time::Timestamp;
use crate::system::follow::{Budget, Fold, Follower};

const MODELS: [&str; 2] = ["large", "small"];

fn reply(stop: &str, tokens: u32, model: &str) -> Value {
    let usage = json!({"cacheRead": tokens, "cacheWrite1h": 0, "totalTokens": tokens});
    json!({"type": "message", "message": {
        "role": "assistant", "provider": "p", "model": model, "stopReason": stop, "usage": usage
    }})
}

fn said(role: &str, text: &str) -> Value {
    json!({"type": "message", "message": {"role": role, "content": [{"type": "text", "text": text}]}})
}

/// Serialises `entry` as a line with the id `nth` and a timestamp of `nth` seconds.
fn line(mut entry: Value, nth: usize, parent: Option<usize>) -> String {
    entry["id"] = nth.to_string().into();
    entry["parentId"] = parent.map(|parent| parent.to_string()).into();
    entry["timestamp"] = json!(Timestamp::from_seconds(nth as f64));
    format!("{entry}\n")
}

fn fold(lines: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Summary {
    let mut summary = Summary::default();
    for line in lines {
        summary.feed(line.as_ref(), false, ()).unwrap();
    }
    summary
}

fn chain(entries: impl IntoIterator<Item = Value>) -> Vec<String> {
    entries.into_iter().zip(0..).map(|(entry, nth)| line(entry, nth, nth.checked_sub(1))).collect()
}

/// The figures on which a read of the tail and a read of the whole file must agree.
fn figures(Summary { branch, .. }: &Summary) -> String {
    format!("{:?}", (branch.size, &branch.model, branch.cache, branch.turn))
}

fn any_entry() -> impl Strategy<Value = Value> {
    let model = || prop::sample::select(&MODELS[..]);
    let stop =
        prop::sample::select(&["stop", "stop", "toolUse", "toolUse", "aborted", "error"][..]);
    let assistant = (stop, 0..900_000u32, model(), 0..3u32, 0..80_000u32).prop_map(
        |(stop, tokens, model, write, asked_at)| {
            let mut entry = reply(stop, tokens, model);
            entry["message"]["timestamp"] = asked_at.into();
            entry["message"]["usage"]["cacheWrite"] = write.into();
            entry["message"]["usage"]["cacheWrite1h"] = (write / 2).into();
            entry
        },
    );
    let role = prop::sample::select(&["user", "toolResult", "bashExecution"][..]);
    prop_oneof![
        6 => assistant,
        6 => (role, 0..6_000usize).prop_map(|(role, length)| said(role, &"é".repeat(length))),
        1 => model().prop_map(|id| json!({"type": "model_change", "provider": "p", "modelId": id})),
        1 => Just(json!({"type": "compaction"})),
        1 => Just(json!({"type": "context_edit"})),
        1 => Just(json!({"type": "branch_summary", "summary": "elsewhere"})),
        1 => Just(json!({"type": "usage", "kind": "cache_warm"})),
    ]
}

fn any_file() -> impl Strategy<Value = String> {
    let steps_back = prop_oneof![9 => Just(1usize), 1 => 2..40usize];
    prop::collection::vec((any_entry(), steps_back), 1..80).prop_map(|entries| {
        let lines = entries.into_iter().enumerate();
        lines.map(|(nth, (entry, back))| line(entry, nth, nth.checked_sub(back))).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96, rng_seed: RngSeed::Fixed(314), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_tail_that_is_settled_agrees_with_the_whole(file in any_file()) {
        let whole = figures(&fold(file.lines()));
        for skipped in (0..file.lines().count()).step_by(3) {
            let tail = fold(file.lines().skip(skipped));
            prop_assert!(!tail.has_enough() || figures(&tail) == whole, "from line {skipped}");
        }
    }

    #[test]
    fn a_file_reads_the_same_in_whatever_pieces_it_grows(
        file in any_file(),
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 0..6),
    ) {
        let mut disk = tempfile::NamedTempFile::new().unwrap();
        let mut readers = [Budget::TAILS, Budget::EVERYTHING]
            .map(|budget| (Follower::<Summary>::new(disk.path().to_owned()), budget));
        let mut ends: Vec<usize> = cuts.iter().map(|cut| cut.index(file.len())).chain([0, file.len()]).collect();
        ends.sort_unstable();
        for piece in ends.windows(2) {
            disk.write_all(&file.as_bytes()[piece[0]..piece[1]]).unwrap();
            for (follower, budget) in &mut readers {
                follower.refresh(budget, ());
            }
        }
        for (follower, _) in &readers {
            prop_assert_eq!(figures(follower.summary()), figures(&fold(file.lines())));
        }
    }
}

#[test]
fn a_branch_from_a_forgotten_entry_is_unknown_until_its_first_reply() {
    let count = REMEMBERED_ENTRIES + 2;
    let mut lines = chain((0..count).map(|_| reply("stop", 500, "large")));
    lines.push(line(said("user", "again"), count, Some(0)));
    let branch = fold(&lines).branch;
    assert_eq!((branch.size, branch.turn), (Size::Unknown, Turn::Open));
    lines.push(line(reply("stop", 70, "large"), count + 1, Some(count)));
    assert_eq!(fold(&lines).branch.size, Size::Reported(70));
}

#[test]
fn a_switch_of_model_outlasts_the_reply_that_was_streaming() {
    let mut streaming = reply("stop", 500, "large");
    streaming["message"]["timestamp"] = 500.into();
    let switch = json!({"type": "model_change", "provider": "p", "modelId": "small"});
    let branch = fold(chain([said("user", "hi"), switch, streaming])).branch;
    assert_eq!((branch.model.unwrap().id.as_str(), branch.cache), ("small", None));
}

#[test]
fn the_trail_and_the_inspector_follow_a_recorded_session() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/pi/tools");
    let file = std::fs::read_to_string(&crate::system::files::list(&folder)[0]).unwrap();
    assert_eq!(fold(file.lines().take(6)).conversation.current_tool(), Some("bash"));
    let before = fold(file.lines().take(25)).conversation.turns;
    assert!(before.human_at.is_some() && before.marked_at.is_none());
    let after = fold(file.lines()).conversation.turns;
    assert!(after.marked_last && after.human_at == before.human_at);
    assert!(after.finished_at > after.marked_at);

    let kinds: Vec<String> = file
        .lines()
        .take(8)
        .flat_map(|line| crate::agents::timeline::entries(&super::Pi, line.as_bytes(), 0))
        .map(|entry| entry.kind.to_string())
        .collect();
    assert_eq!(kinds, ["prompt", "call", "result", "reply"]);
}

#[test]
fn an_extensions_turn_is_not_the_persons_however_theirs_ended() {
    for ending in ["stop", "aborted", "error"] {
        let wake = json!({"type": "custom_message", "content": "go on"});
        let summary = fold(chain([said("user", "hi"), reply(ending, 10, "large"), wake, call()]));
        assert!(!summary.conversation.turns.is_persons(), "{ending}");
    }
    let (shell, wake) = (said("bashExecution", ""), json!({"type": "custom_message"}));
    let summary =
        fold(chain([said("user", "hi"), reply("aborted", 10, "large"), shell, wake, call()]));
    assert!(!summary.conversation.turns.is_persons());
    let context = json!({"type": "custom_message", "content": "a rule"});
    assert!(fold(chain([said("user", "hi"), context, call()])).conversation.turns.is_persons());
}

fn call() -> Value {
    let mut call = reply("toolUse", 20, "large");
    call["message"]["content"] = json!([{"type": "toolCall", "id": "c", "name": "bash"}]);
    call
}
