//! Which git checkout a folder is in, from git's own files.

use std::path::{Path, PathBuf};

use crate::model::text;
use crate::system::files;

const LONGEST_FILE: u64 = 8 * 1024;

#[derive(Clone, PartialEq)]
pub struct Checkout {
    pub top: PathBuf,
    /// The main checkout, or a bare repository's folder.
    pub repo: PathBuf,
    /// `None` for a detached head.
    pub branch: Option<String>,
}

impl Checkout {
    pub fn around(folder: &Path) -> Option<Self> {
        let top = folder.ancestors().find(|folder| folder.join(".git").exists())?;
        let line = |path: PathBuf| {
            files::read_text(&path, LONGEST_FILE).ok().map(|text| text.trim().to_owned())
        };
        // In a worktree or a submodule, `.git` is a file that names the real folder.
        let linked =
            line(top.join(".git")).and_then(|link| Some(top.join(link.strip_prefix("gitdir: ")?)));
        let common = linked
            .as_ref()
            .and_then(|own| own.join(line(own.join("commondir"))?).canonicalize().ok());
        let head =
            line(linked.unwrap_or_else(|| top.join(".git")).join("HEAD")).unwrap_or_default();
        let branch = head.strip_prefix("ref: refs/heads/").filter(|name| *name != ".invalid");
        let repo = match &common {
            Some(common) if common.ends_with(".git") => common.parent()?,
            Some(bare) => bare,
            None => top,
        };
        Some(Self {
            top: top.to_owned(),
            repo: repo.to_owned(),
            branch: branch.map(|name| text::excerpt(name, 200)),
        })
    }
}
