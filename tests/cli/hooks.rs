//! The user's hooks.

use crate::support::*;

fn payloads(home: &Home) -> Vec<Value> {
    home.read("heard").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_hook_gets_the_event_and_session_and_its_arguments_untouched() {
    let home = Home::new();
    Transcript::at(&home, 310_000);
    Transcript::new(&home, "bbbb", "docs").turn(18_000).turn(310_000);
    home.stand_in("hook", "cat >>~/heard");
    home.configure(&json!({"hooks": [{"on": ["critical"], "cwd": ["~/shop"], "run": ["~/bin/hook", "$(id); *"]}]}));
    home.once(&["--dry-run", "--state-file", "scratch.json"]);
    assert!(home.calls("hook").is_empty());
    home.once(&[]);
    home.once(&[]);
    assert_eq!(home.calls("hook"), [["$(id); *"]]);
    assert_eq!(
        (&payloads(&home)[0]["event"]["kind"], &payloads(&home)[0]["session"]["contextPct"]),
        (&json!("critical"), &json!(77.5))
    );
}

#[test]
fn entering_a_state_and_an_unnotified_alert_both_run_hooks() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 20_000);
    let agent = transcript.live("idle");
    home.stand_in("hook", "cat >>~/heard");
    home.configure(&json!({"hooks": [{"on": ["needsInput", "finished"], "run": ["hook"]}]}));
    home.once(&[]);
    transcript
        .ago(10)
        .prompt("go")
        .call("rm x")
        .register(&agent, json!({"status": "waiting", "waitingFor": "permission prompt"}));
    home.once(&[]);
    transcript.result("ok", false).reply(21_000, json!({})).register(&agent, json!({}));
    home.once(&[]);
    let [entered, finished] = &payloads(&home)[..] else { panic!("{}", home.read("heard")) };
    assert_eq!(
        [
            &entered["transition"]["from"],
            &entered["transition"]["detail"],
            &finished["event"]["kind"]
        ],
        ["idle", "permission prompt", "finished"]
    );
    assert!(
        entered["transition"]["lastedMs"].as_u64().unwrap() > 19_000 && home.notified().is_empty()
    );
}

#[test]
fn a_hook_that_fails_hangs_floods_or_is_missing_becomes_one_event() {
    for (script, says) in [
        ("echo no >&2; exit 3", "hook failed: no"),
        ("sleep 600", "did not finish in 2s"),
        ("yes", "printed more than"),
    ] {
        let home = Home::new();
        Transcript::at(&home, 310_000);
        home.stand_in("hook", script);
        let hooks = json!([{"on": ["critical"], "run": ["hook", "a-secret"], "timeout": "2s"}, {"on": ["hook-failed"], "run": ["no-such-program"]}]);
        home.configure(&json!({"hooks": hooks}));
        assert_eq!(home.once(&[]), ["critical", "hook-failed"]);
        let message = read_json(&home.path("once.json"))["events"][1]["message"].to_string();
        assert!(message.contains(says) && !message.contains("secret"), "{message}");
    }
}

#[test]
fn only_a_few_run_at_once_and_the_engine_does_not_wait_for_them() {
    let home = Home::new();
    home.stand_in("hook", "while [ -d ~/bin -a ! -e ~/go ]; do sleep 0.05; done");
    home.configure(&json!({"hooks": vec![json!({"on": ["warn"], "run": ["hook"], "timeout": "5m"}); 9], "interval": "50ms"}));
    let mut transcript = Transcript::at(&home, 150_000);
    let _daemon = home.daemon(&[]);
    wait_until("the first hooks", || home.calls("hook").len() >= 4);
    transcript.turn(160_000);
    home.published("the next reply", |status| row(status, "a")["contextTokens"] == 160_000);
    assert_eq!(home.calls("hook").len(), 4);
    home.write("go", "");
    wait_until("the rest", || home.calls("hook").len() == 9);
}

#[test]
fn a_bad_hook_is_a_settings_error() {
    for (hook, says) in [
        (json!({"on": ["needsinput"], "run": ["x"]}), "did you mean `needsInput`?"),
        (json!({"on": ["warn"], "run": "say hi"}), "hooks[0].run: wrong type"),
        (json!({"on": ["warn"], "run": []}), "hooks[0]: run: give the program"),
        (json!({"on": ["warn"], "run": ["x"], "timout": "1s"}), "did you mean `timeout`?"),
    ] {
        let home = Home::new();
        home.configure(&json!({"hooks": [hook]}));
        assert_has(home.fails(2, &["config", "validate"]), says);
    }
}

#[test]
fn a_command_line_in_one_word_is_refused() {
    let home = Home::new();
    home.configure(&json!({"hooks": [{"on": ["warn"], "run": ["echo hi"]}]}));
    assert_has(home.fails(2, &["config", "validate"]), "give each word apart");
}

#[test]
fn an_alert_that_a_hook_takes_needs_no_notifier() {
    for (on, problems) in [("critical", 0), ("finished", 1)] {
        let home = Home::new();
        home.stand_in("notify-send", "exit 1");
        home.configure(&json!({"hooks": [{"on": [on], "run": ["/bin/sh", "-c", ":"]}]}));
        let _agent = Transcript::at(&home, 310_000).live("idle");
        assert_eq!(home.once(&[]), ["critical"]);
        let found = read_json(&home.path("once.json"))["problems"].clone();
        assert_eq!(found.as_array().unwrap().len(), problems, "{found}");
    }
}
