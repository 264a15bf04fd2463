//! Each of Claude Code's replies counts once, wherever it is copied and whatever it is called.

use crate::cost::{assert_cost, billed, usage};
use crate::support::*;

fn input(id: &str, tokens: u64) -> Value {
    billed(id, "claude-haiku-4-5", json!({"input_tokens": tokens}))
}

/// Puts what came before into the part of the file that is only skimmed.
fn bury(transcript: &mut Transcript) {
    transcript.line(json!({"type": "progress", "data": "x".repeat(600_000)}));
}

#[test]
fn a_branchs_copies_are_not_its_own() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    let copied = json!({"forkedFrom": {"sessionId": "the-parent", "messageUuid": "u"}});
    bury(transcript.prompt("go").reply(2000, merged(input("m0", 100_000), copied)));
    transcript.prompt("on").reply(2000, input("m1", 1_000));
    assert_eq!(usage(&home)["inputTokens"], 1_000);
}

#[test]
fn replies_that_a_gateway_gives_one_id_each_count_near_or_far() {
    for far in [false, true] {
        let home = Home::new();
        let mut transcript = Transcript::new(&home, "a", "shop");
        // Its second line comes after its first tool has ended.
        transcript
            .prompt("go")
            .reply(2000, input("same", 1_000))
            .result("ok", false)
            .reply(2000, input("same", 1_000));
        transcript.result("ok", false).reply(2000, input("same", 2_000));
        transcript.prompt("again").reply(2000, input("same", 2_000));
        if far {
            bury(&mut transcript);
            transcript.turn_with(2000, input("x", 1)).turn_with(2000, input("y", 1));
        }
        assert_eq!(usage(&home)["inputTokens"], if far { 5_002 } else { 5_000 });
    }
}

#[test]
fn history_that_is_written_again_and_a_siblings_replay_add_nothing() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.turn_with(2000, input("m0", 1)).turn_with(2000, input("m1", 10));
    append(&transcript.path, std::fs::read(&transcript.path).unwrap());
    for (id, own) in [("a1", 1_000), ("a2", 10_000)] {
        transcript
            .subagent(id, &json!({}))
            .reply(2000, input("shared", 100))
            .reply(2000, input(id, own));
    }
    assert_eq!(usage(&home)["inputTokens"], 11_111);
}

#[test]
fn claude_codes_own_forks_cost_and_are_no_subagents() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.reply(2000, input("own", 1_000_000));
    transcript.subagent("acompact-1f2e", &json!({})).reply(2000, input("summary", 1_000_000));
    transcript.subagent("a77", &json!({})).prompt("Warmup").reply(2000, input("warm", 1_000_000));
    assert_cost(&usage(&home), 3.0);
    assert_eq!(home.session()["subagents"], json!([]));
}

#[test]
fn an_older_versions_children_are_found_beside_their_session() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.reply(2000, input("own", 1_000_000));
    for (id, session) in [("1a2b", transcript.id.as_str()), ("3c4d", "another")] {
        let mut child = Transcript::new(&home, "a", "shop");
        child.path.set_file_name(format!("agent-{id}.jsonl"));
        child.reply(
            2000,
            merged(input(id, 1_000_000), json!({"sessionId": session, "isSidechain": true})),
        );
    }
    assert_cost(&usage(&home), 2.0);
    assert_eq!(home.session()["subagents"][0]["id"], "1a2b");
}
