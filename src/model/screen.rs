//! What a pane shows, and what that says of its agent's input box.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Screen {
    pub rows: Vec<Row>,
    /// The terminal's own verdict on the input box, where it gives one in place of styles.
    pub reported: Option<Reported>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub text: String,
    /// One for each character of `text`.
    pub inks: Vec<Ink>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ink {
    Plain,
    Dim,
    Reversed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reported {
    Empty,
    Draft,
    Dialog,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InputBox {
    /// With about how many cells of text it can show at once.
    Empty {
        room: usize,
    },
    Holds(String),
    Dialog,
    Unrecognised,
}

impl Screen {
    pub fn plain(text: &str) -> Self {
        let row = |line: &str| Row {
            text: line.to_owned(),
            inks: vec![Ink::Plain; line.chars().count()],
        };
        Self { rows: text.lines().map(row).collect(), reported: None }
    }
}
