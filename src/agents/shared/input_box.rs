//! Most agents draw their input box between two horizontal rules, the lowest pair on the screen.

use crate::model::screen::{CellStyle, InputBox, Reported, Row, Screen};

pub struct RuledBox<'a> {
    pub above: &'a [Row],
    /// The top rule, which may carry a name, a spinner or a count of hidden lines.
    pub top: &'a str,
    pub inside: &'a [Row],
    pub below: &'a [Row],
    width: usize,
    reported: Option<Reported>,
}

/// Finds the box. Agents and drafts indent their text, so only a real rule starts in column 0.
pub fn lowest_box(screen: &Screen) -> Option<RuledBox<'_>> {
    let is_rule = |row: &Row| row.text.starts_with("──");
    let bottom = screen.rows.iter().rposition(is_rule)?;
    let top = screen.rows[..bottom].iter().rposition(is_rule).filter(|top| top + 1 < bottom)?;
    Some(RuledBox {
        above: &screen.rows[..top],
        top: &screen.rows[top].text,
        inside: &screen.rows[top + 1..bottom],
        below: &screen.rows[bottom + 1..],
        width: screen.rows[bottom].text.trim_end().chars().count(),
        reported: screen.reported,
    })
}

/// Classifies a screen that has no input box as a dialog or as unrecognised.
pub fn without_box(screen: &Screen, dialog_signs: &[&str]) -> InputBox {
    let mut hints = screen.rows.iter().rev().filter(|row| !row.text.trim().is_empty()).take(8);
    let has_sign =
        hints.any(|row| dialog_signs.iter().any(|sign| row.text.to_lowercase().contains(sign)));
    if has_sign || screen.reported == Some(Reported::Dialog) {
        InputBox::Dialog
    } else {
        InputBox::Unrecognised
    }
}

impl RuledBox<'_> {
    /// Reads the box, whose first row begins with `prompt` cells of decoration and which shows at
    /// most `visible_rows` rows.
    pub fn read(&self, prompt: usize, visible_rows: usize) -> InputBox {
        let first = &self.inside[0];
        let cells = first.text.chars().zip(first.inks.iter().copied()).skip(prompt);
        let inks: Vec<CellStyle> =
            cells.filter(|(c, _)| !c.is_whitespace()).map(|(_, ink)| ink).collect();
        // A suggestion is dim, except for the cursor on its first letter. A draft is never dim.
        let after_cursor = match &inks[..] {
            [CellStyle::Reversed, rest @ ..] if !rest.is_empty() => rest,
            all => all,
        };
        let is_ghost = after_cursor.iter().all(|ink| *ink == CellStyle::Dim);
        let scrolled = self.top.contains('↑');
        let looks_empty = self.inside.len() == 1
            && !scrolled
            && (is_ghost || self.reported == Some(Reported::Empty));
        match self.reported {
            Some(Reported::Dialog) => InputBox::Dialog,
            // Word wrap leaves the end of each row unused.
            None | Some(Reported::Empty) if looks_empty => {
                InputBox::Empty { room: self.width.saturating_sub(14) * visible_rows }
            }
            _ => {
                let decoration = if scrolled { 0 } else { prompt };
                let first: String = first.text.chars().skip(decoration).collect();
                let mut rows =
                    if scrolled { vec!["…", first.trim()] } else { vec![first.trim()] };
                rows.extend(self.inside[1..].iter().map(|row| row.text.trim()));
                InputBox::Holds(rows.join("\n"))
            }
        }
    }
}

/// Checks how each recorded screen of an agent is classified, with styles and without. A `ghost`
/// screen shows a dim suggestion, so it must read as empty with styles and as a draft without.
#[cfg(test)]
pub fn assert_samples(agent: &str, expected: &[(&str, &str)], read: fn(&Screen) -> InputBox) {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
        .join(format!("tests/samples/{agent}/screens"));
    let kind = |screen: Screen| match read(&screen) {
        InputBox::Empty { .. } => "empty",
        InputBox::Holds(_) => "draft",
        InputBox::Dialog => "dialog",
        InputBox::Unrecognised => "unrecognised",
    };
    let captures = crate::system::files::list(&folder)
        .into_iter()
        .filter(|path| path.extension().is_some_and(|end| end == "ansi"));
    let mut checked = 0;
    for path in captures {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let (want, _) = expected
            .iter()
            .find(|(_, names)| names.split(' ').any(|listed| listed == name))
            .unwrap_or_else(|| panic!("{name} is not listed"));
        let styled = kind(crate::system::ansi::screen(&std::fs::read_to_string(&path).unwrap()));
        let plain =
            kind(Screen::plain(&std::fs::read_to_string(path.with_extension("txt")).unwrap()));
        let want = if *want == "ghost" { ("empty", "draft") } else { (*want, *want) };
        assert_eq!((styled, plain), want, "{name}");
        checked += 1;
    }
    assert_eq!(checked, expected.iter().map(|(_, names)| names.split(' ').count()).sum::<usize>());
}
