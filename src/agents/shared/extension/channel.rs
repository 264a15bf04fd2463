//! Requests to our extension or a workers' supervisor. Each request and response is a JSON line.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::ids::SubagentId;
use crate::model::now::{Answer, OpenRequest};
use crate::model::payload::{Payload, WorkerMessage};
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::command::Failure;
use crate::system::socket;

const PING_TIMEOUT: Duration = Duration::from_secs(2);
const SEND_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    session_id: &'a str,
    /// The deadline, so that an agent that was stuck does not act after we have given up.
    not_after: i64,
    #[serde(flatten)]
    action: RequestKind<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum RequestKind<'a> {
    Ping,
    Say {
        text: &'a str,
        model: Option<&'a str>,
        effort: Option<&'a str>,
    },
    Interrupt,
    NewSession,
    /// Answers a permission prompt or a question. With `answers`, there is one for each question.
    Answer {
        request: &'a str,
        allow: bool,
        reason: Option<&'a str>,
        answers: Option<&'a [String]>,
    },
}

/// A person's message or interrupt for a worker, which has passed the gate.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerRequest {
    pub worker: SubagentId,
    /// The deadline, so that a supervisor that was stuck does not act after we have given up.
    pub not_after: i64,
    /// The message to give the worker. `None` stops the worker instead.
    pub message: Option<WorkerMessage>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "camelCase")]
pub enum Response {
    Done,
    /// The request was refused, and nothing changed.
    Refused {
        reason: String,
    },
    Failed {
        reason: String,
    },
}

pub fn send(socket: &Path, session_id: &str, payload: &Payload) -> Result<(), Failure> {
    let not_after = (Timestamp::now() + SEND_TIMEOUT).millis();
    let to_worker = |worker: &SubagentId, message| {
        exchange(
            socket,
            &WorkerRequest { worker: worker.clone(), not_after, message },
            SEND_TIMEOUT,
        )
    };
    let action = match payload {
        Payload::Say { text, model, effort } => {
            RequestKind::Say { text, model: model.as_deref(), effort: effort.as_deref() }
        }
        Payload::Verbatim(text) => RequestKind::Say { text, model: None, effort: None },
        Payload::Interrupt { subagent: None } => RequestKind::Interrupt,
        Payload::Resume => RequestKind::NewSession,
        Payload::Interrupt { subagent: Some(worker) } => return to_worker(worker, None),
        Payload::ToWorker { worker, message } => return to_worker(worker, Some(message.clone())),
    };
    exchange(socket, &Request { session_id, not_after, action }, SEND_TIMEOUT)
}

pub fn answer(session_id: &str, request: &OpenRequest, answer: &Answer) -> Result<(), Failure> {
    let (allow, reason, answers) = match answer {
        Answer::Allow | Answer::Approve(_) => (true, None, None),
        Answer::Deny(reason) => (false, reason.as_deref(), None),
        Answer::Choose(answers) | Answer::Write(answers) => (true, None, Some(&answers[..])),
    };
    let action = RequestKind::Answer { request: &request.id, allow, reason, answers };
    let not_after = (Timestamp::now() + SEND_TIMEOUT).millis();
    exchange(&request.socket, &Request { session_id, not_after, action }, SEND_TIMEOUT)
}

/// Pings the extension and describes any fault, in the same words for as long as it lasts.
pub fn fault(socket: &Path) -> Option<String> {
    let not_after = (Timestamp::now() + PING_TIMEOUT).millis();
    let ping = Request { session_id: "", not_after, action: RequestKind::Ping };
    exchange(socket, &ping, PING_TIMEOUT).err().map(|failure| failure.to_string())
}

fn exchange(path: &Path, request: &impl Serialize, timeout: Duration) -> Result<(), Failure> {
    let stream = socket::connect(path, timeout)
        .map_err(|_| Failure::NotStarted("the extension's socket cannot be opened".into()))?;

    match socket::send(&stream, request).and_then(|()| socket::receive(&stream)) {
        Ok(Response::Done) => Ok(()),
        Ok(Response::Refused { reason }) => Err(Failure::NotStarted(text::excerpt(&reason, 200))),
        Ok(Response::Failed { reason }) => Err(Failure::Refused(text::excerpt(&reason, 200))),
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            Err(Failure::OutcomeUnknown("the extension's answer cannot be read".into()))
        }
        Err(_) => Err(Failure::OutcomeUnknown("the extension does not answer".into())),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixListener;

    use super::*;

    fn answered_with(answer: &'static str) -> Result<(), Failure> {
        let dir = tempfile::tempdir_in("/tmp").unwrap();
        let path = dir.path().join("sock");
        let listener = UnixListener::bind(&path).unwrap();
        let server = std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            socket::receive::<serde_json::Value>(&stream).unwrap();
            stream.write_all(answer.as_bytes()).unwrap();
        });
        let result = send(&path, "id", &Payload::say("hello".into()));
        server.join().unwrap();
        result
    }

    #[test]
    fn only_a_refusal_or_a_missing_socket_is_certain_to_have_sent_nothing() {
        assert_eq!(answered_with("{\"outcome\":\"done\"}\n"), Ok(()));
        assert_eq!(
            answered_with("{\"outcome\":\"refused\",\"reason\":\"no\"}\n"),
            Err(Failure::NotStarted("no".into()))
        );
        assert_eq!(
            answered_with("{\"outcome\":\"failed\",\"reason\":\"half\"}\n"),
            Err(Failure::Refused("half".into()))
        );
        for odd in ["", "[1]\n", "{\"outcome\":\"later\"}\n"] {
            assert!(matches!(answered_with(odd), Err(Failure::OutcomeUnknown(_))), "{odd}");
        }
        let dir = tempfile::tempdir().unwrap();
        let absent = send(&dir.path().join("sock"), "id", &Payload::say("hello".into()));
        assert!(matches!(absent, Err(Failure::NotStarted(_))));
    }
}
