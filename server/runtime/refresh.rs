//! Keeps a CLI's login whole while it is refreshed: one process refreshes at a time, and none is ended halfway.
//!
//! The warden does the waiting, so it holds for turns and probes alike, across processes, and after a server's crash.

use super::disk::RealDisk;
use crate::{
    backends::{Disk, logins::Refresh},
    model::{id, now_ms},
};
use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// The longest that anything waits for a refresh.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// How often a refresh is looked at while something waits for it.
pub const POLL: Duration = Duration::from_millis(10);
/// For this long after its launch, a CLI may still begin a refresh once it has had SIGTERM.
const START_UP: Duration = Duration::from_secs(10);
/// A file that changed this recently may be half written.
const WRITE_TIME: Duration = Duration::from_millis(100);

/// Whether the CLI may have sent its refresh token, and not yet saved the new one.
pub fn may_be_under_way(refresh: &Refresh) -> bool {
    match refresh {
        // An older lock was left by a process that died.
        Refresh::Locked { lock } => changed_within(lock, PATIENCE),
        Refresh::AtStart { .. } => true,
        Refresh::WhenDue { file, sha256, due_ms } => {
            let is_unchanged = || RealDisk.read(file).is_ok_and(|text| id::sha256(&text) == *sha256);
            now_ms() >= *due_ms && (is_unchanged() || changed_within(file, WRITE_TIME))
        }
    }
}

fn changed_within(path: &Path, span: Duration) -> bool {
    let changed = fs::metadata(path).and_then(|metadata| metadata.modified());
    changed.is_ok_and(|at| at.elapsed().unwrap_or_default() < span)
}

/// The warden's side of one CLI's refresh. Dropping it releases its locks.
pub struct Guard {
    refresh: Option<Refresh>,
    /// When the CLI began to wait for its launch, and after that when it was launched.
    since: Instant,
    /// The login's folder, locked against other wardens, for a CLI that takes no lock itself.
    exclusive: Option<File>,
    /// The CLI's own lock, which the warden has taken.
    vendor_lock: Option<PathBuf>,
}

impl Guard {
    pub fn new(refresh: Option<Refresh>) -> Self {
        Self { refresh, since: Instant::now(), exclusive: None, vendor_lock: None }
    }

    /// Says whether the CLI may be launched now. It may not while another warden's CLI is refreshing the same login.
    pub fn try_launch(&mut self) -> bool {
        if let Some(folder) = self.folder_to_lock().and_then(|folder| File::open(folder).ok()) {
            match folder.try_lock() {
                Ok(()) => self.exclusive = Some(folder),
                Err(TryLockError::WouldBlock) if self.since.elapsed() < PATIENCE => return false,
                // Some file systems have no locks, and a turn must still run there.
                Err(_) => {}
            }
        }
        self.since = Instant::now();
        true
    }

    /// Lets the next CLI start if this one's refresh is over. Says whether others still have to wait.
    pub fn keeps_others_waiting(&mut self) -> bool {
        if self.exclusive.is_some() && (self.since.elapsed() >= PATIENCE || self.folder_to_lock().is_none()) {
            self.exclusive = None;
        }
        self.exclusive.is_some()
    }

    /// The CLI has begun to print, so a refresh at its start is over.
    pub fn has_started(&mut self) {
        if matches!(self.refresh, Some(Refresh::AtStart { .. })) {
            self.refresh = None;
            self.exclusive = None;
        }
    }

    /// Whether the CLI can be sent signals now. If it is still starting, this takes its lock, so that it cannot begin
    /// a refresh.
    pub fn try_end(&mut self) -> bool {
        let Some(refresh) = &self.refresh else { return true };
        if let Refresh::Locked { lock } = refresh
            && self.since.elapsed() < START_UP
        {
            match fs::create_dir(lock) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                    return lock.exists() && !may_be_under_way(refresh);
                }
                Ok(()) => self.vendor_lock = Some(lock.clone()),
                Err(_) => {}
            }
            return true;
        }
        !may_be_under_way(refresh)
    }

    fn folder_to_lock(&self) -> Option<&Path> {
        let refresh = self.refresh.as_ref()?;
        match refresh {
            Refresh::AtStart { folder } => Some(folder),
            Refresh::WhenDue { file, .. } if may_be_under_way(refresh) => file.parent(),
            _ => None,
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(lock) = &self.vendor_lock {
            let _ = fs::remove_dir(lock);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::SystemTime;

    fn make_old(path: &Path) {
        File::open(path).unwrap().set_modified(SystemTime::now() - 2 * PATIENCE).unwrap();
    }

    #[test]
    fn a_cli_is_not_ended_under_its_lock_and_cannot_take_it_while_it_is_ended() {
        let folder = tempfile::tempdir().unwrap();
        let lock = folder.path().join("refresh.lock");
        let mut guard = Guard::new(Some(Refresh::Locked { lock: lock.clone() }));
        fs::create_dir(&lock).unwrap();
        assert!(!guard.try_end());
        make_old(&lock);
        assert!(guard.try_end(), "a stale lock holds nothing up");
        fs::remove_dir(&lock).unwrap();
        assert!(guard.try_end() && lock.exists());
        drop(guard);
        assert!(!lock.exists());
    }

    #[test]
    fn one_cli_refreshes_a_login_that_is_due_and_the_next_waits_until_it_is_saved() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("auth.json");
        fs::write(&file, "old").unwrap();
        let guard =
            |due_ms| Guard::new(Some(Refresh::WhenDue { file: file.clone(), sha256: id::sha256("old"), due_ms }));
        let [mut first, mut second, mut not_due] = [0, 0, i64::MAX].map(guard);
        assert!(first.try_launch() && first.keeps_others_waiting() && !first.try_end());
        assert!(!second.try_launch());
        assert!(not_due.try_launch() && not_due.try_end());

        fs::write(&file, "new").unwrap();
        make_old(&file);
        assert!(first.try_end() && !first.keeps_others_waiting());
        assert!(second.try_launch());
    }
}
