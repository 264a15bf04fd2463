//! Turning a template or a person's words into the one line that is sent.

use crate::model::session::Session;
use crate::model::settings::{MAX_MESSAGE, Placeholder, Template};
use crate::model::time::Timestamp;
use crate::model::{MARKER, text};

pub fn filled(template: &Template, session: &Session, now: Timestamp) -> String {
    let unknown = || "unknown".to_owned();
    sendable(&template.fill(|placeholder| {
        match placeholder {
            Placeholder::Pct => {
                session.context_pct.map_or_else(unknown, |pct| pct.round().to_string())
            }
            Placeholder::Minutes => session
                .cache_expires_at
                .map_or_else(unknown, |at| at.since(now).as_secs().div_ceil(60).to_string()),
            Placeholder::HandoffFile => session.handoff_file_name(),
            Placeholder::Now => now.to_string(),
            Placeholder::SessionId => session.session_id.clone(),
            Placeholder::Cwd => session.cwd.clone().unwrap_or_else(unknown),
        }
    }))
}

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
    use crate::model::settings::Settings;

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

    #[test]
    fn a_value_is_never_taken_for_a_placeholder() {
        let session =
            Session { cwd: Some("/{pct}".into()), context_pct: Some(77.5), ..Session::default() };
        let template = Template::try_from(r#"{cwd} {"a": {pct}} {"#.to_owned()).unwrap();
        assert_eq!(
            filled(&template, &session, Timestamp::default()),
            r#"[agent-watchdog] /{pct} {"a": 78} {"#
        );
    }

    #[test]
    fn the_defaults_can_be_typed_with_a_long_path() {
        let session = Session {
            session_id: "x".repeat(36),
            cwd: Some("/long".repeat(40)),
            context_pct: Some(100.0),
            ..Session::default()
        };
        let settings = Settings::default();
        for template in
            [settings.stop_message, settings.handoff_message, settings.cache_handoff_message]
        {
            assert!(filled(&template, &session, Timestamp::now()).len() <= 800);
        }
    }
}
