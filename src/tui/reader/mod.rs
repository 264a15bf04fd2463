//! The reader: a conversation of any length, of which only the pages that were reached are loaded,
//! and only the blocks on screen are laid out.

mod block;

use std::cell::Cell;

use ratatui::layout::Size;

pub use self::block::Block;
use self::block::is_result;
use crate::model::ids::Target;
use crate::model::timeline::{Entry, EntryKind, Timeline};

/// How far back a result's call is looked for. Calls that run side by side are close together.
const CALL_REACH: usize = 200;

/// A line of the conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub block: usize,
    pub line: usize,
}

/// A part of a transcript to read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stretch {
    /// The page that ends at this offset or, with `None`, at the transcript's end.
    Before(Option<u64>),
    /// Everything from the entry at this offset on.
    From(u64),
}

/// Where the cursor is to go. Older pages are loaded until the place is found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// The first reply since the latest prompt.
    Unread,
    /// The entry at this offset, which a search has found.
    At(u64),
    Start,
    EarlierPrompt,
    EarlierMatch,
}

pub struct Reader {
    pub target: Target,
    pub title: String,
    pub blocks: Vec<Block>,
    /// Where the next older page ends, or `None` at the transcript's start.
    pub before: Option<u64>,
    newest: Option<u64>,
    /// The stretch to read when the reader opens.
    first: Stretch,
    pub is_loaded: bool,
    pub is_loading: bool,
    pub error: Option<String>,
    pub goal: Option<Goal>,
    /// The cursor, or `None` while it follows the end.
    cursor: Option<Position>,
    /// The first line on screen and the room for text. Only drawing can work them out.
    pub top: Cell<Position>,
    pub size: Cell<Size>,
    /// The words of the last search, in lower case.
    pub search: String,
}

impl Reader {
    pub fn new(target: Target, title: String, goal: Option<Goal>) -> Self {
        Self {
            target,
            title,
            blocks: Vec::new(),
            before: None,
            newest: None,
            first: if let Some(Goal::At(offset)) = goal {
                Stretch::From(offset)
            } else {
                Stretch::Before(None)
            },
            is_loaded: false,
            is_loading: false,
            error: None,
            goal,
            cursor: None,
            top: Cell::default(),
            size: Size::new(76, 20).into(),
            search: String::new(),
        }
    }

    /// The stretch that holds whatever is new.
    pub fn newer(&self) -> Stretch {
        self.newest.map_or(self.first, Stretch::From)
    }

    /// The older page to load, if the cursor is near the top of what is loaded or has a goal.
    pub fn older(&self) -> Option<Stretch> {
        let screen = self.size.get().height as isize;
        let is_near_top = self.moved(self.cursor(), -2 * screen) == Position::default();
        let is_wanted = self.error.is_none() && (self.goal.is_some() || is_near_top);
        self.before.filter(|_| is_wanted).map(|end| Stretch::Before(Some(end)))
    }

    pub fn add(&mut self, stretch: Stretch, page: Timeline) {
        self.is_loaded = true;
        let known = self.newest;
        self.newest = known.max(page.entries.last().map(|entry| entry.offset));
        if let (Stretch::From(_), Some(_)) = (stretch, known) {
            let new = page.entries.into_iter().filter(|entry| Some(entry.offset) > known);
            return new.for_each(|entry| self.push(Block::new(entry)));
        }
        self.before = page.before;
        let later = std::mem::take(&mut self.blocks);
        let count = later.len();
        for block in page.entries.into_iter().map(Block::new).chain(later) {
            self.push(block);
        }
        let shifted = |at: Position| Position { block: at.block + self.blocks.len() - count, ..at };
        self.cursor = self.cursor.map(shifted);
        self.top.update(shifted);
    }

    /// Appends a block. A result joins its call, if that is loaded.
    fn push(&mut self, block: Block) {
        let mut calls = self.blocks.iter_mut().rev().take(CALL_REACH);
        let is_its_call = |call: &&mut Block| {
            let Entry { kind, call: id, .. } = &call.entry;
            // Codex reports a command without the id of the script that ran it.
            *kind == EntryKind::Call && (block.entry.call.is_none() || *id == block.entry.call)
        };
        match if is_result(&block.entry) { calls.find(is_its_call) } else { None } {
            Some(call) => call.add_result(block.entry),
            None => self.blocks.push(block),
        }
    }

    pub fn is_following(&self) -> bool {
        self.cursor.is_none()
    }

    pub fn cursor(&self) -> Position {
        self.moved(self.cursor.unwrap_or(Position { block: usize::MAX, line: usize::MAX }), 0)
    }

    pub fn current(&self) -> Option<&Block> {
        self.blocks.get(self.cursor().block)
    }

    fn height_of(&self, block: usize) -> usize {
        self.blocks.get(block).map_or(1, |block| block.lines(self.size.get().width).len())
    }

    /// Returns the position so many lines further on, within what is loaded.
    pub fn moved(&self, from: Position, by: isize) -> Position {
        let last = self.blocks.len().saturating_sub(1);
        let mut block = from.block.min(last);
        let mut line = from.line.min(self.height_of(block) - 1) as isize + by;
        while line < 0 && block > 0 {
            block -= 1;
            line += self.height_of(block) as isize;
        }
        while block < last && line >= self.height_of(block) as isize {
            line -= self.height_of(block) as isize;
            block += 1;
        }
        Position { block, line: (line.max(0) as usize).min(self.height_of(block) - 1) }
    }

    /// Moves the cursor. At the last line, it follows the end.
    pub fn step(&mut self, by: isize) {
        let to = self.moved(self.cursor(), by);
        self.cursor = (by < 0 || self.moved(to, 1) != to).then_some(to);
    }

    /// Moves the text, and the cursor with it.
    pub fn scroll(&mut self, by: isize) {
        self.top.set(self.moved(self.top.get(), by));
        self.step(by);
    }

    pub fn follow(&mut self) {
        self.cursor = None;
    }

    /// Puts the cursor on this line, and scrolls to the start of its block if both fit on screen.
    fn show(&mut self, at: Position) {
        let half = usize::from(self.size.get().height / 2);
        self.cursor = Some(at);
        self.top.set(Position { line: at.line.saturating_sub(half), ..at });
    }

    /// Opens or closes the call under the cursor or, with `all`, every call.
    pub fn toggle(&mut self, all: bool) {
        let at = self.cursor().block;
        if all {
            let opens = !self.blocks.iter().any(Block::is_open);
            self.blocks.iter_mut().for_each(|block| block.set_open(opens));
        } else if let Some(block) = self.blocks.get_mut(at) {
            block.set_open(!block.is_open());
        }
        if self.current().is_some_and(Block::folds) {
            self.cursor = Some(Position { block: at, line: 0 });
        }
    }

    pub fn next_prompt(&mut self) {
        let mut later = self.cursor().block + 1..self.blocks.len();
        match later.find(|at| self.blocks[*at].entry.kind == EntryKind::Prompt) {
            Some(block) => self.show(Position { block, line: 0 }),
            None => self.follow(),
        }
    }

    /// Goes to the next match after the cursor, and returns whether there is one.
    pub fn next_match(&mut self) -> bool {
        let cursor = self.cursor();
        let mut matches = (cursor.block..self.blocks.len()).flat_map(|block| self.matches(block));
        let found = matches.find(|at| *at > cursor);
        found.inspect(|at| self.show_match(*at)).is_some()
    }

    /// The lines of a block that have the words searched for. If the words are folded away, or
    /// broken by wrapping, that is the block's first line.
    fn matches(&self, block: usize) -> Vec<Position> {
        if self.search.is_empty()
            || !self.blocks[block].text().to_lowercase().contains(&self.search)
        {
            return Vec::new();
        }
        let lines = self.blocks[block].lines(self.size.get().width);
        let has_words =
            |line: &usize| lines[*line].to_string().to_lowercase().contains(&self.search);
        let mut found: Vec<usize> = (0..lines.len()).filter(has_words).collect();
        if found.is_empty() {
            found.push(0);
        }
        found.into_iter().map(|line| Position { block, line }).collect()
    }

    fn show_match(&mut self, mut at: Position) {
        if self.blocks[at.block].folds() && !self.blocks[at.block].is_open() {
            self.blocks[at.block].set_open(true);
            at = self.matches(at.block)[0];
        }
        self.show(at);
    }

    /// Goes to the goal if it is loaded. Returns the goal if the whole conversation lacks it.
    pub fn pursue_goal(&mut self) -> Option<Goal> {
        let goal = self.goal.filter(|_| self.is_loaded)?;
        let (cursor, is_whole) = (self.cursor(), self.before.is_none());
        let is = |kind, block: &usize| self.blocks[*block].entry.kind == kind;
        let start_of = |block| Position { block, line: 0 };
        let mut up_to_cursor = (0..self.blocks.len().min(cursor.block + 1)).rev();
        let found = match goal {
            Goal::Start => is_whole.then(Position::default),
            Goal::At(offset) => {
                let block = self.blocks.iter().rposition(|block| block.entry.offset <= offset);
                let place = |block| self.matches(block).first().copied().unwrap_or(start_of(block));
                block.or(is_whole.then_some(0)).filter(|_| !self.blocks.is_empty()).map(place)
            }
            Goal::Unread => {
                let prompt = (0..self.blocks.len()).rfind(|at| is(EntryKind::Prompt, at));
                prompt.or(is_whole.then_some(0)).map(|prompt| {
                    let reply = (prompt..self.blocks.len()).find(|at| is(EntryKind::Reply, at));
                    start_of(reply.unwrap_or(prompt))
                })
            }
            Goal::EarlierPrompt => up_to_cursor
                .filter(|at| is(EntryKind::Prompt, at))
                .map(start_of)
                .find(|at| *at < cursor),
            Goal::EarlierMatch => up_to_cursor.find_map(|block| {
                self.matches(block).into_iter().rfind(|at| *at < cursor || self.is_following())
            }),
        };
        match found {
            Some(at) if goal == Goal::EarlierMatch => self.show_match(at),
            Some(at) => self.show(at),
            None if is_whole || self.error.is_some() => return self.goal.take(),
            None => return None,
        }
        self.goal = None;
        None
    }
}
