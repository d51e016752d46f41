//! Sorts the files that git ignores into those that a tool can make again, and those that may be somebody's work.

use super::{Git, file_state::parents, trees};
use crate::{host::off_thread, model::Result};
use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

/// A folder with more files than this is named as a whole, which also bounds the search.
pub const FILES_NAMED_PER_FOLDER: usize = 20;

/// Names that only package managers and caches use. `build`, `dist` and `out` are not here: reports land in them too.
const REPLACEABLE_NAMES: [&str; 32] = [
    ".DS_Store",
    ".angular",
    ".bundle",
    ".cache",
    ".dart_tool",
    ".direnv",
    ".eslintcache",
    ".gradle",
    ".hypothesis",
    ".mypy_cache",
    ".next",
    ".nox",
    ".npm",
    ".nuxt",
    ".parcel-cache",
    ".pnpm-store",
    ".pytest_cache",
    ".ruff_cache",
    ".stack-work",
    ".svelte-kit",
    ".tox",
    ".turbo",
    ".venv",
    ".vite",
    ".yarn",
    ".zig-cache",
    "DerivedData",
    "Pods",
    "__pycache__",
    "bower_components",
    "node_modules",
    "venv",
];

const REPLACEABLE_EXTENSIONS: [&str; 4] = ["egg-info", "pyc", "pyo", "tsbuildinfo"];

/// Folders with everyday names, which belong to a tool only beside that tool's manifest.
const REPLACEABLE_BESIDE: [(&str, &[&str]); 5] = [
    ("target", &["Cargo.toml", "pom.xml", "build.sbt", "project.clj"]),
    ("vendor", &["go.mod", "composer.json", "Gemfile", "Cargo.toml"]),
    ("deps", &["mix.exs"]),
    ("_build", &["mix.exs", "dune-project", "rebar.config"]),
    (".build", &["Package.swift"]),
];

/// Files by which a folder of any name declares itself a cache or a virtual environment.
const MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// Lists what is neither a dependency nor a cache, in the `ignored` files and folders under `root`.
/// Paths that `is_skipped` are not listed either.
pub fn worth_keeping(root: &Path, ignored: &[PathBuf], is_skipped: &dyn Fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut kept = Vec::new();
    for path in ignored {
        if parents(path).any(|folder| is_replaceable(root, folder)) {
            continue;
        }
        match files_in(root, path, is_skipped) {
            Some(files) => kept.extend(files),
            None => kept.push(path.clone()),
        }
    }
    kept.sort();
    kept
}

/// The files worth keeping at or under `path`. `None` if it has to be taken as a whole: it holds too many files or a
/// repository, or cannot be listed.
fn files_in(root: &Path, path: &Path, is_skipped: &dyn Fn(&Path) -> bool) -> Option<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        if is_skipped(&path) || is_replaceable(root, &path) {
            continue;
        }
        if path.ends_with(".git") {
            return None;
        }
        let full = root.join(&path);
        let meta = full.symlink_metadata().ok()?;
        if meta.is_dir() {
            for entry in fs::read_dir(full).ok()? {
                pending.push(path.join(entry.ok()?.file_name()));
            }
        } else if meta.is_file() || meta.is_symlink() {
            files.push(path);
        }
        if files.len() > FILES_NAMED_PER_FOLDER {
            return None;
        }
    }
    Some(files)
}

/// Lists the files at and under `paths`. A folder of dependencies, a git folder and one that cannot be read each count
/// as one file.
pub fn leaves(root: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut leaves = Vec::new();
    let mut pending = Vec::new();
    for path in paths {
        match parents(path).filter(|folder| is_replaceable(root, folder)).last() {
            Some(folder) => leaves.push(folder.to_owned()),
            None => pending.push(path.clone()),
        }
    }
    while let Some(path) = pending.pop() {
        let full = root.join(&path);
        if is_folder(&full)
            && !path.ends_with(".git")
            && !is_replaceable(root, &path)
            && let Ok(entries) = fs::read_dir(&full)
        {
            pending.extend(entries.flatten().map(|entry| path.join(entry.file_name())));
        } else {
            leaves.push(path);
        }
    }
    leaves
}

/// The outermost folders of dependencies or caches that `paths` are in, and of which `tree` holds nothing.
pub async fn new_dependency_folders(
    git: &Git,
    root: &Path,
    tree: &str,
    paths: Vec<PathBuf>,
) -> Result<HashSet<PathBuf>> {
    let root = root.to_owned();
    let mut folders = off_thread(move || Ok(dependency_folders(&root, &paths))).await?;
    let tracked = git.run_on(["ls-tree", "-z", "--name-only", tree], &Vec::from_iter(folders.iter().cloned())).await?;
    for folder in trees::records(&tracked) {
        folders.remove(&trees::to_path(folder));
    }
    Ok(folders)
}

fn dependency_folders(root: &Path, paths: &[PathBuf]) -> HashSet<PathBuf> {
    let mut found = HashSet::new();
    let mut ordinary = HashSet::new();
    for path in paths {
        let mut part = PathBuf::new();
        for name in path {
            part.push(name);
            if ordinary.contains(&part) {
                continue;
            }
            if found.contains(&part) || (is_folder(&root.join(&part)) && is_replaceable(root, &part)) {
                found.insert(part);
                break;
            }
            ordinary.insert(part.clone());
        }
    }
    found
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|meta| meta.is_dir())
}

/// Whether a file or folder is one that a package manager or a build makes.
pub fn is_replaceable(root: &Path, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    let extension = path.extension().unwrap_or_default();
    let full = root.join(path);
    let has_manifest = |manifests: &[&str]| manifests.iter().any(|manifest| full.with_file_name(manifest).exists());
    REPLACEABLE_NAMES.iter().any(|known| name == *known)
        || REPLACEABLE_EXTENSIONS.iter().any(|known| extension == *known)
        || REPLACEABLE_BESIDE.iter().any(|(known, manifests)| name == *known && has_manifest(manifests))
        || MARKERS.iter().any(|marker| full.join(marker).exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(files: &[&str], ignored: &[&str], expected: &[&str]) {
        let root = tempfile::tempdir().unwrap();
        for file in files {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), "").unwrap();
        }
        let ignored: Vec<PathBuf> = ignored.iter().map(PathBuf::from).collect();
        assert_eq!(
            worth_keeping(root.path(), &ignored, &|_| false),
            expected.iter().map(PathBuf::from).collect::<Vec<_>>()
        );
    }

    #[test]
    fn dependencies_and_caches_do_not_count() {
        check(&["web/node_modules/a/index.js"], &["web/node_modules/"], &[]);
        check(&["node_modules/a/index.js"], &["node_modules/a/"], &[]);
        check(&["Cargo.toml", "target/debug/app"], &["target/"], &[]);
        check(&["env/pyvenv.cfg", "env/lib/x.py", "a.pyc"], &["env/lib/", "a.pyc"], &[]);
    }

    #[test]
    fn anything_else_does() {
        check(&["out/report.md", "out/__pycache__/x", ".env"], &["out/", ".env"], &[".env", "out/report.md"]);
        check(&["target/audience.md"], &["target/"], &["target/audience.md"]);
        check(&["scratch/app/.git/HEAD"], &["scratch/"], &["scratch"]);
        let many: Vec<String> = (0..=FILES_NAMED_PER_FOLDER).map(|n| format!("dist/{n}")).collect();
        check(&many.iter().map(String::as_str).collect::<Vec<_>>(), &["dist/"], &["dist"]);
    }
}
