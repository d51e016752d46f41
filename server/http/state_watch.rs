//! Notices when the files that a server depends on are deleted or replaced under it.

use crate::host::{Home, platform};
use std::{io, path::PathBuf, time::Duration};

const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    /// No command can reach the server any more, but it can still store how its turns end.
    Socket,
    /// Its database or its lock is gone, and the folder may by now be another server's.
    State,
}

pub struct StateWatch {
    state: [WatchedFile; 2],
    socket: WatchedFile,
}

impl StateWatch {
    /// Begins to watch. It takes the files that are there now to be the server's own.
    pub fn new(home: &Home) -> Self {
        let state = [home.database(), home.server_lock_path()].map(WatchedFile::new);
        Self { state, socket: WatchedFile::new(home.socket()) }
    }

    pub fn loss(&self) -> Option<Loss> {
        if self.state.iter().any(WatchedFile::is_lost) {
            Some(Loss::State)
        } else if self.socket.is_lost() {
            Some(Loss::Socket)
        } else {
            None
        }
    }

    pub async fn until_lost(&self) {
        while self.loss().is_none() {
            tokio::time::sleep(INTERVAL).await;
        }
    }
}

struct WatchedFile {
    path: PathBuf,
    identity: Option<String>,
}

impl WatchedFile {
    fn new(path: PathBuf) -> Self {
        Self { identity: platform::identity(&path).ok(), path }
    }

    /// The server holds the file open, so its inode is given to no other. A disk that fails for a moment is no loss.
    fn is_lost(&self) -> bool {
        match platform::identity(&self.path) {
            Ok(identity) => self.identity.as_ref().is_some_and(|own| *own != identity),
            Err(cause) => matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory),
        }
    }
}
