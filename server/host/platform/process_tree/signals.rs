//! Receives the signals that ask this process to stop, or that say that one of its children has.

use super::ServerLink;
use rustix::event::{PollFd, PollFlags, Timespec};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use std::{
    io::{self, Read},
    os::{fd::AsFd, unix::net::UnixStream},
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

    /// Waits for the next request to stop.
    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}

/// Lets a process with one thread and no runtime sleep until a child ends, or it is told to stop.
pub struct SignalPipe {
    /// Each signal writes a byte to this socket's other end.
    receiver: UnixStream,
    told_to_stop: Arc<AtomicBool>,
}

impl SignalPipe {
    pub fn install() -> io::Result<Self> {
        let (receiver, sender) = UnixStream::pair()?;
        let told_to_stop = Arc::<AtomicBool>::default();
        receiver.set_nonblocking(true)?;
        for signal in [SIGHUP, SIGINT, SIGTERM, SIGCHLD] {
            if signal != SIGCHLD {
                signal_hook::flag::register(signal, told_to_stop.clone())?;
            }
            signal_hook::low_level::pipe::register(signal, sender.try_clone()?)?;
        }
        Ok(Self { receiver, told_to_stop })
    }

    /// Sleeps until a signal comes, `limit` has passed, or `server` can be read or has closed. Returns whether `server` can
    /// be read or has closed.
    pub fn wait(&mut self, server: Option<&ServerLink>, limit: Duration) -> bool {
        let mut watched = vec![PollFd::from_borrowed_fd(self.receiver.as_fd(), PollFlags::IN)];
        if let Some(server) = server {
            watched.push(PollFd::from_borrowed_fd(server.0.as_fd(), PollFlags::IN));
        }
        // Whoever started the server may have left SIGCHLD blocked, so no sleep is long.
        let limit = Timespec::try_from(limit.min(Duration::from_secs(1))).unwrap_or_default();
        // The call fails when a signal interrupts it, which is one of the things that it waits for.
        let _ = rustix::event::poll(&mut watched, Some(&limit));
        let is_ready = watched.get(1).is_some_and(|server| !server.revents().is_empty());
        while let Ok(1..) = self.receiver.read(&mut [0; 64]) {}
        is_ready
    }

    pub fn was_told_to_stop(&self) -> bool {
        self.told_to_stop.load(Ordering::SeqCst)
    }
}
