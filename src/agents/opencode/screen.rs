//! Reading OpenCode's screen. Its box is a run of rows that begin with `┃`, above `╹▀▀▀`.

use crate::agents::shared::input_box;
use crate::model::screen::{InputBox, Screen};

const DIALOG_SIGNS: [&str; 4] = ["allow once", "enter confirm", "esc dismiss", "esc cancel"];
const PLACEHOLDER: &str = "Ask anything";

/// The input box, without its bar.
struct Frame {
    left: usize,
    width: usize,
    /// The first row is padding, and the last two are padding and the names of the agent and model.
    rows: Vec<String>,
}

pub fn read(screen: &Screen) -> InputBox {
    let Some(Frame { left, width, rows }) = frame(screen) else {
        return input_box::without_box(screen, &DIALOG_SIGNS);
    };
    let [_, draft @ .., _, _] = &rows[..] else { return InputBox::Unrecognised };
    match draft {
        [] => InputBox::Unrecognised,
        [only] if only.is_empty() || (only.starts_with(PLACEHOLDER) && left > 2) => {
            InputBox::Empty { room: width }
        }
        _ => InputBox::Holds(draft.join("\n")),
    }
}

/// The mode in which the next prompt would run, as in the box's last row: `Build auto · `.
pub struct Mode {
    /// OpenCode's agent, in lower case.
    pub agent: String,
    pub approves_automatically: bool,
}

pub fn mode(screen: &Screen) -> Option<Mode> {
    let rows = frame(screen)?.rows;
    let (label, _) = rows.last()?.split_once(" · ")?;
    let agent = label.strip_suffix(" auto").unwrap_or(label);
    Some(Mode { agent: agent.to_lowercase(), approves_automatically: agent != label })
}

fn frame(screen: &Screen) -> Option<Frame> {
    let bottom = screen.rows.iter().rposition(|row| row.text.trim_start().starts_with("╹▀▀▀"))?;
    let edge = &screen.rows[bottom].text;
    let left = edge.chars().take_while(|c| *c != '╹').count();
    let width = edge.chars().skip(left + 1).take_while(|c| *c == '▀').count();
    // In a wide pane a sidebar shares these rows, so only the box's own columns are read.
    let mut rows = Vec::new();
    for row in screen.rows[..bottom].iter().rev() {
        let mut cells = row.text.chars().skip(left);
        if cells.next() != Some('┃') {
            break;
        }
        rows.insert(0, cells.take(width).collect::<String>().trim().to_owned());
    }
    Some(Frame { left, width, rows })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_recorded_screen_is_classified() {
        let expected = [
            ("empty", "fresh idle working"),
            ("draft", "draft draft-multiline"),
            ("dialog", "permission question"),
        ];
        input_box::assert_samples("opencode", &expected, read);
    }
}
