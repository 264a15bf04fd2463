//! The git worktree that a new session starts in, and its removal.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::model::text::counted;
use crate::system::checkout::Checkout;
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

/// The worktree for a branch, beside the main checkout. It need not exist yet.
pub struct Planned {
    pub path: PathBuf,
    pub exists: bool,
    branch: String,
    is_new_branch: bool,
}

/// Checks that a worktree on `branch` can be made from `folder`. git itself would make the branch
/// first, and leave it behind if it then failed.
pub fn plan(host: &LocalHost, folder: &Path, branch: &str) -> Result<Planned> {
    let checkout = Checkout::around(folder).with_context(|| {
        format!("{} is in no git repository, which a worktree needs", folder.display())
    })?;
    ensure!(host.find_program("git").is_some(), "git is not installed, which a worktree needs");
    let git = |words: &[&str]| git(host, folder, words);
    let is_name =
        git(&["check-ref-format", "--branch", branch]).is_ok_and(|name| name.trim() == branch);
    ensure!(
        !branch.starts_with('-') && is_name,
        "{branch:?} is not a name that git takes for a branch"
    );
    let repo_name = files::name_of(&checkout.repo).trim_end_matches(".git");
    let path = checkout.repo.with_file_name(format!("{repo_name}-{}", branch.replace('/', "-")));
    let exists = Checkout::around(&path).is_some_and(|found| {
        found.top == path && found.repo == checkout.repo && found.branch.as_deref() == Some(branch)
    });
    if exists {
        return Ok(Planned { path, exists, branch: branch.to_owned(), is_new_branch: false });
    }
    ensure!(
        !path.exists() || (path.is_dir() && files::list(&path).is_empty()),
        "{} is in the way of the worktree; choose another branch",
        path.display()
    );
    let locals =
        git(&["for-each-ref", "--format=%(refname:lstrip=2) %(worktreepath)", "refs/heads"])?;
    for (name, worktree) in locals.lines().filter_map(|line| line.split_once(' ')) {
        ensure!(
            name != branch || worktree.is_empty(),
            "{branch} is checked out in {worktree}; start there, or choose another branch"
        );
        let clashes = name != branch
            && (Path::new(name).starts_with(branch) || Path::new(branch).starts_with(name));
        ensure!(!clashes, "git cannot have a branch {branch} beside {name}; choose another name");
    }
    let is_local = locals.lines().any(|line| line.split(' ').next() == Some(branch));
    let is_new_branch = !is_local
        && git(&["for-each-ref", "--count=1", &format!("refs/remotes/*/{branch}")])?.is_empty();
    ensure!(
        !is_new_branch || git(&["rev-parse", "--verify", "HEAD"]).is_ok(),
        "its repository has no commit yet, which a worktree needs; make one first"
    );
    Ok(Planned { path, exists, branch: branch.to_owned(), is_new_branch })
}

fn git(host: &LocalHost, folder: &Path, words: &[&str]) -> Result<String> {
    let program = host.find_program("git").context("git is not installed")?;
    let command = Command::new(&program).arg("-C").arg(folder).args(words);
    Ok(command.timeout(Duration::from_mins(5)).run()?)
}

impl Planned {
    /// Makes the worktree and its branch from `folder`, unless they exist.
    pub fn make(&self, host: &LocalHost, folder: &Path) -> Result<()> {
        let Self { path, exists, branch, is_new_branch } = self;
        let place = path.to_string_lossy();
        match (exists, is_new_branch) {
            (true, _) => return Ok(()),
            (false, true) => git(host, folder, &["worktree", "add", "-b", branch, &place])?,
            (false, false) => git(host, folder, &["worktree", "add", &place, branch])?,
        };
        let made = Checkout::around(path).context("git made no worktree")?;
        let own_branch = if *is_new_branch { branch } else { "" };
        Ok(files::write_atomic(
            &made.git_dir.join(MARK),
            own_branch.as_bytes(),
            Durability::Cached,
        )?)
    }

    /// Removes what `make` has made, after the session failed to start. Any work in it stays.
    pub fn undo(&self, host: &LocalHost) {
        if !self.exists
            && let Ok(removable) = Removable::check(host, &self.path)
            && removable.ignored.is_empty()
        {
            // The caller reports why the start failed, which matters more than this.
            let _ = removable.remove(host);
        }
    }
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
