//! Removes a folder that a build or an agent has filled.

use super::platform;
use crate::model::{Error, Result};
use std::{fs, io, path::Path, time::Duration};

/// How many times to retry removing a folder in which a process that a crash left behind is still writing.
const RETRIES: u32 = 40;

/// Removes a folder with all that it holds, read-only folders included, as Go's module cache has them.
pub fn remove(folder: &Path) -> Result<()> {
    let mut is_opened_up = false;
    let mut retries = 0;
    loop {
        let Err(cause) = fs::remove_dir_all(folder) else { return Ok(()) };
        match cause.kind() {
            io::ErrorKind::NotFound => return Ok(()),
            io::ErrorKind::PermissionDenied if !is_opened_up => {
                open_up_all(folder);
                is_opened_up = true;
            }
            io::ErrorKind::DirectoryNotEmpty if retries < RETRIES => {
                std::thread::sleep(Duration::from_millis(50));
                retries += 1;
            }
            _ => return Err(Error::io("remove", folder, &cause)),
        }
    }
}

fn open_up_all(top: &Path) {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        platform::open_up_folder(&folder);
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            }
        }
    }
}
