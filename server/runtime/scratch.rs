//! Lays out the private folder that a turn's plan asks for, and removes it afterwards.

use crate::{
    backends::{Mirror, Scratch},
    host::{Home, platform},
    model::{Error, Result, id},
};
use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::LazyLock,
};

/// Begins the name of each of this process's folders.
static OWNER: LazyLock<String> = LazyLock::new(id::random_hex::<4>);

/// Dropping it removes the folder, and nothing that its links lead to.
pub struct Folder(PathBuf);

/// A place that no other turn has. Nothing is created.
pub fn choose(home: &Home) -> PathBuf {
    home.scratch().join(format!("{}{}", *OWNER, id::random_hex::<6>()))
}

pub fn lay_out(scratch: &Scratch) -> Result<Folder> {
    let folder = Folder(scratch.root.clone());
    folder.fill(scratch).map_err(|cause| Error::io("prepare", &scratch.root, &cause)).map(|()| folder)
}

impl Folder {
    fn fill(&self, scratch: &Scratch) -> io::Result<()> {
        platform::create_private_dir(&self.0)?;
        self.0.parent().into_iter().for_each(sweep);
        for (name, contents) in &scratch.files {
            let path = self.0.join(name);
            path.parent().into_iter().try_for_each(fs::create_dir_all)?;
            fs::write(path, contents)?;
        }
        scratch.mirror.iter().try_for_each(|mirror| self.link(mirror))
    }

    fn link(&self, mirror: &Mirror) -> io::Result<()> {
        for folder in mirror.lasting.iter().map(|name| mirror.of.join(name)).filter(|folder| !folder.exists()) {
            platform::create_private_dir(&folder)?;
        }
        for entry in fs::read_dir(&mirror.of)? {
            let entry = entry?;
            let link = self.0.join(mirror.at).join(entry.file_name());
            if !mirror.hidden.iter().any(|name| entry.file_name() == *name) && !link.exists() {
                symlink(entry.path(), link)?;
            }
        }
        Ok(())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Removes what a server that crashed left behind.
fn sweep(all: &Path) {
    let entries = fs::read_dir(all).into_iter().flatten().flatten();
    let stale = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(&*OWNER));
    stale.for_each(|entry| drop(Folder(entry.path())));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_shares_all_but_what_it_replaces_or_hides() {
        let root = tempfile::tempdir().unwrap();
        let (home, real) = (Home::at(root.path()), root.path().join("vendor"));
        let stale = home.scratch().join("stale");
        [&real, &stale].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        ["config", "login", "trust"].into_iter().for_each(|name| fs::write(real.join(name), "theirs").unwrap());
        let mirror = Mirror { of: real.clone(), at: "", hidden: &["trust"], lasting: &["sessions"] };
        let scratch =
            Scratch { root: choose(&home), files: vec![("config".into(), "ours".into())], mirror: Some(mirror) };

        let folder = lay_out(&scratch).unwrap();
        let seen = ["config", "login", "trust"].map(|name| fs::read_to_string(scratch.root.join(name)).ok());
        assert_eq!(seen, [Some("ours".into()), Some("theirs".into()), None]);
        fs::write(scratch.root.join("sessions/new"), "").unwrap();
        drop(folder);
        assert_eq!([real.join("sessions/new"), scratch.root, stale].map(|path| path.exists()), [true, false, false]);
        assert_eq!(fs::read_to_string(real.join("config")).unwrap(), "theirs");
    }
}
