//! What reaches the TUI, and what it asks to have done.

use std::path::PathBuf;

use ratatui::text::Text;
use serde_json::Value;

use super::app::Connection;
use crate::engine::outputs::trace::Player;
use crate::model::event::Event;
use crate::model::request::{ControlRequest, Preview, Request};
use crate::model::status::Status;
use crate::settings::Layer;
use crate::system::service::Verb;

/// A sentence for the user, either way.
pub type Outcome = Result<String, String>;

pub enum Message {
    Input(crossterm::event::Event),
    Tick,
    Quit,
    Suspend,
    Connection(Connection),
    Status(Box<Status>),
    /// What is known of the daemon besides its document.
    Daemon(Daemon),
    Replay(Box<Player>),
    /// Events from before this TUI opened.
    History(Vec<Event>),
    Outcome(Outcome),
    /// For the confirm dialog that asked with this number.
    Preview(u64, Result<Preview, String>),
    Page(Page, Result<Text<'static>, String>),
    Handoff(String, Result<String, String>),
    SettingsFile(Result<Layer, String>),
    Saved(Outcome),
    /// The service has been started, and waits for this TUI's engine to make way.
    HandOver,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Daemon {
    pub file: StatusFile,
    /// The process that held the lock is dead.
    pub killed: bool,
    pub has_socket: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum StatusFile {
    #[default]
    Missing,
    Unreadable(String),
    Read,
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Quit,
    Suspend,
    Edit(PathBuf),
    Copy(String),
    Background(Task),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    Request(Request),
    Preview(u64, ControlRequest),
    Focus(String),
    Resume(String),
    Load(Page),
    ReadHandoff(String),
    ReadSettings,
    /// Refused if the file's value is no longer `was`. `None` stands for an absent key.
    Save {
        key: &'static str,
        was: Option<Value>,
        value: Option<Value>,
    },
    Away(bool),
    TakeOver,
    HandOver,
    Service(Verb),
    /// Renew what someone may have deleted.
    Upkeep,
}

/// Text that is fetched for the pager, and kept fresh while it shows.
#[derive(Clone, Debug, PartialEq)]
pub enum Page {
    Activity { session_id: String, subagent: Option<String> },
    Pane(String),
    Log,
    StatusFile,
}

impl From<Task> for Effect {
    fn from(task: Task) -> Self {
        Self::Background(task)
    }
}
