//! Pi's workers. Our extension starts one supervisor per session, which enforces the limits and
//! runs a `pi --mode rpc` for each active worker. The supervisor exits when its stdin closes.

mod command;
mod grant;
mod pool;
pub mod roster;
pub mod rows;
mod rpc;
mod supervisor;
#[cfg(test)]
mod tests;
mod tool;
mod wire;

use std::collections::HashMap;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use self::grant::Limits;
use self::pool::Pool;
use self::roster::Roster;
use self::supervisor::Supervisor;
use self::wire::{FromPi, Setup};
use crate::agents::shared::extension::channel::WorkerRequest;
use crate::model::ids::SubagentId;
use crate::model::observed::ProcessId;
use crate::model::settings::Settings;
use crate::model::time::Timestamp;
use crate::system::host::LocalHost;
use crate::system::lock::{Lock, LockAttempt};
use crate::system::process::Descendants;
use crate::system::{files, process, signals, socket};

pub const TOOL: &str = include_str!("tool.json");
/// This variable is set in every worker, and so in every process that a worker starts.
pub const WORKER_VARIABLE: &str = "AGENT_WATCHDOG_WORKER";
const TIMEOUT: Duration = Duration::from_secs(5);

enum Input {
    Pi(FromPi),
    Line(SubagentId, Option<ProcessId>, Vec<u8>),
    /// A worker's process has exited. Holds a description of the exit, and whether it succeeded.
    Exited(SubagentId, String, bool),
    WorkerRequest(WorkerRequest, UnixStream),
    End,
}

pub fn supervise(settings: &Settings, host: &LocalHost) -> Result<()> {
    let first = std::io::stdin().lines().next().context("only our Pi extension runs this")??;
    let setup: Setup = serde_json::from_str(&first)
        .context("the extension is of another release; run `agent-watchdog integrate pi --with workers`, then /reload")?;
    let limits = Limits::of(settings, host).map_err(|why| anyhow!(why))?;
    let path = roster::path(&setup.session_file);
    let LockAttempt::Taken(_lock) =
        Lock::try_take(&path).with_context(|| format!("{} cannot be locked", path.display()))?
    else {
        bail!("another Pi has this session open, and runs its workers");
    };
    let earlier = match Roster::read(&path) {
        Err(error) if files::is_absent(&error) => Vec::new(),
        read => {
            let roster = read.with_context(|| {
                format!("{} cannot be read; move it away to start afresh", path.display())
            })?;
            // A leftover socket means that the last supervisor was killed before it cleaned up.
            if roster.socket.exists() {
                let mark = mark(roster.supervisor, "");
                process::end_strays(WORKER_VARIABLE, &mark, &Descendants::default(), None);
            }
            roster.workers
        }
    };
    let folder = socket::private_folder()?;
    let address = folder.path().join("workers");
    let (inbox, inputs) = mpsc::channel();
    listen(UnixListener::bind(&address)?, &inbox)?;

    let own = process::probe(std::process::id()).context("this process cannot be looked at")?.id;
    let pool = Pool::new(limits, setup.models.clone(), earlier, Timestamp::now());
    let roster = Roster::new(own, address, pool.workers.clone());
    supervisor::write(&setup, &roster).map_err(|why| anyhow!(why))?;
    Supervisor {
        setup,
        pool,
        roster,
        inbox,
        processes: HashMap::new(),
        answers: HashMap::new(),
        descendants: Descendants::default(),
    }
    .run(&inputs);
    Ok(())
}

/// The value of [`WORKER_VARIABLE`] in a worker's processes. With an empty `worker`, it is the
/// prefix that all of this supervisor's workers share.
fn mark(supervisor: ProcessId, worker: &str) -> String {
    format!("{}/{}/{worker}", supervisor.pid, supervisor.start)
}

fn listen(listener: UnixListener, inbox: &Sender<Input>) -> std::io::Result<()> {
    let (signalled, from_pi, from_people) = (inbox.clone(), inbox.clone(), inbox.clone());
    signals::on(&signals::STOPPING, move |_| _ = signalled.send(Input::End))?;
    std::thread::spawn(move || {
        // An unparsable line ends the supervisor, so that its tool call fails instead of hanging.
        let said =
            std::io::stdin().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
        said.map(Input::Pi).chain([Input::End]).try_for_each(|input| from_pi.send(input).ok())
    });
    std::thread::spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            if let Ok(order) =
                stream.set_read_timeout(Some(TIMEOUT)).and_then(|()| socket::receive(&stream))
            {
                let _ = from_people.send(Input::WorkerRequest(order, stream));
            }
        }
    });
    Ok(())
}
