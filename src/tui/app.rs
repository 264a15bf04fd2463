//! The state of the TUI.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use ratatui::layout::Rect;

use super::form::NewForm;
use super::keys::Scope;
use super::message::{Connection, Outcome};
use super::overlay::Overlay;
use super::reader::Reader;
use super::tab::Tab;
use crate::api::Daemon;
use crate::api::history::Player;
use crate::model::event::{Event, EventLevel};
use crate::model::ids::{MessageId, SessionId, Target};
use crate::model::search::{Hit, Hits, Search, SearchScope};
use crate::model::session::Session;
use crate::model::settings::Settings;
use crate::model::spend::{Grouping, Period, SpendReport, SpendRow, parse_time_at};
use crate::model::status::{Health, Status};
use crate::model::time::Timestamp;
use crate::model::timeline::Entry;
use crate::settings::Layer;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sort {
    #[default]
    Urgency,
    Context,
    Cache,
    Activity,
    Cost,
    Name,
}

impl Sort {
    pub const ALL: [Self; 6] =
        [Self::Urgency, Self::Context, Self::Cache, Self::Activity, Self::Cost, Self::Name];
}

/// The selected row of a list. It remembers the row's key, so it follows the row when rows move.
#[derive(Default)]
pub struct Selection {
    pub key: Option<String>,
    pub index: usize,
    /// The first row on screen. It is a `Cell` because only drawing can work it out.
    pub offset: Cell<usize>,
}

/// Where the last frame drew each thing that the mouse can point at.
#[derive(Default)]
pub struct Layout {
    pub tabs: Vec<(Rect, Tab)>,
    pub rows: Vec<(Rect, usize)>,
    pub document: Rect,
}

pub struct Replay {
    pub player: Player,
    pub playing: bool,
    pub speed: u32,
    /// The real time at which the replay's clock last moved.
    pub moved_at: Timestamp,
}

#[derive(Default)]
pub struct App {
    pub status: Arc<Status>,
    pub connection: Connection,
    pub daemon: Daemon,
    /// Whether the first status, or the first report of the daemon's state, has arrived.
    pub loaded: bool,
    pub replay: Option<Replay>,
    /// The time that ages and countdowns are shown against; in a replay, the recorded time.
    pub now: Timestamp,
    pub color: bool,

    pub tab: Tab,
    pub selections: [Selection; Tab::ALL.len()],
    pub layout: RefCell<Layout>,
    pub overlay: Option<Overlay>,
    /// The reader, which takes the place of the pane while it is open.
    pub reader: Option<Reader>,
    /// The unsent message for each session or subagent and, under `None`, for the marked rows.
    pub drafts: BTreeMap<Option<Target>, String>,
    pub form_draft: Option<NewForm>,
    pub marked: BTreeSet<Target>,
    /// A session that was just started, to select once it is listed.
    pub started: Option<SessionId>,
    /// Keys are ignored until this time, after a dialog has opened or closed by itself.
    pub ignore_keys_until: Option<Timestamp>,
    /// The outcome shown in the footer, and the real time at which it disappears.
    pub toast: Option<(Outcome, Timestamp)>,
    /// Whether away mode is on, in which automatic messages need no confirmation.
    pub away: bool,
    /// The pending messages whose confirm dialog has been shown, and will not reopen by itself.
    pub asked: HashSet<MessageId>,
    pub previews: u64,

    pub sort: Sort,
    pub session_filter: String,
    pub show_ended: bool,
    /// Sessions and subagents whose children are shown.
    pub unfolded: HashSet<String>,

    /// The events, oldest first. More are kept here than the status holds.
    pub events: Vec<Event>,
    pub event_filter: String,
    pub lowest_level: Option<EventLevel>,
    pub event_session: Option<SessionId>,

    pub timeline: LiveTimeline,
    pub handoff: HandoffDocument,
    /// The sessions that have a handoff, including old ones that the status no longer lists.
    pub with_handoffs: Vec<Session>,
    pub setting_filter: String,
    pub spend: Spend,
    pub history: History,
    /// The sessions to restore have been asked for, since the status first counted some.
    pub has_checked_restorable: bool,
    /// The real time of the last key press. `untouched` says whether `away-after` has passed since.
    pub touched_at: Option<Timestamp>,
    pub untouched: bool,
    pub has_had_key: bool,
    /// The settings file as it was last read.
    pub settings_file: Option<Result<Layer, String>>,
}

#[derive(Default)]
pub struct Spend {
    pub by: Grouping,
    /// The period, as an index into [`Self::PERIODS`].
    pub period: usize,
    pub report: Option<Result<SpendReport, String>>,
    /// The progress of the report that is being made, if any is.
    pub reading: Option<String>,
    /// When the last report was requested, and what today had cost by then.
    pub asked: Option<(Timestamp, Option<f64>)>,
}

impl Spend {
    /// The name of each period, and its `--since`.
    pub const PERIODS: [(&str, Option<&str>); 4] = [
        ("The last 7 days", Some("7d")),
        ("The last 30 days", Some("30d")),
        ("All of the history", None),
        ("Today", Some("today")),
    ];

    pub fn wanted(&self, now: Timestamp) -> (Period, Grouping) {
        let since = Self::PERIODS[self.period].1.and_then(|typed| parse_time_at(typed, now).ok());
        (Period { since, until: None }, self.by)
    }

    /// Returns the report's rows. Days are listed newest first.
    pub fn rows(&self) -> Vec<&SpendRow> {
        let mut rows: Vec<&SpendRow> =
            self.report.iter().flatten().flat_map(|report| &report.rows).collect();
        if self.by.is_by_time() {
            rows.reverse();
        }
        rows
    }
}

/// The History pane's search.
#[derive(Default)]
pub struct History {
    pub words: String,
    pub searches_tools: bool,
    /// The search that was last started, and whether it is still running.
    pub asked: Option<Search>,
    pub is_searching: bool,
    pub found: Option<Result<Hits, String>>,
}

impl History {
    pub fn wanted(&self) -> Search {
        let mut search = Search::of(&self.words, 50);
        search.scopes.extend(self.searches_tools.then_some(SearchScope::Tools));
        search
    }

    pub fn hits(&self) -> &[Hit] {
        self.found.iter().flatten().next().map_or(&[], |found| &found.hits)
    }
}

/// The selected row's latest activity.
#[derive(Default)]
pub struct LiveTimeline {
    /// The target whose timeline was last requested, and the time of its last activity then.
    pub asked: Option<(Target, Option<Timestamp>)>,
    pub loading: bool,
    pub entries: Option<Result<Vec<Entry>, String>>,
}

#[derive(Default)]
pub struct HandoffDocument {
    /// The path and write time of the handoff file that was last requested.
    pub version: Option<(String, Timestamp)>,
    pub content: Option<Result<String, String>>,
    pub scroll: Cell<usize>,
}

impl App {
    pub fn new(status: Status, color: bool) -> Self {
        Self { now: status.at, status: status.into(), color, ..Self::default() }
    }

    pub fn settings(&self) -> &Settings {
        &self.status.config.settings
    }

    pub fn selection(&self) -> &Selection {
        &self.selections[self.tab as usize]
    }

    /// Returns the engine's health, or `None` if there is no readable status to judge by.
    pub fn health(&self) -> Option<Health> {
        match self.connection {
            Connection::Attached => self.daemon.health(&self.status, self.now),
            _ => Some(Health::Running),
        }
    }

    /// Returns the key scopes in force, in order of precedence.
    pub fn scopes(&self) -> Vec<Scope> {
        match self.overlay.as_ref().map(Overlay::scope) {
            Some(typing @ (Scope::Line | Scope::Lines | Scope::Writing | Scope::Form)) => {
                vec![typing]
            }
            Some(Scope::Executions) => vec![Scope::Executions, Scope::Pager, Scope::Moving],
            Some(overlay) => vec![overlay, Scope::Moving],
            None => self.tab_scopes(),
        }
    }

    /// Returns the key scopes in force when no overlay is open.
    pub fn tab_scopes(&self) -> Vec<Scope> {
        if self.reader.is_some() {
            return vec![Scope::Reader, Scope::Moving];
        }
        let tab = [
            Scope::Sessions,
            Scope::Events,
            Scope::Handoffs,
            Scope::Config,
            Scope::Spend,
            Scope::History,
        ][self.tab as usize];
        let replay = self.replay.iter().map(|_| Scope::Replay);
        replay.chain([tab, Scope::Global, Scope::Moving]).collect()
    }

    pub fn is_stale(&self) -> bool {
        self.health() != Some(Health::Running)
    }

    /// Returns why the engine cannot take requests, if it cannot.
    pub fn engine_obstacle(&self) -> Option<&'static str> {
        match self.connection {
            Connection::Replay => Some("this is a replay, so every control is off"),
            Connection::Attached if self.is_stale() => {
                Some("no engine is running; press T to run one here")
            }
            Connection::Attached if !self.daemon.has_socket => {
                Some("the daemon has no control socket; restart it")
            }
            _ => None,
        }
    }
}
