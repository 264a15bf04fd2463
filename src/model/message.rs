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

/// For its parent. Only a person interrupts one subagent, so these are that person's words.
pub fn child_interrupted(child: &str) -> String {
    format!(
        "I have interrupted your subagent {child}. Do not wait for it, and do not start it again."
    )
}

/// Stands for a prompt where its text is not kept. Spacing aside, since agents change that.
pub fn fingerprint(prompt: &str) -> String {
    format!("#{:016x}", text::stable_hash(prompt.split_whitespace().collect::<String>().as_bytes()))
}

/// A person's own prompt as it is, but for its line ends and the spacing around it.
pub fn verbatim(words: &str) -> Result<String, String> {
    let prompt = words.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim().to_owned();
    match (
        prompt.chars().count(),
        prompt.chars().find(|c| c.is_control() && !matches!(c, '\n' | '\t')),
    ) {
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

/// Whether it begins like `/compact`, and not like a path.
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
