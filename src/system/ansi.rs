//! A pane's capture with escape codes, as rows of styled characters.

use ansi_to_tui::IntoText;
use ratatui::style::Modifier;

use crate::model::screen::{Ink, Row, Screen};

/// A capture that cannot be parsed is an empty screen, on which no input box is found.
pub fn screen(capture: &str) -> Screen {
    let mut screen = Screen::default();
    for line in capture.into_text().unwrap_or_default().lines {
        let mut row = Row::default();
        for span in line.spans {
            let ink = match span.style.add_modifier - span.style.sub_modifier {
                marks if marks.contains(Modifier::REVERSED) => Ink::Reversed,
                marks if marks.contains(Modifier::DIM) => Ink::Dim,
                _ => Ink::Plain,
            };
            row.inks.extend(span.content.chars().map(|_| ink));
            row.text.push_str(&span.content);
        }
        screen.rows.push(row);
    }
    screen
}
