//! Flags, the file, `config` and live reload.

use crate::support::*;

const FILE: &str = ".config/agent-watchdog/config.json";

#[test]
fn a_flag_beats_the_file_which_beats_the_default() {
    let home = Home::new();
    home.configure(
        &json!({"warn-context": 40, "critical-context": 80, "sidebar": false, "verbose": true}),
    );
    let status = home.json(&["--warn-context", "50", "status", "--sidebar", "--no-verbose"]);
    let setting = |key: &str| {
        (status["config"]["settings"][key].clone(), status["configSources"][key].as_str().unwrap())
    };
    assert_eq!(setting("warn-context"), (json!(50), "cli"));
    assert_eq!(setting("critical-context"), (json!(80), "file"));
    assert_eq!(setting("interval"), (json!("30s"), "default"));
    assert_eq!(
        [setting("sidebar"), setting("verbose")],
        [(json!(true), "cli"), (json!(false), "cli")]
    );
    let without = home.json(&["status", "--no-config"]);
    assert_eq!(
        (&without["configFile"], &without["configSources"]["critical-context"]),
        (&Value::Null, &json!("default"))
    );
}

#[test]
fn a_bad_file_exits_2_naming_the_key_the_fault_and_the_nearest_name() {
    for (content, says) in [
        (r#"{"warn-contxt": 5}"#, r#"unknown setting "warn-contxt"; did you mean "warn-context"?"#),
        (r#"{"warnContext": 5}"#, r#"did you mean "warn-context"?"#),
        (r#"{"once": true}"#, "--once is a command-line flag and cannot be set in the config file"),
        (r#"{"warn-context": 140}"#, "warn-context: must be a number from 0 to 100, not 140"),
        (r#"{"warn-context": "40"}"#, "write it without quotes"),
        (r#"{"warn-context": 80}"#, "critical-context (75) must be greater than warn-context (80)"),
        (r#"{"interval": "0s"}"#, "interval: \"0s\" must be greater than zero"),
        (r#"{"sidebar": "no"}"#, "expected true or false"),
        (r#"{"notify-on": ["bloked"]}"#, "did you mean `blocked`?"),
        (r#"{"cwd": "~/shop"}"#, "expected a list in square brackets"),
        (r#"{"session": [""]}"#, "session: must not be blank"),
        (r#"{"model-window": ["opus"]}"#, "must be MODEL=TOKENS"),
        ("{\"sidebar\": true,\n}", "line 2"),
        ("[]", "one JSON object"),
        (&format!("{{{}}}", " ".repeat(1 << 20)), "larger than the limit of 1 MiB"),
    ] {
        let home = Home::new();
        let path = home.write(FILE, content);
        for command in [&["status"][..], &["watch", "--once"], &["config", "validate"]] {
            let said = home.fails(2, command);
            assert_has(&said, &format!("config file {}: ", path.display()));
            assert_has(&said, says);
        }
        home.ok(&["status", "--no-config"]);
        home.ok(&["config", "schema"]);
    }
}

#[test]
fn a_bad_flag_exits_2() {
    let home = Home::new();
    assert_has(home.fails(2, &["status", "--warn-contxt", "5"]), "--warn-context");
    assert_has(
        home.fails(2, &["status", "--warn-context", "-5"]),
        "--warn-context: must be a number from 0 to 100",
    );
    assert_has(
        home.fails(2, &["status", "--cache-lead", "soon"]),
        "--cache-lead: \"soon\" is not a duration",
    );
    assert_has(
        home.fails(2, &["watch", "--tolerate-config-error", "--critical-context", "10"]),
        "must be greater than warn-context",
    );
    assert_has(home.fails(2, &["config"]), "Usage");
}

#[test]
fn validate_reports_in_json_and_a_missing_file_is_valid() {
    let home = Home::new();
    assert_eq!(home.ok(&["config", "validate"]), "ok\n");
    home.write("other.json", r#"{"critical-context": 10}"#);
    let ran = home.run(&["config", "validate", "other.json", "--json"]);
    let report: Value = serde_json::from_str(&ran.out).unwrap();
    assert_eq!(
        (ran.code, &report["ok"], &report["errors"][0]["options"]),
        (2, &json!(false), &json!(["critical-context", "warn-context"]))
    );
}

#[test]
fn a_bom_crlf_and_paths_as_people_write_them_are_ordinary() {
    let home = Home::new();
    home.write(FILE, "\u{feff}{\r\n \"state-file\": \"~/s.json\",\r\n \"status-file\": \"beside.json\", \"interval\": 90\r\n}\r\n");
    let settings = &home.json(&["config", "show"])["settings"];
    assert_eq!(settings["state-file"], json!(home.path("s.json")));
    assert_eq!(settings["status-file"], json!(home.path(".config/agent-watchdog/beside.json")));
    assert_eq!(settings["interval"], "1m30s");
}

#[test]
fn set_and_unset_keep_other_keys_and_never_save_a_bad_file() {
    let home = Home::new();
    home.ok(&["config", "set", "warn-context", "60"]);
    home.ok(&["config", "set", "notify-on", "blocked,finished"]);
    home.ok(&["config", "set", "cwd", "~/a,b", "~/c"]);
    home.ok(&["config", "set", "sidebar", "false"]);
    let saved = home.read(FILE);
    assert_has(home.fails(2, &["config", "set", "critical-context", "50"]), "must be greater");
    assert_has(home.fails(2, &["config", "unset", "sidebr"]), "did you mean \"sidebar\"");
    assert_eq!(home.read(FILE), saved);
    home.ok(&["config", "unset", "sidebar"]);
    let file = read_json(&home.path(FILE));
    assert_eq!(
        file,
        json!({"$schema": "./settings.schema.json", "warn-context": 60, "notify-on": ["blocked", "finished"], "cwd": ["~/a,b", "~/c"]})
    );
    let schema = jsonschema::validator_for(&read_json(
        &home.path(".config/agent-watchdog/settings.schema.json"),
    ))
    .unwrap();
    assert!(schema.is_valid(&file) && schema.is_valid(&home.json(&["config", "show"])["settings"]));
    assert!(
        !schema.is_valid(&json!({"warn-context": 101})) && !schema.is_valid(&json!({"typo": 1}))
    );
}

#[test]
fn unset_mends_a_mistyped_key() {
    let home = Home::new();
    home.configure(&json!({"warn-contxt": 5, "sidebar": false}));
    home.ok(&["config", "unset", "warn-contxt"]);
    assert_eq!(read_json(&home.path(FILE)), json!({"sidebar": false}));
}

#[test]
fn a_valid_edit_applies_at_once_and_a_broken_one_keeps_the_old_values() {
    let home = Home::new();
    Transcript::at(&home, 100_000);
    let _daemon = home.daemon(&[]);
    home.configure(&json!({"warn-context": 20}));
    home.published("the lower threshold to fire", |status| kinds(status) == ["warn"]);
    home.write(FILE, "{\"warn-context\": ");
    let broken = home.published("the error", |status| status["configError"].is_object());
    assert_eq!(
        (&broken["config"]["settings"]["warn-context"], &broken["configFile"]["changedSinceLoad"]),
        (&json!(20), &json!(true))
    );
    home.configure(&json!({"warn-context": 22}));
    home.published("the repair", |status| {
        status["configError"].is_null() && status["configFile"]["changedSinceLoad"] == false
    });
    home.configure(&json!({"state-file": "~/moved.json"}));
    home.published("a change that takes a restart", |status| {
        status["configFile"]["changedSinceLoad"] == true && status["configError"].is_null()
    });
}

#[test]
fn a_tolerated_bad_file_runs_on_flags_and_defaults_and_says_so_once() {
    let home = Home::new();
    home.configure(&json!({"warn-context": 10, "nonsense": 1}));
    let _daemon = home.daemon(&["--tolerate-config-error", "--interval", "50ms"]);
    wait_until("the notification", || !home.notified().is_empty());
    let status = home.heartbeats(3);
    assert_has(status["configError"]["message"].as_str().unwrap(), "nonsense");
    assert_eq!(status["configSources"]["warn-context"], "default");
    assert_eq!(home.notified(), ["config file ignored"]);
}

#[test]
fn a_missing_file_a_refused_value_and_a_single_setting_are_each_told_plainly() {
    let home = Home::new();
    assert_has(home.run(&["config", "validate", "none.json"]).err, "none.json does not exist");
    assert_has(home.run(&["status", "--config", "none.json"]).err, "none.json does not exist");
    assert_eq!(home.run(&["status"]).err, "");
    assert_has(home.fails(2, &["config", "set", "warn-context", "80"]), "nothing was saved");
    assert_eq!(home.json(&["config", "get", "interval"])["settings"], json!({"interval": "30s"}));
}

#[test]
fn set_says_how_it_understood_a_value() {
    let home = Home::new();
    assert_has(home.ok(&["config", "set", "cache-lead", "90"]), r#"set cache-lead to "1m30s""#);
    let note = |key: &str, value: &str| home.run(&["config", "set", key, value]).err;
    assert_has(note("warn-context", "0.5"), "for 50%, write 50");
    assert_has(note("cache-lead", "3"), "a bare number is seconds");
    assert_has(note("cwd", "~/gone"), "~/gone does not exist");
    assert_eq!([note("warn-context", "50"), note("cwd", "~")], ["", ""]);
}

#[test]
fn a_value_after_a_switch_gets_a_tip() {
    let said = Home::new().fails(2, &["status", "--message-agents", "true"]);
    assert_has(said, "--message-agents takes no value; --no-message-agents turns it off");
}

#[test]
fn a_reload_names_what_changed() {
    let home = Home::new();
    let _daemon = home.daemon(&[]);
    home.configure(&json!({"stall-after": "3m", "warn-context": 35}));
    wait_until("the reload", || home.read("daemon.log").contains("; changed: stall-after\n"));
}

#[test]
fn counts_and_percentages_are_taken_as_people_write_them() {
    let home = Home::new();
    Transcript::new(&home, "a", "shop").turn_on("unheard-of", 100_000);
    let figures = |flags: &[&str]| {
        let session = home.session_with(flags);
        json!([session["contextWindow"], session["level"]])
    };
    assert_eq!(
        figures(&["--context-window", "1M", "--warn-context", "10%"]),
        json!([1_000_000, "warn"])
    );
    assert_eq!(figures(&["--model-window", "unheard=400k"]), json!([400_000, "ok"]));
    home.configure(&json!({"context-window": "200,000", "critical-context": "50 %"}));
    assert_eq!(figures(&[]), json!([200_000, "critical"]));
    home.fails(2, &["status", "--context-window", "1,5M"]);
}
