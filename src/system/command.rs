//! Running child commands with a timeout and a cap on their output. No shell parses the arguments.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::files::{self, MIB};
use super::jobs::locked;
use super::runtime;
use crate::model::settings::Span;
use crate::model::text;

const MAX_OUTPUT: u64 = 2 * MIB;
/// How long to keep reading after the child has gone, in case a grandchild holds its pipes.
const LINGER: Duration = Duration::from_millis(200);

/// The process groups of the commands that are running.
static RUNNING: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

pub struct Command {
    name: String,
    inner: tokio::process::Command,
    input: Option<Vec<u8>>,
    timeout: Duration,
    fails_on_stderr: bool,
}

#[derive(Clone, Debug, PartialEq, strum::Display)]
pub enum Failure {
    #[strum(transparent)]
    NotStarted(String),
    /// The command ran to its end and exited with an error.
    #[strum(transparent)]
    Refused(String),
    /// The command was killed, so it may have done part of its work.
    #[strum(transparent)]
    OutcomeUnknown(String),
}

impl std::error::Error for Failure {}

impl Command {
    pub fn new(program: &Path) -> Self {
        let inner = tokio::process::Command::new(program);
        let name = files::name_of(program).to_owned();
        Self { name, inner, input: None, timeout: Duration::from_secs(5), fails_on_stderr: false }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.inner.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.inner.env(name, value);
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.inner.env_remove(name);
        self
    }

    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Takes any output on stderr for a failure, for a program that exits 0 when it has failed.
    pub fn fail_on_stderr(mut self) -> Self {
        self.fails_on_stderr = true;
        self
    }

    /// Blocks until the command ends, and returns what it printed.
    pub fn run(self) -> Result<String, Failure> {
        self.run_with_exit_code().0
    }

    /// As [`Self::run`], with the exit code if the command ended by itself.
    pub fn run_with_exit_code(self) -> (Result<String, Failure>, Option<i32>) {
        let name = self.name.clone();
        runtime::block_on(self.supervise()).unwrap_or_else(|error| {
            (Err(Failure::NotStarted(format!("{name} could not be started: {error}"))), None)
        })
    }

    async fn supervise(mut self) -> io::Result<(Result<String, Failure>, Option<i32>)> {
        let stdin = if self.input.is_some() { Stdio::piped() } else { Stdio::null() };
        self.inner.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        // The child gets its own process group, so that a timeout also kills whatever it started.
        let mut child = self.inner.process_group(0).spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id as i32));
        let _running = group.map(RunningGroup::new);
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (mut out, mut err) = (Vec::new(), Vec::new());
        let feed = async {
            if let (Some(mut stdin), Some(input)) = (stdin, &self.input) {
                // The child may exit without reading its input.
                let _ = stdin.write_all(input).await;
            }
            Ok(())
        };
        let work = async {
            let pipes =
                async { tokio::try_join!(feed, drain(stdout, &mut out), drain(stderr, &mut err)) };
            tokio::pin!(pipes);
            tokio::select! {
                drained = &mut pipes => { drained?; child.wait().await }
                status = child.wait() => { let _ = tokio::time::timeout(LINGER, pipes).await; status }
            }
        };
        let why = match tokio::time::timeout(self.timeout, work).await {
            Ok(Ok(status)) if status.success() && (err.is_empty() || !self.fails_on_stderr) => {
                return Ok((Ok(String::from_utf8_lossy(&out).into_owned()), status.code()));
            }
            Ok(Ok(status)) => {
                let output = if err.is_empty() { &out } else { &err };
                let excerpt = text::excerpt(&String::from_utf8_lossy(output), 300);
                let reason = if excerpt.is_empty() { status.to_string() } else { excerpt };
                let message = format!("{} failed: {reason}", self.name);
                let failure = match status.code() {
                    Some(_) => Failure::Refused(message),
                    None => Failure::OutcomeUnknown(message),
                };
                return Ok((Err(failure), status.code()));
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("did not finish in {}", Span(self.timeout)),
        };
        if let Some(group) = group {
            let _ = kill_process_group(group, Signal::KILL);
        }
        let _ = tokio::time::timeout(Duration::from_secs(1), child.wait()).await;
        Ok((Err(Failure::OutcomeUnknown(format!("{} {why}", self.name))), None))
    }
}

/// Kills all running commands. Call it before exiting, when nothing will enforce their timeouts.
pub fn end_all() {
    for group in locked(&RUNNING).iter() {
        let _ = kill_process_group(*group, Signal::KILL);
    }
}

struct RunningGroup(Pid);

impl RunningGroup {
    fn new(group: Pid) -> Self {
        locked(&RUNNING).push(group);
        Self(group)
    }
}

impl Drop for RunningGroup {
    fn drop(&mut self) {
        locked(&RUNNING).retain(|group| *group != self.0);
    }
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, into: &mut Vec<u8>) -> io::Result<()> {
    if let Some(pipe) = pipe {
        pipe.take(MAX_OUTPUT + 1).read_to_end(into).await?;
    }
    if into.len() as u64 > MAX_OUTPUT {
        return Err(io::Error::other(format!("printed more than {} MiB", MAX_OUTPUT / MIB)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(text: &str) -> Command {
        Command::new(Path::new("/bin/sh")).args(["-c", text])
    }

    #[test]
    fn input_and_output_pass_through() {
        assert_eq!(script("cat").input("héllo").run(), Ok("héllo".into()));
    }

    #[test]
    fn it_can_be_run_from_inside_an_async_task() {
        let task = runtime::handle().spawn(async { script("echo hi").run() });
        assert_eq!(runtime::block_on(task).unwrap(), Ok("hi\n".into()));
    }

    #[test]
    fn a_refusal_carries_what_the_command_said() {
        let refused = script("echo no >&2; exit 3").run();
        assert_eq!(refused, Err(Failure::Refused("sh failed: no".into())));
    }

    #[test]
    fn a_command_that_hangs_or_floods_is_cut_off() {
        let hung = script("sleep 600").timeout(Duration::from_millis(50)).run();
        assert_eq!(hung, Err(Failure::OutcomeUnknown("sh did not finish in 50ms".into())));
        let flooded = script("yes").run();
        assert_eq!(flooded, Err(Failure::OutcomeUnknown("sh printed more than 2 MiB".into())));
    }

    #[test]
    fn a_missing_command_is_named() {
        let failure = Command::new(Path::new("/no/such-tool")).run().unwrap_err();
        assert!(failure.to_string().starts_with("such-tool could not be started"));
    }
}
