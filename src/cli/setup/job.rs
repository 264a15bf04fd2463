//! What the service runs, and in what environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::api::setup;
use crate::cli::Context;
use crate::cli::watch::SERVICE_VARIABLE;
use crate::model::settings::Settings;
use crate::system::desktop::Notifier;
use crate::system::host::LocalHost;
use crate::system::service::{Job, path_text};

const USUAL_PATH: [&str; 4] = ["/opt/homebrew/bin", "/usr/local/bin", "/usr/bin", "/bin"];
/// Variables that are copied from the shell into a job only when they hold absolute paths.
const XDG_VARIABLES: [&str; 2] = ["XDG_CONFIG_HOME", "XDG_STATE_HOME"];

/// The daemon's command line. It has no setting flags, which would override the settings file.
pub fn daemon_command(context: &Context, no_status_file: bool) -> Result<Vec<String>> {
    let mut command = base_command(context, "watch")?;
    command.extend(no_status_file.then(|| "--no-status-file".into()));
    command.extend(context.json.then(|| "--json".into()));
    command.push("--tolerate-config-error".into());
    Ok(command)
}

fn base_command(context: &Context, verb: &str) -> Result<Vec<String>> {
    let host = context.host();
    let mut command = vec![path_text(&host.own_program()?)?, verb.into()];
    match &context.origin.file {
        None => command.push("--no-config".into()),
        Some(file) if *file == host.config_file() => {}
        Some(file) => command.extend(["--config".into(), path_text(file)?]),
    }
    Ok(command)
}

/// The dashboard's job. It gets this shell's whole `PATH`, because the dashboard starts agents.
pub fn dashboard(context: &Context, settings: &Settings) -> Result<Job> {
    let (host, mut command) = (context.host(), base_command(context, "dashboard")?);
    command.extend(["--attach", "--no-open", "--tolerate-config-error"].map(String::from));
    let (mut environment, usual) = (environment(host, settings)?, search_path(host, settings)?);
    let path =
        std::env::join_paths(host.search_path().into_iter().chain(std::env::split_paths(&usual)))?;
    environment.insert("PATH".into(), path_text(path.as_ref())?);
    Ok(Job { command, environment })
}

pub fn daemon(command: Vec<String>, host: &LocalHost, settings: &Settings) -> Result<Job> {
    let mut environment = environment(host, settings)?;
    environment.insert(SERVICE_VARIABLE.into(), "1".into());
    Ok(Job { command, environment })
}

pub fn menubar(program: &Path, host: &LocalHost, settings: &Settings) -> Result<Job> {
    Ok(Job { command: vec![path_text(program)?], environment: environment(host, settings)? })
}

/// The environment variables set in this shell that relocate a folder that the daemon must find.
pub fn folder_variables(host: &LocalHost) -> impl Iterator<Item = (&'static str, PathBuf)> {
    let xdg = XDG_VARIABLES
        .into_iter()
        .filter(|name| host.var(name).is_some_and(|value| Path::new(value).is_absolute()));
    let roots = setup::path_variables().into_iter();
    roots.chain(xdg).filter_map(|name| Some((name, host.path_var(name)?)))
}

fn environment(host: &LocalHost, settings: &Settings) -> Result<BTreeMap<String, String>> {
    folder_variables(host)
        .chain([("HOME", host.home.clone()), ("PATH", search_path(host, settings)?)])
        .map(|(name, value)| Ok((name.to_owned(), path_text(&value)?)))
        .collect()
}

/// The job's `PATH`: the folders of cmux and this program, then those of any other tool that is in
/// an unusual place, then the usual folders.
fn search_path(host: &LocalHost, settings: &Settings) -> Result<PathBuf> {
    let folder_of = |program: &PathBuf| program.parent().map(Path::to_owned);
    let usual = USUAL_PATH.map(PathBuf::from);
    let (wrapping, others): (Vec<_>, Vec<_>) = setup::terminal_programs(host, settings)
        .into_iter()
        .partition(|(info, _)| info.wraps_agents);
    let this_program = host.own_program()?;
    let first =
        wrapping.iter().map(|(_, program)| program).chain([&this_program]).filter_map(folder_of);
    let unusual = others
        .into_iter()
        .map(|(_, program)| program)
        .chain(Notifier::ALL.iter().filter_map(|notifier| host.find_program(notifier.program())))
        .filter_map(|program| folder_of(&program))
        .filter(|folder| !usual.contains(folder));
    let mut folders = Vec::new();
    for folder in first.chain(unusual).chain(usual.clone()) {
        // A folder with a colon in its name cannot be put on PATH.
        if !folders.contains(&folder) && !folder.to_string_lossy().contains(':') {
            folders.push(folder);
        }
    }
    Ok(std::env::join_paths(folders)?.into())
}
