use super::managers::{CONFIG, LABEL, PLIST, launchd_install as install, shown, with_launchd};
use crate::support::{Home, assert_has, files_under, json, read_json};

fn with_older_install(flags: &str) -> Home {
    let home = with_launchd(Home::new());
    let command = format!("/usr/local/bin/node /src/agent-watchdog.js watch {flags}");
    let words: Vec<&str> = command.split(' ').collect();
    let path = home.write(PLIST, "");
    plist::to_file_xml(path, &json!({"Label": LABEL, "ProgramArguments": words})).unwrap();
    home
}

#[test]
fn baked_settings_move_into_a_new_file_with_a_notice_each() {
    let home = with_older_install(
        "--warn-context 60 --critical-context=90 --message-agents --no-sidebar --cwd /a --cwd /b \
         --colour red --interval soon --no-status-file --tolerate-config-error",
    );
    let (flags, file, old) = (["--warn-context", "80"], shown(&home, CONFIG), home.read(PLIST));
    let notices = [
        format!(
            "replaced --warn-context 60 from the launch agent with --warn-context 80 in {file}"
        ),
        format!("moved --critical-context 90 from the launch agent into {file}"),
        format!("moved --message-agents from the launch agent into {file}"),
        format!("moved --no-sidebar from the launch agent into {file}"),
        format!("moved --cwd /a --cwd /b from the launch agent into {file}"),
        "skipped --colour red from the launch agent: this release has no such setting".into(),
        "skipped --interval soon from the launch agent: interval".into(),
        "dropped --no-status-file from the launch agent: give it to install again".into(),
    ];
    let preview = home.ok(&install(&[&flags[..], &["--print"]].concat()));
    assert_eq!((home.read(PLIST), home.path(CONFIG).exists()), (old, false));
    assert_eq!(preview.matches("would have").count(), notices.len());
    let out = home.ok(&install(&flags));
    for notice in notices {
        assert_has(&preview, &format!("\nwould have {notice}"));
        assert_has(&out, &format!("\n{notice}"));
    }
    let expected = json!({
        "$schema": "./settings.schema.json", "warn-context": 80, "critical-context": 90,
        "message-agents": true, "sidebar": false, "cwd": ["/a", "/b"],
    });
    assert_eq!(read_json(&home.path(CONFIG)), expected);
    assert!(!home.read(PLIST).contains("-context"));
}

#[test]
fn a_file_that_is_already_there_is_left_alone() {
    let home = with_older_install("--warn-context 60");
    home.write(CONFIG, "{ }");
    let file = shown(&home, CONFIG);
    assert_has(
        home.ok(&install(&[])),
        &format!(
            "dropped --warn-context 60: written into the service by an older install, and {file} already manages settings"
        ),
    );
    assert_eq!(home.read(CONFIG), "{ }");
}

#[test]
fn with_no_config_the_loss_is_announced() {
    let home = with_older_install("--warn-context 60");
    assert_has(home.ok(&install(&["--no-config"])), "dropped --warn-context 60");
    assert!(!home.path(CONFIG).exists());
}

#[test]
fn a_move_that_would_be_invalid_keeps_the_older_install() {
    let home = with_older_install("--warn-context 60");
    let old = home.read(PLIST);
    assert_has(home.fails(2, &install(&["--critical-context", "50"])), "warn-context");
    assert_eq!((home.read(PLIST), home.path(CONFIG).exists()), (old, false));
}

#[test]
fn a_plist_that_cannot_be_read_is_kept_beside_the_new_one() {
    let home = with_launchd(Home::new());
    home.write(PLIST, "<plist><dict>");
    let out = home.ok(&install(&[]));
    let files = files_under(&home.path("Library/LaunchAgents"));
    assert_eq!(std::fs::read_to_string(&files[1]).unwrap(), "<plist><dict>");
    assert_has(out, &format!("kept {}", files[1].display()));
    assert_has(home.read(PLIST), "--tolerate-config-error");
}
