//! `doctor`: looks at everything that the watchdog depends on. It changes nothing.

mod bundle;
mod daemon;
mod findings;
mod hosts;
mod phone;
mod reach;
mod sessions;

use std::process::ExitCode;

use anyhow::Result;
use rustix::fs::Access;

use self::findings::{Area, Findings, Section};
use crate::api::Client;
use crate::cli::{Context, print_json};
use crate::settings::Resolved;
use crate::settings::reload::LiveSettings;

#[derive(clap::Args)]
pub struct Args {
    /// Also try the notifier and each push and hook, through the daemon if one runs
    #[arg(long)]
    test_notification: bool,
    /// Print a report to attach to a bug, with no conversation, name, path, URL or token in it
    #[arg(long)]
    bundle: bool,
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let mut findings = Findings::default();
    let live = LiveSettings::load(context.origin.clone(), true)?;
    check_settings(&live, findings.section(Area::Settings));
    check_storage(&live.current, findings.section(Area::Settings));

    let client = Client::for_command(live.clone());
    let (settings, diagnosis) = (client.settings(), client.diagnose());
    sessions::check_agents(&diagnosis.agents, settings, findings.section(Area::Agents));
    sessions::check_sessions(&diagnosis, settings, findings.section(Area::Sessions));
    let published = daemon::check(&live, findings.section(Area::Daemon));
    daemon::check_sleep(&live, findings.section(Area::Daemon));
    hosts::check(&client, published.as_ref(), findings.section(Area::Hosts));
    reach::check_problems(&diagnosis.problems, published.as_ref(), &mut findings);
    reach::check_terminals(&diagnosis, published.as_ref(), findings.section(Area::Terminals));
    let has_hooks = !(settings.hooks.is_empty() && settings.push.is_empty());
    let notifications = findings.section(Area::Notifications);
    reach::check_notifications(&diagnosis.notifiers, has_hooks, notifications);
    phone::check(&client, notifications);
    if args.test_notification {
        reach::send_test(&client, notifications);
    }
    if !args.bundle {
        return findings.print(context);
    }
    let text = bundle::text(&client, &live.current, &diagnosis, published.as_ref(), &findings);
    if context.json {
        print_json(&serde_json::json!({"bundle": text}))?;
    } else {
        say!("{text}");
    }
    Ok(ExitCode::SUCCESS)
}

fn check_settings(live: &LiveSettings, section: &mut Section) {
    let source = match (&live.error, &live.origin.file) {
        (Some(error), _) => {
            return section.fault(format!("config file {}: {}", error.path, error.message),
                "correct the file, or delete it to go back to the defaults; the checks below use the defaults",
            );
        }
        (None, Some(file)) if file.exists() => format!("{} is valid", file.display()),
        (None, Some(file)) => format!("there is no {}, so the defaults apply", file.display()),
        (None, None) => "no file is read".into(),
    };
    section.ok(format!("{source}: {}", live.current.settings.summary()));
    if live.current.settings.dry_run {
        section.note(
            "dry-run is on, so nobody is notified and nothing is sent",
            "agent-watchdog config unset dry-run",
        );
    }
}

fn check_storage(resolved: &Resolved, section: &mut Section) {
    for (key, file) in
        [("state-file", &resolved.state_file), ("status-file", &resolved.status_file)]
    {
        let Some(folder) = file.ancestors().skip(1).find(|path| path.exists()) else { continue };
        if file.is_dir()
            || !folder.is_dir()
            || rustix::fs::access(folder, Access::WRITE_OK).is_err()
        {
            section.fault(
                format!("{} cannot be written", file.display()),
                format!("check {}, or set {key} to another place", folder.display()),
            );
        }
    }
}
