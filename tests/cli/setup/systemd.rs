use std::os::unix::fs::symlink;

use super::managers::{
    CONFIG, UNIT, launchd_install, shown, systemd_install as install, take_calls, take_verbs,
    with_systemd,
};
use crate::support::{BINARY, Home, assert_has, files_under, finish};

fn linux() -> Home {
    with_systemd(Home::new())
}

fn installed() -> Home {
    let home = linux();
    home.ok(&install(&[]));
    take_calls(&home, "systemctl");
    home
}

#[test]
fn install_enables_restarts_and_checks_the_unit() {
    let home = linux();
    assert_has(home.ok(&install(&[])), "agent-watchdog.service is running (pid 4242)");
    assert_eq!(
        take_calls(&home, "systemctl"),
        [
            "show --property=Version",
            &format!("enable {}", shown(&home, UNIT)),
            "daemon-reload",
            "restart agent-watchdog.service",
            "show --property=ActiveState,SubState,MainPID,Result,ExecMainStatus agent-watchdog.service",
        ]
    );
    let unit = home.read(UNIT);
    for line in
        ["Restart=always", "WantedBy=default.target", r#"Environment="AGENT_WATCHDOG_SERVICE=1""#]
    {
        assert_has(&unit, &format!("\n{line}\n"));
    }
    assert_eq!(home.ok(&install(&["--print"])), unit);
}

#[test]
fn the_default_manager_is_the_platforms_own() {
    let expected = if cfg!(target_os = "macos") { "launchd" } else { "systemd" };
    assert_eq!(Home::new().json(&["install", "--print"])["service"], expected);
}

#[test]
fn what_systemd_would_expand_or_split_is_escaped() {
    // A home's name, then how it is written in a command and in a variable, and what runs it.
    for (name, in_command, in_variable, launcher) in [
        ("100% a&b", "100%% a&b", "100%% a&b", ""),
        (r#"$x "y" \z"#, r#"$$x \"y\" \\z"#, r#"$x \"y\" \\z"#, r#""/usr/bin/env" "#),
    ] {
        let home = with_systemd(Home::named(name));
        symlink(BINARY, home.path("bin/agent-watchdog")).unwrap();
        home.ok(&install(&["--config", "my.json"]));
        let (unit, base) = (home.read(UNIT), home.root.parent().unwrap().display());
        let root = format!("{base}/{in_command}");
        assert_has(
            &unit,
            &format!(
                r#"ExecStart={launcher}"{root}/bin/agent-watchdog" "watch" "--config" "{root}/my.json" "--tolerate-config-error""#
            ),
        );
        assert_has(&unit, &format!(r#"Environment="HOME={base}/{in_variable}""#));
    }
}

#[test]
fn a_path_cannot_add_a_line_to_the_unit() {
    let home = linux();
    let ran = finish(home.command(&install(&[])).env("TMUX_TMPDIR", "/a\nExecStartPre=/b"));
    assert_eq!(ran.code, 1);
    assert_has(ran.err, "has a control character");
    assert!(!home.path(UNIT).exists());
}

#[test]
fn with_no_manager_nothing_is_written_and_it_says_what_to_run() {
    let (bare, busless) = (Home::new(), linux());
    busless.write("no-bus", "");
    for (home, command, cause) in [
        (&bare, install(&["--verbose"]), "systemctl was not found"),
        (&bare, launchd_install(&["--verbose"]), "launchctl was not found"),
        (&busless, install(&["--verbose"]), "Failed to connect to bus"),
    ] {
        let err = home.fails(1, &command);
        assert_has(&err, cause);
        assert_has(&err, "run `agent-watchdog watch --tolerate-config-error`");
        assert!(!home.path(".config").exists() && !home.path("Library").exists());
    }
    assert_has(bare.fails(1, &["service", "start"]), "run `agent-watchdog install`");
    assert_eq!(bare.run(&["service", "status"]).code, 1);
    assert_has(bare.ok(&["uninstall"]), "is not installed");
}

#[test]
fn a_unit_that_is_refused_dropped_or_crashing_is_a_failure() {
    for (fault, complaint) in [
        ("enable-fails", "Failed to enable unit"),
        ("restart-fails", "`systemctl --user restart agent-watchdog.service`"),
        ("drops", "is not loaded"),
        ("crashes", "(exit-code, status 1); see `journalctl --user -u agent-watchdog.service`"),
    ] {
        let home = linux();
        home.write(fault, "");
        assert_has(home.fails(1, &install(&[])), complaint);
    }
}

#[test]
fn service_verbs_reach_systemctl() {
    let home = installed();
    for (verb, code) in [("stop", 1), ("start", 0), ("restart", 0)] {
        assert_eq!(home.json(&["service", verb])["ok"], true);
        assert_eq!(take_calls(&home, "systemctl")[0], format!("{verb} agent-watchdog.service"));
        assert_eq!(home.run(&["service", "status"]).code, code);
        take_calls(&home, "systemctl");
    }
}

#[test]
fn uninstall_removes_both_units_and_keeps_the_settings() {
    let home = linux();
    home.ok(&install(&["--menubar-bin", "bin/tmux", "--message-agents"]));
    assert_has(home.read(".config/systemd/user/agent-watchdog-menubar.service"), "\nRestart=no\n");
    take_calls(&home, "systemctl");
    assert_eq!(home.json(&["uninstall"])["done"].as_array().unwrap().len(), 3);
    assert_eq!(take_verbs(&home, "systemctl"), ["stop", "disable", "daemon-reload"].repeat(2));
    assert!(files_under(&home.path(".config/systemd")).is_empty());
    assert_has(home.read(CONFIG), "message-agents");
}

#[test]
fn a_unit_is_deleted_only_once_it_no_longer_runs() {
    let home = installed();
    home.write("stop-fails", "");
    assert_has(home.fails(1, &["uninstall"]), "was not removed");
    assert!(home.path(UNIT).exists());
    std::fs::remove_file(home.path("agent-watchdog.service.job")).unwrap();
    home.ok(&["uninstall"]);
    assert!(!home.path(UNIT).exists());
}

#[test]
fn the_dashboard_is_a_job_of_its_own_that_restarts_and_goes_with_the_daemon() {
    let (home, unit) = (linux(), UNIT.replace(".service", "-dashboard.service"));
    home.ok(&install(&["--dashboard"]));
    assert_has(home.read(&unit), r#""dashboard" "--attach" "--no-open""#);
    assert_has(home.read(&unit), "KillMode=process");
    take_calls(&home, "systemctl");
    home.ok(&["service", "restart"]);
    assert!(
        take_calls(&home, "systemctl").contains(&"restart agent-watchdog-dashboard.service".into())
    );
    home.ok(&["uninstall"]);
    assert!(!home.path(&unit).exists());
}
