use crate::support::{Home, assert_has};

#[test]
fn completions_know_the_commands_and_the_settings() {
    let home = Home::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = home.ok(&["completions", shell]);
        assert_has(&script, "doctor");
        assert_has(&script, "warn-context");
    }
    assert_has(home.fails(2, &["completions", "csh"]), "possible values");
}

#[test]
fn the_manual_has_a_main_page_and_one_for_each_command() {
    let home = Home::new();
    let page = home.ok(&["man"]);
    assert_has(&page, ".TH agent-watchdog 1");
    assert_has(&page, r"warn\-context");
    home.ok(&["man", "--dir", "man1"]);
    assert_has(home.read("man1/agent-watchdog-install.1"), r"menubar\-bin");
}
