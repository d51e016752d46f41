//! Makes a cache's private layer where the system has no overlay: a writable folder of links to the cache's files.

use super::caches::Cache;
use crate::host::platform;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// A file of at most this many bytes is copied, since it may be a lock or a marker that is opened for writing.
const SMALL_FILE: u64 = 128;

/// Makes `layer` from the cache at `original`, which the sandbox reads at `seen_at`.
///
/// The layer appears whole or not at all. Nothing is added to it later, because by then it holds sandboxed code's links.
pub fn seed(cache: &Cache, original: &Path, seen_at: &Path, layer: &Path) -> io::Result<()> {
    let immutable = globs(cache.immutable)?;
    let mutable = globs(cache.mutable)?;
    let draft = tempfile::tempdir_in(layer.parent().unwrap_or(layer))?;
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(original.join(&folder)).into_iter().flatten().flatten() {
            let Ok(meta) = entry.metadata() else { continue };
            let name = folder.join(entry.file_name());
            let copy = draft.path().join(&name);
            let made = if meta.is_symlink() {
                fs::read_link(entry.path()).and_then(|target| platform::make_link(&target, &copy))
            } else if meta.is_dir() && !immutable.is_match(&name) {
                folders.push(name);
                fs::create_dir(&copy)
            } else if meta.is_file() && (meta.len() <= SMALL_FILE || mutable.is_match(&name)) {
                fs::copy(entry.path(), &copy).map(drop)
            } else {
                platform::make_link(&seen_at.join(&name), &copy)
            };
            // The user's own tools may be changing the cache, and a package that is left out can be fetched again.
            if let Err(cause) = made
                && !matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
            {
                return Err(cause);
            }
        }
    }
    match fs::rename(draft.path(), layer) {
        // Another command has made the layer meanwhile.
        Err(_) if layer.is_dir() => Ok(()),
        renamed => renamed,
    }
}

fn globs(patterns: &[&str]) -> io::Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(GlobBuilder::new(pattern).literal_separator(true).build().map_err(io::Error::other)?);
    }
    set.build().map_err(io::Error::other)
}
