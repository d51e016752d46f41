//! Local IPC: how a command reaches the server, and how the server learns which process is calling.
//!
//! Here it is a Unix socket. Every system has to keep three promises. Only the user can connect. A file is at the
//! address's path for as long as the server listens, since the server stops when that file is deleted. A caller's
//! process is named by the system, never by the caller.

use axum::{extract::connect_info::Connected, serve::IncomingStream};
use std::{
    fs::{self, File},
    io::{self, Write},
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};
use tokio::net::{UnixListener, UnixStream};

/// The longest path that a socket can have, in bytes.
const LONGEST_PATH: usize = 103;

/// Where a server listens.
pub struct Address {
    /// A path to the socket that is short enough for the system.
    path: PathBuf,
    /// The socket's folder, held open where `path` leads through its descriptor.
    _folder: Option<File>,
}

impl Address {
    pub fn of(path: &Path) -> io::Result<Self> {
        if path.as_os_str().len() <= LONGEST_PATH {
            return Ok(Self { path: path.to_owned(), _folder: None });
        }
        match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) if cfg!(target_os = "linux") => {
                let folder = File::open(folder)?;
                let path = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name);
                Ok(Self { path, _folder: Some(folder) })
            }
            _ => Err(io::Error::other(format!("a socket's path may be at most {LONGEST_PATH} bytes long"))),
        }
    }

    /// Listens here, in place of whatever an earlier server left. The caller must hold the server's lock.
    pub fn listen(&self) -> io::Result<Listener> {
        let _ = fs::remove_file(&self.path);
        UnixListener::bind(&self.path).map(Listener)
    }

    /// Opens a connection, which succeeds only if something is listening.
    pub fn connect(&self) -> io::Result<Connection> {
        std::os::unix::net::UnixStream::connect(&self.path).map(Connection)
    }

    /// Whether something is listening. Unlike [`Self::connect`], this never blocks its thread.
    pub async fn is_listening(&self) -> bool {
        UnixStream::connect(&self.path).await.is_ok()
    }

    /// Starts an HTTP client that sends every request here. The address must outlive the client.
    pub fn http_client(&self) -> reqwest::ClientBuilder {
        reqwest::Client::builder().unix_socket(&*self.path)
    }
}

/// A client's end of a connection.
pub struct Connection(std::os::unix::net::UnixStream);

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Accepts connections for `axum::serve`, and names the [`Peer`] of each.
pub struct Listener(UnixListener);

impl axum::serve::Listener for Listener {
    type Io = UnixStream;
    type Addr = Peer;

    async fn accept(&mut self) -> (UnixStream, Peer) {
        let (stream, _) = axum::serve::Listener::accept(&mut self.0).await;
        let pid = stream.peer_cred().ok().and_then(|credentials| credentials.pid());
        (stream, Peer { pid })
    }

    fn local_addr(&self) -> io::Result<Peer> {
        Ok(Peer { pid: Some(std::process::id().cast_signed()) })
    }
}

/// The process that opened a connection.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pid: Option<i32>,
}

impl Peer {
    /// Gives the peer's process id, and what `look_up` learns from that id, or `None` if the peer cannot be identified.
    ///
    /// Linux gives no id for a process outside the server's container. A process that has exited has no ancestors
    /// left to look up, although another process may still be using its connection.
    pub fn identify<T>(self, look_up: impl FnOnce(i32) -> T) -> Option<(i32, T)> {
        let pid = self.pid.filter(|pid| *pid > 0)?;
        let found = look_up(pid);
        // This is asked last, so that a process which exits during the look-up is caught too.
        if super::is_running(pid) { Some((pid, found)) } else { None }
    }
}

impl Connected<IncomingStream<'_, Listener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        *stream.remote_addr()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_peer_is_known_by_its_process_even_on_a_long_path() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join(if cfg!(target_os = "linux") { "x".repeat(LONGEST_PATH) } else { "x".into() });
        fs::create_dir(&folder).unwrap();
        let address = Address::of(&folder.join("server.sock")).unwrap();
        assert!(address.connect().is_err());

        let mut listener = address.listen().unwrap();
        let _connection = address.connect().unwrap();
        let (_, peer) = axum::serve::Listener::accept(&mut listener).await;
        assert_eq!(peer.identify(|_| ()), Some((std::process::id().cast_signed(), ())));
    }

    #[test]
    fn a_peer_with_no_id_or_no_process_is_not_identified() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        child.wait().unwrap();
        for pid in [None, Some(0), Some(child.id().cast_signed())] {
            assert_eq!(Peer { pid }.identify(|_| ()), None, "{pid:?}");
        }
    }
}
