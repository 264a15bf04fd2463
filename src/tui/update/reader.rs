//! The reader's keys, and the loading of its pages.

use super::Update;
use crate::model::ids::Target;
use crate::model::timeline::Timeline;
use crate::tui::keys::KeyAction;
use crate::tui::message::{Effect, Task};
use crate::tui::overlay::{Overlay, text_field};
use crate::tui::reader::Block;
use crate::tui::reader::{Goal, Reader, Stretch};

impl Update<'_> {
    pub(super) fn open_reader(&mut self, target: Target, title: String, goal: Option<Goal>) {
        self.app.reader = Some(Reader::new(target, title, goal));
        self.read_newer();
    }

    /// Does one of the reader's own actions. Returns false for any other.
    pub(super) fn act_in_reader(&mut self, action: KeyAction) -> bool {
        let Some(reader) = &mut self.app.reader else { return false };
        reader.goal = None;
        match action {
            KeyAction::Move(isize::MIN) => reader.goal = Some(Goal::Start),
            KeyAction::Move(isize::MAX) => reader.follow(),
            KeyAction::Move(by) => reader.step(by),
            KeyAction::Page(by) => {
                reader.scroll(by * reader.size.get().height.saturating_sub(2).max(1) as isize);
            }
            KeyAction::Turn(..0) => reader.goal = Some(Goal::EarlierPrompt),
            KeyAction::Turn(_) => reader.next_prompt(),
            KeyAction::Toggle => reader.toggle(false),
            KeyAction::ToggleAll => reader.toggle(true),
            KeyAction::Filter => self.app.overlay = Some(Overlay::Search(text_field("").into())),
            KeyAction::Match(_) if reader.search.is_empty() => {
                self.toast(Err("press / to search first".into()));
            }
            KeyAction::Match(..0) => reader.goal = Some(Goal::EarlierMatch),
            KeyAction::Match(_) => {
                if !reader.next_match() {
                    self.toast(Err("there is no later match".into()));
                }
            }
            KeyAction::Copy => {
                if let Some(text) = reader.current().map(Block::text) {
                    self.toast(Ok(format!("Copied {} characters.", text.chars().count())));
                    self.effects.push(Effect::Copy(text));
                }
            }
            KeyAction::Close => self.app.reader = None,
            _ => return false,
        }
        true
    }

    pub(super) fn search(&mut self, words: &str) {
        self.app.overlay = None;
        if let Some(reader) = &mut self.app.reader {
            reader.search = words.trim().to_lowercase();
            if !reader.search.is_empty() && !reader.next_match() {
                reader.goal = Some(Goal::EarlierMatch);
            }
        }
    }

    pub(super) fn read_newer(&mut self) {
        if let Some(stretch) = self.app.reader.as_ref().map(Reader::newer) {
            self.read(stretch);
        }
    }

    fn read(&mut self, stretch: Stretch) {
        if let Some(reader) = &mut self.app.reader
            && !std::mem::replace(&mut reader.is_loading, true)
        {
            self.effects.push(Task::ReadConversation(reader.target.clone(), stretch).into());
        }
    }

    pub(super) fn take_page(
        &mut self,
        target: &Target,
        stretch: Stretch,
        page: Result<Timeline, String>,
    ) {
        let Some(reader) = self.app.reader.as_mut().filter(|reader| reader.target == *target)
        else {
            return;
        };
        // The page may have been asked for by an earlier reader of the same conversation.
        if stretch != reader.newer()
            && reader.before.is_none_or(|end| stretch != Stretch::Before(Some(end)))
        {
            return;
        }
        reader.is_loading = false;
        reader.error = page.map(|page| reader.add(stretch, page)).err();
    }

    /// Moves the cursor to its goal, or loads the page that may hold it.
    pub(super) fn follow_reader(&mut self) {
        let Some(reader) = &mut self.app.reader else { return };
        let (missed, older) = (reader.pursue_goal(), reader.older());
        match missed {
            Some(Goal::EarlierMatch) => self.toast(Err("there is no earlier match".into())),
            Some(Goal::EarlierPrompt) => self.toast(Ok("This is the first turn.".into())),
            _ => {}
        }
        if let Some(stretch) = older {
            self.read(stretch);
        }
    }

    /// Reads what the reader's session has added, and marks it as read if the end is in view.
    pub(super) fn refresh_reader(&mut self) {
        let Some(reader) = &self.app.reader else { return };
        let id = &reader.target.session_id;
        let is_watched = reader.is_following() && !self.app.away && !self.app.untouched;
        if is_watched
            && reader.goal.is_none()
            && self.app.session(id).is_some_and(|session| session.unread)
        {
            self.effects.push(Task::LookedAt(id.clone()).into());
        }
        self.read_newer();
    }
}
