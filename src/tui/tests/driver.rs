//! A test driver that runs the TUI on sample sessions at a fixed time, and presses keys in it.

use std::time::Duration;

use chrono::TimeZone;
use crossterm::event::{Event, KeyCode, KeyEvent};
use ratatui::layout::Rect;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::api::{Daemon, StatusFile};
use crate::model::action::{Control, ControlRequest};
use crate::model::reply::{Check, Prepared, Preview};
use crate::model::status::Status;
use crate::model::time::Timestamp;
use crate::tui::app::App;
use crate::tui::message::{Effect, Message, Task};
use crate::tui::{update, view};

pub const SIZES: [(u16, u16); 3] = [(160, 45), (80, 24), (50, 16)];

/// Returns the time `from_now` minutes after the tests' fixed time. That time is set in the local
/// zone, so that the clock on screen is the same in every zone.
pub fn minutes(from_now: i64) -> Timestamp {
    let now = chrono::Local.with_ymd_and_hms(2026, 12, 25, 19, 15, 0).unwrap();
    Timestamp::from_millis(now.timestamp_millis() + from_now * 60_000)
}

pub fn status() -> Status {
    let open = json!({"available": true});
    let session = |id: &str,
                   folder: &str,
                   title: &str,
                   lifecycle: &str,
                   tokens: u64,
                   cache: i64| {
        let level = match tokens {
            300_000.. => "critical",
            140_000.. => "warn",
            _ => "ok",
        };
        json!({
            "provider": "claude", "sessionId": id, "shortId": id, "cwd": format!("/code/{folder}"), "title": title, "model": "claude-opus-5-6",
            "contextTokens": tokens, "contextWindow": 400_000, "contextPct": tokens as f64 / 4000.0, "level": level, "windowSource": "table",
            "modelWindow": 1_000_000, "compactsAt": 367_000, "lifecycle": lifecycle, "lifecycleSince": minutes(cache - 62), "lastActivityAt": minutes(cache - 60),
            "cacheTtlMs": 3_600_000, "cacheExpiresAt": minutes(cache), "coldCacheCostUsd": 2.48, "terminal": "tmux", "surfaceId": "%1",
            "usage": {"inputTokens": 900, "outputTokens": 52_000, "cacheReadTokens": 4_000_000, "costUsd": 4.1, "costPerHourUsd": 1.5},
            "controls": {"send": open, "afterTurn": open, "retry": open, "retryWithModel": open, "interrupt": {"reason": "no turn is running"}},
        })
    };
    let mut shop = session("aaaa1111", "shop", "Checkout rewrite", "running", 310_000, 59);
    let points = [(-90, 20), (-70, 200), (-50, 365), (-49, 20), (-30, 150), (-10, 270), (0, 310)];
    shop["history"] = points.iter().map(|(at, thousands)| json!({"at": minutes(*at), "tokens": thousands * 1000, "compacted": *at == -49})).collect();
    shop["transitions"] =
        json!([{"at": minutes(-3), "from": "idle", "to": "running", "lastedMs": 240_000}]);
    shop["rateLimits"] = json!([{"windowMinutes": 300, "usedPct": 42.5, "resetsAt": minutes(130)}]);
    let nested = json!({"id": "c", "name": "Plan", "task": "Order of migration", "state": "finished", "contextTokens": 63_000});
    shop["subagents"] = json!([{"id": "b", "name": "Explore", "task": "Survey payments", "state": "running", "currentTool": "Grep", "model": "claude-sonnet-5-6", "requestedModel": "sonnet", "contextTokens": 41_000, "subagents": [nested]}]);
    let mut docs = session("bbbb2222", "docs", "Migration guide", "idle", 204_000, 7);
    docs["handoff"] = json!({"path": "/code/docs/handoff-bbbb2222.md", "writtenAt": minutes(-53), "location": "repo"});
    let mut billing =
        session("cccc3333", "billing", "Fix the retry logic", "needsInput", 112_000, 57);
    billing["lifecycleDetail"] = json!("permission prompt");
    billing["now"] =
        json!({"kind": "permission", "tool": "Bash", "text": "rm -rf build", "requestId": "r1"});
    shop["now"] = json!({"kind": "tool", "tool": "Bash", "text": "cargo test"});
    docs["now"] = json!({"kind": "reply", "text": "The guide is done."});
    docs["branch"] = json!("guide");
    shop["permissionMode"] = json!("bypassPermissions");
    docs["unread"] = json!(true);
    let event = |at, level, kind, id, message| json!({"at": minutes(at), "level": level, "kind": kind, "sessionId": id, "message": message});
    serde_json::from_value(json!({
        "schemaVersion": 1, "at": minutes(0), "intervalMs": 30_000, "spentTodayUsd": 12.3, "daemonPid": 1,
        "config": {"settings": {"message-agents": true, "warn-context": 35, "verbose": true}},
        "configSources": {"message-agents": "file", "verbose": "cli"}, "configFile": {"path": "/config.json", "changedSinceLoad": false},
        "quota": {"accounts": [{"provider": "claude", "account": "/home/.claude", "asOf": minutes(0), "rateLimits": shop["rateLimits"]}]},
        "sessions": [shop, docs, billing, session("dddd4444", "api", "Rate limiter", "ended", 50_000, -200)],
        "policies": [{"name": "reviews", "when": "pool-ready", "state": "active", "sessionId": "bbbb2222", "decision": "no-op", "reason": "no work is waiting", "nudges": 1, "nextWakeAt": minutes(4)}],
        "events": [
            event(-53, "info", "handoff", "bbbb2222", "docs (claude bbbb2222): handoff written to /code/docs/handoff-bbbb2222.md"),
            event(-3, "warn", "blocked", "cccc3333", "billing (claude cccc3333): permission prompt for 1m"),
            event(-1, "critical", "critical", "aaaa1111", "shop (claude aaaa1111): context at 78% (310,000 of 400,000 tokens)"),
        ],
    }))
    .unwrap()
}

pub fn held() -> Status {
    let pending = json!([{"id": "1a2b3c", "sessionId": "aaaa1111", "kind": "handoff", "text": "…", "waitingFor": "your confirmation", "needsConfirmation": true}]);
    Status { pending: serde_json::from_value(pending).unwrap(), ..status() }
}

pub struct Driver {
    pub app: App,
    pub clock: Timestamp,
    pub effects: Vec<Effect>,
}

impl Driver {
    pub fn loading() -> Self {
        Self { app: App::new(Status::default(), true), clock: minutes(0), effects: Vec::new() }
    }

    pub fn showing(status: Status) -> Self {
        let mut driver = Self::loading();
        let daemon = Daemon { file: StatusFile::Read, killed: false, has_socket: true };
        let file = json!({"message-agents": true}).as_object().unwrap().clone();
        driver.send(Message::Daemon(daemon));
        driver.send(Message::SettingsFile(Ok(file)));
        driver.send(Message::Status(status.into()));
        driver
    }

    pub fn after(keys: &str) -> Self {
        let mut driver = Self::showing(status());
        driver.press(keys);
        driver
    }

    /// Delivers a message. A status first gets its `display_state` and `attention` fields filled
    /// in.
    pub fn send(&mut self, mut message: Message) -> &mut Self {
        if let Message::Status(status) = &mut message {
            std::sync::Arc::make_mut(status).fill_missing_verdicts();
        }
        self.effects.extend(update::update(&mut self.app, message, self.clock));
        self
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\x1b' => KeyCode::Esc,
                '\x08' => KeyCode::Backspace,
                '\t' => KeyCode::Tab,
                '↓' => KeyCode::Down,
                key => KeyCode::Char(key),
            };
            self.send(Message::Input(Event::Key(KeyEvent::from(code))));
        }
        self
    }

    pub fn wait(&mut self, millis: u64) -> &mut Self {
        self.clock = self.clock + Duration::from_millis(millis);
        self
    }

    pub fn previewed(&mut self, refusal: Option<&str>) -> &mut Self {
        let checks = vec![
            Check { passed: true, finding: "the same live process, not suspended".into() },
            Check {
                passed: refusal.is_none(),
                finding: refusal.unwrap_or("its input box is empty").into(),
            },
        ];
        let text = Some("[agent-watchdog] This context is 78% full. Save a handoff.".into());
        let preview = Preview {
            target: "shop".into(),
            state: "idle".into(),
            route: refusal.is_none().then(|| "to tmux pane %1".into()),
            refusal: refusal.map(Into::into),
            checks,
            text,
        };
        let asked = self.effects.iter().rev().find_map(|effect| match effect {
            Effect::Background(Task::Prepare(_, requests)) => Some(requests.clone()),
            _ => None,
        });
        let prepare = |request: &ControlRequest| {
            let is_own = request.control == Control::Verbatim;
            let text = if is_own { request.text.clone() } else { preview.text.clone() };
            let preview = Preview { text, ..preview.clone() };
            // In these tests a ticket is the JSON of the request that it stands for.
            let ticket =
                preview.approve(request).map(|shown| serde_json::to_string(&shown).unwrap().into());
            Ok(Prepared::new(preview, ticket))
        };
        self.send(Message::Prepared(
            self.app.previews,
            asked.unwrap().iter().map(prepare).collect(),
        ))
    }

    pub fn screen(&self, (width, height): (u16, u16)) -> String {
        let buffer = view::render(&self.app, Rect::new(0, 0, width, height));
        let row = |y| {
            let mut row = String::new();
            while row.width() < usize::from(width) {
                row.push_str(buffer[(row.width() as u16, y)].symbol());
            }
            row.trim_end().to_owned()
        };
        (0..height).map(row).collect::<Vec<_>>().join("\n")
    }

    pub fn shows(&self, text: &str) -> bool {
        self.screen(SIZES[0]).contains(text)
    }

    pub fn tasks(&self) -> Vec<&Task> {
        let is_routine = |task: &Task| {
            matches!(
                task,
                Task::Upkeep
                    | Task::ReadSettings
                    | Task::Prepare(..)
                    | Task::ReadTimeline(_)
                    | Task::FindHandoffs
            )
        };
        let tasks = self.effects.iter().filter_map(|effect| match effect {
            Effect::Background(task) if !is_routine(task) => Some(task),
            _ => None,
        });
        tasks.collect()
    }
}
