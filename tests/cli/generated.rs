//! Checked-in files that are made from the program's own definitions. `UPDATE=1 cargo test` rewrites them.

use std::fmt::Write;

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
    assert_current("schema/graph.schema.json", &home.ok(&["execution", "schema"]));
    assert_current("schema/status.schema.json", &home.ok(&["config", "schema", "--status"]));
}

#[test]
fn the_settings_reference_is_current() {
    let schema = Home::new().json(&["config", "schema"]);
    let (mut page, mut group) =
        (include_str!("generated/settings-intro.md").to_owned(), &Value::Null);
    for (key, setting) in
        schema["properties"].as_object().unwrap().iter().filter(|(key, _)| *key != "$schema")
    {
        if std::mem::replace(&mut group, &setting["x-group"]) != group {
            writeln!(
                page,
                "\n## {}\n\n| Setting | Default | Meaning |\n| --- | --- | --- |",
                group.as_str().unwrap()
            )
            .unwrap();
        }
        let default = match setting["default"].to_string() {
            unset if unset == "null" => "unset".to_owned(),
            long if long.len() > 60 => "see `config show`".to_owned(),
            default => format!("`{default}`"),
        };
        let choices =
            [&setting["enum"], &setting["items"]["enum"]].into_iter().find_map(Value::as_array);
        let choices = choices.map(|names| {
            format!(
                " Values: `{}`.",
                names.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("`, `")
            )
        });
        writeln!(
            page,
            "| `{key}` | {default} | {}{} |",
            setting["description"].as_str().unwrap(),
            choices.unwrap_or_default()
        )
        .unwrap();
    }
    assert_current("docs/reference/settings.md", &page);
}

#[test]
fn the_command_reference_is_current() {
    let home = Home::new();
    let overview = home.ok(&["-h"]);
    let mut page = format!(
        "# Commands\n\nThis page is made from `-h`. [Settings](settings.md) lists the flags that every command also takes.\n\n```text\n{overview}```\n"
    );
    let listing = overview.split("Options:").next().unwrap();
    for name in listing
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !name.is_empty())
    {
        let help = home.ok(&[name, "-h"]);
        writeln!(
            page,
            "\n## {name}\n\n```text\n{}\n```",
            help.split("Global options:").next().unwrap().trim_end()
        )
        .unwrap();
    }
    assert_current("docs/reference/commands.md", &page);
}

#[test]
fn the_openapi_document_is_current() {
    let home = Home::new();
    assert_current(
        "schema/openapi.json",
        &format!("{:#}\n", web::Web::start(&home, &[]).get("openapi.json")),
    );
}
