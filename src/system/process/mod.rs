//! Reading processes: their state, which is cheap to check, and their launch, which is costly.

mod confinement;
mod descendants;
pub mod descriptors;
mod ending;
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(target_os = "macos"), path = "linux.rs")]
mod kernel;

use std::collections::HashMap;
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

pub use self::confinement::{UNSEEN_SANDBOX, confinement};
pub use self::descendants::Descendants;
pub use self::ending::{end_strays, kill, signal};
pub use self::kernel::probe;
use super::files;
use super::jobs::locked;
use crate::model::observed::{Process, ProcessId};
use crate::model::time::Timestamp;

/// Returns the process, unless it has exited or its pid has been reused.
pub fn alive(id: ProcessId) -> Option<Process> {
    probe(id.pid).filter(|process| process.id == id)
}

/// The processes as one scan sees them. Reading them is costly, so all clones share a cache.
#[derive(Clone, Default)]
pub struct ProcessList {
    names: Arc<OnceLock<Vec<Listed>>>,
    launches: Arc<Mutex<Vec<System>>>,
}

struct Listed {
    pid: u32,
    parent: Option<u32>,
    name: String,
}

impl ProcessList {
    /// Lists this user's processes whose name satisfies `passes`.
    pub fn named(&self, passes: impl Fn(&str) -> bool) -> Vec<Process> {
        let is_own = |pid: &u32| {
            rustix::process::Pid::from_raw(*pid as i32)
                .is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok())
        };
        let passing = self.names.get_or_init(list_all).iter().filter(|listed| passes(&listed.name));
        passing.map(|listed| listed.pid).filter(is_own).filter_map(probe).collect()
    }

    pub fn children(&self, parent: u32) -> Vec<Process> {
        let all = self.names.get_or_init(list_all).iter();
        all.filter(|listed| listed.parent == Some(parent)).filter_map(|it| probe(it.pid)).collect()
    }

    /// As [`Launch::of_each`], but reads each process only once.
    pub fn launches(&self, pids: &[u32], variables: &[&'static str]) -> HashMap<u32, Launch> {
        let is_new = |pid: &u32| find(&locked(&self.launches), *pid).is_none();
        let new: Vec<u32> = pids.iter().copied().filter(is_new).collect();
        // The lock is not held here, so a process that hangs blocks only this caller.
        let read = read_launches(&new, true);
        let mut known = locked(&self.launches);
        known.extend(read);
        let launch = |pid: &u32| Some((*pid, Launch::from(find(&known, *pid)?, variables)));
        pids.iter().filter_map(launch).collect()
    }
}

fn find(read: &[System], pid: u32) -> Option<&sysinfo::Process> {
    read.iter().find_map(|system| system.process(Pid::from_u32(pid)))
}

/// Reads every process. `environ` says whether to read their environment variables too.
fn read_all(environ: UpdateKind) -> Option<System> {
    let mut system = System::new().ok()?;
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(environ);
    system.refresh_processes_specifics(ProcessesToUpdate::All, false, wanted);
    Some(system)
}

fn list_all() -> Vec<Listed> {
    let Some(system) = read_all(UpdateKind::Never) else { return Vec::new() };
    let listed = |process: &sysinfo::Process| Listed {
        pid: process.pid().as_u32(),
        parent: process.parent().map(Pid::as_u32),
        name: process.name().to_string_lossy().into_owned(),
    };
    system.processes().values().map(listed).collect()
}

fn read_launches(pids: &[u32], with_variables: bool) -> Option<System> {
    if pids.is_empty() {
        return None;
    }
    let always = UpdateKind::Always;
    let minimal = ProcessRefreshKind::nothing().without_tasks();
    let wanted = minimal.with_exe(always).with_cmd(always).with_cwd(always);
    let wanted = if with_variables { wanted.with_environ(always) } else { wanted };
    let pids: Vec<Pid> = pids.iter().copied().map(Pid::from_u32).collect();
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), false, wanted);
    Some(system)
}

/// The pids of this process's ancestors, nearest first.
pub fn ancestors() -> Vec<u32> {
    ancestors_of(std::process::id())
}

/// Returns a process's ancestors on its own tty, nearest first, and then the program that made that
/// tty, such as a tmux server.
pub fn pane_lineage(process: Process) -> (Vec<ProcessId>, Option<ProcessId>) {
    let mut inside = Vec::new();
    for ancestor in ancestors_of(process.id.pid).into_iter().filter_map(probe) {
        if ancestor.tty != process.tty {
            return (inside, Some(ancestor.id));
        }
        inside.push(ancestor.id);
    }
    (inside, None)
}

pub fn booted_at() -> Timestamp {
    System::boot_time().map(|seconds| Timestamp::from_seconds(seconds as f64)).unwrap_or_default()
}

fn ancestors_of(pid: u32) -> Vec<u32> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let parent = |pid: &Pid| {
        let wanted = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[*pid]), false, wanted);
        system.process(*pid)?.parent()
    };
    let lineage = std::iter::successors(Some(Pid::from_u32(pid)), parent);
    lineage.skip(1).take(256).map(Pid::as_u32).collect()
}

/// Reads all of a process's environment. It may hold secrets, so never store or show it.
pub fn environment(pid: u32) -> Vec<(OsString, OsString)> {
    let read = read_launches(&[pid], true);
    let Some(process) = find(read.as_slice(), pid) else { return Vec::new() };
    let (_, displaced) = split_arguments(process.exe(), process.cmd());
    let entries = displaced.iter().chain(process.environ());
    entries.filter_map(variable).map(|(name, value)| (name.into(), value.into())).collect()
}

/// The name and the value in `NAME=value`.
fn variable(entry: &OsString) -> Option<(&str, &str)> {
    entry.to_str()?.split_once('=').filter(|(name, _)| !name.is_empty())
}

/// Splits `words` into real arguments and environment variables misread as arguments. A program
/// that sets its title blanks its arguments, and macOS then reports a variable in place of each.
fn split_arguments<'a>(
    executable: Option<&Path>,
    words: &'a [OsString],
) -> (&'a [OsString], &'a [OsString]) {
    let is_variable = |word: &OsString| {
        let word = word.to_string_lossy();
        word.split_once('=').is_some_and(|(name, _)| {
            !name.starts_with('-') && !name.contains(|c: char| c == '/' || c.is_whitespace())
        })
    };
    let Some((title, rest)) = words.split_at_checked(1) else { return (words, &[]) };
    // A single `NAME=value` may be a prompt, unless the program is a runtime that needs a script.
    let needs_script = executable.is_some_and(|path| is_runtime(files::name_of(path)));
    if rest.iter().all(is_variable) && (needs_script || rest.len() > 1) {
        (title, rest)
    } else {
        (words, &[])
    }
}

/// The device number of a terminal named as `/dev/pts/3`, `pts/3` or `ttys003`.
pub fn tty_device(name: &str) -> Option<u64> {
    let device = std::fs::metadata(Path::new("/dev").join(name)).ok()?.rdev();
    (device != 0).then_some(device)
}

/// The range within which the terminal last got keys, judged by its device's coarse access time.
pub fn last_input(tty: u64) -> Option<RangeInclusive<Timestamp>> {
    // Linux numbers its pseudo-terminals from major 136 on; macOS names them by their minor.
    let (major, minor) = (rustix::fs::major(tty as _), rustix::fs::minor(tty as _));
    let name = if cfg!(target_os = "macos") {
        format!("ttys{minor:03}")
    } else {
        format!("pts/{}", major.checked_sub(136)? * 256 + minor)
    };
    let meta =
        std::fs::metadata(Path::new("/dev").join(name)).ok().filter(|meta| meta.rdev() == tty)?;
    // Linux updates the time only once in eight seconds, to hide the rhythm of typing.
    let seconds = if cfg!(target_os = "macos") { meta.atime() } else { meta.atime() | 7 };
    let earliest = Timestamp::from_seconds(meta.atime() as f64);
    Some(earliest..=Timestamp::from_seconds((seconds + 1) as f64))
}

/// How a process was started.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    pub name: String,
    pub executable: Option<PathBuf>,
    pub arguments: Vec<String>,
    pub cwd: Option<PathBuf>,
    /// Only the environment variables that were asked for, since the rest may be secrets.
    pub variables: HashMap<&'static str, String>,
}

impl Launch {
    pub fn of(pid: u32, variables: &[&'static str]) -> Option<Self> {
        Self::of_each(&[pid], variables).remove(&pid)
    }

    pub fn of_each(pids: &[u32], variables: &[&'static str]) -> HashMap<u32, Self> {
        read_launches(pids, !variables.is_empty())
            .iter()
            .flat_map(System::processes)
            .map(|(pid, process)| (pid.as_u32(), Self::from(process, variables)))
            .collect()
    }

    fn from(process: &sysinfo::Process, variables: &[&'static str]) -> Self {
        let wanted = |entry: &OsString| {
            let (name, value) = variable(entry)?;
            Some((*variables.iter().find(|wanted| **wanted == name)?, value.to_owned()))
        };
        let (arguments, displaced) = split_arguments(process.exe(), process.cmd());
        Self {
            name: process.name().to_string_lossy().into_owned(),
            executable: process.exe().map(Path::to_owned),
            arguments: arguments.iter().map(|arg| arg.to_string_lossy().into_owned()).collect(),
            cwd: process.cwd().map(Path::to_owned),
            variables: displaced.iter().chain(process.environ()).filter_map(wanted).collect(),
        }
    }

    /// Whether the process runs `program`: as a binary under any packager's name for it, or as an
    /// interpreter's script that has that name or is inside a folder called `package`.
    pub fn runs(&self, program: &str, package: &str) -> bool {
        let first = self.arguments.first().map(Path::new);
        let paths = [Some(Path::new(&self.name)), self.executable.as_deref(), first];
        let names = || paths.into_iter().flatten().map(files::name_of);
        let is_its = |script: &Path| {
            is_named(files::name_of(script), program)
                || script.parent().is_some_and(|folder| folder.iter().any(|part| part == package))
        };
        let script =
            self.arguments.iter().skip(1).find(|word| !word.starts_with('-') && word.contains('/'));
        names().any(|name| is_named(name, program))
            || (names().any(is_runtime) && script.is_some_and(|script| is_its(Path::new(script))))
    }

    /// Whether the process has this home folder, or names none. `HOME` must have been asked for.
    pub fn is_at_home(&self, home: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        self.variables.get("HOME").is_none_or(|own| real(Path::new(own)) == real(home))
    }

    /// The value of `--flag value` or `--flag=value`.
    pub fn option(&self, flag: &str) -> Option<&str> {
        self.options(&[flag]).next()
    }

    /// The values of a flag under any of its names, from the end of the command line backwards.
    pub fn options<'s>(&'s self, flags: &[&str]) -> impl Iterator<Item = &'s str> {
        self.arguments.iter().enumerate().rev().filter_map(|(at, argument)| {
            flags.iter().find_map(|flag| match argument.strip_prefix(flag)? {
                "" => self.arguments.get(at + 1).map(String::as_str),
                rest => rest.strip_prefix('=').or((flag.len() == 2).then_some(rest)),
            })
        })
    }
}

/// Whether `name` is `program` or a packager's variant of it. For `codex` that includes
/// `codex.exe`, `.codex-wrapped`, `codex-0.9.1` and `codex-x86_64-unknown-linux-musl`, but not
/// `codex-usage`, which is another program.
fn is_named(name: &str, program: &str) -> bool {
    const ENDINGS: [&str; 11] = [
        "exe",
        "bin",
        "js",
        "real",
        "orig",
        "raw",
        "wrapped",
        "unwrapped",
        "code",
        "linux",
        "darwin",
    ];
    const PLATFORMS: [&str; 4] = ["x86_64-", "aarch64-", "linux-", "darwin-"];
    let Some(rest) = name.trim_start_matches('.').strip_prefix(program) else { return false };
    let Some(suffix) = rest.strip_prefix(['.', '-', '_']) else { return rest.is_empty() };
    let suffix = suffix.trim_end_matches('_');
    ENDINGS.contains(&suffix)
        || PLATFORMS.iter().any(|platform| suffix.starts_with(platform))
        || suffix.split('.').all(|part| part.parse::<u32>().is_ok())
}

/// Whether `name` is an interpreter or loader, which runs the program in its arguments.
pub fn is_runtime(name: &str) -> bool {
    ["node", "nodejs", "bun", "deno", "MainThread"].iter().any(|runtime| is_named(name, runtime))
        || name.starts_with("ld-")
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read};
    use std::process::{Child, Command, Stdio};

    use super::*;

    #[test]
    fn a_process_is_known_by_its_pid_and_start_until_it_dies() {
        let mut child = Command::new("sleep").arg("600").spawn().unwrap();
        let process = probe(child.id()).unwrap();
        let age = crate::model::time::Timestamp::now().millis() - process.started_at.millis();
        assert!(age.abs() < 60_000, "{age}");
        assert!(alive(process.id).is_some());
        assert!(alive(ProcessId { start: process.id.start + 1, ..process.id }).is_none());
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(alive(process.id).is_none());
    }

    /// The child of [`spawn_waiter`], which runs until its input ends.
    #[test]
    #[ignore = "other tests run it as their child"]
    fn waiter() {
        if std::env::var_os("ONE").is_some() {
            println!("waiting");
            std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        }
    }

    /// Starts a child with `ONE` and `TWO` in its environment. The child is this test binary, since
    /// macOS hides the environment of programs such as `cat`.
    fn spawn_waiter() -> Child {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--ignored", "--nocapture", "process::tests::waiter"])
            .envs([("ONE", "1"), ("TWO", "2")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with("waiting")));
        child
    }

    #[test]
    fn variables_that_were_read_as_blanked_arguments_are_in_the_environment() {
        // The shell runs the first word as its script, so its arguments look as macOS gives them.
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("ANTHROPIC_API_KEY=k"), "echo; read -r never").unwrap();
        let mut child = Command::new("/bin/sh")
            .args(["ANTHROPIC_API_KEY=k", "EDITOR=vi -n"])
            .env_clear()
            .current_dir(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let (variables, launch) = (environment(child.id()), Launch::of(child.id(), &[]).unwrap());
        child.wait().unwrap();
        assert!(variables.contains(&("ANTHROPIC_API_KEY".into(), "k".into())), "{variables:?}");
        assert!(variables.contains(&("EDITOR".into(), "vi -n".into())), "{variables:?}");
        assert_eq!(launch.arguments.len(), 1);
    }

    #[test]
    fn a_prompt_with_an_equals_sign_is_no_variable() {
        let displaced = |executable: &str, words: &[&str]| {
            let words: Vec<OsString> = words.iter().map(OsString::from).collect();
            split_arguments(Some(Path::new(executable)), &words).1.len()
        };
        assert_eq!(displaced("/bin/node", &["pi", "ANTHROPIC_API_KEY=k"]), 1);
        assert_eq!(displaced("/bin/node", &["node", "/lib/cli.js", "x=1"]), 0);
        assert_eq!(displaced("/bin/claude", &["claude", "x=1 is wrong"]), 0);
        assert_eq!(displaced("/bin/claude", &["claude", "--model=opus", "x=1"]), 0);
        assert_eq!(displaced("/bin/codex", &["codex", "-c", "a=1", "-c", "b=2"]), 0);
        assert_eq!(displaced("/bin/node", &[]), 0);
    }

    #[test]
    fn a_scan_reads_a_launch_once_and_gives_each_asker_its_own_variables() {
        let mut child = spawn_waiter();
        let (scan, pid) = (ProcessList::default(), child.id());
        assert_eq!(scan.launches(&[pid], &["ONE"])[&pid].variables, [("ONE", "1".into())].into());
        child.wait().unwrap();
        assert_eq!(scan.launches(&[pid], &["TWO"])[&pid].variables, [("TWO", "2".into())].into());
        assert!(ProcessList::default().launches(&[pid], &["TWO"]).is_empty());
    }

    fn launch(line: &str) -> Launch {
        Launch { arguments: line.split(' ').map(String::from).collect(), ..Launch::default() }
    }

    #[test]
    fn a_program_is_known_however_it_is_packaged_and_a_stranger_is_not() {
        let runs = |line: &str| launch(line).runs("claude", "claude-code");
        for claude in [
            "claude",
            "claude.exe -c",
            "/nix/store/x/bin/.claude-wrapped",
            "/nix/store/x/bin/.claude-unwrapped_",
            "claude-2.1.358",
            "claude-code",
            "claude-linux-x64",
            "node --no-warnings /lib/node_modules/@anthropic-ai/claude-code/cli.js",
            "bun /home/dev/.bun/bin/claude",
            "/lib/ld-linux-x86-64.so.2 /opt/claude",
        ] {
            assert!(runs(claude), "{claude}");
        }
        for stranger in [
            "claude-monitor",
            "claudette",
            "claude.py",
            "vim /bin/claude",
            "bash /usr/bin/claude",
            "claude-code-router",
            "node /lib/node_modules/claude-code-router/cli.js",
            "node ./server.js /bin/claude",
        ] {
            assert!(!runs(stranger), "{stranger}");
        }
    }

    #[test]
    fn an_option_is_found_in_either_spelling() {
        assert_eq!(launch("x --size 1m").option("--size"), Some("1m"));
        assert_eq!(launch("x --size=1m --sizes 2").option("--size"), Some("1m"));
        assert_eq!(launch("x --size").option("--size"), None);
    }
}
