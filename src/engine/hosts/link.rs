//! An `ssh` connection to another machine's agent-watchdog. Any thread may call through it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{snapshot, untrusted};
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::link::{self, LinkGreeting, LinkRequest, LinkResponse};
use crate::model::reply::Reply;
use crate::model::request::{PROTOCOL, Query, Request};
use crate::model::settings::RemoteHost;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::host::LocalHost;
use crate::system::jobs::locked;
use crate::system::local_network;

pub const CONNECT_PATIENCE: Duration = Duration::from_secs(15);
/// The most lines to skip before the greeting, since a shell's start-up files may print.
const MOST_NOISE: usize = 200;
/// A clock difference under this many milliseconds cannot be told from network delay.
const LEAST_SKEW: i64 = 3_000;
/// With these options ssh never prompts, and forwards nothing to the untrusted host. It may use a
/// shared connection but is never its master, or the user's own ssh sessions would end with it.
const OPTIONS: [&str; 9] = [
    "BatchMode=yes",
    "ControlMaster=no",
    "RemoteCommand=none",
    "ConnectTimeout=8",
    "ServerAliveInterval=4",
    "ServerAliveCountMax=2",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
];

/// The calls that await an answer, by id. It is `None` once the link is closed.
type Callers = Mutex<Option<HashMap<u64, Sender<LinkResponse>>>>;

pub struct Link {
    pub host: RemoteHost,
    pub release: String,
    child: Mutex<Child>,
    lines: Sender<String>,
    callers: Arc<Callers>,
    calls: AtomicU64,
    skew: AtomicI64,
}

/// Builds the command that runs `words` on the host. Set `terminal` if a person will type into it.
pub fn ssh(
    remote: &RemoteHost,
    words: &[&str],
    terminal: bool,
    here: &LocalHost,
) -> ApiResult<Vec<String>> {
    remote.fault().map_or(Ok(()), |why| Err(ApiError::refused(why)))?;
    let program = here.find_program("ssh").ok_or_else(|| {
        ErrorKind::Unavailable.because("ssh is not on PATH; install OpenSSH's client")
    })?;
    let line = shlex::try_join(words.iter().copied()).map_err(ApiError::refused)?;
    let mut argv = vec![program.to_string_lossy().into_owned()];
    argv.extend(OPTIONS.iter().map(|option| format!("-o{option}")));
    argv.push(if terminal { "-t" } else { "-T" }.into());
    argv.extend(["--".into(), remote.ssh.clone(), format!("{} {line}", remote.command)]);
    Ok(argv)
}

impl Link {
    pub fn open(remote: &RemoteHost, here: &LocalHost, patience: Duration) -> ApiResult<Self> {
        let words: &[&str] =
            if remote.control { &[link::SERVE] } else { &[link::SERVE, "--read-only"] };
        let argv = ssh(remote, words, false, here)?;
        let unavailable =
            |why: String| ErrorKind::Unavailable.because(format!("{}: {why}", remote.name));
        let mut child = Command::new(&argv[0])
            .args(&argv[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .map_err(|error| unavailable(format!("ssh cannot be run: {error}")))?;
        let (Some(mut stdin), Some(stdout), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(unavailable("ssh has no pipes".into()));
        };
        let (lines, to_write) = mpsc::channel::<String>();
        let (greet, greeted) = mpsc::channel();
        let (complain, complaint) = mpsc::channel();
        let callers = Arc::new(Mutex::new(Some(HashMap::new())));
        let waiting = Arc::clone(&callers);
        std::thread::spawn(move || {
            to_write.iter().try_for_each(|line| stdin.write_all(line.as_bytes()))
        });
        std::thread::spawn(move || {
            listen(stdout, greet, &waiting);
            *locked(&waiting) = None;
        });
        // The rest of stderr goes unread, so a host that floods it stalls only itself.
        std::thread::spawn(move || {
            let mut said = Vec::new();
            let _ = (&mut stderr).take(64 * 1024).read_to_end(&mut said);
            complain.send(text::ending(&String::from_utf8_lossy(&said), 300)).ok()
        });
        let mut link = Self {
            host: remote.clone(),
            release: String::new(),
            child: Mutex::new(child),
            lines,
            callers,
            calls: AtomicU64::default(),
            skew: AtomicI64::default(),
        };
        match greeted.recv_timeout(patience) {
            Ok(LinkGreeting { link: version, release }) => {
                link.release = text::excerpt(&release, 20);
                if version == PROTOCOL {
                    return Ok(link);
                }
                let outdated = if version < PROTOCOL { "there" } else { "here" };
                Err(unavailable(format!(
                    "its release, {}, uses another protocol; upgrade agent-watchdog {outdated}",
                    link.release
                )))
            }
            Err(RecvTimeoutError::Timeout) => Err(unavailable(format!(
                "no answer in {} s; check that `ssh {} true` works",
                patience.as_secs(),
                remote.ssh
            ))),
            Err(RecvTimeoutError::Disconnected) => {
                let said = complaint.recv_timeout(Duration::from_secs(1)).unwrap_or_default();
                let why = diagnosis(remote, link.exit_code(), &said, local_network::IS_NEEDED);
                Err(unavailable(why))
            }
        }
    }

    /// Polls briefly for ssh's exit code, because ssh closes its pipes a moment before it exits.
    fn exit_code(&self) -> Option<i32> {
        let ended = |_| {
            std::thread::sleep(Duration::from_millis(10));
            locked(&self.child).try_wait().ok()?
        };
        (0..50).find_map(ended)?.code()
    }

    pub fn is_open(&self) -> bool {
        locked(&self.callers).is_some()
    }

    pub fn close(&self) {
        *locked(&self.callers) = None;
        let mut child = locked(&self.child);
        let _ = child.kill().and_then(|()| child.wait());
    }

    pub fn query<T: TryFrom<Reply, Error = ApiError>>(&self, query: Query) -> ApiResult<T> {
        self.call(&Request::Query(query))?.try_into()
    }

    pub fn call(&self, request: &Request) -> ApiResult<Reply> {
        let seconds = match request {
            Request::Commit(_) | Request::Perform(_) => 100,
            // The first report reads every transcript there.
            Request::Query(Query::Report { .. }) => 60,
            Request::Query(_) | Request::Prepare(_) => 20,
        };
        self.call_within(request, Duration::from_secs(seconds))
    }

    /// Sends a request once, never twice. If no answer comes within `patience`, this closes the
    /// link, which may be half dead.
    pub fn call_within(&self, request: &Request, patience: Duration) -> ApiResult<Reply> {
        let name = &self.host.name;
        let id = self.calls.fetch_add(1, Ordering::Relaxed);
        let (sender, answer) = mpsc::channel();
        let line =
            serde_json::to_string(&LinkRequest { id, request }).map_err(ApiError::failed)? + "\n";
        let listed = locked(&self.callers).as_mut().map(|callers| callers.insert(id, sender));
        if listed.is_none() || self.lines.send(line).is_err() {
            return Err(ErrorKind::Unavailable
                .because(format!("{name}: the link is down, so nothing was done")));
        }
        let unanswered = |how: &str| {
            if !request.has_effect() {
                return ErrorKind::Unavailable.because(format!("{name}: {how}"));
            }
            ErrorKind::OutcomeUnknown.because(format!(
                "{name}: {how}, so it may or may not have been done, and it is not tried again; look there before you repeat it"
            ))
        };
        let response = answer.recv_timeout(patience).map_err(|error| {
            self.close();
            unanswered(match error {
                RecvTimeoutError::Timeout => "it does not answer",
                RecvTimeoutError::Disconnected => "the link was lost",
            })
        })?;
        let value = response.result.map_err(|error| {
            let reason = text::visible(&error.reason[..error.reason.floor_char_boundary(2_000)]);
            error.kind.because(format!("{name}: {reason}"))
        })?;
        let reply = untrusted::read(&value, &self.host, self.skew_after(response.now))
            .map_err(unanswered)?;
        Ok(snapshot::adopt_reply(reply, request, &self.host))
    }

    /// Updates and returns our clock's lead over the host's, in milliseconds. A change of up to
    /// `LEAST_SKEW` is ignored, or each answer would shift every timestamp in the status.
    fn skew_after(&self, now_there: Timestamp) -> i64 {
        let seen = Timestamp::now().millis() - now_there.millis();
        if (seen - self.skew()).abs() > LEAST_SKEW {
            self.skew.store(seen, Ordering::Relaxed);
        }
        self.skew()
    }

    pub fn skew(&self) -> i64 {
        self.skew.load(Ordering::Relaxed)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}

/// Reads the greeting, then passes each answer to its caller. Any other line ends the link.
fn listen(stdout: ChildStdout, greet: Sender<LinkGreeting>, callers: &Callers) -> Option<()> {
    let mut reader = BufReader::new(stdout);
    let mut lines = std::iter::from_fn(|| {
        let mut line = Vec::new();
        (&mut reader).take(untrusted::LONGEST_ANSWER).read_until(b'\n', &mut line).ok()?;
        line.ends_with(b"\n").then_some(line)
    });
    let greeting =
        lines.by_ref().take(MOST_NOISE).find_map(|line| serde_json::from_slice(&line).ok())?;
    greet.send(greeting).ok()?;
    drop(greet);
    lines.try_for_each(|line| {
        let response: LinkResponse = serde_json::from_slice(&line).ok()?;
        let _ = locked(callers).as_mut()?.remove(&response.id)?.send(response);
        Some(())
    })
}

/// Explains an exit code: 255 is ssh's, 126 and 127 are a shell's, and 2 is our usage error.
fn diagnosis(remote: &RemoteHost, code: Option<i32>, said: &str, needs_permission: bool) -> String {
    let RemoteHost { ssh, command, .. } = remote;
    let said = if said.is_empty() { String::new() } else { format!(" ({said})") };
    match code {
        Some(255) if local_network::may_explain(&said, needs_permission) => {
            format!("ssh could not connect{said}; {}", local_network::FIX)
        }
        Some(255) => format!(
            "ssh could not connect or log in{said}; `ssh {ssh} true` must work without asking, so it needs a key and a known host key"
        ),
        Some(126 | 127) => format!(
            "{command} is not on the path there{said}; install it, or give its whole path as \"command\""
        ),
        Some(2) => format!(
            "its agent-watchdog is too old a version, or has bad settings{said}; upgrade it"
        ),
        _ => format!("{command} did not answer as agent-watchdog does{said}; check \"command\""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_macos_a_missing_route_is_blamed_on_the_permission_and_not_on_the_key() {
        let remote = serde_json::from_str(r#"{"name": "box", "ssh": "dev@box"}"#).unwrap();
        let no_route = "ssh: connect to host box port 22: No route to host";
        let on_macos = diagnosis(&remote, Some(255), no_route, true);
        assert!(on_macos.contains("Local Network") && !on_macos.contains("key"), "{on_macos}");
        assert!(!diagnosis(&remote, Some(255), no_route, false).contains("Local Network"));
        assert!(diagnosis(&remote, Some(255), "Permission denied", true).contains("needs a key"));
    }
}
