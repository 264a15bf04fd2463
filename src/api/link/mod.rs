//! The server end of a link: it answers another machine's requests on standard input and output.

mod changes;

use std::io::{BufRead, Read, Write};
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde_json::Value;

use self::changes::ChangeFeed;
pub(super) use self::changes::local_state;
use super::{Client, LivePane};
use crate::model::action::Action;
use crate::model::caller::Caller;
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::ids::SessionId;
use crate::model::link::{LinkGreeting, LinkRequest, LinkResponse};
use crate::model::pane::Frame;
use crate::model::reply::Reply;
use crate::model::request::{PROTOCOL, Query, Request};
use crate::model::session::TerminalKind;
use crate::model::text;
use crate::model::time::Timestamp;
use crate::system::files::MIB;
use crate::system::jobs::{self, locked};
use crate::system::json;
use crate::terminals::Terminals;

const MOST_AT_ONCE: usize = 16;
/// A link that follows changes counts as dead after this long without a request. A live peer sends
/// one every few seconds.
const SILENCE: Duration = Duration::from_secs(40);
/// A link that does not follow changes is closed after this long idle. The peer reopens it.
const IDLE: Duration = Duration::from_mins(10);
/// If no engine runs here, a message that waits for a turn to end is withdrawn after this long.
const LONGEST_COMMIT: Duration = Duration::from_secs(80);

struct LinkServer {
    client: Client,
    /// If set, only queries are served, and any other request is refused with this reason.
    refusal: Option<&'static str>,
    feed: Mutex<Option<ChangeFeed>>,
    pane: Mutex<Option<(SessionId, LivePane, Frame)>>,
}

impl Client {
    /// Serves requests until the input ends. Requests in progress are then finished, so that no
    /// text is left in an agent's input box.
    pub fn serve_link(mut self, read_only: bool) -> Result<()> {
        // This machine does not pass on what it sees of other hosts.
        self.live.current.settings.hosts.clear();
        let refusal = if read_only {
            Some("this link is read-only")
        } else if *self.caller() == Caller::Agent {
            Some("this link runs inside an agent, and only a person may act through one")
        } else {
            None
        };
        let client = self.for_device("ssh");
        let server = LinkServer { client, refusal, feed: Mutex::default(), pane: Mutex::default() };
        write_line(&LinkGreeting { link: PROTOCOL, release: env!("CARGO_PKG_VERSION").into() })?;
        let (lines, running, mut patience) = (read_lines(), AtomicUsize::new(0), IDLE);
        std::thread::scope(|scope| {
            while let Ok(line) = lines.recv_timeout(patience) {
                let parsed = serde_json::from_slice::<LinkRequest<Value>>(&line);
                let Ok(LinkRequest { id, request }) = parsed else { break };
                let Ok(request) = json::from_value(&request) else {
                    let unknown = "its release does not know that request; upgrade it";
                    respond(id, Err(ErrorKind::OtherRelease.because(unknown)));
                    continue;
                };
                if running.load(Ordering::SeqCst) >= MOST_AT_ONCE {
                    let busy = "it is too busy, so nothing was done";
                    respond(id, Err(ErrorKind::Unavailable.because(busy)));
                    continue;
                }
                if matches!(request, Request::Query(Query::Changes { .. })) {
                    patience = SILENCE;
                }
                running.fetch_add(1, Ordering::SeqCst);
                let (server, running) = (&server, &running);
                scope.spawn(move || {
                    let bug = "that failed because of a bug in agent-watchdog";
                    let reply = jobs::guarded("a request on a link", || server.answer(request));
                    respond(id, reply.unwrap_or(Err(ErrorKind::OutcomeUnknown.because(bug))));
                    running.fetch_sub(1, Ordering::SeqCst);
                });
            }
        });
        locked(&server.feed).take().into_iter().for_each(ChangeFeed::stop);
        Ok(())
    }

    /// Replaces this process with a tmux client on the session's pane. Returns only on failure.
    pub fn attach(&self, id: &SessionId) -> Result<()> {
        let observed = self.glance_at(id)?;
        let mut places = observed.facts.inner_place.iter().chain(&observed.facts.place);
        let place = places.find(|place| place.terminal == TerminalKind::Tmux);
        let place = place.context("it is in no tmux pane")?;
        let terminals = Terminals::new(self.host(), self.settings());
        let (Some(tmux), Some(server)) = (terminals.of(place).program(), &place.server) else {
            bail!("tmux is not on PATH");
        };
        let mut command = std::process::Command::new(tmux);
        command.args(["-u", "-S"]).arg(server).args(["attach", "-t", &place.surface]);
        Err(command.exec().into())
    }
}

fn write_line(value: &impl Serialize) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all((serde_json::to_string(value)? + "\n").as_bytes()).and_then(|()| out.flush())
}

fn read_lines() -> mpsc::Receiver<Vec<u8>> {
    let (sender, lines) = mpsc::sync_channel(1);
    std::thread::spawn(move || {
        loop {
            let mut line = Vec::new();
            let _ = std::io::stdin().lock().take(MIB).read_until(b'\n', &mut line);
            // A line without its newline is an incomplete request, and is dropped.
            if !line.ends_with(b"\n") || sender.send(line).is_err() {
                return;
            }
        }
    });
    lines
}

fn respond(id: u64, reply: ApiResult<Reply>) {
    let result = reply.and_then(|reply| json::to_value(&reply).map_err(ApiError::failed));
    // A failed write means that the link has closed, which ends the request loop too.
    let _ = write_line(&LinkResponse { id, now: Timestamp::now(), result });
}

impl LinkServer {
    fn answer(&self, mut request: Request) -> ApiResult<Reply> {
        if !request.may_cross_link() {
            return Err(ErrorKind::Forbidden.because("another machine may not ask for that"));
        }
        if let Some(why) = self.refusal
            && !matches!(request, Request::Query(_))
        {
            return Err(ErrorKind::Forbidden.because(why));
        }
        match request {
            Request::Query(Query::Changes { cursor }) => {
                let mut feed = locked(&self.feed);
                let started = feed.take().map_or_else(|| ChangeFeed::start(&self.client), Ok)?;
                feed.insert(started).next(cursor).map(Reply::from)
            }
            Request::Query(Query::Frame(id)) => self.frame(&id).map(Reply::from),
            // The other machine would show the pane's escape codes as text.
            Request::Query(query @ Query::Capture(_)) => {
                let capture: String = self.client.query(query)?;
                Ok(capture.lines().map(text::clean).collect::<Vec<_>>().join("\n").into())
            }
            Request::Prepare(Action::Control(_) | Action::Answer { .. } | Action::Close { .. })
                if self.client.may_message().is_err() =>
            {
                Err(ApiError::refused(
                    "messaging is off there; run `agent-watchdog config set message-agents true` on that machine",
                ))
            }
            _ => {
                self.client.staying(Some(Instant::now() + LONGEST_COMMIT), |_| ()).dispatch(request)
            }
        }
    }

    /// Returns the pane's current frame. The pane is looked up once, and only captured after that.
    fn frame(&self, id: &SessionId) -> ApiResult<Frame> {
        let mut shown = locked(&self.pane);
        let (id, mut pane, last) = match shown.take().filter(|(known, ..)| known == id) {
            Some(known) => known,
            None => (id.clone(), self.client.open_pane(id)?, Frame::default()),
        };
        let frame = pane.next_frame()?.unwrap_or(last);
        Ok(shown.insert((id, pane, frame)).2.clone())
    }
}
