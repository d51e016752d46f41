//! Measures what a folder takes on disk, as `du` does.

use std::{collections::HashSet, fs, os::unix::fs::MetadataExt, path::Path};

/// The unit of `st_blocks`, whatever the file system's own block size is.
const BLOCK_BYTES: u64 = 512;

/// No link is followed, a file with several names counts once, and what cannot be read counts for nothing.
pub fn disk_usage(folder: &Path) -> u64 {
    let mut bytes = 0;
    let mut linked = HashSet::new();
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let Ok(meta) = entry.metadata() else { continue };
            if meta.is_dir() {
                folders.push(entry.path());
            } else if meta.nlink() > 1 && !linked.insert((meta.dev(), meta.ino())) {
                continue;
            }
            bytes += meta.blocks() * BLOCK_BYTES;
        }
    }
    bytes
}
