//! `service`: start, stop, restart and status, for launchd and systemd. None of them reads the
//! settings, so they work while the settings file is broken.

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::cli::{Context, print_json};
use crate::model::text;
use crate::system::service::{self, Kind, Role, ServiceOperation, State};

#[derive(clap::Args)]
pub struct Args {
    /// What to do with the service
    action: ServiceCommand,
    /// The service manager [default: the one that has it installed]
    #[arg(long, value_name = "MANAGER")]
    service: Option<Kind>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ServiceCommand {
    /// Start the daemon, unless it is running
    Start,
    /// Stop it until the next start or login
    Stop,
    /// Start it afresh, as after an upgrade
    Restart,
    /// Say whether it is running, and exit 1 if not
    Status,
}

#[derive(Serialize)]
struct ServiceStatus {
    service: Kind,
    name: &'static str,
    path: String,
    installed: bool,
    #[serde(flatten)]
    state: State,
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let verb = match args.action {
        ServiceCommand::Start => ServiceOperation::Start,
        ServiceCommand::Stop => ServiceOperation::Stop,
        ServiceCommand::Restart => ServiceOperation::Restart,
        ServiceCommand::Status => return status(args.service, context),
    };
    context.done(&service::manager(context.host(), args.service).control(verb)?)?;
    Ok(ExitCode::SUCCESS)
}

fn status(chosen: Option<Kind>, context: &Context) -> Result<ExitCode> {
    let manager = service::manager(context.host(), chosen);
    let installed = manager.has(Role::Daemon);
    let status = ServiceStatus {
        service: manager.kind(),
        name: manager.name(Role::Daemon),
        path: manager.file(Role::Daemon).to_string_lossy().into_owned(),
        installed,
        state: if installed { manager.state(Role::Daemon)? } else { State::Stopped },
    };
    let ServiceStatus { service, name, path, state, .. } = &status;
    if context.json {
        print_json(&status)?;
    } else if installed {
        say!("{}", text::clean(&format!("{name} is {state} under {service}")));
        say!("file:   {}\nerrors: {}", text::clean(path), text::clean(&manager.error_log()));
    } else {
        say!("{}", service::NOT_INSTALLED);
    }
    Ok(ExitCode::from(u8::from(!matches!(state, State::Running { .. }))))
}
