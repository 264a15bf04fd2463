//! zellij, in all of the user's sessions. A pane is named by its number and its session's socket.

mod servers;
mod session;

use std::path::PathBuf;
use std::sync::Arc;

use self::session::Session;
use super::{Listing, NewPane, Terminal, TerminalInfo, Typist, not_installed};
use crate::model::observed::{Pane, Place};
use crate::model::pane::{Key, Keys};
use crate::model::session::TerminalKind;
use crate::model::status::{Problem, ProblemKind};
use crate::model::text;
use crate::system::command::{Command, Failure};
use crate::system::host::LocalHost;
use crate::system::process::ProcessList;

/// The first release that can name a pane, and open one without taking the focus.
const OLDEST: [u32; 2] = [0, 45];

pub const INFO: TerminalInfo = TerminalInfo {
    kind: TerminalKind::Zellij,
    connect: |host, _| {
        Arc::new(Zellij { program: host.find_program("zellij"), host: host.clone() })
    },
    version_argument: "--version",
    own_variables: &["ZELLIJ", "ZELLIJ_PANE_ID", "ZELLIJ_SESSION_NAME"],
    path_variables: &[],
    inside_variable: Some("ZELLIJ"),
    place_variable: None,
    wraps_agents: false,
    starts_itself: false,
    notifies: None,
};

struct Zellij {
    program: Option<PathBuf>,
    host: LocalHost,
}

impl Zellij {
    fn session(&self, place: &Place) -> Result<Session, Failure> {
        let program = self.program.clone().ok_or_else(|| not_installed(self.kind()))?;
        let unknown = || Failure::NotStarted(format!("{:?} is not a zellij pane", place.surface));
        Ok(Session { program, socket: place.server.clone().ok_or_else(unknown)? })
    }
}

impl Terminal for Zellij {
    fn info(&self) -> &'static TerminalInfo {
        &INFO
    }

    fn program(&self) -> Option<&PathBuf> {
        self.program.as_ref()
    }

    fn shortfall(&self) -> Option<(String, &'static str)> {
        let printed = Command::new(self.program.as_ref()?).arg(INFO.version_argument).run().ok()?;
        let version = printed.split_whitespace().nth(1)?;
        let why = format!(
            "zellij {version} cannot address its panes, so there is no focus or typing in it"
        );
        (text::version(version)[..] < OLDEST[..])
            .then_some((why, "upgrade zellij to 0.45 or later"))
    }

    fn list(&self) -> Listing {
        let (mut listing, processes) = (Listing::default(), ProcessList::default());
        let Some(program) = &self.program else { return listing };
        let running = servers::running(&processes, &self.host);
        if running.is_empty() || self.shortfall().is_some() {
            return listing;
        }
        for server in running {
            let session = Session { program: program.clone(), socket: server.socket.clone() };
            let panes = match session.panes() {
                Ok(panes) => panes,
                // A session that is just ending is no problem.
                Err(_) if !server.socket.exists() => continue,
                Err(failure) => {
                    let fix = "check that session; after an upgrade of zellij, start it again";
                    let message = format!("{failure} (server {})", server.socket.display());
                    listing.problem = Some(Problem::new(ProblemKind::Zellij, message, fix));
                    continue;
                }
            };
            listing.answered = true;
            let ttys = servers::ttys(&server, &processes);
            listing.panes.extend(panes.into_iter().map(|pane| Pane {
                place: Place {
                    terminal: TerminalKind::Zellij,
                    server: Some(server.socket.clone()),
                    surface: pane.name(),
                    workspace: None,
                },
                tty: ttys.get(&pane.id).copied(),
                obstacle: pane.obstacle(),
                title: Some(pane.title),
                pill: None,
            }));
        }
        listing
    }

    fn has_clients(&self, place: &Place) -> bool {
        let focused = self.session(place).and_then(|session| session.focused());
        !focused.is_ok_and(|panes| panes.is_empty())
    }

    /// zellij fails for a pane that has the focus already, and may succeed without moving it.
    fn focus(&self, place: &Place) -> Result<(), Failure> {
        let (session, pane) = (self.session(place)?, &place.surface);
        let moved = session.act(&["focus-pane-id", pane]);
        let (listed, focused) = (session.pane(pane)?, session.focused()?);
        if focused.contains(pane) || (focused.is_empty() && listed.is_focused) {
            return Ok(());
        }
        moved?;
        let why = "zellij moves the focus only for a client that has had a key; press one there, and try again";
        Err(Failure::Refused(why.into()))
    }

    fn capture(&self, place: &Place) -> Result<String, Failure> {
        self.session(place)?.ask(&["dump-screen", "--pane-id", &place.surface, "--ansi"])
    }

    fn pastes(&self) -> bool {
        true
    }

    fn typist(&self, place: &Place) -> Result<Box<dyn Typist>, Failure> {
        Ok(Box::new(OpenPane { session: self.session(place)?, name: place.surface.clone() }))
    }

    fn is_exposed(&self, place: &Place) -> bool {
        self.session(place).and_then(|session| session.gets_keys(&place.surface)).unwrap_or(true)
    }

    fn send_keys(&self, place: &Place, keys: &Keys) -> Result<(), Failure> {
        let (verb, input) = match keys {
            Keys::Text(text) => ("write-chars", text.clone()),
            Keys::Paste(text) => ("paste", text.clone()),
            Keys::Key(key) => ("send-keys", key_name(*key)),
            Keys::Ctrl(letter) => ("send-keys", format!("Ctrl {letter}")),
        };
        self.session(place)?.write(verb, &place.surface, &input)
    }

    /// Opens a pane and not a tab, since with no client attached a new tab gets no pane. The pane
    /// closes with its program, so that no key can run that again.
    fn open(&self, near: Option<&Place>, launch: &NewPane) -> Result<(), Failure> {
        let near = near.ok_or_else(|| Failure::NotStarted("zellij is not running".into()))?;
        let session = self.session(near)?;
        let (tab, cwd) = (session.pane(&near.surface)?.tab_id.to_string(), &launch.cwd);
        let mut arguments = vec!["new-pane", "--close-on-exit", "--tab-id", &tab, "--cwd", cwd];
        arguments.extend((!launch.focus).then_some("--no-focus"));
        arguments.push("--");
        arguments.extend(launch.argv.iter().map(String::as_str));
        session.act(&arguments).map(drop)
    }
}

/// A typist for zellij, which cannot block other input to a pane while we type.
struct OpenPane {
    session: Session,
    name: String,
}

impl Typist for OpenPane {
    fn type_text(&self, text: &str) -> Result<(), Failure> {
        self.session.write("paste", &self.name, text)
    }

    fn press(&self, key: Key) -> Result<(), Failure> {
        self.session.write("send-keys", &self.name, &key_name(key))
    }
}

fn key_name(key: Key) -> String {
    match key {
        Key::Escape => "Esc".into(),
        Key::BackTab => "Shift Tab".into(),
        _ => key.to_string(),
    }
}
