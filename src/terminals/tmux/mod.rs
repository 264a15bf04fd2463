//! tmux, on all of the user's servers. A pane is always named by its `%id` and its server's socket.

mod typist;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use self::typist::ClosedPane;
use super::{Listing, NewPane, Pill, Reach, Terminal, TerminalInfo, Typist, not_installed};
use crate::model::observed::{Notification, Pane, Place};
use crate::model::pane::{Cursor, Key, Keys};
use crate::model::session::TerminalKind;
use crate::model::settings::Settings;
use crate::model::status::{Problem, ProblemKind};
use crate::model::time::Timestamp;
use crate::system::command::{Command, Failure};
use crate::system::host::{self, LocalHost};
use crate::system::{files, process, socket};

const PILL_OPTION: &str = "@watchdog";
/// Pills are set in batches, because tmux refuses a command line of over 16 KiB.
const PILLS_AT_ONCE: usize = 100;
/// The fields listed for each pane. The title is last because it may contain the separator.
const PANE_FORMAT: [&str; 5] =
    ["#{pane_id}", "#{pane_tty}", LASTING_OBSTACLE_FLAGS, "#{@watchdog}", "#{pane_title}"];
const OBSTACLE_FLAGS: &str =
    "#{pane_dead}#{?pane_in_mode,1,0}#{pane_input_off}#{pane_synchronized}";
/// Like `OBSTACLE_FLAGS`, but a pane whose input we have turned off to type counts as open.
const LASTING_OBSTACLE_FLAGS: &str =
    "#{pane_dead}#{?pane_in_mode,1,0}#{?@watchdog_typing,0,#{pane_input_off}}#{pane_synchronized}";
/// The reasons why a pane cannot be typed into, in the order of `OBSTACLE_FLAGS`.
const OBSTACLES: [&str; 4] = [
    "its pane is dead",
    "its pane is in copy mode",
    "its pane has input turned off",
    "its pane is synchronised with others",
];

/// Parts of the errors from a server that has no session or is shutting down.
const NO_SERVER: [&str; 3] = ["no server", "no current", "server exited"];
/// How many rows of scrollback `view` returns.
const SCROLLBACK: usize = 200;

pub const INFO: TerminalInfo = TerminalInfo {
    kind: TerminalKind::Tmux,
    connect: |host, settings| Arc::new(Tmux::new(host, settings)),
    version_argument: "-V",
    own_variables: &["TMUX", "TMUX_PANE"],
    path_variables: &["TMUX_TMPDIR"],
    inside_variable: Some("TMUX"),
    place_variable: None,
    wraps_agents: false,
    starts_itself: true,
    notifies: Some(Reach::InTerminal),
};

#[derive(Clone)]
pub struct Tmux {
    program: Option<PathBuf>,
    socket_dir: PathBuf,
    chosen: Vec<PathBuf>,
    /// The server that this process runs under.
    enclosing: Option<PathBuf>,
}

impl Tmux {
    pub fn new(host: &LocalHost, settings: &Settings) -> Self {
        let socket_dir = host
            .path_var("TMUX_TMPDIR")
            .unwrap_or_else(|| "/tmp".into())
            .join(format!("tmux-{}", host::uid()));
        let socket_path = |socket: &String| {
            host.absolute(Path::new(socket), (!socket.contains('/')).then_some(&socket_dir))
        };
        let chosen = settings.tmux_socket.iter().map(socket_path).collect();
        let enclosing = host
            .var("TMUX")
            .and_then(|value| value.to_str()?.rsplitn(3, ',').last())
            .map(PathBuf::from);
        Self { program: host.find_program("tmux"), socket_dir, chosen, enclosing }
    }

    /// Returns the sockets of live servers. Stale sockets pile up, so each is tested by connecting,
    /// which is cheaper than running tmux.
    fn servers(&self) -> Vec<PathBuf> {
        if self.program.is_none() {
            return Vec::new();
        }
        let all =
            || files::list(&self.socket_dir).into_iter().chain(self.enclosing.clone()).collect();
        let sockets: Vec<PathBuf> =
            if self.chosen.is_empty() { all() } else { self.chosen.clone() };
        let mut sockets: Vec<PathBuf> =
            sockets.iter().filter_map(|socket| socket.canonicalize().ok()).collect();
        sockets.sort();
        sockets.dedup();
        // A server that is too busy to accept is kept, and the next command reports it.
        sockets.retain(|path| match socket::connect(path, Duration::from_millis(50)) {
            Ok(_) => true,
            Err(error) => error.kind() == ErrorKind::WouldBlock,
        });
        sockets
    }

    /// Builds a tmux command for `server`. Without `-u`, tmux turns tabs and non-ASCII text into
    /// `_` when no locale is set, as in a service.
    fn command(&self, server: &Path) -> Result<Command, Failure> {
        let program = self.program.as_ref().ok_or_else(|| not_installed(self.kind()))?;
        Ok(Command::new(program)
            .args(["-u", "-N", "-S"])
            .arg(server)
            .timeout(Duration::from_secs(3)))
    }

    fn command_for(&self, place: &Place) -> Result<Command, Failure> {
        match &place.server {
            Some(server) if is_pane_id(&place.surface) => self.command(server),
            _ => Err(Failure::NotStarted(format!("{:?} is not a tmux pane", place.surface))),
        }
    }

    /// The attached clients, the most recently used first.
    fn clients(&self, server: &Path) -> Result<Vec<String>, Failure> {
        let format = "#{client_activity} #{client_name}";
        let listed = self.command(server)?.args(["list-clients", "-F", format]).run()?;
        let mut clients: Vec<(&str, &str)> =
            listed.lines().filter_map(|line| line.split_once(' ')).collect();
        clients.sort_by(|a, b| b.cmp(a));
        Ok(clients.into_iter().map(|(_, name)| name.to_owned()).collect())
    }

    /// Sets pills on one server. With `-q`, a pane that has gone does not stop the other commands.
    fn set_together(&self, pills: &[(Place, Option<Pill>)]) -> Result<(), Failure> {
        let mut command = self.command_for(&pills[0].0)?;
        for (slot, pill) in pills.iter().filter(|(slot, _)| is_pane_id(&slot.surface)) {
            let change =
                pill.as_ref().map_or(["-u", PILL_OPTION], |pill| [PILL_OPTION, &pill.text]);
            command =
                command.args(["set-option", "-qp", "-t", &slot.surface]).args(change).arg(";");
        }
        command.run().map(drop)
    }
}

impl Terminal for Tmux {
    fn info(&self) -> &'static TerminalInfo {
        &INFO
    }

    fn program(&self) -> Option<&PathBuf> {
        self.program.as_ref()
    }

    fn list(&self) -> Listing {
        let mut listing = Listing::default();
        for server in self.servers() {
            let list_panes = ["list-panes", "-a", "-F", &PANE_FORMAT.join("|")];
            match self.command(&server).and_then(|tmux| tmux.args(list_panes).run()) {
                Ok(rows) => {
                    listing.answered = true;
                    listing.panes.extend(rows.lines().filter_map(|row| parse_pane(row, &server)));
                }
                Err(Failure::Refused(text)) if NO_SERVER.iter().any(|sign| text.contains(sign)) => {
                }
                Err(failure) => {
                    let fix = "check that server, or name the ones to use in tmux-socket";
                    let message = format!("{failure} (server {})", server.display());
                    listing.problem = Some(Problem::new(ProblemKind::Tmux, message, fix));
                }
            }
        }
        listing
    }

    fn attended_at(&self, place: &Place) -> Option<Timestamp> {
        let format = "#{pane_id} #{client_activity}";
        let listed =
            self.command_for(place).ok()?.args(["list-clients", "-F", format]).run().ok()?;
        let clients = listed
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(pane, _)| *pane == place.surface);
        clients.filter_map(|(_, seconds)| seconds.parse().ok().map(Timestamp::from_seconds)).max()
    }

    fn has_clients(&self, place: &Place) -> bool {
        let clients = self.clients(place.server.as_deref().unwrap_or(Path::new("")));
        !clients.is_ok_and(|clients| clients.is_empty())
    }

    fn focus(&self, place: &Place) -> Result<(), Failure> {
        let pane = place.surface.as_str();
        self.command_for(place)?
            .args(["select-window", "-t", pane, ";", "select-pane", "-t", pane])
            .run()?;
        let clients = self.clients(place.server.as_deref().unwrap_or(Path::new("")))?;
        let Some(client) = clients.first() else { return Ok(()) };
        self.command_for(place)?.args(["switch-client", "-c", client, "-t", pane]).run().map(drop)
    }

    fn notify(&self, note: &Notification) -> Result<(), Failure> {
        // tmux expands the text with strftime, then as a format, where `#(…)` runs a command.
        let message = escape_format(&format!("{}: {}", note.title, note.body)).replace('%', "%%");
        let mut shown = Err(Failure::Refused("no tmux client is attached".into()));
        for server in self.servers() {
            let display = |target: &[&str]| {
                let command = self.command(&server)?.args(["display-message", "-d", "8000"]);
                command.args(target).args(["--", &message]).run().map(drop)
            };
            let clients = self.clients(&server).unwrap_or_default();
            let each = clients.iter().map(|client| display(&["-c", client]));
            // tmux 3.2a rejects a client after `-c`, so on failure tmux is left to choose the
            // client.
            if let Some(outcome) = each.reduce(Result::or) {
                let outcome = outcome.or_else(|failure| display(&[]).map_err(|_| failure));
                shown = shown.or(outcome);
            }
        }
        shown
    }

    fn pill_slot(&self, place: &Place) -> Option<Place> {
        Some(place.clone())
    }

    fn set_pills(&self, pills: &[(Place, Option<Pill>)]) -> Vec<Result<(), Failure>> {
        let per_server = pills.chunk_by(|(a, _), (b, _)| a.server == b.server);
        per_server
            .flat_map(|pills| pills.chunks(PILLS_AT_ONCE))
            .flat_map(|pills| vec![self.set_together(pills); pills.len()])
            .collect()
    }

    fn capture(&self, place: &Place) -> Result<String, Failure> {
        self.command_for(place)?.args(["capture-pane", "-p", "-e", "-t", &place.surface]).run()
    }

    fn pastes(&self) -> bool {
        true
    }

    fn typist(&self, place: &Place) -> Result<Box<dyn Typist>, Failure> {
        Ok(Box::new(ClosedPane::close(self, place)?))
    }

    fn is_exposed(&self, _: &Place) -> bool {
        false
    }

    fn view(&self, place: &Place) -> Result<(String, Option<Cursor>), Failure> {
        let (pane, back) = (place.surface.as_str(), format!("-{SCROLLBACK}"));
        let figures = "#{cursor_flag} #{cursor_x} #{cursor_y} #{pane_height}";
        let command =
            self.command_for(place)?.args(["display-message", "-p", "-t", pane, figures, ";"]);
        let printed = command.args(["capture-pane", "-p", "-e", "-S", &back, "-t", pane]).run()?;
        let (figures, rows) = printed.split_once('\n').unwrap_or_default();
        let cursor = match figures.split(' ').flat_map(str::parse).collect::<Vec<usize>>()[..] {
            [1, column, row, height] => {
                Some(Cursor { row: (rows.lines().count() + row).saturating_sub(height), column })
            }
            _ => None,
        };
        Ok((rows.to_owned(), cursor))
    }

    /// Checks the pane and sends the keys in one tmux call. Text goes through a buffer, so that
    /// tmux never parses it.
    fn send_keys(&self, place: &Place, keys: &Keys) -> Result<(), Failure> {
        let (mut command, pane) = (self.command_for(place)?, place.surface.as_str());
        let id = files::random_id().map_err(|error| Failure::NotStarted(error.to_string()))?;
        let buffer = format!("agent-watchdog-keys-{id}");
        let (send, tidy) = match keys {
            Keys::Key(key) => (format!("send-keys -t {pane} {}", key_name(*key)), String::new()),
            Keys::Ctrl(letter) => (format!("send-keys -t {pane} C-{letter}"), String::new()),
            Keys::Text(text) | Keys::Paste(text) => {
                command =
                    command.args(["load-buffer", "-b", &buffer, "-", ";"]).input(text.as_str());
                let brackets = if matches!(keys, Keys::Paste(_)) { "-p" } else { "" };
                let paste = format!("paste-buffer {brackets} -d -b {buffer} -t {pane}");
                (paste, format!("delete-buffer -b {buffer} ; "))
            }
        };
        let refuse = format!("{tidy}display-message -p -t {pane} '{OBSTACLE_FLAGS}'");
        let is_free = format!("#{{==:{OBSTACLE_FLAGS},0000}}");
        let flags = command.args(["if-shell", "-F", "-t", pane, &is_free, &send, &refuse]).run()?;
        obstacle(flags.trim()).map_or(Ok(()), |why| Err(Failure::NotStarted(why.into())))
    }

    /// Passes the command as separate arguments, which tmux runs without a shell.
    fn open(&self, near: Option<&Place>, launch: &NewPane) -> Result<(), Failure> {
        let window = if let Some(near) = near {
            let session = self
                .command_for(near)?
                .args(["display-message", "-p", "-t", &near.surface, "#{session_id}:"])
                .run()?;
            self.command_for(near)?
                .args(["new-window", "-t", session.trim()])
                .args((!launch.focus).then_some("-d"))
        } else {
            let program = self.program.as_ref().ok_or_else(|| not_installed(self.kind()))?;
            let server =
                self.chosen.first().cloned().unwrap_or_else(|| self.socket_dir.join("default"));
            let _ = files::create_private_dir(&self.socket_dir);
            // Until a client attaches, an agent needs room to draw its input box.
            let new_session = ["new-session", "-d", "-x", "160", "-y", "48"];
            Command::new(program).args(["-u", "-S"]).arg(server).args(new_session)
        };
        let window = window.args([
            "-n",
            &escape_format(&launch.name),
            "-c",
            &escape_format(&launch.cwd),
            "--",
        ]);
        window.args(launch.argv.iter().map(|word| escape_semicolon(word))).run().map(drop)
    }
}

/// Escapes text so that tmux does not expand it as a format.
fn escape_format(text: &str) -> String {
    escape_semicolon(&text.replace('#', "##"))
}

/// Escapes a final `;`, which would end the tmux command.
fn escape_semicolon(text: &str) -> String {
    text.strip_suffix(';').map_or_else(|| text.to_owned(), |start| format!("{start}\\;"))
}

fn obstacle(flags: &str) -> Option<&'static str> {
    flags.chars().zip(OBSTACLES).find(|(flag, _)| *flag != '0').map(|(_, obstacle)| obstacle)
}

fn key_name(key: Key) -> &'static str {
    match key {
        Key::Enter => "Enter",
        Key::Escape => "Escape",
        Key::Tab => "Tab",
        Key::BackTab => "BTab",
        Key::Backspace => "BSpace",
        Key::Delete => "DC",
        Key::Up => "Up",
        Key::Down => "Down",
        Key::Left => "Left",
        Key::Right => "Right",
        Key::Home => "Home",
        Key::End => "End",
        Key::PageUp => "PPage",
        Key::PageDown => "NPage",
    }
}

fn is_pane_id(id: &str) -> bool {
    id.strip_prefix('%').is_some_and(|number| number.parse::<u32>().is_ok())
}

fn parse_pane(row: &str, server: &Path) -> Option<Pane> {
    let [id, tty, flags, pill, title] = row.splitn(5, '|').collect::<Vec<_>>()[..] else {
        return None;
    };
    is_pane_id(id).then(|| Pane {
        place: Place {
            terminal: TerminalKind::Tmux,
            server: Some(server.to_owned()),
            surface: id.to_owned(),
            workspace: None,
        },
        // A dead pane keeps the name of its tty, which another pane may have by now.
        tty: if flags.starts_with('0') { process::tty_device(tty) } else { None },
        title: Some(title.to_owned()),
        obstacle: obstacle(flags),
        pill: Some(pill.to_owned()),
    })
}
