//! The git worktree that a new session starts in, and its removal.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::engine::observe::checkout::Checkout;
use crate::model::text::counted;
use crate::system::command::Command;
use crate::system::files::{self, Durability};
use crate::system::git::Git;
use crate::system::host::LocalHost;

/// The file that marks a worktree as ours. It is among git's own files for that worktree, and so goes
/// when the worktree does. It holds the branch's name if we made the branch too.
const MARK: &str = "agent-watchdog";

/// A worktree of ours that can be removed with no loss of work.
pub struct Removable {
    pub checkout: Checkout,
    /// The files and folders that git ignores, which would be deleted too.
    pub ignored: Vec<String>,
    own_branch: Option<String>,
}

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
        let is_new_branch = git(&["for-each-ref", "--count=1", &local, &remote])?.is_empty();
        if is_new_branch {
            git(&["worktree", "add", "-b", branch, &place])?;
        } else {
            git(&["worktree", "add", &place, branch])?;
        }
        let made = Checkout::around(&path).context("git made no worktree")?;
        let own_branch = if is_new_branch { branch } else { "" };
        files::write_atomic(&made.git_dir.join(MARK), own_branch.as_bytes(), Durability::Cached)?;
    }
    Ok(path)
}

impl Removable {
    /// Checks that `folder` is in a worktree that `new` made, and that all its work is on a branch.
    pub fn check(host: &LocalHost, folder: &Path) -> Result<Self> {
        let not_ours = || format!("{} is in no worktree that `new` made", folder.display());
        let checkout = Checkout::around(folder).filter(|found| found.top != found.repo);
        let checkout = checkout.with_context(not_ours)?;
        let marked =
            files::read_text(&checkout.git_dir.join(MARK), 4096).ok().with_context(not_ours)?;
        ensure!(
            checkout.branch.is_some(),
            "its worktree is on no branch, so its commits could be lost"
        );
        let git = Git::at(host, &checkout.top)?;
        let (ignored, changed): (Vec<_>, Vec<_>) =
            git.status(&["--ignored=matching"])?.into_iter().partition(|file| file.status == "!!");
        if let Some(first) = changed.first() {
            anyhow::bail!(
                "its worktree has {}, such as {}; commit or delete them first",
                counted(changed.len(), "uncommitted file"),
                first.path
            );
        }
        let own_branch = checkout.branch.clone().filter(|branch| *branch == marked);
        Ok(Self {
            checkout,
            ignored: ignored.into_iter().map(|file| file.path).collect(),
            own_branch,
        })
    }

    /// Removes the worktree, and its branch if we made that and it is merged. Says what was done.
    pub fn remove(self, host: &LocalHost) -> Result<String> {
        let Checkout { top, repo, branch, .. } = &self.checkout;
        let git = Git::at(host, &self.checkout.top)?.moved_to(repo);
        git.run(&["worktree", "remove", "--", &top.to_string_lossy()])?;
        // Unlike `--delete` alone, this does not count a branch as merged because it was pushed.
        let is_merged = |branch: &str| {
            git.run(&["merge-base", "--is-ancestor", &format!("refs/heads/{branch}"), "HEAD"])
                .is_ok()
        };
        let is_deleted = self.own_branch.as_ref().is_some_and(|own| {
            is_merged(own) && git.run(&["branch", "--delete", "--", own]).is_ok()
        });
        let fate = if is_deleted { "and its merged" } else { "and kept its" };
        Ok(format!(
            "removed {} {fate} branch {}",
            top.display(),
            branch.as_deref().unwrap_or_default()
        ))
    }
}
