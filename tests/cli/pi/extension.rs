//! Installing our extension, and taking its word from a stand-in.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex};

use super::{ID, MODEL, SessionFile, fields, install_package};
use crate::support::*;

const INSTALLED: &str = ".pi/agent/extensions/agent-watchdog.js";
const DONE: &str = r#"{"outcome": "done"}"#;

fn publish(home: &Home, pi: &Running, over: Value) {
    let now = iso(millis_ago(0));
    let state = json!({
        "format": 1, "pid": pi.pid(), "socket": home.path("sock"), "sessionId": ID, "cwd": home.root,
        "activity": "idle", "since": now, "updatedAt": now, "contextTokens": 60_000,
        "contextWindow": 240_000, "model": {"provider": "anthropic", "id": MODEL}
    });
    let staged = home.write("staged", merged(state, over).to_string());
    let path = home.path(&format!(".pi/agent/agent-watchdog/{}-abc123.json", pi.pid()));
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::rename(staged, path).unwrap();
}

/// Gives each request the answer in the returned slot. With none, it hangs.
fn serve(home: &Home) -> Arc<Mutex<Option<&'static str>>> {
    let listener = UnixListener::bind(home.path("sock")).unwrap();
    let slot = Arc::new(Mutex::new(Some(DONE)));
    let answer = Arc::clone(&slot);
    std::thread::spawn(move || {
        let mut unanswered = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let _ = BufReader::new(&stream).read_line(&mut String::new());
            match *answer.lock().unwrap() {
                Some(answer) => drop(writeln!(stream, "{answer}")),
                None => unanswered.push(stream),
            }
        }
    });
    slot
}

#[test]
fn integrate_installs_upgrades_and_removes_only_our_own_file() {
    let home = Home::new();
    assert_has(home.ok(&["integrate", "pi"]), "/reload");
    let ours = home.read(INSTALLED);
    assert!(
        ours.starts_with(&std::fs::read_to_string(repository("assets/pi-extension.js")).unwrap())
    );
    assert_has(home.ok(&["integrate", "pi"]), "already");
    home.write(INSTALLED, ours.lines().next().unwrap());
    assert_has(home.ok(&["integrate", "pi"]), "updated");
    assert_eq!(home.read(INSTALLED), ours);
    assert_has(home.ok(&["integrate", "pi", "--remove"]), "removed");
    assert_has(home.ok(&["integrate", "pi", "--remove"]), "not installed");

    home.write(INSTALLED, "// mine");
    assert_has(home.fails(1, &["integrate", "pi"]), "not ours");
    assert_has(home.fails(1, &["integrate", "pi", "--remove"]), "not ours");
    assert_eq!(home.read(INSTALLED), "// mine");
}

#[test]
fn an_edited_extension_is_kept_when_it_is_replaced_or_removed() {
    for again in [&["integrate", "pi"][..], &["integrate", "pi", "--remove"]] {
        let home = Home::new();
        home.ok(&["integrate", "pi"]);
        let edited = home.read(INSTALLED).replace("10_000", "20_000");
        home.write(INSTALLED, &edited);
        let said = home.ok(again);
        let copy = said.split(' ').find(|word| word.contains(".old")).expect(&said);
        assert_eq!(std::fs::read_to_string(copy).unwrap(), edited);
    }
}

#[test]
fn its_word_beats_the_file_until_its_process_is_gone() {
    let home = Home::new();
    let pi = Running::named("pi");
    SessionFile::new(&home, ID).turn(50_000);
    serve(&home);
    let shown = || fields(&home.session_with(&["--all"]), "lifecycle lifecycleDetail contextPct");
    publish(&home, &pi, json!({"activity": "dialog"}));
    assert_eq!(shown(), json!(["needsInput", "dialog", 25.0]));
    publish(&home, &pi, json!({"activity": "compacting", "contextTokens": null}));
    assert_eq!(shown(), json!(["running", "compacting", null]));
    publish(&home, &pi, json!({"activity": "closed"}));
    assert_eq!(shown(), json!(["ended", "closed", 5.0]));
    publish(&home, &pi, json!({}));
    drop(pi);
    assert_eq!(shown(), json!(["ended", "its process is gone", 5.0]));
}

#[test]
fn a_pid_that_is_not_a_pi_holds_nothing_and_two_pis_are_in_doubt() {
    let home = Home::new();
    SessionFile::new(&home, ID).turn(50_000);
    serve(&home);
    let send = || home.fails(1, &["send", ID, "hello", "--yes", "--message-agents"]);
    let processes = ["editor", "pi", "pi"].map(Running::named);
    publish(&home, &processes[0], json!({}));
    assert_has(send(), "has ended");
    publish(&home, &processes[1], json!({}));
    publish(&home, &processes[2], json!({}));
    assert_has(send(), "more than one process");
}

#[test]
fn a_socket_that_fails_degrades_to_the_file_and_recovers() {
    let home = Home::new();
    let pi = Running::named("pi");
    SessionFile::new(&home, ID).turn(50_000);
    publish(&home, &pi, json!({}));
    let _daemon = home.daemon(&["--message-agents", "--interval", "1s"]);
    let degraded = |why: &str| {
        let status = home.published(why, |status| status["problems"].to_string().contains(why));
        assert_eq!(status["problems"].to_string().matches("watched through its files").count(), 1);
        assert_eq!(row(&status, ID)["contextTokens"], 50_000);
        assert_has(row(&status, ID)["controls"]["send"]["reason"].to_string(), "integrate pi");
    };
    degraded("cannot be opened");
    let answer = serve(&home);
    *answer.lock().unwrap() = Some(r#"{"greeting": 1}"#);
    degraded("cannot be read");
    *answer.lock().unwrap() = None;
    degraded("does not answer");
    *answer.lock().unwrap() = Some(DONE);
    let status = home.published("the channel", |status| {
        row(status, ID)["controls"]["send"]["available"] == true
    });
    assert_eq!(row(&status, ID)["contextTokens"], 60_000);
    assert!(!status["problems"].to_string().contains("extension"));
}

#[test]
fn a_cache_that_pi_will_warm_raises_no_alert() {
    let home = Home::new();
    install_package(&home);
    let pi = Running::named("pi");
    let mut file = SessionFile::begun(&home, ".pi/agent/sessions/--shop--", ID, millis_ago(0));
    // The request must be younger than the process, hence a lead of nearly the whole lifetime.
    file.turn(300_000);
    serve(&home);
    publish(&home, &pi, json!({"contextTokens": 300_000, "contextWindow": 1_000_000}));
    let flags = ["--cache-lead", "299s"];
    wait_until("the lead", || millis_ago(2) > file.at);
    let is_marked =
        || home.session_with(&flags)["attention"].as_array().unwrap().contains(&json!("cache"));
    assert_eq!(home.once(&flags), [""; 0]);
    assert!(!is_marked());
    home.write(".pi/agent/settings.json", r#"{"cacheWarming": "off"}"#);
    assert!(is_marked());
    assert_eq!(home.once(&flags), ["cache-expiry"]);
}
