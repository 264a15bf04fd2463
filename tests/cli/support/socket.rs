//! Speaking to the control socket as a client does.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use super::{Home, STATE_DIR, Value, json};

pub struct Socket(BufReader<UnixStream>);

impl Socket {
    pub fn connect(home: &Home) -> Self {
        Self(BufReader::new(
            UnixStream::connect(home.path(STATE_DIR).join("state.json.sock")).unwrap(),
        ))
    }

    pub fn greeted(home: &Home, caller: &Value) -> Self {
        let mut socket = Self::connect(home);
        assert_eq!(
            socket.ask(&json!({"type": "hello", "protocol": 2, "caller": caller}))["type"],
            "hello"
        );
        socket
    }

    pub fn say(&mut self, line: &Value) {
        self.0.get_mut().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn hear(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    pub fn ask(&mut self, line: &Value) -> Value {
        self.say(line);
        self.hear()
    }
}
