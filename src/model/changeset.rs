//! What a session has changed: its files, commits and pull requests.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::counted;

pub const SHELL_EDITS: &str = "Edits that shell commands made are not seen.";

named_enums! {
    pub enum FileChangeKind {
        Added,
        Modified,
        Deleted,
        /// The whole file was written, and the transcript does not say what it held before.
        Written,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Changeset {
    /// The net effect of the edit tools of the session and its subagents, in order of path.
    pub files: Vec<FileChange>,
    pub commits: Vec<Commit>,
    pub pull_requests: Vec<PullRequest>,
    /// What git finds uncommitted in the session's checkout, whoever changed it. `null` if the
    /// session is in no checkout, or git cannot tell.
    pub uncommitted: Option<Vec<Uncommitted>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    /// Relative to the top of the checkout, or else to the session's folder, if the file is in it.
    pub path: String,
    pub kind: FileChangeKind,
    pub added: usize,
    /// `null` if the `kind` is `written`.
    pub removed: Option<usize>,
    /// The change as unified hunks, if it was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    /// The abbreviated hash, as git printed it.
    pub id: String,
    pub branch: String,
    pub subject: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Uncommitted {
    pub path: String,
    /// The two letters that `git status --short` gives, such as ` M` or `??`.
    pub status: String,
}

/// How many files a session's edit tools have changed, and by how many lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChangeTotals {
    pub files: usize,
    pub added: usize,
    /// Lines that a whole-file write replaced are not counted.
    pub removed: usize,
}

impl ChangeTotals {
    pub fn of(files: &[FileChange]) -> Self {
        Self {
            files: files.len(),
            added: files.iter().map(|file| file.added).sum(),
            removed: files.iter().filter_map(|file| file.removed).sum(),
        }
    }
}

/// Writes a phrase such as `3 files +40 -2`.
impl fmt::Display for ChangeTotals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} +{} -{}", counted(self.files, "file"), self.added, self.removed)
    }
}

impl Changeset {
    /// Describes the changes, a line at a time. The lines of the diffs come last.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![match ChangeTotals::of(&self.files) {
            ChangeTotals { files: 0, .. } => {
                format!("Its edit tools changed no file. {SHELL_EDITS}")
            }
            totals => format!("Its edit tools changed {totals}. {SHELL_EDITS}"),
        }];
        for FileChange { path, kind, added, removed, .. } in &self.files {
            let removed = removed.map_or("?".into(), |count| count.to_string());
            lines.push(format!(
                "  {kind:8} {:>6} {:>6}  {path}",
                format!("+{added}"),
                format!("-{removed}")
            ));
        }
        let mut section = |heading: &str, rows: Vec<String>| {
            if !rows.is_empty() {
                lines.extend([String::new(), heading.to_owned()].into_iter().chain(rows));
            }
        };
        let commit =
            |Commit { id, branch, subject }: &Commit| format!("  {id} on {branch}  {subject}");
        section("Commits", self.commits.iter().map(commit).collect());
        section(
            "Pull requests",
            self.pull_requests.iter().map(|pull| format!("  {}", pull.url)).collect(),
        );
        let uncommitted = self.uncommitted.iter().flatten().map(|Uncommitted { path, status }| {
            let is_own = self.files.iter().any(|file| file.path == *path);
            format!("  {status} {path}{}", if is_own { "" } else { "  (not by its edit tools)" })
        });
        section("Uncommitted in its checkout", uncommitted.collect());
        for FileChange { path, diff, .. } in &self.files {
            section(path, diff.iter().flat_map(|diff| diff.lines()).map(str::to_owned).collect());
        }
        lines
    }
}
