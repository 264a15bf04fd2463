//! Starting a program in a new pane. The pane runs a launcher, which gets the command over a
//! socket. So no argument passes through a shell, a terminal's keys or the disk.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::socket;

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize)]
pub struct LaunchRequest {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub variables: Vec<(OsString, OsString)>,
    /// The pane's own variables that the program must not inherit, as [`is_among`] takes them.
    pub unset: Vec<String>,
    /// If the pane has one of these variables, its own `PATH` comes first, with its agent wrappers.
    pub keeps_path_if: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Launched {
    pub pid: u32,
    /// The variables that the terminal has given the pane.
    variables: Vec<(OsString, OsString)>,
}

impl Launched {
    pub fn variable(&self, name: &str) -> Option<String> {
        let (_, value) = self.variables.iter().find(|(own, _)| own == name)?;
        value.to_str().map(str::to_owned)
    }
}

/// Starts a program in a new pane. `open` must open the pane and run the launcher there with the
/// given socket path. `record` then gets the launcher's pid, and the program is started only if
/// `record` succeeds. Returns once the launcher has exec'd the program.
pub fn start<T>(
    order: &LaunchRequest,
    open: impl FnOnce(&Path) -> anyhow::Result<()>,
    record: impl FnOnce(Launched) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let folder = socket::private_folder()?;
    let path = folder.path().join("sock");
    let listener = UnixListener::bind(&path)?;
    open(&path)?;
    let stream = socket::accept(&listener, PATIENCE)
        .ok_or_else(|| anyhow::anyhow!("the new pane did not run its command; look at it"))?;
    let recorded = record(socket::receive(&stream)?)?;
    socket::send(&stream, order)?;
    // After a successful exec the socket just closes, so any message is an error.
    match socket::receive::<String>(&stream) {
        Ok(why) => anyhow::bail!("{} could not be started: {why}", order.argv[0]),
        Err(_) => Ok(recorded),
    }
}

/// Runs the launcher in the new pane. Returns only on failure.
pub fn run(path: &Path) -> io::Result<()> {
    let stream = socket::connect(path, PATIENCE)?;
    let variables = std::env::vars_os().collect();
    socket::send(&stream, &Launched { pid: std::process::id(), variables })?;
    let LaunchRequest { argv, cwd, variables, unset, keeps_path_if } = socket::receive(&stream)?;
    let (program, arguments) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = std::process::Command::new(program);
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_among(name, &unset)) {
        command.env_remove(name);
    }
    for (name, mut value) in variables {
        if name == "PATH"
            && keeps_path_if.iter().any(|name| std::env::var_os(name).is_some())
            && let Some(pane_path) = std::env::var_os("PATH")
        {
            value = [pane_path, value].join(OsStr::new(":"));
        }
        command.env(name, value);
    }
    let error = command.args(arguments).env("PWD", &cwd).current_dir(&cwd).exec();
    socket::send(&stream, &error.to_string()).and(Err(error))
}

/// Whether a variable is one of `names`. A name that ends in `*` stands for all that begin like it.
pub fn is_among(variable: &OsStr, names: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
    names.into_iter().any(|name| match name.as_ref().strip_suffix('*') {
        Some(start) => variable.as_encoded_bytes().starts_with(start.as_bytes()),
        None => variable == name.as_ref(),
    })
}
