//! Applies each message to the TUI's state. This module does no I/O, and returns effects instead.

mod actions;
mod answer;
mod compose;
mod confirm;
mod history;
mod reader;
mod settings;
mod spend;
mod start;

use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::Position;
use ratatui::text::Text;

use super::app::{App, Replay};
use super::form::FormField;
use super::keys::{self, KeyAction};
use super::message::{Connection, Content, Effect, Message, Outcome, Page, Task};
use super::overlay::{Overlay, field_lines, text_field};
use super::tab::Tab;
use crate::model::status::Status;
use crate::model::time::Timestamp;
use crate::model::{event, text};

const TOAST: Duration = Duration::from_secs(8);
const MAX_EVENTS: usize = 2_000;

/// The state while one message is being handled.
struct Update<'a> {
    app: &'a mut App,
    /// The real time. In a replay, `app.now` is the recorded time instead.
    clock: Timestamp,
    effects: Vec<Effect>,
}

pub fn update(app: &mut App, message: Message, clock: Timestamp) -> Vec<Effect> {
    if app.replay.is_none() {
        app.now = clock;
    }
    let mut update = Update { app, clock, effects: Vec::new() };
    update.handle(message);
    update.settle();
    update.effects
}

impl Update<'_> {
    fn handle(&mut self, message: Message) {
        match message {
            Message::Input(Event::Key(key)) if key.kind != KeyEventKind::Release => self.key(key),
            Message::Input(Event::Mouse(mouse)) => self.mouse(mouse),
            Message::Input(Event::Paste(pasted)) => self.paste(&pasted),
            Message::Tick => self.tick(),
            Message::Quit => self.effects.push(Effect::Quit),
            Message::Suspend => self.effects.push(Effect::Suspend),
            Message::Connection(mode) => self.app.connection = mode,
            Message::Status(status) => self.status(status),
            Message::Daemon(daemon) => {
                self.app.daemon = daemon;
                self.app.loaded = true;
            }
            Message::Replay(player) => {
                self.app.replay =
                    Some(Replay { player: *player, playing: true, speed: 1, moved_at: self.clock });
                self.app.connection = Connection::Replay;
                self.app.loaded = true;
                self.show_frame();
            }
            Message::History(events) => self.add_events(&events),
            Message::Outcome(outcome) => self.toast(outcome),
            Message::NotAway(why) => {
                self.app.away = false;
                self.toast(Err(why));
            }
            Message::Prepared(number, prepared) => self.previewed(number, prepared),
            Message::Page(page, content) => {
                if let Some(Overlay::Pager(pager)) = &mut self.app.overlay
                    && pager.page.as_ref() == Some(&page)
                {
                    let failed = |error: String| Content::Text(Text::raw(text::clean(&error)));
                    pager.content = content.unwrap_or_else(failed);
                    pager.loading = false;
                }
            }
            Message::Timeline(target, entries) => {
                let timeline = &mut self.app.timeline;
                timeline.loading = false;
                if timeline.asked.as_ref().is_some_and(|(wanted, _)| *wanted == target) {
                    timeline.entries = Some(entries);
                }
            }
            Message::Request(id, request) => {
                if let Some(Overlay::Answer(dialog)) = &mut self.app.overlay
                    && dialog.session_id == id
                {
                    dialog.request.get_or_insert(request);
                }
            }
            Message::SpendProgress(progress) => self.app.spend.reading = Some(progress),
            Message::Spend(report) => self.take_spend(report),
            Message::Hits(found) => self.take_hits(found),
            Message::Restorable(lost, is_asked) => self.offer_restore(lost, is_asked),
            Message::Restored(results) => self.restored(results),
            Message::Offer(action, offer) => self.offered(&action, offer),
            Message::Sent(results) => self.sent(results),
            Message::Answered(id, outcome) => self.answered(&id, outcome),
            Message::Started(id) => {
                self.app.form_draft = None;
                self.app.started = Some(id);
            }
            Message::Edited(text) => self.edited(text),
            Message::Conversation(target, stretch, page) => self.take_page(&target, stretch, page),
            Message::Input(_) => {}
            Message::WithHandoffs(sessions) => self.app.with_handoffs = sessions,
            Message::Handoff(path, content) => {
                if self.app.handoff.version.as_ref().is_some_and(|(wanted, _)| *wanted == path) {
                    self.app.handoff.content = Some(content);
                }
            }
            Message::SettingsFile(layer) => self.app.settings_file = Some(layer),
            Message::Saved(outcome) => self.saved(outcome),
            Message::HandOver => self.run(Task::HandOver),
        }
    }

    fn run(&mut self, task: Task) {
        self.effects.push(task.into());
    }

    fn toast(&mut self, outcome: Outcome) {
        self.app.toast = Some((outcome, self.clock + TOAST));
    }

    /// Notes that the user is here, and returns whether they were away.
    fn welcome_back(&mut self) -> bool {
        self.app.touched_at = Some(self.clock);
        if std::mem::take(&mut self.app.untouched) {
            self.run(Task::Untouched(false));
        } else if std::mem::take(&mut self.app.away) {
            self.run(Task::Away(false));
        } else {
            return false;
        }
        self.toast(Ok("Welcome back. Automatic messages ask first again.".into()));
        true
    }

    fn key(&mut self, key: KeyEvent) {
        // The key that ends away mode is not also taken as a command.
        if self.welcome_back() {
            return;
        }
        if self.ignores_key() {
            return;
        }
        self.app.toast = None;
        self.app.has_had_key = true;
        if let Some(action) = keys::lookup(&self.app.scopes(), key) {
            self.act(action);
        } else if let Some(Overlay::New(form)) = &mut self.app.overlay
            && form.field == FormField::Agent
        {
            match key.code {
                KeyCode::Left => form.choose(-1),
                KeyCode::Right | KeyCode::Char(' ') => form.choose(1),
                _ => {}
            }
        } else if let Some(input) = self.app.overlay.as_mut().and_then(Overlay::input)
            && input.input(key)
        {
            self.typed();
        }
    }

    /// Inserts pasted text into the open field. It is never treated as key presses.
    fn paste(&mut self, pasted: &str) {
        self.welcome_back();
        let keeps_lines = self.app.overlay.as_ref().is_some_and(Overlay::takes_lines);
        if let Some(input) = self.app.overlay.as_mut().and_then(Overlay::input) {
            let lines = field_lines(pasted);
            input.insert_str(if keeps_lines {
                lines.join("\n")
            } else {
                text::clean(&lines.join(" "))
            });
            self.typed();
        }
    }

    fn edited(&mut self, text: Result<String, String>) {
        match (text, self.app.overlay.as_mut().and_then(Overlay::input)) {
            (Ok(text), Some(input)) => *input = text_field(text.trim_end()),
            (Ok(_), None) => {}
            (Err(why), _) => self.toast(Err(why)),
        }
        self.typed();
    }

    fn typed(&mut self) {
        match &self.app.overlay {
            Some(Overlay::Filter(input)) => *self.filter() = input.lines().concat(),
            Some(Overlay::Setting(_)) => self.check_setting(),
            Some(Overlay::Compose(_)) => self.save_draft(),
            _ => {}
        }
    }

    fn filter(&mut self) -> &mut String {
        match self.app.tab {
            Tab::Events => &mut self.app.event_filter,
            Tab::Config => &mut self.app.setting_filter,
            Tab::History => &mut self.app.history.words,
            Tab::Sessions | Tab::Handoffs | Tab::Spend => &mut self.app.session_filter,
        }
    }

    fn mouse(&mut self, mouse: MouseEvent) {
        let at = Position::new(mouse.column, mouse.row);
        let layout = self.app.layout.borrow();
        let tab = layout.tabs.iter().find(|(area, _)| area.contains(at)).map(|(_, tab)| *tab);
        let row = layout.rows.iter().find(|(area, _)| area.contains(at)).map(|(_, index)| *index);
        let over_document = layout.document.contains(at) && self.app.overlay.is_none();
        drop(layout);
        let wheel = if mouse.kind == MouseEventKind::ScrollUp { -1 } else { 1 };
        let is_wheel = matches!(mouse.kind, MouseEventKind::ScrollUp | MouseEventKind::ScrollDown);
        if let (Some(reader), None, true) = (&mut self.app.reader, &self.app.overlay, is_wheel) {
            return reader.scroll(wheel * 3);
        }
        match (mouse.kind, tab, row) {
            (MouseEventKind::ScrollUp | MouseEventKind::ScrollDown, ..) if over_document => {
                self.scroll_document(wheel * 3);
            }
            (MouseEventKind::ScrollUp | MouseEventKind::ScrollDown, ..) => {
                self.act(KeyAction::Move(wheel));
            }
            _ if self.app.overlay.is_some() => {}
            (MouseEventKind::Down(MouseButton::Left), Some(tab), _) => {
                self.act(KeyAction::Show(tab));
            }
            (MouseEventKind::Down(MouseButton::Left), _, Some(index)) => self.select(index),
            _ => {}
        }
    }

    fn select(&mut self, index: usize) {
        let keys = self.app.row_keys(self.app.tab);
        let selection = &mut self.app.selections[self.app.tab as usize];
        selection.index = index.min(keys.len().saturating_sub(1));
        selection.key = keys.into_iter().nth(selection.index);
    }

    fn scroll_document(&mut self, lines: isize) {
        self.app.handoff.scroll.update(|scroll| scroll.saturating_add_signed(lines));
    }

    fn tick(&mut self) {
        self.app.toast.take_if(|(_, until)| *until <= self.clock);
        if let Some(replay) = &mut self.app.replay {
            let passed = self.clock.since(std::mem::replace(&mut replay.moved_at, self.clock));
            if replay.playing {
                replay.player.advance(passed * replay.speed);
                replay.playing = !replay.player.is_at_end();
                self.show_frame();
            }
            return;
        }
        self.run(Task::Upkeep);
        let left_alone = self.clock.since(*self.app.touched_at.get_or_insert(self.clock));
        // After `away-after` with no key, the TUI counts as closed. That is skipped in away mode,
        // which lasts only while the TUI counts as open.
        if !self.app.untouched
            && !self.app.away
            && self.app.settings().away_after.is_some_and(|after| left_alone >= after.0)
        {
            self.app.untouched = true;
            self.run(Task::Untouched(true));
        }
        if self.app.tab == Tab::Config {
            self.run(Task::ReadSettings);
        }
        if let Some(Overlay::Pager(pager)) = &mut self.app.overlay
            && !pager.loading
            && let Some(page) = pager.page.clone()
            && !matches!(page, Page::Changes(_))
        {
            pager.loading = true;
            self.run(Task::Load(page));
        }
        self.refresh_preview();
        self.refresh_reader();
    }

    fn show_frame(&mut self) {
        if let Some(Replay { player, .. }) = &self.app.replay {
            self.app.status = player.status.clone().into();
            self.app.now = player.clock;
            self.app.events.clone_from(&player.status.events);
        }
    }

    fn status(&mut self, status: Arc<Status>) {
        if status.events != self.app.status.events {
            self.add_events(&status.events);
        }
        if self.app.settings_file.is_none() {
            self.run(Task::ReadSettings);
        }
        self.app.asked.retain(|id| status.pending.iter().any(|pending| pending.id == *id));
        self.app.status = status;
        self.app.loaded = true;
        self.read_newer();
    }

    fn add_events(&mut self, events: &[event::Event]) {
        let all = &mut self.app.events;
        all.extend_from_slice(events);
        event::merge(all);
        all.drain(..all.len().saturating_sub(MAX_EVENTS));
    }

    /// Updates the selection and whatever else is derived from the state.
    fn settle(&mut self) {
        self.follow_spend();
        self.follow_history();
        self.follow_restorable();
        let tab = self.app.tab;
        let keys = self.app.row_keys(tab);
        let selection = &mut self.app.selections[tab as usize];
        if tab == Tab::Sessions
            && self.app.overlay.is_none()
            && let Some(id) = self.app.started.take_if(|id| keys.iter().any(|key| **key == **id))
        {
            selection.key = Some(id.to_string());
        }
        // The selection follows its row when rows move, except on the first row of the Events tab,
        // where it stays on the newest event.
        let follows = tab != Tab::Events || selection.index > 0;
        let followed = keys.iter().position(|key| follows && Some(key) == selection.key.as_ref());
        selection.index = followed.unwrap_or(selection.index.min(keys.len().saturating_sub(1)));
        selection.key = keys.into_iter().nth(selection.index);

        if tab == Tab::Handoffs {
            self.follow_handoff();
        }
        self.follow_timeline();
        self.follow_reader();
        self.follow_pending();
    }

    fn follow_handoff(&mut self) {
        let handoff = self.app.selected_session().and_then(|session| session.handoff.as_ref());
        let version = handoff.map(|handoff| (handoff.path.clone(), handoff.written_at));
        let document = &mut self.app.handoff;
        if version == document.version {
            return;
        }
        let path = version.as_ref().map(|(path, _)| path);
        if path != document.version.as_ref().map(|(path, _)| path) {
            document.content = None;
            document.scroll.set(0);
        }
        self.effects.extend(path.map(|path| Task::ReadHandoff(path.clone()).into()));
        document.version = version;
    }

    /// Reads the selected row's timeline when the selection moves or that row has new activity.
    fn follow_timeline(&mut self) {
        if self.app.tab != Tab::Sessions || self.app.replay.is_some() || self.app.reader.is_some() {
            return;
        }
        let Some(node) = self.app.selected_row().map(|row| row.node) else { return };
        let active_at =
            node.subagent.map_or(node.session.last_activity_at, |child| child.last_activity_at);
        let wanted = (node.target(), active_at);
        let timeline = &mut self.app.timeline;
        if timeline.asked.as_ref().is_none_or(|(target, _)| *target != wanted.0) {
            timeline.entries = None;
        }
        if timeline.asked.as_ref() != Some(&wanted) && !timeline.loading {
            timeline.loading = true;
            self.effects.push(Task::ReadTimeline(wanted.0.clone()).into());
            timeline.asked = Some(wanted);
        }
    }
}
