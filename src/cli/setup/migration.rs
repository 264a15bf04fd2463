//! Moves the settings that an older install put on the job's command line into the settings file.

use serde_json::Value;

use crate::model::settings::{Spec, ValueKind};
use crate::settings::file::SettingEdit;
use crate::settings::{self, Origin, flags};
use crate::system::service::Kind;

/// The flags that `install` may put on the daemon's command line. None of them is a setting.
const JOB_FLAGS: [&str; 5] =
    ["config", "no-config", "no-status-file", "json", "tolerate-config-error"];

#[derive(Default)]
pub struct Migration {
    pub changes: Vec<SettingEdit>,
    /// What the migration does with each old flag, for the user. Each notice begins with a past
    /// participle, so that `--print` can put "would have" before it.
    pub notices: Vec<String>,
}

/// One flag, with the values of all its occurrences.
struct Flag<'a> {
    name: &'a str,
    values: Vec<&'a str>,
}

impl Migration {
    pub fn plan(old: &[String], new: &[String], kind: Kind, origin: &Origin) -> Self {
        let holder = match kind {
            Kind::Launchd => "the launch agent",
            Kind::Systemd => "the unit",
        };
        let (mut migration, kept) = (Self::default(), flags_of(new));
        for flag in flags_of(old) {
            if !JOB_FLAGS.contains(&flag.name) {
                migration.move_setting(&flag, holder, origin);
            } else if !kept.iter().any(|new| new.name == flag.name) {
                migration.notices.push(format!(
                    "dropped {flag} from {holder}: give it to install again to keep it"
                ));
            }
        }
        migration
    }

    fn move_setting(&mut self, flag: &Flag<'_>, holder: &str, origin: &Origin) {
        let notice = match (flag.setting(origin), origin.file.as_deref()) {
            (Err(why), _) => format!("skipped {flag} from {holder}: {why}"),
            (Ok(_), None) => format!(
                "dropped {flag}: written into the service by an older install, and --no-config leaves no file to move it to"
            ),
            (Ok(_), Some(file)) if file.exists() => format!(
                "dropped {flag}: written into the service by an older install, and {} already manages settings",
                file.display()
            ),
            (Ok((key, value)), Some(file)) => {
                if let Some(given) = origin.flags.get(key) {
                    let given = as_flag(key, given);
                    format!("replaced {flag} from {holder} with {given} in {}", file.display())
                } else {
                    self.changes.push((key.into(), Some(value)));
                    format!("moved {flag} from {holder} into {}", file.display())
                }
            }
        };
        self.notices.push(notice);
    }
}

fn as_flag(key: &str, value: &Value) -> String {
    match value {
        Value::Bool(true) => format!("--{key}"),
        Value::Bool(false) => format!("--no-{key}"),
        value => format!("--{key} {}", settings::shown(value)),
    }
}

impl Flag<'_> {
    fn setting(&self, origin: &Origin) -> Result<(&'static str, Value), String> {
        let toggle = |name| Spec::find(name).filter(|spec| spec.kind == ValueKind::Toggle);
        if let Some(spec) = self.name.strip_prefix("no-").and_then(toggle) {
            return Ok((spec.key, false.into()));
        }
        let spec = Spec::find(self.name).ok_or("this release has no such setting")?;
        if spec.kind == ValueKind::Toggle && self.values.is_empty() {
            return Ok((spec.key, true.into()));
        }
        let value = flags::parse(spec, &self.values, &origin.host);
        Ok((spec.key, value.map_err(|error| error.message)?))
    }
}

impl std::fmt::Display for Flag<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let between = format!(" --{} ", self.name);
        f.write_str(format!("--{} {}", self.name, self.values.join(&between)).trim_end())
    }
}

/// Parses the flags after `watch`. A word that does not begin with `--` is taken as a value.
fn flags_of(command: &[String]) -> Vec<Flag<'_>> {
    let mut words = command.iter().skip_while(|word| *word != "watch").skip(1).peekable();
    let mut flags: Vec<Flag<'_>> = Vec::new();
    while let Some(word) = words.next() {
        let word = word.trim_start_matches('-');
        let (name, value) = match word.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (word, words.next_if(|next| !next.starts_with("--")).map(String::as_str)),
        };
        match flags.iter_mut().find(|flag| flag.name == name) {
            Some(flag) => flag.values.extend(value),
            None => flags.push(Flag { name, values: value.into_iter().collect() }),
        }
    }
    flags
}
