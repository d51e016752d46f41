//! Describes what is at a path in a checkout, exactly enough to tell whether anyone has changed it since.

use crate::host::{files, platform};
use serde::{Deserialize, Serialize};
use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileState {
    /// No file is there, though a folder may be.
    Absent,
    File {
        sha256: String,
        permissions: u32,
    },
    Link {
        target: OsString,
    },
}

/// How a path is matched against the names on disk.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Spelling {
    /// The path is matched as the file system does it.
    Native,
    /// The path is matched letter for letter. On macOS, `Readme` and `README` otherwise find the same file, and a
    /// rename from one to the other would delete it.
    Exact,
}

impl FileState {
    pub fn read(root: &Path, path: &Path, spelling: Spelling) -> io::Result<Self> {
        let full = root.join(path);
        let meta = match full.symlink_metadata() {
            Ok(meta) => meta,
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(Self::Absent);
            }
            Err(cause) => return Err(cause),
        };
        if meta.is_dir() || is_behind_link(root, path) {
            return Ok(Self::Absent);
        }
        if spelling == Spelling::Exact && !is_spelled_exactly(root, path)? {
            return Ok(Self::Absent);
        }
        if meta.is_symlink() {
            return Ok(Self::Link { target: fs::read_link(&full)?.into() });
        }
        if !meta.is_file() {
            return Err(io::Error::other("it is not an ordinary file"));
        }
        Ok(Self::File { sha256: files::digest(&full)?.0, permissions: platform::permission_bits(&meta) })
    }
}

/// The folders between the top of a checkout and a path in it, innermost first.
pub fn parents(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty())
}

/// Whether one of the folders on the way to `path` is a link.
pub fn is_behind_link(root: &Path, path: &Path) -> bool {
    parents(path).any(|folder| root.join(folder).is_symlink())
}

fn is_spelled_exactly(root: &Path, path: &Path) -> io::Result<bool> {
    let mut folder = PathBuf::from(root);
    for name in path {
        if !fs::read_dir(&folder)?.flatten().any(|entry| entry.file_name() == name) {
            return Ok(false);
        }
        folder.push(name);
    }
    Ok(true)
}
