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

/// A turn's scratch folder. Dropping it removes the folder, and nothing that its links lead to.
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

/// Chooses a path that no other turn has. Nothing is created.
pub fn choose(home: &Home) -> PathBuf {
    home.scratch().join(id::random_hex::<10>())
}

pub fn lay_out(scratch: &Scratch) -> Result<Folder> {
    let replaceable = scratch.mirror.iter().flat_map(|mirror| Replaceable::all_in(mirror, &scratch.root)).collect();
    let folder = Folder { root: scratch.root.clone(), replaceable };
    folder.fill(scratch).map_err(|cause| Error::io("prepare", &scratch.root, &cause))?;
    Ok(folder)
}

impl Folder {
    fn fill(&self, scratch: &Scratch) -> io::Result<()> {
        platform::create_private_dir(&self.root)?;

        for (name, contents) in &scratch.files {
            let path = self.root.join(name);
            create_parent(&path)?;
            fs::write(path, contents)?;
        }
        if let Some(mirror) = &scratch.mirror {
            self.link(mirror)?;
        }
        Ok(())
    }

    /// Links to the entries of the CLI's own folder, so that it keeps its login and its sessions.
    fn link(&self, mirror: &Mirror) -> io::Result<()> {
        for folder in mirror.lasting.iter().map(|name| mirror.of.join(name)).filter(|folder| !folder.exists()) {
            platform::create_private_dir(&folder)?;
        }
        if let Some(SharedFolder { folder, marker: (name, contents) }) = &mirror.shared {
            let real = mirror.of.join(folder);
            let link = self.root.join(mirror.at).join(folder);
            fs::create_dir_all(&real)?;
            create_parent(&link)?;
            for marker in [real.with_file_name(name), link.with_file_name(name)] {
                if !marker.exists() {
                    fs::write(marker, contents)?;
                }
            }
            platform::make_link(&real, &link)?;
        }
        for entry in fs::read_dir(&mirror.of)? {
            let entry = entry?;
            let link = self.root.join(mirror.at).join(entry.file_name());
            // A link to another process's lock would outlive it, and hold ours up for ever.
            let is_temporary = link.extension().is_some_and(|extension| extension == "lock" || extension == "tmp");
            if is_temporary || mirror.hidden.iter().any(|name| entry.file_name() == *name) {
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

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Links the user's own entries into a folder that the plan has added files to, such as gemini's extensions.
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

    /// Copies the CLI's new file over the original, unless the user has since signed in again or signed out.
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
        let home = Home::at(root.path());
        let real = root.path().join("vendor");
        fs::create_dir_all(&real).unwrap();
        for name in ["config", "login", "trust", "a.lock"] {
            fs::write(real.join(name), "theirs").unwrap();
        }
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
