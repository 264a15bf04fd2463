//! The one line that a text becomes before it is sent to an agent.

use super::settings::MAX_MESSAGE;
use super::{MARKER, text};

/// One line, the marker first, with nothing that an agent would act on by itself. Applying it twice
/// changes nothing, so what a person confirms is what is sent.
pub fn sendable(words: &str) -> String {
    let words = text::clean(words);
    let mut line = format!("{MARKER} ");
    for c in words.trim().trim_start_matches(MARKER).trim_start().chars() {
        // At the start of a word, `@notes.md` attaches that file.
        let inside_word =
            line.ends_with(|before: char| before.is_ascii_alphanumeric() || before == '/');
        line.push(if c == '@' && !inside_word { '＠' } else { c });
    }
    // A last word such as `:smi`, `$skill`, `/cmd` or `dir\` opens a completion or escapes the Enter.
    let last_word = line.rsplit(' ').next().unwrap_or_default();
    if last_word.starts_with([':', '$', '/', '#']) || last_word.ends_with('\\') {
        line.push_str(" .");
    }
    line.trim_end().to_owned()
}

pub fn check_length(line: &str) -> Result<(), String> {
    match line.chars().count() {
        _ if line == MARKER => Err("the message is empty".into()),
        length if length > MAX_MESSAGE => Err(format!(
            "the message has {length} characters and the limit is {MAX_MESSAGE}; shorten it, or point the agent at a file"
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_becomes_one_inert_line_and_then_stays_as_it_is() {
        for (given, sent) in [
            ("/clear", "[agent-watchdog] /clear ."),
            ("[agent-watchdog]  two\r\nlines\x1b[201~\x03", "[agent-watchdog] two lines"),
            (
                "read @notes.md, mail a@b.c, see x/@scope/y",
                "[agent-watchdog] read ＠notes.md, mail a@b.c, see x/@scope/y",
            ),
            ("in C:\\", "[agent-watchdog] in C:\\ ."),
            ("nice :smi ", "[agent-watchdog] nice :smi ."),
        ] {
            assert_eq!(sendable(given), sent);
            assert_eq!(sendable(sent), sent);
        }
    }
}
