//! Made-up sessions of every agent for `tui --demo`, in a temporary home.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::claude::demo::Cast;
pub use super::claude::demo::IDLE_COMMAND;
use crate::model::time::Timestamp;
use crate::system::files;

pub const BEAT: Duration = Duration::from_millis(500);
const CODEX_ID: &str = "01a2ae00-0000-7000-8000-00007c41d09e";
const PI_ID: &str = "01a2ae00-1000-7000-8000-0000b2e85f17";
const CURSOR_SOURCE: &str =
    "package orders\n\ntype Cursor struct {\n\tAfter int64\n\tLimit int\n}\n";

pub struct Demo {
    claude: Cast,
    rollout: PathBuf,
    beats: u64,
    staged_at: Timestamp,
}

impl Demo {
    /// Writes the demo's sessions under `home`. Codex works in a worktree of the `api` repository,
    /// and Pi shares the `docs` folder with Claude Code.
    pub fn stage(home: &Path) -> io::Result<Self> {
        let (main, worktree) = (home.join("api/.git"), home.join("worktrees/api"));
        for (path, line) in [
            (main.join("HEAD"), "ref: refs/heads/main".to_owned()),
            (main.join("worktrees/api/HEAD"), "ref: refs/heads/paging".into()),
            (main.join("worktrees/api/commondir"), "../..".into()),
            (worktree.join(".git"), format!("gitdir: {}", main.join("worktrees/api").display())),
        ] {
            writeln!(files::open_private(&path)?, "{line}")?;
        }
        stage_pi(home)?;
        super::opencode::demo::stage(home)?;
        let day = home.join(".codex/sessions/2026/01/01");
        let rollout = day.join(format!("rollout-2026-01-01T09-00-00-{CODEX_ID}.jsonl"));
        let demo =
            Self { claude: Cast::stage(home)?, rollout, beats: 0, staged_at: Timestamp::now() };
        let title = json!({"id": CODEX_ID, "thread_name": "Cursor paging"});
        append(&home.join(".codex/session_index.jsonl"), &title)?;
        demo.codex("session_meta", &json!({"id": CODEX_ID, "cwd": worktree}))?;
        demo.codex("event_msg", &json!({"type": "task_started", "model_context_window": 258_400}))?;
        demo.codex("turn_context", &json!({"model": "gpt-6.3-astra"}))?;
        let prompt = "Page the orders endpoint by cursor";
        demo.codex("event_msg", &json!({"type": "user_message", "message": prompt}))?;
        let added = json!({"type": "add", "content": CURSOR_SOURCE});
        let changes = json!({worktree.join("orders/cursor.go").to_string_lossy(): added});
        let edit =
            json!({"type": "FileChange", "id": "edit", "status": "completed", "changes": changes});
        demo.codex("event_msg", &json!({"type": "item_completed", "item": edit}))?;
        demo.codex_works().map(|()| demo)
    }

    /// Moves every session on by one [`BEAT`].
    pub fn advance(&mut self) -> io::Result<()> {
        self.beats += 1;
        if self.beats.is_multiple_of(6) {
            self.codex_works()?;
        }
        self.claude.advance()
    }

    fn codex_works(&self) -> io::Result<()> {
        let (call, tokens) = (self.beats, 71_000 + self.beats % 1_000 * 100);
        let usage = json!({"input_tokens": tokens, "cached_input_tokens": if call == 0 { 0 } else { tokens - 600 }, "output_tokens": 300});
        self.codex("response_item", &json!({"type": "custom_tool_call_output", "call_id": call.wrapping_sub(6).to_string()}))?;
        self.codex("token_usage_record", &json!({"usage": usage}))?;
        let now = self.staged_at.millis() / 1_000;
        let quota = json!({
            "primary": {"used_percent": 62, "window_minutes": 300, "resets_at": now + 2 * 3_600},
            "secondary": {"used_percent": 31, "window_minutes": 10_080, "resets_at": now + 4 * 86_400},
        });
        let count = json!({"type": "token_count", "info": {"last_token_usage": usage}, "rate_limits": quota});
        self.codex("event_msg", &count)?;
        let script =
            format!("tools.exec_command({{cmd: 'go test ./orders -run Page{}'}})", call / 6 + 1);
        self.codex("response_item", &json!({"type": "custom_tool_call", "name": "exec", "call_id": call.to_string(), "input": script}))
    }

    fn codex(&self, kind: &str, payload: &Value) -> io::Result<()> {
        let record = json!({"timestamp": Timestamp::now(), "type": kind, "payload": payload});
        append(&self.rollout, &record)
    }
}

fn stage_pi(home: &Path) -> io::Result<()> {
    let at = Timestamp::from_millis(Timestamp::now().millis() - 190_000);
    let usage = json!({"input": 900, "output": 400, "cacheRead": 33_000, "cacheWrite": 1_200, "cost": {"total": 0.42}});
    let words = "Found 3 broken links, all in the upgrade guide. Shall I fix them?";
    let reply = json!({"role": "assistant", "provider": "anthropic", "model": "claude-opus-5-5", "stopReason": "stop", "usage": usage, "content": [{"type": "text", "text": words}]});
    append(
        &home.join(".pi/agent/models.json"),
        &json!({"providers": {"anthropic": {"models": [{"id": "claude-opus-5-5", "contextWindow": 1_000_000}]}}}),
    )?;
    [
        json!({"type": "session", "id": PI_ID, "timestamp": at, "cwd": home.join("docs")}),
        json!({"type": "message", "id": "1", "timestamp": at, "message": {"role": "user", "content": "Check every link in the manual"}}),
        json!({"type": "message", "id": "2", "parentId": "1", "timestamp": at, "message": reply}),
    ]
    .iter()
    .try_for_each(|entry| append(&home.join(format!(".pi/agent/sessions/docs/demo_{PI_ID}.jsonl")), entry))
}

fn append(path: &Path, record: &Value) -> io::Result<()> {
    files::open_private(path)?.write_all(format!("{record}\n").as_bytes())
}
