//! Pi, from its files alone.

mod extension;
pub mod identity;
mod workers;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use crate::support::*;

pub const ID: &str = "01a2adff-91a2-775b-810f-0c68d57a3ae7";
const OTHER_ID: &str = "01a2adff-91b0-7000-8000-00000badf00d";
const MODEL: &str = "claude-opus-5-5";
const SECRET: &str = "sk-made-up-key";

/// A session file, each entry of which is the child of the one before.
pub struct SessionFile {
    path: PathBuf,
    entries: usize,
    /// The time of the next entry.
    at: i64,
}

impl SessionFile {
    pub fn new(home: &Home, id: &str) -> Self {
        Self::begun(home, ".pi/agent/sessions/--shop--", id, millis_ago(0))
    }

    fn begun(home: &Home, folder: &str, id: &str, at: i64) -> Self {
        let header = json!({"type": "session", "id": id, "timestamp": iso(at), "cwd": home.root});
        let path = home.write(&format!("{folder}/then_{id}.jsonl"), format!("{header}\n"));
        Self { path, entries: 0, at }
    }

    fn add(&mut self, mut entry: Value) -> &mut Self {
        entry["id"] = self.entries.to_string().into();
        entry["parentId"] = self.entries.checked_sub(1).map(|parent| parent.to_string()).into();
        entry["timestamp"] = iso(self.at).into();
        append(&self.path, format!("{entry}\n"));
        self.entries += 1;
        self
    }

    pub fn turn(&mut self, tokens: u64) -> &mut Self {
        self.turn_with(tokens, json!({}))
    }

    fn turn_with(&mut self, tokens: u64, over: Value) -> &mut Self {
        let usage = json!({"cacheRead": tokens - 100, "cacheWrite": 100, "cacheWrite1h": 0, "totalTokens": tokens});
        let reply = json!({
            "role": "assistant", "provider": "anthropic", "model": MODEL, "stopReason": "stop",
            "timestamp": self.at, "usage": usage
        });
        self.add(json!({"type": "message", "message": {"role": "user", "content": "go"}}))
            .add(json!({"type": "message", "message": merged(reply, over)}))
    }
}

/// An npm install of Pi, as far as its catalogue goes.
fn install_package(home: &Home) {
    let packages = "lib/node_modules/@earendil-works";
    home.stand_in("pi", "");
    let program = home.write(&format!("{packages}/pi-coding-agent/dist/cli.js"), "");
    fs::rename(home.path("bin/pi"), &program).unwrap();
    symlink(program, home.path("bin/pi")).unwrap();
    let model = json!({
        "api": "anthropic-messages", "contextWindow": 1_000_000,
        "cost": {"input": 4, "output": 20, "cacheRead": 0.2, "cacheWrite": 5},
        "compat": {"forceAdaptiveThinking": true}, "promptCache": {"short": 300, "long": 3600}
    });
    let catalogue = json!({"anthropic-messages": {format!("chat:{MODEL}"): model}});
    home.write(
        &format!("{packages}/pi-ai/dist/providers/data/anthropic.json"),
        catalogue.to_string(),
    );
}

fn fields(session: &Value, names: &str) -> Value {
    names.split(' ').map(|name| session[name].clone()).collect()
}

#[test]
fn every_sample_gives_pis_own_figures_at_every_cut() {
    let home = Home::new();
    install_package(&home);
    let mut checked = 0;
    for path in files_under(&repository("tests/samples/pi")) {
        if !path.ends_with("expected.json") {
            continue;
        }
        let whole = read_json(&path);
        let name = whole["file"].as_str().unwrap();
        let content = fs::read_to_string(path.with_file_name(name)).unwrap();
        let scenario = path.parent().unwrap().file_name().unwrap().to_str().unwrap();
        for cut in whole["earlier"].as_array().unwrap().iter().chain([&whole]) {
            let count = cut["lines"].as_u64().unwrap() as usize;
            let lines: Vec<&str> = content.split_inclusive('\n').take(count).collect();
            // Moved to the present, since a turn that has long been silent is not taken for work.
            let last = serde_json::from_str::<Value>(lines[count - 1]).unwrap();
            let present =
                lines.concat().replace(last["timestamp"].as_str().unwrap(), &iso(millis_ago(0)));
            home.write(".pi/agent/sessions/--sample--/sample.jsonl", present);
            // docs/reference/pi.md gives the reason for each of these.
            let (tokens, cost) = match (scenario, count) {
                ("error", 17 | 18) => (json!(401_006), cut["cost_usd"].as_f64().unwrap()),
                ("fork", _) => (cut["context_tokens"].clone(), 0.048_872),
                _ => (cut["context_tokens"].clone(), cut["cost_usd"].as_f64().unwrap()),
            };
            let state = cut["state"].as_str().unwrap().replace("working", "running");
            let expected = json!([
                whole["session_id"],
                tokens,
                cut["context_window"],
                "agent",
                cut["model"],
                state
            ]);
            let totalled = home.session_with(&["--cost"]);
            for session in [&home.session(), &totalled] {
                let names = "sessionId contextTokens contextWindow windowSource model lifecycle";
                assert_eq!(fields(session, names), expected, "{scenario} at {count}");
            }
            let ours = totalled["usage"]["costUsd"].as_f64().unwrap();
            assert!((ours - cost).abs() < 1e-6, "{scenario} at {count}: {ours}");
            checked += 1;
        }
    }
    assert_eq!(checked, 22);
}

#[test]
fn the_window_comes_from_the_catalogues_in_pis_order() {
    let home = Home::new();
    SessionFile::new(&home, ID).turn(50_000);
    let window =
        |flags: &[&str]| fields(&home.session_with(flags), "contextWindow windowSource compactsAt");
    assert_eq!(window(&[]), json!([1_000_000, "guess", 983_616]));
    install_package(&home);
    assert_eq!(window(&[]), json!([1_000_000, "agent", 983_616]));
    let listed = |size: u64| json!({"models": [{"id": MODEL, "contextWindow": size}]});
    home.write(
        ".pi/agent/models-store.json",
        json!({"azure": listed(7), "anthropic": listed(500_000)}).to_string(),
    );
    assert_eq!(window(&[]), json!([500_000, "agent", 483_616]));
    let mut own = json!({"providers": {"anthropic": {"models": [{"id": MODEL}]}}});
    home.write(".pi/agent/models.json", format!("// mine\n{own}"));
    assert_eq!(window(&[]), json!([128_000, "agent-settings", 111_616]));
    own["providers"]["anthropic"]["modelOverrides"] = json!({MODEL: {"contextWindow": 300_000}});
    home.write(".pi/agent/models.json", own.to_string());
    home.write(".pi/agent/settings.json", r#"{"compaction": {"reserveTokens": 50000}}"#);
    assert_eq!(window(&[]), json!([300_000, "agent-settings", 250_000]));
    assert_eq!(
        window(&["--model-window", "claude-opus=100000"]),
        json!([100_000, "override", 250_000])
    );
    home.write(".pi/settings.json", r#"{"compaction": {"enabled": false}}"#);
    assert_eq!(window(&[])[2], Value::Null);
}

#[test]
fn a_switch_of_model_changes_the_window_and_voids_the_cache() {
    let home = Home::new();
    SessionFile::new(&home, ID)
        .turn(50_000)
        .add(json!({"type": "model_change", "provider": "local", "modelId": "homemade"}))
        .add(json!({"type": "session_info", "name": "Check\u{1b}[31mout"}));
    assert_eq!(
        fields(&home.session(), "model contextPct windowSource cacheExpiresAt title shortId"),
        json!(["homemade", 25.0, "default", null, "Checkout", "d57a3ae7"])
    );
}

#[test]
fn the_cache_runs_from_the_request_and_warming_moves_it_without_being_activity() {
    let home = Home::new();
    install_package(&home);
    let asked = millis_ago(600);
    let mut file = SessionFile::begun(&home, ".pi/agent/sessions/--shop--", ID, asked + 9_000);
    file.turn_with(400_000, json!({"timestamp": asked}));
    let cache =
        || fields(&home.session(), "cacheTtlMs cacheExpiresAt coldCacheCostUsd lastActivityAt");
    assert_eq!(cache(), json!([300_000, iso(asked + 300_000), 2.0, iso(asked + 9_000)]));
    file.at = asked + 270_000;
    file.add(json!({"type": "usage", "kind": "cache_warm"}));
    assert_eq!(cache(), json!([300_000, iso(asked + 570_000), 2.0, iso(asked + 9_000)]));
    file.turn_with(400_000, json!({"usage": {"cacheWrite1h": 100}}));
    assert_eq!(cache(), json!([3_600_000, iso(file.at + 3_600_000), 3.2, iso(file.at)]));
    file.turn_with(400_000, json!({"provider": "openai"}));
    assert_eq!(cache(), json!([null, null, null, iso(file.at)]));
}

#[test]
fn a_session_has_the_same_short_id_in_a_report_once_its_file_is_gone() {
    let home = Home::new();
    let mut file = SessionFile::new(&home, "fix-login-2");
    file.turn(50_000);
    assert_eq!(home.session()["shortId"], "fix-login-2");
    home.ok(&["report"]);
    fs::remove_file(&file.path).unwrap();
    assert_has(home.ok(&["report", "--by", "session"]), "(pi fix-login-2)");
}

#[test]
fn a_flat_session_folder_is_found_by_the_variable_and_by_the_setting() {
    let home = Home::new();
    SessionFile::begun(&home, "flat", "my-id", millis_ago(0)).turn(50_000);
    home.write("flat/other.jsonl", "{\"not\": \"a session\"}\n");
    assert_eq!(home.status()["sessions"], json!([]));
    let ran =
        finish(home.command(&["status", "--json"]).env("PI_CODING_AGENT_SESSION_DIR", "~/flat"));
    let status: Value = serde_json::from_str(&ran.out).unwrap();
    assert_eq!(row(&status, "my-id")["shortId"], "my-id");
    home.write(".pi/agent/settings.json", r#"{"sessionDir": "~/flat"}"#);
    assert_eq!(home.session()["sessionId"], "my-id");
}

#[test]
fn spend_in_a_folder_that_only_a_running_pi_names_reaches_the_history() {
    let home = Home::new();
    home.write(".pi/agent/settings.json", "{}");
    let mut file = SessionFile::begun(&home, "elsewhere", ID, millis_ago(0));
    file.turn(50_000);
    let mut command = std::process::Command::new(home.idle_program("pi"));
    command.env_clear().envs(home.environment());
    command.env("PI_CODING_AGENT_SESSION_DIR", home.path("elsewhere")).current_dir(&home.root);
    let pi = Running(command.spawn().unwrap());
    home.once(&[]);
    drop(pi);
    file.turn(60_000);
    assert_eq!(home.json(&["report"])["rows"][0]["turns"], 2);
}

#[test]
fn a_key_never_leaves_pis_files() {
    let home = Home::new();
    let error = json!({"stopReason": "error", "errorMessage": format!("401 bad key {SECRET}")});
    SessionFile::new(&home, ID).turn(50_000).turn_with(100, error);
    let models = [
        (json!({"providers": {"anthropic": {"apiKey": SECRET}}}).to_string(), false),
        (json!({"providers": {"anthropic": SECRET}}).to_string(), true),
        (
            json!({"providers": {"anthropic": {"models": [{"contextWindow": SECRET}]}}})
                .to_string(),
            true,
        ),
        (format!("{{\"providers\": {SECRET}"), true),
    ];
    for (content, broken) in models {
        home.write(".pi/agent/models.json", content);
        let status = home.status();
        assert_eq!(status["problems"].to_string().contains("models.json cannot be read"), broken);
        assert_eq!(row(&status, ID)["lifecycleDetail"], "API error 401");
        let ran = home.run(&["watch", "--once", "--verbose", "--status-file", "once.json"]);
        assert!(!format!("{status}{}{}", ran.out, ran.err).contains(SECRET));
        let ours =
            files_under(&home.root).into_iter().filter(|path| !path.starts_with(home.path(".pi")));
        for path in ours.filter(|path| path.is_file()) {
            assert!(
                !String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(SECRET),
                "{}",
                path.display()
            );
        }
    }
}

#[test]
fn children_in_the_sessions_folder_count_once_whatever_its_tool_reports() {
    let cost = |dollars: f64| json!({"usage": {"cost": {"total": dollars}}});
    let spent = json!({"input": 10, "cost": 2.0});
    for (report, has_file) in [
        (json!({}), true),
        (json!({"usage": {"input": 10, "cost": {"total": 2.0}}}), true),
        (json!({"details": {"results": [{"usage": spent}]}}), true),
        (json!({"details": {"results": [{"usage": spent}]}}), false),
    ] {
        let home = Home::new();
        let result = merged(json!({"role": "toolResult", "toolName": "subagent"}), report);
        SessionFile::new(&home, ID)
            .turn_with(1_000, cost(1.0))
            .add(json!({"type": "message", "message": result}));
        if has_file {
            let run = format!(".pi/agent/sessions/--shop--/then_{ID}/ab12/run-0");
            let mut child = SessionFile::begun(&home, &run, OTHER_ID, millis_ago(0));
            fs::rename(
                &child.turn_with(1_000, cost(2.0)).path,
                home.path(&run).join("session.jsonl"),
            )
            .unwrap();
        }
        let session = home.session_with(&["--cost"]);
        assert_eq!(session["usage"]["costUsd"], 3.0, "{result}");
        assert_eq!(session["subagents"][0]["id"], json!(has_file.then_some("ab12/run-0")));
    }
}

#[test]
fn a_project_that_is_not_trusted_does_not_move_the_compaction_point() {
    let home = Home::new();
    SessionFile::new(&home, ID).turn(1_000);
    home.write(".pi/settings.json", r#"{"compaction": {"reserveTokens": 500000}}"#);
    assert_eq!(home.session()["compactsAt"], 500_000);
    home.write(".pi/agent/trust.json", json!({home.root.to_str().unwrap(): false}).to_string());
    assert_eq!(home.session()["compactsAt"], 983_616);
}

#[test]
fn a_classifier_with_a_chat_models_id_does_not_give_the_window() {
    let home = Home::new();
    SessionFile::new(&home, ID).turn(50_000);
    let models = json!([
        {"type": "classifier", "id": MODEL, "contextWindow": 32_768},
        {"type": "chat", "id": MODEL, "contextWindow": 500_000},
    ]);
    let file = json!({"providers": {"anthropic": {"models": models}}});
    home.write(".pi/agent/models.json", file.to_string());
    assert_eq!(home.session()["contextPct"], 10.0);
}
