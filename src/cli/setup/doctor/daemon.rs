//! Checks the installed service and the running engine, which need not be the same process.

use std::path::Path;

use super::findings::Section;
use crate::api::{CAFFEINATE, Daemon};
use crate::cli::setup::job;
use crate::model::settings::ErrorAction;
use crate::model::status::{Health, Status};
use crate::model::time::{self, Timestamp};
use crate::settings::Origin;
use crate::settings::reload::LiveSettings;
use crate::system::host;
use crate::system::service::{self, Job, Role, State};

const REINSTALL: &str = "run `agent-watchdog install` again from this shell";
const RESTART: &str = "agent-watchdog service restart";

/// Checks the service and the engine. Returns the engine's status, if one is running and responds.
pub fn check(live: &LiveSettings, section: &mut Section) -> Option<Status> {
    let installed = service::is_installed(&live.origin.host);
    let service_pid = if installed { check_service(&live.origin, section) } else { None };
    let path = live.current.status_file.display();
    let present = Daemon::present(&live.current.status_file)
        .and_then(|(status, health)| Some((status.daemon_pid?, status, health)));
    let Some((pid, status, health)) = present else {
        if service_pid.is_some() {
            section.note(
                format!("it has published nothing in {path}, so what it can reach is unknown"),
                "if it has just started, ask again; else install without --no-status-file",
            );
        } else if !installed {
            section.note(
                "none is running or installed, so nothing is watching",
                "agent-watchdog install, or without a service manager, agent-watchdog watch",
            );
        }
        return None;
    };
    if health == Health::NotResponding {
        let silence = time::brief(Timestamp::now().since(status.at));
        section.fault(
            format!("the engine (pid {pid}) has published nothing for {silence}"),
            format!("run `{RESTART}`, or end that process if you started it"),
        );
        return None;
    }
    section.ok(format!("an engine (pid {pid}) is publishing {path}"));
    if !installed {
        section.note("it will not start at login", "agent-watchdog install");
    } else if service_pid.is_some_and(|service_pid| service_pid != pid) {
        section.note(
            "that engine is not the service, which waits for it to stop",
            "quit the TUI or `watch` that you started",
        );
    }
    check_its_settings(&status, live, section);
    for policy in status.policies.iter().filter(|policy| policy.session_id.is_none()) {
        section.note(
            format!("policy {} nudges nobody, since {}", policy.name, policy.reason),
            "its session and cwd must match exactly one live session",
        );
    }
    Some(status)
}

/// Says whether the machine is kept awake, if the settings ask for unattended work.
pub fn check_sleep(live: &LiveSettings, section: &mut Section) {
    let settings = &live.current.settings;
    if settings.policies.is_empty() && !settings.on_error.contains(&ErrorAction::Retry) {
        return;
    }
    if live.origin.host.find_program(CAFFEINATE).is_some() {
        section.ok("idle sleep is held off while a policy has work or a retry waits, but a closed lid still sleeps");
    } else {
        section.note(
            "nothing holds off sleep while a policy has work or a retry waits",
            "turn off automatic suspend for a night's run",
        );
    }
}

fn check_its_settings(status: &Status, live: &LiveSettings, section: &mut Section) {
    let reported_file = live.error.as_ref().map(|error| &error.path);
    match &status.config_error {
        Some(error) if Some(&error.path) == reported_file => {}
        Some(error) => section.fault(
            format!("it ignores config file {}: {}", error.path, error.message),
            "correct the file; the daemon reads it again by itself",
        ),
        None if status.config_file.as_ref().is_some_and(|file| file.changed_since_load) => {
            section.note("a changed setting waits for a restart", RESTART);
        }
        None => {}
    }
}

/// Checks the installed service, and returns its pid if it is running.
fn check_service(origin: &Origin, section: &mut Section) -> Option<u32> {
    let manager = service::manager(&origin.host, None);
    let name = format!("the {} service {}", manager.kind(), manager.name(Role::Daemon));
    let state = manager.state(Role::Daemon);
    match &state {
        Ok(state @ State::Running { .. }) => section.ok(format!("{name} is {state}")),
        Ok(state @ State::Failing { .. }) => section.fault(
            format!("{name} is {state}"),
            format!("read {}, then run `{RESTART}`", manager.error_log()),
        ),
        Ok(state) => section.fault(format!("{name} is {state}"), "agent-watchdog service start"),
        Err(error) => section.fault(
            format!("the state of {name} is unknown: {error:#}"),
            "run doctor from your own login session, not through su or sudo",
        ),
    }
    match manager.installed_job(Role::Daemon) {
        Ok(job) => check_job(&job, origin, section),
        Err(error) => section.fault(format!("{error:#}"), REINSTALL),
    }
    if let Ok(State::Running { pid }) = state { Some(pid) } else { None }
}

/// Checks that the job has the same program, folder variables and settings file as this shell.
fn check_job(job: &Job, Origin { host, file, .. }: &Origin, section: &mut Section) {
    let program = Path::new(job.command.first().map_or("", String::as_str));
    let this_program = host.own_program().ok().and_then(|path| path.canonicalize().ok());
    if !host::is_executable(program) {
        let message = format!("the service runs {}, which is gone", program.display());
        section.fault(message, REINSTALL);
    } else if program.canonicalize().ok() != this_program {
        let message = format!("the service runs {}, not this program", program.display());
        section.note(message, REINSTALL);
    }
    for (name, value) in job::folder_variables(host) {
        if job.environment.get(name).map(Path::new) != Some(&value) {
            let message = format!("{name} is {} here, but not in the service", value.display());
            section.note(message, REINSTALL);
        }
    }
    let config = job.command.iter().skip_while(|word| *word != "--config").nth(1);
    if let Some(config) = config.filter(|config| file.as_deref() != Some(Path::new(config))) {
        section.note(
            format!("the service reads {config}, which was not checked"),
            "give doctor that file with --config",
        );
    }
}
