//! Something that happened and is worth a line in the history.

mod kind;

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::kind::{BROKEN_SETTINGS, EventKind, EventLevel};
use super::ids::{MessageId, SessionId};
use super::session::{Provider, Session};
use super::text;
use super::time::Timestamp;

const BEFORE_EXCERPT: &str = " · ";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "EventDocument", into = "EventDocument")]
pub struct Event {
    pub id: String,
    pub at: Timestamp,
    pub level: EventLevel,
    pub kind: EventKind,
    pub session_id: Option<SessionId>,
    pub subject: Option<Subject>,
    pub text: String,
    pub excerpt: Option<Excerpt>,
    pub dry_run: bool,
    pub host: Option<String>,
    pub headline: Option<String>,
    pub message_id: Option<MessageId>,
}

/// What a session was called when the event happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Subject {
    pub name: String,
    /// The name with the agent and the short id, such as `shop (claude 415754c5)`.
    pub label: String,
}

/// An agent's or a user's own words. It has no `Display`, so that it cannot slip into a log or a push.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Excerpt(String);

/// Something that happened.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
struct EventDocument {
    /// The event's id, which is the same wherever the event is listed.
    #[serde(default)]
    #[schemars(extend("x-since" = "0.3.0"))]
    id: String,
    at: Timestamp,
    level: EventLevel,
    kind: EventKind,
    session_id: Option<SessionId>,
    /// The whole sentence, made from `subject`, `text` and `excerpt`.
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<Subject>,
    /// What happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// What the agent said or wants to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    excerpt: Option<Excerpt>,
    #[serde(default)]
    dry_run: bool,
    /// The machine that the event happened on, absent for this one. If it is set, `message` begins
    /// with `HOST:`.
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<String>,
    /// The start of the event's notification, such as `Needs you`. Not every event has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    headline: Option<String>,
    /// The message that was sent, on the events that report one.
    #[serde(skip_serializing_if = "Option::is_none")]
    message_id: Option<MessageId>,
}

impl Event {
    pub fn new(at: Timestamp, kind: EventKind, session_id: Option<&SessionId>, text: &str) -> Self {
        let text = text::clean(text);
        let identity = format!("{at} {kind} {} {text}", session_id.map_or("", |id| id));
        Self {
            id: format!("{:016x}", text::stable_hash(identity.as_bytes())),
            at,
            level: kind.spec().level,
            kind,
            session_id: session_id.cloned(),
            subject: None,
            text,
            excerpt: None,
            dry_run: false,
            host: None,
            headline: None,
            message_id: None,
        }
    }

    /// The event as one sentence, such as
    /// `shop (claude 415754c5): finished its turn · All tests pass.`
    pub fn message(&self) -> String {
        match &self.subject {
            Some(subject) => format!("{}: {}", subject.label, self.text_with_excerpt()),
            None => self.text_with_excerpt(),
        }
    }

    pub fn text_with_excerpt(&self) -> String {
        match &self.excerpt {
            Some(Excerpt(words)) => format!("{}{BEFORE_EXCERPT}{words}", self.text),
            None => self.text.clone(),
        }
    }
}

impl Subject {
    pub fn of(session: &Session) -> Self {
        Self { name: text::clean(session.called()), label: session.label() }
    }
}

impl From<String> for Excerpt {
    fn from(words: String) -> Self {
        Self(words)
    }
}

impl From<Event> for EventDocument {
    fn from(event: Event) -> Self {
        Self {
            message: event.message(),
            id: event.id,
            at: event.at,
            level: event.level,
            kind: event.kind,
            session_id: event.session_id,
            subject: event.subject,
            text: Some(event.text),
            excerpt: event.excerpt,
            dry_run: event.dry_run,
            host: event.host,
            headline: event.headline,
            message_id: event.message_id,
        }
    }
}

impl From<EventDocument> for Event {
    fn from(document: EventDocument) -> Self {
        let EventDocument {
            id,
            at,
            level,
            kind,
            session_id,
            message,
            dry_run,
            host,
            headline,
            message_id,
            ..
        } = document;
        let (subject, text, excerpt) = match document.text {
            Some(text) => (document.subject, text, document.excerpt),
            None => split_released_message(&message, session_id.is_some()),
        };
        let id =
            if id.is_empty() { Self::new(at, kind, session_id.as_ref(), &text).id } else { id };
        Self {
            id,
            at,
            level,
            kind,
            session_id,
            subject,
            text,
            excerpt,
            dry_run,
            host,
            headline,
            message_id,
        }
    }
}

/// Splits a sentence into subject, text and excerpt. Releases up to 0.2.0 stored only the sentence.
fn split_released_message(
    message: &str,
    has_session: bool,
) -> (Option<Subject>, String, Option<Excerpt>) {
    let labelled = message.match_indices("): ").find_map(|(at, separator)| {
        let (name, tag) = message[..at].rsplit_once(" (")?;
        let _: Provider = tag.split_once(' ')?.0.parse().ok()?;
        let subject = Subject { name: name.into(), label: message[..=at].into() };
        Some((subject, &message[at + separator.len()..]))
    });
    let (subject, rest) = match labelled {
        Some((subject, rest)) if has_session => (Some(subject), rest),
        _ => (None, message),
    };
    match rest.split_once(BEFORE_EXCERPT) {
        Some((text, excerpt)) => (subject, text.into(), Some(Excerpt(excerpt.into()))),
        None => (subject, rest.into(), None),
    }
}

/// Sorts events from several sources. Of two copies of an event, the one with an excerpt is kept.
pub fn merge(events: &mut Vec<Event>) {
    // At equal times, a message's arrival sorts before the events that it caused.
    events.sort_by_key(|event| {
        let is_arrival = event.kind == EventKind::MessageSent;
        (event.at, !is_arrival, event.session_id.clone(), event.kind, event.excerpt.is_none())
    });
    let mut seen = HashSet::new();
    events.retain(|event| seen.insert(event.id.clone()));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_released_event_is_split_even_if_its_name_holds_a_separator() {
        for name in ["shop", "fix (api): login", "shop · web", "box:shop (old one)"] {
            let message = format!(
                "{name} (claude 415754c5): needs you (permission): Bash · wants to run: a · b"
            );
            let stored = json!({"at": Timestamp::default(), "level": "warn", "kind": "blocked", "sessionId": "1", "message": message});
            let event: Event = serde_json::from_value(stored).unwrap();
            assert_eq!(event.message(), message);
            assert_eq!(
                (&*event.subject.unwrap().name, &*event.text),
                (name, "needs you (permission): Bash")
            );
        }
    }
}
