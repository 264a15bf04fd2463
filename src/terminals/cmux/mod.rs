//! Controls cmux through its command line.
//!
//! cmux applies a command with a missing or blank target to whatever has focus. So every target
//! must be a whole UUID, and the variables that name the caller's own surface and workspace are
//! unset.

mod hook_records;
mod tree;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use self::hook_records::HookFiles;
use super::{
    HookRecords, Listing, NewPane, Pill, Reach, Terminal, TerminalInfo, Typist, not_installed,
    shell_words,
};
use crate::model::observed::{Notification, Place};
use crate::model::pane::{Key, Keys};
use crate::model::screen::{Reported, Screen};
use crate::model::session::{Level, TerminalKind};
use crate::model::settings::Settings;
use crate::model::text;
use crate::system::command::{Command, Failure};
use crate::system::host::LocalHost;

const APP_BUNDLE: &str = "/Applications/cmux.app/Contents/Resources/bin";
const SURFACE_VARIABLE: &str = "CMUX_SURFACE_ID";
const PILL_KEY: &str = "watchdog";
/// Setting `cmux-path` to this turns cmux off.
const NO_PROGRAM: &str = "/dev/null";
/// The first cmux release that has `paste` and `surface.input_state`, and that refuses input while
/// an agent shows a draft or a dialog.
const PASTES_SINCE: [u32; 2] = [0, 65];

pub const INFO: TerminalInfo = TerminalInfo {
    kind: TerminalKind::Cmux,
    connect: |host, settings| Arc::new(Cmux::new(host, settings)),
    version_argument: "version",
    own_variables: &["CMUX_*", "GHOSTTY_*"],
    path_variables: &["CMUX_AGENT_HOOK_STATE_DIR"],
    inside_variable: None,
    place_variable: Some(SURFACE_VARIABLE),
    wraps_agents: true,
    starts_itself: false,
    notifies: Some(Reach::Everywhere),
};

#[derive(Clone)]
pub struct Cmux {
    program: Option<PathBuf>,
    host: LocalHost,
    is_recent: OnceLock<bool>,
}

/// Whether cmux is to refuse input while the agent shows a draft or a dialog.
#[derive(Clone, Copy, PartialEq)]
enum Guard {
    On,
    /// For keys from a person who sees the screen, and means to add to the draft or answer the
    /// dialog.
    Off,
}

impl Cmux {
    pub fn new(host: &LocalHost, settings: &Settings) -> Self {
        let program =
            settings.cmux_path.clone().or_else(|| host.find_program_or("cmux", &[APP_BUNDLE]));
        let program = program.filter(|program| program != Path::new(NO_PROGRAM));
        Self { program, host: host.clone(), is_recent: OnceLock::new() }
    }

    fn input_state(&self, surface: &str) -> Option<Reported> {
        #[derive(Deserialize)]
        struct InputState {
            state: String,
        }

        let params = serde_json::json!({"surface_id": surface}).to_string();
        let answer = self.run(&["rpc", "surface.input_state", &params]).ok()?;
        match serde_json::from_str::<InputState>(&answer).ok()?.state.as_str() {
            "empty" => Some(Reported::Empty),
            "draft" => Some(Reported::Draft),
            "dialog" => Some(Reported::Dialog),
            _ => None,
        }
    }

    fn command(&self, args: &[&str]) -> Result<Command, Failure> {
        let program = self.program.as_ref().ok_or_else(|| not_installed(self.kind()))?;
        Ok(Command::new(program)
            .args(args)
            .without_env("CMUX_WORKSPACE_ID")
            .without_env(SURFACE_VARIABLE)
            .env("CMUX_QUIET", "1")
            .timeout(Duration::from_secs(4)))
    }

    fn run(&self, args: &[&str]) -> Result<String, Failure> {
        self.command(args)?.run()
    }

    /// Runs `send`, `send-key` or `paste`.
    fn write(
        &self,
        verb: &str,
        place: &Place,
        input: &str,
        guard: Guard,
    ) -> Result<String, Failure> {
        let mut args = vec![verb];
        // A release of cmux without the guard would type `--force` as text.
        if guard == Guard::Off && self.pastes() {
            args.push("--force");
        }
        args.extend(["--surface", uuid(&place.surface)?, "--", input]);
        self.run(&args)
    }

    /// Whether cmux seems to have refused `text`: the screen shows a draft or a dialog, and no
    /// `text`.
    fn was_guarded(&self, place: &Place, text: &str) -> bool {
        let Ok(screen) = self.read_screen(place) else { return false };
        let shown: String =
            screen.rows.iter().flat_map(|row| row.text.split_whitespace()).collect();
        let typed: String = text.split_whitespace().collect();
        matches!(screen.reported, Some(Reported::Draft | Reported::Dialog))
            && !shown.contains(&typed)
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

    fn send(&self, place: &Place, text: &str, guard: Guard) -> Result<(), Failure> {
        // `send` turns the two characters `\n` into Enter and has no escape for them, so the text
        // is split after every backslash.
        for (nth, piece) in text.split_inclusive('\\').enumerate() {
            match self.write("send", place, piece, guard) {
                Ok(reply) if reply.starts_with("OK") => {}
                Ok(reply) => {
                    let message = format!("cmux answered {:?}", reply.trim());
                    return Err(Failure::OutcomeUnknown(message));
                }
                Err(failure) if nth == 0 => return Err(failure),
                Err(failure) => return Err(Failure::OutcomeUnknown(failure.to_string())),
            }
        }
        Ok(())
    }
}

impl Terminal for Cmux {
    fn info(&self) -> &'static TerminalInfo {
        &INFO
    }

    fn program(&self) -> Option<&PathBuf> {
        self.program.as_ref()
    }

    fn list(&self) -> Listing {
        let Ok(command) = self.command(&tree::ARGUMENTS) else { return Listing::default() };
        let (answer, exit_code) = command.run_with_exit_code();
        tree::listing(answer, exit_code)
    }

    fn store(&self) -> Option<Box<dyn HookRecords>> {
        Some(Box::new(HookFiles::new(&self.host)))
    }

    fn place_named_by(&self, variable: &dyn Fn(&str) -> Option<String>) -> Option<Place> {
        let workspace = variable("CMUX_WORKSPACE_ID");
        Some(Place::in_cmux(&variable(SURFACE_VARIABLE)?, workspace.as_deref()))
    }

    fn focus(&self, place: &Place) -> Result<(), Failure> {
        self.run(&["focus-panel", "--panel", uuid(&place.surface)?]).map(drop)
    }

    fn notify(&self, note: &Notification) -> Result<(), Failure> {
        // A text that began with a dash could be taken for a flag.
        let (title, body) = (note.title.trim_start_matches('-'), note.body.trim_start_matches('-'));
        let mut args = vec!["notify", "--title", title, "--body", body];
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
        let reported = if self.pastes() { self.input_state(&place.surface) } else { None };
        Ok(Screen { reported, ..Screen::plain(&self.capture(place)?) })
    }

    fn pastes(&self) -> bool {
        *self.is_recent.get_or_init(|| {
            let printed = self.run(&["version"]).unwrap_or_default();
            let version = text::version(printed.split_whitespace().nth(1).unwrap_or_default());
            version[..] >= PASTES_SINCE[..]
        })
    }

    fn typist(&self, place: &Place) -> Result<Box<dyn Typist>, Failure> {
        Ok(Box::new(Surface { cmux: self.clone(), place: place.clone() }))
    }

    fn is_exposed(&self, place: &Place) -> bool {
        let answer = self.run(&["--json", "--id-format", "both", "identify"]).unwrap_or_default();
        let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
        match answer.get("focused") {
            Some(Value::Null) => false,
            Some(focused) => focused["surface_id"]
                .as_str()
                .is_none_or(|surface| surface.eq_ignore_ascii_case(&place.surface)),
            None => true,
        }
    }

    fn send_keys(&self, place: &Place, keys: &Keys) -> Result<(), Failure> {
        let (verb, input) = match keys {
            Keys::Paste(text) if self.pastes() => ("paste", text.clone()),
            Keys::Paste(text) if text.contains(['\n', '\t']) => {
                return Err(Failure::NotStarted(
                    "this cmux cannot paste, and would press Enter at each line's end".into(),
                ));
            }
            Keys::Paste(text) | Keys::Text(text) => return self.send(place, text, Guard::Off),
            Keys::Ctrl(letter) => ("send-key", format!("ctrl+{letter}")),
            Keys::Key(key) => ("send-key", key_name(*key)),
        };
        self.write(verb, place, &input, Guard::Off).map(drop)
    }

    fn open(&self, _: Option<&Place>, launch: &NewPane) -> Result<(), Failure> {
        // cmux types the command into a shell, and treats backslashes as escapes, as `send` does.
        let line = shell_words(&launch.argv);
        if line.contains('\\') {
            return Err(Failure::NotStarted(
                "the command has a backslash, which cmux cannot type; \
                 run it yourself (see --print)"
                    .into(),
            ));
        }
        let (name, cwd) = (format!("--name={}", launch.name), format!("--cwd={}", launch.cwd));
        let focus = launch.focus.to_string();
        self.run(&["new-workspace", &name, &cwd, "--command", &line, "--focus", &focus]).map(drop)
    }
}

/// A typist for cmux, which cannot block other input to a surface while we type.
struct Surface {
    cmux: Cmux,
    place: Place,
}

impl Typist for Surface {
    fn type_text(&self, text: &str) -> Result<(), Failure> {
        let Self { cmux, place } = self;
        if !cmux.pastes() {
            return cmux.send(place, text, Guard::On);
        }
        match cmux.write("paste", place, text, Guard::On) {
            // cmux localises its errors, so only the screen can show that the guard refused.
            Err(Failure::Refused(message)) if cmux.was_guarded(place, text) => {
                Err(Failure::NotStarted(message))
            }
            written => written.map(drop),
        }
    }

    fn press(&self, key: Key) -> Result<(), Failure> {
        self.cmux.write("send-key", &self.place, &key_name(key), Guard::On).map(drop)
    }
}

fn key_name(key: Key) -> String {
    if key == Key::BackTab { "shift+tab".into() } else { key.to_string() }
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
