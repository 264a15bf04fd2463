//! The terminals that agents run in. Each implements [`Terminal`].

mod cmux;
mod tmux;
mod zellij;

use std::path::PathBuf;
use std::sync::Arc;

use crate::model::new_pane::{NewPane, shell_words};
use crate::model::observed::{Facts, HookRecord, Notification, Pane, Place};
use crate::model::pane::{Cursor, Key, Keys};
use crate::model::screen::Screen;
use crate::model::session::{Provider, TerminalKind};
use crate::model::settings::Settings;
use crate::model::status::Problem;
use crate::model::time::Timestamp;
use crate::system::ansi;
use crate::system::command::Failure;
use crate::system::host::LocalHost;

/// Every supported terminal. If two list the same tty, their order here decides which gets it.
pub const ALL: &[&TerminalInfo] = &[&cmux::INFO, &tmux::INFO, &zellij::INFO];

/// What is known of a terminal without running it.
pub struct TerminalInfo {
    pub kind: TerminalKind,
    connect: fn(&LocalHost, &Settings) -> Arc<dyn Terminal>,
    /// The argument that makes its command print its version.
    pub version_argument: &'static str,
    /// The variables that it sets in a pane, which a program in another pane must not inherit. A
    /// name that ends in `*` stands for every name that begins like it.
    pub own_variables: &'static [&'static str],
    /// The variables that move its files. A service gets a copy, so none may hold a secret.
    pub path_variables: &'static [&'static str],
    /// For a multiplexer, the variable that every program inside it has.
    pub inside_variable: Option<&'static str>,
    /// The variable that names a program's pane, for a terminal that may list the wrong tty.
    pub place_variable: Option<&'static str>,
    /// It puts wrappers for the agents on a pane's `PATH`, and its own folder must come first.
    pub wraps_agents: bool,
    /// It can open a pane while it is not running.
    pub starts_itself: bool,
    /// How its notifications reach a person, if it has any.
    pub notifies: Option<Reach>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// In any app, so they are tried before the desktop's.
    Everywhere,
    /// Only while the person looks at the terminal.
    InTerminal,
}

pub trait Terminal: Send + Sync {
    fn info(&self) -> &'static TerminalInfo;

    fn kind(&self) -> TerminalKind {
        self.info().kind
    }

    /// The path of the terminal's command, if it is installed.
    fn program(&self) -> Option<&PathBuf>;

    fn list(&self) -> Listing;

    /// A reader of the sessions that the terminal's agent hooks record, if it has such hooks.
    fn store(&self) -> Option<Box<dyn HookRecords>> {
        None
    }

    /// Why the installed release cannot be used, and the fix. This may run the terminal's command.
    fn shortfall(&self) -> Option<(String, &'static str)> {
        None
    }

    /// The pane that a new program's variables name, for a terminal that may list the wrong tty.
    fn place_named_by(&self, _variable: &dyn Fn(&str) -> Option<String>) -> Option<Place> {
        None
    }

    /// When a person who is viewing this pane last pressed a key, if the terminal knows.
    fn attended_at(&self, _place: &Place) -> Option<Timestamp> {
        None
    }

    /// Whether a client may be attached to this terminal from inside another. Keys sent to the
    /// outer terminal would then go to whichever pane that client shows.
    fn has_clients(&self, _place: &Place) -> bool {
        false
    }

    fn focus(&self, place: &Place) -> Result<(), Failure>;

    fn notify(&self, _note: &Notification) -> Result<(), Failure> {
        Err(Failure::NotStarted(format!("{} shows no notifications", self.kind())))
    }

    /// Where the pill of a session at `place` shows, if anywhere. Sessions may share a slot.
    fn pill_slot(&self, _place: &Place) -> Option<Place> {
        None
    }

    /// Sets or clears each slot's pill, and returns one result for each.
    fn set_pills(&self, _pills: &[(Place, Option<Pill>)]) -> Vec<Result<(), Failure>> {
        Vec::new()
    }

    /// What the pane shows, with escape codes if the terminal gives them.
    fn capture(&self, place: &Place) -> Result<String, Failure>;

    fn read_screen(&self, place: &Place) -> Result<Screen, Failure> {
        self.capture(place).map(|capture| ansi::screen(&capture))
    }

    /// Whether [`Typist::type_text`] is one bracketed paste, and not keystrokes.
    fn pastes(&self) -> bool;

    /// Returns a typist for the pane. If the terminal can, it blocks all other input to the pane
    /// until the typist is dropped.
    fn typist(&self, place: &Place) -> Result<Box<dyn Typist>, Failure>;

    /// Whether a person's keys could mix with ours: the pane cannot block them, and may have focus.
    fn is_exposed(&self, place: &Place) -> bool;

    /// Like [`Self::capture`], but with scrollback and the cursor if the terminal gives them.
    fn view(&self, place: &Place) -> Result<(String, Option<Cursor>), Failure> {
        Ok((self.capture(place)?, None))
    }

    /// Sends a person's keys, unless they would also reach another pane or would miss the program.
    fn send_keys(&self, place: &Place, keys: &Keys) -> Result<(), Failure>;

    /// Runs a command in a new pane, window or workspace beside `near`. Only a terminal that
    /// `starts_itself` needs no `near`.
    fn open(&self, near: Option<&Place>, launch: &NewPane) -> Result<(), Failure>;
}

/// Types the watchdog's own text and keys into one pane.
pub trait Typist {
    /// Fails with [`Failure::NotStarted`] only if it is certain that nothing was typed.
    fn type_text(&self, text: &str) -> Result<(), Failure>;

    fn press(&self, key: Key) -> Result<(), Failure>;
}

pub trait HookRecords: Send {
    fn records(&mut self, provider: Provider) -> (&[HookRecord], Option<Problem>);

    fn folder(&self) -> &PathBuf;
}

/// A terminal's panes. A terminal that is not installed or not running has no panes and reports no
/// problem.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    pub panes: Vec<Pane>,
    /// Whether the terminal answered. If it did, a place that is not among `panes` is gone.
    pub answered: bool,
    pub problem: Option<Problem>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pill {
    pub text: String,
    pub level: crate::model::session::Level,
}

#[derive(Clone)]
pub struct Terminals(Vec<Arc<dyn Terminal>>);

impl Terminals {
    pub fn new(host: &LocalHost, settings: &Settings) -> Self {
        Self(ALL.iter().map(|info| (info.connect)(host, settings)).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<dyn Terminal>> {
        self.0.iter()
    }

    pub fn of(&self, place: &Place) -> &dyn Terminal {
        let terminal = self.iter().find(|terminal| terminal.kind() == place.terminal);
        terminal.expect("every kind of terminal is listed").as_ref()
    }

    /// Reads the screen of a session's pane, if it has one that answers.
    pub fn screen_of(&self, facts: &Facts) -> Option<Screen> {
        let place = facts.innermost_place()?;
        self.of(place).read_screen(place).ok()
    }
}

pub fn info(kind: TerminalKind) -> Option<&'static TerminalInfo> {
    ALL.iter().find(|info| info.kind == kind).copied()
}

/// Lists the terminals for a message, as in "a, b or c".
pub fn names() -> String {
    let mut names: Vec<String> = ALL.iter().map(|info| info.kind.to_string()).collect();
    let last = names.pop().unwrap_or_default();
    format!("{} or {last}", names.join(", "))
}

fn not_installed(kind: TerminalKind) -> Failure {
    Failure::NotStarted(format!("{kind} was not found on PATH"))
}
