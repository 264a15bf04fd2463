//! Which git checkout a folder is in, from git's own files.

use std::path::{Path, PathBuf};

use crate::model::text;
use crate::system::files;

const LONGEST_FILE: u64 = 8 * 1024;

#[derive(Clone, PartialEq)]
pub struct Checkout {
    pub top: PathBuf,
    /// Where git keeps this checkout's own files.
    pub git_dir: PathBuf,
    /// The main checkout, or a bare repository's folder.
    pub repo: PathBuf,
    /// `None` for a detached head.
    pub branch: Option<String>,
}

impl Checkout {
    pub fn around(folder: &Path) -> Option<Self> {
        let (top, git_dir) = folder.ancestors().find_map(|top| Some((top, git_dir(top)?)))?;
        let common = read_trimmed(&git_dir.join("commondir"))
            .and_then(|common| git_dir.join(common).canonicalize().ok());
        let head = read_trimmed(&git_dir.join("HEAD")).unwrap_or_default();
        let branch = head.strip_prefix("ref: refs/heads/").filter(|name| *name != ".invalid");
        let repo = match &common {
            Some(common) if common.ends_with(".git") => common.parent()?,
            Some(bare) => bare,
            None => top,
        };
        let branch = branch.map(|name| text::excerpt(name, 200));
        Some(Self { top: top.to_owned(), repo: repo.to_owned(), git_dir, branch })
    }
}

/// Returns the git directory of the checkout whose root is `top`.
fn git_dir(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    if dot_git.metadata().ok()?.is_dir() {
        // Codex's sandbox makes an empty `.git` in each folder that it may write to.
        return dot_git.join("HEAD").exists().then_some(dot_git);
    }
    // In a worktree or a submodule, `.git` is a file that names the real folder.
    Some(top.join(read_trimmed(&dot_git)?.strip_prefix("gitdir: ")?))
}

fn read_trimmed(path: &Path) -> Option<String> {
    files::read_text(path, LONGEST_FILE).ok().map(|text| text.trim().to_owned())
}
