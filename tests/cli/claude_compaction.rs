//! Where Claude Code compacts under each of its settings, as seen on 2.1.358.

use crate::support::*;

const SONNET: &str = "claude-sonnet-4-6";
const OPUS: &str = "claude-opus-4-8";

fn figures(home: &Home) -> Value {
    let session = home.session();
    json!([session["contextWindow"], session["compactsAt"]])
}

#[test]
fn each_variable_moves_the_window_and_the_compaction_point_as_it_does_there() {
    let (pct, window) = ("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", "CLAUDE_CODE_AUTO_COMPACT_WINDOW");
    let (context, output) = ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", "CLAUDE_CODE_MAX_OUTPUT_TOKENS");
    let unenforced = "CLAUDE_CODE_DISABLE_UNKNOWN_MODEL_WINDOW_ENFORCEMENT";
    for (model, env, expected) in [
        (SONNET, json!({pct: "50"}), json!([200_000, 90_000])),
        (SONNET, json!({pct: "50.5%"}), json!([200_000, 90_900])),
        (SONNET, json!({pct: 99}), json!([200_000, 167_000])),
        (SONNET, json!({pct: "150"}), json!([200_000, 167_000])),
        (SONNET, json!({pct: "50", output: "8000"}), json!([200_000, 96_000])),
        (SONNET, json!({output: "8000"}), json!([200_000, 179_000])),
        (SONNET, json!({output: "64000", context: "128k"}), json!([200_000, 167_000])),
        (SONNET, json!({"DISABLE_COMPACT": "1", context: "128k"}), json!([128_000, null])),
        (OPUS, json!({pct: "50"}), json!([1_000_000, 490_000])),
        (OPUS, json!({pct: "abc", window: "0"}), json!([400_000, 367_000])),
        (OPUS, json!({pct: "50", window: "300,000"}), json!([300_000, 140_000])),
        (OPUS, json!({window: "50000"}), json!([100_000, 67_000])),
        (OPUS, json!({"DISABLE_AUTO_COMPACT": "yes"}), json!([1_000_000, null])),
        (OPUS, json!({"DISABLE_AUTO_COMPACT": "0"}), json!([400_000, 367_000])),
        ("claude-sonnet-4-6[1m]", json!({pct: "50"}), json!([1_000_000, null])),
        ("claude-sonnet-4-6[1m]", json!({window: "500k"}), json!([500_000, 467_000])),
        ("glm-4.6", json!({}), json!([200_000, null])),
        ("glm-4.6", json!({context: "128k"}), json!([128_000, 95_000])),
        ("glm-4.6", json!({context: "128k", unenforced: "1"}), json!([128_000, null])),
        ("anthropic/claude-opus-4.8", json!({context: "128k"}), json!([400_000, 367_000])),
    ] {
        let home = Home::new();
        Transcript::new(&home, "a", "shop").turn_on(model, 20_000);
        home.write(".claude/settings.json", json!({"env": env}).to_string());
        assert_eq!(figures(&home), expected, "{model} {env}");
    }
}

#[test]
fn the_nearest_file_that_speaks_decides() {
    let home = Home::new();
    Transcript::new(&home, "a", "shop").turn_on(OPUS, 20_000);
    let (user, project) = (".claude/settings.json", "shop/.claude/settings.json");
    for (file, settings, expected) in [
        (".claude.json", json!({"autoCompactEnabled": false}), json!([1_000_000, null])),
        (
            user,
            json!({"autoCompactEnabled": true, "modelSettings": {OPUS: {"autoCompactWindow": 600_000}}}),
            json!([600_000, 567_000]),
        ),
        (project, json!({"autoCompactWindow": "300k"}), json!([600_000, 567_000])),
        (project, json!({"autoCompactWindow": 300_000}), json!([300_000, 267_000])),
        (
            project,
            json!({"autoCompactWindow": 300_000, "modelSettings": {OPUS: {"autoCompactWindow": "auto"}}}),
            json!([400_000, 367_000]),
        ),
    ] {
        home.write(file, settings.to_string());
        assert_eq!(figures(&home), expected, "{settings}");
    }
}

#[test]
fn critical_comes_before_an_early_compaction_and_only_once() {
    let home = Home::new();
    home.write(".claude/settings.json", r#"{"env": {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50"}}"#);
    let mut transcript = Transcript::new(&home, "a", "shop");
    for (tokens, level, raised) in [
        (37_000, "ok", &[][..]),
        (80_000, "warn", &["warn"]),
        (81_000, "critical", &["critical"]),
        (85_000, "critical", &[]),
    ] {
        transcript.turn_on(SONNET, tokens);
        assert_eq!(
            (home.once(&[]), &home.session()["level"]),
            (raised.iter().map(ToString::to_string).collect(), &json!(level))
        );
    }
}

#[test]
fn going_on_past_the_compaction_point_suggests_the_larger_window() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.turn_on("claude-opus-4-6", 150_000).turn_on("claude-opus-4-6", 170_000);
    assert_eq!(home.session()["windowSource"], "table");
    transcript.turn_on("claude-opus-4-6", 195_000);
    let session = home.session();
    assert_eq!(
        json!([session["contextWindow"], session["windowSource"], session["level"]]),
        json!([1_000_000, "guess", "ok"])
    );
    home.write(".claude/settings.json", r#"{"autoCompactEnabled": false}"#);
    assert_eq!(figures(&home), json!([200_000, null]));
}

#[test]
fn a_turn_whose_reply_gives_no_reason_ends_with_its_stop_hooks_unless_one_objects() {
    for (errors, lifecycle) in [(json!([]), "idle"), (json!(["go on"]), "unknown")] {
        let home = Home::new();
        Transcript::new(&home, "a", "shop")
            .ago(900)
            .prompt("go")
            .reply(9_000, json!({"message": {"stop_reason": null}}))
            .line(json!({"type": "system", "subtype": "stop_hook_summary", "hookErrors": errors}));
        assert_eq!(home.session()["lifecycle"], lifecycle);
    }
}
