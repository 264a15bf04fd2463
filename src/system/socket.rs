//! Sending and receiving single lines of JSON over Unix sockets.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{Domain, SockAddr, Socket, Type};

use super::files::MIB;
use super::host;

/// Connects only to a socket that this user owns, since some are in world-writable folders.
pub fn connect(path: &Path, timeout: Duration) -> io::Result<UnixStream> {
    // Symlinks are resolved first, because a link's own path may be too long to connect to.
    let path = path.canonicalize()?;
    if path.metadata()?.uid() != host::uid() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it belongs to another user"));
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_read_timeout(Some(timeout))?;
    // Set before `connect`, this also bounds the wait for a stopped server whose queue is full.
    socket.set_write_timeout(Some(timeout))?;
    socket.connect(&SockAddr::unix(path)?)?;
    Ok(socket.into())
}

/// A stream whose reads and writes go on after a signal. With a timeout on the socket, the end of
/// any child process can interrupt them, and not every library tries again.
pub struct Uninterrupted(pub UnixStream);

impl Read for Uninterrupted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(retry_on_intr(|| rustix::io::read(&self.0, &mut *buffer))?)
    }
}

impl Write for Uninterrupted {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.0.write_all(buffer).map(|()| buffer.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The process that listens on a socket.
pub fn listener_pid(path: &Path, timeout: Duration) -> io::Result<u32> {
    let stream = connect(path, timeout)?;
    stream.set_nonblocking(true)?;
    let peer =
        super::runtime::block_on(async { tokio::net::UnixStream::from_std(stream)?.peer_cred() })?;
    peer.pid().map(i32::unsigned_abs).ok_or(io::ErrorKind::Unsupported.into())
}

pub fn send(mut stream: &UnixStream, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    stream.write_all(&line)
}

pub fn receive<T: DeserializeOwned>(stream: &UnixStream) -> io::Result<T> {
    let mut line = String::new();
    if BufReader::new(stream.take(4 * MIB)).read_line(&mut line)? == 0 {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it hung up without an answer"));
    }
    Ok(serde_json::from_str(&line)?)
}

/// Creates a private folder for a socket in `/tmp`, as macOS's `$TMPDIR` makes the path too long.
pub fn private_folder() -> io::Result<tempfile::TempDir> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    tempfile::Builder::new().prefix("agent-watchdog-").permissions(private).tempdir_in("/tmp")
}

/// Waits up to `patience` for a connection, whose reads and writes get that timeout (at least 2 s).
pub fn accept(listener: &UnixListener, patience: Duration) -> Option<UnixStream> {
    let mut ready = [PollFd::new(listener, PollFlags::IN)];
    let timeout = patience.try_into().ok()?;
    retry_on_intr(|| poll(&mut ready, Some(&timeout))).ok().filter(|count| *count > 0)?;
    let (stream, _) = listener.accept().ok()?;
    let patience = Some(patience.max(Duration::from_secs(2)));
    stream.set_read_timeout(patience).and_then(|()| stream.set_write_timeout(patience)).ok()?;
    Some(stream)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_outlasts_the_ends_of_child_processes() {
        let (near, mut far) = UnixStream::pair().unwrap();
        near.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
        std::thread::spawn(move || {
            let children: Vec<_> =
                (0..200).map(|_| std::process::Command::new("true").spawn().unwrap()).collect();
            for mut child in children {
                child.wait().unwrap();
            }
            far.write_all(b"x").unwrap();
        });
        assert_eq!(Uninterrupted(near).read(&mut [0]).unwrap(), 1);
    }

    #[test]
    fn a_server_that_accepts_nobody_does_not_hold_a_client_for_ever() {
        let dir = private_folder().unwrap();
        let path = dir.path().join("socket");
        let server = Socket::new(Domain::UNIX, Type::STREAM, None).unwrap();
        server.bind(&SockAddr::unix(&path).unwrap()).unwrap();
        server.listen(1).unwrap();
        let clients: Vec<_> = (0..8).map(|_| connect(&path, Duration::from_millis(10))).collect();
        assert!(clients[0].is_ok() && clients[7].is_err());
    }
}
