//! The dialogs, editors and pager that take the keyboard from the panes.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ratatui::style::Style;
use ratatui_textarea::{CursorMove, TextArea, WrapMode};
use serde_json::Value;

use super::form::{FormField, NewForm};
use super::keys::Scope;
use super::message::{Content, Effect, Page, Task};
use crate::model::action::{Control, ControlRequest};
use crate::model::ids::{SessionId, Target};
use crate::model::now::{Choice, OpenRequest};
use crate::model::open_session::Restorable;
use crate::model::reply::Prepared;
use crate::model::settings::{Spec, ValueKind};
use crate::model::text;

pub enum Overlay {
    Confirm(Box<Confirm>),
    Answer(Box<AnswerDialog>),
    Compose(Box<Compose>),
    New(Box<NewForm>),
    /// Asks a yes-or-no question, and has this effect on a yes.
    Question {
        title: &'static str,
        text: String,
        effect: Effect,
    },
    /// Offers a list, and runs the task of the option that is picked.
    Pick {
        title: &'static str,
        options: Vec<(String, Task)>,
        index: usize,
    },
    Restore(RestoreDialog),
    /// Asks what to search the reader's conversation for.
    Search(Box<TextArea<'static>>),
    Pager(Pager),
    Filter(Box<TextArea<'static>>),
    /// Asks for the model and effort of a retry.
    Retry {
        targets: Vec<Target>,
        input: Box<TextArea<'static>>,
    },
    Setting(Box<SettingEditor>),
    Policies {
        index: usize,
    },
}

pub struct RestoreDialog {
    /// Each session, and whether it is ticked.
    pub sessions: Vec<(Restorable, bool)>,
    pub index: usize,
}

pub struct Compose {
    pub targets: Vec<Target>,
    pub after_turn: bool,
    pub editor: TextArea<'static>,
}

pub struct Confirm {
    /// One request for each row that is acted on. There is at least one, and all do the same.
    pub requests: Vec<ControlRequest>,
    /// The number of the last previews requested. Previews with any other number are ignored.
    pub number: u64,
    /// A preview for each request, or none while the first ones are made.
    pub prepared: Vec<Result<Prepared, String>>,
    pub asking: bool,
    pub editor: Option<TextArea<'static>>,
    pub scroll: Cell<usize>,
}

impl Confirm {
    pub fn control(&self) -> &Control {
        &self.requests[0].control
    }

    /// Whether there is one text to edit. A standard request is worded anew for each session.
    pub fn is_editable(&self) -> bool {
        *self.control() == Control::Verbatim
            || matches!(&self.requests[..], [only] if only.text.is_some())
    }
}

#[derive(Default)]
pub struct AnswerDialog {
    pub session_id: SessionId,
    /// The agent's prompt or question, or `None` while it loads. It is read only once, so that the
    /// answer applies to what was shown.
    pub request: Option<Result<Arc<OpenRequest>, String>>,
    /// The cursor's position in [`Self::rows`], or the chosen mode of a plan.
    pub index: usize,
    pub marked: BTreeSet<usize>,
    /// The answers that the user has written, by their question's index.
    pub own_words: BTreeMap<usize, String>,
    /// The draft of the reason for a denial.
    pub reason: String,
    pub editor: Option<(Writing, TextArea<'static>)>,
    pub scroll: Cell<usize>,
}

/// What the answer dialog's editor is for.
pub enum Writing {
    Reason,
    /// An answer to the question with this index.
    Answer(usize),
}

impl AnswerDialog {
    pub fn request(&self) -> Option<&OpenRequest> {
        self.request.as_ref()?.as_deref().ok()
    }

    /// Returns the choices of all the questions in order, each with its question's index. Each
    /// question ends with `None`, for the user's own words.
    pub fn rows(&self) -> Vec<(usize, Option<&Choice>)> {
        let mut rows = Vec::new();
        for (nth, question) in
            self.request().iter().flat_map(|request| &request.questions).enumerate()
        {
            rows.extend(question.options.iter().map(|choice| (nth, Some(choice))));
            rows.push((nth, None));
        }
        rows
    }
}

pub struct Pager {
    pub title: String,
    pub content: Content,
    /// The first line shown. `usize::MAX` follows the end as the text grows.
    pub scroll: Cell<usize>,
    /// The largest useful value of `scroll`, as worked out when the pager was last drawn.
    pub end: Cell<usize>,
    pub page: Option<Page>,
    pub loading: bool,
}

pub struct SettingEditor {
    pub spec: &'static Spec,
    /// The setting's value in the settings file when editing began, or `None` if it was not set.
    pub was: Option<Value>,
    pub field: Field,
    pub error: Option<String>,
}

pub enum Field {
    Text(Box<TextArea<'static>>),
    Choices { names: &'static [&'static str], chosen: Vec<bool>, index: usize },
}

impl Overlay {
    pub fn scope(&self) -> Scope {
        match self {
            Self::Confirm(confirm) if confirm.editor.is_none() => Scope::Confirm,
            Self::Answer(dialog) if dialog.editor.is_some() => Scope::Writing,
            Self::Answer(dialog) if dialog.request().is_some_and(|asked| asked.plan.is_some()) => {
                Scope::Plan
            }
            Self::Answer(_) => Scope::Answer,
            Self::Compose(_) => Scope::Writing,
            Self::New(_) => Scope::Form,
            Self::Pick { .. } => Scope::Pick,
            Self::Restore(_) => Scope::Restore,
            Self::Pager(Pager { content: Content::Executions(_), .. }) => Scope::Executions,
            Self::Question { .. } => Scope::Question,
            Self::Pager(_) => Scope::Pager,
            Self::Policies { .. } => Scope::Policies,
            Self::Setting(editor) if matches!(editor.field, Field::Choices { .. }) => {
                Scope::Choices
            }
            Self::Setting(editor)
                if matches!(
                    editor.spec.kind,
                    ValueKind::List(_) | ValueKind::Paths | ValueKind::Document
                ) =>
            {
                Scope::Lines
            }
            Self::Confirm(_)
            | Self::Filter(_)
            | Self::Retry { .. }
            | Self::Search(_)
            | Self::Setting(_) => Scope::Line,
        }
    }

    /// The field that typing goes into.
    pub fn input(&mut self) -> Option<&mut TextArea<'static>> {
        match self {
            Self::Confirm(confirm) => confirm.editor.as_mut(),
            Self::Filter(input) | Self::Search(input) | Self::Retry { input, .. } => Some(input),
            Self::Compose(compose) => Some(&mut compose.editor),
            Self::Answer(dialog) => dialog.editor.as_mut().map(|(_, editor)| editor),
            Self::New(form) => form.input(),
            Self::Setting(editor) => match &mut editor.field {
                Field::Text(input) => Some(input),
                Field::Choices { .. } => None,
            },
            _ => None,
        }
    }

    /// Whether the field that typing goes into can hold several lines.
    pub fn takes_lines(&self) -> bool {
        match self {
            Self::New(form) => form.field == FormField::Prompt,
            _ => matches!(self.scope(), Scope::Lines | Scope::Writing),
        }
    }

    pub fn pager(title: impl Into<String>, content: Content, page: Option<Page>) -> Self {
        let follows = page.as_ref().is_some_and(|page| matches!(page, Page::Pane(_) | Page::Log));
        let scroll = Cell::new(if follows { usize::MAX } else { 0 });
        let (title, loading) = (title.into(), page.is_some());
        Self::Pager(Pager { title, content, scroll, end: Cell::new(0), page, loading })
    }
}

/// Splits a text into lines without control characters. Tabs stay, since code has them.
pub fn field_lines(text: &str) -> Vec<String> {
    let cleaned = |line: &str| line.split('\t').map(text::clean).collect::<Vec<_>>().join("\t");
    text.replace("\r\n", "\n").split(['\r', '\n']).map(cleaned).collect()
}

pub fn text_field(text: &str) -> TextArea<'static> {
    let mut field = TextArea::new(field_lines(text));
    field.set_cursor_line_style(Style::new());
    field.set_wrap_mode(WrapMode::WordOrGlyph);
    field.move_cursor(CursorMove::Bottom);
    field.move_cursor(CursorMove::End);
    field
}
