//! Finding and ending the processes that descend from this one.

use rustix::process::{Pid, Signal, WaitOptions};
use std::{
    collections::HashSet,
    fs,
    io::{self, Read},
    os::unix::process::ExitStatusExt,
    process::{Command, ExitStatus},
    time::Duration,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: i32,
    parent: i32,
    pub name: String,
}

/// Everything that this process started, at any depth.
///
/// Linux hands orphans to a subreaper, so none can leave the tree. Elsewhere they go to init, and the tree knows only
/// those that it saw during a [`ProcessTree::survey`].
pub struct ProcessTree {
    known: HashSet<i32>,
}

impl ProcessTree {
    /// How often to survey while the tree runs, where that is needed.
    pub const SURVEY_EVERY: Option<Duration> =
        if cfg!(target_os = "linux") { None } else { Some(Duration::from_millis(500)) };

    pub fn adopt() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        Ok(Self { known: HashSet::new() })
    }

    /// The living members.
    pub fn survey(&mut self) -> Vec<Process> {
        let table = table();
        let root = std::process::id().cast_signed();
        let mut members: HashSet<i32> = table.iter().map(|p| p.pid).filter(|pid| self.known.contains(pid)).collect();
        loop {
            let before = members.len();
            for process in &table {
                if process.parent == root || members.contains(&process.parent) {
                    members.insert(process.pid);
                }
            }
            if members.len() == before {
                break;
            }
        }
        let living = table.into_iter().filter(|process| members.contains(&process.pid)).collect();
        if Self::SURVEY_EVERY.is_some() {
            self.known = members;
        }
        living
    }
}

impl Process {
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    fn signal(&self, signal: Signal) {
        // It may have ended since the survey, which is what the signal was for.
        let _ = Pid::from_raw(self.pid).map(|pid| rustix::process::kill_process(pid, signal));
    }
}

pub fn kill_group(leader: i32) {
    let _ = Pid::from_raw(leader).map(|pid| rustix::process::kill_process_group(pid, Signal::KILL));
}

/// Gives `each` child that has ended its pid, and its exit code or minus its signal. Says whether any child is left.
pub fn reap(mut each: impl FnMut(i32, i32)) -> bool {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => {
                let status = ExitStatus::from_raw(status.as_raw());
                each(pid.as_raw_pid(), status.code().or(status.signal().map(|signal| -signal)).unwrap_or(-1));
            }
            Ok(None) => return true,
            Err(rustix::io::Errno::INTR) => {}
            Err(_) => return false,
        }
    }
}

/// Leaves the terminal's session, so that its signals no longer arrive.
pub fn new_session() -> io::Result<()> {
    Ok(rustix::process::setsid().map(drop)?)
}

pub fn silence_stdout() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stdout(fs::File::options().write(true).open("/dev/null")?)?)
}

pub fn is_running(pid: i32) -> bool {
    if cfg!(target_os = "linux") { from_proc(pid).is_some() } else { table().iter().any(|process| process.pid == pid) }
}

/// `pid`, its parent, and so on up to init.
pub fn ancestors(pid: i32) -> Vec<i32> {
    let table = if cfg!(target_os = "linux") { Vec::new() } else { table() };
    let parent = |pid: &i32| {
        let listed = table.iter().find(|process| process.pid == *pid).cloned();
        listed.or_else(|| from_proc(*pid)).map(|process| process.parent).filter(|parent| *parent > 1)
    };
    std::iter::successors(Some(pid), parent).take(1024).collect()
}

fn table() -> Vec<Process> {
    if cfg!(target_os = "linux") {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        return entries.filter_map(|entry| from_proc(entry.file_name().to_str()?.parse().ok()?)).collect();
    }
    let listing = Command::new("/bin/ps").args(["-axo", "pid=,ppid=,stat=,ucomm="]).output();
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listing).lines().filter_map(parse_ps).collect()
}

fn from_proc(pid: i32) -> Option<Process> {
    // The file has no size, so `fs::read` would take it a few bytes at a time.
    let mut stat = [0; 1024];
    let length = fs::File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut stat).ok()?;
    parse_stat(pid, &String::from_utf8_lossy(&stat[..length]))
}

/// `pid (name) state parent …`, where the name may hold spaces and parentheses.
fn parse_stat(pid: i32, stat: &str) -> Option<Process> {
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let fields: Vec<&str> = rest.split_whitespace().collect();
    // A process whose first thread has ended shows as a zombie while its other threads run on.
    let dead = fields.first() == Some(&"Z") && fields.get(17).is_none_or(|threads| *threads == "1");
    let parent = fields.get(1)?.parse().ok()?;
    (!dead).then(|| Process { pid, parent, name: name.to_owned() })
}

fn parse_ps(line: &str) -> Option<Process> {
    let mut words = line.split_whitespace();
    let (pid, parent, state) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?, words.next()?);
    let name = words.collect::<Vec<_>>().join(" ");
    // The listing includes the `ps` that made it.
    (!state.starts_with('Z') && name != "ps").then_some(Process { pid, parent, name })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_process_tables() {
        let expected = Some(Process { pid: 7, parent: 3, name: "a) S 1".into() });
        assert_eq!(parse_stat(7, "7 (a) S 1) R 3 7 7"), expected);
        assert_eq!(parse_ps("    7     3 Ss   a) S 1"), expected);
        assert_eq!((parse_stat(7, "7 (a) Z 3 7 7"), parse_ps("7 3 Z+ a")), (None, None));
    }

    crate::model::mangle::survives!(["7 (a) S 1) R 3 7 7"], |text| (parse_stat(7, text), parse_ps(text)));
}
