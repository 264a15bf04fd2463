//! Writing Claude Code's files as it does.

use std::path::PathBuf;

use super::{Home, Running, SURFACE, Value, WORKSPACE, append, iso, json, merged, millis_ago};

pub const MODEL: &str = "claude-opus-5-6";

pub struct Transcript {
    pub id: String,
    pub cwd: PathBuf,
    pub path: PathBuf,
    /// The time of the last line. Each new line is 10 ms later.
    pub clock: i64,
    root: PathBuf,
    lines: usize,
}

impl Transcript {
    /// `id` is padded to a UUID.
    pub fn new(home: &Home, id: &str, folder: &str) -> Self {
        let (id, cwd) = (format!("{id:0<8}-0000-4000-8000-000000000000"), home.path(folder));
        std::fs::create_dir_all(&cwd).unwrap();
        let slug: String = cwd
            .to_str()
            .unwrap()
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
            .collect();
        Self {
            path: home.path(&format!(".claude/projects/{slug}/{id}.jsonl")),
            id,
            cwd,
            clock: millis_ago(30),
            root: home.root.clone(),
            lines: 0,
        }
    }

    /// A session in `shop` that has had a small turn and then one of `tokens`, out of 400,000.
    pub fn at(home: &Home, tokens: u64) -> Self {
        let mut transcript = Self::new(home, "aaaa", "shop");
        transcript.turn(18_000).turn(tokens);
        transcript
    }

    pub fn subagent(&self, id: &str, meta: &Value) -> Self {
        let path = self.path.with_extension("").join(format!("subagents/agent-{id}.jsonl"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path.with_extension("meta.json"), meta.to_string()).unwrap();
        Self {
            path,
            id: self.id.clone(),
            cwd: self.cwd.clone(),
            root: self.root.clone(),
            clock: self.clock,
            lines: 1000,
        }
    }

    pub fn ago(&mut self, seconds: i64) -> &mut Self {
        self.clock = millis_ago(seconds);
        self
    }

    pub fn line(&mut self, fields: Value) -> &mut Self {
        (self.clock, self.lines) = (self.clock + 10, self.lines + 1);
        let common = json!({"isSidechain": false, "sessionId": self.id, "cwd": self.cwd, "version": "2.1.358", "timestamp": iso(self.clock)});
        append(&self.path, format!("{}\n", merged(common, fields)));
        self
    }

    pub fn user(&mut self, content: impl Into<Value>, over: Value) -> &mut Self {
        self.line(merged(
            json!({"type": "user", "message": {"role": "user", "content": content.into()}}),
            over,
        ))
    }

    pub fn prompt(&mut self, text: &str) -> &mut Self {
        self.user(text, json!({"origin": {"kind": "human"}, "promptSource": "typed"}))
    }

    /// A reply that writes 1,000 of its tokens to the one-hour cache.
    pub fn reply(&mut self, tokens: u64, over: Value) -> &mut Self {
        let tiers = json!({"ephemeral_1h_input_tokens": 1000, "ephemeral_5m_input_tokens": 0});
        let usage = json!({"input_tokens": 10, "cache_creation_input_tokens": 1000, "cache_read_input_tokens": tokens - 1010, "output_tokens": 500, "cache_creation": tiers});
        let id = format!("msg_{}_{}", self.path.file_stem().unwrap().display(), self.lines);
        let message = json!({"id": id, "model": MODEL, "role": "assistant", "stop_reason": "end_turn", "content": [{"type": "text", "text": "Done."}], "usage": usage});
        self.line(merged(json!({"type": "assistant", "message": message}), over))
    }

    pub fn turn(&mut self, tokens: u64) -> &mut Self {
        self.turn_with(tokens, json!({}))
    }

    pub fn turn_with(&mut self, tokens: u64, over: Value) -> &mut Self {
        self.prompt("go on")
            .reply(tokens, over)
            .line(json!({"type": "system", "subtype": "turn_duration"}))
    }

    pub fn turn_on(&mut self, model: &str, tokens: u64) -> &mut Self {
        self.turn_with(
            tokens,
            json!({"requestedModel": model, "message": {"model": model.trim_end_matches("[1m]")}}),
        )
    }

    pub fn call(&mut self, command: &str) -> &mut Self {
        let call = json!({"type": "tool_use", "id": format!("toolu_{}", self.lines + 1), "name": "Bash", "input": {"command": command}});
        self.reply(20_000, json!({"message": {"stop_reason": "tool_use", "content": [call]}}))
    }

    /// The result of the call on the line before.
    pub fn result(&mut self, output: &str, failed: bool) -> &mut Self {
        self.user(json!([{"tool_use_id": format!("toolu_{}", self.lines), "type": "tool_result", "content": output, "is_error": failed}]), json!({}))
    }

    pub fn compact(&mut self, post_tokens: Option<u64>) -> &mut Self {
        self.line(json!({"type": "system", "subtype": "compact_boundary", "compactMetadata": {"trigger": "auto", "postTokens": post_tokens}}));
        self.user("This session is being continued", json!({"isCompactSummary": true}))
    }

    pub fn api_error(&mut self) -> &mut Self {
        let usage = json!({"input_tokens": 0, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": 0});
        self.line(json!({"type": "assistant", "isApiErrorMessage": true, "apiErrorStatus": 429, "error": "rate_limit", "message": {"model": "<synthetic>", "usage": usage}}))
    }

    pub fn command(&mut self, name: &str, output: &str) -> &mut Self {
        self.user(format!("<command-name>/{name}</command-name>"), json!({}));
        self.user(format!("<local-command-stdout>{output}</local-command-stdout>"), json!({}))
    }

    pub fn close(&mut self) -> &mut Self {
        self.line(json!({"type": "cost-state", "timestamp": null}))
    }

    /// Starts a process and registers it as this session's.
    pub fn live(&self, status: &str) -> Running {
        let agent = Running::named("claude");
        self.register(&agent, json!({"status": status}));
        agent
    }

    pub fn register(&self, agent: &Running, over: Value) {
        let entry = json!({"pid": agent.pid(), "sessionId": self.id, "cwd": self.cwd, "startedAt": millis_ago(-1), "status": "idle", "statusUpdatedAt": self.clock + 1, "updatedAt": self.clock + 1});
        let entry = merged(entry, over);
        self.replace(&format!(".claude/sessions/{}.json", entry["pid"]), &entry);
    }

    /// Adds this session to cmux's store.
    pub fn record(&self, agent: &Running, over: Value) {
        let record = json!({
            "sessionId": self.id, "surfaceId": SURFACE, "workspaceId": WORKSPACE, "cwd": self.cwd, "transcriptPath": self.path,
            "pid": agent.pid(), "updatedAt": millis_ago(-1) as f64 / 1000.0, "agentLifecycle": "idle",
        });
        let name = ".cmuxterm/claude-hook-sessions.json";
        let mut store =
            serde_json::from_slice(&std::fs::read(self.root.join(name)).unwrap_or_default())
                .unwrap_or(json!({"version": 1}));
        store["sessions"][&self.id] = merged(record, over);
        self.replace(name, &store);
    }

    fn replace(&self, relative: &str, content: &Value) {
        let (staged, path) = (self.root.join("staged"), self.root.join(relative));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&staged, content.to_string()).unwrap();
        std::fs::rename(staged, path).unwrap();
    }
}
