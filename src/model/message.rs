//! Prepares a text for sending to an agent.

use super::settings::MAX_MESSAGE;
use super::{MARKER, text};

/// Makes one line that starts with the marker and has nothing that an agent would expand or run.
/// Applying it twice changes nothing, so what a person confirms is what is sent.
pub fn sendable(words: &str) -> String {
    let words = text::clean(words);
    let mut line = format!("{MARKER} ");
    for c in words.trim().trim_start_matches(MARKER).trim_start().chars() {
        // At the start of a word, `@notes.md` attaches that file.
        let inside_word =
            line.ends_with(|before: char| before.is_ascii_alphanumeric() || before == '/');
        line.push(if c == '@' && !inside_word { '＠' } else { c });
    }
    // A last word such as `:smi`, `$skill`, `/cmd` or `dir\` opens a completion or escapes the
    // Enter.
    let last_word = line.rsplit(' ').next().unwrap_or_default();
    if last_word.starts_with([':', '$', '/', '#']) || last_word.ends_with('\\') {
        line.push_str(" .");
    }
    line.trim_end().to_owned()
}

/// Returns the note that tells a parent that its subagent was interrupted. It is worded as a
/// person's, because only a person interrupts a single subagent.
pub fn child_interrupted(child: &str) -> String {
    format!(
        "I have interrupted your subagent {child}. Do not wait for it, and do not start it again."
    )
}

/// Hashes a prompt whose text is not stored. Whitespace is ignored, because agents change it.
pub fn fingerprint(prompt: &str) -> String {
    format!("#{:016x}", text::stable_hash(prompt.split_whitespace().collect::<String>().as_bytes()))
}

/// Validates a person's own prompt. Only its line ends and surrounding whitespace are changed.
pub fn verbatim(words: &str) -> Result<String, String> {
    let prompt = words.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim().to_owned();
    let control = prompt.chars().find(|c| c.is_control() && !matches!(c, '\n' | '\t'));
    match (prompt.chars().count(), control) {
        (0, _) => Err("the message is empty".into()),
        (length @ 100_001.., _) => Err(format!(
            "the message has {length} characters and the limit is 100000; shorten it, or point the agent at a file"
        )),
        (_, Some(c)) => Err(format!(
            "the message holds the control character {}, which a terminal would take for a key; remove it",
            c.escape_unicode()
        )),
        _ => Ok(prompt),
    }
}

/// Whether the prompt begins with a slash command such as `/compact`, and not with a path.
pub fn is_command(prompt: &str) -> bool {
    let first = prompt.split_whitespace().next().unwrap_or_default();
    first.strip_prefix('/').is_some_and(|name| !name.contains('/'))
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
