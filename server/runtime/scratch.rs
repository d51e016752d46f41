//! Lays out the private folder that a turn's plan asks for, and removes it afterwards.

use crate::{
    backends::{Mirror, Scratch, SharedFolder},
    host::{Home, platform},
    model::{Error, Result, id},
};
use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

/// Dropping it removes the folder, and nothing that its links lead to.
pub struct Folder {
    root: PathBuf,
    replaceable: Vec<Replaceable>,
}

/// A link that the CLI may replace with a newer file, such as a refreshed login.
struct Replaceable {
    link: PathBuf,
    original: PathBuf,
    /// What the original held when the turn began.
    contents: Vec<u8>,
}

/// A place that no other turn has. Nothing is created.
pub fn choose(home: &Home) -> PathBuf {
    home.scratch().join(id::random_hex::<10>())
}

pub fn lay_out(scratch: &Scratch) -> Result<Folder> {
    let replaceable = scratch.mirror.iter().flat_map(|mirror| Replaceable::all_in(mirror, &scratch.root)).collect();
    let folder = Folder { root: scratch.root.clone(), replaceable };
    folder.fill(scratch).map_err(|cause| Error::io("prepare", &scratch.root, &cause)).map(|()| folder)
}

impl Folder {
    fn fill(&self, scratch: &Scratch) -> io::Result<()> {
        platform::create_private_dir(&self.root)?;

        for (name, contents) in &scratch.files {
            let path = self.root.join(name);
            path.parent().into_iter().try_for_each(fs::create_dir_all)?;
            fs::write(path, contents)?;
        }
        scratch.mirror.iter().try_for_each(|mirror| self.link(mirror))
    }

    fn link(&self, mirror: &Mirror) -> io::Result<()> {
        for folder in mirror.lasting.iter().map(|name| mirror.of.join(name)).filter(|folder| !folder.exists()) {
            platform::create_private_dir(&folder)?;
        }
        if let Some(SharedFolder { folder, marker: (name, contents) }) = &mirror.shared {
            let (real, link) = (mirror.of.join(folder), self.root.join(mirror.at).join(folder));
            fs::create_dir_all(&real)?;
            link.parent().into_iter().try_for_each(fs::create_dir_all)?;
            let markers = [&real, &link].map(|side| side.with_file_name(name));
            markers.iter().filter(|marker| !marker.exists()).try_for_each(|marker| fs::write(marker, contents))?;
            platform::make_link(&real, &link)?;
        }
        for entry in fs::read_dir(&mirror.of)? {
            let entry = entry?;
            let link = self.root.join(mirror.at).join(entry.file_name());
            // A link to another process's lock would outlive it, and hold ours up for ever.
            let is_passing = link.extension().is_some_and(|extension| extension == "lock" || extension == "tmp");
            if is_passing || mirror.hidden.iter().any(|name| entry.file_name() == *name) {
                continue;
            }
            let is_private = mirror.shared.as_ref().is_some_and(|shared| shared.folder.starts_with(entry.file_name()));
            if !link.exists() {
                platform::make_link(&entry.path(), &link)?;
            } else if link.is_dir() && entry.path().is_dir() && !is_private {
                link_beside_ours(&entry.path(), &link)?;
            }
        }
        Ok(())
    }
}

/// For a folder that we have added to, such as gemini's extensions: the user's own entries stay in it.
fn link_beside_ours(original: &Path, ours: &Path) -> io::Result<()> {
    for entry in fs::read_dir(original)? {
        let entry = entry?;
        let link = ours.join(entry.file_name());
        if !link.exists() {
            platform::make_link(&entry.path(), &link)?;
        }
    }
    Ok(())
}

impl Replaceable {
    fn all_in(mirror: &Mirror, root: &Path) -> Vec<Self> {
        let find = |name: &&str| {
            let original = mirror.of.join(name).canonicalize().ok()?;
            Some(Self { link: root.join(mirror.at).join(name), contents: fs::read(&original).ok()?, original })
        };
        mirror.replaced.iter().filter_map(find).collect()
    }

    /// An original that has changed or gone meanwhile is the user's newer word: another login, or a sign-out.
    fn copy_back(&self) -> io::Result<()> {
        let was_replaced = self.link.symlink_metadata().is_ok_and(|metadata| metadata.is_file());
        if !was_replaced || !fs::read(&self.original).is_ok_and(|contents| contents == self.contents) {
            return Ok(());
        }
        let mut copy = tempfile::NamedTempFile::new_in(self.original.parent().ok_or(io::ErrorKind::NotFound)?)?;
        copy.write_all(&fs::read(&self.link)?)?;
        copy.as_file().sync_all()?;
        copy.persist(&self.original)?;
        Ok(())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        for file in &self.replaceable {
            if let Err(error) = file.copy_back() {
                tracing::warn!("could not update {}: {error}", file.original.display());
            }
        }
        let _ = fs::remove_dir_all(&self.root);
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
        let mirror = Mirror {
            of: real.clone(),
            at: "",
            hidden: &["trust"],
            lasting: &["sessions"],
            replaced: &[],
            shared: None,
        };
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
