//! Which session or subagent a person means by a name.

use std::collections::BTreeSet;

use super::Client;
use crate::engine::observe::Depth;
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::ids::{SessionId, Target};
use crate::model::node::Node;
use crate::model::observed::Observed;
use crate::model::request::Query;
use crate::model::session::{Session, Subagent};
use crate::model::text;

/// A name shorter than this too often matches the start of a session's id by chance.
const SURE_PREFIX: usize = 4;

impl Client {
    pub fn resolve(&self, name: &str) -> ApiResult<SessionId> {
        Ok(self.resolve_target(name, None)?.session_id)
    }

    /// Resolves a session and optionally one of its subagents. `name` may also be a subagent's id.
    pub fn resolve_target(&self, name: &str, subagent: Option<&str>) -> ApiResult<Target> {
        self.query(Query::Resolve { name: name.into(), subagent: subagent.map(Into::into) })
    }

    pub(super) fn resolve_here(&self, name: &str, subagent: Option<&str>) -> ApiResult<Target> {
        let sessions = self.glance();
        let found = resolve_target(&sessions, name, subagent);
        if found.is_ok() || resolve(&sessions, name).is_ok() {
            return found;
        }
        found.or_else(|error| match self.old_sessions(name, &error) {
            old if old.is_empty() => Err(self.with_host_hint(error, name)),
            old => resolve_target(&old, name, subagent),
        })
    }

    /// After `error`, finds the sessions of any age whose id `name` may be.
    fn old_sessions(&self, name: &str, error: &ApiError) -> Vec<Observed> {
        if error.kind != ErrorKind::NotFound || name.len() < SURE_PREFIX {
            return Vec::new();
        }
        let mut transcripts = self.transcripts_of(&[name]);
        // A file's name also has a date, which a few digits can match by chance.
        transcripts.retain(|(agent, path)| {
            agent.owner(path).is_some_and(|owner| owner.session().answers_to(name))
        });
        if transcripts.is_empty() {
            return Vec::new();
        }
        self.scan_with(transcripts, self.settings(), Depth::GLANCE)
    }

    /// Adds to a `NotFound` error how to name a remote session, which a bare name never matches.
    fn with_host_hint(&self, error: ApiError, name: &str) -> ApiError {
        match self.settings().hosts.first() {
            Some(host) if error.kind == ErrorKind::NotFound => {
                let example = host.mark(name);
                error
                    .kind
                    .because(format!("{error}. To name a session on another host, write {example}"))
            }
            _ => error,
        }
    }

    /// As [`Self::resolve`], but settles an ambiguous name in favour of the session with a handoff.
    pub fn resolve_with_handoff(&self, name: &str) -> ApiResult<SessionId> {
        if self.is_remote(name) {
            return self.resolve(name);
        }
        let mut sessions = self.glance();
        if resolve(&sessions, name).is_err_and(|error| error.kind == ErrorKind::NotFound) {
            sessions = self.glance_with_old();
        }
        let id = |sessions: &[Observed]| {
            resolve(sessions, name).map(|found| found.session.session_id.clone())
        };
        id(&sessions).or_else(|error| {
            sessions.retain(|observed| observed.session.handoff.is_some());
            id(&sessions).or_else(|_| id(&self.old_sessions(name, &error))).map_err(|_| error)
        })
    }
}

/// Finds the one session that `name` means: by its id, an id prefix, its short id or its folder's
/// name, or else by its name, title, branch or pane.
fn resolve<'a>(sessions: &'a [Observed], name: &str) -> ApiResult<&'a Observed> {
    let exact = |session: &Session| {
        session.session_id.eq_ignore_ascii_case(name) || session.short_id.eq_ignore_ascii_case(name)
    };
    let in_folder = |session: &Session| {
        let name = name.trim_end_matches('/');
        session.project() == name || session.cwd.as_deref() == Some(name)
    };
    let loose =
        |session: &Session| !name.is_empty() && (session.answers_to(name) || in_folder(session));
    let is_launch_id = |id: &str| id == name || id.get(..8) == Some(name);
    let same = |word: &String| word.to_lowercase() == name.to_lowercase();
    let tests: [&dyn Fn(&Observed) -> bool; 4] = [
        &|Observed { session, facts }| {
            exact(session) || facts.launch_id.as_deref().is_some_and(is_launch_id)
        },
        &|Observed { session, .. }| loose(session),
        &|Observed { session, facts }| same(&session.name) || facts.given_name.iter().any(same),
        &|Observed { session, .. }| {
            [&session.title, &session.branch, &session.surface_id].into_iter().flatten().any(same)
        },
    ];
    let mut candidates = first_matches(&Vec::from_iter(sessions), &tests);
    for is_past in [Session::is_ended, Session::is_over] {
        if candidates.iter().any(|observed| !is_past(&observed.session)) {
            candidates.retain(|observed| !is_past(&observed.session));
        }
    }
    // An exact name picks one of several sessions in a folder. A live session's name also wins over
    // an ended session's folder, and over a short id prefix.
    let is_weak = |observed: &&Observed| {
        let session = &observed.session;
        let is_chance = name.len() < SURE_PREFIX && !in_folder(session);
        !tests[0](observed) && (session.is_ended() || is_chance)
    };
    let live = || sessions.iter().filter(|observed| !observed.session.is_ended());
    let named: Vec<_> = live().filter(|observed| observed.session.name == name).collect();
    if let [only] = named[..]
        && (candidates.len() > 1 || candidates.iter().all(is_weak))
    {
        return Ok(only);
    }
    match candidates[..] {
        [] => {
            let names = live().take(12).map(|observed| usable_name(&observed.session, sessions));
            let hint = suggestion(names.collect());
            Err(ErrorKind::NotFound.because(format!(
                "no session matches {name:?}; {hint}see `agent-watchdog status --all`"
            )))
        }
        [only] => Ok(only),
        _ => {
            let rows: BTreeSet<_> = candidates.iter().map(|found| row(&found.session)).collect();
            Err(ErrorKind::Ambiguous.because(format!(
                "{name:?} matches {} sessions; give a name or an id:\n{}",
                rows.len(),
                Vec::from_iter(rows).join("\n")
            )))
        }
    }
}

/// Tries the tests in order, and returns the matches of the first test that has any.
fn first_matches<'a, T>(items: &[&'a T], tests: &[&dyn Fn(&T) -> bool]) -> Vec<&'a T> {
    let test = tests.iter().find(|test| items.iter().any(|item| test(item)));
    items.iter().copied().filter(|item| test.is_some_and(|test| test(item))).collect()
}

/// Returns the session's name, or its short id if another session's id or folder has that name.
fn usable_name(session: &Session, all: &[Observed]) -> String {
    let Session { name, short_id, .. } = session;
    let shadowed = all.iter().any(|Observed { session: other, .. }| {
        other.session_id != session.session_id
            && (other.answers_to(name) || (other.project() == name && session.project() != name))
    });
    text::clean(if shadowed { short_id } else { name })
}

fn row(session: &Session) -> String {
    let Session { name, session_id, provider, .. } = session;
    let state = session.display_state.word();
    let cwd = session.cwd.as_deref().unwrap_or_default();
    let title = session.title.as_deref().unwrap_or_default();
    text::clean(&format!("  {name}  {session_id}  {provider}  {state}  {cwd}  {title}"))
}

fn suggestion(names: BTreeSet<String>) -> String {
    if names.is_empty() {
        return String::new();
    }
    format!("try {}, or ", Vec::from_iter(names).join(", "))
}

/// As [`resolve`], and then finds the subagent that `subagent` means: by its id, or else by its
/// name, its task or either end of its id.
fn resolve_target(sessions: &[Observed], name: &str, subagent: Option<&str>) -> ApiResult<Target> {
    let owner = sessions
        .iter()
        .find(|observed| observed.session.descendants().iter().any(|child| *child.id == *name));
    let (observed, wanted) = match (owner, subagent) {
        (Some(owner), None) => (owner, name),
        (_, Some(wanted)) => (resolve(sessions, name)?, wanted),
        (None, None) => return Ok((&resolve(sessions, name)?.session.session_id).into()),
    };
    let same = |label: &String| label.eq_ignore_ascii_case(wanted);
    let tests: [&dyn Fn(&Subagent) -> bool; 4] = [
        &|child| *child.id == *wanted,
        &|child| child.name.iter().any(same),
        &|child| child.task.iter().any(same),
        &|child| child.id.starts_with(wanted) || child.id.ends_with(wanted),
    ];
    let children = observed.session.descendants();
    let matching = first_matches(&children, &tests);
    match matching[..] {
        [only] if !wanted.is_empty() => {
            Ok(Node { session: &observed.session, subagent: Some(only) }.target())
        }
        _ => {
            let kind = if matching.is_empty() { ErrorKind::NotFound } else { ErrorKind::Ambiguous };
            let names = children.iter().take(12).flat_map(|child| &child.name);
            let names: BTreeSet<String> = names.map(|name| text::clean(name)).collect();
            let hint = if names.len() > matching.len() { suggestion(names) } else { String::new() };
            Err(kind.because(format!(
                "{wanted:?} matches {} subagents; {hint}`agent-watchdog inspect {}` lists them",
                matching.len(),
                observed.session.short_id
            )))
        }
    }
}
