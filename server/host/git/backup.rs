//! Copies of the files that an apply is about to replace, so that one which fails halfway can be undone.

use crate::{
    host::platform,
    model::{Error, Result},
};
use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

pub struct Backup {
    root: PathBuf,
    copies: tempfile::TempDir,
    saved: Vec<PathBuf>,
    /// No file was there.
    new: Vec<PathBuf>,
}

impl Backup {
    /// `paths` are under `root`. The copies are kept in `shelf`.
    pub fn of(root: &Path, paths: &BTreeSet<PathBuf>, shelf: &Path) -> Result<Self> {
        let copies = tempfile::TempDir::with_prefix_in("convene-apply-", shelf)
            .map_err(|cause| Error::io("write to", shelf, &cause))?;
        let (saved, new): (Vec<_>, _) = paths.iter().cloned().partition(|path| is_file(root, path));
        for path in &saved {
            copy(&root.join(path), &copies.path().join(path)).map_err(|cause| Error::io("back up", path, &cause))?;
        }
        Ok(Self { root: root.to_owned(), copies, saved, new })
    }

    /// Git writes each file anew, which would make a private one readable by all.
    pub fn restore_permissions(self, modes_changed: &BTreeSet<PathBuf>) {
        for path in &self.saved {
            let _ = platform::copy_access(
                &self.copies.path().join(path),
                &self.root.join(path),
                modes_changed.contains(path),
            );
        }
    }

    /// Puts everything back after `failure`, and adds to it how that went.
    pub fn restore(self, failure: Error) -> Error {
        // If git refused the patch it wrote nothing, and a file that differs holds an edit made just now.
        if !["unable to", "failed to", "took over", "could not be run"]
            .iter()
            .any(|sign| failure.message.contains(sign))
            && self.saved.iter().all(|path| is_file(&self.root, path))
        {
            return failure.hint("Nothing was changed.");
        }
        self.new
            .iter()
            .filter(|path| is_file(&self.root, path))
            .for_each(|path| drop(fs::remove_file(self.root.join(path))));
        let put_back = |path: &PathBuf| {
            let (saved, place) = (self.copies.path().join(path), self.root.join(path));
            if !place.is_symlink() && fs::read(&place).is_ok_and(|now| fs::read(&saved).is_ok_and(|was| was == now)) {
                return platform::copy_access(&saved, &place, false);
            }
            let _ = fs::remove_file(&place).or_else(|_| fs::remove_dir(&place));
            copy(&saved, &place)
        };
        match self.saved.iter().map(put_back).filter(Result::is_err).count() {
            0 => failure.hint("Your files were put back as they were."),
            lost => failure.hint(format!(
                "{lost} of your files could not be put back. Copies are in {}.",
                self.copies.keep().display()
            )),
        }
    }
}

/// A file or a link, and not one that lies behind another link.
pub(super) fn is_file(root: &Path, path: &Path) -> bool {
    !path.ancestors().skip(1).any(|folder| root.join(folder).is_symlink())
        && root.join(path).symlink_metadata().is_ok_and(|meta| !meta.is_dir())
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    match fs::read_link(from) {
        Ok(target) => platform::make_link(&target, to),
        Err(_) => fs::copy(from, to).map(drop),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_apply_that_broke_off_is_undone() {
        let (root, shelf) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let at = |name: &str| root.path().join(name);
        ["removed", "rewritten"].iter().for_each(|name| fs::write(at(name), "mine").unwrap());
        let paths = ["added", "removed", "rewritten"].map(PathBuf::from).into();
        let backup = Backup::of(root.path(), &paths, shelf.path()).unwrap();
        ["added", "rewritten"].iter().for_each(|name| fs::write(at(name), "theirs").unwrap());
        fs::remove_file(at("removed")).unwrap();

        assert_eq!(
            backup.restore(Error::invalid("unable to write file")).hints,
            ["Your files were put back as they were."]
        );
        assert_eq!(
            ["added", "removed", "rewritten"].map(|name| fs::read_to_string(at(name)).unwrap_or_default()),
            ["", "mine", "mine"]
        );
    }
}
