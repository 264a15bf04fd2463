//! Calls to one zellij session.
//!
//! Its exit codes prove little. It exits 0 for a pane or a session that is gone, and under load it
//! may print nothing, or claim that no session exists. So calls go one at a time, anything on
//! stderr is a failure, and a question with no answer is asked again.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use serde::Deserialize;

use crate::system::command::{Command, Failure};
use crate::system::files;
use crate::system::jobs::locked;

const ATTEMPTS: usize = 4;
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

#[derive(Clone)]
pub struct Session {
    pub program: PathBuf,
    pub socket: PathBuf,
}

#[derive(Deserialize)]
pub struct ListedPane {
    pub id: u32,
    is_plugin: bool,
    pub is_focused: bool,
    pub title: String,
    exited: bool,
    is_held: bool,
    pub tab_id: u32,
}

#[derive(Deserialize)]
struct ListedTab {
    tab_id: u32,
    is_sync_panes_active: bool,
}

impl ListedPane {
    pub fn name(&self) -> String {
        format!("terminal_{}", self.id)
    }

    /// Enter in such a pane would run its command again, and Escape would start a shell.
    pub fn obstacle(&self) -> Option<&'static str> {
        (self.exited || self.is_held).then_some("its pane's program has exited")
    }
}

impl Session {
    /// Runs an action once. The session is always named, or any other could get it.
    pub fn act(&self, arguments: &[&str]) -> Result<String, Failure> {
        let folder = self.socket.ancestors().nth(2).unwrap_or(Path::new("/"));
        let command = Command::new(&self.program)
            .arg(format!("--session={}", files::name_of(&self.socket)))
            .arg("action")
            .args(arguments)
            .env("ZELLIJ_SOCKET_DIR", folder)
            .without_env("ZELLIJ_PANE_ID")
            .fail_on_stderr()
            .timeout(Duration::from_secs(5));
        let _turn = locked(&ONE_AT_A_TIME);
        super::servers::wait_for_starts();
        command.run()
    }

    /// Runs an action that changes nothing, until it prints something.
    pub fn ask(&self, arguments: &[&str]) -> Result<String, Failure> {
        let mut failure = Failure::Refused("zellij gave an empty answer".into());
        for _ in 0..ATTEMPTS {
            match self.act(arguments) {
                // For a pane that is gone, the answer is one newline.
                Ok(answer) if answer.len() > 1 => return Ok(answer),
                Ok(_) => {}
                Err(refused @ Failure::Refused(_)) => failure = refused,
                Err(other) => return Err(other),
            }
        }
        Err(failure)
    }

    /// The panes that hold a terminal. Plugins have panes too, whose numbers overlap with these.
    pub fn panes(&self) -> Result<Vec<ListedPane>, Failure> {
        let mut panes: Vec<ListedPane> =
            serde_json::from_str(&self.ask(&["list-panes", "--json"])?)
                .map_err(|_| Failure::Refused("zellij's list of panes is not understood".into()))?;
        panes.retain(|pane| !pane.is_plugin);
        Ok(panes)
    }

    pub fn pane(&self, name: &str) -> Result<ListedPane, Failure> {
        let found = self.panes()?.into_iter().find(|pane| pane.name() == name);
        found.ok_or_else(|| Failure::Refused("its pane is gone".into()))
    }

    /// The pane that each attached client has in focus.
    pub fn focused(&self) -> Result<Vec<String>, Failure> {
        let table = self.ask(&["list-clients"])?;
        let rows = table.lines().skip(1);
        Ok(rows.filter_map(|row| row.split_whitespace().nth(1)).map(str::to_owned).collect())
    }

    /// Whether a client's keys may reach this pane, because it has the focus or its tab is
    /// synchronised.
    pub fn gets_keys(&self, name: &str) -> Result<bool, Failure> {
        let focused = self.focused()?;
        if focused.is_empty() || focused.iter().any(|pane| pane == name) {
            return Ok(!focused.is_empty());
        }
        let tab_id = self.pane(name)?.tab_id;
        let tabs: Vec<ListedTab> = serde_json::from_str(&self.ask(&["list-tabs", "--json"])?)
            .map_err(|_| Failure::Refused("zellij's list of tabs is not understood".into()))?;
        Ok(tabs.iter().any(|tab| tab.tab_id == tab_id && tab.is_sync_panes_active))
    }

    /// Writes to a pane with `paste`, `write-chars` or `send-keys`. It is checked before and after,
    /// since zellij reports nothing when a write goes nowhere.
    pub fn write(&self, verb: &str, pane: &str, input: &str) -> Result<(), Failure> {
        let before = self.pane(pane).map_err(|failure| Failure::NotStarted(failure.to_string()))?;
        if let Some(why) = before.obstacle() {
            return Err(Failure::NotStarted(why.into()));
        }
        // An escape code could end a bracketed paste, and make keys of the rest.
        if input.contains('\x1b') {
            return Err(Failure::NotStarted("the text holds an escape code".into()));
        }
        self.act(&[verb, "--pane-id", pane, "--", input])?;
        let unsure = |failure| format!("it is not known whether the input arrived: {failure}");
        self.pane(pane).map(drop).map_err(|failure| Failure::OutcomeUnknown(unsure(failure)))
    }
}
