pub mod claude;
mod idle;
pub mod inbox;
pub mod pty;
pub mod socket;
pub mod web;

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use chrono::{SecondsFormat, Timelike, Utc};
use rustix::process::{Pid, Signal, kill_process};
pub use serde_json::{Value, json};

pub use self::claude::Transcript;
pub use self::inbox::Inbox;

pub const BINARY: &str = env!("CARGO_BIN_EXE_agent-watchdog");
pub const STATE_DIR: &str = ".local/state/agent-watchdog";
pub const SURFACE: &str = "7C1E52A0-3B94-4D6F-A1C8-52E09F7B6D13";
pub const WORKSPACE: &str = "E40A9D37-61C2-4F08-B5E7-0D3C8A2F9146";

/// A scratch home whose `PATH` holds nothing but stand-ins.
pub struct Home {
    _dir: tempfile::TempDir,
    pub root: PathBuf,
    zone: String,
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Home {
    pub fn new() -> Self {
        Self::named("home")
    }

    /// In a time zone whose day will not end during the test.
    pub fn at_noon() -> Self {
        Self { zone: format!("NOON{}", i64::from(Utc::now().hour()) - 12), ..Self::new() }
    }

    pub fn named(name: &str) -> Self {
        let dir = tempfile::Builder::new().prefix("wd").tempdir_in("/tmp").unwrap();
        let root = dir.path().canonicalize().unwrap().join(name);
        let home = Self { root, _dir: dir, zone: "UTC".into() };
        // These also hide any real ones in the folders that the product searches after PATH.
        home.stand_in("cmux", "echo 'Error: Socket not found at /none' >&2; exit 1");
        home.stand_in("osascript", "exit 1");
        home.stand_in("notify-send", "");
        home.stand_in("tmux", "exit 1");
        home
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_default()
    }

    pub fn configure(&self, settings: &Value) {
        self.write(".config/agent-watchdog/config.json", settings.to_string());
    }

    /// A program that logs its arguments, then runs `script`.
    pub fn stand_in(&self, name: &str, script: &str) {
        let log = format!(
            "line=$(printf '%s\\037' \"$@\"); printf '%s\\n' \"$line\" >>\"$HOME/{name}.calls\""
        );
        let source = self.write(
            &format!("bin/{name}.source"),
            format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{log}\n{script}\n"),
        );
        fs::set_permissions(&source, fs::Permissions::from_mode(0o755)).unwrap();
        // Copied by another process: a file that this one had open could be busy in a test's fork.
        let staged = self.path(&format!("bin/{name}.new"));
        assert!(Command::new("cp").args([&source, &staged]).status().unwrap().success());
        fs::rename(staged, self.path(&format!("bin/{name}"))).unwrap();
    }

    pub fn calls(&self, name: &str) -> Vec<Vec<String>> {
        self.read(&format!("{name}.calls"))
            .lines()
            .map(|line| line.split_terminator('\x1f').map(String::from).collect())
            .collect()
    }

    /// The titles that reached the desktop.
    pub fn notified(&self) -> Vec<String> {
        self.calls("notify-send").into_iter().map(|call| call[3].clone()).collect()
    }

    pub fn environment(&self) -> [(&'static str, PathBuf); 5] {
        [
            ("HOME", self.root.clone()),
            ("PATH", self.path("bin")),
            ("TMUX_TMPDIR", self.path("tmp")),
            ("TMPDIR", self.path("..")),
            ("TZ", self.zone.as_str().into()),
        ]
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command
            .args(args)
            .env_clear()
            .envs(self.environment())
            .current_dir(&self.root)
            .stdin(Stdio::null());
        command
    }

    /// Runs it from a shell that has first run `setup`.
    pub fn run_after(&self, setup: &str, args: &[&str]) -> Ran {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("{setup}; \"$@\""), "sh", BINARY]).args(args);
        finish(shell.env_clear().envs(self.environment()).current_dir(&self.root))
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        finish(&mut self.command(args))
    }

    pub fn ok(&self, args: &[&str]) -> String {
        let ran = self.run(args);
        assert_eq!(ran.code, 0, "{args:?}: {}{}", ran.out, ran.err);
        ran.out
    }

    /// Runs a command that must fail with `code`, and returns what it said.
    pub fn fails(&self, code: i32, args: &[&str]) -> String {
        let ran = self.run(args);
        assert_eq!(ran.code, code, "{args:?}: {}{}", ran.out, ran.err);
        ran.err
    }

    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[args, &["--json"]].concat())).unwrap()
    }

    pub fn status(&self) -> Value {
        self.json(&["status"])
    }

    /// The only session.
    pub fn session(&self) -> Value {
        self.session_with(&[])
    }

    pub fn session_with(&self, flags: &[&str]) -> Value {
        let status = self.json(&[&["status"], flags].concat());
        assert_eq!(status["sessions"].as_array().unwrap().len(), 1, "{status:#}");
        status["sessions"][0].clone()
    }

    /// One run of `watch --once`. Returns the kinds of event that it raised.
    pub fn once(&self, flags: &[&str]) -> Vec<String> {
        self.ok(&[&["watch", "--once", "--status-file", "once.json"], flags].concat());
        kinds(&serde_json::from_str(&self.read("once.json")).unwrap())
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        let log =
            || fs::File::options().create(true).append(true).open(self.path("daemon.log")).unwrap();
        Running(self.command(args).stdout(log()).stderr(log()).spawn().unwrap())
    }

    /// Starts `watch` and waits for its first status.
    pub fn daemon(&self, flags: &[&str]) -> Running {
        let daemon = self.spawn(&[&["watch"], flags].concat());
        self.published("the daemon's first status", |status| status["daemonPid"] == daemon.pid());
        daemon
    }

    /// Waits for a `status.json` that passes `test`.
    #[track_caller]
    pub fn published(&self, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        let read = || {
            serde_json::from_str::<Value>(&self.read(".local/state/agent-watchdog/status.json"))
                .unwrap_or_default()
        };
        let mut status = Value::Null;
        let passed = eventually(|| {
            status = read();
            test(&status)
        });
        assert!(passed, "timed out waiting for {what}\n{status:#}\n{}", self.read("daemon.log"));
        status
    }

    /// Waits until the daemon has made `count` more full looks. It must run with a short `--interval`.
    pub fn heartbeats(&self, count: usize) -> Value {
        let mut status = self.published("a status", Value::is_object);
        for _ in 0..count {
            status = self
                .published("a heartbeat", |next| next.is_object() && next["at"] != status["at"]);
        }
        status
    }
}

pub fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().unwrap_or(-1),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

/// A child process that is killed when the test ends.
pub struct Running(pub Child);

impl Running {
    /// An idle process that passes for an agent.
    pub fn named(name: &str) -> Self {
        Self(
            Command::new("/bin/sleep")
                .arg0(name)
                .arg("3600")
                .env_clear()
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_child(&self.0);
        kill_process(pid, signal).unwrap();
        // On a busy machine, other threads run on for a while after the signal was sent.
        if signal == Signal::STOP {
            rustix::process::waitpid(Some(pid), rustix::process::WaitOptions::UNTRACED).unwrap();
        }
    }

    /// Sends the signal and returns the exit code.
    pub fn stop(mut self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn eventually(mut test: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_mins(1);
    while !test() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

#[track_caller]
pub fn wait_until(what: &str, test: impl FnMut() -> bool) {
    assert!(eventually(test), "timed out waiting for {what}");
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in:\n{}", text.as_ref());
}

pub fn kinds(status: &Value) -> Vec<String> {
    status["events"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|event| event["kind"].as_str().unwrap().to_owned())
        .collect()
}

/// The session whose id starts with `id`, or null.
pub fn row<'a>(status: &'a Value, id: &str) -> &'a Value {
    let mut sessions = status["sessions"].as_array().into_iter().flatten();
    sessions
        .find(|session| session["sessionId"].as_str().unwrap().starts_with(id))
        .unwrap_or(&Value::Null)
}

pub fn millis_ago(seconds: i64) -> i64 {
    Utc::now().timestamp_millis() - seconds * 1000
}

pub fn iso(millis: i64) -> String {
    chrono::DateTime::from_timestamp_millis(millis)
        .unwrap()
        .to_rfc3339_opts(SecondsFormat::Millis, true)
}

pub fn millis(time: &Value) -> i64 {
    chrono::DateTime::parse_from_rfc3339(time.as_str().unwrap()).unwrap().timestamp_millis()
}

pub fn append(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap()
        .write_all(content.as_ref())
        .unwrap();
}

/// Sets the keys of `over` in `base`, at any depth. Null removes one.
pub fn merged(mut base: Value, over: Value) -> Value {
    let (Some(fields), Value::Object(over)) = (base.as_object_mut(), &over) else { return over };
    for (key, value) in over {
        match (fields.get_mut(key), value) {
            (_, Value::Null) => drop(fields.shift_remove(key)),
            (Some(old), _) => *old = merged(old.take(), value.clone()),
            (None, _) => drop(fields.insert(key.clone(), value.clone())),
        }
    }
    base
}

pub fn repository(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Every file under `dir`, sorted.
pub fn files_under(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<PathBuf> = entries
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] })
        .collect();
    files.sort();
    files
}

/// Copies a tree, so that its files count as just written.
pub fn copy_tree(from: &Path, to: &Path) {
    for file in files_under(from) {
        append(&to.join(file.strip_prefix(from).unwrap()), fs::read(&file).unwrap());
    }
}
