//! `setup`, and what `doctor` says of the way to a phone.

use super::managers::{CONFIG, with_launchd, with_systemd};
use crate::support::pty::Pty;
use crate::support::*;

const TAILSCALE: &str = r#"case "$*" in
'status --json') echo '{"BackendState": "Running", "Self": {"DNSName": "laptop.example.ts.net."}}' ;;
'serve status --json') cat ~/served ;;
esac"#;

fn with_claude() -> Home {
    let home = with_launchd(with_systemd(Home::new()));
    home.stand_in("claude", "");
    home
}

fn saved(home: &Home) -> Value {
    serde_json::from_str(&home.read(CONFIG)).unwrap_or_default()
}

fn answer(pty: &mut Pty, answers: &[(&str, &str)]) {
    for (question, answer) in answers {
        pty.sees(question).press(&format!("{answer}\n"));
    }
}

#[test]
fn nothing_changes_before_a_yes() {
    let home = with_claude();
    let untouched =
        || [".claude", ".config", "Library"].iter().all(|name| !home.path(name).exists());
    let plan = home.json(&["setup", "--print"]);
    assert_eq!(plan["agents"], json!(["claude"]));
    assert_has(home.ok(&["setup", "--print"]), "To undo: agent-watchdog integrate claude --remove");
    assert_has(plan["steps"].to_string(), r#""needs":"the daemon runs""#);
    assert_has(home.fails(2, &["setup"]), "no terminal");
    let mut pty = Pty::run(&home, &["setup"]);
    answer(
        &mut pty,
        &[("background? [Y/n]", "maybe"), ("Answer y or n.\nWatch in the background?", "N")],
    );
    assert_eq!(pty.sees("claude? [Y/n]").press("\x04").exit_code(), 1);
    assert!(untouched());
}

#[test]
fn the_defaults_send_nothing_anywhere_and_a_second_run_repeats_nothing() {
    let home = with_claude();
    home.ok(&["setup", "--yes"]);
    assert_has(home.read(".claude/settings.json"), "statusLine");
    assert_eq!(saved(&home), Value::Null);
    let again = home.ok(&["setup", "--yes"]);
    assert_has(&again, "Watch in the background: done");
    assert_has(&again, "Integrate claude: done");
    assert!(!again.contains("wrote /"), "{again}");
}

#[test]
fn a_phone_gets_a_private_topic_and_a_tailnet_address_unless_that_is_taken_or_public() {
    let taken = json!({"TCP": {"443": {"HTTPS": true}}});
    let public = json!({"AllowFunnel": {"laptop.example.ts.net:443": true}});
    let mut topics = Vec::new();
    for served in [json!({}), taken, public] {
        let (home, is_free) = (with_claude(), served == json!({}));
        home.ok(&["setup", "--yes"]);
        home.stand_in("tailscale", TAILSCALE);
        home.write("served", served.to_string());
        let mut pty = Pty::run(&home, &["setup"]);
        answer(
            &mut pty,
            &[
                ("agents? [y/N]", "y"),
                ("prompts? [Y/n]", ""),
                ("your phone? [y/N]", "y"),
                ("own server or URL:", ""),
                ("Run the dashboard? [y/N]", "y"),
                ("reach the dashboard? [y/N]", "y"),
            ],
        );
        if is_free {
            answer(&mut pty, &[("Pair a phone? [y/N]", "")]);
        }
        answer(&mut pty, &[("Send a test? [y/N]", "")]);
        assert_eq!(pty.exit_code(), u32::from(!is_free));
        let settings = saved(&home);
        assert_eq!(
            settings["dashboard-url"],
            json!(is_free.then_some("https://laptop.example.ts.net"))
        );
        assert_eq!(home.read("tailscale.calls").contains("--bg"), is_free);
        assert_has(home.read(".claude/settings.json"), "answer-hook");
        topics.push(settings["push"][0]["to"].as_str().unwrap().to_owned());
    }
    assert!(
        topics[0].starts_with("https://ntfy.sh/") && topics[0].len() > 48 && topics[0] != topics[1]
    );
}

#[test]
fn doctor_finds_what_keeps_a_phone_from_working() {
    let home = with_claude();
    home.stand_in("curl", r#"grep -q /v1/health && echo '{"healthy": true}'"#);
    home.ok(&["config", "set", "push", "https://push.example/s3cret"]);
    assert_eq!(saved(&home)["push"], json!([{"to": "https://push.example/s3cret"}]));
    home.ok(&["config", "set", "message-agents", "true"]);
    home.ok(&["config", "set", "dashboard-url", "https://laptop.example"]);
    let checks = serde_json::from_str::<Value>(&home.run(&["doctor", "--json"]).out).unwrap();
    let faults =
        checks["checks"].as_array().unwrap().iter().filter(|check| check["level"] == "fault");
    let faults: String = faults.map(Value::to_string).collect();
    for part in ["--with answers", "raw JSON", "no dashboard is running"] {
        assert_has(&faults, part);
    }
    assert!(!faults.contains("s3cret"));
    assert_has(home.fails(2, &["config", "set", "push", "my-topic"]), "give a whole URL");
}

#[test]
fn the_tuis_first_start_points_to_it() {
    Pty::run(&Home::new(), &["tui"]).sees("agent-watchdog setup");
}
