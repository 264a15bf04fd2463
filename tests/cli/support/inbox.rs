//! A live session whose inbox the test holds.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixListener;

use super::{Home, Running, Transcript, Value, json, merged, wait_until};

pub struct Inbox {
    pub transcript: Transcript,
    pub agent: Running,
    listener: UnixListener,
    socket: std::path::PathBuf,
}

impl Inbox {
    pub fn at(home: &Home, tokens: u64) -> Self {
        let socket = home.path("inbox.sock");
        let listener = UnixListener::bind(&socket).unwrap();
        listener.set_nonblocking(true).unwrap();
        let inbox = Self {
            transcript: Transcript::at(home, tokens),
            agent: Running::named("claude"),
            listener,
            socket,
        };
        inbox.register(json!({}));
        inbox
    }

    pub fn register(&self, over: Value) {
        self.transcript
            .register(&self.agent, merged(json!({"messagingSocketPath": self.socket}), over));
    }

    /// The next message, if one is there. It is written to the transcript and answered, as Claude Code would.
    pub fn take(&mut self, tokens: u64) -> Option<String> {
        let (stream, _) = self.listener.accept().ok()?;
        stream.set_nonblocking(false).unwrap();
        let message: Value =
            serde_json::from_str(&BufReader::new(stream).lines().next()?.ok()?).unwrap();
        let text = message["message"]["content"].as_str().unwrap().to_owned();
        self.transcript
            .user(&*text, json!({"isMeta": true, "origin": {"kind": "peer"}}))
            .reply(tokens, json!({}));
        Some(text)
    }

    #[track_caller]
    pub fn expect(&mut self, tokens: u64) -> String {
        let mut text = None;
        wait_until("a message", || {
            text = self.take(tokens);
            text.is_some()
        });
        text.unwrap()
    }
}
