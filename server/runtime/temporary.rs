//! The private temporary folder of a turn's commands, and the clearing away of what a CLI's sandbox leaves.

use crate::{
    host::{files, folders, platform},
    model::{Error, Result, id},
};
use std::{
    fs,
    path::{Path, PathBuf},
};

/// A turn's temporary folder. Dropping it removes the folder.
pub struct Folder(PathBuf);

/// Chooses a path that no other turn has. Nothing is created.
///
/// It is short and not in the state folder, since sockets are made in it. claude ignores a folder with a long path.
pub fn choose() -> PathBuf {
    files::resolved(Path::new("/tmp")).join(format!("cv-{}", id::random_hex::<5>()))
}

impl Folder {
    pub fn create(path: &Path) -> Result<Self> {
        // This fails if another user has made the path first.
        fs::create_dir(path).map_err(|cause| Error::io("create", path, &cause))?;
        let folder = Self(path.to_owned());
        platform::create_private_dir(path).map_err(|cause| Error::io("create", path, &cause))?;
        Ok(folder)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Err(error) = folders::remove(&self.0) {
            tracing::warn!("could not remove a turn's temporary folder: {error}");
        }
    }
}

/// Removes the empty, read-only files that a sandbox mounted over and did not live to remove.
pub fn remove_placeholders(paths: &[PathBuf]) {
    for path in paths {
        let is_placeholder = path
            .symlink_metadata()
            .is_ok_and(|file| file.is_file() && file.len() == 0 && file.permissions().readonly());
        // An agent may have put a link in the place of a folder on the way.
        if is_placeholder && files::resolved(path) == *path {
            let _ = fs::remove_file(path);
        }
    }
}
