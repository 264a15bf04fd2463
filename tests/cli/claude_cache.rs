//! When Claude Code's prompt cache expires.

use crate::support::*;

const HOUR: i64 = 3_600_000;

fn writing(short: u64, long: u64) -> Value {
    let tiers = json!({"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": long});
    json!({"message": {"usage": {"cache_creation_input_tokens": short + long, "cache_creation": tiers}}})
}

fn expiry(home: &Home) -> i64 {
    millis(&home.session()["cacheExpiresAt"])
}

#[test]
fn the_clock_starts_with_the_request_and_every_hit_restarts_it() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    let asked = transcript.ago(900).prompt("think hard").clock;
    transcript.ago(600).call("ls");
    assert_eq!(expiry(&home), asked + HOUR);
    let answered = transcript.ago(300).result("ok", false).clock;
    assert_eq!(expiry(&home), asked + HOUR, "a request counts once it has a reply");
    transcript.ago(10).reply(30_000, json!({}));
    assert_eq!(expiry(&home), answered + HOUR);
}

#[test]
fn the_tier_is_read_from_each_write_and_kept_when_nothing_is_written() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    for (short, long, lifetime) in [
        (0, 900, HOUR),
        (0, 0, HOUR),
        (900, 0, 300_000),
        (0, 0, 300_000),
        (0, 900, HOUR),
        (1, 900, 300_000),
    ] {
        transcript.turn_with(50_000, writing(short, long));
        assert_eq!(home.session()["cacheTtlMs"], lifetime);
    }
}

#[test]
fn the_tier_is_found_however_far_back_the_last_write_was() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 50_000);
    for _ in 0..400 {
        transcript.turn_with(50_000, writing(0, 0));
    }
    assert_eq!(home.session()["cacheTtlMs"], HOUR);
}

#[test]
fn subagents_local_commands_and_titles_do_not_warm_it() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.ago(4000).turn(90_000);
    let cold = expiry(&home);
    transcript
        .ago(5)
        .command("context", "a chart")
        .line(json!({"type": "ai-title", "aiTitle": "Checkout"}));
    transcript.subagent("a1", &json!({})).turn(30_000);
    assert_eq!(expiry(&home), cold);
}

#[test]
fn it_runs_out_during_a_permission_prompt_too() {
    let home = Home::new();
    let mut transcript = Transcript::new(&home, "a", "shop");
    transcript.ago(3300).prompt("go").call("rm x");
    let _agent = transcript.live("waiting");
    assert_eq!(home.once(&["--cache-min-context", "1"]), ["cache-expiry", "blocked"]);
}

#[test]
fn a_compaction_a_switch_or_no_caching_leaves_no_countdown() {
    let uncached = |transcript: &mut Transcript| {
        transcript.turn_with(
            50_000,
            merged(writing(0, 0), json!({"message": {"usage": {"cache_read_input_tokens": 0}}})),
        );
    };
    let changes: [&dyn Fn(&mut Transcript); 4] = [
        &|transcript| _ = transcript.compact(Some(3000)),
        &|transcript| _ = transcript.command("model", "Set model to `Sonnet 5.6`"),
        &|transcript| _ = transcript.command("effort", "Set effort level to high"),
        &uncached,
    ];
    for change in changes {
        let home = Home::new();
        let mut transcript = Transcript::new(&home, "a", "shop");
        change(transcript.ago(3300).turn(100_000));
        assert_eq!(home.session()["cacheExpiresAt"], Value::Null);
        assert!(home.once(&[]).is_empty());
    }
}
