//! The real binary in a terminal.

use rustix::process::Signal;

use crate::support::pty::{self, Pty, size};
use crate::support::*;

#[test]
fn with_no_daemon_it_embeds_the_engine_and_publishes_like_one() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 100_000);
    let mut tui = Pty::run(&home, &[]);
    tui.sees("embedded").sees(" 25% ");
    transcript.turn(200_000);
    tui.sees(" 50% ").press("2").sees("context at 50%").resize(size(50, 16)).sees("1 event ╯");
    assert_has(home.fails(1, &["watch", "--once"]), "another engine");
    assert_eq!(tui.press("q").is_restored().exit_code(), 0);
    home.published("its last write", |status| status["stoppedAt"].is_string());
    assert_eq!(home.notified(), ["Context warning: shop"]);
}

#[test]
fn it_attaches_to_a_daemon_keeps_its_sessions_when_it_dies_and_takes_over() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 100_000);
    let daemon = home.daemon(&[]);
    let mut tui = Pty::run(&home, &["tui"]);
    tui.sees("attached daemon running")
        .sees(" 25% ")
        .press("i")
        .sees("● Reply")
        .sees("Done.")
        .press("q");
    assert_eq!(Pty::run(&home, &["tui", "--embedded"]).sees("another engine").exit_code(), 1);
    daemon.stop(Signal::KILL);
    transcript.turn(120_000);
    tui.sees("daemon not running")
        .sees("Stale: from the last poll")
        .sees(" 25% ")
        .press("T")
        .sees("embedded")
        .sees(" 30% ");
}

#[test]
fn a_named_status_file_is_shown_without_a_socket_and_left_as_it_is() {
    let home = Home::new();
    Transcript::at(&home, 100_000);
    let written = home.write("elsewhere.json", home.status().to_string());
    let mut command = pty::command(&home, &["tui"]);
    command.env("AGENT_WATCHDOG_STATUS_FILE", "~/elsewhere.json");
    let mut tui = Pty::start(command, size(120, 30));
    tui.sees("No control socket").sees(" 25% ");
    std::fs::write(written, "{").unwrap();
    tui.sees("status file unreadable");
}

#[test]
fn the_terminal_is_given_back_on_a_signal_and_on_ctrl_z() {
    let home = Home::new();
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        assert_eq!(
            Pty::run(&home, &["tui"]).sees("No sessions").signal(signal).is_restored().exit_code(),
            0
        );
    }
    let mut tui = Pty::run(&home, &["tui"]);
    tui.sees("No sessions").press("\x1a").is_restored();
    wait_until("it to go on", || tui.signal(Signal::CONT).screen().contains("No sessions"));
    assert_eq!(tui.press("\x03").is_restored().exit_code(), 0);
}

#[test]
fn it_exits_when_its_terminal_closes_even_with_no_signal() {
    let home = Home::new();
    let pair = portable_pty::native_pty_system().openpty(size(80, 24)).unwrap();
    let mut command = pty::command(&home, &["tui"]);
    command.set_controlling_tty(false);
    let mut child = pair.slave.spawn_command(command).unwrap();
    std::io::Read::read_exact(&mut pair.master.try_clone_reader().unwrap(), &mut [0; 100]).unwrap();
    drop(pair);
    let exited = eventually(|| child.try_wait().unwrap().is_some());
    let _ = child.kill();
    assert!(exited);
    home.published("its last write", |status| status["stoppedAt"].is_string());
}

#[test]
fn it_makes_its_last_write_when_its_terminal_closes_in_the_middle_of_a_frame() {
    let home = Home::new();
    let pair = portable_pty::native_pty_system().openpty(size(500, 300)).unwrap();
    let mut command = pty::command(&home, &["tui"]);
    command.set_controlling_tty(false);
    let mut child = pair.slave.spawn_command(command).unwrap();
    let (mut reader, mut terminal) = (pair.master.try_clone_reader().unwrap(), Vec::new());
    let mut read_until = |text: &str| {
        while !String::from_utf8_lossy(&terminal).contains(text) {
            let mut bytes = [0; 256];
            let read = std::io::Read::read(&mut reader, &mut bytes).unwrap();
            terminal.drain(..terminal.len().saturating_sub(64));
            terminal.extend(&bytes[..read]);
        }
    };
    read_until("quit");
    // This frame is far more than a terminal buffers, so it is still being written when the reading stops.
    let mut keys = pair.master.take_writer().unwrap();
    std::io::Write::write_all(&mut keys, b"P").unwrap();
    read_until("Policies");
    drop((reader, keys, pair));
    let exited = eventually(|| child.try_wait().unwrap().is_some());
    let _ = child.kill();
    assert!(exited);
    assert!(read_json(&home.path(STATE_DIR).join("status.json"))["stoppedAt"].is_string());
}

#[test]
fn a_named_status_file_gets_no_local_events() {
    let home = Home::new();
    Transcript::at(&home, 310_000);
    home.write("elsewhere.json", home.status().to_string());
    home.once(&[]);
    let mut tui = Pty::run(&home, &["tui", "--status-file", "elsewhere.json"]);
    tui.sees(" 78%!").press("O").sees("schemaVersion").press("q2").sees("0 events");
}

#[test]
fn a_saved_setting_keeps_the_other_keys_and_spares_an_edit_made_meanwhile() {
    let home = Home::new();
    home.configure(&json!({"sidebar": false, "interval": "20s"}));
    let file = || read_json(&home.path(".config/agent-watchdog/config.json"));
    let mut tui = Pty::run(&home, &["tui"]);
    tui.sees("embedded").press("4jj").sees("in force  20s").press("\r").sees("such as 90s");
    home.configure(&json!({"sidebar": false, "interval": "25s", "warn-context": 40}));
    tui.press("\x7f\x7f\x7f45s\r").sees("in the file meanwhile");
    assert_eq!(file()["interval"], "25s");
    tui.press("\r").sees("Saved interval");
    assert_eq!(file(), json!({"sidebar": false, "interval": "45s", "warn-context": 40}));
    tui.press("d").sees("Reset interval");
    assert_eq!(file(), json!({"sidebar": false, "warn-context": 40}));
}

#[test]
fn a_handoff_is_rendered_refreshed_and_opened_in_the_editor() {
    let home = Home::new();
    let transcript = Transcript::at(&home, 50_000);
    home.write(&format!("shop/handoff-{}.md", transcript.id), "# Handoff\n\n**First** draft\n");
    home.stand_in("edit", "echo editing; read words; echo \"$words\" >>\"$2\"");
    let mut command = pty::command(&home, &["tui"]);
    command.env("EDITOR", "edit --wait");
    Pty::start(command, size(120, 30))
        .sees("written")
        .press("3")
        .sees("First draft")
        .press("e")
        .sees("editing")
        .press("quite new\r")
        .sees("First draft quite new");
}

#[test]
fn an_open_tui_holds_a_message_for_its_yes_even_across_a_restart_of_the_daemon() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 310_000);
    let mut tui = Pty::run(&home, &["tui", "--attach"]);
    tui.sees("daemon not running");
    let _daemon = home.daemon(&["--message-agents", "--on-critical", "handoff"]);
    tui.sees("through Claude Code's inbox").sees("This context is 78% full");
    wait_until("the dialog to listen", || !tui.screen().contains("stop typing"));
    assert_eq!(inbox.take(310_000), None);
    tui.press("y");
    assert_has(inbox.expect(310_000), "Save a handoff");
    tui.press("2").sees("sent handoff message");
}

#[test]
fn a_tui_that_nobody_touches_stops_holding_messages() {
    let home = Home::new();
    let mut inbox = Inbox::at(&home, 100_000);
    home.configure(
        &json!({"message-agents": true, "on-critical": ["handoff"], "away-after": "2s"}),
    );
    let mut tui = Pty::run(&home, &["tui"]);
    tui.sees(" 25% ");
    inbox.transcript.turn(310_000);
    assert_has(inbox.expect(310_000), "Save a handoff");
}

#[test]
fn starting_the_service_hands_the_engine_over() {
    let home = Home::new();
    let (service, manager) =
        if cfg!(target_os = "macos") { ("launchd", "launchctl") } else { ("systemd", "systemctl") };
    let mut tui = Pty::run(&home, &["tui"]);
    home.stand_in(
        manager,
        "echo ActiveState=active; echo SubState=running; echo 'state = running'",
    );
    tui.sees("embedded").press("S").sees("agent-watchdog install");
    let job = if service == "launchd" {
        "Library/LaunchAgents/com.wholeclove.agent-watchdog.plist"
    } else {
        ".config/systemd/user/agent-watchdog.service"
    };
    home.write(job, "");
    let daemon = home.spawn(&["watch"]);
    tui.press("S").sees("attached daemon running");
    home.published("the service's status", |status| status["daemonPid"] == daemon.pid());
    tui.press("L").sees("waiting for it to stop");
}

#[test]
fn the_demo_shows_the_whole_product_and_touches_nothing_real() {
    let home = Home::new();
    let before = files_under(&home.root);
    let mut tui = Pty::run(&home, &["tui", "--demo"]);
    tui.sees("DEMO")
        .sees("▲ looping")
        .sees("9 sessions")
        .sees("opencode")
        .sees("5h limit 62%")
        .press("/limiter\rh")
        .sees("✓ its channel is open")
        .press("y")
        .sees("delivered");
    assert_eq!(tui.press("3").sees("2 handoffs").press("q").exit_code(), 0);
    assert_eq!(files_under(&home.root), before);
}

#[test]
fn status_fits_its_terminal_and_honours_no_color() {
    let home = Home::new();
    Transcript::new(&home, "a", "a-very-long-folder-name-漢字漢字漢字").turn(18_000).turn(310_000);
    for (columns, no_color) in [(60, false), (36, true)] {
        let mut command = pty::command(&home, &["status"]);
        command.env("NO_COLOR", if no_color { "1" } else { "" });
        let mut status = Pty::start(command, size(columns, 10));
        assert_eq!(status.sees("idle").screen().trim_end().lines().count(), 2);
        let terminal = status.terminal.lock().unwrap();
        assert_eq!(
            (0..columns).all(|column| terminal.screen().cell(1, column).unwrap().fgcolor()
                == vt100::Color::Default),
            no_color
        );
    }
    assert_has(home.fails(2, &["tui"]), "needs a terminal");
}

#[test]
fn ctrl_u_clears_a_field() {
    let home = Home::new();
    let _transcript = Transcript::at(&home, 100_000);
    let mut tui = Pty::run(&home, &[]);
    tui.sees(" 25% ")
        .press("/zzz")
        .sees("No session matches")
        .press("\x15sho")
        .sees("matching \"sho\"");
}

#[test]
fn quitting_says_what_is_left_pending() {
    let home = Home::new();
    let mut transcript = Transcript::at(&home, 100_000);
    transcript.prompt("work");
    let agent = Running::named("claude");
    transcript
        .register(&agent, json!({"status": "busy", "messagingSocketPath": home.path("inbox")}));
    home.configure(&json!({"message-agents": true}));
    let mut tui = Pty::run(&home, &[]);
    tui.sees("running");
    home.ok(&["send", "shop", "next", "--after-turn", "--yes"]);
    assert_has(home.ok(&["interrupt", "shop", "--dry-run"]), "a queued message will then start");
    tui.sees("msg queued").press("q").sees("1 message still pending");
    let listed = home.ok(&["pending"]);
    assert_has(&listed, "shop (claude aaaa");
    assert_has(&listed, "nothing is sent until");
}
