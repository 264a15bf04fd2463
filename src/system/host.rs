//! The home folder and environment as a value, so that the demo and tests can have their own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use rustix::fs::Access;

const APP: &str = "agent-watchdog";
/// Homebrew's program folders, which a service's `PATH` often lacks.
const HOMEBREW: [&str; 2] = ["/opt/homebrew/bin", "/usr/local/bin"];

#[derive(Clone, Debug)]
pub struct LocalHost {
    pub home: PathBuf,
    /// The environment, or `None` if isolated, which hides the machine's variables and programs.
    vars: Option<BTreeMap<OsString, OsString>>,
}

impl LocalHost {
    pub fn real() -> Result<Self> {
        let dirs = directories::BaseDirs::new().context("no home folder is known; set HOME")?;
        Ok(Self { home: dirs.home_dir().to_owned(), vars: Some(std::env::vars_os().collect()) })
    }

    pub fn isolated(home: &Path) -> Self {
        Self { home: home.to_owned(), vars: None }
    }

    pub fn is_isolated(&self) -> bool {
        self.vars.is_none()
    }

    /// Returns an environment variable. An empty one counts as unset.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        let value = self.vars.as_ref()?.get(OsStr::new(name))?;
        (!value.is_empty()).then_some(value)
    }

    pub fn variables(&self) -> Vec<(OsString, OsString)> {
        self.vars.clone().into_iter().flatten().collect()
    }

    pub fn path_var(&self, name: &str) -> Option<PathBuf> {
        self.var(name).map(|value| self.absolute(Path::new(value), None))
    }

    pub fn config_home(&self) -> PathBuf {
        self.xdg("XDG_CONFIG_HOME", ".config")
    }

    pub fn cache_home(&self) -> PathBuf {
        self.xdg("XDG_CACHE_HOME", ".cache")
    }

    pub fn config_file(&self) -> PathBuf {
        self.config_home().join(APP).join("config.json")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.xdg("XDG_STATE_HOME", ".local/state").join(APP)
    }

    pub fn log_dir(&self, state_file: &Path) -> PathBuf {
        if cfg!(target_os = "macos") {
            self.mac_log_dir()
        } else {
            super::state_dir::StateDir::of(state_file).logs()
        }
    }

    pub fn mac_log_dir(&self) -> PathBuf {
        self.home.join("Library/Logs").join(APP)
    }

    /// Expands `~`, and resolves a relative path against `base` or else the current folder.
    pub fn absolute(&self, path: &Path, base: Option<&Path>) -> PathBuf {
        let joined = match path.strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => base.unwrap_or(Path::new("")).join(path),
        };
        let whole = std::path::absolute(&joined).unwrap_or(joined);
        whole.components().filter(|part| *part != Component::CurDir).collect()
    }

    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        self.find_program_or(name, &[])
    }

    /// Finds a program on `PATH`, then in Homebrew's folders, then in the folders in `more`.
    pub fn find_program_or(&self, name: &str, more: &[&str]) -> Option<PathBuf> {
        self.vars.as_ref()?;
        let fallbacks = HOMEBREW.iter().chain(more).map(PathBuf::from);
        let folders = std::env::join_paths(self.search_path().into_iter().chain(fallbacks)).ok()?;
        which::which_in_global(name, Some(folders)).ok()?.next()
    }

    /// Returns a path to this program that survives an upgrade. A link on `PATH` is preferred,
    /// since package managers keep the file itself in a folder named after the version.
    pub fn own_program(&self) -> Result<PathBuf> {
        let real = std::env::current_exe()
            .and_then(std::fs::canonicalize)
            .context("this program's own path is not known")?;
        let mut folders = self.search_path();
        folders.push(self.home.join(".local/bin"));
        folders.extend(HOMEBREW.map(PathBuf::from));
        let mut names: Vec<_> = folders.iter().map(|folder| folder.join(APP)).collect();
        if let Some(invoked) = std::env::args_os().next().map(PathBuf::from)
            && invoked.components().count() > 1
        {
            names.push(self.absolute(&invoked, None));
        }
        let is_link =
            |name: &PathBuf| *name != real && name.canonicalize().is_ok_and(|to| to == real);
        Ok(names.into_iter().find(is_link).unwrap_or(real))
    }

    pub fn search_path(&self) -> Vec<PathBuf> {
        let path = self.var("PATH").unwrap_or_default();
        std::env::split_paths(path).filter(|dir| dir.is_absolute()).collect()
    }

    /// Returns the XDG folder in `variable`, or else `default` under the home folder. The
    /// `directories` crate is not used: it gives `~/Library` on macOS, and reads the real
    /// environment even for an isolated host.
    fn xdg(&self, variable: &str, default: &str) -> PathBuf {
        let set = self.var(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        set.unwrap_or_else(|| self.home.join(default))
    }
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

pub fn uid() -> u32 {
    static UID: LazyLock<u32> = LazyLock::new(|| rustix::process::getuid().as_raw());
    *UID
}
