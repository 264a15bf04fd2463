//! All that the TUI knows.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ratatui::layout::Rect;

use super::keys::Scope;
use super::message::{Connection, Outcome};
use super::overlay::Overlay;
use super::tab::Tab;
use crate::api::Daemon;
use crate::api::history::Player;
use crate::model::event::{Event, EventLevel};
use crate::model::ids::{MessageId, SessionId, Target};
use crate::model::session::Session;
use crate::model::settings::Settings;
use crate::model::spend::{Grouping, Period, SpendReport, SpendRow};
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

/// The place in a list. It holds to its row's key, so it follows the row when rows move.
#[derive(Default)]
pub struct Selection {
    pub key: Option<String>,
    pub index: usize,
    /// The first row on screen, which only drawing can know.
    pub offset: Cell<usize>,
}

/// What the last frame drew where, for the mouse.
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
    /// Whether any status or its absence has been heard of yet.
    pub loaded: bool,
    pub replay: Option<Replay>,
    /// The time that ages and countdowns are shown against; in a replay, the recorded time.
    pub now: Timestamp,
    pub color: bool,

    pub tab: Tab,
    pub selections: [Selection; Tab::ALL.len()],
    pub layout: RefCell<Layout>,
    pub overlay: Option<Overlay>,
    /// After a dialog has opened or closed by itself, no key counts until the keyboard has been still up to this time.
    pub deaf_until: Option<Timestamp>,
    /// With the real time at which it goes.
    pub toast: Option<(Outcome, Timestamp)>,
    /// The yes in advance is given.
    pub away: bool,
    /// Pending messages whose dialog has opened once.
    pub asked: HashSet<MessageId>,
    pub previews: u64,

    pub sort: Sort,
    pub session_filter: String,
    pub show_ended: bool,
    /// Sessions and subagents whose children are shown.
    pub unfolded: HashSet<String>,

    /// Oldest first, and longer than the status document's.
    pub events: Vec<Event>,
    pub event_filter: String,
    pub lowest_level: Option<EventLevel>,
    pub event_session: Option<SessionId>,

    pub timeline: LiveTimeline,
    pub handoff: HandoffDocument,
    /// Sessions with a handoff, among them those that the status has forgotten.
    pub with_handoffs: Vec<Session>,
    pub setting_filter: String,
    pub spend: Spend,
    /// The real time of the last key, and whether `away-after` has passed since.
    pub touched_at: Option<Timestamp>,
    pub untouched: bool,
    /// The settings file as it was last read.
    pub settings_file: Option<Result<Layer, String>>,
}

/// What the Spend pane shows.
#[derive(Default)]
pub struct Spend {
    pub by: Grouping,
    /// Its place in [`Self::DAYS`].
    pub period: usize,
    pub report: Option<Result<SpendReport, String>>,
    /// Set while one is being made, to how far that has got.
    pub reading: Option<String>,
    /// When the last was asked for, and what today had cost by then.
    pub asked: Option<(Timestamp, Option<f64>)>,
}

impl Spend {
    /// How many of the user's days each period has, today included.
    pub const DAYS: [Option<usize>; 4] = [Some(7), Some(30), None, Some(1)];

    pub fn wanted(&self, now: Timestamp) -> (Period, Grouping) {
        let midnights = || {
            std::iter::successors(Some(now.day().start), |start| {
                Some((*start - Duration::from_secs(1)).day().start)
            })
        };
        (
            Period {
                since: Self::DAYS[self.period].and_then(|days| midnights().nth(days - 1)),
                until: None,
            },
            self.by,
        )
    }

    /// Days with the newest first.
    pub fn rows(&self) -> Vec<&SpendRow> {
        let mut rows: Vec<&SpendRow> =
            self.report.iter().flatten().flat_map(|report| &report.rows).collect();
        if self.by == Grouping::Day {
            rows.reverse();
        }
        rows
    }
}

/// The selected row's latest activity.
#[derive(Default)]
pub struct LiveTimeline {
    /// Whose was last asked for, and as of what activity.
    pub asked: Option<(Target, Option<Timestamp>)>,
    pub loading: bool,
    pub entries: Option<Result<Vec<Entry>, String>>,
}

#[derive(Default)]
pub struct HandoffDocument {
    /// The path and time of the version that was last asked for.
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

    /// `None` when there is no readable document to judge by.
    pub fn health(&self) -> Option<Health> {
        match self.connection {
            Connection::Attached => self.daemon.health(&self.status, self.now),
            _ => Some(Health::Running),
        }
    }

    /// The key tables in force, strongest first.
    pub fn scopes(&self) -> Vec<Scope> {
        match self.overlay.as_ref().map(Overlay::scope) {
            Some(typing @ (Scope::Line | Scope::Lines)) => vec![typing],
            Some(overlay) => vec![overlay, Scope::Moving],
            None => self.tab_scopes(),
        }
    }

    /// Those in force when nothing is open over the tab.
    pub fn tab_scopes(&self) -> Vec<Scope> {
        let tab = [Scope::Sessions, Scope::Events, Scope::Handoffs, Scope::Config, Scope::Spend]
            [self.tab as usize];
        let replay = self.replay.iter().map(|_| Scope::Replay);
        replay.chain([tab, Scope::Global, Scope::Moving]).collect()
    }

    pub fn is_stale(&self) -> bool {
        self.health() != Some(Health::Running)
    }

    /// Why the engine cannot be asked for anything.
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
