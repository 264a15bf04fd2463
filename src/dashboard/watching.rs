//! One page's state: its timeline, its pane, and whether a person is at it. These calls block.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::guard::Visitor;
use super::wire::{ClientMessage, Presence, Row, ServerMessage, Topic};
use crate::api::{Attendance, LivePane};
use crate::model::error::{ApiError, ApiResult};
use crate::model::ids::{SessionId, Target};
use crate::model::pane::{Keys, Run};
use crate::model::request::Query;
use crate::model::session::Session;
use crate::model::timeline::{Entry, Paging, Timeline};

/// The wait between captures of a pane starts at this after a key, and doubles with each capture.
const AFTER_KEY: Duration = Duration::from_millis(4);
const WHILE_MOVING: Duration = Duration::from_millis(100);
const AT_REST: Duration = Duration::from_millis(400);
/// A page loses a pane's keyboard after this long without a key. Otherwise a forgotten tab would
/// block automatic messages to that session all night.
const KEYBOARD_IDLE: Duration = Duration::from_mins(5);
const RENEW_EVERY: Duration = Duration::from_secs(5);

pub struct PageView {
    visitor: Visitor,
    /// The record that a person is at this page, and when it was last renewed.
    attendance: Option<(Attendance, Instant)>,
    timeline: Option<FollowedTimeline>,
    pane: Option<ShownPane>,
}

struct FollowedTimeline {
    target: Target,
    /// The session as it was when its timeline was last read.
    last_session: Option<Arc<Session>>,
    last_sent: Option<Entry>,
}

struct ShownPane {
    session_id: SessionId,
    pane: LivePane,
    rows: Vec<Vec<Run>>,
    wait: Duration,
    due: Instant,
    typed_at: Instant,
}

impl PageView {
    pub fn new(visitor: Visitor) -> Self {
        Self { visitor, attendance: None, timeline: None, pane: None }
    }

    pub fn frame_due(&self) -> Option<Instant> {
        self.pane.as_ref().map(|shown| shown.due)
    }

    pub fn has_work(&self) -> bool {
        self.frame_due().is_some_and(|due| due <= Instant::now())
            || self.changed_session().is_some()
            || self.attendance.as_ref().is_some_and(|(_, at)| at.elapsed() >= RENEW_EVERY)
    }

    /// Handles the page's request and any work that is due, and returns the messages to send back.
    pub fn step(&mut self, asked: Option<ClientMessage>) -> Vec<ServerMessage> {
        let refused = |about| move |error| ServerMessage::Refused { about, error };
        let (had_keyboard, mut messages) = (self.has_keyboard(), Vec::new());
        if let Some(asked) = asked {
            let (about, outcome) = self.serve(asked);
            messages.extend(outcome.err().map(refused(about)));
        }
        if let Some((attendance, at)) = &mut self.attendance
            && at.elapsed() >= RENEW_EVERY
        {
            *at = Instant::now();
            let renewed = attendance.renew(&self.visitor.client());
            messages.extend(renewed.err().map(refused(Topic::Presence)));
        }
        let frame = self.next_frame().inspect_err(|_| self.pane = None);
        messages.extend(frame.map_err(refused(Topic::Screen)).unwrap_or_else(Some));
        messages.extend(self.next_entries().map_err(refused(Topic::Timeline)).unwrap_or_else(Some));
        if self.has_keyboard() != had_keyboard {
            messages.push(ServerMessage::Keyboard { taken: !had_keyboard });
        }
        messages
    }

    fn has_keyboard(&self) -> bool {
        self.pane.as_ref().is_some_and(|shown| shown.pane.has_keyboard())
    }

    fn serve(&mut self, asked: ClientMessage) -> (Topic, ApiResult<()>) {
        match asked {
            ClientMessage::Presence { state } => (Topic::Presence, self.attend(state)),
            ClientMessage::Timeline { target } => (Topic::Timeline, self.follow(target)),
            ClientMessage::Replay(steering) => {
                (Topic::Message, self.visitor.app.feed.steer(steering))
            }
            ClientMessage::Screen { session_id } => (Topic::Screen, self.show(session_id)),
            ClientMessage::Keyboard { take } => (Topic::Keyboard, self.set_keyboard(take)),
            ClientMessage::Keys { keys } => (Topic::Keyboard, self.press(&keys)),
        }
    }

    fn follow(&mut self, target: Option<Target>) -> ApiResult<()> {
        self.timeline = None;
        self.visitor.live_client()?;
        self.timeline =
            target.map(|target| FollowedTimeline { target, last_session: None, last_sent: None });
        Ok(())
    }

    fn set_keyboard(&mut self, take: bool) -> ApiResult<()> {
        let (visitor, shown) = self.writable_pane()?;
        shown.pane.release_keyboard();
        if take {
            shown.pane.take_keyboard(&visitor.acting_client()?)?;
            shown.typed_at = Instant::now();
            visitor.log(format_args!("took the keyboard of {}", shown.session_id));
        }
        Ok(())
    }

    fn press(&mut self, keys: &Keys) -> ApiResult<()> {
        let (visitor, shown) = self.writable_pane()?;
        let client = visitor.acting_client().inspect_err(|_| shown.pane.release_keyboard())?;
        shown.pane.press(keys, &client)?;
        shown.typed_at = Instant::now();
        shown.wait = AFTER_KEY;
        shown.due = shown.due.min(Instant::now() + AFTER_KEY);
        Ok(())
    }

    /// Records whether a person is at this page. Read-only pages cannot confirm, so never count.
    fn attend(&mut self, state: Presence) -> ApiResult<()> {
        if state == Presence::Hidden || self.visitor.may_write().is_err() {
            self.attendance = None;
            self.pane.iter_mut().for_each(|shown| shown.pane.release_keyboard());
            return Ok(());
        }
        let (attendance, _) =
            self.attendance.get_or_insert_with(|| (Attendance::default(), Instant::now()));
        attendance.set_untouched(state == Presence::Untouched, &self.visitor.client())
    }

    fn show(&mut self, session_id: Option<SessionId>) -> ApiResult<()> {
        self.pane = None;
        if let Some(session_id) = session_id {
            let pane = self.visitor.live_client()?.open_pane(&session_id)?;
            self.pane = Some(ShownPane {
                session_id,
                pane,
                rows: Vec::new(),
                wait: WHILE_MOVING,
                due: Instant::now(),
                typed_at: Instant::now(),
            });
        }
        Ok(())
    }

    fn writable_pane(&mut self) -> ApiResult<(&Visitor, &mut ShownPane)> {
        self.visitor.may_write()?;
        let shown =
            self.pane.as_mut().ok_or_else(|| ApiError::refused("no pane is being shown"))?;
        Ok((&self.visitor, shown))
    }

    fn next_frame(&mut self) -> ApiResult<Option<ServerMessage>> {
        let Some(shown) = self.pane.as_mut().filter(|shown| shown.due <= Instant::now()) else {
            return Ok(None);
        };
        if shown.typed_at.elapsed() > KEYBOARD_IDLE {
            shown.pane.release_keyboard();
        }
        let frame = shown.pane.next_frame()?;
        shown.wait = (shown.wait * 2).min(if frame.is_some() { WHILE_MOVING } else { AT_REST });
        shown.due = Instant::now() + shown.wait;
        let Some(frame) = frame else { return Ok(None) };
        let rows = frame
            .rows
            .iter()
            .enumerate()
            .filter(|(at, runs)| shown.rows.get(*at) != Some(runs))
            .map(|(at, runs)| Row { at, runs: runs.clone() })
            .collect();
        shown.rows = frame.rows;
        let (session_id, height) = (shown.session_id.clone(), shown.rows.len());
        Ok(Some(ServerMessage::Screen { session_id, height, rows, cursor: frame.cursor }))
    }

    /// The followed session, if it has changed since its timeline was read.
    fn changed_session(&self) -> Option<Arc<Session>> {
        let (followed, status) = (self.timeline.as_ref()?, self.visitor.app.feed.latest().status);
        let id = &followed.target.session_id;
        match status.sessions.iter().find(|session| session.session_id == *id) {
            Some(session) => {
                (followed.last_session.as_ref() != Some(session)).then(|| session.clone())
            }
            // A session that is too old to be listed is read once.
            None => followed.last_session.is_none().then(Arc::default),
        }
    }

    fn next_entries(&mut self) -> ApiResult<Option<ServerMessage>> {
        let Some((session, followed)) = self.changed_session().zip(self.timeline.as_mut()) else {
            return Ok(None);
        };
        let (client, target) = (self.visitor.client(), followed.target.clone());
        if session.unread && self.attendance.is_some() && target.subagent.is_none() {
            client.looked_at(&target.session_id);
        }
        let is_first = followed.last_session.replace(session).is_none();
        let paging = Paging { whole: true, ..Paging::LATEST };
        let mut timeline: Timeline =
            client.query(Query::Timeline { target: target.clone(), paging })?;
        // If the last entry sent is not among the latest entries, some were missed or the
        // transcript is a new file. All the latest entries are then sent, marked `fresh`.
        let known =
            timeline.entries.iter().rposition(|entry| Some(entry) == followed.last_sent.as_ref());
        followed.last_sent = timeline.entries.last().cloned();
        timeline.entries.drain(..known.map_or(0, |at| at + 1));
        if !is_first && timeline.entries.is_empty() {
            return Ok(None);
        }
        Ok(Some(ServerMessage::Timeline { target, timeline, fresh: known.is_none() }))
    }
}
