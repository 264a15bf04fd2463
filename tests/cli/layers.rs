//! Which folder may import which.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::*;

/// The first name after each `prefix` in the files under `path`, also inside braces.
fn imports(path: &str, prefix: &str) -> BTreeSet<String> {
    let path = repository(&format!("src/{path}"));
    let mut names = BTreeSet::new();
    for file in if path.is_dir() { files_under(&path) } else { vec![path] } {
        // Its property tests damage the files of every layer.
        if file.ends_with("properties.rs") {
            continue;
        }
        let source = std::fs::read_to_string(file).unwrap();
        for (at, _) in source.match_indices(prefix) {
            let rest = &source[at + prefix.len()..];
            let listed = rest.strip_prefix('{').and_then(|list| list.split(';').next());
            for item in listed.map_or(vec![rest], |list| list.split(',').collect()) {
                let name =
                    item.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next();
                names.extend(name.map(str::to_owned));
            }
        }
    }
    names
}

#[test]
fn a_folder_imports_only_from_below_and_a_front_end_only_through_the_api() {
    let allowed = BTreeMap::from([
        ("cli", "tui dashboard mcp api settings system model"),
        ("mcp", "api system model"),
        ("dashboard", "api settings system model"),
        ("tui", "api settings system model"),
        ("api", "engine history agents terminals rules settings system model"),
        ("history", "system model"),
        ("engine", "history agents terminals rules settings system model"),
        ("agents", "system model"),
        ("terminals", "system model"),
        ("rules", "model"),
        ("settings", "system model"),
        ("system", "model"),
        ("model", ""),
    ]);
    for entry in std::fs::read_dir(repository("src")).unwrap().map(Result::unwrap) {
        let folder = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            let may: Vec<&str> = allowed[&*folder].split(' ').chain([&*folder]).collect();
            let mut wrong = imports(&folder, "crate::");
            wrong.extend(imports(&format!("{folder}/mod.rs"), "super::"));
            wrong.retain(|name| allowed.contains_key(&**name) && !may.contains(&&**name));
            assert!(wrong.is_empty(), "{folder} imports {wrong:?}");
            assert!(
                !imports(&folder, "super::super::")
                    .iter()
                    .any(|name| allowed.contains_key(&**name)),
                "{folder}"
            );
        }
    }
}

#[test]
fn the_parts_of_the_tui_import_each_other_one_way() {
    let top_first = "tty.rs effects.rs job.rs update view obstacles.rs rows.rs app.rs overlay.rs keys.rs message.rs tab.rs";
    let parts: Vec<&str> = top_first.split(' ').collect();
    for (at, part) in parts.iter().enumerate() {
        let mut used = imports(&format!("tui/{part}"), "crate::tui::");
        let own =
            if part.contains('.') { format!("tui/{part}") } else { format!("tui/{part}/mod.rs") };
        used.extend(imports(&own, "super::"));
        let above = parts[..at].iter().map(|part| part.trim_end_matches(".rs"));
        let wrong: Vec<&str> = above
            .chain((*part == "update").then_some("view"))
            .filter(|name| used.contains(*name))
            .collect();
        assert!(wrong.is_empty(), "{part} imports {wrong:?}");
    }
}
