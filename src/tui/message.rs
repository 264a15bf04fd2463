//! The messages that the TUI receives, and the effects that it asks for.

use std::path::PathBuf;
use std::sync::Arc;

use ratatui::text::Text;
use serde_json::Value;

use super::reader::Stretch;
use crate::api::Daemon;
use crate::api::history::Player;
use crate::model::action::{Action, ControlRequest};
use crate::model::changeset::Changeset;
use crate::model::event::Event;
use crate::model::ids::{SessionId, Target, Ticket};
use crate::model::now::{Answer, OpenRequest};
use crate::model::open_session::Restorable;
use crate::model::reply::Prepared;
use crate::model::search::{Hits, Search};
use crate::model::session::Session;
use crate::model::spend::{Grouping, Period, SpendReport};
use crate::model::status::Status;
use crate::model::timeline::{Entry, Timeline};
use crate::settings::Layer;
use crate::system::service::ServiceOperation;

/// A success or a failure, each as a sentence for the user.
pub type Outcome = Result<String, String>;

pub enum Message {
    Input(crossterm::event::Event),
    Tick,
    Quit,
    Suspend,
    Connection(Connection),
    Status(Arc<Status>),
    Daemon(Daemon),
    Replay(Box<Player>),
    /// Events from before this TUI opened.
    History(Vec<Event>),
    Outcome(Outcome),
    /// Away mode could not be turned on or off, for this reason.
    NotAway(String),
    /// The confirm dialog's previews, with the number of the `Task::Prepare` that requested them.
    Prepared(u64, Vec<Result<Prepared, String>>),
    /// What came of each request of one confirm dialog.
    Sent(Vec<(ControlRequest, Outcome)>),
    Answered(SessionId, Outcome),
    Started(SessionId),
    /// The open text field as the user's editor saved it.
    Edited(Result<String, String>),
    Conversation(Target, Stretch, Result<Timeline, String>),
    Page(Page, Result<Content, String>),
    Timeline(Target, Result<Vec<Entry>, String>),
    Request(SessionId, Result<Arc<OpenRequest>, String>),
    WithHandoffs(Vec<Session>),
    /// The progress of reading the transcripts for a spend report.
    SpendProgress(String),
    Spend(Result<SpendReport, String>),
    Hits(Result<Hits, String>),
    /// The sessions to restore, and whether the user asked for the list.
    Restorable(Vec<Restorable>, bool),
    Restored(Vec<(Target, Outcome)>),
    /// The question to ask before an action, and the ticket that carries it out.
    Offer(Action, Result<(String, Ticket), String>),
    Handoff(String, Result<String, String>),
    SettingsFile(Result<Layer, String>),
    Saved(Outcome),
    /// The embedded engine must stop, because it failed or the service has been started.
    HandOver,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Connection {
    #[default]
    Attached,
    Embedded,
    Demo,
    Replay,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Quit,
    Suspend,
    Edit(PathBuf),
    EditText(String),
    Copy(String),
    Background(Task),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    Perform(Action),
    Prepare(u64, Vec<ControlRequest>),
    /// Commits each request's ticket. A request that has none comes with the reason.
    Send(Vec<(ControlRequest, Result<Ticket, String>)>),
    Offer(Action),
    Commit(Ticket),
    ReadConversation(Target, Stretch),
    ReadSpend(Period, Grouping),
    Search(Search),
    /// Lists the sessions to restore. The flag says whether the user asked for that.
    ListRestorable(bool),
    Restore(Vec<SessionId>),
    ReadRequest(SessionId),
    /// Answers the session's prompt or question, but only if it still has this request id.
    Answer(SessionId, String, Answer),
    LookedAt(SessionId),
    ReadTimeline(Target),
    FindHandoffs,
    Load(Page),
    ReadHandoff(String),
    ReadSettings,
    /// Saves a setting, unless the file's value is no longer `was`. `None` means an absent key.
    Save {
        key: &'static str,
        was: Option<Value>,
        value: Option<Value>,
    },
    Away(bool),
    Untouched(bool),
    TakeOver,
    HandOver,
    Service(ServiceOperation),
    /// Renews the record that this TUI is open, in case someone has deleted it.
    Upkeep,
}

/// A source for the pager. All but `Changes` are fetched again while the pager is open.
#[derive(Clone, Debug, PartialEq)]
pub enum Page {
    Pane(SessionId),
    Changes(SessionId),
    Log,
    StatusFile,
}

/// What the pager shows.
pub enum Content {
    Help,
    Problems,
    /// All executions, with those of the given session first.
    Executions(Option<SessionId>),
    Event(Event),
    Results(Vec<(Target, Outcome)>),
    Changes(Changeset),
    Text(Text<'static>),
}

impl From<Task> for Effect {
    fn from(task: Task) -> Self {
        Self::Background(task)
    }
}
