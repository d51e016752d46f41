//! Reading and writing the files that people name.

use crate::model::{Error, Result, text};
use std::{
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
};

/// Reads a file of at most `limit` bytes, in any encoding that [`text::decode`] knows.
pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    decode(path, &read(path, limit)?)
}

/// As [`read_text`], where `-` is standard input.
pub fn read_input(path: &Path, limit: usize) -> Result<String> {
    if path != Path::new("-") {
        return read_text(path, limit);
    }
    let name = Path::new("standard input");
    decode(name, &read_from(Ok(std::io::stdin()), name, limit)?)
}

pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    read_from(File::open(path), path, limit)
}

fn read_from(source: std::io::Result<impl Read>, path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::io("read", path, &cause))?;
    if bytes.len() > limit {
        return Err(Error::invalid(format!("{} is over the limit of {} MiB.", path.display(), limit >> 20)));
    }
    Ok(bytes)
}

pub fn decode(path: &Path, bytes: &[u8]) -> Result<String> {
    text::decode(bytes).map_err(|cause| Error::invalid(format!("{}: {cause}.", path.display())))
}

/// Replaces a file in one step, so that no reader sees half of it. Only its owner can read it.
pub fn write_private(path: &Path, contents: &str) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let write = || -> std::io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|cause| Error::io("write", path, &cause))
}

/// The canonical path of a folder that must exist. `role` names it in the error.
pub fn existing_folder(path: &Path, role: &str) -> Result<PathBuf> {
    let refuse = |why: &str| Error::invalid(format!("The {role} {} {why}.", path.display()));
    match path.canonicalize() {
        Ok(real) if real.to_str().is_none() => Err(refuse("has a name that is not Unicode")),
        Ok(real) if real.is_dir() => Ok(real),
        Ok(_) => Err(refuse("is not a folder")),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Err(refuse("does not exist")),
        Err(cause) => Err(Error::io("open", path, &cause)),
    }
}
