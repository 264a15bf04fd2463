use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::managers::{launchd_install, shown};
use crate::support::{BINARY, Home, assert_has};

fn leads_to_the_program(link: &Path) -> bool {
    link.canonicalize().unwrap() == Path::new(BINARY).canonicalize().unwrap()
}

#[test]
fn link_can_be_repeated_and_the_service_then_names_the_link() {
    let home = Home::new();
    for said in ["linked", "is already in place"] {
        let ran = home.run(&["link"]);
        assert_eq!(ran.code, 0);
        assert_has(ran.out, said);
        assert_has(ran.err, ".local/bin is not on your PATH");
        assert!(leads_to_the_program(&home.path(".local/bin/agent-watchdog")));
    }
    let named = format!("<string>{}</string>", shown(&home, ".local/bin/agent-watchdog"));
    assert_has(home.ok(&launchd_install(&["--print"])), &named);
}

#[test]
fn an_old_symlink_is_replaced_and_a_viewer_is_linked_beside_it() {
    let home = Home::new();
    symlink("/no/such/release", home.path("bin/agent-watchdog")).unwrap();
    let report = home.json(&["link", "--dir", "bin", "--menubar-bin", "bin/tmux"]);
    assert!(report["warnings"].as_array().unwrap().is_empty());
    assert!(leads_to_the_program(&home.path("bin/agent-watchdog")));
    let viewer = fs::read_link(home.path("bin/agent-watchdog-menubar")).unwrap();
    assert_eq!(viewer, home.path("bin/tmux"));
}

#[test]
fn a_real_file_is_never_replaced() {
    let home = Home::new();
    home.write("mine/agent-watchdog-menubar", "my own");
    let err = home.fails(1, &["link", "--dir", "mine", "--menubar-bin", "bin/tmux"]);
    assert_has(err, "is not a symlink");
    assert_eq!(home.read("mine/agent-watchdog-menubar"), "my own");
    assert!(!home.path("mine/agent-watchdog").exists());
}
