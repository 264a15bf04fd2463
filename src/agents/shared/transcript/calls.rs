//! A tool call in words: which tool, and what it is about.

use serde_json::Value;

use super::activity::Content;
use crate::model::now::{Now, NowKind, Question};
use crate::model::time::Timestamp;

const MAX_VALUES: usize = 50_000;
/// The input fields that say what a tool call is about, the most informative first.
const SUBJECTS: [&str; 14] = [
    "command",
    "cmd",
    "pattern",
    "file_path",
    "filePath",
    "notebook_path",
    "path",
    "query",
    "url",
    "description",
    "task_name",
    "skill",
    "subject",
    "plan",
];

pub fn now(tool: &str, input: Content<'_>, at: Option<Timestamp>) -> Now {
    of_value(tool, &value(input), at)
}

/// A call's whole input as text. Unlike [`whole`], this also handles a script or a patch.
pub fn input(input: Content<'_>) -> String {
    match value(input) {
        Value::String(script) if script.contains("tools.apply_patch") => {
            script.replace("\\n", "\n")
        }
        Value::String(script) if script.contains("tools.") && !in_script(&script).1.is_empty() => {
            in_script(&script).1
        }
        Value::String(text) => text,
        Value::Null => String::new(),
        fields if !steps(&fields).is_empty() => {
            let line = |(status, step): (&str, &str)| match status {
                "completed" => format!("[x] {step}"),
                "in_progress" => format!("[>] {step}"),
                _ => format!("[ ] {step}"),
            };
            steps(&fields).into_iter().map(line).collect::<Vec<_>>().join("\n")
        }
        fields => whole(&fields),
    }
}

/// Parses a call's input. Codex writes it as a string, which for `exec` and patches is not JSON.
fn value(input: Content<'_>) -> Value {
    match input.0.string() {
        Some(inner) if has_too_many_values(&inner) => Value::String(inner),
        Some(inner) => serde_json::from_str(&inner).unwrap_or(Value::String(inner)),
        None if has_too_many_values(input.raw()) => Value::String(input.raw().to_owned()),
        None => input.0.get().unwrap_or_default(),
    }
}

/// Whether the JSON has too many values to parse. Parsed, even one digit takes some 40 bytes.
fn has_too_many_values(json: &str) -> bool {
    if json.len() <= MAX_VALUES {
        return false;
    }
    let (mut values, mut is_in_string, mut bytes) = (0, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => values += 1,
            _ => {}
        }
        if values > MAX_VALUES {
            return true;
        }
    }
    false
}

pub fn of_value(tool: &str, input: &Value, at: Option<Timestamp>) -> Now {
    let (tool, subject) =
        match (tool, input.as_str().or(input["input"].as_str()).or(input["patchText"].as_str())) {
            ("exec", Some(script)) => in_script(script),
            ("subagent" | "watchdog_subagent", _) if input["action"].is_string() => {
                let words = ["action", "name"].map(|key| input[key].as_str().unwrap_or_default());
                (tool, words.join(" ").trim().into())
            }
            ("apply_patch", Some(patch)) => (tool, patched_files(patch)),
            ("TodoWrite" | "todowrite" | "update_plan", _) => (tool, progress(&steps(input))),
            ("write_stdin", _) => match input["chars"].as_str().unwrap_or_default() {
                "" => (tool, "waits for more output".into()),
                typed => (tool, format!("types {}", typed.escape_debug())),
            },
            _ => (tool, subject(input)),
        };
    let tool = if matches!(tool, "exec_command" | "shell_command") { "shell" } else { tool };
    Now::asking(&questions(input), at)
        .unwrap_or_else(|| Now::new(NowKind::Tool, Some(tool), &subject, at))
}

/// The status and the text of each step of a to-do list.
fn steps(input: &Value) -> Vec<(&str, &str)> {
    let mut steps = Vec::new();
    for step in input["todos"].as_array().or(input["plan"].as_array()).into_iter().flatten() {
        let text = step["content"].as_str().or(step["step"].as_str());
        steps.extend(text.map(|text| (step["status"].as_str().unwrap_or_default(), text)));
    }
    steps
}

fn progress(steps: &[(&str, &str)]) -> String {
    let done = steps.iter().filter(|(status, _)| *status == "completed").count();
    match steps.iter().find(|(status, _)| *status == "in_progress") {
        Some((_, step)) => format!("{done} of {} done, now: {step}", steps.len()),
        None => format!("{done} of {} done", steps.len()),
    }
}

pub fn questions(input: &Value) -> Vec<Question> {
    serde::Deserialize::deserialize(&input["questions"]).unwrap_or_default()
}

pub fn asked(questions: &[Question]) -> String {
    questions.iter().map(Question::whole).collect::<Vec<_>>().join("\n")
}

/// A call's whole input, for the person who approves it: edits as a diff, other fields by name.
pub fn whole(input: &Value) -> String {
    let Some(fields) = input.as_object() else { return input.to_string() };
    let signed = |sign: &str, text: &str| {
        text.lines().map(|line| format!("{sign} {line}")).collect::<Vec<_>>().join("\n")
    };
    let field = |(name, value): (&String, &Value)| match (name.as_str(), value) {
        (_, Value::String(text)) if text.is_empty() => format!("{name}: "),
        ("old_string" | "oldString" | "oldText", Value::String(text)) => signed("-", text),
        ("new_string" | "newString" | "newText" | "content", Value::String(text)) => {
            signed("+", text)
        }
        ("edits", Value::Array(edits)) => edits.iter().map(whole).collect::<Vec<_>>().join("\n"),
        (_, Value::String(text)) => format!("{name}: {text}"),
        _ => format!("{name}: {value}"),
    };
    fields.iter().map(field).collect::<Vec<_>>().join("\n")
}

fn subject(input: &Value) -> String {
    let known = SUBJECTS.iter().map(|name| &input[name]);
    let others = input.as_object().into_iter().flat_map(|fields| fields.values());
    let words = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Array(words) => {
            Some(command_line(&words.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?))
        }
        _ => None,
    };
    known.chain(others).chain([input]).find_map(words).unwrap_or_default()
}

/// Joins a command's words, without the shell that Codex wraps around every command.
pub fn command_line(words: &[&str]) -> String {
    match words {
        [shell, "-lc" | "-c", line] if shell.ends_with("sh") => (*line).to_owned(),
        _ => words.join(" "),
    }
}

/// The tool and subject in a Codex `exec` script, such as `tools.exec_command({cmd: "ls"})`.
fn in_script(script: &str) -> (&str, String) {
    let mut calls =
        script.split("tools.").skip(1).filter_map(|call| call.split_once('(')).peekable();
    let Some(&(tool, _)) = calls.peek() else { return ("script", String::new()) };
    if tool == "apply_patch" {
        return (tool, patched_files(&script.replace("\\n", "\n")));
    }
    let subjects = calls.filter(|(other, _)| *other == tool).filter_map(|(_, arguments)| {
        let after = |name: &&str| {
            let (_, rest) = arguments.split_once(name)?;
            rest.trim_start_matches(['"', '\'']).trim_start().strip_prefix(':')
        };
        string_literal(SUBJECTS.iter().find_map(after)?.trim_start())
    });
    (tool, subjects.collect::<Vec<_>>().join("; "))
}

fn string_literal(code: &str) -> Option<String> {
    match code.chars().next()? {
        quote @ ('\'' | '`') => code[1..].split(quote).next().map(str::to_owned),
        _ => serde_json::Deserializer::from_str(code).into_iter().next()?.ok(),
    }
}

fn patched_files(patch: &str) -> String {
    let files = patch.lines().filter_map(|line| line.strip_prefix("*** ")?.split_once(" File: "));
    files.map(|(_, path)| path).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_reads_as_its_tool_and_subject_and_never_as_code() {
        let colours = json!({"questions": [{"question": "Which colour?", "options": [{"label": "Red"}, {"label": "Blue"}]}]});
        for (tool, input, words) in [
            ("Bash", json!({"description": "Test", "command": "cargo test"}), "Bash: cargo test"),
            ("Edit", json!({"old_string": "a", "file_path": "src/a.rs"}), "Edit: src/a.rs"),
            ("mcp__db__ask", json!({"limit": 3, "sql": "select 1"}), "mcp__db__ask: select 1"),
            ("TodoWrite", json!({"todos": [{"content": "x"}]}), "TodoWrite: 0 of 1 done"),
            (
                "update_plan",
                json!({"plan": [{"step": "a", "status": "completed"}, {"step": "b", "status": "in_progress"}]}),
                "update_plan: 1 of 2 done, now: b",
            ),
            ("write_stdin", json!({"chars": "y\n"}), r"write_stdin: types y\n"),
            ("AskUserQuestion", colours, "asks: Which colour? (Red, Blue)"),
            ("shell", json!({"command": ["/bin/bash", "-lc", "ls -l"]}), "shell: ls -l"),
            (
                "exec",
                json!(r#"text(await tools.exec_command({"cmd": "echo \"a\"", "x": 1}))"#),
                "shell: echo \"a\"",
            ),
            (
                "exec",
                json!(
                    "await tools.exec_command({cmd: 'a'}); await tools.exec_command({ cmd : `b` })"
                ),
                "shell: a; b",
            ),
            (
                "exec",
                json!(r#"tools.apply_patch("*** Begin Patch\n*** Update File: a.rs\n@@")"#),
                "apply_patch: a.rs",
            ),
            ("exec", json!("text(1 + 1)"), "script"),
        ] {
            assert_eq!(of_value(tool, &input, None).words(), words);
        }
    }

    #[test]
    fn an_edit_is_shown_as_a_diff_with_every_other_field() {
        let edit = json!({"file_path": "a.rs", "old_string": "a\nb", "new_string": "c", "replace_all": true});
        assert_eq!(whole(&edit), "file_path: a.rs\n- a\n- b\n+ c\nreplace_all: true");
    }

    #[test]
    fn no_part_of_an_input_is_left_out() {
        let call =
            json!({"edits": ["DROP TABLE users", ["x"], null], "owner": null, "content": ""});
        assert_eq!(whole(&call), "\"DROP TABLE users\"\n[\"x\"]\nnull\nowner: null\ncontent: ");
    }
}
