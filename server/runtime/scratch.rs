//! Lays out the private folder that a turn's plan asks for, and removes it afterwards.

use crate::{
    backends::{Bridge, Mirror, Scratch},
    host::{Home, platform},
    model::{Error, Result, id},
};
use std::{fs, io, path::PathBuf};

/// Dropping it removes the folder, and nothing that its links lead to.
pub struct Folder(PathBuf);

/// A place that no other turn has. Nothing is created.
pub fn choose(home: &Home) -> PathBuf {
    home.scratch().join(id::random_hex::<10>())
}

pub fn lay_out(scratch: &Scratch) -> Result<Folder> {
    let folder = Folder(scratch.root.clone());
    folder.fill(scratch).map_err(|cause| Error::io("prepare", &scratch.root, &cause)).map(|()| folder)
}

impl Folder {
    fn fill(&self, scratch: &Scratch) -> io::Result<()> {
        platform::create_private_dir(&self.0)?;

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
        if let Some(Bridge { folder, marker: (name, contents) }) = &mirror.bridge {
            let (real, link) = (mirror.of.join(folder), self.0.join(mirror.at).join(folder));
            fs::create_dir_all(&real)?;
            link.parent().into_iter().try_for_each(fs::create_dir_all)?;
            let markers = [&real, &link].map(|side| side.with_file_name(name));
            markers.iter().filter(|marker| !marker.exists()).try_for_each(|marker| fs::write(marker, contents))?;
            platform::make_link(&real, &link)?;
        }
        for entry in fs::read_dir(&mirror.of)? {
            let entry = entry?;
            let link = self.0.join(mirror.at).join(entry.file_name());
            // A link to another process's lock would outlive it, and hold ours up for ever.
            let is_passing = link.extension().is_some_and(|extension| extension == "lock" || extension == "tmp");
            if !is_passing && !mirror.hidden.iter().any(|name| entry.file_name() == *name) && !link.exists() {
                platform::make_link(&entry.path(), &link)?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_shares_all_but_what_it_replaces_or_hides() {
        let root = tempfile::tempdir().unwrap();
        let (home, real) = (Home::at(root.path()), root.path().join("vendor"));
        fs::create_dir_all(&real).unwrap();
        ["config", "login", "trust", "a.lock"]
            .into_iter()
            .for_each(|name| fs::write(real.join(name), "theirs").unwrap());
        let mirror = Mirror { of: real.clone(), at: "", hidden: &["trust"], lasting: &["sessions"], bridge: None };
        let scratch =
            Scratch { root: choose(&home), files: vec![("config".into(), "ours".into())], mirror: Some(mirror) };

        let folder = lay_out(&scratch).unwrap();
        let seen = ["config", "login", "trust", "a.lock"].map(|name| fs::read_to_string(scratch.root.join(name)).ok());
        assert_eq!(seen, [Some("ours".into()), Some("theirs".into()), None, None]);
        fs::write(scratch.root.join("sessions/new"), "").unwrap();
        drop(folder);
        assert_eq!([real.join("sessions/new"), scratch.root].map(|path| path.exists()), [true, false]);
        assert_eq!(fs::read_to_string(real.join("config")).unwrap(), "theirs");
    }
}
