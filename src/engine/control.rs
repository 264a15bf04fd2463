//! The control socket: one request a connection, from this user's processes only.

use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use super::{EngineHandle, Input};
use crate::model::request::{Reply, Request};
use crate::system::files::{self, Stamp};
use crate::system::{host, socket};

/// macOS takes 104 bytes with the final NUL.
const MAX_PATH: usize = 103;
const MAX_REQUEST: u64 = 64 * 1024;
const MAX_CLIENTS: usize = 64;
const CLIENT_PATIENCE: Duration = Duration::from_secs(5);
/// Long enough for a delivery and its receipt.
const REPLY_PATIENCE: Duration = Duration::from_secs(90);

/// The way back to whoever asked. Dropping it tells them that there will be no answer.
pub struct Responder(oneshot::Sender<Reply>);

impl Responder {
    pub fn new() -> (Self, oneshot::Receiver<Reply>) {
        let (sender, receiver) = oneshot::channel();
        (Self(sender), receiver)
    }

    pub fn reply(self, reply: Reply) {
        // They are free to have left.
        let _ = self.0.send(reply);
    }

    pub fn answer(self, outcome: Result<String, String>) {
        self.reply(outcome.into());
    }
}

/// Beside the state file, or under `/tmp` when that path would be too long for a socket.
pub fn socket_path(state_file: &Path) -> PathBuf {
    let beside = state_file.with_added_extension("sock");
    if beside.as_os_str().len() <= MAX_PATH {
        return beside;
    }
    let hash = crate::model::text::stable_hash(state_file.as_os_str().as_encoded_bytes());
    format!("/tmp/agent-watchdog-{}/{hash:016x}.sock", host::uid()).into()
}

/// An error means that no engine took the request.
pub fn ask(state_file: &Path, request: &Request) -> io::Result<Reply> {
    let stream = socket::connect(&socket_path(state_file), REPLY_PATIENCE)?;
    let reply = socket::send(&stream, request).and_then(|()| socket::receive(&stream));
    Ok(reply.unwrap_or_else(|error| Reply::Refused {
        reason: format!(
            "the engine did not answer ({error}); check `agent-watchdog events` before trying again"
        ),
    }))
}

pub struct Server {
    path: PathBuf,
    inode: (u64, u64),
    _stop_when_dropped: oneshot::Sender<()>,
}

impl Server {
    /// The caller holds the engine lock, so a socket that is already there is a dead one.
    pub fn start(state_file: &Path, handle: EngineHandle) -> io::Result<Self> {
        let path = socket_path(state_file);
        let dir = path.parent().unwrap_or(Path::new("."));
        files::create_private_dir(dir)?;
        if state_file.parent() != Some(dir)
            && dir
                .symlink_metadata()
                .is_ok_and(|meta| meta.uid() != host::uid() || meta.mode() & 0o077 != 0)
        {
            return Err(io::Error::other(format!("{} is not private to you", dir.display())));
        }
        let _ = std::fs::remove_file(&path);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { UnixListener::bind(&path) })?;
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o600))?;
        let (stop, stopped) = oneshot::channel();
        std::thread::Builder::new().spawn(move || {
            runtime.block_on(async {
                tokio::select! { () = accept(listener, handle) => {}, _ = stopped => {} }
            });
        })?;
        Ok(Self { inode: Stamp::of(&path)?.inode, path, _stop_when_dropped: stop })
    }

    pub fn is_intact(&self) -> bool {
        Stamp::of(&self.path).is_ok_and(|stamp| stamp.inode == self.inode)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.is_intact() {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

async fn accept(listener: UnixListener, handle: EngineHandle) {
    let seats = Arc::new(Semaphore::new(MAX_CLIENTS));
    while let Ok(seat) = Arc::clone(&seats).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely, which asking again at once would not mend.
            tokio::time::sleep(Duration::from_millis(200)).await;
            continue;
        };
        if stream.peer_cred().is_ok_and(|peer| peer.uid() == host::uid()) {
            let handle = handle.clone();
            tokio::spawn(async move {
                let _ = converse(stream, &handle).await;
                drop(seat);
            });
        }
    }
}

async fn converse(mut stream: UnixStream, handle: &EngineHandle) -> io::Result<()> {
    let mut line = Vec::new();
    timeout(
        CLIENT_PATIENCE,
        BufReader::new((&mut stream).take(MAX_REQUEST)).read_until(b'\n', &mut line),
    )
    .await??;
    let refused = |reason: String| Reply::Refused { reason };
    let reply = match serde_json::from_slice(&line) {
        Ok(request) => {
            let (responder, reply) = Responder::new();
            handle.send(Input::Request(request, responder));
            reply.await.unwrap_or_else(|_| refused("the engine is stopping or too busy".into()))
        }
        Err(_) if line.len() as u64 == MAX_REQUEST => {
            refused(format!("the request is over the limit of {} KiB", MAX_REQUEST / 1024))
        }
        Err(error) => refused(format!("the request was not understood: {error}")),
    };
    let mut line = serde_json::to_vec(&reply)?;
    line.push(b'\n');
    timeout(CLIENT_PATIENCE, stream.write_all(&line)).await?
}
