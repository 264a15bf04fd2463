//! JSON-RPC with Codex's app server, over a WebSocket on a Unix socket.

use std::collections::VecDeque;
use std::fmt;
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{HandshakeError, Message, WebSocket};

use crate::model::text;
use crate::system::files::MIB;
use crate::system::socket::{self, Uninterrupted};

const MAX_MESSAGE: usize = 16 * MIB as usize;
const MAX_QUEUED: usize = 256;

pub struct Connection {
    socket: WebSocket<Uninterrupted>,
    timeout: Duration,
    calls: u64,
    /// Requests and notifications that the server sent during our calls.
    queued: VecDeque<ServerMessage>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// Nothing listens on the socket.
    Absent,
    /// The server timed out or closed the connection.
    Silent,
    Unintelligible,
    Refused(Refusal),
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Refusal {
    code: i64,
    #[serde(default)]
    message: String,
}

/// A message that the server initiates: a request if it has an `id`, or else a notification.
pub struct ServerMessage {
    pub id: Option<Value>,
    pub method: String,
    pub params: Value,
}

#[derive(Deserialize)]
struct Incoming {
    id: Option<Value>,
    method: Option<String>,
    params: Option<Box<RawValue>>,
    result: Option<Box<RawValue>>,
    error: Option<Refusal>,
}

impl Connection {
    /// Connects to the app server and initialises the connection. `timeout` applies to each call.
    pub fn open(path: &Path, timeout: Duration) -> Result<Self, Fault> {
        Self::open_with(path, timeout, false)
    }

    /// Opens a connection that may also use Codex's unstable methods.
    pub fn open_experimental(path: &Path, timeout: Duration) -> Result<Self, Fault> {
        Self::open_with(path, timeout, true)
    }

    fn open_with(path: &Path, timeout: Duration, experimental: bool) -> Result<Self, Fault> {
        let stream = socket::connect(path, timeout).map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => Fault::Absent,
            _ => Fault::Silent,
        })?;
        let config = WebSocketConfig::default()
            .read_buffer_size(8 * 1024)
            .max_message_size(Some(MAX_MESSAGE));
        let (socket, _) = tungstenite::client::client_with_config(
            "ws://localhost/",
            Uninterrupted(stream),
            Some(config),
        )
        .map_err(|error| match error {
            HandshakeError::Interrupted(_) => Fault::Silent,
            HandshakeError::Failure(error) => Fault::from(error),
        })?;
        let mut connection = Self { socket, timeout, calls: 0, queued: VecDeque::new() };
        // The server would put any other client name into the user's own requests to the model.
        let client = json!({"name": "codex_app_server_daemon", "title": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION")});
        let greeting =
            json!({"clientInfo": client, "capabilities": {"experimentalApi": experimental}});
        connection.call::<IgnoredAny>("initialize", &greeting)?;
        connection.send(&json!({"method": "initialized"}))?;
        Ok(connection)
    }

    /// Calls a method and waits for its response. Requests from the server that arrive meanwhile,
    /// such as approvals, are queued for [`Self::messages_for`] and are not answered.
    pub fn call<T: DeserializeOwned>(&mut self, method: &str, params: &Value) -> Result<T, Fault> {
        self.calls += 1;
        self.send(&json!({"id": self.calls, "method": method, "params": params}))?;
        let deadline = Instant::now() + self.timeout;
        loop {
            let Some(incoming) = self.read(deadline)? else { continue };
            if incoming.id != Some(self.calls.into()) {
                continue;
            }
            if let Some(refusal) = incoming.error {
                return Err(Fault::Refused(refusal));
            }
            return parse_or_null(incoming.result.as_deref());
        }
    }

    /// The server's requests and notifications, until `timeout` has passed or a read fails.
    pub fn messages_for(&mut self, timeout: Duration) -> impl Iterator<Item = ServerMessage> {
        let deadline = Instant::now() + timeout;
        std::iter::from_fn(move || {
            while self.queued.is_empty() {
                self.read(deadline).ok()?;
            }
            self.queued.pop_front()
        })
    }

    pub fn respond(&mut self, id: &Value, result: &Value) -> Result<(), Fault> {
        self.send(&json!({"id": id, "result": result}))
    }

    /// Reads one message and returns it if it is a response. Other messages are queued.
    fn read(&mut self, deadline: Instant) -> Result<Option<Incoming>, Fault> {
        let left = deadline.checked_duration_since(Instant::now()).ok_or(Fault::Silent)?;
        // macOS refuses a timeout after the server hangs up, but buffered messages are readable.
        let _ = self.socket.get_ref().0.set_read_timeout(Some(left));
        let Message::Text(text) = self.socket.read()? else { return Ok(None) };
        let mut incoming: Incoming = serde_json::from_str(&text).or(Err(Fault::Unintelligible))?;
        let Some(method) = incoming.method.take() else { return Ok(Some(incoming)) };
        if self.queued.len() < MAX_QUEUED {
            let params = parse_or_null(incoming.params.as_deref())?;
            self.queued.push_back(ServerMessage { id: incoming.id, method, params });
        }
        Ok(None)
    }

    fn send(&mut self, message: &Value) -> Result<(), Fault> {
        Ok(self.socket.send(Message::text(message.to_string()))?)
    }
}

fn parse_or_null<T: DeserializeOwned>(json: Option<&RawValue>) -> Result<T, Fault> {
    serde_json::from_str(json.map_or("null", RawValue::get)).map_err(|_| Fault::Unintelligible)
}

impl Drop for Connection {
    /// Sends a WebSocket close frame. Without one, the server logs a warning.
    fn drop(&mut self) {
        let _ = self.socket.close(None);
    }
}

impl Refusal {
    /// Whether the code means an invalid request, method or parameter, so that nothing was done.
    pub fn is_invalid_request(&self) -> bool {
        (-32602..=-32600).contains(&self.code)
    }
}

impl From<tungstenite::Error> for Fault {
    fn from(error: tungstenite::Error) -> Self {
        use tungstenite::Error::{AlreadyClosed, ConnectionClosed, Io, Protocol};
        use tungstenite::error::ProtocolError::{
            HandshakeIncomplete, ResetWithoutClosingHandshake,
        };
        match error {
            Io(_)
            | ConnectionClosed
            | AlreadyClosed
            | Protocol(HandshakeIncomplete | ResetWithoutClosingHandshake) => Self::Silent,
            _ => Self::Unintelligible,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Codex's app server ")?;
        match self {
            Self::Absent => f.write_str("is not running"),
            Self::Silent => f.write_str("does not answer"),
            Self::Unintelligible => f.write_str("gives answers that this release cannot read"),
            Self::Refused(refusal) => {
                write!(f, "refused: {}", text::excerpt(&refusal.message, 200))
            }
        }
    }
}
