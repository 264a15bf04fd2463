//! The git worktree that a new session starts in.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::engine::observe::checkout::Checkout;
use crate::system::command::Command;
use crate::system::files;
use crate::system::host::LocalHost;

/// Checks that a worktree on `branch` can be made from `folder`, and returns the folder's checkout.
pub fn check(host: &LocalHost, folder: &Path, branch: &str) -> Result<Checkout> {
    let checkout = Checkout::around(folder).with_context(|| {
        format!("{} is in no git repository, which a worktree needs", folder.display())
    })?;
    ensure!(host.find_program("git").is_some(), "git is not installed, which a worktree needs");
    let is_name = git(host, folder, &["check-ref-format", "--branch", branch]).is_ok();
    ensure!(
        !branch.starts_with('-') && is_name,
        "{branch:?} is not a name that git takes for a branch"
    );
    Ok(checkout)
}

fn git(host: &LocalHost, folder: &Path, words: &[&str]) -> Result<String> {
    let program = host.find_program("git").context("git is not installed")?;
    let command = Command::new(&program).arg("-C").arg(folder).args(words);
    Ok(command.timeout(Duration::from_mins(5)).run()?)
}

/// Returns the worktree for `branch` beside the main checkout, creating either if it is missing.
pub fn make(host: &LocalHost, folder: &Path, branch: &str) -> Result<PathBuf> {
    let checkout = check(host, folder, branch)?;
    let git = |words: &[&str]| git(host, folder, words);
    let repo_name = files::name_of(&checkout.repo).trim_end_matches(".git");
    let path = checkout.repo.with_file_name(format!("{repo_name}-{}", branch.replace('/', "-")));
    let is_made = Checkout::around(&path).is_some_and(|found| {
        found.top == path && found.repo == checkout.repo && found.branch.as_deref() == Some(branch)
    });
    let place = path.to_string_lossy();
    if !is_made {
        // git would make the branch first, and leave it behind when it finds the folder in use.
        ensure!(
            files::list(&path).is_empty(),
            "{place} is in the way of the worktree; choose another branch"
        );
        let local = format!("refs/heads/{branch}");
        let remote = format!("refs/remotes/*/{branch}");
        if git(&["for-each-ref", "--count=1", &local, &remote])?.is_empty() {
            git(&["worktree", "add", "-b", branch, &place])?;
        } else {
            git(&["worktree", "add", &place, branch])?;
        }
    }
    Ok(path)
}
