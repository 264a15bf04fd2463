//! cmux, through its command line.
//!
//! It aims a command with a missing or blank target at whatever has focus, so every target is
//! checked to be a whole UUID and the caller's own target is taken out of the environment.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::cmux_store::HookStore;
use super::{Listing, Pill, Store, Terminal, not_installed};
use crate::model::observed::{Notification, Pane, Place};
use crate::model::session::{Level, TerminalKind};
use crate::model::settings::Settings;
use crate::model::status::{Problem, ProblemKind};
use crate::system::command::{Command, Failure};
use crate::system::host::Host;
use crate::system::process;

const APP_BUNDLE: &str = "/Applications/cmux.app/Contents/Resources/bin";
const PILL_KEY: &str = "watchdog";
const REFUSALS: [&str; 4] =
    ["Access denied", "Broken pipe", "Authentication required", "Invalid password"];
const NOT_RUNNING: [&str; 2] = ["Socket not found", "Connection refused"];
/// What another program of the same name answers.
const NAMESAKE: &str = "unknown resource scope";

pub struct Cmux {
    program: Option<PathBuf>,
    host: Host,
}

/// Windows, workspaces, panes and surfaces all have this shape.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    id: Option<String>,
    tty: Option<String>,
    title: Option<String>,
    windows: Vec<Node>,
    workspaces: Vec<Node>,
    panes: Vec<Node>,
    surfaces: Vec<Node>,
}

impl Cmux {
    pub fn new(host: &Host, settings: &Settings) -> Self {
        Self {
            program: settings
                .cmux_path
                .clone()
                .or_else(|| host.find_program_or("cmux", &[APP_BUNDLE])),
            host: host.clone(),
        }
    }

    fn run(&self, args: &[&str]) -> Result<String, Failure> {
        let command =
            Command::new(self.program.as_ref().ok_or_else(|| not_installed(self.kind()))?)
                .args(args);
        command
            .without_env("CMUX_WORKSPACE_ID")
            .without_env("CMUX_SURFACE_ID")
            .env("CMUX_QUIET", "1")
            .timeout(Duration::from_secs(4))
            .run()
    }
}

impl Terminal for Cmux {
    fn kind(&self) -> TerminalKind {
        TerminalKind::Cmux
    }

    fn program(&self) -> Option<&PathBuf> {
        self.program.as_ref()
    }

    fn list(&self) -> Listing {
        if self.program.is_none() {
            return Listing::default();
        }
        let tree = self
            .run(&["--json", "--id-format", "both", "tree", "--all"])
            .map_err(|failure| failure.to_string());
        let tree = tree.and_then(|json| {
            serde_json::from_str::<Node>(&json)
                .map_err(|error| format!("cmux gave an answer of unknown shape: {error}"))
        });
        match tree {
            Ok(tree) => Listing { panes: panes(&tree), answered: true, problem: None },
            Err(message)
                if NOT_RUNNING.iter().chain(&[NAMESAKE]).any(|sign| message.contains(sign)) =>
            {
                Listing::default()
            }
            Err(message) if REFUSALS.iter().any(|sign| message.contains(sign)) => {
                let message = "cmux refuses this process, so there is no pill, no cmux notification and no typing through it";
                let fix = "in cmux choose Settings > Automation > Automation mode (automation.socketControlMode), then restart cmux";
                Listing {
                    problem: Some(Problem::new(ProblemKind::Cmux, message, fix)),
                    ..Listing::default()
                }
            }
            Err(message) => {
                let fix = "check that cmux is running and that cmux-path names its command";
                Listing {
                    problem: Some(Problem::new(ProblemKind::Cmux, message, fix)),
                    ..Listing::default()
                }
            }
        }
    }

    fn store(&self) -> Option<Box<dyn Store>> {
        Some(Box::new(HookStore::new(&self.host)))
    }

    fn focus(&self, place: &Place) -> Result<(), Failure> {
        self.run(&["focus-panel", "--panel", uuid(&place.surface)?]).map(drop)
    }

    fn notifies_like_an_app(&self) -> bool {
        true
    }

    fn notify(&self, note: &Notification) -> Result<(), Failure> {
        // A text that began with a dash could be taken for a flag.
        let mut args = vec![
            "notify",
            "--title",
            note.title.trim_start_matches('-'),
            "--body",
            note.body.trim_start_matches('-'),
        ];
        if let Some(place) = note.place.as_ref().filter(|place| place.terminal == self.kind()) {
            args.extend(["--surface", uuid(&place.surface)?]);
        }
        self.run(&args).map(drop)
    }

    fn pill_slot(&self, place: &Place) -> Option<Place> {
        place.workspace.is_some().then(|| Place { surface: String::new(), ..place.clone() })
    }

    fn set_pill(&self, slot: &Place, pill: Option<&Pill>) -> Result<(), Failure> {
        let workspace = uuid(slot.workspace.as_deref().unwrap_or_default())?;
        let Some(pill) = pill else {
            return self.run(&["clear-status", PILL_KEY, "--workspace", workspace]).map(drop);
        };
        let color = match pill.level {
            Level::Ok => "#8e8e93",
            Level::Warn => "#ff9f0a",
            Level::Critical => "#ff453a",
        };
        self.run(&["set-status", PILL_KEY, &pill.text, "--color", color, "--workspace", workspace])
            .map(drop)
    }
}

pub fn place(surface: &str, workspace: Option<&str>) -> Place {
    Place {
        terminal: TerminalKind::Cmux,
        server: None,
        surface: surface.to_uppercase(),
        workspace: workspace.map(str::to_uppercase),
    }
}

fn panes(tree: &Node) -> Vec<Pane> {
    let mut panes = Vec::new();
    for workspace in tree.windows.iter().flat_map(|window| &window.workspaces) {
        for surface in workspace.panes.iter().flat_map(|pane| &pane.surfaces) {
            panes.extend(surface.id.as_deref().map(|id| Pane {
                place: place(id, workspace.id.as_deref()),
                tty: surface.tty.as_deref().and_then(process::tty_device),
                title: surface.title.clone(),
                obstacle: None,
                pill: None,
            }));
        }
    }
    panes
}

fn uuid(id: &str) -> Result<&str, Failure> {
    let well_formed = id.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && id.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    if well_formed {
        Ok(id)
    } else {
        Err(Failure::NotStarted(format!("{id:?} is not a cmux UUID")))
    }
}
