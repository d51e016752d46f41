//! The warden: this binary in a hidden mode, standing between the server and one agent.
//!
//! Its stdin is a socket to the server. Over it come the agent's stdin, as a descriptor, and one line of [`Command`].
//! When that socket closes, for whatever reason, or when the agent exits, the warden ends everything that the agent
//! started, sends a [`Report`] and exits. Process groups cannot do this job, because shell tools leave them.
//!
//! With [`Command::may_keep`], it first reports what the agent left behind, and waits: for [`KEEP`], which spares those
//! programs, or for the socket to close.

use crate::{
    host::platform::{self, Process, ProcessTree},
    model::Env,
};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
    os::fd::AsFd,
    path::PathBuf,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

/// The first argument that selects this mode.
pub const MODE: &str = "__warden";

/// A line from the server: end the agent, but not yet what it started.
pub const DISMISS: &str = "dismiss";
/// A line from the server: exit, and leave the rest running.
pub const KEEP: &str = "keep";

/// From SIGTERM to SIGKILL.
pub const PATIENCE: Duration = Duration::from_secs(1);
/// How long the agent's own children get to follow it out before they count as left behind.
const SETTLE: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    pub env: Env,
    pub may_keep: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// Why the agent could not be started.
    pub failure: Option<String>,
    pub exit_code: Option<i32>,
    /// Somebody other than the server told the warden to stop.
    pub was_signalled: bool,
    pub ended: Vec<String>,
    /// Still running. The warden is waiting to hear what to do with them.
    pub left: Vec<String>,
}

enum Event {
    Stop,
    Signalled,
    Dismiss,
    Keep,
    Exited(i32),
    NoChildren,
}

pub fn main() -> io::Result<()> {
    let server = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let report =
        guard(&server).unwrap_or_else(|cause| Report { failure: Some(cause.to_string()), ..Report::default() });
    report.send(&server)
}

impl Report {
    fn send(&self, mut server: &File) -> io::Result<()> {
        server.write_all(format!("{}\n", serde_json::to_string(self)?).as_bytes())
    }
}

fn guard(server: &File) -> io::Result<Report> {
    platform::new_session()?;
    let mut tree = ProcessTree::adopt()?;
    let agent_stdin = platform::receive_descriptor(server)?;
    let mut lifeline = BufReader::new(server.try_clone()?);
    let mut line = String::new();
    lifeline.read_line(&mut line)?;
    let command: Command = serde_json::from_str(&line)?;

    // Everything that can fail is set up before there is anything to leave running.
    let (sender, events) = mpsc::channel();
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let notice = sender.clone();
    stop_after(&sender, move || {
        signals.forever().next();
        let _ = notice.send(Event::Signalled);
    })?;
    let orders = sender.clone();
    stop_after(&sender, move || {
        for line in lifeline.lines().map_while(Result::ok) {
            let _ = orders.send(if line == KEEP { Event::Keep } else { Event::Dismiss });
        }
    })?;
    let (started, agent) = mpsc::channel();
    thread::Builder::new().spawn(move || agent.recv().map(|agent| reap(agent, &sender)))?;

    let agent = std::process::Command::new(&command.program)
        .args(&command.args)
        .current_dir(&command.cwd)
        .env_clear()
        .envs(command.env.iter())
        .stdin(agent_stdin)
        .spawn()?;
    let _ = started.send(agent.id().cast_signed());

    let mut watch =
        Watch { events, report: Report::default(), stopped: false, dismissed: false, kept: false, childless: false };
    while !watch.stopped && !watch.dismissed && watch.report.exit_code.is_none() {
        if !watch.next(ProcessTree::SURVEY_EVERY.unwrap_or(Duration::from_secs(3600))) {
            tree.survey();
        }
    }
    if !(command.may_keep && watch.offer(&mut tree, agent.id().cast_signed(), server)) {
        watch.end(&mut tree);
    }
    Ok(watch.report)
}

fn stop_after(sender: &Sender<Event>, wait: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let sender = sender.clone();
    let stop = move || {
        wait();
        let _ = sender.send(Event::Stop);
    };
    thread::Builder::new().spawn(stop).map(drop)
}

fn reap(agent: i32, sender: &Sender<Event>) {
    while let Some((pid, status)) = platform::reap() {
        if pid == agent {
            let _ = sender.send(Event::Exited(platform::exit_code(status)));
        }
    }
    let _ = sender.send(Event::NoChildren);
}

struct Watch {
    events: Receiver<Event>,
    report: Report,
    stopped: bool,
    dismissed: bool,
    kept: bool,
    childless: bool,
}

impl Watch {
    /// Takes in one event, and says whether there was one in time.
    fn next(&mut self, within: Duration) -> bool {
        match self.events.recv_timeout(within) {
            Ok(Event::Stop) | Err(RecvTimeoutError::Disconnected) => self.stopped = true,
            Ok(Event::Signalled) => self.report.was_signalled = true,
            Ok(Event::Dismiss) => self.dismissed = true,
            Ok(Event::Keep) => self.kept = true,
            Ok(Event::Exited(code)) => self.report.exit_code = Some(code),
            Ok(Event::NoChildren) => self.childless = true,
            Err(RecvTimeoutError::Timeout) => return false,
        }
        true
    }

    /// Whether the tree is gone, or goes within `limit`.
    fn empties(&mut self, tree: &mut ProcessTree, limit: Duration) -> bool {
        let deadline = Instant::now() + limit;
        loop {
            // Only a subreaper can conclude from having no children that it has no descendants.
            if self.childless && (ProcessTree::SURVEY_EVERY.is_none() || tree.survey().is_empty()) {
                return true;
            }
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return false };
            self.next(left.min(SETTLE));
        }
    }

    /// Ends the agent alone, and asks the server about the rest. Says whether they are to be kept.
    fn offer(&mut self, tree: &mut ProcessTree, agent: i32, server: &File) -> bool {
        for signal in [Process::terminate, Process::kill] {
            if self.stopped || self.report.exit_code.is_some() {
                break;
            }
            tree.survey().iter().filter(|process| process.pid == agent).for_each(signal);
            while !self.stopped && self.report.exit_code.is_none() && self.next(PATIENCE) {}
        }
        if self.stopped || self.empties(tree, SETTLE) {
            return false;
        }
        let left =
            tree.survey().iter().take(32).map(|process| format!("{} (pid {})", process.name, process.pid)).collect();
        if (Report { left, exit_code: self.report.exit_code, ..Report::default() }).send(server).is_ok() {
            while !self.stopped && !self.kept {
                self.next(Duration::from_secs(3600));
            }
        }
        self.kept
    }

    fn end(&mut self, tree: &mut ProcessTree) {
        if !self.stopped && self.empties(tree, SETTLE) {
            return;
        }
        let living = tree.survey();
        self.report.ended = living.iter().take(32).map(|process| process.name.clone()).collect();
        living.iter().for_each(|process| process.terminate());
        let mut wait = PATIENCE;
        // A process that cannot be killed, such as another user's, must not keep the warden here for ever.
        let give_up = Instant::now() + PATIENCE * 10;
        while !self.empties(tree, wait) && Instant::now() < give_up {
            tree.survey().iter().for_each(|process| process.kill());
            wait = Duration::from_millis(10);
        }
    }
}
