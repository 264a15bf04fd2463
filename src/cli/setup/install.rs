//! `install`: plans and checks everything, then writes and loads the service and verifies it.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::Serialize;

use super::migration::Migration;
use super::{Report, job, menubar_program};
use crate::api;
use crate::cli::{Context, print_json, usage_error, warn};
use crate::model::settings::Settings;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::settings::file::{self, SettingEdit};
use crate::system::files::{self, Durability};
use crate::system::service::{Job, Kind, Manager, Role, Warnings};

#[derive(clap::Args, Default)]
pub struct Args {
    /// Show what would be written, and change nothing
    #[arg(long)]
    print: bool,
    /// The service manager [default: launchd on macOS, else systemd]
    #[arg(long, value_name = "MANAGER")]
    service: Option<Kind>,
    /// Also keep the web dashboard running, on port 4242 of this machine alone
    #[arg(long)]
    dashboard: bool,
    /// Also start this program, a viewer of your own, at login
    #[arg(long, value_name = "PATH")]
    menubar_bin: Option<PathBuf>,
    /// Have the daemon write no status file
    #[arg(long)]
    no_status_file: bool,
}

impl Args {
    pub fn with_dashboard() -> Self {
        Self { dashboard: true, ..Self::default() }
    }
}

#[derive(Serialize)]
struct Document {
    path: String,
    content: String,
}

#[derive(Serialize)]
struct JobFile {
    #[serde(skip)]
    role: Role,
    #[serde(flatten)]
    document: Document,
}

#[derive(Serialize)]
struct Plan {
    service: Kind,
    jobs: Vec<JobFile>,
    notices: Vec<String>,
    warnings: Warnings,
    /// The settings file's path and new content, or `None` if the install leaves it unchanged.
    settings: Option<Document>,
    #[serde(skip)]
    changes: Vec<SettingEdit>,
    /// Where to move an unreadable job file. It is kept because it may hold someone's settings.
    #[serde(skip)]
    rescue: Option<PathBuf>,
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let manager = args.service.unwrap_or(Kind::NATIVE).manager(context.host());
    if !args.print && !context.origin.is_usual() {
        api::settings::may_change(context.host())?;
    }
    let plan = Plan::new(args, context, manager.as_ref())?;
    if !args.print {
        return Report::of(context, |report| plan.carry_out(manager.as_ref(), report));
    }
    if context.json {
        return print_json(&plan);
    }
    plan.print();
    Ok(())
}

impl Plan {
    fn new(args: &Args, context: &Context, manager: &dyn Manager) -> Result<Self> {
        let (host, origin) = (context.host(), &context.origin);
        if let (None, Some(key)) = (&origin.file, origin.flags.keys().next()) {
            return Err(usage_error(format!(
                "install saves {key} in the settings file, and with --no-config there is none; leave one of them out"
            )));
        }
        let viewer = menubar_program(args.menubar_bin.as_deref(), host)?;
        let command = job::daemon_command(context, args.no_status_file)?;

        let (mut migration, mut rescue) = (Migration::default(), None);
        match manager.has(Role::Daemon).then(|| manager.installed_job(Role::Daemon)) {
            None => {}
            Some(Ok(old)) => {
                migration = Migration::plan(&old.command, &command, manager.kind(), origin);
            }
            Some(Err(error)) => {
                let suffix = format!("broken-{}", Timestamp::now().millis());
                let aside = rescue.insert(manager.file(Role::Daemon).with_added_extension(&suffix));
                migration.notices.push(format!("kept {}, since {error:#}", aside.display()));
            }
        }
        let Migration { mut changes, notices } = migration;
        changes.extend(origin.flags.iter().map(|(key, value)| (key.clone(), Some(value.clone()))));
        let (settings, settings_file) = settings_after(&changes, context)?;

        let job_file = |role, job: Job| -> Result<JobFile> {
            let document = Document::new(&manager.file(role), manager.render(role, &job)?);
            Ok(JobFile { role, document })
        };
        let mut jobs = vec![job_file(Role::Daemon, job::daemon(command, host, &settings)?)?];
        if args.dashboard || manager.has(Role::Dashboard) {
            jobs.push(job_file(Role::Dashboard, job::dashboard(context, &settings)?)?);
        }
        if let Some(viewer) = viewer {
            jobs.push(job_file(Role::Menubar, job::menubar(&viewer, host, &settings)?)?);
        }
        let json_warning = "--json also goes to the daemon, which will fill the service's log with snapshots; install without it to stop that";
        Ok(Self {
            service: manager.kind(),
            jobs,
            notices,
            warnings: context.json.then(|| json_warning.into()).into_iter().collect(),
            settings: settings_file,
            changes,
            rescue,
        })
    }

    fn print(&self) {
        for job in &self.jobs {
            say!("{}", job.document.content.trim_end());
        }
        for notice in &self.notices {
            say!("would have {}", text::clean(notice));
        }
        if let Some(Document { path, content }) = &self.settings {
            say!("would write {}:\n{}", text::clean(path), content.trim_end());
        }
        warn(&self.warnings);
    }

    fn carry_out(self, manager: &dyn Manager, report: &mut Report) -> Result<()> {
        manager.reach()?;
        report.warnings = self.warnings;
        // Settings are saved first, because the old job file may hold the only other copy of them.
        if let Some(Document { path, .. }) = &self.settings {
            api::settings::save(Path::new(path), &self.changes)?;
            report.done.push(format!("wrote {path}"));
        }
        if let Some(aside) = &self.rescue {
            std::fs::rename(manager.file(Role::Daemon), aside)
                .with_context(|| format!("cannot write {}", aside.display()))?;
        }
        report.done.extend(self.notices);
        for JobFile { role, document: Document { path, content } } in self.jobs {
            files::write_atomic(Path::new(&path), content.as_bytes(), Durability::Synced)
                .with_context(|| format!("cannot write {path}"))?;
            report.done.push(format!("wrote {path}"));
            manager.load(role, &mut report.warnings)?;
            report.done.push(format!("{} is {}", manager.name(role), manager.verify(role)?));
        }
        report.done.push("`agent-watchdog doctor` shows what the daemon can reach".into());
        Ok(())
    }
}

impl Document {
    /// Converting `path` lossily is safe: planning fails on a non-UTF-8 path, so none is written.
    fn new(path: &Path, content: String) -> Self {
        Self { path: path.to_string_lossy().into_owned(), content }
    }
}

/// The settings that the daemon will have, and the new settings file if `changes` alter it.
fn settings_after(
    changes: &[SettingEdit],
    context: &Context,
) -> Result<(Settings, Option<Document>)> {
    let path = match &context.origin.file {
        Some(path) if !changes.is_empty() => path,
        _ => return Ok((context.settings()?.current.settings, None)),
    };
    let merged = file::edited(path, changes)?;
    let settings = context.origin.resolve(&merged)?.settings;
    let differs = merged != file::read_unchecked(path)?;
    Ok((settings, differs.then(|| Document::new(path, file::render(&merged.into())))))
}
