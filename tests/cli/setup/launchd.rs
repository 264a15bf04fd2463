use std::path::Path;

use super::managers::{
    CONFIG, LABEL, PLIST, launchd_install as install, shown, take_calls, take_verbs, with_launchd,
};
use crate::support::{BINARY, Home, Value, assert_has, files_under, finish, json, read_json};

const MENUBAR_PLIST: &str = "Library/LaunchAgents/com.wholeclove.agent-watchdog-menubar.plist";

fn mac() -> Home {
    with_launchd(Home::new())
}

fn installed() -> Home {
    let home = mac();
    home.ok(&install(&[]));
    take_calls(&home, "launchctl");
    home
}

fn plist(home: &Home, relative: &str) -> Value {
    plist::from_file(home.path(relative)).unwrap()
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

#[test]
fn install_writes_the_agent_loads_it_and_checks_it_in_a_home_that_needs_escaping() {
    let home = with_launchd(Home::named("Ann & <Bo>'s home"));
    let out = home.ok(&install(&[]));
    let program = Path::new(BINARY).canonicalize().unwrap();
    let (bin, own) = (shown(&home, "bin"), program.parent().unwrap().display());
    let expected = json!({
        "Label": LABEL,
        "ProgramArguments": [program, "watch", "--tolerate-config-error"],
        "EnvironmentVariables": {
            "AGENT_WATCHDOG_SERVICE": "1",
            "HOME": home.root,
            "PATH": format!("{bin}:{own}:/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin"),
            "TMUX_TMPDIR": home.path("tmp"),
        },
        "RunAtLoad": true,
        "KeepAlive": true,
        "ProcessType": "Interactive",
        "StandardOutPath": home.path("Library/Logs/agent-watchdog/stdout.log"),
        "StandardErrorPath": home.path("Library/Logs/agent-watchdog/stderr.log"),
    });
    assert_eq!(plist(&home, PLIST), expected);
    assert!(home.path("Library/Logs/agent-watchdog").is_dir());
    assert!(!home.path(CONFIG).exists());
    let target = format!("{}/{LABEL}", domain());
    assert_eq!(
        take_calls(&home, "launchctl"),
        [
            format!("bootout {target}"),
            format!("print {target}"),
            format!("bootstrap {} {}", domain(), shown(&home, PLIST)),
            format!("print {target}"),
        ]
    );
    assert_has(out, &format!("{LABEL} is running (pid 4242)"));
}

#[test]
fn the_job_carries_folders_but_no_secret() {
    let home = mac();
    let folders = ["CLAUDE_CONFIG_DIR", "PI_CODING_AGENT_SESSION_DIR"];
    let mut command = home.command(&install(&[]));
    command.envs(folders.map(|name| (name, "relative")));
    command.env("XDG_STATE_HOME", home.path("state")).env("XDG_CONFIG_HOME", "not/absolute");
    command.env("CMUX_SOCKET_CAPABILITY", "hush").env("ANTHROPIC_API_KEY", "hush");
    assert_eq!(finish(&mut command).code, 0);
    let environment = &plist(&home, PLIST)["EnvironmentVariables"];
    for name in folders {
        assert_eq!(environment[name], shown(&home, "relative"));
    }
    assert_eq!(environment["XDG_STATE_HOME"], shown(&home, "state"));
    assert_eq!(environment["XDG_CONFIG_HOME"], Value::Null);
    assert!(!home.read(PLIST).contains("hush"));
}

#[test]
fn settings_go_into_the_file_and_only_command_line_flags_into_the_job() {
    let home = mac();
    home.write("other.json", r#"{"warn-context": 60}"#);
    let flags = ["--config", "other.json", "--no-status-file", "--on-critical", "notify,handoff"];
    let report = home.json(&install(&flags));
    assert_eq!(report["ok"], true);
    assert_has(report["warnings"][0].as_str().unwrap(), "--json also goes to the daemon");
    assert_eq!(
        read_json(&home.path("other.json")),
        json!({"warn-context": 60, "on-critical": ["notify", "handoff"]})
    );
    let other = shown(&home, "other.json");
    assert_eq!(
        plist(&home, PLIST)["ProgramArguments"].as_array().unwrap()[1..],
        ["watch", "--config", &other, "--no-status-file", "--json", "--tolerate-config-error"]
    );
    home.ok(&install(&["--no-config"]));
    assert_eq!(plist(&home, PLIST)["ProgramArguments"][2], "--no-config");
}

#[test]
fn bad_input_exits_2_before_anything_is_written_or_loaded() {
    let home = mac();
    home.configure(&json!({"warn-context": 60}));
    let before = (files_under(&home.root), home.read(CONFIG));
    for (flags, complaint) in [
        (&["--critical-context", "50"][..], "critical-context"),
        (&["--no-config", "--message-agents"], "with --no-config there is none"),
        (&["--message-agents", "--menubar-bin", CONFIG], "is not an executable file"),
    ] {
        assert_has(home.fails(2, &install(flags)), complaint);
    }
    assert_eq!((files_under(&home.root), home.read(CONFIG)), before);

    home.write(CONFIG, "{");
    for command in [install(&[]), install(&["--verbose"]), vec!["uninstall"], vec!["link"]] {
        assert_has(home.fails(2, &command), &format!("config file {}: ", shown(&home, CONFIG)));
    }
    assert_eq!(files_under(&home.root), before.0);
}

#[test]
fn print_shows_everything_and_changes_nothing() {
    let home = mac();
    let before = files_under(&home.root);
    let flags = ["--print", "--message-agents", "--menubar-bin", "bin/tmux"];
    let out = home.ok(&install(&flags));
    let (plists, settings) =
        out.split_once(&format!("would write {}:\n", shown(&home, CONFIG))).unwrap();
    assert_eq!(plists.matches("</plist>").count(), 2);
    assert_eq!(serde_json::from_str::<Value>(settings).unwrap()["message-agents"], true);
    assert_eq!(home.json(&install(&flags))["jobs"][1]["path"], shown(&home, MENUBAR_PLIST));
    assert_eq!(files_under(&home.root), before);

    home.ok(&install(&flags[1..]));
    assert_eq!(plists, home.read(PLIST) + &home.read(MENUBAR_PLIST));
    assert_eq!(settings, home.read(CONFIG));
    assert!(!home.ok(&install(&flags)).contains("would write"));
}

#[test]
fn a_slow_bootout_is_waited_for() {
    let home = installed();
    home.write("linger", "2");
    let ran = home.run(&install(&[]));
    assert_eq!((ran.code, ran.err.as_str()), (0, ""));
    assert_eq!(
        take_verbs(&home, "launchctl"),
        ["bootout", "print", "print", "print", "bootstrap", "print"]
    );
}

#[test]
fn an_old_copy_that_never_leaves_is_not_taken_for_the_new_one() {
    let home = installed();
    home.write("linger", "1000");
    let err = home.fails(1, &install(&[]));
    assert_has(&err, &format!("warning: {LABEL} is still loaded 5s after bootout"));
    assert_has(&err, "is not loaded");
}

#[test]
fn a_busy_launchd_gets_five_more_tries_and_then_load() {
    for (busy, last) in [("5", &["print"][..]), ("6", &["load", "print"])] {
        let home = mac();
        home.write("busy", busy);
        let ran = home.run(&install(&[]));
        assert_eq!(ran.code, 0, "{}", ran.err);
        assert_eq!(ran.err.contains("fell back to `launchctl load -w`"), busy == "6");
        let expected = [&["bootout", "print"][..], &["bootstrap"; 6], last].concat();
        assert_eq!(take_verbs(&home, "launchctl"), expected);
    }
}

#[test]
fn a_job_that_is_refused_dropped_or_crashing_is_a_failure() {
    for (faults, complaint) in [
        (&["busy", "load-fails"][..], "is not loaded: launchctl failed: Bootstrap failed: 5"),
        (&["drops"], "is not loaded: launchd did not keep the job"),
        (&["crashes"], "does not stay up (last exit code 78: EX_CONFIG)"),
    ] {
        let home = mac();
        for fault in faults {
            home.write(fault, "99");
        }
        let ran = home.run(&install(&[]));
        assert_eq!((ran.code, ran.out), (1, format!("wrote {}\n", shown(&home, PLIST))));
        assert_has(ran.err, complaint);
    }
}

#[test]
fn a_viewer_gets_an_agent_of_its_own_and_uninstall_removes_both() {
    let home = mac();
    home.ok(&install(&["--menubar-bin", "bin/tmux", "--message-agents"]));
    let (daemon, viewer) = (plist(&home, PLIST), plist(&home, MENUBAR_PLIST));
    assert_eq!(viewer["ProgramArguments"], json!([home.path("bin/tmux")]));
    assert_eq!([&viewer["RunAtLoad"], &viewer["KeepAlive"]], [true, false]);
    assert_eq!(viewer["ProcessType"], "Interactive");
    assert_eq!(viewer["EnvironmentVariables"]["PATH"], daemon["EnvironmentVariables"]["PATH"]);
    assert_has(viewer["StandardErrorPath"].as_str().unwrap(), "/menubar.stderr.log");
    assert!(home.path(&format!("{LABEL}-menubar.job")).exists());

    take_calls(&home, "launchctl");
    home.write("linger", "1");
    let kept = format!("kept {}; delete it by hand to reset the settings", shown(&home, CONFIG));
    assert_has(home.ok(&["uninstall"]), &kept);
    assert_eq!(take_verbs(&home, "launchctl"), ["bootout", "print", "print", "bootout", "print"]);
    assert!(files_under(&home.path("Library/LaunchAgents")).is_empty());
    assert_eq!(read_json(&home.path(CONFIG))["message-agents"], true);
    assert_has(home.ok(&["uninstall", "--service", "launchd"]), "is not installed");
}

#[test]
fn uninstall_stops_a_job_whose_file_is_gone() {
    let home = installed();
    std::fs::remove_file(home.path(PLIST)).unwrap();
    assert_has(home.ok(&["uninstall", "--service", "launchd"]), "whose file was already gone");
    assert!(!home.path(&format!("{LABEL}.job")).exists());
}

#[test]
fn service_verbs_suit_the_state_of_the_job_even_with_broken_settings() {
    let home = installed();
    home.write(CONFIG, "{");
    let status = home.json(&["service", "status"]);
    assert_eq!((&status["service"], &status["pid"]), (&json!("launchd"), &json!(4242)));
    home.ok(&["service", "start"]);
    assert_eq!(take_verbs(&home, "launchctl"), ["print"; 3]);
    home.ok(&["service", "restart"]);
    assert_eq!(take_calls(&home, "launchctl")[1], format!("kickstart -k {}/{LABEL}", domain()));
    for verb in ["start", "restart"] {
        home.ok(&["service", "stop"]);
        let stopped = home.run(&["service", "status"]);
        assert_eq!(stopped.code, 1);
        assert_has(stopped.out, "is stopped under launchd");
        assert_has(home.ok(&["service", verb, "--service", "launchd"]), "running (pid 4242)");
    }
    home.write("crashes", "");
    assert_has(home.fails(1, &["service", "start"]), "does not stay up");
    assert!(take_verbs(&home, "launchctl").contains(&"kickstart".into()));
}

#[test]
fn a_stop_that_does_not_take_is_a_failure() {
    let home = installed();
    home.write("linger", "1000");
    assert_has(home.fails(1, &["service", "stop"]), "is still loaded");
}
