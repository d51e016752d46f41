//! Lists the files and folders that are to be sent to a peer or a paired machine. No link is followed.

use crate::model::{Error, Result, transfer::Source};
use std::{
    fs,
    path::{Path, PathBuf},
};

/// Lists `paths` and everything in them, with each folder before its contents. It stops at one entry more than `limit`.
pub fn gather(cwd: &Path, paths: &[PathBuf], limit: usize) -> Result<Vec<Source>> {
    let mut found: Vec<Source> = Vec::new();
    for path in paths {
        // A trailing slash or dot would hide that it is a link.
        let path: PathBuf = cwd.join(path).components().collect();
        let name = path.file_name().ok_or(Error::invalid(format!("{} has no name of its own.", path.display())))?;
        if found.iter().any(|taken| taken.name == name) {
            return Err(Error::invalid(format!("Two of the paths end in {}.", name.display())));
        }
        add(&mut found, &path, name.as_ref(), limit)?;
    }
    Ok(found)
}

/// Describes one file or folder, which is to be sent under `name`. A link or a special file is refused.
pub fn describe(path: &Path, name: &Path) -> Result<Source> {
    let unreadable = |cause| Error::io("read", path, &cause);
    let meta = path.symlink_metadata().map_err(unreadable)?;
    if !meta.is_file() && !meta.is_dir() {
        return Err(Error::invalid(format!("Nothing was sent: {} is a link or a special file.", path.display())));
    }
    let stamp = (meta.len(), meta.modified().map_err(unreadable)?);
    Ok(Source { name: name.to_owned(), path: path.to_owned(), stamp: if meta.is_file() { Some(stamp) } else { None } })
}

fn add(found: &mut Vec<Source>, path: &Path, name: &Path, limit: usize) -> Result<()> {
    let unreadable = |cause| Error::io("read", path, &cause);
    if found.len() > limit {
        return Ok(());
    }
    let source = describe(path, name)?;
    let is_file = source.stamp.is_some();
    found.push(source);
    if is_file {
        return Ok(());
    }
    for entry in fs::read_dir(path).map_err(unreadable)?.take(limit) {
        let entry = entry.map_err(unreadable)?;
        add(found, &entry.path(), &name.join(entry.file_name()), limit)?;
    }
    Ok(())
}
