//! `integrate` changes only what is ours in an agent's settings.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

const SETTINGS: &str = ".claude/settings.json";
const CONFIG: &str = ".codex/config.toml";
const CODEX_TOOL: [&str; 4] = ["integrate", "codex", "--with", "executions"];
const EXTRAS: [&str; 4] = ["integrate", "claude", "--with", "answers,executions"];

fn settings(home: &Home) -> Value {
    read_json(&home.path(SETTINGS))
}

fn edit(home: &Home, file: &str, old: &str, new: &str) {
    assert_has(home.read(file), old);
    home.write(file, home.read(file).replace(old, new));
}

fn add_all(home: &Home) {
    home.ok(&["integrate", "claude"]);
    home.ok(&EXTRAS);
}

fn status_line(command: &str, padding: u32) -> Value {
    json!({"statusLine": {"type": "command", "command": command, "padding": padding}})
}

/// What 0.1.0 and 0.2.0 wrote around `mine.sh`, with 0.2.0's hook and tool, on a machine with other paths.
fn from_another_machine(home: &Home) {
    let (program, root) = ("'/Users/d v/bin/agent-watchdog'", "'/Users/d v/.claude'");
    let wrapped =
        format!("{{ {program} tap claude {root} 2>/dev/null || cat; }} | {{\nmine.sh\n}}");
    let hook = json!({"type": "command", "command": format!("{program} answer-hook claude {root} 2>/dev/null || true"), "timeout": 604_800});
    let rest = json!({
        "hooks": {"PermissionRequest": [{"hooks": [hook]}]},
        "permissions": {"allow": ["mcp__agent-watchdog__watchdog_execution"]},
    });
    home.write(SETTINGS, format!("{:#}\n", merged(status_line(&wrapped, 1), rest)));
}

#[test]
fn edits_to_the_wrapped_status_line_and_to_the_hook_are_kept() {
    let home = Home::new();
    home.write(SETTINGS, format!("{:#}", status_line("old.sh", 1)));
    add_all(&home);
    edit(&home, SETTINGS, "old.sh", "new.sh");
    edit(&home, SETTINGS, "\"padding\": 1", "\"padding\": 2");
    edit(&home, SETTINGS, "604800", "60");
    edit(&home, ".claude.json", "\"stdio\"", "\"stdio\", \"env\": {\"A\": \"b\"}");
    let edited = [home.read(SETTINGS), home.read(".claude.json")];
    add_all(&home);
    assert_eq!([home.read(SETTINGS), home.read(".claude.json")], edited);
    edit(&home, ".claude.json", "{\"A\": \"b\"}", "{}");
    home.ok(&["integrate", "claude", "--remove"]);
    assert_eq!(settings(&home), status_line("new.sh", 2));
}

#[test]
fn what_is_added_around_the_wrapper_is_kept_and_a_rewritten_one_is_left_alone() {
    let home = Home::new();
    home.write(SETTINGS, status_line("mine.sh", 1).to_string());
    home.ok(&["integrate", "claude"]);
    edit(&home, SETTINGS, "\\n}", "\\n} | head -1");
    home.ok(&["integrate", "claude", "--remove"]);
    assert_eq!(settings(&home), status_line("{\nmine.sh\n} | head -1", 1));

    home.stand_in("agent-watchdog", "");
    let by_hand = status_line("agent-watchdog tap claude ~/.claude | mine.sh", 1);
    home.write(SETTINGS, by_hand.to_string());
    assert_has(home.ok(&["integrate", "claude"]), "already installed");
    assert_has(home.fails(1, &["integrate", "claude", "--remove"]), "by hand");
    assert_eq!(settings(&home), by_hand);
}

#[test]
fn codex_keeps_the_users_choices_and_comments_and_gets_the_new_path() {
    let home = Home::new();
    let add = ["integrate", "codex", "--with", "executions"];
    home.write(CONFIG, "model = \"x\"\n");
    home.ok(&add);
    edit(&home, CONFIG, "\"approve\"", "\"prompt\"\nenabled = false");
    edit(&home, CONFIG, "[mcp_servers", "# effort = \"low\"\n[mcp_servers");
    let edited = home.read(CONFIG);
    edit(&home, CONFIG, BINARY, "/gone/agent-watchdog");
    home.ok(&add);
    assert_eq!(home.read(CONFIG), edited);
    assert_has(home.fails(1, &["integrate", "codex", "--remove"]), "`enabled`");
    assert_eq!(home.read(CONFIG), edited);
    edit(&home, CONFIG, "enabled = false\n", "");
    home.ok(&["integrate", "codex", "--remove"]);
    assert_eq!(home.read(CONFIG), "model = \"x\"\n\n# effort = \"low\"\n");
}

#[test]
fn settings_from_another_machine_or_release_are_brought_up_to_date_or_cleaned() {
    let home = Home::new();
    from_another_machine(&home);
    add_all(&home);
    let text = home.read(SETTINGS);
    assert!(!text.contains("/Users/") && text.matches(BINARY).count() == 2, "{text}");
    assert_eq!(settings(&home)["permissions"]["allow"].as_array().unwrap().len(), 1);

    from_another_machine(&home);
    home.write(".claude/agent-watchdog/replaced-status-line", "null");
    home.ok(&["integrate", "claude", "--remove"]);
    assert_eq!(settings(&home), status_line("mine.sh", 1));
    assert!(!home.path(".claude/agent-watchdog").exists());
}

#[test]
fn doctor_finds_each_dead_path_to_this_program() {
    let home = Home::new();
    add_all(&home);
    for agent in ["codex", "pi"] {
        home.ok(&["integrate", agent, "--with", "executions"]);
    }
    assert!(!home.run(&["doctor"]).out.contains("which is not there"));
    for file in
        [SETTINGS, ".claude.json", CONFIG, ".pi/agent/extensions/agent-watchdog-executions.js"]
    {
        edit(&home, file, BINARY, "/gone/agent-watchdog");
    }
    let doctor = home.run(&["doctor", "--json"]);
    assert_eq!(
        doctor.out.matches("runs /gone/agent-watchdog, which is not there").count(),
        5,
        "{}",
        doctor.out
    );
    assert!(doctor.code == 1 && !doctor.out.contains("its integration is installed"));
}

#[test]
fn three_at_once_lose_nothing() {
    for _ in 0..10 {
        let home = Home::new();
        let parts: [&[&str]; 3] = [&[], &["--with", "answers"], &["--with", "executions"]];
        for mut running in parts.map(|part| home.spawn(&[&["integrate", "claude"], part].concat()))
        {
            assert!(running.0.wait().unwrap().success());
        }
        assert_eq!(settings(&home).as_object().unwrap().len(), 3, "{}", home.read(SETTINGS));
    }
}

#[test]
fn a_files_formatting_is_kept_and_removal_gives_back_every_byte() {
    let home = Home::new();
    let json = "\u{feff}{\r\n\t\"env\": {\"A\": \"\\u00e9\"},\r\n\t\"big\": 1.50,\r\n\t\"permissions\": {\r\n\t\t\"allow\": [\"Bash\"]\r\n\t}\r\n}";
    let toml = "\u{feff}# mine\r\nmodel  =  'x'";
    home.write(SETTINGS, json);
    home.write(CONFIG, toml);
    add_all(&home);
    home.ok(&["integrate", "codex", "--with", "executions"]);
    assert_has(home.read(SETTINGS), "\r\n\t\"statusLine\": {\r\n\t\t\"type\"");
    for text in [home.read(SETTINGS), home.read(CONFIG)] {
        assert!(
            text.starts_with('\u{feff}') && !text.replace("\r\n", "").contains('\n'),
            "{text:?}"
        );
    }
    for agent in ["claude", "codex"] {
        home.ok(&["integrate", agent, "--remove"]);
    }
    assert_eq!([home.read(SETTINGS), home.read(CONFIG)], [json, toml]);
}

#[test]
fn removal_leaves_nothing_empty_behind() {
    let home = Home::new();
    add_all(&home);
    home.ok(&["integrate", "codex", "--with", "executions"]);
    home.ok(&["integrate", "pi"]);
    for agent in ["claude", "codex", "pi"] {
        home.ok(&["integrate", agent, "--remove"]);
    }
    for leftover in [SETTINGS, ".claude.json", CONFIG, ".pi/agent/extensions"] {
        assert!(!home.path(leftover).exists(), "{leftover}: {}", home.read(leftover));
    }
}

#[test]
fn a_hard_link_stays_one_file() {
    let home = Home::new();
    fs::hard_link(home.write(SETTINGS, "{}\n"), home.path("dotfile")).unwrap();
    add_all(&home);
    assert_has(home.read("dotfile"), "answer-hook");
    home.ok(&["integrate", "claude", "--remove"]);
    assert_eq!(home.read("dotfile"), home.read(SETTINGS));
    assert_eq!(settings(&home), json!({}));
}

#[test]
fn nothing_changes_if_any_part_cannot_be_made() {
    let home = Home::new();
    let path = home.write(SETTINGS, "{}");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o444)).unwrap();
    assert_has(home.fails(1, &EXTRAS), "read-only");
    assert!(home.read(SETTINGS) == "{}" && !home.path(".claude.json").exists());

    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    home.write(".claude.json", "{broken");
    assert_has(home.fails(1, &EXTRAS), "left as it is");
    assert_eq!(home.read(SETTINGS), "{}");

    // A link into a folder that is gone fails only when it is written, after the settings have been.
    fs::remove_file(home.path(".claude.json")).unwrap();
    symlink(home.path("gone/file"), home.path(".claude.json")).unwrap();
    assert_has(home.fails(1, &EXTRAS), "nothing was changed");
    assert_eq!(home.read(SETTINGS), "{}");
}

#[test]
fn a_setting_that_the_user_added_to_our_server_stops_its_removal() {
    let home = Home::new();
    home.write(SETTINGS, "{}");
    home.ok(&EXTRAS);
    let mut state = read_json(&home.path(".claude.json"));
    state["mcpServers"]["agent-watchdog"]["env"] = json!({"TOKEN": "mine"});
    home.write(".claude.json", state.to_string());
    assert_has(home.fails(1, &["integrate", "claude", "--remove"]), "`env`");
    assert_eq!(read_json(&home.path(".claude.json")), state);
}

#[test]
fn codex_gets_our_table_at_the_very_end_and_removal_gives_back_every_byte() {
    for config in [
        "model = \"x\"\n# sandbox_mode = \"read-only\"\n",
        "tui.a = 1\nmodel = \"x\"\ntui.b = 2\n",
        "a = 1\r\nb = 2\nc = 3\r\n",
        "[mcp_servers.a]\ncommand = \"a\"\n# env = { X = \"1\" }\n\n[tui]\nx = 1\n\n",
        "mcp_servers.a.command = \"a\"\nmodel = \"x\" # no newline",
    ] {
        let home = Home::new();
        home.write(CONFIG, config);
        home.ok(&CODEX_TOOL);
        assert!(home.read(CONFIG).starts_with(config), "{}", home.read(CONFIG));
        assert_has(home.read(CONFIG), "\n\n[mcp_servers.agent-watchdog]\ncommand = ");
        home.ok(&["integrate", "codex", "--remove"]);
        assert_eq!(home.read(CONFIG), config);
    }
}

#[test]
fn codex_servers_in_an_inline_table_get_ours_among_them() {
    for servers in ["{ a = { command = \"a\" } }", "{}"] {
        let home = Home::new();
        let config = format!("tui.a = 1\r\nmcp_servers = {servers}\ntui.b = 2\n");
        home.write(CONFIG, &config);
        home.ok(&CODEX_TOOL);
        assert_has(home.read(CONFIG), "agent-watchdog = { command = ");
        home.ok(&["integrate", "codex", "--remove"]);
        assert_eq!(home.read(CONFIG), config);
    }
}

#[test]
fn our_codex_entry_is_removed_in_any_form_and_its_comments_stay() {
    for (config, left) in [
        (
            "mcp_servers = { a = {}, agent-watchdog = { command = 'x' } }\n",
            "mcp_servers = { a = {} }\n",
        ),
        ("[mcp_servers]\nagent-watchdog = { command = 'x' }\na = {}\n", "[mcp_servers]\na = {}\n"),
        ("mcp_servers.agent-watchdog.command = 'x'\na = 1\n", "a = 1\n"),
        (
            "[mcp_servers.agent-watchdog]\n# one\nargs = [\n  'mcp',\n] # two\n[tui]\n",
            "# one\n# two\n[tui]\n",
        ),
    ] {
        let home = Home::new();
        home.write(CONFIG, config);
        home.ok(&["integrate", "codex", "--remove"]);
        assert_eq!(home.read(CONFIG), left);
    }
}

#[test]
fn a_codex_table_of_ours_that_has_no_command_is_completed() {
    let home = Home::new();
    home.write(CONFIG, "[mcp_servers.agent-watchdog]\nenv_vars = []\n");
    home.ok(&CODEX_TOOL);
    assert_has(home.read(CONFIG), BINARY);
    assert_has(home.read(CONFIG), "\nenv_vars = []\n");
}

#[test]
fn two_folders_that_share_their_settings_each_get_their_own_figures_and_requests() {
    let home = Home::new();
    let dotfile = home.write("dotfiles/settings.json", "{}\n");
    let (usual, work) = (home.path(".claude"), home.path("work"));
    for root in [&usual, &work] {
        fs::create_dir(root).unwrap();
        symlink(&dotfile, root.join("settings.json")).unwrap();
    }
    let variable = "export CLAUDE_CONFIG_DIR=$HOME/work";
    let transcript = work.join("projects/shop/b.jsonl");
    for (id, setup, transcript) in [("a", variable, None), ("b", ":", Some(transcript))] {
        let input = json!({"session_id": id, "transcript_path": transcript, "agent_id": "1", "tool_name": "Bash", "tool_input": {}});
        home.write("input", input.to_string());
        for command in ["tap", "answer-hook"] {
            let args = [command, "claude", usual.to_str().unwrap()];
            home.run_after(&format!("{setup}; exec <input"), &args);
        }
        assert!(work.join(format!("agent-watchdog/{id}.json")).exists());
    }
    assert_eq!(files_under(&work.join("agent-watchdog-requests")).len(), 2);
    assert_eq!(files_under(&usual), [usual.join("settings.json")]);

    home.run_after(variable, &["integrate", "claude"]);
    let again = home.run_after(variable, &["integrate", "claude"]).out;
    assert_eq!(again.matches("already installed").count(), 2, "{again}");
}

#[test]
fn a_users_files_in_our_folders_are_never_deleted() {
    let home = Home::new();
    add_all(&home);
    let users = [
        "agent-watchdog-requests/notes.json",
        "agent-watchdog/face.json",
        "agent-watchdog/mine.sh",
    ]
    .map(|name| home.write(&format!(".claude/{name}"), "{}"));
    fs::File::open(&users[1]).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let id = Transcript::new(&home, "a", "shop").id;
    home.write("input", json!({"session_id": id}).to_string());
    home.run_after("exec <input", &["tap", "claude", home.path(".claude").to_str().unwrap()]);
    assert!(home.path(&format!(".claude/agent-watchdog/{id}.json")).exists());
    home.write(".claude/agent-watchdog-requests/0123456789abcdef.subagent", "");
    home.ok(&["integrate", "claude", "--remove"]);
    let left = files_under(&home.path(".claude"));
    assert!(left.len() == 3 && users.iter().all(|path| left.contains(path)), "{left:?}");
}

#[test]
fn empty_settings_in_a_linked_folder_stay() {
    for (agent, file, empty) in [("claude", "settings.json", "{}\n"), ("codex", "config.toml", "")]
    {
        let home = Home::new();
        let dotfile = home.write(&format!("dotfiles/{file}"), empty);
        symlink("dotfiles", home.path(&format!(".{agent}"))).unwrap();
        home.ok(&["integrate", agent, "--with", "executions"]);
        home.ok(&["integrate", agent, "--remove"]);
        assert_eq!(fs::read_to_string(dotfile).unwrap(), empty);
    }
}

#[test]
fn settings_on_one_line_stay_on_one_line() {
    for json in [
        r#"{"a":1,"hooks":{"Stop":[]}}"#,
        "{\"a\": [1, 2], \"b\": \"c\"}\n",
        r#"{ "a": 1, "hooks": { "Stop": [] } }"#,
    ] {
        let home = Home::new();
        home.write(SETTINGS, json);
        add_all(&home);
        assert_eq!(home.read(SETTINGS).lines().count(), 1);
        home.ok(&["integrate", "claude", "--remove"]);
        assert_eq!(home.read(SETTINGS), json);
    }
}

#[test]
fn a_users_empty_allow_list_stays_and_one_that_we_added_goes() {
    for permissions in [json!({"allow": [], "deny": ["x"]}), json!({"deny": ["x"]})] {
        let home = Home::new();
        let json = format!("{:#}\n", json!({"permissions": permissions}));
        home.write(SETTINGS, &json);
        add_all(&home);
        home.ok(&["integrate", "claude", "--remove"]);
        assert_eq!(home.read(SETTINGS), json);
    }
}
