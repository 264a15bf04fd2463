//! cmux, through its command line.
//!
//! It aims a command with a missing or blank target at whatever has focus, so every target is
//! checked to be a whole UUID and the caller's own target is taken out of the environment.

mod hook_records;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use serde::Deserialize;

use self::hook_records::HookFiles;
use super::{HookRecords, Listing, NewPane, Pill, Terminal, not_installed, shell_words};
use crate::model::observed::{Notification, Pane, Place};
use crate::model::pane::{Key, Keys};
use crate::model::screen::{Reported, Screen};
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
const NOT_RUNNING: [&str; 3] =
    ["Socket not found", "No live cmux socket found", "Connection refused"];
/// What another program of the same name answers.
const NAMESAKE: &str = "unknown resource scope";

/// The first release with `paste` and `surface.input_state`.
const PASTES_SINCE: [u32; 2] = [0, 65];
/// How its own guard against drafts and dialogs refuses.
const NOTHING_SENT: &str = "so nothing was sent";

pub struct Cmux {
    program: Option<PathBuf>,
    host: Host,
    is_recent: OnceLock<bool>,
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
            is_recent: OnceLock::new(),
        }
    }

    fn input_state(&self, surface: &str) -> Option<Reported> {
        #[derive(Deserialize)]
        struct Answer {
            state: String,
        }

        let answer = self
            .run(&[
                "rpc",
                "surface.input_state",
                &serde_json::json!({"surface_id": surface}).to_string(),
            ])
            .ok()?;
        match serde_json::from_str::<Answer>(&answer).ok()?.state.as_str() {
            "empty" => Some(Reported::Empty),
            "draft" => Some(Reported::Draft),
            "dialog" => Some(Reported::Dialog),
            _ => None,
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

    fn set_pill(&self, slot: &Place, pill: Option<&Pill>) -> Result<(), Failure> {
        let workspace = uuid(slot.workspace.as_deref().unwrap_or_default())?;
        let Some(pill) = pill else {
            return self.run(&["clear-status", PILL_KEY, "--workspace", workspace]).map(drop);
        };
        let color = match pill.level {
            Level::Ok | Level::Unknown => "#8e8e93",
            Level::Warn => "#ff9f0a",
            Level::Critical => "#ff453a",
        };
        self.run(&["set-status", PILL_KEY, &pill.text, "--color", color, "--workspace", workspace])
            .map(drop)
    }

    fn send(&self, surface: &str, text: &str) -> Result<(), Failure> {
        // `send` turns the two characters `\n` into Enter and has no escape for them, so the text is
        // cut after every backslash.
        for (nth, piece) in text.split_inclusive('\\').enumerate() {
            match self.run(&["send", "--surface", surface, "--", piece]) {
                Ok(reply) if reply.starts_with("OK") => {}
                Ok(reply) => {
                    return Err(Failure::OutcomeUnknown(format!(
                        "cmux answered {:?}",
                        reply.trim()
                    )));
                }
                Err(failure) if nth == 0 => return Err(failure),
                Err(failure) => return Err(Failure::OutcomeUnknown(failure.to_string())),
            }
        }
        Ok(())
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

    fn store(&self) -> Option<Box<dyn HookRecords>> {
        Some(Box::new(HookFiles::new(&self.host)))
    }

    fn place_variable(&self) -> Option<&'static str> {
        Some("CMUX_SURFACE_ID")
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

    fn set_pills(&self, pills: &[(Place, Option<Pill>)]) -> Vec<Result<(), Failure>> {
        pills.iter().map(|(slot, pill)| self.set_pill(slot, pill.as_ref())).collect()
    }

    fn capture(&self, place: &Place) -> Result<String, Failure> {
        self.run(&["read-screen", "--surface", uuid(&place.surface)?])
    }

    fn read_screen(&self, place: &Place) -> Result<Screen, Failure> {
        let reported = self.pastes().then(|| self.input_state(&place.surface)).flatten();
        Ok(Screen { reported, ..Screen::plain(&self.capture(place)?) })
    }

    fn pastes(&self) -> bool {
        *self.is_recent.get_or_init(|| {
            let said = self.run(&["version"]).unwrap_or_default();
            let version =
                crate::model::text::version(said.split_whitespace().nth(1).unwrap_or_default());
            version[..] >= PASTES_SINCE[..]
        })
    }

    fn type_text(&self, place: &Place, text: &str) -> Result<(), Failure> {
        let surface = uuid(&place.surface)?;
        if self.pastes() {
            return self.run(&["paste", "--surface", surface, "--", text]).map(drop).map_err(
                |failure| match failure {
                    Failure::Refused(said) if said.contains(NOTHING_SENT) => {
                        Failure::NotStarted(said)
                    }
                    other => other,
                },
            );
        }
        self.send(surface, text)
    }

    fn press(&self, place: &Place, key: Key) -> Result<(), Failure> {
        self.send_keys(place, &Keys::Key(key))
    }

    fn send_keys(&self, place: &Place, keys: &Keys) -> Result<(), Failure> {
        let name = match keys {
            Keys::Paste(text) if !self.pastes() && text.contains(['\n', '\t']) => {
                return Err(Failure::NotStarted(
                    "this cmux cannot paste, and would press Enter at each line's end".into(),
                ));
            }
            Keys::Paste(text) => return self.type_text(place, text),
            Keys::Text(text) => return self.send(uuid(&place.surface)?, text),
            Keys::Ctrl(letter) => format!("ctrl+{letter}"),
            Keys::Key(Key::BackTab) => "shift+tab".into(),
            Keys::Key(key) => key.to_string(),
        };
        self.run(&["send-key", "--surface", uuid(&place.surface)?, "--", &name]).map(drop)
    }

    fn open(&self, _: Option<&Place>, launch: &NewPane) -> Result<(), Failure> {
        // It is typed into a shell with `send`'s escapes.
        let line = shell_words(&launch.argv);
        if line.contains('\\') {
            return Err(Failure::NotStarted(
                "the command has a backslash, which cmux cannot type; \
                 run it yourself (see --print)"
                    .into(),
            ));
        }
        let (name, cwd) = (format!("--name={}", launch.name), format!("--cwd={}", launch.cwd));
        self.run(&[
            "new-workspace",
            &name,
            &cwd,
            "--command",
            &line,
            "--focus",
            &launch.focus.to_string(),
        ])
        .map(drop)
    }
}

fn panes(tree: &Node) -> Vec<Pane> {
    let mut panes = Vec::new();
    for workspace in tree.windows.iter().flat_map(|window| &window.workspaces) {
        for surface in workspace.panes.iter().flat_map(|pane| &pane.surfaces) {
            panes.extend(surface.id.as_deref().map(|id| Pane {
                place: Place::in_cmux(id, workspace.id.as_deref()),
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
