//! A dashboard on a free port, and a client for its routes and its socket.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use tungstenite::client::IntoClientRequest;
use tungstenite::{Message, WebSocket};

use super::{Home, Running, Value, wait_until};

pub struct Web {
    pub server: Running,
    pub address: String,
    pub token: String,
}

pub struct Response {
    pub code: u16,
    pub head: String,
    pub body: Value,
}

pub struct Page(pub WebSocket<Patient>);

/// With a timeout on the socket, another test's child process can interrupt a read as it ends.
pub struct Patient(pub TcpStream);

impl Read for Patient {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        Ok(rustix::io::retry_on_intr(|| rustix::io::read(&self.0, &mut *buffer))?)
    }
}

impl Write for Patient {
    fn write(&mut self, buffer: &[u8]) -> std::io::Result<usize> {
        self.0.write(buffer)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn token(home: &Home, words: &[&str]) -> String {
    home.json(&[&["dashboard", "token"], words].concat())["token"].as_str().unwrap().to_owned()
}

impl Web {
    pub fn start(home: &Home, flags: &[&str]) -> Self {
        let before = home.read("daemon.log").len();
        let server = home.spawn(&[&["dashboard", "--port", "0", "--no-open"], flags].concat());
        wait_until("its address", || home.read("daemon.log")[before..].contains("http://"));
        let said = home.read("daemon.log")[before..].to_owned();
        let address =
            said.split("http://").nth(1).unwrap().split(['/', ';']).next().unwrap().to_owned();
        Self { token: token(home, &[&format!("script {before}")]), server, address }
    }

    /// With its own Host and token, unless `headers` name others.
    pub fn ask(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Response {
        let (bearer, length) = (format!("Bearer {}", self.token), body.len().to_string());
        let usual = [
            ("Host", &*self.address),
            ("Authorization", &bearer),
            ("Content-Length", &length),
            ("Connection", "close"),
        ];
        let kept = usual.iter().filter(|(name, _)| headers.iter().all(|(other, _)| other != name));
        let head: Vec<String> =
            kept.chain(headers).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = TcpStream::connect(&self.address).unwrap();
        // It may answer and hang up before it has taken a body that is too large.
        let _ =
            stream.write_all(format!("{line} HTTP/1.1\r\n{}\r\n{body}", head.concat()).as_bytes());
        let mut answer = Vec::new();
        let _ = stream.read_to_end(&mut answer);
        let answer = String::from_utf8_lossy(&answer);
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        Response {
            code: head[9..12].parse().unwrap(),
            head: head.to_owned(),
            body: serde_json::from_str(body).unwrap_or_else(|_| body.into()),
        }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let response = self.ask(&format!("GET /api/v1/{path}"), &[], "");
        assert_eq!(response.code, 200, "{}", response.body);
        response.body
    }

    pub fn post(&self, path: &str, body: &Value) -> Response {
        self.ask(&format!("POST /api/v1/{path}"), &[], &body.to_string())
    }

    pub fn commit(&self, offer: &Response) -> Response {
        self.post(
            &format!(
                "actions/{}",
                offer.body["ticket"].as_str().unwrap_or_else(|| panic!("{}", offer.body))
            ),
            &Value::Null,
        )
    }

    /// `None` if it is refused.
    pub fn page(&self, token: &str) -> Option<Page> {
        let mut request = format!("ws://{}/api/v1/ws", self.address).into_client_request().unwrap();
        request.headers_mut().insert(
            "sec-websocket-protocol",
            format!("agent-watchdog, bearer.{token}").parse().unwrap(),
        );
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
        tungstenite::client(request, Patient(stream)).ok().map(|(socket, _)| Page(socket))
    }
}

impl Page {
    pub fn say(&mut self, message: &Value) -> &mut Self {
        self.0.send(Message::text(message.to_string())).unwrap();
        self
    }

    /// The next message of this type.
    pub fn hear(&mut self, kind: &str) -> Value {
        for _ in 0..200 {
            let message: Value =
                serde_json::from_slice(&self.0.read().unwrap().into_data()).unwrap_or_default();
            if message["type"] == kind {
                return message;
            }
        }
        panic!("no {kind} came");
    }

    /// Returns once all that was said before has been served.
    pub fn settle(&mut self) {
        self.say(&Value::Null).hear("refused");
    }
}
