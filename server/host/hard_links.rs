//! Gives a folder its own copy of each file that it shares with the rest of the disk.

use super::{
    files::UNFINISHED,
    platform::{self, LinkedFile},
};
use crate::model::{Error, Result, id};
use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
};

/// Package managers link files from the user's cache into a project. Sandboxed code that wrote to one would change the
/// cache, whose files later run outside the sandbox. This blocks.
pub fn separate(folder: &Path) -> Result<()> {
    for (file, names) in linked_files(folder)? {
        if (names.len() as u64) < file.name_count {
            for name in names {
                replace_with_copy(&name).map_err(|cause| Error::io("make a private copy of", &name, &cause))?;
            }
        }
    }
    Ok(())
}

/// Each file with several names, and those of its names that are under `top`.
fn linked_files(top: &Path) -> Result<HashMap<LinkedFile, Vec<PathBuf>>> {
    let mut linked = HashMap::<LinkedFile, Vec<PathBuf>>::new();
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        let unreadable = |cause: io::Error| Error::io("read", &folder, &cause);
        let entries = fs::read_dir(&folder).or_else(|_| {
            platform::open_up_folder(&folder);
            fs::read_dir(&folder)
        });
        for entry in entries.map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let meta = entry.metadata().map_err(unreadable)?;
            if meta.is_dir() {
                folders.push(entry.path());
            } else if let Some(file) = LinkedFile::of(&meta) {
                linked.entry(file).or_default().push(entry.path());
            }
        }
    }
    Ok(linked)
}

/// The copy keeps the file's permissions and time, by which build tools and Convene tell that it has not changed.
fn replace_with_copy(path: &Path) -> io::Result<()> {
    let copy = path.with_file_name(format!("{UNFINISHED}{}", id::random_hex::<8>()));
    platform::open_up_folder(path.parent().unwrap_or(path));
    let replace = || {
        fs::copy(path, &copy)?;
        fs::File::open(&copy)?.set_modified(path.metadata()?.modified()?)?;
        fs::rename(&copy, path)
    };
    replace().inspect_err(|_| drop(fs::remove_file(&copy)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_that_have_a_name_outside_are_copied() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        fs::create_dir_all(at("project/deps")).unwrap();
        fs::create_dir(at("cache")).unwrap();
        fs::write(at("cache/tool"), "cached").unwrap();
        fs::write(at("project/own"), "own").unwrap();
        for (file, link) in
            [("cache/tool", "project/deps/tool"), ("cache/tool", "cache/twin"), ("project/own", "project/twin")]
        {
            fs::hard_link(at(file), at(link)).unwrap();
        }
        platform::make_link(&at("cache"), &at("project/cache")).unwrap();

        separate(&at("project")).unwrap();
        let modified = |name: &str| at(name).metadata().unwrap().modified().unwrap();
        assert_eq!(modified("project/deps/tool"), modified("cache/tool"));
        assert_eq!(fs::read_to_string(at("project/deps/tool")).unwrap(), "cached");
        fs::write(at("project/deps/tool"), "changed").unwrap();
        assert_eq!(fs::read_to_string(at("cache/tool")).unwrap(), "cached");
        assert!(platform::is_hard_linked(&at("project/own")) && platform::is_hard_linked(&at("cache/twin")));
    }
}
