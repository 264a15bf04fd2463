//! The form that starts a session.

use ratatui_textarea::TextArea;

use super::overlay::text_field;
use crate::model::action::NewSession;
use crate::model::session::Provider;

#[derive(Clone, Copy, PartialEq)]
pub enum FormField {
    Agent,
    Folder,
    Name,
    Worktree,
    Prompt,
}

impl FormField {
    pub const ALL: [Self; 5] =
        [Self::Agent, Self::Folder, Self::Name, Self::Worktree, Self::Prompt];
}

#[derive(Clone)]
pub struct NewForm {
    pub field: FormField,
    /// The agent, as an index into [`Provider::KNOWN`].
    pub agent: usize,
    /// The folders of recent sessions, the latest first.
    pub recent: Vec<String>,
    pub folder: TextArea<'static>,
    pub name: TextArea<'static>,
    pub worktree: TextArea<'static>,
    pub prompt: TextArea<'static>,
}

impl NewForm {
    pub fn new(provider: Provider, folder: &str) -> Self {
        Self {
            field: FormField::Agent,
            agent: Provider::KNOWN
                .iter()
                .position(|name| *name == provider.to_string())
                .unwrap_or(0),
            recent: Vec::new(),
            folder: text_field(folder),
            name: text_field(""),
            worktree: text_field(""),
            prompt: text_field(""),
        }
    }

    pub fn input(&mut self) -> Option<&mut TextArea<'static>> {
        match self.field {
            FormField::Agent => None,
            FormField::Folder => Some(&mut self.folder),
            FormField::Name => Some(&mut self.name),
            FormField::Worktree => Some(&mut self.worktree),
            FormField::Prompt => Some(&mut self.prompt),
        }
    }

    pub fn next_field(&mut self, by: isize) {
        self.field = FormField::ALL[cycled(self.field as usize, by, FormField::ALL.len())];
    }

    /// Picks another agent or recent folder. In the other fields, this moves the cursor.
    pub fn choose(&mut self, by: isize) {
        match self.field {
            FormField::Agent => self.agent = cycled(self.agent, by, Provider::KNOWN.len()),
            FormField::Folder if !self.recent.is_empty() => {
                let typed = self.folder.lines().concat();
                let at = self.recent.iter().position(|folder| *folder == typed);
                let next = at.map_or(0, |at| cycled(at, by, self.recent.len()));
                self.folder = text_field(&self.recent[next]);
            }
            FormField::Prompt => {
                use ratatui_textarea::CursorMove::{Down, Up};
                self.prompt.move_cursor(if by < 0 { Up } else { Down });
            }
            _ => self.next_field(by),
        }
    }

    pub fn session(&self) -> NewSession {
        let filled = |field: &TextArea<'_>| {
            Some(field.lines().join("\n").trim().to_owned()).filter(|text| !text.is_empty())
        };
        NewSession {
            provider: Provider::KNOWN[self.agent].parse().unwrap_or_default(),
            folder: filled(&self.folder).unwrap_or(".".into()),
            name: filled(&self.name),
            worktree: filled(&self.worktree),
            prompt: filled(&self.prompt),
            flags: Vec::new(),
            by_agent: false,
        }
    }
}

pub fn cycled(index: usize, by: isize, count: usize) -> usize {
    (index as isize + by).rem_euclid(count.max(1) as isize) as usize
}
