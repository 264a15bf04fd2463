//! Files as each release wrote them. They must open whole in this one.

use std::path::PathBuf;

use crate::support::pty::Pty;
use crate::support::web::Web;
use crate::support::*;

/// A home for each release that holds its files, with the folder that they came from.
fn homes() -> Vec<(Home, PathBuf)> {
    let releases = std::fs::read_dir(repository("tests/released")).unwrap();
    let homes: Vec<_> = releases
        .map(|release| {
            let (home, release) = (Home::new(), release.unwrap().path());
            copy_tree(&release.join("config"), &home.path(".config/agent-watchdog"));
            copy_tree(&release.join("state"), &home.path(STATE_DIR));
            (home, release)
        })
        .collect();
    assert!(!homes.is_empty());
    homes
}

/// Those of the releases that have a history and paired devices.
fn later_homes() -> Vec<(Home, PathBuf)> {
    let mut homes = homes();
    homes.retain(|(_, release)| !release.ends_with("0.1.0"));
    assert!(!homes.is_empty());
    homes
}

/// Everything in `old` is in `new`, which may have more fields.
#[track_caller]
fn assert_kept(old: &Value, new: &Value, at: &str) {
    match old {
        Value::Object(fields) => {
            for (key, old) in fields {
                assert_kept(old, &new[key], &format!("{at}.{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(Some(items.len()), new.as_array().map(Vec::len), "{at}");
            for (nth, old) in items.iter().enumerate() {
                assert_kept(old, &new[nth], &format!("{at}[{nth}]"));
            }
        }
        _ => assert_eq!(old, new, "{at}"),
    }
}

#[test]
fn every_setting_is_in_force() {
    for (home, release) in homes() {
        let (then, now) = (read_json(&release.join("state/status.json")), home.status());
        assert_eq!(now["configError"], Value::Null);
        for key in read_json(&release.join("config/config.json")).as_object().unwrap().keys() {
            assert_eq!(now["configSources"][key], "file", "{key}");
            let now = now["config"]["settings"][key].to_string();
            let now = now.replace(home.root.to_str().unwrap(), "/home/dev").parse().unwrap();
            assert_kept(&then["config"]["settings"][key], &now, key);
        }
    }
}

#[test]
fn the_state_is_remembered() {
    for (home, release) in homes() {
        let then = read_json(&release.join("state/state.json"));
        let mut sessions = then["sessions"].as_object().unwrap().iter();
        let (id, memory) = sessions.find(|(id, _)| id.starts_with("aaaa")).unwrap();
        let _agent = Transcript::at(&home, 310_000).live("idle");
        let events = home.once(&[]);
        assert!(!events.iter().any(|kind| kind == "critical"), "{events:?}");
        assert_eq!(read_json(&home.path("once.json"))["problems"], json!([]));
        let now = read_json(&home.path(STATE_DIR).join("state.json"));
        assert_kept(&memory["fired"], &now["sessions"][id]["fired"], "fired");
        assert_kept(&memory["mail"]["sent"], &now["sessions"][id]["mail"]["sent"], "sent");
    }
}

#[test]
fn the_trace_gives_every_event_and_plays() {
    for (home, release) in homes() {
        let events = home.ok(&["events", "--json"]);
        let events: Value =
            events.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
        assert_kept(&read_json(&release.join("state/status.json"))["events"], &events, "events");
        let mut replay = Pty::run(&home, &["replay", "latest"]);
        replay.sees("REPLAY").sees("shop").sees(" 78%!");
        assert_eq!(replay.press("q").exit_code(), 0);
    }
}

#[test]
fn the_status_fits_todays_schema_and_is_shown() {
    for (home, release) in homes() {
        let schema = read_json(&repository("schema/status.schema.json"));
        jsonschema::validate(&schema, &read_json(&release.join("state/status.json"))).unwrap();
        let status = release.join("state/status.json");
        let mut tui = Pty::run(&home, &["tui", "--status-file", status.to_str().unwrap()]);
        tui.sees("shop").sees(" 78%!");
        assert_eq!(tui.press("q").exit_code(), 0);
    }
}

#[test]
fn the_history_gives_its_spend_its_execution_and_its_events_with_no_transcript_or_trace() {
    for (home, release) in later_homes() {
        std::fs::remove_dir_all(home.path(STATE_DIR).join("traces")).unwrap();
        let (then, now) =
            (read_json(&release.join("report.json")), home.json(&["report", "--by", "session"]));
        // Prices may be corrected.
        for at in [
            "key",
            "turns",
            "usage/inputTokens",
            "usage/outputTokens",
            "usage/cacheReadTokens",
            "usage/cacheWriteTokens",
        ] {
            let at = format!("/rows/0/{at}");
            assert_eq!(then.pointer(&at).unwrap(), now.pointer(&at).unwrap(), "{at}");
        }
        let run = home.json(&["execution", "show", "release-checks"]);
        assert_kept(&read_json(&release.join("execution.json")), &run, "execution");
        assert_has(home.ok(&["events"]), "context at 78%");
    }
}

#[test]
fn a_paired_device_still_gets_in_and_is_still_read_only() {
    for (home, release) in later_homes() {
        let token = std::fs::read_to_string(release.join("token")).unwrap().trim().to_owned();
        let web = Web { token, ..Web::start(&home, &["--attach"]) };
        assert_eq!(web.get("status")["schemaVersion"], 1);
        assert_eq!(web.post("actions", &json!({"kind": "focus", "sessionId": "shop"})).code, 403);
    }
}
