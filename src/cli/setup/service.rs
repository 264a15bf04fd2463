//! `service`: the same four verbs for launchd and systemd. None reads the settings, so all work while those are broken.

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::cli::{Context, print_json};
use crate::model::text;
use crate::system::service::{self, Kind, Role, State, Verb};

#[derive(clap::Args)]
pub struct Args {
    action: Action,
    /// The service manager [default: the one that has it installed]
    #[arg(long, value_name = "MANAGER")]
    service: Option<Kind>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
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
struct Standing {
    service: Kind,
    name: &'static str,
    path: String,
    installed: bool,
    #[serde(flatten)]
    state: State,
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let verb = match args.action {
        Action::Start => Verb::Start,
        Action::Stop => Verb::Stop,
        Action::Restart => Verb::Restart,
        Action::Status => return status(args.service, context),
    };
    Ok(context.done(&match args.service {
        Some(kind) => kind.manager(context.host()).control(verb)?,
        None => service::control(context.host(), verb)?,
    }))
}

fn status(chosen: Option<Kind>, context: &Context) -> Result<ExitCode> {
    let manager = service::manager(context.host(), chosen);
    let installed = manager.has(Role::Daemon);
    let standing = Standing {
        service: manager.kind(),
        name: manager.name(Role::Daemon),
        path: manager.file(Role::Daemon).to_string_lossy().into_owned(),
        installed,
        state: if installed { manager.state(Role::Daemon)? } else { State::Stopped },
    };
    let Standing { service, name, path, state, .. } = &standing;
    if context.json {
        print_json(&standing)?;
    } else if installed {
        say!("{}", text::clean(&format!("{name} is {state} under {service}")));
        say!("file:   {}\nerrors: {}", text::clean(path), text::clean(&manager.error_log()));
    } else {
        say!("{}", crate::system::service::NOT_INSTALLED);
    }
    Ok(ExitCode::from(u8::from(!matches!(state, State::Running { .. }))))
}
