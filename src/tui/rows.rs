//! What each pane lists, filtered and in order.

use std::cmp::Reverse;
use std::sync::Arc;

use super::app::{App, Sort};
use super::tab::Tab;
use crate::model::event::Event;
use crate::model::ids::{SessionId, Target};
use crate::model::node::Node;
use crate::model::search::Hit;
use crate::model::session::{Attention, Session};
use crate::model::settings::{SPECS, Spec};
use crate::model::status::Pending;
use crate::model::time::Timestamp;

#[derive(Clone)]
pub struct SessionRow<'a> {
    pub node: Node<'a>,
    /// The tree-drawing characters before a subagent's name.
    pub branches: String,
}

impl SessionRow<'_> {
    pub fn key(&self) -> String {
        let Node { session, subagent } = self.node;
        subagent.map_or_else(
            || session.session_id.to_string(),
            |subagent| format!("{}/{}", session.session_id, subagent.id),
        )
    }
}

/// Adds a row for each subagent of `parent`, and recurses into those for which `open` is true.
pub fn descend<'a>(
    parent: &SessionRow<'a>,
    open: &dyn Fn(&SessionRow<'_>) -> bool,
    rows: &mut Vec<SessionRow<'a>>,
) {
    let count = parent.node.children().len();
    let trunk = parent.branches.replace("├─", "│ ").replace("└─", "  ");
    for (nth, node) in parent.node.children().enumerate() {
        let branches = format!("{trunk}{}", if nth + 1 == count { "└─" } else { "├─" });
        let row = SessionRow { node, branches };
        rows.push(row.clone());
        if open(&row) {
            descend(&row, open, rows);
        }
    }
}

impl App {
    pub fn session_rows(&self) -> Vec<SessionRow<'_>> {
        let wanted = |session: &&Session| {
            (self.show_ended || !session.is_ended())
                && matches(&self.session_filter, &searchable(session))
        };
        let mut sessions: Vec<&Session> =
            self.status.sessions.iter().map(Arc::as_ref).filter(wanted).collect();
        // The status lists the fullest context first, and each sort keeps that order among equals.
        match self.sort {
            Sort::Urgency => sessions.sort_by_key(|session| urgency(session)),
            Sort::Context => {}
            Sort::Cache => sessions.sort_by_key(|session| {
                let expiry = session.cache_expires_at.filter(|at| *at > self.now);
                expiry.map_or(i64::MAX, Timestamp::millis)
            }),
            Sort::Activity => sessions.sort_by_key(|session| Reverse(session.last_activity_at)),
            Sort::Cost => sessions.sort_by_key(|session| {
                Reverse(session.usage.as_ref().map(|usage| (usage.at_least() * 1e4) as u64))
            }),
            Sort::Name => sessions.sort_by_key(|session| session.called().to_lowercase()),
        }
        let open = |row: &SessionRow<'_>| self.unfolded.contains(&row.key());
        let mut rows = Vec::new();
        for session in sessions {
            let row = SessionRow { node: Node::of(session), branches: String::new() };
            rows.push(row.clone());
            if open(&row) {
                descend(&row, &open, &mut rows);
            }
        }
        rows
    }

    /// Returns a session's pending message, preferring one that needs confirmation.
    pub fn pending_of(&self, session: &Session) -> Option<&Pending> {
        let pending =
            self.status.pending.iter().filter(|pending| pending.session_id == session.session_id);
        pending.min_by_key(|pending| !pending.needs_confirmation)
    }

    pub fn session(&self, id: &SessionId) -> Option<&Session> {
        self.status.session(id)
    }

    /// Returns the events that pass the filters, newest first.
    pub fn event_rows(&self) -> Vec<&Event> {
        let wanted = |event: &&Event| {
            Some(event.level) >= self.lowest_level
                && (self.event_session.is_none() || event.session_id == self.event_session)
                && (self.event_filter.is_empty()
                    || matches(&self.event_filter, &format!("{} {}", event.kind, event.message())))
        };
        self.events.iter().rev().filter(wanted).collect()
    }

    /// Returns the sessions that have a handoff, with the newest handoff first.
    pub fn handoff_rows(&self) -> Vec<&Session> {
        let listed = self.status.sessions.iter().filter(|session| session.handoff.is_some());
        let forgotten =
            self.with_handoffs.iter().filter(|old| self.session(&old.session_id).is_none());
        let mut sessions: Vec<&Session> = listed.map(Arc::as_ref).chain(forgotten).collect();
        sessions.sort_by_key(|session| {
            Reverse(session.handoff.as_ref().map(|handoff| handoff.written_at))
        });
        sessions
    }

    pub fn row_keys(&self, tab: Tab) -> Vec<String> {
        match tab {
            Tab::Sessions => self.session_rows().iter().map(SessionRow::key).collect(),
            Tab::Events => self.event_rows().iter().map(|event| event.id.clone()).collect(),
            Tab::Handoffs => {
                self.handoff_rows().iter().map(|session| session.session_id.to_string()).collect()
            }
            Tab::Spend => self.spend.rows().iter().map(|row| row.key.clone()).collect(),
            Tab::History => {
                self.history.hits().iter().map(|hit| hit.session_id.to_string()).collect()
            }
            Tab::Config => self.setting_rows().iter().map(|spec| spec.key.to_owned()).collect(),
        }
    }

    /// The marked rows that the list shows. While the reader is open, keys act on its row alone.
    pub fn marked_rows(&self) -> Vec<SessionRow<'_>> {
        if self.marked.is_empty() || self.reader.is_some() || self.tab != Tab::Sessions {
            return Vec::new();
        }
        let mut rows = self.session_rows();
        rows.retain(|row| self.marked.contains(&row.node.target()));
        rows
    }

    pub fn selected_row(&self) -> Option<SessionRow<'_>> {
        if let Some(Target { session_id, subagent }) = self.reader.as_ref().map(|open| &open.target)
        {
            let node = Node::find(self.session(session_id)?, subagent.as_ref())?;
            return Some(SessionRow { node, branches: String::new() });
        }
        self.session_rows().into_iter().nth(self.selections[Tab::Sessions as usize].index)
    }

    pub fn selected_hit(&self) -> Option<&Hit> {
        self.history.hits().get(self.selection().index).filter(|_| self.tab == Tab::History)
    }

    pub fn selected_event(&self) -> Option<&Event> {
        self.event_rows().get(self.selections[Tab::Events as usize].index).copied()
    }

    pub fn setting_rows(&self) -> Vec<&'static Spec> {
        SPECS
            .iter()
            .filter(|spec| matches(&self.setting_filter, &format!("{} {}", spec.key, spec.help())))
            .collect()
    }

    pub fn selected_setting(&self) -> Option<&'static Spec> {
        self.setting_rows().get(self.selections[Tab::Config as usize].index).copied()
    }

    /// Returns the session that the selected row of the current pane refers to.
    pub fn selected_session(&self) -> Option<&Session> {
        match self.tab {
            Tab::Sessions => self.selected_row().map(|row| row.node.session),
            Tab::Events => self.session(self.selected_event()?.session_id.as_ref()?),
            Tab::Handoffs => self.handoff_rows().get(self.selection().index).copied(),
            Tab::History => self.session(
                self.reader
                    .as_ref()
                    .map_or(&self.selected_hit()?.session_id, |open| &open.target.session_id),
            ),
            Tab::Config | Tab::Spend => None,
        }
    }
}

/// The sort key for urgency: the most urgent reason for attention first, finished sessions last.
fn urgency(session: &Session) -> impl Ord + use<> {
    let reason = session.attention.first().copied();
    (reason.is_none(), reason, session.display_state.is_over(), session.is_ended())
}

/// Whether the session waits for an answer, has failed, or has a message that needs confirmation.
pub fn needs_you(session: &Session) -> bool {
    session.attention.first().is_some_and(|reason| *reason <= Attention::Confirm)
}

fn searchable(session: &Session) -> String {
    let optional = [&session.cwd, &session.title, &session.model, &session.branch]
        .map(|text| text.as_deref().unwrap_or_default())
        .join(" ");
    format!(
        "{optional} {} {} {} {}",
        session.name,
        session.provider,
        session.display_state.word(),
        session.session_id
    )
}

/// Returns whether `text` contains every word of the filter, in any case and any order.
fn matches(filter: &str, text: &str) -> bool {
    let text = text.to_lowercase();
    filter.to_lowercase().split_whitespace().all(|word| text.contains(word))
}
