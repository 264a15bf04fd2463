//! Follows the edits, commits and pull requests in the transcripts of a session and its subagents.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::ops::ControlFlow;
use std::path::{Component, Path, PathBuf};

use memchr::memmem::Finder;

use super::activity::{Activity, CallOutcome};
use super::patched::{Patch, PatchedFile};
use crate::agents::Agent;
use crate::model::changeset::{Changeset, Commit, FileChange, PullRequest};
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::files;

/// Text that a line has if it shows a commit, or the command or the address of a pull request.
const GIT_SIGNS: [&str; 3] = [" changed, ", OPENS_PULL_REQUEST, "/pull/"];
const OPENS_PULL_REQUEST: &str = "pr create";

/// Reads one agent's records of edits.
pub trait EditRecords {
    /// Text that every line with an edit has. Other lines are not parsed.
    fn edit_signs(&self) -> &'static [&'static str];

    /// Returns the edits that a line shows to have been made. An edit whose call and result are on
    /// different lines waits in `unconfirmed`.
    fn edits(&self, line: &[u8], unconfirmed: &mut Vec<Edit>) -> Vec<Edit>;
}

pub struct Edit {
    /// The id of the call, which is the same in each copy of the record.
    pub call: String,
    pub at: Option<Timestamp>,
    pub path: PathBuf,
    /// The path that the file had before, if this edit has renamed it.
    pub moved_from: Option<PathBuf>,
    pub patch: Patch,
}

#[derive(Default)]
pub struct EditLog {
    keeps_text: bool,
    cursors: HashMap<PathBuf, u64>,
    /// Hashes of the edits that have been applied, since a subagent's file may repeat its parent's.
    applied: HashSet<u64>,
    unconfirmed: Vec<Edit>,
    /// The calls that open a pull request.
    opening_calls: Vec<String>,
    /// Each edited file by its absolute path, with the time of its latest edit.
    files: BTreeMap<PathBuf, (PatchedFile, Option<Timestamp>)>,
    commits: Vec<Commit>,
    pull_requests: Vec<PullRequest>,
}

impl EditLog {
    /// Without `keeps_text`, the log holds no line of any file, and can make no diff.
    pub fn new(keeps_text: bool) -> Self {
        Self { keeps_text, ..Self::default() }
    }

    /// Reads what the transcripts have gained, and returns whether that had an edit.
    pub fn read(
        &mut self,
        agent: &dyn Agent,
        transcripts: &[PathBuf],
        cwd: &Path,
    ) -> io::Result<bool> {
        let finders =
            |signs: &[&'static str]| signs.iter().copied().map(Finder::new).collect::<Vec<_>>();
        let (edit_signs, git_signs) = (finders(agent.edit_signs()), finders(&GIT_SIGNS));
        let mut edits = Vec::new();
        for path in transcripts {
            // The store may repeat records, and edits that are known are not applied twice.
            let cursor = self.cursors.get(path).copied().unwrap_or_default();
            let mut take = |line: &[u8]| {
                let has_any =
                    |signs: &[Finder<'_>]| signs.iter().any(|sign| sign.find(line).is_some());
                if has_any(&edit_signs) {
                    edits.extend(agent.edits(line, &mut self.unconfirmed));
                }
                if has_any(&git_signs) {
                    self.note_git(agent, line);
                }
                ControlFlow::Continue(())
            };
            match agent.store().read_on(path, cursor, &mut take) {
                Err(error) if files::is_absent(&error) => {}
                cursor => _ = self.cursors.insert(path.clone(), cursor?),
            }
        }
        edits.sort_by_key(|edit| edit.at);
        let has_edits = !edits.is_empty();
        for Edit { call, at, path, moved_from, patch } in edits {
            let path = resolved(&cwd.join(path));
            if self
                .applied
                .insert(text::stable_hash(format!("{call} {}", path.display()).as_bytes()))
            {
                let moved = moved_from.and_then(|old| self.files.remove(&resolved(&cwd.join(old))));
                self.files.extend(moved.map(|file| (path.clone(), file)));
                let (file, edited_at) = self.files.entry(path).or_default();
                file.apply(patch, self.keeps_text);
                *edited_at = at;
            }
        }
        Ok(has_edits)
    }

    /// Looks in a command's output for what git and `gh` print when they have made something.
    fn note_git(&mut self, agent: &dyn Agent, line: &[u8]) {
        for activity in agent.decode(line).unwrap_or_default().activities {
            let (opens_pull_request, output) = match activity {
                Activity::ToolStart { id, input, .. }
                    if input.raw().contains(OPENS_PULL_REQUEST) =>
                {
                    self.opening_calls.push(id.to_owned());
                    continue;
                }
                Activity::ToolEnd { id, output, outcome } => {
                    let is_opening = self.opening_calls.iter().any(|call| call == id);
                    (is_opening && outcome == CallOutcome::Done, output)
                }
                Activity::ToolRun { input, output, outcome, .. } => (
                    input.raw().contains(OPENS_PULL_REQUEST) && outcome == CallOutcome::Done,
                    output,
                ),
                _ => continue,
            };
            for printed in output.text().unwrap_or_default().lines() {
                if let Some(commit) = commit(printed).filter(|new| !self.commits.contains(new)) {
                    self.commits.push(commit);
                }
                let pull = pull_request(printed).filter(|_| opens_pull_request);
                if let Some(pull) = pull.filter(|new| !self.pull_requests.contains(new)) {
                    self.pull_requests.push(pull);
                }
            }
        }
    }

    /// Lists the files with a net change, each with its absolute path and the time of its last edit.
    /// The path in the change itself is relative to `base`, if it is in that folder.
    pub fn files(&self, base: &Path) -> Vec<(&Path, Option<Timestamp>, FileChange)> {
        let base = resolved(base);
        let mut changes = Vec::new();
        for (path, (file, at)) in &self.files {
            let shown = path.strip_prefix(&base).unwrap_or(path).to_string_lossy().into_owned();
            changes
                .extend(file.change(shown, self.keeps_text).map(|change| (&**path, *at, change)));
        }
        changes
    }

    pub fn changeset(&self, base: &Path) -> Changeset {
        Changeset {
            files: self.files(base).into_iter().map(|(.., change)| change).collect(),
            commits: self.commits.clone(),
            pull_requests: self.pull_requests.clone(),
            uncommitted: None,
        }
    }
}

/// Takes `.` and `..` out of a path. The disk is not asked, since the file may be gone.
fn resolved(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

/// Parses a line such as `[main (root-commit) 1a2b3c4] Add the cart`.
fn commit(line: &str) -> Option<Commit> {
    let (place, subject) = line.strip_prefix('[')?.split_once("] ")?;
    let (branch, id) = place.rsplit_once(' ')?;
    let is_hash = (7..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash.then(|| Commit {
        id: id.to_owned(),
        branch: text::excerpt(branch.trim_end_matches(" (root-commit)"), 200),
        subject: text::excerpt(subject, 200),
    })
}

fn pull_request(line: &str) -> Option<PullRequest> {
    let url = line.trim();
    let (repository, number) = url.rsplit_once("/pull/")?;
    let is_address =
        repository.starts_with("https://") && !repository.contains(char::is_whitespace);
    Some(PullRequest {
        number: number.parse().ok().filter(|_| is_address)?,
        url: text::excerpt(url, 400),
    })
}
