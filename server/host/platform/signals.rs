//! The signals that ask a process to stop, or say that its child has.

use rustix::event::{PollFd, PollFlags, Timespec};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use std::{
    io::{self, Read},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// While this exists, SIGINT and SIGTERM are delivered here instead of ending the process.
pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

impl StopSignals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}

/// Lets a process with one thread and no runtime sleep until a child ends, or it is told to stop.
pub struct SignalPipe {
    rings: UnixStream,
    told_to_stop: Arc<AtomicBool>,
}

impl SignalPipe {
    pub fn install() -> io::Result<Self> {
        let ((rings, ringer), told_to_stop) = (UnixStream::pair()?, Arc::<AtomicBool>::default());
        rings.set_nonblocking(true)?;
        for signal in [SIGHUP, SIGINT, SIGTERM, SIGCHLD] {
            if signal != SIGCHLD {
                signal_hook::flag::register(signal, told_to_stop.clone())?;
            }
            signal_hook::low_level::pipe::register(signal, ringer.try_clone()?)?;
        }
        Ok(Self { rings, told_to_stop })
    }

    /// Also wakes when `other` can be read or has closed, and says whether it has.
    pub fn wait(&mut self, other: Option<BorrowedFd>, limit: Duration) -> bool {
        let watched = [self.rings.as_fd()].into_iter().chain(other);
        let mut watched: Vec<_> = watched.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
        // Whoever started the server may have left SIGCHLD blocked, so no sleep is long.
        let limit = Timespec::try_from(limit.min(Duration::from_secs(1))).unwrap_or_default();
        // It fails when a signal comes, which is what it waits for.
        let _ = rustix::event::poll(&mut watched, Some(&limit));
        let is_ready = watched.get(1).is_some_and(|other| !other.revents().is_empty());
        while let Ok(1..) = self.rings.read(&mut [0; 64]) {}
        is_ready
    }

    pub fn was_told_to_stop(&self) -> bool {
        self.told_to_stop.load(Ordering::SeqCst)
    }
}
