//! The flags that start Codex as an earlier thread ran.

use serde::Deserialize;

use super::preferences::Config;
use super::record::Record;
use crate::agents::shared::discovery::cache::SettingsFile;
use crate::agents::shared::flags::Takes::{Nothing, One};
use crate::agents::shared::flags::{self, Flag, Known};
use crate::model::observed::Observed;
use crate::system::follow::{self, Fold};

const KEPT: &[Known] = &[
    (&["--add-dir"], One),
    (&["--approve-for-me"], Nothing),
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
const BYPASS: &str = "--dangerously-bypass-approvals-and-sandbox";
const EFFORT: &str = "model_reasoning_effort";

/// What its last turn ran under.
#[derive(Default)]
struct Permissions(Option<(String, String)>);

impl Fold for Permissions {
    type Context<'a> = ();

    fn feed(&mut self, line: &[u8], _: bool, (): ()) -> Option<()> {
        #[derive(Default, Deserialize)]
        struct Sandbox {
            #[serde(rename = "type", alias = "mode")]
            kind: String,
        }
        let Record { kind, payload, .. } = Record::parse(line)?;
        if kind.name() == "turn_context" {
            let sandbox: Sandbox = payload.sandbox_policy.get().unwrap_or_default();
            self.0 = Some((payload.approval_policy.name().to_owned(), sandbox.kind));
        }
        Some(())
    }

    fn has_enough(&self) -> bool {
        self.0.is_some()
    }
}

pub fn flags(Observed { session, facts }: &Observed, arguments: &[String]) -> Vec<Flag> {
    let mut flags = flags::kept(arguments, KEPT);
    flags::set(&mut flags, "--model", session.model.clone());
    let Permissions(last) =
        facts.transcript.as_deref().map(|path| follow::read_end(path, ())).unwrap_or_default();
    if let Some((approval, sandbox)) =
        last.filter(|_| flags.iter().all(|flag| flag.name != "--approve-for-me"))
    {
        let among = |value: String, names: &[&str]| names.contains(&&*value).then_some(value);
        flags.retain(|flag| flag.name != BYPASS);
        flags::set(&mut flags, "--ask-for-approval", among(approval, &["on-request", "never"]));
        flags::set(
            &mut flags,
            "--sandbox",
            among(sandbox, &["read-only", "workspace-write", "danger-full-access"]),
        );
    }
    // Any `--config` takes Codex off its shared server, so the effort is given only where it must be.
    let saved = facts
        .root
        .as_ref()
        .and_then(|root| Config::read(&root.join("config.toml")).ok()?.model_reasoning_effort);
    let overridden = flags.iter().any(|flag| matches!(flag.name, "--config" | "--profile"));
    if let Some(effort) =
        session.effort.as_ref().filter(|own| overridden || saved.as_ref() != Some(own))
    {
        flags.retain(|flag| {
            flag.values.iter().all(|value| !value.starts_with(&format!("{EFFORT}=")))
        });
        flags.push(Flag::new("--config", format!("{EFFORT}={effort}")));
    }
    // Tokens and headers are in tables.
    for flag in flags.iter_mut().filter(|flag| flag.name == "--config") {
        let in_table = |(key, value): (&str, &str)| {
            key.contains('.')
                || value.contains(['{', '['])
                || value.contains("://")
                || key.ends_with("token")
        };
        flag.hidden =
            flag.values.iter().any(|setting| setting.split_once('=').is_none_or(in_table));
    }
    flags
}
