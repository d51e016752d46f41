//! Finds the files that a folder shares with the rest of the disk.
//!
//! Package managers link files from the user's cache into a project. Sandboxed code that wrote to one would change the
//! cache, whose files later run outside the sandbox.

use super::{
    files::UNFINISHED,
    platform::{self, LinkedFile},
};
use crate::model::{Error, Result, id};
use std::{
    collections::{BTreeSet, HashMap},
    fs, io,
    path::{Path, PathBuf},
};

/// The folders that hold a project's installed packages and nothing else.
const PACKAGE_STORES: [&str; 3] = [".bun", ".pnpm", "site-packages"];
/// How many packages are named one by one. Each is a mount in the sandbox.
const PACKAGES_LIMIT: usize = 200;

/// Gives one of Convene's folders its own copy of each shared file. This blocks.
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

/// The folders of packages under `top` that have a shared file, or that cannot be looked into. This changes nothing, so
/// it suits a folder of the user's. It blocks.
pub fn shared_packages(top: &Path) -> BTreeSet<PathBuf> {
    let mut linked = HashMap::<LinkedFile, Vec<PathBuf>>::new();
    let mut shared = BTreeSet::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let package = package_of(&folder);
        let Ok(entries) = fs::read_dir(top.join(&folder)) else {
            shared.insert(package.unwrap_or(folder));
            continue;
        };
        for entry in entries.flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if package.is_some() || !(entry.file_name() == ".git" || entry.file_name() == "target") {
                    folders.push(folder.join(entry.file_name()));
                }
            } else if let Some(package) = &package {
                let Ok(meta) = entry.metadata() else {
                    shared.insert(package.clone());
                    continue;
                };
                if let Some(file) = LinkedFile::of(&meta) {
                    linked.entry(file).or_default().push(package.clone());
                }
            }
        }
    }
    for (file, packages) in linked {
        if (packages.len() as u64) < file.name_count {
            shared.extend(packages);
        }
    }
    let are_too_many = shared.len() > PACKAGES_LIMIT;
    let widened = |package: PathBuf| match package.parent() {
        Some(all) if are_too_many && all.ends_with("node_modules") => top.join(all),
        _ => top.join(package),
    };
    shared.into_iter().map(widened).collect()
}

/// The package, or the store of packages, that a folder is a part of. `node_modules` is neither, since test runners keep
/// their caches there.
fn package_of(folder: &Path) -> Option<PathBuf> {
    let mut package = PathBuf::new();
    for name in folder {
        let is_package = package.ends_with("node_modules") || PACKAGE_STORES.iter().any(|store| name == *store);
        package.push(name);
        if is_package {
            return Some(package);
        }
    }
    None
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
    fn only_packages_that_are_linked_to_a_cache_are_shared() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        for (file, link) in [
            ("cache/a", "project/node_modules/.pnpm/a@1/node_modules/a/index.js"),
            ("cache/b", "project/web/node_modules/b/lib/index.js"),
            ("cache/c", "project/.venv/lib/python3/site-packages/c/c.py"),
            ("project/node_modules/d/tool", "project/node_modules/d-linux/tool"),
        ] {
            for name in [file, link] {
                fs::create_dir_all(at(name).parent().unwrap()).unwrap();
            }
            fs::write(at(file), "").unwrap();
            fs::hard_link(at(file), at(link)).unwrap();
        }
        let expected = ["node_modules/.pnpm", "web/node_modules/b", ".venv/lib/python3/site-packages"];
        assert_eq!(shared_packages(&at("project")), BTreeSet::from(expected.map(|name| at("project").join(name))));
    }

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
