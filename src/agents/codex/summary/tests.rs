use std::io::Write;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::settings::Settings;
use crate::system::files;
use crate::system::follow::{Budget, Follower};

fn samples() -> Vec<PathBuf> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/codex");
    let all = files::list(&top).into_iter().flat_map(|folder| files::list(&folder));
    all.filter(|path| path.extension().is_some_and(|end| end == "jsonl")).collect()
}

fn sample(name: &str) -> PathBuf {
    samples().into_iter().find(|path| path.to_str().unwrap().contains(name)).unwrap()
}

fn read(path: &Path, identity: &Identity, mut budget: Budget) -> Follower<Summary> {
    let mut follower = Follower::new(path.to_owned());
    follower.refresh(&mut budget, identity);
    follower
}

fn fold(lines: &str) -> Summary {
    let mut summary = Summary::default();
    for line in lines.lines() {
        summary.feed(line.as_bytes(), false, &Identity::default()).unwrap();
    }
    summary
}

fn present(summary: &Summary) -> impl PartialEq + std::fmt::Debug {
    (summary.context, summary.window, summary.choice.clone(), summary.turn.clone(), summary.turn_at)
}

#[test]
fn a_command_that_fails_alike_repeats_although_its_wrapper_never_does() {
    let whole = std::fs::read_to_string(sample("tools/rollout")).unwrap();
    let ends = whole.match_indices('\n').map(|(end, _)| end);
    let repeats = ends.filter_map(|end| fold(&whole[..end]).conversation.repeated());
    assert_eq!(repeats.map(|call| (call.times, call.tool)).max(), Some((3, "shell".into())));
}

#[test]
fn only_a_typed_message_is_a_human_turn() {
    let turn = |trigger: &str, text: &str| {
        let at = r#""timestamp":"2026-01-01T00:00:00Z","type":"event_msg""#;
        let turns = fold(&format!(
            r#"{{{at},"payload":{{"type":"task_started","turn_attribution":{{"turn_trigger":{trigger}}}}}}}
               {{{at},"payload":{{"type":"item_completed","item":{{"type":"UserMessage","content":[{{"text":"{text}"}}]}}}}}}"#
        ))
        .conversation
        .turns;
        (turns.human_at.is_some(), turns.marked_at.is_some())
    };
    assert_eq!(turn(r#""user""#, "go on"), (true, false));
    assert_eq!(turn(r#""user""#, "[agent-watchdog] go on"), (false, true));
    assert_eq!(turn(r#""queue""#, "go on"), (false, false));
    assert_eq!(turn("null", "go on"), (false, false));
}

#[test]
fn a_call_awaiting_approval_is_the_current_tool() {
    let summary = fold(&std::fs::read_to_string(sample("cut-at-approval")).unwrap());
    assert_eq!((summary.conversation.current_tool(), &summary.turn), (Some("exec"), &Turn::Open));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_tail_agrees_with_the_whole_file(
        runs in prop::collection::vec((prop::sample::select(samples()), 0..70usize, 1..70usize), 1..24),
    ) {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        for (path, from, length) in runs {
            let content = std::fs::read_to_string(path).unwrap();
            for line in content.lines().cycle().skip(from).take(length) {
                writeln!(file, "{line}").unwrap();
            }
        }
        let [tail, whole] = [Budget::TAILS, Budget::EVERYTHING]
            .map(|budget| read(file.path(), &Identity::default(), budget));
        prop_assert!(whole.is_whole());
        prop_assert_eq!(present(tail.summary()), present(whole.summary()));
    }

    #[test]
    fn any_split_of_the_writes_gives_the_same_summary(
        path in prop::sample::select(samples()),
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 0..12),
    ) {
        let (content, identity) = (std::fs::read(&path).unwrap(), Identity::read(&path).unwrap());
        let mut ends: Vec<usize> = cuts.iter().map(|cut| cut.index(content.len())).collect();
        ends.push(content.len());
        ends.sort_unstable();
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut pieces = Follower::<Summary>::new(file.path().to_owned());
        let (mut from, mut budget) = (0, Budget::EVERYTHING);
        for end in ends {
            file.write_all(&content[from..end]).unwrap();
            pieces.refresh(&mut budget, &identity);
            from = end;
        }
        let whole = read(&path, &identity, Budget::EVERYTHING);
        let (pieces, whole) = (pieces.summary(), whole.summary());
        let usage = |of: &Summary| of.conversation.ledger.usage(&Settings::default(), Timestamp::default());
        prop_assert_eq!(present(pieces), present(whole));
        prop_assert_eq!((usage(pieces), &pieces.conversation.turns), (usage(whole), &whole.conversation.turns));
    }
}

#[test]
fn a_remark_before_a_call_does_not_end_the_persons_turn() {
    let line = |second: u32, kind: &str, payload: &str| {
        format!(
            r#"{{"timestamp":"2026-01-01T00:00:0{second}Z","type":"{kind}","payload":{{{payload}}}}}"#
        )
    };
    let call = r#""type":"function_call","name":"shell","call_id":"c""#;
    let mut lines = vec![
        line(1, "event_msg", r#""type":"user_message","message":"go""#),
        line(2, "event_msg", r#""type":"agent_message","message":"I will look first.""#),
        line(3, "response_item", call),
    ];
    assert!(fold(&lines.join("\n")).conversation.turns.is_persons());
    lines.extend([
        line(4, "event_msg", r#""type":"task_complete""#),
        line(5, "response_item", call),
    ]);
    assert!(!fold(&lines.join("\n")).conversation.turns.is_persons());
}
