//! Which session or subagent a person means by a name.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use crate::model::observed::Observed;
use crate::model::session::Session;
use crate::model::text;

/// The one session that `name` means: its id, a prefix of it, its short id or its folder's name.
pub fn resolve<'a>(sessions: &'a [Observed], name: &str) -> Result<&'a Observed> {
    let exact = |session: &Session| {
        session.session_id.eq_ignore_ascii_case(name) || session.short_id.eq_ignore_ascii_case(name)
    };
    let in_folder = |session: &Session| {
        let name = name.trim_end_matches('/');
        session.project() == name || session.cwd.as_deref() == Some(name)
    };
    let loose =
        |session: &Session| !name.is_empty() && (session.answers_to(name) || in_folder(session));
    let matching = |test: &dyn Fn(&Session) -> bool| {
        sessions.iter().filter(|observed| test(&observed.session)).collect::<Vec<_>>()
    };
    let mut candidates = Some(matching(&exact))
        .filter(|found| !found.is_empty())
        .unwrap_or_else(|| matching(&loose));
    if candidates.iter().any(|observed| !observed.session.is_ended()) {
        candidates.retain(|observed| !observed.session.is_ended());
    }
    match candidates[..] {
        [] => {
            let live = matching(&|session| !session.is_ended());
            let folders: BTreeSet<String> = live
                .iter()
                .take(12)
                .map(|observed| text::clean(observed.session.project()))
                .collect();
            let hint = if folders.is_empty() {
                String::new()
            } else {
                format!("try {}, or ", Vec::from_iter(folders).join(", "))
            };
            bail!("no session matches {name:?}; {hint}see `agent-watchdog status --all`")
        }
        [only] => Ok(only),
        _ => {
            let row = |Observed { session, .. }: &&Observed| {
                let (cwd, title) = (
                    session.cwd.as_deref().unwrap_or_default(),
                    session.title.as_deref().unwrap_or_default(),
                );
                text::clean(&format!(
                    "  {}  {}  {}  {cwd}  {title}",
                    session.session_id, session.provider, session.lifecycle
                ))
            };
            let rows: BTreeSet<String> = candidates.iter().map(row).collect();
            bail!(
                "{name:?} matches {} sessions; give an id:\n{}",
                rows.len(),
                Vec::from_iter(rows).join("\n")
            )
        }
    }
}

/// As [`resolve`], and then the subagent that `subagent` means by its id, either end of it, its name or its task.
pub fn resolve_with_subagent<'a>(
    sessions: &'a [Observed],
    name: &str,
    subagent: Option<&str>,
) -> Result<(&'a Observed, Option<String>)> {
    let owner = sessions
        .iter()
        .find(|observed| observed.session.descendants().iter().any(|child| child.id == name));
    let (observed, wanted) = match (owner, subagent) {
        (Some(owner), None) => (owner, name),
        (_, Some(wanted)) => (resolve(sessions, name)?, wanted),
        (None, None) => return Ok((resolve(sessions, name)?, None)),
    };
    let mut matching = observed.session.descendants();
    matching.retain(|child| {
        child.id.starts_with(wanted)
            || child.id.ends_with(wanted)
            || child.name.iter().chain(&child.task).any(|label| label.eq_ignore_ascii_case(wanted))
    });
    match matching[..] {
        [only] if !wanted.is_empty() => Ok((observed, Some(only.id.clone()))),
        _ => bail!(
            "{wanted:?} matches {} subagents; `agent-watchdog inspect {}` lists them",
            matching.len(),
            observed.session.short_id
        ),
    }
}
