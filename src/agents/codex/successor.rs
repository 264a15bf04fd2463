//! The flags that start a new Codex with the same settings as the thread that it replaces.

use super::permissions::{
    FULL_ACCESS, Permissions, READ_ONLY, SANDBOXES, SandboxAccess, WORKSPACE,
};
use super::preferences::{self, Config};
use crate::agents::shared::discovery::cache::SettingsFile;
use crate::agents::shared::flags::Takes::{Nothing, One};
use crate::agents::shared::flags::{self, Flag, InheritedFlags, KnownFlag};
use crate::model::observed::Observed;
use crate::system::follow;
use crate::system::process::Launch;

pub const KEPT: &[KnownFlag] = &[
    (&["--add-dir"], One),
    (&[APPROVE_FOR_ME], Nothing),
    (&["--ask-for-approval", "-a"], One),
    (&["--config", "-c"], One),
    (&[BYPASS, "--yolo"], Nothing),
    (&["--disable"], One),
    (&["--enable"], One),
    (&["--local-provider"], One),
    (&["--model", "-m"], One),
    (&["--no-alt-screen"], Nothing),
    (&["--no-daemon"], Nothing),
    (&["--oss"], Nothing),
    (&["--profile", "-p"], One),
    (&["--sandbox", "-s"], One),
    (&["--search"], Nothing),
    (&["--strict-config"], Nothing),
];
pub const APPROVE_FOR_ME: &str = "--approve-for-me";
pub const BYPASS: &str = "--dangerously-bypass-approvals-and-sandbox";
/// Flags that can be dropped silently: they choose a thread or a folder, or cmux adds them.
const HARMLESS: &[&str] =
    &["--all", "--cd", "--dangerously-bypass-hook-trust", "--image", "--last"];
const NETWORK: &str = "sandbox_workspace_write.network_access";
const REVIEWER: &str = "approvals_reviewer";
const EFFORT: &str = "model_reasoning_effort=";

/// The user's flags. Those of cmux's wrapper go: it adds them again, and some name the old surface.
fn user_flags(launch: &Launch) -> Vec<Flag> {
    let is_hook = |value: &String| value.starts_with("hooks.") && value.contains("cmux");
    let is_server = |value: &String| value.starts_with("mcp_servers.cmux-");
    let mut flags = flags::kept(&launch.arguments, KEPT);
    let had_hooks = launch.arguments.iter().any(is_hook);
    let is_wrapped = had_hooks
        || launch.arguments.iter().any(is_server)
        || launch.variables.contains_key("CMUX_CODEX_PID");
    flags.retain(|flag| !flag.values.iter().any(|value| is_hook(value) || is_server(value)));
    // The wrapper's flags come first. The same flag further on is the user's.
    for (name, value, is_cmuxs) in
        [("--disable", "computer_use", is_wrapped), ("--enable", "hooks", had_hooks)]
    {
        if is_cmuxs && flags.first() == Some(&Flag::new(name, value)) {
            flags.remove(0);
        }
    }
    flags
}

pub fn carry_over(Observed { session, facts }: &Observed, launch: &Launch) -> InheritedFlags {
    let mut lost = flags::unknown(&launch.arguments, KEPT, HARMLESS);
    let mut flags = user_flags(launch);
    flags::set(&mut flags, "--model", session.model.clone());
    let Permissions { has_turn, approval, sandbox, reviewer, is_planning, profile, reach } =
        facts.transcript.as_deref().map(|path| follow::read_end(path, ())).unwrap_or_default();
    if is_planning {
        lost.push("Plan mode".into());
    }
    // `--sandbox` replaces a profile of the user's own, which may forbid more than any sandbox does.
    if let Some(own) = profile.filter(|id| !id.starts_with(':')) {
        lost.push(format!("its permission profile {own}"));
    }
    flags.retain(|flag| !(reviewer == "user" && flag.name == APPROVE_FOR_ME));
    if has_turn && flags.iter().all(|flag| flag.name != APPROVE_FOR_ME) {
        // Older Codex releases have approval policies that ask more often, and that no flag accepts
        // now. A read-only sandbox with `on-request` stands in for them.
        let (approval, sandbox) = match (&*approval, &*sandbox) {
            known @ ("on-request" | "never" | "", _) => known,
            _ => ("on-request", READ_ONLY),
        };
        flags.retain(|flag| ![BYPASS, "--ask-for-approval"].contains(&flag.name));
        let among = |value: &str, names: &[&str]| names.contains(&value).then(|| value.to_owned());
        flags::set(&mut flags, "--ask-for-approval", among(approval, &["on-request", "never"]));
        flags::set(&mut flags, "--sandbox", among(sandbox, &SANDBOXES));
    }
    // Any `--config` keeps Codex off its shared server, so the effort is passed only if needed.
    let config = facts.root.as_ref().and_then(|root| Config::read(&root.join("config.toml")).ok());
    let saved = config.as_ref().and_then(|config| config.model_reasoning_effort.clone());
    let overridden = flags.iter().any(|flag| matches!(flag.name, "--config" | "--profile"));
    if let Some(effort) = &session.effort
        && (overridden || saved != session.effort)
    {
        drop_effort(&mut flags);
        flags.push(Flag::new("--config", format!("{EFFORT}{effort}")));
    }
    hide_secrets(&mut flags);
    if let Some(root) = &facts.root {
        let (layers, _) = preferences::for_new_thread(root, session.cwd.as_deref(), launch);
        if sandbox == WORKSPACE {
            flags.extend(reach_flags(&reach, &layers));
        }
        let is_closed = sandbox == WORKSPACE && reach.would_gain_network(&layers);
        if overridden && !is_closed {
            flags.extend(network_flag(&layers, config.as_ref()));
        }
        flags.extend(reviewer_flag(&reviewer, &layers, config.as_ref()));
    }
    InheritedFlags { flags, lost }
}

/// Hides the settings that could hold a secret. Tokens and headers are set in tables.
fn hide_secrets(flags: &mut [Flag]) {
    let may_be_secret = |(key, value): (&str, &str)| {
        key.contains('.')
            || value.contains(['{', '['])
            || value.contains("://")
            || key.ends_with("token")
    };
    for flag in flags.iter_mut().filter(|flag| flag.name == "--config") {
        flag.hidden =
            flag.values.iter().any(|setting| setting.split_once('=').is_none_or(may_be_secret));
    }
}

/// Returns a flag that names the network outright, if a profile or a table has opened it and the
/// user's `usual` settings have not. `narrow` can then close it.
fn network_flag(layers: &[Config], usual: Option<&Config>) -> Option<Flag> {
    let opens_network = |layers: &[Config]| SandboxAccess::default().would_gain_network(layers);
    let is_usual = usual.is_some_and(|usual| opens_network(std::slice::from_ref(usual)));
    (opens_network(layers) && !is_usual).then(|| Flag::new("--config", format!("{NETWORK}=true")))
}

/// Returns the flag that keeps the thread's reviewer. An automatic reviewer is named outright, so
/// that `narrow` can take it away, unless it is the one in the user's `usual` settings.
fn reviewer_flag(recorded: &str, layers: &[Config], usual: Option<&Config>) -> Option<Flag> {
    let configured = layers.iter().find_map(|layer| layer.approvals_reviewer.as_deref());
    let is_automatic = |reviewer: &str| reviewer != "user";
    let chosen = Some(recorded).filter(|it| !it.is_empty()).or(configured).unwrap_or("user");
    let is_needed = if is_automatic(chosen) {
        usual.and_then(|usual| usual.approvals_reviewer.as_deref()) != Some(chosen)
    } else {
        configured.is_some_and(is_automatic)
    };
    is_needed.then(|| Flag::new("--config", format!("{REVIEWER}={chosen}")))
}

/// Returns the flags that keep a workspace sandbox to what it `held`, where the settings allow more.
fn reach_flags(held: &SandboxAccess, layers: &[Config]) -> Vec<Flag> {
    let setting = |text: &str| Flag::new("--config", format!("sandbox_workspace_write.{text}"));
    let mut flags = Vec::new();
    if held.would_gain_network(layers) {
        flags.push(setting("network_access=false"));
    }
    if held.would_gain_folders(layers) {
        let roots: Vec<_> = held.writable_roots.iter().map(|root| root.to_string_lossy()).collect();
        flags.push(setting(&format!("writable_roots={}", serde_json::json!(roots))));
    }
    flags
}

pub fn drop_effort(flags: &mut Vec<Flag>) {
    flags.retain(|flag| flag.values.iter().all(|value| !value.starts_with(EFFORT)));
}

pub fn narrow(flags: &mut Vec<Flag>) -> bool {
    let before = flags.len();
    flags.retain(|flag| {
        ![BYPASS, APPROVE_FOR_ME].contains(&flag.name)
            && *flag != Flag::new("--sandbox", FULL_ACCESS)
    });
    let has_dropped = flags.len() < before;
    let mut has_changed = has_dropped;
    for setting in
        flags.iter_mut().filter(|flag| flag.name == "--config").flat_map(|flag| &mut flag.values)
    {
        if setting.trim_start().starts_with(REVIEWER) && !setting.contains("user") {
            *setting = format!("{REVIEWER}=user");
            has_changed = true;
        } else if setting.trim_start().starts_with(NETWORK) && setting.contains("true") {
            *setting = format!("{NETWORK}=false");
            has_changed = true;
        }
    }
    // With no sandbox named, the one in the user's settings would apply.
    if flags.iter().all(|flag| flag.name != "--sandbox") {
        flags::set(flags, "--ask-for-approval", Some("on-request".into()));
        flags.push(Flag::new("--sandbox", if has_dropped { WORKSPACE } else { READ_ONLY }));
    }
    has_changed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrowed_successor_loses_automatic_review_in_its_config_form_too() {
        let mut flags = vec![Flag::new("--config", "approvals_reviewer=\"auto_review\"")];
        assert!(narrow(&mut flags));
        assert_eq!(flags[0].values, ["approvals_reviewer=user"]);
        assert!(!narrow(&mut flags));
    }

    #[test]
    fn a_narrowed_successor_loses_the_network_that_a_flag_opened() {
        let (root, mut old) = (tempfile::tempdir().unwrap(), Observed::default());
        old.facts.root = Some(root.path().into());
        for setting in
            [&format!("{NETWORK} = true"), "sandbox_workspace_write={network_access=true}"]
        {
            let arguments = ["codex", "-c", setting].map(String::from).into();
            let mut flags = carry_over(&old, &Launch { arguments, ..Launch::default() }).flags;
            assert!(narrow(&mut flags), "{setting}");
            let last = flags.iter().rfind(|flag| flag.name == "--config").unwrap();
            assert_eq!(last.values, [format!("{NETWORK}=false")]);
        }
    }
}
