//! Keeps a few checkouts for each project, and lends each to one review at a time.
//!
//! A slot has a lock file, and a folder with the code and the index that describes it. Git compares the two before each
//! use, so only the files that differ are written, whether another review, a crash or a stray program left them so.

use crate::{
    host::{Home, files, git, git::Git, off_thread, platform},
    model::{Error, Result, id},
    reviews::freeze::objects::{LAST_USED, ObjectStore},
};
use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// The most reviews of one project that can run at once.
const SLOTS: usize = 16;
/// How many of a project's slots keep their files while no review uses them.
const SLOTS_KEPT: usize = 3;
/// An index of this many bytes describes some thousand files.
const LARGE_INDEX: u64 = 200_000;
const TRASH: &str = "trash-";

/// The sole use of one slot. The system releases the lock if the server dies.
pub struct Lease {
    lock: File,
    folder: PathBuf,
    root: PathBuf,
}

impl Lease {
    /// Takes the free slot that was last taken with this `key`, or else the first that is free. This blocks.
    pub fn take(state: &Path, key: &str) -> Result<Self> {
        let state = files::resolved(state);
        let mut slots: Vec<usize> = (0..SLOTS).collect();
        slots.sort_by_cached_key(|slot| fs::read(key_file(&state, *slot)).ok().as_deref() != Some(key.as_bytes()));
        for slot in slots {
            let Some(lease) = Self::try_take(&state, slot)? else { continue };
            fs::write(key_file(&state, slot), key).map_err(|cause| Error::io("write to", &state, &cause))?;
            empty_free_slots(&state, SLOTS_KEPT)?;
            return Ok(lease);
        }
        Err(Error::conflict(format!("{SLOTS} reviews of this project are running already."))
            .hint("Wait for one to end, or cancel it."))
    }

    fn try_take(state: &Path, slot: usize) -> Result<Option<Self>> {
        let path = state.join(format!("{slot}.lock"));
        let failed = |cause: io::Error| Error::io("lock", &path, &cause);
        let lock = File::options().create(true).append(true).open(&path).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => {
                let folder = state.join(slot.to_string());
                Ok(Some(Self { lock, root: folder.join("code"), folder }))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Makes the folder hold exactly this tree.
    pub async fn fill(&self, store: &ObjectStore, tree: &str) -> Result<()> {
        let git = self.git(store);
        let command = ["read-tree", "--reset", "-u", tree];
        if !self.is_intact() || update(&git, command).await.is_err() {
            let folder = self.folder.clone();
            off_thread(move || discard(&folder)).await?;
            platform::create_private_dir(&self.root).map_err(|cause| Error::io("write to", &self.root, &cause))?;
            git.run(command).await?;
            self.trust_fresh_files();
        }
        // Git stops at a `.git` file that leads nowhere, and so never finds a repository around the state folder.
        if self.folder.parent().and_then(git::checkout).is_some() {
            files::update_all([(self.folder.join(".git"), "A review's snapshot is in no repository.\n".to_owned())])?;
        }
        Ok(())
    }

    /// Whether git can bring the folder up to date. It would neither remove a `.git`, nor get past a dead git's lock.
    fn is_intact(&self) -> bool {
        let is_absent = |path: PathBuf| path.symlink_metadata().is_err();
        self.root.symlink_metadata().is_ok_and(|meta| meta.is_dir())
            && self.index().is_file()
            && is_absent(self.folder.join("index.lock"))
            && is_absent(self.root.join(".git"))
    }

    /// Git reads again every file that is as new as its index, which after a large checkout is thousands of them.
    /// Nobody else has had the folder yet, so the index is dated a second later.
    fn trust_fresh_files(&self) {
        if let Ok(index) = File::options().write(true).open(self.index())
            && index.metadata().is_ok_and(|meta| meta.len() > LARGE_INDEX)
        {
            // Without this, the next review is only slower.
            let _ = index.set_modified(SystemTime::now() + Duration::from_secs(1));
        }
    }

    fn index(&self) -> PathBuf {
        self.folder.join("index")
    }

    fn git(&self, store: &ObjectStore) -> Git {
        let git = store.git_in(&self.root).with("GIT_INDEX_FILE", self.index());
        git.setting("index.skipHash", "true").with_long_timeout()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A process that is being started holds a copy of the file for a moment, so closing it is not enough.
        let _ = self.lock.unlock();
    }
}

/// Runs a checkout, and then removes the files that the index does not know. Looking for those takes about as long as the
/// checkout, so it is done meanwhile. It may see a file that the checkout has just added, which costs only a second look.
async fn update(git: &Git, checkout: [&str; 4]) -> Result<()> {
    let (checked_out, strays) = tokio::join!(git.run(checkout), git.run(["ls-files", "--others", "--directory"]));
    checked_out?;
    if !strays.is_ok_and(|listing| listing.is_empty()) {
        git.run(["clean", "-ffdxq"]).await?;
    }
    Ok(())
}

/// Removes every snapshot that is not in use, and the frozen code of projects with no review in the last `age`.
///
/// This blocks.
pub fn prune(home: &Home, age: Duration) -> Result<()> {
    for project in fs::read_dir(home.reviews()).into_iter().flatten().flatten() {
        let state = project.path();
        empty_free_slots(&state, 0)?;
        let last_used = state.join(LAST_USED).metadata().and_then(|meta| meta.modified());
        let is_old = last_used.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age));
        if is_old && (0..SLOTS).all(|slot| !state.join(slot.to_string()).exists()) {
            fs::remove_dir_all(&state).map_err(|cause| Error::io("remove", &state, &cause))?;
        }
    }
    Ok(())
}

/// Removes the files of the free slots from `first` on, and whatever an earlier removal left.
fn empty_free_slots(state: &Path, first: usize) -> Result<()> {
    for slot in first..SLOTS {
        if state.join(slot.to_string()).exists()
            && let Some(lease) = Lease::try_take(state, slot)?
        {
            discard(&lease.folder)?;
        }
    }
    for entry in fs::read_dir(state).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(TRASH) {
            // What cannot be removed now is in nobody's way, and is tried again the next time.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}

/// Moves a folder out of the way before removing it, since a git that outlived its server may still be writing there.
fn discard(folder: &Path) -> Result<()> {
    let trash = folder.with_file_name(format!("{TRASH}{}", id::random_hex::<6>()));
    match fs::rename(folder, &trash) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(Error::io("remove", folder, &cause)),
        _ => {
            let _ = fs::remove_dir_all(&trash);
            Ok(())
        }
    }
}

fn key_file(state: &Path, slot: usize) -> PathBuf {
    state.join(format!("{slot}.key"))
}
