//! Checked-in files that are made from the program's own definitions. `UPDATE=1 cargo test` rewrites them.

use crate::support::*;

fn assert_current(relative: &str, content: &str) {
    let path = repository(relative);
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, content).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == content,
        "{relative} is out of date; run UPDATE=1 cargo test"
    );
}

#[test]
fn the_schemas_are_current() {
    let home = Home::new();
    assert_current("schema/settings.schema.json", &home.ok(&["config", "schema"]));
    assert_current("schema/status.schema.json", &home.ok(&["config", "schema", "--status"]));
}
